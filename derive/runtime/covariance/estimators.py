"""Covariance from exact derivatives: the observed information and the sandwich, reviewed for few rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.covariance.expansion import Expansion, in_users_terms, named_places, named_variances
from derive.runtime.covariance.meat import cluster_products, score_products
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest, WarningOfErrors
from derive.runtime.covariance.small_samples import (
    review_rows,
)
from derive.runtime.intervals import Correction
from derive.runtime.problem.objective import can_factor
from derive.runtime.solvers.solution import Solution

OBSERVED_NOTE = "observed information (inverse of the exact Hessian, normal intervals)"
SINGULAR_NOTE = "none, since the Hessian at the estimate is not positive definite"
NO_RESIDUALS_NOTE = "none, since no degrees of freedom are left for the residuals"
FULL_LEVERAGE_NOTE = "none, since HC3 is not defined where a row has a leverage of 1"
POOLED_NOTE = "robust (sandwich, with the pooled variance where few rows carry an estimate, normal intervals)"
UNASKED_NOTE = "none were asked for (cov=None)"
L2_NOTE = "they leave out the bias of the l2 penalty"
PRIOR_NOTE = "they are those of the posterior, with the prior's curvature"
CORRECTED_INTERVALS = "intervals and p-values corrected for few rows"
TOLERATED_STRETCH = 1.25  # the default errors are replaced if they are too small by more than this
MISLEADING_STRETCH = 2.0  # errors that were asked for by name are kept, but past this they are warned of


@dataclass(frozen=True, eq=False)
class Estimator:
    """A covariance of theta."""

    inner: Matrix
    kind: str
    note: str
    df: float | None = None


def estimate_covariance(
    solution: Solution,
    request: CovarianceRequest,
    estimator: Callable[[Solution, CovarianceRequest], Covariance],
) -> Covariance:
    """Return the covariance that was asked for, by the solver's estimator, or the reason for having none.

    Asked for the kind None, an estimator returns only its warnings about the estimates.
    """
    problem = solution.problem
    if reason := _reason_for_none(solution, request):
        # A plain loss of numbers has no scale of its own, which may put the estimates themselves in doubt.
        is_optimum = not (solution.outcome.failure or solution.outcome.is_on_edge)
        if not problem.likelihood and problem.loss.model.target is None and is_optimum:
            return Covariance(reason, warnings=estimator(solution, replace(request, kind=None)).warnings)
        return Covariance(reason)
    found = estimator(solution, request)
    if problem.penalty.has_smooth_part and found.matrix is not None:
        model = problem.loss.model
        note = PRIOR_NOTE if model.prior and model.prior.bayesian else L2_NOTE
        return replace(found, note=f"{found.note}; {note}")
    return found


def _reason_for_none(solution: Solution, request: CovarianceRequest) -> str | None:
    problem = solution.problem
    if request.kind is None:
        return UNASKED_NOTE
    if solution.outcome.failure:
        return "none, since the fit did not converge"
    if solution.outcome.is_on_edge:
        return "none, since the optimum lies on the edge of the model's domain"
    if problem.penalty.has_l1:
        return "none, since no estimator is valid after an l1 penalty has selected the columns"
    if problem.penalty.is_on_bound(solution.theta).any():
        return "none, since a coefficient lies on one of its bounds"
    if not can_factor(problem.rows, max(problem.rows.widths)):
        return "none, since the covariance matrix of so many columns would be too large"
    return None


def expand(solution: Solution, request: CovarianceRequest) -> Expansion:
    """Return the exact expansion of the loss at a solution."""
    problem = solution.problem
    last = solution.outcome.last_point
    expansion = Expansion(problem, solution.theta, request.weight_type == "frequency")
    if last and last[0] is problem and not problem.penalty.has_smooth_part:
        vars(expansion)["information"] = last[1].hessian  # which saves a pass
    return expansion


def is_robust(solution: Solution, request: CovarianceRequest) -> bool:
    """Tell whether a sandwich is wanted, as it always is for a loss with no likelihood."""
    return request.needs_sandwich or not solution.problem.likelihood


def inverse_information(expansion: Expansion, information: Matrix, dispersion: float = 1.0) -> Matrix | None:
    """Return the covariance of theta if the scores vary as the information says, eta's times a factor."""
    bread = expansion.bread_of(information)
    main = expansion.problem.spans[0]
    if bread is None:
        return None
    inner = bread @ information @ bread if expansion.problem.penalty.has_smooth_part else bread
    inner[main, main] *= dispersion
    shrinkage = _shrinkage_variance(expansion, bread) if expansion.problem.loss.model.prior else 0.0
    inner /= expansion.size
    inner += shrinkage
    return inner


def _shrinkage_variance(expansion: Expansion, bread: Matrix) -> Values:
    """Return the variance of the bias that a prior causes, for coefficients drawn from it; 0 without one.

    Added to the variance of the estimates, it gives the inverse of the posterior's curvature.
    """
    problem = expansion.problem
    if problem.loss.model.prior is None or not problem.loss.model.prior.bayesian:
        return 0.0
    curvature = problem.penalty.add_curvature(expansion.theta, np.zeros_like(bread), expansion.ridge_factor)
    np.fill_diagonal(curvature, curvature.diagonal().clip(0))  # a heavy tail is concave, and hardly shrinks
    return bread @ curvature @ bread / expansion.size


def information_covariance(
    expansion: Expansion,
    request: CovarianceRequest,
    information: Matrix,
    kind: str,
    note: str,
    least_stretch: float = 1.0,
) -> Covariance:
    """Return the inverse of a likelihood's information. `least_stretch` widens the intervals of eta."""
    inner = inverse_information(expansion, information)
    problem = expansion.problem
    if inner is None:
        return Covariance(SINGULAR_NOTE)
    estimator = Estimator(inner, kind, note)
    # Few rows do no harm to normal noise, and for counts they make an interval too wide if anything.
    least = np.ones(problem.named_spans[-1].stop)
    least[problem.named_spans[0]] = least_stretch
    is_safe = problem.is_quadratic or problem.loss.model.support.whole or not problem.has_eta
    if not is_safe and (review := review_rows(expansion, inner, is_sandwich=False)):
        stretch = np.maximum(_stretch(expansion, inner, review.inner), least)
        return finished(expansion, request, estimator, stretch, review.df, review.warnings)
    return finished(expansion, request, estimator, None if least_stretch == 1 else least)


def sandwich_covariance(
    expansion: Expansion,
    request: CovarianceRequest,
    warnings: Sequence[WarningOfErrors] = (),
    safer: Expansion | None = None,
) -> Covariance:
    """Return the sandwich that was asked for. `safer` has a better curvature, where a plain loss needs it."""
    usual = _sandwich(expansion, request)
    if isinstance(usual, str):
        return Covariance(usual)
    trusted = expansion
    inner = usual.inner
    if (
        not expansion.problem.likelihood
        and safer
        and isinstance(other := _sandwich(safer, request), Estimator)
    ):
        trusted = safer
        inner = other.inner
    review = review_rows(trusted, inner, is_sandwich=True)
    if review is None and trusted is expansion:
        return finished(expansion, request, usual, warnings=warnings)
    df = None
    if review is not None:
        inner = review.inner
        df = review.df
        warnings = warnings or review.warnings
    stretch = _stretch(expansion, usual.inner, inner)
    if request == CovarianceRequest() and trusted is not expansion:
        note = POOLED_NOTE if review else "robust (sandwich, normal intervals)"
        usual = Estimator(inner, "kernel", note.replace("sandwich", "sandwich with averaged curvature"))
    elif request == CovarianceRequest() and stretch.max() > TOLERATED_STRETCH:
        usual = Estimator(inner, "robust", POOLED_NOTE)
    if usual.inner is inner:
        return finished(expansion, request, usual, None, df, warnings)
    if not warnings and (places := np.flatnonzero(stretch > MISLEADING_STRETCH).tolist()):
        reason = "so few rows carry each that they are under half of what is needed; intervals are widened"
        warnings = [WarningOfErrors(reason, places)]
    return finished(expansion, request, usual, np.maximum(stretch, 1.0), df, warnings)


def _sandwich(expansion: Expansion, request: CovarianceRequest) -> Estimator | str:
    """Return bread @ meat @ bread, or the reason for having none."""
    size = expansion.size
    spare = expansion.size - expansion.coefficient_count
    bread = expansion.bread
    if spare <= 0:
        return NO_RESIDUALS_NOTE
    if bread is None:
        return SINGULAR_NOTE
    shrinkage = _shrinkage_variance(expansion, bread) if expansion.problem.loss.model.prior else 0.0
    if request.clustered:
        meat, clusters = cluster_products(expansion)
        if clusters < 2:
            raise ValueError("cluster must hold at least two different labels, in rows that have weight")
        meat *= clusters / (clusters - 1)
        if request.kind == "HC1" or expansion.problem.is_quadratic:
            meat *= (size - 1) / spare
        note = f"clustered (sandwich over {clusters} clusters, t intervals)"
        return Estimator(bread @ meat @ bread / size + shrinkage, "cluster", note, clusters - 1.0)
    meat = score_products(expansion, request.kind == "HC3")
    if request.kind == "HC3" and np.isnan(meat).any():
        return FULL_LEVERAGE_NOTE
    kind = request.kind if request.kind in ("HC1", "HC3") else "robust"
    note = f"robust (sandwich, {'HC0' if kind == 'robust' else kind}, normal intervals)"
    return Estimator(bread @ meat @ bread / (spare if kind == "HC1" else size) + shrinkage, kind, note)


def _stretch(expansion: Expansion, given: Matrix, needed: Matrix) -> Vector:
    """Return by what factor each standard error falls short."""
    have, need = (named_variances(expansion.problem, inner) for inner in (given, needed))
    return np.sqrt(np.where(need > 0, need / np.maximum(have, np.finfo(float).eps * need), 1.0))


def finished(
    expansion: Expansion,
    request: CovarianceRequest,
    estimator: Estimator,
    stretch: Vector | None = None,
    df: Vector | None = None,
    warnings: Sequence[WarningOfErrors] = (),
) -> Covariance:
    """Return a covariance in the user's terms, with the correction that its intervals need."""
    ones = np.ones(sum(map(len, named_places(expansion.problem))))
    usual_df = estimator.df or np.inf
    few_rows = Correction(
        usual_df * ones if df is None else np.minimum(df, usual_df),
        ones if stretch is None else stretch,
        0 * ones,
    )
    model = expansion.problem.loss.model
    correction = few_rows
    if model.scale_correction is not None:
        correction = model.scale_correction(expansion, request, estimator, few_rows)
    matrix = in_users_terms(expansion.problem, expansion.theta, estimator.inner)
    if correction is few_rows and stretch is None and df is None:
        return Covariance(estimator.note, matrix, estimator.kind, estimator.df, None, tuple(warnings))
    note = estimator.note
    if estimator.kind != "classical":
        note = re.sub("(t|normal) intervals", CORRECTED_INTERVALS, note)
    return Covariance(note, matrix, estimator.kind, estimator.df, correction, tuple(warnings))
