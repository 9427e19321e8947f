"""A solution in the user's terms: named estimates, information criteria and warnings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning, FitWarning, listed
from derive.runtime.arrays import Vector
from derive.runtime.covariance.estimators import NO_RESIDUALS_NOTE
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest, WarningOfEstimates
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts, Rows
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.span import null_vector
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.variables import Variable
from derive.runtime.results.blocks import Constant, Predictor
from derive.runtime.solvers.diagnosis import MOST_NAMED_COLUMNS, explain_failure
from derive.runtime.solvers.solution import Solution

_FRACTIONAL_WEIGHTS = (
    "some weights are not whole numbers, yet the standard errors take them for counts of rows. Say what they "
    'are with weight_type: "precision" for inverse variances, "sampling" for survey weights, or "frequency"'
)


def fit_warnings(solution: Solution) -> list[FitWarning]:
    """Return what the user should be warned of, besides the standard errors."""
    problem = solution.problem
    outcome = solution.outcome
    warnings = list[FitWarning]()
    for variable in {each.design: each for each in problem.variables}.values():
        if variable.design is not None and len(variable.basis.dropped):
            warnings.append(_collinearity_warning(variable))
    if outcome.failure:
        cause = solution.cause() or explain_failure(problem, outcome)
        warnings.append(ConvergenceWarning(f"the fit did not converge: {cause}"))
    warnings += map(FitWarning, solution.warnings())
    if check_mass := problem.loss.model.mass_warnings:
        warnings += check_mass(*solution.of_family())
    return warnings


def error_warnings(
    request: FitRequest, solution: Solution, covariance: Covariance, names: list[str]
) -> list[FitWarning]:
    """Return the warnings about the standard errors."""
    warnings = list[FitWarning]()
    for warning in covariance.warnings:
        reason, places = warning
        subject = "estimates" if isinstance(warning, WarningOfEstimates) else "standard errors"
        which = f" of {listed([names[place] for place in places], MOST_NAMED_COLUMNS)}" if places else ""
        warnings.append(FitWarning(f"the {subject}{which} may mislead: {reason}"))
    is_attempted = covariance.matrix is not None or covariance.note == NO_RESIDUALS_NOTE
    if request.weight_type is None and is_attempted and solution.problem.rows.reduce(_fractional_weights)[0]:
        warnings.append(FitWarning(_FRACTIONAL_WEIGHTS))
    return warnings


def _fractional_weights(block: Block) -> Parts:
    return (0 if block.weight is None else np.count_nonzero(block.weight != np.floor(block.weight)),)


def _collinearity_warning(variable: Variable) -> CollinearityWarning:
    names = listed([variable.block.columns[j] for j in variable.basis.dropped], MOST_NAMED_COLUMNS)
    where = "a matrix of regress" if variable.design else "X"
    return CollinearityWarning(
        f"{where} has collinear columns: {names} can be made from earlier columns or the intercept. Their "
        "coefficients are set to 0; predict warns of any row that this affects"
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


def checksum(rows: Rows, asked: CovarianceRequest) -> tuple[float, ...]:
    """Return sums that tell rows apart: two of the exact y, one of its order, one of weights, and a count."""

    def sums(block: Block) -> Parts:
        y = block.y if block.censoring is None else np.where(block.censoring == 0, block.y, 0.0)
        root = np.sqrt(np.abs(y))
        above = np.maximum(y, 0.0)
        total = block.total if asked.weight_type == "frequency" else np.sum
        order = above @ np.sqrt(np.arange(1.0, len(y) + 1) + block.start)
        return total(root), total(above), order, block.total(root) / rows.total, len(y)

    return tuple(map(float, rows.reduce(sums)))


def named_estimates(problem: Problem, lines: Lines) -> Vector:
    """Return the estimate of each of a fit's names. A parameter with one value is on its natural scale."""
    parts: list[Any] = [np.empty(0)]
    for block, line in zip(problem.blocks, lines, strict=True):
        parts += [[LINKS[block.link].inverse(line.intercept)] * block.has_intercept, line.coef]
    return np.concatenate(parts)


def estimate_fields(
    request: FitRequest, solution: Solution, covariance: Covariance, identify: Callable[..., Any] | None
) -> dict[str, Any]:
    """Return the fields of a Fit that hold the estimates and their uncertainty."""
    problem = solution.problem
    model = request.model
    names = [label for block in problem.blocks for label in block.labels]
    values = named_estimates(problem, solution.coefficients())
    cov = covariance.matrix
    held = [name for name in names if name in request.fixed] if request.fixed else []
    if held and cov is not None:
        is_held = np.isin(names, held)
        cov = np.where(is_held | is_held[:, np.newaxis], 0.0, cov)
    if identify is not None:
        values, cov = identify(problem, values, cov)
    errors = None if cov is None else np.sqrt(np.maximum(cov.diagonal(), 0.0))

    readers = {variable.block.name: variable for variable in problem.variables}
    estimated: dict[str, Predictor | Constant] = {}
    for block, span in zip(problem.blocks, problem.named_spans, strict=True):
        variable = readers[block.name]
        own = None if errors is None else errors[span]
        if variable.design is not None or not problem.has_others:
            estimated[variable.parameter.name] = _predictor(request, problem, variable, values[span], own)
            continue
        for place, label in enumerate(block.labels):
            se = None if own is None else float(own[place])
            estimated[label] = Constant(float(values[span][place]), block.link, se)
    outputs = tuple(v.parameter.name for v in readers.values() if v.design == 0)
    blocks = {name: estimated.pop(name) for name in outputs}
    for name, parameter in model.named.items():
        if name in estimated and parameter.value is None:
            blocks[name] = estimated.pop(name)
        elif name not in blocks and name not in estimated:
            blocks[name] = Constant(float(request.fixed.get(name, parameter.value or 0.0)))
    has_limits = request.penalty_factor is not None or request.bounds is not None
    return {
        "blocks": blocks | estimated,
        "outputs": outputs,
        "names": names,
        "held": held,
        **(_penalty_fields(problem) if has_limits else {}),
        "cov": cov,
        "cov_type": covariance.kind,
        "cov_note": covariance.note,
        "df_resid": covariance.df_resid,
        "correction": covariance.correction,
    }


def _predictor(
    request: FitRequest, problem: Problem, variable: Variable, values: Vector, errors: Vector | None
) -> Predictor:
    """Return a regressed parameter's block, given its estimates and their errors, the intercept's first."""
    assert variable.design is not None
    first = int(variable.block.has_intercept)
    design = variable.design
    is_first = all(other.design != design for other in problem.variables[: problem.variables.index(variable)])
    return Predictor(
        values[first:],
        float(values[0]) if first else 0.0,
        None if errors is None else errors[first:],
        float(errors[0]) if first and errors is not None else None,
        variable.parameter.link,
        request.features[design] if design < len(request.features) else None,
        variable.parameter.domain,
        null_vector(problem.rows, variable) if is_first else None,
        bool(first),
    )


def _penalty_fields(problem: Problem) -> dict[str, Any]:
    """Return the factors and the bounds: for each column of X if that says all, or else for each name."""
    limits = []  # for each block, (3, estimates): the factors, the lower bounds and the upper ones
    for block in problem.blocks:
        first = block.intercept_penalty or Penalty(factor=0.0)
        parts = [np.empty((3, int(block.has_intercept))), np.empty((3, len(block.columns)))]
        for part, penalty in zip(parts, (first, block.penalty), strict=True):
            part[0] = penalty.factor
            part[1] = penalty.low
            part[2] = penalty.high
        limits.append(np.hstack(parts))
    on_x = {variable.block.name for variable in problem.variables if variable.design == 0}
    by_column = limits[0][:, problem.blocks[0].has_intercept :] if on_x else np.empty((3, 0))
    usual = [np.repeat([[0.0], [-np.inf], [np.inf]], own.shape[1], axis=1) for own in limits]
    for block, own in zip(problem.blocks, usual, strict=True):
        if block.name in on_x:
            own[:, block.has_intercept :] = by_column
    by_name = np.hstack([np.empty((3, 0)), *limits])
    differs = (by_name != np.hstack([np.empty((3, 0)), *usual])).any(axis=1)
    factor = by_name[0] if differs[0] else by_column[0] if (by_column[0] != 1).any() else None
    bounds = by_name[1:] if differs[1:].any() else by_column[1:] if np.isfinite(by_column[1:]).any() else None
    return {"penalty_factor": factor, "bounds": bounds}
