"""Newton's method on a working set: under an l1 penalty, most of many columns never leave zero.

The set grows by the columns that most violate the optimality conditions, as in Johnson and Guestrin (2015).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Mask, Vector
from derive.runtime.data.rows import Rows
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.problem.penalties import TotalPenalty
from derive.runtime.solvers.newton.method import Newton
from derive.runtime.solvers.outcome import Budget, Failure, Outcome

WIDEST_WITHOUT_WORKING_SET = 200  # up to here, a Hessian of all the columns is cheap
FEWEST_NEW_COLUMNS = 100  # tried at once; otherwise the set may double
NEARLY_ACTIVE = 0.1  # a column whose gradient is within this fraction of its rate joins too
SCREENING_TOLERANCE = 1e-2  # accuracy is wasted until the right columns are in
OPTIMALITY_SLACK = 1e-9  # the fraction of its rate by which a gradient left outside may exceed it


def solve_smooth(
    problem: Problem,
    start: Vector | Point,
    budget: Budget,
    sample: Rows | None = None,
    eta_unit: float | None = None,
) -> Outcome:
    """Minimize a smooth objective. With l1 and many columns, each iteration solves one working set."""
    if sum(v.basis.size for v in problem.variables if v.penalty.has_l1) <= WIDEST_WITHOUT_WORKING_SET:
        return Newton(problem, budget, sample, eta_unit).run(start)
    penalty = problem.penalty
    if not isinstance(start, Point) or penalty.has_bounds:
        start = problem.evaluate(penalty.clipped(start.theta if isinstance(start, Point) else start))
    point = start
    rates = penalty.l1_rates
    tol = max(budget.tol, SCREENING_TOLERANCE)
    while not budget.spent:
        working = _working_set(point, penalty)
        newton = Newton(_restricted(problem, working), replace(budget.inner(), tol=tol), None, eta_unit)
        outcome = newton.run(point.theta[working]).within(np.zeros(problem.size), working)
        point = problem.evaluate(outcome.theta)
        budget.record(point.value)
        is_settled = (_violations(point, penalty) <= OPTIMALITY_SLACK * rates)[~working].all()
        if outcome.failure or (is_settled and tol == budget.tol):
            return outcome
        if is_settled:
            tol = budget.tol
    return Outcome(point.theta, point.value, Failure.BUDGET)


def _violations(point: Point, penalty: TotalPenalty) -> Vector:
    """Return by how much the pull on a coordinate at zero exceeds its rate, where no bound is in the way."""
    up = np.where(penalty.high > 0, -point.gradient, 0.0)
    down = np.where(penalty.low < 0, point.gradient, 0.0)
    return np.maximum(up, down) - penalty.l1_rates


def _working_set(point: Point, penalty: TotalPenalty) -> Mask:
    """Tell for each coordinate whether it is free, away from zero, or among the likeliest to leave it."""
    rates = penalty.l1_rates
    violation = _violations(point, penalty)
    working = (rates == 0) | (point.theta != 0)
    entering = np.argsort(np.where(working, np.inf, -violation))[: max(FEWEST_NEW_COLUMNS, working.sum())]
    working[entering[violation[entering] > -NEARLY_ACTIVE * rates[entering]]] = True
    return working


def _restricted(problem: Problem, working: Mask) -> Problem:
    """Return the problem of the working coordinates alone."""
    return problem.with_bases(
        v.basis.only(np.flatnonzero(working[span][v.basis.first_coef :])) if v.penalty.has_l1 else v.basis
        for v, span in problem.placed()
    )
