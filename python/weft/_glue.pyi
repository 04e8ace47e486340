from collections.abc import Callable
from typing import Any

class Gate:
    """Counts the calls on a handle, and raises `error` once it or its team has gone."""

    def __new__(
        cls, name: str, error: type[Exception], team: Gate = ..., exclusive: bool = ..., /
    ) -> Gate: ...
    @property
    def inside(self) -> int: ...
    @property
    def is_open(self) -> bool: ...
    def call(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...
    def check(self) -> None: ...
    def shut(self) -> bool:
        """True for the one caller that found it open."""

def last_call(function: Callable[[], object], /) -> object:
    """An object that calls the function as it is freed, unless Python is ending."""

def watch_thread(ident: int, /) -> None: ...
def watched_call() -> tuple[int, Gate] | None:
    """The number of the call that the watched thread is in, and its team's gate."""

def overhear() -> None:
    """Has SIGINT also end `await_interrupt`, until the program sets its handler again."""

def await_interrupt() -> bool:
    """False if it is time for `overhear` instead."""

def lend(
    owner: object,
    address: int,
    device: tuple[int, int],
    code: int,
    bits: int,
    shape: tuple[int, ...],
    versioned: bool,
    /,
) -> object:
    """A DLPack capsule of a contiguous array, which keeps `owner` alive."""

def inspect(capsule: object, /) -> tuple[int, int, tuple[int, int], tuple[int, int], bool, bool]:
    """Its address, elements, device, code and bits; and whether it is contiguous, and writable."""
