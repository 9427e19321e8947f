"""The rows of a smooth model with one design, standardized once and sorted by fold, for a whole path."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from derive.paths.path_fit import Net
from derive.paths.tracing import IllConditioned, Strength
from derive.runtime.arrays import DesignMatrix, Indices, Matrix, Values, Vector, is_sparse
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import BLOCK_CELLS, MemoryRows
from derive.runtime.jets import Jet
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.variables import Line


class ScaledRows:
    """A problem in the coordinates theta: each variable besides eta, any intercept, and the columns.

    Each is in units of the noise at `null`, the variables of the fit with no columns, and the loss is in
    units of `size`. The curvature is then about 1 in every coordinate, so one tolerance serves all data.
    """

    def __init__(self, problem: Problem, rows: MemoryRows, folds: Indices, null: Vector) -> None:
        self.problem = problem
        self.others = len(problem.variables) - 1
        self.first_coef = self.others + problem.eta.block.has_intercept
        order = np.argsort(folds, kind="stable")
        self.folds = [slice(*ends) for ends in pairwise(np.r_[0, np.cumsum(np.bincount(folds))])]
        whole = rows.take(slice(None))
        self.offset = problem.eta.with_offsets(whole, np.zeros(rows.count))[order]
        self.block = replace(whole, designs=()).take(order)
        self.weights = self.block.weighted(1.0)
        shares = self.weights / rows.total
        jet = problem.terms(2, self.block, [null[0] + self.offset, *null[1:]])
        curvatures = np.array([np.sum(shares * jet.at(k, k)) for k in range(len(null))])
        noise = np.sum(shares * np.abs(jet.first[0])) / curvatures[0]
        self.size = curvatures[0] * noise**2
        self.units = np.sqrt(self.size / curvatures)  # of each variable
        if not (np.isfinite(self.units).all() and self.size > 0):
            raise IllConditioned
        self._standardize(whole.designs[0], order, shares)
        unpenalized = np.r_[null[1:] / self.units[1:], null[0] / noise][: self.first_coef]
        self.start = np.r_[unpenalized, np.zeros(rows.widths[0])]

    def _standardize(self, X: DesignMatrix, order: Indices, shares: Vector) -> None:
        """Make `design`, (coordinates of eta, rows), with no other copy of X."""
        has_intercept = self.first_coef - self.others
        self.design = np.empty((has_intercept + X.shape[1], len(order)))
        self.design[:has_intercept] = self.units[0]
        columns = self.design[has_intercept:]
        length = max(BLOCK_CELLS // X.shape[1], 1)
        for start in range(0, len(order), length):
            some = X[order[start : start + length]]
            columns[:, start : start + length] = (some.toarray() if is_sparse(some) else some).T
        self.centre = np.zeros(len(columns))
        if has_intercept:
            first = columns[:, 0].copy()
            columns -= first[:, None]  # which leaves a constant column at exactly 0
            means = columns @ shares
            columns -= means[:, None]
            self.centre = first + means
        spread = np.sqrt(np.einsum("ji,ji,i->j", columns, columns, shares))
        if not np.isfinite(spread).all() or columns[spread == 0].any():  # the squares left the doubles
            raise IllConditioned
        self.scale = np.where(spread > 0, spread, 1.0) / self.units[0]  # theta over the coefficient
        columns /= self.scale[:, None]

    def net(self, penalty: Penalty, strength: Strength) -> Net:
        """Return a penalty on the coefficients of X, at some strength, as one on theta."""
        penalty = replace(penalty, l1=strength[0], l2=strength[1])
        free = np.zeros(self.first_coef)
        return Net(
            rates=np.concatenate([free, penalty.rates / self.scale / self.size]),
            ridges=np.concatenate([free, penalty.ridges / self.scale**2 / self.size]),
            low=np.concatenate([free - np.inf, penalty.low * self.scale]),
            high=np.concatenate([free + np.inf, penalty.high * self.scale]),
        )

    def lines(self, theta: Vector) -> list[Line]:
        """Return each variable's block in the user's units."""
        coef = self.problem.eta.penalty.within_bounds(theta[self.first_coef :] / self.scale)
        intercept = theta[self.others : self.first_coef].sum() * self.units[0] - self.centre @ coef
        return [Line(intercept, coef), *(Line(value, np.empty(0)) for value in self._scalars(theta))]

    def _scalars(self, theta: Vector) -> Vector:
        return theta[: self.others] * self.units[1:]

    def jet(self, order: int, theta: Vector, product: Vector) -> Jet:
        """Return the loss of each row, given the product of theta and the design."""
        return self.problem.terms(order, self.block, [product + self.offset, *self._scalars(theta)])

    def hessian(self, design: Matrix, second: Sequence[Vector], rows: slice = slice(None)) -> Matrix:
        """Sum over some rows a jet's weighted second derivatives, for some coordinates of the design."""
        design = design[:, rows]
        others = self.others
        jet = Jet(0.0, [0.0] * (others + 1), [each[rows] for each in second])
        roots = design * np.sqrt(np.maximum(jet.at(0, 0), 0.0))
        hessian = np.empty((others + len(design),) * 2)
        hessian[others:, others:] = roots @ roots.T
        for j, unit in enumerate(self.units[1:]):
            by_others = np.array([np.sum(jet.at(*sorted((j + 1, k + 1)))) for k in range(others)])
            hessian[j] = hessian[:, j] = unit * np.r_[by_others * self.units[1:], design @ jet.at(0, j + 1)]
        return hessian

    def losses(
        self, rows: slice, thetas: Sequence[Vector], constant: Callable[[Block], Values]
    ) -> list[float]:
        """Return the mean loss of some rows at each theta, with `constant(block)` added to each row's."""
        block = self.block.take(rows)
        products = np.array(thetas)[:, self.others :] @ self.design[:, rows] + self.offset[rows]
        sums = [
            block.total(self.problem.terms(0, block, [eta, *self._scalars(theta)]).value)
            for theta, eta in zip(thetas, products, strict=True)
        ]
        means = (np.array(sums) + block.total(constant(block))) / block.total(1.0)
        return np.where(np.isnan(means), np.inf, means).tolist()
