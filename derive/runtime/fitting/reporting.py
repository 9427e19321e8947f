"""A solution in the user's terms: named estimates, information criteria and warnings."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning, FitWarning
from derive.runtime.covariance.estimators import NO_RESIDUALS_NOTE
from derive.runtime.covariance.outcome import Covariance, DoubtOfEstimates
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.span import null_vector
from derive.runtime.links import LINKS
from derive.runtime.result import Predictor
from derive.runtime.solvers.diagnosis import MOST_NAMED_COLUMNS, explain_failure, explain_optimum
from derive.runtime.solvers.solution import Solution

Features: TypeAlias = Sequence[tuple[str, ...] | None]  # the names of each design's columns, if it has any


def column_labels(solution: Solution, features: Features) -> list[tuple[str, ...]]:
    """Return the names of each design's columns, made up where it has none."""
    pairs = zip(features, solution.problem.rows.widths, strict=True)
    labels = [names or tuple(f"x{j}" for j in range(width)) for names, width in pairs]
    others = [distinct_names(names, ()) for names in labels[1:]]
    reserved = {"cut_0"} if solution.problem.loss.model.support.classes else set()
    reserved |= {parameter.name for parameter in solution.problem.loss.model.parameters}
    for variable in solution.problem.variables:
        if variable.design:
            reserved |= {
                f"{variable.parameter.name}.{n}" for n in ("intercept", *others[variable.design - 1])
            }
    return [distinct_names(labels[0], reserved), *others]


def distinct_names(columns: Sequence[str], reserved: Collection[str]) -> tuple[str, ...]:
    """Return the columns' names as estimates bear them: apart from each other, and from the model's own."""
    taken, names = {"intercept", *reserved}, []
    for column in columns:
        name, copy = column, 1
        while name in taken:
            name = f"{column} (column)" if copy == 1 else f"{column} (column {copy})"
            copy += 1
        taken.add(name)
        names.append(name)
    return tuple(names)


def fit_alerts(solution: Solution, features: Features) -> list[FitWarning]:
    """Return what the user should be warned of."""
    columns, alerts = column_labels(solution, features), list[FitWarning]()
    for variable in {each.design: each for each in solution.problem.variables}.values():
        if variable.design is not None and variable.basis.keep is not None:
            names = [columns[variable.design][j] for j in variable.basis.dropped]
            alerts.append(_collinearity_alert("X" if variable.design == 0 else "a matrix of regress", names))
    if solution.outcome.failure:
        cause = explain_failure(solution.problem, solution.outcome, columns)
        alerts.append(ConvergenceWarning(f"the fit did not converge: {cause}"))
    else:
        alerts += map(FitWarning, explain_optimum(solution.outcome))
    if check_mass := solution.problem.loss.model.mass_alerts:
        alerts += check_mass(solution.problem, solution.theta)
    return alerts


def error_alerts(
    request: FitRequest, solution: Solution, covariance: Covariance, names: list[str]
) -> list[FitWarning]:
    """Return the warnings about the standard errors."""
    alerts = list[FitWarning]()
    for doubt in covariance.doubts:
        reason, places = doubt
        subject = "estimates" if isinstance(doubt, DoubtOfEstimates) else "standard errors"
        which = f" of {_some_names([names[place] for place in places])}" if places else ""
        alerts.append(FitWarning(f"the {subject}{which} may mislead: {reason}"))
    is_attempted = covariance.matrix is not None or covariance.note == NO_RESIDUALS_NOTE
    if request.weight_type is None and is_attempted and solution.problem.rows.reduce(_fractional_weights)[0]:
        alerts.append(
            FitWarning(
                "some weights are not whole numbers, yet the standard errors take them for counts of rows. "
                'Say what they are with weight_type: "precision" for inverse variances, "sampling" for '
                'survey weights, or "frequency"'
            )
        )
    return alerts


def _fractional_weights(block: Block) -> Parts:
    return (0 if block.weight is None else np.count_nonzero(block.weight != np.floor(block.weight)),)


def _some_names(names: list[str]) -> str:
    listed = ", ".join(names[:MOST_NAMED_COLUMNS])
    if len(names) > MOST_NAMED_COLUMNS:
        listed += f" and {len(names) - MOST_NAMED_COLUMNS} more"
    return listed


def _collinearity_alert(where: str, names: list[str]) -> CollinearityWarning:
    listed = _some_names(names)
    return CollinearityWarning(
        f"{where} has collinear columns: {listed} can be made from earlier columns or the "
        "intercept. Their coefficients are set to 0; predict warns of any row that this affects"
    )


def criteria_fields(solution: Solution, constant: float, total: float, is_scaled: bool) -> dict[str, Any]:
    """Return the log-likelihood of `total` rows, AIC and BIC.

    Kernels leave out the mean `constant`. A scale by which settings were multiplied is one more estimate.
    """
    problem = solution.problem
    if not problem.likelihood:
        return {"loglik": None, "aic": None, "bic": None}
    loglik = float(-(solution.mean_loss() + constant) * total)
    count = solution.parameter_count() + is_scaled
    return {"loglik": loglik, "aic": 2 * count - 2 * loglik, "bic": float(np.log(total)) * count - 2 * loglik}


def estimate_fields(
    request: FitRequest, solution: Solution, covariance: Covariance, features: Features
) -> dict[str, Any]:
    """Return the fields of a Fit that hold the estimates and their uncertainty."""
    model, problem, columns = request.model, solution.problem, column_labels(solution, features)
    errors = None if covariance.matrix is None else np.sqrt(np.maximum(covariance.matrix.diagonal(), 0.0))
    params = {p.name: request.fixed.get(p.name, p.value) for p in model.parameters}
    names: list[str] = []
    predictors, params_se = {}, {}
    lines = solution.coefficients()
    for variable, (intercept, coef) in zip(problem.variables, lines, strict=True):
        parameter, basis = variable.parameter, variable.basis
        own = None if errors is None else errors[len(names) :][: basis.first_coef + len(coef)]
        if variable.design is None:
            names.append(parameter.name)
            params[parameter.name] = LINKS[parameter.link].inverse(float(intercept))
            params_se[parameter.name] = np.nan if own is None else float(own[0])
            continue
        prefix = "" if parameter == model.predicts else f"{parameter.name}."
        labels = ("intercept", *columns[variable.design]) if basis.intercept else columns[variable.design]
        names += [prefix + label for label in labels]
        coef_se = None if own is None else own[basis.first_coef :]
        intercept_se = None if own is None or not basis.intercept else float(own[0])
        predictors[parameter.name] = Predictor(
            coef.astype(float),
            float(intercept),
            coef_se,
            intercept_se,
            parameter.link,
            features[variable.design],
            domain=parameter.domain,
            null_vector=null_vector(problem.rows, variable.design, basis),
        )
    return {
        **vars(predictors.pop(model.predicts.name)),
        "params": {name: float(value) for name, value in params.items() if value is not None},
        "params_se": None if errors is None else params_se,
        "params_link": {v.parameter.name: v.parameter.link for v in problem.variables[1:]},
        "predictors": predictors,
        "names": names,
        "cov": covariance.matrix,
        "cov_type": covariance.kind,
        "cov_note": covariance.note,
        "df_resid": covariance.df_resid,
        "correction": covariance.correction,
    }
