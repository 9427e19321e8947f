"""Levenberg-Marquardt steps for all the groups of a stack at once. A group leaves as it converges."""

from typing import Any, NamedTuple

import numpy as np

from derive.groups.algebra import backward, cholesky, forward
from derive.groups.stack import Stack
from derive.runtime.arrays import Array, Indices, Matrix, Vector
from derive.runtime.curves.projection import LONGEST_LINKED_STEP
from derive.runtime.curves.search import SAME_MINIMUM

MOST_STEPS = 50  # a group that needs more is better served by the ordinary fit
LAST_STEP = 1e-5  # in standard errors; a step so short is taken unseen, and leaves a small part of itself
FIRST_DAMPING = 1e-3  # relative to the Hessian's diagonal
RELAXING = 0.1  # the damping's factor after a success
TIGHTENING = 10.0  # and after a failure
MOST_DAMPING = 1e10
LOSS_ROUNDING = 1e-12  # relative; a rise below this is no failure


class Descents(NamedTuple):
    """Where each of g descents ended."""

    theta: Matrix  # (p, g)
    value: Vector
    hessian: Any  # (p, p, g)
    converged: Any

    def take(self, places: Indices) -> "Descents":
        """Return some of them."""
        return Descents(*(part[..., places] for part in self))

    def put(self, places: Indices, others: "Descents") -> None:
        """Replace some of them."""
        for part, other in zip(self, others, strict=True):
            part[..., places] = other


def descend(stack: Stack, start: Matrix, steps: int = MOST_STEPS, rivals: int = 1) -> Descents:
    """Minimize each group's loss from its column of `start`.

    Each run of so many `rivals` has the same rows. One is given up if it slows down far above their
    lowest, or has all but reached a minimum that another has found.
    """
    theta = start.copy()
    gains = np.zeros(stack.count)
    value, gradient, hessian = stack.expand(theta, np.arange(stack.count))
    converged = np.zeros(stack.count, bool)
    damping = np.full(stack.count, FIRST_DAMPING)
    rows = np.count_nonzero(stack.weight, axis=0)
    is_linked = [p.link != "identity" for p in stack.curve.free] if stack.curve else []
    moving = np.flatnonzero(np.isfinite(value))
    for remaining in range(steps, 0, -1):
        factor = cholesky(hessian.take(moving, axis=2))
        whitened = forward(factor, gradient.take(moving, axis=1))
        variance = 2 * value[moving] / rows[moving] if stack.is_quadratic else 1.0
        is_near = np.square(whitened).sum(axis=0) < LAST_STEP**2 * variance
        theta[:, moving[is_near]] -= np.array(backward(factor, whitened))[:, is_near]
        converged[moving[is_near]] = True
        moving = moving[~is_near & (damping[moving] < MOST_DAMPING)]
        if not len(moving):
            break
        step = _damped_step(gradient.take(moving, axis=1), hessian.take(moving, axis=2), damping[moving])
        step /= np.abs(step[is_linked] / LONGEST_LINKED_STEP).max(axis=0, initial=1.0)
        trial = stack.expand(theta[:, moving] - step, moving)
        is_lower = trial.value <= value[moving] + LOSS_ROUNDING * np.abs(value[moving])
        better = moving[is_lower]
        theta[:, better] -= step[:, is_lower]
        gain = value[moving] - trial.value
        is_slowing = is_lower & (gain < gains[moving])
        gains[better] = gain[is_lower]
        for kept, found in zip((value, gradient, hessian), trial, strict=True):
            kept[..., better] = found[..., is_lower]
        tightened = np.maximum(damping[moving] * TIGHTENING, FIRST_DAMPING)
        damping[moving] = np.where(is_lower, damping[moving] * RELAXING, tightened)
        if rivals > 1:
            gap = value[moving] - _lowest(value, rivals)[moving]
            has_joined = (
                np.abs(value / _lowest(np.where(converged, value, np.inf), rivals) - 1) < SAME_MINIMUM
            )
            moving = moving[~((is_slowing & (gain * remaining < gap)) | (has_joined[moving] & (gap > 0)))]
    return Descents(theta, value, hessian, converged)


def _lowest(values: Vector, rivals: int) -> Vector:
    """Return for each value the lowest in its run."""
    return np.fmin.reduce(values.reshape(-1, rivals), axis=1).repeat(rivals)


def _damped_step(gradient: Matrix, hessian: Array, damping: Vector) -> Matrix:
    factor = cholesky(hessian * (1 + damping * np.eye(len(hessian))[:, :, None]))
    return np.array(backward(factor, forward(factor, gradient)))
