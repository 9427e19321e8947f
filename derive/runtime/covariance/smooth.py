"""Covariance for a smooth loss."""

from __future__ import annotations

from derive.runtime.covariance.curvature import widened
from derive.runtime.covariance.effective_rows import row_balance
from derive.runtime.covariance.estimators import (
    OBSERVED_NOTE,
    UNASKED_NOTE,
    expand,
    information_covariance,
    is_robust,
    sandwich_covariance,
)
from derive.runtime.covariance.expansion import Expansion
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.covariance.warning_signs import concentrated_curvature, lopsided_scores, steep_tail
from derive.runtime.solvers.solution import Solution


def smooth_covariance(solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return the observed or the robust covariance."""
    return hessian_covariance(expand(solution, request), request, is_robust(solution, request))


def likelihood_covariance(solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return the observed or the robust covariance of a likelihood, in which no scale can be wrong."""
    expansion = expand(solution, request)
    if request.needs_sandwich:
        return sandwich_covariance(expansion, request)
    return information_covariance(expansion, request, expansion.information, "observed", OBSERVED_NOTE)


def hessian_covariance(expansion: Expansion, request: CovarianceRequest, robust: bool) -> Covariance:
    """Return the inverse Hessian, or a sandwich in it."""
    if not robust:
        return information_covariance(expansion, request, expansion.information, "observed", OBSERVED_NOTE)
    if expansion.problem.likelihood or not expansion.problem.has_eta:  # no scale can be wrong
        return sandwich_covariance(expansion, request)
    balance = row_balance(expansion)
    safer = widened(expansion, balance)
    is_widened = safer is not expansion
    warnings = tuple(concentrated_curvature(expansion, balance, is_widened, request.is_scaled))
    if request.kind is None:
        return Covariance(UNASKED_NOTE, warnings=warnings)
    warnings += tuple(lopsided_scores(expansion, balance)) or tuple(steep_tail(expansion, balance))
    return sandwich_covariance(expansion, request, warnings, safer if is_widened else None)
