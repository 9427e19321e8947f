"""The Cholesky factor of the active part of a matrix, updated as coordinates enter and leave.

See Golub and Van Loan (2013), section 6.5. A change of c among k coordinates costs c k^2, and not k^3.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Array, Indices, Mask, Matrix, Vector
from derive.runtime.numerics.linalg import PIVOT_MARGIN

REFLECTOR_BLOCK = 16  # columns, in LAPACK's update of a triangular factor


class ActiveFactor:
    """R, with R.T @ R the damped matrix of the coordinates in `order`, which is that of their entry."""

    def __init__(self, matrix: Matrix, typical: Vector, damping: float) -> None:
        self.matrix = matrix
        self.damping = damping
        self.least_pivots = PIVOT_MARGIN * np.maximum(matrix.diagonal() + damping, typical)  # squared
        self.order: Any = np.arange(0)
        self._room = np.zeros(matrix.shape, order="F")  # R is its leading block, which LAPACK reads in place

    @property
    def pivots(self) -> Vector:
        """The diagonal of R, up to signs."""
        return self._room.diagonal()[: len(self.order)]

    def solve(self, rhs: Vector, free: Indices) -> Vector | None:
        """Solve for the `free` coordinates, or return None if their matrix is not definite."""
        is_free, is_new = np.zeros((2, len(self.matrix)), bool)
        is_free[free] = is_new[free] = True
        is_new[self.order] = False
        self._remove(~is_free[self.order])
        if not self._append(free[is_new[free]]):
            return None
        padded = np.zeros(len(self.matrix))
        padded[free] = rhs
        padded[self.order] = self._divide(self._divide(padded[self.order], transposed=1), transposed=0)
        return padded[free]

    def _divide(self, rhs: Array, transposed: int) -> Array:
        if not len(self.order):
            return rhs
        return linalg.lapack.dtrtrs(self._room[:, : len(self.order)], rhs, trans=transposed)[0]

    def _remove(self, is_leaving: Mask) -> None:
        """Drop columns of R, and reflect the rows that have lost their pivots into those below."""
        if not is_leaving.any():
            return
        first = int(np.argmax(is_leaving))
        size = len(self.order)
        room = self._room
        later = first + np.flatnonzero(~is_leaving[first:])
        self.order = self.order[~is_leaving]
        if not len(later):
            return
        columns, end = room.T[later, :size], len(self.order)  # each row here is a column of R
        block = min(REFLECTOR_BLOCK, len(later))
        triangle = columns.take(later, axis=1).T
        orphans = columns[:, is_leaving].T
        room[first:end, first:end] = linalg.lapack.dtpqrt(0, block, triangle, orphans, overwrite_a=1)[0]
        room[:first, first:end] = columns[:, :first].T

    def _append(self, new: Indices) -> bool:
        """Border R with new columns, and tell whether the matrix is still definite."""
        if not len(new):
            return True
        rows = self.matrix[new]
        size = len(self.order)
        border = self._divide(rows.take(self.order, axis=1).T, transposed=1)
        complement = rows[:, new]
        complement.flat[:: len(new) + 1] += self.damping
        if size:
            complement = linalg.blas.dsyrk(-1.0, border, beta=1.0, c=complement, trans=1)
        corner, failed = linalg.lapack.dpotrf(complement)
        if failed or not (corner.diagonal() ** 2 > self.least_pivots[new]).all():
            return False
        added = slice(size, size + len(new))
        self._room[:size, added] = border
        self._room[added, added] = corner
        self.order = np.concatenate([self.order, new])
        return True
