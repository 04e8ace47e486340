"""Checks that the names, paths and make targets which a page mentions exist."""

import functools
import re

from pages import ROOT

NAME = re.compile(r"(?<![\w/.-])(?:weft|WEFT|wf|WF|shmemx)_\w+")
ATTRIBUTE = re.compile(r"(?:weft|team|window|channel|wt|[A-Z][a-z]+)((?:\.\w{3,})+)(?:\(.*|$)")
FOLDERS = "bench cli cmake docs examples include python src tests tools .ci".split()
PATH = re.compile(rf"(?<![\w/.~$-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*+-]*")
SOURCE_FILE = re.compile(r"[a-z][\w/*]*\.(?:c|h|cu|cuh|sh|bash|py|pml)")
COMMENT = re.compile(r"/\*\s.*?\*/", re.DOTALL)


@functools.cache
def files():
    found = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*")]
    # A release's frozen headers keep names that are gone.
    frozen = set(ROOT.glob("tests/abi/*/include/**/*"))
    return [file for file in [*found, *ROOT.iterdir()] if file.is_file() and file not in frozen]


@functools.cache
def defined():
    """The names in the code. One that survives only in a comment or a test's source is gone."""
    names = set()
    for file in files():
        top = file.relative_to(ROOT).parts[0]
        if file.suffix != ".md" and (top != "tests" or file.name == "CMakeLists.txt"):
            text = COMMENT.sub("", file.read_text(errors="replace"))
            names.update(re.findall(r"(?:weft|WEFT|wf|WF|shmemx)_\w+", text))
    return names


@functools.cache
def python_words():
    modules = list((ROOT / "python/weft").rglob("*.py"))
    text = "".join(module.read_text() for module in modules)
    return {*re.findall(r"\w+", text), *(module.stem for module in modules)}


@functools.cache
def make_targets():
    rules = re.findall(r"^([a-z][\w -]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    return set(" ".join(rules).split())


def missing_names(text):
    for name in NAME.findall(text):
        # As in weft_host_*.
        is_stem = name.endswith("_") and any(known.startswith(name) for known in defined())
        if not is_stem and name not in defined():
            yield f"there is no {name}"


def missing_paths(text):
    for path in PATH.findall(text):
        # Capitals stand for something that the reader fills in.
        if not re.search(r"\b[A-Z]{3,}\b", path) and not any(ROOT.glob(path.rstrip("/."))):
            yield f"there is no {path}"


def missing_targets(words):
    for word in words:
        if re.fullmatch(r"[a-z][\w-]*", word) and word not in make_targets():
            yield f"make has no target {word}"


def faults(page):
    made_here = {name for block in page.blocks for name in block.marked("save")}
    for span in page.spans:
        yield from missing_names(span)
        yield from missing_paths(span)
        if dotted := ATTRIBUTE.match(span):
            for word in set(dotted[1].split(".")[1:]) - python_words():
                yield f"the Python package has no {word}"
        if span.startswith("make "):
            yield from missing_targets(re.sub(r'".*?"', "", span).split()[1:])
        elif SOURCE_FILE.fullmatch(span) and span not in made_here:
            if not any(file.match(span) for file in files()):
                yield f"no file is named {span}"
