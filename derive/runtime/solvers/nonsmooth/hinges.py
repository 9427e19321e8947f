"""A kinked loss as a smooth part plus a hinge at each kink, and that model's minimum on many rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.rows import Block, MemoryRows, Parts
from derive.runtime.data.validation import is_sparse
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.standardize import EPSILON, column_sums, scale_rows
from derive.runtime.solvers.nonsmooth.breakpoints import clearance, either_side
from derive.runtime.solvers.nonsmooth.interior_point import HingeProgram, hinge_rise, row_norms, solve_hinges
from derive.runtime.solvers.trust_region import length


@dataclass(frozen=True, eq=False)
class Hinges:
    """The convex model of a kinked objective in W and b. It keeps vectors, and reads X from the rows."""

    problem: Problem  # of W and b alone
    row: Any  # for each hinge: its row,
    size: Vector  # the jump of the slope, weighted,
    target: Vector  # the value of X @ W + b at which it lies,
    tilt: Vector  # and the share of the jump that lies below zero
    linear: Vector
    quadratic: Matrix
    is_curved: bool  # whether the loss bends between its kinks

    @property
    def rows(self) -> MemoryRows:
        """The rows, which are in memory."""
        assert isinstance(self.problem.rows, MemoryRows)
        return self.problem.rows

    def predict(self, x: Vector) -> Vector:
        """Return X @ W + b at each hinge."""
        read = self.problem.reader(x, offset=False)
        return self.rows.collect(lambda block: read(block)[0])[self.row]

    def rise(self, start: Vector, end: Vector) -> float:
        """Return the change of the model between two points."""
        move = end - start
        hinges = self.size @ hinge_rise(self.predict(start) - self.target, self.predict(move), self.tilt)
        smooth = (self.linear + self.quadratic @ (start + move / 2)) @ move
        return hinges + smooth + self.problem.l1_rates @ (np.abs(end) - np.abs(start))

    def unopposed(self, step: Vector) -> Vector:
        """Return the part of a step that moves no row that has a hinge."""
        counts = np.bincount(self.row, minlength=self.rows.count)

        def terms(order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
            return 0.0, 0.0, 1.0 * counts[block.start :][: len(block.y)]

        gram = replace(self.problem, terms=terms, l2=0.0).evaluate(step, 2, matrix=True).hessian
        values, vectors = np.linalg.eigh(gram)
        idle = vectors[:, values <= 1e-12 * values[-1]]
        return idle @ (idle.T @ step)

    def is_like(self, other: Hinges) -> bool:
        """Tell whether both are the same linear program, up to a positive factor."""
        if self.quadratic.any() or other.quadratic.any() or not np.array_equal(self.row, other.row):
            return False
        factor = 1.0 if self.problem.l1 else other.size.sum() / self.size.sum()
        pairs = [(self.size * factor, other.size), (self.tilt, other.tilt), (self.target, other.target)]
        same_force = length(self.linear * factor - other.linear) <= 1e-13 * other.size.sum()
        return same_force and all((np.abs(a - b) <= 1e-13 * np.abs(b)).all() for a, b in pairs)

    def minimize(self, x: Vector, is_near: bool) -> Vector | None:
        """Return the minimizer, or None if there is none. `is_near` says that x is already close to it.

        On many rows this follows Portnoy and Koenker (1997): a fit to a sample shows which hinges lie
        clearly on one side, those are merged, and the answer stands once none of them has changed side.
        """
        count, frame = len(self.row), self.problem.frames[0]
        band = int(0.7 * (count * len(x)) ** (2 / 3)) + 500
        if 3 * band > count:
            return self._solve(x, np.arange(count))
        norms = self.rows.collect(lambda block: row_norms(frame.standardized(block.designs[0])))[self.row]
        if not is_near:
            chance = np.minimum(norms * self.size * (band / (norms @ self.size)), 1.0)
            drawn = np.flatnonzero(np.random.default_rng(0).random(count) < chance)
            pilot = self._solve(x, drawn, 1 / chance[drawn], rough=True)
            x = x if pilot is None else pilot
        while 2 * band < count:
            residual = self.predict(x) - self.target
            distance = np.abs(residual) / norms
            sides = np.sign(residual) * (distance > np.partition(distance, band)[band])
            for _ in range(4):
                found = self._solve(x, np.flatnonzero(sides == 0), merged=sides)
                if found is None:
                    break
                wrong = sides * (self.predict(found) - self.target) < -16 * EPSILON * np.abs(self.target)
                if not wrong.any():
                    return found
                if wrong.sum() > band / 4:
                    break
                x, sides[wrong] = found, 0
            x = found if found is not None and self.rise(x, found) < 0 else x
            band *= 2
        return self._solve(x, np.arange(count))

    def _solve(self, x: Vector, some: Any, boost: Any = 1.0, merged: Any = None, rough: bool = False) -> Any:
        """Solve with `some` hinges, times `boost`, and those on each side of `merged` summed into one."""
        frame, rates = self.problem.frames[0], self.problem.l1_rates
        size = self.size[some] * boost
        A = scale_rows(frame.standardized(self.rows.take(self.row[some]).designs[0]), size)
        penalized = np.flatnonzero(rates)  # |w| is a hinge too
        extra, linear = np.diag(2 * rates)[penalized], self.linear
        target = np.r_[np.zeros(len(extra)), size * self.target[some]]
        tilt = np.r_[np.full(len(extra), 0.5), self.tilt[some]]
        for side in () if merged is None else (-1, 1):
            sizes = self.size * (merged == side)
            if sizes.any():
                mean_tilt = sizes @ self.tilt / sizes.sum()
                extra = np.vstack([self._summed(sizes), extra])
                target, tilt = np.r_[sizes @ self.target, target], np.r_[mean_tilt, tilt]
                if np.ptp(self.tilt) > 0:
                    linear = linear - self._summed(sizes * (self.tilt - mean_tilt))
        if is_sparse(A):
            from scipy import sparse

            A = sparse.vstack([sparse.csr_array(extra), A], format="csr")
        else:
            A = np.vstack([extra, A]) if len(extra) else A
        used = np.flatnonzero(row_norms(A))
        A = A if len(used) == len(tilt) else A[used]
        if not len(used):
            return x - np.linalg.lstsq(self.quadratic, linear + self.quadratic @ x)[0]
        solved = solve_hinges(HingeProgram(A, target[used], tilt[used], linear, self.quadratic), x, rough)
        if solved is None:
            return None
        x, active = solved
        x[penalized[np.isin(np.arange(len(extra) - len(penalized), len(extra)), used[active])]] = 0.0
        return x

    def _summed(self, amounts: Vector) -> Vector:
        """Return the sum of the hinges' rows of the standardized design, each times its amount."""
        frame = self.problem.frames[0]
        by_row: Any = np.bincount(self.row, amounts, self.rows.count)

        def task(block: Block) -> Parts:
            return (column_sums(frame.matrix(block.designs[0]), by_row[block.start :][: len(block.y)]),)

        return frame.pull_back(self.rows.reduce(task)[0])


def split_at_kinks(problem: Problem, theta: Vector, unit: float) -> Hinges:
    """Return the model at theta. Kinks that bend downward stay in the smooth part, which is linearized."""
    read, rows = problem.reader(theta), problem.rows
    remainders: dict[int, tuple[Any, Any]] = {}  # by block: the slope and curvature of the smooth part

    def task(block: Block) -> Parts:
        values = read(block)
        eta, breakpoints = values[0], problem.loss.breakpoints(block, values)
        clear = eta  # moved just off any joint, where the kernel's slope is that of one side
        hinge_slope, found, previous = np.zeros(len(eta)), [], np.full(len(eta), -np.inf)
        for joint in breakpoints:
            exists = np.isfinite(joint)
            joint = np.where(exists, joint, eta)
            gap = clearance(problem, joint, unit)
            exists &= joint - previous > gap  # two breakpoints in one place are one kink
            previous = np.where(exists, joint, previous)
            slopes, bends = either_side(problem, block, values, joint, gap)
            slope_below = slopes[0] + gap * bends[0]
            jump = slopes[1] - gap * bends[1] - slope_below
            clear = np.where(exists & (np.abs(eta - joint) < gap), joint + gap, clear)
            is_hinge = exists & (jump > 1e-9 * np.abs(slope_below))
            tilt = np.clip(-slope_below / jump, 0, 1)
            hinge_slope += np.where(is_hinge, jump * ((clear > joint) - tilt), 0.0)
            target = joint if block.offset is None else joint - block.offset
            index = np.flatnonzero(is_hinge)
            size = block.weighted(jump)[index] / rows.total
            found.append((index + block.start, size, target[index], tilt[index]))
        at_clear = problem.terms(2, block, [clear, *values[1:]])
        is_linear = problem.loss.model.piecewise_linear and block.side is None
        curvature = 0.0 if is_linear else at_clear[1 + len(values)]
        slope = at_clear[1] - curvature * (clear - eta) - hinge_slope
        slope = np.where(np.abs(slope) > 8 * EPSILON * np.abs(hinge_slope), slope, 0.0)
        remainders[block.start] = slope, curvature
        return (found,)

    row, size, target, tilt = map(np.concatenate, zip(*rows.reduce(task)[0], strict=True))
    smooth = problem.holding_others(lambda order, block, values: (0.0, *remainders[block.start])[: order + 1])
    x = theta[problem.spans[0]]
    is_curved = any(np.any(curvature) for _, curvature in remainders.values())
    point = smooth.evaluate(x, 1 + is_curved, matrix=True)
    quadratic = point.hessian if is_curved else smooth.add_ridge(np.zeros((len(x), len(x))))
    if is_curved and not problem.loss.model.convex:
        norms = np.sqrt(np.maximum(np.abs(quadratic.diagonal()), point.bend[0]))
        values, vectors = np.linalg.eigh(quadratic / norms / norms[:, None])
        quadratic = (vectors * np.abs(values)) @ vectors.T * norms * norms[:, None]
    return Hinges(smooth, row, size, target, tilt, point.gradient - quadratic @ x, quadratic, is_curved)
