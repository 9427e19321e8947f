"""The course of an iterative fit: starts from a sample, then the solver that suits the loss."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import Block, MemoryRows, Rows
from derive.runtime.problem.objective import WIDE, Point, Problem, can_factor
from derive.runtime.problem.standardize import Frame, survey
from derive.runtime.solvers.convergence import Budget, Outcome
from derive.runtime.solvers.diagnosis import explained
from derive.runtime.solvers.lasso import solve_smooth
from derive.runtime.solvers.nonsmooth.breakpoints import Breakpoints, examine_breakpoints
from derive.runtime.solvers.nonsmooth.piecewise import solve_cusped, solve_kinked
from derive.runtime.solvers.starts import starting_points, tuned_start

PATIENCE = 60  # the iterations after which a smooth fit is taken to be in trouble


def solve_iteratively(problem: Problem, budget: Budget) -> tuple[Problem, Outcome, Breakpoints]:
    """Return the problem with its frames, where the solver stopped, and what the loss does at its breakpoints."""
    rows, sample = problem.rows, None
    width = sum(rows.widths) + len(problem.frames)
    if isinstance(rows, MemoryRows) and not rows.sparse:  # the sample will also supply the Hessian
        drawn = rows.sample(max(min(rows.count // 20, 100_000), 10_000, 150 * width))
        sample = None if drawn is rows else drawn
    problem = problem.framed(sample or rows)
    if sample and any(frame.keep is not None for frame in problem.frames):
        problem = problem.framed(rows)  # only all the rows can show that a column is needless
    if rows.sparse and problem.loss.model.kinked:  # the interior-point method forms standardized rows
        frame = problem.frames[0]
        problem = problem.with_frame(replace(frame, centre=0 * frame.centre, gram=None))

    begin = partial(_begin, problem, Budget(budget.tol, budget.max_iter))
    if isinstance(rows, MemoryRows):
        starts, breakpoints, history = begin(sample or rows)
    else:
        starts, breakpoints, history = rows.on_sample(max(2000, min(30 * width, 10**7 // width)), begin)
    for value in history:
        budget.record(value)
    start = _safe_start(breakpoints.bridged(problem, starts[0]), starts, sample)
    if breakpoints.shape == "smooth":
        problem, outcome = _solve_in_fitting_frame(problem, start, budget, sample)
    else:
        outcome = _solve_by_shape(problem, start.theta, breakpoints, budget)
    return problem, explained(problem, outcome, starts[-1]), breakpoints


def _solve_by_shape(problem: Problem, theta: Vector, breakpoints: Breakpoints, budget: Budget) -> Outcome:
    if breakpoints.shape == "kink" and problem.frames[0].size:
        return solve_kinked(problem, theta, breakpoints, budget)
    if breakpoints.shape == "cusp":
        return solve_cusped(problem, theta, breakpoints, budget)
    return solve_smooth(problem, theta, budget)  # no optimum lies on a crease


def _begin(problem: Problem, limits: Budget, sample: Any) -> tuple[list[Vector], Breakpoints, list[float]]:
    """Return starts, the best first, what the breakpoints are, and any iterations made on all the rows."""
    rows, small = problem.rows, replace(problem, rows=sample)
    starts = starting_points(small)
    breakpoints = examine_breakpoints(small, starts[0])
    is_kinked, is_whole = breakpoints.shape == "kink", sample.count == rows.count
    refusal = f"the kinked loss of {problem.loss.model.name!r} is not supported"
    if is_kinked and not isinstance(rows, MemoryRows):
        raise ValueError(f"{refusal} on distributed data")
    if is_kinked and not can_factor(rows, rows.widths[0]):
        raise ValueError(f"{refusal} with as many as {rows.widths[0]} columns")
    if len(starts) == 1 and (is_whole or is_kinked):
        return starts, breakpoints, []

    runs = []
    for start in starts:  # each is followed only until its steps are lost in the sampling error
        gain = (1e-4 if is_whole else 0.1) / sample.count
        budget = Budget(limits.tol, min(limits.max_iter - 1, PATIENCE), gain=gain)
        runs.append(
            (explained(small, _solve_by_shape(small, start, breakpoints, budget), start), start, budget)
        )

    def rank(run: tuple[Outcome, Vector, Budget]) -> tuple[bool, float]:
        return run[0].failure in ("unbounded", "stalled", "lost"), np.nan_to_num(run[0].value, nan=np.inf)

    # If the most robust start finds the likelihood unbounded, that stands, whatever local optima exist.
    outcome, start, budget = runs[0] if runs[0][0].failure == "unbounded" else min(runs, key=rank)
    if is_whole and outcome.failure:
        return [start], breakpoints, []  # the way there is needed to tell the cause
    return [outcome.theta, start], breakpoints, budget.history if is_whole else []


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


def _solve_in_fitting_frame(
    problem: Problem, start: Point, budget: Budget, sample: Rows | None
) -> tuple[Problem, Outcome]:
    """Run Newton's method and, if it gets into trouble, see whether the frame is the cause."""
    outcome = solve_smooth(problem, start, replace(budget, max_iter=min(budget.max_iter, PATIENCE)), sample)
    frame = _curvature_frame(problem, outcome.theta) if outcome.failure and not budget.spent else None
    if frame is not None:
        main, others = np.split(outcome.theta, [frame.size])
        theta = np.r_[frame.coordinates(*problem.frames[0].on_columns(main)), others]
        trial = Budget(budget.tol, budget.max_iter - len(budget.history))
        found = solve_smooth(problem.with_frame(frame), theta, trial)
        # Rows that are separated lose their curvature too, but then there is nothing more to gain.
        if not found.failure and outcome.value - found.value > 1e-7 * (abs(outcome.value) + abs(start.value)):
            for value in trial.history:
                budget.record(value)
            return problem.with_frame(frame), found
    if outcome.failure == "budget":
        outcome = solve_smooth(problem, outcome.theta, budget)
    return problem, outcome


def _curvature_frame(problem: Problem, theta: Vector) -> Frame | None:
    """Return the frame of the rows that still have curvature, if it is far from the one in use.

    One entry of 1e9 squeezes the rest of its column together, even once its own row is fitted.
    """
    frame, read = problem.frames[0], problem.reader(theta)
    if frame.basis is not None or frame.keep is not None:
        return None

    def curvature(block: Block) -> Vector:
        values = read(block)
        sizes = np.abs(block.weighted(problem.terms(2, block, values)[1 + len(values)]))
        return np.clip(np.nan_to_num(sizes), 1e-100, 1e100)

    found = survey(problem.rows, 0, frame.intercept, find_rank=False, weigh=curvature)
    return found if (found.scale < 1e-5 * frame.scale).any() else None
