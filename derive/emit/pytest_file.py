"""Expected values to the pytest file of a built module. It tests the functions that the module has."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.built_files import keywords_of
from derive.emit.code.imports import LINE_LENGTH
from derive.emit.templates import literal, render
from derive.spec.types import Spec

Data = float | Sequence["Data"] | Mapping[str, "Data"]  # plain numbers; a list stands for an array
_INDENT = "    "


@dataclass(frozen=True)
class Call:
    """One call of a function, and what it must return."""

    arguments: Sequence[Data]
    keywords: Mapping[str, Data]  # more than the function may take
    expected: Data


@dataclass(frozen=True)
class Table:
    """The calls of one function, which is tested if the module has it."""

    function: str
    arguments: Sequence[str]
    claim: str  # what the test shows, in words
    calls: Sequence[Call]
    tolerance: float
    selection: str = ""  # of the result, such as "[1:]"


@dataclass(frozen=True)
class Optimum:
    """A call of `fit`, and what its result must hold: by an expression in `fit`, such as "fit.coef"."""

    arguments: Mapping[str, Data]
    options: Mapping[str, Data]
    expected: Mapping[str, Data]


@dataclass(frozen=True)
class Expectations:
    """All that is known of a spec's values. There is no optimum unless one was asked for and found."""

    tables: Sequence[Table]
    optimum: Optimum | None = None


def _source(data: Data | str, indent: int = 0, taken: int = 0) -> str:
    """Return the source of some data, on a line that has `indent` levels and `taken` columns before it."""
    if isinstance(data, str | int | float):
        return literal(data)
    if isinstance(data, Mapping):
        items = [f"{literal(key)}: {_source(value, indent + 1, len(key) + 4)}" for key, value in data.items()]
        opening, closing = "{}"
    else:
        items = [_source(item, indent + 1) for item in data]
        opening, closing = "()" if isinstance(data, tuple) else "[]"
    line = opening + ", ".join(items) + closing
    if "\n" not in line and len(_INDENT) * indent + taken + len(line) < LINE_LENGTH:
        return line
    margin = _INDENT * (indent + 1)
    if isinstance(data, list) and all(isinstance(item, int | float) for item in data):
        lines = textwrap.wrap(", ".join(items) + ",", LINE_LENGTH - len(margin), break_on_hyphens=False)
    else:
        lines = [f"{item}," for item in items]
    return f"{opening}\n" + "".join(f"{margin}{each}\n" for each in lines) + _INDENT * indent + closing


def _test_of(table: Table, accepted: set[str]) -> dict[str, object]:
    """Return what the template needs for one function, which takes the `accepted` keywords."""
    has_keywords = any(accepted & call.keywords.keys() for call in table.calls)
    rows = []
    for call in table.calls:
        keywords = {name: value for name, value in call.keywords.items() if name in accepted}
        rows.append((*call.arguments, *([keywords] if has_keywords else []), call.expected))
    return {
        "function": table.function,
        "arguments": table.arguments,
        "has_keywords": has_keywords,
        "selection": table.selection,
        "claim": table.claim,
        "tolerance": f"{table.tolerance:g}",
        "rows": _source(rows),
    }


def _fit_test(optimum: Optimum) -> dict[str, object]:
    def sources(values: Mapping[str, Data]) -> dict[str, str]:
        return {name: _source(value, 1, len(name) + 3) for name, value in values.items()}

    return {key: sources(getattr(optimum, key)) for key in ("arguments", "options", "expected")}


def pytest_source(spec: Spec, style: str, module: str, expectations: Expectations) -> str:
    """Return test_NAME.py for the source of a module in some style."""
    functions = keywords_of(module)
    by_autodiff = style in LIBRARIES and "loss" in functions
    if by_autodiff:
        functions["loss_gradient"] = functions["loss"]
    tables = [table for table in expectations.tables if table.function in functions and table.calls]
    return render(
        "python/tests.py.jinja",
        name=spec.name,
        toml=spec.toml,
        style=style,
        by_autodiff=by_autodiff,
        tests=[_test_of(table, functions[table.function]) for table in tables],
        fit=_fit_test(expectations.optimum) if expectations.optimum else None,
    )
