"""The incomplete gamma and beta functions: their logs with derivatives in every argument, and some CDFs.

SciPy has no derivatives in the shapes. In s = log(x) or logit(x) both densities are log-concave, so the
tail that lies away from the mode is an easy integral, and the derivatives of its log are moments under it.
Each log tail returns the value, the gradient and the Hessian's upper triangle, row by row.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.numerics.gamma_functions import trigamma
from derive.runtime.numerics.special import (
    LARGEST_EXPONENT,
    expit,
    lazy_where,
    log1mexp,
    softplus,
    x_minus_log1p,
)

# Below this shape nearly all the mass is in one tail, whose complement would cancel. The other tail is then
# integrated itself, with more nodes, since it is flat for long before it falls.
_TINY_SHAPE = 1e-3
_NODES, _FLAT_TAIL_NODES = 100, 1000
_FLAT_TAIL_RATE = 0.02  # taken as the rate of decay of such a tail, so that the nodes reach its fall
# The rule's variable starts where a step is 1e-20 of the tail's scale, and ends where it is 70 times that.
_GRID_START, _GRID_LENGTH = -3.75, 8

_TEMME_FROM_SHAPE = 5e4  # SciPy's series runs out of terms for larger shapes
_TEMME_FROM_DEVIATIONS = 4  # nearer to the mean, SciPy has a uniform expansion of its own
_STUDENT_CENTRAL = 0.02  # within this distance of 0, SciPy's CDF loses digits
_LOG_STUDENT_FAR = -40.0  # of nu/(nu + t**2); below it the tail is a pure power, to rounding


def _tail_nodes(
    lower: Values, slope: Values, curvature: Values, last_rate: Values, flat: Values
) -> tuple[Values, Values]:
    """Return the steps into a tail and their weights, by a double-exponential rule: (rows..., nodes).

    The rule is the trapezoidal one in u, for steps exp(u - exp(-u)), which suits exponential decay. The
    log-density has this slope and curvature at the start, and far out falls at least at `last_rate`.
    """
    count = _FLAT_TAIL_NODES if np.any(flat) else _NODES
    last_rate = np.where(flat, np.minimum(last_rate, _FLAT_TAIL_RATE), last_rate)
    rate = np.abs(slope) + np.sqrt(curvature) + np.minimum(last_rate, 1.0)
    slowdown = np.maximum(rate / np.maximum(last_rate, np.abs(slope) - 1), 1.0)
    spacing = (_GRID_LENGTH + np.log(slowdown)) / count
    grid = spacing * np.arange(count + 1) + _GRID_START
    steps = np.exp(grid - np.exp(-grid)) / rate
    return np.where(lower, -steps, steps), steps * (1 + np.exp(-grid)) * spacing


def _tail_moments(
    height: Values,
    masses: Values,
    scores: Sequence[tuple[Values, Values]],
    curvatures: Sequence[Values],
    wanted: Values,
) -> tuple[Values, ...]:
    """Sum over the nodes, and take the complement of the tail where it is not the one `wanted`.

    A score is a derivative of the log-density, as its value at the start and its change at each node. The
    gradient of the log of the tail is the mean score. Its Hessian is the mean of the second derivatives,
    `curvatures`, plus the covariance of the scores.
    """
    total = masses.sum(axis=-1, keepdims=True)

    def mean(values: Values) -> Values:
        return np.where(masses > 0, masses / total * values, 0.0).sum(axis=-1, keepdims=True)

    value = height + np.log(total)
    shifts = [mean(change) for _, change in scores]
    first = [start + shift for (start, _), shift in zip(scores, shifts, strict=True)]
    odds = 1 / np.expm1(-value)

    def oriented(own: Values, of_complement: Values) -> Values:
        return np.where(wanted, own, np.where(odds > 0, -odds * of_complement, 0.0))[..., 0]

    results = [np.where(wanted, value, log1mexp(-value))[..., 0], *(oriented(d, d) for d in first)]
    pairs = combinations_with_replacement(range(len(scores)), 2)
    for (i, j), curvature in zip(pairs, curvatures, strict=True):
        second = mean(curvature + (scores[i][1] - shifts[i]) * (scores[j][1] - shifts[j]))
        results.append(oriented(second, second + (1 + odds) * first[i] * first[j]))
    return tuple(results)


def log_gamma_tail(side: int, a: Values, s: Values) -> tuple[Values, ...]:
    """Return log P(a, exp(s)) for side -1, or log Q(a, exp(s)) for side 1, with derivatives in a and s."""
    a, s = (np.asarray(v, dtype=float)[..., np.newaxis] for v in (a, np.minimum(s, LARGEST_EXPONENT)))
    x = np.exp(s)
    flat = (side > 0) & (a < _TINY_SHAPE)
    lower = (x < a + 1) & ~flat
    step, weights = _tail_nodes(lower, a - x, x, np.where(lower, a, a + 1), flat)
    growth = np.where(np.abs(step) < 1, x * np.expm1(step), np.exp(s + step) - x)
    scores = [(s - special.digamma(a), step), (a - x, -growth)]
    curvatures = [-trigamma(a), 1.0, -x - growth]
    height = a * s - x - special.gammaln(a)
    return _tail_moments(height, weights * np.exp(a * step - growth), scores, curvatures, lower == (side < 0))


def log_beta_tail(p: Values, q: Values, s: Values) -> tuple[Values, ...]:
    """Return log I(p, q, expit(s)), with derivatives in p, q and s."""
    p, q, s = (np.asarray(v, dtype=float)[..., np.newaxis] for v in (p, q, s))
    x, rest = expit(s), expit(-s)
    slope = p * rest - q * x
    flat = q < _TINY_SHAPE
    lower = (x < (p + 1) / (p + q + 2)) | flat
    step, weights = _tail_nodes(lower, slope, (p + q) * x * rest, np.where(lower, p, q), flat)
    x_at, rest_at = expit(s + step), expit(-s - step)
    log_x, log_rest = -softplus(-s), -softplus(s)
    x_change = -softplus(-s - step) - log_x
    rest_change = -softplus(s + step) - log_rest
    digamma_total = special.digamma(p + q)
    trigamma_total = trigamma(p + q)
    scores = [
        (log_x - special.digamma(p) + digamma_total, x_change),
        (log_rest - special.digamma(q) + digamma_total, rest_change),
        (slope, p * (rest_at - rest) - q * (x_at - x)),
    ]
    curvatures = [
        trigamma_total - trigamma(p),
        trigamma_total,
        rest_at,
        trigamma_total - trigamma(q),
        -x_at,
        -(p + q) * x_at * rest_at,
    ]
    height = p * log_x + q * log_rest - special.betaln(p, q)
    return _tail_moments(height, weights * np.exp(p * x_change + q * rest_change), scores, curvatures, lower)


def gamma_cdf(a: Values, v: Values) -> Values:
    """Return the regularized lower incomplete gamma function. SciPy's series stops short for a large a."""

    def temme(a: Values, v: Values) -> Values:
        """Temme's (1979) uniform expansion in 1/a, whose second coefficient is nearly constant here."""
        gap = (v - a) / a
        eta = -np.sqrt(2 * x_minus_log1p(gap))
        series = 1 / gap - 1 / eta - (1 / 540 + eta / 288) / a
        return special.ndtr(eta * np.sqrt(a)) - np.exp(-a * eta**2 / 2) / np.sqrt(2 * np.pi * a) * series

    lower_tail = (v < a - _TEMME_FROM_DEVIATIONS * np.sqrt(a)) & (v > a / 2)
    return lazy_where(special.gammainc(a, v), (a > _TEMME_FROM_SHAPE) & lower_tail, temme, a, v)


def student_cdf(nu: Values, t: Values) -> Values:
    """Return the CDF of Student's t. Near 0, SciPy's keeps only half its digits."""

    def central(nu: Values, t: Values) -> Values:
        return 0.5 + np.copysign(special.betainc(0.5, nu / 2, t**2 / (nu + t**2)), t) / 2

    return lazy_where(special.stdtr(nu, t), np.abs(t) < _STUDENT_CENTRAL, central, nu, t)


@np.errstate(all="ignore")
def student_quantile(nu: Values, u: Values) -> Values:
    """Invert `student_cdf`. SciPy's inverse keeps half its digits, or overflows, as its releases have it."""
    a, both_tails = nu / 2, 2 * np.minimum(u, 1 - u)  # which is I(a, 1/2, w), for w = nu/(nu + t**2)
    w = special.betaincinv(a, 0.5, both_tails)
    rest = lazy_where(1 - w, w > 0.5, special.betainccinv, 0.5, a, both_tails)
    log_w = (np.log(both_tails) + np.log(a) + special.betaln(a, 0.5)) / a  # far out, where w may underflow
    ratio = np.where(log_w < _LOG_STUDENT_FAR, np.exp(-log_w / 2), np.sqrt(rest / w))
    return np.copysign(np.sqrt(nu) * ratio, u - 0.5)
