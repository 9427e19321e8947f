"""Users' data as arrays, or a ValueError that names the argument and the first bad row (from 0)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from derive.runtime.arrays import Values, Vector, is_sparse
from derive.runtime.links import DOMAIN_ENDS
from derive.runtime.model import Parameter, Support
from derive.runtime.numerics.linalg import Design

PROPORTION_ADVICE = (
    "for proportions, fit the counts of successes by `binomial`, with their `trials`; where those are not "
    'known, take a model whose support is "unit", such as `beta`'
)
ENCODING_ADVICE = "derive.fit encodes the categories of a table; otherwise make dummy columns of them"


def as_numbers(values: Any, name: str) -> Any:
    """Return an array of booleans, integers or floats: the caller's own, where it is one."""
    if hasattr(values, "columns") and hasattr(values, "dtypes"):
        kinds = [getattr(dtype, "kind", "O") for dtype in values.dtypes]  # polars' types have none
        for column, kind in zip(values.columns, kinds, strict=True):
            if kind not in "biuf":
                as_numbers(values[column], f"column {column!r} of {name}")
        is_nullable = any(hasattr(dtype, "na_value") for dtype in values.dtypes)
        if is_nullable or len(set(kinds)) > 1:  # NumPy would box every cell
            values = values.astype(float)
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be an array of numbers, with rows of one length") from error
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUS":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    numbers = np.empty(array.shape)
    for place, cell in np.ndenumerate(array):
        try:
            if isinstance(cell, str | bytes):
                raise TypeError
            numbers[place] = float(cell)
        except (TypeError, ValueError, OverflowError):
            found = f"row {place[0]} holds" if place else "it is"
            hint = f". {ENCODING_ADVICE}" if isinstance(cell, str) and name.startswith("column") else ""
            raise ValueError(f"{name} must hold numbers, but {found} {str(cell)!r}{hint}") from None
    return numbers


def as_matrix(X: Any, name: str = "X") -> Any:
    """Return a matrix of numbers, CSR if sparse; a flat array is one column. See also `check_finite`."""
    if isinstance(X, Design):
        return X
    _refuse_categories(X, name)
    X = X if is_sparse(X) else as_numbers(X, name)
    if X.ndim == 1:
        X = X.reshape(-1, 1)
    if X.ndim != 2:
        raise ValueError(f"{name} must have one row for each sample, but its shape is {X.shape}")
    if not is_sparse(X):
        return X
    from scipy import sparse

    as_numbers(np.empty(0, X.dtype), name)
    X = sparse.csr_array(X, dtype=float)
    if not X.has_canonical_format:  # SciPy would sort the caller's own arrays in place
        X = X.copy()
        X.sum_duplicates()
    return X


def _refuse_categories(X: Any, name: str) -> None:
    """Refuse a pandas category, whose labels would get one slope. One of 0 and 1 is its own dummy."""
    if not hasattr(X, "dtypes"):
        return
    typed = zip(X.columns, X.dtypes, strict=True) if hasattr(X, "columns") else [(X.name, X.dtype)]
    for column, dtype in typed:
        if str(dtype) == "category" and not set(dtype.categories) <= {0, 1}:
            raise ValueError(f"column {column!r} of {name} holds categories, not numbers. {ENCODING_ADVICE}")


def as_vector(values: Any, name: str, rows: int | None = None) -> Vector:
    """Return finite floats, flat, from a flat array or a column, with `rows` of them if that is given."""
    array = as_numbers(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be flat or one column, but its shape is {array.shape}")
    check_rows(array, name, rows)
    check_finite(array, name)
    return np.asarray(array, dtype=float)


def as_offset(offset: Any, rows: int, outputs: int = 1) -> Any:
    """Return finite floats: (rows,) for one output, and (rows, outputs) for more."""
    if outputs == 1:
        return as_vector(offset, "offset", rows)
    values = np.asarray(as_numbers(offset, "offset"), dtype=float)
    if values.shape != (rows, outputs):
        raise ValueError(
            f"offset must have a column for each output, ({rows}, {outputs}), not {values.shape}"
        )
    check_finite(values, "offset")
    return values


def check_rows(values: Any, name: str, rows: int | None) -> None:
    """Refuse an array that does not have as many rows as X."""
    if rows is not None and values.shape[0] != rows:
        raise ValueError(f"{name} has {values.shape[0]} rows, but X has {rows}")


def check_row_order(arguments: Mapping[str, Any]) -> None:
    """Refuse two pandas arguments that hold the same rows in different orders, as rows pair by position.

    An argument may be a dict or a tuple of arrays.
    """
    indexed = list(_pandas_indexes(arguments))
    for (name, first), (other_name, other) in combinations(indexed, 2):
        is_shuffled = len(first) == len(other) and not first.equals(other) and first.isin(other).all()
        if is_shuffled and other.isin(first).all():
            raise ValueError(
                f"{name} and {other_name} have the same index in different orders, and rows are paired by "
                f"position. Use {other_name}.loc[{name}.index], or pass .to_numpy() if the order is right"
            )


def _pandas_indexes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, given in arguments.items():
        if given is None or isinstance(given, np.ndarray):
            continue
        if isinstance(given, Mapping) or (isinstance(given, tuple) and len(given) == 2):
            parts = given.items() if isinstance(given, Mapping) else enumerate(given)
            yield from _pandas_indexes({f"{name}[{key!r}]": part for key, part in parts})
        elif hasattr(given, "iloc") and not hasattr(given, "dask"):
            yield name, given.index


def check_finite(values: Any, name: str, first_row: int = 0) -> None:
    """Refuse NaN and infinity in a flat array or a matrix, whose rows are counted from `first_row`."""
    if is_sparse(values):
        parts = values.numbers if isinstance(values, Design) else [values]
        if all(np.isfinite(part.data if is_sparse(part) else part).all() for part in parts):
            return
        entries = values.tocsr().tocoo()
        at = np.argmin(np.isfinite(entries.data))
        place = (entries.row[at], entries.col[at])
        value = entries.data[at]
    else:
        finite = np.isfinite(values)
        if finite.all():
            return
        place = np.unravel_index(np.argmin(finite), finite.shape)  # type: ignore[assignment]
        value = values[place]
    where = f" in row {first_row + place[0]}" if place else ""
    where += f", column {place[1]}" if len(place) > 1 else ""
    raise ValueError(f"{name} must be finite, but has {'NaN' if np.isnan(value) else value}{where}")


def check_each(good: Any, values: Any, demand: str, first_row: int = 0) -> None:
    """Refuse the first row that is not `good`, saying what was demanded of it."""
    if not np.all(good):
        row = int(np.argmin(good))
        raise ValueError(f"{demand}, but row {first_row + row} holds {np.ravel(values)[row].item()!r}")


def check_support(y: Vector, support: Support, name: str = "y", first_row: int = 0) -> None:
    """Refuse a target that the model cannot produce."""
    low, high = support.low, support.high
    if support.signed:
        check_each(np.abs(y) == 1, y, f"{name} must be -1 or 1, the model's support", first_row)
    if np.isfinite(low) or np.isfinite(high):
        inside = (y >= low) & (y <= high) if support.closed else (y > low) & (y < high)
        opening = "[" if support.closed and np.isfinite(low) else "("
        closing = "]" if support.closed and np.isfinite(high) else ")"
        interval = f"{opening}{low:g}, {high:g}{closing}"
        check_each(inside, y, f"{name} must lie in the model's support, {interval}", first_row)
    if support.whole and (low, high) == (0, 1):
        demand = f"{name} must be 0 or 1, the model's support ({PROPORTION_ADVICE})"
        check_each(y == np.floor(y), y, demand, first_row)
    elif support.whole:
        check_each(y == np.floor(y), y, f"{name} must be whole numbers, the model's support", first_row)


def check_domain(value: Values, parameter: Parameter) -> None:
    """Refuse a value of a parameter, or one for each row, that lies outside its domain."""
    low, high = DOMAIN_ENDS[parameter.domain]
    values = np.ravel(as_numbers(value, parameter.name))
    outside = values[~((values > low) & (values < high))]
    if outside.size:
        demand = {"real": "finite", "positive": "positive and finite", "unit": "strictly between 0 and 1"}
        raise ValueError(f"{parameter.name} must be {demand[parameter.domain]}, not {outside[0]}")


def column_names(X: Any) -> tuple[str, ...] | None:
    """Return the names that a DataFrame gives its columns, or a Series itself."""
    if hasattr(X, "columns"):
        return tuple(str(name) for name in X.columns)
    return (X.name,) if isinstance(getattr(X, "name", None), str) else None
