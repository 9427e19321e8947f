"""Least squares: the normal equations in a well-conditioned frame, then iterative refinement."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import Block, Parts, Rows
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.row_loss import RowLoss
from derive.runtime.problem.standardize import EPSILON
from derive.runtime.solvers.convergence import Budget, Outcome
from derive.runtime.solvers.trust_region import cholesky_root, length, solve_by_root


def square_moments(loss: RowLoss, rows: Rows) -> tuple[float, float] | None:
    """Return the mean curvature and the mean floor of a quadratic loss, or None if a row's is no bowl."""

    def task(block: Block) -> Parts:
        target, curvature, floor = loss.squares(block)
        is_bowl = np.isfinite(target + curvature) & (curvature >= 0)
        return not is_bowl.all(), block.total(curvature), block.total(floor)

    faults, curvature, floor = rows.reduce(task)
    return None if faults or not curvature else (curvature / rows.total, floor / rows.total)


def square_weights(loss: RowLoss, block: Block) -> Any:
    """Return the weight of each row in the normal equations, up to a factor that all rows share."""
    curvature = loss.squares(block)[1]
    return block.weighted(curvature) if np.ndim(curvature) else block.weight


def solve_squares(problem: Problem, curvature: float, budget: Budget) -> Outcome | None:
    """Solve by the frame's Gram matrix, if it has a usable one. `curvature` is the mean over the rows."""
    frame = problem.frames[0]
    gram = frame.gram if len(frame.scale) else np.empty((0, 0))
    root = None if gram is None else cholesky_root(gram)
    if root is None or problem.l1:
        return None
    # Residuals in extended precision make the answer as good as the data allow. They cost too much on
    # large data, where the answer is still as good as that of a QR factorization.
    work = problem.rows.count * problem.size * (1 if frame.basis is None else problem.size / 100)
    precision = np.longdouble if work < 1e5 else np.float64
    theta, previous = np.zeros(problem.size), np.inf
    magnification = ((1 + (frame.centre / frame.scale) ** 2) / root.diagonal() ** 2).max(initial=1.0)
    magnification = magnification if frame.basis is None else np.inf
    for _ in range(10):
        point = problem.evaluate(theta)
        if not point.finite:
            raise ValueError("y or the offset is too large to square: rescale it")
        step = -point.gradient.astype(float) / curvature
        step[problem.penalized] = solve_by_root(root, step[problem.penalized])
        theta, size = theta.astype(precision) + step, length(step)
        value = max(float(point.value + point.gradient @ step / 2), 0.0)
        if previous == np.inf and magnification * point.value <= 500 * value:
            break  # rounding has cost no more than the last two or three digits
        if size * size <= np.finfo(precision).eps * length(theta) * previous < np.inf or previous < 2 * size:
            break
        previous = size
    budget.record(value)
    return Outcome(theta, value)


def is_exact_fit(problem: Problem, outcome: Outcome, curvature: float) -> bool:
    """Tell whether all that is left of J is the rounding of the terms that make up each row."""
    frame = problem.frames[0]
    intercept, coef = frame.on_columns(outcome.theta)
    terms = length(outcome.theta) + abs(intercept) + np.abs(coef) @ frame.spread
    return outcome.value <= curvature * (EPSILON * terms) ** 2 / 2


def whole_loss_of_squares(problem: Problem, theta: Vector) -> tuple[float, float]:
    """Return the whole loss where J is at its floor, and how fast it rises with J. X is not read."""
    loss, others = problem.loss, theta[problem.spans[0].stop :]

    def task(block: Block) -> Parts:
        target, curvature, _ = loss.squares(block)
        terms = loss(2, block, [target, *others])
        return block.total(terms[0]), block.total(terms[2 + len(others)]), block.total(curvature)

    floor, bend, curvature = problem.rows.reduce(task)
    return floor / problem.rows.total, bend / curvature
