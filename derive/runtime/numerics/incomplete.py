"""The logs of the incomplete gamma and beta functions, with their derivatives in every argument.

SciPy has no derivatives in the shapes. In s = log(x) or logit(x) both densities are log-concave, so the
tail that lies away from the mode is an easy integral, and the derivatives of its log are moments under it.
Each function returns the value, the gradient and the Hessian's upper triangle, row by row.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.numerics.special import expit, log1mexp, softplus, trigamma

# Below this shape nearly all the mass is in one tail, whose complement would cancel. The other tail is then
# integrated itself, with more nodes, since it is flat for long before it falls.
TINY_SHAPE = 1e-3


def _tail_nodes(
    lower: Values, slope: Values, bend: Values, last_rate: Values, flat: Values
) -> tuple[Values, Values]:
    """Return the steps into a tail and their weights, by a double-exponential rule: (rows..., nodes).

    The log-density has this slope and bend at the start, and far out falls at least at `last_rate`.
    """
    count = 1000 if np.any(flat) else 100
    last_rate = np.where(flat, np.minimum(last_rate, 0.02), last_rate)
    rate = np.abs(slope) + np.sqrt(bend) + np.minimum(last_rate, 1.0)
    spacing = (8 + np.log(np.maximum(rate / np.maximum(last_rate, np.abs(slope) - 1), 1.0))) / count
    grid = spacing * np.arange(count + 1) - 3.75
    steps = np.exp(grid - np.exp(-grid)) / rate
    return np.where(lower, -steps, steps), steps * (1 + np.exp(-grid)) * spacing


def _tail_moments(
    height: Values,
    masses: Values,
    scores: Sequence[tuple[Values, Values]],
    bends: Sequence[Values],
    wanted: Values,
) -> tuple[Values, ...]:
    """Sum over the nodes, and take the complement of the tail where it is not the one `wanted`.

    A score is a derivative of the log-density, as its value at the start and its change at each node.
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
    for (i, j), bend in zip(combinations_with_replacement(range(len(scores)), 2), bends, strict=True):
        second = mean(bend + (scores[i][1] - shifts[i]) * (scores[j][1] - shifts[j]))
        results.append(oriented(second, second + (1 + odds) * first[i] * first[j]))
    return tuple(results)


def log_gamma_tail(side: int, a: Values, s: Values) -> tuple[Values, ...]:
    """Return log P(a, exp(s)) for side -1, or log Q(a, exp(s)) for side 1, with derivatives in a and s."""
    a, s = (np.asarray(v, dtype=float)[..., np.newaxis] for v in (a, np.minimum(s, 700.0)))
    x = np.exp(s)
    flat = (side > 0) & (a < TINY_SHAPE)
    lower = (x < a + 1) & ~flat
    step, weights = _tail_nodes(lower, a - x, x, np.where(lower, a, a + 1), flat)
    growth = np.where(np.abs(step) < 1, x * np.expm1(step), np.exp(s + step) - x)
    scores = [(s - special.digamma(a), step), (a - x, -growth)]
    bends = [-trigamma(a), 1.0, -x - growth]
    height = a * s - x - special.gammaln(a)
    return _tail_moments(height, weights * np.exp(a * step - growth), scores, bends, lower == (side < 0))


def log_beta_tail(p: Values, q: Values, s: Values) -> tuple[Values, ...]:
    """Return log I(p, q, expit(s)), with derivatives in p, q and s."""
    p, q, s = (np.asarray(v, dtype=float)[..., np.newaxis] for v in (p, q, s))
    x, rest = expit(s), expit(-s)
    slope = p * rest - q * x
    flat = q < TINY_SHAPE
    lower = (x < (p + 1) / (p + q + 2)) | flat
    step, weights = _tail_nodes(lower, slope, (p + q) * x * rest, np.where(lower, p, q), flat)
    x_at, rest_at = expit(s + step), expit(-s - step)
    log_x, log_rest = -softplus(-s), -softplus(s)
    x_change, rest_change = -softplus(-s - step) - log_x, -softplus(s + step) - log_rest
    both, both_bend = special.digamma(p + q), trigamma(p + q)
    scores = [
        (log_x - special.digamma(p) + both, x_change),
        (log_rest - special.digamma(q) + both, rest_change),
        (slope, p * (rest_at - rest) - q * (x_at - x)),
    ]
    bends = [
        both_bend - trigamma(p),
        both_bend,
        rest_at,
        both_bend - trigamma(q),
        -x_at,
        -(p + q) * x_at * rest_at,
    ]
    height = p * log_x + q * log_rest - special.betaln(p, q)
    return _tail_moments(height, weights * np.exp(p * x_change + q * rest_change), scores, bends, lower)
