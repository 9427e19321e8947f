"""Covariance for least squares."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.covariance.estimators import (
    NO_RESIDUALS_NOTE,
    OBSERVED_NOTE,
    SINGULAR_NOTE,
    UNASKED_NOTE,
    Estimator,
    expand,
    finished,
    information_covariance,
    inverse_information,
    sandwich_covariance,
)
from derive.runtime.covariance.expansion import Expansion, in_users_terms
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.solvers.least_squares import LeastSquaresSolution
from derive.runtime.solvers.solution import Solution

CLASSICAL_NOTE = "classical (residual variance on n - p degrees of freedom, t intervals)"
KNOWN_NOISE_NOTE = "observed information (from the known level of the noise, normal intervals)"
EXACT_FIT_NOTE = "zero, since the fit is exact"


def least_squares_covariance(solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return the classical covariance, unless another is asked for or the level of the noise is known."""
    assert isinstance(solution, LeastSquaresSolution)
    if request.kind is None:
        return Covariance(UNASKED_NOTE)
    problem = solution.problem
    expansion = replace(expand(solution, request), separable=True)
    is_known = problem.likelihood and not (problem.has_others or request.is_scaled)
    kind = "robust" if request.needs_sandwich else request.kind
    if kind == "auto":
        kind = "observed" if is_known else "classical"
    df_resid = expansion.size - problem.eta.basis.size
    if problem.eta.penalty.prior is not None and problem.eta.penalty.prior.prior.bayesian:
        df_resid = expansion.size - _effective_coefficients(
            replace(expansion, ridge_factor=solution.floor_and_factor()[1])
        )
    if df_resid <= 0 and not (is_known and kind == "observed"):
        return Covariance(NO_RESIDUALS_NOTE)
    if problem.has_others and not solution.excess:  # the spread is 0, and so is every error
        zeros = in_users_terms(problem, solution.theta, np.zeros((problem.size, problem.size)))
        return Covariance(EXACT_FIT_NOTE, zeros, kind, df_resid if kind == "classical" else None)

    factor = solution.floor_and_factor()[1]
    expansion = replace(expansion, ridge_factor=factor)
    if kind == "robust":
        return sandwich_covariance(expansion, request)
    # "observed" asks for the exact Hessian. That of a curve has its bending, which no Gram matrix shows.
    information = None if request.kind == "observed" else solution.information_from_gram()
    if information is None:
        information = expansion.information
    if kind == "observed":
        note = KNOWN_NOISE_NOTE if is_known else OBSERVED_NOTE
        return information_covariance(expansion, request, information, kind, note)
    dispersion = factor * 2 * solution.excess * expansion.size / df_resid
    inner = inverse_information(expansion, information, dispersion)
    del information  # with thousands of levels, each such matrix is a fifth of the memory
    if inner is None:
        return Covariance(SINGULAR_NOTE)
    return finished(expansion, request, Estimator(inner, "classical", CLASSICAL_NOTE, df_resid))


def _effective_coefficients(expansion: Expansion) -> float:
    """Return the trace of the hat matrix, which shrinkage makes less than the number of coefficients."""
    main = expansion.problem.spans[0]
    bread = expansion.bread
    if bread is None:
        return expansion.problem.eta.basis.size
    return float((bread * expansion.information)[main, main].sum())
