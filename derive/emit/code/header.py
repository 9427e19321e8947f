"""The head of an emitted module: its imports, the release that they need, and its `__all__`."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable
from sys import stdlib_module_names

from derive.version import __version__

Import = tuple[str, str | None]  # (module, name) or ("module as alias", None)
_WRAP_AT = 88  # the formatters' default; a wrapped list stays wrapped at any width
_FUTURE, _STANDARD, _THIRD_PARTY, _FIRST_PARTY = range(4)
_UNTYPED = {"scipy": "import-untyped", "torch": "no-untyped-call"}  # SciPy's stubs are a separate package
# The runtime's internals may change in any release, so this stands before the first import of them.
RELEASE_GUARD = f"""\
# isort: split
from derive import __version__

if __version__ != "{__version__}":
    raise ImportError(
        f"{{__name__}} was built by derive {__version__}, and cannot run under derive {{__version__}}. "
        "To build it again, save the spec at the top of the file as SPEC.toml, and run: "
        "derive build SPEC.toml --style linked"
    )

"""


def imported_names(statements: Iterable[ast.stmt]) -> dict[str, Import]:
    """Return the imports among some statements, by the name that each binds."""
    found: dict[str, Import] = {}
    for statement in statements:
        if isinstance(statement, ast.Import):
            found |= {a.asname or a.name.split(".")[0]: (ast.unparse(a), None) for a in statement.names}
        elif isinstance(statement, ast.ImportFrom) and statement.module not in (None, "__future__"):
            found |= {a.asname or a.name: (str(statement.module), ast.unparse(a)) for a in statement.names}
    return found


def _rank(name: str) -> int:
    """Constants come first, then classes, then functions."""
    if name.isupper() and len(name) > 1:
        return 0
    return 1 if name[0].isupper() else 2


def _section(module: str) -> int:
    package = module.split()[0].split(".")[0]
    if package in stdlib_module_names:
        return _STANDARD
    return _FIRST_PARTY if package == "derive" else _THIRD_PARTY


def _one_a_line(items: Iterable[str]) -> str:
    return "\n" + "".join(f"    {item},\n" for item in items)


def import_block(imports: Iterable[Import]) -> str:
    """Return import statements, grouped and sorted as isort does."""
    whole: set[str] = set()
    names_of: dict[str, set[str]] = defaultdict(set)
    for module, name in imports:
        if name is None:
            whole.add(module)
        else:
            names_of[module].add(name)
    sections: dict[int, list[str]] = defaultdict(list, {_FUTURE: ["from __future__ import annotations"]})
    for module in sorted(whole):
        sections[_section(module)].append(f"import {module}")
    for module in sorted(names_of):
        names = sorted(names_of[module], key=lambda name: (_rank(name), name.lower()))
        line = f"from {module} import {', '.join(names)}"
        if len(line) > _WRAP_AT:
            line = f"from {module} import ({_one_a_line(names)})"
        sections[_section(module)].append(line)
    return "\n\n".join(
        (RELEASE_GUARD if section == _FIRST_PARTY else "") + "\n".join(sections[section])
        for section in sorted(sections)
    )


def type_waiver(imports: Iterable[Import]) -> str:
    """Return the comment that lets a file pass strict mypy, although its libraries are not fully typed.

    A formula's value is Any wherever one of its functions returns Any, as most ufuncs do.
    """
    packages = {module.split()[0].split(".")[0] for module, _ in imports}
    codes = [code for package, code in _UNTYPED.items() if package in packages]
    return f'# mypy: disable-error-code="{", ".join([*codes, "no-any-return"])}"'


def _export_list(names: Iterable[str]) -> str:
    ordered = sorted(names, key=lambda name: (_rank(name), name))  # here ruff minds the case
    quoted = [f'"{name}"' for name in ordered]
    line = f"__all__ = [{', '.join(quoted)}]"
    return line if len(line) <= _WRAP_AT else f"__all__ = [{_one_a_line(quoted)}]"


def assemble(docstring: str, imports: Collection[Import], exports: Iterable[str], body: str) -> str:
    """Join a module's parts."""
    body = body.strip("\n")
    gap = "\n\n\n" if body.startswith(("def ", "class ", "@")) else "\n\n"
    imported = f"{type_waiver(imports)}\n{import_block(imports)}"
    return f"{docstring}\n\n{imported}\n\n{_export_list(exports)}{gap}{body}\n"
