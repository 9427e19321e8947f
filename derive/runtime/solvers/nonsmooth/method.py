"""The local method for a loss that may have kinks or cusps, chosen by what its breakpoints turn out to be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows, Rows
from derive.runtime.problem.objective import Point, Problem, can_factor
from derive.runtime.solvers.iterative import IterativeProblem, prepare_iterative
from derive.runtime.solvers.multistart import MethodChoice, searched_starts
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.nonsmooth.breakpoints import Breakpoints, Sharpness, examine_breakpoints
from derive.runtime.solvers.nonsmooth.piecewise import SequentialHinges
from derive.runtime.solvers.nonsmooth.smoothing import smoothed, solve_cusped
from derive.runtime.solvers.outcome import Budget, Outcome
from derive.runtime.solvers.smooth import SmoothMethod, newton_name
from derive.runtime.solvers.solution import Solution
from derive.runtime.solvers.start_search import tuned_start


@dataclass(frozen=True, eq=False)
class NonsmoothSolution(Solution):
    """The solution for a loss that is not smooth at its breakpoints."""

    breakpoints: Breakpoints


class NonsmoothMethod(SmoothMethod):
    """An interior-point method for kinks, and Newton's method for cusps and concave kinks."""

    def __init__(self, breakpoints: Breakpoints) -> None:
        self.breakpoints = breakpoints
        self.is_kinked = breakpoints.sharpness is Sharpness.KINK
        self.gains_from_sample = not self.is_kinked  # the interior-point method draws its own

    def differentiable(self, problem: Problem, theta: Vector) -> Problem:
        """Return the problem with its breakpoints rounded off."""
        return smoothed(problem, theta, self.breakpoints.unit)

    def minimize(self, problem: Problem, theta: Vector, budget: Budget) -> Outcome:
        """Find the optimum that a start leads to."""
        if self.is_kinked and problem.eta.basis.size:
            return SequentialHinges(problem, self.breakpoints, budget).run(theta)
        if self.breakpoints.sharpness is Sharpness.CUSP:
            return solve_cusped(problem, theta, self.breakpoints.unit, budget)
        return solve_smooth(problem, theta, budget)  # no optimum lies on a concave kink

    def solve(self, problem: Problem, start: Point, budget: Budget, sample: Rows | None) -> Solution:
        """Find the optimum of all the rows, from the best start."""
        outcome = self.minimize(problem, start.theta, budget)
        name = "interior point" if self.is_kinked else newton_name(problem)
        return NonsmoothSolution(problem, outcome, name, self.breakpoints)


def method_by_breakpoints(problem: Problem, sample: MemoryRows, theta: Vector) -> SmoothMethod:
    """Return the method for what the loss does at its breakpoints in eta, as a sample shows it."""
    breakpoints = examine_breakpoints(replace(problem, rows=sample), theta)
    rows = problem.rows
    if breakpoints is None:
        return SmoothMethod()
    method = NonsmoothMethod(breakpoints)
    refusal = f"the kinked loss of {problem.loss.model.name!r} is not supported"
    if method.is_kinked and not isinstance(rows, MemoryRows):
        raise ValueError(f"{refusal} on distributed data")
    if method.is_kinked and not can_factor(rows, rows.widths[0]):
        raise ValueError(f"{refusal} with as many as {rows.widths[0]} columns")
    return method


def prepare_nonsmooth(problem: Problem) -> IterativeProblem | None:
    """Standardize the problem, or return None if its loss is known to be smooth."""
    if not (problem.structure.kinked or problem.structure.cusped):
        return None
    return prepare_by_breakpoints(problem, method_by_breakpoints)


def prepare_by_breakpoints(problem: Problem, choose: MethodChoice) -> IterativeProblem:
    """Standardize a problem whose method is chosen by its breakpoints."""
    prepared = prepare_iterative(problem, partial(searched_starts, choose=choose), tuned_start)
    problem = prepared.problem
    basis = prepared.problem.eta.basis
    if problem.rows.sparse and (problem.structure.kinked or problem.loss.model.outputs):
        # standardized rows are formed, and must stay sparse
        problem = problem.with_eta_basis(replace(basis, centre=np.zeros_like(basis.centre), gram=None))
    return replace(prepared, problem=problem)
