"""The Gaussian profile likelihood of a map (Box and Cox, 1964), on a weighted summary of the data."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.numerics.direct_search import INFEASIBLE_COST

_SUMMARY_BINS = 2048
_LEAST_BIN_SIZE = 4  # two points for each smaller bin would save little
_NARROW_BIN = 0.2  # of its distance from where the map may curve sharply; a cubic then fits the map over it
_DISTINCT_GAP = 1e-12  # relative; a map must keep apart the points that differ by more
_POINTS_PER_MERGE = 20  # of so many points, rounding may merge one with its neighbour
_REVERSAL_TOLERANCE = 1e-9  # in standard deviations; a larger fall between neighbours is no rounding
_GOLDEN_SECTION = 0.381966  # a fraction that leads to no round value


def mean_and_deviation(values: Vector, weights: Vector) -> tuple[float, float]:
    """Return the mean and the population standard deviation, with no overflow in the squares."""
    mean = np.einsum("i,i", weights, values)
    deviations = values - mean
    size = np.abs(deviations).max()
    return float(mean), float(size * np.sqrt(np.einsum("i,i", weights, np.square(deviations / size))))


def _two_point_rules(bins: Matrix, means: Vector, widths: Vector) -> tuple[Vector, Vector]:
    """Return the two-point Gauss rule of each bin, which matches its first three moments: points, counts."""
    size = bins.shape[1]
    widths = np.where(widths > 0, widths, 1.0)
    offsets = (bins - means[:, None]) / widths[:, None]
    squares = offsets * offsets
    variance = squares.mean(axis=1)
    midpoint = np.nan_to_num(np.einsum("ij,ij->i", squares, offsets) / size / variance / 2)
    half_gap = np.sqrt(variance + midpoint**2)
    upper_fraction = np.nan_to_num((half_gap - midpoint) / (2 * half_gap), nan=0.5)
    points = means + widths * np.array([midpoint - half_gap, midpoint + half_gap])
    return points.ravel(), np.r_[size * (1 - upper_fraction), size * upper_fraction]


def _weighted_summary(ordered: Vector, breakpoints: Vector) -> tuple[Vector, Vector]:
    """Return a few thousand rising points, and weights, that average smooth functions as the data do.

    A narrow bin of sorted values becomes two points. A bin that is wide for its distance from a breakpoint,
    0 or an extreme, where the map may curve sharply, is kept whole.
    """
    n = len(ordered)
    size = len(ordered) // _SUMMARY_BINS
    if size < _LEAST_BIN_SIZE:
        return ordered, np.full(n, 1 / n)
    bins = ordered[: size * _SUMMARY_BINS].reshape(_SUMMARY_BINS, size)
    widths = bins[:, -1] - bins[:, 0]
    means = bins.mean(axis=1)
    distances = np.abs(means[:, None] - np.r_[breakpoints, 0.0, ordered[[0, -1]]]).min(axis=1)
    narrow = widths <= _NARROW_BIN * distances
    pairs, pair_counts = _two_point_rules(bins[narrow], means[narrow], widths[narrow])
    whole, whole_counts = np.unique(np.r_[bins[~narrow].ravel(), ordered[bins.size :]], return_counts=True)
    points, counts = np.r_[pairs, whole], np.r_[pair_counts, whole_counts]
    order = np.argsort(points, kind="stable")
    return points[order], counts[order] / n


class ProfileLikelihood:
    """The likelihood that a map makes some sorted values normal, at the best mean and variance."""

    def __init__(self, ordered: Vector, breakpoints: Vector) -> None:
        self.points, self.weights = _weighted_summary(ordered, breakpoints)
        self.distinct = np.diff(self.points) > _DISTINCT_GAP * np.abs(self.points[1:])
        self.median = ordered[len(ordered) // 2]
        self.largest = np.abs(ordered[[0, -1]]).max()
        _, self.deviation = mean_and_deviation(self.points, self.weights)

    def centre(self) -> float:
        """Return a point beside the median and off any round value, so neither an end nor a breakpoint."""
        gaps = np.where(self.points == self.median, np.inf, self.points - self.median)
        neighbour = self.points[np.abs(gaps).argmin()]
        return self.median + _GOLDEN_SECTION * (neighbour - self.median)

    def guesses(self) -> Vector:
        """Return values that suit a power, a location, a shift or a scale, on the scale of its link."""
        shift = 2 * self.largest
        log_scale = np.log(self.deviation)
        return np.array([0, 1, -1, self.median, shift, -shift, self.deviation, log_scale, -log_scale])

    def cost(self, curve: Callable[[Vector], Vector], log_slope: Callable[[Vector], Vector]) -> float:
        """Return the negative log-likelihood of a row under a map, less that under the identity."""
        mapped = curve(self.points)
        _, deviation = mean_and_deviation(mapped, self.weights)
        gaps = np.diff(mapped)[self.distinct]
        merges = np.count_nonzero(gaps <= 0) > len(self.points) / _POINTS_PER_MERGE
        if merges or np.any(gaps < -_REVERSAL_TOLERANCE * deviation):
            return INFEASIBLE_COST  # after such rounding or overflow, the variance means nothing
        value = np.log(deviation / self.deviation) - np.einsum("i,i", self.weights, log_slope(self.points))
        return float(value) if np.isfinite(value) else INFEASIBLE_COST
