"""The search for a curve's coefficients: draw many candidates, polish the best, and vary the winners."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.curves.draws import Draws
from derive.runtime.curves.labelling import conventional_labelling
from derive.runtime.curves.projection import Projection

CANDIDATES_PER_PAIR, MOST_CANDIDATES = 250, 3000  # so many times the square of the coefficients searched for
POLISHED_CANDIDATES = 24  # half are the best; the rest are spread over the best tenth, to reach other basins
ROUGH_ITERATIONS, FINE_ITERATIONS, FINELY_POLISHED = 25, 150, 6
ROWS_PER_CANDIDATE = 4  # besides those at the ends of each column
SAME_MINIMUM = 1e-4  # the relative difference in cost below which two descents have ended alike
EXACT_COST = 1e-22  # relative to the cost of a curve at 0; below it, nothing is left to gain
CLEAR_WINNER = 0.5  # with this share of the descents, and so few coefficients, a minimum needs no varying
FEW_COEFFICIENTS = 2
MOST_VARYING_ROUNDS, FRUITLESS_ROUNDS, VARIED_WINNERS = 10, 3, 3


class Minimum(NamedTuple):
    """A local minimum of the search's cost, with coefficients on their natural scales."""

    cost: float
    coefficients: Vector
    origin: Vector  # the candidate from which it was reached


class CurveSearch:
    """One search. `rows` counts all the data, of which the projection may hold a sample."""

    def __init__(self, projection: Projection, rows: int, hint: Mapping[str, float]) -> None:
        self.projection, self.rows, self.hint = projection, rows, hint
        self.names = [parameter.name for parameter in projection.curve.free]
        self.random = np.random.default_rng(0)
        self.kinds = self._draws({}, 1).kinds
        count = len(projection.nonlinear)
        self.has_waves = any(self.kinds[self.names[j]] == "frequency" for j in projection.nonlinear)
        self.size = (
            MOST_CANDIDATES if self.has_waves else min(CANDIDATES_PER_PAIR * count**2, MOST_CANDIDATES)
        )
        self.exact = EXACT_COST * float(projection.target**2 @ projection.weight)

    def run(self) -> list[Minimum]:
        """Return the distinct minima that were found, the lowest first; none if no candidate is finite."""
        found = self._descend(self.candidates({}, max(self.size, 1)))
        if any(self.names[j] in self.hint for j in self.projection.nonlinear):
            found = sorted(found + self._descend(self.candidates(self.hint, self.size)), key=_cost_of)
        if found and not self._is_clear(found):
            found = self._vary(found)
        best = self._distinct(found)[:FINELY_POLISHED]
        if not best:
            return []
        polished, costs = self.projection.polish(np.array([m.coefficients for m in best]), FINE_ITERATIONS)
        best = sorted(map(Minimum, costs, polished, (m.origin for m in best)), key=_cost_of)
        return [self._relabelled(minimum) for minimum in self._distinct(best)]

    def candidates(self, known: Mapping[str, Values], count: int) -> Matrix:
        """Return candidates that have the `known` values, and 1 for each linear coefficient."""
        values = self._draws(known, count).values
        return np.hstack([values.get(name, np.ones((count, 1))) for name in self.names])

    def _draws(self, known: Mapping[str, Values], count: int) -> Draws:
        projection, bound = self.projection, self.projection.curve
        ends = [end(column) for column in projection.columns for end in (np.argmin, np.argmax)]
        drawn = self.random.integers(len(projection.target), size=(count, ROWS_PER_CANDIDATE))
        rows = np.hstack([drawn, np.tile(ends, (count, 1))])
        draws = Draws(bound.curve.coefficients, {**known, **bound.held}, (count, self.rows), self.random)
        settings = [bound.held[p.name] for p in bound.curve.coefficients if p.value is not None]
        bound.curve.propose(draws, projection.target[rows], *(c[rows] for c in projection.columns), *settings)
        return draws

    def _descend(self, candidates: Matrix) -> list[Minimum]:
        """Return where the most promising candidates lead, the lowest first."""
        candidates, costs = self.projection.project(candidates)
        ranked, half = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()], POLISHED_CANDIDATES // 2
        stride = max(len(ranked) // (10 * half), 1)
        origins = candidates[np.r_[ranked[:half], ranked[half::stride][:half]]]
        if not len(origins):
            return []
        polished, costs = self.projection.polish(origins, ROUGH_ITERATIONS)
        return sorted(map(Minimum, costs, polished, origins), key=_cost_of)

    def _is_lower(self, cost: float, other: float) -> bool:
        return cost < other * (1 - SAME_MINIMUM) - self.exact

    def _distinct(self, found: list[Minimum]) -> list[Minimum]:
        kept = found[:1]
        for minimum in found[1:]:
            if self._is_lower(kept[-1].cost, minimum.cost):
                kept.append(minimum)
        return kept

    def _is_clear(self, found: list[Minimum]) -> bool:
        count = len(self.projection.nonlinear)
        share = sum(not self._is_lower(found[0].cost, minimum.cost) for minimum in found) / len(found)
        return count == 0 or (count <= FEW_COEFFICIENTS and share >= CLEAR_WINNER and not self.has_waves)

    def _vary(self, found: list[Minimum]) -> list[Minimum]:
        """Redraw a few coefficients of the best minima, which moves one peak or wave and keeps the others."""
        fruitless, count = 0, self.size // 3
        for _ in range(MOST_VARYING_ROUNDS):
            winners = np.array([minimum.coefficients for minimum in self._distinct(found)[:VARIED_WINNERS]])
            parents = winners[self.random.integers(len(winners), size=count)]
            redrawn = self.random.random(parents.shape) < min(2 / len(self.projection.nonlinear), 0.5)
            redrawn[np.arange(count), self.random.choice(self.projection.nonlinear, count)] = True
            known = dict(zip(self.names, np.where(redrawn, np.nan, parents).T[:, :, None], strict=True))
            lowest = found[0].cost
            found = sorted(found + self._descend(self.candidates(known, count)), key=_cost_of)
            fruitless = 0 if self._is_lower(found[0].cost, lowest) else fruitless + 1
            if fruitless == FRUITLESS_ROUNDS or found[0].cost <= self.exact:
                break
        return found

    def _relabelled(self, minimum: Minimum) -> Minimum:
        coefficients = conventional_labelling(self.projection, minimum.coefficients, self.kinds, self.hint)
        return minimum._replace(coefficients=coefficients)


def _cost_of(minimum: Minimum) -> float:
    return minimum.cost
