"""Compiles or runs the code blocks of one page, in their order and in one folder."""

import json
import re
import shutil

import shell
from pages import ROOT, Missing, Wrong

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
# A fragment shows a call, and not all that is done with its result.
UNUSED = ["-Wno-unused-variable", "-Wno-unused-parameter", "-Wno-unused-function"]
HEADERS = "assert.h stdio.h stdlib.h string.h weft/weft.h weft/kernel.h".split()
OPTIONAL_TOOLS = "nvcc hipcc mpirun mpicc torchrun jq man zsh fish".split()


def in_context(block):
    return "".join(f"{text}\n" for text in block.marked("context")) + block.code


def is_program(block):
    return bool(re.search(r"^int main\(", block.code, re.MULTILINE))


def translation_unit(block):
    if is_program(block):
        return in_context(block)
    context = block.marked("context")
    settings = [text for text in context if text.startswith("#define")]
    lines = settings + [f"#include <{header}>" for header in HEADERS] + context
    code = block.code
    for parameters in block.marked("inside"):
        code = f"void fragment({parameters or 'void'})\n{{\n{code}}}\n"
    return "\n".join([*lines, code])


class Reader:
    def __init__(self, desk, folder):
        self.desk, self.folder, self.output = desk, folder, None

    def run(self, command, status=0, **variables):
        return self.desk.run(self.folder, command, status, **variables)

    def write(self, block, suffix, text):
        file = self.folder / f"line_{block.line}{suffix}"
        file.write_text(text)
        return file

    def c(self, block):
        source = self.write(block, ".c", translation_unit(block))
        compiler = ["mpicc" if "mpi.h>" in source.read_text() else "cc", "-std=c11", *WARNINGS]
        if block.marked("save") or not is_program(block):
            folders = [self.desk.include, "-iquote", "tests/harness"]
            self.run([*compiler, *UNUSED, *folders, "-fsyntax-only", source])
            return
        flags = self.run(["pkg-config", "--cflags", "--libs", "weft"]).split()
        self.run([*compiler, "-g", source, *flags, "-pthread", "-o", source.stem])
        self.output = self.run(["weft", "run", "-n", "4", f"./{source.stem}"])

    def cuda(self, block):
        source = self.write(block, ".cu", translation_unit(block))
        self.run(["nvcc", "-arch=sm_90", "-ptx", "-Werror=all-warnings", self.desk.include, source])

    def python(self, block):
        source = self.write(block, ".py", in_context(block) + "\n".join(block.marked("then")))
        try:
            compile(source.read_text(), source.name, "exec")
        except SyntaxError as error:
            raise Wrong(str(error)) from error
        if not block.marked("skip"):
            self.desk.need_package()
            # The package must find its own library.
            command = ["weft", "run", "-n", "2", self.desk.python, source]
            self.output = self.run(command, LD_LIBRARY_PATH="")

    def cmake(self, block):
        text = in_context(block)
        if "project(" not in text:
            text = f"cmake_minimum_required(VERSION 3.21)\nproject(reader C)\n{text}"
        (self.folder / "CMakeLists.txt").write_text(text)
        for name in re.findall(r"\b\w+\.c\b", text):
            if not (self.folder / name).exists():
                shutil.copy(self.folder / "examples/ring.c", self.folder / name)
        # FetchContent takes this checkout, whatever the block names, and fetches nothing.
        options = [f"-DFETCHCONTENT_SOURCE_DIR_WEFT={ROOT}", "-DFETCHCONTENT_FULLY_DISCONNECTED=ON"]
        options += ["-DWEFT_CUDA=OFF", "-DWEFT_HIP=OFF"]
        self.run(["cmake", "-S", ".", "-B", f"line_{block.line}", *options])

    def sh(self, block):
        self.run(["bash", "-n", self.write(block, ".sh", block.code)])
        if faults := list(shell.faults(block.code, self.desk.usage)):
            raise Wrong("; ".join(faults))
        lines = shell.lines(block.code)
        for marker in block.marked("skip"):
            pattern = re.match(r"/(.*?)/\s", marker)
            kept = [line for line in lines if pattern and not re.search(pattern[1], line)]
            if kept == lines:
                raise Wrong(f"`skip {marker}` matches no line")
            lines = kept
        if lines:
            self.run_script(block, [*block.marked("context"), *lines])

    def run_script(self, block, lines):
        script = "\n".join(lines)
        for line in script.splitlines():
            if shell.NOT_HERE.search(re.sub(r"(^|\s)#.*", "", line)):
                raise Wrong(f"`{line}` must not run in a test, so it needs a `skip` marker")
        words = set(re.findall(r"[\w./-]+", re.sub(r"(^|\s)#.*", "", script)))
        for tool in words.intersection(OPTIONAL_TOOLS):
            if not shutil.which(tool, path=self.desk.environment["PATH"]):
                raise Missing(f"there is no {tool}")
        if words & {"python", "python3", "torchrun"}:
            self.desk.need_package()
        status = int((block.marked("status") or ["0"])[0])
        file = self.write(block, ".sh", script + "\n")
        self.output = self.run(["bash", "-e", "-o", "pipefail", file], status)

    def json(self, block):
        try:
            json.loads(block.code)
        except ValueError as error:
            raise Wrong(str(error)) from error

    def text(self, block):
        if not block.marked("output"):
            return
        if self.output is None:
            raise Missing("the block before it has not run")
        printed = " ".join(self.output.split())
        for line in block.code.splitlines():
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            if not re.search(pattern, printed):
                raise Wrong(f"nothing printed `{line}`\n{self.output[-3000:]}")

    def check(self, block):
        allowed = MARKERS.get(block.language)
        if allowed is None:
            raise Wrong(f"a block needs a fence and one of these languages: {', '.join(MARKERS)}")
        for word, text in block.markers:
            if word not in ("save", *allowed):
                raise Wrong(f"a block of {block.language} takes no marker `{word}`")
            if word == "skip" and not re.sub(r"^/.*?/(\s|$)", "", text):
                raise Wrong("`skip` needs a reason")
        for name in block.marked("save"):
            with (self.folder / name).open("a") as file:
                file.write(block.code)
        if block.language != "text":
            self.output = None
        # A later command builds or starts it.
        if block.marked("save") and block.language in ("cuda", "python"):
            return
        getattr(self, block.language)(block)


MARKERS = {
    "c": ("context", "inside"),
    "cuda": ("context", "inside"),
    "python": ("context", "then", "skip"),
    "cmake": ("context",),
    "sh": ("context", "skip", "status"),
    "json": (),
    "text": ("output",),
}
