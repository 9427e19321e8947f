"""What the textbook functions of classes call. Here arrays are (rows, classes), as in the derivation."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.validation import as_matrix, as_numbers, as_vector, check_finite, check_rows
from derive.runtime.model import Model
from derive.runtime.stages.family import RowLoss, as_kernels_take
from derive.runtime.stages.low_rank import LowRank
from derive.runtime.stages.probabilities import class_odds, slopes_through_odds
from derive.runtime.stages.softmax import class_derivatives
from derive.runtime.textbook import check_pairing, checked_keywords


def one_hot(y: Any, K: int) -> Matrix:
    """Return (m, K) zeros with a 1 for each row's class, from labels 0 to K - 1 or from such a matrix."""
    Y = np.reshape(y, (len(y), -1))
    if Y.shape[1] == 1:
        Y = np.equal(Y, np.arange(K))
    if Y.shape[1] != K or not (np.isin(Y, (0, 1)).all() and np.all(Y.sum(axis=1) == 1)):
        raise ValueError(f"y must hold labels from 0 to {K - 1}, or {K} one-hot columns")
    return Y.astype(float)


def class_count(y: Any) -> int:
    """Return K, from labels that count from 0 or from a one-hot matrix."""
    return np.shape(y)[1] if np.size(y) > len(y) else max(int(np.max(y)) + 1, 2)


def log_odds(Z: Matrix) -> Matrix:
    """Return log(p / (1 - p)) for each row and class, from which both p and 1 - p keep their digits."""
    return class_odds(Z.T).log_odds.T


def slopes_in_scores(slopes: Matrix, Z: Matrix) -> Matrix:
    """Apply the softmax's chain rule to the slope of each class's term in its own log odds."""
    return slopes_through_odds(class_odds(Z.T), np.broadcast_to(slopes, Z.shape).T).T


def checked_class_lines(X: Any, W: Any, b: Any) -> tuple[Any, Matrix, Vector]:
    """Return X, W and b as arrays that fit each other. A single b stands for every class."""
    X = as_matrix(X)
    W = np.asarray(as_numbers(W, "W"), dtype=float)
    b = as_vector(np.ravel(b), "b")
    check_finite(X, "X")
    if W.ndim != 2 or len(W) != X.shape[1] or W.shape[1] < 2:
        raise ValueError(f"W must be ({X.shape[1]}, K), with a column for each class, not {W.shape}")
    check_finite(W, "W")
    if len(b) not in (1, W.shape[1]):
        raise ValueError(f"b has {len(b)} entries, but W has {W.shape[1]} classes")
    return X, W, b


def as_class_problem(model: Model, X: Any, y: Any, W: Any, b: Any, *values: Any) -> tuple[Any, ...]:
    """Return X, y, W, b and the keywords' values, checked."""
    check_pairing(model, values, X=X, y=y)
    X, W, b = checked_class_lines(X, W, b)
    y = np.atleast_1d(as_numbers(y, "y"))
    check_rows(y, "y", X.shape[0])
    if not len(y):
        raise ValueError("X has no rows")
    return X, y, W, b, *_class_keywords(model, values, len(y))


def _class_keywords(model: Model, values: Any, count: int) -> list[Any]:
    return [
        v if v.ndim == 0 else as_vector(v, name, count) for name, v in checked_keywords(model, values).items()
    ]


@np.errstate(all="ignore")
def class_rows(model: Model, order: int, y: Any, eta: Any, *values: Any) -> Any:
    """Return each row's loss, (m,), or its derivatives of this order in the scores: (m, K) or (m, K, K)."""
    check_pairing(model, values, y=y, eta=eta)
    eta = np.asarray(as_numbers(eta, "eta"), dtype=float)
    y = np.atleast_1d(as_numbers(y, "y"))
    if eta.ndim != 2 or eta.shape[1] < 2 or len(eta) != len(y):
        raise ValueError(
            f"eta must be ({len(y)}, K), with a score for each row of y and class, not {eta.shape}"
        )
    check_finite(eta, "eta")
    places = one_hot(y, eta.shape[1]).argmax(axis=1)
    terms = class_derivatives(
        RowLoss.holding_all(model),
        order,
        places,
        eta.T,
        as_kernels_take(model, _class_keywords(model, values, len(y))),
    )
    if isinstance(terms.second, LowRank):
        return terms.second.matrices()
    return np.transpose(terms.first) if order else terms.value
