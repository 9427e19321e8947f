"""Minimizing a kinked loss through a sequence of convex models that keep its kinks exact."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.numerics.linalg import EPSILON, norm
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.solvers.newton.line_search import diverges
from derive.runtime.solvers.newton.method import Newton
from derive.runtime.solvers.newton.stopping import STAGNANT_STEPS, VALUE_NOISE
from derive.runtime.solvers.newton.units import PREDICTOR_ROUNDING
from derive.runtime.solvers.nonsmooth.breakpoints import (
    Breakpoints,
    breakpoint_distances,
    breakpoint_unit,
    rests_on_moving_breakpoint,
)
from derive.runtime.solvers.nonsmooth.hinges import Hinges, split_at_kinks
from derive.runtime.solvers.nonsmooth.interior_point import FAR_HINGE
from derive.runtime.solvers.nonsmooth.preprocessing import minimize_hinges
from derive.runtime.solvers.outcome import Budget, Failure, Outcome

# Lengths here are in typical distances from a kink, and decreases in what the model gains over one of them.
FIRST_PROXIMAL_WEIGHT, PROXIMAL_DECAY, LEAST_PROXIMAL_WEIGHT = 0.01, 10, 1e-14
INFINITELY_FAR = 1e12  # a damped model whose minimum lies this far off has followed the loss to infinity
FADING_MODEL_DECREASE, STEADY_STEP = 1e-7, 1e-4  # a gain that fades while steps do not suggests divergence
STAGNANT_MODEL_DECREASE = 1e-12
LONG_STEP = 0.3  # after a longer one, the typical distance is measured again
RESCALED = 1e-3  # a model is solved again if that distance shrank so much, or the step neared FAR_HINGE
EXACT_FIT_ROUNDING = 100 * EPSILON  # the mean distance from a kink, relative to eta, if every row is on one
SUFFICIENT_DECREASE, MOST_STEP_HALVINGS = 1e-4, 30  # of Armijo's rule


class SequentialHinges:
    """A proximal Newton method whose nonsmooth part is the kinks, in turn with Newton's for other variables.

    One iteration solves a convex piecewise-linear loss. Any other takes a few, as Newton's method would.
    Where a model has no minimum, though the loss may, a proximal term keeps the step short.
    """

    point: Point

    def __init__(self, problem: Problem, breakpoints: Breakpoints, budget: Budget) -> None:
        self.problem = problem
        self.budget = budget
        self.unit = breakpoints.unit
        self.solved: Hinges | None = None  # the model whose minimum the point is
        self.proximal_weight, self.stagnant_steps = 0.0, 0

    def run(self, theta: Vector) -> Outcome:
        """Minimize from a starting point."""
        self.point = self.problem.evaluate(self.problem.penalty.clipped(theta))
        self.farthest = INFINITELY_FAR * (self.unit + norm(self._eta_coordinates))
        while True:
            hinges = split_at_kinks(self.problem, self.point.theta, self.unit)
            if self.solved is not None and hinges.is_like(self.solved):
                return self._outcome(self.caveat)
            if self.budget.spent:
                return self._outcome(Failure.BUDGET)
            outcome = self._iterate(hinges)
            if outcome is not None:
                return outcome

    @property
    def _eta_coordinates(self) -> Vector:
        return self.point.theta[self.problem.spans[0]]

    @property
    def caveat(self) -> Failure | None:
        """Taking turns can stop short on a kink that moves. One that no row rests on does no harm."""
        is_caught = rests_on_moving_breakpoint(self.problem, self.point.theta, self.unit)
        return Failure.MOVING_KINK if is_caught else None

    def _outcome(self, failure: Failure | None, drift: Vector | None = None) -> Outcome:
        return Outcome(self.point.theta, self.point.value, failure, drift)

    def _iterate(self, hinges: Hinges) -> Outcome | None:
        """Make one iteration, and return the outcome if it is the last."""
        x = self._eta_coordinates
        slope = hinges.size.sum() + norm(hinges.linear)
        if self.proximal_weight:
            hinges = hinges.with_proximal_term(x, self.proximal_weight * slope / self.unit)
        found = minimize_hinges(hinges, x, is_near=bool(self.budget.history))
        if found is None:
            return self._damp()
        if self.proximal_weight and norm(found) > self.farthest:
            return self._outcome(Failure.DIVERGENT)
        decrease = -hinges.rise(x, found)
        size = norm(found - x) / self.unit
        outcome = self._move_eta(hinges, found, decrease, slope) or self._move_others(found)
        if outcome is not None:
            return outcome
        self.budget.record(self.point.value)
        is_stagnant = decrease <= STAGNANT_MODEL_DECREASE * slope * self.unit
        self.stagnant_steps = self.stagnant_steps + 1 if is_stagnant else 0
        is_accurate = size <= self.budget.tol + PREDICTOR_ROUNDING * norm(x) / self.unit
        is_done = len(self.budget.history) > 1 and (is_accurate or self.stagnant_steps >= STAGNANT_STEPS)
        return self._outcome(self.caveat) if is_done else None

    def _damp(self) -> Outcome | None:
        if self.proximal_weight:
            return self._outcome(Failure.STALLED)
        self.proximal_weight = FIRST_PROXIMAL_WEIGHT
        return None

    def _move_eta(self, hinges: Hinges, found: Vector, decrease: float, slope: float) -> Outcome | None:
        """Move towards the model's minimum. Return an outcome if that fails."""
        x = self._eta_coordinates
        others = self.point.theta[self.problem.others]
        unit = self.unit
        size = norm(found - x) / unit
        noise = VALUE_NOISE * (abs(self.point.value) + slope * (unit + norm(x)))
        if hinges.is_curved and decrease <= FADING_MODEL_DECREASE * slope * unit and size > STEADY_STEP:
            drift = np.r_[hinges.unopposed(found - x), np.zeros_like(others)]
            is_steady = norm(drift) > STEADY_STEP * unit
            if is_steady and diverges(self.problem, self.point, drift, decrease + noise, noise):
                return self._outcome(Failure.DIVERGENT, drift / unit)
        goal = np.r_[found, others]
        after = _backtrack(self.problem, self.point, goal, decrease, noise)
        if after is None:
            return self._outcome(Failure.STALLED)
        self.point = after
        self.solved = hinges if after.theta is goal else None
        is_spent = self.proximal_weight <= LEAST_PROXIMAL_WEIGHT
        self.proximal_weight = 0.0 if is_spent else self.proximal_weight / PROXIMAL_DECAY
        if size > LONG_STEP:
            self.unit = breakpoint_unit(self.problem, after.theta)
            if not (self.unit > RESCALED * unit and size < RESCALED * FAR_HINGE):
                self.solved = None  # a start that was very far off spoils the answer
        return None

    def _move_others(self, found: Vector) -> Outcome | None:
        """Minimize over the other variables, with eta held. Return an outcome if that fails."""
        problem = self.problem
        theta = self.point.theta
        if not problem.has_others:
            return None
        if np.abs(breakpoint_distances(problem, theta)[1]).mean() <= EXACT_FIT_ROUNDING * norm(found):
            return self._outcome(Failure.UNBOUNDED)
        newton = Newton(problem.holding_eta(theta), self.budget.inner())
        rest = newton.run(theta[problem.others]).within(theta, problem.others)
        self.point = problem.evaluate(rest.theta)
        return (
            replace(rest, value=self.point.value, failure=self.caveat or rest.failure)
            if rest.failure
            else None
        )


def _backtrack(problem: Problem, start: Point, goal: Vector, decrease: float, noise: float) -> Point | None:
    """Halve the way to the goal until the objective falls by a little of the predicted decrease."""
    for _ in range(MOST_STEP_HALVINGS):
        point = problem.evaluate(goal)
        if point.value <= start.value - SUFFICIENT_DECREASE * decrease + noise:
            return point
        goal = (start.theta + goal) / 2
        decrease = decrease / 2
    return None
