"""Between any tensors and the contiguous ones that the library takes."""

from collections.abc import Callable
from typing import Any

import torch

from ..errors import UnsupportedError

Tensor = Any


def plain(tensor: Tensor) -> Tensor:
    """What a functional collective returns is a wrapper, with no memory of its own."""
    return tensor.wait() if hasattr(tensor, "trigger_wait") else tensor


def dense(tensor: Tensor) -> Tensor:
    if tensor.layout is not torch.strided:
        raise UnsupportedError(f"the weft back end takes no {tensor.layout} tensors")
    tensor = plain(tensor)
    return tensor if tensor.is_contiguous() else tensor.detach().contiguous()


def write(to: Tensor, fill: Callable[[Tensor], object]) -> None:
    """Has `fill` write to the tensor, or to a copy that then goes back."""
    copy = dense(to)
    fill(copy)
    if copy is not to and copy is not plain(to):
        plain(to).detach().copy_(copy)


def bytes_of(tensor: Tensor) -> Tensor:
    # A single element is contiguous with any stride.
    return dense(tensor).detach().as_strided([tensor.numel()], [1]).view(torch.uint8)


def write_bytes(to: Tensor, raw: Tensor) -> None:
    write(to, lambda copy: bytes_of(copy).copy_(raw))
