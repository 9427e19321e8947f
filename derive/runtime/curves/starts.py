"""Starts for a curve under any family, from least-squares searches on a working response."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.curves.labelling import are_twins
from derive.runtime.curves.problem import CurveProblem, standardized_rows
from derive.runtime.curves.projection import Projection
from derive.runtime.curves.search import CurveSearch, Minimum
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.data.ranges import HIGH_END, LOW_END
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.sampling import sample_marks
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.numerics.quantiles import robust_size
from derive.runtime.solvers.start_search import parameter_seeds

SEARCH_ROWS, ROWS_PER_PLACE = 300, 15  # the search reads so many rows, or more for many coefficients
FAR_ROWS_SHARE = 0.3  # of those, drawn by how far their y is from its median, so that a narrow peak is seen
MOST_PLACES = 64  # a step costs their square; past this, a regressed coefficient starts the same in all rows
DEPENDENT_ANCHORS = 1e-10  # a relative singular value that is only the rounding of standardized columns
ROBUST_CORNER = 0.2  # of the typical deviation of y: larger errors count only by their logarithm
# A corner far above the noise would let outliers count. It comes down to the last fit's typical residual,
# and the search is repeated, while that is under this share of it.
NARROWING, MOST_NARROWINGS = 0.25, 3
EXACT_FIT = 1e-10  # of the target's size: what the polishing of a candidate leaves of an exact fit
RESPONSE_MARGIN = 0.25  # of the least distance of a response from the end of its domain, or of the domain
SHRINKAGES = (1.0, 0.5, 0.05)  # of the response towards its mean, until a fit of it stays in the domain
RIVAL_COST, MOST_RIVALS = 1.5, 3  # a minimum within this factor of the best may win on other rows or losses
CERTAIN_RIVAL_COST = 1.001  # where the search's cost is the objective itself, only a twin can tie
SAME_FIT = 1e-5  # the difference that two descents may leave between equal curves, relative to their range


class Start(NamedTuple):
    """A point in theta from which to run a local method. The family's parameters are left at 0."""

    theta: Vector
    origin: Vector  # the candidate that led to it
    is_tied: bool = False  # whether it fits just as well as the start before it


@dataclass(eq=False)
class CurveStarts:
    """The source of starts for one fit. `hint` holds natural values, by name."""

    problem: CurveProblem
    hint: Mapping[str, float]
    may_miss: bool = False  # whether a search has left room for a feature that its sample does not show

    @cached_property
    def searched(self) -> list[Start]:
        """The starts that a search of a sample finds; none if the curve is never finite."""
        starts = list[Start]()
        noise = np.inf
        for projection in self._sampled:
            for _ in range(MOST_NARROWINGS):
                if projection.corner is not None:
                    projection = replace(projection, corner=min(projection.corner, noise))
                found = self._starts_of(projection)
                starts = found + starts  # of equal optima the first is kept, and the later fit is the apter
                noise = _noise(projection, self.values(found[0].theta)) if found else np.inf
                if projection.corner is None or noise > NARROWING * projection.corner:
                    break
        return starts

    def within_bounds(self) -> list[Start]:
        """Return the starts of a second search, hinted into the bounds, if the first ended outside."""
        penalty = self.problem.joint.penalty
        if not self.searched or np.array_equal(
            penalty.clipped(self.searched[0].theta), self.searched[0].theta
        ):
            return []
        found = self.searched[0].theta
        is_closed = np.isfinite(penalty.high - penalty.low)
        mirrored = 2 * penalty.clipped(found) - found
        inside = np.where(is_closed & (mirrored != found), (penalty.low + penalty.high) / 2, mirrored)
        hint = {
            variable.parameter.name: LINKS[variable.parameter.link].inverse(inside[span.start])
            for variable, span in self.problem.placed()
            if variable.design is None and inside[span.start] != found[span.start]
        }
        return [Start(inside, inside), *CurveStarts(self.problem, {**hint, **self.hint}).searched]

    def mended(self, theta: Vector) -> list[Start]:
        """Return starts that take up a bump or a wave which a fit has left in the residuals of all rows."""
        if not self.may_miss:
            return []
        whole = self._projections(self.problem.rows.take(slice(None)))[-1]
        values = self.values(theta)
        if whole.corner is not None:
            whole = replace(whole, corner=min(whole.corner, _noise(whole, values)))
        minima = CurveSearch(whole, self.problem.rows.count, self.hint).mend(values)
        return self._rivals(minima, self.problem.is_quadratic)

    def relabelled(self, theta: Vector) -> Vector | None:
        """Return a point that gives the same curve with fewer negative scales and frequencies, if any."""
        values = self.values(theta)
        signed = [place for place, kind in self._search.kinds.items() if kind in ("scale", "frequency")]
        if (values[signed] > 0).all():
            return None
        labelled = self._search.labelled(values)
        if (labelled[signed] > 0).sum() <= (values[signed] > 0).sum():
            return None
        return np.r_[self._coordinates(labelled)[: self.problem.size], theta[self.problem.size :]]

    def is_twin(self, theta: Vector, other: Vector) -> bool:
        """Tell whether two points give one curve with different meanings, of which no hint has chosen."""
        projection = self._search.projection
        pair = np.array([self.values(theta), self.values(other)])
        curves = projection.derivatives(pair, [])[0]
        differences = zip(projection.parameters, ~np.isclose(pair[0], pair[1], atol=0), strict=True)
        return bool(
            np.abs(curves[1] - curves[0]).max() <= SAME_FIT * np.ptp(curves[0])
            and are_twins(projection, pair[0], pair[1:], self._search.kinds)[0]
            and not any(differs and parameter.name in self.hint for parameter, differs in differences)
        )

    def undefined_row(self) -> int | None:
        """Return a row at which the curve is finite for no candidate, if there is one."""
        curve = self.problem.curve
        block = self.problem.rows.take(slice(None))
        is_undefined = np.ones(block.count, bool)
        for candidate in self._search.candidates({}, self._search.some_rows(SEARCH_ROWS // 3)):
            is_undefined &= ~np.isfinite(curve.natural(0, curve.columns(block), candidate).value)
        return int(is_undefined.argmax()) if is_undefined.any() else None

    def values(self, theta: Vector) -> Vector:
        """Return the natural value that theta gives each place of the search."""
        values = []
        for variable, span in self.problem.placed():
            anchors = self._anchors.get(variable.parameter.name)
            linked = theta[span][:1] if anchors is None else anchors @ theta[span]
            values.append(LINKS[variable.parameter.link].inverse(linked))
        return np.concatenate(values)

    def _coordinates(self, values: Vector) -> Vector:
        theta = np.zeros(self.problem.joint.size)
        place = 0
        for variable, span in self.problem.placed():
            anchors = self._anchors.get(variable.parameter.name)
            count = 1 if anchors is None else len(anchors)
            linked = LINKS[variable.parameter.link].link(values[place : place + count])
            theta[span][:count] = linked if anchors is None else np.linalg.solve(anchors, linked)
            place += count
        return theta

    @cached_property
    def _sample(self) -> Block:
        places = min(self.problem.size, MOST_PLACES)
        return _search_rows(self.problem.rows, max(SEARCH_ROWS, ROWS_PER_PLACE * places))

    @cached_property
    def _sampled(self) -> list[Projection]:
        return self._projections(self._sample)

    @cached_property
    def _search(self) -> CurveSearch:
        return CurveSearch(self._sampled[0], self.problem.rows.count, self.hint)

    @cached_property
    def _anchors(self) -> dict[str, Matrix]:
        """For each regressed coefficient, the square matrix of its design's most different rows.

        Collinear columns, which a penalty keeps, have none. Their coefficient starts the same in all rows.
        """
        anchors = {}
        for name, design in self._designs(self.problem.rows.take(slice(None))).items():
            pivots = linalg.qr(design.T, mode="r", pivoting=True)[1]
            rows = design[pivots[: design.shape[1]]]
            if (
                np.linalg.matrix_rank(rows, DEPENDENT_ANCHORS * np.abs(rows).max(initial=0.0))
                == design.shape[1]
            ):
                anchors[name] = rows
        return anchors

    def _designs(self, block: Block) -> dict[str, Matrix]:
        return {
            variable.parameter.name: standardized_rows(variable, block)
            for variable in self.problem.coefficients
            if variable.design is not None and self.problem.size <= MOST_PLACES
        }

    def _projections(self, block: Block) -> list[Projection]:
        """Return fits whose minima are likely to lie near those of the family's loss, the nearest last."""
        shares: dict[str, Any] = {
            name: np.linalg.solve(self._anchors[name].T, design.T).round(12)  # so that no share is rounding
            for name, design in self._designs(block).items()
            if name in self._anchors
        }
        projections = [replace(each, shares=shares) for each in _uncensored_projections(self.problem, block)]
        if OFFSET in block.columns:
            projections = [replace(each, target=each.target - block.columns[OFFSET]) for each in projections]
        if block.censoring is None:
            return projections
        sides = np.isinf(block.columns[HIGH_END]) * 1.0 - np.isinf(block.columns[LOW_END])
        is_falling = (block.y - block.y.mean()) @ projections[0].target < 0  # as 1/y is
        sides = np.where(block.censoring == 0, 0.0, -sides if is_falling else sides)
        # Bounds alone may leave a fit free to go anywhere, so the first takes them as values.
        return [projections[0], *(replace(projection, sides=sides) for projection in projections)]

    def _starts_of(self, projection: Projection) -> list[Start]:
        """Search with each coefficient the same in all rows, and from there with the regressed ones free."""
        problem = self.problem
        is_decisive = problem.is_quadratic and self._sample.count == problem.rows.count
        minima = self._minima(replace(projection, shares={}), [])
        if not projection.shares or not minima:
            return self._rivals(minima, is_decisive and problem.size <= MOST_PLACES)
        pooled = [
            Minimum(cost, found[projection.owners], origin[projection.owners])
            for cost, found, origin, _ in minima
        ]
        starts = self._rivals(self._minima(projection, pooled), is_decisive)
        return starts + self._rivals(pooled[:1], is_decisive)  # for a group that the sample lacks

    def _minima(self, projection: Projection, seeds: list[Minimum]) -> list[Minimum]:
        mean = np.average(projection.target, weights=projection.weight)
        for shrinkage in SHRINKAGES:
            target = projection.target if shrinkage == 1 else mean + shrinkage * (projection.target - mean)
            search = CurveSearch(replace(projection, target=target), self.problem.rows.count, self.hint)
            minima = search.run(seeds)
            self.may_miss |= search.may_miss
            if minima or self.problem.curve.domain == "real":
                break
        return minima

    def _rivals(self, minima: list[Minimum], is_decisive: bool) -> list[Start]:
        factor = CERTAIN_RIVAL_COST if is_decisive else RIVAL_COST
        return [
            Start(
                self._coordinates(minimum.coefficients),
                self._coordinates(minimum.origin),
                is_decisive and place > 0 and not self._search.is_lower(minima[place - 1].cost, minimum.cost),
            )
            for place, minimum in enumerate(minima[:MOST_RIVALS])
            if minimum.cost <= factor * minima[0].cost + self._search.exact
        ]


def _noise(projection: Projection, coefficients: Vector) -> float:
    """Return the typical residual of a fit, or infinity if it is only rounding."""
    size = robust_size(projection.errors(coefficients))
    return size if size > EXACT_FIT * robust_size(projection.target) else np.inf


def _search_rows(rows: MemoryRows, size: int) -> Block:
    """Return weighted rows that stand for all."""
    block = rows.take(slice(None))
    if block.count <= size:
        return block
    weight = 1.0 if block.weight is None else block.weight
    chance = block.y - np.median(block.y[:: block.count // size])
    chance = block.weighted(np.abs(chance, out=chance))
    chance /= (chance.sum() or 1.0) / FAR_ROWS_SHARE
    chance += (1 - FAR_ROWS_SHARE) * weight / rows.total
    marks = np.searchsorted(np.cumsum(chance), sample_marks(size, chance.sum()))
    index, hits = np.unique(np.minimum(marks, block.count - 1), return_counts=True)
    drawn = block.take(index)
    return replace(drawn, weight=drawn.weighted(hits) / chance[index] / size)


def _uncensored_projections(problem: CurveProblem, block: Block) -> Iterator[Projection]:
    """Yield a plain fit of a working target, then a weighted or a robust one if the family calls for it."""
    columns = problem.curve.columns(block)
    structure = problem.family.structure
    if structure.least_squares is not None:
        target, curvature, _ = problem.parabolas(block)
        weight = curvature * (1.0 if block.weight is None else block.weight)
        target, weight = (np.broadcast_to(each, block.count) for each in (target, weight))
        yield Projection(problem.curve, columns, target, weight)
        return
    weight = block.weighted(1.0)
    target, curvature = _working_target(problem, block)
    plain = Projection(problem.curve, columns, target, weight)
    yield plain
    if not structure.location and np.isfinite(curvature).all() and (curvature > 0).all():
        yield replace(plain, weight=weight * curvature)
    elif deviation := robust_size(target - np.median(target)):
        yield replace(plain, corner=ROBUST_CORNER * deviation)


def _working_target(problem: CurveProblem, block: Block) -> tuple[Vector, Vector]:
    """Return the function of y that has the least loss as eta, and the loss's curvature there."""
    family = problem.family
    y = block.y
    if family.structure.location or family.loss.model.target is not None:  # a class's place rises with eta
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
    lowest = inside.min()
    highest = inside.max()
    top = high - RESPONSE_MARGIN * (high - highest) if domain == "unit" else highest / RESPONSE_MARGIN
    return np.clip(np.nan_to_num(values, nan=lowest), RESPONSE_MARGIN * lowest, top)
