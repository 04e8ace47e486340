"""The ways to form a team."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from . import _gpu, _interrupt
from ._library import ffi, lib
from ._words import Need, read_options, string, struct
from .errors import check, failure
from .team import Team

if TYPE_CHECKING:
    from typing_extensions import Unpack

AllGather = Callable[[bytes], Sequence[bytes]]
"""Takes this rank's bytes, and returns every rank's, in their order."""


class TeamOptions(TypedDict, total=False):
    """The fields of `weft_team_options`, as keywords for every way to join."""

    gpu: _gpu.Choice
    """A GPU's number, None for none, or by default the "current" one."""
    timeout: float | None
    threads: int
    """For `weft.join` only: the ranks in each process, by default 1."""
    thread: int
    """For `weft.join` only: which of them this is, from 0."""
    address: str | None
    network: str | None
    silence: float | None
    mlx5: Need | None
    nic: str | None


def _join(
    function: Any, arguments: tuple[Any, ...], options: TeamOptions, apart: bool = True
) -> Team:
    fields = read_options(TeamOptions, options)
    device = _gpu.choose(fields.get("gpu", "current"))
    fields |= {name: string(fields.get(name)) for name in ("address", "network", "nic")}
    fields["gpu"] = _gpu.option(device)
    made = ffi.new("weft_team **")

    def call() -> Any:
        return function(*arguments, struct("weft_team_options", **fields), made)

    if apart:
        status, message = _interrupt.apart(call, lambda: lib.weft_team_leave(made[0]))
    else:
        status, message = _interrupt.here(call)
    if status:
        raise failure(status, message=message)
    return Team(made[0], device)


def join(**options: Unpack[TeamOptions]) -> Team:
    """Joins the ranks that `weft run`, torchrun, mpirun or srun started, or else is alone."""
    return _join(lib.weft_team_join, (), options)


def make_id(address: str | None = None) -> bytes:
    """Names a team that is about to form, across hosts if the others reach this one at `address`.

    It holds a secret: carry it as you would a password.
    """
    made = ffi.new("weft_id *")
    check(
        lib.weft_id_make(made) if address is None else lib.weft_id_make_at(address.encode(), made)
    )
    return bytes(ffi.buffer(made))


def join_id(id: bytes, rank: int, size: int, **options: Unpack[TeamOptions]) -> Team:
    """Joins whoever has the same result of `make_id`."""
    copy = ffi.new("weft_id *")
    if len(id) != ffi.sizeof("weft_id"):
        raise ValueError(f"an id has {ffi.sizeof('weft_id')} bytes, not {len(id)}")
    ffi.buffer(copy)[:] = id
    return _join(lib.weft_team_join_id, (copy, rank, size), options)


def join_key(key: str, rank: int, size: int, **options: Unpack[TeamOptions]) -> Team:
    """Joins the threads of this process that pass the same key."""
    return _join(lib.weft_team_join_key, (key.encode(), rank, size), options)


def _on_all_gather(context: Any, mine: Any, everyones: Any, length: int) -> int:
    all_gather, size, errors = ffi.from_handle(context)
    try:
        ffi.buffer(everyones, size * length)[:] = b"".join(all_gather(ffi.buffer(mine, length)[:]))
    except BaseException as error:
        errors.append(error)
    return len(errors)


ffi.def_extern("on_all_gather", error=1)(_on_all_gather)


def join_all_gather(
    all_gather: AllGather, rank: int, size: int, **options: Unpack[TeamOptions]
) -> Team:
    """Joins those that the program's own all-gather of bytes reaches, such as mpi4py's."""
    errors: list[BaseException] = []
    context = ffi.new_handle((all_gather, size, errors))
    try:
        # On this thread, which may be the only one that can use `all_gather`.
        return _join(
            lib.weft_team_join_all_gather, (lib.on_all_gather, context, rank, size), options, False
        )
    finally:
        if errors:
            raise errors[0]
