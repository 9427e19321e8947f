"""Which columns of a table a curve uses."""

from collections.abc import Mapping
from typing import Any

from derive.runtime.model import Curve
from derive.tables.encoding.formula import parse_side, split_formula
from derive.tables.table import Table
from derive.tables.wording import option


def _target(options: Mapping[str, Any]) -> Any:
    formula = options.get("formula")
    return (split_formula(formula)[0] if isinstance(formula, str) else "") or options.get("target")


def with_matching_data(spec: Mapping[str, Any], table: Table, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a typed curve whose `data` has each of its names that is a column, spelled exactly so."""
    from derive.spec.definitions import typed_names  # loads SymPy
    from derive.spec.fields import data_table

    names = typed_names("curve", spec["curve"])
    declared = spec.get("data", [])
    target = _target(options)
    if isinstance(target, str) and target in names:
        raise ValueError(f"the curve names the target, {target!r}: give only the right-hand side")
    given = options.get("data")
    known = {*table.names, *(given if isinstance(given, Mapping) else ())} - set(spec.get("parameters", ()))
    found = [name for name in names if name in known and name not in data_table(declared)]
    if not found and not set(names) & set(data_table(declared)):
        raise ValueError(
            f"no name in the curve is a column of {table.source}, which has {', '.join(table.names)}; "
            f"say which is which with {option('data', {'x': 'COLUMN'})}"
        )
    data = (
        {**dict.fromkeys(found, "real"), **declared} if isinstance(declared, Mapping) else [*found, *declared]
    )
    return {**spec, "data": data}


def _named_features(table: Table, options: Mapping[str, Any]) -> list[str] | None:
    """Return the columns or expressions that a formula or `features` gives, if either does."""
    if options.get("features") is not None:
        return [table.names[column] for column in table.find_all(options["features"])]
    terms = split_formula(options["formula"])[1] if isinstance(options.get("formula"), str) else ""
    if terms in ("", ".") or _target(options) is None:  # the lack of a target has its own message
        return None
    side = parse_side(terms, [])
    if any(len(term) > 1 for term in side.terms):
        raise ValueError("a curve takes single columns on the right of the ~, and no products of them")
    return [term[0] for term in side.terms]


def curve_sources(curve: Curve, table: Table, options: Mapping[str, Any]) -> list[str]:
    """Return the column or the expression that stands for each of a curve's columns."""
    names = [column.name for column in curve.columns]
    given = options.get("data", {})
    if (features := _named_features(table, options)) is not None:
        if len(features) != len(names):
            raise ValueError(f"the curve uses {', '.join(names)}, but the features are {', '.join(features)}")
        return names if set(features) == set(names) else features
    for name in names:
        if not isinstance(given.get(name, name), str):
            raise ValueError(f"data[{name!r}] is a column of the curve, so it must name one of the table")
    missing = [name for name in names if name not in given and not table.has(name)]
    others = [name for name in table.names if name != _target(options)]
    if missing and len(names) == len(others) == 1:
        return others
    if missing:
        raise ValueError(
            f"the curve needs {missing[0]} for each row, and {table.source} has no column of that name; "
            f"say which holds it with {option('data', {missing[0]: 'COLUMN'})}"
        )
    return [given.get(name, name) for name in names]
