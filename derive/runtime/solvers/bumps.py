"""A start for a narrow peak on a background, where a fit leaves many more values of y than it expects.

From the usual starts, such a peak widens to serve as more background, since it is far from its own few rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.links import LINKS
from derive.runtime.numerics.quantiles import robust_size
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.locations import neutral_values
from derive.runtime.solvers.start_search import best_seeds, tuned_start

BUMP_SHARES = (1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8)  # of the distinct values of y, in one window
FEWEST_IN_BUMP = 8
LEAST_EXCESS = 4.0  # in standard deviations, which chance seldom reaches in some hundred windows
BUMP_FLANKS = np.array([-3.0, 0.0, 3.0])  # in widths: where a peak has ended, and its middle


class _Bump(NamedTuple):
    excess: float  # in standard deviations of a Poisson count
    centre: float
    width: float


def _bumps(block: Block, densities: Vector) -> Iterator[_Bump]:
    """Yield, for each size of window, the one whose count is furthest above what the densities expect."""
    y, rows, places = np.unique(block.y, return_index=True, return_inverse=True)
    counts = np.bincount(places, block.weight)
    heights = densities[rows]
    seen = np.cumsum(counts) - counts / 2
    expected = counts.sum() * np.r_[0.0, np.cumsum(np.diff(y) * (heights[1:] + heights[:-1]) / 2)]
    for size in {int(share * len(y)) for share in BUMP_SHARES}:
        if size >= FEWEST_IN_BUMP:
            roots = [np.sqrt(total[size:] - total[:-size]) for total in (seen, expected)]
            excesses = np.nan_to_num(2 * (roots[0] - roots[1]))  # the root of a count has a variance of 1/4
            first = int(np.argmax(excesses))
            yield _Bump(excesses[first], y[first + size // 2], (y[first + size] - y[first]) / 2)


def _shapes(
    problem: Problem, block: Block, bump: _Bump, spread: float
) -> Iterator[tuple[float, dict[int, float]]]:
    """Try each two variables as a peak's centre and width. Yield its height, and their values by place."""
    flanks = block.take(np.zeros(len(BUMP_FLANKS), np.intp))
    flanks = replace(flanks, columns={**flanks.columns, "y": bump.centre + bump.width * BUMP_FLANKS})
    links = [LINKS[variable.parameter.link].link for variable in problem.variables]
    for j, k in permutations(range(len(links)), 2):
        held = {j: links[j](np.float64(bump.centre)), k: links[k](np.float64(bump.width))}
        values = [held.get(place, value) for place, value in enumerate(neutral_values(problem, spread))]
        left, middle, right = problem.loss(0, flanks, values).value + np.zeros(flanks.count)
        if np.isfinite(height := min(left, right) - middle):
            yield height, held


def bump_starts(problem: Problem, theta: Vector) -> list[Vector]:
    """Return a start with a peak on the largest excess that theta leaves, for a density with no features."""
    assert isinstance(problem.rows, MemoryRows)
    block = problem.rows.take(slice(None))
    model = problem.loss.model
    is_plain = all(v.basis.intercept and v.basis.size == 1 for v in problem.variables)
    if not is_plain or model.has_stages or model.support.whole or block.censoring is not None:
        return []
    losses = problem.loss.with_constant(0, block, problem.reader(theta)(block)).value
    bump = max(_bumps(block, np.exp(-losses)), default=None)
    if bump is None or bump.excess < LEAST_EXCESS:
        return []
    spread = robust_size(block.y - np.median(block.y))
    held = max(_shapes(problem, block, bump, spread), key=lambda shape: shape[0], default=(0.0, {}))[1]
    start = np.array([held.get(place, 0.0) for place in range(problem.size)])
    seed = best_seeds(problem, start, spread, 1, held=list(held))[0]
    return [tuned_start(problem, seed, spread, held=list(held))] if held else []
