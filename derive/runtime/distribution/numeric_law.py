"""The law of any likelihood: closed forms where they hold, and quadrature, sums and searches elsewhere."""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.distribution.interpolation import across_rows
from derive.runtime.distribution.law import RowLaw
from derive.runtime.distribution.moments import closed_or_numeric, numeric_means, numeric_variances
from derive.runtime.distribution.quantiles import row_quantiles
from derive.runtime.stages.tails import tail_losses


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
        return row_quantiles(self, z)

    def means(self) -> Vector:
        return closed_or_numeric(self, self.closed_forms.mean, numeric_means)

    def variances(self) -> Vector:
        return closed_or_numeric(self, self.closed_forms.variance, numeric_variances)
