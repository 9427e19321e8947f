"""A safeguarded Newton method for smooth objectives, which reuses or samples the Hessian on large data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.rows import MemoryRows, Rows
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.solvers.convergence import Budget, Outcome, Units, natural_units
from derive.runtime.solvers.diagnosis import judge_stationary
from derive.runtime.solvers.hessians import StepMaker
from derive.runtime.solvers.line_search import line_search, runs_away
from derive.runtime.solvers.trust_region import lasso_gradient, length


class Newton:
    """One run of the method. The gradient, and so the verdict, always comes from all the rows.

    The size of a step is its largest coordinate, in natural units; its promise is the fall that it predicts.
    """

    def __init__(
        self, problem: Problem, budget: Budget, sample: Rows | None = None, eta_unit: float | None = None
    ) -> None:
        self.problem, self.budget, self.eta_unit = problem, budget, eta_unit
        self.model, rows = problem.loss.model, problem.rows
        plain = problem.size <= WIDE and not problem.l1
        self.steps = StepMaker(problem, sample if plain else None)
        is_large = sample is not None or rows.count * problem.size**2 > 3e7
        self.glides = plain and is_large and isinstance(rows, MemoryRows)
        has_centre = self.model.residual or self.model.breakpoints is not None
        self.has_chords = has_centre and problem.frames[0].size > 0
        self.radius = 3.0 if len(problem.frames) > 1 else 10.0
        self.last_size = np.inf  # of the last step, if that was Newton's own and taken whole
        # The coordinates on a log or a logit scale, where 1 is a large change whatever the data.
        self.is_linked = np.zeros(problem.size, bool)
        for parameter, _, _, span in problem.variables():
            self.is_linked[span] = parameter.link != "identity"

    def run(self, start: Vector | Point) -> Outcome:
        """Minimize from a starting point at which the objective is finite."""
        problem, budget, steps = self.problem, self.budget, self.steps
        point = start if isinstance(start, Point) else problem.evaluate(start, 1 if steps.sample else 2)
        if not problem.size:
            return Outcome(point.theta, point.value)
        origin, move, least_scale, idle = point.theta, 0 * point.theta, min(abs(point.value), 1.0), 0
        while not budget.spent:
            point = steps.with_hessian(point)
            units = natural_units(problem, point, self.eta_unit)
            if units.rounding > 0.01 and len(problem.frames) > 1:
                return Outcome(point.theta, point.value, "unbounded")
            if not (point.finite and np.isfinite(point.hessian).all()):
                return Outcome(point.theta, point.value, "stalled")
            step, is_newton = steps.step(point, units, self.radius, self.last_size)
            if steps.sample is not None and not is_newton:
                steps.sample, self.last_size, point = None, np.inf, replace(point, hessian=None)
                continue

            size, promise = units.size(step), -problem.slope(point, step, 1)
            rate, self.last_size = size / self.last_size if 0 < self.last_size < np.inf else 1.0, size
            scale = 1.0 if self.model.likelihood else max(abs(point.value), least_scale)
            is_tiny = rate > 0.5 and self._is_tiny(step, units)
            # Tiny steps that neither shrink nor keep their course have met the kernel's rounding.
            keeps_course = is_tiny and units.size(step - move) < 0.4 * size
            idle = idle + 1 if is_tiny and rate > 0.7 and not keeps_course else 0
            if is_newton and (self._is_done(size, rate, promise, point, units) or idle >= 4):
                value = point.value - promise / 2  # the last step is too short to need another pass
                budget.record(value)
                return Outcome(point.theta + step, value)
            if (steps.reach or not is_newton) and self._is_stationary(point, units, idle):
                verdict = judge_stationary(problem, point, units, origin)
                budget.record(verdict.value)
                if isinstance(verdict, Outcome):
                    return verdict
                point = verdict
                continue
            can_trust = is_newton or self.model.convex
            # Towards a limit at infinity the gains fade while the steps do not.
            is_fading = promise < 1e-9 * scale and rate > 0.5 and (keeps_course or not is_tiny)
            noise = 1e-13 * point.magnitude
            if (
                is_fading
                and can_trust
                and not steps.sample
                and runs_away(problem, point, step, promise, noise)
            ):
                drift = step / np.where(self.is_linked, 1.0, units.each)
                return Outcome(point.theta, point.value, "runaway", drift)

            noise += 1e-8 * (point.magnitude + scale) if size < 1e-3 else 0.0  # kernels may cancel inside
            may_stretch = promise > 1e-6 * scale and can_trust and not problem.l1
            after, share = self._search(point, step, noise, may_stretch)
            if share < 1 and (share * size <= 1e-3 * budget.tol + units.rounding / 8 or idle >= 4):
                if is_newton and self._is_tiny(step, units):
                    budget.record(point.value)
                    return Outcome(point.theta, point.value)
                if steps.sample is None and (steps.reach or not self.has_chords):
                    return Outcome(point.theta, point.value, "stalled")
            budget.record(after.value)
            move = after.theta - point.theta
            self._adapt(move, share, is_newton, units)
            if self.glides and is_newton and share > 0.5 and not steps.reach:
                after = self._glide(point, after, units, noise)
            point = after if share else replace(point, hessian=None)
        return Outcome(point.theta, point.value, "budget")

    def _is_done(self, size: float, rate: float, promise: float, point: Point, units: Units) -> bool:
        """Tell whether the error left after a step is within the tolerance, at the rate that steps shrink."""
        is_rough = promise < self.budget.gain * (1.0 if self.model.likelihood else point.magnitude)
        return is_rough or size * min(max(1.5 * rate, 0.03), 1.0) <= self.budget.tol + units.rounding

    def _is_tiny(self, step: Vector, units: Units) -> bool:
        """Tell whether a step is so short that rounding in the kernel could account for it."""
        if self.model.kinked:  # so could a kink that was not located
            return units.size(step) < 1e-7 + 100 * units.rounding
        limits = np.where(self.is_linked, 1e-5, 1e-6 * units.each) + 100 * units.rounding * units.each
        return bool((np.abs(step) < limits).all())

    def _is_stationary(self, point: Point, units: Units, idle: int) -> bool:
        """Tell whether the gradient has cancelled to rounding."""
        gradient = lasso_gradient(point.gradient, point.theta, self.problem.l1_rates) * units.each
        share = 1e-8 if idle >= 3 else 1e-13 + units.rounding
        return bool((np.abs(gradient) <= share * units.typical).all())

    def _search(self, point: Point, step: Vector, noise: float, may_stretch: bool) -> tuple[Point, float]:
        """Search along a step. A leap could strand another parameter on the plateau near its limit."""
        others = slice(self.problem.spans[0].stop, None)
        room = 6.0 / max(np.abs(step[others][self.is_linked[others]]).max(initial=0.0), 1e-3)
        is_costly = self.glides or self.steps.reach or self.problem.size > WIDE
        longest = min(9.0, room / 3) if may_stretch else 1.0
        return line_search(self.problem, point, step * min(room, 1.0), noise, 1 if is_costly else 2, longest)

    def _adapt(self, move: Vector, share: float, is_newton: bool, units: Units) -> None:
        """Set the radius, the chords and the source of the Hessian by how the last step went."""
        steps, moved = self.steps, length(move / units.each)
        self.radius = max(self.radius, 4 * moved) if share >= 1 else max(2 * moved, 0.3)
        if share < 0.3:
            steps.sample = None
        if self.has_chords and (steps.reach or share < 0.3 or not is_newton):
            steps.reach = length(move[self.problem.spans[0]]) or steps.reach or np.inf
        if share != 1 or not is_newton:
            self.last_size = np.inf

    def _glide(self, first: Point, point: Point, units: Units, noise: float) -> Point:
        """Go on by BFGS updates of a Hessian, at one gradient pass each, while the steps shrink fast."""
        inverse, before, slow = np.linalg.inv(first.hessian), first, 0
        while not self.budget.spent:
            move = point.theta - before.theta
            inverse = _bfgs_update(inverse, move, point.gradient - before.gradient)
            step = -inverse @ point.gradient
            size, self.last_size = units.size(step), units.size(move)
            rate = size / self.last_size if self.last_size else np.inf
            if self._is_done(size, rate, -float(point.gradient @ step), first, units):
                return point  # a fresh Hessian must agree
            slow += rate > 0.3
            trial = self.problem.evaluate(point.theta + step) if rate < 1.5 and slow < 4 else None
            if trial is None or not (trial.finite and trial.value <= point.value + noise):
                if size < 0.1 or len(self.budget.history) > 8:  # by now the fault lies with the sample
                    self.steps.sample = None
                break
            before, point = point, trial
            self.budget.record(point.value)
        self.last_size = np.inf
        return point


def _bfgs_update(inverse: Matrix, move: Vector, change: Vector) -> Matrix:
    """Return an inverse Hessian that also maps a change of the gradient to the move that caused it."""
    bend = move @ change
    if not bend > 0:
        return inverse
    image = inverse @ change
    half = np.outer(move, ((1 + change @ image / bend) * move / 2 - image) / bend)
    return inverse + half + half.T
