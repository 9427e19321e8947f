"""The objective as a function of theta, the coordinates of all the blocks of coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import CENSORING, SEEN_ABOVE, Block
from derive.runtime.data.rows import MemoryRows, Parts, Rows, by_pieces, finely_cut, has_codes
from derive.runtime.jets import Terms, is_zero
from derive.runtime.model import Structure
from derive.runtime.numerics.linalg import matrix_product, on_both_sides
from derive.runtime.problem.assembly import (
    curvature_times,
    diagonal_sums,
    gradient_sums,
    hessian_sums,
    weighted_jet,
)
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.penalties import Penalty, TotalPenalty
from derive.runtime.problem.predictors import Predictors
from derive.runtime.problem.standardize import OWN_WEIGHTS, standardize
from derive.runtime.problem.variables import Variable
from derive.runtime.stages.family import RowLoss

WIDE = 1000  # beyond this many coordinates, Newton's method does not factor a Hessian at each step
# Up to these widths, a square matrix is cheap enough to form and factor now and then.
WIDEST_DENSE = 8000
WIDEST_SPARSE = 2000
# Predictors on one matrix go through a block in pieces, whose arrays stay in cache:
PIECE_CELLS = 32768  # rows times predictors
HESSIAN_PIECE_CELLS = 500_000  # rows times coordinates
FEWEST_PIECE_ROWS = 512  # with fewer, adding up the pieces' sums costs as much as making them


def can_factor(rows: Rows, width: int) -> bool:
    """Tell whether a square matrix of this width may be formed. Categories held as codes count as dense."""
    return width <= (WIDEST_SPARSE if rows.sparse and not has_codes(rows) else WIDEST_DENSE)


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
class Problem(Predictors):
    """The weighted mean of `terms` over the rows, plus the penalty, as a function of theta.

    Each of `variables` is a linear predictor, made from a block of coefficients. `terms` maps their values in
    some rows to each row's loss, with its derivatives in them. theta holds the coordinates of each block in
    turn. A pass over the rows reads the predictors, calls `terms`, and carries its derivatives back through
    the designs.

    Where `has_eta`, the first variable is the parameter that the family predicts. The facts in `structure`
    are about it, and so are the solvers that rely on them. Neither a curve nor classes have such a variable.
    """

    loss: RowLoss  # the family, whose parameters and facts solvers read
    terms: Terms  # the model's chain of stages, or what a solver has put in its place
    rows: Rows
    variables: tuple[Variable, ...]
    has_eta: bool = True

    @cached_property
    def penalty(self) -> TotalPenalty:
        """The penalty as a function of theta."""
        total = TotalPenalty(self.size)
        for block, span in zip(self.blocks, self.block_spans, strict=True):
            total.add(block.penalty, block.basis, span.start + block.basis.first_coef)
            if block.intercept_penalty is None or not block.basis.intercept:
                continue
            if block.is_linked:
                total.add_linked(block.intercept_penalty, block.link, span.start)
            else:
                total.add(block.intercept_penalty, Basis.plain(False, 1), span.start)
        return total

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
    def others(self) -> slice:
        """Where their coordinates lie in theta."""
        return slice(self.spans[0].stop if self.has_eta else 0, None)

    @property
    def is_quadratic(self) -> bool:
        """Whether the best eta minimizes a sum of squares, whatever the other variables are."""
        if self.structure.least_squares is None or CENSORING in self.rows.columns:
            return False
        return all(v.design is None for v in self.variables[1:]) and not self.eta.penalty.has_remainder

    def standardized(
        self, rows: Rows, curvature: float = 1.0, weigh: Callable[[Block], Any] = OWN_WEIGHTS
    ) -> Problem:
        """Return the problem with a basis for each design, made from `rows` for a loss of this curvature."""
        made: dict[tuple[Any, ...], Basis] = {}  # variables that are alike share one

        def basis_of(variable: Variable) -> Basis:
            block, design = variable.block, variable.design
            if design is None:
                return block.basis
            width = rows.widths[design]
            ridge = block.penalty.ridges / curvature
            has_plain_intercept = block.has_free_intercept and not block.intercept_penalty
            is_centred = has_plain_intercept or block.centred_by is not None
            # A penalty settles collinear columns, so it is worth a Gram matrix only where that is cheap.
            is_settled = width > WIDE and np.all(ridge)
            find_rank = block.penalty.is_ridge and can_factor(rows, width) and not is_settled
            key = design, is_centred, find_rank, np.asarray(ridge).tobytes(), tuple(block.held_columns)
            if key not in made:
                made[key] = standardize(rows, design, is_centred, ridge, find_rank, weigh, block.held_columns)
            if is_centred == block.has_free_intercept:
                return made[key]
            return replace(made[key], intercept=block.has_free_intercept, gram=None)

        return self.with_bases(map(basis_of, self.variables))

    def with_bases(self, bases: Iterable[Basis]) -> Problem:
        """Return the problem in other coordinates, given a basis for each variable."""
        pairs = zip(self.variables, bases, strict=True)
        variables = (v if v.basis is basis else v.with_block(basis=basis) for v, basis in pairs)
        return replace(self, variables=tuple(variables))

    def with_eta_basis(self, basis: Basis) -> Problem:
        """Return the problem with other coordinates for eta, and for each variable that shares its basis."""
        return self.with_bases(basis if v.basis is self.eta.basis else v.basis for v in self.variables)

    def without_penalty(self) -> Problem:
        """Return the problem of the mean loss alone, within the same bounds."""
        if not (self.penalty.has_smooth_part or self.penalty.has_l1):
            return self

        def bounds_of(penalty: Penalty | None) -> Penalty | None:
            return penalty and Penalty(low=penalty.low, high=penalty.high)

        variables = (
            v.with_block(penalty=bounds_of(v.penalty), intercept_penalty=bounds_of(v.block.intercept_penalty))
            for v in self.variables
        )
        return replace(self, variables=tuple(variables))

    def holding_eta(self, theta: Vector) -> Problem:
        """Return the problem of the other variables alone, with eta held as in theta."""
        return replace(self, variables=(self.eta.held_at(theta[self.spans[0]]), *self.variables[1:]))

    def of_eta_alone(self, terms: Terms) -> Problem:
        """Return the problem of eta alone, for terms that depend on no other variable."""
        return replace(self, terms=terms, variables=self.variables[:1])

    @cached_property
    def _has_one_matrix(self) -> bool:
        """Whether several variables all have the same matrix, as the scores of classes usually do."""
        keys = {
            (v.design, id(v.basis.keep), id(v.basis.shift), id(v.basis.whitening)) for v in self.variables
        }
        return len(self.variables) > 1 and len(keys) == 1 and self.eta.design is not None

    def matrices(self, block: Block) -> list[Any]:
        """Return each variable's matrix for a block of rows."""
        if self._has_one_matrix:
            return [self.eta.matrix(block)] * len(self.variables)
        return [variable.matrix(block) for variable in self.variables]

    def reader(self, theta: Vector, offsets: bool = True) -> Callable[..., Any]:
        """Return a function from a block, and its matrices if they are at hand, to the variables' values.

        The first has a value for each row, so that terms do. Another variable may be one number. Variables
        on one matrix come as one array, (variables, rows).
        """
        lines = [variable.basis.on_matrix(theta[span]) for variable, span in self.placed()]
        shifted = [(k, v) for k, v in enumerate(self.variables) if offsets and v.has_offsets]
        stacked = list(map(np.array, zip(*lines, strict=True))) if self._has_one_matrix else []

        def read(block: Block, matrices: list[Any] | None = None) -> Any:
            matrices = matrices or self.matrices(block)
            if self._has_one_matrix:
                A = matrices[0]
                values: Any = np.ascontiguousarray(
                    stacked[1] @ A.T if isinstance(A, np.ndarray) else (A @ stacked[1].T).T
                )
                values += stacked[0][:, None]
            else:
                pairs = zip(matrices, lines, strict=True)
                values = [matrix_product(A, W) + b if len(W) else b for A, (b, W) in pairs]
                if self.has_eta and not np.ndim(values[0]):
                    values[0] = np.full(block.count, values[0])
            for k, variable in shifted:
                values[k] = variable.with_offsets(block, values[k])
            return values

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
        point = self._mean_loss(theta, order, matrix or self.size <= WIDE)
        if not (self.penalty.has_smooth_part or self.penalty.has_l1):
            return point
        gradient = point.gradient
        if self.penalty.has_smooth_part:
            gradient = gradient + self.penalty.gradient(theta)
        hessian = None if order < 2 else self.penalty.add_curvature(theta, point.hessian)
        return replace(point, value=point.value + self.penalty(theta), gradient=gradient, hessian=hessian)

    def _mean_loss(self, theta: Vector, order: int, is_whole: bool) -> Point:
        """Return the point without the penalty. At order 2 it has the whole Hessian, or only the diagonal."""
        read = self.reader(theta)
        count = len(self.variables)

        def task(block: Block) -> Parts:
            matrices = self.matrices(block)
            values = read(block, matrices)
            jet = weighted_jet(block, self.terms(order, block, values), order)
            # The sum of eta shows up NaN and infinity in X, even where a kernel would hide them.
            sums = (jet.value.sum() + 0 * np.asarray(values[0]).sum(), gradient_sums(matrices, jet.first))
            if order < 2:
                return sums
            own = [np.zeros(block.count) if is_zero(jet.at(k, k)) else jet.at(k, k) for k in range(count)]
            sizes = np.abs([jet.value, block.weighted(values[0]), *jet.first, *own]).sum(axis=1)
            second = hessian_sums(matrices, jet.second) if is_whole else diagonal_sums(matrices, own)
            return *sums, sizes, second

        totals = self._reduce(task, forms_matrix=order == 2 and is_whole)
        value = totals[0] / self.rows.total
        gradient = self.by_theta(totals[1] / self.rows.total)
        if order < 2:
            return Point(theta, value, gradient)
        loss_size, eta_size, *sizes = (totals[2] / self.rows.total).tolist()
        second = np.divide(totals[3], self.rows.total, out=totals[3])
        hessian = on_both_sides(self.by_theta, second) if is_whole else self.diagonal_by_theta(*second)
        if not self.has_eta:
            eta_size = 0.0
        return Point(theta, value, gradient, hessian, loss_size, eta_size, sizes[:count], sizes[count:])

    def hessian(self, theta: Vector) -> Matrix:
        """Return the whole Hessian of the objective, however wide."""
        return self.evaluate(theta, 2, matrix=True).hessian

    def hessian_operator(self, theta: Vector) -> Callable[[Vector], Vector]:
        """Return a function that multiplies by the Hessian at theta, in one pass and without forming it."""
        read = self.reader(theta)
        kept: dict[int, Sequence[Values]] = {}  # each block's curvatures, where the rows are in memory anyway

        def curvatures(block: Block, matrices: list[Any]) -> Sequence[Values]:
            if block.start in kept:
                return kept[block.start]
            second = weighted_jet(block, self.terms(2, block, read(block, matrices)), 2).second
            if isinstance(self.rows, MemoryRows):
                kept[block.start] = second
            return second

        def times(vector: Vector) -> Vector:
            read_move = self.reader(vector, offsets=False)

            def task(block: Block) -> Parts:
                matrices = self.matrices(block)
                moves = read_move(block, matrices)
                changes = curvature_times(curvatures(block, matrices), moves, block.count)
                return (gradient_sums(matrices, changes),)

            product = self.by_theta(self._reduce(task)[0]) / self.rows.total
            return product + self.penalty.curvature_times(theta, vector)

        return times

    def _reduce(self, task: Callable[[Block], Parts], forms_matrix: bool = False) -> Parts:
        """Reduce over the rows, cut as suits the task. Cutting sparse rows is slow, so they stay whole."""
        if not self._has_one_matrix:
            return (self.rows if forms_matrix else finely_cut(self.rows)).reduce(task)
        if self.rows.sparse and (has_codes(self.rows) or not forms_matrix):
            return self.rows.reduce(task)
        length = (
            HESSIAN_PIECE_CELLS // max(self.size, 1) if forms_matrix else PIECE_CELLS // len(self.variables)
        )
        return self.rows.reduce(by_pieces(task, max(length, FEWEST_PIECE_ROWS)))
