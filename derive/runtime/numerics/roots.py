"""Searching in increasing tables and functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector

LARGEST_FLOAT = float(np.finfo(float).max)
BRACKET_KNOTS = 1024


class Buckets:
    """Numbers from 0 to `count` that rise with x, log-like so as to spread some sorted values."""

    def __init__(self, ordered: Vector, count: int) -> None:
        lower, self.middle, upper = ordered[np.array([1, 2, 3]) * len(ordered) // 4]
        self.count, self.width = count, (upper - lower) / 8 or 1.0
        self.start, stop = np.arcsinh((ordered[[0, -1]] - self.middle) / self.width).clip(-30, 30)
        self.density = count / ((stop - self.start) or 1.0)

    def __call__(self, x: Vector) -> Any:
        place = (np.arcsinh((x - self.middle) / self.width) - self.start) * self.density
        return place.clip(0, self.count, out=place).astype(np.intp)


class EdgeIndex:
    """Finds the cell of each value, several times faster than searchsorted. Cell k follows the first k edges.

    A value's bucket gives the first candidate, and a branch-free binary search does the rest.
    """

    def __init__(self, edges: Vector) -> None:
        self.edges, self.bucket_of = edges, Buckets(edges, 16 * len(edges))
        self.padded = np.r_[np.nan, edges, np.full(2 * len(edges), np.nan)]  # no value reaches the padding
        sizes = np.bincount(self.bucket_of(edges).clip(0), minlength=self.bucket_of.count + 1)
        self.before, self.steps = np.cumsum(sizes) - sizes, int(sizes.max()).bit_length()

    def locate(self, x: Vector) -> Any:
        """Return how many edges are at or below each value. For NaN, that is any valid count."""
        if len(x) < 2048:
            return np.searchsorted(self.edges, x, side="right")
        cell = self.before.take(self.bucket_of(x), mode="clip")
        for power in reversed(range(self.steps)):
            cell += (self.padded[1 << power :].take(cell, mode="clip") <= x) * (1 << power)
        return cell


def _float_order(bits: Any) -> Any:
    """Map the bits of floats to integers in the same order, or back."""
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


def bisect_increasing(function: Callable[[Vector], Vector], z: Vector, low: Any, high: Any) -> Vector:
    """Return the first float at which a function reaches z. Halving the count of floats suits any scale."""
    below, above = (_float_order(np.full(z.shape, end, dtype=float).view(np.int64)) for end in (low, high))
    while np.any(below < above - 1):
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        x = _float_order(middle).view(float)
        value = function(x)
        if np.isnan(value).any():  # the search passes right by 0, where a formula may be 0/0
            value = function(np.where(np.isnan(value) & (np.abs(x) < 1e-50), np.copysign(1e-50, x), x))
        short = np.where(np.isnan(value), x < 0, value < z)  # any other NaN comes of overflow
        below, above = np.where(short, middle, below), np.where(short, above, middle)
    return _float_order(above).view(float) + 0.0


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
    if len(z) <= BRACKET_KNOTS:
        return bisect_increasing(function, z, low, high)
    sample = z[:: len(z) // BRACKET_KNOTS]
    levels = np.unique(np.r_[sample, np.linspace(z.min(), z.max(), BRACKET_KNOTS // 4), z.max() + 1])
    knots = bisect_increasing(function, levels, low, high)
    cell = EdgeIndex(levels).locate(z).clip(1, len(levels) - 1) - 1
    below, above = knots[cell], knots[cell + 1]
    x = below + (above - below) * ((z - levels[cell]) / np.diff(levels)[cell])
    result, left = np.empty(len(z)), np.arange(len(z))
    for _ in range(6):
        value = function(x)
        step = (value - z) * np.exp(-log_slope(x, value))
        moved = x - step
        # Convergence is quadratic, so the step from this near leaves only rounding.
        done = (np.abs(value - z) < 1e-8) & (np.abs(step) <= 1e-5 * (above - below))
        result[left] = moved
        left, z, below, above = left[~done], z[~done], below[~done], above[~done]
        x = np.fmin(np.fmax(moved[~done], below), above)
        if len(left) == 0:
            break
    result[left] = bisect_increasing(function, z, np.nextafter(below, low), above)
    return np.clip(result, low, high)
