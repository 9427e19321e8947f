"""The coordinates in which a solver moves one linear predictor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Array, DesignMatrix, Indices, Matrix, Vector, is_sparse
from derive.runtime.numerics.linalg import shifted


@dataclass(frozen=True, eq=False)
class Basis:
    """The coordinates theta of one linear predictor: an intercept, then standardized columns.

    A block's `matrix` is (X[:, keep] - shift) @ whitening. Each of the three is None unless accuracy calls
    for it, so usually the matrix is X itself. Centring and scaling are applied to the sums instead.
    Centred columns imply an intercept in the user's units, even where theta has none.
    """

    intercept: bool
    centre: Vector  # of the matrix's columns
    scale: Vector
    spread: Vector  # of X's columns
    keep: Any = None
    shift: Vector | None = None
    whitening: Matrix | None = None
    gram: Matrix | None = None  # of the standardized columns, with the ridge, where it was formed
    held: Any = ()  # the columns that `keep` leaves out because their coefficients are fixed

    @staticmethod
    @cache
    def constant(intercept: bool = True) -> Basis:
        """Return the basis of a predictor with no columns."""
        return Basis(intercept, np.empty(0), np.empty(0), np.empty(0))

    @staticmethod
    def plain(intercept: bool, width: int, held: Any = ()) -> Basis:
        """Return the basis whose coordinates are the coefficients themselves, but for those `held`."""
        keep = np.delete(np.arange(width), held) if len(held) else None
        free = width - len(held)
        return Basis(intercept, np.zeros(free), np.ones(free), np.ones(width), keep, held=held)

    @cached_property
    def first_coef(self) -> int:
        """The place in theta at which the coefficients begin."""
        return 1 if self.intercept else 0

    @cached_property
    def size(self) -> int:
        """The number of coordinates."""
        return self.first_coef + len(self.scale)

    @property
    def dropped(self) -> Indices:
        """The columns of X that are left out as collinear."""
        columns = np.arange(len(self.spread))
        return columns[:0] if self.keep is None else np.delete(columns, [*self.keep, *self.held])

    @cached_property
    def _with_intercept(self) -> tuple[Vector, Vector]:
        return np.concatenate([[0.0], self.centre]), np.concatenate([[1.0], self.scale])

    def of_kept(self, values: Any) -> Any:
        """Return those of a value for each column of X that belong to the matrix. A number stays."""
        return values[self.keep] if self.keep is not None and np.ndim(values) else values

    def matrix(self, X: Any) -> Any:
        """Return the matrix of a block of X."""
        A = X if self.keep is None else X[:, self.keep]
        if not is_sparse(A):
            A = A.astype(float, copy=not A.flags.aligned)  # BLAS takes only aligned memory
        if self.shift is not None:
            A = shifted(A, self.shift)
        return A if self.whitening is None else A @ self.whitening

    def standardized(self, X: Any) -> DesignMatrix:
        """Return the matrix that multiplies theta itself, with its column of ones."""
        A = self.matrix(X)
        ones = np.ones((X.shape[0], self.first_coef))
        if not is_sparse(A):
            centres, scales = (values[1 - self.first_coef :] for values in self._with_intercept)
            joined = np.hstack([ones, A])
            joined -= centres
            joined /= scales
            return joined
        from scipy import sparse

        assert not self.centre.any(), "centring would make the matrix dense"
        return sparse.hstack([sparse.csr_array(ones), A.tocsr().multiply(1 / self.scale)], format="csr")

    def on_matrix(self, theta: Array) -> tuple[Any, Any]:
        """Return the intercept and the coefficients of the matrix. A matrix theta is taken by columns."""
        if self.size == self.first_coef == 1:
            return theta[0], theta[1:]
        coef = (theta[self.first_coef :].T / self.scale).T
        return (theta[0] if self.intercept else 0.0) - self.centre @ coef, coef

    def on_columns(self, theta: Array) -> tuple[Any, Any]:
        """Return the intercept and the coefficients of X."""
        intercept, coef = self.on_matrix(theta)
        coef = coef if self.whitening is None else self.whitening @ coef
        intercept = intercept if self.shift is None else intercept - self.shift @ coef
        if self.keep is None:
            return intercept, coef
        padded = np.zeros((len(self.spread), *theta.shape[1:]))
        padded[self.keep] = coef
        return intercept, padded

    def coordinates(self, intercept: float, coef: Vector) -> Vector:
        """Undo `on_columns`. The coefficients of dropped columns are taken to be 0."""
        coef = self.of_kept(coef)
        centre = self.centre if self.shift is None else self.centre + self.shift
        on_matrix = coef if self.whitening is None else np.linalg.solve(self.whitening, coef)
        scaled = on_matrix * self.scale
        return np.append(intercept + centre @ coef, scaled) if self.intercept else scaled

    def by_theta(self, sums: Array) -> Array:
        """Turn derivatives by the matrix's intercept and coefficients (axis 0) into those by theta."""
        if not len(self.scale):
            return sums[: self.first_coef]
        centres, scales = self._with_intercept
        result = sums - (centres[:, None] if sums.ndim == 2 else centres) * sums[0]
        np.divide(result.T, scales, out=result.T)
        return result if self.intercept else result[1:]

    def columns_by_theta(self, sums: Vector) -> Vector:
        """Turn derivatives by the intercept and the coefficients of X into those by theta."""
        by_coef = self.of_kept(sums[1:])
        by_coef = by_coef if self.shift is None else by_coef - sums[0] * self.shift
        by_coef = by_coef if self.whitening is None else by_coef @ self.whitening
        return self.by_theta(np.concatenate([sums[:1], by_coef]))

    def only(self, columns: Indices) -> Basis:
        """Return the basis of some of the matrix's columns. There must be no whitening."""
        shift = None if self.shift is None else self.shift[columns]
        keep = columns if self.keep is None else self.keep[columns]
        centre = self.centre[columns]
        scale = self.scale[columns]
        return Basis(self.intercept, centre, scale, self.spread, keep, shift, held=self.held)
