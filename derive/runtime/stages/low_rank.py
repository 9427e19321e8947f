"""Second derivatives in many variables, as a diagonal and a few outer products. Arrays are (variables, rows).

Their number grows with the square of that of the variables, so they are never listed pair by pair.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Array, DesignMatrix, Matrix, Values, is_sparse
from derive.runtime.jets import Factored, variable_pairs
from derive.runtime.numerics.linalg import matrix_product


class Outer(NamedTuple):
    """For each row, the matrix weight * (left right' + right left') / 2."""

    weight: Values
    left: Matrix
    right: Matrix


@dataclass(frozen=True, eq=False)
class LowRank(Factored):
    """Each row's second derivatives: a diagonal, and off it a sum of a few outer products.

    As a sequence it is the upper triangle, which is how `Jet` holds any others.
    """

    diagonal: Matrix
    products: tuple[Outer, ...]

    def __len__(self) -> int:
        return len(variable_pairs(len(self.diagonal)))

    def __getitem__(self, place: Any) -> Any:
        j, k = variable_pairs(len(self.diagonal))[place]
        if j == k:
            return self.diagonal[j]
        return sum(weight * (a[j] * b[k] + b[j] * a[k]) / 2 for weight, a, b in self.products)

    def matrices(self) -> Array:
        """Return (rows, variables, variables)."""
        half = sum(np.einsum("ji,ki->ijk", weight * a / 2, b) for weight, a, b in self.products)
        whole = half + np.swapaxes(half, 1, 2)
        np.einsum("ijj->ji", whole)[:] = self.diagonal
        return whole

    def times(self, moves: Matrix) -> Matrix:
        change = self._remainder * moves
        for weight, a, b in self.products:
            for u, v in ((a, b),) if a is b else ((a / 2, b), (b / 2, a)):
                change += weight * np.einsum("ji,ji->i", v, moves) * u
        return change

    @cached_property
    def _remainder(self) -> Matrix:
        return self.diagonal - sum(weight * a * b for weight, a, b in self.products)

    def scaled(self, factor: Values) -> LowRank:
        products = (each._replace(weight=each.weight * factor) for each in self.products)
        return LowRank(self.diagonal * factor, tuple(products))

    def of_variables(self, which: slice) -> LowRank:
        """Return the second derivatives in some of the variables alone."""

        def part(weight: Values, a: Matrix, b: Matrix) -> Outer:
            left = a[which]
            return Outer(weight, left, left if a is b else b[which])

        return LowRank(self.diagonal[which], tuple(part(*each) for each in self.products))

    def design_sums(self, matrices: Sequence[Any]) -> Matrix:
        distinct = {id(A): A for A in matrices}
        transposed = {key: _transposed_with_ones(A) for key, A in distinct.items()}
        columns = [transposed[id(A)] for A in matrices]
        ends = np.cumsum([0, *map(len, columns)])
        spans = list(map(slice, ends[:-1], ends[1:]))

        def stacked(factors: Matrix) -> Matrix:
            result = np.empty((ends[-1], factors.shape[1]))
            for span, own, factor in zip(spans, columns, factors, strict=True):
                np.multiply(own, factor, out=result[span])
            return result

        sums = np.zeros((ends[-1], ends[-1]))
        for weight, a, b in self.products:
            sign = -1.0 if np.max(weight) <= 0 else 1.0
            if a is b and np.min(sign * weight) >= 0:  # a symmetric product takes half the work
                root = stacked(np.sqrt(sign * weight) * a)
                sums += sign * matrix_product(root, root.T)
            else:
                half = stacked(weight * a / 2) @ stacked(b).T
                sums += half + half.T
        for span, own, curvature in zip(spans, columns, self.diagonal, strict=True):
            sums[span, span] = matrix_product(own * curvature, own.T)
        return sums


def _transposed_with_ones(A: DesignMatrix) -> Matrix:
    result = np.ones((A.shape[1] + 1, A.shape[0]))
    result[1:] = A.toarray().T if is_sparse(A) else A.T
    return result
