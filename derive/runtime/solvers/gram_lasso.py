"""Least squares with an l1 penalty or bounds, from one Gram matrix, whose factor follows the active set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.standardize import gram_matrix
from derive.runtime.solvers.newton.curvature import DenseCurvature
from derive.runtime.solvers.newton.lasso import L1Term, lasso_minimum
from derive.runtime.solvers.newton.working_set import WIDEST_WITHOUT_WORKING_SET
from derive.runtime.solvers.outcome import Budget, Outcome

GRAM_DAMPING = 1e-13  # of a unit diagonal; it lets more columns be tried than are independent
GRAM_REDUCTION = 1e-11  # of the subgradient; a smaller one would be rounding
TRUSTED_PIVOT = 1e-7  # squared; with a smaller one among the active columns, fewer than nine digits are left
WIDEST_WHOLE_GRAM = 2000  # beyond it, or if under this share of the columns want to enter, working sets pay
ENTERING_SHARE = 1 / 3


class GramLasso:
    """Minimizes x @ gram @ x / 2 - linear @ x plus an `L1Term`, for one term after another."""

    def __init__(self, gram: Matrix) -> None:
        self.norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        gram /= self.norms
        gram /= self.norms[:, None]
        self.curvature = DenseCurvature(gram, np.zeros(len(gram)))

    def minimum(self, linear: Vector, l1: L1Term) -> Vector | None:
        """Return the minimizer, or None if its columns are too nearly collinear for a Gram matrix."""
        norms, curvature = self.norms, self.curvature
        term = L1Term(l1.position * norms, l1.rates / norms, l1.low * norms, l1.high * norms)
        gradient = curvature.times(term.position) - linear / norms
        found = lasso_minimum(curvature, GRAM_DAMPING, gradient, term, GRAM_REDUCTION)
        if found is None or not curvature.least_pivot() ** 2 > TRUSTED_PIVOT:
            return None
        return np.where(found <= term.low, l1.low, np.where(found >= term.high, l1.high, found / norms))


def minimize_on_gram(
    squares: Problem, theta: Vector, curvature: float, weigh: Callable[[Block], Any], budget: Budget
) -> Outcome | None:
    """Minimize a sum of squares of this mean curvature, or return None if Newton's method suits it better."""
    basis = squares.eta.basis
    penalty = squares.penalty
    rows = squares.rows
    coefs = slice(basis.first_coef, None)
    width = len(basis.scale)
    if not penalty.is_nonsmooth or rows.sparse or width > min(rows.count, WIDEST_WHOLE_GRAM):
        return None
    if squares.eta.block.intercept_penalty is not None:
        return None
    point = squares.evaluate(penalty.clipped(theta))
    l1 = L1Term(*(part[coefs] for part in L1Term.of(penalty, point.theta)))
    wanted = np.count_nonzero(l1.least_subgradient(point.gradient[coefs]))
    if not point.finite or (width > WIDEST_WITHOUT_WORKING_SET and wanted < ENTERING_SHARE * width):
        return None
    gram = gram_matrix(rows, 0, basis, squares.eta.penalty.ridges / curvature, weigh)
    linear = gram @ l1.position - point.gradient[coefs] / curvature
    found = GramLasso(gram).minimum(linear, l1._replace(rates=l1.rates / curvature))
    if found is None:
        return None
    first = slice(basis.first_coef)  # the columns are centred, so the intercept has an equation of its own
    theta = np.r_[point.theta[first] - point.gradient[first] / curvature, found]
    budget.record(value := squares.evaluate(theta).value)
    return Outcome(theta, value)
