"""Normal scores from the data alone: Phi^-1((midrank - 0.5)/n) at knots, and straight lines between them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.model import Support
from derive.runtime.roots import EdgeIndex
from derive.runtime.transforms import ColumnTransform, TransformFamily, observed_values

EXACT_KNOTS = 5000  # up to this many distinct values, each one is a knot
KNOT_SPACING = 0.004  # in z, beyond that; it bounds the error of a training value's score


class BrokenLine:
    """The line through some points, which goes on past both ends at given gradients."""

    def __init__(self, x: Vector, y: Vector, runs: Vector, rises: Vector) -> None:
        self.index = EdgeIndex(np.r_[-np.inf, x])
        self.x, self.y = np.r_[x[0], x], np.r_[y[0], y]
        self.runs, self.rises = np.r_[runs[0], np.diff(x), runs[1]], np.r_[rises[0], np.diff(y), rises[1]]

    def __call__(self, x: Vector) -> Vector:
        cell = self.index.locate(x)
        return self.y.take(cell) + (x - self.x.take(cell)) / self.runs.take(cell) * self.rises.take(cell)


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


def _choose_knots(ordered: Vector) -> Vector:
    """Return distinct values such that any value between two of them has nearly the score of both."""
    n, changes = len(ordered), ordered[1:] != ordered[:-1]
    if np.count_nonzero(changes) < EXACT_KNOTS:
        return ordered[np.r_[True, changes]]
    reach = -special.ndtri(0.5 / n)
    ranks = (n * special.ndtr(np.arange(-reach, reach, KNOT_SPACING))).astype(np.intp)
    values = ordered[np.r_[ranks, n - 1]]
    first, stop = np.searchsorted(ordered, values), np.searchsorted(ordered, values, side="right")
    tied = stop - first > 1  # the score leaps on both sides of a tie, so its neighbours are knots too
    return np.unique(np.r_[values, ordered.take(np.r_[first[tied] - 1, stop[tied]], mode="clip")])


@dataclass(frozen=True, eq=False, kw_only=True)
class EmpiricalFamily(TransformFamily):
    """The transform for a feature whose density is not known."""

    def column(self, **state: Any) -> EmpiricalColumn:
        return EmpiricalColumn(np.array(state["knots"], dtype=float), np.array(state["scores"], dtype=float))

    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[EmpiricalColumn, list[str]]:
        ordered = np.sort(observed_values(x, label))
        knots = _choose_knots(ordered)
        below = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, side="right")) / 2
        above = len(ordered) - below  # below is midrank - 0.5
        scores = np.copysign(special.ndtri(np.minimum(below, above) / len(ordered)), below - above)
        return self.column(knots=knots, scores=scores), []
