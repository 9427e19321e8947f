"""An interior-point method for a convex quadratic plus a sum of hinges, which ends on an exact vertex.

It minimizes  linear @ x + x @ quadratic @ x / 2 + sum(max(r, 0) - tilt * r),  where r = A @ x - target.
The method is Mehrotra's predictor-corrector on the bounded dual, as in Portnoy and Koenker (1997).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.validation import is_sparse
from derive.runtime.problem.standardize import EPSILON, weighted_product
from derive.runtime.solvers.starts import typical_residual
from derive.runtime.solvers.trust_region import cholesky_root, length, solve_by_root

FAR_HINGE = 1e9  # in typical residuals; a minimizer that moves nearly this far must be solved for again


@dataclass(frozen=True, eq=False)
class HingeProgram:
    """The problem above. Each row of A carries the size of its hinge, and each tilt lies in [0, 1]."""

    A: Any
    target: Vector
    tilt: Vector
    linear: Vector
    quadratic: Matrix

    def rise(self, start: Vector, end: Vector) -> float:
        """Return the change of the objective between two points, without the rounding of its far rows."""
        move = end - start
        smooth = (self.linear + self.quadratic @ (start + move / 2)) @ move
        return smooth + hinge_rise(self.A @ start - self.target, self.A @ move, self.tilt).sum()


def hinge_rise(residual: Vector, change: Vector, tilt: Vector) -> Vector:
    """Return how much each tilted hinge rises as its residual changes."""
    above = np.where(residual > 0, np.maximum(change, -residual), np.maximum(residual + change, 0.0))
    return above - tilt * change


def row_norms(A: Any) -> Vector:
    """Return the length of each row."""
    return np.sqrt(A.power(2).sum(axis=1) if is_sparse(A) else np.einsum("ij,ij->i", A, A))


def solve_hinges(program: HingeProgram, x: Vector, rough: bool = False) -> tuple[Vector, Any] | None:
    """Return the minimizer, from a start x, and the hinges that it sits on; None if there is no minimum."""
    A, Q, norms = program.A, program.quadratic, row_norms(program.A)
    residual = A @ x - program.target
    # The dual of each hinge is its slope, `up`, in (0, 1). The residual is `above - below`.
    up = np.clip(program.tilt, 0.02, 0.98)
    down = 1 - up
    margin = norms * (typical_residual(residual / norms, program.target / norms) or length(x) or 1.0)
    residual = np.clip(residual, -FAR_HINGE * margin, FAR_HINGE * margin)  # only its side matters
    above, below = np.maximum(residual, 0) + margin / 2, np.maximum(-residual, 0) + margin / 2
    first_gap = unit = np.minimum(np.abs(residual), 10 * margin).sum() + margin.sum()
    force = program.linear - program.tilt @ A
    for iteration in range(300):
        imbalance = force + Q @ x + up @ A
        gap = up @ below + down @ above
        if gap < 1e-3 * unit:  # the residuals may have become far smaller than they were at the start
            unit = max(min(unit, np.minimum(above + below, 10 * margin).sum()), 1e-6 * first_gap)
        is_balanced = length(imbalance) <= 1e-7 * (norms.sum() + length(force))
        if is_balanced and gap <= (1e-4 if rough else 1e-16 if Q.any() else 1e-12) * unit:
            break
        weight = 1 / (below / up + above / down)
        root = _nearly_cholesky(weighted_product(A, weight, A) + Q)
        if root is None or not np.isfinite(gap) or gap > 1e30 * first_gap or iteration == 299:
            return None

        push_below, push_above, shrink = -below, -above, 1.0
        for is_corrector in (False, True):
            pull = weight * (push_below - push_above)
            move = solve_by_root(root, -imbalance - pull @ A)
            d_up = weight * (A @ move) + pull
            rise_up, fall_down = d_up / up, d_up / down
            d_below, d_above = push_below - below * rise_up, push_above + above * fall_down
            dual = shrink / max(-rise_up.min(), fall_down.max(), shrink)
            primal = shrink / max(-(d_below / below).min(), -(d_above / above).min(), shrink)
            if Q.any():
                primal = dual = min(primal, dual)
            new_up, new_down = up + dual * d_up, down - dual * d_up
            new_below, new_above = below + primal * d_below, above + primal * d_above
            if not is_corrector:
                aim = ((new_up @ new_below + new_down @ new_above) / gap) ** 3 * gap / (2 * len(up))
                push_below = (aim - d_up * d_below) / up - below
                push_above = (aim + d_up * d_above) / down - above
                shrink = 0.9995
        x, up, down, below, above = x + primal * move, new_up, new_down, new_below, new_above
    if rough:
        return x, np.arange(0)
    closeness = (above + below) / (norms * unit / norms.sum()) / np.minimum(up, down)
    on_hinge = np.flatnonzero(closeness < 1)
    vertex, active = _to_vertex(program, x, on_hinge[np.argsort(closeness[on_hinge])], norms)
    allowance = gap + 8 * EPSILON * (norms[active].sum() * length(x) + norms.sum() * length(vertex - x))
    return (vertex, active) if program.rise(x, vertex) <= allowance else (x, on_hinge)


def _nearly_cholesky(matrix: Matrix) -> Matrix | None:
    """Return a Cholesky factor, raising the diagonal where rounding has made the matrix singular."""
    diagonal = matrix.diagonal().copy()
    for lift in (0.0, 1e-14, 1e-11, 1e-8):
        np.fill_diagonal(matrix, diagonal * (1 + lift) + (diagonal == 0) * diagonal.max())
        root = cholesky_root(matrix, margin=0.0)
        if root is not None:
            return root
    return None


def _to_vertex(program: HingeProgram, x: Vector, active: Any, norms: Vector) -> tuple[Vector, Any]:
    """Move onto the active hinges exactly, then along any flat floor to a corner of it."""
    A, Q, size = program.A, program.quadratic, len(x)
    chosen, free = active[:0], np.eye(size)  # the columns of `free` span the moves still open

    def unit_rows(hinges: Any) -> Matrix:
        return (A[hinges].toarray() if is_sparse(A) else A[hinges]) / norms[hinges, None]

    def pin(hinges: Any) -> None:
        """Close the moves that would leave these hinges, up to the first that earlier ones imply."""
        nonlocal chosen, free
        hinges = hinges[: free.shape[1]]
        basis, root = np.linalg.qr((unit_rows(hinges) @ free).T, mode="complete")
        count = np.cumprod(np.abs(root.diagonal()) > 1e-9).sum()
        chosen, free = np.r_[chosen, hinges[:count]], free @ basis[:, count:]

    def settled(x: Vector) -> Vector:
        system = np.vstack([unit_rows(chosen), free.T])
        for _ in range(2):
            missing = (program.target[chosen] - A[chosen] @ x) / norms[chosen]
            x = x + np.linalg.solve(system, np.r_[missing, np.zeros(free.shape[1])])
        return x

    waiting = active
    while len(waiting) and free.shape[1]:
        pin(waiting)
        waiting = waiting[1:][row_norms(A[waiting[1:]] @ free) > 2e-9 * norms[waiting[1:]]]
    x = settled(x)
    if Q.any():
        slopes = (A @ x > program.target) - program.tilt
        slopes[active] = 0.0
        gradient = free.T @ (program.linear + Q @ x + slopes @ A)
        return x - free @ np.linalg.lstsq(free.T @ Q @ free, gradient, rcond=1e-13)[0], active
    while free.shape[1]:
        speed = A @ free[:, 0]
        distance = np.where(np.abs(speed) > 2e-9 * norms, (program.target - A @ x) / speed, np.inf)
        hinge = int(np.argmin(np.abs(distance)))
        if np.isinf(distance[hinge]):
            return x, active
        x, active = x + distance[hinge] * free[:, 0], np.r_[active, hinge]
        pin(active[-1:])
    return settled(x), active
