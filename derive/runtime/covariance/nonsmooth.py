"""Covariance at a kink or a cusp, where the Hessian misses curvature or is swamped by it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.covariance.curvature import LEVEL_BOUNDS, averaged, hall_sheather_band
from derive.runtime.covariance.effective_rows import RowBalance, row_balance
from derive.runtime.covariance.estimators import (
    UNASKED_NOTE,
    expand,
    information_covariance,
    is_robust,
    sandwich_covariance,
)
from derive.runtime.covariance.expansion import Expansion
from derive.runtime.covariance.meat import score_products
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest, WarningOfErrors
from derive.runtime.covariance.smooth import hessian_covariance, smooth_covariance
from derive.runtime.covariance.warning_signs import lopsided_scores
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows, Parts
from derive.runtime.numerics.quantiles import typical_residual, weighted_quantile
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.iterative import GATHERED_ROWS
from derive.runtime.solvers.nonsmooth.breakpoints import Sharpness, breakpoint_distances, nearest_breakpoint
from derive.runtime.solvers.nonsmooth.method import NonsmoothSolution
from derive.runtime.solvers.nonsmooth.outputs import TurnsSolution, in_order_of, output_first
from derive.runtime.solvers.nonsmooth.smoothing import smoothed, smoothing_width
from derive.runtime.solvers.solution import Solution

SCORES_NOTE = "information from the outer product of the scores (BHHH, normal intervals)"
KERNEL_SANDWICH = "Powell's kernel sandwich, Hall-Sheather bandwidth"
BANDWIDTH_ROWS = 20_000  # enough for the quartiles of the residuals
MILD_CUSP = 1.25  # up to this multiple of the averaged curvature, no row beside a cusp swamps the Hessian
# Where the density has a kink, the variance nears its limit slowly: it exceeds it by about this many times
# sqrt(p / n), as simulated for Laplace noise. A smaller excess costs under 2% of coverage.
KINK_EXCESS, HARMLESS_EXCESS = 2.5, 0.17
DENSITY_BIAS = 0.05  # the most by which the band may overstate a normal density
NORMAL_IQR = 1.34  # in standard deviations
TIED_SPREAD = 1e-6  # a spread below this fraction of the typical distance means that most rows are tied
NO_SIDE = 1e-9  # in spreads; a nearer row is on the breakpoint


def nonsmooth_covariance(solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return Powell's sandwich, or for a likelihood the outer product of the scores.

    A loss that turned out smooth, or whose cusps are mild, has the usual estimators.
    """
    if not isinstance(solution, NonsmoothSolution):
        return smooth_covariance(solution, request)
    if request.kind is None:  # a kink is alike at any scale
        return Covariance(UNASKED_NOTE)
    problem = solution.problem
    theta = solution.theta
    robust = is_robust(solution, request)
    exact = expand(solution, request)
    size = BANDWIDTH_ROWS if isinstance(problem.rows, MemoryRows) else GATHERED_ROWS
    bandwidth = problem.rows.on_sample(size, partial(_bandwidth, problem, theta, exact.size))
    beside = 2 * smoothing_width(problem, theta, bandwidth)
    rounded = replace(exact, problem=smoothed(problem, theta, bandwidth), moves=(-beside, beside))
    expansion = averaged(rounded, bandwidth)
    if solution.breakpoints.sharpness is Sharpness.CUSP:
        own, mean = rounded.information.diagonal(), expansion.information.diagonal()
        if (own <= MILD_CUSP * np.abs(mean)).all():
            return hessian_covariance(rounded, request, robust)
    balance = row_balance(expansion)
    warnings = [*_ties(expansion, balance, beside)] or [*lopsided_scores(expansion, balance)]
    if not robust:
        excess = KINK_EXCESS * np.sqrt(problem.eta.basis.size / expansion.size)
        stretch = np.sqrt(1 + excess) if excess > HARMLESS_EXCESS else 1.0
        scores = score_products(expansion)
        found = information_covariance(expansion, request, scores, "scores", SCORES_NOTE, stretch)
        return found if found.matrix is None else replace(found, warnings=tuple(warnings) or found.warnings)
    return _kernel_sandwich(expansion, request, warnings)


def outputs_covariance(solution: Solution, request: CovarianceRequest) -> Covariance:
    """Return Powell's sandwich with a bandwidth for each output that has kinks, if a later one has any."""
    if not isinstance(solution, TurnsSolution):
        return nonsmooth_covariance(solution, request)
    if request.kind is None:
        return Covariance(UNASKED_NOTE)
    problem = solution.problem
    turns = solution.method_of_turns
    expansion = expand(solution, request)
    for k in turns.methods:
        view = output_first(problem, k, turns.later)
        bandwidth = partial(_bandwidth, view, in_order_of(view, problem, solution.theta), expansion.size)
        expansion = averaged(expansion, problem.rows.on_sample(BANDWIDTH_ROWS, bandwidth), k)
    return _kernel_sandwich(expansion, request, [])


def _kernel_sandwich(
    expansion: Expansion, request: CovarianceRequest, warnings: list[WarningOfErrors]
) -> Covariance:
    found = sandwich_covariance(expansion, request, warnings)
    note = found.note.replace("sandwich, HC0", "sandwich").replace("sandwich", KERNEL_SANDWICH)
    return replace(found, note=note, kind="kernel" if found.kind == "robust" else found.kind)


def _ties(expansion: Expansion, balance: RowBalance, width: float) -> Iterator[WarningOfErrors]:
    """Warn of a fit that passes through so many rows that another sample would leave it there, or jump."""
    problem = expansion.problem
    read = expansion.problem.reader(expansion.theta)

    def task(block: Block) -> Parts:
        exact = block.exact_rows()
        values = read(exact)
        return (
            np.count_nonzero(np.abs(values[0] - nearest_breakpoint(problem.loss, exact, values)) < width),
        )

    tied = problem.rows.reduce(task)[0]
    count = problem.rows.count
    by_chance = np.sqrt(count * balance.rarer_side * (1 - balance.rarer_side))  # the rows that change sides
    if tied > 2 * problem.eta.basis.size + by_chance:  # a vertex has one row for each coefficient
        yield WarningOfErrors(
            f"the fit passes through {tied} tied rows, so the estimate moves in jumps and is far from "
            "normal. A smooth loss, or a model for counts, suits such data"
        )


def _bandwidth(problem: Problem, theta: Vector, size: float, sample: MemoryRows) -> float:
    """Return the bandwidth of Hall and Sheather (1988), on the scale of eta as in Koenker (2005)."""
    points, distance = breakpoint_distances(replace(problem, rows=sample), theta)
    weight = sample.weights
    typical = typical_residual(distance, points, weight) or 1.0
    used = np.isfinite(distance)
    distance = distance[used]
    weight = None if weight is None else weight[used]
    lower, upper = weighted_quantile(distance, weight, [0.25, 0.75])
    deviation = np.sqrt(np.average((distance - np.average(distance, weights=weight)) ** 2, weights=weight))
    spread = min(deviation, (upper - lower) / NORMAL_IQR)
    spread = spread if spread > TIED_SPREAD * typical else typical
    sides = np.where(np.abs(distance) > NO_SIDE * spread, np.sign(distance), 0.0)
    level = np.clip(np.average(1 + sides, weights=weight) / 2, *LEVEL_BOUNDS)
    band = hall_sheather_band(level, size)
    width = special.ndtri(level + band) - special.ndtri(level - band)
    # A density is convex in its tails, so a wide average overstates it: by this times width^2, if normal.
    convexity = (special.ndtri(level) ** 2 - 1) / 6
    return spread * (min(width, np.sqrt(DENSITY_BIAS / convexity)) if convexity > 0 else width)
