"""Standard errors for a curve: those of its family's linear model on the curve's tangent at the optimum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.curves.diagnosis import DIAGNOSED_ROWS
from derive.runtime.curves.factor import TangentFactor, factor_of
from derive.runtime.curves.problem import SQUARABLE, CurveProblem
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.data.rows import MappedRows, MemoryRows, Parts, Rows
from derive.runtime.fitting.solvers import LEAST_SQUARES, Solver, first_accepting
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.standardize import standardize
from derive.runtime.problem.variables import Line
from derive.runtime.solvers.least_squares import LeastSquares
from derive.runtime.solvers.outcome import Budget, Outcome
from derive.runtime.solvers.solution import PreparedProblem, Solution

_Solved: TypeAlias = tuple[Solver, PreparedProblem, Solution]


@dataclass(frozen=True, eq=False)
class BentProblem(Problem):
    """A problem on a curve's tangent, whose Hessian has the part that the curve's own bending adds."""

    bending: Any = None  # in eta's coordinates
    own_terms: Any = None  # those of the loss

    def hessian(self, theta: Vector) -> Matrix:
        """Return the exact Hessian of the loss. Other terms, such as products of scores, gain nothing."""
        hessian = super().hessian(theta)
        if self.terms is self.own_terms:
            hessian[self.spans[0], self.spans[0]] += self.bending
        return hessian


class TangentFit:
    """The family's fit with the curve as its offset, and its slopes in the user's terms as the design.

    After a failure there are no standard errors, so the design is left empty.
    """

    def __init__(
        self,
        problem: CurveProblem,
        solvers: Sequence[Solver],
        outcome: Outcome,
        limits: Budget,
        by_precision: bool = False,
    ) -> None:
        self.problem = problem
        self.theta = outcome.theta
        self.has_errors = not (outcome.failure or problem.joint.penalty.has_l1)
        self.by_users = _by_users_terms(problem, self.theta)[:, : None if self.has_errors else 0]
        factor = factor_of(outcome)
        budget = Budget(limits.tol, limits.max_iter)
        slopes = factor or problem.on_sample(DIAGNOSED_ROWS, lambda some: TangentFactor(some, self.theta))
        self.sizes = _divisors(slopes.slope_sizes @ np.abs(self.by_users))
        self.moves = self.by_users / self.sizes  # of theta, for each column of the design
        if problem.is_quadratic and factor is not None and problem.mean_parabola[0]:
            self.solver, prepared, self.solution = self._from_factor(factor, budget, by_precision)
        else:
            self.solver, prepared, self.solution = self._from_rows(solvers, outcome, budget)
        if by_precision and self.solver.precision is not None:
            self.solution = self.solver.precision(prepared, self.solution, budget)

    def _from_factor(self, factor: TangentFactor, budget: Budget, by_precision: bool) -> _Solved:
        """Take least squares from the descent, whose factor's few rows have the design's Gram matrix."""
        problem = self.problem
        curvature, floor = problem.mean_parabola
        design = factor.triangle @ self.moves * np.sqrt(len(self.moves) / curvature)
        basis = standardize(MemoryRows(Block((design,), {"y": factor.projected})), 0, intercept=False)
        # Where all rows have one loss of their residual, the classical errors need not read them.
        is_alike = problem.family.structure.location and not (by_precision or problem.family.loss.model.data)
        rows = self._mapped_rows() if is_alike else self._stored_rows()
        prepared = LeastSquares(problem.linearized(rows, Penalty(), basis), curvature, floor)
        found = Outcome(np.zeros(basis.size), factor.size**2 / 2)
        return LEAST_SQUARES, prepared, prepared.solve_by(lambda *_: found, "", found.theta, budget)

    def _from_rows(self, solvers: Sequence[Solver], outcome: Outcome, budget: Budget) -> _Solved:
        """Hand the tangent to the family's solver. The curve's optimum stands, whatever that finds."""
        problem = self.problem
        ridges = _ridges(problem) / self.sizes**2 if self.has_errors and problem.is_restricted else 0.0
        tangent = problem.linearized(self._stored_rows(), Penalty(l2=1.0, factor=ridges))
        solver, prepared = first_accepting(solvers, tangent)
        others = problem.family.coefficients(self.theta[problem.size :])[1:]
        start = [Line(0.0, np.zeros(len(self.sizes))), *others]
        if problem.is_quadratic:
            theta = prepared.problem.coordinates(start)
            return solver, prepared, prepared.solve_by(_staying, "", theta, budget)
        solution = prepared.solve(budget, start)
        standing = Outcome(solution.problem.coordinates(start), outcome.value)
        return solver, prepared, replace(solution, outcome=standing)

    def _mapped_rows(self) -> Rows:
        """Return the rows of the tangent, which each pass makes again."""
        problem = self.problem
        theta = self.theta
        moves = self.moves

        def change(block: Block) -> Block:
            eta, jacobian = problem.tangent(theta, block)
            return problem.on_tangent(block, eta, jacobian.T @ moves)

        return MappedRows(problem.joint.rows, change, len(self.sizes), OFFSET)

    def _stored_rows(self) -> Rows:
        """Return the same rows, made once if they can be held in memory."""
        problem = self.problem
        if not problem.is_in_memory:
            return self._mapped_rows()
        eta, slopes = np.empty(problem.rows.count), np.empty((len(self.sizes), problem.rows.count))

        def fill(block: Block) -> Parts:
            eta[block.span], jacobian = problem.tangent(self.theta, block)
            np.matmul(self.moves.T, jacobian, out=slopes[:, block.span])
            return ()

        problem.rows.reduce(fill)
        return problem.tangent_rows(eta, slopes.T)

    def covariance(self, request: CovarianceRequest, is_exact: bool) -> Covariance:
        """Return the covariance of the fit's names, by Gauss-Newton's Hessian unless `is_exact`."""
        tangent = self.solution.problem
        if isinstance(tangent.rows, MappedRows) and (is_exact or request.needs_sandwich):
            tangent = replace(tangent, rows=self._stored_rows())
        solution = replace(self.solution, problem=self._bent(tangent) if is_exact else tangent)
        found = self.solver.covariance(solution, request)
        if (matrix := found.matrix) is None:
            return found
        sizes = np.concatenate([self.sizes, np.ones(len(matrix) - len(self.sizes))])
        if found.correction is not None:  # its shifts are on the link scale
            shift = found.correction.shift / sizes
            place = 0
            for variable, span in self.problem.placed():
                if variable.design is None:
                    shift[place] *= self.by_users[span.start, place]
                place += len(variable.block.labels)
            found = replace(found, correction=replace(found.correction, shift=shift))
        return replace(found, matrix=matrix / sizes / sizes[:, None])

    def _bent(self, tangent: Problem) -> Problem:
        others = tangent.coefficients(self.solution.theta)[1:]
        theta = np.r_[
            self.theta[: self.problem.size],
            self.problem.family.coordinates([Line(0.0, np.empty(0)), *others]),
        ]
        basis = tangent.eta.basis
        moves = self.moves @ basis.on_columns(np.eye(basis.size))[1]
        bending = moves.T @ self.problem.bending(theta, self.problem.family.terms) @ moves
        tangent = tangent.with_eta_basis(replace(basis, gram=None))  # it would stand in for the Hessian
        return BentProblem(
            **{each.name: getattr(tangent, each.name) for each in fields(Problem)},
            bending=bending,
            own_terms=tangent.terms,
        )


def _divisors(sizes: Vector) -> Vector:
    """Return the size of each column whose square would leave the doubles, and 1 for any other."""
    return np.where((sizes > SQUARABLE) | ((sizes > 0) & (sizes < 1 / SQUARABLE)), sizes, 1.0)


def _by_users_terms(problem: CurveProblem, theta: Vector) -> Matrix:
    """Return the derivatives of the curve's coordinates by the estimates that a fit names."""
    named = problem.joint.named_spans[: len(problem.coefficients)]
    rates = np.zeros((problem.size, named[-1].stop if named else 0))
    for (variable, span), names in zip(problem.placed(), named, strict=True):
        if variable.design is None:
            rates[span, names] = 1 / LINKS[variable.parameter.link].slope(theta[span])
        else:
            units = np.eye(1 + len(variable.basis.spread))[not variable.block.has_intercept :]
            rates[span, names] = np.transpose([variable.basis.coordinates(u[0], u[1:]) for u in units])
    return rates


def _ridges(problem: CurveProblem) -> Vector:
    """Return the curvature of the penalty in each estimate of the curve."""
    ridges = []
    for block in (variable.block for variable in problem.coefficients):
        own = block.intercept_penalty.ridges if block.intercept_penalty else 0.0
        ridges += [own] * block.has_intercept + list(block.penalty.ridges * np.ones(len(block.columns)))
    return np.array(ridges)


def _staying(problem: Problem, theta: Vector, budget: Budget) -> Outcome:
    return Outcome(theta, problem.evaluate(theta).value)
