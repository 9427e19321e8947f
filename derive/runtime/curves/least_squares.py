"""Nonlinear least squares on all the rows: Levenberg-Marquardt steps from a triangular factor (Moré, 1978).

A poor step is first mended by solving again for the linear coefficients, which follows a curved valley as
variable projection does. Where large residuals slow the last steps, they become Newton's.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import lapack

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.curves.diagnosis import WEAK_DIRECTION
from derive.runtime.curves.factor import NULL_SINGULAR_VALUE, FactoredOutcome, TangentFactor
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.curves.projection import LONGEST_LINKED_STEP
from derive.runtime.numerics.linalg import cholesky_factor, cholesky_solve
from derive.runtime.solvers.least_squares import square_terms
from derive.runtime.solvers.outcome import Budget, Failure, Outcome

# The damping, relative to the largest curvature met: its least value but 0, its factors, and its limit.
LEAST_MARQUARDT_DAMPING, DAMPING_RELAXING, DAMPING_TIGHTENING, MOST_DAMPING = 1e-18, 5.0, 4.0, 1e12
FIRST_DAMPING = 1e-3  # taken where an undamped step has failed, or the start is far from any minimum
GOOD_GAIN, POOR_GAIN = 0.75, 0.25  # of the decrease that was predicted
NEAR_MINIMUM = 0.1  # the relative offset below which a step is tried undamped, and may be Newton's
SLOW_GAUSS_NEWTON = 0.03  # the ratio of successive offsets above which Newton's step is worth its Hessian
ACCEPTABLE_OFFSET = 1e-6  # where rounding stops the descent, a relative offset below this is a minimum,
STALLED_ROUNDINGS = 30  # and so is one of this many roundings, since a kernel may lose a digit of its own
# A step is futile if no longer one would do, and it gains less than the first share of the objective and the
# second of what the tangent promises. So many of them, along a weak direction, show a plateau with no end.
FUTILE_GAIN, FUTILE_SHARE, FUTILE_STEPS = 1e-6, 1e-3, 2


class LevenbergMarquardt:
    """One descent."""

    def __init__(self, problem: CurveProblem, budget: Budget) -> None:
        self.problem = problem
        self.budget = budget
        self.terms = partial(square_terms, problem.family.loss)
        self.widths = np.zeros(problem.size)  # the largest size yet of each slope
        self.damping = 0.0
        self.bending: Matrix | None = None  # that of the last step, if it was Newton's

    def run(self, theta: Vector) -> Outcome:
        """Minimize the mean of J, less its floor, over the curve's coordinates."""
        point = TangentFactor(self.problem, theta)
        last_offset = np.inf
        if point.size == np.inf:
            return Outcome(theta, np.inf, Failure.STALLED)
        if not self.problem.size:
            return _outcome(point, None)
        if not point.offset < NEAR_MINIMUM * point.size:
            self.damping = FIRST_DAMPING
        futile_steps = 0
        while (offset := point.offset) > self.budget.tol * point.size + point.rounding:
            if futile_steps == FUTILE_STEPS:
                return _outcome(point, Failure.DIVERGENT)
            if self.budget.spent:
                return _outcome(point, Failure.BUDGET)
            if SLOW_GAUSS_NEWTON * last_offset < offset < NEAR_MINIMUM * point.size:
                self.bending = self.problem.bending(point.theta, self.terms)
            relaxed = self.damping / DAMPING_RELAXING
            after = self._advance(point)
            if after is None:
                is_minimum = offset < ACCEPTABLE_OFFSET * point.size + STALLED_ROUNDINGS * point.rounding
                return _outcome(point, None if is_minimum else Failure.STALLED)
            if not _is_slight(after, point):
                futile_steps = 0
            elif self.damping > relaxed or not self.damping:  # else the next step will be longer
                futile_steps += 1
            point, last_offset = after, offset
            self.budget.record(point.size**2 / 2)
        if not self.budget.history:
            self.budget.record(point.size**2 / 2)
        last = self._newton_step(point)  # too short to need another pass
        theta = _moved(point.theta, point.step if last is None else last)
        return FactoredOutcome(theta, point.size**2 / 2, factor=point)

    def _after(self, point: TangentFactor, step: Vector) -> TangentFactor:
        return TangentFactor(self.problem, _moved(point.theta, step))

    def _damped_step(self, point: TangentFactor) -> TangentFactor | None:
        """Return a better point, raising the damping until there is one; or None."""
        self.widths = np.maximum(self.widths, point.slope_sizes)
        self.bending = None
        while self.damping < MOST_DAMPING:
            step = self._solve_damped(point) if self.damping else point.step
            step /= self._overreach(step)
            change = point.triangle @ step
            predicted = change @ (2 * point.projected - change)
            trial = self._after(point, step)
            is_poor = point.size**2 - trial.size**2 < GOOD_GAIN * predicted
            if is_poor and predicted > point.size * point.rounding:
                trial = self._reprojected(trial)
            gain = point.size**2 - trial.size**2
            if _is_better(trial, point):
                if gain > GOOD_GAIN * predicted:
                    self.damping = (
                        self.damping / DAMPING_RELAXING if self.damping > LEAST_MARQUARDT_DAMPING else 0.0
                    )
                elif point.size * point.rounding < gain < POOR_GAIN * predicted:
                    self.damping *= 2
                return trial
            self.damping = self.damping * DAMPING_TIGHTENING or FIRST_DAMPING
        return None

    def _overreach(self, step: Vector) -> float:
        """Return the factor, at least 1, by which a step is too long on a log or a logit scale."""
        return max(1.0, *np.abs(step) * self.problem.is_linked / LONGEST_LINKED_STEP)

    def _solve_damped(self, point: TangentFactor) -> Vector:
        stacked = np.vstack([point.triangle, np.diag(np.sqrt(self.damping) * self.widths)])
        stacked[len(self.widths) :, self.problem.is_linear] = 0.0
        return _least_squares(stacked, self.widths, point.projected)

    def _reprojected(self, trial: TangentFactor) -> TangentFactor:
        """Return the trial with its linear coefficients solved for again."""
        linear = self.problem.is_linear
        step = np.zeros(self.problem.size)
        if trial.size == np.inf or not linear.any():
            return trial
        step[linear] = _least_squares(trial.triangle[:, linear], trial.slope_sizes[linear], trial.projected)
        return min(trial, self._after(trial, step), key=lambda point: point.size)

    def _newton_step(self, point: TangentFactor) -> Vector | None:
        """Return the step that allows for the curve's bending, if that is known and leaves a minimum."""
        if self.bending is None:
            return None
        residuals, steps, _ = point.decomposed
        factor = cholesky_factor(np.eye(len(residuals)) + steps.T @ self.bending @ steps)
        return None if factor is None else steps @ cholesky_solve(factor, residuals)

    def _advance(self, point: TangentFactor) -> TangentFactor | None:
        """Return a better point, by Newton's step if that succeeds and else by a damped one; or None."""
        step = self._newton_step(point)
        if step is not None and _is_better(trial := self._after(point, step), point):
            return trial
        return self._damped_step(point)


def _outcome(point: TangentFactor, failure: Failure | None) -> Outcome:
    return FactoredOutcome(point.theta, point.size**2 / 2, failure, factor=point)


def _moved(theta: Vector, step: Vector) -> Vector:
    return np.concatenate([theta[: len(step)] + step, theta[len(step) :]])


def _is_better(trial: TangentFactor, point: TangentFactor) -> bool:
    """Tell whether a trial is lower; or, where rounding hides that, nearer to a stationary point."""
    if trial.size == np.inf or abs(trial.size - point.size) > point.rounding:
        return trial.size < point.size
    return trial.offset < GOOD_GAIN * point.offset


def _is_slight(after: TangentFactor, point: TangentFactor) -> bool:
    """Tell whether a step has gained next to nothing along a weak direction, and left it weaker still."""
    least = min(FUTILE_GAIN * point.size**2, FUTILE_SHARE * point.offset**2)
    return point.size**2 - after.size**2 < least and after.weakest < min(point.weakest, WEAK_DIRECTION)


def _least_squares(matrix: Matrix, sizes: Vector, target: Vector) -> Vector:
    """Return the shortest solution in units of the columns' sizes. Rows beyond the target's aim at 0."""
    sizes = sizes + (sizes == 0)
    padded = np.zeros(len(matrix))
    padded[: len(target)] = target
    return lapack.dgelss(matrix / sizes, padded, NULL_SINGULAR_VALUE)[1][: len(sizes)] / sizes
