"""Normal scores from the data alone: Phi^-1((midrank - 0.5)/n) at knots, and straight lines between them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.runtime.model import Support
from derive.runtime.numerics.roots import EdgeIndex
from derive.runtime.transforms.base import ColumnTransform, TransformFamily, observed_values

EXACT_KNOTS = 5000  # up to this many distinct values, each one is a knot
KNOT_SPACING = 0.004  # in z, beyond that; it bounds the error of a training value's score
_TAIL_SPAN = 1  # in z; each tail continues a secant this long, since the outermost gap is mostly chance


class PiecewiseLinear:
    """The line through some points, which goes on past both ends at given gradients."""

    def __init__(self, x: Vector, y: Vector, runs: Vector, rises: Vector) -> None:
        self.index = EdgeIndex(x)
        self.x, self.y = np.r_[x[0], x], np.r_[y[0], y]
        self.runs, self.rises = np.r_[runs[0], np.diff(x), runs[1]], np.r_[rises[0], np.diff(y), rises[1]]

    def __call__(self, x: Vector) -> Vector:
        cell = self.index.locate(x)
        y = x - self.x.take(cell, mode="clip")  # clipping is quicker than checking the bounds
        y /= self.runs.take(cell, mode="clip")
        y *= self.rises.take(cell, mode="clip")
        y += self.y.take(cell, mode="clip")
        return y


def tail_anchors(scores: Vector) -> tuple[int, int]:
    """Return the inner knots of the secants that the two tails continue."""
    first = min(int(np.searchsorted(scores, scores[0] + _TAIL_SPAN)), len(scores) - 1)
    last = max(int(np.searchsorted(scores, scores[-1] - _TAIL_SPAN)) - 1, 0)
    return first, last


class EmpiricalColumn(ColumnTransform):
    """Straight lines between knots and their scores. An outer knot that several rows hold is an atom."""

    def __init__(self, knots: Vector, scores: Vector, low_atom: bool, high_atom: bool) -> None:
        if knots.shape != scores.shape or len(knots) < 2 or not np.all(np.diff([knots, scores]) > 0):
            raise ValueError("its knots and their scores must rise")
        self.params = {}
        self.support = Support()
        self.knots = knots
        self.scores = scores
        self.low_atom = low_atom
        self.high_atom = high_atom
        first, last = tail_anchors(scores)
        runs, rises = (values[[first, -1]] - values[[0, last]] for values in (knots, scores))
        self.line = PiecewiseLinear(knots, scores, runs, rises)
        self.inverse_line = PiecewiseLinear(scores, knots, rises, runs)

    def forward(self, x: Vector) -> Vector:
        """Return the scores."""
        return self.line(x)

    def backward(self, z: Vector) -> Vector:
        """Return the values that have these scores. An atom has all the scores of its tail."""
        low = self.knots[0] if self.low_atom else -np.inf
        high = self.knots[-1] if self.high_atom else np.inf
        return np.clip(self.inverse_line(z), low, high)

    def log_slope(self, x: Vector) -> Vector:
        """Return log dz/dx, which at a knot is that of the line to its right."""
        log_slopes = np.log(self.line.rises) - np.log(self.line.runs)
        return np.where(np.isnan(x), np.nan, log_slopes[self.line.index.locate(x)])

    def state(self) -> dict[str, Any]:
        """Return what is saved of the column."""
        atoms = {"low_atom": self.low_atom, "high_atom": self.high_atom}
        return {"knots": self.knots.tolist(), "scores": self.scores.tolist(), **atoms}


def _runs(ordered: Vector, values: Vector) -> tuple[Any, Any]:
    """Return the first rank of each value, and the rank after its last."""
    return np.searchsorted(ordered, values), np.searchsorted(ordered, values, side="right")


def _thinned_knots(ordered: Vector) -> Vector:
    """Choose distinct values at even steps of the score."""
    n = len(ordered)
    largest_score = -special.ndtri(0.5 / n)
    scores = np.arange(-largest_score, largest_score, KNOT_SPACING)
    chosen = ordered[np.r_[(n * special.ndtr(scores)).astype(np.intp), n - 1]]
    starts, stops = _runs(ordered, chosen)
    tied = stops - starts > 1  # the score leaps on both sides of a tie, so its neighbours are knots
    return np.unique(np.r_[chosen, ordered.take(np.r_[starts[tied] - 1, stops[tied]], mode="clip")])


def _knots(ordered: Vector) -> Vector:
    """Return the knots for some sorted values. A value between two knots has nearly the score of both."""
    is_new = np.r_[True, ordered[1:] != ordered[:-1]]
    return _thinned_knots(ordered) if np.count_nonzero(is_new) > EXACT_KNOTS else ordered[is_new]


@dataclass(frozen=True, eq=False, kw_only=True)
class EmpiricalFamily(TransformFamily):
    """The transform for a feature whose density is not known."""

    def column(self, **state: Any) -> EmpiricalColumn:
        """Return the transform of a column, given its saved state."""
        knots, scores = (np.array(state[key], dtype=float) for key in ("knots", "scores"))
        return EmpiricalColumn(knots, scores, state["low_atom"], state["high_atom"])

    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[EmpiricalColumn, list[str]]:
        """Score each knot by its midrank, counted from the nearer end to keep the digits of both tails."""
        ordered = np.sort(observed_values(x, label))
        knots = _knots(ordered)
        starts, stops = _runs(ordered, knots)
        below = (starts + stops) / 2  # the midrank less 0.5
        above = len(ordered) - below
        scores = np.copysign(special.ndtri(np.minimum(below, above) / len(ordered)), below - above)
        low_atom, high_atom = (stops - starts > 1)[[0, -1]].tolist()
        return EmpiricalColumn(knots, scores, low_atom, high_atom), []
