"""Coordinates in which a design is well conditioned, whatever its units, less any needless columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.rows import Block, Parts, Rows
from derive.runtime.data.validation import is_sparse
from derive.runtime.solvers.trust_region import cholesky_root

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Frame:
    """A solver's coordinates theta for one linear predictor: an intercept, then standardized columns.

    A block's `matrix` is (X[:, keep] - shift) @ basis. Each of the three is None unless accuracy calls
    for it, so usually the matrix is X itself. Centring and scaling are applied to the sums instead.
    """

    intercept: bool
    centre: Vector  # of the matrix's columns
    scale: Vector
    spread: Vector  # of X's columns
    keep: Any = None
    shift: Vector | None = None
    basis: Matrix | None = None
    gram: Matrix | None = None  # of the standardized columns, with the ridge, where it was formed

    @cached_property
    def size(self) -> int:
        """The number of coordinates."""
        return self.intercept + len(self.scale)

    @cached_property
    def _with_intercept(self) -> tuple[Vector, Vector]:
        return np.concatenate([[0.0], self.centre]), np.concatenate([[1.0], self.scale])

    def matrix(self, X: Any, dtype: Any = float) -> Any:
        """Return the matrix of a block of X."""
        A = X if self.keep is None else X[:, self.keep]
        A = A.astype(dtype, copy=not (is_sparse(A) or A.flags.aligned))  # BLAS takes only aligned memory
        if self.shift is not None and is_sparse(A):  # only columns without a zero are shifted
            A = type(A)((A.data - self.shift[A.indices], A.indices, A.indptr), shape=A.shape)
        elif self.shift is not None:
            A = A - self.shift
        return A if self.basis is None else A @ self.basis

    def standardized(self, X: Any) -> Any:
        """Return the matrix that multiplies theta itself, with its column of ones."""
        A, ones = self.matrix(X), np.ones((X.shape[0], int(self.intercept)))
        if not is_sparse(A):
            return np.hstack([ones, (A - self.centre) / self.scale])
        from scipy import sparse

        assert not self.centre.any(), "centring would make the matrix dense"
        return sparse.hstack([sparse.csr_array(ones), A.multiply(1 / self.scale)], format="csr")

    def on_matrix(self, theta: Any) -> tuple[Any, Any]:
        """Return the intercept and the coefficients of the matrix. A matrix theta is taken by columns."""
        coef = (theta[int(self.intercept) :].T / self.scale).T
        return theta[0] - self.centre @ coef if self.intercept else np.zeros(theta.shape[1:]), coef

    def on_columns(self, theta: Any) -> tuple[Any, Any]:
        """Return the intercept and the coefficients of X."""
        intercept, coef = self.on_matrix(theta)
        coef = coef if self.basis is None else self.basis @ coef
        intercept = intercept if self.shift is None else intercept - self.shift @ coef
        if self.keep is None:
            return intercept, coef
        padded = np.zeros((len(self.spread), *theta.shape[1:]), coef.dtype)
        padded[self.keep] = coef
        return intercept, padded

    def coordinates(self, intercept: float, coef: Vector) -> Vector:
        """Undo `on_columns`, in a frame that keeps all columns and has no basis."""
        centre = self.centre if self.shift is None else self.centre + self.shift
        return np.r_[intercept + centre @ coef, coef * self.scale][not self.intercept :]

    def pull_back(self, sums: Any) -> Any:
        """Turn derivatives by the matrix's intercept and coefficients (axis 0) into those by theta."""
        centres, scales = self._with_intercept
        result = ((sums.T - sums[0][..., None] * centres) / scales).T
        return result if self.intercept else result[1:]

    def only(self, columns: Any) -> Frame:
        """Return the frame of some columns; this one must keep all and have no basis."""
        shift = None if self.shift is None else self.shift[columns]
        return Frame(self.intercept, self.centre[columns], self.scale[columns], self.spread, columns, shift)


def constant_frame(intercept: bool = True) -> Frame:
    """Return the frame of a parameter that is the same in every row."""
    return Frame(intercept, np.empty(0), np.empty(0), np.empty(0))


def column_sums(A: Any, values: Vector) -> Vector:
    """Return [1 A].T @ values."""
    sums = np.empty(A.shape[1] + 1, values.dtype)
    sums[0], sums[1:] = values.sum(), values @ A
    return sums


def square_sums(A: Any, values: Vector) -> Vector:
    """Return (A**2).T @ values."""
    return values @ A.power(2) if is_sparse(A) else np.einsum("ij,ij,i->j", A, A, values)


def scale_rows(A: Any, values: Vector) -> Any:
    """Return A with each row multiplied by its value."""
    if is_sparse(A):
        return type(A)((A.data * np.repeat(values, np.diff(A.indptr)), A.indices, A.indptr), shape=A.shape)
    return A * values[:, None]


def weighted_product(A: Any, values: Vector | None, B: Any) -> Matrix:
    """Return A.T @ diag(values) @ B as an array."""
    if values is not None and A is B and values.min() >= 0:
        A = B = scale_rows(A, np.sqrt(values))  # a symmetric product takes half the work
    elif values is not None:
        A = scale_rows(A, values)
    product = A.T @ B
    return product.toarray() if is_sparse(product) else product


def survey(
    rows: Rows,
    design: int,
    intercept: bool,
    *,
    ridge: float = 0.0,
    find_rank: bool = True,
    weigh: Callable[[Block], Any] = lambda block: block.weight,
) -> Frame:
    """Return the frame of a design. With `find_rank`, it leaves out columns that earlier ones explain."""
    width = rows.widths[design]
    frame = Frame(intercept, np.zeros(width), np.ones(width), np.ones(width))
    if width == 0:
        return frame

    def moments(block: Block) -> Parts:
        A, weight = frame.matrix(block.designs[design]), weigh(block)
        each = np.ones(A.shape[0]) if weight is None else weight
        stored = np.bincount(A.indices, minlength=width) if is_sparse(A) else A.shape[0]
        second = weighted_product(A, weight, A) if find_rank else square_sums(A, each)
        return column_sums(A, each), second, stored, is_sparse(A)

    for _ in range(2):
        sums, second, stored, is_sparse_design = rows.reduce(moments)
        mean, second = sums[1:] / sums[0], second / sums[0]
        squares = second.diagonal().copy() if find_rank else second
        if not np.isfinite(squares).all():
            rows.check()
            raise ValueError(f"column {np.argmin(np.isfinite(squares))} is too large to square: rescale it")
        # Sums of columns that lie far from zero, such as timestamps, lose the digits that matter.
        far = (mean**2 > 0.999 * squares) & (stored == rows.count)
        if not intercept or not far.any() or frame.shift is not None:
            break
        frame = replace(frame, shift=np.where(far, mean, 0.0))

    size = np.sqrt(squares) + (0.0 if frame.shift is None else np.abs(frame.shift))
    centre = mean * intercept
    spread = np.sqrt(np.maximum(squares - centre**2, 0.0))
    scale = np.where(spread > 8 * EPSILON * size, spread, np.where(size > 0, size, 1.0))
    frame = replace(frame, centre=centre, scale=scale, spread=spread)
    if not find_rank:
        return frame

    second -= centre * centre[:, None]
    second /= scale
    second /= scale[:, None]
    second.flat[:: width + 1] += ridge / scale**2
    norms = np.sqrt(np.maximum(second.diagonal(), 1.0))
    root = cholesky_root(second / norms / norms[:, None], 1.0, 1e-10)
    # A Hessian squares the condition number. Wide designs are not worth a dense basis.
    if root is not None and (width > 200 or linalg.lapack.dtrcon(root)[0] > 3e-4):
        return replace(frame, gram=second)
    if is_sparse_design or width > 1000:
        if ridge:
            return frame
        root, order, rank, _ = linalg.lapack.dpstrf(second, tol=1e-11)
        root = linalg.qr(np.triu(root[:rank])[:, np.argsort(order)], mode="r")[0] if rank else root[:0]
        keep = _independent_columns(root, np.full(width, 1e-7))[0]
        return replace(frame.only(keep), gram=second[np.ix_(keep, keep)])
    return _orthonormal_frame(rows, design, frame, size, ridge, weigh)


def _orthonormal_frame(
    rows: Rows, design: int, frame: Frame, size: Vector, ridge: float, weigh: Callable[[Block], Any]
) -> Frame:
    """Return a frame from stacked QR factors, which tell apart columns that the Gram matrix cannot."""

    def factor(block: Block) -> Parts:
        A, weight = frame.standardized(block.designs[design]), weigh(block)
        if weight is None:
            return np.linalg.qr(A, mode="r"), len(A)
        return np.linalg.qr(scale_rows(A, np.sqrt(weight)), mode="r"), weight.sum()

    def stack(first: Parts, second: Parts) -> Parts:
        return np.linalg.qr(np.vstack([first[0], second[0]]), mode="r"), first[1] + second[1]

    root, total = rows.reduce(factor, stack)
    root = root[int(frame.intercept) :, int(frame.intercept) :] / np.sqrt(total)
    if ridge:
        root = np.linalg.qr(np.vstack([root, np.diag(np.sqrt(ridge) / frame.scale)]), mode="r")
    keep, root = _independent_columns(root, 32 * EPSILON * np.maximum(size / frame.scale, 1.0))
    kept = frame.only(keep) if len(keep) < len(size) else frame
    if not len(keep) or linalg.lapack.dtrcon(root)[0] > 3e-4:
        return replace(kept, gram=root.T @ root)
    shift = kept.centre + (0.0 if kept.shift is None else kept.shift)
    basis = linalg.solve_triangular(root, np.eye(len(keep))) / kept.scale[:, None]
    zeros, gram = np.zeros(len(keep)), np.eye(len(keep))
    return Frame(frame.intercept, zeros, zeros + 1, frame.spread, kept.keep, shift, basis, gram)


def _independent_columns(root: Matrix, noise: Vector) -> tuple[Any, Matrix]:
    """Return the columns of a triangular factor that earlier ones do not explain, and their own factor.

    A column is explained if what is left of it is within the `noise` of the columns that make it up.
    """
    keep = np.arange(root.shape[1])
    at = 0
    while at < min(root.shape):
        left = abs(root[at, at])
        if left < max(1e-4, 1e3 * noise[keep[at]]):
            recipe = linalg.solve_triangular(root[:at, :at], root[:at, at])
            if left <= noise[keep[at]] + np.abs(recipe) @ noise[keep[:at]]:
                keep = np.delete(keep, at)
                root = linalg.qr_delete(np.eye(len(root)), root, at, which="col")[1]
                continue
        at += 1
    return keep[:at], root[:at, :at]
