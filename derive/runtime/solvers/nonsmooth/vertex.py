"""Purification: from the interior point's answer to an exact vertex, as a simplex method would end on."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Indices, Matrix, Vector, is_sparse
from derive.runtime.numerics.linalg import EPSILON, norm, row_norms
from derive.runtime.solvers.nonsmooth.interior_point import HingeProgram, InteriorPoint

INDEPENDENT_HINGE = 1e-9  # how much of a unit row must lie outside the span of those already pinned
MOVABLE_HINGE = 2 * INDEPENDENT_HINGE  # larger, so that a hinge that passes this can always be pinned
VERTEX_ROUNDING = 8 * EPSILON  # of a change of the objective, relative to its terms
FACE_RANK_TOLERANCE = 1e-13  # of the quadratic on the face that the active hinges leave free
VERTEX_REFINEMENTS = 2


def purified(method: InteriorPoint) -> tuple[Vector, Any]:
    """Return a vertex that is as low as the method's point, or else that point, and the hinges under it."""
    program = method.program
    at = method.at
    norms = method.norms
    # At the optimum either a hinge's residual vanishes, or its slope is at a bound.
    closeness = (at.above + at.below) / (norms * method.scale / norms.sum()) / np.minimum(at.up, at.down)
    on_hinge = np.flatnonzero(closeness < 1)
    vertex, active = _to_vertex(program, at.x, on_hinge[np.argsort(closeness[on_hinge])], norms)
    rounding = VERTEX_ROUNDING * (norms[active].sum() * norm(at.x) + norms.sum() * norm(vertex - at.x))
    return (vertex, active) if program.rise(at.x, vertex) <= at.gap + rounding else (at.x, on_hinge)


class _Face:
    """The points that lie on some independent hinges. The columns of `free` span the moves still open."""

    def __init__(self, program: HingeProgram, norms: Vector) -> None:
        self.program = program
        self.norms = norms
        self.pinned = np.arange(0)
        self.free = np.eye(len(program.linear))

    @property
    def dimension(self) -> int:
        return self.free.shape[1]

    def _unit_rows(self, hinges: Indices) -> Matrix:
        rows = self.program.A[hinges]
        return (rows.toarray() if is_sparse(rows) else rows) / self.norms[hinges, None]

    def pin(self, hinges: Indices) -> None:
        """Close the moves that would leave these hinges, up to the first that earlier ones imply."""
        hinges = hinges[: self.dimension]
        rotation, triangle = np.linalg.qr((self._unit_rows(hinges) @ self.free).T, mode="complete")
        count = np.count_nonzero(np.logical_and.accumulate(np.abs(triangle.diagonal()) > INDEPENDENT_HINGE))
        self.pinned, self.free = np.r_[self.pinned, hinges[:count]], self.free @ rotation[:, count:]

    def project(self, x: Vector) -> Vector:
        """Return the nearest point of the face."""
        system = np.vstack([self._unit_rows(self.pinned), self.free.T])
        pinned = self.pinned
        for _ in range(VERTEX_REFINEMENTS):
            missing = (self.program.target[pinned] - self.program.A[pinned] @ x) / self.norms[pinned]
            x = x + np.linalg.solve(system, np.r_[missing, np.zeros(self.dimension)])
        return x


def _to_vertex(program: HingeProgram, x: Vector, active: Indices, norms: Vector) -> tuple[Vector, Any]:
    """Move onto the active hinges exactly, then along any flat floor to a corner of it."""
    A = program.A
    Q = program.quadratic
    face = _Face(program, norms)
    waiting = active
    while len(waiting) and face.dimension:
        face.pin(waiting)
        waiting = waiting[1:][row_norms(A[waiting[1:]] @ face.free) > MOVABLE_HINGE * norms[waiting[1:]]]
    x = face.project(x)
    if Q.any():
        slopes = np.where(A @ x > program.target, 1 - program.tilt, -program.tilt)
        slopes[active] = 0.0
        gradient = face.free.T @ (program.linear + Q @ x + slopes @ A)
        hessian = face.free.T @ Q @ face.free
        return x - face.free @ np.linalg.lstsq(hessian, gradient, rcond=FACE_RANK_TOLERANCE)[0], active
    while face.dimension:
        speed = A @ face.free[:, 0]
        distance = np.where(np.abs(speed) > MOVABLE_HINGE * norms, (program.target - A @ x) / speed, np.inf)
        hinge = int(np.argmin(np.abs(distance)))
        if np.isinf(distance[hinge]):
            return x, active
        x = x + distance[hinge] * face.free[:, 0]
        active = np.r_[active, hinge]
        face.pin(active[-1:])
    return face.project(x), active
