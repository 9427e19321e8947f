"""What the user should know of a fitted curve, beyond whether the fit converged."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.curves.labelling import SAME_VALUE
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.data.blocks import CENSORING
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.solvers.outcome import Failure, Outcome

SCANNED_GAPS, POINTS_PER_GAP, POLE_ZOOMS = 100, 17, 8  # each zoom narrows a gap eightfold
POLE_HEIGHT = 1e4  # relative to the curve's range over the rows
ON_EDGE = 1e-8  # the distance from an end of the domain, relative to the curve's size
LOGARITHMS = {"log": np.log, "log10": np.log10, "log2": np.log2}
AT_LEAST_LOSS = 1e-8  # a Newton step in the predicted parameter that is only rounding


def curve_warnings(problem: CurveProblem, outcome: Outcome) -> list[str]:
    """Return the warnings, in words."""
    warnings = _logarithmic_scale(problem, outcome.theta)
    if outcome.failure is None:
        return warnings + _pole_between_rows(problem, outcome.theta) + _twin(problem, outcome)
    is_stuck = outcome.failure in (Failure.STALLED, Failure.BUDGET) and problem.curve.domain != "real"
    return warnings + (_row_on_edge(problem, outcome.theta) if is_stuck else [])


def _logarithmic_scale(problem: CurveProblem, theta: Vector) -> list[str]:
    """A family may predict log(y), as the lognormal does. Then a curve that is no logarithm is suspect."""
    family = problem.family
    curve = problem.curve.curve
    if (
        family.structure.location
        or family.loss.model.target
        or problem.curve.domain != "real"
        or curve.is_logarithm
        or problem.shared  # as with a map of both sides, whose scale the family alone does not settle
    ):
        return []
    block = problem.rows.sample(SCANNED_GAPS).take(slice(None))
    block = replace(block, columns={name: v for name, v in block.columns.items() if name != CENSORING})
    block = block.take(block.y > 0)
    others = family.reader(theta[problem.size :])(block)[1:]
    for name, logarithm in LOGARITHMS.items():
        terms = family.terms(2, block, [logarithm(block.y), *others])
        if block.count and np.all(np.abs(terms.first[0]) < AT_LEAST_LOSS * terms.at(0, 0)):
            fault = f"the curve is on the scale of {name}(y), which is what this family predicts"
            return [f'{fault}. For a curve on the scale of y, type "{name}({curve.formula})"']
    return []


def _twin(problem: CurveProblem, outcome: Outcome) -> list[str]:
    """Name the coefficients in which a twin differs: a regressed one at the row where it differs most."""
    if outcome.twin is None:
        return []
    block = problem.rows.take(slice(None))
    found = dict[str, str]()
    twin = dict[str, str]()
    pairs = zip(
        *(problem.linked_values(theta, block) for theta in (outcome.theta, outcome.twin)), strict=True
    )
    for parameter, pair in zip(problem.curve.free, pairs, strict=True):
        values = LINKS[parameter.link].inverse(np.reshape(pair, (2, -1)))
        own, other = values[:, np.ptp(values, axis=0).argmax()]
        if abs(own - other) > SAME_VALUE * abs(own):
            found[parameter.name] = f"{own:.3g}"
            twin[parameter.name] = f"{other:.3g}"
    own, other = (", ".join(f"{name} = {value}" for name, value in each.items()) for each in (found, twin))
    hint = ", ".join(f'"{name}": {value}' for name, value in list(twin.items())[:1])
    fault = f"the data cannot choose between {own}, which is returned, and {other}: both give the same curve"
    return [f"{fault}. Choose by a rough value in `start`, as in start={{{hint}}} for the second"]


def _pole_between_rows(problem: CurveProblem, theta: Vector) -> list[str]:
    """A curve can come near an outlier by putting a pole beside it, and that may be the true minimum."""
    curve = problem.curve
    if len(curve.curve.columns) > 1 or any(variable.design is not None for variable in problem.coefficients):
        return []
    values = [LINKS[v.parameter.link].inverse(theta[span.start]) for v, span in problem.placed()]
    x = np.unique(curve.columns(problem.rows.sample(SCANNED_GAPS).take(slice(None)))[0])
    at_rows = curve.natural(0, [x], values).value
    gaps = np.arange(len(x) - 1)
    if not len(gaps) or not np.ptp(at_rows):
        return []
    low, high = x[:-1], x[1:]
    middle = np.sort(at_rows)[len(x) // 2]
    shares = np.arange(POINTS_PER_GAP)[:, np.newaxis] / (POINTS_PER_GAP - 1)
    for zoom in range(POLE_ZOOMS):
        points = low * (1 - shares) + high * shares
        heights = np.fmax(np.abs(curve.natural(0, [points], values).value - middle), 0.0)  # 0 for NaN
        peak = heights.argmax(axis=0)
        if zoom and not (peak % (POINTS_PER_GAP - 1)).any() and heights.max() <= np.ptp(at_rows):
            return []  # it is still highest at an end of each gap
        low, high = (
            points[np.maximum(peak - 1, 0), gaps],
            points[np.minimum(peak + 1, POINTS_PER_GAP - 1), gaps],
        )
    if heights.max() < POLE_HEIGHT * np.ptp(at_rows):
        return []
    if heights.max() < POLE_HEIGHT * np.ptp(problem.values(theta, problem.rows.take(slice(None)))):
        return []  # a narrow peak, whose rows the sample lacks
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
