"""A Hessian as a matrix or as an operator, in natural units. It may be singular or indefinite."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.numerics.linalg import PIVOT_MARGIN, cholesky_factor, cholesky_solve
from derive.runtime.solvers.newton.active_factor import ActiveFactor

MOST_CONJUGATE_GRADIENT_STEPS = 500  # each is a pass over the rows, and an inexact step still descends


@dataclass(frozen=True, eq=False)
class DenseCurvature:
    """A Hessian held as a matrix, and solved by Cholesky's method."""

    matrix: Matrix
    typical: Vector  # a curvature that counts as ordinary, for each coordinate
    _factors: dict[float, ActiveFactor] = field(default_factory=dict)  # the last `free` one, by its damping

    def times(self, vector: Vector) -> Vector:
        """Return the Hessian times a vector."""
        return self.matrix @ vector

    def solve(self, rhs: Vector, damping: float, free: Any = None) -> Vector | None:
        """Solve with the damped Hessian of the `free` coordinates, or return None if it is not definite."""
        if free is not None:
            if damping not in self._factors:
                self._factors.clear()
                self._factors[damping] = ActiveFactor(self.matrix, self.typical, damping)
            return self._factors[damping].solve(rhs, free)
        matrix = self.matrix + damping * np.eye(len(rhs)) if damping else self.matrix
        factor = cholesky_factor(matrix, self.typical)
        return None if factor is None else cholesky_solve(factor, rhs)

    def least_pivot(self) -> float:
        """Return the least pivot of the coordinates that were last free."""
        return min((np.abs(f.pivots).min(initial=np.inf) for f in self._factors.values()), default=np.inf)


@dataclass(eq=False)
class ImplicitCurvature:
    """A Hessian known by its products with vectors, and solved by preconditioned conjugate gradients.

    See Nocedal and Wright (2006), algorithm 7.1. SciPy's version does not report negative curvature.
    """

    times: Callable[[Vector], Vector]
    typical: Vector
    diagonal: Vector
    precondition: Callable[[Vector], Vector] | None  # by the diagonal, if None
    forcing: float  # the fraction of the residual that a solve may leave
    products: int = 0  # made so far

    def solve(self, rhs: Vector, damping: float, free: Any = None) -> Vector | None:
        """Solve with the damped Hessian of the `free` coordinates, or return None if it is not definite."""
        index = slice(None) if free is None else free
        diagonal = np.maximum(np.abs(self.diagonal), PIVOT_MARGIN * self.typical)[index] + damping
        precondition = self.precondition if self.precondition and free is None else lambda r: r / diagonal
        solution = np.zeros_like(rhs)
        residual = rhs.copy()
        padded = np.zeros_like(self.diagonal)
        direction = precondition(residual)
        first_error = error = residual @ direction  # squared, in the preconditioner's norm
        for _ in range(MOST_CONJUGATE_GRADIENT_STEPS):
            if not error > self.forcing**2 * first_error:
                break
            padded[index] = direction
            image = self.times(padded)[index] + damping * direction
            self.products += 1
            curvature = direction @ image
            if not curvature > PIVOT_MARGIN * (direction**2 @ self.typical[index]):
                return None
            solution += error / curvature * direction
            residual -= error / curvature * image
            preconditioned = precondition(residual)
            last_error = error
            error = residual @ preconditioned
            direction = preconditioned + error / last_error * direction
        return solution


Curvature: TypeAlias = DenseCurvature | ImplicitCurvature
