"""The transform of a density whose tails have closed forms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.arrays import Values, Vector
from derive.runtime.transforms.densities import DensityColumn, DensityFamily

_LARGEST_QUANTILE_SCORE = 35  # further out, the tail's probability is about to underflow


class ClosedFormColumn(DensityColumn):
    """Such a density at given parameters."""

    family: ClosedFormDensity

    def near_tail(self, x: Vector, side: int) -> Vector:
        """Return the log of the mass below x (side -1) or above it (side 1)."""
        return (self.family.log_survival if side > 0 else self.family.log_cdf)(x, *self.values)

    def quantiles(self, z: Vector) -> Vector:
        """Return the inverse from the smaller tail's closed form, and NaN where there is none."""
        x = super().quantiles(z)
        if self.family.quantile is not None and self.family.upper_quantile is not None:
            lower = np.flatnonzero((z <= 0) & (z > -_LARGEST_QUANTILE_SCORE))
            upper = np.flatnonzero((z > 0) & (z < _LARGEST_QUANTILE_SCORE))
            x[lower] = self.family.quantile(special.ndtr(z[lower]), *self.values)
            x[upper] = self.family.upper_quantile(special.ndtr(-z[upper]), *self.values)
        return x


@dataclass(frozen=True, eq=False, kw_only=True)
class ClosedFormDensity(DensityFamily):
    """A density whose tails have closed forms. Without quantiles, it is inverted by Newton's method."""

    log_cdf: Callable[..., Values]
    log_survival: Callable[..., Values]
    quantile: Callable[..., Values] | None = None  # of the probability below
    upper_quantile: Callable[..., Values] | None = None  # of the probability above

    def column(self, **state: Any) -> ClosedFormColumn:
        """Return the transform at the parameters `params`."""
        return ClosedFormColumn(self, state["params"])
