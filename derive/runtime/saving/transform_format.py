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
TRANSFORM_FORMAT = SavedFormat("derive-transform", "transform", (FormatVersion(TRANSFORM_V1),))


def column_schema(spec: str, parameters: Iterable[str]) -> Record:
    """Return the state of one column in the last version, for a spec with these parameters."""
    keys, params = tomllib.loads(spec), Record(dict.fromkeys(parameters, FINITE_NUMBER))
    if "density" in keys:
        return Record({"params": params})
    if "map" in keys:
        return Record({"params": params, **dict.fromkeys(("centre", "mean", "scale"), FINITE_NUMBER)})
    return Record({"knots": VectorOf(FINITE_NUMBER), "scores": VectorOf(FINITE_NUMBER)})


def read_transform_keys(text: str | bytes) -> dict[str, Any]:
    """Return the keys of a saved transform, in the last version. Its columns are still to be read."""
    saved = TRANSFORM_FORMAT.loads(text)
    count, features = len(saved["columns"]), saved["features"]
    with TRANSFORM_FORMAT.reporting_damage():
        check_saved(count > 0, "columns", "one column or more", saved["columns"])
        check_saved(count == 1 or not saved["flat"], "flat", f"false for {count} columns", saved["flat"])
        if features is not None:
            check_saved(len(features) == count, "features", f"the names of {count} 'columns'", list(features))
    return saved
