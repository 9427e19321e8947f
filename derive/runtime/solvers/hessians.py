"""Where each of Newton's steps gets its Hessian: a sample, all the rows, or products with vectors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.rows import Rows
from derive.runtime.problem.objective import WIDE, Point, Problem, can_factor
from derive.runtime.problem.row_loss import with_chords
from derive.runtime.solvers.convergence import Units
from derive.runtime.solvers.trust_region import (
    DenseCurvature,
    ImplicitCurvature,
    cholesky_root,
    solve_by_root,
    trusted_step,
)


@dataclass(eq=False)
class StepMaker:
    """Makes steps for one run of Newton's method, which changes `sample` and `reach` as it goes."""

    problem: Problem
    sample: Rows | None = None  # supplies the Hessian for as long as that works well
    reach: float = 0.0  # of the chords, which come into play once Newton's own steps fail
    root: Matrix | None = None  # a Cholesky factor that preconditions a wide problem
    products: int | None = None  # how many the last wide step took

    @property
    def _curved(self) -> Problem:
        problem = self.problem
        if not self.reach:
            return problem
        return replace(problem, terms=with_chords(problem.loss, problem.terms, self.reach))

    def with_hessian(self, point: Point) -> Point:
        """Return the point with the Hessian that the next step should use."""
        if point.hessian is not None and not self.reach:
            return point
        if self.sample is None:
            return self._curved.evaluate(point.theta, 2)
        sampled = replace(self._curved, rows=self.sample).evaluate(point.theta, 2)
        return replace(sampled, value=point.value, gradient=point.gradient)

    def step(self, point: Point, units: Units, radius: float, last_size: float) -> tuple[Vector, bool]:
        """Return a step within `radius`, and whether it is Newton's own."""
        problem, each = self.problem, units.each
        lasso = (point.theta / each, problem.l1_rates * each) if problem.l1 else None
        curvature: DenseCurvature | ImplicitCurvature
        if problem.size <= WIDE:
            curvature = DenseCurvature(point.hessian * each * each[:, None], units.typical)
        else:
            self._renew_root(point)
            times, root = self._curved.hessian_operator(point.theta), self.root
            curvature = ImplicitCurvature(
                lambda vector: each * times(each * vector),
                units.typical,
                point.hessian * each**2,
                None if root is None else lambda residual: solve_by_root(root, residual / each) / each,
                accuracy=min(max(last_size, 0.003), 0.05),
            )
        scaled, is_newton = trusted_step(curvature, point.gradient * each, radius, lasso)
        if isinstance(curvature, ImplicitCurvature):
            self.products = curvature.products
        if lasso is None:
            return scaled * each, is_newton
        return np.where(lasso[0] + scaled == 0, -point.theta, scaled * each), is_newton  # zeros stay exact

    def _renew_root(self, point: Point) -> None:
        """Start from the Gram matrix if there is one, and factor the Hessian only when that saves passes."""
        problem, gram = self.problem, self.problem.frames[0].gram
        if self.products is None:
            if gram is not None:
                before, _, after = np.split(
                    np.abs(point.hessian), [problem.penalized.start, problem.penalized.stop]
                )
                self.root = cholesky_root(
                    linalg.block_diag(np.diag(before), point.bend[0] * gram, np.diag(after))
                )
        elif (
            self.products > max(problem.size / 40, 50)
            and can_factor(problem.rows, problem.size)
            and not problem.l1
        ):
            root = cholesky_root(self._curved.evaluate(point.theta, 2, matrix=True).hessian)
            self.root = self.root if root is None else root
