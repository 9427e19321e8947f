"""A rendered template to a self-contained file, with its imports and the runtime's helpers that it calls."""

import ast
from collections.abc import Iterable

from derive.emit.code.header import Import, import_block, type_waiver
from derive.emit.code.imports import waivers
from derive.emit.code.names import settle_names
from derive.emit.code.runtime_source import BUILTINS, RUNTIME, Definition, in_runtime, installed_runtime
from derive.emit.code.scopes import global_names

_LIBRARIES: dict[str, Import] = {
    "np": ("numpy as np", None),
    **{name: ("scipy", name) for name in ("linalg", "optimize", "special")},
    **{name: ("collections.abc", name) for name in ("Callable", "Mapping")},
    "dataclass": ("dataclasses", "dataclass"),
    "warnings": ("warnings", None),
    "partial": ("functools", "partial"),
    "ArrayLike": ("numpy.typing", "ArrayLike"),
}
_TYPE_ALIASES = f"{RUNTIME}.arrays"  # annotations look these up at once, so they come first


def _needs(source: str) -> tuple[list[Import], list[Definition]]:
    """Return the imports and the runtime's definitions that make some code run."""
    runtime = installed_runtime()
    names = sorted(global_names(source))
    imports = [_LIBRARIES[name] for name in names if name in _LIBRARIES]
    homes = {name: runtime.home(name) for name in names if name not in _LIBRARIES}
    helpers = runtime.reachable((home, name) for name, home in homes.items() if home)
    origins = (runtime.origin(helper.module, name) for helper in helpers for name in helper.needs)
    imports += [origin for origin in origins if not in_runtime(origin[0]) and origin[0] != BUILTINS]
    return imports, helpers


def _joined(definitions: Iterable[Definition]) -> str:
    """Return definitions as a formatter spaces them: only constants stand together."""
    text, after_constant = "", False
    for definition in definitions:
        is_constant = isinstance(definition.node, ast.Assign | ast.AnnAssign)
        text += ("\n" if is_constant and after_constant else "\n\n\n") + definition.source
        after_constant = is_constant
    return text.lstrip("\n")


def self_contained(text: str) -> str:
    """Return the file for a rendered template, which has a docstring and no imports."""
    lines = text.split("\n")
    end = ast.parse(text).body[0].end_lineno
    docstring = "\n".join(lines[:end])
    functions = "\n".join(lines[end:]).strip("\n")
    imports, definitions = _needs(functions)
    aliases = _joined(each for each in definitions if each.module == _TYPE_ALIASES)
    helpers = _joined(each for each in definitions if each.module != _TYPE_ALIASES)
    body = settle_names("\n\n\n".join(filter(None, [aliases, functions, helpers])) + "\n")

    # The file needs no postponed annotations, and may be pasted below other code.
    imported = import_block(imports).removeprefix("from __future__ import annotations\n\n")
    pragmas = [*waivers(f"{docstring}\n{body}"), type_waiver(imports)]
    return "\n\n".join(filter(None, [docstring, "\n".join([*pragmas, imported]), body]))
