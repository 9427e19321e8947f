"""Both tails of any density, in logarithms, from a table that is built once and read for many rows.

Each panel of the quadrature becomes a cell, which holds the mass on either side of it, and the integral of
the density's Chebyshev interpolant as a polynomial.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.numerics.panels import PANEL_RULE, TABLE_DEPTH, AdaptivePanels
from derive.runtime.numerics.roots import EdgeIndex

_BULK_TAIL = 1e-9  # the bulk of the mass lies between the quantiles that leave this much on each side
_NEAR_BULK = 2  # in widths of the bulk, from its middle; further out, NaN is taken for overflow
_LEAST_STRETCH = 1e-6  # of the interquartile range; NaN in a narrower panel is an isolated point


class TailTable:
    """The CDF and survival function of a density that need not have mass 1. NumPy's warnings must be off."""

    def __init__(self, log_density: Callable[[Values], Values], low: float, high: float, breakpoints: Vector):
        self.panels = panels = AdaptivePanels(log_density, low, high, breakpoints)
        below, above = panels.running_tails()
        self.log_mass = float(below[-1])
        below = below[1:-1]
        above = above[1:-1]
        depths = self.log_mass - np.minimum(below, above)
        kept = np.flatnonzero((depths < TABLE_DEPTH) & (panels.left != low) & (panels.right != high))

        # The kept panels lie between two empty cells, which stand for all the rest.
        self.starts = np.r_[panels.left[kept[0]], panels.left[kept], panels.right[kept[-1]]]
        self.index = EdgeIndex(self.starts[1:])
        self.half_widths = np.r_[1.0, (panels.right - panels.left)[kept] / 2, 1.0]
        powers = _integrals_in_powers() @ (PANEL_RULE.series @ panels.heights[:, kept])
        self.powers = np.pad(powers / powers.sum(axis=0), ((0, 0), (1, 1)))
        # The log of each tail, with the cell's own mass, and the fraction of the tail that this mass is.
        self.below = np.r_[-np.inf, below[kept] - self.log_mass, 0.0]
        self.above = np.r_[0.0, above[kept] - self.log_mass, -np.inf]
        self.own_below = np.pad(np.exp(panels.log_masses - below)[kept], 1)
        self.own_above = np.pad(np.exp(panels.log_masses - above)[kept], 1)

    def log_cdf(self, x: Vector) -> Vector:
        """Return log F, or -inf past the table's depth."""
        cell, fraction = self._locate(x)
        return self.below.take(cell) + np.log(1 - self.own_below.take(cell) * (1 - fraction))

    def log_survival(self, x: Vector) -> Vector:
        """Return log(1 - F), or -inf past the table's depth."""
        cell, fraction = self._locate(x)
        return self.above.take(cell) + np.log(1 - self.own_above.take(cell) * fraction)

    def undefined_points(self) -> Vector:
        """Return points where the formula is NaN over a stretch, too near the mass to be overflow."""
        cells = np.searchsorted(self.below, np.log([_BULK_TAIL, 0.25, 0.75, 1 - _BULK_TAIL]))
        first, lower_quartile, upper_quartile, last = self.starts[cells.clip(1, len(self.starts) - 1)]
        points, widths = self.panels.undefined
        near = np.abs(points - (first + last) / 2) < _NEAR_BULK * (last - first)
        return points[near & (widths > _LEAST_STRETCH * (upper_quartile - lower_quartile))][::-1]

    def _locate(self, x: Vector) -> tuple[Values, Vector]:
        """Return the cell of each value, and the fraction of the cell's mass that lies below the value."""
        cell = self.index.locate(x)
        s = np.clip((x - self.starts.take(cell)) / self.half_widths.take(cell) - 1, -1, 1)
        fraction = self.powers[-1].take(cell)
        for coefficients in self.powers[-2::-1]:  # Horner's rule
            fraction *= s
            fraction += coefficients.take(cell)
        return cell, np.clip(fraction, 0, 1)


def _integrals_in_powers() -> Matrix:
    """Return the map from Chebyshev coefficients to the powers of s in half the integral from -1 to s."""
    powers = map(chebyshev.cheb2poly, PANEL_RULE.integrals.T)
    return np.array([np.pad(row, (0, PANEL_RULE.points + 1 - len(row))) for row in powers]).T
