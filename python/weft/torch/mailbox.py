"""Tagged messages between two ranks, for the back end's send and receive.

A message goes in pieces through a few slots that each pair of ranks has in a window. Whoever waits
moves them on, and a thread does so for requests that nobody waits for yet.
"""

from __future__ import annotations

import contextlib
import os
import struct
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

from .._library import ffi
from ..errors import DeadlineError, Error, MismatchError, PeerLostError
from ..team import Team

_HEADER = struct.Struct("qq")  # The tag, and the length of the whole message.
_SLOTS = 2
_INBOX_BYTES = 8 << 20
_SPIN_SECONDS = 0.001
_NAP_SECONDS = 0.0002


@dataclass(eq=False)
class Message:
    """One to send, one that is wanted, or one that is arriving."""

    peer: int | None
    tag: int
    data: memoryview
    owner: object = None  # Of that memory.
    moved: int = 0
    done: bool = False
    error: Error | None = None

    def end(self, error: Error | None = None) -> None:
        self.error, self.done = error, True


class Mailbox:
    def __init__(self, team: Team, timeout: float) -> None:
        self._team = team
        self._timeout = timeout
        self._slot_bytes = min(max(_INBOX_BYTES // _SLOTS // team.size, 4096), 1 << 19) // 64 * 64
        self._window = team.window((2, team.size, _SLOTS, self._slot_bytes), sparse=True)
        # Signal p counts the pieces that rank p has sent, and size + p those that it has read.
        self._channel = team.channel(side="cpu", signals=2 * team.size)
        self._boxes = self._window[:]
        address = ffi.cast("char *", self._boxes.address)
        self._bytes = memoryview(ffi.buffer(address, self._boxes.nbytes))
        self._sent = Counter[int]()
        self._read = Counter[int]()
        self._leaving: dict[int, deque[Message]] = {}
        self._arriving: dict[int, Message] = {}
        self._arrived: list[Message] = []
        self._wanted: list[Message] = []
        self._lock = threading.Lock()
        self._courier: threading.Thread | None = None

    def send(self, message: Message) -> None:
        assert message.peer is not None
        self._team._home.check_aborted()
        with self._whole(), self._lock:
            self._leaving.setdefault(message.peer, deque()).append(message)
            self._start()

    def receive(self, message: Message) -> None:
        """If its `peer` is None, it comes from any rank, and then says which."""
        self._team._home.check_aborted()
        with self._whole(), self._lock:
            self._wanted.append(message)
            self._start()

    def wait(self, message: Message, timeout: float | None = None) -> None:
        """A receive that times out is withdrawn. A send goes on, since part of it may be there."""
        with self._whole():
            self._wait(message, timeout)

    @contextlib.contextmanager
    def _whole(self) -> Iterator[None]:
        """Ctrl-C may come between a piece and its count, and the stream is then of no more use."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Error):
                self._team._blame(error)
            raise

    def _wait(self, message: Message, timeout: float | None) -> None:
        start = active = time.monotonic()
        while not message.done:
            with self._lock:
                moved = self._advance(time.monotonic() - active > _SPIN_SECONDS)
                now = time.monotonic()
                if not message.done and now - start > (timeout or self._timeout):
                    raise self._give_up(message)
            active = now if moved else active
            if now - active > _SPIN_SECONDS:
                time.sleep(_NAP_SECONDS)
            else:
                os.sched_yield()
        if message.error:
            raise message.error

    def _give_up(self, message: Message) -> Error:
        who = "any rank" if message.peer is None else f"rank {message.peer}"
        verb = "send" if message in self._wanted else "receive"
        error = DeadlineError(
            f"timeout while waiting for {who} to {verb} tag {message.tag}", message.peer
        )
        if message in self._wanted:
            self._wanted.remove(message)
            message.end(error)
        return error

    def _start(self) -> None:
        self._advance(False)
        if (self._leaving or self._wanted) and not self._courier:
            self._courier = threading.Thread(target=self._carry, name="weft mail", daemon=True)
            self._courier.start()

    def _carry(self) -> None:
        """Stays for a while after the last request, since the next would need it again."""
        idle = 0
        while True:
            time.sleep(5 * _NAP_SECONDS)
            with self._lock:
                while (self._leaving or self._wanted) and self._advance(True):
                    pass
                idle = 0 if self._leaving or self._wanted else idle + 1
                if idle > 100:
                    self._courier = None
                    return

    def _advance(self, stalled: bool) -> bool:
        """A rank that is stalled reads from all, so that ranks in a ring may each send first."""
        peers = {message.peer for message in self._wanted} | self._leaving.keys()
        others = (
            set(range(self._team.size)) - {self._team.rank} if stalled or None in peers else set()
        )
        moved, failures = False, {}
        for peer in others | {peer for peer in peers if peer is not None}:
            try:
                moved |= self._push(peer)
                moved |= self._pull(peer)
            except Error as error:
                failures[peer] = error
        self._match()
        for peer, failure in failures.items():
            for message in self._leaving.pop(peer, ()):
                message.end(failure)
            hopeless = [peer, None] if others and others <= failures.keys() else [peer]
            for message in [message for message in self._wanted if message.peer in hopeless]:
                self._wanted.remove(message)
                message.end(failure)
        return moved

    def _push(self, peer: int) -> bool:
        queue, size = self._leaving.get(peer), self._team.size
        if not queue or not self._channel.test(
            peer, size + peer, self._sent[peer] - _SLOTS + 1, "ge"
        ):
            return False
        message, slot = queue[0], self._sent[peer] % _SLOTS
        piece = message.data[message.moved : message.moved + self._slot_bytes - _HEADER.size]
        length = _HEADER.size + len(piece)
        source, to = (
            self._boxes[1][peer][slot][:length],
            self._boxes[0][self._team.rank][slot][:length],
        )
        _HEADER.pack_into(self._bytes, source.offset, message.tag, len(message.data))
        self._bytes[source.offset + _HEADER.size : source.offset + length] = piece
        self._channel.put(peer, to, source, self._team.rank)
        self._sent[peer] += 1
        message.moved += len(piece)
        if message.moved == len(message.data):
            queue.popleft().end()
        if not queue:
            del self._leaving[peer]
        return True

    def _pull(self, peer: int) -> bool:
        if not self._channel.test(peer, peer, self._read[peer] + 1, "ge"):
            return False
        start = self._boxes[0][peer][self._read[peer] % _SLOTS].offset
        if peer not in self._arriving:
            tag, length = _HEADER.unpack_from(self._bytes, start)
            self._arriving[peer] = Message(peer, tag, memoryview(bytearray(length)))
        message, start = self._arriving[peer], start + _HEADER.size
        piece = message.data[message.moved : message.moved + self._slot_bytes - _HEADER.size]
        piece[:] = self._bytes[start : start + len(piece)]
        self._read[peer] += 1
        message.moved += len(piece)
        if message.moved == len(message.data):
            self._arrived.append(self._arriving.pop(peer))
        # What a rank sent before it left still counts.
        with contextlib.suppress(PeerLostError):
            self._channel.notify(peer, self._team.size + self._team.rank)
        return True

    def _match(self) -> None:
        for wanted in list(self._wanted) if self._arrived else ():
            fitting = (
                m for m in self._arrived if m.tag == wanted.tag and wanted.peer in (m.peer, None)
            )
            if (found := next(fitting, None)) is None:
                continue
            self._arrived.remove(found)
            self._wanted.remove(wanted)
            wanted.peer = found.peer
            if len(found.data) == len(wanted.data):
                wanted.data[:] = found.data
                wanted.end()
            else:
                sizes = f"{len(found.data)} bytes, and this rank expected {len(wanted.data)}"
                wanted.end(MismatchError(f"rank {found.peer} sent {sizes}", found.peer))
