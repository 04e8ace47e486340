"""The Python page: what the package exports, and the types that its signatures name."""

import ast
import re
from collections.abc import Iterator

from . import module
from .module import Definition
from .page import Entry, Page, Section, Topic

INTRODUCTION = """\
This page has every public name of the package. [Python, PyTorch and Triton](../python.md) explains
arrays, streams, failures and lifetimes. Methods are shown without `self`. A parameter such as
`**options: Unpack[TeamOptions]` takes the fields of that class as optional keywords."""
PACKAGES = "weft", "weft.torch", "weft.triton"
# Each section's modules. The first one's docstring opens it.
SECTIONS = {
    "Joining": ["weft.joining"],
    "Teams": ["weft.team"],
    "Windows": ["weft.window"],
    "Arrays": ["weft.array"],
    "Channels": ["weft.channel"],
    "Collectives": ["weft.collectives"],
    "A mixture of experts": ["weft.experts"],
    "Buffers": ["weft.buffers"],
    "Reports": ["weft.reports"],
    "Exceptions": ["weft.errors"],
    "Constants as strings": ["weft._words"],
    "The package": ["weft", "weft._gpu", "weft._lifetimes"],
    "PyTorch": ["weft.torch", "weft.torch.operators"],
    "Triton": ["weft.triton"],
}
# The program calls these classes itself. Others come from a function.
CONSTRUCTED = {"weft.torch.Operators", "weft.torch.Experts"}
# A class whose docstring says so takes the descriptions that it lacks from that struct.
MIRROR = re.compile(r"fields\sof\s`(weft_\w+)`")

Names = dict[tuple[str, str], str]


def types_in(node: ast.AST, name: str) -> Iterator[ast.AST]:
    """The parts of a definition that the page shows, and that can name a type."""
    match node:
        case ast.FunctionDef():
            yield from (module.as_called(node).args, node.returns or ast.Pass())
        case ast.ClassDef():
            yield from node.bases
            for method in module.methods(node):
                yield from types_in(method, "")
            for field in node.body:
                if isinstance(field, ast.AnnAssign) and ast.unparse(field.target)[0] != "_":
                    yield field.annotation
            if name in CONSTRUCTED and (made := module.constructor(node)):
                yield made.args


def public_names() -> Names:
    """What the page calls each definition, by its module and its name there."""
    waiting = [
        (module.resolve(package, name), f"{package}.{name}")
        for package in PACKAGES
        for name in module.exports(package)
    ]
    names: Names = {}
    for found, name in waiting:
        if found is None:
            raise SystemExit(f"{name} is exported, and defined nowhere")
        if (found.module, found.name) in names:
            continue
        names[found.module, found.name] = name
        shown = " ".join(map(ast.unparse, types_in(found.node, name)))
        for used in re.findall(r"\b(?:_[a-z]+\.)?[A-Z]\w+", shown):
            if more := module.resolve(found.module, used):
                prefix = "" if "._" in more.module else f"{more.module}."
                waiting.append((more, prefix + more.name))
    return names


def class_entries(name: str, node: ast.ClassDef, text: str, c: Page) -> Iterator[Entry]:
    bases = ", ".join(base for base in map(ast.unparse, node.bases) if base[0] != "_")
    code = f"class {node.name}({bases}):".replace("()", "")
    made = module.constructor(node) if name in CONSTRUCTED else None
    code += f"\n    {module.signature(made)}" if made else " ..."
    fields = list(module.attributes(node))
    if mirror := MIRROR.search(text):
        struct = next(entry for entry in c.entries() if mirror[1] in entry.names)
        texts = {each: member.text for member in struct.members for each in member.names}
        for field in fields:
            field.text = field.text or texts.get(field.names[0], "")
    yield Entry([name], code, text, fields, "attribute" if module.constructor(node) else "field")
    for method in module.methods(node):
        owner = name if name.startswith("weft.torch.") else node.name
        yield Entry([f"{owner}.{method.name}"], module.signature(method), module.docstring(method))


def entries(found: Definition, name: str, c: Page) -> Iterator[Entry]:
    if isinstance(found.node, ast.ClassDef):
        yield from class_entries(name, found.node, found.text, c)
    elif isinstance(found.node, ast.FunctionDef):
        yield Entry([name], module.signature(found.node), found.text)
    else:
        # A constant's value is the library's, but an alias says what it stands for.
        code = "" if found.name.isupper() else module.code(found.node)
        yield Entry([name], code, found.text)


def section_of(title: str, names: Names, c: Page) -> Section:
    modules = SECTIONS[title]
    shown = [
        each for one in modules for each in module.definitions(one) if (one, each.name) in names
    ]
    # What the package exports comes before the types that only signatures name.
    shown.sort(key=lambda each: names[each.module, each.name].rpartition(".")[0] not in PACKAGES)
    listed = [entry for each in shown for entry in entries(each, names[each.module, each.name], c)]
    path = module.path_of(modules[0])
    text = module.docstring(module.tree(modules[0]))
    return Section(title, f"The source is [{path}](../../{path}).", text, [Topic("", "", listed)])


def page(c: Page) -> Page:
    names = public_names()
    sections = [section_of(title, names, c) for title in SECTIONS]
    made = Page("Python reference", "python", "the docstrings in python/", INTRODUCTION, sections)
    made.abroad = {name: f"c.md#{anchor}" for name, anchor in c.anchors.items()}
    for entry in made.entries():
        # GitHub folds case, and there is both weft.Buffer and weft.buffer.
        suffix = "-class" if entry.code.startswith("class ") else ""
        made.anchors[entry.names[0]] = entry.names[0].lower() + suffix
    for name, anchor in list(made.anchors.items()):
        if re.fullmatch(r"weft\.(\w+|\w+\.(Calls|\w+Options))", name):
            made.anchors.setdefault(name.rpartition(".")[2], anchor)
    return made


def omissions() -> Iterator[str]:
    placed = {name for modules in SECTIONS.values() for name in modules}
    for (where, _), name in public_names().items():
        if where not in placed:
            yield f"{name} has no entry; add {where} to tools/reference/python.py"
