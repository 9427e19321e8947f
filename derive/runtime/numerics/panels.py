"""Adaptive Clenshaw-Curtis quadrature of a density, with relative accuracy in both tails.

Panels start at every power of two from every breakpoint, so no location or scale is assumed. They are halved
until the error of each is small against the mass beyond it. A tail's depth is minus the log of its
probability.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.numerics.clenshaw_curtis import ClenshawCurtis, without_noise
from derive.runtime.numerics.quadrature import log_far_tail

PANEL_RULE = ClenshawCurtis(11)
TABLE_DEPTH = 250.0  # tails are resolved down to exp(-250), which is |z| = 22
_DEPTH_MARGIN = 10  # and a little further, since the deepest tail sums the panels beyond it
_LARGEST_POWER = 1000  # the first panels span distances from 2**-1000 to 2**1000, nearly all floats
_MAX_PANELS = 200_000
_MAX_HALVINGS = 90  # a jump is pinned to one float in 53

_PANEL_TOLERANCE = 2e-12  # of the last Chebyshev coefficients; the integral is better than they are
_SQUARED_DEPTH_SCALE = 10  # the tolerance grows as depth**2 over this, as rounding in the log-density does
_LEAST_ERROR = 1e-15  # no panel is known better than its rounding
_NOISE_RANGE = (1e-14, 1e-6)  # a relative error of this size may be rounding in the formula
_LEAST_GAIN = 30  # it is, if neither half of the panel is this many times better
_LOG_HARMFUL_ERROR = -18  # an error that is left counts if it reaches the eighth digit of a tail
_LEAST_RESOLVED_SCORE = 2  # a density that is not resolved out to this |z| is refused
_COARSE_WIDTH = 1e-2  # in a panel this narrow for its distance from 0, the rounding of the nodes shows

_NEGLIGIBLE_DEPTH = 30  # a tail this thin need not be seen to fall: it may be rounding
_POWER_CHECK_RATIO = 1024  # a tail's power is compared at two distances in this ratio
_EXTRAPOLATION_TOLERANCE = 1e-8  # of the total mass, and of the drift in that power
_TAIL_OVER_ERROR = 1e9  # a tail keeps nine digits if it is this much larger than its error


def _geometric_points(start: float, stop: float) -> Vector:
    """Return points from beside `start` towards `stop`, at distances that double."""
    distances = np.ldexp(1.0, np.arange(-_LARGEST_POWER, _LARGEST_POWER))
    distances = distances[(distances >= 2 * np.abs(np.spacing(start))) & (distances < abs(stop - start) / 2)]
    return start + np.sign(stop - start) * distances


class AdaptivePanels:
    """Panels that cover a support, with the density's mass in each. NumPy's warnings must be off."""

    left: Vector
    right: Vector
    heights: Matrix  # the density at the nodes, over its largest value in the panel: (nodes, panels)
    log_masses: Vector
    errors: Vector  # relative to the panel's mass
    extrapolated: Values  # whether the panel touches a breakpoint, and so is too narrow to hold nodes
    log_outside: list[float]  # the mass below the first panel, and above the last

    def __init__(self, log_density: Callable[[Values], Values], low: float, high: float, breakpoints: Vector):
        self.log_density = log_density
        self.low = low
        self.high = high
        self.breakpoints = np.unique([point for point in (low, *breakpoints, high) if np.isfinite(point)])
        # Where the formula gave NaN, be it from overflow or a negative value: (points, their panels' widths).
        self.undefined = np.empty((2, 0))
        self.resolved_score = np.inf  # the |z| out to which every panel met the tolerance
        self.extrapolated_score = np.inf  # the |z| out to which the mass past all floats is known well enough
        edges = self._first_edges()
        self.left, self.right = edges[:-1], edges[1:]
        self.heights, self.log_masses, self.errors = self._measure(self.left, self.right)
        self._extrapolate_ends()
        self._refine()

    def running_tails(self) -> tuple[Vector, Vector]:
        """Return the log of the mass up to each panel and of that from it on, its own included.

        The mass outside counts as one more panel at each end.
        """
        log_masses = np.r_[self.log_outside[0], self.log_masses, self.log_outside[1]]
        return np.logaddexp.accumulate(log_masses), np.logaddexp.accumulate(log_masses[::-1])[::-1]

    def _first_edges(self) -> Vector:
        points = [self.low, *self.breakpoints, self.high]
        edges = [self.breakpoints]
        for before, point, after in zip(points, points[1:], points[2:], strict=False):
            edges += [_geometric_points(point, before), _geometric_points(point, after)]
        return np.unique(np.concatenate(edges))

    def _sample(self, left: Vector, right: Vector) -> Matrix:
        """Return the log-density at the nodes of some panels, (nodes, panels), as if they were not rounded.

        Near a breakpoint away from 0, floats are coarse. There the values at two neighbouring floats are
        joined by a power of the distance to it, which is exact for a singularity as for a smooth density.
        """
        offsets = PANEL_RULE.offsets(right - left)
        x = left + offsets
        values = np.array(np.broadcast_to(self.log_density(x), x.shape))
        coarse = right - left < _COARSE_WIDTH * np.abs(left)
        if coarse.any():
            x, rounding = x[:, coarse], (offsets - (x - left))[:, coarse]
            midpoints = (self.breakpoints[1:] + self.breakpoints[:-1]) / 2
            nearest = self.breakpoints[np.searchsorted(midpoints, left[coarse])]
            step = np.nextafter(x, np.copysign(np.inf, rounding)) - x
            fraction = np.log1p(rounding / (x - nearest)) / np.log1p(step / (x - nearest))
            change = (self.log_density(x + step) - values[:, coarse]) * fraction
            values[:, coarse] += np.where(np.isfinite(change), change, 0.0)
        return values

    def _note_undefined(self, left: Vector, right: Vector, values: Matrix) -> None:
        """Record each panel's first node at which the formula is NaN, unless that is a breakpoint."""
        panels = np.flatnonzero(np.isnan(values).any(axis=0))
        first_node = np.isnan(values[:, panels]).argmax(axis=0)
        widths = (right - left)[panels]
        points = left[panels] + PANEL_RULE.offsets(widths)[first_node, np.arange(len(panels))]
        found = np.array([points, widths])
        self.undefined = np.c_[self.undefined, found[:, ~np.isin(points, self.breakpoints)]]

    def _measure(self, left: Vector, right: Vector) -> tuple[Matrix, Vector, Vector]:
        """Return for some panels the density over its peak, the log of the mass, and the relative error."""
        values = self._sample(left, right)
        self._note_undefined(left, right, values)
        values[~np.isfinite(values)] = -np.inf
        peak = values.max(axis=0)
        heights = np.where(np.isfinite(peak), np.exp(values - peak), 1.0)
        mean = PANEL_RULE.weights @ heights
        error = np.abs(PANEL_RULE.series[-2:] @ heights).sum(axis=0) / mean
        return heights, peak + np.log(mean) + np.log(right - left), error

    def _extrapolate_ends(self) -> None:
        """Find the mass where no nodes fit: right beside each breakpoint, and past the range of floats."""
        left, right = self.left, self.right
        starts, stops = np.isin(left, self.breakpoints), np.isin(right, self.breakpoints)
        self.extrapolated = starts | stops
        log_bulk = special.logsumexp(self.log_masses[~self.extrapolated])
        if not np.isfinite(log_bulk):
            raise ValueError("is zero, negative or undefined wherever it was tried")
        self.log_masses[starts & stops] = -np.inf
        for i in np.flatnonzero(starts != stops):
            x, end = (right[i], left[i]) if starts[i] else (left[i], right[i])
            self.log_masses[i] = self._log_mass_beyond(x, end, log_bulk)
        self.heights[:, self.extrapolated], self.errors[self.extrapolated] = 1.0, 0.0
        self.log_outside = [
            self._log_mass_beyond(x, end, log_bulk) if np.isinf(end) else -np.inf
            for x, end in ((left[0], self.low), (right[-1], self.high))
        ]

    def _log_mass_beyond(self, x: float, end: float, log_bulk: float) -> float:
        """Return the log of the mass between x and an end or a breakpoint, extrapolated as a power.

        If that mass is much beside the bulk, the power must be the same a good way further in.
        """
        origin, ratio = (end, _POWER_CHECK_RATIO) if np.isfinite(end) else (0.0, 1 / _POWER_CHECK_RATIO)
        points = origin + (x - origin) * np.array([1, ratio])
        heights = self.log_density(points) + np.log(np.abs(points - origin))
        tails = log_far_tail(self.log_density, points, end, self.breakpoints, 1 if end > x else -1)
        if np.isnan(tails[0]) and heights[0] >= log_bulk - _NEGLIGIBLE_DEPTH:
            raise ValueError(f"is not integrable: its integral diverges at {end:g}")
        drift = np.abs(np.diff(tails - heights)[0])
        log_error = np.log(drift) + tails[0] - log_bulk
        if log_error > np.log(_EXTRAPOLATION_TOLERANCE):
            raise ValueError(f"is not integrable at {end:g}, or falls too slowly there for floating point")
        if drift > _EXTRAPOLATION_TOLERANCE and origin == 0 and np.isfinite(log_error):
            least_tail = min(log_error + np.log(_TAIL_OVER_ERROR), np.log(0.5))
            self.extrapolated_score = min(self.extrapolated_score, abs(float(special.ndtri_exp(least_tail))))
        return float(np.fmax(tails[0], -np.inf))

    def _refine(self) -> None:
        """Halve the panels that miss the tolerance until none does, and say how far out that succeeded."""
        for _ in range(_MAX_HALVINGS):
            log_errors, depths = self._tail_errors()
            split = self._needs_halving(log_errors, depths)
            if not split.any() or len(self.left) > _MAX_PANELS:
                break
            self._halve(split)
        resolved_depth = depths[split & (log_errors > _LOG_HARMFUL_ERROR)].min(initial=TABLE_DEPTH)
        self.resolved_score = float(-special.ndtri_exp(-resolved_depth))
        if self.resolved_score < _LEAST_RESOLVED_SCORE:
            raise ValueError(f"varies too fast to be integrated in {_MAX_PANELS} panels")

    def _tail_errors(self) -> tuple[Vector, Vector]:
        """Return the log of each panel's error over the smaller tail beyond it, and that tail's depth."""
        below, above = self.running_tails()
        log_total = below[-1]
        beyond = np.maximum(np.minimum(below[:-2], above[2:]), log_total - TABLE_DEPTH - _DEPTH_MARGIN)
        return np.log(np.maximum(self.errors, _LEAST_ERROR)) + self.log_masses - beyond, log_total - beyond

    def _needs_halving(self, log_errors: Vector, depths: Vector) -> Values:
        tolerances = _PANEL_TOLERANCE * (1 + depths**2 / _SQUARED_DEPTH_SCALE)
        divisible = self.right - self.left > np.abs(np.spacing(self.left)) + np.abs(np.spacing(self.right))
        return (log_errors > np.log(tolerances)) & (self.errors > 0) & divisible

    def _halve(self, split: Values) -> None:
        """Replace some panels by their halves. Those of a panel whose error is only noise are final."""
        old_errors = self.errors[split]
        middles = self.left[split] + (self.right - self.left)[split] / 2
        parent = np.repeat(np.arange(len(split)), np.where(split, 2, 1))
        self.left, self.right, self.heights = self.left[parent], self.right[parent], self.heights[:, parent]
        self.log_masses, self.errors = self.log_masses[parent], self.errors[parent]
        self.extrapolated = self.extrapolated[parent]

        halves = np.flatnonzero(split[parent])  # in pairs
        self.right[halves[::2]] = self.left[halves[1::2]] = middles
        heights, log_masses, errors = self._measure(self.left[halves], self.right[halves])
        self.heights[:, halves] = heights
        self.log_masses[halves] = log_masses
        self.errors[halves] = without_noise(errors, old_errors, _NOISE_RANGE, _LEAST_GAIN)
