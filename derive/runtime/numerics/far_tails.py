"""Tails where the usual formulas fail: too thin, too near an end, or past the accuracy of SciPy's own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from derive.runtime.arrays import Values, Vector
from derive.runtime.numerics.special import lazy_where, x_minus_log1p

LAGUERRE_NODES, LAGUERRE_WEIGHTS = np.polynomial.laguerre.laggauss(8)


def log_far_tail(
    log_density: Callable[[Values], Values], x: Vector, end: float, landmarks: Vector, side: int
) -> Vector:
    """Return the log of the mass from x to the lower end (side -1) or the upper one (side 1).

    Let t be the log of the distance to the end or from the last landmark, whichever is nearer. Far out, the
    mass per unit of t falls almost exponentially, which is what the Gauss-Laguerre rule integrates. The
    result is NaN where it does not fall.
    """
    inner = np.r_[-np.inf, np.sort(side * landmarks)]
    last = inner[np.searchsorted(inner, side * x) - 1]
    last = side * np.where(np.isfinite(last), last, side * x - np.abs(x) - 1)
    at_end = np.abs(x - end) <= np.abs(x - last)
    pivot, outward = np.where(at_end, end, last), np.where(at_end, -1.0, 1.0)

    def log_mass(at: Values) -> Values:
        return log_density(at) + np.log(np.abs(at - pivot))

    def rate_over(share: Values) -> Vector:
        behind = x - side * np.maximum(share * np.abs(distance), np.abs(np.spacing(x)))
        return (log_mass(behind) - here) / np.abs(np.log1p((behind - x) / distance))

    distance, here = x - pivot, log_mass(x)
    rate = rate_over(np.clip(1 / np.abs(rate_over(1e-4)), 1e-10, 0.25))
    steps = outward * LAGUERRE_NODES[:, None] / rate  # (nodes, len(x))
    nodes = pivot + distance * np.exp(steps)
    # The ratio to a pure exponential, at the nodes as they were rounded. It is 1 past the range of floats.
    excess = log_mass(nodes) - here + rate * outward * np.log((nodes - pivot) / distance)
    excess = np.where(
        np.isfinite(excess) & (np.abs(nodes - pivot) > 1e-305) & (np.abs(here) < 1e7), excess, 0.0
    )
    tail = here - np.log(rate) + special.logsumexp(excess, b=LAGUERRE_WEIGHTS[:, None], axis=0)
    return np.where(np.isneginf(here), -np.inf, np.where(rate > 1e-7, tail, np.nan))


def gamma_cdf(a: Values, v: Values) -> Values:
    """Return the regularized lower incomplete gamma function. SciPy's series stops short for a large a."""

    def temme(a: Values, v: Values) -> Values:
        """Temme's uniform expansion in 1/a, whose second coefficient is nearly constant here."""
        gap = (v - a) / a
        eta = -np.sqrt(2 * x_minus_log1p(gap))
        series = 1 / gap - 1 / eta - (1 / 540 + eta / 288) / a
        return special.ndtr(eta * np.sqrt(a)) - np.exp(-a * eta**2 / 2) / np.sqrt(2 * np.pi * a) * series

    return lazy_where(special.gammainc(a, v), (a > 5e4) & (v < a - 4 * np.sqrt(a)) & (v > a / 2), temme, a, v)


def student_cdf(nu: Values, t: Values) -> Values:
    """Return the CDF of Student's t. Near 0, SciPy's keeps only half its digits."""

    def central(nu: Values, t: Values) -> Values:
        return 0.5 + np.copysign(special.betainc(0.5, nu / 2, t**2 / (nu + t**2)), t) / 2

    return lazy_where(special.stdtr(nu, t), np.abs(t) < 0.02, central, nu, t)
