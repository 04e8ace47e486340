"""Memory that the CPU reads and writes while kernels run."""

from __future__ import annotations

import math
from typing import Any

from . import _gpu
from ._elements import ELEMENTS, Element
from ._glue import Gate
from ._gpu import CPU
from ._library import ffi, lib
from ._lifetimes import Closing, end_leases, lease
from ._operands import expect, operand, pin
from ._words import MAPPINGS, NEEDS, Need, struct
from .array import Array, Shape, Span, shape_of
from .errors import ClosedError, check, text


class Buffer(Array, Closing):
    """GPU memory that GDRCopy maps, or else pinned memory. `buffer` and `map_buffer` make one.

    As an array it is the GPU's, if there is one. The CPU uses `read` and `write`.
    """

    def __init__(
        self, pointer: Any, shape: tuple[int, ...], element: Element, device: int, owner: object
    ) -> None:
        keep = lease(lib.weft_buffer_free, pointer, device, owner)
        info = struct("weft_buffer_info")
        check(lib.weft_buffer_query(pointer, info))
        self.mapping = MAPPINGS.name(info.mapping)
        """How the CPU sees it: "pinned", "write_combined", "cached", "device" or "host"."""
        self.no_gdrcopy = text(info.no_gdrcopy)
        """Why it is host memory, or empty."""
        self._pointer = pointer
        self._gate = Gate("the buffer", ClosedError)
        address = int(ffi.cast("uintptr_t", info.cpu if device == CPU else info.gpu))
        super().__init__(Span({device: address}, keep), 0, shape, element, device)

    @property
    def _span(self) -> Span:
        span = self._own_span
        self._gate.check()
        return span

    def _copy(self, function: Any, array: Any, writes: bool, index: int) -> None:
        pointer, count, *_ = expect(array, "array", writes, CPU, (self.dtype,), None)
        if not 0 <= index <= self.size - count:
            raise IndexError(f"{count} elements from {index} on are not among {self.size}")
        # Another thread may close the buffer meanwhile.
        span, size = self._span, self._element.size
        check(function(self._pointer, index * size, pointer, count * size))
        del span

    def write(self, array: Any, index: int = 0) -> None:
        """Copies a CPU's array in. A kernel that sees one write sees this thread's earlier ones."""
        self._copy(lib.weft_buffer_write, array, False, index)

    def read(self, array: Any, index: int = 0) -> None:
        """Fills a CPU's array with the elements from `index` on."""
        self._copy(lib.weft_buffer_read, array, True, index)

    def close(self) -> None:
        """Frees the buffer. Its memory goes once no array points into it."""
        self._gate.shut()
        self._let_go()
        end_leases()


def buffer(
    shape: Shape, dtype: Any = "uint8", *, gpu: _gpu.Choice = "current", gdrcopy: Need | None = None
) -> Buffer:
    """A new buffer of zeros."""
    sizes, element, device = shape_of(shape), ELEMENTS[dtype], _gpu.choose(gpu)
    options = struct("weft_buffer_options", gpu=_gpu.option(device), gdrcopy=NEEDS[gdrcopy])
    end_leases()
    made = ffi.new("weft_buffer **")
    check(lib.weft_buffer_alloc(math.prod(sizes) * element.size, options, made))
    return Buffer(made[0], sizes, element, device, None)


def map_buffer(array: Any, *, gdrcopy: Need | None = None) -> Buffer:
    """A buffer of a GPU's array, which it keeps alive."""
    pointer, count, element, device, _ = found = operand(array, "array", True)
    options = struct("weft_buffer_options", gpu=_gpu.option(device), gdrcopy=NEEDS[gdrcopy])
    made = ffi.new("weft_buffer **")
    check(lib.weft_buffer_map(pointer, count * element.size, options, made))
    return Buffer(
        made[0], tuple(getattr(array, "shape", [count])), element, device, pin(array, found)
    )
