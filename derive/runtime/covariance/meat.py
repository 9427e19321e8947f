"""The variance of the scores, which is the meat of a sandwich. See Zeileis (2006) for the names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector, is_sparse
from derive.runtime.covariance.expansion import Expansion, projections
from derive.runtime.data.blocks import CLUSTER, Block
from derive.runtime.data.rows import Parts
from derive.runtime.jets import variable_pairs
from derive.runtime.numerics.linalg import scale_rows

FULL_LEVERAGE = 1 - 1e-8  # beyond it, a row's residual is rounding


def score_products(expansion: Expansion, leave_out: bool = False) -> Matrix:
    """Return the mean outer product of each row's gradient (HC0).

    With `leave_out`, each score is divided by 1 - leverage (HC3); a leverage of 1 makes the result NaN.
    """
    if expansion.products is not None:
        return expansion.products(expansion, leave_out)
    levered = _with_implied_intercept(expansion) if expansion.problem.eta.block.centred_by else expansion
    leverages = partial(_leverages, levered, _bread_factors(levered)) if leave_out else None

    def products(block: Block, values: Sequence[Values]) -> list[Values]:
        scores = expansion.scores(block, values)
        importance = expansion.importance(block)
        if leverages is not None:
            left = [np.where(h < FULL_LEVERAGE, 1 - h, np.nan) for h in leverages(block, values)]
            scores = [[score / part for score, part in zip(side, left, strict=True)] for side in scores]
        pairs = variable_pairs(len(values))
        return [importance * sum(side[j] * side[k] for side in scores) / len(scores) for j, k in pairs]

    return expansion.mean_products(products)


def _with_implied_intercept(expansion: Expansion) -> Expansion:
    """Give eta the intercept that another block stands for, since a row has leverage on that too."""
    problem = expansion.problem
    problem = problem.with_eta_basis(replace(problem.eta.basis, intercept=True))
    return replace(expansion, problem=problem, theta=np.r_[0.0, expansion.theta])


def _bread_factors(expansion: Expansion) -> list[Matrix]:
    """Return for each variable a factor F of the inverse of its own part of the Hessian, F @ F.T."""
    problem = expansion.problem
    hessian = problem.penalty.add_curvature(
        expansion.theta, expansion.information.copy(), expansion.ridge_factor
    )
    return [np.linalg.inv(np.linalg.cholesky(hessian[span, span])).T for span in problem.spans]


def _leverages(
    expansion: Expansion, factors: list[Matrix], block: Block, values: Sequence[Values]
) -> list[Values]:
    """Return each observation's leverage on each variable's linear predictor."""
    terms = expansion.problem.terms(2, block, values)
    share = expansion.importance(block) / expansion.size
    found: list[Values] = []
    for k, (variable, factor) in enumerate(zip(expansion.problem.variables, factors, strict=True)):
        parts = () if variable.design is None else projections(variable, block, factor)
        own = share * terms.at(k, k) * sum((part**2).sum(axis=1) for part in parts)
        found.append(own if variable.levels is None else found[0])  # cuts stand for eta's intercept
    return found


def cluster_products(expansion: Expansion) -> tuple[Matrix, int]:
    """Return the outer products of the clusters' summed gradients, per observation, and their number."""
    problem = expansion.problem
    read = problem.reader(expansion.theta)

    def task(block: Block) -> Parts:
        matrices = problem.matrices(block)
        sums = []
        labels, members = cluster_members(block)
        sides = zip(*expansion.scores(block, read(block, matrices)), strict=True)
        for A, scores in zip(matrices, sides, strict=True):
            score = block.weighted(sum(scores) / len(scores))
            by_column = members @ scale_rows(A, score)
            by_column = by_column.toarray() if is_sparse(by_column) else by_column
            sums += [(members @ score)[:, np.newaxis], by_column]
        return [labels], [problem.by_theta(np.hstack(sums).T).T]

    totals = joined_by_cluster(*problem.rows.reduce(task)) / problem.rows.total
    return expansion.size * totals.T @ totals, len(totals)


def cluster_members(block: Block) -> tuple[Any, Any]:
    """Return the labels of a block's clusters, and the sparse matrix that sums the rows of each."""
    return _label_members(block.columns[CLUSTER])


def joined_by_cluster(labels: list[Any], sums: list[Matrix]) -> Matrix:
    """Add up the sums that several blocks have for the same cluster."""
    return _label_members(np.concatenate(labels))[1] @ np.vstack(sums)


def _label_members(column: Vector) -> tuple[Any, Any]:
    from scipy import sparse

    labels, codes = np.unique(column, return_inverse=True)
    return labels, sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
