"""Teams: what is made in them, how they fail, and how they end."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import sys
import time
import weakref
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any

from . import _gpu, _interrupt, channel, window
from ._glue import Gate
from ._gpu import CPU
from ._library import ffi, lib
from ._lifetimes import Closing, Held, Home, end_leases
from ._operands import operand
from ._words import struct
from .array import Array, Shape
from .channel import Channel, ChannelOptions
from .collectives import Calls, Collectives, CollectivesOptions
from .errors import ClosedError, Error, text
from .experts import Experts, ExpertsOptions
from .reports import Peer, Shrinkage, Wait, wait_of
from .window import Window, WindowOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._words import Side

# How long `close` waits for other threads' calls, and for peers to let go of registered arrays.
_LINGER = 1.0
# A team lasts until it is closed: leaving is for the program to decide, not the collector.
_teams: dict[Gate, Team] = {}


class Team(Calls, Closing):
    """This rank's place in a team. `weft.join` makes one. It also has the collectives of `Calls`.

    An exception that leaves its `with` block, or ends the program, aborts the team, so that the
    other ranks raise one that names it.
    """

    def __init__(self, pointer: Any, device: int) -> None:
        self._home = Home(pointer, device)
        self.rank = self._home.rank
        """This rank's number, from 0."""
        self.size = self._home.size
        """The number of ranks."""
        self.gpu = None if device == CPU else device
        """The number of this rank's GPU, or None."""
        self.shrinkage: Shrinkage | None = None
        """How `Team.shrink` made it, or None."""
        self._sets = {}
        self._windows = weakref.WeakSet[Window]()
        # The ids of the registered ones that other processes map.
        self._lent: list[int] = []
        _teams[self._home.gate] = self
        _interrupt.watch(_interrupted)

    def __repr__(self) -> str:
        return f"<weft.Team: rank {self.rank} of {self.size}{', closed' if self.closed else ''}>"

    @property
    def closed(self) -> bool:
        """Whether this rank has left the team."""
        return not self._home.gate.is_open

    def peer(self, rank: int) -> Peer:
        """Where any rank is, this one too, and how it fares."""
        return self._home.peer(rank)

    # Collective calls that make things

    def window(
        self, shape: Shape, dtype: Any = "uint8", **options: Unpack[WindowOptions]
    ) -> Window:
        """Collective. A new window of zeros: on the GPUs if all have one, unless `memory` says."""
        made = window.allocate(self._home, shape, dtype, options)
        self._windows.add(made)
        return made

    def register(self, array: Any, **options: Unpack[WindowOptions]) -> Window:
        """Collective. A window of any library's array.

        It keeps the array alive while a peer can write to it.
        """
        made = window.register(self._home, array, options)
        self._adopt(made)
        return made

    def _adopt(self, made: Window) -> None:
        self._windows.add(made)
        if made._registered and made.paths.sharing != "threads":
            others = (rank for rank in range(self.size) if rank != self.rank)
            if any(made.route(rank) == "direct" for rank in others):
                self._lent.append(made._id)

    def locate(self, array: Any) -> Array:
        """Any library's array as a place for channels, if it lies in one of this rank's windows."""
        pointer, count, element, *_ = operand(array, "array", False)
        start = int(ffi.cast("uintptr_t", pointer))
        for known in list(self._windows):
            if known._held.home is self._home and known._held.gate.is_open:
                first = start - known.address
                if 0 <= first <= known.nbytes - count * element.size:
                    place = known.view("uint8")[first : first + count * element.size]
                    return place.view(element.name, getattr(array, "shape", count))
        raise ValueError("the array is in none of the team's windows; register it")

    def channel(
        self, count: int = 1, *, side: Side | None = None, **options: Unpack[ChannelOptions]
    ) -> Channel:
        """Collective. The first of `count` new channels, by default for the rank's GPU, if any."""
        return channel.create(self._home, count, side, options)

    def collectives(self, **options: Unpack[CollectivesOptions]) -> Collectives:
        """Collective. A set of collectives with options of its own, as for another stream."""
        self._home.sweep()
        return Collectives(self._home, options)

    def experts(
        self, experts: int, top_k: int, tokens: int, hidden: int, **options: Unpack[ExpertsOptions]
    ) -> Experts:
        """Collective. Dispatch and combine for a mixture of `experts`, counted over all ranks.

        Each rank sends up to `tokens` rows of `hidden` elements at once, with `top_k` choices each.
        """
        self._home.sweep()
        return Experts(self._home, experts, top_k, tokens, hidden, options)

    def split(self, color: int | None, order: int = 0) -> Team | None:
        """Collective. Ranks of one color form a team, by `order` and then by rank.

        A color of None joins none, and gets None.
        """
        made = self._home.create(
            "weft_team", lib.weft_team_split, -1 if color is None else color, order
        )
        return Team(made, self._home.device) if made else None

    def _set_on(self, device: int) -> Held:
        """The team's own set for each side is made by the first call that needs it."""
        if device not in (CPU, self._home.device):
            has = "no GPU" if self.gpu is None else f"GPU {self.gpu}"
            raise ValueError(f"the array is on GPU {device}, and this rank joined with {has}")
        options: CollectivesOptions = {"side": "cpu" if device == CPU else "gpu"}
        if len({self.peer(rank).gpu is None for rank in range(self.size)}) > 1:
            options["memory"] = "pinned"
        self._sets[device] = Collectives(self._home, options)._held
        return self._sets[device]

    # Meeting

    def meet(self) -> None:
        """Collective. A barrier of the hosts' threads, which orders no GPU work and no puts."""
        self._home.set_up(lib.weft_team_meet)

    def exchange(self, data: bytes) -> list[bytes]:
        """Collective, for set-up. Every rank's bytes, which may differ in length."""
        data = bytes(memoryview(data))
        lengths = ffi.new("uint64_t[]", self.size)
        self._home.set_up(lib.weft_team_all_gather, ffi.new("uint64_t *", len(data)), lengths, 8)
        most = max(1, *lengths)
        everyones = ffi.new("char[]", most * self.size)
        self._home.set_up(lib.weft_team_all_gather, data.ljust(most), everyones, most)
        return [ffi.unpack(everyones + rank * most, lengths[rank]) for rank in range(self.size)]

    def synchronize(self, stream: _gpu.Stream = None) -> None:
        """Waits for a stream, or else all of the GPU's work, and raises what failed in it."""
        when = _gpu.AT_ONCE if stream is None else _gpu.when(stream, self._home.device)
        if status := self._home.await_gpu(when):
            raise self._home.failure(status)
        self.check()

    # Failures

    def check(self) -> None:
        """Raises this rank's first failure since `clear`, a kernel's too. It does not wait."""
        self._home.call(lib.weft_team_status, ffi.NULL)

    def clear(self) -> None:
        """Forgets this rank's failures. A lost rank stays lost."""
        self._home.call(lib.weft_team_clear)

    def abort(self, reason: str) -> None:
        """Ends every wait of the team, on every rank, for good. Any thread may call it."""
        self._home.call(lib.weft_team_abort, reason.encode(errors="replace"))

    def describe(self) -> str:
        """What the ranks are waiting for now, a line each."""
        lines = ffi.new("char[]", 4096)
        self._home.call(lib.weft_team_describe, lines, len(lines))
        return text(lines)

    def waits(self, rank: int) -> list[Wait]:
        """The waits that a rank has been in for over 10 ms."""
        home, found, report = self._home, [], struct("weft_report")
        for index in itertools.count():
            status = home.gate.call(lib.weft_team_waiting, home.pointer, rank, index, report)
            if status:
                break
            found.append(wait_of(report))
        if status != lib.WEFT_AGAIN:
            raise home.failure(status)
        return found

    # Suspending and shrinking

    def suspend(self, *, discard: bool = False) -> None:
        """Collective. Gives back the windows' GPU memory, which nothing may touch meanwhile.

        After `Team.resume` the windows have their contents, or with `discard` zeros.
        """
        self._home.sweep()
        self._home.await_gpu()
        if self._home.gate.inside:
            raise RuntimeError("another thread is in a call on the team")
        self._home.set_up(lib.weft_team_suspend, lib.WEFT_DISCARD if discard else lib.WEFT_KEEP)
        self._home.suspended = True

    def resume(self) -> None:
        """Collective. Ends a suspension: arrays, handles and captured graphs work again."""
        self._home.set_up(lib.weft_team_resume)
        self._home.suspended = False

    @contextlib.contextmanager
    def suspended(self, *, discard: bool = False) -> Iterator[None]:
        """Collective. Suspends the team for a `with` block.

        An exception leaves it suspended, since the other ranks may not come to resume.
        """
        self.suspend(discard=discard)
        yield
        self.resume()

    @property
    def should_shrink(self) -> bool:
        """After an error: whether a rank is lost, or another has begun to shrink."""
        return bool(self._home.gate.call(lib.weft_team_should_shrink, self._home.pointer))

    def shrink(self, *, patience: float | None = None, without_quorum: bool = False) -> Team:
        """Aborts this team, and returns one of the ranks that make this call too.

        The windows move there, and this rank's arrays of its own copies stay valid. Fetch handles
        and peers' copies anew, and make new channels. This team is still the caller's to close.
        """
        home, windows = self._home, list(self._windows)
        options = struct("weft_shrink_options", patience=patience, without_quorum=without_quorum)
        made, report = ffi.new("weft_team **"), struct("weft_shrink_report")
        # That ends this rank's own kernels and calls too.
        home.call(lib.weft_team_abort, lib.WEFT_SHRINKING)
        home.sweep()
        home.await_gpu()
        if not self._drain(_LINGER):
            raise RuntimeError("another thread is in a call on the team")
        was_shrunk, home.shrunk = home.shrunk, True
        try:
            status, message = _interrupt.apart(
                lambda: home.set_up_gate.call(
                    lib.weft_team_shrink, home.pointer, options, made, report
                )
            )
        except KeyboardInterrupt:
            # The call goes on, and the windows are neither here nor there.
            home.gate.shut()
            raise
        if status:
            home.shrunk = was_shrunk
            raise home.failure(status, message)
        team = Team(made[0], home.device)
        old_ranks = tuple(lib.weft_team_old_rank(made[0], rank) for rank in range(team.size))
        counts = report.lost, report.voted_out, bool(report.has_quorum), report.windows_left
        team.shrinkage = Shrinkage(old_ranks, *counts, text(report.unfenced))
        for moved in windows:
            if moved._held.gate.is_open and moved._info().team == made[0]:
                moved._settle(team._home)
                team._adopt(moved)
        return team

    # Leaving

    def _drain(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        while self._home.gate.inside and time.monotonic() < end:
            time.sleep(0.001)
        return not self._home.gate.inside

    def _take_back(self) -> bool:
        """Whether every process has let go of this rank's registered arrays."""
        for lent in list(self._windows):
            if lent._registered and lent._held.home is self._home:
                lent.close()
        self._home.sweep()
        try:
            for identity in self._lent:
                self._home.call(lib.weft_team_reclaim, identity, _LINGER)
        except Error:
            return False
        return True

    def close(self) -> None:
        """Leaves the team, once the GPU is idle. Arrays stay usable, unless it is suspended."""
        home = self._home
        try:
            if not self._drain(_LINGER if home.gate.is_open else 0):
                self.abort("it was closed while another thread was in a call")
            home.await_gpu()
            early = bool(self._lent) and not self._take_back()
        except ClosedError:
            return
        if not home.gate.shut():
            return
        del _teams[home.gate]
        if not self._drain(0):
            lib.weft_team_abort(home.pointer, b"it was closed while another thread was in a call")
        # A call that outlasts an abort is in the driver, and then the team has to stay.
        if self._drain(10 * _LINGER):
            _interrupt.apart(lambda: window.leave(home, early))
        for left in list(self._windows):
            if left._held.home is home:
                left.close()
        end_leases()

    def _blame(self, error: BaseException | None) -> None:
        orderly = isinstance(error, GeneratorExit) or (
            isinstance(error, SystemExit) and not error.code
        )
        if error and not orderly:
            with contextlib.suppress(ClosedError):
                self.abort(f"{type(error).__name__}: {error}".removesuffix(": "))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._blame(error)
        self.close()


def _interrupted(gate: Gate) -> None:
    with contextlib.suppress(ClosedError, KeyError):
        _teams[gate].abort("KeyboardInterrupt")


def _on_uncaught(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
    """Exit handlers are too late: Python first waits for threads, which may wait for the peers."""
    for team in [] if hasattr(sys, "ps1") else list(_teams.values()):
        team._blame(error)
    _next_hook(kind, error, traceback)


_next_hook, sys.excepthook = sys.excepthook, _on_uncaught


@atexit.register
def close_all() -> None:
    for team in reversed(list(_teams.values())):
        # The program may have replaced the hook.
        team._blame(getattr(sys, "last_value", None))
        team.close()
