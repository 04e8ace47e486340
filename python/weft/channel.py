"""Channels, and the operations that the host issues on them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from ._glue import Gate
from ._gpu import CPU, NOW, Stream
from ._library import ffi, lib
from ._lifetimes import Closing, Held, Home
from ._operands import expect
from ._words import (
    ATOMICS,
    COMPARISONS,
    OPERATIONS,
    ROUTES,
    SIDES,
    Atomic,
    Compare,
    Memory,
    Need,
    Reduction,
    Route,
    Side,
    read_options,
    struct,
    within,
)
from .array import Array
from .errors import text
from .reports import Handle, Paths, Statistics, paths_of, statistics_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ChannelOptions(TypedDict, total=False):
    """The fields of `weft_channels_options`."""

    queue_depth: int
    signals: int
    counters: int
    barriers: int
    strong_signals: Need | None
    window_signals: Need | None
    statistics: bool
    """If set, this rank counts for `Channel.statistics`."""
    memory: Memory | None
    multicast: Need | None
    fabric: Need | None
    network_only: bool


class How(TypedDict, total=False):
    """What every operation takes: its stream, and the flags of <weft/kernel.h>."""

    stream: Stream
    """Where a GPU's call goes; by default the current stream."""
    timeout: float | None
    """This call's own deadline in seconds, in place of the team's."""
    counter: int | None
    """Adds one to this counter once a put's source may be reused, or a get has landed."""
    weak: bool
    """The signal shows only its own put, and nothing earlier."""
    single_writer: bool
    """No other rank or side updates this word: see WEFT_SINGLE_WRITER."""
    unfenced: bool
    """A multicast operation leaves its fences to the caller: see WEFT_UNFENCED."""


class Signal(NamedTuple):
    """Describes an update at an operation's target, which happens once the data is visible there.

    Making one sends nothing. Where a call takes a signal, a bare number adds one to that slot.
    """

    at: int | Array
    """A slot of the channel, which all senders share, or one 64-bit integer of a window or pad."""
    value: int = 1
    """What to add, or to store."""
    set: bool = False
    """Stores in place of adding. That must not race another update."""


class _InWindow(NamedTuple):
    """An argument that takes the call through its window's gate too."""

    value: Any
    gate: Gate


_WORD = 2**64 - 1
_NO_SIGNAL = lib.weft_no_signal()
_FLAGS = {
    "weak": lib.WEFT_WEAK,
    "single_writer": lib.WEFT_SINGLE_WRITER,
    "unfenced": lib.WEFT_UNFENCED,
}


def flags_of(how: Any) -> int:
    if not how:
        return 0
    read_options(How, how)
    flags = within(how.get("timeout")) + sum(bit for name, bit in _FLAGS.items() if how.get(name))
    return int(flags if how.get("counter") is None else flags | lib.weft_counting(how["counter"]))


def _or_any(number: int | None) -> int:
    return int(lib.WEFT_ANY) if number is None else number


def _check_alike(to: Array, name: str, dtype: str, size: int) -> None:
    if to.dtype != dtype:
        raise TypeError(f"`{name}` holds {dtype}, and its place {to.dtype}")
    if to.size != size:
        raise ValueError(f"`{name}` has {size} elements, and its place {to.size}")


def create(home: Home, count: int, side: Side | None, options: ChannelOptions) -> Channel:
    fields = struct(
        "weft_channels_options", channels=count, **read_options(ChannelOptions, options)
    )
    device = home.device_of(side, options.get("memory"))
    if side == "cpu" and not options.get("memory"):
        fields.memory = lib.WEFT_MEMORY_HOST
    home.sweep()
    made = home.create("weft_channels", lib.weft_channels_create, fields)
    return Channel(Held(home, "the channel", made, lib.weft_channels_free), made, 0, device)


class Channel(Closing):
    """One of a set of channels, for the CPU or for the GPU. `Team.channel` makes a set.

    Each operation means what its namesake in <weft/kernel.h> means. A place is a window or a slice
    of one. On a GPU, a call goes into the current stream, unless it returns a value.
    """

    def __init__(self, held: Held, channels: Any, index: int, device: int) -> None:
        self._held = held
        self._channels = channels
        self._index = index
        self._device = device
        self._side = SIDES["cpu" if device == CPU else "gpu"]
        self._handle = ffi.new("weft_channel *")
        held.call(lib.weft_channels_get, channels, index, self._side, self._handle)

    def at(self, index: int, side: Side | None = None) -> Channel:
        """Another channel of the set, or this one for the other side."""
        device = self._held.home.device_of(side, None) if side else self._device
        return Channel(self._held, self._channels, index, device)

    @property
    def handle(self) -> Handle:
        """Its `weft_channel`, for a kernel."""
        self._held.gate.check()
        return Handle(int(ffi.cast("uintptr_t", self._handle.table)), self._handle.id)

    @property
    def paths(self) -> Paths:
        """What the set got, and why not more."""
        paths = struct("weft_paths")
        self._held.call(lib.weft_channels_paths, self._channels, paths)
        return paths_of(paths)

    def close(self) -> None:
        """Retires the whole set on this rank, without waiting for the others."""
        self._held.close()

    # Arguments

    def _place(self, array: Array, name: str) -> Any:
        span = array._span if isinstance(array, Array) else None
        if span is None or span.window is None:
            raise TypeError(
                f"`{name}` must be a window or a slice of one, not {type(array).__name__}"
            )
        gate = span.window._held.gate
        return _InWindow(
            lib.weft_at(span.window._view(span.in_pad, self._side), array.offset), gate
        )

    def _word(self, array: Array, name: str, sizes: tuple[int, ...]) -> Any:
        place = self._place(array, name)
        if array.size != 1 or array.nbytes not in sizes or "int" not in array.dtype:
            bits = " or ".join(str(8 * size) for size in sizes)
            raise TypeError(f"`{name}` must be one integer of {bits} bits, not {array!r}")
        return place

    def _signal(self, signal: Signal | int | None) -> Any:
        if signal is None:
            return _NO_SIGNAL
        at, value, sets = signal if isinstance(signal, Signal) else Signal(signal)
        if not isinstance(at, Array):
            return (lib.weft_signal_set if sets else lib.weft_signal_add)(at, value & _WORD)
        make = lib.weft_signal_set_at if sets else lib.weft_signal_add_at
        word = self._word(at, "signal", (8,))
        return _InWindow(make(word.value, value & _WORD), word.gate)

    def _issue(self, function: Any, how: How, *arguments: Any, flags: int = 0) -> int:
        held = self._held
        when = held.home.when(how.get("stream"), self._device)
        gates = [item.gate.call for item in arguments if type(item) is _InWindow]
        values = [item.value if type(item) is _InWindow else item for item in arguments]
        status: int = held.gate.call(
            *gates, function, when, self._handle[0], *values, flags | flags_of(how)
        )
        if status and status != lib.WEFT_AGAIN:
            raise held.home.failure(status)
        return status

    def _fetch(
        self, function: Any, how: How, word: Array, into: Any, *arguments: Any
    ) -> int | None:
        if into is not None:
            pointer = expect(into, "into", True, self._device, ("int64", "uint64"), 1)[0]
            self._issue(function, how, *arguments, ffi.cast("uint64_t *", pointer))
            return None
        home, value = self._held.home, ffi.new("uint64_t *")
        when = home.when(how.get("stream"), self._device)
        if when.ordered and (status := home.await_gpu(when)):
            raise home.failure(status)
        self._issue(function, {**how, "stream": NOW}, *arguments, value)
        half = 1 << 8 * word.nbytes - 1
        return int(value[0] if word.dtype[0] == "u" else (value[0] + half) % (2 * half) - half)

    def _wait(self, function: Any, how: How, *arguments: Any, flags: int = 0) -> int | None:
        at_once = self._device == CPU or how.get("stream") is NOW
        seen = ffi.new("uint64_t *") if at_once else ffi.NULL
        again = self._issue(function, how, *arguments, seen, flags=flags)
        return int(seen[0]) if at_once and not again else None

    def _watch(
        self, at: int | Array, value: int, compare: Compare, peer: int | None, how: How, flags: int
    ) -> int | None:
        function, where = lib.weft_host_wait, at
        if isinstance(at, Array):
            function, where = lib.weft_host_wait_word, self._word(at, "at", (8,))
        arguments = _or_any(peer), where, COMPARISONS[compare], value & _WORD
        return self._wait(function, how, *arguments, flags=flags)

    # Moving data

    def put(
        self,
        peer: int,
        to: Array,
        source: Array,
        signal: Signal | int | None = None,
        **how: Unpack[How],
    ) -> None:
        """Copies `source` here to `to` on the peer, and then applies `signal` there.

        A number as `signal` adds one to that slot. Reuse `source` only after `Channel.flush`.
        """
        places = self._place(to, "to"), self._place(source, "source")
        _check_alike(to, "source", source.dtype, source.size)
        self._issue(lib.weft_host_put, how, peer, *places, to.nbytes, self._signal(signal))

    def get(self, peer: int, to: Array, source: Array, **how: Unpack[How]) -> None:
        """Copies `source` on the peer to `to` here. It has landed after `Channel.flush`."""
        places = self._place(to, "to"), self._place(source, "source")
        _check_alike(to, "source", source.dtype, source.size)
        self._issue(lib.weft_host_get, how, peer, *places, to.nbytes)

    def put_value(
        self,
        peer: int,
        to: Array,
        value: int,
        signal: Signal | int | None = None,
        **how: Unpack[How],
    ) -> None:
        """Writes `value` to `to`, one integer on the peer, and then applies `signal` there."""
        arguments = self._word(to, "to", (1, 2, 4, 8)), value & _WORD, to.nbytes
        self._issue(lib.weft_host_put_value, how, peer, *arguments, self._signal(signal))

    def get_value(
        self, peer: int, source: Array, *, into: Any = None, **how: Unpack[How]
    ) -> int | None:
        """Reads `source`, one integer on the peer.

        It waits for the stream and returns the value. With `into`, an array of one 64-bit integer,
        it writes the bits there in stream order, and returns None.
        """
        place = self._word(source, "source", (1, 2, 4, 8))
        return self._fetch(lib.weft_host_get_value, how, source, into, peer, place, source.nbytes)

    def packet_put(self, peer: int, to: Array, array: Any, epoch: int, **how: Unpack[How]) -> None:
        """Sends any array as packets, which take `packet_bytes(array.nbytes)` of `to`.

        Each use of that place needs a new `epoch`, which is not 0.
        """
        self._issue(lib.weft_host_packet_put, how, peer, *self._packets(to, array, False), epoch)

    def packet_wait(
        self, peer: int | None, at: Array, array: Any, epoch: int, **how: Unpack[How]
    ) -> None:
        """Waits for the packets of this `epoch` at `at`, and unpacks them into `array`."""
        place, pointer, nbytes = self._packets(at, array, True)
        self._issue(lib.weft_host_packet_wait, how, _or_any(peer), pointer, place, nbytes, epoch)

    def _packets(self, at: Array, array: Any, writes: bool) -> tuple[Any, Any, int]:
        place = self._place(at, "the packets' place")
        pointer, count, element, *_ = expect(array, "array", writes, self._device, (), None)
        if at.nbytes < (needed := packet_bytes(count * element.size)):
            raise ValueError(f"the packets take {needed} bytes, and their place has {at.nbytes}")
        return place, pointer, count * element.size

    # Atomics

    def atomic(self, peer: int, word: Array, op: Atomic, value: int, **how: Unpack[How]) -> None:
        """Applies `op` with `value` to `word`, one integer of 32 or 64 bits on the peer."""
        arguments = self._word(word, "word", (4, 8)), word.nbytes, ATOMICS[op], value & _WORD
        self._issue(lib.weft_host_atomic, how, peer, *arguments, ffi.NULL)

    def fetch(
        self,
        peer: int,
        word: Array,
        op: Atomic,
        value: int,
        *,
        into: Any = None,
        **how: Unpack[How],
    ) -> int | None:
        """As `Channel.atomic`, and gives the old value as `Channel.get_value` does."""
        arguments = self._word(word, "word", (4, 8)), word.nbytes, ATOMICS[op], value & _WORD
        return self._fetch(lib.weft_host_atomic, how, word, into, peer, *arguments)

    def compare_swap(
        self,
        peer: int,
        word: Array,
        expected: int,
        value: int,
        *,
        into: Any = None,
        **how: Unpack[How],
    ) -> int | None:
        """Sets `word` to `value` if it holds `expected`. Gives the old value as `fetch` does."""
        place = self._word(word, "word", (4, 8))
        mask = _WORD >> 64 - 8 * word.nbytes
        arguments = peer, place, word.nbytes, expected & mask, value & mask
        return self._fetch(lib.weft_host_compare_swap, how, word, into, *arguments)

    # Multicast

    def _elements(self, place: Array, name: str, array: Any, writes: bool) -> tuple[Any, Any]:
        ref = self._place(place, name)
        pointer, count, element, *_ = expect(array, "array", writes, self._device, (), None)
        _check_alike(place, "array", element.name, count)
        return ref, pointer

    def multicast_store(
        self, to: Array, array: Any, signal: Signal | int | None = None, **how: Unpack[How]
    ) -> None:
        """Copies any array to `to` on every rank, this one too, and applies `signal` on each."""
        arguments = *self._elements(to, "to", array, False), to.nbytes, self._signal(signal)
        self._issue(lib.weft_host_multicast_store, how, *arguments)

    def multicast_reduce(
        self,
        to: Array,
        array: Any,
        op: Reduction = "sum",
        signal: Signal | int | None = None,
        **how: Unpack[How],
    ) -> None:
        """Combines any array into `to` on every rank."""
        arguments = *self._elements(to, "to", array, False), *_arithmetic(to, op)
        self._issue(lib.weft_host_multicast_reduce, how, *arguments, self._signal(signal))

    def multicast_load_reduce(
        self, array: Any, source: Array, op: Reduction = "sum", **how: Unpack[How]
    ) -> None:
        """Combines all ranks' copies of `source` into any array."""
        place, pointer = self._elements(source, "source", array, True)
        arguments = pointer, place, *_arithmetic(source, op)
        self._issue(lib.weft_host_multicast_load_reduce, how, *arguments)

    def multicast_notify(self, signal: Signal | int, **how: Unpack[How]) -> None:
        """Sends a signal alone to every rank, this one too."""
        self._issue(lib.weft_host_multicast_notify, how, self._signal(signal))

    # Signals and counters

    def notify(self, peer: int, signal: Signal | int, **how: Unpack[How]) -> None:
        """Sends a signal alone."""
        self._issue(lib.weft_host_notify, how, peer, self._signal(signal))

    def wait(
        self,
        peer: int | None,
        at: int | Array,
        value: int = 1,
        compare: Compare = "more",
        **how: Unpack[How],
    ) -> int | None:
        """Waits for a slot or a word, by default for one more than earlier waits have consumed.

        Any rank's signal can end it: `peer` only names the rank whose loss does, or is None. It
        returns the value seen, or None in a stream. A failure is latched until `Team.clear`, so
        poll with `Channel.test`, and not with a short timeout.
        """
        return self._watch(at, value, compare, peer, how, 0)

    def test(
        self, peer: int | None, at: int | Array, value: int = 1, compare: Compare = "more"
    ) -> bool:
        """A wait that returns at once, and says whether it was over. Only then does it consume."""
        return self._watch(at, value, compare, peer, {"stream": NOW}, lib.WEFT_TRY) is not None

    def wait_counter(
        self, index: int, value: int = 1, compare: Compare = "more", **how: Unpack[How]
    ) -> int | None:
        """Waits as `Channel.wait` does for a counter, which calls with `counter=index` raise."""
        return self._wait(
            lib.weft_host_wait_counter, how, index, COMPARISONS[compare], value & _WORD
        )

    def reset_signal(self, slot: int, value: int = 0, **how: Unpack[How]) -> None:
        """Sets this rank's slot, and what waits have consumed of it, while nothing updates it."""
        self._issue(lib.weft_host_signal_reset, how, slot, value & _WORD)

    def reset_counter(self, index: int, value: int = 0, **how: Unpack[How]) -> None:
        """Sets a counter, as `Channel.reset_signal` does a slot."""
        self._issue(lib.weft_host_counter_reset, how, index, value & _WORD)

    def read_signal(self, slot: int) -> int:
        """Reads one of this rank's slots with the CPU, while kernels run."""
        value = ffi.new("uint64_t *")
        self._held.call(lib.weft_channels_read_signal, self._channels, self._index, slot, value)
        return int(value[0])

    def write_signal(self, slot: int, value: int) -> None:
        """Sets one of this rank's slots with the CPU, while kernels run."""
        self._held.call(lib.weft_channels_write_signal, self._channels, self._index, slot, value)

    # Order

    def flush(self, **how: Unpack[How]) -> None:
        """Waits until the sources of earlier puts may be reused, and earlier gets have landed."""
        self._issue(lib.weft_host_flush, how)

    def quiet(self, **how: Unpack[How]) -> None:
        """Waits as `Channel.flush` does, and until everything earlier is visible at its target."""
        self._issue(lib.weft_host_quiet, how)

    def fence(self, peer: int, **how: Unpack[How]) -> None:
        """Orders earlier operations to the peer before later ones."""
        self._issue(lib.weft_host_fence, how, peer)

    def sync(self, index: int = 0, **how: Unpack[How]) -> None:
        """Meets all ranks on this `index`. It only meets: earlier puts may not have landed."""
        self._issue(lib.weft_host_sync, how, index)

    def barrier(self, index: int = 0, **how: Unpack[How]) -> None:
        """`Channel.quiet` and then `Channel.sync`, so what every rank sent earlier has landed."""
        self._issue(lib.weft_host_barrier, how, index)

    # Statistics

    def statistics(
        self, op: str | None = None, route: Route | None = None, *, whole_set: bool = False
    ) -> Statistics:
        """This rank's counts, if the set was made with `statistics=True`. None sums over all."""
        counts = struct("weft_statistics")
        index = None if whole_set else self._index
        numbers = index, OPERATIONS[op] if op else None, ROUTES[route] if route else None
        self._held.call(
            lib.weft_channels_statistics, self._channels, *map(_or_any, numbers), counts
        )
        return statistics_of(counts)

    def reset_statistics(self) -> None:
        """Starts this rank's counts anew, for the whole set."""
        self._held.call(lib.weft_channels_reset_statistics, self._channels)

    def statistics_table(self) -> str:
        """Collective. All ranks' counts for the whole set."""
        table, length = ffi.new("char **"), ffi.new("size_t *")
        file = lib.open_memstream(table, length)
        if not file:
            raise MemoryError
        set_up = self._held.home.set_up_gate.call
        try:
            self._held.call(set_up, lib.weft_channels_print_statistics, self._channels, file)
        finally:
            lib.fclose(file)
            written = text(table[0])
            lib.free(table[0])
        return written


def _arithmetic(array: Array, op: Reduction) -> tuple[int, int, int]:
    element = array._element
    return array.size * element.parts, element.type, element.reductions[op]


def packet_bytes(nbytes: int) -> int:
    """The window memory that so many bytes take as packets."""
    return int(lib.weft_packet_bytes(nbytes))
