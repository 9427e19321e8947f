"""The source of curvature: where each of Newton's steps gets its Hessian.

The exact Hessian of all the rows is the rule, and there are three exceptions. On many rows, that of a sample
is nearly as good and far cheaper, and is used until it misleads. With many columns, only its products with
vectors are formed. Where it is flat or concave, as for a robust loss far from the fit, rows are reweighted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Rows
from derive.runtime.jets import Jet, Terms, with_eta
from derive.runtime.numerics.linalg import cholesky_factor, cholesky_solve, norm
from derive.runtime.problem.objective import WIDE, Point, Problem, can_factor
from derive.runtime.solvers.newton.curvature import Curvature, DenseCurvature, ImplicitCurvature
from derive.runtime.solvers.newton.units import Units

# Conjugate gradients leave a residual as small as the last step was, within these bounds.
TIGHTEST_FORCING, LOOSEST_FORCING = 0.003, 0.05
# Forming a Hessian costs about one product for every 40 coordinates, and is never worth fewer than 50.
COORDINATES_PER_PRODUCT, FEWEST_PRODUCTS_TO_REFACTOR = 40, 50


def reweighted_terms(problem: Problem, radius: float) -> Terms:
    """Raise the curvature of rows within about `radius` of their best eta to that of the secant to it.

    Where most rows have no curvature, or a negative one, Newton's step ignores the curvature that they are
    about to meet. A large radius gives iteratively reweighted least squares, and a small one Newton's method.
    """

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        exact = problem.terms(order, block, values)
        if order < 2:
            return exact
        best = (
            block.y
            if problem.structure.location
            else problem.loss.sorted_breakpoints(block, values).mean(axis=0)
        )
        distance = values[0] - best
        curvature = exact.at(0, 0)
        secant = (exact.first[0] - problem.terms(1, block, with_eta(values, best)).first[0]) / distance
        extra = (secant - curvature) * np.minimum(radius / np.abs(distance), 1.0)
        return exact.with_curvature(curvature + np.where(np.isfinite(extra) & (extra > 0), extra, 0.0))

    return terms


class HessianSource:
    """The Hessians of one run of Newton's method. It is told when they mislead, and falls back on others."""

    def __init__(self, problem: Problem, sample: Rows | None) -> None:
        self.problem = problem
        self._sample = sample
        self._reweighting = 0.0  # the radius of `reweighted_terms`, once Newton's own steps have failed
        self._preconditioner: Matrix | None = None  # a Cholesky factor, for a wide problem
        self._last_operator: ImplicitCurvature | None = None
        has_best_eta = problem.structure.location or problem.structure.breakpoints is not None
        self.can_reweight = has_best_eta and problem.eta.basis.size > 0

    @property
    def is_sampled(self) -> bool:
        return self._sample is not None

    @property
    def is_reweighted(self) -> bool:
        return bool(self._reweighting)

    @property
    def has_fallback(self) -> bool:
        """Whether another kind of Hessian is left to try."""
        return self.is_sampled or (self.can_reweight and not self.is_reweighted)

    def is_exact_at(self, point: Point) -> bool:
        """Tell whether the next step from a point will be solved with the whole Hessian of all the rows."""
        has_all_rows = point.hessian is not None or not self.is_sampled
        return has_all_rows and self.problem.size <= WIDE and not self.is_reweighted

    def drop_sample(self) -> None:
        """Take Hessians from all the rows from now on."""
        self._sample = None

    def reweight(self, move: Vector) -> None:
        """Raise the curvature of the rows that another move like this one could bring to their best eta."""
        self._reweighting = norm(move[self.problem.spans[0]]) or self._reweighting or np.inf

    @property
    def _curved(self) -> Problem:
        if not self.is_reweighted:
            return self.problem
        return replace(self.problem, terms=reweighted_terms(self.problem, self._reweighting))

    def with_hessian(self, point: Point) -> Point:
        """Return the point with the Hessian that the next step should use."""
        if point.hessian is not None and not self._reweighting:
            return point
        if self._sample is None:
            return self._curved.evaluate(point.theta, 2)
        sampled = replace(self._curved, rows=self._sample).evaluate(point.theta, 2)
        return replace(sampled, value=point.value, gradient=point.gradient)

    def curvature(self, point: Point, units: Units, last_size: float) -> Curvature:
        """Return a point's Hessian in natural units, to be solved the more closely as steps shrink."""
        each = units.each
        if self.problem.size <= WIDE:
            return DenseCurvature(point.hessian * each * each[:, None], units.typical)
        self._refresh_preconditioner(point)
        times = self._curved.hessian_operator(point.theta)
        factor = self._preconditioner
        self._last_operator = ImplicitCurvature(
            lambda vector: each * times(each * vector),
            units.typical,
            point.hessian * each**2,
            None if factor is None else lambda residual: cholesky_solve(factor, residual / each) / each,
            forcing=min(max(last_size, TIGHTEST_FORCING), LOOSEST_FORCING),
        )
        return self._last_operator

    def _refresh_preconditioner(self, point: Point) -> None:
        """Start from the Gram matrix if there is one, and factor the Hessian only when that saves passes."""
        problem = self.problem
        if self._last_operator is None:
            self._preconditioner = self._gram_preconditioner(point)
            return
        products = self._last_operator.products
        is_slow = products > max(problem.size / COORDINATES_PER_PRODUCT, FEWEST_PRODUCTS_TO_REFACTOR)
        if is_slow and can_factor(problem.rows, problem.size) and not problem.penalty.is_nonsmooth:
            factor = cholesky_factor(self._curved.hessian(point.theta))
            self._preconditioner = self._preconditioner if factor is None else factor

    def _gram_preconditioner(self, point: Point) -> Matrix | None:
        """Factor the Gram matrix of eta's columns, beside the Hessian's diagonal for all else."""
        basis = self.problem.eta.basis
        if basis.gram is None:
            return None
        before, _, after = np.split(np.abs(point.hessian), [basis.first_coef, basis.size])
        matrix = linalg.block_diag(np.diag(before), basis.gram, np.diag(after))
        matrix[basis.first_coef : basis.size] *= point.curvature_sizes[0]
        return cholesky_factor(matrix)
