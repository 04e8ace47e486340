"""The types of elements, under each library's name for them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ._library import lib
from ._words import REDUCTIONS


class _Reductions(dict[str, int]):
    def __init__(self, name: str, ops: Iterable[Any]) -> None:
        super().__init__({op: REDUCTIONS[op] for op in ops})
        self.name = name

    def __missing__(self, op: str) -> int:
        known = REDUCTIONS.name(REDUCTIONS[op])
        raise TypeError(f"{self.name} has no {known!r}; it has {', '.join(map(repr, self))}")


# Those that would be wrong on the type that it travels as are missing.
_SOME_REDUCTIONS = {"b": ("min", "max", "and", "or", "xor", "product"), "c": ("sum", "average")}


@dataclass(slots=True)
class Element:
    name: str
    size: int
    type: int  # The weft_type that it travels as,
    parts: int  # and how many of those.
    dlpack: int
    letter: str  # NumPy's kind, if it has the type.
    reductions: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        ops = _SOME_REDUCTIONS.get(self.letter) or REDUCTIONS.names.values()
        self.reductions = _Reductions(self.name, ops)


_ALL = (
    Element("bool", 1, lib.WEFT_U8, 1, 6, "b"),
    Element("int8", 1, lib.WEFT_I8, 1, 0, "i"),
    Element("int16", 2, lib.WEFT_I16, 1, 0, "i"),
    Element("int32", 4, lib.WEFT_I32, 1, 0, "i"),
    Element("int64", 8, lib.WEFT_I64, 1, 0, "i"),
    Element("uint8", 1, lib.WEFT_U8, 1, 1, "u"),
    Element("uint16", 2, lib.WEFT_U16, 1, 1, "u"),
    Element("uint32", 4, lib.WEFT_U32, 1, 1, "u"),
    Element("uint64", 8, lib.WEFT_U64, 1, 1, "u"),
    Element("float8_e4m3fn", 1, lib.WEFT_F8_E4M3, 1, 10, ""),
    Element("float8_e5m2", 1, lib.WEFT_F8_E5M2, 1, 12, ""),
    Element("bfloat16", 2, lib.WEFT_BF16, 1, 4, ""),
    Element("float16", 2, lib.WEFT_F16, 1, 2, "f"),
    Element("float32", 4, lib.WEFT_F32, 1, 2, "f"),
    Element("float64", 8, lib.WEFT_F64, 1, 2, "f"),
    Element("complex64", 8, lib.WEFT_F32, 2, 5, "c"),
    Element("complex128", 16, lib.WEFT_F64, 2, 5, "c"),
)
_KINDS_OF_FORMATS = {"b": "?", "i": "bhilqn", "u": "BcHILQN", "f": "efd"}
_BUILT_IN = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class _Elements(dict[Any, Element]):
    """Learns each library's types as it meets them."""

    def __missing__(self, dtype: Any) -> Element:
        # NumPy's and JAX's scalar types are classes. The rest print their names.
        name = _BUILT_IN.get(dtype) or getattr(dtype, "__name__", None) or str(dtype)
        found = self.get(name.removeprefix("torch.").removesuffix("_"))
        if not found:
            names = ", ".join(element.name for element in _ALL)
            raise TypeError(f"Weft has no elements of type {name}; it has {names}")
        self[dtype] = found
        return found


ELEMENTS = _Elements({element.name: element for element in _ALL})


def from_dlpack(code: int, bits: int) -> Element:
    for element in _ALL:
        if (element.dlpack, element.size * 8) == (code, bits):
            return element
    return ELEMENTS[f"DLPack's code {code} with {bits} bits"]


def from_format(view: memoryview) -> Element:
    letter = view.format.lstrip("@=<")
    for element in _ALL:
        if element.size == view.itemsize and letter in [*_KINDS_OF_FORMATS.get(element.letter, "")]:
            return element
    return ELEMENTS[repr(view.format)]
