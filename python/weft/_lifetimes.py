"""Who frees what, and when.

The collector runs at any moment, on any thread, and on one rank only. So a finalizer never waits
and never touches a team: it leaves its work to the next call that makes a window.
"""

from __future__ import annotations

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import TracebackType
from typing import Any, NamedTuple, TypeVar

from . import _gpu
from ._glue import Gate, last_call
from ._library import ffi, lib
from ._words import SIDES, struct
from .errors import ClosedError, Error, check, failure, text
from .reports import Peer, peer_of

Item = TypeVar("Item")
Self = TypeVar("Self", bound="Closing")


class _Lease(NamedTuple):
    release: Callable[[Any], Any]
    handle: Any
    gpu: int
    owner: object
    process: int


_lapsed: deque[_Lease] = deque()
# Registered arrays that the library is done with. Their finalizers must not run inside its calls.
returned: deque[object] = deque()
os.register_at_fork(after_in_child=_lapsed.clear)


def _take_all(queue: deque[Item], most: int | None = None) -> Iterator[Item]:
    try:
        for _ in range(len(queue) if most is None else most):
            yield queue.popleft()
    except IndexError:
        return


def _lapse(lease: _Lease) -> None:
    if lease.process != os.getpid():
        return
    if lease.gpu == _gpu.CPU:
        lease.release(lease.handle)
    else:
        _lapsed.append(lease)


def lease(release: Callable[[Any], Any], handle: Any, gpu: int, owner: object) -> object:
    """Keeps memory while it lives, and then until the kernels of `gpu` have ended."""
    return last_call(partial(_lapse, _Lease(release, handle, gpu, owner, os.getpid())))


def retain(pointer: Any, gpu: int, owner: object) -> object:
    check(lib.weft_pointer_retain(pointer))
    return lease(lib.weft_pointer_release, pointer, gpu, owner)


def end_leases() -> None:
    list(_take_all(returned))
    ended = list(_take_all(_lapsed))
    gpus = {lapsed.gpu for lapsed in ended}
    # This fails while a graph is being captured.
    busy = {gpu for gpu in gpus if lib.weft_gpu_synchronize(_gpu.option(gpu), _gpu.AT_ONCE)}
    for lapsed in ended:
        if lapsed.gpu in busy:
            _lapsed.append(lapsed)
        else:
            lapsed.release(lapsed.handle)


class Home:
    """A team, as the things that are made in it know it."""

    def __init__(self, pointer: Any, device: int) -> None:
        self.pointer = pointer
        self.device = device
        self.rank: int = lib.weft_team_rank(pointer)
        self.size: int = lib.weft_team_size(pointer)
        self.gate = Gate("the team", ClosedError)
        self.set_up_gate = Gate("the team", ClosedError, self.gate, True)
        self.dropped: deque[tuple[Gate, Callable[[Any], None], Any]] = deque()
        self.sets: weakref.WeakSet[Held] = weakref.WeakSet()
        self.shrunk = self.suspended = False

    def failure(self, status: int, message: str = "") -> Error:
        message = message or text(lib.weft_last_error())
        reason = ""
        if status == lib.WEFT_ABORTED and self.gate.is_open:
            reason = self.gate.call(lambda: text(lib.weft_team_abort_reason(self.pointer)))
        return failure(status, self.rank, message, reason)

    def call(self, function: Callable[..., int], *arguments: Any) -> None:
        if status := self.gate.call(function, self.pointer, *arguments):
            raise self.failure(status)

    def peer(self, rank: int) -> Peer:
        peer = struct("weft_team_peer")
        self.call(lib.weft_team_query_peer, rank, peer)
        return peer_of(peer)

    def check_aborted(self) -> None:
        if self.gate.call(lib.weft_team_abort_reason, self.pointer):
            self.call(lib.weft_team_status, ffi.NULL)

    def set_up(self, function: Callable[..., int], *arguments: Any) -> None:
        """Makes a collective call on the team itself."""
        if status := self.set_up_gate.call(function, self.pointer, *arguments):
            raise self.failure(status)

    def create(self, kind: str, function: Callable[..., int], *arguments: Any) -> Any:
        made = ffi.new(f"{kind} **")
        self.set_up(function, *arguments, made)
        return made[0]

    def device_of(self, side: str | None, memory: str | None) -> int:
        """Who will use something in this memory."""
        if SIDES[side] == lib.WEFT_SIDE_GPU and self.device == _gpu.CPU:
            raise ValueError("this rank has no GPU; pass `gpu` when it joins the team")
        return _gpu.CPU if side == "cpu" or (not side and memory == "host") else self.device

    def when(self, stream: _gpu.Stream, device: int, array: object = None) -> Any:
        """A call in a stream cannot raise its own failure, so the next one does."""
        when = _gpu.when(stream, device, array)
        if when.ordered:
            self.call(lib.weft_team_status, ffi.NULL)
        return when

    def await_gpu(self, when: Any = _gpu.AT_ONCE) -> int:
        return int(self.gate.call(lib.weft_gpu_synchronize, _gpu.option(self.device), when))

    def is_using(self, gate: Gate) -> bool:
        """A collective may be using any window, through any library's array."""
        return bool(gate.inside or any(held.gate.inside for held in list(self.sets)))

    def sweep(self) -> None:
        """Frees what has been dropped, once no call and no kernel can be using it."""
        self.gate.check()
        # After a shrink, a window that was dropped meanwhile is the next team's. And only one that
        # is still there at the end of a suspension gets its memory back, for its arrays.
        count = 0 if self.shrunk or self.suspended else len(self.dropped)
        if count and self.await_gpu() == lib.WEFT_OK:
            for gate, free, pointer in _take_all(self.dropped, count):
                if self.is_using(gate):
                    self.dropped.append((gate, free, pointer))
                else:
                    self.gate.call(free, pointer)
        end_leases()


class Unique:
    """An object that is one rank's, and cannot be copied or pickled."""

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} is one rank's, and cannot be copied or pickled")


class Closing(Unique):
    """A context manager that calls `close`."""

    def close(self) -> None:
        """Lets go of the object on this rank."""
        raise NotImplementedError

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()


class Held:
    """The one owner of a handle of the library's."""

    def __init__(
        self, home: Home, name: str, pointer: Any, free: Callable[[Any], None], alone: bool = False
    ) -> None:
        self.home = home
        self.pointer = pointer
        self.gate = Gate(name, ClosedError, home.gate, alone)
        self._free = free
        if alone:
            home.sets.add(self)

    def call(self, function: Callable[..., int], *arguments: Any) -> None:
        if status := self.gate.call(function, *arguments):
            raise self.home.failure(status)

    def close(self) -> None:
        home = self.home
        if not self.gate.is_open:
            return
        idle = home.await_gpu() == lib.WEFT_OK and not home.suspended
        if not self.gate.shut():
            return
        if idle and not home.is_using(self.gate):
            home.gate.call(self._free, self.pointer)
        else:
            home.dropped.append((self.gate, self._free, self.pointer))

    def __del__(self) -> None:
        if self.gate.shut():
            self.home.dropped.append((self.gate, self._free, self.pointer))
