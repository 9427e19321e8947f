"""Choosing the solver from the facts derived about a model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.convergence import Budget, Outcome
from derive.runtime.solvers.iterative import solve_iteratively
from derive.runtime.solvers.lasso import solve_smooth
from derive.runtime.solvers.least_squares import is_exact_fit, solve_squares, square_moments, square_weights
from derive.runtime.solvers.newton import Newton
from derive.runtime.solvers.nonsmooth.breakpoints import Breakpoints
from derive.runtime.solvers.starts import tuned_start


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's outcome, with what inference needs to know of how it was reached."""

    problem: Problem
    outcome: Outcome
    solver: str
    breakpoints: Breakpoints = Breakpoints()
    excess: float | None = None  # for least squares: how far J, without the penalty, lies above its floor


def solve_problem(problem: Problem, budget: Budget, may_be_squares: bool) -> Solution:
    """Solve a problem whose frames as yet say only which variables have an intercept."""
    moments = square_moments(problem.loss, problem.rows) if may_be_squares else None
    if moments is not None:
        curvature, budget.constant = moments
        return _solve_quadratic(problem, budget, curvature)
    problem, outcome, breakpoints = solve_iteratively(problem, budget)
    solver = "proximal Newton" if problem.l1 else "Newton's method"
    return Solution(
        problem, outcome, "interior point" if breakpoints.shape == "kink" else solver, breakpoints
    )


def _solve_quadratic(problem: Problem, budget: Budget, curvature: float) -> Solution:
    """Minimize J, which no other parameter enters, and then estimate those."""
    loss, model = problem.loss, problem.loss.model
    problem = problem.framed(problem.rows, curvature, weigh=partial(square_weights, loss))
    squares = problem.holding_others(loss.square_terms)
    main, solver = solve_squares(squares, curvature, budget), "least squares"
    if main is None:
        start = np.zeros(squares.size)
        start[: squares.penalized.start] = -squares.evaluate(start).gradient[:1] / curvature
        main, solver = solve_smooth(squares, start, budget), "least squares by Newton's method"
    if is_exact_fit(squares, main, curvature):
        main = replace(main, value=0.0)
    excess = max(main.value - float(squares.penalty(main.theta)), 0.0)

    outcome = main.within(np.zeros(problem.size, main.theta.dtype), problem.spans[0])
    rest = slice(squares.size, None)
    if model.estimates is not None and len(loss.free) == sum(p.value is None for p in model.parameters):
        values = model.estimates(np.float64(excess + budget.constant), *loss.others(loss.zeros))
        outcome.theta[rest] = [LINKS[p.link].link(v) for p, v in zip(loss.free, values, strict=True)]
    elif loss.free:
        others = problem.holding_eta(outcome.theta.astype(float))
        seed = tuned_start(others, np.full(others.size, 0.1), np.sqrt(2 * excess) or 1.0)
        found = Newton(others, budget.inner()).run(seed).within(outcome.theta, rest)
        is_at_fault = found.failure and excess and not main.failure  # an exact fit has converged
        outcome = replace(found, value=main.value) if is_at_fault else replace(outcome, theta=found.theta)
    return Solution(problem, outcome, solver, excess=excess)
