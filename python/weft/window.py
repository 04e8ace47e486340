"""Windows: memory that each rank of a team exposes to the others."""

from __future__ import annotations

import itertools
import math
import threading
from typing import TYPE_CHECKING, Any, TypedDict

from ._elements import ELEMENTS, Element
from ._gpu import CPU
from ._library import ffi, lib
from ._lifetimes import Closing, Held, Home, end_leases, retain, returned
from ._operands import operand, pin
from ._words import MEMORIES, ROUTES, Memory, Need, Route, read_options, struct
from .array import Array, Shape, Span, shape_of
from .reports import Handle, Paths, paths_of

if TYPE_CHECKING:
    from .team import Team


class WindowOptions(TypedDict, total=False):
    """The fields of `weft_window_options`."""

    memory: Memory | None
    """Its kind; by default the GPUs' if all ranks have one, pinned if some do, else host."""
    uneven: bool
    sparse: bool
    pad_bytes: int
    multicast: Need | None
    fabric: Need | None
    network_only: bool


# Registered arrays, by their windows' payloads, until no peer can write to them.
_owners: dict[int, object] = {}
_payloads = itertools.count(1)
_leaving = threading.local()


def _on_destroy(payload: Any) -> None:
    if not getattr(_leaving, "early", False):
        returned.append(_owners.pop(int(ffi.cast("uintptr_t", payload))))


ffi.def_extern("on_destroy")(_on_destroy)


def leave(home: Home, early: bool) -> None:
    """If it is `early`, other processes may still write to the arrays, so those stay for good."""
    _leaving.early = early
    lib.weft_team_leave(home.pointer)
    _leaving.early = False


def allocate(home: Home, shape: Shape, dtype: Any, options: WindowOptions) -> Window:
    sizes, element = shape_of(shape), ELEMENTS[dtype]
    fields = struct("weft_window_options", **read_options(WindowOptions, options))
    home.sweep()
    # The library has no empty windows, and an uneven one may well be empty on some ranks.
    nbytes = min(max(math.prod(sizes) * element.size, 1), 2**64 - 1)
    return Window(
        home, home.create("weft_window", lib.weft_window_alloc, nbytes, fields), sizes, element
    )


def register(home: Home, array: Any, options: WindowOptions) -> Window:
    pointer, count, element, device, _ = found = operand(array, "array", True)
    if device not in (CPU, home.device):
        raise ValueError(f"`array` is on GPU {device}; join the team with gpu={device}")
    payload = next(_payloads)
    fields = struct("weft_window_options", **read_options(WindowOptions, options))
    fields.payload, fields.destroy = ffi.cast("void *", payload), lib.on_destroy
    home.sweep()
    _owners[payload] = pin(array, found)
    made = ffi.new("weft_window **")
    try:
        home.set_up(lib.weft_window_register, pointer, count * element.size, fields, made)
    finally:
        if not made[0]:
            del _owners[payload]
    return Window(home, made[0], tuple(getattr(array, "shape", [count])), element)


class Window(Array, Closing):
    """This rank's copy of a window. `Team.window` and `Team.register` make one.

    Its slices name places for a channel's operations, on whichever rank the operation says.
    """

    def __init__(self, home: Home, pointer: Any, shape: tuple[int, ...], element: Element) -> None:
        self._held = Held(home, "the window", pointer, lib.weft_window_free)
        self._views: dict[tuple[bool, int], Any] = {}
        self._id = self._info().id
        self._registered = bool(self._peer(home.rank).payload)
        span = self._span_of(home.rank, False)
        # Without the window, so that it is freed as soon as it is dropped.
        super().__init__(span._replace(window=None), 0, shape, element, min(span.addresses))

    @property
    def _span(self) -> Span:
        if not self._own_span.addresses:
            self._held.gate.check()
        return self._own_span._replace(window=self)

    def _info(self) -> Any:
        info = struct("weft_window_info")
        self._held.call(lib.weft_window_query, self._held.pointer, info)
        return info

    def _peer(self, rank: int) -> Any:
        peer = struct("weft_window_peer")
        self._held.call(lib.weft_window_query_peer, self._held.pointer, rank, peer)
        return peer

    def _span_of(self, rank: int, in_pad: bool) -> Span:
        # Inside the gate, so that the mapping lasts until it is retained.
        span: Span = self._held.gate.call(self._map, rank, in_pad)
        return span

    def _map(self, rank: int, in_pad: bool) -> Span:
        peer, memory = self._peer(rank), self.memory
        pointer = peer.pad if in_pad else peer.pointer
        if not pointer:
            return Span({}, None, self, in_pad, rank)
        gpu = CPU if memory == "host" else self._held.home.device
        devices = [gpu] if memory == "gpu" else [CPU, gpu]
        keep = retain(pointer, gpu, _owners.get(int(ffi.cast("uintptr_t", peer.payload))))
        addresses = dict.fromkeys(devices, int(ffi.cast("uintptr_t", pointer)))
        return Span(addresses, keep, self, in_pad, rank)

    def _view(self, in_pad: bool, side: int) -> Any:
        self._held.gate.check()
        view = self._views.get((in_pad, side))
        if view is None:
            view = ffi.new("weft_view *")
            function = lib.weft_window_pad_view if in_pad else lib.weft_window_view
            self._held.call(function, self._held.pointer, side, view)
            self._views[in_pad, side] = view
        return view[0]

    def _settle(self, home: Home) -> None:
        """Follows the library, which has moved the window to another team."""
        old = self._held
        if not old.gate.shut():
            return
        self._held = Held(home, "the window", old.pointer, lib.weft_window_free)
        self._views = {}
        self._id = self._info().id
        self._own_span = self._own_span._replace(rank=home.rank)

    @property
    def memory(self) -> Memory:
        """The kind of memory that it got."""
        return MEMORIES.name(self._info().memory)

    @property
    def paths(self) -> Paths:
        """What the window got, and why not more."""
        paths = struct("weft_paths")
        self._held.call(lib.weft_window_paths, self._held.pointer, paths)
        return paths_of(paths)

    @property
    def handle(self) -> Handle:
        """Its `weft_view` for this rank's kernels. Fetch it anew after a shrink or a move."""
        view = self._view(False, lib.WEFT_SIDE_DEFAULT)
        return Handle(int(ffi.cast("uintptr_t", view.table)), view.id)

    def route(self, rank: int) -> Route:
        """How this rank reaches that rank's copy."""
        return ROUTES.name(self._peer(rank).route)

    def on(self, rank: int) -> Array:
        """A rank's copy, in one dimension if its size differs. Only a direct one has an address."""
        count = self._peer(rank).bytes // self._element.size
        shape = self.shape if count == self.size else (count,)
        return Array(self._span_of(rank, False), 0, shape, self._element, self._device)

    def pad(self, rank: int | None = None) -> Array:
        """The words of a rank's signal pad, by default this rank's."""
        span = self._span_of(self._held.home.rank if rank is None else rank, True)
        return Array(span, 0, (self._info().pad_bytes // 8,), ELEMENTS["uint64"], self._device)

    def read_signal(self, word: int) -> int:
        """Reads a word of this rank's pad with the CPU, while kernels run."""
        value = ffi.new("uint64_t *")
        self._held.call(lib.weft_window_read_signal, self._held.pointer, 8 * word, value)
        return int(value[0])

    def write_signal(self, word: int, value: int) -> None:
        """Sets a word of this rank's pad with the CPU, while kernels run."""
        self._held.call(lib.weft_window_write_signal, self._held.pointer, 8 * word, value)

    def move(self, team: Team) -> None:
        """Moves the window to `team`.

        It is collective there, and ranks without the window make a new one like it.
        """
        held, home = self._held, team._home
        held.home.await_gpu()
        if held.home.is_using(held.gate):
            raise RuntimeError("another thread is in a call that may use the window")
        try:
            status = home.set_up_gate.call(
                held.gate.call, lib.weft_window_move, held.pointer, home.pointer
            )
            if status:
                raise home.failure(status)
        finally:
            # Also after Ctrl-C, which may come once it has moved.
            self._views = {}
            if held.gate.is_open and self._info().team == home.pointer != held.home.pointer:
                self._settle(home)
                team._adopt(self)

    def close(self) -> None:
        """Retires the window on this rank, without waiting for the others.

        Its memory goes once every rank has, and no array of this process points into it.
        """
        self._held.close()
        self._let_go()

    def reclaim(self, timeout: float | None = None) -> None:
        """Closes it, and waits until every rank has. It then lets go of a registered array."""
        self.close()
        self._held.home.sweep()
        self._held.home.call(lib.weft_team_reclaim, self._id, timeout or 0)
        end_leases()
