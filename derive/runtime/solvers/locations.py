"""Starts for a loss with several location-like variables, such as the means of a mixture.

A variable is location-like if, whatever the others are, each row's loss is least when that variable lies near
the row's own y, on some scale. Started at quantiles of the data, such variables move with the data's units.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.numerics.quantiles import robust_size, weighted_quantile
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.variables import Variable
from derive.runtime.solvers.start_search import best_seeds, tuned_start
from derive.runtime.solvers.starts import DOMAIN_MARGIN, judging_rows

Place: TypeAlias = Callable[[Vector], Vector]  # from y, or a residual, to a variable's link scale

PLACED_STARTS_PER_LOCATION = 5
ROWS_THAT_AGREE = 0.75  # the share in which a location-like variable must be best near y
PROBE_NOISE = 1e-9  # relative; a smaller rise of a row's loss is rounding
NEUTRAL_VALUE = {"real": 0.3, "positive": 1.5, "unit": 0.4}  # in every domain, and nothing special
WIDEST_LEVELS = 0.02, 0.98  # the outermost quantiles at which a component starts
EXTREME_STARTS = 2  # so many starts put one at each of them, where a small cluster may lie


def placed_starts(problem: Problem, fit: Vector) -> list[Vector]:
    """Return starts with the location-like variables among the data, or none unless one follows eta.

    `fit` is any start, of which eta's part is used.
    """
    assert isinstance(problem.rows, MemoryRows)
    if not problem.has_others:
        return []
    small = replace(problem, rows=judging_rows(problem.rows))
    assert isinstance(small.rows, MemoryRows)
    block = small.rows.take(slice(None))
    fit = np.r_[fit[problem.spans[0]], np.zeros(problem.size)[problem.others]]
    places = _find_places(small, block, fit)
    if not places.keys() - {0}:
        return []
    flat = fit if problem.structure.location else np.zeros(problem.size)
    bases = [flat, fit] if 0 in places and problem.eta.basis.size > 1 else [flat]
    levels = enumerate(_levels(len(places)))
    return [_placed(small, block, places, bases[at % len(bases)], each) for at, each in levels]


def _scales(variable: Variable, data: Vector) -> Iterator[Place]:
    """Yield the ways in which a variable may follow the data: as a mean, a log-mean or a rate."""
    link = LINKS[variable.parameter.link]
    low, high = link.inverse(np.array([-np.inf, np.inf]))
    margin = DOMAIN_MARGIN * min(robust_size(data), 1.0)

    def inside(y: Vector) -> Vector:
        return np.where(y <= low, low + margin, np.where(y >= high, high - margin, y))

    if low <= data.min() and data.max() <= high:
        yield lambda y: link.link(inside(y))
        yield lambda y: -link.link(inside(y))
    if not variable.is_linked and data.min() > 0:
        yield np.log


def _data_of(problem: Problem, block: Block, theta: Vector) -> Vector:
    """Return what the variables after eta are placed among: y, or the residuals of a location model."""
    return block.y - problem.reader(theta)(block)[0] if problem.structure.location else block.y


def _find_places(problem: Problem, block: Block, fit: Vector) -> dict[int, Place]:
    """Return the scale of each location-like variable, by its place. Shifts are looked for before scales."""
    data = _data_of(problem, block, fit)
    is_location = problem.structure.location
    spread = robust_size(data - np.median(data)) or 1.0
    probes = [neutral_values(problem, size) for size in (spread, NEUTRAL_VALUE["positive"])]
    places: dict[int, Place] = {}
    if is_location:
        places[0] = np.asarray
        probes = [[block.y - data, *probe[1:]] for probe in probes]
    for is_linked in (False, True):
        for k, variable in enumerate(problem.variables):
            if k in places or variable.is_linked != is_linked or not variable.basis.intercept:
                continue
            for place in _scales(variable, data):
                if any(_is_best_near(problem, block, probe, k, place(data)) for probe in probes):
                    places[k] = place
                    probes = [[*probe[:k], np.median(place(data)), *probe[k + 1 :]] for probe in probes]
                    break
        if places:
            break
    return places


def neutral_values(problem: Problem, size: float) -> list[Values]:
    """Return a value for each variable, with `size` for those that are positive."""
    parameters = [variable.parameter for variable in problem.variables]
    natural = [size if DOMAIN_ENDS[p.domain] == (0, np.inf) else NEUTRAL_VALUE[p.domain] for p in parameters]
    return [LINKS[p.link].link(np.float64(value)) for p, value in zip(parameters, natural, strict=True)]


def _is_best_near(problem: Problem, block: Block, probe: list[Values], k: int, near: Vector) -> bool:
    """Tell whether most rows' losses rise when variable k moves far from `near`, in either direction."""
    far = max(np.ptp(near), 1.0 if problem.variables[k].is_linked else 0.0)

    def losses(move: float) -> Vector:
        values = [np.zeros(block.count) + value for value in (*probe[:k], near + move, *probe[k + 1 :])]
        return np.zeros(block.count) + problem.loss(0, block, values).value

    here = losses(0.0)
    sides = np.array([losses(-far), losses(far)])
    rises = np.fmin(*sides) > here + PROBE_NOISE * np.abs(here)
    # A shape that moves the support also makes the loss rise both ways, but by leaving the row outside.
    is_inside = np.isfinite(sides).all(axis=0) if problem.loss.model.edges else True
    return bool((rises & is_inside).mean() >= ROWS_THAT_AGREE)


def _levels(count: int) -> Matrix:
    """Return a row of quantile levels for each start: even ones both ways, the extremes, then seeded ones."""
    even = (np.arange(count) + 0.5) / count
    levels = np.random.default_rng(0).uniform(*WIDEST_LEVELS, (PLACED_STARTS_PER_LOCATION * count, count))
    levels[:2] = even, even[::-1]
    levels[2 : 2 + EXTREME_STARTS] = even
    levels[2, 0], levels[3, -1] = WIDEST_LEVELS
    return levels


def _placed(problem: Problem, block: Block, places: dict[int, Place], base: Vector, levels: Vector) -> Vector:
    """Return a start with each location at its quantile, and the best seeds for the other variables."""
    theta = base.copy()
    spread = 1.0
    for (k, place), level in zip(sorted(places.items()), levels, strict=True):
        data = _data_of(problem, block, theta) if k else block.y
        gaps = place(data) - problem.reader(theta)(block)[k]
        spread = robust_size(gaps - weighted_quantile(gaps, block.weight), block.weight) or spread
        if problem.variables[k].basis.intercept:
            theta[problem.spans[k].start] += weighted_quantile(gaps, block.weight, level)
    theta = best_seeds(problem, theta, spread, 1, held=list(places))[0]
    return theta if 0 in places else tuned_start(problem, theta, spread, held=list(places))
