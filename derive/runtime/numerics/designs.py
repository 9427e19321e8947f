"""Designs that are held as they are made: an indicator of levels, and several designs side by side.

Either stands wherever a SciPy sparse matrix does. The products of a pass are taken from the parts, and
anything rarer goes through `tocsr`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Indices, Matrix, Vector, is_sparse
from derive.runtime.numerics.linalg import Design, entry_counts, matrix_product, square_sums, weighted_product

FEW_COLUMNS = 4  # summing so many by level, one at a time, is quicker than making a sparse matrix


class ArrayLikeDesign(Design):
    """A design with what solvers ask of any array, of which a built file that never makes one needs nothing.

    It has `@` on either side, and is indexed as `X[rows]` or as `X[:, columns]`, with rising columns.
    """

    @abstractmethod
    def take_rows(self, index: Any) -> Design:
        """Return some rows."""

    @abstractmethod
    def take_columns(self, index: Any) -> Design:
        """Return some columns."""

    def sum(self) -> float:
        """Return the sum of all entries."""
        return float((np.ones(self.shape[0]) @ self).sum())

    def toarray(self) -> Matrix:
        """Return the matrix as an array."""
        return self.tocsr().toarray()

    def __getitem__(self, index: Any) -> Design:
        if not isinstance(index, tuple):
            return self.take_rows(index)
        return self.take_columns(np.arange(self.shape[1])[index[1]])


@dataclass(frozen=True, eq=False)
class Indicator(ArrayLikeDesign):
    """The (m, width) matrix with a 1 in each row's column `codes[i]`. A code of -1 gives a row of zeros."""

    codes: Any  # (m,) integers
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.width

    @cached_property
    def _bins(self) -> Indices:
        """The codes as bincount takes them: bin 0 gathers the rows of zeros."""
        return self.codes.astype(np.intp) + 1

    def take_rows(self, index: Any) -> Indicator:
        return Indicator(self.codes[index], self.width)

    def take_columns(self, index: Any) -> Indicator:
        places = np.full(self.width + 1, -1)
        places[np.asarray(index) + 1] = np.arange(len(index))
        return Indicator(places[self._bins], len(index))

    def __matmul__(self, coef: Any) -> Any:
        return np.concatenate([np.zeros((1, *coef.shape[1:])), coef]).take(self._bins, axis=0)

    def __rmatmul__(self, values: Any) -> Any:
        if values.ndim == 2:
            return np.array([row @ self for row in values]).reshape(len(values), self.width)
        return np.bincount(self._bins, values, self.width + 1)[1:]

    def __abs__(self) -> Indicator:
        return self

    def entry_counts(self) -> Any:
        return np.bincount(self._bins, minlength=self.width + 1)[1:]

    def square_sums(self, values: Vector) -> Vector:
        return values @ self

    def weighted_product(self, values: Vector, other: Any) -> Matrix:
        if other is self:
            return np.diag(values @ self)
        if isinstance(other, Indicator):
            cells = self._bins * (other.width + 1) + other._bins
            sums = np.bincount(cells, values, (self.width + 1) * (other.width + 1))
            return sums.astype(float, copy=False).reshape(self.width + 1, -1)[1:, 1:]
        if isinstance(other, Design):
            return other.weighted_product(values, self).T
        if not is_sparse(other) and other.shape[1] <= FEW_COLUMNS:
            return ((other.T * values) @ self).T
        product = self._scaled(values).T @ other
        return product.toarray() if is_sparse(product) else product

    def tocsr(self) -> Any:
        return self._scaled(np.ones(len(self.codes)))

    def _scaled(self, values: Vector) -> Any:
        """Return the sparse matrix with each row's value in place of its 1."""
        from scipy import sparse

        is_set = self.codes >= 0
        return sparse.csr_array((values[is_set], self.codes[is_set], np.r_[0, is_set.cumsum()]), self.shape)


@dataclass(frozen=True, eq=False)
class Joined(ArrayLikeDesign):
    """Several designs of the same rows, side by side. Each is dense, sparse or an `Indicator`."""

    parts: Sequence[Any]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each part's columns lie."""
        ends = np.cumsum([0, *(part.shape[1] for part in self.parts)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], self.spans[-1].stop

    @property
    def numbers(self) -> list[Any]:
        return [part for part in self.parts if not isinstance(part, Indicator)]

    def take_rows(self, index: Any) -> Joined:
        return Joined([part[index] for part in self.parts])

    def take_columns(self, index: Any) -> Joined:
        index = np.asarray(index)
        owns = [index[(index >= span.start) & (index < span.stop)] - span.start for span in self.spans]
        return Joined([part[:, own] for part, own in zip(self.parts, owns, strict=True)])

    def shifted(self, shift: Vector) -> Any:
        pairs = [(part, shift[span]) for part, span in zip(self.parts, self.spans, strict=True)]
        if any(is_sparse(part) and own.any() for part, own in pairs):
            return super().shifted(shift)
        return Joined([part - own if own.any() else part for part, own in pairs])

    def __matmul__(self, coef: Any) -> Any:
        return sum(
            matrix_product(part, coef[span]) for part, span in zip(self.parts, self.spans, strict=True)
        )

    def __rmatmul__(self, values: Any) -> Any:
        return np.concatenate([matrix_product(values, part) for part in self.parts], axis=-1)

    def __abs__(self) -> Joined:
        return Joined(list(map(abs, self.parts)))

    def entry_counts(self) -> Any:
        counts = [entry_counts(p) if is_sparse(p) else np.full(p.shape[1], len(p)) for p in self.parts]
        return np.concatenate(counts)

    def square_sums(self, values: Vector) -> Vector:
        return np.concatenate([square_sums(part, values) for part in self.parts])

    def weighted_product(self, values: Vector, other: Any) -> Matrix:
        if other is not self:
            return np.vstack([weighted_product(part, values, other) for part in self.parts])
        product = np.zeros((self.shape[1], self.shape[1]))
        for j, (part, span) in enumerate(zip(self.parts, self.spans, strict=True)):
            if isinstance(part, Indicator):
                np.fill_diagonal(product[span, span], values @ part)
            else:
                product[span, span] = weighted_product(part, values, part)
            for later, later_span in zip(self.parts[j + 1 :], self.spans[j + 1 :], strict=True):
                product[span, later_span] = weighted_product(part, values, later)
                product[later_span, span] = product[span, later_span].T
        return product

    def tocsr(self) -> Any:
        from scipy import sparse

        parts = [part.tocsr() if is_sparse(part) else sparse.csr_array(part) for part in self.parts]
        return sparse.hstack(parts, format="csr", dtype=float)
