"""Choosing the solver from the facts derived about a model, and running it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.frames import Frame, survey
from derive.runtime.kinks import Joints, examine_joints, solve_cusped, solve_kinked
from derive.runtime.links import LINKS
from derive.runtime.newton import Newton
from derive.runtime.objective import WIDE, Point, Problem, can_factor
from derive.runtime.progress import Budget, Outcome
from derive.runtime.rows import MemoryRows, Rows
from derive.runtime.screening import solve_smooth
from derive.runtime.squares import solve_squares, square_moments, square_weights
from derive.runtime.starts import starting_points, tuned_start
from derive.runtime.verdicts import blame_others


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's outcome, with what inference needs to know of how it was reached."""

    problem: Problem
    outcome: Outcome
    solver: str
    joints: Joints = Joints()
    excess: float | None = None  # for least squares: how far J, without the penalty, lies above its floor


def solve_problem(problem: Problem, budget: Budget, may_be_squares: bool) -> Solution:
    """Solve a problem whose frames as yet say only which variables have an intercept."""
    moments = square_moments(problem.loss, problem.rows) if may_be_squares else None
    if moments is None:
        return _solve_iteratively(problem, budget)
    curvature, budget.constant = moments
    return _solve_quadratic(problem, budget, curvature)


def _framed(problem: Problem, rows: Rows, curvature: float = 1.0, **options: Any) -> Problem:
    """Return the problem with a frame for each variable, from a survey of `rows`."""

    def surveyed(frame: Frame, source: int | None) -> Frame:
        if source is None:
            return frame
        l1, l2 = (problem.l1, problem.l2) if source == 0 else (0.0, 0.0)
        width = rows.widths[source]
        # A penalty settles collinear columns, so it is worth a Gram matrix only where that is cheap.
        find_rank = not l1 and can_factor(rows, width) and not (l2 and width > WIDE)
        return survey(rows, source, frame.intercept, ridge=l2 / curvature, find_rank=find_rank, **options)

    return replace(problem, frames=tuple(map(surveyed, problem.frames, problem.sources)))


def _solve_quadratic(problem: Problem, budget: Budget, curvature: float) -> Solution:
    """Minimize J, which no other parameter enters, and then estimate those."""
    loss, model = problem.loss, problem.loss.model
    problem = _framed(problem, problem.rows, curvature, weigh=partial(square_weights, loss))
    squares = problem.holding_others(loss.square_terms)
    main, solver = solve_squares(squares, curvature, budget), "least squares"
    if main is None:
        start = np.zeros(squares.size)
        start[: squares.penalized.start] = -squares.evaluate(start).gradient[:1] / curvature
        main, solver = solve_smooth(squares, start, budget), "least squares by Newton's method"
    excess = max(main.value - float(squares.penalty(main.theta)), 0.0)

    theta = np.r_[main.theta, np.zeros(len(loss.free))]
    outcome = main.within(theta, problem.spans[0])
    if model.estimates is not None and len(loss.free) == sum(p.value is None for p in model.parameters):
        values = model.estimates(np.float64(excess + budget.constant), *loss.others(loss.zeros))
        outcome.theta[squares.size :] = [
            LINKS[p.link].link(v) for p, v in zip(loss.free, values, strict=True)
        ]
    elif loss.free:
        others = problem.holding_eta(theta.astype(float))
        seed = tuned_start(others, np.full(others.size, 0.1), np.sqrt(2 * excess) or 1.0)
        rest = (
            Newton(others, Budget(budget.tol, 200)).run(seed).within(outcome.theta, slice(squares.size, None))
        )
        is_at_fault = rest.failure and excess and not main.failure
        outcome = replace(rest, value=main.value) if is_at_fault else replace(outcome, theta=rest.theta)
    return Solution(problem, outcome, solver, excess=excess)


def _solve_iteratively(problem: Problem, budget: Budget) -> Solution:
    """Find a start, on a sample if the rows are many, and go on from it with all of them."""
    rows, model = problem.rows, problem.loss.model
    width = sum(rows.widths) + len(problem.frames)
    is_local = isinstance(rows, MemoryRows)
    # In memory the sample also supplies the Hessian. Elsewhere it only gives the start, and has to travel.
    size = (
        max(min(rows.count // 20, 100_000), 10_000, 150 * width)
        if is_local
        else max(2000, min(30 * width, 10**7 // width))
    )
    sample = rows.sample(size) if isinstance(rows, MemoryRows) and not rows.sparse else rows
    framed = _framed(problem, sample)
    if sample is not rows and any(frame.keep is not None for frame in framed.frames):
        framed = _framed(problem, rows)  # only all the rows can show that a column is needless
    if rows.sparse and model.kinked:  # the interior-point method forms rows of the standardized design
        uncentred = replace(framed.frames[0], centre=0 * framed.frames[0].centre, gram=None)
        framed = replace(framed, frames=(uncentred, *framed.frames[1:]))
    problem = framed

    begin = partial(_begin, problem, Budget(budget.tol, budget.max_iter))
    starts, joints, history = begin(sample) if is_local else rows.on_sample(size, begin)
    for value in history:
        budget.record(value)
    helper = None if sample is rows else sample
    start = _safe_start(joints.bridged(problem), starts, helper)
    outcome = blame_others(problem, _run_solver(problem, start, joints, budget, helper), starts[-1])
    solver = "proximal Newton" if problem.l1 else "Newton's method"
    return Solution(problem, outcome, "interior point" if joints.shape == "kink" else solver, joints)


@np.errstate(all="ignore")
def _begin(problem: Problem, limits: Budget, sample: Any) -> tuple[list[Vector], Joints, list[float]]:
    """Return starts, the best first, what the joints are, and any iterations made on all the rows."""
    rows, small = problem.rows, replace(problem, rows=sample)
    starts = starting_points(small)
    joints = examine_joints(small, starts[0])
    is_kinked, is_whole = joints.shape == "kink", sample.count == rows.count
    if is_kinked and not isinstance(rows, MemoryRows):
        raise ValueError(
            f"the kinked loss of {problem.loss.model.name!r} is not supported on distributed data"
        )
    if is_kinked and not can_factor(rows, rows.widths[0]):
        raise ValueError(f"a kinked loss is not supported with as many as {rows.widths[0]} columns")
    if len(starts) == 1 and (is_whole or is_kinked):
        return starts, joints, []
    # Each start is followed only until its steps are lost in the sampling error.
    most = min(limits.max_iter - 1, 60)
    budgets = [Budget(limits.tol, most, gain=(1e-4 if is_whole else 0.1) / sample.count) for _ in starts]
    outcomes = [
        blame_others(small, _run_solver(small, start, joints, each), start)
        for start, each in zip(starts, budgets, strict=True)
    ]
    ranks = [
        (o.failure in ("unbounded", "stalled", "lost"), np.nan_to_num(o.value, nan=np.inf)) for o in outcomes
    ]
    # If the most robust start finds the likelihood unbounded, that stands, whatever local optima exist.
    best = 0 if outcomes[0].failure == "unbounded" else ranks.index(min(ranks))
    if is_whole and outcomes[best].failure is not None:
        return [starts[best]], joints, []  # the way there is needed to tell the cause
    return [outcomes[best].theta, starts[best]], joints, budgets[best].history if is_whole else []


def _safe_start(problem: Problem, starts: list[Vector], sample: Rows | None) -> Point:
    """Return the first start, unless the rows that it was not made from show it to be a poor one."""
    point = problem.evaluate(starts[0], 1 if sample or problem.size > WIDE else 2)
    expected = replace(problem, rows=sample).evaluate(starts[0]).value if sample else point.value
    if point.finite and point.value <= expected + 0.3 * abs(expected):
        return point
    if not point.finite:
        problem.rows.check()
    points = [point, *map(problem.evaluate, starts[1:])]
    point = min(points, key=lambda point: point.value if point.finite else np.inf)
    if not point.finite or point.value > 1e6 * (1 + abs(expected)):
        point = problem.evaluate(tuned_start(problem, point.theta, 1.0))
    if not point.finite:
        raise ValueError(
            "no starting values were found at which the loss and its gradient are finite in every row: "
            "check that y lies where the formula is defined"
        )
    return point


def _run_solver(
    problem: Problem, start: Vector | Point, joints: Joints, budget: Budget, sample: Rows | None = None
) -> Outcome:
    """Run the solver that suits the joints."""
    theta = start.theta if isinstance(start, Point) else start
    if joints.shape == "kink" and problem.frames[0].size:
        return solve_kinked(problem, theta, joints, budget)
    if joints.shape == "cusp":
        return solve_cusped(problem, theta, joints, budget)
    outcome = solve_smooth(problem, start, budget, sample)
    return replace(outcome, failure="jump", drift=None) if joints.shape == "jump" else outcome
