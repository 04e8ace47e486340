"""Weft's exceptions, and the statuses that they stand for."""

import re

from ._library import ffi, lib


class Error(RuntimeError):
    """A call failed: `rank` caused it, and `reason` says why. The others derive from this one."""

    def __init__(self, message: str, rank: int | None = None, reason: str | None = None) -> None:
        super().__init__(message)
        self.rank = rank
        """The rank that caused it, or None outside a team."""
        self.reason = message if reason is None else reason
        """What that rank gave to `Team.abort`, or else the message."""


class DeadlineError(Error):
    """A wait took longer than its timeout."""


class PeerLostError(Error):
    """A rank that was needed has left, died or fallen silent."""


class AbortedError(Error):
    """A rank aborted the team, as it does by raising an exception out of it."""


class MismatchError(Error):
    """Ranks disagree about a collective call."""


class InvalidError(Error, ValueError):
    """The library refused an argument."""


class UnsupportedError(Error):
    """The call is valid, but not possible on this host or with this memory."""


class NoMemoryError(Error):
    """Memory, addresses or descriptors ran out."""


class VotedOutError(Error):
    """The others shrank the team, and go on without this rank."""


class NoQuorumError(Error):
    """The ranks out of reach may be going on instead of these."""


class ClosedError(Error, ValueError):
    """The object or its team has been closed, or belongs to the process that forked this one."""


_CLASSES: dict[int, type[Error]] = {
    lib.WEFT_TIMEOUT: DeadlineError,
    lib.WEFT_PEER_LOST: PeerLostError,
    lib.WEFT_ABORTED: AbortedError,
    lib.WEFT_INVALID: InvalidError,
    lib.WEFT_BAD_RANK: InvalidError,
    lib.WEFT_OUT_OF_BOUNDS: InvalidError,
    lib.WEFT_MISALIGNED: InvalidError,
    lib.WEFT_MISMATCH: MismatchError,
    lib.WEFT_UNSUPPORTED: UnsupportedError,
    lib.WEFT_NO_DRIVER: UnsupportedError,
    lib.WEFT_NO_MEMORY: NoMemoryError,
    lib.WEFT_VOTED_OUT: VotedOutError,
    lib.WEFT_NO_QUORUM: NoQuorumError,
}


def text(pointer: object) -> str:
    return str(ffi.string(pointer).decode(errors="replace")) if pointer else ""


def _blamed(message: str) -> int | None:
    """The library names the culprit first, apart from the rank `on` which a wait was."""
    found = re.search(r"(?<!\bon )\branks? (\d+)", message.partition("\n")[0])
    return int(found[1]) if found else None


def failure(status: int, rank: int | None = None, message: str = "", reason: str = "") -> Error:
    """The exception for this thread's latest call. `reason` is that of the team's abort."""
    message = message or text(lib.weft_last_error())
    kind = _CLASSES.get(status, Error)
    if kind is not AbortedError or not reason:
        reason = message
    # A rank that passes on the news of a loss is not its cause.
    elif reason.startswith(PeerLostError.__name__):
        return PeerLostError(message, _blamed(reason), message)
    blamed = None if status == lib.WEFT_BAD_RANK else _blamed(message)
    return kind(message, rank if blamed is None else blamed, reason)


def check(status: int) -> None:
    if status:
        raise failure(status)
