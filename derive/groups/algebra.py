"""Many small symmetric systems at once. Each entry of a matrix is an array, with a value for each system.

LAPACK would spend more on each call than on its arithmetic. Entries broadcast, so systems that share a
matrix factor it once. One that is not positive definite gets NaN, and leaves the others alone.
"""

from typing import Any

import numpy as np

from derive.runtime.arrays import Array, Matrix, Values


def cholesky(matrix: Any) -> list[list[Values]]:
    """Return the rows of the lower triangular factor. Only the lower triangle is read."""
    factor: list[list[Values]] = []
    for j in range(len(matrix)):
        row = forward(factor, matrix[j])
        factor.append([*row, np.sqrt(matrix[j][j] - sum(entry**2 for entry in row))])
    return factor


def forward(factor: list[list[Values]], right: Any) -> list[Values]:
    """Solve factor @ x = right."""
    solved: list[Values] = []
    for j, row in enumerate(factor):
        solved.append((right[j] - sum(row[k] * solved[k] for k in range(j))) / row[j])
    return solved


def backward(factor: list[list[Values]], right: Any) -> list[Values]:
    """Solve factor.T @ x = right."""
    solved = list(right)
    for j in reversed(range(len(factor))):
        known = sum(factor[k][j] * solved[k] for k in range(j + 1, len(factor)))
        solved[j] = (right[j] - known) / factor[j][j]
    return solved


def inverse_diagonal(matrices: Array) -> Matrix:
    """Return the diagonal (p, g) of the inverse of each of some matrices (p, p, g)."""
    units = np.eye(len(matrices))[:, :, None]
    return np.square(forward(cholesky(matrices), units)).sum(axis=0)
