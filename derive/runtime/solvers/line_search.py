"""Searches along one direction."""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.objective import Point, Problem


def line_search(
    problem: Problem, start: Point, step: Vector, noise: float, order: int = 1, longest: float = 1.0
) -> tuple[Point, float]:
    """Return a lower point, and the multiple of `step` that reaches it; that is 0 if there is none.

    Close to an optimum, differences of values drown in `noise` long before slopes do, so slopes decide.
    """
    first_slope = problem.slope(start, step, 1)
    best, best_share = start, 0.0
    (low, low_slope), (high, high_slope) = (0.0, first_slope), (np.inf, np.nan)
    share, refinements = 1.0, 0
    for attempt in range(50 if first_slope < 0 else 0):
        trial = problem.evaluate(start.theta + share * step, order if attempt == 0 else 1)
        slope = problem.slope(trial, step, -1) if trial.finite else np.nan
        lower = trial.finite and trial.value <= best.value + noise
        if lower and (slope <= 0 or (slope <= -0.5 * first_slope and trial.value <= best.value + noise / 2)):
            best, best_share = trial, share
            # From the steep side of an exponential, Newton's step leaves 1/e of the slope.
            if slope >= (0.35 if attempt == 0 else 0.5 if np.isfinite(high) else 0.0) * first_slope:
                break
        if lower and slope < 0:
            low, low_slope = share, slope
        else:
            high, high_slope = share, slope
        refinements += best_share > 0
        if refinements > 5 or (np.isinf(high) and share >= longest):
            break
        if np.isinf(high):
            share *= 3
        else:
            secant = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.2
            share = low + (high - low) * min(max(secant, 0.1), 0.7)
    return best, best_share


def never_rises(problem: Problem, point: Point, move: Vector, noise: float, slope_noise: float) -> bool:
    """Tell whether the objective is neither higher nor rising after a long move, as it is past an optimum."""
    far = problem.evaluate(point.theta + move)
    return far.value <= point.value + noise and not abs(problem.slope(far, move, -1)) > slope_noise


def runs_away(problem: Problem, point: Point, step: Vector, promise: float, noise: float) -> bool:
    """Tell whether a step that promises next to nothing points along a plateau that never turns up."""
    return all(never_rises(problem, point, far * step, noise + promise, promise) for far in (30, 150))
