"""Searching in increasing tables and functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derive.runtime.arrays import Indices, Vector

LARGEST_FLOAT = float(np.finfo(float).max)

_BUCKETS_PER_EDGE = 16  # so that few edges fall into one bucket
_LINEAR_PARTS = 8  # buckets are even within this part of the interquartile range, and widen beyond it
_FARTHEST = 1e13  # in such parts; edges further out lie in the outermost buckets, lest they crowd all others
_BUCKETS_FROM = 2048  # for fewer values, searchsorted is faster

_NEAR_ZERO = 1e-50  # a formula that is 0/0 nearer to 0 is evaluated here
_BRACKET_KNOTS = 1024  # about this many roots are found by bisection
_EVEN_KNOTS = 256  # and so many more at even steps, for the tails where a sample is sparse
_NEWTON_STEPS = 6  # a root that needs more is left to bisection
# Convergence is quadratic, so the step from this near leaves only rounding.
_RESIDUAL_TOLERANCE = 1e-8
_STEP_TOLERANCE = 1e-5  # as a fraction of the bracket


class EdgeIndex:
    """Finds the cell of each value, several times as fast as searchsorted. Cell k follows the first k edges.

    A value's bucket leaves one edge to compare it with, or else a few, for a branch-free binary search.
    """

    def __init__(self, edges: Vector) -> None:
        lower, self.median, upper = edges[np.array([1, 2, 3]) * len(edges) // 4]
        self.edges = edges
        self.width = (upper - lower) / _LINEAR_PARTS or 1.0
        reach = _FARTHEST * float(self.width)
        start, stop = self._signed_log((edges[[0, -1]] - self.median).clip(-reach, reach)).tolist()
        self.shift = max(((stop - start) // (_BUCKETS_PER_EDGE * len(edges))).bit_length(), 1)  # no overflow
        self.first_bucket = start >> self.shift
        count = (stop >> self.shift) - self.first_bucket + 1
        sizes = np.bincount(self._bucket(edges).clip(0, count - 1), minlength=count)
        before = np.cumsum(sizes) - sizes
        self.search_steps = int(sizes.max()).bit_length()
        self.edges_before = np.where(sizes > 1, ~before, before)  # negative, to mark a crowded bucket
        self.padded = np.r_[edges, np.full(2 * len(edges), np.nan)]  # no value reaches the padding

    def locate(self, x: Vector) -> Indices:
        """Return how many edges are at or below each value. For NaN, that is any valid count."""
        if len(x) < _BUCKETS_FROM:
            return np.searchsorted(self.edges, x, side="right")
        cell = self.edges_before.take(self._bucket(x), mode="clip")
        crowded = np.flatnonzero(cell < 0)
        searched = self._search(x.take(crowded), ~cell.take(crowded)) if len(crowded) else 0
        cell += self.padded.take(cell, mode="clip") <= x
        cell[crowded] = searched
        return cell

    def _search(self, x: Vector, cell: Indices) -> Indices:
        for power in reversed(range(self.search_steps)):
            stride = 2**power
            passed = self.padded[stride - 1 :].take(cell, mode="clip") <= x
            cell += stride * passed.astype(np.intp)  # a product, since a masked sum would branch
        return cell

    def _signed_log(self, offset: Vector) -> Indices:
        """Return integers that rise about as arcsinh(offset / width): a float's bits are near its log."""
        size = np.abs(offset)
        size += self.width
        place = size.view(np.int64)
        place -= np.float64(self.width).view(np.int64)
        sign = offset.view(np.int64) >> 63  # all ones below the median, where the next two steps negate
        place ^= sign
        place -= sign
        return place

    def _bucket(self, x: Vector) -> Indices:
        place = self._signed_log(np.subtract(x, self.median, dtype=float))
        place >>= self.shift
        place -= self.first_bucket
        return place


def _float_order(bits: Indices) -> Indices:
    """Map the bits of floats to integers in the same order, or back: negative ones are reversed."""
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


def bisect_increasing(function: Callable[[Vector], Vector], z: Vector, low: Any, high: Any) -> Vector:
    """Return the first float at which a function reaches z.

    Each step halves the number of floats in the bracket, so 64 steps suffice at any scale.
    """
    below, above = (_float_order(np.full(z.shape, end, dtype=float).view(np.int64)) for end in (low, high))
    while np.any(below < above - 1):
        middle = (below >> 1) + (above >> 1) + (below & above & 1)  # the mean, with no overflow
        x = _float_order(middle).view(float)
        value = function(x)
        if np.isnan(value).any():  # the search passes right by 0, where a formula may be 0/0
            indeterminate = np.isnan(value) & (np.abs(x) < _NEAR_ZERO)
            value = function(np.where(indeterminate, np.copysign(_NEAR_ZERO, x), x))
        short = np.where(np.isnan(value), x < 0, value < z)  # any other NaN comes of overflow
        below, above = np.where(short, middle, below), np.where(short, above, middle)
    return _float_order(above).view(float) + 0.0  # adding 0 turns -0 into 0


def _bracket_roots(
    function: Callable[[Vector], Vector], z: Vector, low: float, high: float
) -> tuple[Vector, Vector, Vector]:
    """Return bounds below and above each root, and a linear interpolation between them."""
    sample = z[:: len(z) // _BRACKET_KNOTS]
    levels = np.unique(np.r_[sample, np.linspace(z.min(), z.max(), _EVEN_KNOTS), z.max() + 1])
    knots = bisect_increasing(function, levels, low, high)
    cell = EdgeIndex(levels).locate(z).clip(1, len(levels) - 1) - 1
    below, above = knots[cell], knots[cell + 1]
    return below, above, below + (above - below) * ((z - levels[cell]) / np.diff(levels)[cell])


def invert_increasing(
    function: Callable[[Vector], Vector],
    log_slope: Callable[[Vector, Vector], Vector],
    z: Vector,
    low: float,
    high: float,
) -> Vector:
    """Solve function(x) = z, for finite z. `log_slope` takes x and the function's value there.

    Some of the roots are found by bisection. They bracket the others, which take a few Newton steps.
    """
    if len(z) <= _BRACKET_KNOTS:
        return bisect_increasing(function, z, low, high)
    below, above, x = _bracket_roots(function, z, low, high)
    result = np.empty(len(z))
    pending = np.arange(len(z))
    for _ in range(_NEWTON_STEPS):
        value = function(x)
        step = (value - z) * np.exp(-log_slope(x, value))
        moved = x - step
        done = (np.abs(value - z) < _RESIDUAL_TOLERANCE) & (np.abs(step) <= _STEP_TOLERANCE * (above - below))
        result[pending] = moved
        pending = pending[~done]
        z = z[~done]
        below = below[~done]
        above = above[~done]
        x = np.fmin(np.fmax(moved[~done], below), above)
        if len(pending) == 0:
            break
    result[pending] = bisect_increasing(function, z, np.nextafter(below, low), above)
    return np.clip(result, low, high)
