"""Linear algebra on dense and sparse matrices, with little overhead on small ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from scipy import linalg

from derive.runtime.arrays import DesignMatrix, Matrix, Vector, is_sparse

EPSILON = float(np.finfo(float).eps)
PIVOT_MARGIN = 1e-13  # a squared pivot below this fraction of its diagonal entry is only rounding
# From this size SciPy's LAPACK wakes its own pool of threads, which fights NumPy's during the next pass.
THREADED_LAPACK_SIZE = 48
LARGE_SQUARE = 1500  # from this size, a square matrix's copies are what a fit's memory goes on
STRIP = 128  # rows or columns of a large square matrix that are worked on at a time
SCALED_ROWS = 2048  # at a time, so that their scaled copy is small and stays in cache
DIAGONAL_LIFTS = (0.0, 1e-14, 1e-11, 1e-8)  # relative; each undoes more rounding than the one before


class Design(ABC):
    """A matrix that is held in another form than an array's or SciPy's. See `designs.py`."""

    __array_ufunc__ = None  # so that NumPy leaves `values @ X` to it
    ndim = 2
    shape: Any
    dtype = np.dtype(float)

    @property
    def numbers(self) -> list[Any]:
        """Its dense and sparse parts, which alone can hold a value that is not finite."""
        return []

    @abstractmethod
    def entry_counts(self) -> Any:
        """Return how many entries each column holds. A dense one holds one in each row."""

    @abstractmethod
    def square_sums(self, values: Vector) -> Vector:
        """Return (X**2).T @ values."""

    @abstractmethod
    def weighted_product(self, values: Vector, other: Any) -> Matrix:
        """Return X.T @ diag(values) @ other as an array."""

    @abstractmethod
    def tocsr(self) -> Any:
        """Return the matrix in SciPy's sparse form."""

    def shifted(self, shift: Vector) -> Any:
        """Return X - shift, where only columns without a zero are shifted."""
        return shifted(self.tocsr(), shift)


def shifted(A: Any, shift: Vector) -> Any:
    """Return A less a number for each column. In a sparse matrix, only columns without a zero are shifted."""
    if isinstance(A, Design):
        return A.shifted(shift)
    if is_sparse(A):
        return type(A)((A.data - shift[A.indices], A.indices, A.indptr), shape=A.shape)
    return A - shift


def cholesky_factor(matrix: Matrix, typical: Any = 0.0, margin: float = PIVOT_MARGIN) -> Matrix | None:
    """Return the upper Cholesky factor, or None unless the matrix is positive definite beyond rounding.

    Each pivot is measured against its diagonal entry, or against `typical` where that is larger.
    """
    factor: Any
    if not THREADED_LAPACK_SIZE <= len(matrix) < LARGE_SQUARE:  # NumPy would make two copies
        factor, failed = linalg.lapack.dpotrf(matrix)
        if failed:
            return None
    else:
        try:
            factor = np.linalg.cholesky(matrix).T
        except np.linalg.LinAlgError:
            return None
    is_definite = (factor.diagonal() ** 2 > margin * np.maximum(matrix.diagonal(), typical)).all()
    return factor if is_definite else None


def lifted_cholesky_factor(matrix: Matrix) -> Matrix | None:
    """Return a Cholesky factor, raising the diagonal in place where rounding has made the matrix singular."""
    diagonal = matrix.diagonal().copy()
    for lift in DIAGONAL_LIFTS:
        np.fill_diagonal(matrix, np.where(diagonal == 0, diagonal.max(), diagonal * (1 + lift)))
        factor = cholesky_factor(matrix, margin=0.0)
        if factor is not None:
            return factor
    return None


def definite_inverse(matrix: Matrix) -> Matrix | None:
    """Return the inverse of a matrix that may be overwritten, or None unless it is positive definite."""
    diagonal = matrix.diagonal().copy()
    if len(matrix) >= LARGE_SQUARE:
        factor, failed = linalg.lapack.dpotrf(matrix if np.isfortran(matrix) else matrix.T, overwrite_a=True)
        if failed or not (factor.diagonal() ** 2 > PIVOT_MARGIN * diagonal).all():
            return None
        inverse = linalg.lapack.dpotri(factor, overwrite_c=True)[0]  # the upper triangle, above zeros
        np.fill_diagonal(inverse, inverse.diagonal() / 2)
        return add_transpose(inverse)
    if cholesky_factor(matrix) is None:
        return None
    norms = np.sqrt(diagonal)
    return np.linalg.inv(matrix / norms / norms[:, None]) / norms / norms[:, None]


def _strips(size: int) -> list[slice]:
    return [slice(start, min(start + STRIP, size)) for start in range(0, size, STRIP)]


def add_transpose(matrix: Matrix) -> Matrix:
    """Add its transpose to a square matrix, in place."""
    for rows in _strips(len(matrix)):
        sums = matrix[rows, rows.start :] + matrix[rows.start :, rows].T
        matrix[rows, rows.start :] = sums
        matrix[rows.start :, rows] = sums.T
    return matrix


def on_both_sides(times: Callable[[Matrix], Matrix], symmetric: Matrix) -> Matrix:
    """Return L @ symmetric @ L.T, given what multiplies by L. A large one may be overwritten."""
    size = len(symmetric)
    if size < LARGE_SQUARE:
        return times(times(symmetric).T)
    count = len(times(symmetric[:, :1]))
    result = symmetric if count <= size else np.empty((count, count))
    for columns in _strips(size):
        result[:count, columns] = times(symmetric[:, columns])
    for rows in _strips(count):
        result[rows, :count] = times(result[rows, :size].T).T
    return result[:count, :count]


def cholesky_solve(factor: Matrix, rhs: Vector) -> Vector:
    """Solve a linear system from its upper Cholesky factor."""
    return linalg.lapack.dpotrs(factor, rhs)[0] if len(factor) else rhs


def norm(vector: Vector) -> float:
    """Return the Euclidean norm, with no overflow in the squares."""
    return float(linalg.blas.dnrm2(vector)) if len(vector) else 0.0


def row_norms(A: DesignMatrix) -> Vector:
    """Return the Euclidean norm of each row."""
    return np.sqrt(A.tocsr().power(2).sum(axis=1) if is_sparse(A) else np.einsum("ij,ij->i", A, A))


def matrix_product(A: Any, B: Any) -> Any:
    """Return A @ B, and let other threads run meanwhile.

    `@` holds the interpreter's lock if its result is small. np.dot never does, but it copies strided arrays.
    """
    are_arrays = isinstance(A, np.ndarray) and isinstance(B, np.ndarray)
    return np.dot(A, B) if are_arrays and A.flags.forc and B.flags.forc else A @ B


def column_sums(A: DesignMatrix, values: Vector) -> Vector:
    """Return [1 A].T @ values."""
    sums = np.empty(A.shape[1] + 1)
    sums[0] = values.sum()
    if A.shape[1]:
        sums[1:] = matrix_product(values, A)
    return sums


def square_sums(A: Any, values: Vector) -> Vector:
    """Return (A**2).T @ values."""
    if isinstance(A, Design):
        return A.square_sums(values)
    return values @ A.power(2) if is_sparse(A) else np.einsum("ij,ij,i->j", A, A, values)


def entry_counts(A: Any) -> Any:
    """Return how many entries each column of a sparse matrix holds."""
    return A.entry_counts() if isinstance(A, Design) else np.bincount(A.indices, minlength=A.shape[1])


def scale_rows(A: DesignMatrix, values: Vector) -> DesignMatrix:
    """Return A with each row multiplied by its value."""
    if is_sparse(A):
        A = A.tocsr()
        return type(A)((A.data * np.repeat(values, np.diff(A.indptr)), A.indices, A.indptr), shape=A.shape)
    return A * values[:, None]


def weighted_product(A: Any, values: Vector | None, B: Any) -> Matrix:
    """Return A.T @ diag(values) @ B as an array."""
    if isinstance(A, Design):
        return A.weighted_product(np.ones(A.shape[0]) if values is None else values, B)
    if isinstance(B, Design):
        return weighted_product(B, values, A).T
    if values is not None and not is_sparse(A) and len(A) > SCALED_ROWS:
        return reduce(np.add, _weighted_products(A, values, B))
    if values is not None and A is B and values.min() >= 0:
        A = B = scale_rows(A, np.sqrt(values))  # a symmetric product takes half the work
    elif values is not None:
        A = scale_rows(A, values)
    product = matrix_product(A.T, B)
    return product.toarray() if is_sparse(product) else product


def _weighted_products(A: Matrix, values: Vector, B: Matrix) -> Iterator[Matrix]:
    for start in range(0, len(A), SCALED_ROWS):
        rows = slice(start, start + SCALED_ROWS)
        part = A[rows]
        yield weighted_product(part, values[rows], part if A is B else B[rows])
