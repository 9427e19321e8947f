"""Covariance from exact derivatives: the observed information and the sandwich."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.links import LINKS
from derive.runtime.numerics.linalg import cholesky_factor
from derive.runtime.problem.objective import Problem, can_factor
from derive.runtime.problem.row_loss import Derivatives, variable_pairs, with_eta
from derive.runtime.solvers.solution import Solution

OBSERVED_NOTE = "observed information (inverse of the exact Hessian, normal intervals)"
ROBUST_NOTE = "robust (sandwich, HC0, normal intervals)"
SINGULAR_NOTE = "none, since the Hessian at the estimate is not positive definite"


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance matrix in the order of a fit's names, or the reason for having none."""

    note: str
    matrix: Matrix | None = None
    kind: str | None = None
    df_resid: float | None = None


def estimate_covariance(
    solution: Solution, kind: str | None, estimator: Callable[[Solution, str], Covariance]
) -> Covariance:
    """Return the covariance that was asked for, by the solver's estimator, or the reason for having none."""
    problem = solution.problem
    if kind is None:
        return Covariance("none were asked for (cov=None)")
    if solution.outcome.failure:
        return Covariance("none, since the fit did not converge")
    if solution.outcome.edge is not None:
        return Covariance("none, since the optimum lies on the edge of the model's domain")
    if problem.penalty.has_l1:
        return Covariance("none, since no estimator is valid after an l1 penalty has selected the columns")
    if not can_factor(problem.rows, max(problem.rows.widths)):
        return Covariance("none, since the covariance matrix of so many columns would be too large")
    found = estimator(solution, kind)
    if problem.penalty.has_l2 and found.matrix is not None:
        return replace(found, note=f"{found.note}; they leave out the bias of the l2 penalty")
    return found


def is_robust(solution: Solution, kind: str) -> bool:
    """Tell whether a sandwich is wanted, as it always is for a loss with no likelihood."""
    return kind == "robust" or not solution.problem.likelihood


def smooth_covariance(solution: Solution, kind: str) -> Covariance:
    """Return the observed or the robust covariance of a smooth loss."""
    loss = solution.problem.without_penalty()
    hessian = loss.hessian(solution.theta)
    if is_robust(solution, kind):
        return covariance_from(solution, hessian, score_products(loss, solution.theta), "robust", ROBUST_NOTE)
    return covariance_from(solution, hessian, None, "observed", OBSERVED_NOTE)


def covariance_from(
    solution: Solution, information: Matrix, meat: Matrix | None, kind: str, note: str
) -> Covariance:
    """Return the sandwich of two means over the rows. With no `meat`, the information serves for it too."""
    problem = solution.problem
    if meat is None and problem.penalty.has_l2:
        meat = information
    inner = sandwich(problem.penalty.add_ridge(information.copy()), meat)
    if inner is None:
        return Covariance(SINGULAR_NOTE)
    return Covariance(note, in_users_terms(problem, solution.theta, inner / problem.rows.total), kind)


def score_products(problem: Problem, theta: Vector, moves: Sequence[float] = (0.0,)) -> Matrix:
    """Return the mean outer product of each row's gradient, averaged over some moves of eta."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Derivatives:
        scores = [problem.terms(1, block, with_eta(values, values[0] + move)).first for move in moves]
        products = [sum(s[j] * s[k] for s in scores) / len(scores) for j, k in variable_pairs(len(values))]
        return Derivatives(0.0, scores[0], products)

    return replace(problem, terms=terms).hessian(theta)


def sandwich(hessian: Matrix, meat: Matrix | None) -> Matrix | None:
    """Return bread @ meat @ bread, where the bread is the inverse Hessian; with no meat, the bread alone."""
    if cholesky_factor(hessian) is None:
        return None
    norms = np.sqrt(hessian.diagonal())
    bread = np.linalg.inv(hessian / norms / norms[:, None]) / norms / norms[:, None]
    return bread if meat is None else bread @ meat @ bread


def in_users_terms(problem: Problem, theta: Vector, inner: Matrix) -> Matrix:
    """Carry a covariance of theta over to the user's coefficients and natural scales (the delta method)."""

    def carried(matrix: Matrix) -> Matrix:
        parts = []
        for variable, span in problem.placed():
            intercept, coef = variable.basis.on_columns(matrix[span])
            if variable.design is None:
                intercept = intercept * LINKS[variable.parameter.link].slope(theta[span])
            parts += [intercept[None], coef] if variable.basis.intercept else [coef]
        return np.vstack(parts)

    matrix = carried(carried(inner).T)
    matrix, first = (matrix + matrix.T) / 2, 0
    for basis in (variable.basis for variable in problem.variables):
        dropped = first + basis.first_coef + basis.dropped
        matrix[dropped] = matrix[:, dropped] = np.nan
        first += basis.first_coef + len(basis.spread)
    return matrix
