"""A safeguarded Newton method for smooth objectives (Nocedal and Wright, 2006).

An iteration has three parts. A source of curvature (`HessianSource`) gives a quadratic model of the
objective. A step (`TrustRegion`) goes towards that model's minimum. A search (`search_along`) tells how much
of it to take. The first two are then told how it went, and each adjusts itself. The gradient, and so
convergence, always comes from all the rows. Where Hessians are costly, BFGS steps come between Newton's.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows, Rows
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.solvers.newton.hessians import HessianSource
from derive.runtime.solvers.newton.line_search import is_trusted, search_along
from derive.runtime.solvers.newton.quasi_newton import (
    bfgs_descent,
    limited_memory_descent,
    suits_limited_memory,
)
from derive.runtime.solvers.newton.stationary import judge_identified, judge_stationary
from derive.runtime.solvers.newton.step import Step, TrustRegion
from derive.runtime.solvers.newton.stopping import LAST_EXACT_STEP, VALUE_NOISE, StoppingRule, value_noise
from derive.runtime.solvers.newton.units import Units, natural_units
from derive.runtime.solvers.outcome import Budget, Failure, Outcome

POOR_STEP_LENGTH = 0.3  # a step cut to less shows that its Hessian misleads
FAST_CONTRACTION = 0.1  # below it, steps shrink as they do where Newton's method converges quadratically
COLLAPSED_SPREAD = 0.01  # once rounding is this much of a natural unit, the spread has run to zero
COSTLY_HESSIAN = 3e7  # rows times coordinates squared, past which BFGS steps save time
BFGS_STEP_LENGTH = 0.5  # they follow only a Newton step of which more than this was taken
LIMITED_MEMORY_SLACK = 3  # times the tolerance; the step that judges convergence gains more than that


class Newton:
    """One run of Newton's method. A `sample` may supply Hessians, and `eta_unit` is as in `natural_units`."""

    point: Point
    region: TrustRegion

    def __init__(
        self, problem: Problem, budget: Budget, sample: Rows | None = None, eta_unit: float | None = None
    ) -> None:
        self.problem = problem
        self.budget = budget
        self.eta_unit = eta_unit
        is_plain = problem.size <= WIDE and not problem.penalty.is_nonsmooth
        is_costly = sample is not None or problem.rows.count * problem.size**2 > COSTLY_HESSIAN
        self.uses_bfgs = is_plain and is_costly and isinstance(problem.rows, MemoryRows)
        self.hessians = HessianSource(problem, sample if is_plain else None)
        self.stopping = StoppingRule(problem, budget)
        self.last_move = np.zeros(problem.size)
        self.last_size = np.inf  # of the last step, if that was Newton's own and taken whole

    def run(self, start: Vector | Point) -> Outcome:
        """Minimize from a starting point at which the objective is finite."""
        problem = self.problem
        if problem.penalty.has_bounds:
            start = problem.penalty.clipped(start.theta if isinstance(start, Point) else start)
        if not isinstance(start, Point):
            start = problem.evaluate(start, 1 if self.hessians.is_sampled else 2)
        self.point = self.start = start
        self.region = TrustRegion(problem, start.value)
        if not problem.size:
            return self._outcome()
        if not self.eta_unit and suits_limited_memory(problem):
            self._take_limited_memory_steps()
        while not self.budget.spent:
            if outcome := self._iterate():
                return outcome
        return self._outcome(Failure.BUDGET)

    def _iterate(self) -> Outcome | None:
        """Make one iteration, and return the outcome if it is the last."""
        hessians, stopping = self.hessians, self.stopping
        is_exact = hessians.is_exact_at(self.point)
        units = self._update_hessian()
        if failure := self._breakdown(units):
            return self._outcome(failure)
        point = self.point
        curvature = hessians.curvature(point, units, self.last_size)
        step = self.region.step(point, curvature, units, self.last_size)
        if hessians.is_sampled and not step.is_newton:  # a sample's Hessian is not worth damping
            hessians.drop_sample()
            self.last_size = np.inf
            self.point = replace(point, hessian=None)
            return None
        self.last_size = step.size
        stopping.observe(step, self.last_move)
        is_last = is_exact and step.is_newton and step.size < LAST_EXACT_STEP
        if stopping.has_converged(step, point) or (is_last and step.contraction < FAST_CONTRACTION):
            value = point.value - step.decrease / 2  # the step is too short to need another pass
            last = (self.problem, point) if is_last else None
            return self._converged(Outcome(point.theta + step.vector, value, last_point=last), units)
        if self._lacks_curvature(step) and stopping.is_stationary(point, units):
            return self._judge_stationary(units)
        if is_trusted(self.problem, step) and not hessians.is_sampled and stopping.is_divergent(step, point):
            return self._outcome(Failure.DIVERGENT, step.vector / np.where(units.is_linked, 1.0, units.each))
        return self._advance(step)

    def _outcome(self, failure: Failure | None = None, drift: Vector | None = None) -> Outcome:
        return Outcome(self.point.theta, self.point.value, failure, drift)

    def _lacks_curvature(self, step: Step) -> bool:
        return self.hessians.is_reweighted or not step.is_newton

    def _update_hessian(self) -> Units:
        self.point = self.hessians.with_hessian(self.point)
        return natural_units(self.problem, self.point, self.eta_unit, self.start.theta)

    def _breakdown(self, units: Units) -> Failure | None:
        if units.rounding > COLLAPSED_SPREAD and self.problem.has_others:
            return Failure.UNBOUNDED
        return None if self.point.finite and np.isfinite(self.point.hessian).all() else Failure.STALLED

    def _converged(self, optimum: Outcome, units: Units) -> Outcome:
        self.budget.record(optimum.value)
        # Screening stops too early to tell whether it is identified.
        if self.budget.least_decrease or not self.problem.has_others:
            return optimum
        return judge_identified(self.problem, self.point, units, optimum, self.hessians.is_sampled)

    def _judge_stationary(self, units: Units) -> Outcome | None:
        verdict = judge_stationary(self.problem, self.point, units, self.start.theta)
        self.budget.record(verdict.value)
        if isinstance(verdict, Outcome):
            return verdict
        self.point = verdict
        return None

    def _advance(self, step: Step) -> Outcome | None:
        """Search along the step and move, unless nothing lower is left to find."""
        before, hessians = self.point, self.hessians
        noise = value_noise(step, before)
        # The first trial usually stands, so it brings the next Hessian along, unless that would be wasted.
        order = 1 if self.uses_bfgs or hessians.is_reweighted or self.problem.size > WIDE else 2
        after, step_length = search_along(self.problem, before, step, noise, order)
        if self.stopping.has_stalled(step, step_length):
            if step.is_newton and self.stopping.is_tiny(step):
                return self._converged(self._outcome(), step.units)
            if not hessians.has_fallback:
                return self._outcome(Failure.STALLED)
        self.budget.record(after.value)
        self.point = after if step_length else replace(before, hessian=None)
        self.last_move = after.theta - before.theta
        if step_length != 1 or not step.is_newton:
            self.last_size = np.inf
        self.region.resize(self.last_move, step.units, step_length)
        if step_length < POOR_STEP_LENGTH:
            hessians.drop_sample()
        if hessians.can_reweight and (step_length < POOR_STEP_LENGTH or self._lacks_curvature(step)):
            hessians.reweight(self.last_move)
        if self.uses_bfgs and step_length > BFGS_STEP_LENGTH and not self._lacks_curvature(step):
            end = bfgs_descent(self.stopping, before, after, step.units, noise)
            self.point, self.last_size, was_misled = end
            if was_misled:
                hessians.drop_sample()
        return None

    def _take_limited_memory_steps(self) -> None:
        """Come near the optimum by L-BFGS, as one iteration. Newton's step then judges convergence."""
        units = self._update_hessian()
        if self._breakdown(units):
            return
        before = self.point
        tol = LIMITED_MEMORY_SLACK * self.budget.tol
        self.point = limited_memory_descent(self.problem, before, units, VALUE_NOISE * before.loss_size, tol)
        if self.point is not before:
            self.last_size = units.size(self.point.theta - before.theta)
            self.budget.record(self.point.value)
