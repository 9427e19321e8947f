"""The minimum of a model of hinges on many rows, by the preprocessing of Portnoy and Koenker (1997).

A fit to a sample shows which hinges lie clearly on one side. Those on each side are merged into one, and the
answer stands once none of them has changed side.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from derive.runtime.arrays import DesignMatrix, Indices, Matrix, Vector, is_sparse
from derive.runtime.numerics.linalg import EPSILON, row_norms, scale_rows
from derive.runtime.solvers.nonsmooth.hinges import Hinges
from derive.runtime.solvers.nonsmooth.interior_point import HingeProgram, InteriorPoint
from derive.runtime.solvers.nonsmooth.vertex import purified

BAND_FACTOR, FEWEST_IN_BAND = 0.7, 500  # the band of hinges left unmerged grows as (rows * columns)**(2/3)
BANDS_WORTH_MERGING = 3  # with fewer hinges than so many bands, one whole solve is as fast
MOST_BAND_REPAIRS = 4  # hinges found on the wrong side rejoin the band so often, before it doubles,
MOST_WRONG_IN_BAND = 1 / 4  # and only while they are no more than this fraction of it
TARGET_SIDE_ROUNDING = 16 * EPSILON  # a hinge within this of its target is on either side
BOUND_STIFFNESS = 10  # a bound is a hinge, so many times as steep as all else could pull on a coordinate


def minimize_hinges(hinges: Hinges, x: Vector, is_near: bool) -> Vector | None:
    """Return the minimizer, or None if there is none. `is_near` says that x is already close to it."""
    count = len(hinges.row)
    band = int(BAND_FACTOR * (count * len(x)) ** (2 / 3)) + FEWEST_IN_BAND
    if BANDS_WORTH_MERGING * band <= count:
        norms = hinges.rows.collect(lambda block: row_norms(hinges.standardized(block)))[hinges.row]
        x = x if is_near else _pilot_fit(hinges, x, norms, band)
        while 2 * band < count:
            x, is_optimal = _solve_in_band(hinges, x, norms, band)
            if is_optimal:
                return x
            band *= 2
    return _solve_program(hinges, _program(hinges, np.arange(count)), x)


def _pilot_fit(hinges: Hinges, x: Vector, norms: Vector, size: int) -> Vector:
    """Return an approximate fit to an importance sample of the hinges."""
    chance = np.minimum(norms * hinges.size * (size / (norms @ hinges.size)), 1.0)
    drawn = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
    found = _solve_program(hinges, _program(hinges, drawn, 1 / chance[drawn]), x, is_approximate=True)
    return x if found is None else found


def _solve_in_band(hinges: Hinges, x: Vector, norms: Vector, band: int) -> tuple[Vector, bool]:
    """Solve with all but the nearest hinges merged. Return the best point, and whether it is the minimum."""
    residual = hinges.predict(x) - hinges.target
    distance = np.abs(residual) / norms
    sides = np.where(distance > np.partition(distance, band)[band], np.sign(residual), 0.0)
    for _ in range(MOST_BAND_REPAIRS):
        found = _solve_program(hinges, _program(hinges, np.flatnonzero(sides == 0), sides=sides), x)
        if found is None:
            return x, False
        wrong = sides * (hinges.predict(found) - hinges.target) < -TARGET_SIDE_ROUNDING * np.abs(
            hinges.target
        )
        if not wrong.any():
            return found, True
        if wrong.sum() > MOST_WRONG_IN_BAND * band:
            return (found if hinges.rise(x, found) < 0 else x), False
        x = found
        sides[wrong] = 0
    return x, False


def _program(hinges: Hinges, some: Indices, weight: Any = 1.0, sides: Vector | None = None) -> HingeProgram:
    """Return the program of `some` hinges, weighted, with those on each of the `sides` merged into one.

    Its hinges are the merged ones, then one for each coordinate with an l1 penalty, then those given.
    """
    rates = hinges.problem.penalty.l1_rates
    size = hinges.size[some] * weight
    extra, linear = np.diag(2 * rates)[rates > 0], hinges.linear  # |w| is a hinge of size 2 and tilt 1/2
    target = np.r_[np.zeros(len(extra)), size * hinges.target[some]]
    tilt = np.r_[np.full(len(extra), 0.5), hinges.tilt[some]]
    for side in () if sides is None else (-1, 1):
        sizes = np.where(sides == side, hinges.size, 0.0)
        if not sizes.any():
            continue
        mean_tilt = sizes @ hinges.tilt / sizes.sum()
        extra = np.vstack([hinges.summed_rows(sizes), extra])
        target, tilt = np.r_[sizes @ hinges.target, target], np.r_[mean_tilt, tilt]
        if np.ptp(hinges.tilt) > 0:
            linear = linear - hinges.summed_rows(sizes * (hinges.tilt - mean_tilt))
    A = scale_rows(hinges.standardized(hinges.rows.take(hinges.row[some])), size)
    first_penalty = len(extra) - int(np.count_nonzero(rates))
    return HingeProgram(_below(extra, A), target, tilt, linear, hinges.quadratic, first_penalty)


def _below(top: Matrix, A: DesignMatrix) -> DesignMatrix:
    if not is_sparse(A):
        return np.vstack([top, A]) if len(top) else A
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(top), A], format="csr")


def _solve_program(
    hinges: Hinges, program: HingeProgram, x: Vector, is_approximate: bool = False
) -> Vector | None:
    """Return the minimizer, with exact zeros where the l1 penalty holds a coordinate."""
    used = np.flatnonzero(row_norms(program.A))
    if not len(used):
        step = np.linalg.lstsq(program.quadratic, program.linear + program.quadratic @ x)[0]
        return hinges.problem.penalty.clipped(x - step)
    if len(used) < len(program.tilt):
        program = replace(program, A=program.A[used], target=program.target[used], tilt=program.tilt[used])
    penalty = hinges.problem.penalty
    ends = np.r_[penalty.low, penalty.high]
    bounds = np.flatnonzero(np.isfinite(ends))
    if len(bounds):
        program = _with_bounds(program, x, ends, bounds)
    method = InteriorPoint(program, x)
    if not method.run(is_approximate):
        return None
    if is_approximate:
        return penalty.clipped(method.x)
    x, active = purified(method)
    reached = bounds[active[active < len(bounds)]]
    active = active[active >= len(bounds)] - len(bounds)
    penalized = np.flatnonzero(penalty.l1_rates)
    x[penalized[np.isin(program.first_penalty + np.arange(len(penalized)), used[active])]] = 0.0
    x[reached % len(x)] = ends[reached]
    return penalty.clipped(x)


def _with_bounds(program: HingeProgram, x: Vector, ends: Vector, bounds: Indices) -> HingeProgram:
    """Put an exact penalty first, for each of some `bounds` among the lower and then the upper `ends`."""
    pull = np.asarray(abs(program.A).sum(axis=0)).ravel() + np.abs(program.linear)
    stiffness = BOUND_STIFFNESS * (pull + np.abs(program.quadratic) @ np.abs(x)).max()
    return replace(
        program,
        A=_below(stiffness * np.eye(len(x))[bounds % len(x)], program.A),
        target=np.r_[stiffness * ends[bounds], program.target],
        tilt=np.r_[np.where(bounds < len(x), 1.0, 0.0), program.tilt],
    )
