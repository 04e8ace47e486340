"""Writes the C source of weft._library: all of the host API, as its headers declare it.

usage: bind.py COMPILER INCLUDE_FOLDER OUTPUT
"""

import re
import subprocess
import sys

from cffi import FFI
from pycparser import CParser, c_ast, c_generator

SOURCE = "#include <weft/collective/host.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
KNOWN_TYPES = ("size_t", "uint16_t", "uint32_t", "uint64_t", "int64_t")
EXTRAS = """
FILE *open_memstream(char **, size_t *);
int fclose(FILE *);
void free(void *);
static const char *const WEFT_SHRINKING;
extern "Python" void on_destroy(void *);
extern "Python" int on_all_gather(void *, const void *, void *, size_t);
"""
CONSTANTS = (
    "WEFT_ANY WEFT_ANY_ORDER WEFT_GPU_CURRENT WEFT_GPU_FIRST WEFT_GPU_NONE WEFT_SINGLE_WRITER "
    "WEFT_TRY WEFT_UNFENCED WEFT_WEAK"
)


def preprocess(compiler: str, include: str) -> str:
    """The lines of Weft's own headers."""
    command = [compiler, "-E", "-x", "c", "-D__attribute__(x)=", f"-I{include}", "-"]
    text = subprocess.check_output(command, input=SOURCE, text=True)
    lines, ours = [], False
    for line in text.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            ours = "/weft/" in marker[1].rpartition("/include")[2]
        elif ours:
            lines.append(line)
    return "\n".join(lines)


def declarations(text: str) -> str:
    """cffi takes no bodies, and calls an inline function like any other."""
    prelude = "".join(f"typedef int {name};" for name in KNOWN_TYPES)
    nodes = CParser().parse(prelude + text).ext[len(KNOWN_TYPES) :]
    nodes = [node.decl if isinstance(node, c_ast.FuncDef) else node for node in nodes]
    for node in nodes:
        if isinstance(node, c_ast.Decl):
            node.storage = node.funcspec = []
    return str(c_generator.CGenerator().visit(c_ast.FileAST(nodes)))


def main(compiler: str, include: str, output: str) -> None:
    ffi = FFI()
    ffi.cdef(declarations(preprocess(compiler, include)) + EXTRAS)
    ffi.cdef("".join(f"#define {name} ...\n" for name in CONSTANTS.split()))
    ffi.set_source("weft._library", SOURCE)
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
