"""The step of a proximal Newton method: the minimum of a quadratic model plus an l1 penalty.

It is found by an active-set method: Newton steps among the coordinates whose signs are known, as in the
feature-sign search of Lee, Battle, Raina and Ng (2007), but with several entering at once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.solvers.newton.curvature import Curvature, DenseCurvature

# The subproblem is solved once its subgradient has shrunk so much, or is rounding beside the curvature.
SUBGRADIENT_REDUCTION, SUBGRADIENT_ROUNDING = 1e-6, 1e-15
FEWEST_ENTERING = 10  # at once; otherwise the active set may double
# An exact solve may need a few rounds for each coordinate. An implicit one costs many passes.
BASE_ACTIVE_SET_ROUNDS, ROUNDS_PER_COORDINATE, IMPLICIT_ACTIVE_SET_ROUNDS = 50, 5, 3
PROJECTED_STEP_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.01)  # tried in turn, so as to pass several zeros at once


@dataclass(frozen=True, eq=False)
class L1Term:
    """rates @ |position + step|, as a function of the step."""

    position: Vector
    rates: Vector


def least_subgradient(gradient: Vector, position: Vector, rates: Vector) -> Vector:
    """Return the minimum-norm subgradient of the objective with its l1 penalty."""
    at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - rates, 0.0)
    return np.where(position == 0, at_zero, gradient + rates * np.sign(position))


def lasso_step(curvature: Curvature, damping: float, gradient: Vector, l1: L1Term) -> Vector | None:
    """Return the step, or None if the damped Hessian of the active coordinates is not definite."""
    position, rates = l1.position, l1.rates
    first = np.abs(least_subgradient(gradient, position, rates)).max()
    tolerance = max(SUBGRADIENT_ROUNDING * curvature.typical.max(), SUBGRADIENT_REDUCTION * first)
    rounds = IMPLICIT_ACTIVE_SET_ROUNDS
    if isinstance(curvature, DenseCurvature):
        rounds = BASE_ACTIVE_SET_ROUNDS + ROUNDS_PER_COORDINATE * len(position)
    for _ in range(rounds):
        here, subgradient = L1Term(position, rates), least_subgradient(gradient, position, rates)
        if np.abs(subgradient).max() <= tolerance:
            break
        direction = _active_set_direction(curvature, damping, subgradient, here, tolerance)
        if direction is None:
            return None
        found = _projected_move(curvature, damping, subgradient, here, direction)
        if found is None:
            break
        position, gradient = position + found[0], gradient + found[1]
    return position - l1.position


def _active_set_direction(
    curvature: Curvature, damping: float, subgradient: Vector, l1: L1Term, tolerance: float
) -> Vector | None:
    """Return Newton's direction in the nonzero coordinates and in those that most want to leave zero."""
    is_active = (l1.position != 0) | (l1.rates == 0)
    waiting = np.flatnonzero(~is_active & (np.abs(subgradient) > tolerance))
    entering = waiting[np.argsort(-np.abs(subgradient[waiting]))[: max(FEWEST_ENTERING, is_active.sum())]]
    while True:
        free = np.r_[np.flatnonzero(is_active), entering]
        solved = curvature.solve(-subgradient[free], damping, free) if len(free) else np.empty(0)
        if solved is None:
            return None
        direction = np.zeros_like(subgradient)
        direction[free] = solved
        # A coordinate may leave zero only on the side to which its subgradient points.
        agrees = direction[entering] * np.sign(subgradient[entering]) < 0
        if agrees.all() or not isinstance(curvature, DenseCurvature):
            direction[entering[~agrees]] = 0.0
            return direction
        if agrees.any():
            entering = entering[agrees]
        elif len(entering) > 1:
            entering = entering[:1]
        else:
            entering = entering[:0]


def _projected_move(
    curvature: Curvature, damping: float, subgradient: Vector, l1: L1Term, direction: Vector
) -> tuple[Vector, Vector] | None:
    """Return a move that descends and stops each coordinate at zero, and the change of the gradient."""
    position = l1.position
    crossing = (direction * np.sign(position) < 0) & (l1.rates > 0)
    to_zero = np.full(len(position), np.inf)
    to_zero[crossing] = -position[crossing] / direction[crossing]
    safe = min(to_zero.min(), 1.0)  # the step to the first zero always descends, but for rounding
    for step_length in [*(longer for longer in PROJECTED_STEP_LENGTHS if longer > safe), safe]:
        move = np.where(to_zero <= step_length, -position, step_length * direction)
        change = curvature.times(move) + damping * move
        if move @ (subgradient + change / 2) < 0:
            return move, change
    return None
