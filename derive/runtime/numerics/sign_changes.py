"""The zeros of some functions of one variable, at whatever scale they lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.numerics.roots import bisect_increasing

_DISTANCES = (1e-12, 1e15)  # from 0, and from each finite end
_GRID_SIZE = 6000  # one point in each 1% of the distance
_MOST_ZEROS = 20  # a function with more oscillates, and its zeros mark nothing special


def sign_changes(functions: Callable[[Vector], Sequence[Values]], low: float, high: float) -> Vector:
    """Return the points between two ends at which one of the functions' values changes sign."""
    distances = np.geomspace(*_DISTANCES, _GRID_SIZE)
    grid = np.unique(np.r_[-distances, distances, low + distances, high - distances])
    grid = grid[(low < grid) & (grid < high)]
    zeros = [np.empty(0)]
    for index, values in enumerate(functions(grid)):
        before = np.flatnonzero((values[:-1] < 0) & (values[1:] >= 0) | (values[:-1] > 0) & (values[1:] <= 0))
        if 0 < len(before) <= _MOST_ZEROS:
            falls = np.sign(values[before])

            def rising(x: Vector, index: int = index, falls: Vector = falls) -> Vector:
                return -falls * functions(x)[index]

            zeros.append(bisect_increasing(rising, np.zeros(len(before)), grid[before], grid[before + 1]))
    return np.concatenate(zeros)
