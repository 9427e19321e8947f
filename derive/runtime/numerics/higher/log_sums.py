"""The logarithm of a sum of terms in two variables, with its derivatives.

A result is the value, the gradient and the Hessian's upper triangle. The gradient is the mean of the terms'
log-derivatives, weighted by the terms, and the Hessian is the mean of the second ones plus a covariance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from derive.runtime.arrays import Matrix, Values

_SUMS_AT_ONCE = 512  # each has about a hundred terms, which should stay in cache


def log_of_sum(
    logs: Matrix, first: Sequence[Values], second: Sequence[Values], signs: Values = 1.0
) -> list[Values]:
    """Sum along the last axis, given the logarithm of each term's size, and its derivatives."""
    largest = logs.max(axis=-1, keepdims=True)
    terms = signs * np.exp(logs - largest)
    total = terms.sum(axis=-1, keepdims=True)
    shares = terms / total

    def mean(values: Values) -> Values:
        return (shares * values).sum(axis=-1)

    gradient = [mean(slope) for slope in first]
    a, b = (slope - centre[:, np.newaxis] for slope, centre in zip(first, gradient, strict=True))
    hessian = [mean(bend + product) for bend, product in zip(second, (a * a, a * b, b * b), strict=True)]
    return [(largest + np.log(total))[:, 0], *gradient, *hessian]


def by_method(
    a: Values, b: Values, *methods: tuple[Values, Callable[[Matrix, Matrix], Sequence[Values]]]
) -> tuple[Values, ...]:
    """Apply each method to columns of a and b, in the rows where its condition holds. Other rows get NaN."""
    shape = np.broadcast_shapes(np.shape(a), np.shape(b))
    a, b = (np.broadcast_to(values, shape).reshape(-1, 1) for values in (a, b))
    results = np.full((6, len(a)), np.nan)
    for applies, method in methods:
        rows = np.flatnonzero(np.broadcast_to(applies, shape))
        for start in range(0, len(rows), _SUMS_AT_ONCE):
            some = rows[start : start + _SUMS_AT_ONCE]
            results[:, some] = method(a[some], b[some])
    return tuple(results.reshape(6, *shape))
