"""The mass of a density's far tail, by the Gauss-Laguerre rule."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from derive.runtime.arrays import Values, Vector

_LAGUERRE_NODES, _LAGUERRE_WEIGHTS = np.polynomial.laguerre.laggauss(8)
# A tail's rate of decay is a backward difference: first over a fixed fraction of the distance, and then over
# about one e-fold of the mass, but clear of rounding and of the origin of the distance.
_FIRST_RATE_STEP = 1e-4
_RATE_STEP_LIMITS = (1e-10, 0.25)
_LEAST_RATE = 1e-7  # a slower decay cannot be told from none
_LEAST_DISTANCE = 1e-305  # nearer to an end, floats lose digits to underflow
_LARGEST_LOG_MASS = 1e7  # beyond this, the rounding of the log outweighs the rule's correction


def _distance_origin(x: Vector, end: float, breakpoints: Vector, side: int) -> tuple[Vector, Vector]:
    """Return the nearer of the end and the last breakpoint, and the sign of the distance's outward change."""
    inner = np.r_[-np.inf, np.sort(side * breakpoints)]
    last = inner[np.searchsorted(inner, side * x) - 1]
    last = side * np.where(np.isfinite(last), last, side * x - np.abs(x) - 1)
    at_end = np.abs(x - end) <= np.abs(x - last)
    return np.where(at_end, end, last), np.where(at_end, -1.0, 1.0)


def log_far_tail(
    log_density: Callable[[Values], Values], x: Vector, end: float, breakpoints: Vector, side: int
) -> Vector:
    """Return the log of the mass from x to the lower end (side -1) or the upper one (side 1).

    Let t be the log of the distance to the end or from the last breakpoint, whichever is nearer. Far out, the
    mass per unit of t falls almost exponentially, which is what the Gauss-Laguerre rule integrates. The
    result is NaN where it does not fall.
    """
    origin, outward = _distance_origin(x, end, breakpoints, side)

    def log_mass(at: Values) -> Values:
        return log_density(at) + np.log(np.abs(at - origin))

    def rate_over(fraction: Values) -> Vector:
        behind = x - side * np.maximum(fraction * np.abs(distance), np.abs(np.spacing(x)))
        return (log_mass(behind) - here) / np.abs(np.log1p((behind - x) / distance))

    distance = x - origin
    here = log_mass(x)
    rate = rate_over(np.clip(1 / np.abs(rate_over(_FIRST_RATE_STEP)), *_RATE_STEP_LIMITS))
    steps = outward * _LAGUERRE_NODES[:, None] / rate  # (nodes, len(x))
    nodes = origin + distance * np.exp(steps)
    # The ratio to a pure exponential, at the nodes as they were rounded. It is 1 past the range of floats.
    excess = log_mass(nodes) - here + rate * outward * np.log((nodes - origin) / distance)
    in_range = (np.abs(nodes - origin) > _LEAST_DISTANCE) & (np.abs(here) < _LARGEST_LOG_MASS)
    excess = np.where(np.isfinite(excess) & in_range, excess, 0.0)
    tail = here - np.log(rate) + special.logsumexp(excess, b=_LAGUERRE_WEIGHTS[:, None], axis=0)
    return np.where(np.isneginf(here), -np.inf, np.where(rate > _LEAST_RATE, tail, np.nan))
