"""Reads the classes, functions and constants of one Python module, without importing it.

A string just below an assignment describes it, also for an attribute in `__init__`.
"""

import ast
import copy
import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from .page import ROOT, WIDTH, Member


@dataclass
class Definition:
    module: str
    name: str
    node: ast.stmt
    text: str


def path_of(module: str) -> str:
    path = "python/" + module.replace(".", "/")
    return f"{path}/__init__.py" if (ROOT / path).is_dir() else f"{path}.py"


@functools.cache
def tree(module: str) -> ast.Module:
    return ast.parse((ROOT / path_of(module)).read_text())


def code(node: ast.AST) -> str:
    """With ruff's quotes, and without the internal modules that types come from."""
    return re.sub(r"\b_[a-z]+\.", "", ast.unparse(node)).replace("'", '"')


def docstring(node: ast.Module | ast.ClassDef | ast.FunctionDef) -> str:
    def fenced(example: re.Match[str]) -> str:
        return f"```python\n{textwrap.dedent(example[0]).strip()}\n```\n\n"

    return re.sub(r"(?m)(^    .*\n+)+", fenced, ast.get_docstring(node) or "")


def targets(node: ast.stmt) -> list[str]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=each)]) | ast.Assign(targets=each):
            return [ast.unparse(target) for target in each]
        case ast.AnnAssign(target=target):
            return [ast.unparse(target)]
    return []


def described(body: list[ast.stmt]) -> Iterator[tuple[list[str], ast.stmt, str]]:
    """What each statement defines, the statement, and its description."""
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield [node.name], node, docstring(node)
            continue
        match following:
            case ast.Expr(value=ast.Constant(value=str(text))):
                yield targets(node), node, inspect.cleandoc(text)
            case _:
                yield targets(node), node, ""


def definitions(module: str) -> Iterator[Definition]:
    for names, node, text in described(tree(module).body):
        if not re.search(r"= (TypeVar|ParamSpec)\(", ast.unparse(node)):
            yield from (Definition(module, name, node, text) for name in names)


@functools.cache
def resolve(module: str, name: str) -> Definition | None:
    """Follows the package's own imports. A name may be such as `_gpu.Choice`."""
    if inner := re.fullmatch(r"(_[a-z]+)\.(\w+)", name):
        return resolve(f"weft.{inner[1]}", inner[2])
    for definition in definitions(module):
        if definition.name == name:
            return definition
    package = path_of(module).split("/")[1:]
    for node in ast.walk(tree(module)):
        if isinstance(node, ast.ImportFrom) and node.level and node.module:
            if name in (alias.name for alias in node.names):
                return resolve(".".join([*package[: -node.level], node.module]), name)
    return None


def exports(module: str) -> list[str]:
    if listed := resolve(module, "__all__"):
        assert isinstance(listed.node, ast.Assign)
        return list(ast.literal_eval(listed.node.value))
    return [each.name for each in definitions(module) if not each.name.startswith("_")]


def decorators(function: ast.FunctionDef) -> list[str]:
    return [ast.unparse(decorator) for decorator in function.decorator_list]


def as_called(function: ast.FunctionDef) -> ast.FunctionDef:
    """Without `self`, or the argument that weft.triton's decorator supplies."""
    function = copy.deepcopy(function)
    first = [argument.arg for argument in function.args.args[:1]]
    if first == ["self"] or "_builtin" in decorators(function):
        del function.args.args[0]
    return function


def signature(function: ast.FunctionDef) -> str:
    function = as_called(function)
    arguments = re.sub(r"(?<=\S)=", " = ", code(function.args))
    head = "".join(f"@{name}\n" for name in decorators(function) if not name.startswith("_"))
    tail = f") -> {ast.unparse(function.returns or ast.Name('Any'))}: ..."
    line = f"def {function.name}({arguments}{tail}"
    if len(line) > WIDTH:
        each = re.split(r", (?=\*|\w+:)", arguments)
        lines = textwrap.wrap(" ".join(part.replace(" ", "\0") + "," for part in each), WIDTH - 4)
        body = textwrap.indent("\n".join(lines).replace("\0", " "), "    ")
        line = f"def {function.name}(\n{body}\n{tail}"
    return head + line


def methods(node: ast.ClassDef) -> Iterator[ast.FunctionDef]:
    """The public ones, and the special ones that have something to say."""
    for method in node.body:
        if isinstance(method, ast.FunctionDef):
            is_special = method.name.startswith("__") and docstring(method)
            if is_special or not method.name.startswith("_"):
                yield method


def constructor(node: ast.ClassDef) -> ast.FunctionDef | None:
    functions = (each for each in node.body if isinstance(each, ast.FunctionDef))
    return next((each for each in functions if each.name == "__init__"), None)


def attributes(node: ast.ClassDef) -> Iterator[Member]:
    for names, statement, text in described(node.body):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and not names[0].startswith("_"):
            yield Member(names, code(statement), text)
    made = constructor(node)
    for names, _, text in described(made.body) if made else ():
        if public := [name[5:] for name in names if re.fullmatch(r"self\.[a-z]\w*", name)]:
            yield Member(public, ", ".join(public), text)
