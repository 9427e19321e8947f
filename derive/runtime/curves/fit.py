"""The working layer of an emitted curve: check the arguments, search, solve, and report."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.alerts import ConvergenceWarning, FitWarning
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.curves.cautions import curve_cautions
from derive.runtime.curves.columns import curve_columns, family_columns
from derive.runtime.curves.inference import CurveSolution, TangentFit
from derive.runtime.curves.problem import CurveProblem, in_long_blocks
from derive.runtime.curves.result import CurveFit
from derive.runtime.curves.solver import CurveSolver
from derive.runtime.curves.starts import CurveStarts
from derive.runtime.curves.terms import BoundCurve
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.rows import MemoryRows, threads_for
from derive.runtime.data.validation import check_domain, column_names
from derive.runtime.fitting.fit import PreparedFit, prepare_fit
from derive.runtime.fitting.options import check_arguments_order, split_options
from derive.runtime.fitting.reporting import Features
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.residual_scale import RowValues, with_scaled_settings
from derive.runtime.fitting.solvers import Solver
from derive.runtime.model import Model
from derive.runtime.problem.objective import Coefficients
from derive.runtime.result import Fit
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.solution import Solution

CURVE_NAME = "<curve>"  # of the predicted parameter during a fit, since a coefficient may be called mu too
# The options of a linear predictor, each with the value that leaves it unused and what a curve has instead.
LINEAR_OPTIONS = {
    "offset": (None, "add a data column to the curve"),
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
    request, arguments = split_curve_options(model, X, y, options)
    rows = in_long_blocks(arguments.checked(request.model))
    with threads_for(rows):
        prepared = prepare_curve(model, request, solvers, rows, start)
        result, alerts = prepared.report(*prepared.solve(), list(map(column_names, arguments.designs)))
    for alert in alerts:
        warnings.warn(alert, stacklevel=3)  # at the line that called the module's fit
    return CurveFit.of(replace(result, predicts=model.predicts.name), model.curve)


@dataclass(frozen=True, eq=False)
class PreparedCurve:
    """What `PreparedFit` is to a linear model."""

    request: FitRequest  # of the model that has the coefficients among its parameters
    family: PreparedFit
    solver: CurveSolver

    @np.errstate(all="ignore")
    def solve(self, start: Coefficients | None = None) -> tuple[CurveSolution, Budget]:
        """Return where the solver stops, and its iterations. A start here rules out a search."""
        request, solver, problem = self.request, self.solver, self.solver.problem
        budget = Budget(float(request.tol), int(request.max_iter), request.callback)
        budget.constant = problem.floor() if problem.family.is_quadratic else self.family.constant
        outcome = (
            solver.solve(budget) if start is None else solver.follow(problem.joint.coordinates(start), budget)
        )
        if not problem.family.is_quadratic or not np.isfinite(outcome.value):
            return CurveSolution(problem.joint, outcome, solver.method, outcome.value), budget
        # Least squares leaves the family's parameters to the family's own solver.
        tangent = TangentFit(problem, self.family, solver.solvers, outcome)
        found = tangent.solution
        outcome = replace(
            outcome, theta=np.r_[outcome.theta[: problem.size], found.theta[found.problem.others]]
        )
        return CurveSolution(problem.joint, outcome, solver.method, found.mean_loss(), tangent), budget

    @np.errstate(all="ignore")
    def report(self, solution: Solution, budget: Budget, features: Features) -> tuple[Fit, list[FitWarning]]:
        """Return the result in the user's terms, and what the user should be warned of."""
        solver = replace(self.family.solver, covariance=self._covariance)
        result, alerts = replace(self.family, request=self.request, solver=solver).report(
            solution, budget, features
        )
        outcome = solution.outcome
        if outcome.failure and (advice := self.solver.distant_origin(outcome.value, budget)):
            cause = ConvergenceWarning(f"the fit did not converge: {advice}")
            alerts = [cause if isinstance(alert, ConvergenceWarning) else alert for alert in alerts]
        alerts += map(FitWarning, curve_cautions(self.solver.problem, outcome))
        return replace(result, warnings=list(map(str, alerts))), alerts

    def _covariance(self, solution: Solution, wanted: CovarianceRequest) -> Covariance:
        """Least squares, like R's nls, and a kinked loss leave out the curve's bending; others are exact."""
        assert isinstance(solution, CurveSolution)
        solver = self.solver
        tangent = solution.tangent or TangentFit(
            solver.problem, self.family, solver.solvers, solution.outcome
        )
        is_exact = (
            wanted.kind == "observed" if solver.problem.family.is_quadratic else not solver.is_nonsmooth
        )
        return tangent.covariance(wanted, is_exact)


@np.errstate(all="ignore")
def prepare_curve(
    model: Model, request: FitRequest, solvers: Sequence[Solver], rows: MemoryRows, start: Any = None
) -> PreparedCurve:
    """Do the work that does not depend on a start, for a request from `split_curve_options`."""
    starts: CurveStarts | None = None  # they serve for every trial of a setting's scale

    def prepared(request: FitRequest) -> PreparedCurve:
        nonlocal starts
        family = prepare_fit(_family_request(request, model), solvers, rows)
        problem = _curve_problem(model, request, family, rows)
        starts = starts or CurveStarts(problem, _checked_start(request, start))
        return PreparedCurve(request, family, CurveSolver(problem, solvers, starts))

    def refit(trial: FitRequest, near: Coefficients | None) -> tuple[Coefficients, RowValues]:
        fit = prepared(trial)
        solution = fit.solve(near)[0]
        return solution.coefficients(), partial(fit.solver.problem.values, solution.theta)

    return prepared(with_scaled_settings(request, rows, refit))


def split_curve_options(
    model: Model, X: Any, y: Any, options: Mapping[str, Any]
) -> tuple[FitRequest, RowArguments]:
    """Return the request for a model that has the coefficients among its parameters, and no features."""
    assert model.curve is not None
    check_arguments_order(X, y, options)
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
    data |= family_columns(model, X)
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
