"""Which GPU and which stream a call means. Asks only the libraries that the program has loaded."""

import enum
import sys
from typing import Any, Literal

from ._library import ffi, lib
from ._words import struct
from .errors import check

CPU = -1
Choice = int | Literal["current"] | None
"""A GPU's number, the current GPU, or None for none."""
Stream = Any
"""A PyTorch or CuPy stream, a stream's address, `weft.NOW`, or None for the current one."""


class When(enum.Enum):
    NOW = enum.auto()


NOW = When.NOW
"""As a `stream`: makes the call at once, and orders it with no stream."""
AT_ONCE = lib.weft_now()


def _torch_cuda() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda and cuda.is_initialized() else None


def option(device: int) -> int:
    return int(lib.WEFT_GPU_NONE if device == CPU else lib.WEFT_GPU_FIRST + device)


def query(gpu: int) -> Any:
    info = struct("weft_gpu_info")
    check(lib.weft_gpu_query(gpu, info))
    return info


def choose(gpu: Choice) -> int:
    if gpu is None:
        return CPU
    if gpu == "current":
        # PyTorch may have chosen a GPU without making its context yet.
        cuda = _torch_cuda()
        return int(cuda.current_device() if cuda else query(lib.WEFT_GPU_CURRENT).ordinal)
    if not isinstance(gpu, int) or isinstance(gpu, bool) or gpu < 0:
        raise ValueError(f'`gpu` is a GPU\'s number, "current" or None, not {gpu!r}')
    return gpu


def name(device: int) -> str:
    return "the CPU" if device == CPU else f"GPU {device}"


def _current_stream(device: int, array: object) -> int:
    cuda, cupy = _torch_cuda(), sys.modules.get("cupy")
    if cupy and (not cuda or isinstance(array, cupy.ndarray)):
        return int(cupy.cuda.get_current_stream(device).ptr)
    return int(cuda.current_stream(device).cuda_stream) if cuda else 0


def stream_address(stream: Stream, device: int, array: object = None) -> int:
    if stream is None or stream is NOW:
        return _current_stream(device, array)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(address, int):
        raise TypeError(f"`stream` is a stream, its address or weft.NOW, not {stream!r}")
    return address


def when(stream: Stream, device: int, array: object = None) -> Any:
    if stream is NOW or (stream is None and device == CPU):
        return AT_ONCE
    if device == CPU:
        raise ValueError("a call on the CPU takes no stream")
    return lib.weft_on(ffi.cast("void *", stream_address(stream, device, array)))
