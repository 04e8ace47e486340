"""The strings that stand for the library's enumerations."""

from typing import Any, Generic, Literal, TypeVar

from ._library import ffi, lib

Algorithm = Literal["packets", "one_shot", "two_shot", "switch", "two_level"]
"""A way to carry out a collective: see `weft_algorithm`."""
Atomic = Literal["add", "and", "or", "xor", "swap"]
"""What an atomic does to its word: see `weft_atomic`."""
Compare = Literal["eq", "ne", "ge", "gt", "le", "lt", "more"]
"""What a wait waits for: see `weft_compare`."""
Health = Literal["alive", "left", "dead", "silent"]
"""What has become of a rank: see `weft_health`."""
Memory = Literal["gpu", "pinned", "host"]
"""A kind of memory: see `weft_memory`."""
Need = Literal["required", "declined", "preferred"]
"""How much the caller wants something that not every host has: see `weft_need`."""
Reduction = Literal["sum", "min", "max", "and", "or", "xor", "product", "average"]
"""How elements are combined: see `weft_reduction`."""
Route = Literal["none", "direct", "proxy", "mlx5"]
"""How one rank reaches another's window: see `weft_route`."""
Side = Literal["cpu", "gpu"]
"""Who makes the calls: CPU threads, or the rank's GPU."""

Word = TypeVar("Word", bound=str)


class Words(dict[str | None, int], Generic[Word]):
    """An enumeration, in lower case and without `prefix`. None stands for the value 0."""

    def __init__(self, what: str, enumeration: str, prefix: str = "WEFT_") -> None:
        self.what = what
        self.names: dict[int, Any] = {
            value: name.removeprefix(prefix).removeprefix("BIT_").lower()
            for value, name in ffi.typeof(enumeration).elements.items()
        }
        super().__init__({None: 0} | {name: value for value, name in self.names.items()})

    def __missing__(self, word: object) -> int:
        choices = ", ".join(map(repr, self.names.values()))
        raise ValueError(f"{word!r} is no {self.what}; choose from {choices}")

    def name(self, value: int) -> Word:
        word: Word = self.names[value]
        return word


ALGORITHMS = Words[Algorithm]("algorithm", "weft_algorithm")
ATOMICS = Words[Atomic]("atomic operation", "weft_atomic")
COLLECTIVES = Words[str]("collective", "weft_collective")
COMPARISONS = Words[Compare]("comparison", "weft_compare")
HEALTHS = Words[Health]("health", "weft_health")
MAPPINGS = Words[str]("mapping", "weft_mapping", "WEFT_MAPPING_")
MEMORIES = Words[Memory]("kind of memory", "weft_memory", "WEFT_MEMORY_")
NEEDS = Words[Need]("need", "weft_need", "WEFT_NEED_")
OPERATIONS = Words[str]("operation", "weft_op", "WEFT_OP_")
REDUCTIONS = Words[Reduction]("reduction", "weft_reduction")
ROUTES = Words[Route]("route", "weft_route", "WEFT_ROUTE_")
SHARINGS = Words[str]("way of sharing", "weft_sharing", "WEFT_SHARING_")
SIDES = Words[Side]("side", "weft_side", "WEFT_SIDE_")

_WORDS_OF_OPTIONS: dict[str, dict[str | None, int]] = {
    "memory": MEMORIES,
    "side": SIDES,
    **dict.fromkeys(("multicast", "fabric", "strong_signals", "window_signals", "mlx5"), NEEDS),
}


def read_options(kind: type, options: Any) -> dict[str, Any]:
    """The keywords that `kind` lists, as the fields of a struct."""
    fields = {}
    for name, value in options.items():
        if name not in kind.__annotations__:
            raise TypeError(f"`{name}` is none of {', '.join(kind.__annotations__)}")
        fields[name] = _WORDS_OF_OPTIONS[name][value] if name in _WORDS_OF_OPTIONS else value
    return fields


def struct(kind: str, /, **fields: object) -> Any:
    """A struct that begins with its size. Fields that are None stay zero."""
    given = {name: value for name, value in fields.items() if value is not None}
    made = ffi.new(f"{kind} *")
    made.struct_size = ffi.sizeof(kind)
    for name, value in given.items():
        try:
            setattr(made, name, value)
        except (OverflowError, TypeError) as error:
            raise ValueError(f"`{name}` cannot be {value!r}") from error
    return made


def string(value: str | None) -> Any:
    """The caller keeps it for as long as a struct points at it."""
    return None if value is None else ffi.new("char[]", value.encode())


def within(timeout: float | None) -> int:
    if timeout is None:
        return 0
    if not timeout > 0:
        raise ValueError(f"`timeout` is a positive number of seconds, not {timeout!r}")
    return int(lib.weft_within(timeout))
