"""A fit of ordered classes, from labels to cut points."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Matrix
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.blocks import Block
from derive.runtime.data.labels import label_column, label_places
from derive.runtime.data.validation import as_vector, column_names
from derive.runtime.fitting.fit import prepare_fit
from derive.runtime.fitting.options import check_arguments_order, split_options
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver
from derive.runtime.intervals import Correction
from derive.runtime.model import Model
from derive.runtime.ordered.cuts import cut_names, log_class_probabilities, with_cuts
from derive.runtime.ordered.levels import ordered_classes
from derive.runtime.ordered.textbook import noise_parameters
from derive.runtime.problem.objective import Coefficients, Problem
from derive.runtime.problem.tails import log_tails
from derive.runtime.result import Fit, fit_from_json

# Where the noise's CDF is read to find its quantiles, which need only be rough.
_TRIAL_SIZES = np.logspace(-8, 8, 129)
_NOT_FOR_ORDERED = {
    "regress": "the noise is the same in every row",
    "censored": "each row has one class",
    "event": "each row has one class",
    "truncated": "each row has one class",
}


@dataclass(frozen=True, eq=False, repr=False)
class OrderedFit(Fit):
    """A fit of ordered classes: P(y <= classes[k]) = F(params["cut_k"] - X @ coef)."""

    latent: Model = field(kw_only=True)

    @staticmethod
    def of(fit: Fit, latent: Model) -> OrderedFit:
        """Join a fit to the model of its noise."""
        return OrderedFit(**{part.name: getattr(fit, part.name) for part in fields(Fit)}, latent=latent)

    def predict(self, X: Any = None, *, offset: Any = None) -> Matrix:
        """Return the probability of each of `classes`, for each row."""
        return np.exp(self.log_probabilities(X, offset=offset))

    def log_probabilities(self, X: Any = None, *, offset: Any = None) -> Matrix:
        """Return the logarithms of `predict`, which do not underflow."""
        cuts = np.array([self.params[name] for name in cut_names(len(self.classes))])
        others = noise_parameters(self.latent, *(self.params[p.name] for p in self.latent.parameters))
        return log_class_probabilities(self.latent, super().predict(X, offset=offset), cuts, others)


def marginal_start(latent: Model, problem: Problem, class_count: int) -> Coefficients:
    """Return the optimum with no features: each cut is a quantile of the noise."""
    origin = np.zeros(problem.size)

    def shares(block: Block, values: Sequence[Any]) -> list[Any]:
        return [values[0], *(block.y <= k for k in range(class_count - 1))]

    offset, *below = problem.mean(origin, shares)
    trials = np.r_[-_TRIAL_SIZES[::-1], _TRIAL_SIZES]
    log_cdf, log_survival = log_tails(
        latent, trials, 0.0, *problem.loss.parameters()[: len(latent.parameters)]
    )
    log_odds = log_cdf - log_survival
    known = np.isfinite(log_odds)
    cuts = np.interp(np.log(below) - np.log1p(np.negative(below)), log_odds[known], trials[known])
    constants = [0.0] * (len(problem.variables) - len(cuts)) + list(cuts[1:] - cuts[0])
    eta = (-cuts[0] - offset, np.zeros(problem.rows.widths[0]))
    return [eta, *((value, np.empty(0)) for value in constants)]


def _with_free_cuts(fit: Fit) -> Fit:
    """Move the intercept into the cuts. The estimates were: intercept, coefficients, parameters, gaps."""
    cuts = cut_names(len(fit.classes))
    size, first_cut = len(fit.names), len(fit.names) - len(cuts)
    sources = np.r_[1 : first_cut + 1, 0, first_cut + 1 : size]
    change = np.eye(size)[sources]
    change[first_cut:, 0] = -1.0
    others = {name: value for name, value in fit.params.items() if name not in cuts}
    links = {name: link for name, link in fit.params_link.items() if name not in cuts}
    fit = replace(
        fit,
        intercept=0.0,
        intercept_se=None,
        fit_intercept=False,
        names=fit.names[1 : first_cut + 1] + cuts,
        params=others | {name: fit.params.get(name, 0.0) - fit.intercept for name in cuts},
        params_link=links | dict.fromkeys(cuts, "identity"),
    )
    if fit.cov is None or fit.params_se is None:
        return fit
    is_missing = np.isnan(fit.cov)  # for a collinear column, which must not spread to the cuts
    cov = change @ np.where(is_missing, 0.0, fit.cov) @ change.T
    cov[is_missing[np.ix_(sources, sources)]] = np.nan
    correction = fit.correction
    errors = dict(zip(cuts, np.sqrt(np.maximum(cov.diagonal()[first_cut:], 0.0)).tolist(), strict=True))
    if correction is not None:  # a cut takes the more cautious of its two parts' corrections
        parts = change != 0
        df, stretch = np.where(parts, correction.df, np.inf), np.where(parts, correction.stretch, 0.0)
        correction = Correction(df.min(axis=1), stretch.max(axis=1), change @ correction.shift)
    params_se = {name: fit.params_se[name] for name in links} | errors
    return replace(fit, cov=cov, correction=correction, params_se=params_se)


def _refuse_options(options: dict[str, Any]) -> None:
    for name, reason in _NOT_FOR_ORDERED.items():
        if options.get(name) is not None:
            raise ValueError(f"{name} is not supported for ordered classes: {reason}")
    if held := [name for name in options.get("fixed") or () if str(name).startswith("cut_")]:
        raise ValueError(f"fixed is not supported for a cut point, such as {held[0]!r}")


def ordered_request(
    latent: Model, X: Any, y: Any, levels: Any = None, **options: Any
) -> tuple[FitRequest, RowArguments, list[FitWarning]]:
    """Return a fit of the classes' places. The cuts stand for the intercept, whatever was asked."""
    _refuse_options(options)
    check_arguments_order(X, y, options)
    labels, weight = label_column(y), options.get("sample_weight")
    is_idle = np.full(len(labels), False)
    if weight is not None:
        is_idle = as_vector(weight, "sample_weight", len(labels)) == 0
    classes = ordered_classes(y, labels[~is_idle], levels)
    model = with_cuts(latent, classes)
    places = label_places(labels, classes, is_idle)
    return *split_options(model, X, places, {**options, "fit_intercept": True}), []


def as_ordered_fit(fit: Fit, latent: Model, alerts: Sequence[FitWarning]) -> OrderedFit:
    """Return a solver's report in terms of the cuts, with the warnings about the labels."""
    return OrderedFit.of(replace(_with_free_cuts(fit), warnings=[*map(str, alerts), *fit.warnings]), latent)


def fit_ordered(latent: Model, solvers: Sequence[Solver], X: Any, y: Any, **options: Any) -> OrderedFit:
    """Maximize the likelihood of ordered labels."""
    request, arguments, alerts = ordered_request(latent, X, y, **options)
    model, classes = request.model, request.model.support.classes or ()
    prepared = prepare_fit(request, solvers, arguments.checked(model))
    with np.errstate(all="ignore"):
        start = marginal_start(latent, prepared.prepared.problem, len(classes))
    fit, more = prepared.report(*prepared.solve(start), [column_names(X)])
    for alert in (*alerts, *more):
        warnings.warn(alert, stacklevel=3)  # at the line that called the module's fit
    return as_ordered_fit(fit, latent, alerts)


def ordered_from_json(latent: Model, text: str | bytes) -> OrderedFit:
    """Read a saved fit, and refuse one of another model."""
    return with_its_noise(fit_from_json(latent, text), latent)


def with_its_noise(fit: Fit, latent: Model) -> OrderedFit:
    """Return a fit that was read as one that can predict, and refuse one that lacks a part."""
    if fit.classes is None:
        raise ValueError(f"this is a fit of {fit.model!r}, which has no ordered classes")
    names = cut_names(len(fit.classes))
    for name in (*names, *(parameter.name for parameter in latent.parameters)):
        if name not in fit.params:
            raise ValueError(f"the saved fit is damaged: it lacks {name!r} in params")
    if not (np.diff([fit.params[name] for name in names]) > 0).all():
        raise ValueError("the saved fit is damaged: its cut points do not increase")
    return OrderedFit.of(fit, latent)
