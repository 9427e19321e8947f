"""When Newton's method stops: at an optimum, in rounding, or on the way to infinity.

The size of a step is its largest coordinate in natural units, and its contraction is its size over that of
the step before.
"""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.solvers.newton.lasso import L1Term
from derive.runtime.solvers.newton.line_search import diverges
from derive.runtime.solvers.newton.step import Step
from derive.runtime.solvers.newton.units import Units
from derive.runtime.solvers.outcome import Budget

# The error left after a step is about its size times its contraction. That gets a margin and a floor.
CONTRACTION_MARGIN, LEAST_CONTRACTION = 1.5, 0.03
LAST_EXACT_STEP = 1e-7  # Newton's own leaves an error of its square, and moves no standard error
SLOW_CONTRACTION = 0.5  # above this, convergence is not quadratic
STAGNANT_CONTRACTION = 0.7  # and above this, steps have all but stopped shrinking
SAME_COURSE = 0.4  # a step that differs from the last move by less than this of its size repeats it
# A step is tiny, so that rounding inside a kernel could account for it, below these:
TINY_STEP, TINY_LINKED_STEP = 1e-6, 1e-5
TINY_KINKED_STEP = 1e-7  # where a kink that was not located could account for it too
TINY_STEP_ROUNDINGS = 100  # each is raised by so many times the rounding of the coordinates
STAGNANT_STEPS = 4  # so many tiny steps in a row, with no course, have met that rounding
# Relative to the typical curvature, a gradient has cancelled below the first, or the second if stagnant.
ZERO_GRADIENT, STAGNANT_GRADIENT = 1e-13, 1e-8
FADING_DECREASE = 1e-9  # relative; a smaller gain from a step that does not shrink suggests divergence
# A move below this fraction of the tolerance, plus that of the rounding, is no move.
STALLED_TOLERANCE, STALLED_ROUNDING = 1e-3, 1 / 8
VALUE_NOISE = 1e-13  # of a mean over the rows, relative to the mean |loss|
SHORT_STEP, KERNEL_NOISE = 1e-3, 1e-8  # on a short step, allow too for cancellation inside a kernel


class StoppingRule:
    """The tests of one run. It remembers how long the steps have stagnated."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem = problem
        self.budget = budget
        self.stagnant_steps = 0
        self.is_wandering = False  # the latest step is tiny and slow, and does not repeat the last move

    def observe(self, step: Step, last_move: Vector) -> None:
        """Take note of a new step."""
        self.is_wandering = (
            step.contraction > SLOW_CONTRACTION
            and self.is_tiny(step)
            and not step.units.size(step.vector - last_move) < SAME_COURSE * step.size
        )
        is_stagnant = self.is_wandering and step.contraction > STAGNANT_CONTRACTION
        self.stagnant_steps = self.stagnant_steps + 1 if is_stagnant else 0

    def has_converged(self, step: Step, point: Point) -> bool:
        """Tell whether this step ends at the optimum, or as near as rounding allows."""
        is_accurate = self.is_accurate(step.size, step.contraction, step.decrease, point, step.units)
        return step.is_newton and (is_accurate or self.stagnant_steps >= STAGNANT_STEPS)

    def is_accurate(
        self, size: float, contraction: float, decrease: float, point: Point, units: Units
    ) -> bool:
        """Tell whether the error left after a step is within the tolerance, at the rate that steps shrink."""
        if decrease < self.budget.least_decrease * (1.0 if self.problem.likelihood else point.loss_size):
            return True
        error = size * min(max(CONTRACTION_MARGIN * contraction, LEAST_CONTRACTION), 1.0)
        return error <= self.budget.tol + units.rounding

    def is_tiny(self, step: Step) -> bool:
        """Tell whether a step is so short that rounding in the kernel could account for it."""
        units = step.units
        rounding = TINY_STEP_ROUNDINGS * step.units.rounding
        if self.problem.structure.kinked:
            return step.size < TINY_KINKED_STEP + rounding
        limits = np.where(units.is_linked, TINY_LINKED_STEP, TINY_STEP * units.each) + rounding * units.each
        return bool((np.abs(step.vector) < limits).all())

    def is_stationary(self, point: Point, units: Units) -> bool:
        """Tell whether the gradient has cancelled to rounding."""
        gradient = L1Term.of(self.problem.penalty, point.theta).least_subgradient(point.gradient) * units.each
        is_stagnant = self.stagnant_steps >= STAGNANT_STEPS - 1
        limit = STAGNANT_GRADIENT if is_stagnant else ZERO_GRADIENT + units.rounding
        return bool((np.abs(gradient) <= limit * units.typical).all())

    def is_divergent(self, step: Step, point: Point) -> bool:
        """Tell whether the step heads for a limit at infinity, where gains fade while steps do not."""
        is_fading = step.decrease < FADING_DECREASE * step.value_scale and step.contraction > SLOW_CONTRACTION
        if not is_fading or self.is_wandering:
            return False
        return diverges(self.problem, point, step.vector, step.decrease, VALUE_NOISE * point.loss_size)

    def has_stalled(self, step: Step, step_length: float) -> bool:
        """Tell whether the line search cut the step to nothing."""
        no_move = STALLED_TOLERANCE * self.budget.tol + STALLED_ROUNDING * step.units.rounding
        is_stagnant = self.stagnant_steps >= STAGNANT_STEPS
        return step_length < 1 and (step_length * step.size <= no_move or is_stagnant)


def value_noise(step: Step, point: Point) -> float:
    """Return how much the objective may seem to rise along a step that lowers it."""
    noise = VALUE_NOISE * point.loss_size
    return noise + KERNEL_NOISE * (point.loss_size + step.value_scale) if step.size < SHORT_STEP else noise
