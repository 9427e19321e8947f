"""Both tails of any density, in logarithms, from a table that adaptive quadrature builds.

Panels start at every power of two from every landmark, so no location or scale is assumed. They are halved
until the error of each is small against the mass beyond it, which gives relative accuracy in both tails.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.numerics.far_tails import log_far_tail
from derive.runtime.numerics.roots import EdgeIndex

PANEL_NODES = chebyshev.chebpts2(11)  # with both ends, so that no jump can hide beside one
PANEL_SERIES = np.linalg.inv(chebyshev.chebvander(PANEL_NODES, 10))  # values to Chebyshev coefficients
# Values to the powers of s in the integral over the first share (1 + s)/2 of a panel of width 1.
PANEL_INTEGRAL = np.array(
    [np.r_[chebyshev.cheb2poly(c), np.zeros(12)][:12] for c in chebyshev.chebint(np.eye(11), lbnd=-1).T / 2]
).T
PANEL_WEIGHTS = PANEL_INTEGRAL.sum(axis=0) @ PANEL_SERIES
PANEL_TOLERANCE = 2e-12  # of the last Chebyshev coefficients; the integral is better than they are
TABLE_DEPTH = 250.0  # the table covers tails down to exp(-250), which is |z| = 22
MAX_PANELS = 200_000
MAX_HALVINGS = 90  # a jump is pinned to one float in 53


def _ladder(start: float, stop: float) -> Vector:
    """Return points from beside `start` towards `stop`, at distances that double."""
    distances = np.ldexp(1.0, np.arange(-1000, 1000))
    distances = distances[(distances >= 2 * np.abs(np.spacing(start))) & (distances < abs(stop - start) / 2)]
    return start + np.sign(stop - start) * distances


def _running_tails(log_masses: Vector) -> tuple[Vector, Vector]:
    """Return the log of the mass up to each panel and of that from it on, its own included."""
    return np.logaddexp.accumulate(log_masses), np.logaddexp.accumulate(log_masses[::-1])[::-1]


class TailTable:
    """The CDF and survival function of a density that need not have mass 1. NumPy's warnings must be off."""

    def __init__(self, log_density: Callable[[Values], Values], low: float, high: float, landmarks: Vector):
        self.log_density, self.low, self.high = log_density, low, high
        self.anchors = np.unique([point for point in (low, *landmarks, high) if np.isfinite(point)])
        rungs = []
        for before, anchor, after in zip(
            [low, *self.anchors], self.anchors, [*self.anchors[1:], high], strict=False
        ):
            rungs += [_ladder(anchor, before), _ladder(anchor, after)]
        edges = np.unique(np.concatenate([self.anchors, *rungs]))
        # Where the formula gave NaN, be it from overflow or a negative value: (points, their panels' widths).
        self.undefined = np.empty((2, 0))
        self.reach = np.inf  # the |z| out to which every panel met the tolerance
        self.horizon = np.inf  # the |z| out to which the mass past the range of floats is known well enough
        self._refine(edges)
        self._accumulate()

    def log_cdf(self, x: Vector) -> Vector:
        """Return log F, or -inf past the table's depth."""
        cell, share = self._share(x)
        return self.below.take(cell) + np.log(1 - self.own_below.take(cell) * (1 - share))

    def log_survival(self, x: Vector) -> Vector:
        """Return log(1 - F), or -inf past the table's depth."""
        cell, share = self._share(x)
        return self.above.take(cell) + np.log(1 - self.own_above.take(cell) * share)

    def holes(self) -> Vector:
        """Return points where the formula is NaN over a stretch, too near the mass to be overflow."""
        shares = np.log([1e-9, 0.25, 0.75, 1 - 1e-9])
        first, lower, upper, last = self.starts[
            np.searchsorted(self.below, shares).clip(1, len(self.starts) - 1)
        ]
        points, widths = self.undefined
        near = np.abs(points - (first + last) / 2) < 2 * (last - first)
        return points[near & (widths > 1e-6 * (upper - lower))][::-1]

    def rule(self) -> tuple[Vector, Vector]:
        """Return nodes and weights for expectations under the density."""
        kept = (self.log_masses > self.log_mass - 40) & ~self.sliver
        nodes = self.left[kept] + (self.right - self.left)[kept] * (1 + PANEL_NODES[:, None]) / 2
        weights = PANEL_WEIGHTS[:, None] * self.heights[:, kept]
        weights *= np.exp(self.log_masses[kept] - self.log_mass) / weights.sum(axis=0)
        return nodes[weights > 0], weights[weights > 0]

    def _share(self, x: Vector) -> tuple[Values, Vector]:
        """Return the cell of each value, and the share of the cell's mass that lies below the value."""
        cell = self.index.locate(x)
        s = np.clip((x - self.starts.take(cell)) / self.half_widths.take(cell) - 1, -1, 1)
        share = self.powers[-1].take(cell)
        for coefficients in self.powers[-2::-1]:
            share *= s
            share += coefficients.take(cell)
        return cell, np.clip(share, 0, 1)

    def _sample(self, left: Vector, right: Vector) -> Matrix:
        """Return the log-density at the nodes of some panels, (nodes, panels), as if they were not rounded.

        Near an anchor away from 0, floats are coarse. There the values at two neighbouring floats are joined
        by a power of the distance to the anchor, which is exact for a singularity as for a smooth density.
        """
        offsets = (right - left) * (1 + PANEL_NODES[:, None]) / 2
        x = left + offsets
        values = np.array(np.broadcast_to(self.log_density(x), x.shape))
        coarse = right - left < 1e-2 * np.abs(left)
        if coarse.any():
            x, rounding = x[:, coarse], (offsets - (x - left))[:, coarse]
            anchor = self.anchors[np.searchsorted((self.anchors[1:] + self.anchors[:-1]) / 2, left[coarse])]
            step = np.nextafter(x, np.copysign(np.inf, rounding)) - x
            share = np.log1p(rounding / (x - anchor)) / np.log1p(step / (x - anchor))
            change = (self.log_density(x + step) - values[:, coarse]) * share
            values[:, coarse] += np.where(np.isfinite(change), change, 0.0)
        return values

    def _measure(self, left: Vector, right: Vector) -> tuple[Matrix, Vector, Vector]:
        """Return for some panels the density over its peak, the log of the mass, and the relative error."""
        values = self._sample(left, right)
        undefined = np.isnan(values).any(axis=0)
        first = np.isnan(values[:, undefined]).argmax(axis=0)
        where = left[undefined] + (right - left)[undefined] * (1 + PANEL_NODES[first]) / 2
        found = np.array([where, (right - left)[undefined]])
        self.undefined = np.c_[self.undefined, found[:, ~np.isin(where, self.anchors)]]
        values[~np.isfinite(values)] = -np.inf
        peak = values.max(axis=0)
        heights = np.where(np.isfinite(peak), np.exp(values - peak), 1.0)
        mean = PANEL_WEIGHTS @ heights
        error = np.abs(PANEL_SERIES[-2:] @ heights).sum(axis=0) / mean
        return heights, peak + np.log(mean) + np.log(right - left), error

    def _beyond(self, x: float, end: float, log_bulk: float) -> float:
        """Return the log of the mass between x and an end or an anchor, where no panel fits."""
        pivot = end if np.isfinite(end) else 0.0
        points = pivot + (x - pivot) * np.array([1, 1024 if np.isfinite(end) else 1 / 1024])
        heights = self.log_density(points) + np.log(np.abs(points - pivot))
        tails = log_far_tail(self.log_density, points, end, self.anchors, 1 if end > x else -1)
        if np.isnan(tails[0]) and heights[0] >= log_bulk - 30:
            raise ValueError(f"is not integrable: its integral diverges at {end:g}")
        # What lies past the floats is extrapolated as a power. If that is much, the power must hold steady.
        drift = np.abs(np.diff(tails - heights)[0])
        log_doubt = np.log(drift) + tails[0] - log_bulk
        if log_doubt > np.log(1e-8):
            raise ValueError(f"is not integrable at {end:g}, or falls too slowly there for floating point")
        if drift > 1e-8 and pivot == 0 and np.isfinite(log_doubt):
            resolved = min(log_doubt + np.log(1e9), np.log(0.5))  # the least tail that keeps nine digits
            self.horizon = min(self.horizon, abs(float(special.ndtri_exp(resolved))))
        return float(np.fmax(tails[0], -np.inf))

    def _refine(self, edges: Vector) -> None:
        left, right = edges[:-1], edges[1:]
        heights, log_masses, errors = self._measure(left, right)
        starts, stops = np.isin(left, self.anchors), np.isin(right, self.anchors)
        sliver = starts | stops  # too near an anchor to hold nodes
        log_bulk = special.logsumexp(log_masses[~sliver])
        if not np.isfinite(log_bulk):
            raise ValueError("is zero, negative or undefined wherever it was tried")
        for i in np.flatnonzero(sliver):
            x, anchor = (right[i], left[i]) if starts[i] else (left[i], right[i])
            log_masses[i] = -np.inf if starts[i] and stops[i] else self._beyond(x, anchor, log_bulk)
        heights[:, sliver], errors[sliver] = 1.0, 0.0
        ends = ((edges[0], self.low), (edges[-1], self.high))
        self.outside = [self._beyond(x, end, log_bulk) if np.isinf(end) else -np.inf for x, end in ends]
        for _ in range(MAX_HALVINGS):
            below, above = _running_tails(np.r_[self.outside[0], log_masses, self.outside[1]])
            beyond = np.maximum(np.minimum(below[:-2], above[2:]), below[-1] - TABLE_DEPTH - 10)
            depth = below[-1] - beyond  # rounding in the log-density grows with it
            share = np.log(np.maximum(errors, 1e-15)) + log_masses - beyond
            split = (share > np.log(PANEL_TOLERANCE * (1 + depth**2 / 10))) & (errors > 0)
            split &= right - left > np.abs(np.spacing(left)) + np.abs(np.spacing(right))
            if not split.any() or len(left) > MAX_PANELS:
                break
            parent = np.repeat(np.arange(len(left)), 1 + split)
            new = np.flatnonzero(split[parent])  # pairs of halves
            left, right, sliver, heights = left[parent], right[parent], sliver[parent], heights[:, parent]
            log_masses, errors = log_masses[parent], errors[parent]
            right[new[::2]] = left[new[1::2]] = left[new[::2]] + (right - left)[new[::2]] / 2
            heights[:, new], log_masses[new], halved = self._measure(left[new], right[new])
            # Where neither half improves on a small error, that error is rounding in the formula.
            noise = (halved.reshape(-1, 2).min(axis=1) > errors[new[::2]] / 30) & (errors[new[::2]] < 1e-6)
            errors[new] = np.where(np.repeat(noise & (errors[new[::2]] > 1e-14), 2), 0.0, halved)
        self.reach = float(-special.ndtri_exp(-depth[split & (share > -18)].min(initial=TABLE_DEPTH)))
        if self.reach < 2:
            raise ValueError(f"varies too fast to be integrated in {MAX_PANELS} panels")
        self.left, self.right, self.sliver, self.heights = left, right, sliver, heights
        self.log_masses = log_masses

    def _accumulate(self) -> None:
        """Keep the panels within the table's depth, between two empty cells that stand for all the rest."""
        below, above = _running_tails(np.r_[self.outside[0], self.log_masses, self.outside[1]])
        self.log_mass = float(below[-1])
        depths = self.log_mass - np.minimum(below[1:-1], above[1:-1])
        kept = np.flatnonzero(depths < TABLE_DEPTH)
        kept = kept[int(self.left[kept[0]] == self.low) : len(kept) - int(self.right[kept[-1]] == self.high)]
        powers = PANEL_INTEGRAL @ (PANEL_SERIES @ self.heights[:, kept])
        self.powers = np.pad(powers / powers.sum(axis=0), ((0, 0), (1, 1)))
        self.starts = np.r_[self.left[kept[0]], self.left[kept], self.right[kept[-1]]]
        self.index = EdgeIndex(self.starts[1:])
        self.half_widths = np.r_[1.0, (self.right - self.left)[kept] / 2, 1.0]
        self.below = np.r_[-np.inf, below[1:-1][kept] - self.log_mass, 0.0]
        self.above = np.r_[0.0, above[1:-1][kept] - self.log_mass, -np.inf]
        self.own_below = np.pad(np.exp(self.log_masses - below[1:-1])[kept], 1)
        self.own_above = np.pad(np.exp(self.log_masses - above[1:-1])[kept], 1)
