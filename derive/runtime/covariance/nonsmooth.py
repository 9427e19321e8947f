"""Covariance at a kink or a cusp, where the Hessian misses curvature or is swamped by it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from derive.runtime.arrays import Values, Vector
from derive.runtime.covariance.estimators import (
    OBSERVED_NOTE,
    ROBUST_NOTE,
    Covariance,
    covariance_from,
    is_robust,
    score_products,
    smooth_covariance,
)
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.numerics.quantiles import typical_residual, weighted_quantile
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.row_loss import Derivatives, Terms, with_eta
from derive.runtime.solvers.iterative import GATHERED_ROWS
from derive.runtime.solvers.nonsmooth.breakpoints import Sharpness, breakpoint_distances
from derive.runtime.solvers.nonsmooth.method import NonsmoothSolution
from derive.runtime.solvers.nonsmooth.smoothing import smoothed, smoothing_width
from derive.runtime.solvers.solution import Solution

SCORES_NOTE = "information from the outer product of the scores (BHHH, normal intervals)"
KERNEL_NOTE = "robust (Powell's kernel sandwich, Hall-Sheather bandwidth, normal intervals)"
BANDWIDTH_ROWS = 20_000  # enough for the quartiles of the residuals
MILD_CUSP = 1.25  # up to this multiple of the averaged curvature, no row beside a cusp swamps the Hessian
NORMAL_IQR, NORMAL_95 = 1.34, 1.96  # in standard deviations
TIED_SPREAD = 1e-6  # a spread below this fraction of the typical distance means that most rows are tied
ON_BREAKPOINT = 1e-9  # in spreads
LEVEL_BOUNDS = 0.001, 0.999
BAND_WITHIN_TAIL = 0.9  # the band of levels takes at most this fraction of the smaller tail


def nonsmooth_covariance(solution: Solution, kind: str) -> Covariance:
    """Return Powell's sandwich, or for a likelihood the outer product of the scores.

    A loss that turned out smooth, or whose cusps are mild, has the usual estimators.
    """
    if not isinstance(solution, NonsmoothSolution):
        return smooth_covariance(solution, kind)
    problem, theta, robust = solution.problem, solution.theta, is_robust(solution, kind)
    size = BANDWIDTH_ROWS if isinstance(problem.rows, MemoryRows) else GATHERED_ROWS
    bandwidth = problem.rows.on_sample(size, partial(_bandwidth, problem, theta))
    loss = smoothed(problem.without_penalty(), theta, bandwidth)
    averaged = replace(loss, terms=_averaged_curvature(loss.terms, bandwidth)).hessian(theta)
    beside = 2 * smoothing_width(problem, theta, bandwidth)  # a row on a kink has the score of either side
    meat = score_products(loss, theta, (-beside, beside))
    if solution.breakpoints.sharpness is Sharpness.CUSP:
        hessian = loss.hessian(theta)
        is_mild = (hessian.diagonal() <= MILD_CUSP * np.abs(averaged.diagonal())).all()
        if is_mild and robust:
            return covariance_from(solution, hessian, meat, "robust", ROBUST_NOTE)
        if is_mild:
            return covariance_from(solution, hessian, None, "observed", OBSERVED_NOTE)
    if robust:
        return covariance_from(solution, averaged, meat, "kernel", KERNEL_NOTE)
    return covariance_from(solution, meat, None, "scores", SCORES_NOTE)


def _averaged_curvature(inner: Terms, width: float) -> Terms:
    """Average the curvature in eta over `width` on either side, which counts the jumps of the slope too."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Derivatives:
        below, above = (inner(1, block, with_eta(values, values[0] + move)) for move in (-width, width))
        return inner(order, block, values).with_curvature((above.first[0] - below.first[0]) / (2 * width))

    return terms


def _bandwidth(problem: Problem, theta: Vector, sample: MemoryRows) -> float:
    """Return the bandwidth of Hall and Sheather (1988), on the scale of eta as in Koenker (2005)."""
    points, distance = breakpoint_distances(replace(problem, rows=sample), theta)
    weight = sample.weights
    typical = typical_residual(distance, points, weight) or 1.0
    used = np.isfinite(distance)
    distance, weight = distance[used], None if weight is None else weight[used]
    lower, upper = weighted_quantile(distance, weight, [0.25, 0.75])
    deviation = np.sqrt(np.average((distance - np.average(distance, weights=weight)) ** 2, weights=weight))
    spread = min(deviation, (upper - lower) / NORMAL_IQR)
    spread = spread if spread > TIED_SPREAD * typical else typical
    sides = np.where(np.abs(distance) > ON_BREAKPOINT * spread, np.sign(distance), 0.0)
    level = np.clip(np.average(1 + sides, weights=weight) / 2, *LEVEL_BOUNDS)
    z = special.ndtri(level)
    band = (1.5 * NORMAL_95**2 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / problem.rows.total) ** (
        1 / 3
    )
    band = min(band, BAND_WITHIN_TAIL * min(level, 1 - level))
    return spread * (special.ndtri(level + band) - special.ndtri(level - band))
