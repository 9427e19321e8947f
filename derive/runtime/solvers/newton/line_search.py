"""The search: how much of a proposed step to take.

Near the optimum the whole step is right, and the search costs only the pass that the next step needs anyway.
Further out, the objective may turn up before the step's end, or still fall steeply there. The search then
brackets the minimum along the step, and narrows the bracket until the slope has mostly gone.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.solvers.newton.step import Step

MOST_LINE_TRIALS = 50
MOST_LINE_REFINEMENTS = 5  # after a lower point has been found
# The curvature condition: the fraction of the first slope that may be left at an accepted point.
FULL_STEP_SLOPE_LEFT = 0.35  # under 1/e, which Newton's step leaves on the steep side of an exponential
BRACKETED_SLOPE_LEFT = 0.5
OVERSHOOT_SLOPE = 0.5  # the same, for a slope that has turned upward
LINE_EXPANSION = 3
# Where in a bracket the next trial lies: at the secant's root within these bounds, or else early.
EARLIEST_TRIAL, LATEST_TRIAL, BLIND_TRIAL = 0.1, 0.7, 0.2
LONGEST_LINKED_MOVE = 6.0  # a longer leap could strand a parameter on the plateau near its limit
SHORTEST_LINKED_MOVE = 1e-3  # only keeps a ratio finite
DECREASE_WORTH_EXPANDING = 1e-6  # relative; nearer the optimum, Newton's own length is right
PLATEAU_PROBES = (30, 150)  # in steps: far enough for any minimum ahead to show


@dataclass(eq=False)
class _Bracket:
    """Step lengths before and past the minimum, with the slopes there."""

    low_slope: float
    low: float = 0.0
    high: float = np.inf
    high_slope: float = np.nan

    @property
    def is_closed(self) -> bool:
        return bool(np.isfinite(self.high))

    def narrow(self, step_length: float, slope: float, is_lower: bool) -> None:
        if is_lower and slope < 0:
            self.low = step_length
            self.low_slope = slope
        else:
            self.high = step_length
            self.high_slope = slope

    def next_trial(self) -> float:
        if not self.is_closed:
            return LINE_EXPANSION * self.low
        secant = self.low_slope / (self.low_slope - self.high_slope) if self.high_slope > 0 else BLIND_TRIAL
        return self.low + (self.high - self.low) * min(max(secant, EARLIEST_TRIAL), LATEST_TRIAL)


def line_search(
    problem: Problem, start: Point, step: Vector, noise: float, order: int = 1, longest: float = 1.0
) -> tuple[Point, float]:
    """Return a lower point, and the multiple of `step` that reaches it; that is 0 if there is none.

    Close to an optimum, differences of values drown in `noise` long before slopes do, so slopes decide, as
    in the approximate Wolfe conditions of Hager and Zhang (2005). The first trial is evaluated to `order`.
    """
    first_slope = problem.slope(start, step, 1)
    best = start
    best_length = 0.0
    if not first_slope < 0:
        return best, best_length
    bracket = _Bracket(first_slope)
    step_length = 1.0
    refinements = 0
    slope_left = FULL_STEP_SLOPE_LEFT
    for _ in range(MOST_LINE_TRIALS):
        trial = problem.evaluate(start.theta + step_length * step, order)
        slope = problem.slope(trial, step, -1) if trial.finite else np.nan
        is_lower = trial.finite and trial.value <= best.value + noise
        is_just_past = slope <= -OVERSHOOT_SLOPE * first_slope and trial.value <= best.value + noise / 2
        if is_lower and (slope <= 0 or is_just_past):
            best, best_length = trial, step_length
            if slope >= slope_left * first_slope:
                break
        bracket.narrow(step_length, slope, is_lower)
        if best_length > 0:
            refinements += 1
        if refinements > MOST_LINE_REFINEMENTS or (not bracket.is_closed and step_length >= longest):
            break
        step_length = bracket.next_trial()
        order = 1
        slope_left = BRACKETED_SLOPE_LEFT if bracket.is_closed else 0.0
    return best, best_length


def is_trusted(problem: Problem, step: Step) -> bool:
    """Tell whether the direction of a step says something of the objective far along it."""
    return step.is_newton or problem.structure.convex


def search_along(problem: Problem, start: Point, step: Step, noise: float, order: int) -> tuple[Point, float]:
    """Search along one of Newton's steps, expanding it at most twice, and only far from the optimum."""
    linked = step.vector[problem.others][step.units.is_linked[problem.others]]
    room = LONGEST_LINKED_MOVE / max(np.abs(linked).max(initial=0.0), SHORTEST_LINKED_MOVE)
    is_far = step.decrease > DECREASE_WORTH_EXPANDING * step.value_scale
    may_expand = is_far and is_trusted(problem, step) and not problem.penalty.is_nonsmooth
    longest = min(LINE_EXPANSION**2, room / LINE_EXPANSION) if may_expand else 1.0
    return line_search(problem, start, step.vector * min(room, 1.0), noise, order, longest)


def never_rises(problem: Problem, point: Point, move: Vector, noise: float, slope_noise: float) -> bool:
    """Tell whether the objective is neither higher nor rising after a long move, as it is past an optimum."""
    far = problem.evaluate(point.theta + move)
    return far.value <= point.value + noise and not abs(problem.slope(far, move, -1)) > slope_noise


def diverges(problem: Problem, point: Point, step: Vector, decrease: float, noise: float) -> bool:
    """Tell whether a step that predicts next to no `decrease` points along a plateau that never turns up."""
    if problem.penalty.has_bounds:  # only what no bound will stop can go on for ever
        step = np.where(np.isinf(np.where(step > 0, problem.penalty.high, problem.penalty.low)), step, 0.0)
        if not problem.slope(point, step, 1) < -decrease / 2:
            return False
    return all(never_rises(problem, point, far * step, noise + decrease, decrease) for far in PLATEAU_PROBES)
