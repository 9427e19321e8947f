"""The objective as a function of all coefficients. The chain rule is written here, once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import CENSORING, Block
from derive.runtime.data.ranges import SEEN_ABOVE
from derive.runtime.data.rows import MemoryRows, Parts, Rows, finely_cut
from derive.runtime.model import Structure
from derive.runtime.numerics.linalg import column_sums, matrix_product, square_sums, weighted_product
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.penalties import Penalty, TotalPenalty
from derive.runtime.problem.row_loss import Derivatives, RowLoss, Terms, variable_pairs
from derive.runtime.problem.standardize import OWN_WEIGHTS, standardize
from derive.runtime.problem.variables import Variable

WIDE = 1000  # beyond this many coordinates, Newton's method does not factor a Hessian at each step
# Up to these widths, a square matrix is cheap enough to form and factor now and then.
WIDEST_DENSE, WIDEST_SPARSE = 8000, 2000

Coefficients: TypeAlias = Sequence[tuple[float, Vector]]  # each variable's intercept and coefficients of X


def can_factor(rows: Rows, width: int) -> bool:
    """Tell whether a square matrix of this width may be formed."""
    return width <= (WIDEST_SPARSE if rows.sparse else WIDEST_DENSE)


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at theta. The value has the whole penalty; the derivatives have only its smooth part."""

    theta: Vector
    value: float
    gradient: Vector
    hessian: Any = None  # a matrix, or only its diagonal if the problem is wide
    # Means of absolute values over the rows. They come with the Hessian, and give the natural units.
    loss_size: float = 0.0
    eta_size: float = 0.0
    slope_sizes: Sequence[float] = ()  # of the first derivative in each variable
    curvature_sizes: Sequence[float] = ()  # of the second

    @property
    def finite(self) -> bool:
        """Whether the value and the gradient are numbers."""
        return math.isfinite(self.value + self.gradient.sum())


@dataclass(frozen=True, eq=False)
class Problem:
    """The weighted mean of `terms` over the rows, plus the penalty, as a function of theta.

    theta holds the coordinates of each variable in turn. Nothing here sets one variable above another, but
    the facts in `structure` are about the first, eta, and so are the solvers that rely on them.
    """

    loss: RowLoss
    terms: Terms  # the loss itself, or what a solver has put in its place
    rows: Rows
    variables: tuple[Variable, ...]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each variable's coordinates lie in theta."""
        ends = list(accumulate((variable.basis.size for variable in self.variables), initial=0))
        return list(map(slice, ends[:-1], ends[1:]))

    @cached_property
    def size(self) -> int:
        """The length of theta."""
        return self.spans[-1].stop

    @cached_property
    def penalty(self) -> TotalPenalty:
        """The penalty as a function of theta."""
        return TotalPenalty(self.size, ((v.penalty, v.basis, span) for v, span in self.placed()))

    @property
    def structure(self) -> Structure:
        """What is known of the loss as a function of eta. Truncation subtracts a term from it."""
        structure = self.loss.model.structure
        return replace(structure, convex=False) if SEEN_ABOVE in self.rows.columns else structure

    @property
    def likelihood(self) -> bool:
        """Whether the loss is a negative log-likelihood, so that a change of 1 means the same on any data."""
        return self.loss.model.likelihood

    @property
    def eta(self) -> Variable:
        """The first variable."""
        return self.variables[0]

    @property
    def has_others(self) -> bool:
        """Whether there are variables besides eta."""
        return len(self.variables) > 1

    @property
    def others(self) -> slice:
        """Where their coordinates lie in theta."""
        return slice(self.spans[0].stop, None)

    @property
    def is_quadratic(self) -> bool:
        """Whether the best eta minimizes a sum of squares, whatever the other variables are."""
        is_plain = CENSORING not in self.rows.columns and all(v.design is None for v in self.variables[1:])
        return self.structure.least_squares is not None and is_plain and not self.eta.penalty.has_remainder

    def placed(self) -> Iterator[tuple[Variable, slice]]:
        """Yield each variable with its place in theta."""
        return zip(self.variables, self.spans, strict=True)

    def coefficients(self, theta: Vector) -> Coefficients:
        """Return theta in the user's units."""
        lines = [(v.penalty, *v.basis.on_columns(theta[span])) for v, span in self.placed()]
        return [(intercept, penalty.within_bounds(coef)) for penalty, intercept, coef in lines]

    def coordinates(self, coefficients: Coefficients) -> Vector:
        """Undo `coefficients`."""
        pairs = zip(self.variables, coefficients, strict=True)
        return np.concatenate([variable.basis.coordinates(*line) for variable, line in pairs])

    def standardized(
        self, rows: Rows, curvature: float = 1.0, weigh: Callable[[Block], Any] = OWN_WEIGHTS
    ) -> Problem:
        """Return the problem with a basis for each design, made from `rows` for a loss of this curvature."""

        def basis_of(variable: Variable) -> Basis:
            if variable.design is None:
                return variable.basis
            penalty, width = variable.penalty, rows.widths[variable.design]
            # A penalty settles collinear columns, so it is worth a Gram matrix only where that is cheap.
            ridge, intercept = penalty.ridges / curvature, variable.basis.intercept
            find_rank = penalty.is_ridge and can_factor(rows, width) and not (width > WIDE and np.all(ridge))
            return standardize(
                rows, variable.design, intercept, ridge=ridge, find_rank=find_rank, weigh=weigh
            )

        return self.with_bases(map(basis_of, self.variables))

    def with_bases(self, bases: Iterable[Basis]) -> Problem:
        """Return the problem in other coordinates."""
        pairs = zip(self.variables, bases, strict=True)
        return replace(
            self, variables=tuple(v if v.basis is basis else replace(v, basis=basis) for v, basis in pairs)
        )

    def with_eta_basis(self, basis: Basis) -> Problem:
        """Return the problem with other coordinates for eta."""
        return replace(self, variables=(replace(self.eta, basis=basis), *self.variables[1:]))

    def without_penalty(self) -> Problem:
        """Return the problem of the mean loss alone, within the same bounds."""
        variables = (
            replace(v, penalty=Penalty(low=v.penalty.low, high=v.penalty.high)) for v in self.variables
        )
        return replace(self, variables=tuple(variables))

    def holding_eta(self, theta: Vector) -> Problem:
        """Return the problem of the other variables alone, with eta held as in theta."""
        return replace(self, variables=(self.eta.held_at(theta[self.spans[0]]), *self.variables[1:]))

    def of_eta_alone(self, terms: Terms) -> Problem:
        """Return the problem of eta alone, for terms that depend on no other variable."""
        return replace(self, terms=terms, variables=self.variables[:1])

    def matrices(self, block: Block) -> list[Any]:
        """Return each variable's matrix for a block."""
        return [variable.matrix(block) for variable in self.variables]

    def reader(self, theta: Vector, offsets: bool = True) -> Callable[..., list[Values]]:
        """Return a function from a block, and its matrices if they are at hand, to the variables' values.

        eta has a value for each row, so that terms do. Another variable may be one number.
        """
        lines = [variable.basis.on_matrix(theta[span]) for variable, span in self.placed()]

        def read(block: Block, matrices: list[Any] | None = None) -> list[Values]:
            pairs = zip(matrices or self.matrices(block), lines, strict=True)
            values = [matrix_product(A, coef) + shift if len(coef) else shift for A, (shift, coef) in pairs]
            if not np.ndim(values[0]):
                values[0] = np.full(block.count, values[0])
            if not offsets:
                return values
            return [v.with_offsets(block, value) for v, value in zip(self.variables, values, strict=True)]

        return read

    def mean(self, theta: Vector, task: Callable[[Block, list[Values]], Sequence[Values]]) -> list[float]:
        """Return the weighted means of what `task` makes of each block and its variables."""
        read = self.reader(theta)
        sums = self.rows.reduce(lambda block: tuple(map(block.total, task(block, read(block)))))
        return [float(total / self.rows.total) for total in sums]

    def slope(self, point: Point, step: Vector, side: int) -> float:
        """Return the derivative along a step, as it leaves the point (`side` 1) or arrives there (-1)."""
        if not self.penalty.has_l1:
            return float(point.gradient @ step)
        signs = np.where(point.theta == 0, side * np.sign(step), np.sign(point.theta))
        return float((point.gradient + self.penalty.l1_rates * signs) @ step)

    def evaluate(self, theta: Vector, order: int = 1, matrix: bool = False) -> Point:
        """Make one pass over the rows. With `matrix`, even a wide problem gets its whole Hessian."""
        point = self.evaluate_loss(theta, order, matrix or self.size <= WIDE)
        if not (self.penalty.has_smooth_part or self.penalty.has_l1):
            return point
        gradient = point.gradient
        if self.penalty.has_smooth_part:
            gradient = gradient + self.penalty.gradient(theta)
        hessian = None if order < 2 else self.penalty.add_curvature(theta, point.hessian)
        return replace(point, value=point.value + self.penalty(theta), gradient=gradient, hessian=hessian)

    def evaluate_loss(self, theta: Vector, order: int, is_whole: bool) -> Point:
        """Return the mean loss alone, with its whole Hessian or only the diagonal."""
        read, count = self.reader(theta), len(self.variables)

        def task(block: Block) -> Parts:
            matrices = self.matrices(block)
            values = read(block, matrices)
            terms = _weighted_terms(block, self.terms(order, block, values), order)
            # The sum of eta shows up NaN and infinity in X, even where a kernel would hide them.
            sums = (terms.value.sum() + 0 * values[0].sum(), *map(column_sums, matrices, terms.first))
            if order < 2:
                return sums
            own = [terms.at(k, k) for k in range(count)]
            sizes = np.abs([terms.value, block.weighted(values[0]), *terms.first, *own]).sum(axis=1)
            second = _hessian_sums(matrices, terms) if is_whole else _diagonal_sums(matrices, own)
            return (*sums, sizes, *second)

        rows = self.rows if order == 2 and is_whole else finely_cut(self.rows)
        value, *means = (total / rows.total for total in rows.reduce(task))
        gradient = self._by_theta(means[:count])
        if order < 2:
            return Point(theta, value, gradient)
        loss_size, eta_size, *sizes = means[count].tolist()
        assemble = self._assemble_hessian if is_whole else self._assemble_diagonal
        hessian = assemble(means[count + 1 :])
        return Point(theta, value, gradient, hessian, loss_size, eta_size, sizes[:count], sizes[count:])

    def hessian(self, theta: Vector) -> Matrix:
        """Return the whole Hessian, however wide."""
        return self.evaluate(theta, 2, matrix=True).hessian

    def hessian_operator(self, theta: Vector) -> Callable[[Vector], Vector]:
        """Return a function that multiplies by the Hessian at theta, in one pass and without forming it."""
        loss_times = self.loss_operator(theta)
        return lambda vector: loss_times(vector) + self.penalty.curvature_times(theta, vector)

    def loss_operator(self, theta: Vector) -> Callable[[Vector], Vector]:
        """Return the same for the mean loss alone."""
        read, count = self.reader(theta), len(self.variables)
        kept: dict[int, list[Vector]] = {}  # each block's curvatures, where the rows are in memory anyway
        rows = finely_cut(self.rows)

        def curvatures(block: Block, matrices: list[Any]) -> list[Vector]:
            if block.start in kept:
                return kept[block.start]
            second = list(map(block.weighted, self.terms(2, block, read(block, matrices)).second))
            if isinstance(self.rows, MemoryRows):
                kept[block.start] = second
            return second

        def times(vector: Vector) -> Vector:
            read_move = self.reader(vector, offsets=False)

            def task(block: Block) -> Parts:
                matrices = self.matrices(block)
                moves, changes = read_move(block, matrices), np.zeros((count, block.count))
                for (j, k), curvature in zip(variable_pairs(count), curvatures(block, matrices), strict=True):
                    changes[j] += curvature * moves[k]
                    if j != k:
                        changes[k] += curvature * moves[j]
                return tuple(map(column_sums, matrices, changes))

            return self._by_theta(rows.reduce(task)) / rows.total

        return times

    def _by_theta(self, sums: Sequence[Vector]) -> Vector:
        return np.concatenate([v.basis.by_theta(part) for v, part in zip(self.variables, sums, strict=True)])

    def _assemble_hessian(self, sums: Sequence[Matrix]) -> Matrix:
        hessian = np.empty((self.size, self.size))
        for (j, k), part in zip(variable_pairs(len(self.variables)), sums, strict=True):
            part = self.variables[k].basis.by_theta(self.variables[j].basis.by_theta(part).T)
            hessian[self.spans[k], self.spans[j]], hessian[self.spans[j], self.spans[k]] = part, part.T
        return hessian

    def _assemble_diagonal(self, sums: Sequence[Vector]) -> Vector:
        parts: list[Vector] = []
        for variable, linear, squares in zip(self.variables, sums[::2], sums[1::2], strict=True):
            basis = variable.basis
            centred = squares - 2 * basis.centre * linear[1:] + basis.centre**2 * linear[0]
            parts += [linear[: basis.first_coef], centred / basis.scale**2]
        return np.concatenate(parts)


def _weighted_terms(block: Block, terms: Derivatives, order: int) -> Derivatives:
    second = list(map(block.weighted, terms.second)) if order == 2 else ()
    return Derivatives(block.weighted(terms.value), list(map(block.weighted, terms.first)), second)


def _hessian_sums(matrices: list[Any], terms: Derivatives) -> Iterator[Matrix]:
    """Yield [1 A].T @ diag(h) @ [1 B] for each pair of variables."""
    for (j, k), h in zip(variable_pairs(len(matrices)), terms.second, strict=True):
        A, B = matrices[j], matrices[k]
        sums = np.empty((A.shape[1] + 1, B.shape[1] + 1))
        sums[:, 0] = column_sums(A, h)
        sums[0, 1:] = sums[1:, 0] if j == k else h @ B
        if A.shape[1] and B.shape[1]:
            sums[1:, 1:] = weighted_product(A, h, B)
        yield sums


def _diagonal_sums(matrices: list[Any], own: list[Vector]) -> Iterator[Vector]:
    """Yield the two sums that make up each variable's part of the Hessian's diagonal."""
    for A, h in zip(matrices, own, strict=True):
        yield column_sums(A, h)
        yield square_sums(A, h)
