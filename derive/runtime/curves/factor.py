"""The triangular factor of a curve's slopes and residuals. A step, a diagnosis and the errors all read it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.curves.problem import SQUARABLE, CurveProblem
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.numerics.linalg import EPSILON, cholesky_factor, norm
from derive.runtime.solvers.outcome import Outcome

FEWEST_GRAM_ROWS = 500  # with fewer, QR is as quick as a Gram matrix
GRAM_ACCURACY = 1e-6  # with a smaller squared pivot, a Gram matrix loses too much, and QR takes its place
NULL_SINGULAR_VALUE = 1e-13  # of a Jacobian with unit columns; no step is taken along such a direction
CURVE_ROUNDING = 4 * EPSILON  # of a row's residual, relative to the terms that make it up


class TangentFactor:
    """One pass over the rows at theta. All sizes are root mean squares, with the weights of least squares.

    Under any other loss, the rows have their own weights, and the residuals are left at 0.
    """

    def __init__(self, problem: CurveProblem, theta: Vector) -> None:
        count = problem.size
        rows = problem.joint.rows

        def task(block: Block) -> Parts:
            eta, columns = problem.tangent(theta, block, spare=1)
            inside = problem.curve.inside(eta)
            target, curvature = problem.parabolas(block)[:2] if problem.is_quadratic else (inside, 1.0)
            np.subtract(target, inside, out=columns[count])
            if block.weight is None and not np.ndim(curvature):  # one weight can wait for the factor
                return [np.sqrt(curvature) * _block_factor(columns)], curvature * np.dot(eta, eta)
            weight = block.weighted(curvature)
            columns *= np.sqrt(weight)
            return [_block_factor(columns)], np.dot(weight, eta**2)

        factors, squares = rows.reduce(task)
        whole = (factors[0] if len(factors) == 1 else _triangle(np.vstack(factors))) / math.sqrt(rows.total)
        norms = np.hypot.reduce(whole, axis=0)
        self.theta = theta
        self.triangle = whole[:count, :count]
        self.projected = whole[:count, count]  # the residuals' coordinates in the Jacobian's span
        self.slope_sizes = norms[:count]
        self.eta_size = float(np.sqrt(squares / rows.total))
        # Of the residuals; infinite if the curve or a slope is not finite.
        self.size = norms[count] if math.isfinite(norms.sum()) else np.inf
        self.rounding = CURVE_ROUNDING * (self.eta_size + norm(self.slope_sizes * theta[:count]))  # of `size`

    @cached_property
    def decomposed(self) -> tuple[Vector, Matrix, float]:
        """The residuals along the directions that matter, the steps that remove 1 of each, and `weakest`."""
        norms = self.slope_sizes + (self.slope_sizes == 0)
        left, singular, right, _ = lapack.dgesdd(self.triangle / norms)
        rank = np.count_nonzero(singular > NULL_SINGULAR_VALUE)
        return self.projected @ left[:, :rank], (right[:rank] / norms).T / singular[:rank], singular[-1]

    @property
    def offset(self) -> float:
        """How much of the residuals a Gauss-Newton step would remove (Bates and Watts, 1981)."""
        return norm(self.decomposed[0])

    @property
    def weakest(self) -> float:
        """The least singular value of the Jacobian with unit columns."""
        return self.decomposed[2]

    @property
    def step(self) -> Vector:
        """The Gauss-Newton step."""
        residuals, steps, _ = self.decomposed
        return steps @ residuals


@dataclass(frozen=True, eq=False)
class FactoredOutcome(Outcome):
    """An outcome with the factor of its last pass, from which theta differs by a negligible step at most."""

    factor: TangentFactor | None = None


def factor_of(outcome: Outcome) -> TangentFactor | None:
    """Return the factor at an outcome, if its method has left one."""
    return outcome.factor if isinstance(outcome, FactoredOutcome) else None


def _block_factor(columns: Matrix) -> Matrix:
    """Return the square triangular factor of some columns, which are laid out as rows."""
    if columns.shape[1] < FEWEST_GRAM_ROWS:
        return _triangle(columns.T)
    gram = np.zeros((len(columns), len(columns)))
    for j, column in enumerate(columns):  # for so few columns, this takes half the time of one product
        gram[j, j:] = gram[j:, j] = np.dot(columns[j:], column)
    is_squarable = ((gram.diagonal() < SQUARABLE**2) & (gram.diagonal() > SQUARABLE**-2)).all()
    factor = cholesky_factor(gram, margin=GRAM_ACCURACY) if is_squarable else None
    return _triangle(columns.T) if factor is None else factor


def _triangle(matrix: Matrix) -> Matrix:
    """Return the square R of a QR factorization, which squares no entry."""
    width = matrix.shape[1]
    packed = lapack.dgeqrf(matrix)[0]
    triangle = np.zeros((width, width))
    for j, row in enumerate(packed[:width]):
        triangle[j, j:] = row[j:]
    return triangle
