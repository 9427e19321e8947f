"""The loss to second order around an estimate, from which every covariance is made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import CLUSTER, Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.jets import Jet, variable_pairs, with_eta
from derive.runtime.links import LINKS
from derive.runtime.numerics.linalg import add_transpose, definite_inverse, on_both_sides
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.variables import Variable

SCREENING_ROWS, SCREENING_ROWS_PER_COLUMN = 10_000, 30  # of a sample that shows whether rows are few
# So many values are projected at a time, lest a block's temporaries outgrow it; but a product needs columns.
PROJECTED_CELLS, FEWEST_PROJECTED_COLUMNS = 2**17, 16


@dataclass(frozen=True, eq=False)
class Expansion:
    """A problem at its optimum. Its terms give the curvature that the covariance is to use."""

    problem: Problem
    theta: Vector
    weights_are_counts: bool = True
    moves: Sequence[float] = (0.0,)  # of eta, over which scores are averaged: a row on a kink has two
    ridge_factor: float = 1.0  # the loss over the objective to which the penalty was added
    separable: bool = False  # whether the best eta is the same whatever the other variables are
    stands_for: float | None = None  # the size of the data, if these rows are a sample
    # products(expansion, leave_out) stands in for `score_products`, where the variables are many.
    products: Callable[[Expansion, bool], Matrix] | None = None
    free_shifts: int = 0  # the coordinates that only a penalty settles

    @property
    def size(self) -> float:
        """The number of observations."""
        rows = self.problem.rows
        return self.stands_for or (rows.total if self.weights_are_counts else rows.count)

    @property
    def coefficient_count(self) -> int:
        """The number of coordinates in linear predictors, or in the curves that stand in for them."""
        if self.problem.loss.model.curve and not self.problem.has_eta:
            return self.problem.size
        blocks = [variable.block for variable in self.problem.variables if variable.design is not None]
        return sum(block.basis.size + bool(block.centred_by) for block in blocks) - self.free_shifts

    def importance(self, block: Block) -> Values:
        """Return the weight of one observation of each row, relative to the mean."""
        if self.weights_are_counts or block.weight is None:
            return 1.0
        return block.weight * (self.problem.rows.count / self.problem.rows.total)

    @cached_property
    def information(self) -> Matrix:
        """The mean Hessian of the loss."""
        problem = self.problem
        hessian = problem.without_penalty().hessian(self.theta)
        if self.separable:
            hessian[problem.spans[0], problem.others] = hessian[problem.others, problem.spans[0]] = 0.0
        return hessian

    @cached_property
    def bread(self) -> Matrix | None:
        """The inverse Hessian of the penalized loss."""
        return self.bread_of(self.information)

    def bread_of(self, information: Matrix) -> Matrix | None:
        """Return the inverse of some information with the penalty's, unless it is not positive definite."""
        penalty = self.problem.penalty
        return definite_inverse(penalty.add_curvature(self.theta, information.copy(), self.ridge_factor))

    def scores(self, block: Block, values: Sequence[Values]) -> list[Sequence[Values]]:
        """Return each row's first derivatives, for each of the moves."""
        return [self.problem.terms(1, block, with_eta(values, values[0] + move)).first for move in self.moves]

    def mean_products(self, factors: Callable[[Block, Sequence[Values]], Sequence[Values]]) -> Matrix:
        """Return what the mean Hessian would be if each row had these second derivatives."""

        def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
            return Jet(0.0, [0.0] * len(values), factors(block, values))

        return replace(self.problem.without_penalty(), terms=terms).hessian(self.theta)

    def mean_own_products(self, factors: Callable[[Block, Sequence[Values]], Sequence[Values]]) -> Matrix:
        """Return `mean_products` for one factor of each variable, and nothing between variables."""

        def with_zeros(block: Block, values: Sequence[Values]) -> list[Values]:
            own = factors(block, values)
            return [own[j] if j == k else 0.0 for j, k in variable_pairs(len(values))]

        return self.mean_products(with_zeros)

    def on_screening_sample(self) -> Expansion:
        """Return this on a sample that has the rows of rare dummies, or itself if none can stand for it."""
        rows = self.problem.rows
        is_plain = self.weights_are_counts and CLUSTER not in rows.columns
        if not (isinstance(rows, MemoryRows) and is_plain) or rows.sparse:
            return self
        sample = rows.sample(max(SCREENING_ROWS, SCREENING_ROWS_PER_COLUMN * self.problem.size))
        if sample is rows:
            return self
        return replace(self, problem=replace(self.problem, rows=sample), stands_for=self.size)


def projections(variable: Variable, block: Block, directions: Matrix) -> Iterator[Matrix]:
    """Yield how a variable's predictor moves along directions in its coordinates: (rows, some directions)."""
    A = variable.matrix(block)
    columns = max(PROJECTED_CELLS // max(block.count, 1), FEWEST_PROJECTED_COLUMNS)
    for first in range(0, directions.shape[1], columns):
        intercept, coef = variable.basis.on_matrix(directions[:, first : first + columns])
        yield A @ coef + intercept


def on_users_columns(problem: Problem, coordinates: Matrix) -> Matrix:
    """Turn rows for theta into rows for a fit's names, each still on its link scale."""
    lines = zip(problem.blocks, problem.on_columns(coordinates), strict=True)
    return np.vstack([np.vstack(line) if block.has_intercept else line.coef for block, line in lines])


def named_variances(problem: Problem, inner: Matrix) -> Vector:
    """Return the variance of each of a fit's names on its link scale, given a covariance of theta."""
    return on_both_sides(partial(on_users_columns, problem), inner.copy()).diagonal()


def named_places(problem: Problem) -> list[Any]:
    """Return where each block's estimates lie among a fit's names."""
    return [np.arange(span.start, span.stop) for span in problem.named_spans]


def in_users_terms(problem: Problem, theta: Vector, inner: Matrix) -> Matrix:
    """Carry a covariance of theta over to the user's coefficients and natural scales (the delta method).

    `inner` may be overwritten.
    """
    matrix = on_both_sides(partial(on_users_columns, problem), inner)
    slopes = np.ones(len(matrix))
    for block, span, named in zip(problem.blocks, problem.block_spans, problem.named_spans, strict=True):
        if block.is_linked:
            slopes[named] = LINKS[block.link].slope(theta[span])
    for block, places in zip(problem.blocks, named_places(problem), strict=True):
        slopes[places[block.has_intercept + block.basis.dropped]] = np.nan
    matrix *= slopes / 2
    matrix *= slopes[:, None]
    return add_transpose(matrix)
