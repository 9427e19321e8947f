"""The working layer of an emitted model: check the arguments, prepare, solve, and report."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.alerts import FitWarning
from derive.runtime.covariance.estimators import estimate_covariance
from derive.runtime.data.rows import Rows, threads_for
from derive.runtime.data.validation import column_names
from derive.runtime.fitting.options import split_options
from derive.runtime.fitting.penalty_options import penalty_fields
from derive.runtime.fitting.reporting import (
    Features,
    criteria_fields,
    error_alerts,
    fit_alerts,
)
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.residual_scale import (
    RowValues,
    predicted_values,
    scale_at_robust_starts,
    with_scaled_settings,
)
from derive.runtime.fitting.solvers import Solver
from derive.runtime.model import Model
from derive.runtime.problem.objective import Coefficients
from derive.runtime.problem.undefined_rows import mean_constant, refuse_minimum_at_zero
from derive.runtime.result import Fit
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.solution import PreparedProblem, Solution


def fit_model(model: Model, solvers: Sequence[Solver], X: Any, y: Any, **options: Any) -> Fit:
    """Minimize the weighted mean of the model's loss, plus the penalty. See `split_options`."""
    request, arguments = split_options(model, X, y, options)
    return fit_rows(request, solvers, arguments.checked(model), list(map(column_names, arguments.designs)))


def fit_rows(request: FitRequest, solvers: Sequence[Solver], rows: Rows, features: Features) -> Fit:
    """Fit checked rows, wherever they are held, and warn of what needs attention."""
    with threads_for(rows):
        prepared = prepare_fit(request, solvers, rows)
        result, alerts = prepared.report(*prepared.solve(), features)
    for alert in alerts:
        warnings.warn(alert, stacklevel=4)  # at the line that called the module's fit
    return result


@dataclass(frozen=True, eq=False)
class PreparedFit:
    """A fit with its solver chosen and its columns standardized, to be solved from any number of starts."""

    request: FitRequest
    solver: Solver
    prepared: PreparedProblem
    constant: float  # the mean of the terms that kernels leave out

    @np.errstate(all="ignore")
    def solve(self, start: Coefficients | None = None) -> tuple[Solution, Budget]:
        """Return where the solver stops, and the record of its iterations."""
        request = self.request
        constant = self.constant + self.prepared.problem.penalty.constant
        budget = Budget(float(request.tol), int(request.max_iter), request.callback, constant=constant)
        solution = self.prepared.solve(budget, start)
        if request.weight_type == "precision" and self.solver.precision is not None:
            solution = self.solver.precision(self.prepared, solution, budget)
        return solution, budget

    @np.errstate(all="ignore")
    def report(self, solution: Solution, budget: Budget, features: Features) -> tuple[Fit, list[FitWarning]]:
        """Return the result in the user's terms, and what the user should be warned of."""
        request, model, eta = self.request, self.request.model, solution.problem.eta
        rows = solution.problem.rows
        asked = request.covariance(rows)
        size = rows.total if asked.weight_type == "frequency" else float(rows.count)
        covariance = estimate_covariance(solution, asked, self.solver.covariance)
        estimates = self.solver.estimates(request, solution, covariance, features)
        alerts = fit_alerts(solution, features) + error_alerts(
            request, solution, covariance, estimates["names"]
        )
        result = self.solver.result(
            **estimates,
            **criteria_fields(solution, self.constant, size, bool(request.params_note)),
            params_note=dict(request.params_note),
            model=model.name,
            title=model.title,
            spec=model.spec,
            predicts=model.predicts.name,
            fit_intercept=eta.basis.intercept,
            has_offset=eta.offset is not None,
            l1=eta.penalty.l1,
            l2=eta.penalty.l2,
            **penalty_fields(eta.penalty, rows.widths[0]),
            classes=None if model.support.classes is None else np.array(model.support.classes),
            n_obs=size,
            weight_type=asked.weight_type,
            objective=float(solution.outcome.value + budget.constant),
            solver=solution.description,
            converged=solution.outcome.failure is None,
            n_iter=len(budget.history),
            history=budget.history,
            warnings=[str(alert) for alert in alerts],
        )
        return result, alerts


@np.errstate(all="ignore")
def prepare_fit(request: FitRequest, solvers: Sequence[Solver], rows: Rows) -> PreparedFit:
    """Do all the work of a fit that does not depend on its start."""

    def refit(trial: FitRequest, start: Coefficients | None) -> tuple[Coefficients, RowValues]:
        solution = _with_solver(trial, solvers, rows).solve(start)[0]
        return solution.coefficients(), predicted_values(solution.problem, solution.theta)

    def first_scale(trial: FitRequest) -> float:
        return scale_at_robust_starts(_with_solver(trial, solvers, rows).prepared.problem)

    return _with_solver(with_scaled_settings(request, rows, refit, first_scale), solvers, rows)


def _with_solver(request: FitRequest, solvers: Sequence[Solver], rows: Rows) -> PreparedFit:
    """Return the fit as the first solver that accepts it has prepared it."""
    if not rows.count:
        raise ValueError("there are no rows to fit: X is empty, or every sample_weight is zero")
    problem = request.problem(rows)
    if request.cov == "classical" and not problem.is_quadratic:
        raise ValueError(
            'cov="classical" is supported only for least squares: '
            "a quadratic loss, with no censoring and no regress"
        )
    request.covariance(rows)  # refuses what cannot be done before any work is
    constant = mean_constant(problem)
    refuse_minimum_at_zero(problem)
    for solver in solvers:
        prepared = solver.prepare(problem)
        if prepared is not None and request.weight_type == "precision" and solver.precision is None:
            raise ValueError(
                'weight_type="precision" is supported only for least squares: a quadratic loss, with no '
                'censoring and no regress. "sampling" gives the same estimates, with errors that hold'
            )
        if prepared is not None:
            return PreparedFit(request, solver, prepared, constant)
    raise ValueError(f"no solver of the model {request.model.name!r} accepts this problem")
