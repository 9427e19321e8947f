"""The Clenshaw-Curtis rule on a panel, and the test by which adaptive integrators stop halving one."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import chebyshev

from derive.runtime.arrays import Matrix, Vector


class ClenshawCurtis:
    """The rule with so many nodes, which include both ends, so that no jump can hide beside one."""

    def __init__(self, points: int) -> None:
        self.points = points
        self.nodes = chebyshev.chebpts2(points)  # from -1 to 1
        # The map from the values at the nodes to Chebyshev coefficients, of which the last show the error.
        self.series = np.linalg.inv(chebyshev.chebvander(self.nodes, points - 1)).astype(np.float64)
        self.integrals = chebyshev.chebint(np.eye(points), lbnd=-1) / 2  # of each polynomial, from -1
        self.weights = chebyshev.chebval(1.0, self.integrals) @ self.series  # for a panel of width 1

    def offsets(self, widths: Vector) -> Matrix:
        """Return the distances of the nodes from the left ends of some panels: (nodes, panels)."""
        return widths * (1 + self.nodes[:, np.newaxis]) / 2


def without_noise(errors: Vector, parent_errors: Vector, noise: tuple[float, float], gain: float) -> Vector:
    """Return the errors of pairs of halves, with 0 where halving has only shown the formula's rounding.

    That is where the parent's error lay in the range `noise`, and neither half is `gain` times better.
    """
    is_no_better = errors.reshape(-1, 2).min(axis=1) > parent_errors / gain
    is_noise = is_no_better & (noise[0] < parent_errors) & (parent_errors < noise[1])
    return np.where(np.repeat(is_noise, 2), 0.0, errors)
