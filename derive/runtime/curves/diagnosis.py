"""Naming the coefficients of a curve that the data cannot identify, or that run away."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.curves.factor import TangentFactor, factor_of
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.numerics.linalg import norm
from derive.runtime.solvers.diagnosis import NOTABLE_DRIFT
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
    factor = factor_of(outcome)
    if not np.isfinite(outcome.value) or not problem.size:
        return outcome
    sample = problem if factor else problem.on(problem.rows.sample(DIAGNOSED_ROWS))
    suspects = _undetermined(sample, outcome, origin)
    if suspects.any() and sample is not problem:
        suspects = _undetermined(problem, outcome, origin)  # a few rows may be all that determine one
    if not suspects.any():
        return outcome
    drift = np.zeros(len(theta))
    for at in np.flatnonzero(suspects).tolist():
        drift[at] = _escape(problem, theta, origin, at, problem.is_linked[at])
    is_falling = outcome.failure is Failure.DIVERGENT or (outcome.failure and not drift.any())
    if factor and is_falling and (heading := _heading(problem, factor) * suspects).any():
        drift[: problem.size] = heading
    if drift.any():
        return replace(outcome, failure=Failure.DIVERGENT, drift=drift)
    drift[: problem.size] = suspects
    return replace(outcome, failure=Failure.FLAT, drift=drift)


def _units(problem: CurveProblem, magnitudes: Vector) -> Vector:
    """Return what is a large change in each coordinate: its coefficient's magnitude, or 1 on a link scale."""
    units = np.empty(problem.size)
    for variable, span in problem.placed():
        units[span] = 1.0 if variable.is_linked else max(magnitudes[span], default=0.0) or np.inf
    return units


def _undetermined(problem: CurveProblem, outcome: Outcome, origin: Vector) -> Any:
    """Tell for each coordinate whether it has no effect, or one that others can undo."""
    theta = outcome.theta
    count = problem.size
    factor = factor_of(outcome) or TangentFactor(problem, theta)
    if factor.size == np.inf:
        return ~np.isfinite(problem.tangent(theta, problem.rows.take(slice(None)))[1]).all(axis=1)
    sizes = factor.slope_sizes
    reach = _units(problem, np.maximum(np.abs(theta), np.abs(origin)))
    reach[problem.is_linear] = np.inf
    is_idle = (sizes == 0) | (sizes * reach < IDLE_COEFFICIENT * factor.eta_size)
    if not (outcome.failure or is_idle.any()) and factor.weakest > DEPENDENT_COLUMNS:
        return is_idle
    penalty = problem.joint.penalty  # which determines what it acts on, whatever the data say
    is_free = ((penalty.l1_rates == 0) & (penalty.add_curvature(theta, np.zeros(len(theta))) == 0))[:count]
    suspects, is_active = is_free & is_idle, is_free & ~is_idle
    if is_active.any():
        is_stuck = outcome.failure not in (None, Failure.UNBOUNDED) and not suspects.any()
        _, singular, directions = np.linalg.svd(factor.triangle[:, is_active] / sizes[is_active])
        is_weak = singular < (WEAK_DIRECTION if is_stuck else DEPENDENT_COLUMNS)
        suspects[is_active] = np.linalg.norm(directions[is_weak], axis=0) > INVOLVED
    return suspects


def _heading(problem: CurveProblem, factor: TangentFactor) -> Vector:
    """Return the directions of the coordinates that the next step would carry furthest towards infinity."""
    theta = factor.theta[: problem.size]
    moves = factor.step / _units(problem, np.abs(theta))
    is_outward = problem.is_linked | (moves * theta > 0)
    return np.sign(moves) * is_outward * (np.abs(moves) > NOTABLE_DRIFT * np.abs(moves).max())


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
