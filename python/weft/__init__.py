"""Symmetric GPU memory, and communication that kernels start themselves.

`weft.torch` and `weft.triton` are imported by those who want them.
"""

from pathlib import Path

from ._gpu import NOW
from ._library import lib as _lib
from .array import Array
from .buffers import Buffer, buffer, map_buffer
from .channel import Channel, Signal, packet_bytes
from .collectives import Collectives
from .errors import (
    AbortedError,
    ClosedError,
    DeadlineError,
    Error,
    InvalidError,
    MismatchError,
    NoMemoryError,
    NoQuorumError,
    PeerLostError,
    UnsupportedError,
    VotedOutError,
)
from .experts import Experts
from .joining import join, join_all_gather, join_id, join_key, make_id
from .reports import Handle, Paths, Peer, Plan, Shrinkage, Statistics, Wait
from .team import Team
from .window import Window

__all__ = [
    "NOW",
    "AbortedError",
    "Array",
    "Buffer",
    "Channel",
    "ClosedError",
    "Collectives",
    "DeadlineError",
    "Error",
    "Experts",
    "Handle",
    "InvalidError",
    "MismatchError",
    "NoMemoryError",
    "NoQuorumError",
    "Paths",
    "Peer",
    "PeerLostError",
    "Plan",
    "Shrinkage",
    "Signal",
    "Statistics",
    "Team",
    "UnsupportedError",
    "VotedOutError",
    "Wait",
    "Window",
    "buffer",
    "get_include",
    "get_prefix",
    "join",
    "join_all_gather",
    "join_id",
    "join_key",
    "make_id",
    "map_buffer",
    "packet_bytes",
]

__version__ = ".".join(str(_lib.weft_version() // unit % 100) for unit in (10000, 100, 1))


def get_include() -> str:
    """The folder that has <weft/kernel.h>, for nvcc, NVRTC and CuPy's `RawKernel`."""
    return str(Path(__file__).parent / "include")


def get_prefix() -> str:
    """The folder that has the C library as `make install` lays it out, for CMake and pkg-config."""
    return str(Path(__file__).parent)
