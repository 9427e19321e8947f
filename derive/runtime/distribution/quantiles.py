"""The quantile of each row, by Newton's method within a bracket.

A probability is given as its normal score z = Phi^-1(q), which holds the digits of both tails.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.arrays import Indices, Vector
from derive.runtime.distribution.count_quantiles import count_quantiles, last_counts
from derive.runtime.distribution.interpolation import across_rows
from derive.runtime.distribution.law import RowLaw, log_score_slope, score_of_tails
from derive.runtime.numerics.roots import bisect_increasing

_NEWTON_ROUNDS = 40  # a root that needs more lies at an atom or beside a gap, and is left to bisection
_SCORE_TOLERANCE = 1e-8  # convergence is quadratic, so the step from this near leaves only rounding
_LARGEST_SCORE = 1e6  # beyond, log f and the square of the score cancel, and leave no digit of the slope


class _Stretch:
    """Maps each row's support onto the line, by the log of the distance to each finite end."""

    def __init__(self, law: RowLaw, centres: Vector) -> None:
        self.low, self.high = law.ends()
        widths = np.exp(-law.log_density(centres))
        self.centres = centres
        self.widths = np.where(np.isfinite(np.log(widths)), widths, 1.0)

    def move(self, rows: Indices, y: Vector, step: Vector) -> Vector:
        """Return where a step in the stretched variable leads."""
        low, high, centres, widths = (a[rows] for a in (self.low, self.high, self.centres, self.widths))
        logit = np.log(y - low) - np.log(high - y) + step
        share = (high - low) * special.expit(-np.abs(logit))
        return np.select(
            [np.isfinite(high - low), np.isfinite(low), np.isfinite(high)],
            [
                np.where(logit < 0, low + share, high - share),
                low + (y - low) * np.exp(step),
                high - (high - y) * np.exp(-step),
            ],
            centres + widths * np.sinh(np.arcsinh((y - centres) / widths) + step),
        )

    def slope(self, rows: Indices, y: Vector) -> Vector:
        """Return the derivative of y in the stretched variable."""
        nearness = 1 / (y - self.low[rows]) + 1 / (self.high[rows] - y)
        return np.where(nearness > 0, 1 / nearness, np.hypot(self.widths[rows], y - self.centres[rows]))


def _inner_points(law: RowLaw) -> Vector:
    """Return a point inside each row's support: the regressed parameter, if it is one."""
    low, high = law.ends()
    centres = law.kernels.centres(law.count)
    inside = np.select(
        [np.isfinite(high - low), np.isfinite(low)],
        [(low + high) / 2, low + 1 + np.abs(low)],
        high - 1 - np.abs(high),
    )
    return np.where((low < centres) & (centres < high), centres, inside)


def closed_quantiles(law: RowLaw, z: Vector) -> Vector:
    """Return the quantiles by the closed form of the smaller tail, or NaN."""
    forms = law.closed_forms
    tail = special.ndtr(-np.abs(z))
    return np.where(
        z <= 0, law.closed_form(forms.quantile, tail), law.closed_form(forms.upper_quantile, tail)
    )


def _continuous_quantiles(law: RowLaw, z: Vector) -> Vector:
    """A closed form is only the start, since it stands only if it gives its score back."""
    low, high = law.ends()
    centres = _inner_points(law)
    y = closed_quantiles(law, z)
    y = np.where((low < y) & (y < high), y, centres)
    stretch = _Stretch(law, centres)
    rows = np.arange(law.count)
    result = np.empty(law.count)
    reach = np.ones(law.count)  # the longest step; it doubles when it binds, and halves on an overshoot
    for _ in range(_NEWTON_ROUNDS):
        own = law.take(rows)
        target = z[rows]
        score = score_of_tails(*own.log_tails(y))
        low[rows], high[rows] = (
            np.where(score < target, y, low[rows]),
            np.where(score >= target, y, high[rows]),
        )
        run = np.exp(-log_score_slope(own.log_density(y), score))  # of y, for a unit of the score
        run[np.abs(score) > _LARGEST_SCORE] = np.nan
        result[rows] = y + (target - score) * run
        is_near = np.abs(score - target) < _SCORE_TOLERANCE
        is_done = (is_near | (result[rows] == y)) & np.isfinite(result[rows]) & (run > 0)
        # In asinh of the score, a light tail is about linear in the stretched variable.
        step = (np.arcsinh(target) - np.arcsinh(score)) * np.hypot(1, score) * run / stretch.slope(rows, y)
        is_long = ~(np.abs(step) < reach[rows]) | (step == 0)
        moved = stretch.move(rows, y, np.where(is_long, np.sign(target - score) * reach[rows], step))
        is_inside = (low[rows] < moved) & (moved < high[rows])
        reach[rows] *= np.where(is_inside, np.where(is_long, 2.0, 1.0), 0.5)
        middle = low[rows] / 2 + high[rows] / 2
        y = np.where(is_inside, moved, np.where(np.isfinite(middle), middle, y))[~is_done]
        rows = rows[~is_done]
        if not len(rows):
            return result
    own, below = law.take(rows), np.nextafter(low[rows], -np.inf)  # an end may hold an atom
    result[rows] = bisect_increasing(
        lambda at: score_of_tails(*own.log_tails(at)), z[rows], below, high[rows]
    )
    return result


def row_quantiles(law: RowLaw, z: Vector) -> Vector:
    """Return the least y at which each row's score reaches z. An infinite score gives an end."""
    result = np.where(np.isnan(z), np.nan, np.where(z < 0, *law.ends()))
    if law.kernels.model.support.whole and len(rows := np.flatnonzero(np.isposinf(z))):
        result[rows] = last_counts(law.take(rows))
    is_open = np.isfinite(z)
    for place in (np.full(law.count, atom, dtype=float) for atom in law.kernels.atoms()):
        before, at = (score_of_tails(*law.log_tails(y)) for y in (np.nextafter(place, -np.inf), place))
        is_in_jump = (before < z) & (z <= at)
        result = np.where(is_in_jump, place, result)
        is_open = is_open & ~is_in_jump
    rows = np.flatnonzero(is_open)
    if not len(rows):
        return result
    law = law.take(rows)
    z = z[rows]
    if law.kernels.model.support.whole:
        result[rows] = count_quantiles(law, z)
    else:
        result[rows] = np.clip(across_rows(_continuous_quantiles, law, [z]), *law.ends())
    return result
