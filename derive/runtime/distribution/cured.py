"""The fitted distribution where the mass may be under 1: the rest is a share that never has the event."""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.distribution.fitted import FittedDistribution
from derive.runtime.distribution.numeric_law import NumericLaw
from derive.runtime.numerics.roots import bisect_increasing

_FARTHEST = 1e300  # what lies beyond is taken never to have the event
_LEAST_SHARE = 1e-12  # a smaller one may be the rounding of 1 - F


class CuredLaw(NumericLaw):
    """Distributions whose survival function, which is in closed form, may level off above 0."""

    def cured_shares(self) -> Vector:
        """Return the share of each row that never has the event."""
        share = np.exp(super().log_tail(np.full(self.count, _FARTHEST), 1))
        return np.where(share > _LEAST_SHARE, share, 0.0)

    def log_tail(self, y: Vector, side: int) -> Vector:
        return super().log_tail(self._short_of_infinity(y), side)

    def log_tails(self, y: Vector) -> tuple[Vector, Vector]:
        return super().log_tails(self._short_of_infinity(y))

    def quantiles(self, z: Vector) -> Vector:
        is_unreached = special.ndtr(-z) < self.cured_shares()
        return super().quantiles(np.where(is_unreached, np.inf, z))

    def means(self) -> Vector:
        return self._or_infinite(super().means())

    def variances(self) -> Vector:
        return self._or_infinite(super().variances())

    def why_no_moment(self) -> str:
        with np.errstate(all="ignore"):
            is_cured = self.cured_shares().any()
        return "since a share, sf(inf), never has the event" if is_cured else super().why_no_moment()

    def _short_of_infinity(self, y: Vector) -> Vector:
        """Put a point on the plateau in the place of infinity, in the rows that have a plateau."""
        is_endless = np.isposinf(y)
        return np.where(is_endless & (self.cured_shares() > 0), _FARTHEST, y) if is_endless.any() else y

    def _or_infinite(self, moments: Vector) -> Vector:
        return np.where(np.isfinite(moments) & (self.cured_shares() > 0), np.inf, moments)


class CuredDistribution(FittedDistribution):
    """The distribution of y in each row, where a quantile may run to infinity within the estimates' error."""

    @np.errstate(all="ignore")
    def ppf_interval(self, q: Values, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return a confidence interval for a quantile.

        In a row with a cured share it holds the y whose own `sf_interval` holds 1 - q, so it may have no end.
        """
        low, high = super().ppf_interval(q, level)
        quantile = self.ppf(q)
        score = np.broadcast_to(self._scores(q), quantile.shape)
        is_inverted = (self.sf(np.inf) > 0) & np.isfinite(score)
        if not is_inverted.any():
            return low, high

        def bounding_scores(ends: Matrix) -> Matrix:
            """Return the highest plausible score at the low end, and the lowest at the high end."""
            lowest, highest = self._score_interval(ends, level)
            is_resolved = self.cdf(ends[0]) > _LEAST_SHARE * special.ndtr(score)  # else its slopes are noise
            return np.array([np.where(is_resolved, highest[0], -np.inf), lowest[1]])

        middle = np.minimum(quantile, _FARTHEST)
        farthest = np.full(quantile.shape, _FARTHEST)
        starts = np.array(np.broadcast_arrays(self.law.ends()[0], middle))
        stops = np.array([middle, farthest])
        ends = bisect_increasing(bounding_scores, np.array([score, score]), starts, stops)
        is_endless = (stops == _FARTHEST) & (bounding_scores(stops) < score)
        low, high = np.where(is_inverted, np.where(is_endless, np.inf, ends), [low, high])
        return low, high
