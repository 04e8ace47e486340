"""Weft for PyTorch: teams from process groups, symmetric tensors, and operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

import _weft_backend

from ..array import Shape
from ..joining import TeamOptions, join_all_gather
from ..team import Team
from ..window import WindowOptions
from .operators import Arrivals, Experts, Operators

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Arrivals", "Experts", "Operators", "join", "zeros"]

# `import torch` has done this, unless TORCH_DEVICE_BACKEND_AUTOLOAD is 0.
_weft_backend.register()


def join(group: Any = None, **options: Unpack[TeamOptions]) -> Team:
    """Collective. A new team with the ranks of a process group of any back end."""
    rank, size = dist.get_rank(group), dist.get_world_size(group)
    if rank < 0:
        raise ValueError("this process is not in the group")

    def all_gather(mine: bytes) -> list[bytes]:
        everyones = [b""] * size
        dist.all_gather_object(everyones, mine, group)
        return everyones

    return join_all_gather(all_gather, rank, size, **options)


def zeros(team: Team, shape: Shape, dtype: Any = None, **options: Unpack[WindowOptions]) -> Any:
    """Collective. A symmetric tensor, which peers read and write in place.

    `team.locate` gives its window, and `team.register` makes one of an existing tensor.
    """
    return torch.from_dlpack(team.window(shape, dtype or torch.get_default_dtype(), **options))
