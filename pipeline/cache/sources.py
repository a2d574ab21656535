"""Reading Python source without importing it: which code does a definition depend on?

A job's key holds a hash of the definitions that its stage names, at any remove, as syntax trees.
A comment, a docstring or another function in the same file therefore rebuilds nothing. The planner
also reads a class's settings from its source, since importing PyTorch would take seconds.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest

from affectflow.pipeline.files import PACKAGE, WORK, Record, digest

CODE_HASHES = WORK / "hashes/code"
# These find, hash and report on what a job computes with, but can change none of its values.
PLUMBING = re.compile(r"affectflow\.pipeline\.(cache\.\w+|classes|errors|compute\.progress)")


class Module:
    """One file's top-level statements. A dotted name, such as `a.b.f`, says where something is."""

    def __init__(self, name: str, file: Path) -> None:
        self.name, self.file = name, file
        source = file.read_bytes() if file.is_file() else b""  # a folder is an empty package
        tree = ast.parse(source, file)
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        self.imports: dict[str, set[str]] = defaultdict(set)  # by the name that each binds
        reads_docstrings = b"__doc__" in source
        for node in ast.walk(tree):
            for bound, dotted in _imports(node, package):
                self.imports[bound].add(dotted)
            if isinstance(body := getattr(node, "body", None), list) and not reads_docstrings:
                body[:] = [inner for inner in body if not _is_docstring(inner)]
        self.statements = tree.body
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.effects: list[ast.stmt] = []  # what importing the file does, beyond defining names
        for node in self.statements:
            for bound in _bound_by(node):
                self.definitions[bound].append(node)
            if not _bound_by(node) and not _is_import(node):
                self.effects.append(node)

    def uses(self, statement: ast.AST) -> Iterator[str]:
        """The dotted names of the definitions and imports that a statement mentions."""
        for head, *rest in _mentions(statement):
            if head in self.definitions:
                yield f"{self.name}.{head}"
            for dotted in self.imports.get(head, ()):
                top = dotted.partition(".")[0]  # `import a.b` binds `a`
                yield ".".join([top if head == top else dotted, *rest])

    def evaluate(self, name: str) -> Any:
        """A definition's value, from running only those statements of the file that it needs."""
        wanted, needed = {name}, list[ast.stmt]()
        for node in reversed(self.statements):
            if wanted & {*_bound_by(node), *(bound for bound, _ in _imports(node, ""))}:
                needed.insert(0, node)
                wanted |= {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        namespace = {"__name__": self.name}
        exec(compile(ast.Module(needed, []), self.file, "exec"), namespace)
        return namespace[name]


FindModule = Callable[[str], Module | None]  # None for a library, or a name that is no module


@cache
def package_module(name: str) -> Module | None:
    top, _, rest = name.partition(".")
    file = module_file(PACKAGE, rest) if top == "affectflow" else None
    return Module(name, file) if file and file.is_file() else None


def module_file(folder: Path, name: str) -> Path | None:
    """As Python looks: a package's __init__.py, then a file, then a bare folder."""
    path = folder.joinpath(*name.split("."))
    return next((f for f in (path / "__init__.py", Path(f"{path}.py")) if f.is_file()), None) or (
        path if path.is_dir() else None
    )


def resolve(dotted: str, find: FindModule = package_module) -> tuple[Module | None, str]:
    """The module that defines a dotted name, and the name there, which is empty for all of it."""
    name, *rest = dotted.split(".")
    while rest and find(f"{name}.{rest[0]}"):
        name += f".{rest.pop(0)}"
    module = find(name)
    if module and rest and rest[0] not in module.definitions:
        for origin in module.imports.get(rest[0], set()) - {f"{name}.{rest[0]}"}:
            return resolve(".".join([origin, *rest[1:]]), find)
    return module, rest[0] if rest and rest[0] != "*" else ""


def class_members(dotted: str, find: FindModule = package_module) -> dict[str, tuple[Module, Any]]:
    """The statements in a class's body and in those of its bases, by the names that they bind."""
    module, name = resolve(dotted, find)
    members: dict[str, tuple[Module, Any]] = {}
    for node in module.definitions.get(name, []) if module else []:
        if module and isinstance(node, ast.ClassDef):
            for base in (used for one in reversed(node.bases) for used in module.uses(one)):
                members |= class_members(base, find) if base != f"{module.name}.{name}" else {}
            members |= {bound: (module, inner) for inner in node.body for bound in _bound_by(inner)}
    return members


class Reached(Record):
    """All of affectflow's code behind some definitions."""

    hash: str
    imports: list[str]  # the dotted names that it takes from libraries


@cache
def code_behind(*roots: str) -> Reached:
    """`roots` are dotted names. The answer is remembered until any file of the package changes."""
    memo = CODE_HASHES / f"{digest([roots, package_hash(), sys.version])}.json"
    with suppress(OSError, ValueError):
        return Reached.read(memo)
    reached = statements_behind(roots)
    trees, imports = [], set()
    for module in sorted(reached, key=lambda module: module.name):
        for node in (node for node in module.statements if node in reached[module]):
            trees.append([ast.dump(node), sorted(set(module.uses(node)))])
            imports |= {d for head, *_ in _mentions(node) for d in module.imports.get(head, ())}
    code = Reached(hash=digest(trees), imports=sorted(filter(is_library, imports)))
    if CODE_HASHES.is_dir():  # only the workflow makes it
        with suppress(OSError):
            code.write(memo)
    return code


def statements_behind(roots: Iterable[str]) -> dict[Module, set[ast.stmt]]:
    reached: dict[Module, set[ast.stmt]] = {}

    def visit(module: Module, statements: list[ast.stmt]) -> None:
        if PLUMBING.fullmatch(module.name):
            return
        if module not in reached:
            reached[module] = set()
            visit(module, module.effects)
            for node in module.statements:
                for _, dotted in _imports(node, module.name.rpartition(".")[0]):
                    if imported := resolve(dotted)[0]:
                        visit(imported, [])
        for node in set(statements) - reached[module]:
            reached[module].add(node)
            waiting.extend(module.uses(node))

    waiting = list(roots)
    while waiting:
        module, name = resolve(waiting.pop())
        if module:
            whole = [node for node in module.statements if not _is_import(node)]
            visit(module, module.definitions.get(name, []) if name else whole)
    return {module: statements for module, statements in reached.items() if statements}


@cache
def package_hash() -> str:
    files = sorted(
        file for part in ("models", "pipeline") for file in (PACKAGE / part).rglob("*.py")
    )
    return xxh3_128_hexdigest(b"\0".join(file.read_bytes() for file in files))


def is_library(dotted: str) -> bool:
    return dotted.partition(".")[0] not in {"affectflow", *sys.stdlib_module_names}


def _imports(node: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """The name that each part of an import statement binds, and the dotted name that it imports."""
    if isinstance(node, ast.Import):
        yield from ((a.asname or a.name.partition(".")[0], a.name) for a in node.names)
    elif isinstance(node, ast.ImportFrom):
        parts = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
        for a in node.names:
            yield a.asname or a.name, ".".join(filter(None, [*parts, node.module, a.name]))


def _mentions(node: ast.AST) -> Iterator[list[str]]:
    """Each name with the attributes taken from it.

    A function's annotations are left out: what it is given was made by code that names the class.
    """
    chain, inner = list[str](), node
    while isinstance(inner, ast.Attribute):
        chain, inner = [inner.attr, *chain], inner.value
    if isinstance(inner, ast.Name):
        if isinstance(inner.ctx, ast.Load):
            yield [inner.id, *chain]
    elif not isinstance(inner, ast.arg):
        for child in ast.iter_child_nodes(inner):
            if child is not getattr(inner, "returns", None):
                yield from _mentions(child)


def _bound_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = getattr(node, "targets", [])
    if isinstance(node, ast.AnnAssign | ast.AugAssign):
        targets = [node.target]
    names = [name for target in targets for name in getattr(target, "elts", [target])]
    return [n.id for n in names] if all(isinstance(n, ast.Name) for n in names) else []


def _is_import(node: ast.stmt) -> bool:
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    return for_types or isinstance(node, ast.Import | ast.ImportFrom)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
