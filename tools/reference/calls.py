"""Writes C that calls each macro just as its prototype says, for a compiler to judge."""

import re
from collections.abc import Iterator

from . import c, header

# What `T` stands for in <shmemx.h>.
ELEMENTS = "int", "uint64_t"


def caller(prototype: re.Match[str], parameters: list[str], suffix: str) -> str:
    result, name = prototype["result"], prototype["name"]
    call = f"{name}({', '.join(re.split('[ *]', parameter)[-1] for parameter in parameters)})"
    body = f"{call};"
    if result != "void ":
        body = f'_Static_assert(_Generic({call}, {result}: 1, default: 0), "result"); return {body}'
    return f"{result}call_{name}_{suffix}({', '.join(parameters)}) {{ {body} }}"


def lines() -> Iterator[str]:
    yield from ("#include <shmemx.h>", "#include <weft/collectives.h>")
    for code in c.prototypes().values():
        for element in ELEMENTS if re.search(r"\bT\b", code) else ELEMENTS[:1]:
            typed = re.sub(r"\bT\b", element, " ".join(code.split()))
            if prototype := header.PROTOTYPE.match(typed + "\n"):
                given = prototype["parameters"].split(", ")
                needed = [parameter for parameter in given if " = " not in parameter]
                yield caller(prototype, needed, element)
                if needed != given:
                    yield caller(prototype, [each.split(" = ")[0] for each in given], "in_full")
