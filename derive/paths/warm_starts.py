"""The path of any model: its own solver, started each time from the solution before."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from derive.paths.arguments import Setup
from derive.paths.tracing import Strength, Tick, Traced, least_holding_l1, null_bounds
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.fit import PreparedFit
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.problem.undefined_rows import mean_constant
from derive.runtime.solvers.least_squares import LeastSquaresSolution, square_terms
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.solution import Solution

_BRACKET_RATIO, _MOST_WIDENINGS = 4.0, 20  # of the search for the zeroing l1
_BRACKET_TOLERANCE = 1e-4  # relative; each halving costs a fit


def _minimized(solution: Solution) -> tuple[Problem, Any]:
    """Return the problem to which the solver added the penalty, and the solution in it."""
    problem = solution.problem
    if isinstance(solution, LeastSquaresSolution):
        return problem.of_eta_alone(partial(square_terms, problem.loss)), solution.theta[problem.spans[0]]
    return problem, solution.theta


def _mean_loss(prepared: PreparedFit, solution: Solution, rows: MemoryRows) -> float:
    """Return the mean over other rows of what the fit minimized, without the penalty."""
    (problem, theta), loss = _minimized(solution), solution.problem.loss
    mean = replace(problem, rows=rows).without_penalty().evaluate(theta).value
    if (parabolas := problem.structure.least_squares) and isinstance(solution, LeastSquaresSolution):
        floors = rows.reduce(lambda block: (block.total(parabolas(block.y, *loss.others(block))[2]),))
        mean += floors[0] / rows.total
    else:
        mean += mean_constant(replace(problem, rows=rows))
    return np.inf if np.isnan(mean) else float(mean)  # a row lies outside the fitted model's domain


def _bisected(zeroes: Callable[[float], bool], guess: float) -> float:
    """Return the least l1 that zeroes. A gradient only guesses it at a kink, or among several optima."""
    is_above = zeroes(guess)
    for _ in range(_MOST_WIDENINGS):
        last, guess = guess, guess / _BRACKET_RATIO if is_above else guess * _BRACKET_RATIO
        if zeroes(guess) != is_above:
            break
    else:
        return 0.0 if is_above else guess
    low, high = sorted((last, guess))
    while high > low * (1 + _BRACKET_TOLERANCE):
        middle = float(np.sqrt(low * high))
        low, high = (low, middle) if zeroes(middle) else (middle, high)
    return high


@dataclass(frozen=True, eq=False)
class WarmStarts:
    """A `Tracer` for any model. `folds` has the fold of each row in use."""

    setup: Setup
    folds: Any

    def _solve(self, prepared: PreparedFit, start: Lines | None) -> tuple[Solution, Budget]:
        """Solve from a start if it suits, and afresh if that fails."""
        if start is not None and len(start) == len(prepared.prepared.problem.blocks):
            solution, budget = prepared.solve(start)
            if not solution.outcome.failure:
                return solution, budget
        return prepared.solve()

    def _run(
        self, rows: MemoryRows, strengths: Sequence[Strength]
    ) -> Iterator[tuple[PreparedFit, Solution, Budget]]:
        start = None
        for l1, l2 in strengths:
            prepared = self.setup.prepare(rows, l1, l2)  # a basis depends on the ridge
            solution, budget = self._solve(prepared, start)
            start = None if solution.outcome.failure else solution.coefficients()
            yield prepared, solution, budget

    def zeroing_l1(self, l2: float) -> float:
        setup, penalty = self.setup, self.setup.penalty
        null = self._solve(setup.prepare(setup.rows, 1.0, l2, bounds=null_bounds(penalty)), None)[0]
        problem, theta = _minimized(null)
        gradient, least = problem.evaluate(theta).gradient, 0.0
        for variable, span in problem.placed():
            if variable.design == 0:
                by_coefficient = gradient[span][variable.basis.first_coef :] * variable.basis.scale
                least = max(least, least_holding_l1(penalty, by_coefficient))
        zeroes = partial(self._zeroes, null, l2)
        if problem.structure.kinked or (least and not zeroes(least)):
            return _bisected(zeroes, least or 1.0)
        return least

    def _zeroes(self, null: Solution, l2: float, l1: float) -> bool:
        """Tell whether a fit from the solver's own starts has the null fit's penalized coefficients."""
        setup = self.setup
        is_penalized = setup.penalty.factor * np.ones(setup.rows.widths[0]) > 0
        found = self._solve(setup.prepare(setup.rows, l1, l2), None)[0]
        lines = zip(null.problem.variables, null.coefficients(), found.coefficients(), strict=False)
        return all((a == b)[is_penalized].all() for v, (_, a), (_, b) in lines if v.design == 0)

    def held_out(self, fold: int, strengths: Sequence[Strength], tick: Tick) -> tuple[list[float], int]:
        rows, is_held = self.setup.rows, self.folds == fold
        training, held = (
            MemoryRows(rows.take(np.flatnonzero(own)), rows.labels) for own in (~is_held, is_held)
        )
        losses, failures = [], 0
        for prepared, solution, _ in self._run(training, strengths):
            losses.append(_mean_loss(prepared, solution, held))
            if solution.outcome.failure:
                failures += 1
            tick()
        return losses, failures

    def whole(self, strengths: Sequence[Strength], best: int | None, tick: Tick) -> Traced:
        traced = Traced([], [], None, [])
        for place, (prepared, solution, budget) in enumerate(self._run(self.setup.rows, strengths)):
            request = prepared.request if place == best else replace(prepared.request, cov=None)
            fit, alerts = replace(prepared, request=request).report(solution, budget)
            traced.lines.append((fit.intercept, fit.coef))
            traced.converged.append(fit.converged)
            if place == best:
                traced = traced._replace(best=fit, alerts=alerts)
            tick()
        return traced
