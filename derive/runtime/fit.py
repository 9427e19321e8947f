"""The working layer of an emitted model: check the arguments, solve, and report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning, FitWarning
from derive.runtime.covariance.estimators import estimate_covariance
from derive.runtime.data.rows import Rows, checked_rows
from derive.runtime.data.validation import column_names
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.standardize import constant_frame
from derive.runtime.request import FitRequest, named_values
from derive.runtime.result import Fit, Predictor
from derive.runtime.solvers.convergence import Budget, explain_failure
from derive.runtime.solvers.least_squares import whole_loss_of_squares
from derive.runtime.solvers.select import Solution, solve_problem


def fit_model(
    model: Model,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    fixed: Mapping[str, float] | None = None,
    regress: Mapping[str, Any] | None = None,
    censored: Any = None,
    l1: float = 0.0,
    l2: float = 0.0,
    cov: str | None = "auto",
    tol: float = 1e-10,
    max_iter: int = 200,
    callback: Callable[[int, float], object] | None = None,
) -> Fit:
    """Minimize the weighted mean of the model's loss, plus the penalty.

    `tol` bounds the error left in the standardized coefficients, relative to the spread of the noise.
    `callback(iteration, objective)` is called after each iteration.
    """
    fixed, regress = named_values(fixed, "fixed"), named_values(regress, "regress")
    request = FitRequest(model, fit_intercept, fixed, tuple(regress), l1, l2, cov, tol, max_iter, callback)
    rows = checked_rows(model, X, y, sample_weight, offset, regress, censored)
    features = [column_names(design) for design in (X, *regress.values())]
    return fit_rows(request, rows, features, offset is not None, rows.whole.side is not None)


def fit_rows(
    request: FitRequest,
    rows: Rows,
    features: list[tuple[str, ...] | None],
    has_offset: bool,
    is_censored: bool,
) -> Fit:
    """Fit checked rows, wherever they are held. `features` has the names of each design's columns, if any."""
    if not rows.count:
        raise ValueError("there are no rows to fit: X is empty, or every sample_weight is zero")
    loss, regressed = request.loss, request.regressed
    may_be_squares = request.model.least_squares is not None and not regressed and not is_censored
    if request.cov == "classical" and not may_be_squares:
        raise ValueError(
            'cov="classical" is supported only for least squares: '
            "a quadratic loss, with no censoring and no regress"
        )
    sources = (0, *(1 + regressed.index(p.name) if p.name in regressed else None for p in loss.free))
    frames = (constant_frame(bool(request.fit_intercept)), *(constant_frame() for _ in loss.free))
    problem = Problem(loss, loss, rows, frames, sources, float(request.l1), float(request.l2))
    with np.errstate(all="ignore"):
        constant = 0.0
        if request.model.constant is not None:
            constant = rows.reduce(lambda block: (block.total(loss.constant(block)),))[0] / rows.total
        budget = Budget(float(request.tol), int(request.max_iter), request.callback, constant=constant)
        solution = solve_problem(problem, budget, may_be_squares)
        columns = [
            names or tuple(f"x{j}" for j in range(width))
            for names, width in zip(features, rows.widths, strict=True)
        ]
        alerts = _alerts(solution, columns)
        result = Fit(
            **_estimates(request, solution, features, columns),
            **_criteria(solution, constant),
            model=request.model.name,
            title=request.model.title,
            spec=request.model.spec,
            predicts=request.model.predicts.name,
            fit_intercept=frames[0].intercept,
            has_offset=has_offset,
            l1=problem.l1,
            l2=problem.l2,
            n_obs=rows.total,
            objective=float(solution.outcome.value + budget.constant),
            solver=solution.solver,
            converged=solution.outcome.failure is None,
            n_iter=len(budget.history),
            history=budget.history,
            warnings=[str(alert) for alert in alerts],
        )
    for alert in alerts:
        warnings.warn(alert, stacklevel=4)  # at the line that called the module's fit
    return result


def _alerts(solution: Solution, columns: list[tuple[str, ...]]) -> list[FitWarning]:
    """Return what the user should be warned of."""
    problem, alerts = solution.problem, list[FitWarning]()
    for frame, source in zip(problem.frames, problem.sources, strict=True):
        if source is not None and frame.keep is not None:
            names = np.delete(np.array(columns[source]), frame.keep).tolist()
            listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
            where = "X" if source == 0 else "a matrix of regress"
            alerts.append(
                CollinearityWarning(
                    f"{where} has collinear columns: {listed} can be made from earlier columns or the "
                    "intercept. Their coefficients are set to 0; predictions are not affected"
                )
            )
    if solution.outcome.failure:
        cause = explain_failure(problem, solution.outcome, columns)
        alerts.append(ConvergenceWarning(f"the fit did not converge: {cause}"))
    return alerts


def _criteria(solution: Solution, constant: float) -> dict[str, Any]:
    """Return the summed log-likelihood, AIC and BIC. `constant` is the mean of what kernels leave out."""
    problem, loss, theta = solution.problem, solution.problem.loss, solution.outcome.theta.astype(float)
    if not loss.model.likelihood:
        return {"loglik": None, "aic": None, "bic": None}
    if solution.excess is None:
        mean = solution.outcome.value - problem.penalty(theta)
    elif solution.excess == 0 and loss.free:
        mean = -np.inf
    else:
        floor, factor = whole_loss_of_squares(problem, theta)
        mean = floor + factor * solution.excess
    total = problem.rows.total
    loglik = float(-(mean + constant) * total)
    count = problem.size - (int(np.sum(theta[problem.penalized] == 0)) if problem.l1 else 0)
    return {"loglik": loglik, "aic": 2 * count - 2 * loglik, "bic": float(np.log(total)) * count - 2 * loglik}


def _estimates(
    request: FitRequest,
    solution: Solution,
    features: list[tuple[str, ...] | None],
    columns: list[tuple[str, ...]],
) -> dict[str, Any]:
    """Return the fields of a Fit that hold the estimates and their uncertainty, in the user's terms."""
    model, problem = request.model, solution.problem
    covariance = estimate_covariance(solution, request.cov)
    errors = None if covariance.matrix is None else np.sqrt(np.maximum(covariance.matrix.diagonal(), 0.0))
    params = {p.name: request.fixed.get(p.name, p.value) for p in model.parameters}
    names: list[str] = []
    predictors, params_se = {}, {}
    for parameter, frame, source, span in problem.variables():
        intercept, coef = frame.on_columns(solution.outcome.theta[span])
        own = None if errors is None else errors[len(names) :][: frame.intercept + len(coef)]
        if source is None:
            names.append(parameter.name)
            params[parameter.name] = LINKS[parameter.link].inverse(float(intercept))
            params_se[parameter.name] = np.nan if own is None else float(own[0])
            continue
        prefix = f"{parameter.name}." if source else ""
        names += [prefix + name for name in ("intercept", *columns[source])][not frame.intercept :]
        coef_se = None if own is None else own[int(frame.intercept) :]
        intercept_se = None if own is None or not frame.intercept else float(own[0])
        predictors[parameter.name] = Predictor(
            coef.astype(float), float(intercept), coef_se, intercept_se, parameter.link, features[source]
        )
    return {
        **vars(predictors.pop(model.predicts.name)),
        "params": {name: float(value) for name, value in params.items() if value is not None},
        "params_se": None if errors is None else params_se,
        "params_link": {parameter.name: parameter.link for parameter in problem.loss.free},
        "predictors": predictors,
        "names": names,
        "cov": covariance.matrix,
        "cov_type": covariance.kind,
        "cov_note": covariance.note,
        "df_resid": covariance.df_resid,
    }
