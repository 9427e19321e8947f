"""What a loss does where its formula changes case. That can depend on its settings, so it is measured."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.rows import Block, MemoryRows, Parts
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.row_loss import bridge_breakpoints
from derive.runtime.problem.standardize import EPSILON
from derive.runtime.solvers.starts import typical_residual
from derive.runtime.solvers.trust_region import length


@dataclass(frozen=True)
class Breakpoints:
    """The sharpest shape at any joint, and the scale on which to look at it.

    At a "cusp" the curvature is unbounded, at a "kink" the slope jumps up, and at a "crease" it jumps down.
    """

    shape: str = "smooth"
    unit: float = 0.0  # the typical distance of eta from a joint
    moving: bool = False  # whether a joint depends on an estimated parameter

    def width(self, problem: Problem, theta: Vector) -> float:
        """Return a distance from a joint that is too small to matter."""
        return 0.0 if self.shape == "smooth" else 1e-9 * self.unit + 1e-13 * length(theta[problem.spans[0]])

    def bridged(self, problem: Problem, theta: Vector) -> Problem:
        """Return the problem with its derivatives defined on the breakpoints too."""
        if self.shape == "smooth":
            return problem
        return replace(problem, terms=bridge_breakpoints(problem.loss, self.width(problem, theta)))


def clearance(problem: Problem, joint: Any, unit: float) -> Any:
    """Return a distance from a joint that is negligible, yet beyond the joint's own rounding."""
    return 1e-10 * unit + 64 * EPSILON * (np.abs(joint) + (not problem.loss.model.residual))


def either_side(problem: Problem, block: Block, values: Sequence[Values], joint: Vector, gap: Vector) -> Any:
    """Return the slopes and the curvatures, each (2, rows), at `gap` below and above each row's joint."""
    sides = [problem.terms(2, block, [joint + move, *values[1:]]) for move in (-gap, gap)]
    return np.array([[side[at] + np.zeros(len(joint)) for side in sides] for at in (1, 1 + len(values))])


def nearest_breakpoints(problem: Problem, theta: Vector) -> tuple[Vector, Vector]:
    """Return, for rows in memory, the nearest joint and how far eta lies above it."""
    read = problem.reader(theta)
    assert isinstance(problem.rows, MemoryRows)

    def task(block: Block) -> Any:
        values = read(block)
        joint = problem.loss.nearest_joint(block, values)
        return np.c_[joint, values[0] - joint]

    breakpoints, distances = problem.rows.collect(task).T
    return breakpoints, distances


def joint_unit(problem: Problem, theta: Vector) -> float:
    """Return, for rows in memory, the typical distance of eta from a joint."""
    assert isinstance(problem.rows, MemoryRows)
    breakpoints, distances = nearest_breakpoints(problem, theta)
    return typical_residual(distances, breakpoints, problem.rows.weights) or 1.0


def examine_breakpoints(problem: Problem, theta: Vector) -> Breakpoints:
    """Measure the breakpoints on rows in memory, by how the slope and the curvature change with the distance."""
    model, rows, read = problem.loss.model, problem.rows, problem.reader(theta)
    if model.breakpoints is None or not (model.kinked or model.cusped):
        return Breakpoints()
    unit = joint_unit(problem, theta)

    def task(block: Block) -> Parts:
        if block.side is not None and not block.side.all():
            block = block.take(np.flatnonzero(block.side == 0))
        block = block.take(slice(None, None, max(len(block.y) // 1000, 1)))
        values, counts = read(block), np.zeros(3)
        breakpoints = problem.loss.breakpoints(block, values)
        moved = problem.loss.breakpoints(block, [values[0], *(value + 0.1 for value in values[1:])])
        for joint in breakpoints:
            gap = 10 * clearance(problem, joint, unit)
            slopes, bends = either_side(problem, block, values, joint, gap)
            far_slopes, far_bends = either_side(problem, block, values, joint, 16 * gap)
            jump, bend = slopes[1] - slopes[0], np.abs(bends).sum(axis=0)
            # Across a smooth joint the change of slope grows with the distance, 16 times here.
            is_sharp = np.abs(jump) > np.maximum(1e-9 * np.abs(slopes[0]), np.ptp(far_slopes, axis=0) / 15)
            is_steep = bend > np.maximum(1.05 * np.abs(far_bends).sum(axis=0), 1e-6 * np.abs(jump) / gap)
            counts += np.sum(is_sharp & np.array([is_steep & model.cusped, jump > 0, jump < 0]), axis=1)
        return counts, not np.array_equal(breakpoints, moved)

    counts, moving = rows.reduce(task)
    if not counts.any() and not (model.cusped and problem.loss.free):  # an estimated power may fall below 2
        return Breakpoints()
    return Breakpoints(("cusp", "kink", "crease")[np.argmax(counts > 0)], unit, bool(moving))
