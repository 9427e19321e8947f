"""The one road from the arguments of `fit` to its result: plan, lay out, prepare, solve, and report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.alerts import FitWarning, warn
from derive.runtime.covariance.estimators import estimate_covariance
from derive.runtime.data.blocks import OFFSET
from derive.runtime.data.rows import MemoryRows, Rows, threads_for
from derive.runtime.fitting.intercepts import start_with_intercepts
from derive.runtime.fitting.layout import Layout
from derive.runtime.fitting.plan import make_plan
from derive.runtime.fitting.reporting import (
    checksum,
    criteria_fields,
    error_warnings,
    estimate_fields,
    fit_warnings,
)
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver, first_accepting
from derive.runtime.model import Model
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.undefined_rows import mean_constant, refuse_minimum_at_zero
from derive.runtime.result import Fit
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.solution import PreparedProblem, Solution

_LEAST_SQUARES_ONLY = (
    "is supported only for least squares: a quadratic loss, with no censoring and no regress"
)


def fit_model(model: Model, solvers: Sequence[Solver], X: Any, y: Any, **options: Any) -> Fit:
    """Minimize the weighted mean of a model's loss, plus the penalty. `make_plan` reads the arguments."""
    request, rows = make_plan(model, X, y, options)
    return fit_rows(request, solvers, rows)


def fit_rows(request: FitRequest, solvers: Sequence[Solver], rows: Rows) -> Fit:
    """Fit checked rows, wherever they are held, and warn of what needs attention."""
    with threads_for(rows):
        prepared = prepare_fit(request, solvers, rows)
        result, warnings = prepared.report(*prepared.solve())
    for warning in warnings:
        warn(warning)
    return result


@dataclass(frozen=True, eq=False)
class PreparedFit:
    """A fit with its solver chosen and its columns standardized, to be solved from any number of starts."""

    request: FitRequest
    solver: Solver
    prepared: PreparedProblem
    constant: float  # the mean of the terms that kernels leave out

    @np.errstate(all="ignore")
    def solve(self, start: Lines | None = None) -> tuple[Solution, Budget]:
        """Return where the solver stops, and the record of its iterations. A start rules out a search."""
        request = self.request
        constant = self.constant + self.prepared.problem.penalty.constant
        budget = Budget(float(request.tol), int(request.max_iter), request.callback, constant=constant)
        budget.keeps_hessian = request.cov is not None
        if request.without_intercept and start is None:
            start = start_with_intercepts(request, self.solver, self.prepared.problem.rows, budget)
        solution = self.prepared.solve(budget, start)
        if request.weight_type == "precision" and self.solver.precision is not None:
            solution = self.solver.precision(self.prepared, solution, budget)
        return solution, budget

    @np.errstate(all="ignore")
    def report(self, solution: Solution, budget: Budget) -> tuple[Fit, list[FitWarning]]:
        """Return the result in the user's terms, and what the user should be warned of."""
        request = self.request
        model = self.request.model
        rows = solution.problem.rows
        asked = request.covariance(rows)
        size = rows.total if asked.weight_type == "frequency" else float(rows.count)
        covariance = estimate_covariance(solution, asked, self.solver.covariance)
        estimates = estimate_fields(request, solution, covariance, self.solver.identify)
        warnings = fit_warnings(solution) + error_warnings(request, solution, covariance, estimates["names"])
        result = Fit(
            **estimates,
            **criteria_fields(solution, self.constant, size, bool(request.params_note)),
            params_note=dict(request.params_note),
            model=model.name,
            title=model.title,
            spec=model.spec,
            predicts=model.predicts.name,
            link=model.predicts.link,
            has_offset=OFFSET in rows.columns,
            l1=float(request.l1),
            l2=float(request.l2),
            classes=None if model.support.classes is None else np.array(model.support.classes),
            n_obs=size,
            checksum=checksum(rows, asked) if model.likelihood and isinstance(rows, MemoryRows) else (),
            weight_type=asked.weight_type,
            objective=float(solution.outcome.value + budget.constant),
            solver=solution.description,
            converged=solution.outcome.failure is None,
            n_iter=len(budget.history),
            history=budget.history,
            warnings=[str(warning) for warning in warnings],
        )
        return result, warnings


@np.errstate(all="ignore")
def prepare_fit(request: FitRequest, solvers: Sequence[Solver], rows: Rows) -> PreparedFit:
    """Do all the work of a fit that does not depend on its start, and settle any setting that has a unit."""
    if request.model.scale_settings is None:
        return _with_solver(request, solvers, rows)
    first: PreparedFit | None = None

    def prepare(trial: FitRequest) -> PreparedFit:
        nonlocal first
        found = _with_solver(trial, solvers, rows)
        first = first or found
        if found.solver.reuse is None:
            return found
        return replace(found, prepared=found.solver.reuse(found.prepared, first.prepared))

    return prepare(request.model.scale_settings(request, rows, prepare))


def _with_solver(request: FitRequest, solvers: Sequence[Solver], rows: Rows) -> PreparedFit:
    """Return the fit as the first solver that accepts it has prepared it."""
    if not rows.count:
        raise ValueError("there are no rows to fit: X is empty, or every sample_weight is zero")
    problem = Layout(request, rows).problem()
    request.covariance(rows)  # refuses what cannot be done before any work is
    constant = 0.0 if problem.loss.model.constant is None else mean_constant(problem)
    if not (problem.likelihood or problem.structure.location):
        refuse_minimum_at_zero(problem)
    solver, prepared = first_accepting(solvers, problem)
    if solver.precision is None and request.cov == "classical":
        raise ValueError(f'cov="classical" {_LEAST_SQUARES_ONLY}')
    if solver.precision is None and request.weight_type == "precision":
        advice = '"sampling" gives the same estimates, with errors that hold'
        raise ValueError(f'weight_type="precision" {_LEAST_SQUARES_ONLY}. {advice}')
    return PreparedFit(request, solver, prepared, constant)
