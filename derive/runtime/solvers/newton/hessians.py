"""Where each of Newton's steps gets its Hessian: a sample, all the rows, or products with vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Rows
from derive.runtime.jets import Jet, Terms, with_eta
from derive.runtime.numerics.linalg import cholesky_factor, cholesky_solve
from derive.runtime.problem.objective import WIDE, Point, Problem, can_factor
from derive.runtime.solvers.newton.curvature import Curvature, DenseCurvature, ImplicitCurvature
from derive.runtime.solvers.newton.lasso import L1Term
from derive.runtime.solvers.newton.trust_region import trust_region_step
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
        best = block.y if problem.structure.location else problem.loss.breakpoints(block, values).mean(axis=0)
        distance, curvature = values[0] - best, exact.at(0, 0)
        secant = (exact.first[0] - problem.terms(1, block, with_eta(values, best)).first[0]) / distance
        extra = (secant - curvature) * np.minimum(radius / np.abs(distance), 1.0)
        return exact.with_curvature(curvature + np.where(np.isfinite(extra) & (extra > 0), extra, 0.0))

    return terms


@dataclass(eq=False)
class HessianSource:
    """The Hessians of one run of Newton's method, which changes `sample` and `reweighting` as it goes."""

    problem: Problem
    sample: Rows | None = None  # supplies the Hessian for as long as that works well
    reweighting: float = 0.0  # the radius of `reweighted_terms`, once Newton's own steps have failed
    preconditioner: Matrix | None = None  # a Cholesky factor, for a wide problem
    products: int | None = None  # how many the last wide step took

    @property
    def _curved(self) -> Problem:
        if not self.reweighting:
            return self.problem
        return replace(self.problem, terms=reweighted_terms(self.problem, self.reweighting))

    def with_hessian(self, point: Point) -> Point:
        """Return the point with the Hessian that the next step should use."""
        if point.hessian is not None and not self.reweighting:
            return point
        if self.sample is None:
            return self._curved.evaluate(point.theta, 2)
        sampled = replace(self._curved, rows=self.sample).evaluate(point.theta, 2)
        return replace(sampled, value=point.value, gradient=point.gradient)

    def step(self, point: Point, units: Units, radius: float, last_size: float) -> tuple[Vector, bool]:
        """Return a step within `radius`, and whether it is Newton's own."""
        penalty, each = self.problem.penalty, units.each
        l1 = L1Term.of(penalty, point.theta, each) if penalty.is_nonsmooth else None
        curvature = self._curvature(point, units, last_size)
        scaled, is_newton = trust_region_step(curvature, point.gradient * each, radius, l1)
        if isinstance(curvature, ImplicitCurvature):
            self.products = curvature.products
        if l1 is None:
            return scaled * each, is_newton
        return np.where(l1.position + scaled == 0, -point.theta, scaled * each), is_newton  # zeros stay exact

    def _curvature(self, point: Point, units: Units, last_size: float) -> Curvature:
        each = units.each
        if self.problem.size <= WIDE:
            return DenseCurvature(point.hessian * each * each[:, None], units.typical)
        self._refresh_preconditioner(point)
        times, factor = self._curved.hessian_operator(point.theta), self.preconditioner
        return ImplicitCurvature(
            lambda vector: each * times(each * vector),
            units.typical,
            point.hessian * each**2,
            None if factor is None else lambda residual: cholesky_solve(factor, residual / each) / each,
            forcing=min(max(last_size, TIGHTEST_FORCING), LOOSEST_FORCING),
        )

    def _refresh_preconditioner(self, point: Point) -> None:
        """Start from the Gram matrix if there is one, and factor the Hessian only when that saves passes."""
        problem = self.problem
        if self.products is None:
            self.preconditioner = self._gram_preconditioner(point)
            return
        is_slow = self.products > max(problem.size / COORDINATES_PER_PRODUCT, FEWEST_PRODUCTS_TO_REFACTOR)
        if is_slow and can_factor(problem.rows, problem.size) and not problem.penalty.is_nonsmooth:
            factor = cholesky_factor(self._curved.hessian(point.theta))
            self.preconditioner = self.preconditioner if factor is None else factor

    def _gram_preconditioner(self, point: Point) -> Matrix | None:
        """Factor the Gram matrix of eta's columns, beside the Hessian's diagonal for all else."""
        basis = self.problem.eta.basis
        if basis.gram is None:
            return None
        before, _, after = np.split(np.abs(point.hessian), [basis.first_coef, basis.size])
        gram = point.curvature_sizes[0] * basis.gram
        return cholesky_factor(linalg.block_diag(np.diag(before), gram, np.diag(after)))
