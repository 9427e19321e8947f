"""Checks and shapes for the textbook functions of a model with K outputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.validation import as_matrix, as_numbers, check_each, check_finite
from derive.runtime.model import Model
from derive.runtime.textbook import as_problem, as_rows, check_pairing


def by_output(eta: Matrix, *columns: Values) -> Matrix:
    """Return values side by side, with a row for each row of eta."""
    return np.stack([np.broadcast_to(column, eta.shape[:-1]) for column in columns], axis=-1, dtype=float)


def checked_output_lines(model: Model, X: Any, W: Any, b: Any) -> tuple[Any, Matrix, Vector]:
    """Return X, (m, n), W, (n, K), and b, (K,), checked."""
    X = as_matrix(X)
    count = len(model.outputs)
    W = np.asarray(as_numbers(W, "W"), dtype=float)
    b = np.asarray(as_numbers(b, "b"), dtype=float)
    for name, values, shape in (("W", W, (X.shape[1], count)), ("b", b, (count,))):
        if values.shape != shape:
            raise ValueError(f"{name} must be {shape}, for {', '.join(model.outputs)}, not {values.shape}")
        check_finite(values, name)
    check_finite(X, "X")
    return X, W, b


def as_output_problem(model: Model, X: Any, y: Any, W: Any, b: Any, *values: Any) -> tuple[Any, ...]:
    """Return X, y, W, b and the keywords' values, checked, with y flat."""
    _, W, b = checked_output_lines(model, X, W, b)
    X, y, _, _, *keywords = as_problem(model, X, y, W[:, 0], b[0], *values)
    return X, y, W, b, *keywords


def as_output_rows(model: Model, y: Any, eta: Any, *values: Any) -> tuple[Any, ...]:
    """Return y, (m,), eta, (m, K), and the keywords' values, checked. One row may come without its axis."""
    check_pairing(model, values, y=y, eta=eta)
    eta = np.asarray(as_numbers(eta, "eta"), dtype=float)
    if eta.shape[-1:] != (len(model.outputs),):
        raise ValueError(
            f"eta must have a last axis for {', '.join(model.outputs)}, not the shape {eta.shape}"
        )
    check_each(~np.isnan(eta), eta, "eta must be a number")
    if eta.ndim == 2 and np.shape(y)[1:] == (1,):
        y = np.ravel(y)
    y, _, *keywords = as_rows(model, y, eta[..., 0], *values)
    return y, np.broadcast_to(eta, (*y.shape, eta.shape[-1])), *keywords
