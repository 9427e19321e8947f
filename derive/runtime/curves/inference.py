"""Standard errors for a curve: those of its family's linear model on the curve's tangent at the optimum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.curves.problem import SQUARABLE, CurveProblem
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.data.rows import MappedRows, Parts, Rows
from derive.runtime.fitting.solvers import Solver, first_accepting
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.variables import Line
from derive.runtime.solvers.outcome import Budget, Outcome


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
        self.problem, self.theta = problem, outcome.theta
        has_errors = not (outcome.failure or problem.joint.penalty.has_l1)
        self.by_users = _by_users_terms(problem, self.theta)[:, : None if has_errors else 0]
        rows, self.sizes = self._stored_rows() if problem.is_in_memory else self._mapped_rows()
        ridges = _ridges(problem) / self.sizes**2 if has_errors and problem.is_restricted else 0.0
        tangent = problem.linearized(rows, Penalty(l2=1.0, factor=ridges))
        self.solver, prepared = first_accepting(solvers, tangent)
        others = problem.family.coefficients(self.theta[problem.size :])[1:]
        start, budget = [Line(0.0, np.zeros(rows.widths[0])), *others], Budget(limits.tol, limits.max_iter)
        if problem.family.is_quadratic and problem.is_restricted:  # a step on the tangent would undo that
            self.solution = prepared.solve_by(_staying, "", prepared.problem.coordinates(start), budget)
        else:
            self.solution = prepared.solve(budget, start)
        if by_precision and self.solver.precision is not None:
            self.solution = self.solver.precision(prepared, self.solution, budget)
        if not problem.family.is_quadratic:  # the optimum stands, though the tangent may have others as good
            theta = self.solution.problem.coordinates(start)
            self.solution = replace(self.solution, outcome=Outcome(theta, outcome.value))

    def _stored_rows(self) -> tuple[Rows, Vector]:
        """Return the rows of the tangent, and what each column of their design was divided by."""
        problem, count = self.problem, self.problem.rows.count
        eta, slopes = np.empty(count), np.empty((self.by_users.shape[1], count))
        is_diagonal = len(slopes) > 0 and all(variable.design is None for variable in problem.coefficients)

        def fill(block: Block) -> Parts:
            eta[block.span], jacobian = problem.tangent(self.theta, block)
            own = slopes[:, block.span]
            if is_diagonal:
                np.multiply(jacobian, self.by_users.diagonal()[:, None], out=own)
            else:
                np.matmul(self.by_users.T, jacobian, out=own)
            return ([np.maximum(own.max(axis=1), -own.min(axis=1))],)

        sizes = _divisors(np.max(problem.rows.reduce(fill)[0], axis=0))
        if (sizes != 1).any():
            slopes /= sizes[:, None]
        return problem.tangent_rows(eta, slopes.T), sizes

    def _mapped_rows(self) -> tuple[Rows, Vector]:
        """Return what `_stored_rows` does, for rows that are not in memory: each pass makes them again."""
        problem, theta, by_users = self.problem, self.theta, self.by_users
        sizes = _divisors(problem.inspect(lambda sample: sample.column_sizes(theta)) @ np.abs(by_users))

        def change(block: Block) -> Block:
            eta, jacobian = problem.tangent(theta, block)
            return problem.on_tangent(block, eta, jacobian.T @ (by_users / sizes))

        return MappedRows(problem.joint.rows, change, len(sizes), OFFSET), sizes

    def covariance(self, request: CovarianceRequest, is_exact: bool) -> Covariance:
        """Return the covariance of the fit's names, by Gauss-Newton's Hessian unless `is_exact`."""
        solution = replace(self.solution, problem=self._bent()) if is_exact else self.solution
        found = self.solver.covariance(solution, request)
        if found.matrix is None:
            return found
        sizes = np.r_[self.sizes, np.ones(len(found.matrix) - len(self.sizes))]
        if found.correction is not None:  # its shifts are on the link scale
            shift, place = found.correction.shift / sizes, 0
            for variable, span in self.problem.placed():
                if variable.design is None:
                    shift[place] *= self.by_users[span.start, place]
                place += len(variable.block.labels)
            found = replace(found, correction=replace(found.correction, shift=shift))
        return replace(found, matrix=found.matrix / sizes / sizes[:, None])

    def _bent(self) -> Problem:
        tangent: Problem = self.solution.problem
        others = tangent.coefficients(self.solution.theta)[1:]
        theta = np.r_[
            self.theta[: self.problem.size],
            self.problem.family.coordinates([Line(0.0, np.empty(0)), *others]),
        ]
        basis = tangent.eta.basis
        moves = (self.by_users / self.sizes) @ basis.on_columns(np.eye(basis.size))[1]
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
    blocks = [np.empty((0, 0))]
    for variable, span in problem.placed():
        if variable.design is None:
            blocks.append(np.diag(1 / LINKS[variable.parameter.link].slope(theta[span])))
        else:
            units = np.eye(1 + len(variable.basis.spread))[not variable.block.has_intercept :]
            blocks.append(np.transpose([variable.basis.coordinates(unit[0], unit[1:]) for unit in units]))
    return linalg.block_diag(*blocks)


def _ridges(problem: CurveProblem) -> Vector:
    """Return the curvature of the penalty in each estimate of the curve."""
    ridges = []
    for block in (variable.block for variable in problem.coefficients):
        own = block.intercept_penalty.ridges if block.intercept_penalty else 0.0
        ridges += [own] * block.has_intercept + list(block.penalty.ridges * np.ones(len(block.columns)))
    return np.array(ridges)


def _staying(problem: Problem, theta: Vector, budget: Budget) -> Outcome:
    return Outcome(theta, problem.evaluate(theta).value)
