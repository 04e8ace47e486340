"""Where the elements of any library's array are."""

import contextlib
import sys
from typing import Any

from . import _glue, _gpu
from ._elements import ELEMENTS, Element, from_dlpack, from_format
from ._gpu import CPU
from ._library import ffi

# The pointer, the number of elements, their type, the device, and what keeps them there.
Operand = tuple[Any, int, Element, int, object]

DLPACK_CPU, DLPACK_CUDA, DLPACK_ROCM = 1, 2, 10
_DLPACK_GPUS = (DLPACK_CUDA, DLPACK_ROCM, 13)  # The last is managed memory.
_DLPACK_HOSTS = (DLPACK_CPU, 3, 11)  # The last two are pinned.
# A tensor without memory has its offset for an address.
_BEYOND_OFFSETS = 1 << 44
_cast, _from_buffer = ffi.cast, ffi.from_buffer
_POINTER, _BYTES = ffi.typeof("void *"), ffi.typeof("char[]")


def _check(name: str, contiguous: bool, may_write: bool) -> None:
    if not contiguous:
        raise ValueError(f"`{name}` is strided; Weft takes contiguous arrays, in C's order")
    if not may_write:
        raise ValueError(f"`{name}` is read-only, and this call writes to it")


def _refuse_tensor(tensor: Any, name: str) -> None:
    if not (tensor.is_cuda or tensor.is_cpu) or tensor.layout is not sys.modules["torch"].strided:
        raise ValueError(f"`{name}` is a {tensor.layout} tensor on {tensor.device}")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"`{name}` is a lazy view; call resolve_conj() and resolve_neg() first")
    _check(name, tensor.is_contiguous(), True)
    raise ValueError(f"`{name}` is a {type(tensor).__name__} with no memory of its own")


def _of_tensor(tensor: Any, name: str, writes: bool) -> Operand:
    """Each question costs a twentieth of a small collective, so the reasons come afterwards."""
    element, count = ELEMENTS[tensor.dtype], tensor.numel()
    on_cpu = tensor.is_cpu
    device = CPU if on_cpu else tensor.get_device()
    try:
        address = tensor.data_ptr()
        usable = tensor.is_contiguous() and (on_cpu or tensor.is_cuda)
    except RuntimeError:
        address, usable = 0, False
    if (
        not usable
        or (
            address < _BEYOND_OFFSETS
            and count
            and address <= tensor.storage_offset() * element.size
        )
        or tensor.is_neg()
        or (element.parts > 1 and tensor.is_conj())
    ):
        _refuse_tensor(tensor, name)
    return _cast(_POINTER, address), count, element, device, tensor


def _of_numpy(array: Any, name: str, writes: bool) -> Operand:
    element = ELEMENTS[array.dtype]
    try:
        pointer = _from_buffer(_BYTES, array, writes)
    except ValueError:
        _check(name, array.flags.c_contiguous, array.flags.writeable or not writes)
        raise
    return pointer, array.size, element, CPU, pointer


def _of_dlpack(array: Any, name: str, writes: bool) -> Operand:
    # JAX's arrays never change, but its capsules do not say so.
    of_jax = hasattr(array, "block_until_ready")
    _check(name, True, not (writes and of_jax))
    kind, device = array.__dlpack_device__()
    if kind not in _DLPACK_GPUS + _DLPACK_HOSTS:
        raise ValueError(f"`{name}` is on a device of DLPack's type {int(kind)}")
    device = device if kind in _DLPACK_GPUS else CPU
    if of_jax:
        array.block_until_ready()
    # -1 asks for no ordering: the call is in the stream that the caller chose.
    stream = None if device == CPU or of_jax else -1
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    address, count, _, code, contiguous, writable = _glue.inspect(capsule)
    _check(name, contiguous, writable or not writes)
    return ffi.cast("void *", address), count, from_dlpack(*code), device, capsule


def _of_buffer(array: Any, name: str, writes: bool) -> Operand:
    try:
        view = memoryview(array)
    except TypeError:
        raise TypeError(f"`{name}` must be an array, not {type(array).__name__}") from None
    _check(name, view.c_contiguous, not (writes and view.readonly))
    pointer = ffi.from_buffer(view)
    return pointer, view.nbytes // view.itemsize, from_format(view), CPU, pointer


class _Readers(dict[type, Any]):
    def __missing__(self, kind: type) -> Any:
        bases = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
        if hasattr(kind, "_as_operand"):
            reader = kind._as_operand
        elif "torch.Tensor" in bases:
            reader = _of_tensor
        elif "numpy.ndarray" in bases:
            reader = _of_numpy
        else:
            reader = _of_dlpack if hasattr(kind, "__dlpack__") else _of_buffer
        self[kind] = reader
        return reader


READERS = _Readers()


def operand(array: Any, name: str, writes: bool) -> Operand:
    found: Operand = READERS[type(array)](array, name, writes)
    return found


def pin(array: Any, found: Operand) -> object:
    """What keeps an array's memory where it is, as far as its library allows."""
    if READERS[type(array)] is not _of_tensor:
        return array, found
    if array.is_cpu:
        # PyTorch refuses to resize what NumPy has seen. This fails only without NumPy.
        with contextlib.suppress(RuntimeError):
            array.new_empty(0, dtype=sys.modules["torch"].uint8).set_(
                array.untyped_storage()
            ).numpy()
    return array, array.untyped_storage()


def expect(
    array: Any, name: str, writes: bool, device: int, types: tuple[str, ...], count: int | None
) -> Operand:
    """An operand that must be on `device`, with one of `types` if any, and `count` elements."""
    found = operand(array, name, writes)
    if found[3] != device:
        raise ValueError(
            f"`{name}` is on {_gpu.name(found[3])}, and the call on {_gpu.name(device)}"
        )
    if types and found[2].name not in types:
        raise TypeError(f"`{name}` holds {found[2].name}, but must hold {' or '.join(types)}")
    if count is not None and found[1] != count:
        raise ValueError(f"`{name}` has {found[1]} elements, but must have {count}")
    return found


def optional(
    array: Any, name: str, writes: bool, device: int, types: tuple[str, ...], count: int | None
) -> Any:
    """The pointer of such an operand, or null for None."""
    return ffi.NULL if array is None else expect(array, name, writes, device, types, count)[0]
