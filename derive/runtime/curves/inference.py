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
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.fitting.fit import PreparedFit, prepare_fit
from derive.runtime.fitting.solvers import Solver
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.outcome import Outcome
from derive.runtime.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class BentProblem(Problem):
    """A problem on a curve's tangent, whose Hessian has the part that the curve's own bending adds."""

    bending: Any = None  # in eta's coordinates

    def hessian(self, theta: Vector) -> Matrix:
        """Return the exact Hessian of the loss. Other terms, such as products of scores, gain nothing."""
        hessian = super().hessian(theta)
        if self.terms is self.loss:
            hessian[self.spans[0], self.spans[0]] += self.bending
        return hessian


class TangentFit:
    """The family's fit with the curve as its offset, and its slopes in the user's terms as the design.

    After a failure there are no standard errors, so the design is left empty.
    """

    def __init__(
        self, problem: CurveProblem, family: PreparedFit, solvers: Sequence[Solver], outcome: Outcome
    ) -> None:
        self.problem, self.theta = problem, outcome.theta
        self.by_users = _by_users_terms(problem, self.theta)[:, : 0 if outcome.failure else None]
        eta, design, sizes = self._tangent()
        self.sizes = np.where((sizes > SQUARABLE) | ((sizes > 0) & (sizes < 1 / SQUARABLE)), sizes, 1.0)
        if (self.sizes != 1).any():
            design /= self.sizes
        self.fit = prepare_fit(family.request, solvers, problem.linearized_rows(eta, design))
        others = problem.family.coefficients(self.theta[problem.size :])[1:]
        start = [(0.0, np.zeros(design.shape[1])), *others]
        self.solution = self.fit.solve(start)[0]
        if not problem.family.is_quadratic:  # the optimum stands, though the tangent may have others as good
            theta = self.solution.problem.coordinates(start)
            self.solution = replace(self.solution, outcome=Outcome(theta, outcome.value))

    def _tangent(self) -> tuple[Vector, Matrix, Vector]:
        """Return the curve, the design, and the largest size of an entry in each of its columns."""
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

        sizes = np.max(problem.rows.reduce(fill)[0], axis=0)
        return eta, slopes.T, sizes

    def covariance(self, request: CovarianceRequest, is_exact: bool) -> Covariance:
        """Return the covariance of the fit's names, by Gauss-Newton's Hessian unless `is_exact`."""
        solution = replace(self.solution, problem=self._bent()) if is_exact else self.solution
        found = self.fit.solver.covariance(solution, request)
        if found.matrix is None:
            return found
        sizes = np.r_[self.sizes, np.ones(len(found.matrix) - len(self.sizes))]
        if found.correction is not None:  # its shifts are on the link scale
            shift, place = found.correction.shift / sizes, 0
            for variable, span in self.problem.placed():
                if variable.design is None:
                    shift[place] *= self.by_users[span.start, place]
                place += 1 + len(variable.basis.spread)
            found = replace(found, correction=replace(found.correction, shift=shift))
        return replace(found, matrix=found.matrix / sizes / sizes[:, None])

    def _bent(self) -> Problem:
        tangent: Problem = self.solution.problem
        others = tangent.coefficients(self.solution.theta)[1:]
        theta = np.r_[
            self.theta[: self.problem.size], self.problem.family.coordinates([(0.0, np.empty(0)), *others])
        ]
        basis = tangent.eta.basis
        moves = (self.by_users / self.sizes) @ basis.on_columns(np.eye(basis.size))[1]
        bending = moves.T @ self.problem.bending(theta, self.problem.family.terms) @ moves
        tangent = tangent.with_eta_basis(replace(basis, gram=None))  # it would stand in for the Hessian
        return BentProblem(
            **{each.name: getattr(tangent, each.name) for each in fields(Problem)}, bending=bending
        )


def _by_users_terms(problem: CurveProblem, theta: Vector) -> Matrix:
    """Return the derivatives of the curve's coordinates by the estimates that a fit names."""
    blocks = [np.empty((0, 0))]
    for variable, span in problem.placed():
        if variable.design is None:
            blocks.append(np.diag(1 / LINKS[variable.parameter.link].slope(theta[span])))
        else:
            units = np.eye(1 + len(variable.basis.spread))
            blocks.append(np.transpose([variable.basis.coordinates(unit[0], unit[1:]) for unit in units]))
    return linalg.block_diag(*blocks)


@dataclass(frozen=True, eq=False)
class CurveSolution(Solution):
    """The value of a least-squares fit is that of J, so the mean loss is kept beside it."""

    loss: float
    tangent: TangentFit | None = None  # where it has been made already

    def mean_loss(self) -> float:
        """Return the mean of the family's kernel."""
        return self.loss
