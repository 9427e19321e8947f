"""How many rows an estimate really rests on.

If row i contributes a_i to a sum, the sum has (sum a)^2 / sum(a^2) effective rows, as in Kish (1965). For
the variance of a coefficient, that is near the degrees of freedom of Satterthwaite's approximation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.covariance.expansion import Expansion, named_places, on_users_columns, projections
from derive.runtime.covariance.meat import cluster_members, joined_by_cluster
from derive.runtime.data.blocks import CENSORING, CLUSTER, Block
from derive.runtime.data.rows import Parts
from derive.runtime.problem.objective import Problem


@dataclass(frozen=True)
class RowBalance:
    """How the curvature and the scores in eta are spread over the rows."""

    curvature: float  # the mean
    curved_share: float  # the effective share of the rows that carry it
    concave_share: float  # the negative curvature, as a share of its absolute size
    score_variance: float
    rarer_side: float  # the share of the rows whose score has the rarer sign


def row_balance(expansion: Expansion) -> RowBalance:
    """Measure the balance, in one pass that forms no matrix."""

    def task(block: Block, values: list[Values]) -> list[Values]:
        curvature = expansion.problem.terms(2, block, values).at(0, 0)
        scores = np.array([np.broadcast_to(side[0], block.count) for side in expansion.scores(block, values)])
        signs = [(scores > 0).all(axis=0), (scores < 0).all(axis=0)]
        return [curvature, curvature**2, np.abs(curvature), (scores**2).mean(axis=0), *signs]

    mean, square, size, variance, *sides = np.array(expansion.problem.mean(expansion.theta, task))
    share = max(mean, 0.0) ** 2 / square if square else 0.0
    return RowBalance(mean, share, (1 - mean / size) / 2 if size else 0.0, variance, min(sides))


def rows_are_alike(problem: Problem) -> bool:
    """Tell whether rows differ in their curvature in eta only by the chance of their residuals."""
    is_plain = CENSORING not in problem.rows.columns and not problem.loss.model.data
    return problem.structure.location and is_plain and all(v.design is None for v in problem.variables[1:])


def _expected_curvatures(
    expansion: Expansion, mean: float, block: Block, values: Sequence[Values]
) -> list[Values]:
    """Return a curvature in each variable for each row, as free as may be of the row's own residual."""
    problem = expansion.problem
    if rows_are_alike(problem):
        return [mean, *[1.0] * (len(values) - 1)]
    terms = problem.terms(2, block, values)
    return [1.0 if v.design is None else np.abs(terms.at(k, k)) for k, v in enumerate(problem.variables)]


@dataclass(frozen=True, eq=False)
class Influence:
    """What the design and the expected curvature say of each estimate, whatever the residuals are."""

    expansion: Expansion
    balance: RowBalance
    bread: Matrix  # the inverse of the expected curvature

    @staticmethod
    def of(expansion: Expansion) -> Influence | None:
        """Return it, or None if the expected curvature is singular."""
        balance = row_balance(expansion)
        expected = expansion.mean_own_products(partial(_expected_curvatures, expansion, balance.curvature))
        bread = expansion.bread_of(expected)
        return None if bread is None else Influence(expansion, balance, bread)

    def _variances(self, block: Block, values: Sequence[Values]) -> list[Values]:
        curvatures = _expected_curvatures(self.expansion, self.balance.curvature, block, values)
        return [self.expansion.importance(block) * curvature for curvature in curvatures]

    def pooled_covariance(self) -> Matrix:
        """Return the covariance of eta's coordinates if each score's variance went with its curvature."""
        expansion = self.expansion
        balance = self.balance
        main = self.expansion.problem.spans[0]
        meat = expansion.mean_own_products(self._variances)[main, main]
        dispersion = balance.score_variance / balance.curvature
        return dispersion * self.bread[main, main] @ meat @ self.bread[main, main] / expansion.size

    def effective_units(self) -> Vector:
        """Return the effective number of observations, or of clusters, behind each of a fit's names."""
        expansion = self.expansion
        problem = self.expansion.problem
        directions = on_users_columns(problem, self.bread).T  # (theta, names)
        directions /= np.maximum(np.abs(directions).max(axis=0), np.finfo(float).tiny)  # 4th powers follow
        is_clustered = CLUSTER in problem.rows.columns
        read = problem.reader(expansion.theta)
        own = [
            directions[span, at] for span, at in zip(problem.block_spans, named_places(problem), strict=True)
        ]

        def task(block: Block) -> Parts:
            variances = self._variances(block, read(block))
            weight = block.weighted(1.0)
            shares = (  # of each row in the variance of each estimate
                np.reshape(variance, (-1, 1)) * moves**2
                for variable, variance, part in zip(problem.variables, variances, own, strict=False)
                for moves in projections(variable, block, part)
            )
            if is_clustered:
                labels, members = cluster_members(block)
                return [labels], [np.hstack([members @ (weight[:, None] * share) for share in shares])]
            squared_weight = weight * expansion.importance(block)
            return (np.hstack([[weight @ share, squared_weight @ share**2] for share in shares]),)

        if is_clustered:
            sums = joined_by_cluster(*problem.rows.reduce(task))
            units = sums.sum(axis=0) ** 2 / (sums**2).sum(axis=0)
        else:
            means, squares = problem.rows.reduce(task)[0] / problem.rows.total
            units = expansion.size * means**2 / squares
        return np.where(np.isnan(units), np.inf, units)  # a column that was dropped
