"""Collectives on the arrays of any library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from . import _gpu
from ._elements import ELEMENTS, Element
from ._gpu import AT_ONCE, CPU, Stream
from ._library import ffi, lib
from ._lifetimes import Closing, Held, Home
from ._operands import READERS, expect, operand, optional
from ._words import (
    ALGORITHMS,
    COLLECTIVES,
    Algorithm,
    Memory,
    Need,
    Reduction,
    Side,
    read_options,
    struct,
    within,
)
from .channel import Channel
from .reports import Plan
from .window import Window

if TYPE_CHECKING:
    from typing_extensions import Unpack

Result = TypeVar("Result")
_COUNTS = ("int64", "uint64")


class CollectivesOptions(TypedDict, total=False):
    """The fields of `weft_collectives_options`."""

    memory: Memory | None
    side: Side | None
    strands: int
    chunk_bytes: int
    multicast: Need | None
    network_only: bool
    statistics: bool


class How(TypedDict, total=False):
    """What every collective takes. Ranks must agree on all but the first two."""

    stream: Stream
    """Where a GPU's call goes; by default the current stream."""
    timeout: float | None
    """The deadline of each wait in the call, in seconds, in place of the team's."""
    algorithm: Algorithm | None
    """Forces it; by default it is chosen by the size, the ranks and their routes."""
    any_order: bool
    """Lets a switch or two levels combine floats, in an order of their own."""
    blocks: int | None
    """The most blocks that the call launches."""


def _flags(how: How) -> int:
    read_options(How, how)
    flags = within(how.get("timeout")) | (lib.WEFT_ANY_ORDER if how.get("any_order") else 0)
    if algorithm := how.get("algorithm"):
        flags |= lib.weft_using(ALGORITHMS[algorithm])
    if blocks := how.get("blocks"):
        flags |= lib.weft_blocks(blocks)
    return int(flags)


def _proxy_needs_the_driver(home: Home) -> bool:
    """Collective. Whether the network reaches some GPU's memory only by the driver's copies."""
    peers = [home.peer(rank) for rank in range(home.size)]
    if any(peer.gpu is None for peer in peers) or all(peer.route == "direct" for peer in peers):
        return False
    probe = Window(
        home,
        home.create("weft_window", lib.weft_window_alloc, 1, ffi.NULL),
        (1,),
        ELEMENTS["uint8"],
    )
    everyones = ffi.new("char[]", home.size)
    home.set_up(lib.weft_team_all_gather, bytes([bool(probe.paths.no_gpu_direct)]), everyones, 1)
    return any(ffi.buffer(everyones)[:])


def choose_side(home: Home, options: Any) -> int:
    """The device that makes the calls. It also chooses their memory, unless the options have."""
    device = home.device_of(options.get("side"), options.get("memory"))
    if options.get("memory"):
        return device
    if options.get("side") == "cpu":
        options["memory"] = "host"
    elif _proxy_needs_the_driver(home):
        # PyTorch loads each kernel at its first launch, which holds up those copies until the
        # collective before it has ended.
        options["memory"] = "pinned"
    return device


class Calls:
    """The collectives, which a `Team` and a `Collectives` both have.

    Every rank makes the same calls in the same order. An array is any library's, and contiguous. On
    a GPU a call goes into the current stream, and a failure is raised by the next call or by
    `Team.synchronize`. Each returns what it wrote to.
    """

    _home: Home
    _sets: dict[int, Held]

    def _set_on(self, device: int) -> Held:
        """For a device that is not in `_sets`."""
        raise NotImplementedError

    def _run(self, function: Any, device: int, array: Any, how: How, *arguments: Any) -> None:
        held = self._sets.get(device) or self._set_on(device)
        if device == CPU and not how:
            when, flags = AT_ONCE, 0
        else:
            when, flags = self._home.when(how.get("stream"), device, array), _flags(how)
        if status := held.gate.call(function, when, held.pointer, *arguments, flags):
            raise self._home.failure(status)

    def _pair(
        self, out: Any, array: Any, out_shares: int, shares: int
    ) -> tuple[Any, Any, int, Element, int]:
        """Both pointers, the library's count for one share, the element and the device."""
        source, count, element, device, _ = READERS[type(array)](array, "array", out is array)
        if out is array and shares == out_shares == 1:
            return source, source, count * element.parts, element, device
        if count % shares:
            raise ValueError(f"`array` has {count} elements, which {shares} ranks cannot share")
        to, count = source, count // shares
        if out is not array or out_shares != shares:
            to = expect(out, "out", True, device, (element.name,), count * out_shares)[0]
        return to, source, count * element.parts, element, device

    def all_reduce(
        self, array: Any, op: Reduction = "sum", *, out: Any = None, **how: Unpack[How]
    ) -> Any:
        """Combines all ranks' arrays, in place unless there is `out`."""
        out = array if out is None else out
        if out is array and not how and (held := self._sets.get(CPU)):
            # The usual call, without the two helpers, which would be a third of Python's cost.
            at, count, element, device, _ = READERS[type(array)](array, "array", True)
            if device == CPU:
                count, code = count * element.parts, element.reductions[op]
                if status := held.gate.call(
                    lib.weft_host_all_reduce,
                    AT_ONCE,
                    held.pointer,
                    at,
                    at,
                    count,
                    element.type,
                    code,
                    0,
                ):
                    raise self._home.failure(status)
                return out
        to, source, count, element, device = self._pair(out, array, 1, 1)
        code = element.reductions[op]
        self._run(
            lib.weft_host_all_reduce, device, array, how, to, source, count, element.type, code
        )
        return out

    def reduce(
        self, array: Any, root: int, op: Reduction = "sum", *, out: Any = None, **how: Unpack[How]
    ) -> Any:
        """Combines all ranks' arrays on `root` alone, in place unless there is `out`."""
        out = array if out is None else out
        to, source, count, element, device = self._pair(out, array, 1, 1)
        arguments = to, source, count, element.type, element.reductions[op], root
        self._run(lib.weft_host_reduce, device, array, how, *arguments)
        return out

    def broadcast(self, array: Result, root: int, **how: Unpack[How]) -> Result:
        """Copies the root's array to every other rank's."""
        pointer, count, element, device, _ = operand(array, "array", root != self._home.rank)
        arguments = pointer, pointer, count * element.parts, element.type, root
        self._run(lib.weft_host_broadcast, device, array, how, *arguments)
        return array

    def reduce_scatter(
        self, out: Result, array: Any, op: Reduction = "sum", **how: Unpack[How]
    ) -> Result:
        """`array` has a share for each rank, and `out` gets the combination of this rank's."""
        to, source, count, element, device = self._pair(out, array, 1, self._home.size)
        arguments = to, source, count, element.type, element.reductions[op]
        self._run(lib.weft_host_reduce_scatter, device, array, how, *arguments)
        return out

    def all_gather(self, out: Result, array: Any, **how: Unpack[How]) -> Result:
        """`out` gets every rank's array, in their order."""
        to, source, count, element, device = self._pair(out, array, self._home.size, 1)
        self._run(lib.weft_host_all_gather, device, array, how, to, source, count, element.type)
        return out

    def all_to_all(self, out: Result, array: Any, **how: Unpack[How]) -> Result:
        """Sends each rank its share of `array`, and fills `out` with each rank's for this one.

        Both have an equal share for each rank, and may be the same array.
        """
        to, source, count, element, device = self._pair(
            out, array, self._home.size, self._home.size
        )
        self._run(lib.weft_host_all_to_all, device, array, how, to, source, count, element.type)
        return out

    def all_to_all_v(
        self,
        out: Result,
        array: Any,
        counts: Any,
        *,
        starts: Any = None,
        received: Any = None,
        **how: Unpack[How],
    ) -> Result:
        """Sends each rank its count of elements. They arrive in `out` one rank after another.

        `counts`, their `starts` and the counts `received` are arrays of 64-bit integers on the same
        device. On the CPU the first two may be lists. On a GPU nobody checks that they fit `array`.
        """
        source, count, element, device, _ = operand(array, "array", False)
        to, capacity, *_ = expect(out, "out", True, device, (element.name,), None)
        if element.parts != 1:
            raise TypeError(f"all_to_all_v takes no {element.name}; view it as real numbers")
        numbers = [self._numbers(counts, "counts", device), ffi.NULL]
        if starts is not None:
            numbers[1] = self._numbers(starts, "starts", device)
        numbers.append(optional(received, "received", True, device, _COUNTS, self._home.size))
        shares = [ffi.cast("uint64_t *", pointer) for pointer in numbers]
        end = 0
        for rank in range(self._home.size if device == CPU else 0):
            end = (shares[1][rank] if shares[1] else end) + shares[0][rank]
            if end > count:
                raise ValueError(f"rank {rank}'s share ends at {end}, and `array` at {count}")
        arguments = to, source, ffi.new("weft_shares *", [0, *shares, capacity]), element.type
        self._run(lib.weft_host_all_to_all_v, device, array, how, *arguments)
        return out

    def _numbers(self, numbers: Any, name: str, device: int) -> Any:
        size = self._home.size
        if device != CPU or not isinstance(numbers, Sequence):
            return expect(numbers, name, False, device, _COUNTS, size)[0]
        if len(numbers) != size or min(numbers) < 0:
            raise ValueError(f"`{name}` must have {size} numbers from 0 up, not {numbers}")
        return ffi.new("uint64_t[]", list(numbers))

    def all_reduce_norm(
        self,
        array: Any,
        weight: Any = None,
        residual: Any = None,
        epsilon: float = 1e-6,
        *,
        out: Any = None,
        new_residual: Any = None,
        **how: Unpack[How],
    ) -> Any:
        """RMSNorm, along the last axis, of the sum of all ranks' arrays and this rank's `residual`.

        The sum goes to `new_residual`, by default `residual` itself, and the norm to `out`, by
        default `array`.
        """
        out = array if out is None else out
        new_residual = residual if new_residual is None else new_residual
        to, source, count, element, device = self._pair(out, array, 1, 1)
        types = (element.name,)
        if element.name not in ("bfloat16", "float16", "float32"):
            raise TypeError(f"the norm takes bfloat16, float16 or float32, not {element.name}")
        hidden = (getattr(array, "shape", None) or [count])[-1]
        norm = struct("weft_norm", rows=count // max(hidden, 1), hidden=hidden, epsilon=epsilon)
        norm.type, norm.to = element.type, to
        setattr(norm, "from", source)
        norm.weight = optional(weight, "weight", False, device, types, hidden)
        norm.residual = optional(residual, "residual", False, device, types, count)
        norm.new_residual = optional(new_residual, "new_residual", True, device, types, count)
        self._run(lib.weft_host_all_reduce_norm, device, array, how, norm)
        return out


class Collectives(Calls, Closing):
    """The collectives of `Calls`, with options of their own. `Team.collectives` makes such a set.

    A set makes one call at a time, so each thread or stream that runs beside another needs its own.
    """

    def __init__(self, home: Home, options: CollectivesOptions) -> None:
        self._home = home
        self._device = choose_side(home, options)
        fields = struct("weft_collectives_options", **read_options(CollectivesOptions, options))
        made = home.create("weft_collectives", lib.weft_collectives_create, fields)
        self._held = Held(home, "the set of collectives", made, lib.weft_collectives_free, True)
        self._sets = {self._device: self._held}

    def _set_on(self, device: int) -> Held:
        where, wanted = _gpu.name(device), _gpu.name(self._device)
        raise ValueError(f"the array is on {where}, and these collectives on {wanted}")

    @property
    def channel(self) -> Channel:
        """The first of its channels, for their statistics and paths."""
        channels = self._held.gate.call(lib.weft_collectives_channels, self._held.pointer)
        return Channel(self._held, channels, 0, self._device)

    def plan(
        self,
        collective: str,
        count: int,
        dtype: Any,
        op: Reduction = "sum",
        hidden: int = 0,
        **how: Unpack[How],
    ) -> Plan:
        """How a call such as "all_reduce" would run."""
        plan, element = struct("weft_plan"), ELEMENTS[dtype]
        call = COLLECTIVES[collective], count * element.parts, hidden, element.type
        arguments = *call, element.reductions[op], _flags(how), plan
        self._held.call(lib.weft_collectives_plan, self._held.pointer, *arguments)
        return Plan(ALGORITHMS.name(plan.algorithm), plan.blocks, bool(plan.reproducible))

    def close(self) -> None:
        """Retires the set on this rank, without waiting for the others."""
        self._held.close()
