"""Covariance for least squares."""

from __future__ import annotations

import numpy as np

from derive.runtime.covariance.estimators import (
    OBSERVED_NOTE,
    ROBUST_NOTE,
    SINGULAR_NOTE,
    Covariance,
    in_users_terms,
    sandwich,
    score_products,
)
from derive.runtime.solvers.least_squares import LeastSquaresSolution
from derive.runtime.solvers.solution import Solution

CLASSICAL_NOTE = "classical (residual variance on n - p degrees of freedom, t intervals)"


def least_squares_covariance(solution: Solution, kind: str) -> Covariance:
    """Return the classical covariance, or the observed or robust one if that is asked for."""
    assert isinstance(solution, LeastSquaresSolution)
    problem, theta, kind = solution.problem, solution.theta, "classical" if kind == "auto" else kind
    total, main, others = problem.rows.total, problem.spans[0], problem.others
    df_resid = total - problem.eta.basis.size if kind == "classical" else None
    if df_resid is not None and df_resid <= 0:
        return Covariance("none, since no degrees of freedom are left for the residuals")
    inner = np.zeros((problem.size, problem.size))
    if solution.excess or not problem.has_others:  # otherwise the spread is 0, and so is every error
        loss = problem.without_penalty()
        hessian = loss.hessian(theta)
        hessian[main, others] = hessian[others, main] = 0.0  # W and b do not depend on the other parameters
        factor = solution.floor_and_factor()[1]  # the penalty was added to J, which is the loss over this
        meat = score_products(loss, theta) if kind == "robust" else hessian
        found = sandwich(problem.penalty.add_ridge(hessian.copy(), factor), meat)
        if found is None:
            return Covariance(SINGULAR_NOTE)
        inner = found / total
        if df_resid is not None:
            inner[main, main] *= factor * 2 * solution.excess * total / df_resid
    note = {"classical": CLASSICAL_NOTE, "observed": OBSERVED_NOTE, "robust": ROBUST_NOTE}[kind]
    return Covariance(note, in_users_terms(problem, theta, inner), kind, df_resid)
