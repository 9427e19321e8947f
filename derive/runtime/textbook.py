"""Checks and shapes for the textbook functions.

With W a column and y flat, `y - X @ W` would silently broadcast to m by m, so both are flattened first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from derive.runtime.alerts import ConvergenceWarning, warn
from derive.runtime.arrays import Matrix, Values, Vector, is_sparse
from derive.runtime.data.validation import (
    as_matrix,
    as_numbers,
    as_vector,
    check_domain,
    check_each,
    check_finite,
    check_row_order,
    check_support,
)
from derive.runtime.model import DataColumn, Model, Parameter

_LEAST_MOVE = 0.1  # of the spread of the predictions; a descent within half of this has all but arrived
_NEGLIGIBLE_GAIN = 1e-3  # of the cost; the hops around a kink may be as large
_DOUBLINGS = 80  # of a trial step, which then span any two units that float64 can tell apart


def _checked_keyword(meaning: Parameter | DataColumn, value: Any) -> Any:
    if value is None:
        return None
    numbers = np.asarray(as_numbers(value, meaning.name), dtype=float)
    if isinstance(meaning, Parameter):
        check_domain(numbers, meaning)
    else:
        check_finite(numbers, meaning.name)
        check_support(numbers, meaning.support, meaning.name)
    return numbers


def _keywords(model: Model) -> list[Parameter | DataColumn]:
    return [*(each for each in model.parameters if each.name not in model.outputs), *model.data]


def check_pairing(model: Model, values: Sequence[Any], **rows: Any) -> None:
    """Refuse pandas rows in different orders, among some named arguments and the keywords' `values`."""
    names = [each.name for each in _keywords(model)] if model.has_keywords else list[str]()
    check_row_order({**dict(zip(names, values, strict=True)), **rows})


def checked_keywords(model: Model, values: Sequence[Any]) -> dict[str, Any]:
    """Return the parameters and then the data columns, by name."""
    meanings = _keywords(model)
    return {each.name: _checked_keyword(each, value) for each, value in zip(meanings, values, strict=True)}


def _checked_line(X: Any, W: Any, b: Any) -> tuple[Any, Vector, float]:
    X = as_matrix(X)
    coef = as_vector(np.atleast_1d(W), "W")
    intercept = as_vector(np.ravel(b), "b")
    check_finite(X, "X")
    if len(coef) != X.shape[1]:
        raise ValueError(f"W has {len(coef)} entries, but X has {X.shape[1]} columns")
    if len(intercept) != 1:
        raise ValueError(f"b must be one number, not {len(intercept)}")
    return X, coef, float(intercept[0])


def linear_predictor(X: Any, W: Any, b: Any) -> Vector:
    """Return X @ W + b, as a column if W is one."""
    X, coef, b = _checked_line(X, W, b)
    eta = X @ coef + b
    return eta[:, np.newaxis] if np.ndim(W) == 2 else eta


def as_problem(model: Model, X: Any, y: Any, W: Any, b: Any, *values: Any) -> tuple[Any, ...]:
    """Return X, y, W, b and the keywords' values, checked, with y and W flat."""
    check_pairing(model, values, X=X, y=y)
    X, coef, b = _checked_line(X, W, b)
    y = as_vector(y, "y", X.shape[0])
    if not len(y):
        raise ValueError("X has no rows")
    check_support(y, model.support)
    if not model.has_keywords:
        return X, y, coef, b
    keywords = [
        value if value is None or value.ndim == 0 else as_vector(value, name, len(y))
        for name, value in checked_keywords(model, values).items()
    ]
    return X, y, coef, b, *keywords


def as_rows(model: Model, y: Any, eta: Any, *values: Any) -> tuple[Any, ...]:
    """Return y and eta as floats of one shape, which is y's if one is flat and the other a column."""
    check_pairing(model, values, y=y, eta=eta)
    y, eta = (np.asarray(as_numbers(rows, name), dtype=float) for rows, name in ((y, "y"), (eta, "eta")))
    check_finite(y, "y")
    check_support(y, model.support)
    check_each(~np.isnan(eta), eta, "eta must be a number")
    arrays = [y, eta, *checked_keywords(model, values).values()] if model.has_keywords else [y, eta]
    per_row = [array for array in arrays if array is not None and array.size != 1]
    if all(array.shape[1:] in ((), (1,)) for array in per_row):
        if len({len(array) for array in per_row}) > 1:
            shapes = " and ".join(str(array.shape) for array in per_row)
            raise ValueError(f"y, eta and any keyword given by row must have the same rows, not {shapes}")
        arrays = [a if a is None or a.size == 1 else a.reshape(per_row[0].shape) for a in arrays]
    shape = np.broadcast_shapes(*(array.shape for array in arrays if array is not None))
    return np.broadcast_to(arrays[0], shape), np.broadcast_to(arrays[1], shape), *arrays[2:]


def check_descent(iterations: int, alpha: float) -> None:
    """Refuse a descent that cannot be made."""
    if iterations < 0 or not 0 < alpha < np.inf:
        raise ValueError(f"iterations must be 0 or more and alpha positive, not {iterations} and {alpha}")


def start_descent(X: Any, y: Any, iterations: int, alpha: float, seed: int | None) -> tuple[Any, ...]:
    """Return X and y as arrays, and the textbook's start: W standard normal, and b = 0.1."""
    check_descent(iterations, alpha)
    X = as_matrix(X)
    return X, as_vector(y, "y", X.shape[0]), np.random.default_rng(seed).standard_normal(X.shape[1]), 0.1


def has_diverged(costs: Sequence[float]) -> bool:
    """Tell whether a descent ended far from its lowest cost. Around a kink it always hops a little."""
    first = costs[0]
    lowest = min(costs)
    last = costs[-1]
    rising = len(costs) > 10 and bool(np.all(np.diff(costs[-10:]) > 1e-6 * abs(last)))
    slack = 0.1 * (first - lowest) + 1e-9 * abs(first)
    return bool(not np.isfinite(last) or rising or last > lowest + slack)


@np.errstate(all="ignore")
def is_unfinished(cost: Callable[[Values], float], at: Values, slope: Values, G: Matrix, eta: Values) -> bool:
    """Tell whether a step from `at` that visibly moves the predictions `eta` would lower the cost.

    `slope` is the gradient at `at`, (p,) or (p, K), and G, (m, p), holds the derivatives of eta. The step
    follows the solution d of G.T @ G @ d = slope, so that the units of the columns do not matter.
    """
    now = cost(at)
    if not np.isfinite(now) or not np.isfinite(slope).all():
        return True
    if isinstance(G, np.ndarray):
        inverse = np.linalg.pinv(G)
        step = inverse @ (inverse.T @ slope)
    else:  # sparse columns are nearly orthogonal
        step = np.nan_to_num(slope.T / (G * G).sum(axis=0), posinf=0, neginf=0).T
    if not step.any():
        return False
    spread = np.std(eta, axis=0).max() + 1e-12  # which is not 0 even for a constant prediction
    step *= _LEAST_MOVE * spread / np.abs(G @ step).mean()
    for k in range(_DOUBLINGS):
        gain = now - cost(at - 2.0**k * step)
        if not abs(gain) <= _NEGLIGIBLE_GAIN * abs(now):
            return gain > 0
    return False


def warn_of_early_stop() -> None:
    """Warn the caller of `train` that it did not reach the optimum."""
    advice = "Standardize the features, change alpha, raise iterations, or use fit."
    warn(ConvergenceWarning(f"the descent stopped far from the optimum. {advice}"))


def _with_ones(X: Any) -> Any:
    ones = np.ones((X.shape[0], 1))
    if not is_sparse(X):
        return np.c_[X, ones]
    from scipy import sparse

    return sparse.hstack([X, ones], format="csr")


def judge_descent(
    cost: Callable[..., float],
    gradient: Callable[..., Any],
    X: Any,
    W: Values,
    b: Any,
    costs: Sequence[float],
    alpha: float,
) -> None:
    """Warn if a descent to W and b diverged or stopped short. `costs` begins with that of the random start.

    `cost` and `gradient` take W and b. These are (n,) and a number, or (n, K) and (K,).
    """
    if has_diverged(costs):
        course = f"from {costs[0]:.6g} to {costs[-1]:.6g} in {len(costs) - 1} steps of alpha = {alpha:g}"
        advice = "Standardize the features, take a smaller alpha, or use fit."
        warn(ConvergenceWarning(f"gradient descent diverged: the cost went {course}. {advice}"))
        return
    dW, db = gradient(W, b)
    is_stuck = costs[0] == costs[-1] > 0  # where a bounded loss is flat
    point, slope = np.r_[W, [b]], np.r_[dW, [db]]
    if is_stuck or is_unfinished(lambda at: cost(at[:-1], at[-1]), point, slope, _with_ones(X), X @ W):
        warn_of_early_stop()
