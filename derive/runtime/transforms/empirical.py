"""Normal scores from the data alone: Phi^-1((midrank - 0.5)/n) at knots, and straight lines between them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.model import Support
from derive.runtime.numerics.roots import Buckets, EdgeIndex
from derive.runtime.transforms.base import TRANSFORM_BLOCK, ColumnTransform, TransformFamily, observed_values

EXACT_KNOTS = 5000  # up to this many distinct values, each one is a knot
KNOT_SPACING = 0.004  # in z, beyond that; it bounds the error of a training value's score


class BrokenLine:
    """The line through some points, which goes on past both ends at given gradients."""

    def __init__(self, x: Vector, y: Vector, runs: Vector, rises: Vector) -> None:
        self.index = EdgeIndex(x)
        self.x, self.y = np.r_[x[0], x], np.r_[y[0], y]
        self.runs, self.rises = np.r_[runs[0], np.diff(x), runs[1]], np.r_[rises[0], np.diff(y), rises[1]]

    def __call__(self, x: Vector) -> Vector:
        cell = self.index.locate(x)
        return self.y[cell] + (x - self.x[cell]) / self.runs[cell] * self.rises[cell]


class EmpiricalColumn(ColumnTransform):
    def __init__(self, knots: Vector, scores: Vector) -> None:
        if knots.shape != scores.shape or len(knots) < 2 or not np.all(np.diff([knots, scores]) > 0):
            raise ValueError("its knots and their scores must rise")
        self.params, self.support, self.knots, self.scores = {}, Support(), knots, scores
        # The outermost gap is mostly chance, so each tail continues a chord that spans one unit of z.
        first = min(int(np.searchsorted(scores, scores[0] + 1)), len(scores) - 1)
        last = max(int(np.searchsorted(scores, scores[-1] - 1)) - 1, 0)
        runs, rises = (values[[first, -1]] - values[[0, last]] for values in (knots, scores))
        self.line, self.back = BrokenLine(knots, scores, runs, rises), BrokenLine(scores, knots, rises, runs)

    def forward(self, x: Vector) -> Vector:
        return self.line(x)

    def backward(self, z: Vector) -> Vector:
        return self.back(z)

    def log_slope(self, x: Vector) -> Vector:
        log_slopes = np.log(self.line.rises) - np.log(self.line.runs)
        return np.where(np.isnan(x), np.nan, log_slopes[self.line.index.locate(x)])

    def state(self) -> dict[str, Any]:
        return {"knots": self.knots.tolist(), "scores": self.scores.tolist()}


def _sort_around(values: Vector, ranks: Any) -> tuple[Vector, Any]:
    """Sort only the buckets at and beside some ranks. Return the values in them, and their ranks."""
    if len(values) < 40 * EXACT_KNOTS:
        return np.sort(values), np.arange(len(values))
    bucket_of = Buckets(np.sort(values[:: len(values) // 4001]), len(values) // 4)
    buckets = np.concatenate(
        [bucket_of(part) for part in np.array_split(values, len(values) // TRANSFORM_BLOCK)]
    ).clip(0)
    sizes = np.bincount(buckets)
    filled = np.flatnonzero(sizes)
    wanted = np.full(len(sizes), len(filled) <= EXACT_KNOTS)
    places = np.searchsorted(np.cumsum(sizes[filled]), ranks, side="right")
    wanted[filled.take(np.r_[places - 1, places, places + 1], mode="clip")] = True
    ordered = np.sort(values[wanted.take(buckets)])
    return ordered, np.arange(len(ordered)) + np.repeat(np.cumsum(sizes * ~wanted)[wanted], sizes[wanted])


def _knots_and_ranks(values: Vector) -> tuple[Vector, Vector]:
    """Return knots, and their midranks less 0.5. A value between two knots has nearly the score of both."""
    n = len(values)
    reach = -special.ndtri(0.5 / n)
    wanted = np.r_[(n * special.ndtr(np.arange(-reach, reach, KNOT_SPACING))).astype(np.intp), n - 1]
    ordered, ranks = _sort_around(values, wanted)
    firsts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    counts = np.diff(firsts, append=len(ordered))
    if len(firsts) > EXACT_KNOTS or len(ordered) < n:
        chosen: Any = np.searchsorted(ranks[firsts], wanted, side="right") - 1
        tied = chosen[
            counts[chosen] > 1
        ]  # the score leaps on both sides of a tie, so its neighbours are knots
        chosen = np.unique(np.r_[chosen, tied - 1, tied + 1].clip(0, len(firsts) - 1))
        firsts, counts = firsts[chosen], counts[chosen]
    return ordered[firsts], ranks[firsts] + counts / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class EmpiricalFamily(TransformFamily):
    """The transform for a feature whose density is not known."""

    def column(self, **state: Any) -> EmpiricalColumn:
        return EmpiricalColumn(np.array(state["knots"], dtype=float), np.array(state["scores"], dtype=float))

    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[EmpiricalColumn, list[str]]:
        values = observed_values(x, label)
        knots, below = _knots_and_ranks(values)
        above = len(values) - below
        scores = np.copysign(special.ndtri(np.minimum(below, above) / len(values)), below - above)
        return self.column(knots=knots, scores=scores), []
