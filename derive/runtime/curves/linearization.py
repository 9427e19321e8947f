"""A curve under a loss with kinks: the family's own solver, applied to the curve's tangent again and again.

This is the prox-linear method (Burke and Ferris, 1995; Lewis and Wright, 2016). Each step keeps the kinks
exact, so a minimum at which as many rows lie on kinks as there are coefficients is reached quadratically.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.fitting.solvers import Solver, first_accepting
from derive.runtime.numerics.linalg import EPSILON, norm
from derive.runtime.numerics.quantiles import typical_residual
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.variables import Line
from derive.runtime.solvers.outcome import Budget, Failure, Outcome

# The weight of the proximal term, relative to the loss's mean slope over the typical residual: its value
# once a step has failed, its factor, the value below which it is dropped, and its limit.
FIRST_PROXIMITY, PROXIMITY_FACTOR, LEAST_PROXIMITY, MOST_PROXIMITY = 1e-3, 4.0, 1e-9, 1e9
ACCEPTED_GAIN, TRUSTED_GAIN, DOUBTED_GAIN = 1e-3, 0.75, 0.4  # of the decrease that the tangent predicts
TANGENT_ROUNDING = 16 * EPSILON  # of the objective, relative to the terms that make it up


class RepeatedLinearization:
    """One descent, over the curve's coefficients and the family's parameters together."""

    def __init__(self, problem: CurveProblem, solvers: Sequence[Solver], budget: Budget) -> None:
        self.problem = problem
        self.solvers = solvers
        self.budget = budget

    def run(self, theta: Vector) -> Outcome:
        """Minimize from a point at which the loss is finite."""
        value = self._value(theta)
        proximity = 0.0
        while not self.budget.spent:
            trial, size, noise = self._solve_tangent(theta, proximity)
            predicted, gain = value - trial.value, value - self._value(trial.theta)
            if abs(predicted) <= noise or (size <= self.budget.tol and gain >= -noise):
                self.budget.record(value)
                return Outcome(trial.theta if gain >= -noise else theta, value, trial.failure)
            if gain > ACCEPTED_GAIN * abs(predicted):
                theta = trial.theta
                value = value - gain
                self.budget.record(value)
                if trial.failure in (Failure.UNBOUNDED, Failure.DIVERGENT):
                    return Outcome(theta, value, trial.failure)
            if gain > TRUSTED_GAIN * abs(predicted):
                proximity = proximity / PROXIMITY_FACTOR if proximity > LEAST_PROXIMITY else 0.0
            elif not gain > DOUBTED_GAIN * abs(predicted):
                proximity = (
                    proximity * (PROXIMITY_FACTOR / 2 if gain > 0 else PROXIMITY_FACTOR) or FIRST_PROXIMITY
                )
            if proximity > MOST_PROXIMITY:
                return Outcome(theta, value, trial.failure or Failure.STALLED)
        return Outcome(theta, value, Failure.BUDGET)

    def _value(self, theta: Vector) -> float:
        joint = self.problem.joint
        value = joint.mean(theta, lambda block, values: [joint.terms(0, block, values).value])[0]
        value += joint.penalty(theta)
        return value if np.isfinite(value) else np.inf

    def _solve_tangent(self, theta: Vector, proximity: float) -> tuple[Outcome, float, float]:
        """Return the minimum on the tangent, the step's size in residuals, and the value's rounding."""
        problem = self.problem
        family = self.problem.family
        count = self.problem.size
        block = problem.rows.take(slice(None))
        eta, jacobian = problem.tangent(theta, block)
        if not np.isfinite(jacobian).all():
            return Outcome(theta, self._value(theta), Failure.STALLED), 0.0, 0.0
        sizes = np.abs(jacobian).max(axis=1)
        sizes[sizes == 0] = 1.0
        spread = typical_residual(block.y - eta, block.y, block.weight) or 1.0
        held = problem.holding_curve(theta).evaluate(theta[count:], 2)
        slope = held.slope_sizes[0]
        reach = spread / np.sqrt(proximity) if proximity else np.inf
        centre, penalty = self._tangent_penalty(theta, sizes, proximity * slope / spread, reach)
        here = (theta[:count] - centre) * sizes
        design = jacobian.T / sizes
        tangent = problem.linearized(problem.tangent_rows(eta, design, -design @ here), penalty)
        prepared = first_accepting(self.solvers, tangent)[1]
        start = [Line(0.0, here), *family.coefficients(theta[count:])[1:]]
        solution = prepared.solve(self.budget.inner(), start)
        (_, there), *others = solution.problem.coefficients(solution.theta)
        moved = np.r_[centre + there / sizes, family.coordinates([Line(0.0, np.empty(0)), *others])]
        noise = TANGENT_ROUNDING * (held.loss_size + slope * held.eta_size)
        value = solution.mean_loss() + problem.joint.penalty(moved)
        return Outcome(moved, value, solution.outcome.failure), norm(there - here) / spread, noise

    def _tangent_penalty(
        self, theta: Vector, sizes: Vector, proximal: float, reach: float
    ) -> tuple[Vector, Penalty]:
        """Return a centre for each of the curve's coordinates, and a penalty on `sizes` times its distance.

        The penalty has the slope of the user's at theta, and keeps the step short. A parabola does both,
        with a curvature raised by `proximal`. But an l1 term needs its centre at 0, where its kink lies, so
        there the step is held within `reach`.
        """
        whole = self.problem.joint.penalty
        own = slice(self.problem.size)
        position = theta[own]
        rates = whole.l1_rates[own]
        slopes = whole.gradient(theta)[own]
        secants = np.abs(np.divide(slopes, position, np.zeros_like(slopes), where=position != 0))
        exact = whole.add_curvature(theta, np.zeros(len(theta)))[own]
        has_kink = rates > 0
        curvatures = np.where(has_kink, secants, np.where(exact > 0, exact, secants) + proximal * sizes**2)
        centre = position - np.divide(slopes, curvatures, np.zeros_like(slopes), where=curvatures > 0)
        centre[has_kink] = 0.0
        room = np.where(has_kink, reach / sizes, np.inf)
        low = (np.maximum(whole.low[own], position - room) - centre) * sizes
        high = (np.minimum(whole.high[own], position + room) - centre) * sizes
        return centre, Penalty(rates / sizes, curvatures / sizes**2, low=low, high=high)
