"""Choosing the solver from the facts derived about a model, and running it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.frames import Frame, constant_frame, survey
from derive.runtime.kinks import Joints, examine_joints, solve_kinked
from derive.runtime.links import LINKS
from derive.runtime.newton import FACTORABLE, Newton
from derive.runtime.objective import WIDE, Point, Problem
from derive.runtime.progress import Budget, Outcome
from derive.runtime.rows import MemoryRows, Rows
from derive.runtime.squares import solve_squares, square_moments, square_weights
from derive.runtime.starts import starting_points, tuned_start
from derive.runtime.terms import bridge_cusps


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's outcome, with what inference needs to know of how it was reached."""

    problem: Problem
    outcome: Outcome
    solver: str
    joints: Joints = Joints()
    excess: float | None = None  # for least squares: how far J, without the penalty, lies above its floor


def has_small_gram(rows: Rows, width: int) -> bool:
    """Tell whether a square matrix of this width is cheap enough to form once."""
    return width <= (2 * WIDE if rows.sparse else FACTORABLE)


def solve(problem: Problem, budget: Budget, is_plain: bool) -> Solution:
    """Solve a problem whose frames as yet say only which variables have an intercept.

    `is_plain` says that no row is censored and no other parameter is regressed.
    """
    moments = None
    if is_plain and problem.loss.model.least_squares is not None:
        moments = square_moments(problem.loss, problem.rows)
    return (
        _solve_iteratively(problem, budget)
        if moments is None
        else _solve_quadratic(problem, budget, *moments)
    )


def _framed(problem: Problem, rows: Rows, curvature: float = 1.0, **options: Any) -> Problem:
    """Return the problem with a frame for each variable, from a survey of `rows`."""

    def frame_of(source: int | None, intercept: bool) -> Frame:
        if source is None:
            return constant_frame()
        l1, l2 = (problem.l1, problem.l2) if source == 0 else (0.0, 0.0)
        width = rows.widths[source]
        # A penalty settles collinear columns, so it is worth a Gram matrix only where that is cheap.
        find_rank = not l1 and has_small_gram(rows, width) and not (l2 and width > WIDE)
        return survey(rows, source, intercept, ridge=l2 / curvature, find_rank=find_rank, **options)

    pairs = zip(problem.sources, problem.frames, strict=True)
    return replace(problem, frames=tuple(frame_of(source, frame.intercept) for source, frame in pairs))


def _solve_quadratic(problem: Problem, budget: Budget, curvature: float, floor: float) -> Solution:
    """Minimize J, which no other parameter enters, and then estimate those."""
    loss = problem.loss
    problem = _framed(problem, problem.rows, curvature, weigh=lambda block: square_weights(loss, block))
    squares = problem.holding_others(loss.square_terms)
    outcome, solver = solve_squares(squares, curvature, budget), "least squares"
    if outcome is None:
        start = np.zeros(squares.size)
        start[: squares.penalized.start] = squares.mean(
            start, lambda block, v: [loss.squares(block)[0] - v[0]]
        )
        report = budget.callback
        budget.callback = report and (lambda count, value: report(count, value + floor))
        outcome, solver = _run_newton(squares, start, budget), "least squares by Newton's method"
        budget.history = [value + floor for value in budget.history]
    else:
        budget.record(outcome.value + floor)
    excess = max(outcome.value - float(squares.penalty(outcome.theta)), 0.0)

    rest = Outcome(np.empty(0), 0.0)
    if loss.free and loss.model.estimates is not None and len(loss.free) == _estimable(problem):
        values = loss.model.estimates(np.float64(excess + floor), *loss.others(loss.zeros))
        rest = Outcome(np.array([LINKS[p.link].link(v) for p, v in zip(loss.free, values, strict=True)]), 0.0)
    elif loss.free:
        others = problem.holding_eta(np.r_[outcome.theta.astype(float), np.zeros(len(loss.free))])
        seed = tuned_start(others, np.full(others.size, 0.1), np.sqrt(2 * excess) or 1.0)
        rest = Newton(others, Budget(budget.tol, 200)).run(seed)
    failed = outcome if outcome.failure or not excess else rest
    drift = None if failed.drift is None else np.zeros(problem.size)
    if drift is not None:
        drift[slice(0, squares.size) if failed is outcome else slice(squares.size, None)] = failed.drift
    outcome = Outcome(np.r_[outcome.theta, rest.theta], outcome.value + floor, failed.failure, drift)
    return Solution(problem, outcome, solver, excess=excess)


def _estimable(problem: Problem) -> int:
    return sum(parameter.value is None for parameter in problem.loss.model.parameters)


def _solve_iteratively(problem: Problem, budget: Budget) -> Solution:
    """Find a start on a sample of the rows, and go on from it with all of them."""
    rows, width = problem.rows, sum(problem.rows.widths) + len(problem.frames)
    size = int(np.clip(rows.count / 20, max(10_000, 150 * width), max(100_000, 150 * width)))
    sample = rows.sample(size) if isinstance(rows, MemoryRows) and not rows.sparse else None
    if sample is not None and sample is not rows:
        try:
            sample.whole.designs and [survey(sample, 0, False, find_rank=False)] and None
        except ValueError:
            rows.check()
        framed = _framed(problem, sample)
        # Only all the rows can show that a column is needless.
        problem = framed if all(frame.keep is None for frame in framed.frames) else _framed(problem, rows)
    else:
        problem, sample = _framed(problem, rows), None
    if rows.sparse and problem.loss.model.kinked:
        uncentred = replace(problem.frames[0], centre=0 * problem.frames[0].centre, gram=None)
        problem = replace(problem, frames=(uncentred, *problem.frames[1:]))

    detached, total, tol, max_iter = replace(problem, rows=None), rows.total, budget.tol, budget.max_iter  # type: ignore[arg-type]
    is_local = isinstance(rows, MemoryRows)

    def begin(some: MemoryRows) -> tuple[list[Vector], Joints]:
        small = replace(detached, rows=some)
        with np.errstate(all="ignore"):
            starts = starting_points(small)
            joints = examine_joints(small, starts[0])
            if joints.shape == "kink" and not is_local:
                return starts, joints
            if len(starts) > 1 or (some.total != total and joints.shape != "kink"):
                rough = [Budget(tol, min(max_iter, 50), gain=0.01 / some.count) for _ in starts]
                outcomes = [
                    _run(small, start, joints, each) for start, each in zip(starts, rough, strict=True)
                ]
                starts.insert(0, _best_outcome(outcomes).theta)
        return starts, joints

    starts, joints = (
        begin(sample or rows)
        if isinstance(rows, MemoryRows)
        else rows.on_sample(min(size, 4_000_000 // width), begin)
    )
    if joints.shape == "kink" and not is_local:
        raise ValueError(
            f"the kinked loss of {problem.loss.model.name!r} is not supported on distributed data"
        )
    if joints.shape == "kink" and not has_small_gram(rows, problem.frames[0].size):
        raise ValueError(f"a kinked loss is not supported with {rows.widths[0]} columns: that is too many")
    outcome = _run(problem, _safe_start(problem, starts, sample), joints, budget, sample)
    if joints.shape == "kink":
        return Solution(problem, outcome, "interior point", joints)
    return Solution(problem, outcome, "proximal Newton" if problem.l1 else "Newton's method", joints)


def _best_outcome(outcomes: list[Outcome]) -> Outcome:
    """Return the lowest optimum. If the most robust start finds the likelihood unbounded, that stands."""
    if outcomes[0].failure == "unbounded":
        return outcomes[0]
    return min(
        outcomes,
        key=lambda o: (o.failure not in (None, "runaway", "flat"), np.nan_to_num(o.value, nan=np.inf)),
    )


def _safe_start(problem: Problem, starts: list[Vector], sample: Rows | None) -> Point:
    """Return the first start, unless the rows that it was not made from show it to be a poor one."""
    point = problem.evaluate(starts[0], 1 if sample else 2)
    if point.finite and sample is None:
        return point
    if point.finite and sample is not None:
        expected = replace(problem, rows=sample).evaluate(starts[0]).value
        if point.value <= expected + 0.3 * abs(expected):
            return point
    if not point.finite:
        problem.rows.check()
    points = [point, *(problem.evaluate(start) for start in starts[1:2])]
    point = min(points, key=lambda point: point.value if point.finite else np.inf)
    if not point.finite or abs(point.value) > 1e6 * (1 + abs(expected)):
        point = problem.evaluate(tuned_start(problem, point.theta, 1.0))
    if not point.finite:
        raise ValueError(
            "no starting values were found at which the loss and its gradient are finite in every row: "
            "check that y lies where the formula is defined"
        )
    return point


def _run(
    problem: Problem, start: Vector | Point, joints: Joints, budget: Budget, sample: Rows | None = None
) -> Outcome:
    """Run the solver that suits the joints."""
    theta = start.theta if isinstance(start, Point) else start
    if joints.shape == "kink" and problem.frames[0].size:
        return solve_kinked(problem, theta, joints, budget)
    if joints.shape != "cusp":
        outcome = _run_newton(problem, start, budget, sample)
        return replace(outcome, failure="jump", drift=None) if joints.shape == "jump" else outcome
    width = 1e-9 * joints.unit + 1e-13 * np.abs(theta[problem.spans[0]]).sum()
    outcome = _run_newton(
        replace(problem, terms=bridge_cusps(problem.loss, width)), theta, budget, None, joints.unit
    )
    point = replace(
        problem, terms=lambda order, block, values: [problem.terms(0, block, values)[0]] + [0.0] * len(values)
    ).evaluate(outcome.theta)
    is_sharp = (
        abs(point.value - outcome.value) > 1e-8 * (abs(point.value) + problem.loss.model.likelihood) + 1e-300
    )
    return replace(
        outcome,
        value=point.value,
        failure=outcome.failure or ("cusp" if is_sharp and not problem.loss.model.convex else None),
    )


def _run_newton(
    problem: Problem,
    start: Vector | Point,
    budget: Budget,
    sample: Rows | None = None,
    eta_unit: float | None = None,
) -> Outcome:
    """Run Newton's method. With l1 and many columns, it sees only those that may leave zero."""
    if not problem.l1 or problem.frames[0].size <= 200:
        return Newton(problem, budget, sample, eta_unit).run(start)
    point = start if isinstance(start, Point) else problem.evaluate(start)
    rates, frame = problem.l1_rates, problem.frames[0]
    working = rates == 0
    outcome = None
    while True:
        pressure = np.where(working, 0.0, np.abs(point.gradient) - rates * (1 + 1e-9))
        if outcome is not None and (outcome.failure or not (pressure > 0).any()):
            return outcome
        working = (rates == 0) | (point.theta != 0) | (working if working.sum() < 200 else False)
        entering = np.argsort(-pressure)[: max(100, np.count_nonzero(point.theta))]
        working[entering[pressure[entering] > 0]] = True
        frames = (frame.only(np.flatnonzero(working[problem.penalized])), *problem.frames[1:])
        part = Newton(replace(problem, frames=frames), budget, None, eta_unit).run(point.theta[working])
        theta, drift = np.zeros((2, problem.size))
        theta[working], drift[working] = part.theta, 0.0 if part.drift is None else part.drift
        point, outcome = problem.evaluate(theta), replace(part, theta=theta, drift=drift)
