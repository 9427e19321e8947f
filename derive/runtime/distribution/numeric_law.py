"""The law of any likelihood: closed forms where they hold, and quadrature, sums and searches elsewhere."""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.distribution.interpolation import across_rows
from derive.runtime.distribution.law import RowLaw
from derive.runtime.distribution.moments import closed_or_numeric, numeric_means, numeric_variances
from derive.runtime.distribution.quantiles import row_quantiles
from derive.runtime.stages.tails import tail_losses

_FARTHEST = 1e300  # what lies beyond is taken never to have the event
_LEAST_SHARE = 1e-12  # a smaller one may be the rounding of 1 - F


class NumericLaw(RowLaw):
    """The distributions of a continuous y, or of a count."""

    def log_tail(self, y: Vector, side: int) -> Vector:
        return np.minimum(-tail_losses(self.kernels, 0, y, (side,))[0][0], 0.0)

    def log_tails(self, y: Vector) -> tuple[Vector, Vector]:
        below, above = tail_losses(self.kernels, 0, y, (-1, 1))
        return np.minimum(-below[0], 0.0), np.minimum(-above[0], 0.0)

    def tail(self, y: Vector, side: int) -> Vector:
        """Where a tail takes a quadrature, many rows at one y can share a few."""
        if self.kernels.model.left is None and np.all(y == y[0]) and np.isfinite(y[0]):
            return np.exp(across_rows(lambda own, at: own.log_tail(at, side), self, [y]))
        return super().tail(y, side)

    def quantiles(self, z: Vector) -> Vector:
        is_unreached = special.ndtr(-z) < self._never()
        return row_quantiles(self, np.where(is_unreached, np.inf, z))

    def means(self) -> Vector:
        return self._or_infinite(closed_or_numeric(self, self.closed_forms.mean, numeric_means))

    def variances(self) -> Vector:
        return self._or_infinite(closed_or_numeric(self, self.closed_forms.variance, numeric_variances))

    def _never(self) -> Vector:
        """Return the share of each row that never has the event. Only a CDF in closed form can leave one."""
        if self.kernels.model.left is None or self.kernels.model.support.whole:
            return np.zeros(self.count)
        share = self.tail(np.full(self.count, _FARTHEST), 1)
        return np.where(share > _LEAST_SHARE, share, 0.0)

    def _or_infinite(self, moments: Vector) -> Vector:
        return np.where(np.isfinite(moments) & (self._never() > 0), np.inf, moments)
