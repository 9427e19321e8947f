"""What every iterative method shares: its budget, and its outcome."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.objective import Point, Problem

INNER_ITERATIONS = 200  # for a solve that is one part of an iteration


class Failure(Enum):
    """Why a method stopped short of an optimum. Each value says so in the user's terms."""

    BUDGET = "the iteration budget, max_iter, was spent before the optimum was reached"
    DIVERGENT = "the objective keeps falling, so no optimum exists"
    UNBOUNDED = "the likelihood is unbounded: the model fits some rows exactly, and its spread runs to zero"
    FLAT = "the objective is flat here, so the estimates are not identified"
    STALLED = (
        "no step lowers the objective, though its gradient is not zero; it may be kinked there, "
        "at the edge of its domain, or lost in rounding"
    )
    UNDEFINED = "a prediction has reached the edge of the values at which the formula is defined"
    ROUNDING = "the objective can no longer be told from rounding there"
    HIDDEN_KINK = "the loss may have a kink that cannot be solved for eta, and so cannot be fitted exactly"
    CUSP = "the loss has a sharp cusp, which makes a local optimum wherever enough rows are fitted exactly"
    MOVING_KINK = (
        "the loss has a kink that moves with an estimated parameter, which this solver cannot "
        "follow; hold that parameter with `fixed`"
    )


@dataclass(eq=False)
class Budget:
    """When to stop, and the record of the iterations made."""

    tol: float
    max_iter: int
    callback: Callable[[int, float], object] | None = None
    least_decrease: float = 0.0  # screening stops once a step predicts less than this, relatively
    constant: float = 0.0  # the part of the objective that solvers do not see
    keeps_hessian: bool = False  # whether the standard errors will need the exact Hessian at the optimum
    history: list[float] = field(default_factory=list)

    @property
    def spent(self) -> bool:
        """Whether no iteration is left."""
        return len(self.history) >= self.max_iter

    def inner(self) -> Budget:
        """Return the budget of a solve that is one part of an iteration."""
        return Budget(self.tol, INNER_ITERATIONS)

    def record(self, objective: float) -> None:
        """Count an iteration."""
        self.history.append(float(objective + self.constant))
        if self.callback is not None:
            self.callback(len(self.history), self.history[-1])


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a method stopped. `failure` is None at an optimum."""

    theta: Vector
    value: float
    failure: Failure | None = None
    drift: Vector | None = None  # the direction in which it diverged or is flat, in natural units
    is_on_edge: bool = False  # of the model's domain, so that constraints hold it back
    optima: int = 1  # how many distinct ones a search has met
    warnings: tuple[str, ...] = ()  # about an optimum that is not an ordinary one
    last_point: tuple[Problem, Point] | None = None  # with that problem's Hessian, one negligible step away
    twin: Vector | None = None  # another theta that gives the same predictions, and means something else

    def within(self, theta: Vector, place: Any) -> Outcome:
        """Return this outcome for some coordinates as one for all of theta."""
        theta, drift = theta.copy(), np.zeros(len(theta))
        theta[place] = self.theta
        if self.drift is not None:
            drift[place] = self.drift
        return replace(self, theta=theta, drift=drift)
