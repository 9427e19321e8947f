"""BFGS updates, which learn curvature from gradients alone. See Nocedal and Wright (2006), chapters 6-7."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.numerics.linalg import PIVOT_MARGIN, cholesky_factor, cholesky_solve, norm
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.solvers.newton.line_search import line_search
from derive.runtime.solvers.newton.stopping import CONTRACTION_MARGIN, LAST_EXACT_STEP, StoppingRule
from derive.runtime.solvers.newton.units import Units

# BFGS steps end after so many slow ones, or at one that grows.
BFGS_SLOW_CONTRACTION, BFGS_SLOW_STEPS, BFGS_GROWING_CONTRACTION = 0.3, 4, 1.5
# If they fail on steps this short, or after so many iterations, the fault lies with the first Hessian.
BFGS_NEAR_STEP, BFGS_LATE_ITERATION = 0.1, 8
REMEMBERED_MOVES = 15  # more save few passes, and each costs two vectors of memory
# Unless so many steps shrink the gradient so much, the problem is ill-conditioned, and Newton's to solve.
WATCHED_STEPS, LEAST_SHRINKING = 25, 10


class BfgsEnd(NamedTuple):
    """Where BFGS steps stopped, and why."""

    point: Point
    last_size: float = np.inf  # of the last move, if they have converged
    was_misled: bool = False  # by the Hessian that they began from


def bfgs_descent(stopping: StoppingRule, origin: Point, point: Point, units: Units, noise: float) -> BfgsEnd:
    """Go on from `point` with the Hessian at `origin`, at one pass a step, while steps shrink fast."""
    problem, budget = stopping.problem, stopping.budget
    factor = cholesky_factor(origin.hessian, margin=0.0)
    pairs: list[tuple[Vector, Vector]] = []
    before = origin
    slow_steps = 0
    while factor is not None and not budget.spent:
        move = point.theta - before.theta
        if move @ (change := point.gradient - before.gradient) > 0:
            pairs.append((move, change))
        step = -_inverse_times(point.gradient, pairs, partial(cholesky_solve, factor))
        size, last_size = units.size(step), units.size(move)
        contraction = size / last_size if last_size else np.inf
        if stopping.is_accurate(size, contraction, -float(point.gradient @ step), origin, units):
            return BfgsEnd(point, last_size)  # a fresh Hessian must agree
        slow_steps += contraction > BFGS_SLOW_CONTRACTION
        is_worth_trying = contraction < BFGS_GROWING_CONTRACTION and slow_steps < BFGS_SLOW_STEPS
        # The Hessian that the standard errors need can take the last step, and so saves two of these.
        is_near = budget.keeps_hessian and CONTRACTION_MARGIN * contraction * size < LAST_EXACT_STEP
        trial = problem.evaluate(point.theta + step, 2 if is_near else 1) if is_worth_trying else None
        if trial is None or not (trial.finite and trial.value <= point.value + noise):
            was_misled = size < BFGS_NEAR_STEP or len(budget.history) > BFGS_LATE_ITERATION
            return BfgsEnd(point, was_misled=was_misled)
        before, point = point, trial
        budget.record(trial.value)
        if is_near:
            return BfgsEnd(point, size)
    return BfgsEnd(point)


def suits_limited_memory(problem: Problem) -> bool:
    """Tell whether a wide problem has one optimum, by its ridge, and no factor to precondition it."""
    eta = problem.eta
    if problem.size <= WIDE or eta.basis.gram is not None:
        return False
    is_smooth = not (problem.penalty.is_nonsmooth or problem.structure.breakpoints)
    is_convex = problem.structure.convex and not problem.has_others
    return is_smooth and is_convex and eta.penalty.is_ridge and bool(np.all(eta.penalty.ridges))


def limited_memory_descent(problem: Problem, start: Point, units: Units, noise: float, tol: float) -> Point:
    """Take L-BFGS steps from a point with its Hessian's diagonal, until one is shorter than `tol`.

    Conjugate gradients start afresh at each of Newton's steps. These steps keep what they have learnt.
    """
    diagonal = np.maximum(start.hessian, PIVOT_MARGIN * units.typical / units.each**2)
    pairs: deque[tuple[Vector, Vector]] = deque(maxlen=REMEMBERED_MOVES)
    point = start
    watched = np.inf
    scale = 1.0
    while LEAST_SHRINKING * norm(point.gradient * units.each) < watched:
        watched = norm(point.gradient * units.each)
        for _ in range(WATCHED_STEPS):
            step = -_inverse_times(point.gradient, pairs, partial(np.multiply, scale / diagonal))
            if not units.size(step) > tol + units.rounding:
                return point
            after, step_length = line_search(problem, point, step, noise)
            move = after.theta - point.theta
            change = after.gradient - point.gradient
            if not (step_length and move @ change > 0):
                return after
            pairs.append((move, change))
            scale = move @ change / (change @ (change / diagonal))
            point = after
    return point


def _inverse_times(
    vector: Vector, pairs: Sequence[tuple[Vector, Vector]], first: Callable[[Vector], Vector]
) -> Vector:
    """Multiply by an inverse Hessian: `first`, updated by some moves and their changes of the gradient."""
    weights = []
    for move, change in reversed(pairs):
        weights.append(move @ vector / (move @ change))
        vector = vector - weights[-1] * change
    vector = first(vector)
    for (move, change), weight in zip(pairs, reversed(weights), strict=True):
        vector += (weight - change @ vector / (move @ change)) * move
    return vector
