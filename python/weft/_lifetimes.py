"""Who frees what, and when.

The collector runs at any moment, on any thread, and on one rank only. So a finalizer never waits
and never touches a team: it leaves its work to the next call that makes a window.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, TypeVar

from . import _gpu
from ._glue import Gate
from ._library import ffi, lib
from ._words import SIDES
from .errors import ClosedError, Error, check, failure, text

Item = TypeVar("Item")
Self = TypeVar("Self", bound="Closing")

_lapsed: deque[tuple[Callable[[Any], Any], Any, int, object]] = deque()
os.register_at_fork(after_in_child=_lapsed.clear)


def _take_all(queue: deque[Item]) -> Iterator[Item]:
    try:
        for _ in range(len(queue)):
            yield queue.popleft()
    except IndexError:
        return


class Lease:
    """Memory that arrays point into. `gpu` is one whose kernels may still be using it."""

    def __init__(self, release: Callable[[Any], Any], handle: Any, gpu: int, owner: object) -> None:
        self._gate = Gate("the memory", ClosedError)
        self._work = release, handle, gpu, owner
        # A module's names may be gone by the time of the last finalizers.
        self._lapsed = _lapsed

    def __del__(self) -> None:
        release, handle, gpu, _ = self._work
        if not self._gate.is_open:
            return
        if gpu < 0:
            release(handle)
        else:
            self._lapsed.append(self._work)


def retain(pointer: Any, gpu: int, owner: object) -> Lease:
    check(lib.weft_pointer_retain(pointer))
    return Lease(lib.weft_pointer_release, pointer, gpu, owner)


def end_leases() -> None:
    ended = list(_take_all(_lapsed))
    for gpu in {gpu for _, _, gpu, _ in ended}:
        # It fails only if the context is broken, and then no kernel runs.
        lib.weft_gpu_synchronize(_gpu.option(gpu), _gpu.AT_ONCE)
    for release, handle, *_ in ended:
        release(handle)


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
        self.shrunk = False

    def failure(self, status: int, message: str = "") -> Error:
        message = message or text(lib.weft_last_error())
        reason = ""
        if status == lib.WEFT_ABORTED and self.gate.is_open:
            reason = self.gate.call(lambda: text(lib.weft_team_abort_reason(self.pointer)))
        return failure(status, self.rank, message, reason)

    def call(self, function: Callable[..., int], *arguments: Any) -> None:
        if status := self.gate.call(function, self.pointer, *arguments):
            raise self.failure(status)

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

    def sweep(self) -> None:
        """Frees what has been dropped."""
        self.gate.check()
        # After a shrink, a window that was dropped meanwhile is the next team's.
        dropped = [] if self.shrunk else list(_take_all(self.dropped))
        if dropped:
            self.await_gpu()
        for gate, free, pointer in dropped:
            if gate.inside:
                self.dropped.append((gate, free, pointer))
            else:
                self.gate.call(free, pointer)
        end_leases()


class Unique:
    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} is one rank's, and cannot be copied or pickled")


class Closing(Unique):
    """A context manager that calls `close`."""

    def close(self) -> None:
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

    def call(self, function: Callable[..., int], *arguments: Any) -> None:
        if status := self.gate.call(function, *arguments):
            raise self.home.failure(status)

    def close(self) -> None:
        if not self.gate.is_open:
            return
        self.home.await_gpu()
        if not self.gate.shut():
            return
        if self.gate.inside:
            self.home.dropped.append((self.gate, self._free, self.pointer))
        else:
            self.home.gate.call(self._free, self.pointer)

    def __del__(self) -> None:
        if self.gate.shut():
            self.home.dropped.append((self.gate, self._free, self.pointer))
