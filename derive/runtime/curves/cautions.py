"""What the user should know of a fitted curve, beyond whether the fit converged."""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.solvers.outcome import Failure, Outcome

SCANNED_GAPS, POINTS_PER_GAP, POLE_ZOOMS = 100, 17, 8  # each zoom narrows a gap eightfold
POLE_HEIGHT = 1e4  # relative to the curve's range over the rows
ON_EDGE = 1e-8  # the distance from an end of the domain, relative to the curve's size


def curve_cautions(problem: CurveProblem, outcome: Outcome) -> list[str]:
    """Return the cautions, in words."""
    if outcome.failure is None:
        return _pole_between_rows(problem, outcome.theta)
    is_stuck = outcome.failure in (Failure.STALLED, Failure.BUDGET) and problem.curve.domain != "real"
    return _row_on_edge(problem, outcome.theta) if is_stuck else []


def _pole_between_rows(problem: CurveProblem, theta: Vector) -> list[str]:
    """A curve can come near an outlier by putting a pole beside it, and that may be the true minimum."""
    curve = problem.curve
    if len(curve.curve.columns) > 1 or any(variable.design is not None for variable in problem.coefficients):
        return []
    values = [LINKS[v.parameter.link].inverse(theta[span.start]) for v, span in problem.placed()]
    x = np.unique(curve.columns(problem.rows.sample(SCANNED_GAPS).take(slice(None)))[0])
    at_rows, gaps = curve.natural(0, [x], values).value, np.arange(len(x) - 1)
    if not len(gaps) or not np.ptp(at_rows):
        return []
    low, high = x[:-1], x[1:]
    for _ in range(POLE_ZOOMS):
        points = np.linspace(low, high, POINTS_PER_GAP)
        heights = np.nan_to_num(np.abs(curve.natural(0, [points], values).value - np.median(at_rows)))
        peak = heights.argmax(axis=0)
        low, high = (
            points[np.maximum(peak - 1, 0), gaps],
            points[np.minimum(peak + 1, POINTS_PER_GAP - 1), gaps],
        )
    if heights.max() < POLE_HEIGHT * np.ptp(at_rows):
        return []
    place = f"{curve.curve.columns[0].name} = {low[heights.max(axis=0).argmax()]:.6g}"
    return [
        f'the curve has a pole among the data, at {place}; declaring a coefficient "positive" may rule it out'
    ]


def _row_on_edge(problem: CurveProblem, theta: Vector) -> list[str]:
    eta, jacobian = problem.tangent(theta, problem.rows.take(slice(None)))
    for end in filter(np.isfinite, DOMAIN_ENDS[problem.curve.domain]):
        is_held = (np.abs(eta - end) <= ON_EDGE * np.abs(eta).max()) & jacobian.any(axis=0)
        if is_held.any():
            row = problem.describe_row(is_held.argmax())
            advice = "Type it so that it stays inside, as exp or a positive coefficient does"
            return [f"the curve has reached {end:g}, the edge of its domain, in {row}. {advice}"]
    return []
