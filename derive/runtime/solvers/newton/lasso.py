"""The step of a proximal Newton method: the minimum of a quadratic model plus an l1 penalty, within bounds.

It is found by an active-set method: Newton steps among the coordinates whose signs are known, as in the
feature-sign search of Lee, Battle, Raina and Ng (2007), but with several entering at once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Mask, Vector
from derive.runtime.problem.penalties import TotalPenalty
from derive.runtime.solvers.newton.curvature import Curvature, DenseCurvature
from derive.runtime.threads import borrowed_threads

# The subproblem is solved once its subgradient has shrunk so much, or is rounding beside the curvature.
SUBGRADIENT_REDUCTION, SUBGRADIENT_ROUNDING = 1e-6, 1e-15
FEWEST_ENTERING = 10  # at once; otherwise the active set may double
# An exact solve may need a few rounds for each coordinate. An implicit one costs many passes.
BASE_ACTIVE_SET_ROUNDS, ROUNDS_PER_COORDINATE, IMPLICIT_ACTIVE_SET_ROUNDS = 50, 5, 3
PROJECTED_STEP_LENGTHS = (1.0, 0.5, 0.25, 0.1, 0.01)  # tried in turn, so as to pass several zeros at once


class L1Term(NamedTuple):
    """rates @ |x| for low <= x <= high, around x = position."""

    position: Vector
    rates: Vector
    low: Vector
    high: Vector

    @staticmethod
    def of(penalty: TotalPenalty, theta: Vector, units: Any = 1.0) -> L1Term:
        """Return the nonsmooth part of a penalty around theta, in some units."""
        return L1Term(theta / units, penalty.l1_rates * units, penalty.low / units, penalty.high / units)

    def least_subgradient(self, gradient: Vector) -> Vector:
        """Return the minimum-norm subgradient of a smooth function plus this term."""
        x, rates = self.position, self.rates
        upward = np.minimum(gradient + np.where(x < 0, -rates, rates), 0.0)
        downward = np.maximum(gradient + np.where(x > 0, rates, -rates), 0.0)
        return np.where(x < self.high, upward, 0.0) + np.where(x > self.low, downward, 0.0)

    def is_smooth(self) -> Mask:
        """Tell for each coordinate whether it is clear of its kink and of its bounds."""
        x = self.position
        return ((x != 0) | (self.rates == 0)) & (self.low < x) & (x < self.high)

    def stops(self, direction: Vector) -> Vector:
        """Return the first kink or bound that each coordinate meets along a direction."""
        nears_zero = (direction * np.sign(self.position) < 0) & (self.rates > 0)
        ahead = np.where(nears_zero, 0.0, np.copysign(np.inf, direction))
        return np.minimum(np.maximum(ahead, self.low), self.high)


@borrowed_threads()  # it alternates between NumPy's BLAS and SciPy's, whose threads would fight
def lasso_minimum(
    curvature: Curvature,
    damping: float,
    gradient: Vector,
    l1: L1Term,
    reduction: float = SUBGRADIENT_REDUCTION,
) -> Vector | None:
    """Return the best position, or None if the damped Hessian of the active coordinates is not definite."""
    subgradient = l1.least_subgradient(gradient)
    tolerance = max(SUBGRADIENT_ROUNDING * curvature.typical.max(), reduction * np.abs(subgradient).max())
    rounds = IMPLICIT_ACTIVE_SET_ROUNDS
    if isinstance(curvature, DenseCurvature):
        rounds = BASE_ACTIVE_SET_ROUNDS + ROUNDS_PER_COORDINATE * len(gradient)
    for _ in range(rounds):
        if np.abs(subgradient).max() <= tolerance:
            break
        direction = _active_set_direction(curvature, damping, subgradient, l1, tolerance)
        if direction is None:
            return None
        found = _projected_move(curvature, damping, subgradient, l1, direction)
        if found is None:
            break
        l1 = l1._replace(position=found[0])
        gradient = gradient + found[1]
        subgradient = l1.least_subgradient(gradient)
    return l1.position


def lasso_step(curvature: Curvature, damping: float, gradient: Vector, l1: L1Term) -> Vector | None:
    """Return the step to `lasso_minimum`, or None if there is none."""
    position = lasso_minimum(curvature, damping, gradient, l1)
    return None if position is None else position - l1.position


def _active_set_direction(
    curvature: Curvature, damping: float, subgradient: Vector, l1: L1Term, tolerance: float
) -> Vector | None:
    """Return Newton's direction in the free coordinates and in those that most want to be freed."""
    is_active = l1.is_smooth()
    sizes = np.abs(subgradient)
    (active,), (waiting,) = is_active.nonzero(), (~is_active & (sizes > tolerance)).nonzero()
    entering = waiting[np.argsort(-sizes[waiting])[: max(FEWEST_ENTERING, len(active))]]
    while True:
        free = np.concatenate([active, entering])
        solved = curvature.solve(-subgradient[free], damping, free) if len(free) else np.empty(0)
        if solved is None:
            return None
        direction = np.zeros(len(subgradient))
        direction[free] = solved
        # A coordinate may leave zero or a bound only on the side to which its subgradient points.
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
    """Return a lower position, with each coordinate stopped at zero or a bound, and the gradient's change."""
    position = l1.position
    stops = l1.stops(direction)
    to_stop = np.divide(stops - position, direction, np.full(len(position), np.inf), where=direction != 0)
    safe = min(to_stop.min(), 1.0)  # the step to the first stop always descends, but for rounding
    for step_length in [*(longer for longer in PROJECTED_STEP_LENGTHS if longer > safe), safe]:
        is_stopped = to_stop <= step_length
        move = np.where(is_stopped, stops - position, step_length * direction)
        change = curvature.times(move) + damping * move
        if move @ (subgradient + change / 2) < 0:
            return np.where(is_stopped, stops, position + move), change
    return None
