"""Minimizing a cost of a few variables with no derivatives, and with no scale assumed.

The simplex method (Nelder and Mead, 1965) finds the basin, and Powell's (1964) finishes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Matrix, Vector

INFEASIBLE_COST = 1e10  # where the cost is not defined; finite, since line searches interpolate
_FIRST_STEP = 0.1  # both absolute and relative to the variable
_SIMPLEX_RUNS = 2  # a restart undoes a collapsed simplex
# A cost of order 1 is known to about 15 digits, and so its minimum to about 8.
_SIMPLEX_TOLERANCES = {"xatol": np.inf, "fatol": 1e-13}
_POWELL_TOLERANCES = {"xtol": 1e-10, "ftol": 1e-15}  # its line searches stop at 100 times xtol
_COST_RESOLUTION = 1e-9  # a smaller change in the cost may be rounding
_PROBE_LENGTHS = np.logspace(-8, 12, 21)  # in first steps; one for each power of ten
_RANDOM_STARTS = 400  # are drawn, if the search from 0 fails
_RESTARTS = 3  # and the best few of them are searched from


class SearchResult(NamedTuple):
    """Where a search stopped, and the variables in which the cost has no minimum there."""

    point: Vector
    divergent: list[int]


def _axis_steps(point: Vector) -> Matrix:
    return np.diag(_FIRST_STEP + _FIRST_STEP * np.abs(point))


def _rises(cost: Callable[[Vector], float], point: Vector, lowest: float, step: Vector) -> bool:
    """Tell whether the cost climbs in a direction before it stops being defined."""
    for length in _PROBE_LENGTHS:
        trial = cost(point + length * step)
        if abs(trial - lowest) > _COST_RESOLUTION:
            return lowest < trial < INFEASIBLE_COST
    return False


def _search_from(cost: Callable[[Vector], float], start: Vector) -> SearchResult:
    from scipy import optimize

    point = start
    if len(start) > 1:  # a line search could leap onto the plateau of a limiting family
        for _ in range(_SIMPLEX_RUNS):
            simplex = np.vstack([point, point + _axis_steps(point)])
            options = {"initial_simplex": simplex, **_SIMPLEX_TOLERANCES}
            point = optimize.minimize(cost, point, method="Nelder-Mead", options=options).x
    options = {"maxiter": len(start) ** 2, "direc": _axis_steps(point), **_POWELL_TOLERANCES}
    point = optimize.minimize(cost, point, method="Powell", options=options).x
    lowest = cost(point)
    divergent = [
        i
        for i, step in enumerate(_axis_steps(point))
        if not (_rises(cost, point, lowest, step) and _rises(cost, point, lowest, -step))
    ]
    return SearchResult(point, divergent)


def direct_search(cost: Callable[[Vector], float], count: int, guesses: Vector) -> SearchResult:
    """Search from 0 and, if that finds no minimum, from the best few combinations of some guesses."""
    found = [_search_from(cost, np.zeros(count))]
    if found[0].divergent:
        starts = np.unique(np.random.default_rng(0).choice(guesses, (_RANDOM_STARTS, count)), axis=0)
        found += [_search_from(cost, start) for start in sorted(starts, key=cost)[:_RESTARTS]]
    return min(found, key=lambda result: cost(result.point) + _COST_RESOLUTION * len(result.divergent))
