"""The argument X of a curve: its columns, by name or in order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector, is_sparse
from derive.runtime.data.validation import as_matrix, as_vector, check_support
from derive.runtime.model import Curve, Model


def named_columns(X: Any) -> dict[str, Any] | None:
    """Return the key of each column of a table or a mapping, by name; None for an array."""
    keys = list(X) if isinstance(X, Mapping) else list(getattr(X, "columns", ()))
    is_named = isinstance(X, Mapping) or any(isinstance(key, str) for key in keys)
    return {str(key): key for key in keys} if is_named else None


def curve_columns(curve: Curve, X: Any) -> list[Vector]:
    """Return the columns that a curve uses, checked."""
    names = [column.name for column in curve.columns]
    keys = named_columns(X)
    if X is None or is_sparse(X):
        raise ValueError(f"X must be a table, a mapping or a dense array of the columns {', '.join(names)}")
    if keys is not None:
        if missing := [name for name in names if name not in keys]:
            raise ValueError(
                f"the curve needs a column {missing[0]!r}, but X has {', '.join(keys) or 'none'}"
            )
        given = [X[keys[name]] for name in names]
    else:
        given = list(as_matrix(X).T)
        if len(given) != len(names):
            raise ValueError(
                f"X has {len(given)} columns, but the curve uses {len(names)}: {', '.join(names)}"
            )
    columns = [as_vector(values, name) for values, name in zip(given, names, strict=True)]
    for values, column in zip(columns, curve.columns, strict=True):
        if len(values) != len(columns[0]):
            raise ValueError(f"{column.name} has {len(values)} rows, but {names[0]} has {len(columns[0])}")
        check_support(values, column.support, column.name)
    return columns


def with_curve_columns(model: Model, X: Any, data: Mapping[str, Any]) -> tuple[Matrix, dict[str, Any]]:
    """Return a curve's arguments as any model has them: an X with no columns, and all the columns as data.

    A table may hold the data columns of the curve's family too.
    """
    assert model.curve is not None
    own = dict(
        zip((column.name for column in model.curve.columns), curve_columns(model.curve, X), strict=True)
    )
    if repeated := [name for name in data if name in own]:
        raise ValueError(f"data names {repeated[0]!r}, which the curve uses: X holds it")
    keys = named_columns(X) or {}
    shared = {column.name: X[keys[column.name]] for column in model.data if column.name in keys}
    return np.empty((len(next(iter(own.values()))), 0)), {**shared, **data, **own}


def curve_matrix(model: Model, X: Any) -> Matrix:
    """Return those columns side by side, for the textbook functions."""
    assert model.curve is not None
    return np.column_stack(curve_columns(model.curve, X))


def curve_coefficients(model: Model, W: Any) -> Vector:
    """Return the estimated coefficients in order, from an array or by name."""
    assert model.curve is not None
    names = [parameter.name for parameter in model.curve.coefficients if parameter.value is None]
    values = [W[name] for name in names if name in W] if isinstance(W, Mapping) else np.atleast_1d(W)
    if len(values) != len(names):
        raise ValueError(f"W must hold the {len(names)} coefficients {', '.join(names)}")
    return as_vector(values, "W")


def curve_target(model: Model, y: Any, count: int) -> Vector:
    """Return y, flat and checked."""
    y = as_vector(y, "y", count)
    check_support(y, model.support)
    return y
