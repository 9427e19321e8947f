"""What intervals need where a likelihood's scale or shape is estimated from few rows beside eta."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.covariance.estimators import Estimator
from derive.runtime.covariance.expansion import Expansion, named_places, on_users_columns
from derive.runtime.covariance.outcome import CovarianceRequest
from derive.runtime.data.blocks import CENSORING, ONE_SIDED, Block
from derive.runtime.intervals import Correction
from derive.runtime.jets import Jet

# The limits come from tests/calibration.
HARMLESS_BIAS = 0.5  # of a scale, in standard errors: its interval still covers over 90%
HARMLESS_BIAS_WITH_EDGE = 0.2  # a parameter that moves the support is biased far more than a scale is
FEW_OBSERVATIONS = 40  # with fewer, an estimated scale calls for a t interval
PARAMETER_STEP = 1e-4  # of a variable's natural unit, for a difference quotient of the curvature
STEP_ACROSS_CASES = 0.2  # where the curvature may jump, so that no one row's jump counts for much


def for_estimated_scale(
    expansion: Expansion, request: CovarianceRequest, estimator: Estimator, correction: Correction
) -> Correction:
    """Allow for the degrees of freedom that eta takes from a likelihood's other parameters, if it matters."""
    problem = expansion.problem
    if not (problem.likelihood and problem.has_eta and problem.has_others):
        return correction
    fitted = problem.eta.basis.size + bool(problem.eta.block.centred_by)
    df = residual_df(expansion, fitted)
    is_small = df + fitted < FEW_OBSERVATIONS and request.kind != "observed"
    if not (is_small or scale_is_biased(expansion, df)):
        return correction
    stretch = correction.stretch * np.sqrt(1 + fitted / df)
    dfs = np.minimum(correction.df, df)
    if estimator.kind not in ("observed", "scores"):  # the errors of eta do not come from the scale
        own = named_places(problem)[0]
        stretch[own] = correction.stretch[own]
        dfs[own] = correction.df[own]
    # Least squares shifts only the other parameters, whose classical covariance is their bread.
    is_bread = estimator.kind == "scores" or (estimator.kind == "classical" and problem.is_quadratic)
    bread = estimator.inner * expansion.size if is_bread else expansion.bread
    return Correction(dfs, stretch, correction.shift if bread is None else bias_shift(expansion, bread, df))


def residual_df(expansion: Expansion, fitted: int) -> float:
    """Return the observations that are exact or bounded on both sides, less `fitted` coefficients."""
    rows = expansion.problem.rows
    size = expansion.size
    if CENSORING in rows.columns:
        size *= rows.reduce(lambda block: (block.total(block.censoring != ONE_SIDED),))[0] / rows.total
    return max(size - fitted, 1.0)


def scale_is_biased(expansion: Expansion, df: float) -> bool:
    """Tell whether fitting eta moves a scale far: by about (p + 1) / sqrt(2 n) of its standard errors."""
    fitted = expansion.problem.eta.basis.size
    harmless = HARMLESS_BIAS_WITH_EDGE if expansion.problem.loss.model.edges else HARMLESS_BIAS
    return fitted + 1 > harmless * np.sqrt(2 * (df + fitted))


def bias_shift(expansion: Expansion, bread: Matrix, df: float) -> Vector:
    """Return for each name the step that undoes the bias from fitting eta (Cox and Snell, 1968).

    With g and h the slope and the curvature in eta, each coefficient adds the mean of h'/2 - g g' over that
    of h to the summed gradient in a variable's intercept; a prime is the derivative in that variable. For a
    normal scale, the step leads from the divisor n to n - p.
    """
    problem = expansion.problem
    fitted = expansion.problem.eta.basis.size
    fraction = PARAMETER_STEP if problem.structure.breakpoints is None else STEP_ACROSS_CASES
    is_moved = np.zeros(problem.size, bool)  # the intercepts, and the cuts that stand for one
    for variable, span in problem.placed():
        is_moved[span.start : span.stop if variable.levels else span.start + variable.basis.first_coef] = True

    def drifts(order: int, block: Block, values: Sequence[Values]) -> Jet:
        """Return the curvature in eta as a value, and in place of each slope the drift of that variable."""
        terms = problem.terms(2, block, values)
        found: list[Values] = [0.0] * len(values)
        for k, span in enumerate(problem.spans):
            if is_moved[span].any():
                step = fraction * np.sqrt(bread[span.start, span.start])
                below, above = (
                    problem.terms(2, block, [*values[:k], values[k] + move, *values[k + 1 :]]).at(0, 0)
                    for move in (-step, step)
                )
                found[k] = (above - below) / (2 * step) / 2 - terms.first[0] * terms.at(0, k)
        return Jet(terms.at(0, 0), found)

    means = replace(problem.without_penalty(), terms=drifts).evaluate(expansion.theta)
    gradient = np.where(is_moved, means.gradient / means.value, 0.0)
    # The bread is that of one row among all, of which only df + fitted are not censored.
    shift = bread @ gradient * np.log1p(fitted / df) * (df + fitted) / expansion.size
    shift[0 if problem.is_quadratic else problem.eta.basis.first_coef : fitted] = 0.0
    return np.nan_to_num(on_users_columns(problem, shift[:, None])[:, 0], posinf=0.0, neginf=0.0)
