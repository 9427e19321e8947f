"""Curvature that a booster can divide by.

A leaf's value is -sum(slope) / sum(curvature). The exact curvature is zero for a quantile loss, negative
for an outlier under Student-t noise, and vanishingly small on the flat side of LINEX. So it gets a floor:
that of the parabola which has the row's slope, and its lowest point at the row's own best score. The floor
follows the units of y, and rises as the fit closes in.
"""

from typing import Protocol

import numpy as np

from derive.runtime.arrays import Indices, Vector
from derive.runtime.problem.pointwise import PointwiseLoss

# No row has less than this fraction of the mean curvature, since LightGBM infers a leaf's number of rows from
# its curvature, and will not split off what seems to be none.
_LEAST_FRACTION = 0.5
_SAMPLE = 2048  # rows; enough for a median
_WIDEST = np.exp(70.0)  # distances from 1e-30 to 1e30 are searched, which covers any units
_SEARCH_STEPS = 30  # they find a distance as closely as float32 holds it, so that units change no split
_UNDERFLOW_RATIO = 1e-100  # a slope that has fallen so far vanished by underflow, not at a minimum
_SAME_CURVATURE = 1e-9  # relative; a smaller difference is rounding
# Each row's own distance is sought between these multiples of the usual one, to within a factor of 2.
_NEAREST, _FARTHEST, _ROW_STEPS = 0.5, 8, 2
# The same for one of several outputs, whose rows may differ widely in their noise.
_OUTPUT_NEAREST, _OUTPUT_FARTHEST, _OUTPUT_STEPS = 1 / 8, 32, 3


class Sloped(Protocol):
    """A loss of one score for each row."""

    def slope(self, y: Vector, eta: Vector) -> Vector:
        """Return the derivative in eta."""


def sample_rows(count: int) -> Indices:
    """Return a bounded number of row indices: the same each time, and blind to any order in the rows."""
    return np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)


def _bracket(
    loss: Sloped, y: Vector, eta: Vector, slope: Vector, ends: tuple[float, float], steps: int
) -> tuple[Vector, Vector]:
    """Bisect the logarithm of the distance at which each row's loss stops falling.

    Return a bound above that distance, and the size of the slope at a bound below.
    """
    side = np.sign(slope)
    last = np.abs(slope)
    low = np.full(len(y), ends[0])
    ratio = ends[1] / ends[0]
    for _ in range(steps):
        ratio **= 0.5
        onward = side * loss.slope(y, eta - side * low * ratio)
        low, last = np.where(onward > 0, low * ratio, low), np.where(onward > 0, onward, last)
    return low * ratio, last


def distances(loss: Sloped, y: Vector, eta: Vector) -> Vector:
    """Return how far each score is from the best for its row, or infinity if the loss falls for ever."""
    slope = loss.slope(y, eta)
    away, last = _bracket(loss, y, eta, slope, (1 / _WIDEST, _WIDEST), _SEARCH_STEPS)
    underflows = last < _UNDERFLOW_RATIO * np.abs(slope)
    return np.where(underflows | (away > _WIDEST / 2), np.inf, away)


def typical_distance(loss: Sloped, y: Vector, eta: Vector) -> float:
    """Return the median of `distances` among the rows that move towards a best score, or 1 if none does."""
    away = distances(loss, y, eta)
    away = away[np.isfinite(away) & (loss.slope(y, eta) != 0)]
    return float(np.median(away)) if len(away) else 1.0


def output_curvature(loss: Sloped, y: Vector, eta: Vector, slope: Vector, usual: float) -> Vector:
    """Return the floor of the curvature in one of several outputs, given its `typical_distance`."""
    ends = (usual * _OUTPUT_NEAREST, usual * _OUTPUT_FARTHEST)
    return np.abs(slope) / _bracket(loss, y, eta, slope, ends, _OUTPUT_STEPS)[0]


def is_canonical(loss: PointwiseLoss, y: Vector, start: float) -> bool:
    """Tell whether the curvature is positive and free of y, as for least squares, logistic and Poisson."""
    targets = np.unique(np.r_[y[sample_rows(len(y))], y.min(), y.max()])
    _, curvature = loss.slope_and_curvature(targets[:, np.newaxis], start + np.array([-1.0, 0.0, 1.0]))
    smooth = loss.model.structure.breakpoints is None and not loss.model.structure.kinked
    free_of_y = np.allclose(curvature, curvature[0], rtol=_SAME_CURVATURE, atol=0)
    return smooth and bool(np.all(curvature > 0) and free_of_y)


def _usual_distance(loss: PointwiseLoss, y: Vector, eta: Vector, slope: Vector, start: float) -> float:
    """Return the typical distance from a row's score to its best one."""
    away = distances(loss, y, eta)
    moving = np.isfinite(away) & (slope != 0)
    if not moving.any():
        return 1.0  # no row has a best score, as in classification
    y = y[moving]
    eta = eta[moving]
    slope = slope[moving]
    away = away[moving]
    # Tied targets count once, lest a mass of zeros that is already fitted stop all other rows.
    median = np.median(away[np.unique(y, return_index=True)[1]])
    # Rows that have come far, and have far to go, are no outliers: let them gather speed.
    return float(max(median, np.mean(np.clip((start - eta) * np.sign(slope), 0, away))))


def safe_curvature(
    loss: PointwiseLoss, y: Vector, eta: Vector, slope: Vector, exact: Vector, start: float
) -> Vector:
    """Return the exact curvature where it is large enough, and otherwise the floor."""
    rows = sample_rows(len(y))
    usual = _usual_distance(loss, y[rows], eta[rows], slope[rows], start)
    # A nearer row counts as this far off: else one that sits on a kink would pin its leaf.
    away, _ = _bracket(loss, y, eta, slope, (usual * _NEAREST, usual * _FARTHEST), _ROW_STEPS)
    # So would one in a curved stretch far narrower than a step, as Huber's is when y is in large units.
    with np.errstate(all="ignore"):
        across = (loss.slope(y, eta + usual) - loss.slope(y, eta - usual)) / (2 * usual)
    curvature = np.fmax(np.fmin(exact, across), np.abs(slope) / away)
    return np.maximum(curvature, _LEAST_FRACTION * curvature.mean() or 1.0)
