"""Finding a basis in which a design is well conditioned, whatever its units, less any collinear columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Array, Matrix, Values, Vector, is_sparse
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts, Rows, finely_cut
from derive.runtime.numerics.linalg import (
    EPSILON,
    cholesky_factor,
    column_sums,
    entry_counts,
    scale_rows,
    square_sums,
    weighted_product,
)
from derive.runtime.problem.basis import Basis

FAR_FROM_ZERO = 0.999  # mean**2 over the mean square; past it, centring the sums loses three digits
CONSTANT_COLUMN = 8 * EPSILON  # a spread below this fraction of a column's size is rounding
GRAM_PIVOT_MARGIN = 1e-10  # a Gram matrix with a smaller pivot cannot tell whether a column is collinear
LEAST_RECIPROCAL_CONDITION = 3e-4  # a Hessian squares the condition number, and then keeps nine digits
WIDEST_FOR_CONDITIONING = 200  # a wider design is not worth a dense whitening for its condition alone
WIDEST_FOR_QR = 1000  # beyond it, as for a sparse design, the rank comes from the Gram matrix
GRAM_RANK_TOLERANCE = 1e-11  # of its pivoted Cholesky factorization
GRAM_COLUMN_NOISE = 1e-7  # what a factor of the Gram matrix knows of a column: half the digits
QR_COLUMN_NOISE = 32 * EPSILON  # and what a QR factor knows
# A column is tested for collinearity if less than this is left of it, or less than so many times its noise.
SUSPECT_PIVOT, SUSPECT_NOISE_RATIO = 1e-4, 1e3

OWN_WEIGHTS: Callable[[Block], Any] = attrgetter("weight")


@dataclass(frozen=True, eq=False)
class _Design:
    """One design of some rows, with the weight that each row has in its sums."""

    rows: Rows
    index: int
    weigh: Callable[[Block], Any]

    def moments(self, basis: Basis, cross: bool) -> tuple[Vector, Any, Any]:
        """Return the means, the mean squares (or with `cross` all products) and each column's entries."""

        def task(block: Block) -> Parts:
            A = basis.matrix(block.designs[self.index])
            weight = self.weigh(block)
            each = np.ones(A.shape[0]) if weight is None else weight
            stored = entry_counts(A) if is_sparse(A) else A.shape[0]
            second = weighted_product(A, weight, A) if cross else square_sums(A, each)
            return column_sums(A, each), second, stored

        sums, second, stored = (self.rows if cross else finely_cut(self.rows)).reduce(task)
        second /= sums[0]
        is_finite = np.isfinite(_mean_squares(second))
        if not is_finite.all():
            self.rows.check()
            raise ValueError(f"column {np.argmin(is_finite)} is too large to square: rescale it")
        return sums[1:] / sums[0], second, stored

    def triangular_factor(self, basis: Basis) -> Matrix:
        """Return R of the standardized columns, by a QR factorization of each block and of the stacked Rs."""

        def task(block: Block) -> Parts:
            A = basis.standardized(block.designs[self.index])
            weight = self.weigh(block)
            if weight is None:
                return np.linalg.qr(A, mode="r"), len(A)
            return np.linalg.qr(scale_rows(A, np.sqrt(weight)), mode="r"), weight.sum()

        def stack(first: Parts, second: Parts) -> Parts:
            return np.linalg.qr(np.vstack([first[0], second[0]]), mode="r"), first[1] + second[1]

        factor, total = self.rows.reduce(task, stack)
        return factor[basis.first_coef :, basis.first_coef :] / np.sqrt(total)


def _mean_squares(second: Array) -> Vector:
    return second.diagonal() if second.ndim == 2 else second


def standardize(
    rows: Rows,
    index: int,
    intercept: bool,
    ridge: Values = 0.0,
    find_rank: bool = True,
    weigh: Callable[[Block], Any] = OWN_WEIGHTS,
    held: Any = (),
) -> Basis:
    """Return the basis of a design, without the columns `held`. With an `intercept`, the others are centred.

    With `find_rank`, it also leaves out columns that earlier ones explain.
    """
    width = rows.widths[index]
    design = _Design(rows, index, weigh)
    basis = Basis.plain(intercept, width, held)
    if width == len(held):
        return basis
    ridge = basis.of_kept(ridge)
    mean, second, stored = design.moments(basis, find_rank)
    # Sums of columns that lie far from zero, such as timestamps, lose the digits that matter.
    is_far = (mean**2 > FAR_FROM_ZERO * _mean_squares(second)) & (stored == rows.count)
    if intercept and is_far.any():
        basis = replace(basis, shift=np.where(is_far, mean, 0.0))
        mean, second, _ = design.moments(basis, find_rank)
    basis, size = _centred_and_scaled(basis, mean, _mean_squares(second))
    if not find_rank:
        return basis

    gram = _standardized_gram(second, basis, ridge)
    if _is_well_conditioned(gram):
        return replace(basis, gram=gram)
    is_sparse_design = np.ndim(stored) > 0  # only then are entries counted by column
    if is_sparse_design or width > WIDEST_FOR_QR:
        return basis if np.all(ridge) else _rank_from_gram(basis, gram)
    return _rank_from_qr(basis, design.triangular_factor(basis), size, ridge)


def gram_matrix(rows: Rows, index: int, basis: Basis, ridge: Values, weigh: Callable[[Block], Any]) -> Matrix:
    """Return the Gram matrix of a basis that was made without one, with the same weights."""
    return _standardized_gram(
        _Design(rows, index, weigh).moments(basis, cross=True)[1], basis, basis.of_kept(ridge)
    )


def _centred_and_scaled(basis: Basis, mean: Vector, squares: Vector) -> tuple[Basis, Vector]:
    """Return the basis with its centre and scale, and the size of each column's entries."""
    size = np.sqrt(squares) + (0.0 if basis.shift is None else np.abs(basis.shift))
    centre = mean if basis.intercept else np.zeros_like(mean)
    spread = np.sqrt(np.maximum(squares - centre**2, 0.0))
    scale = np.where(spread > CONSTANT_COLUMN * size, spread, np.where(size > 0, size, 1.0))
    spreads = basis.spread.copy()
    spreads[slice(None) if basis.keep is None else basis.keep] = spread
    return replace(basis, centre=centre, scale=scale, spread=spreads), size


def _standardized_gram(products: Matrix, basis: Basis, ridge: Values) -> Matrix:
    """Turn the mean products of the columns into the Gram matrix, in place."""
    products -= basis.centre * basis.centre[:, None]
    products /= basis.scale
    products /= basis.scale[:, None]
    products.flat[:: len(products) + 1] += ridge / basis.scale**2
    return products


def _has_low_condition(factor: Matrix) -> bool:
    return linalg.lapack.dtrcon(factor)[0] > LEAST_RECIPROCAL_CONDITION


def _is_well_conditioned(gram: Matrix) -> bool:
    factor = cholesky_factor(gram, 1.0, GRAM_PIVOT_MARGIN)
    if factor is None or len(gram) > WIDEST_FOR_CONDITIONING:
        return factor is not None
    return _has_low_condition(factor / np.sqrt(np.maximum(gram.diagonal(), 1.0)))


def _rank_from_gram(basis: Basis, gram: Matrix) -> Basis:
    """Drop collinear columns, as a pivoted Cholesky factorization shows them."""
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=GRAM_RANK_TOLERANCE)
    factor = linalg.qr(np.triu(factor[:rank])[:, np.argsort(order)], mode="r")[0] if rank else factor[:0]
    keep = _independent_columns(factor, np.full(len(gram), GRAM_COLUMN_NOISE))[0]
    return replace(basis.only(keep), gram=gram[np.ix_(keep, keep)])


def _rank_from_qr(basis: Basis, factor: Any, size: Vector, ridge: Values) -> Basis:
    """Drop collinear columns, and whiten the rest if they are ill-conditioned."""
    if np.any(ridge):
        factor = np.linalg.qr(np.vstack([factor, np.diag(np.sqrt(ridge) / basis.scale)]), mode="r")
    keep, factor = _independent_columns(factor, QR_COLUMN_NOISE * np.maximum(size / basis.scale, 1.0))
    kept = basis.only(keep) if len(keep) < len(size) else basis
    if not len(keep) or _has_low_condition(factor):
        return replace(kept, gram=factor.T @ factor)
    shift = kept.centre + (0.0 if kept.shift is None else kept.shift)
    identity = np.eye(len(keep))
    whitening = linalg.solve_triangular(factor, identity) / kept.scale[:, None]
    centre = np.zeros(len(keep))
    scale = np.ones(len(keep))
    return replace(kept, centre=centre, scale=scale, shift=shift, whitening=whitening, gram=identity)


def _independent_columns(factor: Matrix, noise: Vector) -> tuple[Any, Matrix]:
    """Return the columns of a triangular factor that earlier ones do not explain, and their own factor.

    A column is explained if what is left of it is within the `noise` of the columns that make it up.
    """
    keep = np.arange(factor.shape[1])
    at = 0
    while at < min(factor.shape):
        pivot = abs(factor[at, at])
        if pivot < max(SUSPECT_PIVOT, SUSPECT_NOISE_RATIO * noise[keep[at]]):
            combination = linalg.solve_triangular(factor[:at, :at], factor[:at, at])
            if pivot <= noise[keep[at]] + np.abs(combination) @ noise[keep[:at]]:
                keep = np.delete(keep, at)
                factor = linalg.qr_delete(np.eye(len(factor)), factor, at, which="col")[1]
                continue
        at += 1
    return keep[:at], factor[:at, :at]
