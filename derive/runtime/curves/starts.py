"""Starts for a curve under any family, from least-squares searches on a working response."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.curves.projection import Projection
from derive.runtime.curves.search import CurveSearch, Minimum
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.sampling import sample_marks
from derive.runtime.links import DOMAIN_ENDS
from derive.runtime.numerics.quantiles import robust_size
from derive.runtime.solvers.start_search import parameter_seeds

SEARCH_ROWS = 300
FAR_ROWS_SHARE = 0.3  # of those, drawn by how far their y is from its median, so that a narrow peak is seen
ROBUST_CORNER = 0.02  # of the typical deviation of y: larger errors count by their size
RESPONSE_MARGIN = 0.25  # of the least distance of a response from the end of its domain, or of the domain
SHRINKAGES = (1.0, 0.5, 0.05)  # of the response towards its mean, until a fit of it stays in the domain
RIVAL_COST, MOST_RIVALS = 1.5, 3  # a minimum within this factor of the best may win on other rows or losses


def curve_starts(problem: CurveProblem, hint: Mapping[str, float]) -> list[Minimum]:
    """Return the minima from which to run a local method; none if the curve is never finite."""
    block, found = _search_rows(problem.rows), list[Minimum]()
    is_decisive = problem.family.is_quadratic and block.count == problem.rows.count
    for projection in _projections(problem, block):
        mean, minima = np.average(projection.target, weights=projection.weight), list[Minimum]()
        for shrinkage in SHRINKAGES:
            target = projection.target if shrinkage == 1 else mean + shrinkage * (projection.target - mean)
            minima = CurveSearch(replace(projection, target=target), problem.rows.count, hint).run()
            if minima or problem.curve.domain == "real":
                break
        rivals = [minimum for minimum in minima if minimum.cost <= RIVAL_COST * minima[0].cost]
        found += rivals[: 1 if is_decisive else MOST_RIVALS]
    return found


def undefined_row(problem: CurveProblem, hint: Mapping[str, float]) -> int | None:
    """Return the row at which the curve is least often finite, over candidates, if it ever fails to be."""
    block = problem.rows.take(slice(None))
    projection = next(_projections(problem, _search_rows(problem.rows)))
    candidates = CurveSearch(projection, block.count, hint).candidates({}, SEARCH_ROWS // 3)
    columns, faults = problem.curve.columns(block), np.zeros(block.count)
    for candidate in candidates:
        faults += ~np.isfinite(problem.curve.natural(0, columns, candidate).value)
    return int(faults.argmax()) if faults.max() == len(candidates) else None


def _search_rows(rows: MemoryRows) -> Block:
    """Return weighted rows that stand for all."""
    block = rows.take(slice(None))
    if block.count <= SEARCH_ROWS:
        return block
    weight = 1.0 if block.weight is None else block.weight
    chance = weight * np.abs(block.y - np.median(block.y[:: block.count // SEARCH_ROWS]))
    chance /= (chance.sum() or 1.0) / FAR_ROWS_SHARE
    chance += (1 - FAR_ROWS_SHARE) * weight / rows.total
    marks = np.searchsorted(np.cumsum(chance), sample_marks(SEARCH_ROWS, chance.sum()))
    index, hits = np.unique(np.minimum(marks, block.count - 1), return_counts=True)
    drawn = block.take(index)
    return replace(drawn, weight=drawn.weighted(hits) / chance[index] / SEARCH_ROWS)


def _projections(problem: CurveProblem, block: Block) -> Iterator[Projection]:
    """Yield least-squares problems whose minima are likely to lie near those of the family's loss."""
    columns, weight = problem.curve.columns(block), block.weighted(1.0)
    structure = problem.family.structure
    if structure.least_squares is not None:
        target, curvature, _ = problem.parabolas(block)
        yield Projection(problem.curve, columns, target + np.zeros(block.count), weight * curvature)
        return
    target, curvature = _working_target(problem, block)
    plain = Projection(problem.curve, columns, target, weight)
    yield plain
    if not structure.location and np.isfinite(curvature).all() and (curvature > 0).all():
        yield replace(plain, weight=weight * curvature)
    elif deviation := robust_size(target - np.median(target)):
        yield replace(plain, corner=ROBUST_CORNER * deviation)


def _working_target(problem: CurveProblem, block: Block) -> tuple[Vector, Vector]:
    """Return the function of y that has the least loss as eta, and the loss's curvature there."""
    family, y = problem.family, block.y
    if family.structure.location:
        return y, np.ones(block.count)
    block = replace(
        block, columns={n: v for n, v in block.columns.items() if n == "y" or n in _data(problem)}
    )
    options = [y, np.abs(y), np.log(np.abs(y)), 1 / y, -y, *(y / block.columns[n] for n in _data(problem))]
    options = [_within(option, problem.curve.domain) for option in options]
    seed = parameter_seeds(family, 1.0)[0]
    terms = [family.terms(2, block, [option, *seed]) for option in options]
    best = int(np.argmin(np.nan_to_num([block.total(each.value) for each in terms], nan=np.inf)))
    curvature = terms[best].at(0, 0) + np.zeros(block.count)
    return options[best], np.where(curvature > 0, curvature, curvature.max())


def _data(problem: CurveProblem) -> list[str]:
    return [column.name for column in problem.family.loss.model.data]


def _within(values: Vector, domain: str) -> Vector:
    """Return values moved inside a domain, by a margin that follows their own scale."""
    low, high = DOMAIN_ENDS[domain]
    inside = values[(values > low) & (values < high)]
    if domain == "real" or not len(inside):
        return np.clip(values, low + RESPONSE_MARGIN, high - RESPONSE_MARGIN)
    lowest, highest = inside.min(), inside.max()
    top = high - RESPONSE_MARGIN * (high - highest) if domain == "unit" else highest / RESPONSE_MARGIN
    return np.clip(np.nan_to_num(values, nan=lowest), RESPONSE_MARGIN * lowest, top)
