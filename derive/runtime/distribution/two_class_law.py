"""The law of a y with two values, whose two masses tell all."""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.distribution.law import RowLaw

_REACHED = 1 - 1e-12  # a mass of this share of a probability has reached it, so that ppf(cdf(y)) is y


class TwoClassLaw(RowLaw):
    """The distributions of a y that is one of the two ends of its support."""

    def log_tail(self, y: Vector, side: int) -> Vector:
        low, high = self.ends()
        below, above = (-np.inf, 0.0) if side < 0 else (0.0, -np.inf)
        between = np.minimum(self.log_density(low if side < 0 else high), 0.0)
        return np.select([y < low, y < high, y >= high], [below, between, above], np.nan)

    def quantiles(self, z: Vector) -> Vector:
        low, high = self.ends()
        is_low = np.where(  # by the smaller tail, which has the digits
            z <= 0,
            self.log_density(low) >= special.log_ndtr(z) + np.log(_REACHED),
            self.log_density(high) + np.log(_REACHED) <= special.log_ndtr(-z),
        )
        return np.where(np.isnan(z), np.nan, np.where(is_low, low, high))

    def means(self) -> Vector:
        closed = self.closed_form(self.closed_forms.mean)
        summed = sum(end * np.exp(self.log_density(end)) for end in self.ends())
        return np.where(np.isfinite(closed), closed, summed)

    def variances(self) -> Vector:
        low, high = self.ends()
        closed = self.closed_form(self.closed_forms.variance)
        summed = (high - low) ** 2 * np.exp(self.log_density(low) + self.log_density(high))
        return np.where(np.isfinite(closed), closed, summed)
