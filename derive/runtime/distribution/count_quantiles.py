"""The quantile of each row's count: by adding up masses where it is small, and else by a search.

The search finds a place, the quantile of Y - U for a uniform U. It rounds up to the quantile of Y, and is
nearly smooth across rows.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.distribution.interpolation import across_rows
from derive.runtime.distribution.law import RowLaw, log_score_slope, score_of_tails
from derive.runtime.numerics.roots import bisect_increasing

_HUGE_COUNT = 2.0**52  # a law with mass here has no largest count
_ADDED_COUNTS, _COUNTS_AT_ONCE = 256, 8
_ADDED_SCORES = (-30.0, 3.5)  # beyond these, a running sum underflows, or is too near 1 for its digits
_TIE = 1e-12  # a tail this near the probability has reached it, so that ppf(cdf(k)) is k
_SEARCH_TIE = 1e-10  # the same for large counts, whose masses are known less well

_SURE_SHARE = 1e-6  # of a count's mass; a place nearer to the count before is settled by that count's tail
_SEARCH_ROUNDS = 1500  # enough to reach the largest float, and to halve the bracket from there
_GROWTH = 16.0  # of a count that is too small, while none is known to be too large
_NEWTON_TURNS = 4  # of so many steps, one is a bisection, lest Newton's method creep
_NEAR_SCORE = 3.0  # further from its target, the mass of one count says little of the way there

_PLACE_SLACK = 0.01  # in counts, for the interpolation
_SAMPLED_ROWS = 32  # of each order of magnitude, at which its error is measured in any case
_SAFETY = 3  # an interpolated place stands if it is this many of the largest errors from a whole number


def _by_addition(law: RowLaw, z: Vector) -> Vector:
    """Return the quantiles that lie among the first counts, and NaN for the others."""
    result = np.full(law.count, np.nan)
    first, _ = law.ends()
    is_large = law.closed_form(law.closed_forms.mean) > 2 * _ADDED_COUNTS
    rows = np.flatnonzero((z > _ADDED_SCORES[0]) & (z < _ADDED_SCORES[1]) & ~is_large)
    missing = special.ndtr(z[rows]) * (1 - _TIE)
    for start in range(0, _ADDED_COUNTS, _COUNTS_AT_ONCE):
        counts = first[rows] + np.arange(start, start + _COUNTS_AT_ONCE)[:, np.newaxis]
        sums = np.exp(law.take(rows).log_density(counts)).cumsum(axis=0)
        is_reached = sums[-1] >= missing
        result[rows[is_reached]] = (counts[0] + np.count_nonzero(sums < missing, axis=0))[is_reached]
        rows = rows[~is_reached]
        missing = (missing - sums[-1])[~is_reached]
        if not len(rows):
            break
    return result


def _next_counts(k: Vector, newton: Vector, low: Vector, high: Vector) -> Vector:
    """Return Newton's counts where they lie in the bracket, and else its middle, or a larger count."""
    middle = np.floor(low / 2 + high / 2)
    halved = np.where(np.isfinite(middle), middle, _GROWTH * (np.abs(k) + 1))
    return np.where((low <= newton) & (newton <= high), newton, halved)


def _places(law: RowLaw, z: Vector, start: Vector | None = None) -> Vector:
    """Search for each place, by Newton's method in the score."""
    low, high = law.ends()  # the quantile lies between these, or on one
    rows = np.arange(law.count)
    result = np.full(law.count, np.inf)
    guess = np.fmax(law.closed_form(law.closed_forms.mean) if start is None else start, low)
    for turn in range(1, _SEARCH_ROUNDS):
        own = law.take(rows)
        k = np.clip(np.ceil(guess), low, high)
        below, above = own.log_tails(k)
        log_mass = own.log_density(k)
        log_tail = special.log_ndtr(-np.abs(z))
        surplus = np.where(z <= 0, np.expm1(below - log_tail), -np.expm1(above - log_tail)) + _SEARCH_TIE
        back = surplus * np.exp(log_tail - log_mass)  # how far below k the place lies
        is_short = surplus < 0
        is_done = (~is_short & (back < 1 - _SURE_SHARE)) | (low >= high) | np.isnan(surplus)
        places = np.fmax(k - np.maximum(back, 0.0), np.nextafter(k - 1, np.inf))
        result[rows[is_done]] = np.where(np.isnan(surplus), np.nan, places)[is_done]

        low = np.where(is_short, np.maximum(k + 1, np.nextafter(k, np.inf)), low)
        high = np.where(is_short, high, k)
        score = score_of_tails(below, above)
        newton = np.ceil(k + (z - score) * np.exp(-log_score_slope(log_mass, score)))
        newton = np.where(is_short, np.maximum(newton, k + 1), np.minimum(newton, k - 1))
        is_usable = (np.abs(z - score) < _NEAR_SCORE) & (turn % _NEWTON_TURNS > 0)
        guess = _next_counts(k, np.where(is_usable, newton, np.nan), low, high)
        rows, z, guess, low, high = (values[~is_done] for values in (rows, z, guess, low, high))
        if not len(rows):
            break
    return result


def _by_search(law: RowLaw, z: Vector) -> Vector:
    """Interpolate the places, and search for those that its error could carry across a whole number."""
    guesses = across_rows(_places, law, [z], _PLACE_SLACK)
    places = guesses.copy()
    margins = np.abs(guesses - np.round(guesses))
    magnitudes = np.frexp(guesses)[1]
    is_open = np.isfinite(guesses)
    is_doubtful = margins < _PLACE_SLACK
    groups = [np.flatnonzero(magnitudes == magnitude) for magnitude in np.unique(magnitudes)]
    for rows in groups:
        is_doubtful[rows[:: len(rows) // _SAMPLED_ROWS + 1]] = True
    while len(searched := np.flatnonzero(is_open & is_doubtful)):
        places[searched] = _places(law.take(searched), z[searched], guesses[searched])
        is_open[searched] = False
        for rows in groups:
            is_doubtful[rows] = ~(margins[rows] > _SAFETY * np.abs(places[rows] - guesses[rows]).max())
    return np.ceil(places) + 0.0  # adding 0 turns -0 into 0


def count_quantiles(law: RowLaw, z: Vector) -> Vector:
    """Return the least count at which each row's score reaches a finite z."""
    result = _by_addition(law, z)
    if len(rows := np.flatnonzero(np.isnan(result))):
        result[rows] = _by_search(law.take(rows), z[rows])
    return result


def last_counts(law: RowLaw) -> Vector:
    """Return each row's largest possible count, which data may decide, as a binomial's trials do."""
    last = law.ends()[1]
    rows = np.flatnonzero(np.isinf(last) & np.isneginf(law.log_density(np.full(law.count, _HUGE_COUNT))))
    if len(rows):
        own = law.take(rows)
        zeros = np.zeros(len(rows))

        def past_the_end(y: Vector) -> Vector:
            return np.where(np.isneginf(own.log_density(np.floor(y))), 1.0, -1.0)

        last[rows] = bisect_increasing(past_the_end, zeros, count_quantiles(own, zeros), _HUGE_COUNT) - 1
    return last
