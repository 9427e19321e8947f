"""The second-order test of a stationary point whose Hessian is not positive definite."""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.solvers.newton.line_search import PLATEAU_PROBES, never_rises
from derive.runtime.solvers.newton.units import Units
from derive.runtime.solvers.outcome import Failure, Outcome

# Eigenvalues of the Hessian, scaled to a unit diagonal, below these count as zero and as negative.
FLAT_EIGENVALUE, NEGATIVE_EIGENVALUE = 1e-11, -1e-8
STATIONARY_VALUE_NOISE = 1e-12  # relative to the mean |loss|
SADDLE_STEP_LENGTHS = (1.0, -1.0, 0.1, -0.1, 0.01, -0.01)  # in natural units


def judge_stationary(problem: Problem, point: Point, units: Units, start: Vector) -> Outcome | Point:
    """Return an optimum or a failure, or a lower point beside a saddle, from which to go on."""
    structure, is_alone = problem.structure, not problem.has_others
    optimum = Outcome(point.theta, point.value)
    # A convex loss with cases can have a flat floor, all of whose points are optima.
    may_have_floor = structure.convex and is_alone and structure.breakpoints is not None
    if may_have_floor or problem.size > WIDE or problem.penalty.is_nonsmooth:
        return optimum if structure.convex else Outcome(point.theta, point.value, Failure.FLAT)
    least, flat = _flat_directions(point, units)
    noise = STATIONARY_VALUE_NOISE * point.loss_size
    if least < NEGATIVE_EIGENVALUE and (lower := _escape_saddle(problem, point, flat[:, 0], units, noise)):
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
