"""Settings in units of the residuals. Their scale is iterated with the fit, as in R's `rlm`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Values
from derive.runtime.data.blocks import CENSORING, Block
from derive.runtime.data.rows import MemoryRows, Parts, Rows
from derive.runtime.fitting.reporting import named_estimates
from derive.runtime.fitting.request import FitRequest
from derive.runtime.numerics.quantiles import weighted_quantile
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import Lines
from derive.runtime.solvers.starts import starting_points
from derive.runtime.solvers.trimmed_start import trimmed_starts

RowValues: TypeAlias = Callable[[Block], Values]  # a value for each row of a block

NORMAL_MEDIAN = 0.6745  # of |z|, rounded as in R
NORMAL_MEAN = 0.7979  # of |z|
SCALE_NAMES = {"scale": "robust scale", "rms": "root mean square"}
SCALE_TOLERANCE = 1e-8  # relative; the estimates move by far less than the scale does
MOST_SCALE_ROUNDS = 60  # enough to bisect to that tolerance, where the fit jumps between two optima
NEARBY_SCALE = 0.1  # relative; after a larger change another optimum may be the best, so the search is new
COLLAPSED_SCALE = 1e-8  # of the first one: the fit is on its way through more than half of the rows
SCALE_ROUNDING = 1e-13  # of the size of y
MOST_GATHERED_RESIDUALS = 10**7  # their median is good to 0.04%, and they take 160 MB with their weights
FIRST_SCALE_ROWS = 2000
CAPTURED_SCALE = 1.5  # times that of the robust start; chance alone puts the two within about a tenth


def residual_scale(rows: Rows, residuals: RowValues, unit: str = "scale") -> float:
    """Return the weighted median of |e| over that of a standard normal, or for "rms" the root mean square."""
    if unit == "rms":
        squares = rows.reduce(lambda block: (block.total(residuals(block) ** 2),))[0]
        return float(np.sqrt(squares / rows.total))
    return _median(rows, lambda block: np.abs(residuals(block))) / NORMAL_MEDIAN


def target_scale(rows: Rows, unit: str = "scale") -> float:
    """Return the scale of y about its centre. It is positive even where most values, or all, are equal."""
    if unit == "rms":
        centre = rows.reduce(lambda block: (block.total(block.y),))[0] / rows.total
    else:
        centre = _median(rows, lambda block: block.y)
    scale = residual_scale(rows, lambda block: block.y - centre, unit)
    if scale > SCALE_ROUNDING * abs(centre):
        return scale
    deviation = rows.reduce(lambda block: (block.total(np.abs(block.y - centre)),))[0] / rows.total
    return deviation / NORMAL_MEAN if deviation > SCALE_ROUNDING * abs(centre) else abs(centre) or 1.0


def _median(rows: Rows, values_of: RowValues) -> float:
    """Return the median of a value for each row, with a whole-number weight taken as so many copies."""
    stride = -(-rows.count // MOST_GATHERED_RESIDUALS)

    def task(block: Block) -> Parts:
        return [values_of(block)[::stride]], [block.weighted(1.0)[::stride]]

    values, weights = map(np.concatenate, rows.reduce(task))
    weight = None if weights.min() == weights.max() else weights
    return float(weighted_quantile(values, weight) - weighted_quantile(-values, weight)) / 2


def _robust_start(problem: Problem) -> tuple[float, Lines | None]:
    """Return the residuals' scale at the most robust start, and that start; 0 unless the loss is of e."""

    def least(sample: MemoryRows) -> tuple[float, Lines]:
        small = replace(problem, rows=sample)
        starts = starting_points(small)[:1]
        if not problem.structure.convex:
            starts += trimmed_starts(small, starts[0])
        read = small.reader(starts[-1])
        return residual_scale(sample, lambda block: block.y - read(block)[0]), small.coefficients(starts[-1])

    return problem.rows.on_sample(FIRST_SCALE_ROWS, least) if problem.structure.location else (0.0, None)


@np.errstate(all="ignore")
def with_scaled_settings(request: FitRequest, rows: Rows, prepare: Callable[[FitRequest], Any]) -> FitRequest:
    """Return the request with each setting that has a `unit` fixed at its default times the residuals' scale.

    That scale is the one at which the fit's own residuals have it. Where there is none, y gives the scale.
    `prepare` makes a `PreparedFit` of a request in which those settings are fixed.
    """
    settings = [p for p in request.model.named.values() if p.unit and p.name not in request.fixed]
    if not settings or not rows.count:
        return request
    unit = settings[0].unit or "scale"  # a spec has only one
    if CENSORING in rows.columns:
        raise ValueError(
            f"{settings[0].name} is in units of the residuals, which censoring and truncation hide: "
            "hold it with `fixed`, or build a spec in which it has no value, so that it is estimated"
        )
    defaults = {p.name: p.value or 0.0 for p in settings}
    # A row of precision weight 1 has this many times the variance that the weighted mean square shows.
    precision = rows.total / rows.count if request.weight_type == "precision" else 1.0
    start: Lines | None = None

    def at(scale: float) -> FitRequest:
        return replace(request, fixed={**request.fixed, **{n: v * scale for n, v in defaults.items()}})

    def measure(scale: float, is_nearby: bool) -> float:
        nonlocal start
        solution = prepare(replace(at(scale), callback=None)).solve(
            start if is_nearby or has_one_optimum else None
        )[0]
        start = solution.coefficients()
        predicted = solution.predicted()
        return residual_scale(rows, lambda block: block.y - predicted(block), unit) * np.sqrt(precision)

    of_target = target_scale(rows, unit) * np.sqrt(precision)
    rounding = SCALE_ROUNDING * residual_scale(rows, lambda block: block.y, unit)
    problem = prepare(at(of_target)).prepared.problem if unit == "scale" else None
    first, robust = (0.0, None) if problem is None else _robust_start(problem)
    has_one_optimum = problem is not None and problem.structure.convex and not problem.has_others
    start = robust
    scale = _fixed_point(measure, first if first > rounding else of_target, rounding)
    if problem and scale and scale > CAPTURED_SCALE * first > rounding and not problem.structure.convex:
        # Outliers have captured the fit, and hold its scale up. Stay by the robust start, as MM-estimates do.
        start = robust
        local = _fixed_point(lambda trial, _: measure(trial, True), first, rounding)
        if local and start and CAPTURED_SCALE * local < scale:
            names = [label for block in problem.blocks for label in block.labels]
            request = replace(request, start=dict(zip(names, named_estimates(problem, start), strict=True)))
            scale = local
    source = f"the {SCALE_NAMES[unit]} of {'the residuals' if scale else 'y, since the residuals have none'}"
    notes = {name: f"{value:g} times {source}" for name, value in defaults.items()}
    return replace(at(scale or of_target), params_note=notes)


def _fixed_point(measure: Callable[[float, bool], float], scale: float, rounding: float) -> float | None:
    """Solve measure(s) = s by secant steps inside a bracket. Return None if the scale collapses to 0."""
    low, high = 0.0, np.inf
    found = measure(scale, False)
    slope = 0.0
    floor = max(rounding, COLLAPSED_SCALE * found)
    for _ in range(MOST_SCALE_ROUNDS):
        if not found > floor:
            return None
        low, high = (scale, high) if found > scale else (low, scale)
        if min(abs(found - scale), high - low) <= SCALE_TOLERANCE * scale:
            break
        secant = scale + (found - scale) / (1 - slope) if slope < 1 else found
        following = min(max(secant, found / 10), 10 * found)
        if not low < following < high:
            following = (low + high) / 2
        measured = measure(following, abs(following - scale) < NEARBY_SCALE * scale)
        slope = (measured - found) / (following - scale)
        scale, found = following, measured
    return float(scale)
