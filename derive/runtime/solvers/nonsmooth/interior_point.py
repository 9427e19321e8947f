"""An interior-point method for a convex quadratic plus a sum of hinges.

It minimizes  linear @ x + x @ quadratic @ x / 2 + sum(max(r, 0) - tilt * r),  where r = A @ x - target.
The method is Mehrotra's predictor-corrector on the bounded dual, as in Portnoy and Koenker (1997).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.numerics.linalg import (
    cholesky_solve,
    lifted_cholesky_factor,
    norm,
    row_norms,
    weighted_product,
)
from derive.runtime.numerics.quantiles import typical_residual

FAR_HINGE = 1e9  # in typical residuals; a minimizer that moves nearly this far must be solved for again
FIRST_DUAL_BOUNDS = 0.02, 0.98  # a start must lie well inside (0, 1)
MOST_INTERIOR_STEPS = 300
FRACTION_TO_BOUNDARY = 0.9995
# The duality gap is measured against the sum of the residuals, each capped at so many typical ones.
RESIDUAL_CAP = 10
GAP_RESCALING, LEAST_GAP_SCALE = 1e-3, 1e-6  # that sum is taken again once the gap is this small; its floor
APPROXIMATE_GAP = 1e-4
LINEAR_GAP = 1e-12  # enough to tell the vertex
QUADRATIC_GAP = 1e-16  # here the error of x is the square root of the gap
DUAL_FEASIBILITY = 1e-7  # relative to the sizes of the hinges
UNBOUNDED_GAP = 1e30  # relative to the first gap


@dataclass(frozen=True, eq=False)
class HingeProgram:
    """The problem above. Each row of A carries the size of its hinge, and each tilt lies in [0, 1]."""

    A: Any
    target: Vector
    tilt: Vector
    linear: Vector
    quadratic: Matrix
    first_penalty: int = 0  # the row at which the hinges of an l1 penalty begin

    def rise(self, start: Vector, end: Vector) -> float:
        """Return the change of the objective between two points, without the rounding of its far rows."""
        move = end - start
        smooth = (self.linear + self.quadratic @ (start + move / 2)) @ move
        return smooth + hinge_rise(self.A @ start - self.target, self.A @ move, self.tilt).sum()


def hinge_rise(residual: Vector, change: Vector, tilt: Vector) -> Vector:
    """Return how much each tilted hinge rises as its residual changes."""
    above = np.where(residual > 0, np.maximum(change, -residual), np.maximum(residual + change, 0.0))
    return above - tilt * change


class _Iterate(NamedTuple):
    """The dual of each hinge is its slope, `up`, and `down` is 1 - up. Its residual is `above - below`."""

    x: Vector
    up: Vector
    down: Vector
    below: Vector
    above: Vector

    @property
    def gap(self) -> float:
        return np.dot(self.up, self.below) + np.dot(self.down, self.above)


class _Direction(NamedTuple):
    x: Vector
    up: Vector
    below: Vector
    above: Vector


class InteriorPoint:
    """One run of the method, from a start x."""

    def __init__(self, program: HingeProgram, x: Vector) -> None:
        self.program = program
        self.norms = row_norms(program.A)
        self.is_curved = bool(program.quadratic.any())
        self.slope = program.linear - program.tilt @ program.A  # of the objective, below every hinge
        residual = program.A @ x - program.target
        typical = typical_residual(residual / self.norms, program.target / self.norms) or norm(x) or 1.0
        self.margin = margin = self.norms * typical
        residual = np.clip(residual, -FAR_HINGE * margin, FAR_HINGE * margin)  # only its side matters
        up = np.clip(program.tilt, *FIRST_DUAL_BOUNDS)
        below = np.maximum(-residual, 0) + margin / 2
        above = np.maximum(residual, 0) + margin / 2
        self.at = _Iterate(x, up, 1 - up, below, above)
        self.first_scale = self.scale = (
            np.minimum(np.abs(residual), RESIDUAL_CAP * margin).sum() + margin.sum()
        )

    @property
    def x(self) -> Vector:
        """The present point."""
        return self.at.x

    def run(self, is_approximate: bool = False) -> bool:
        """Iterate until the duality gap closes, and tell whether it did: if not, there is no minimum."""
        A, Q = self.program.A, self.program.quadratic
        tolerance = APPROXIMATE_GAP if is_approximate else QUADRATIC_GAP if self.is_curved else LINEAR_GAP
        for _ in range(MOST_INTERIOR_STEPS):
            at = self.at
            gap = self.at.gap
            infeasibility = self.slope + Q @ at.x + at.up @ A
            self._rescale(gap)
            is_feasible = norm(infeasibility) <= DUAL_FEASIBILITY * (self.norms.sum() + norm(self.slope))
            if is_feasible and gap <= tolerance * self.scale:
                return True
            weight = 1 / (at.below / at.up + at.above / at.down)
            factor = lifted_cholesky_factor(weighted_product(A, weight, A) + Q)
            if factor is None or not gap <= UNBOUNDED_GAP * self.first_scale:
                return False
            self._predict_and_correct(factor, weight, infeasibility)
        return False

    def _rescale(self, gap: float) -> None:
        """The residuals may have become far smaller than they were at the start."""
        if gap < GAP_RESCALING * self.scale:
            residuals = np.minimum(self.at.above + self.at.below, RESIDUAL_CAP * self.margin).sum()
            self.scale = max(min(self.scale, residuals), LEAST_GAP_SCALE * self.first_scale)

    def _predict_and_correct(self, factor: Matrix, weight: Vector, infeasibility: Vector) -> None:
        at = self.at
        A = self.program.A
        gap = self.at.gap

        def direction(to_below: Vector, to_above: Vector) -> _Direction:
            """Solve Newton's equations, given the change of each slack if its dual were to stay."""
            shift = weight * (to_below - to_above)
            move = cholesky_solve(factor, -infeasibility - shift @ A)
            up = weight * (A @ move) + shift
            return _Direction(
                move, up, to_below - at.below * (up / at.up), to_above + at.above * (up / at.down)
            )

        affine = direction(-at.below, -at.above)
        barrier = (self._stepped(affine, 1.0).gap / gap) ** 3 * gap / (2 * len(at.up))  # Mehrotra's choice
        corrected = direction(
            (barrier - affine.up * affine.below) / at.up - at.below,
            (barrier + affine.up * affine.above) / at.down - at.above,
        )
        self.at = self._stepped(corrected, FRACTION_TO_BOUNDARY)

    def _stepped(self, d: _Direction, fraction: float) -> _Iterate:
        """Return the iterate after a full step, or after a fraction of the way to the boundary."""
        at = self.at
        dual = fraction / max(-(d.up / at.up).min(), (d.up / at.down).max(), fraction)
        primal = fraction / max(-(d.below / at.below).min(), -(d.above / at.above).min(), fraction)
        if self.is_curved:  # x then enters the dual constraints
            primal = dual = min(primal, dual)
        below = at.below + primal * d.below
        above = at.above + primal * d.above
        return _Iterate(at.x + primal * d.x, at.up + dual * d.up, at.down - dual * d.up, below, above)
