"""A problem whose variables all lie on one design, so that one matrix product serves them all.

Arrays over the variables are (variables, rows). Second derivatives are never listed pair by pair, since their
number grows with the square of that of the variables.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector, is_sparse
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows, Parts, Rows, add_parts
from derive.runtime.numerics.linalg import column_sums, matrix_product
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.problem.row_loss import Derivatives, variable_pairs
from derive.runtime.problem.standardize import OWN_WEIGHTS

PIECE_CELLS = 32768  # rows times variables: the arrays of so many stay in cache
HESSIAN_PIECE_CELLS = 500_000  # rows times coordinates
FEWEST_PIECE_ROWS = 512  # with fewer, adding up the pieces' sums costs as much as making them


class Outer(NamedTuple):
    """For each row, the matrix weight * (left right' + right left') / 2."""

    weight: Values
    left: Matrix
    right: Matrix


@dataclass(frozen=True, eq=False)
class LowRank(Sequence[Any]):
    """Each row's second derivatives: a diagonal, and off it a sum of a few outer products.

    As a sequence it is the upper triangle, which is how `Derivatives` holds any others.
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

    def matrices(self) -> Any:
        """Return (rows, variables, variables)."""
        half = sum(np.einsum("ji,ki->ijk", weight * a / 2, b) for weight, a, b in self.products)
        whole = half + np.swapaxes(half, 1, 2)
        np.einsum("ijj->ji", whole)[:] = self.diagonal
        return whole

    def times(self, moves: Matrix) -> Matrix:
        """Return each row's matrix times its own vector."""
        change = self._remainder * moves
        for weight, a, b in self.products:
            for u, v in ((a, b),) if a is b else ((a / 2, b), (b / 2, a)):
                change += weight * np.einsum("ji,ji->i", v, moves) * u
        return change

    @cached_property
    def _remainder(self) -> Matrix:
        return self.diagonal - sum(weight * a * b for weight, a, b in self.products)

    def scaled(self, factor: Values) -> LowRank:
        """Return these times a factor for each row."""
        products = (each._replace(weight=each.weight * factor) for each in self.products)
        return LowRank(self.diagonal * factor, tuple(products))

    def of_variables(self, which: slice) -> LowRank:
        """Return those of some variables alone."""

        def part(weight: Values, a: Matrix, b: Matrix) -> Outer:
            left = a[which]
            return Outer(weight, left, left if a is b else b[which])

        return LowRank(self.diagonal[which], tuple(part(*each) for each in self.products))


@dataclass(frozen=True, eq=False)
class SharedDesignProblem(Problem):
    """Its terms take the variables as one array. They give `first` as one too, and `second` as `LowRank`."""

    @cached_property
    def _has_one_matrix(self) -> bool:
        """A working set gives each variable columns of its own."""
        parts = ("keep", "shift", "whitening")
        return all(getattr(v.basis, p) is getattr(self.eta.basis, p) for v in self.variables for p in parts)

    @cached_property
    def _sum_spans(self) -> list[slice]:
        """Where each variable lies among sums, which always have a place for an intercept."""
        ends = np.cumsum([0, *(len(variable.basis.scale) + 1 for variable in self.variables)])
        return list(map(slice, ends[:-1], ends[1:]))

    def standardized(
        self, rows: Rows, curvature: float = 1.0, weigh: Callable[[Block], Any] = OWN_WEIGHTS
    ) -> Problem:
        """Return the problem with one basis for all its variables."""
        alone = Problem(self.loss, self.terms, self.rows, self.variables[:1])
        # A preconditioner would put the Gram matrix within a dense one as wide as all of theta.
        basis = replace(alone.standardized(rows, curvature, weigh).eta.basis, gram=None)
        return self.with_bases([basis] * len(self.variables))

    def with_eta_basis(self, basis: Basis) -> Problem:
        """Return the problem with other coordinates for eta, and for each variable that has its basis."""
        return self.with_bases(basis if v.basis is self.eta.basis else v.basis for v in self.variables)

    def matrices(self, block: Block) -> list[Any]:
        """Return each variable's matrix for a block."""
        if self._has_one_matrix:
            return [self.eta.matrix(block)] * len(self.variables)
        return super().matrices(block)

    def reader(self, theta: Vector, offsets: bool = True) -> Callable[..., Any]:
        """Return a function from a block to the variables' values. They have no offsets."""
        intercepts, coefs = zip(*(v.basis.on_matrix(theta[span]) for v, span in self.placed()), strict=True)
        shift, shared = np.array(intercepts)[:, None], np.array(coefs) if self._has_one_matrix else None

        def read(block: Block, matrices: list[Any] | None = None) -> Matrix:
            matrices = matrices or self.matrices(block)
            if shared is not None:
                values = np.ascontiguousarray(shared @ matrices[0].T)
                values += shift
                return values
            return np.array([A @ coef for A, coef in zip(matrices, coefs, strict=True)]) + shift

        return read

    def evaluate_loss(self, theta: Vector, order: int, is_whole: bool) -> Point:
        """Return the mean loss alone, with its whole Hessian or only the diagonal."""
        read = self.reader(theta)

        def task(block: Block) -> Parts:
            matrices = self.matrices(block)
            values = read(block, matrices)
            value, first, second = _weighted_together(block, self.terms(order, block, values), order)
            sums = (value.sum() + 0 * values[0].sum(), self._column_sums(matrices, first))  # as in Problem
            if order < 2:
                return sums
            sizes = np.abs(np.vstack([value, block.weighted(values[0]), first, second.diagonal])).sum(axis=1)
            whole_or_diagonal = self._whole_sums if is_whole else self._own_sums
            return (*sums, sizes, *whole_or_diagonal(matrices, second))

        totals = self._reduce(task, forms_hessian=order == 2 and is_whole)
        value, slopes, *means = (total / self.rows.total for total in totals)
        if order < 2:
            return Point(theta, value, self._rows_by_theta(slopes))
        (loss_size, eta_size, *sizes), count = means[0].tolist(), len(self.variables)
        if is_whole:
            hessian = self._rows_by_theta(self._rows_by_theta(means[1] + means[1].T).T) / 2
        else:
            own = [part for span in self._sum_spans for part in (means[1][span], means[2][span][1:])]
            hessian = self._assemble_diagonal(own)
        gradient = self._rows_by_theta(slopes)
        return Point(theta, value, gradient, hessian, loss_size, eta_size, sizes[:count], sizes[count:])

    def loss_operator(self, theta: Vector) -> Callable[[Vector], Vector]:
        """Return a function that multiplies by the Hessian of the mean loss, in one pass."""
        read = self.reader(theta)
        kept: dict[int, LowRank] = {}  # each piece's curvature, where the rows are in memory anyway

        def curvature(block: Block, matrices: list[Any]) -> LowRank:
            if block.start in kept:
                return kept[block.start]
            second = _weighted_together(block, self.terms(2, block, read(block, matrices)), 2)[2]
            if isinstance(self.rows, MemoryRows):
                kept[block.start] = second
            return second

        def times(vector: Vector) -> Vector:
            read_move = self.reader(vector)

            def task(block: Block) -> Parts:
                matrices = self.matrices(block)
                changes = curvature(block, matrices).times(read_move(block, matrices))
                return (self._column_sums(matrices, changes),)

            return self._rows_by_theta(self._reduce(task)[0]) / self.rows.total

        return times

    def _reduce(self, task: Callable[[Block], Parts], forms_hessian: bool = False) -> Parts:
        """Reduce over pieces of the blocks, whose length was chosen for one variable."""
        if self.rows.sparse and not forms_hessian:  # their sums are long, and cutting them is slow
            return self.rows.reduce(task)
        cells = (
            HESSIAN_PIECE_CELLS // max(self.size, 1) if forms_hessian else PIECE_CELLS // len(self.variables)
        )
        length = max(cells, FEWEST_PIECE_ROWS)

        def by_pieces(block: Block) -> Parts:
            count = round(block.count / length)
            if count < 2:
                return task(block)
            ends = [block.count * number // count for number in range(count + 1)]
            pieces = (block.take(slice(start, stop), block.start + start) for start, stop in pairwise(ends))
            return reduce(add_parts, map(task, pieces))

        return self.rows.reduce(by_pieces)

    def _column_sums(self, matrices: list[Any], values: Matrix) -> Vector:
        """Return [1 A].T @ values for each variable, end to end."""
        if self._has_one_matrix:
            return np.column_stack([values.sum(axis=1), matrix_product(values, matrices[0])]).ravel()
        return np.concatenate(list(map(column_sums, matrices, values)))

    def _rows_by_theta(self, sums: Any) -> Any:
        return self._by_theta([sums[span] for span in self._sum_spans])

    def _own_sums(self, matrices: list[Any], second: LowRank) -> Iterator[Vector]:
        """Yield the sums of the columns, and of their squares, that make up the Hessian's diagonal."""
        squares = _once_each(lambda A: A.power(2) if is_sparse(A) else A * A, matrices)
        yield self._column_sums(matrices, second.diagonal)
        yield self._column_sums(squares, second.diagonal)

    def _whole_sums(self, matrices: list[Any], second: LowRank) -> Iterator[Matrix]:
        """Yield a matrix whose symmetric part is the Hessian in the matrices' own coefficients."""
        columns, spans = _once_each(_transposed_with_ones, matrices), self._sum_spans

        def stacked(factors: Matrix) -> Matrix:
            result = np.empty((spans[-1].stop, factors.shape[1]))
            for span, own, factor in zip(spans, columns, factors, strict=True):
                np.multiply(own, factor, out=result[span])
            return result

        sums = np.zeros((spans[-1].stop, spans[-1].stop))
        for weight, a, b in second.products:
            sign = -1.0 if np.max(weight) <= 0 else 1.0
            if a is b and np.min(sign * weight) >= 0:  # a symmetric product takes half the work
                root = stacked(np.sqrt(sign * weight) * a)
                sums += sign * matrix_product(root, root.T)
            else:
                sums += stacked(weight * a) @ stacked(b).T
        for span, own, curvature in zip(spans, columns, second.diagonal, strict=True):
            sums[span, span] = matrix_product(own * curvature, own.T)
        yield sums


def _once_each(change: Callable[[Any], Any], matrices: list[Any]) -> list[Any]:
    """Return what `change` makes of each matrix, and make it once for a matrix that is shared."""
    changed = {key: change(A) for key, A in {id(A): A for A in matrices}.items()}
    return [changed[id(A)] for A in matrices]


def _transposed_with_ones(A: Any) -> Matrix:
    result = np.ones((A.shape[1] + 1, A.shape[0]))
    result[1:] = A.toarray().T if is_sparse(A) else A.T
    return result


def _weighted_together(block: Block, terms: Derivatives, order: int) -> tuple[Vector, Any, Any]:
    first, second = np.asarray(terms.first), terms.second
    if block.weight is not None:
        first = first * block.weight
        second = second.scaled(block.weight) if isinstance(second, LowRank) else second
    assert order < 2 or isinstance(second, LowRank)
    return block.weighted(terms.value), first, second
