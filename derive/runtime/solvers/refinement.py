"""Iterative refinement of least squares, with residuals in doubles or in double-double arithmetic.

In the second, the coefficients are kept in the user's units and meet X as it was given. The basis only
supplies corrections, so the rounding of its shift and whitening does not limit the accuracy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Values, Vector, is_sparse
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.numerics.compensated import DoubleDouble, SlicedMatrix, two_product, two_sum
from derive.runtime.numerics.linalg import EPSILON, norm
from derive.runtime.problem.objective import Problem

MOST_REFINEMENTS = 10
LEAST_SHRINKAGE = 2  # a correction that is not this much smaller than the last is rounding


class Refined(NamedTuple):
    """The minimum of a sum of squares."""

    theta: Vector
    value: float
    line: tuple[float, Vector] | None = None  # the intercept and coefficients, if theta cannot hold them


def refine_in_doubles(squares: Problem, correction: Callable[[Vector], Vector], theta: Vector) -> Refined:
    """Refine theta at the cost of an ordinary pass for each step. `correction` gives a gradient's step."""
    last_size = norm(theta)
    for _ in range(MOST_REFINEMENTS):
        point = squares.evaluate(theta)
        step = correction(point.gradient)
        theta = theta + step
        size = norm(step)
        if size * size <= EPSILON * norm(theta) * last_size or last_size < LEAST_SHRINKAGE * size:
            break
        last_size = size
    return Refined(theta, max(float(point.value + point.gradient @ step / 2), 0.0))


def refine_in_double_double(
    squares: Problem,
    parabolas: Callable[[Block], Sequence[Values]],
    correction: Callable[[Vector], Vector],
    theta: Vector,
) -> Refined:
    """Refine theta. `parabolas` gives each row's target and curvature, and `correction` a gradient's step."""
    basis = squares.eta.basis
    l2 = squares.eta.penalty.ridges
    total = squares.rows.total
    high = np.hstack(basis.on_columns(theta))
    last_size = norm(theta)
    low = np.zeros_like(high)
    for _ in range(MOST_REFINEMENTS):
        summed, parts = squares.rows.reduce(partial(_exact_sums, squares, parabolas, (high, low)))
        slopes = np.array([math.fsum(column) for column in np.transpose(parts).tolist()]) / total
        slopes[1:] += l2 * high[1:]
        gradient = basis.columns_by_theta(slopes)
        step = correction(gradient)
        value = summed / total + (l2 * high[1:]) @ high[1:] / 2 + gradient @ step / 2
        change = np.hstack(basis.on_columns(step))
        size = norm(step)
        theta = theta + step
        high, low = two_sum(high, low + change)
        next_is_rounding = (np.abs(change) * size <= EPSILON * np.abs(high) * last_size).all()
        if next_is_rounding or last_size < LEAST_SHRINKAGE * size:
            break
        last_size = size
    return Refined(theta, max(float(value), 0.0), (high[0], high[1:]))


def _exact_sums(
    squares: Problem, parabolas: Callable[[Block], Sequence[Values]], line: DoubleDouble, block: Block
) -> Parts:
    """Return a block's sum of squares, and the two parts of its gradient in the intercept and each column."""
    X = block.designs[0]
    target, curvature, *_ = parabolas(block)
    matrix = SlicedMatrix(np.column_stack([np.ones(block.count), X.toarray() if is_sparse(X) else X]))
    error, low = matrix.times(*line)
    for known in (squares.eta.with_offsets(block, 0.0), -target):
        error, lost = two_sum(error, known)
        low = low + lost
    error, low = two_sum(error, low)
    weight = block.weighted(curvature)
    slope, lost = two_product(weight, error)
    return slope @ error / 2, list(matrix.transposed_times(slope, lost + weight * low))
