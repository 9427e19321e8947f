"""The convex model of a kinked objective: a quadratic, plus a hinge at each kink."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import DesignMatrix, Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows, Parts
from derive.runtime.jets import Jet, with_eta
from derive.runtime.numerics.linalg import EPSILON, column_sums, norm
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.nonsmooth.breakpoints import LEAST_SLOPE_JUMP, clearance, either_side
from derive.runtime.solvers.nonsmooth.interior_point import hinge_rise

NULL_EIGENVALUE = 1e-12  # of a Gram matrix, relative to its largest
SAME_PROGRAM = 1e-13  # two models whose numbers agree to this are one
SLOPE_ROUNDING = 8 * EPSILON  # what is left of a slope once its hinges are taken out, if they were all of it


@dataclass(frozen=True, eq=False)
class Hinges:
    """The model, in eta's coordinates. It keeps vectors, and reads X from the rows."""

    problem: Problem  # of eta alone
    row: Any  # for each hinge: its row,
    size: Vector  # the jump of the slope, weighted,
    target: Vector  # the value of X @ W + b at which it lies,
    tilt: Vector  # and the fraction of the jump that lies below zero
    linear: Vector
    quadratic: Matrix
    is_curved: bool  # whether the loss has curvature between its kinks

    @property
    def rows(self) -> MemoryRows:
        """The rows, which are in memory."""
        assert isinstance(self.problem.rows, MemoryRows)
        return self.problem.rows

    def with_proximal_term(self, x: Vector, weight: float) -> Hinges:
        """Return the model plus weight/2 times the squared distance from x."""
        return replace(
            self, linear=self.linear - weight * x, quadratic=self.quadratic + weight * np.eye(len(x))
        )

    def standardized(self, block: Block) -> DesignMatrix:
        """Return the matrix that multiplies x, for some rows."""
        assert self.problem.eta.design is not None
        return self.problem.eta.basis.standardized(block.designs[self.problem.eta.design])

    def summed_rows(self, amounts: Vector) -> Vector:
        """Return the sum of the hinges' rows of that matrix, each times its amount."""
        eta = self.problem.eta
        by_row: Any = np.bincount(self.row, amounts, self.rows.count)
        sums = self.rows.reduce(lambda block: (column_sums(eta.matrix(block), by_row[block.span]),))
        return eta.basis.by_theta(sums[0])

    def predict(self, x: Vector) -> Vector:
        """Return X @ W + b at each hinge."""
        read = self.problem.reader(x, offsets=False)
        return self.rows.collect(lambda block: read(block)[0])[self.row]

    def rise(self, start: Vector, end: Vector) -> float:
        """Return the change of the model between two points."""
        move = end - start
        hinges = self.size @ hinge_rise(self.predict(start) - self.target, self.predict(move), self.tilt)
        smooth = (self.linear + self.quadratic @ (start + move / 2)) @ move
        return hinges + smooth + self.problem.penalty.l1_rates @ (np.abs(end) - np.abs(start))

    def unopposed(self, step: Vector) -> Vector:
        """Return the part of a step that moves no row that has a hinge."""
        counts = np.bincount(self.row, minlength=self.rows.count).astype(float)

        def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
            return Jet(0.0, [0.0], [counts[block.span]])

        values, vectors = np.linalg.eigh(self.problem.of_eta_alone(terms).without_penalty().hessian(step))
        null = vectors[:, values <= NULL_EIGENVALUE * values[-1]]
        return null @ (null.T @ step)

    def is_like(self, other: Hinges) -> bool:
        """Tell whether both are the same linear program, up to a positive factor."""
        if self.quadratic.any() or other.quadratic.any() or not np.array_equal(self.row, other.row):
            return False
        factor = 1.0 if self.problem.penalty.has_l1 else other.size.sum() / self.size.sum()
        pairs = [(self.size * factor, other.size), (self.tilt, other.tilt), (self.target, other.target)]
        same_slope = norm(self.linear * factor - other.linear) <= SAME_PROGRAM * other.size.sum()
        return same_slope and all((np.abs(a - b) <= SAME_PROGRAM * np.abs(b)).all() for a, b in pairs)


class _BlockSplit(NamedTuple):
    hinges: list[tuple[Any, Vector, Vector, Vector]]  # by breakpoint: the rows, sizes, targets and tilts
    slope: Vector  # of the smooth remainder
    curvature: Values


def _split_block(problem: Problem, block: Block, values: Sequence[Values], unit: float) -> _BlockSplit:
    eta = values[0]
    clear = eta  # moved just off any breakpoint, where the kernel's slope is that of one side
    hinges = []
    hinge_slope = np.zeros(len(eta))
    previous = np.full(len(eta), -np.inf)
    for points in problem.loss.sorted_breakpoints(block, values):
        exists = np.isfinite(points)
        points = np.where(exists, points, eta)
        gap = clearance(problem, points, unit)
        exists &= points - previous > gap  # two breakpoints in one place are one kink
        previous = np.where(exists, points, previous)
        slopes, curvatures = either_side(problem, block, values, points, gap)
        slope_below = slopes[0] + gap * curvatures[0]
        jump = slopes[1] - gap * curvatures[1] - slope_below
        clear = np.where(exists & (np.abs(eta - points) < gap), points + gap, clear)
        is_hinge = exists & (jump > LEAST_SLOPE_JUMP * np.abs(slope_below))
        tilt = np.clip(-slope_below / jump, 0, 1)
        hinge_slope += np.where(is_hinge, jump * np.where(clear > points, 1 - tilt, -tilt), 0.0)
        target = points - problem.eta.with_offsets(block, 0.0)
        index = np.flatnonzero(is_hinge)
        size = block.weighted(jump)[index] / problem.rows.total
        hinges.append((index + block.start, size, target[index], tilt[index]))
    at_clear = problem.terms(2, block, with_eta(values, clear))
    is_linear = problem.structure.piecewise_linear and block.censoring is None
    curvature = 0.0 if is_linear else at_clear.at(0, 0)
    slope = at_clear.first[0] - curvature * (clear - eta) - hinge_slope
    return _BlockSplit(
        hinges, np.where(np.abs(slope) > SLOPE_ROUNDING * np.abs(hinge_slope), slope, 0.0), curvature
    )


def _convexified(hessian: Matrix, typical: float) -> Matrix:
    """Return the matrix with its negative eigenvalues reflected."""
    norms = np.sqrt(np.maximum(np.abs(hessian.diagonal()), typical))
    values, vectors = np.linalg.eigh(hessian / norms / norms[:, None])
    return (vectors * np.abs(values)) @ vectors.T * norms * norms[:, None]


def split_at_kinks(problem: Problem, theta: Vector, unit: float) -> Hinges:
    """Return the model at theta. Concave kinks stay in the smooth part, which is linearized across them."""
    read = problem.reader(theta)
    slope, curvature = np.empty((2, problem.rows.count))  # of each row's smooth remainder

    def task(block: Block) -> Parts:
        split = _split_block(problem, block, read(block), unit)
        slope[block.span], curvature[block.span] = split.slope, split.curvature
        return (split.hinges,)

    def remainder(order: int, block: Block, values: Sequence[Values]) -> Jet:
        return Jet(0.0, [slope[block.span]], [curvature[block.span]])

    row, size, target, tilt = map(np.concatenate, zip(*problem.rows.reduce(task)[0], strict=True))
    smooth = problem.of_eta_alone(remainder)
    x = theta[problem.spans[0]]
    is_curved = bool(curvature.any())
    point = smooth.evaluate(x, 2 if is_curved else 1, matrix=True)
    quadratic = point.hessian if is_curved else smooth.penalty.add_curvature(x, np.zeros((len(x), len(x))))
    if is_curved and not problem.structure.convex:
        quadratic = _convexified(quadratic, point.curvature_sizes[0])
    elif smooth.penalty.has_remainder and not is_curved:
        quadratic = np.abs(quadratic)  # it is diagonal
    return Hinges(smooth, row, size, target, tilt, point.gradient - quadratic @ x, quadratic, is_curved)
