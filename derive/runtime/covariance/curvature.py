"""Curvature averaged over a band of eta, for a loss that bends in too few rows for its Hessian to serve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.covariance.effective_rows import RowBalance, row_balance
from derive.runtime.covariance.expansion import Expansion
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.jets import Jet, pair_place

NORMAL_95 = 1.96
LEVEL_BOUNDS = 0.001, 0.999
BAND_WITHIN_TAIL = 0.9  # the band of levels takes at most this fraction of the smaller tail
CONCENTRATED_SHARE = 0.4  # curvature in a larger share of the rows has little to gain from averaging
CONCAVE_SHARE = 0.01  # with more negative curvature, a wide average measures the way to other optima
WORTHWHILE_GAIN = 1.3  # in the share of rows that carry the curvature
# The widths that are tried, in units of the typical score over the mean curvature, which is about the spread
# of the residuals. A Hessian that a few rows swamp makes that unit far too small.
TRIED_WIDTHS = 2.0 ** np.arange(-7, 16, 0.5)
SEARCHED_ROWS = 5000


def averaged(expansion: Expansion, width: float, k: int = 0) -> Expansion:
    """Average the curvature in variable k over `width` on either side, which counts the slope's jumps too."""
    inner = expansion.problem.terms

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        exact = inner(order, block, values)
        if order < 2:
            return exact
        moved = ([*values[:k], values[k] + move, *values[k + 1 :]] for move in (-width, width))
        below, above = (inner(1, block, each).first[k] for each in moved)
        second = list(exact.second)
        second[pair_place(k, k, len(values))] = (above - below) / (2 * width)
        return exact._replace(second=second)

    return replace(expansion, problem=replace(expansion.problem, terms=terms))


def hall_sheather_band(level: float, size: float) -> float:
    """Return half the band of levels around a quantile that Hall and Sheather (1988) give."""
    z = special.ndtri(level)
    band = (1.5 * NORMAL_95**2 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / size) ** (1 / 3)
    return min(band, BAND_WITHIN_TAIL * min(level, 1 - level))


def widened(expansion: Expansion, balance: RowBalance) -> Expansion:
    """Average the curvature until as many rows carry it as a quantile would use, if too few do now."""
    band = hall_sheather_band(np.clip(balance.rarer_side, *LEVEL_BOUNDS), expansion.size)
    wanted = min(2 * band + expansion.problem.eta.basis.size / expansion.size, CONCENTRATED_SHARE)
    least = WORTHWHILE_GAIN * balance.curved_share
    if least >= wanted or balance.concave_share > CONCAVE_SHARE or not balance.curvature > 0:
        return expansion
    widths = TRIED_WIDTHS * np.sqrt(balance.score_variance) / balance.curvature

    def search(sample: MemoryRows) -> float | None:
        small = replace(expansion, problem=replace(expansion.problem, rows=sample))
        return next((w for w in widths if row_balance(averaged(small, w)).curved_share >= wanted), None)

    width = expansion.problem.rows.on_sample(SEARCHED_ROWS, search)
    return expansion if width is None else averaged(expansion, width)
