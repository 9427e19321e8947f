"""A rendered template to a module: users' names are settled, and the imports are written."""

import ast
import symtable
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from sys import stdlib_module_names

from derive.emit.code.names import settle_names

RUNTIME = "derive.runtime"
LINE_LENGTH = 110
Import = tuple[str, str | None]  # (module, name) or ("module as alias", None)
_COMMON: dict[str, Import] = {
    "np": ("numpy as np", None),
    "special": ("scipy", "special"),
    "Any": ("typing", "Any"),
    "ArrayLike": ("numpy.typing", "ArrayLike"),
    **{name: ("collections.abc", name) for name in ("Callable", "Mapping", "Sequence")},
}


@dataclass(frozen=True)
class Definition:
    """One top-level statement of the runtime."""

    module: str
    node: ast.stmt
    source: str  # with its decorators, and the comment above it


@cache
def runtime_modules() -> dict[str, tuple[str, ast.Module]]:
    """Return the text and the tree of each runtime module."""
    return {module: (text, ast.parse(text)) for module, text in _sources(files(RUNTIME), RUNTIME)}


def _sources(folder: Traversable, package: str) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.is_dir():
            yield from _sources(path, f"{package}.{path.name}")
        elif path.name.endswith(".py"):
            yield f"{package}.{path.name.removesuffix('.py')}", path.read_text(encoding="utf-8")


def defined_names(statement: ast.stmt) -> list[str]:
    """Return the names that a definition or an assignment binds."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    return [
        node.id for target in targets if target for node in ast.walk(target) if isinstance(node, ast.Name)
    ]


def first_line(statement: ast.stmt, lines: list[str]) -> int:
    """Return the index of a statement's first line, its decorators and the comment above it included."""
    start = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))) - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    return start


@cache
def runtime_index() -> dict[str, Definition]:
    """Return the runtime's top-level definitions by name."""
    index = {}
    for module, (text, tree) in runtime_modules().items():
        lines = text.split("\n")
        for statement in tree.body:
            source = "\n".join(lines[first_line(statement, lines) : statement.end_lineno])
            index.update(dict.fromkeys(defined_names(statement), Definition(module, statement, source)))
    return index


def global_names(source: str) -> set[str]:
    """Return the globals that some code, annotations included, uses and does not define."""

    def looked_up(table: symtable.SymbolTable) -> Iterator[str]:
        yield from (s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global())
        for child in table.get_children():
            yield from looked_up(child)

    top = symtable.symtable(source, "<emitted>", "exec")
    bound = {
        symbol.get_name() for symbol in top.get_symbols() if symbol.is_assigned() or symbol.is_imported()
    }
    return set(looked_up(top)) - bound


def import_block(imports: Iterable[Import]) -> str:
    """Return import statements, grouped and sorted as isort does."""
    names_of: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for module, name in set(imports):
        names_of[name is not None, module] += [name] if name else []
    groups: list[list[str]] = [["from __future__ import annotations"], [], [], []]
    for (_, module), names in sorted(names_of.items()):
        names.sort(
            key=lambda name: (not (name.isupper() and len(name) > 1), not name[0].isupper(), name.lower())
        )
        line = f"from {module} import {', '.join(names)}" if names else f"import {module}"
        if len(line) > 88:  # the formatters' default; a wrapped import stays wrapped at any width
            line = f"from {module} import (\n" + "".join(f"    {name},\n" for name in names) + ")"
        package = module.split()[0].split(".")[0]
        groups[1 if package in stdlib_module_names else 3 if package == "derive" else 2].append(line)
    return "\n\n".join("\n".join(group) for group in groups if group)


def assemble(docstring: str, imports: Iterable[Import], body: str) -> str:
    """Join a module's parts."""
    body = body.strip("\n")
    gap = "\n\n\n" if body.startswith(("def ", "class ", "@")) else "\n\n"
    return f"{docstring}\n\n{import_block(imports)}{gap}{body}\n"


def finish(text: str) -> str:
    """Return the module for a rendered template, which has a docstring and no imports."""
    source = settle_names(text)
    lines, tree = source.split("\n"), ast.parse(source)
    end = tree.body[0].end_lineno
    index = runtime_index()
    needed = global_names(source)
    imports = [_COMMON[name] for name in needed & _COMMON.keys()]
    imports += [(index[name].module, name) for name in needed & index.keys()]
    docstring = "\n".join(lines[:end])
    # Style rules that only the user's own text can break: a long formula, or a parameter called l.
    waived = ["E501"] if any(len(line) > LINE_LENGTH for line in lines) else []
    if any(isinstance(node, ast.arg) and node.arg in "lIO" for node in ast.walk(tree)):
        waived.append("E741")
    if waived:
        docstring += f"\n\n# ruff: noqa: {', '.join(waived)}, RUF100"  # RUF100: where those rules are off
    return assemble(docstring, imports, "\n".join(lines[end:]))
