"""A rendered template to a module: users' names are settled, and the imports are written."""

import ast

from derive.emit.code.header import Import, assemble
from derive.emit.code.names import settle_names
from derive.emit.code.runtime_source import installed_runtime
from derive.emit.code.scopes import defined_names, global_names

LINE_LENGTH = 110
_COMMON: dict[str, Import] = {
    "np": ("numpy as np", None),
    "special": ("scipy", "special"),
    "partial": ("functools", "partial"),
    "Any": ("typing", "Any"),
    "ArrayLike": ("numpy.typing", "ArrayLike"),
    **{name: ("collections.abc", name) for name in ("Callable", "Mapping", "Sequence")},
}
# What docs/reference.md and docs/transforms.md list. A module exports those of them that it defines.
PUBLIC = {
    *("SPEC", "fit", "from_json", "distribution"),
    *("prediction", "cost_function", "gradient", "gradient_descent", "train"),
    *("jacobian", "gauss_newton"),
    *("loss", "loss_gradient", "loss_hessian"),
    *("transform", "inverse", "log_jacobian", "pdf", "cdf", "sample", "mass"),
}


def _imports(source: str) -> list[Import]:
    imports = []
    for name in global_names(source):
        if name in _COMMON:
            imports.append(_COMMON[name])
        elif home := installed_runtime().home(name):
            imports.append((home, name))
    return imports


def _waived_rules(lines: list[str], tree: ast.Module) -> list[str]:
    """Return the style rules that the user's own text breaks: a long formula, or a parameter called l."""
    waived = ["E501"] if any(len(line) > LINE_LENGTH for line in lines) else []
    if any(isinstance(node, ast.arg) and node.arg in ("l", "I", "O") for node in ast.walk(tree)):
        waived.append("E741")
    return waived


def finish(text: str) -> str:
    """Return the module for a rendered template, which has a docstring and no imports."""
    source = settle_names(text)
    lines, tree = source.split("\n"), ast.parse(source)
    end = tree.body[0].end_lineno
    docstring = "\n".join(lines[:end])
    if waived := _waived_rules(lines, tree):
        docstring += f"\n\n# ruff: noqa: {', '.join(waived)}, RUF100"  # RUF100: where those rules are off
    exports = PUBLIC.intersection(name for statement in tree.body for name in defined_names(statement))
    return assemble(docstring, _imports(source), exports, "\n".join(lines[end:]))
