"""The working layer of an emitted curve: check the arguments, search, solve, and report."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from derive.runtime.alerts import FitWarning
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.curves.columns import curve_columns, named_columns
from derive.runtime.curves.inference import CurveSolution, TangentFit
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.curves.result import CurveFit
from derive.runtime.curves.solver import CurveSolver
from derive.runtime.curves.terms import BoundCurve
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.validation import check_domain, column_names
from derive.runtime.fitting.fit import PreparedFit, prepare_fit
from derive.runtime.fitting.options import split_options
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver
from derive.runtime.model import Model
from derive.runtime.result import Fit
from derive.runtime.solvers.outcome import Budget, Outcome
from derive.runtime.solvers.solution import Solution

CURVE_NAME = "<curve>"  # of the predicted parameter during a fit, since a coefficient may be called mu too
# The options of a linear predictor, each with the value that leaves it unused and what a curve has instead.
LINEAR_OPTIONS = {
    "offset": (None, "add a data column to the curve"),
    "fit_intercept": (True, "the curve has just the terms that were typed"),
    "l1": (0, "its coefficients have no common scale to penalize"),
    "l2": (0, "its coefficients have no common scale to penalize"),
    "penalty_factor": (None, "its coefficients have no common scale to penalize"),
    "bounds": (None, 'declare a coefficient "positive" or "unit"'),
}


def fit_curve(
    model: Model, solvers: Sequence[Solver], X: Any, y: Any, start: Any = None, **options: Any
) -> CurveFit:
    """Minimize the weighted mean of the model's loss at its curve. `solvers` are those of the family."""
    assert model.curve is not None
    request, arguments = _split_curve_options(model, X, y, options)
    rows = arguments.checked(request.model)
    with np.errstate(all="ignore"):
        family = prepare_fit(_family_request(request, model), solvers, rows)
        solver = CurveSolver(
            _curve_problem(model, request, family, rows), solvers, _checked_start(request, start)
        )
        budget = Budget(float(request.tol), int(request.max_iter), request.callback)
        budget.constant = solver.problem.floor() if solver.problem.family.is_quadratic else family.constant
        outcome = solver.solve(budget)
        result, alerts = _report(request, family, solver, outcome, budget, arguments)
    for alert in alerts:
        warnings.warn(alert, stacklevel=3)  # at the line that called the module's fit
    return CurveFit.of(replace(result, predicts=model.predicts.name), model.curve)


def _split_curve_options(
    model: Model, X: Any, y: Any, options: Mapping[str, Any]
) -> tuple[FitRequest, RowArguments]:
    """Return the request for a model that has the coefficients among its parameters, and no features."""
    assert model.curve is not None
    for name, (unused, instead) in LINEAR_OPTIONS.items():
        given = options.get(name, unused)
        if given is not unused and not (np.isscalar(given) and given == unused):
            raise ValueError(f"{name} is not supported for a curve: {instead}")
    curve, columns = model.curve, curve_columns(model.curve, X)
    data = {column.name: values for column, values in zip(curve.columns, columns, strict=True)}
    named = replace(
        model,
        predicts=replace(model.predicts, name=CURVE_NAME),
        parameters=(*curve.coefficients, *model.parameters),
        data=(*model.data, *(c for c in curve.columns if c.name not in {d.name for d in model.data})),
        curve=None,
    )
    request, arguments = split_options(
        named, np.empty((len(columns[0]), 0)), y, {**options, "fit_intercept": False}
    )
    if repeated := [name for name in arguments.data if name in data]:
        raise ValueError(f"data names {repeated[0]!r}, which the curve uses: X holds it")
    keys = named_columns(X) or {}
    data |= {column.name: X[keys[column.name]] for column in model.data if column.name in keys}
    # The family's designs come first, so that they have the same places without the curve's.
    coefficients = {parameter.name for parameter in curve.coefficients}
    regress = dict(sorted(arguments.regress.items(), key=lambda item: item[0] in coefficients))
    arguments = replace(arguments, data={**data, **arguments.data}, regress=regress)
    return replace(request, regressed=tuple(regress)), arguments


def _family_request(request: FitRequest, model: Model) -> FitRequest:
    names = {parameter.name for parameter in model.parameters}
    return replace(
        request,
        model=replace(request.model, parameters=model.parameters, data=model.data),
        fixed={name: value for name, value in request.fixed.items() if name in names},
        regressed=tuple(name for name in request.regressed if name in names),
        callback=None,
    )


def _curve_problem(model: Model, request: FitRequest, family: PreparedFit, rows: MemoryRows) -> CurveProblem:
    assert model.curve is not None
    if rows.sparse:
        raise ValueError("a sparse matrix in regress is not supported for a curve")
    curve = BoundCurve.holding(model.curve, request.fixed, model.predicts.domain)
    coefficients = request.problem(rows).standardized(rows).variables[1 : 1 + len(curve.free)]
    problem = CurveProblem(curve, coefficients, family.prepared.problem)
    if rows.count < problem.size:
        raise ValueError(f"the curve has {problem.size} coefficients to estimate, but only {rows.count} rows")
    return problem


def _checked_start(request: FitRequest, start: Any) -> dict[str, float]:
    if start is not None and not isinstance(start, Mapping):
        raise ValueError("start must be a dict whose keys are names of the curve's coefficients")
    estimated = {p.name: p for p in request.model.parameters if p.value is None}
    for name, value in (start or {}).items():
        if name not in estimated:
            raise ValueError(
                f"start names {name!r}, which is not estimated (these are: {', '.join(estimated)})"
            )
        if np.ndim(value):
            raise ValueError(f"start[{name!r}] must be one number")
        check_domain(value, estimated[name])
    return {name: float(value) for name, value in (start or {}).items() if name not in request.fixed}


def _report(
    request: FitRequest,
    family: PreparedFit,
    solver: CurveSolver,
    outcome: Outcome,
    budget: Budget,
    arguments: RowArguments,
) -> tuple[Fit, list[FitWarning]]:
    problem, loss = solver.problem, outcome.value
    is_quadratic = problem.family.is_quadratic

    def covariance(solution: Solution, wanted: CovarianceRequest) -> Covariance:
        is_exact = request.cov == "observed" if is_quadratic else not solver.is_nonsmooth
        return (tangent or TangentFit(problem, family, solver.solvers, outcome)).covariance(wanted, is_exact)

    tangent = TangentFit(problem, family, solver.solvers, outcome) if is_quadratic else None
    if tangent is not None:  # least squares leaves the family's parameters to the family's own solver
        found = tangent.solution
        theta = np.r_[outcome.theta[: problem.size], found.theta[found.problem.others]]
        outcome, loss = replace(outcome, theta=theta), found.mean_loss()
    reporter = replace(family, request=request, solver=replace(family.solver, covariance=covariance))
    solution = CurveSolution(problem.joint, outcome, solver.method, loss)
    return reporter.report(solution, budget, list(map(column_names, arguments.designs)))
