"""The second-order test of a stationary point whose Hessian is not positive definite."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.numerics.linalg import EPSILON
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.solvers.newton.line_search import PLATEAU_PROBES, never_rises
from derive.runtime.solvers.newton.units import Units
from derive.runtime.solvers.outcome import Failure, Outcome

# Eigenvalues of the Hessian, scaled to a unit diagonal, below these count as zero and as negative.
FLAT_EIGENVALUE, NEGATIVE_EIGENVALUE = 1e-11, -1e-8
STATIONARY_VALUE_NOISE = 1e-12  # relative to the mean |loss|
# A variable is suspect if the rest leave it under this share of its curvature. Along a bent ridge, a gradient
# adds about so much: that before the last step, or that of a sample which supplies the Hessian.
SUSPECT_SHARE, SUSPECT_SHARE_IN_SAMPLE = 1e-6, 0.2
RIDGE_BENDING = 10  # the most curvature that a unit of gradient is taken to add there
# On a log or logit scale, curvature is measured against at least this, so that mere rounding counts as zero.
LEAST_LINKED_CURVATURE = 0.01
SADDLE_STEP_LENGTHS = (1.0, -1.0, 0.1, -0.1, 0.01, -0.01)  # in natural units


def judge_stationary(problem: Problem, point: Point, units: Units, start: Vector) -> Outcome | Point:
    """Return an optimum or a failure, or a lower point beside a saddle, from which to go on."""
    structure = problem.structure
    is_alone = not problem.has_others
    optimum = Outcome(point.theta, point.value)
    # A convex loss with cases can have a flat floor, all of whose points are optima.
    may_have_floor = structure.convex and is_alone and structure.breakpoints is not None
    if may_have_floor or problem.size > WIDE or problem.penalty.is_nonsmooth:
        return optimum if structure.convex else Outcome(point.theta, point.value, Failure.FLAT)
    least, flat = _flat_directions(point, units)
    noise = STATIONARY_VALUE_NOISE * point.loss_size
    may_bend_down = not (is_alone and structure.convex) and least < NEGATIVE_EIGENVALUE
    if may_bend_down and (lower := _escape_saddle(problem, point, flat[:, 0], units, noise)):
        return lower
    is_redescending = is_alone and structure.location and not structure.convex  # flat far from all data
    if not is_redescending:
        drift = _divergent_direction(problem, point, flat, units, start, noise)
        if drift is not None:
            return Outcome(point.theta, point.value, Failure.DIVERGENT, drift)
    # The Hessian also vanishes at the bottom of a bowl such as e**4.
    around = (problem.evaluate(point.theta + move * units.each) for move in (*flat.T, *-flat.T))
    if is_alone and (structure.convex or all(other.value > point.value + noise for other in around)):
        return optimum
    return Outcome(point.theta, point.value, Failure.FLAT, np.abs(flat).max(axis=1))


def judge_identified(
    problem: Problem, point: Point, units: Units, optimum: Outcome, is_sampled: bool
) -> Outcome:
    """Return an optimum one short step from `point`, as a failure if its variables can move with no effect.

    Rounding makes a singular Hessian positive definite about as often as not, so steps converge on a ridge.
    """
    if problem.size > WIDE or problem.penalty.is_nonsmooth:
        return optimum
    floor = np.zeros(problem.size)
    for variable, span in problem.placed_others():
        if variable.is_linked and problem.likelihood:
            floor[span] = LEAST_LINKED_CURVATURE
    norms = np.sqrt(np.maximum(np.abs(point.hessian.diagonal()), floor))
    values, vectors = np.linalg.eigh(point.hessian / norms / norms[:, None])
    intercepts = [span.start for variable, span in list(problem.placed())[1:] if variable.basis.intercept]
    shares = 1 / (vectors[intercepts] ** 2 / np.maximum(values, EPSILON)).sum(axis=1)
    if (shares > (SUSPECT_SHARE_IN_SAMPLE if is_sampled else SUSPECT_SHARE)).all():
        return optimum
    units = replace(units, typical=np.maximum(units.typical, floor * units.each**2))
    last = problem.evaluate(optimum.theta, 2)
    least, flat = _flat_directions(last, units)
    if least > FLAT_EIGENVALUE + RIDGE_BENDING * np.abs(last.gradient * units.each / units.typical).max():
        return optimum
    return replace(optimum, failure=Failure.FLAT, drift=np.abs(flat).max(axis=1))


def _flat_directions(point: Point, units: Units) -> tuple[float, Matrix]:
    """Return the least eigenvalue, and an orthonormal basis of the directions with no positive curvature."""
    hessian = point.hessian * units.each * units.each[:, None]
    norms = np.sqrt(np.maximum(np.abs(hessian.diagonal()), units.typical))
    values, vectors = np.linalg.eigh(hessian / norms / norms[:, None])
    count = max(np.count_nonzero(values < FLAT_EIGENVALUE), 1)
    return values[0], np.linalg.qr(vectors[:, :count] * (norms.max() / norms[:, None]))[0]


def _escape_saddle(
    problem: Problem, point: Point, direction: Vector, units: Units, noise: float
) -> Point | None:
    """Return a lower point along a direction of negative curvature."""
    for step_length in SADDLE_STEP_LENGTHS:
        trial = problem.evaluate(point.theta + step_length * direction * units.each)
        if trial.finite and trial.value < point.value - noise:
            return trial
    return None


def _divergent_direction(
    problem: Problem, point: Point, flat: Matrix, units: Units, start: Vector, noise: float
) -> Vector | None:
    """Curvature can underflow on the way to infinity, which then lies further along the way that we came."""
    for origin in (start, 0.0):
        came = flat @ (flat.T @ ((point.theta - origin) / units.each))
        is_flat_behind = never_rises(problem, point, -came * units.each, noise, noise)
        is_flat_ahead = never_rises(problem, point, PLATEAU_PROBES[0] * came * units.each, noise, noise)
        if is_flat_ahead and not is_flat_behind:
            return came
    return None
