"""The course of an iterative fit: several starts followed on a sample, then the best on all the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows, Rows, has_codes
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.undefined_rows import no_start_error
from derive.runtime.solvers.diagnosis import diagnosed
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.smooth import SmoothMethod
from derive.runtime.solvers.solution import Minimizer, Solution

# A sample that also supplies Hessians has a twentieth of the rows, within bounds, and many for each column.
HESSIAN_SAMPLE_DIVISOR, HESSIAN_SAMPLE_ROWS, HESSIAN_ROWS_PER_COLUMN = 20, (10_000, 100_000), 150
# One that is gathered from other machines is smaller, and bounded in cells.
GATHERED_ROWS, GATHERED_ROWS_PER_COLUMN, GATHERED_CELLS = 2000, 30, 10**7
# By how much the loss of all rows may exceed that of the sample, relatively, for a start to stand, and for it
# to need no new search.
SOUND_START, HOPELESS_START = 0.3, 1e6


class Starts(NamedTuple):
    """Where to begin on all the rows, and by what method, as a sample has shown."""

    points: list[Vector]  # the best first; the last is where the way to it began
    method: SmoothMethod = SmoothMethod()
    history: Sequence[float] = ()  # of any iterations that were made on all the rows
    optima: int = 1  # these two are as in `Outcome`
    warnings: tuple[str, ...] = ()


# find(problem, limits, given, sample) -> the starts. `given` is the caller's own.
StartSource: TypeAlias = Callable[[Problem, Budget, Vector | None, MemoryRows], Starts]
# repair(problem, theta) -> a point to begin at, where the loss of all the rows is infinite or vast at theta
StartRepair: TypeAlias = Callable[[Problem, Vector], Vector]


@dataclass(frozen=True, eq=False)
class IterativeProblem:
    """A standardized problem, to be solved by a local method."""

    problem: Problem
    sample: MemoryRows | None  # where the rows are many and in memory, and no sparse matrix
    find_starts: StartSource
    repair: StartRepair

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        """Minimize from a start, or from the best of several."""
        problem = self.problem
        rows = self.problem.rows
        given = None if start is None else problem.coordinates(start)
        work = partial(self.find_starts, problem, Budget(budget.tol, budget.max_iter), given)
        if isinstance(rows, MemoryRows):
            starts = work(self.sample or rows)
        else:
            width = _total_width(problem)
            size = max(GATHERED_ROWS, min(GATHERED_ROWS_PER_COLUMN * width, GATHERED_CELLS // width))
            starts = rows.on_sample(size, work)
        for value in starts.history:
            budget.record(value)
        smooth = starts.method.differentiable(problem, starts.points[0])
        point = _safe_start(smooth, starts.points, self.sample, self.repair)
        solution = starts.method.solve(problem, point, budget, self.sample)
        outcome = diagnosed(solution.problem, solution.outcome, starts.points[-1])
        outcome = replace(outcome, optima=starts.optima, warnings=outcome.warnings + starts.warnings)
        return replace(solution, outcome=outcome)

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        """Minimize by another method."""
        outcome = minimize(self.problem, theta, budget)
        return Solution(self.problem, diagnosed(self.problem, outcome, theta), name)


def prepare_iterative(problem: Problem, find_starts: StartSource, repair: StartRepair) -> IterativeProblem:
    """Draw the sample, and standardize the problem."""
    rows = problem.rows
    sample = None
    if isinstance(rows, MemoryRows) and (has_codes(rows) or not rows.sparse):
        fewest, most = HESSIAN_SAMPLE_ROWS
        size = max(min(rows.count // HESSIAN_SAMPLE_DIVISOR, most), fewest)
        drawn = rows.sample(max(size, HESSIAN_ROWS_PER_COLUMN * _total_width(problem)))
        sample = None if drawn is rows else drawn
    problem = problem.standardized(sample or rows)
    if sample and any(len(variable.basis.dropped) for variable in problem.variables):
        problem = problem.standardized(rows)  # only all the rows can show that a column is collinear
    return IterativeProblem(problem, sample, find_starts, repair)


def _total_width(problem: Problem) -> int:
    return sum(problem.rows.widths) + len(problem.variables)


def _safe_start(problem: Problem, starts: list[Vector], sample: Rows | None, repair: StartRepair) -> Point:
    """Return the first start, unless the rows that it was not made from show it to be a poor one."""
    point = problem.evaluate(starts[0], 1 if sample or problem.size > WIDE else 2)
    expected = replace(problem, rows=sample).evaluate(starts[0]).value if sample else point.value
    if point.finite and point.value <= expected + SOUND_START * abs(expected):
        return point
    if not point.finite:
        problem.rows.check()
    points = [point, *map(problem.evaluate, starts[1:])]
    point = min(points, key=lambda point: point.value if point.finite else np.inf)
    if not point.finite or point.value > HOPELESS_START * (1 + abs(expected)):
        point = problem.evaluate(repair(problem, point.theta))
    if not point.finite:
        raise no_start_error(problem, point.theta)
    return point
