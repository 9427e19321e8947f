"""Plain numbers from a function in mpmath: its settled values, its slopes, and the place of its minimum."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import mpmath
import numpy as np
from mpmath import mpf
from scipy.optimize import minimize

from derive.runtime.arrays import Vector
from derive.verify.oracle import differences

Function = Callable[[Sequence[mpf]], mpf]
# 1 - p at eta = 800 needs 350 digits, and a second difference loses 45. Each pair has a precision that
# suffices, since two that both lose a small term would agree on a wrong value.
_DIGITS = (80, 450, 600)
_SETTLED = 1e-12  # relative, between two precisions
_LARGEST = 1e100  # a larger value leaves intermediate products no room
_SEARCH_DIGITS = 30
_FLAT = 1e-7  # a slope that central differences of doubles can still tell from 0
_AGREEMENT = 1e-4  # of two searches; the emitted test allows ten times as much
_REACH = 3.0  # an optimum that lies further from the values that made the data is on its way to a limit
_OUTSIDE = 1e3  # the loss beyond a support that moves; a line search backs away only from a finite one
_SECOND_START = 0.1
_SIMPLEX_SIZES = (0.1, 1e-2, 1e-3)  # a simplex can collapse on a kink, so it is started afresh


def settled(compute: Callable[[], Sequence[mpf]]) -> Vector | None:
    """Return some values once two precisions agree on them, or None if they never do or are out of range."""

    def at(digits: int) -> Vector:
        with mpmath.workdps(digits):
            return np.array([float(value) for value in compute()])

    for fewer, more in pairwise(map(at, _DIGITS)):
        if (np.abs(more) < _LARGEST).all() and np.allclose(fewer, more, rtol=_SETTLED, atol=_SETTLED):
            return more
    return None


def with_slopes(function: Function, point: Sequence[float]) -> list[mpf]:
    """Return a function's value, and then its slope in each coordinate."""

    def slope(i: int) -> mpf:
        return differences(lambda at: function([*exact[:i], *at, *exact[i + 1 :]]), [point[i]])[1]

    exact = [mpf(value) for value in point]
    return [function(exact), *map(slope, range(len(point)))]


def _descend(objective: Callable[[Vector], float], start: Vector) -> Vector:
    """Return a local minimum: by BFGS, and then by Nelder and Mead's method if that stopped at a kink."""
    found = minimize(objective, start, method="BFGS", jac="3-point", options={"gtol": _FLAT})
    has_stopped_early = not np.abs(found.jac).max() < 10 * _FLAT
    place = found.x
    for size in _SIMPLEX_SIZES if has_stopped_early and np.abs(place - start).max() < _REACH else ():
        simplex = place + size * np.eye(len(place) + 1, len(place), k=-1)
        options = {"initial_simplex": simplex, "xatol": _AGREEMENT / 100, "fatol": np.inf}
        place = minimize(objective, place, method="Nelder-Mead", options=options).x
    return place


@np.errstate(all="ignore")
def minimum_near(function: Function, start: Sequence[float]) -> Vector | None:
    """Return the place of a minimum, or None unless searches from two starts end at the same one nearby."""

    def objective(at: Vector) -> float:
        with mpmath.workdps(_SEARCH_DIGITS):
            value = float(function([mpf(float(each)) for each in at]) - at_start)
        return value if np.isfinite(value) else _OUTSIDE

    with mpmath.workdps(_SEARCH_DIGITS):
        at_start = function([mpf(each) for each in start])
    first = _descend(objective, np.array(start))
    if not (objective(first) < _OUTSIDE and np.abs(first - start).max() < _REACH):
        return None
    second = _descend(objective, first + _SECOND_START * np.cos(np.arange(len(first))))
    return first if np.abs(first - second).max() < _AGREEMENT else None


def rounded(values: object, digits: int) -> Vector:
    """Return numbers with so many digits, which keeps a file short and the same on any machine."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"), [float])(values)
