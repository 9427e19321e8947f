"""The covariance where a row has several predictors that matter alike: scores, or a curve's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Array, Matrix, Values
from derive.runtime.covariance.estimators import (
    expand,
    is_robust,
)
from derive.runtime.covariance.expansion import Expansion, projections
from derive.runtime.covariance.meat import FULL_LEVERAGE
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.covariance.smooth import hessian_covariance
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet, variable_pairs
from derive.runtime.problem.objective import can_factor
from derive.runtime.solvers.solution import Solution
from derive.runtime.stages.low_rank import LowRank, Outer


def joint_covariance(solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return the inverse Hessian or a sandwich, whose meat is held in factors as the curvature is."""
    problem = solution.problem
    if not can_factor(problem.rows, problem.size):
        return Covariance("none, since the covariance matrix of so many coefficients would be too large")
    shifts = problem.size - solution.parameter_count()
    expansion = replace(expand(solution, request), products=_score_products, free_shifts=shifts)
    return hessian_covariance(expansion, request, is_robust(solution, request))


def _score_products(expansion: Expansion, leave_out: bool) -> Matrix:
    """Return the mean outer product of each row's gradient, which has rank one in the predictors."""
    problem = expansion.problem

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        exact = problem.terms(2 if leave_out else 1, block, values)
        slopes = np.array([np.broadcast_to(slope, block.count) for slope in exact.first])
        if leave_out:
            slopes = _left_out(expansion, block, slopes, _row_hessians(exact, block.count))
        importance = expansion.importance(block)
        return exact._replace(second=LowRank(importance * slopes**2, (Outer(importance, slopes, slopes),)))

    return replace(problem.without_penalty(), terms=terms).hessian(expansion.theta)


def _row_hessians(jet: Jet, rows: int) -> Array:
    """Return each row's second derivatives, (rows, predictors, predictors)."""
    if isinstance(jet.second, LowRank):
        return jet.second.matrices()
    count = len(jet.first)
    hessians = np.empty((rows, count, count))
    for (j, k), curvature in zip(variable_pairs(count), jet.second, strict=True):
        hessians[:, j, k] = hessians[:, k, j] = curvature
    return hessians


def _left_out(expansion: Expansion, block: Block, slopes: Matrix, hessians: Any) -> Matrix:
    """Return each row's slopes where one Newton step without it leads (HC3), or NaN if none does.

    A row's leverage is a matrix over the predictors: its curvature, times the covariance of their estimates.
    """
    problem, bread = expansion.problem, expansion.bread
    assert bread is not None
    count = len(problem.variables)
    columns = [np.hstack(list(projections(v, block, np.eye(v.basis.size)))) for v in problem.variables]
    spread = np.empty((block.count, count, count))
    for j, (own, span) in enumerate(zip(columns, problem.spans, strict=True)):
        products = own @ bread[span] * np.hstack(columns)
        spread[:, j] = np.add.reduceat(products, [other.start for other in problem.spans], axis=1)
    share = np.reshape(expansion.importance(block) / expansion.size, (-1, 1, 1))
    left = np.eye(count) - share * hessians @ spread
    if (np.linalg.svd(left, compute_uv=False) < 1 - FULL_LEVERAGE).any():
        return np.full((count, block.count), np.nan)
    return np.linalg.solve(left, slopes.T[..., np.newaxis])[..., 0].T
