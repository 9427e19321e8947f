"""The search for a curve's coefficients: draw many candidates, polish the best, and vary the winners."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Indices, Matrix, Values, Vector
from derive.runtime.curves.draws import Draws
from derive.runtime.curves.labelling import are_twins, conventional_labelling, most_conventional
from derive.runtime.curves.projection import Projection
from derive.runtime.curves.scans import standardized_residuals, strongest_bump, strongest_waves

CANDIDATES_PER_PAIR, MOST_CANDIDATES = 250, 3000  # so many times the square of the coefficients searched for
WAVE_CANDIDATES = 1500  # at least, since each cycle over the data has a basin of its own
POLISHED_CANDIDATES = 24  # half are the best; the rest are spread over the best tenth, to reach other basins
SCREENING_ITERATIONS, FINE_ITERATIONS, FINELY_POLISHED = 25, 150, 6
ROWS_PER_CANDIDATE = 4  # besides those at the ends of each column
SAME_MINIMUM = 1e-4  # the relative difference in cost below which two descents have ended alike
EXACT_COST = 1e-22  # relative to the cost of a curve at 0; below it, nothing is left to gain
CLEAR_WINNER = 0.5  # with this share of the descents, and so few coefficients, a minimum needs no varying
FEW_COEFFICIENTS = 2
STILL_FALLING = 0.01  # a descent that has not settled agrees with the best if it is this near, relatively
LEAP = 1.5  # a frequency that a descent changes by more than this factor may have landed on an alias
MOST_VARYING_ROUNDS, FRUITLESS_ROUNDS, VARIED_WINNERS = 10, 3, 3

# Among m rows of noise, half the square of a scan's score is about log(m). A find must exceed that by this.
SCAN_MARGIN = 2.0
# A find is fitted on so many rows, or on more if it would score less than this on them.
FOCUS_ROWS, FOCUS_SCORE = 1000, 10.0


class Minimum(NamedTuple):
    """A local minimum of the search's cost, with coefficients on their natural scales."""

    cost: float
    coefficients: Vector
    origin: Vector  # the candidate from which it was reached
    is_settled: bool = False  # whether more steps would gain nothing


class CurveSearch:
    """One search. `rows` counts all the data, of which the projection may hold a sample."""

    def __init__(self, projection: Projection, rows: int, hint: Mapping[str, float]) -> None:
        self.projection = projection
        self.rows = rows
        self.hint = hint
        self.names = [parameter.name for parameter in projection.curve.free]
        self.random = np.random.default_rng(0)
        self.points = 2  # until the curve is known to have waves
        kinds = self._draws({}, self.some_rows(1)).kinds
        # The kind of each coefficient that is drawn, by its number, and by each of its places.
        self.drawn = {j: kinds[name] for j, name in enumerate(self.names) if name in kinds}
        self.kinds = {j: kinds[p.name] for j, p in enumerate(projection.parameters) if p.name in kinds}
        self.hinted = np.array([hint.get(parameter.name, np.nan) for parameter in projection.parameters])
        self.has_waves = "frequency" in self.kinds.values()
        self.size = min(CANDIDATES_PER_PAIR * len(self.kinds) ** 2, MOST_CANDIDATES)
        if self.has_waves:
            self.size = max(self.size, WAVE_CANDIDATES)
            # Replicates and groups add no detail: a wave faster than the distinct points allow is an alias.
            distinct = max(len(np.unique(column)) for column in projection.columns)
            self.points = min(distinct, len(projection.target) // len(projection.anchored))
        # A peak or a wave may hide from a sample. So may a feature of any curve whose descents disagree.
        self.may_miss = self.has_waves or ("position" in self.drawn.values() and len(self.drawn) > 1)
        self.exact = EXACT_COST * projection.squares(projection.target)

    def run(self, seeds: Sequence[Minimum] = ()) -> list[Minimum]:
        """Return distinct minima, the lowest first and then any twin of it; none if no candidate is finite.

        With regressed coefficients, it sets out from `seeds`: the minima of a search that had none.
        """
        if self.projection.shares:
            found = self._descend(np.array([seed.coefficients for seed in seeds]))
        else:
            found = self._descend(self.candidates({}, self.some_rows(max(self.size, 1))))
            if any(self.names[j] in self.hint for j in self.drawn):
                found += self._descend(self.candidates(self.hint, self.some_rows(self.size)))
        found.sort(key=_cost_of)
        if found and not self._is_clear(found):
            self.may_miss = True
            found = self._vary(found)
        return self._finish(found)

    def mend(self, coefficients: Vector) -> list[Minimum]:
        """Return minima that take up a bump or a wave in the residuals of a fit; none if these are noise."""
        whole = self.projection
        errors = whole.errors(coefficients)
        if (cost := whole.squares(errors)) <= self.exact:
            return []
        residuals = standardized_residuals(errors if np.isfinite(cost) else whole.target.copy(), whole.weight)
        score, bump, proposed = self._scan(coefficients, residuals)
        if score**2 / 2 < np.log(self.rows) + SCAN_MARGIN:
            return []
        # Besides a sample, the focus keeps the bump, and the rows of any narrow peak that is already fitted.
        is_kept = self.random.random(self.rows) < max(FOCUS_ROWS / self.rows, (FOCUS_SCORE / score) ** 2)
        fitted = whole.target - whole.errors(coefficients)
        is_kept[np.argsort(-np.abs(fitted - np.median(fitted)))[: FOCUS_ROWS // 10]] = True
        is_kept[bump[:: len(bump) // FOCUS_ROWS + 1]] = True
        count = self.size // 3
        if len(bump):  # a position goes there, and another coefficient, which may be its width, with it
            positions = [j for j in self.drawn if self.drawn[j] == "position"] or list(self.drawn)
            pools = [positions, [j for j in self.drawn if j not in positions] or positions]
            rows = self.random.choice(bump, (count, ROWS_PER_CANDIDATE))
            if "position" not in self.drawn.values():  # a scale may place the peak, as m does in log(x/m)
                there = np.concatenate([column[bump] for column in whole.columns])
                there = np.r_[there, np.full(len(there), np.nan)]
                proposed |= {place: there for place, kind in self.kinds.items() if kind == "scale"}
        else:
            pools = [[whole.owners[place] for place in proposed]]
            rows = self.some_rows(count)
        candidates = self._varied(coefficients[None], rows, pools, proposed)
        focus = CurveSearch(whole.take(is_kept), self.rows, self.hint)
        return focus._finish(focus._descend(candidates))

    def labelled(self, coefficients: Vector) -> Vector:
        """Return the conventional coefficients of the same curve."""
        curve = self.projection.derivatives(coefficients[None], [])[0][0]
        itself = replace(self.projection, target=curve, corner=None, sides=None)
        return conventional_labelling(itself, coefficients, self.kinds, self.hinted)

    def candidates(self, known: Mapping[str, Values], rows: Indices) -> Matrix:
        """Return (candidates, coefficients) with the `known` values, and 1 for each other linear one.

        Each candidate is drawn on the scales of a few rows of the data: `rows` is (candidates, few).
        """
        values = self._draws(known, rows).values
        return np.hstack([values.get(name, np.ones((len(rows), 1))) for name in self.names])

    def some_rows(self, count: int) -> Indices:
        """Return a few random rows for each of `count` candidates, and those at the ends of each column."""
        ends = [end for column in self.projection.columns for end in (column.argmin(), column.argmax())]
        drawn = self.random.integers(len(self.projection.target), size=(count, ROWS_PER_CANDIDATE))
        return np.hstack([drawn, np.full((count, len(ends)), ends, int)])

    def _draws(self, known: Mapping[str, Values], rows: Indices) -> Draws:
        projection = self.projection
        bound = self.projection.curve
        shape = len(rows), self.rows, self.points
        draws = Draws(bound.curve.coefficients, {**known, **bound.held}, shape, self.random)
        settings = [bound.held[p.name] for p in bound.curve.coefficients if p.value is not None]
        bound.curve.propose(draws, projection.target[rows], *(c[rows] for c in projection.columns), *settings)
        return draws

    def _scan(self, coefficients: Vector, residuals: Vector) -> tuple[float, Any, dict[int, Vector]]:
        """Return the best score of any scan, the rows of a bump that has it, and frequencies by place."""
        projection = self.projection
        waves = {}
        bumps = [strongest_bump(column, residuals) for column in projection.columns]
        score, bump = max(bumps, key=lambda found: found[0])
        if self.has_waves and "position" not in self.drawn.values():  # a crest of the wave is no peak
            score = 0.0
            bump = bump[:0]
        for place in (place for place, kind in self.kinds.items() if kind == "frequency"):
            known = dict(zip(self.names, coefficients[projection.anchored[0]], strict=True))
            angles = self._draws(known, np.arange(self.rows)[None]).angles
            times, power = angles[projection.parameters[place].name]
            share = np.broadcast_to(projection.share_of(place), self.rows)
            own, frequencies = strongest_waves(np.ravel(times)[share != 0], (residuals * share)[share != 0])
            if len(frequencies):
                sizes = frequencies ** (1 / power)
                is_signed = projection.parameters[place].domain == "real"
                waves[place] = np.r_[sizes, -sizes] if is_signed else sizes
            if own > score:
                score = own
                bump = bump[:0]
        return score, bump, waves

    def _descend(self, candidates: Matrix) -> list[Minimum]:
        """Return where the most promising candidates lead, the lowest first."""
        candidates, costs = self.projection.project(candidates)
        ranked = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
        half = POLISHED_CANDIDATES // 2
        stride = max(len(ranked) // (10 * half), 1)
        chosen = np.r_[ranked[:half], ranked[half::stride][:half]]
        return self._polished(
            [Minimum(costs[j], candidates[j], candidates[j]) for j in chosen], SCREENING_ITERATIONS
        )

    def _polished(self, points: list[Minimum], iterations: int) -> list[Minimum]:
        """Return the points after a descent, the lowest first. One whose frequency leaps stays put."""
        if all(point.is_settled for point in points):
            return points
        before = np.array([point.coefficients for point in points])
        after, costs, is_settled = self.projection.polish(before, iterations)
        waves = [place for place, kind in self.kinds.items() if kind == "frequency"]
        ratios = after[:, waves] / before[:, waves]
        leaps: Any = ((ratios > LEAP) | (ratios < 1 / LEAP)).any(axis=1)
        found = [
            point if leaps[j] else Minimum(costs[j], after[j], point.origin, is_settled[j])
            for j, point in enumerate(points)
        ]
        return sorted(found, key=_cost_of)

    def is_lower(self, cost: float, other: float) -> bool:
        """Tell whether a cost is lower than another by more than two descents to one minimum differ."""
        return cost < other * (1 - SAME_MINIMUM) - self.exact

    def _distinct(self, found: list[Minimum]) -> list[Minimum]:
        kept = found[:1]
        for minimum in found[1:]:
            if self.is_lower(kept[-1].cost, minimum.cost):
                kept.append(minimum)
        return kept

    def _is_clear(self, found: list[Minimum]) -> bool:
        count = len(self.kinds)
        costs = [each.cost * (1.0 if each.is_settled else 1 - STILL_FALLING) for each in found]
        share = sum(not self.is_lower(found[0].cost, cost) for cost in costs) / len(found)
        is_simple = count <= FEW_COEFFICIENTS and not self.has_waves and not self.projection.shares
        return count == 0 or (is_simple and share >= CLEAR_WINNER)

    def _vary(self, found: list[Minimum]) -> list[Minimum]:
        """Return the minima, with those that variants of the best lead to, until these gain nothing."""
        fruitless = 0
        for _ in range(MOST_VARYING_ROUNDS + len(self.projection.anchored) - 1):
            winners = np.array([minimum.coefficients for minimum in self._distinct(found)[:VARIED_WINNERS]])
            lowest = found[0].cost
            candidates = self._varied(winners, self.some_rows(self.size // 3), [list(self.drawn)], {})
            found = sorted(found + self._descend(candidates), key=_cost_of)
            fruitless = 0 if self.is_lower(found[0].cost, lowest) else fruitless + 1
            if fruitless == FRUITLESS_ROUNDS or found[0].cost <= self.exact:
                break
        return found

    def _varied(
        self, winners: Matrix, rows: Indices, pools: Sequence[list[int]], proposed: Mapping[int, Vector]
    ) -> Matrix:
        """Redraw a few coefficients at one anchor, which moves one peak, wave or group and keeps the others.

        One coefficient of each pool is among them. A place in `proposed` takes one of the values there,
        or is drawn as usual for a NaN.
        """
        count = len(rows)
        anchored = self.projection.anchored
        variants = winners[self.random.integers(len(winners), size=count)]
        places = anchored[self.random.integers(len(anchored), size=count)]
        is_redrawn = self.random.random(places.shape) < min(2 / len(self.drawn), 0.5)
        for pool in pools:
            is_redrawn[np.arange(count), self.random.choice(pool, count)] = True
        parents = np.take_along_axis(variants, places, 1)
        known = np.where(is_redrawn, np.nan, parents)
        for place, values in proposed.items():
            at = is_redrawn & (places == place)
            known[at] = self.random.choice(values, at.sum())
        drawn = self.candidates(dict(zip(self.names, known.T[:, :, None], strict=True)), rows)
        for j, kind in self.drawn.items():
            # A wave that ran backwards in one group would fit it with a mirrored phase, and hold the others.
            keeps_sign = self.names[j] in self.projection.shares and kind == "frequency"
            parents[:, j] = np.copysign(drawn[:, j], parents[:, j]) if keeps_sign else drawn[:, j]
        np.put_along_axis(variants, places, parents, 1)
        return variants

    def _finish(self, found: list[Minimum]) -> list[Minimum]:
        """Return the best few minima, polished and in their conventional labelling."""
        best = self._with_twin(self._polished(self._with_twin(found)[:FINELY_POLISHED], FINE_ITERATIONS))
        best = [minimum._replace(coefficients=self.labelled(minimum.coefficients)) for minimum in best]
        if len(best) > 1 and not self.is_lower(best[0].cost, best[1].cost):
            pair = np.array([minimum.coefficients for minimum in best[:2]])
            best.insert(0, best.pop(most_conventional(self.projection, pair, self.kinds, self.hinted)))
        return best

    def _with_twin(self, found: list[Minimum]) -> list[Minimum]:
        """Return the distinct ones of some sorted minima, with a twin of the lowest in second place."""
        distinct = self._distinct(found)
        tied = [minimum for minimum in found[1:] if not self.is_lower(found[0].cost, minimum.cost)]
        if tied:
            others = np.array([minimum.coefficients for minimum in tied])
            is_twin = are_twins(self.projection, found[0].coefficients, others, self.kinds)
            distinct[1:1] = [tied[at] for at in np.flatnonzero(is_twin)[:1]]
        return distinct


def _cost_of(minimum: Minimum) -> float:
    return minimum.cost
