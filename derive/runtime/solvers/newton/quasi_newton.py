"""BFGS updates, which learn curvature from gradients alone. See Nocedal and Wright (2006), chapters 6-7."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.numerics.linalg import PIVOT_MARGIN, norm
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.solvers.newton.line_search import line_search
from derive.runtime.solvers.newton.units import Units

REMEMBERED_MOVES = 15  # more save few passes, and each costs two vectors of memory
# Unless so many steps shrink the gradient so much, the problem is ill-conditioned, and Newton's to solve.
WATCHED_STEPS, LEAST_SHRINKING = 25, 10


def bfgs_update(inverse: Matrix, move: Vector, change: Vector) -> Matrix:
    """Return an inverse Hessian that also maps a change of the gradient to the move that caused it."""
    curvature = move @ change
    if not curvature > 0:
        return inverse
    image = inverse @ change
    half = np.outer(move, ((1 + change @ image / curvature) * move / 2 - image) / curvature)
    return inverse + half + half.T


def limited_memory_descent(problem: Problem, start: Point, units: Units, noise: float, tol: float) -> Point:
    """Take L-BFGS steps from a point with its Hessian's diagonal, until one is shorter than `tol`.

    Conjugate gradients start afresh at each of Newton's steps. These steps keep what they have learnt.
    """
    diagonal = np.maximum(start.hessian, PIVOT_MARGIN * units.typical / units.each**2)
    pairs: deque[tuple[Vector, Vector]] = deque(maxlen=REMEMBERED_MOVES)
    point, watched = start, np.inf
    while LEAST_SHRINKING * norm(point.gradient * units.each) < watched:
        watched = norm(point.gradient * units.each)
        for _ in range(WATCHED_STEPS):
            step = -_inverse_times(point.gradient, pairs, diagonal)
            if not units.size(step) > tol + units.rounding:
                return point
            after, step_length = line_search(problem, point, step, noise)
            move, change = after.theta - point.theta, after.gradient - point.gradient
            if not (step_length and move @ change > 0):
                return after
            pairs.append((move, change))
            point = after
    return point


def _inverse_times(vector: Vector, pairs: Sequence[tuple[Vector, Vector]], diagonal: Vector) -> Vector:
    """Multiply by the inverse Hessian that the moves and their changes of the gradient imply."""
    weights = []
    for move, change in reversed(pairs):
        weights.append(move @ vector / (move @ change))
        vector = vector - weights[-1] * change
    vector = vector / diagonal
    if pairs:
        move, change = pairs[-1]
        vector *= move @ change / (change @ (change / diagonal))
    for (move, change), weight in zip(pairs, reversed(weights), strict=True):
        vector += (weight - change @ vector / (move @ change)) * move
    return vector
