"""A rendered template to a module: users' names are settled, and the imports are written."""

import ast
from collections.abc import Callable, Set

from derive.emit.code.header import Import, assemble
from derive.emit.code.names import settle_names
from derive.emit.code.runtime_source import installed_runtime
from derive.emit.code.scopes import defined_names, global_names

LINE_LENGTH = 110
_COMMON: dict[str, Import] = {
    "np": ("numpy as np", None),
    **{name: ("scipy", name) for name in ("special", "linalg")},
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


def waivers(source: str) -> list[str]:
    """Return a comment for any style rules that the user's own text breaks: a long formula, or a name l."""
    rules = ["E501"] if any(len(line) > LINE_LENGTH for line in source.split("\n")) else []
    if any(isinstance(node, ast.arg) and node.arg in ("l", "I", "O") for node in ast.walk(ast.parse(source))):
        rules.append("E741")
    return [f"# ruff: noqa: {', '.join(rules)}, RUF100"] if rules else []  # RUF100: where those rules are off


def finish(text: str, imports_of: Callable[[str], list[Import]] = _imports, public: Set[str] = PUBLIC) -> str:
    """Return the module for a rendered template, which has a docstring and no imports.

    `imports_of` finds the imports that some source needs. The module exports what it defines of `public`.
    """
    source = settle_names(text)
    lines = source.split("\n")
    tree = ast.parse(source)
    end = tree.body[0].end_lineno
    docstring = "\n\n".join(["\n".join(lines[:end]), *waivers(source)])
    exports = public & {name for statement in tree.body for name in defined_names(statement)}
    return assemble(docstring, imports_of(source), exports, "\n".join(lines[end:]))
