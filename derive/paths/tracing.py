"""What the ways of following a path have in common."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Values, Vector
from derive.runtime.problem.penalties import Penalty
from derive.runtime.result import Fit

Strength: TypeAlias = tuple[float, float]  # l1 and l2
Tick: TypeAlias = Callable[[], None]  # is called after each fit

ZEROING_MARGIN = 1 + 1e-9  # at the threshold itself, rounding could leave a coefficient of 1e-17


class IllConditioned(Exception):
    """A fast way along a path would lose too many digits, or not arrive, so the ordinary solver is needed."""


class Traced(NamedTuple):
    """The fits of all the rows, in the order of the strengths."""

    lines: list[tuple[Any, Any]]  # the intercept and the coefficients
    others: list[Sequence[float]]  # the estimates that `Setup.others` names
    converged: list[bool]
    best: Fit | None
    warnings: list[FitWarning]  # of that one


class Tracer(Protocol):
    """A way to fit one strength after another, each from the solution before."""

    def zeroing_l1(self, l2: float) -> float:
        """Return the least l1 at which every penalized coefficient is as near to 0 as its bounds allow."""

    def held_out(self, fold: int, strengths: Sequence[Strength], tick: Tick) -> tuple[list[float], int]:
        """Return a fold's mean loss under each fit of the other rows, and how many did not converge."""

    def whole(self, strengths: Sequence[Strength], best: int | None, tick: Tick) -> Traced:
        """Fit all the rows, and report in full at one of the strengths."""


def null_bounds(penalty: Penalty) -> tuple[Values, Values]:
    """Return the bounds that hold each penalized coefficient where an endless l1 would."""
    nearest = np.clip(0.0, penalty.low, penalty.high)
    is_held = penalty.factor > 0
    return np.where(is_held, nearest, penalty.low), np.where(is_held, nearest, penalty.high)


def least_holding_l1(penalty: Penalty, gradient: Vector) -> float:
    """Return the l1 that outweighs a gradient in the coefficients, which was taken within `null_bounds`."""
    nearest = np.clip(0.0, penalty.low, penalty.high)
    factor = penalty.l1_factor * np.ones_like(gradient)
    upward = np.where((nearest >= 0) & (nearest < penalty.high), -gradient, 0.0)
    downward = np.where((nearest <= 0) & (nearest > penalty.low), gradient, 0.0)
    excess = np.maximum(upward, downward) - penalty.rates
    return float((excess[factor > 0] / factor[factor > 0]).max(initial=0.0)) * ZEROING_MARGIN
