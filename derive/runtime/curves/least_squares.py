"""Nonlinear least squares on all the rows: Levenberg-Marquardt steps from a triangular factor (Moré, 1978).

A poor step is first mended by solving again for the linear coefficients, which follows a curved valley as
variable projection does. Where large residuals slow the last steps, they become Newton's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.curves.problem import SQUARABLE, CurveProblem
from derive.runtime.curves.projection import LONGEST_LINKED_STEP
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.jets import Jet
from derive.runtime.numerics.linalg import EPSILON, cholesky_factor, cholesky_solve, norm
from derive.runtime.solvers.newton.stopping import CONTRACTION_MARGIN
from derive.runtime.solvers.outcome import Budget, Failure, Outcome

SIZING_ROWS = 16384  # enough to show the size of each slope
COSTLY_PASS_ROWS = 100_000  # from here, a pass that would only confirm the optimum is worth saving
GRAM_ACCURACY = 1e-6  # with a smaller squared pivot, a Gram matrix loses too much, and QR takes its place
NULL_SINGULAR_VALUE = 1e-13  # of a Jacobian with unit columns; no step is taken along such a direction
CURVE_ROUNDING = 4 * EPSILON  # of a row's residual, relative to the terms that make it up
# The damping, relative to the largest curvature met: its least value but 0, its factors, and its limit.
LEAST_MARQUARDT_DAMPING, DAMPING_RELAXING, DAMPING_TIGHTENING, MOST_DAMPING = 1e-18, 5.0, 4.0, 1e12
FIRST_DAMPING = 1e-3  # taken where an undamped step has failed, or the start is far from any minimum
GOOD_GAIN, POOR_GAIN = 0.75, 0.25  # of the decrease that was predicted
NEAR_MINIMUM = 0.1  # the relative offset below which a step is tried undamped, and may be Newton's
SLOW_GAUSS_NEWTON = 0.05  # the ratio of successive offsets above which Newton's step is worth its Hessian
ACCEPTABLE_OFFSET = 1e-6  # where rounding stops the descent, a relative offset below this is a minimum,
STALLED_ROUNDINGS = 30  # and so is one of this many roundings, since a kernel may lose a digit of its own


@dataclass(frozen=True, eq=False)
class _Factored:
    """A point, with the triangular factor of its scaled Jacobian and residuals, as means over the rows."""

    theta: Vector
    factor: Matrix
    projected: Vector  # the residuals' coordinates in the Jacobian's span
    size: Values  # the root mean square residual; infinite if the curve or a slope is not finite
    rounding: float  # of `size`

    @cached_property
    def decomposed(self) -> tuple[Vector, Matrix]:
        """The residuals along the directions that matter, and the steps that remove 1 of each."""
        norms = np.linalg.norm(self.factor, axis=0)
        norms[norms == 0] = 1.0
        left, singular, right = np.linalg.svd(self.factor / norms)
        kept = singular > NULL_SINGULAR_VALUE
        return (self.projected @ left)[kept], right[kept].T / singular[kept] / norms[:, None]

    @property
    def offset(self) -> float:
        """How much of the residuals a Gauss-Newton step would remove (Bates and Watts, 1981)."""
        return norm(self.decomposed[0])


def _scaled_factor(columns: Matrix, sizes: Vector) -> Matrix:
    """Return the triangular factor of some columns, laid out as rows, each divided by its size."""
    if not ((sizes < SQUARABLE) & (sizes > 1 / SQUARABLE)).all():
        columns, sizes = columns / sizes[:, None], np.ones(len(sizes))
    gram = np.zeros((len(columns), len(columns)))
    for j, column in enumerate(columns):  # for so few columns, this takes half the time of one product
        gram[j, j:] = gram[j:, j] = np.dot(columns[j:], column)
    factor = cholesky_factor(gram, margin=GRAM_ACCURACY)
    return (np.linalg.qr(columns.T, mode="r") if factor is None else factor) / sizes


class LevenbergMarquardt:
    """One descent. Steps are in units of `sizes`, in which no slope of the curve is far from 1."""

    def __init__(self, problem: CurveProblem, budget: Budget) -> None:
        self.problem, self.budget = problem, budget
        self.linear, self.linked = np.zeros((2, problem.size), bool)
        for variable, span in problem.placed():
            self.linked[span] = variable.is_linked
            self.linear[span] = (
                variable.parameter.name in problem.curve.curve.linear and not variable.is_linked
            )

    def run(self, theta: Vector) -> Outcome:
        """Minimize the mean of J, less its floor, over the curve's coordinates."""
        self.sizes = self.problem.on_sample(SIZING_ROWS, lambda sample: sample.column_sizes(theta))
        point = self._evaluate(theta)
        if point.size == np.inf:
            return Outcome(theta, np.inf, Failure.STALLED)
        if not self.problem.size:
            return self._outcome(point, None)
        self.widths, offsets = np.zeros(self.problem.size), [np.inf]
        self.damping = 0.0 if point.offset < NEAR_MINIMUM * point.size else FIRST_DAMPING
        while not self._is_accurate(point, offsets):
            if self.budget.spent:
                return self._outcome(point, Failure.BUDGET)
            offset = point.offset
            is_slow = SLOW_GAUSS_NEWTON * offsets[-1] < offset < NEAR_MINIMUM * point.size
            after = (self._newton_step(point) if is_slow else None) or self._damped_step(point)
            if after is None:
                is_minimum = offset < ACCEPTABLE_OFFSET * point.size + STALLED_ROUNDINGS * point.rounding
                return self._outcome(point, None if is_minimum else Failure.STALLED)
            point, offsets = after, [*offsets[-1:], offset]
            self.budget.record(point.size**2 / 2)
        residuals, steps = point.decomposed  # the last step is too short to need another pass
        if not self.budget.history:
            self.budget.record(point.size**2 / 2)
        return self._outcome(replace(point, theta=self._moved(point.theta, steps @ residuals)), None)

    def _is_accurate(self, point: _Factored, offsets: list[float]) -> bool:
        """Tell whether one more step ends within the tolerance, given the two offsets before this one.

        Where a pass is costly, that step is trusted to shrink the offset as the slower of the last two did.
        """
        offset, limit = point.offset, self.budget.tol * point.size + point.rounding
        if offset <= limit:
            return True
        is_near = offsets[0] < NEAR_MINIMUM * point.size and offset < ACCEPTABLE_OFFSET * point.size
        if self.problem.joint.rows.count < COSTLY_PASS_ROWS or self.damping or not is_near:
            return False
        contraction = max(offsets[1] / offsets[0], offset / offsets[1])
        return CONTRACTION_MARGIN * contraction * offset <= limit

    def _outcome(self, point: _Factored, failure: Failure | None) -> Outcome:
        return Outcome(point.theta, point.size**2 / 2, failure)

    def _moved(self, theta: Vector, step: Vector) -> Vector:
        return np.concatenate([theta[: len(step)] + step / self.sizes, theta[len(step) :]])

    def _evaluate(self, theta: Vector) -> _Factored:
        problem, count, sizes = self.problem, self.problem.size, np.append(self.sizes, 1.0)

        def task(block: Block) -> Parts:
            eta, columns = problem.tangent(theta, block, spare=1)
            target, curvature, _ = problem.parabolas(block)
            np.subtract(target, problem.curve.inside(eta), out=columns[count])
            if block.weight is None and not np.ndim(curvature):  # one weight can wait for the factor
                root = np.sqrt(curvature)
                return [root * _scaled_factor(columns, sizes)], curvature * np.dot(eta, eta)
            weight = block.weighted(curvature)
            columns *= np.sqrt(weight)
            return [_scaled_factor(columns, sizes)], np.dot(weight, eta**2)

        factors, squares = problem.joint.rows.reduce(task)
        factor: Any = np.vstack(factors) / np.sqrt(problem.joint.rows.total)
        if len(factors) > 1 or len(factor) <= count:  # else it is square and triangular already
            factor = np.linalg.qr(np.vstack([factor, np.zeros((count + 1, count + 1))]), mode="r")
        size = np.linalg.norm(factor[:, count]) if np.isfinite(factor).all() else np.inf
        terms = np.linalg.norm(factor[:, :count], axis=0) * np.abs(theta[:count]) * self.sizes
        rounding = CURVE_ROUNDING * (np.sqrt(squares / problem.joint.rows.total) + norm(terms))
        return _Factored(theta, factor[:count, :count], factor[:count, count], size, rounding)

    def _is_better(self, trial: _Factored, point: _Factored) -> bool:
        """Tell whether a trial is lower; or, where rounding hides that, nearer to a stationary point."""
        if abs(trial.size - point.size) > point.rounding:
            return trial.size < point.size
        return trial.offset < GOOD_GAIN * point.offset

    def _damped_step(self, point: _Factored) -> _Factored | None:
        """Return a better point, raising the damping until there is one; or None."""
        self.widths = np.maximum(self.widths, np.linalg.norm(point.factor, axis=0))
        while self.damping < MOST_DAMPING:
            step = self._solve_damped(point)
            step /= np.abs(step / self.sizes / LONGEST_LINKED_STEP)[self.linked].max(initial=1.0)
            change = point.factor @ step
            predicted = change @ (2 * point.projected - change)
            trial = self._evaluate(self._moved(point.theta, step))
            if self.linear.any() and point.size**2 - trial.size**2 < GOOD_GAIN * predicted:
                trial = self._reprojected(trial)
            gain = point.size**2 - trial.size**2
            if self._is_better(trial, point):
                if gain > GOOD_GAIN * predicted:
                    self.damping = (
                        self.damping / DAMPING_RELAXING if self.damping > LEAST_MARQUARDT_DAMPING else 0.0
                    )
                elif point.size * point.rounding < gain < POOR_GAIN * predicted:
                    self.damping *= 2
                return trial
            self.damping = self.damping * DAMPING_TIGHTENING or FIRST_DAMPING
        return None

    def _solve_damped(self, point: _Factored) -> Vector:
        if not self.damping:
            residuals, steps = point.decomposed
            return steps @ residuals
        widths = np.where(self.widths > 0, self.widths, 1.0)
        penalty = np.diag(np.where(self.linear, 0.0, np.sqrt(self.damping)))
        stacked = np.vstack([point.factor / widths, penalty])
        target = np.append(point.projected, np.zeros(len(widths)))
        return np.linalg.lstsq(stacked, target, rcond=NULL_SINGULAR_VALUE)[0] / widths

    def _reprojected(self, trial: _Factored) -> _Factored:
        """Return the trial with its linear coefficients solved for again."""
        if trial.size == np.inf:
            return trial
        columns, step = trial.factor[:, self.linear], np.zeros(len(self.linear))
        norms = np.linalg.norm(columns, axis=0)
        norms[norms == 0] = 1.0
        step[self.linear] = np.linalg.lstsq(columns / norms, trial.projected, rcond=None)[0] / norms
        return min(trial, self._evaluate(self._moved(trial.theta, step)), key=lambda point: point.size)

    def _newton_step(self, point: _Factored) -> _Factored | None:
        """Return the point after a step with the exact Hessian, if that is positive and the step succeeds."""
        residuals, steps = point.decomposed
        scaled = steps / self.sizes[:, None]
        bending = self.problem.bending(point.theta, self._square_slopes)
        factor = cholesky_factor(np.eye(len(residuals)) + scaled.T @ bending @ scaled)
        if factor is None:
            return None
        trial = self._evaluate(self._moved(point.theta, steps @ cholesky_solve(factor, residuals)))
        return trial if self._is_better(trial, point) else None

    def _square_slopes(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        target, curvature, _ = self.problem.parabolas(block)
        return Jet(0.0, [curvature * (values[0] - target)])
