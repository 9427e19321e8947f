"""Quantile residuals (Dunn and Smyth, 1996): N(0, 1) under the right model, whatever its density.

Each tail's mass comes from the density alone, by tanh-sinh quadrature, to enough digits for a picture.
"""

from typing import Any

import numpy as np
from scipy import integrate, special

from derive.runtime.arrays import Values, Vector
from derive.runtime.problem.pointwise import PointwiseLoss

_LEVEL = 6  # about 1,000 nodes, for every row: a coarser rule could miss a narrow tail and seem to converge
_LOG_ZERO = -1e300  # tanhsinh would replace -inf by the value at a neighbouring node
_SUMMED = 1000  # counts up to this are summed, and those above are integrated


def _log_mass(loss: PointwiseLoss, y: Vector, eta: Vector, end: float, side: int) -> Vector:
    """Return the logarithm of the density's integral from each y to an end of the support."""
    y, eta = np.broadcast_arrays(y, eta)

    def log_integrand(u: Values) -> Values:
        """Map (0, 1) to the tail, so that the nodes crowd at both ends whatever the units of y."""
        u = u.T  # the loss wants its rows last
        if np.isinf(end):
            size = np.maximum(np.abs(y), 1.0)
            points = y + side * size * u / (1 - u) ** 2  # squared, to reach 1e32 before u rounds to 1
            log_slope = np.log(size) + np.log1p(u) - 3 * np.log1p(-u)
        else:
            points, log_slope = end + (y - end) * u, np.log(np.abs(y - end))
        terms = log_slope - loss.value(points, eta)
        return np.where(np.isfinite(terms), terms, _LOG_ZERO).T

    found = integrate.tanhsinh(
        log_integrand, np.zeros(len(y)), 1.0, log=True, minlevel=_LEVEL, maxlevel=_LEVEL, preserve_shape=True
    )
    return np.where(found.integral > _LOG_ZERO / 2, found.integral, -np.inf)


def _log_tails(loss: PointwiseLoss, y: Vector, eta: Vector) -> tuple[Vector, Vector, Any]:
    """Return the logarithms of P(Y < y), P(Y > y) and P(Y = y)."""
    low, high = loss.model.support.low, loss.model.support.high
    if not loss.model.support.whole:
        return _log_mass(loss, y, eta, low, -1), _log_mass(loss, y, eta, high, 1), -np.inf
    counts = np.arange(low, min(high, _SUMMED) + 1, 2 if loss.model.support.signed else 1)[:, np.newaxis]
    masses = np.fmax(-loss.value(counts, eta), -np.inf)  # a count past the trials may have no value
    below, above = (
        special.logsumexp(np.where(part, masses, -np.inf), axis=0) for part in (counts < y, counts > y)
    )
    if high > _SUMMED:
        edge = _SUMMED + 0.5
        below = np.logaddexp(below, _log_mass(loss, np.maximum(y - 0.5, edge), eta, edge, -1))
        above = np.logaddexp(above, _log_mass(loss, np.maximum(y + 0.5, edge), eta, high, 1))
    return below, above, -loss.value(y, eta)


def quantile_residuals(loss: PointwiseLoss, y: Vector, eta: Vector, censored: Any = None) -> Vector:
    """Return the normal score of each y. A count or a censored row gets a seeded draw from its range."""
    with np.errstate(all="ignore"):
        below, above, at = _log_tails(loss, y, eta)
        # Integration resolves the tail that lies beyond y, but may step over a distant peak.
        rest = np.log1p(-np.minimum(np.exp(np.logaddexp(np.minimum(below, above), at)), 1))
        below, above = np.where(below < above, below, rest), np.where(below < above, rest, above)
        if censored is not None:
            left, right = censored == "left", censored == "right"
            up_to = np.logaddexp(below, at)
            below, at = (
                np.select([left, right], [-np.inf, up_to], below),
                np.select([left, right], [up_to, above], at),
            )
            above = np.where(right, -np.inf, above)
        fraction = np.random.default_rng(0).uniform(size=len(y))
        below = np.logaddexp(below, at + np.log(fraction))
        above = np.logaddexp(above, at + np.log1p(-fraction))
        return np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above))
