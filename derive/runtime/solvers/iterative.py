"""The course of an iterative fit: several starts followed on a sample, then the best on all the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows, Rows
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.undefined_rows import no_start_error
from derive.runtime.solvers.diagnosis import diagnosed
from derive.runtime.solvers.multistart import Multistart, may_have_several_optima
from derive.runtime.solvers.outcome import Budget, Optima
from derive.runtime.solvers.smooth import SmoothMethod
from derive.runtime.solvers.solution import Minimizer, Solution
from derive.runtime.solvers.start_search import tuned_start
from derive.runtime.solvers.starts import starting_points

# A sample that also supplies Hessians has a twentieth of the rows, within bounds, and many for each column.
HESSIAN_SAMPLE_DIVISOR, HESSIAN_SAMPLE_ROWS, HESSIAN_ROWS_PER_COLUMN = 20, (10_000, 100_000), 150
# One that is gathered from other machines is smaller, and bounded in cells.
GATHERED_ROWS, GATHERED_ROWS_PER_COLUMN, GATHERED_CELLS = 2000, 30, 10**7
# By how much the loss of all rows may exceed that of the sample, relatively, for a start to stand, and for it
# to need no new search.
SOUND_START, HOPELESS_START = 0.3, 1e6

# choose(problem, sample, theta) -> the method for a problem, as its sample shows it to be around theta
MethodChoice: TypeAlias = Callable[[Problem, MemoryRows, Vector], SmoothMethod]


class Opening(NamedTuple):
    """What the sample has shown."""

    starts: list[Vector]  # the best first; the last is where the way to it began
    method: SmoothMethod
    history: list[float]  # of any iterations that were made on all the rows
    optima: Optima = Optima()


# open(problem, limits, given, sample) -> where to begin on all the rows. `given` is the caller's own start.
StartSource: TypeAlias = Callable[[Problem, Budget, Vector | None, MemoryRows], Opening]


def always_smooth(problem: Problem, sample: MemoryRows, theta: Vector) -> SmoothMethod:
    return SmoothMethod()


@dataclass(frozen=True, eq=False)
class IterativeProblem:
    """A standardized problem, to be solved by a local method."""

    problem: Problem
    sample: MemoryRows | None  # where the rows are many, dense and in memory
    opening: StartSource

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        """Minimize from a start, or from the best of several."""
        problem, rows = self.problem, self.problem.rows
        given = None if start is None else problem.coordinates(start)
        work = partial(self.opening, problem, Budget(budget.tol, budget.max_iter), given)
        if isinstance(rows, MemoryRows):
            starts, method, history, optima = work(self.sample or rows)
        else:
            width = _total_width(problem)
            size = max(GATHERED_ROWS, min(GATHERED_ROWS_PER_COLUMN * width, GATHERED_CELLS // width))
            starts, method, history, optima = rows.on_sample(size, work)
        for value in history:
            budget.record(value)
        point = _safe_start(method.differentiable(problem, starts[0]), starts, self.sample)
        solution = method.solve(problem, point, budget, self.sample)
        outcome = diagnosed(solution.problem, solution.outcome, starts[-1])
        return replace(solution, outcome=replace(outcome, optima=optima))

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        """Minimize by another method."""
        outcome = minimize(self.problem, theta, budget)
        return Solution(self.problem, diagnosed(self.problem, outcome, theta), name)


def prepare_iterative(problem: Problem, opening: StartSource) -> IterativeProblem:
    """Draw the sample, and standardize the problem."""
    rows, sample = problem.rows, None
    if isinstance(rows, MemoryRows) and not rows.sparse:
        fewest, most = HESSIAN_SAMPLE_ROWS
        size = max(min(rows.count // HESSIAN_SAMPLE_DIVISOR, most), fewest)
        drawn = rows.sample(max(size, HESSIAN_ROWS_PER_COLUMN * _total_width(problem)))
        sample = None if drawn is rows else drawn
    problem = problem.standardized(sample or rows)
    if sample and any(len(variable.basis.dropped) for variable in problem.variables):
        problem = problem.standardized(rows)  # only all the rows can show that a column is collinear
    return IterativeProblem(problem, sample, opening)


def _total_width(problem: Problem) -> int:
    return sum(problem.rows.widths) + len(problem.variables)


def open_by_search(
    problem: Problem,
    limits: Budget,
    given: Vector | None,
    sample: MemoryRows,
    choose: MethodChoice = always_smooth,
) -> Opening:
    """Find starts on a sample, and follow each far enough to tell which is the best.

    A `start` of the user's is one more of them; or, if it names every estimate, takes their place.
    """
    small, is_whole = replace(problem, rows=sample), sample.count == problem.rows.count
    if given is None and problem.has_whole_start:
        given = problem.at_given_start(np.zeros(problem.size))
    starts = starting_points(small) if given is None else [given]
    if given is None and (hinted := problem.at_given_start(starts[0])) is not starts[0]:
        starts = [hinted, *starts] if small.evaluate(hinted).finite else starts
    method = choose(problem, sample, starts[0])
    is_searched = given is None and may_have_several_optima(problem)
    if (
        len(starts) == 1
        and not is_searched
        and (is_whole or given is not None or not method.gains_from_sample)
    ):
        return Opening(starts, method, [])

    search = Multistart(small, method, limits, is_whole)
    best = search.search(starts)
    if is_whole and best.outcome.failure:
        return Opening([best.start], method, [])  # the way there is needed to tell the cause
    history = best.history if is_whole else []
    return Opening([best.outcome.theta, best.start], method, history, search.optima(best))


def _safe_start(problem: Problem, starts: list[Vector], sample: Rows | None) -> Point:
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
        point = problem.evaluate(tuned_start(problem, point.theta, 1.0))
    if not point.finite:
        raise no_start_error(problem, point.theta)
    return point
