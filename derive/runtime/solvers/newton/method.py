"""A safeguarded Newton method for smooth objectives."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows, Rows
from derive.runtime.numerics.linalg import norm
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.solvers.newton.hessians import HessianSource
from derive.runtime.solvers.newton.line_search import LINE_EXPANSION, line_search
from derive.runtime.solvers.newton.quasi_newton import bfgs_update, limited_memory_descent
from derive.runtime.solvers.newton.stationary import judge_identified, judge_stationary
from derive.runtime.solvers.newton.stopping import VALUE_NOISE, Step, StoppingRule, value_noise
from derive.runtime.solvers.newton.units import Units, natural_units
from derive.runtime.solvers.outcome import Budget, Failure, Outcome

# The trust region, in natural units. It starts smaller where several variables interact.
FIRST_RADIUS, FIRST_RADIUS_OF_SEVERAL, LEAST_RADIUS = 10.0, 3.0, 0.3
RADIUS_AFTER_FULL_STEP, RADIUS_AFTER_CUT_STEP = 4, 2  # times the move made
POOR_STEP_LENGTH = 0.3  # a step cut to less shows that its Hessian misleads
COLLAPSED_SPREAD = 0.01  # once rounding is this much of a natural unit, the spread has run to zero
LONGEST_LINKED_MOVE = 6.0  # a longer leap could strand a parameter on the plateau near its limit
SHORTEST_LINKED_MOVE = 1e-3  # only keeps a ratio finite
LONGEST_STEP_LENGTH = 9.0  # two expansions of the line search
DECREASE_WORTH_EXPANDING = 1e-6  # relative; nearer the optimum, Newton's own length is right

COSTLY_HESSIAN = 3e7  # rows times coordinates squared, past which BFGS steps save time
BFGS_STEP_LENGTH = 0.5  # they follow only a Newton step of which more than this was taken,
BFGS_SLOW_CONTRACTION, BFGS_SLOW_STEPS = 0.3, 4  # and end after so many slow steps,
BFGS_GROWING_CONTRACTION = 1.5  # or at one that grows.
# If they fail on steps this short, or after so many iterations, the fault lies with the sample.
BFGS_NEAR_STEP, BFGS_LATE_ITERATION = 0.1, 8
LIMITED_MEMORY_SLACK = 3  # times the tolerance; the step that judges convergence gains more than that


class Newton:
    """One run of Newton's method, with a trust region and a line search (Nocedal and Wright, 2006).

    With an l1 penalty or bounds it is the proximal Newton method (Lee, Sun and Saunders, 2014). On many rows
    the Hessian comes from a sample, and is carried on by BFGS updates while that works. The gradient, and so
    convergence, always comes from all the rows. A wide problem with a ridge begins with L-BFGS steps.
    """

    point: Point

    def __init__(
        self, problem: Problem, budget: Budget, sample: Rows | None = None, eta_unit: float | None = None
    ) -> None:
        self.problem, self.budget, self.eta_unit = problem, budget, eta_unit
        structure, rows = problem.structure, problem.rows
        is_plain = problem.size <= WIDE and not problem.penalty.is_nonsmooth
        is_costly = sample is not None or rows.count * problem.size**2 > COSTLY_HESSIAN
        self.hessians = HessianSource(problem, sample if is_plain else None)
        self.stopping = StoppingRule(problem, budget)
        self.uses_bfgs = is_plain and is_costly and isinstance(rows, MemoryRows)
        has_best_eta = structure.location or structure.breakpoints is not None
        self.can_reweight = has_best_eta and problem.eta.basis.size > 0
        self.radius = FIRST_RADIUS_OF_SEVERAL if problem.has_others else FIRST_RADIUS
        self.last_move = np.zeros(problem.size)
        self.last_size = np.inf  # of the last step, if that was Newton's own and taken whole

    def run(self, start: Vector | Point) -> Outcome:
        """Minimize from a starting point at which the objective is finite."""
        order = 1 if self.hessians.sample else 2
        if self.problem.penalty.has_bounds:
            start = self.problem.penalty.clipped(start.theta if isinstance(start, Point) else start)
        self.point = self.start = start if isinstance(start, Point) else self.problem.evaluate(start, order)
        if not self.problem.size:
            return self._outcome()
        if self._suits_limited_memory():
            self._take_limited_memory_steps()
        while not self.budget.spent:
            outcome = self._iterate()
            if outcome is not None:
                return outcome
        return self._outcome(Failure.BUDGET)

    def _iterate(self) -> Outcome | None:
        """Make one iteration, and return the outcome if it is the last."""
        units = self._update_hessian()
        if failure := self._breakdown(units):
            return self._outcome(failure)
        step = self._solve_for_step(units)
        if step is None:
            return None
        if self.stopping.has_converged(step, self.point):
            return self._take_last_step(step)
        if self._lacks_curvature(step) and self.stopping.is_stationary(self.point, units):
            return self._judge_stationary(units)
        if (
            self._is_trusted(step)
            and not self.hessians.sample
            and self.stopping.is_divergent(step, self.point)
        ):
            drift = step.vector / np.where(self.stopping.is_linked, 1.0, units.each)
            return self._outcome(Failure.DIVERGENT, drift)
        return self._advance(step)

    def _outcome(self, failure: Failure | None = None, drift: Vector | None = None) -> Outcome:
        return Outcome(self.point.theta, self.point.value, failure, drift)

    def _lacks_curvature(self, step: Step) -> bool:
        return bool(self.hessians.reweighting) or not step.is_newton

    def _is_trusted(self, step: Step) -> bool:
        """Tell whether the direction of a step says something of the objective far along it."""
        return step.is_newton or self.problem.structure.convex

    def _update_hessian(self) -> Units:
        self.point = self.hessians.with_hessian(self.point)
        return natural_units(self.problem, self.point, self.eta_unit, self.start.theta)

    def _breakdown(self, units: Units) -> Failure | None:
        if units.rounding > COLLAPSED_SPREAD and self.problem.has_others:
            return Failure.UNBOUNDED
        return None if self.point.finite and np.isfinite(self.point.hessian).all() else Failure.STALLED

    def _solve_for_step(self, units: Units) -> Step | None:
        """Return the step; or None, having given up the sample, if its Hessian had to be damped."""
        point, last_size = self.point, self.last_size
        vector, is_newton = self.hessians.step(point, units, self.radius, last_size)
        if self.hessians.sample is not None and not is_newton:
            self.hessians.sample, self.last_size, self.point = None, np.inf, replace(point, hessian=None)
            return None
        self.last_size = size = units.size(vector)
        contraction = size / last_size if 0 < last_size < np.inf else 1.0
        # A loss may fall to 0, so its scale has a floor.
        scale = 1.0 if self.problem.likelihood else max(abs(point.value), min(abs(self.start.value), 1.0))
        step = Step(vector, units, is_newton, size, contraction, -self.problem.slope(point, vector, 1), scale)
        self.stopping.observe(step, self.last_move)
        return step

    def _take_last_step(self, step: Step) -> Outcome:
        value = self.point.value - step.decrease / 2  # the step is too short to need another pass
        self.budget.record(value)
        return self._identified(Outcome(self.point.theta + step.vector, value), step.units)

    def _identified(self, optimum: Outcome, units: Units) -> Outcome:
        if self.budget.least_decrease:  # a rough solve stops too early to tell
            return optimum
        return judge_identified(self.problem, self.point, units, optimum, self.hessians.sample is not None)

    def _judge_stationary(self, units: Units) -> Outcome | None:
        verdict = judge_stationary(self.problem, self.point, units, self.start.theta)
        self.budget.record(verdict.value)
        if isinstance(verdict, Outcome):
            return verdict
        self.point = verdict
        return None

    def _advance(self, step: Step) -> Outcome | None:
        """Search along the step and move, unless nothing lower is left to find."""
        before, hessians, noise = self.point, self.hessians, value_noise(step, self.point)
        after, step_length = self._line_search(step, noise)
        if self.stopping.has_stalled(step, step_length):
            if step.is_newton and self.stopping.is_tiny(step):
                self.budget.record(before.value)
                return self._identified(self._outcome(), step.units)
            if hessians.sample is None and (hessians.reweighting or not self.can_reweight):
                return self._outcome(Failure.STALLED)  # there is no other Hessian to try
        self.budget.record(after.value)
        self.last_move = after.theta - before.theta
        self._adapt(step, step_length)
        self.point = after if step_length else replace(before, hessian=None)
        if self.uses_bfgs and step.is_newton and step_length > BFGS_STEP_LENGTH and not hessians.reweighting:
            self._take_bfgs_steps(before, step.units, noise)
        return None

    def _line_search(self, step: Step, noise: float) -> tuple[Point, float]:
        problem = self.problem
        linked = step.vector[problem.others][self.stopping.is_linked[problem.others]]
        room = LONGEST_LINKED_MOVE / max(np.abs(linked).max(initial=0.0), SHORTEST_LINKED_MOVE)
        is_far = step.decrease > DECREASE_WORTH_EXPANDING * step.value_scale
        may_expand = is_far and self._is_trusted(step) and not problem.penalty.is_nonsmooth
        longest = min(LONGEST_STEP_LENGTH, room / LINE_EXPANSION) if may_expand else 1.0
        # The first trial usually stands, so it brings the next Hessian along, unless that would be wasted.
        order = 1 if self.uses_bfgs or self.hessians.reweighting or problem.size > WIDE else 2
        return line_search(problem, self.point, step.vector * min(room, 1.0), noise, order, longest)

    def _adapt(self, step: Step, step_length: float) -> None:
        """Set the trust region and the source of the Hessian by how the last step went."""
        hessians, moved = self.hessians, norm(self.last_move / step.units.each)
        if step_length >= 1:
            self.radius = max(self.radius, RADIUS_AFTER_FULL_STEP * moved)
        else:
            self.radius = max(RADIUS_AFTER_CUT_STEP * moved, LEAST_RADIUS)
        is_poor = step_length < POOR_STEP_LENGTH
        if is_poor:
            hessians.sample = None
        if self.can_reweight and (is_poor or self._lacks_curvature(step)):
            eta_move = norm(self.last_move[self.problem.spans[0]])
            hessians.reweighting = eta_move or hessians.reweighting or np.inf
        if step_length != 1 or not step.is_newton:
            self.last_size = np.inf

    def _suits_limited_memory(self) -> bool:
        """Tell whether a wide problem has one optimum, by its ridge, and no factor to precondition it."""
        problem, eta = self.problem, self.problem.eta
        if problem.size <= WIDE or eta.basis.gram is not None:
            return False
        is_smooth = not (problem.penalty.is_nonsmooth or problem.structure.breakpoints or self.eta_unit)
        is_convex = problem.structure.convex and not problem.has_others
        return is_smooth and is_convex and eta.penalty.is_ridge and bool(np.all(eta.penalty.ridges))

    def _take_limited_memory_steps(self) -> None:
        """Come near the optimum by L-BFGS, as one iteration. Newton's step then judges convergence."""
        units, before = self._update_hessian(), self.point
        if self._breakdown(units):
            return
        noise, tol = VALUE_NOISE * before.loss_size, LIMITED_MEMORY_SLACK * self.budget.tol
        self.point = limited_memory_descent(self.problem, before, units, noise, tol)
        if self.point is not before:
            self.last_size = units.size(self.point.theta - before.theta)
            self.budget.record(self.point.value)

    def _take_bfgs_steps(self, origin: Point, units: Units, noise: float) -> None:
        """Go on from the Hessian at `origin`, at one gradient pass a step, while the steps shrink fast."""
        inverse, before, slow_steps = np.linalg.inv(origin.hessian), origin, 0
        while not self.budget.spent:
            point, move = self.point, self.point.theta - before.theta
            inverse = bfgs_update(inverse, move, point.gradient - before.gradient)
            step = -inverse @ point.gradient
            size, self.last_size = units.size(step), units.size(move)
            contraction = size / self.last_size if self.last_size else np.inf
            if self.stopping.is_accurate(size, contraction, -float(point.gradient @ step), origin, units):
                return  # a fresh Hessian must agree
            if contraction > BFGS_SLOW_CONTRACTION:
                slow_steps += 1
            is_worth_trying = contraction < BFGS_GROWING_CONTRACTION and slow_steps < BFGS_SLOW_STEPS
            trial = self.problem.evaluate(point.theta + step) if is_worth_trying else None
            if trial is None or not (trial.finite and trial.value <= point.value + noise):
                if size < BFGS_NEAR_STEP or len(self.budget.history) > BFGS_LATE_ITERATION:
                    self.hessians.sample = None
                break
            before, self.point = point, trial
            self.budget.record(trial.value)
        self.last_size = np.inf
