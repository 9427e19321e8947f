"""The solvers for losses with kinks and cusps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.problem.standardize import EPSILON
from derive.runtime.solvers.convergence import Budget, Outcome
from derive.runtime.solvers.lasso import solve_smooth
from derive.runtime.solvers.line_search import runs_away
from derive.runtime.solvers.newton import Newton
from derive.runtime.solvers.nonsmooth.breakpoints import Breakpoints, joint_unit, nearest_breakpoints
from derive.runtime.solvers.nonsmooth.hinges import split_at_kinks
from derive.runtime.solvers.nonsmooth.interior_point import FAR_HINGE
from derive.runtime.solvers.trust_region import length


def solve_kinked(problem: Problem, theta: Vector, breakpoints: Breakpoints, budget: Budget) -> Outcome:
    """Minimize over W and b with the kinks kept exact, in turn with any other parameters.

    One iteration solves a convex piecewise-linear loss. Any other takes a few, as Newton's method would.
    """
    main, unit, point = problem.spans[0], breakpoints.unit, problem.evaluate(theta)
    farthest = 1e12 * (unit + length(theta[main]))
    verdict = "moving kink" if breakpoints.moving else None
    solved, damping, idle = None, 0.0, 0
    while True:
        hinges = split_at_kinks(problem, point.theta, unit)
        if solved is not None and hinges.is_like(solved):
            return Outcome(point.theta, point.value, verdict)
        if budget.spent:
            return Outcome(point.theta, point.value, "budget")
        x, force = point.theta[main], hinges.size.sum() + length(hinges.linear)
        if damping:
            stiffness = damping * force / unit
            quadratic = hinges.quadratic + stiffness * np.eye(len(x))
            hinges = replace(hinges, linear=hinges.linear - stiffness * x, quadratic=quadratic)
        found = hinges.minimize(x, is_near=bool(budget.history))
        if found is None and not damping:  # the model has no minimum, though the loss may
            damping = 0.01
            continue
        if found is None or (damping and length(found) > farthest):
            return Outcome(point.theta, point.value, "stalled" if found is None else "runaway")

        goal = np.r_[found, point.theta[main.stop :]]
        promise, size = -hinges.rise(x, found), length(found - x) / unit
        noise = 1e-13 * (abs(point.value) + force * (unit + length(x)))
        if hinges.is_curved and promise <= 1e-7 * force * unit and size > 1e-4:
            drift = np.r_[hinges.unopposed(found - x), 0 * goal[main.stop :]]
            if length(drift) > 1e-4 * unit and runs_away(problem, point, drift, promise + noise, noise):
                return Outcome(point.theta, point.value, "runaway", drift / unit)
        after = _backtrack(problem, point, goal, promise, noise)
        if after is None:
            return Outcome(point.theta, point.value, "stalled")
        solved, damping = hinges if after.theta is goal else None, damping / 10 if damping > 1e-14 else 0.0

        if size > 0.3:  # a start that was very far off spoils the answer
            former, unit = unit, joint_unit(problem, after.theta)
            solved = solved if unit > 1e-3 * former and size < 1e-3 * FAR_HINGE else None

        if problem.loss.free:
            if np.abs(nearest_breakpoints(problem, after.theta)[1]).mean() <= 100 * EPSILON * length(found):
                return Outcome(after.theta, after.value, "unbounded")
            rest = Newton(problem.holding_eta(after.theta), budget.inner()).run(after.theta[main.stop :])
            rest = rest.within(after.theta, slice(main.stop, None))
            after = problem.evaluate(rest.theta)
            if rest.failure:
                return replace(rest, value=after.value, failure=verdict or rest.failure)
        point, idle = after, idle + 1 if promise <= 1e-12 * force * unit else 0
        budget.record(point.value)
        if len(budget.history) > 1 and (size <= budget.tol + 8 * EPSILON * length(x) / unit or idle >= 4):
            return Outcome(point.theta, point.value, verdict)


def _backtrack(problem: Problem, start: Point, goal: Vector, promise: float, noise: float) -> Point | None:
    """Halve the way to the goal until the objective keeps a little of its promise."""
    for _ in range(30):
        point = problem.evaluate(goal)
        if point.value <= start.value - 1e-4 * promise + noise:
            return point
        goal, promise = (start.theta + goal) / 2, promise / 2
    return None


def solve_cusped(problem: Problem, theta: Vector, breakpoints: Breakpoints, budget: Budget) -> Outcome:
    """Minimize by Newton's method, with each cusp rounded off over a width too small to matter."""
    model = problem.loss.model
    outcome = solve_smooth(breakpoints.bridged(problem, theta), theta, budget, eta_unit=breakpoints.unit)
    value = problem.mean(outcome.theta, lambda block, values: problem.terms(0, block, values))[0]
    value += problem.penalty(outcome.theta)
    # Rounding it off shows in the objective only if the cusp is steeper than a kink, as in sqrt(abs(e)).
    is_steep = not model.convex and abs(value - outcome.value) > 1e-8 * (abs(value) + model.likelihood)
    return replace(outcome, value=value, failure=outcome.failure or ("cusp" if is_steep else None))
