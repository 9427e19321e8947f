"""Quantile residuals (Dunn and Smyth, 1996): N(0, 1) under the right model, whatever its density.

Each tail's mass comes from the density alone, to about three digits, which is enough for a picture.
"""

from typing import Any

import numpy as np
from scipy import special

from derive.integrations.row_loss import RowLoss
from derive.runtime.arrays import Vector

_STEP = 0.1
_NODES = np.arange(-45, 45, _STEP)[:, np.newaxis]  # logarithms of distances, so that no unit is assumed
_SUMMED = 1000  # counts up to this are summed, and those above are integrated


def _log_mass(loss: RowLoss, y: Vector, eta: Vector, end: float, side: int) -> Vector:
    """Return the logarithm of the density's integral from each y to an end of the support."""
    if np.isinf(end):
        points, log_width = y + side * np.exp(_NODES), _NODES
    else:
        points = end + (y - end) * special.expit(-_NODES)
        log_width = np.log(np.abs(y - end)) + special.log_expit(_NODES) + special.log_expit(-_NODES)
    terms = log_width - loss.value(points, eta)
    return special.logsumexp(np.where(np.isfinite(terms), terms, -np.inf), axis=0) + np.log(_STEP)


def _log_tails(loss: RowLoss, y: Vector, eta: Vector) -> tuple[Vector, Vector, Any]:
    """Return the logarithms of P(Y < y), P(Y > y) and P(Y = y)."""
    low, high = loss.model.support.low, loss.model.support.high
    if not loss.model.support.whole:
        return _log_mass(loss, y, eta, low, -1), _log_mass(loss, y, eta, high, 1), -np.inf
    counts = np.arange(low, min(high, _SUMMED) + 1)[:, np.newaxis]
    masses = -loss.value(counts, eta)
    below, above = (
        special.logsumexp(np.where(part, masses, -np.inf), axis=0) for part in (counts < y, counts > y)
    )
    if high > _SUMMED:
        edge = _SUMMED + 0.5
        below = np.logaddexp(below, _log_mass(loss, np.maximum(y - 0.5, edge), eta, edge, -1))
        above = np.logaddexp(above, _log_mass(loss, np.maximum(y + 0.5, edge), eta, high, 1))
    return below, above, -loss.value(y, eta)


def quantile_residuals(loss: RowLoss, y: Vector, eta: Vector, censored: Any = None) -> Vector:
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
        share = np.random.default_rng(0).uniform(size=len(y))
        below, above = np.logaddexp(below, at + np.log(share)), np.logaddexp(above, at + np.log1p(-share))
        return np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above))
