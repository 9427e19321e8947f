"""The format "derive-transform": its keys in each version, and the state of each kind of column."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from typing import Any

from derive.runtime.saving.schema import (
    BOOLEAN,
    FINITE_NUMBER,
    OBJECT,
    TEXT,
    FormatVersion,
    ListOf,
    Nullable,
    Record,
    SavedFormat,
    TomlText,
    VectorOf,
    check_saved,
)

TRANSFORM_V1 = Record(
    {
        "name": TEXT,
        "spec": TomlText(),
        "flat": BOOLEAN,
        "features": Nullable(ListOf(TEXT, tuple)),
        "converged": BOOLEAN,
        "warnings": ListOf(TEXT, tuple),
        "columns": ListOf(OBJECT),  # each as `column_schema` says
    }
)
_ATOMS = ("low_atom", "high_atom")  # of an empirical column, since version 2


def _without_atoms(old: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not record ties, so its inverse goes on past both ends."""
    untied = dict.fromkeys(_ATOMS, False)
    return {
        **old,
        "columns": [{**state, **untied} if "knots" in state else state for state in old["columns"]],
    }


TRANSFORM_FORMAT = SavedFormat(
    "derive-transform",
    "transform",
    (FormatVersion(TRANSFORM_V1), FormatVersion(TRANSFORM_V1, _without_atoms)),
)


def column_schema(spec: str, parameters: Iterable[str]) -> Record:
    """Return the state of one column in the last version, for a spec with these parameters."""
    keys = tomllib.loads(spec)
    params = Record(dict.fromkeys(parameters, FINITE_NUMBER))
    if "density" in keys:
        return Record({"params": params})
    if "map" in keys:
        return Record({"params": params, **dict.fromkeys(("centre", "mean", "scale"), FINITE_NUMBER)})
    line = dict.fromkeys(("knots", "scores"), VectorOf(FINITE_NUMBER))
    return Record({**line, **dict.fromkeys(_ATOMS, BOOLEAN)})


def read_transform_keys(text: str | bytes) -> dict[str, Any]:
    """Return the keys of a saved transform, in the last version. Its columns are still to be read."""
    saved = TRANSFORM_FORMAT.loads(text)
    count = len(saved["columns"])
    features = saved["features"]
    with TRANSFORM_FORMAT.reporting_damage():
        check_saved(count > 0, "columns", "one column or more", saved["columns"])
        check_saved(count == 1 or not saved["flat"], "flat", f"false for {count} columns", saved["flat"])
        if features is not None:
            check_saved(len(features) == count, "features", f"the names of {count} 'columns'", list(features))
    return saved
