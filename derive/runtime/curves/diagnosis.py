"""Naming the coefficients of a curve that the data cannot identify, or that run away."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.numerics.linalg import norm
from derive.runtime.solvers.outcome import Failure, Outcome

DIAGNOSED_ROWS = 20_000
DEPENDENT_COLUMNS = 1e-11  # a singular value of the Jacobian with unit columns that is only rounding
WEAK_DIRECTION = 1e-4  # one that is blamed for a descent that has failed
IDLE_COEFFICIENT = 1e-11  # a change by its own size moves the curve by less than this, relatively
INVOLVED = 0.05  # the least share of a weak direction that a named coefficient has
RUN_AWAY_FACTOR, RUN_AWAY_LINKED = 30.0, 4.0  # times its start, or its move on a link scale
PLATEAU_STRETCH, PLATEAU_RETREAT = 4.0, 1e-6  # a runaway can grow by the first, but not shrink by the second
UNCHANGED_CURVE = 1e-7  # relative


def diagnose_curve(problem: CurveProblem, outcome: Outcome, origin: Vector) -> Outcome:
    """Return the outcome, as a failure if some coefficients are not determined. It began at `origin`."""
    theta = outcome.theta
    if not np.isfinite(outcome.value) or not problem.size:
        return outcome
    suspects = _undetermined(problem.on(problem.rows.sample(DIAGNOSED_ROWS)), outcome, origin)
    if suspects.any() and problem.rows.count > DIAGNOSED_ROWS:
        suspects = _undetermined(problem, outcome, origin)  # a few rows may be all that determine one
    if not suspects.any():
        return outcome
    drift = np.zeros(len(theta))
    for variable, span in problem.placed():
        for at in filter(suspects.__getitem__, range(span.start, span.stop)):
            drift[at] = _escape(problem, theta, origin, at, variable.is_linked)
    if drift.any():
        return replace(outcome, failure=Failure.DIVERGENT, drift=drift)
    drift[: problem.size] = suspects
    return replace(outcome, failure=Failure.FLAT, drift=drift)


def _undetermined(problem: CurveProblem, outcome: Outcome, origin: Vector) -> Any:
    """Tell for each coordinate whether it has no effect, or one that others can undo."""
    theta, count = outcome.theta, problem.size
    eta, jacobian = problem.tangent(theta, problem.rows.take(slice(None)))
    if not np.isfinite(jacobian).all():
        return ~np.isfinite(jacobian).all(axis=1)
    sizes = np.abs(jacobian).max(axis=1)
    reach = np.maximum(np.abs(theta), np.abs(origin))[:count]
    for variable, span in problem.placed():
        is_linear = variable.parameter.name in problem.curve.curve.linear
        reach[span] = 1.0 if variable.is_linked else np.inf if is_linear else reach[span].max() or np.inf
    is_idle = (sizes == 0) | (sizes * reach < IDLE_COEFFICIENT * np.abs(eta).max())
    penalty = problem.joint.penalty  # which determines what it acts on, whatever the data say
    is_free = ((penalty.l1_rates == 0) & (penalty.add_curvature(theta, np.zeros(len(theta))) == 0))[:count]
    suspects, is_active = is_free & is_idle, is_free & ~is_idle
    if is_active.any():
        is_stuck = outcome.failure not in (None, Failure.UNBOUNDED) and not suspects.any()
        columns = jacobian[is_active] / sizes[is_active, None]
        suspects[is_active] = _dependent(columns, WEAK_DIRECTION if is_stuck else DEPENDENT_COLUMNS)
    return suspects


def _dependent(columns: Matrix, tolerance: float) -> Vector:
    unit = (columns / np.linalg.norm(columns, axis=1, keepdims=True)).T
    padded = np.vstack([np.linalg.qr(unit, mode="r"), np.zeros((len(columns), len(columns)))])
    _, singular, directions = np.linalg.svd(padded)
    return np.linalg.norm(directions[singular < tolerance], axis=0) > INVOLVED


def _escape(problem: CurveProblem, theta: Vector, origin: Vector, at: int, is_linked: bool) -> float:
    """Return the direction in which a coordinate is on its way to infinity, or 0."""
    if is_linked and abs(theta[at] - origin[at]) > RUN_AWAY_LINKED:
        return float(np.sign(theta[at] - origin[at]))
    if not is_linked and abs(theta[at]) > RUN_AWAY_FACTOR * abs(origin[at]) > 0:
        return float(np.sign(theta[at]))
    block = problem.rows.sample(DIAGNOSED_ROWS).take(slice(None))
    eta = problem.values(theta, block)

    def is_same(factor: float) -> bool:
        moved = theta.copy()
        moved[at] = theta[at] + np.log(factor) if is_linked else theta[at] * factor
        return norm(problem.values(moved, block) - eta) <= UNCHANGED_CURVE * norm(eta)

    if is_same(PLATEAU_STRETCH) and not is_same(PLATEAU_RETREAT):
        return 1.0 if is_linked else float(np.sign(theta[at]))
    return -1.0 if is_linked and is_same(PLATEAU_RETREAT) and not is_same(1 / PLATEAU_RETREAT) else 0.0
