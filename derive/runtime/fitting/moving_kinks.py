"""The solver for a kinked loss whose kinks move with some parameters, as they do under a map of y."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.fitting.solvers import Solver
from derive.runtime.numerics.direct_search import INFEASIBLE_COST, direct_search
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.solvers.nonsmooth.method import NonsmoothMethod, NonsmoothSolution
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.solvers.solution import Minimizer, PreparedProblem, Solution


@dataclass(frozen=True, eq=False)
class ProfiledKinks:
    """A problem that is solved exactly for each value of the parameters that move its kinks."""

    inner: PreparedProblem
    moving: Collection[str]

    @property
    def problem(self) -> Problem:
        """The problem, in the solver's coordinates."""
        return self.inner.problem

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        """Minimize as usual, and where a moving kink stops that, go on by a direct search of the profile."""
        found = self.inner.solve(budget, start)
        if found.outcome.failure is not Failure.MOVING_KINK or not isinstance(found, NonsmoothSolution):
            return found
        problem = found.problem
        method = NonsmoothMethod(found.breakpoints)
        theta = found.theta
        is_moving = np.zeros(problem.size, bool)
        for variable, span in problem.placed():
            is_moving[span] = variable.parameter.name in self.moving
        best = found.outcome

        def profile(move: Vector) -> float:
            nonlocal best
            at = best.theta.copy()
            at[is_moving] = theta[is_moving] + move
            held = (v.held_at(at[span]) if is_moving[span].any() else v for v, span in problem.placed())
            rest = replace(problem, variables=tuple(held))
            if not rest.evaluate(at[~is_moving]).finite:
                return INFEASIBLE_COST
            at[~is_moving] = method.minimize(rest, at[~is_moving], budget.inner()).theta
            value = problem.evaluate(at).value
            best = Outcome(at, value) if value <= best.value else best
            return value if np.isfinite(value) else INFEASIBLE_COST

        search = direct_search(profile, int(is_moving.sum()), np.zeros(1))
        budget.record(best.value)
        return replace(found, outcome=replace(best, failure=Failure.DIVERGENT if search.divergent else None))

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        """Minimize by another method."""
        return self.inner.solve_by(minimize, name, theta, budget)


def _prepare_profile(solver: Solver, moving: Collection[str], problem: Problem) -> PreparedProblem | None:
    inner = solver.prepare(problem)
    is_moved = any(variable.parameter.name in moving for variable in problem.variables)
    return ProfiledKinks(inner, moving) if inner and is_moved else inner


def following_kinks(solver: Solver, moving: Collection[str]) -> Solver:
    """Return a solver of kinked losses that can also estimate these parameters, which move the kinks."""
    return replace(solver, prepare=partial(_prepare_profile, solver, moving))
