"""Weft's own memory as an array, which other libraries take without a copy."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _glue, _gpu
from ._elements import ELEMENTS, Element
from ._gpu import CPU
from ._library import ffi
from ._lifetimes import Unique
from ._operands import DLPACK_CPU, DLPACK_CUDA, DLPACK_ROCM, Operand

if TYPE_CHECKING:
    from .window import Window

Shape = int | Sequence[int]
"""The sizes of an array's axes, or of its only one."""


class Span(NamedTuple):
    """A rank's copy of a window or its pad, or a buffer."""

    addresses: dict[int, int]  # By the devices that reach it.
    keep: object
    window: Window | None = None
    in_pad: bool = False
    rank: int = 0


def shape_of(shape: Shape) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(size < 0 for size in sizes):
        raise ValueError(f"the shape {sizes} has a negative size")
    return sizes


class Array(Unique):
    """Contiguous elements of a window or a buffer, which it keeps alive.

    It has no arithmetic. Pass it to `from_dlpack` of NumPy, PyTorch, CuPy or JAX.
    """

    def __init__(
        self, span: Span, offset: int, shape: tuple[int, ...], element: Element, device: int
    ) -> None:
        self.shape = shape
        """The sizes of its axes."""
        self.dtype = element.name
        """The name of its elements' type, such as "float32"."""
        self.size = math.prod(shape)
        """The number of elements."""
        self.nbytes = self.size * element.size
        """The number of bytes."""
        self.offset = offset
        """In bytes, from the start of its window, pad or buffer."""
        self._own_span = span
        self._element = element
        self._device = device
        self._operand: Operand | None = None

    @property
    def _span(self) -> Span:
        return self._own_span

    def _let_go(self) -> None:
        """Both of these keep the memory."""
        self._own_span, self._operand = Span({}, None), None

    @property
    def gpu(self) -> int | None:
        """The GPU that other libraries find it on, or None for the CPU."""
        return None if self._device == CPU else self._device

    @property
    def address(self) -> int:
        """Where its first element is. A copy that is not mapped here raises `BufferError`."""
        span = self._span
        if not span.addresses:
            raise BufferError(f"rank {span.rank}'s copy is not mapped here; use put and get")
        return span.addresses[self._device] + self.offset

    def __repr__(self) -> str:
        elements = f"{self.dtype}{list(self.shape)}"
        return f"<weft.{type(self).__name__} {elements} on {_gpu.name(self._device)}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> Array:
        """Indexes or slices the first axis, with no step. The result shares the memory."""
        if not isinstance(index, slice) and not hasattr(index, "__index__"):
            raise TypeError(f"only the first axis can be indexed, and not by {index!r}")
        try:
            rows = range(len(self))[index]
        except IndexError:
            raise IndexError(f"there is no row {index} among {len(self)}") from None
        first, shape = rows, self.shape[1:]
        if isinstance(rows, range):
            if rows.step != 1:
                raise ValueError("a slice of an array of Weft's cannot have a step")
            first, shape = rows.start, (len(rows), *shape)
        assert isinstance(first, int)
        offset = self.offset + first * math.prod(self.shape[1:]) * self._element.size
        return Array(self._span, offset, shape, self._element, self._device)

    def view(self, dtype: Any = None, shape: Shape | None = None) -> Array:
        """The same bytes as other elements, in one dimension unless `shape` says otherwise."""
        element = self._element if dtype is None else ELEMENTS[dtype]
        sizes = shape_of(self.nbytes // element.size if shape is None else shape)
        if math.prod(sizes) * element.size != self.nbytes or self.offset % element.size:
            raise ValueError(
                f"{self.nbytes} bytes at offset {self.offset} are not {element.name}{list(sizes)}"
            )
        return Array(self._span, self.offset, sizes, element, self._device)

    def on_gpu(self) -> Array:
        """The same elements as a GPU's array, which memory that is pinned can be too."""
        device = max(self._span.addresses, default=self._device)
        if device == CPU:
            raise ValueError("no GPU of this rank reaches the array")
        return Array(self._span, self.offset, self.shape, self._element, device)

    def _as_operand(self, name: str, writes: bool) -> Operand:
        found = self._operand
        if found is None:
            # The pointer holds the memory, since another thread may close its window in the call.
            keep = self._span.keep
            pointer = ffi.gc(ffi.cast("void *", self.address), lambda _: keep)
            found = self._operand = pointer, self.size, self._element, self._device, keep
        return found

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._device == CPU:
            return DLPACK_CPU, 0
        amd = _gpu.query(_gpu.option(self._device)).amd
        return DLPACK_ROCM if amd else DLPACK_CUDA, self._device

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """For `from_dlpack`. It orders nothing with `stream`: an array has no stream of its own."""
        device, element = self.__dlpack_device__(), self._element
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError(f"the array is on {_gpu.name(self._device)}, and makes no copies")
        versioned = max_version is not None and max_version[0] >= 1
        code, bits = element.dlpack, element.size * 8
        return _glue.lend(self._span, self.address, device, code, bits, self.shape, versioned)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """For `numpy.asarray`, whose result is writable with any NumPy."""
        import numpy

        if self._device != CPU:
            raise TypeError(f"NumPy cannot reach an array on {_gpu.name(self._device)}")
        if not self._element.letter:
            raise TypeError(f"NumPy has no {self.dtype}; view the array as integers")
        return (numpy.array if copy else numpy.asarray)(_ForNumPy(self), dtype)


class _ForNumPy:
    def __init__(self, array: Array) -> None:
        self.span = array._span
        self.__array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "typestr": f"={array._element.letter}{array._element.size}",
            "data": (array.address, False),
        }
