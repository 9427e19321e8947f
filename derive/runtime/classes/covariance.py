"""The covariance of the classes' coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values
from derive.runtime.covariance.estimators import (
    OBSERVED_NOTE,
    SINGULAR_NOTE,
    Estimator,
    expand,
    inverse_information,
    is_robust,
    sandwich_estimator,
)
from derive.runtime.covariance.expansion import Expansion, in_users_terms
from derive.runtime.covariance.meat import FULL_LEVERAGE
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.data.blocks import Block
from derive.runtime.problem.objective import can_factor
from derive.runtime.problem.row_loss import Derivatives
from derive.runtime.problem.shared_design import LowRank, Outer
from derive.runtime.solvers.solution import Solution


def class_covariance(solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return the inverse Hessian or a sandwich, over the solver's variables."""
    problem, expansion = solution.problem, expand(solution, request)
    if not can_factor(problem.rows, problem.size):
        return Covariance("none, since the covariance matrix of so many coefficients would be too large")
    if is_robust(solution, request):
        count = (len(problem.loss.model.support.classes or ()) - 1) * problem.eta.basis.size
        found = sandwich_estimator(expansion, request, partial(_score_products, expansion), count)
    else:
        inner = inverse_information(expansion, expansion.information)
        found = SINGULAR_NOTE if inner is None else Estimator(inner, "observed", OBSERVED_NOTE)
    if isinstance(found, str):
        return Covariance(found)
    return Covariance(found.note, in_users_terms(problem, solution.theta, found.inner), found.kind, found.df)


def _score_products(expansion: Expansion, leave_out: bool) -> Matrix:
    """Return the mean outer product of each row's gradient, which has rank one in the scores."""
    problem = expansion.problem

    def terms(order: int, block: Block, values: Sequence[Values]) -> Derivatives:
        exact = problem.terms(2 if leave_out else 1, block, values)
        slopes = _left_out(expansion, block, exact) if leave_out else np.asarray(exact.first)
        importance = expansion.importance(block)
        return exact._replace(second=LowRank(importance * slopes**2, (Outer(importance, slopes, slopes),)))

    return replace(problem.without_penalty(), terms=terms).hessian(expansion.theta)


def _left_out(expansion: Expansion, block: Block, exact: Derivatives) -> Matrix:
    """Return each row's slopes where one Newton step without it leads (HC3), or NaN if none does.

    A row's leverage is a matrix over the scores: its curvature, times the covariance of its fitted scores.
    """
    problem, bread = expansion.problem, expansion.bread
    assert bread is not None and isinstance(exact.second, LowRank)
    basis, A, count = problem.eta.basis, problem.eta.matrix(block), len(problem.variables)

    def by_rows(directions: Matrix) -> Any:
        intercept, coef = basis.on_matrix(directions)
        return A @ coef + intercept

    columns = by_rows(np.eye(basis.size))
    halves = (by_rows(bread[span]).reshape(block.count, count, basis.size) for span in problem.spans)
    spread = np.stack([np.einsum("ikn,in->ik", half, columns) for half in halves], axis=1)
    share = np.reshape(expansion.importance(block) / expansion.size, (-1, 1, 1))
    left = np.eye(count) - share * exact.second.matrices() @ spread
    if (np.linalg.svd(left, compute_uv=False) < 1 - FULL_LEVERAGE).any():
        return np.full((count, block.count), np.nan)
    return np.linalg.solve(left, np.transpose(exact.first)[..., np.newaxis])[..., 0].T
