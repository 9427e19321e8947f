"""A curve's solvers: the search and the local methods, joined to the solvers of the curve's family."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.covariance.joint import joint_covariance
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.curves.inference import TangentFit
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.curves.solver import CurveSolver
from derive.runtime.curves.starts import CurveStarts
from derive.runtime.curves.warning_signs import curve_warnings
from derive.runtime.data.blocks import Block
from derive.runtime.fitting.solvers import Solver
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.solvers.outcome import Budget, Outcome
from derive.runtime.solvers.solution import Minimizer, PreparedProblem, Solution


@dataclass(frozen=True, eq=False)
class CurveSolution(Solution):
    """A curve at the end of its descent. Under least squares, its value is that of J."""

    solver: CurveSolver
    limits: Budget
    tangent: TangentFit | None = None  # where it has been made already

    def mean_loss(self) -> float:
        return super().mean_loss() if self.tangent is None else self.tangent.solution.mean_loss()

    def predicted(self) -> Callable[[Block], Values]:
        return partial(self.solver.problem.values, self.theta)

    def of_family(self) -> tuple[Problem, Vector]:
        problem = self.solver.problem
        return problem.holding_curve(self.theta), self.theta[problem.size :]

    def cause(self) -> str | None:
        solver = self.solver
        value = self.outcome.value
        limits = self.limits.inner()
        return solver.problem.inspect(lambda problem: solver.on(problem).distant_origin(value, limits))

    def warnings(self) -> list[str]:
        return self.solver.problem.inspect(partial(curve_warnings, outcome=self.outcome))


@dataclass(frozen=True, eq=False)
class PreparedCurve:
    """A curve's problem, standardized, with the source of its starts."""

    solver: CurveSolver

    @property
    def problem(self) -> Problem:
        return self.solver.problem.joint

    def solve(self, budget: Budget, start: Lines | None = None) -> Solution:
        solver = self.solver
        problem = self.solver.problem
        if problem.is_quadratic:
            budget.constant = problem.mean_parabola[1] + self.problem.penalty.constant
        if start is None:
            return self.completed(solver.solve(budget), budget)
        return self.completed(solver.follow(self.problem.coordinates(start), budget), budget)

    def solve_by(self, minimize: Minimizer, name: str, theta: Vector, budget: Budget) -> Solution:
        return replace(self.completed(minimize(self.problem, theta, budget), budget), method=name)

    def completed(self, outcome: Outcome, budget: Budget, by_precision: bool = False) -> CurveSolution:
        """Return the solution at an outcome. Under least squares, the family's solver finds the rest."""
        solver = self.solver
        problem = self.solver.problem
        tangent = None
        if problem.is_quadratic and np.isfinite(outcome.value):
            tangent = TangentFit(problem, solver.solvers, outcome, budget, by_precision)
            others = tangent.solution.theta[tangent.solution.problem.others]
            outcome = replace(outcome, theta=np.append(outcome.theta[: problem.size], others))
        return CurveSolution(self.problem, outcome, solver.method, solver, budget, tangent)


def _prepare_curve(solvers: Sequence[Solver], is_quadratic: bool, joint: Problem) -> PreparedCurve | None:
    problem = CurveProblem(joint)
    if problem.is_quadratic != is_quadratic:
        return None
    problem = problem.standardized()
    if joint.rows.count < problem.size:
        raise ValueError(
            f"the curve has {problem.size} coefficients to estimate, but only {joint.rows.count} rows"
        )
    solver = CurveSolver(problem, solvers, CurveStarts(problem, problem.given_start()))
    if solver.is_nonsmooth and not problem.is_in_memory:
        raise ValueError("a loss with a kink is not supported for rows that are not in memory")
    return PreparedCurve(solver)


def _curve_covariance(solution: Solution, wanted: CovarianceRequest) -> Covariance:
    """Least squares, like R's nls, and a kinked loss leave out the curve's bending; others are exact."""
    assert isinstance(solution, CurveSolution)
    solver = solution.solver
    if solver.problem.shared:  # no linear model of the family stands for it
        return joint_covariance(solution, wanted)
    tangent = solution.tangent or TangentFit(
        solver.problem, solver.solvers, solution.outcome, solution.limits
    )
    is_exact = wanted.kind == "observed" if solver.problem.is_quadratic else not solver.is_nonsmooth
    return tangent.covariance(wanted, is_exact)


def _by_precision(prepared: PreparedProblem, solution: Solution, budget: Budget) -> Solution:
    assert isinstance(prepared, PreparedCurve)
    return prepared.completed(solution.outcome, budget, by_precision=True)


def _with_starts_of(prepared: PreparedProblem, earlier: PreparedProblem) -> PreparedProblem:
    assert isinstance(prepared, PreparedCurve) and isinstance(earlier, PreparedCurve)
    return PreparedCurve(replace(prepared.solver, starts=earlier.solver.starts))


def curve_solvers(*family: Solver) -> list[Solver]:
    """Return a curve's two solvers, for least squares and for the rest, given those of its family."""
    return [
        Solver(
            partial(_prepare_curve, family, True), _curve_covariance, _by_precision, reuse=_with_starts_of
        ),
        Solver(partial(_prepare_curve, family, False), _curve_covariance, reuse=_with_starts_of),
    ]
