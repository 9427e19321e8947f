"""The path of any model: its own solver, started each time from the solution before."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from derive.paths.arguments import Setup
from derive.paths.tracing import Strength, Tick, Traced, least_holding_l1
from derive.runtime.arrays import Vector
from derive.runtime.curves.fit import CurveSolution
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.fit import PreparedFit
from derive.runtime.fitting.reporting import named_estimates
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
    if isinstance(solution, CurveSolution) and (curve := solution.solver.problem).family.is_quadratic:
        return curve.at_curve(partial(square_terms, curve.family.loss)), solution.theta[: curve.size]
    return problem, solution.theta


def _named_gradient(problem: Problem, theta: Vector) -> dict[str, float]:
    """Return the objective's slope in each estimate of a block under l1, whose columns are not mixed."""
    gradient = problem.evaluate(theta).gradient
    slopes: dict[str, float] = {}
    for block, span in zip(problem.blocks, problem.block_spans, strict=True):
        basis = block.basis
        labels = np.array(block.labels, dtype=object)
        free = [*labels[: basis.first_coef], *basis.of_kept(labels[block.has_intercept :])]
        slopes |= dict(zip(free, gradient[span] * np.r_[[1.0][: basis.first_coef], basis.scale], strict=True))
    return slopes


def _mean_loss(prepared: PreparedFit, solution: Solution, rows: MemoryRows) -> float:
    """Return the mean over other rows of what the fit minimized, without the penalty."""
    problem, theta = _minimized(solution)
    loss = solution.of_family()[0].loss
    mean = replace(problem, rows=rows).without_penalty().evaluate(theta).value
    if problem is not solution.problem and (parabolas := loss.model.structure.least_squares):
        floors = rows.reduce(lambda block: (block.total(parabolas(block.y, *loss.others(block))[2]),))
        mean += floors[0] / rows.total
    else:
        mean += mean_constant(replace(problem, rows=rows))
    return np.inf if np.isnan(mean) else float(mean)  # a row lies outside the fitted model's domain


def _bisected(zeroes: Callable[[float], bool], guess: float) -> float:
    """Return the least l1 that zeroes. A gradient only guesses it at a kink, or among several optima."""
    is_above = zeroes(guess)
    for _ in range(_MOST_WIDENINGS):
        last = guess
        guess = guess / _BRACKET_RATIO if is_above else guess * _BRACKET_RATIO
        if zeroes(guess) != is_above:
            break
    else:
        return 0.0 if is_above else guess
    low, high = sorted((last, guess))
    while high > low * (1 + _BRACKET_TOLERANCE):
        middle = float(np.sqrt(low * high))
        low, high = (low, middle) if zeroes(middle) else (middle, high)
    return high


def solve_from(prepared: PreparedFit, start: Lines | None) -> tuple[Solution, Budget]:
    """Solve from a start if it suits, and afresh if that fails."""
    if start is not None and len(start) == len(prepared.prepared.problem.blocks):
        solution, budget = prepared.solve(start)
        if not solution.outcome.failure:
            return solution, budget
    return prepared.solve()


@dataclass(frozen=True, eq=False)
class WarmStarts:
    """A `Tracer` for any model. `folds` has the fold of each row in use."""

    setup: Setup
    folds: Any

    def _run(
        self, rows: MemoryRows, strengths: Sequence[Strength]
    ) -> Iterator[tuple[PreparedFit, Solution, Budget]]:
        start = None
        for l1, l2 in strengths:
            prepared = self.setup.prepare(rows, l1, l2)  # a basis depends on the ridge
            solution, budget = solve_from(prepared, start)
            start = None if solution.outcome.failure else solution.coefficients()
            yield prepared, solution, budget

    def zeroing_l1(self, l2: float) -> float:
        setup = self.setup
        null = solve_from(setup.prepare(setup.rows, 1.0, l2, bounds=setup.null_bounds()), None)[0]
        problem, theta = _minimized(null)
        slopes = _named_gradient(problem, theta)
        least = least_holding_l1(setup.selecting, np.array([slopes.get(name, 0.0) for name in setup.names]))
        zeroes = partial(self._zeroes, null, l2)
        if problem.structure.kinked or (least and not zeroes(least)):
            return _bisected(zeroes, least or 1.0)
        return least

    def _zeroes(self, null: Solution, l2: float, l1: float) -> bool:
        """Tell whether a fit from the solver's own starts has the null fit's penalized coefficients."""
        setup = self.setup
        found = solve_from(setup.prepare(setup.rows, l1, l2), None)[0]
        first, second = (named_estimates(each.problem, each.coefficients()) for each in (null, found))
        return bool((first == second)[setup.selecting.factor > 0].all())

    def held_out(self, fold: int, strengths: Sequence[Strength], tick: Tick) -> tuple[list[float], int]:
        rows = self.setup.rows
        is_held = self.folds == fold
        training, held = (
            MemoryRows(rows.take(np.flatnonzero(own)), rows.labels) for own in (~is_held, is_held)
        )
        losses = []
        failures = 0
        for prepared, solution, _ in self._run(training, strengths):
            losses.append(_mean_loss(prepared, solution, held))
            if solution.outcome.failure:
                failures += 1
            tick()
        return losses, failures

    def whole(self, strengths: Sequence[Strength], best: int | None, tick: Tick) -> Traced:
        traced = Traced([], [], [], None, [])
        for place, (prepared, solution, budget) in enumerate(self._run(self.setup.rows, strengths)):
            request = prepared.request if place == best else replace(prepared.request, cov=None)
            fit, warnings = replace(prepared, request=request).report(solution, budget)
            traced.lines.append((fit.intercept, fit.coef))
            estimates = fit.estimates if self.setup.others else {}
            traced.others.append([estimates[name] for name in self.setup.others])
            traced.converged.append(fit.converged)
            if place == best:
                traced = traced._replace(best=fit, warnings=warnings)
            tick()
        return traced
