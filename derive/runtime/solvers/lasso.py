"""Newton's method on a working set: under an l1 penalty, most of many columns never leave zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import Rows
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.solvers.convergence import Budget, Outcome
from derive.runtime.solvers.newton import Newton


def solve_smooth(
    problem: Problem,
    start: Vector | Point,
    budget: Budget,
    sample: Rows | None = None,
    eta_unit: float | None = None,
) -> Outcome:
    """Minimize a smooth objective. With l1 and many columns, each iteration solves one working set."""
    if not problem.l1 or problem.frames[0].size <= 200:
        return Newton(problem, budget, sample, eta_unit).run(start)
    point = start if isinstance(start, Point) else problem.evaluate(start)
    rates, tol = problem.l1_rates, max(budget.tol, 1e-2)
    pressure = np.abs(point.gradient) - rates
    while not budget.spent:
        working = (rates == 0) | (point.theta != 0)
        entering = np.argsort(np.where(working, np.inf, -pressure))[: max(100, working.sum())]
        working[entering[pressure[entering] > -0.1 * rates[entering]]] = True
        part = problem.with_frame(problem.frames[0].only(np.flatnonzero(working[problem.penalized])))
        newton = Newton(part, replace(budget.inner(), tol=tol), None, eta_unit)
        outcome = newton.run(point.theta[working]).within(np.zeros(problem.size), working)
        point = problem.evaluate(outcome.theta)
        budget.record(point.value)
        pressure = np.abs(point.gradient) - rates
        is_settled = (pressure <= 1e-9 * rates)[~working].all()
        if outcome.failure or (is_settled and tol == budget.tol):
            return outcome
        tol = budget.tol if is_settled else tol  # accuracy is wasted until the right columns are in
    return Outcome(point.theta, point.value, "budget")
