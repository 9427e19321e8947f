"""What Python source binds and what it looks up, and the renaming of its globals."""

import ast
import re
import symtable
from collections.abc import Iterator, Mapping

_COMPILER_NAMES = {"__conditional_annotations__"}  # which Python 3.14 looks up for an annotated global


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
    while start and lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return start


def _inner_symbols(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    for child in table.get_children():
        yield from child.get_symbols()
        yield from _inner_symbols(child)


def global_names(source: str) -> set[str]:
    """Return the globals that some code, annotations included, uses and does not define."""
    top = symtable.symtable(source, "<emitted>", "exec")
    symbols = [*top.get_symbols(), *_inner_symbols(top)]
    used = {symbol.get_name() for symbol in symbols if symbol.is_referenced() and symbol.is_global()}
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    return used - bound - _COMPILER_NAMES


def attribute_names(source: str) -> set[str]:
    """Return the names that some code may look up on objects: after a dot or as text; and `keyword=`."""
    nodes = list(ast.walk(ast.parse(source)))
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    keywords = {f"{node.arg}=" for node in nodes if isinstance(node, ast.keyword)}
    return strings | keywords | {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def local_names(source: str) -> set[str]:
    """Return the names that some code binds inside its functions and classes."""
    top = symtable.symtable(source, "<emitted>", "exec")
    return {symbol.get_name() for symbol in _inner_symbols(top) if symbol.is_local()}


def rename_globals(source: str, new_names: Mapping[str, str]) -> str:
    """Return code with some globals renamed. Neither an old nor a new name may be a local name too."""
    tree = ast.parse(source)
    lines = source.encode().split(b"\n")  # ast counts columns in bytes
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in new_names]
    for node in sorted(uses, key=lambda node: node.col_offset, reverse=True):
        line = lines[node.lineno - 1]
        new = new_names[node.id].encode()
        lines[node.lineno - 1] = line[: node.col_offset] + new + line[node.end_col_offset :]
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name in new_names:
            row = statement.lineno - 1
            new = new_names[statement.name].encode()
            lines[row] = re.sub(rb"^(def|class) [^(:]+", rb"\1 " + new, lines[row])
    return b"\n".join(lines).decode()
