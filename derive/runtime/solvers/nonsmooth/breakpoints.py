"""What a loss does where its formula changes case. That can depend on its settings, so it is measured."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows, Parts
from derive.runtime.jets import with_eta
from derive.runtime.numerics.linalg import EPSILON
from derive.runtime.numerics.quantiles import typical_residual
from derive.runtime.problem.objective import Problem
from derive.runtime.stages.family import RowLoss

NEGLIGIBLE_DISTANCE = 1e-10  # from a breakpoint, relative to the typical distance
BREAKPOINT_ROUNDING = 64 * EPSILON  # relative; a breakpoint is itself computed from y
LEAST_SLOPE_JUMP = 1e-9  # relative to the slope; less is rounding
EXAMINED_ROWS = 1000  # of each block
NEAR_PROBE, FAR_PROBE = 10, 16  # the near probe in clearances, and the far one in near ones
CUSP_CURVATURE_RATIO = 1.05  # at a cusp the curvature is larger by this at the near probe,
CUSP_CURVATURE_FLOOR = 1e-6  # and at least this fraction of the secant across the breakpoint
MOVING_PROBE = 0.1  # the change of the other variables that shows whether a breakpoint follows them
ON_BREAKPOINT = 1e-5  # of the typical distance; a solver that a kink has stopped gets nearer than this


class Sharpness(Enum):
    """What a loss may do at a breakpoint, the hardest to fit first."""

    CUSP = "the curvature is unbounded"
    KINK = "the slope jumps up"
    CONCAVE_KINK = "the slope jumps down"


@dataclass(frozen=True)
class Breakpoints:
    """The sharpest shape at any breakpoint, and the scale on which to look at it."""

    sharpness: Sharpness
    unit: float  # the typical distance of eta from a breakpoint


def clearance(problem: Problem, points: Vector, unit: float) -> Vector:
    """Return a distance from each breakpoint that is negligible, yet beyond its own rounding."""
    size = (
        np.abs(points) if problem.structure.location else np.abs(points) + 1
    )  # a link's rounding is absolute
    return NEGLIGIBLE_DISTANCE * unit + BREAKPOINT_ROUNDING * size


def either_side(
    problem: Problem, block: Block, values: Sequence[Values], points: Vector, gap: Vector
) -> tuple[Matrix, Matrix]:
    """Return the slopes and the curvatures, each (2, rows), at `gap` below and above each row's point.

    They may lack a numeric log Z, which is smooth there, and would cost an integral for each row.
    """
    terms = problem.terms
    if problem.loss.model.normalizer is not None and terms is problem.loss:
        terms = replace(problem.loss, model=problem.loss.model.unnormalized())
    sides = [terms(2, block, with_eta(values, points + move)) for move in (-gap, gap)]
    zeros = np.zeros(block.count)
    return np.array([s.first[0] + zeros for s in sides]), np.array([s.at(0, 0) + zeros for s in sides])


def nearest_breakpoint(loss: RowLoss, block: Block, values: Sequence[Values]) -> Vector:
    """Return for each row the breakpoint that is nearest to its eta."""
    points = loss.sorted_breakpoints(block, values)
    return np.take_along_axis(points, np.abs(points - values[0]).argmin(axis=0)[None], axis=0)[0]


def breakpoint_distances(problem: Problem, theta: Vector) -> tuple[Vector, Vector]:
    """Return, for rows in memory, the nearest breakpoint and how far eta lies above it."""
    read = problem.reader(theta)
    assert isinstance(problem.rows, MemoryRows)

    def task(block: Block) -> Any:
        values = read(block)
        nearest = nearest_breakpoint(problem.loss, block, values)
        return np.c_[nearest, values[0] - nearest]

    points, distances = problem.rows.collect(task).T
    return points, distances


def breakpoint_unit(problem: Problem, theta: Vector) -> float:
    """Return, for rows in memory, the typical distance of eta from a breakpoint."""
    assert isinstance(problem.rows, MemoryRows)
    points, distances = breakpoint_distances(problem, theta)
    return typical_residual(distances, points, problem.rows.weights) or 1.0


def rests_on_moving_breakpoint(problem: Problem, theta: Vector, unit: float) -> bool:
    """Tell whether some row's eta lies on a breakpoint that depends on another variable."""
    read = problem.reader(theta)
    find = problem.structure.breakpoints
    assert find is not None

    def task(block: Block) -> Parts:
        values = read(block)
        moved = [values[0], *(value + MOVING_PROBE for value in values[1:])]
        here, there = (find(block.y, *problem.loss.others(block, each)) for each in (values, moved))
        pairs = zip(here, there, strict=True)
        return (sum(np.sum((a != b) & (np.abs(values[0] - a) < ON_BREAKPOINT * unit)) for a, b in pairs),)

    return problem.has_others and problem.rows.reduce(task)[0] > 0


def _shapes_at(
    problem: Problem, block: Block, values: Sequence[Values], points: Vector, unit: float
) -> list[Sharpness]:
    """Return the shapes that some row has at its point, by how the slope and the curvature change nearby."""
    gap = NEAR_PROBE * clearance(problem, points, unit)
    slopes, curvatures = either_side(problem, block, values, points, gap)
    far_slopes, far_curvatures = either_side(problem, block, values, points, FAR_PROBE * gap)
    jump = slopes[1] - slopes[0]
    smooth_jump = np.ptp(far_slopes, axis=0) / (FAR_PROBE - 1)  # which would grow with the distance
    is_sharp = np.abs(jump) > np.maximum(LEAST_SLOPE_JUMP * np.abs(slopes[0]), smooth_jump)
    is_steep = np.abs(curvatures).sum(axis=0) > np.maximum(
        CUSP_CURVATURE_RATIO * np.abs(far_curvatures).sum(axis=0), CUSP_CURVATURE_FLOOR * np.abs(jump) / gap
    )
    rows_with = {
        Sharpness.CUSP: is_steep & problem.structure.cusped,
        Sharpness.KINK: jump > 0,
        Sharpness.CONCAVE_KINK: jump < 0,
    }
    return [shape for shape, rows in rows_with.items() if (is_sharp & rows).any()]


def examine_breakpoints(problem: Problem, theta: Vector) -> Breakpoints | None:
    """Measure the breakpoints on rows in memory. Return None if the loss is smooth at all that are known."""
    if problem.structure.breakpoints is None:
        return None
    read = problem.reader(theta)
    unit = breakpoint_unit(problem, theta)

    def task(block: Block) -> Parts:
        exact = block.exact_rows()
        block = exact if exact.count else block
        block = block.take(slice(None, None, max(block.count // EXAMINED_ROWS, 1)))
        values = read(block)
        points = problem.loss.sorted_breakpoints(block, values)
        return ([shape for each in points for shape in _shapes_at(problem, block, values, each, unit)],)

    shapes = problem.rows.reduce(task)[0]
    if not shapes and problem.structure.cusped and problem.has_others:
        shapes = [Sharpness.CUSP]  # an estimated power may fall below 2
    sharpest = next((shape for shape in Sharpness if shape in shapes), None)
    return None if sharpest is None else Breakpoints(sharpest, unit)
