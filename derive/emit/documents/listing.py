"""The lines of an emitted module that a derivation ends with."""

import ast
import textwrap
from collections.abc import Sequence

_MOST_LINES = 40  # of one function


def excerpt(source: str, names: Sequence[str]) -> str:
    """Return some functions of a module, less their decorators, annotations and docstrings."""
    lines = source.split("\n")
    functions = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    quoted = []
    for function in (functions[name] for name in names if name in functions):
        for argument in (*function.args.args, *function.args.kwonlyargs):
            argument.annotation = None
        start = function.body[0].end_lineno if ast.get_docstring(function) else function.body[0].lineno - 1
        body = lines[start : function.end_lineno]
        if len(body) > _MOST_LINES:
            body = [f"    ...  # {len(body)} lines: see the module"]
        quoted.append("\n".join([f"def {function.name}({ast.unparse(function.args)}):", *body]))
    return "\n\n".join(quoted)


def narrowed(code: str, columns: int) -> str:
    """Return the same Python with no line past a column."""
    result, depth = [], 0
    for line in code.split("\n"):
        indent = " " * (len(line) - len(line.lstrip()))
        statement, _, comment = line.partition("  # ")
        pieces = [line]
        if len(line) > columns:
            result += textwrap.wrap(
                comment, columns, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
            )
            pieces = textwrap.wrap(
                statement,
                columns - 2,
                subsequent_indent=indent + "    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        for place, piece in enumerate(pieces, 1):
            depth += sum(map(piece.partition("#")[0].count, "([")) - sum(
                map(piece.partition("#")[0].count, ")]")
            )
            result.append(piece + (" \\" if place < len(pieces) and depth == 0 else ""))
    return "\n".join(result)
