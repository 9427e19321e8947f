"""Newton's step from a Hessian that may be singular, indefinite or too large to form, with or without l1.

Everything here is in natural units, so a step of length 1 changes the fit by about the spread of its noise.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Vector


def cholesky_root(matrix: Matrix, typical: Any = 0.0, margin: float = 1e-13) -> Matrix | None:
    """Return the upper Cholesky factor, or None unless the matrix is positive definite beyond rounding."""
    root: Any
    if len(matrix) < 48:
        root, failed = linalg.lapack.dpotrf(matrix)
        if failed:
            return None
    else:  # SciPy would now wake its own pool of threads, which fights NumPy's during the next pass
        try:
            root = np.linalg.cholesky(matrix).T
        except np.linalg.LinAlgError:
            return None
    return root if (root.diagonal() ** 2 > margin * np.maximum(matrix.diagonal(), typical)).all() else None


def solve_by_root(root: Matrix, rhs: Vector) -> Vector:
    """Solve a linear system from its Cholesky factor."""
    return linalg.lapack.dpotrs(root, rhs)[0] if len(root) else rhs


def length(vector: Vector) -> float:
    """Return the Euclidean norm."""
    return float(linalg.blas.dnrm2(vector)) if len(vector) else 0.0


@dataclass(frozen=True, eq=False)
class DenseCurvature:
    """A Hessian held as a matrix."""

    matrix: Matrix
    typical: Vector  # a curvature that counts as ordinary, for each coordinate

    def times(self, vector: Vector) -> Vector:
        """Return the Hessian times a vector."""
        return self.matrix @ vector

    def solve(self, rhs: Vector, damping: float, free: Any = None) -> Vector | None:
        """Solve with the damped Hessian of the `free` coordinates, or return None if it is not definite."""
        matrix = self.matrix if free is None else self.matrix[np.ix_(free, free)]
        if damping:
            matrix = matrix + damping * np.eye(len(rhs))
        root = cholesky_root(matrix, self.typical if free is None else self.typical[free])
        return None if root is None else solve_by_root(root, rhs)


@dataclass(eq=False)
class ImplicitCurvature:
    """A Hessian known by its products with vectors, and solved by preconditioned conjugate gradients."""

    times: Callable[[Vector], Vector]
    typical: Vector
    diagonal: Vector
    precondition: Callable[[Vector], Vector] | None  # by the diagonal, if None
    accuracy: float  # the share of the residual that a solve may leave
    products: int = 0  # made so far

    def solve(self, rhs: Vector, damping: float, free: Any = None) -> Vector | None:
        """Solve with the damped Hessian of the `free` coordinates, or return None if it is not definite."""
        index = slice(None) if free is None else free
        diagonal = np.maximum(np.abs(self.diagonal), 1e-13 * self.typical)[index] + damping
        precondition = self.precondition if self.precondition and free is None else lambda r: r / diagonal
        solution, residual, padded = np.zeros_like(rhs), rhs.copy(), np.zeros_like(self.diagonal)
        direction = precondition(residual)
        first = energy = residual @ direction
        for _ in range(500):
            if not energy > self.accuracy**2 * first:
                break
            padded[index] = direction
            image = self.times(padded)[index] + damping * direction
            self.products += 1
            bend = direction @ image
            if not bend > 1e-13 * (direction**2 @ self.typical[index]):
                return None
            solution += energy / bend * direction
            residual -= energy / bend * image
            guess = precondition(residual)
            previous, energy = energy, residual @ guess
            direction = guess + energy / previous * direction
        return solution


def trusted_step(
    curvature: DenseCurvature | ImplicitCurvature,
    gradient: Vector,
    radius: float,
    lasso: tuple[Vector, Vector] | None = None,
) -> tuple[Vector, bool]:
    """Return a step downhill within about `radius`, and whether it is Newton's own, with no damping.

    `lasso` is the present position and the l1 penalty on a unit of each coordinate.
    """
    pressure = length(gradient if lasso is None else lasso_gradient(gradient, *lasso))
    # The l1 penalty picks a point where the Hessian alone could not, as with more columns than rows.
    least = 0.0 if lasso is None else 1e-11 * curvature.typical.min()
    is_dense = isinstance(curvature, DenseCurvature)
    damping = least
    for _ in range(100):
        if lasso is None:
            step = curvature.solve(-gradient, damping)
        else:
            step = _lasso_step(curvature, damping, gradient, *lasso)
        if step is not None and length(step) <= radius:
            return step, damping == least
        if step is not None and not is_dense:  # another solve would cost many passes
            return step * (radius / length(step)), False
        floor = (1e-6 if is_dense and lasso is None else 1e-2) * pressure / radius
        damping = max(4 * damping, floor, 1e-12 * curvature.typical.min())
    return np.zeros_like(gradient), False


def lasso_gradient(gradient: Vector, position: Vector, rates: Vector) -> Vector:
    """Return the smallest subgradient of the objective with its l1 penalty."""
    at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - rates, 0.0)
    return np.where(position == 0, at_zero, gradient + rates * np.sign(position))


def _lasso_step(
    curvature: DenseCurvature | ImplicitCurvature,
    damping: float,
    gradient: Vector,
    start: Vector,
    rates: Vector,
) -> Vector | None:
    """Minimize the quadratic model plus the l1 penalty, by Newton steps among coordinates of known sign."""
    position, gradient = start.copy(), gradient.copy()
    is_dense = isinstance(curvature, DenseCurvature)
    enough = max(1e-15 * curvature.typical.max(), 1e-6 * np.abs(lasso_gradient(gradient, start, rates)).max())
    for _ in range(50 + 5 * len(start) if is_dense else 3):
        pressure = lasso_gradient(gradient, position, rates)
        if np.abs(pressure).max() <= enough:
            break
        moving = (position != 0) | (rates == 0)
        waiting = np.flatnonzero(~moving & (np.abs(pressure) > enough))
        entering = waiting[np.argsort(-np.abs(pressure[waiting]))[: max(10, moving.sum())]]
        signs = np.where(position == 0, -np.sign(pressure), np.sign(position))
        while True:  # a coordinate may leave zero only on the side to which it is pushed
            free = np.r_[np.flatnonzero(moving), entering]
            solved = curvature.solve(-pressure[free], damping, free) if len(free) else np.empty(0)
            if solved is None:
                return None
            direction = np.zeros_like(position)
            direction[free] = solved
            agrees = direction[entering] * signs[entering] > 0
            if agrees.all() or not is_dense:
                direction[entering[~agrees]] = 0.0
                break
            entering = entering[agrees] if agrees.any() else entering[: int(len(entering) > 1)]

        # Try to pass several zeros at once. The step to the first of them always descends.
        crossing = (direction * signs < 0) & (rates > 0)
        to_zero = np.full(len(position), np.inf)
        to_zero[crossing] = -position[crossing] / direction[crossing]
        safe = min(to_zero.min(), 1.0)
        for share in [share for share in (1.0, 0.5, 0.25, 0.1, 0.01) if share > safe] + [safe]:
            move = np.where(to_zero <= share, -position, share * direction)
            change = curvature.times(move) + damping * move
            if move @ (pressure + change / 2) < 0:
                break
        else:
            break
        position, gradient = position + move, gradient + change
    return position - start
