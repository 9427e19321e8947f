"""An increasing family of maps T, fitted by the Gaussian profile likelihood and then standardized.

T itself may overflow, or differ between rows only in its last digits. So all work is done on
(T(x) - T(c)) / T'(c) for a centre c among the data, which standardizes to the same scores.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.validation import check_each
from derive.runtime.links import LINKS
from derive.runtime.model import Support
from derive.runtime.numerics.roots import LARGEST_FLOAT, bisect_increasing, invert_increasing
from derive.runtime.numerics.special import lazy_where
from derive.runtime.transforms.base import (
    TRANSFORM_BLOCK,
    ColumnTransform,
    TransformFamily,
    check_inside,
    observed_values,
)

SUMMARY_BINS = 2048
NO_LIKELIHOOD = 1e10  # the cost of parameters at which the map is not defined or does not rise


class MapColumn(ColumnTransform):
    def __init__(
        self,
        family: MapFamily,
        params: dict[str, float],
        centre: float,
        mean: float = 0.0,
        scale: float = 1.0,
    ) -> None:
        self.family, self.values = family, family.in_order(params)
        self.params = {p.name: float(value) for p, value in zip(family.parameters, self.values, strict=True)}
        self.centre, self.mean, self.scale = np.float64(centre), float(mean), float(scale)
        if not (np.isfinite([centre, mean, scale]).all() and scale > 0):
            raise ValueError("the map's centre, mean and scale must be finite, and its scale positive")
        low, *breakpoints, high = map(float, family.landmarks(*self.values))
        self.support = Support(low, high, family.closed)
        self.case = (  # where the formula is in the same case as at the centre
            max((joint for joint in breakpoints if joint <= centre), default=-np.inf),
            min((joint for joint in breakpoints if joint > centre), default=np.inf),
        )
        self.centre_log_slope = family.log_slope(self.centre, *self.values)
        if np.isnan(self.centre_log_slope):
            raise ValueError(f"the map does not increase at x = {centre:g}")

    def find_limits(self) -> None:
        """Narrow the support to where the map rises at these parameters, and find the scores at its ends."""

        def limit(end: float, side: int) -> float:
            def broken(outward: Vector) -> Vector:
                return np.isnan(self.family.log_slope(side * outward, *self.values) + 0 * outward).astype(
                    float
                )

            rungs = side * self.centre + np.ldexp(self.scale, np.arange(-40, 800) // 4) * np.tile(
                [1, 1.2, 1.4, 1.7], 210
            )
            rungs = rungs[rungs < side * end]
            bad = rungs[broken(rungs) > 0]
            return (
                side * float(bisect_increasing(broken, np.ones(1), side * self.centre, bad[0])[0])
                if len(bad)
                else end
            )

        self.support = Support(limit(self.support.low, -1), limit(self.support.high, 1), self.support.closed)
        ends = np.clip([self.support.low, self.support.high], -LARGEST_FLOAT, LARGEST_FLOAT)
        low, high = (self.centred(ends) - self.mean) / self.scale
        self.range = float(np.fmax(low, -np.inf)), float(np.fmin(high, np.inf))

    def _by_case(
        self, x: Vector, near: Callable[..., Values], plain: Callable[..., Values], factor: float
    ) -> Vector:
        """Return `near` for the values in the centre's case, and the plain difference for the others."""
        result = near(x, self.centre, *self.values)
        other = (x < self.case[0]) | (x > self.case[1])
        if other.any():
            return np.where(
                other, (plain(x, *self.values) - plain(self.centre, *self.values)) * factor, result
            )
        return result

    def centred(self, x: Vector) -> Vector:
        """Return (T(x) - T(c)) / T'(c)."""
        return self._by_case(
            x, self.family.curve_from_centre, self.family.curve, np.exp(-self.centre_log_slope)
        )

    def forward(self, x: Vector) -> Vector:
        z = (self.centred(x) - self.mean) / self.scale
        for end, infinity in ((self.support.low, -np.inf), (self.support.high, np.inf)):
            if not (self.support.closed and np.isfinite(end)):
                z[x == end] = infinity
        return z

    def log_slope(self, x: Vector, z: Vector | None = None) -> Vector:
        relative = self._by_case(x, self.family.log_slope_from_centre, self.family.log_slope, 1.0)
        return relative - np.log(self.scale) + 0 * np.sign(x)

    def backward(self, z: Vector) -> Vector:
        low, high, (least, most) = self.support.low, self.support.high, self.range
        x = np.where(z <= least, low, np.where(z >= most, high, np.nan))
        inside = np.flatnonzero((z > least) & (z < most))
        x[inside] = invert_increasing(self.forward, self.log_slope, z[inside], low, high)
        return x

    def state(self) -> dict[str, Any]:
        return {"params": self.params, "centre": float(self.centre), "mean": self.mean, "scale": self.scale}


def log_ratio(new: Values, old: Values, change: Values) -> Values:
    """Return log(new / old), given their difference, whether they are close or far apart."""
    size = np.log1p(np.abs(change) / np.minimum(new * np.sign(old) + 0.0, np.abs(old)))
    size = lazy_where(
        size, np.isinf(size), lambda a, b: np.abs(np.log(np.abs(a)) - np.log(np.abs(b))), new, old
    )
    return np.copysign(size, change / old)


def expm1_over(k: Values, t: Values) -> Values:
    """Return (exp(k t) - 1) / k for one number k, which is t at k = 0."""
    return np.expm1(k * t) / k if abs(k) > 1e-100 else t


def _weighted_summary(ordered: Vector, landmarks: Vector) -> tuple[Vector, Vector]:
    """Return a few thousand rising points, and weights, that average smooth functions as the data do.

    A narrow bin of sorted values becomes the two points that match its first three moments. A bin that is
    wide for its distance from a landmark or an extreme, where the map may bend sharply, is kept whole.
    """
    n, size = len(ordered), len(ordered) // SUMMARY_BINS
    if size < 4:
        return ordered, np.full(n, 1 / n)
    bins = ordered[: size * SUMMARY_BINS].reshape(SUMMARY_BINS, size)
    width, mean = bins[:, -1] - bins[:, 0], bins.mean(axis=1)
    distance = np.abs(mean[:, None] - np.r_[landmarks, 0.0, ordered[[0, -1]]]).min(axis=1)
    narrow = width <= 0.2 * distance
    width = np.where(width > 0, width, 1.0)[narrow]
    offsets = (bins[narrow] - mean[narrow, None]) / width[:, None]
    squares = offsets * offsets
    variance = squares.mean(axis=1)
    lean = np.nan_to_num(np.einsum("ij,ij->i", squares, offsets) / size / variance / 2)
    reach = np.sqrt(variance + lean**2)
    upper_share = np.nan_to_num((reach - lean) / (2 * reach), nan=0.5)
    pairs = mean[narrow] + width * np.array([lean - reach, lean + reach])
    whole, counts = np.unique(np.r_[bins[~narrow].ravel(), ordered[bins.size :]], return_counts=True)
    points, counts = np.r_[pairs.ravel(), whole], np.r_[size * (1 - upper_share), size * upper_share, counts]
    order = np.argsort(points, kind="stable")
    return points[order], counts[order] / n


def _mean_and_scale(values: Vector, weights: Vector) -> tuple[float, float]:
    """Return the mean and the population standard deviation, with no overflow in the squares."""
    mean = np.einsum("i,i", weights, values)
    deviations = values - mean
    size = np.abs(deviations).max()
    return float(mean), float(size * np.sqrt(np.einsum("i,i", weights, np.square(deviations / size))))


def _descend(cost: Callable[[Vector], float], start: Vector) -> tuple[Vector, list[int]]:
    """Minimize by methods that assume no scale. Also return the variables that found no minimum."""
    from scipy import optimize

    def steps_at(t: Vector) -> Vector:
        return np.diag(0.1 + 0.1 * np.abs(t))

    best, count = start, len(start)
    for _ in range(2 * (count > 1)):  # a line search could leap onto the plateau of a limiting family
        options = {
            "initial_simplex": np.vstack([best, best + steps_at(best)]),
            "xatol": np.inf,
            "fatol": 1e-13,
        }
        best = optimize.minimize(cost, best, method="Nelder-Mead", options=options).x
    options = {"xtol": 1e-8, "ftol": 1e-15, "maxiter": count**2, "direc": steps_at(best)}
    best = optimize.minimize(cost, best, method="Powell", options=options).x
    lowest = cost(best)

    def rises(step: Vector) -> bool:
        """Whether the cost climbs on this side before the map stops being defined."""
        for size in np.logspace(-8, 12, 21):
            trial = cost(best + size * step)
            if abs(trial - lowest) > 1e-9:
                return lowest < trial < NO_LIKELIHOOD
        return False

    return best, [i for i, step in enumerate(steps_at(best)) if not (rises(step) and rises(-step))]


def _search_minimum(cost: Callable[[Vector], float], count: int, guesses: Vector) -> tuple[Vector, list[int]]:
    """Descend from 0 and, if that finds no minimum, from the best few mixtures of some guesses."""
    found = [_descend(cost, np.zeros(count))]
    if found[0][1]:
        seeds = np.unique(np.random.default_rng(0).choice(guesses, (400, count)), axis=0)
        found += [_descend(cost, seed) for seed in sorted(seeds, key=cost)[:3]]
    return min(found, key=lambda result: cost(result[0]) + 1e-9 * len(result[1]))


@dataclass(frozen=True, eq=False, kw_only=True)
class MapFamily(TransformFamily):
    """A map T(x) with parameters."""

    curve: Callable[..., Values]
    log_slope: Callable[..., Values]
    # These two take x and a centre, which are in the same case of the formula.
    curve_from_centre: Callable[..., Values]
    log_slope_from_centre: Callable[..., Values]
    landmarks: Callable[..., tuple[Values, ...]]  # the lower end, the changes of case, the upper end
    closed: bool = False  # a finite end of the support is a value like any other

    def column(self, **state: Any) -> MapColumn:
        column = MapColumn(self, **state)
        column.find_limits()
        return column

    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[MapColumn, list[str]]:
        free = [parameter for parameter in self.parameters if parameter.name not in held]

        def params_at(t: Vector) -> dict[str, float]:
            return {**held, **{p.name: LINKS[p.link].inverse(at) for p, at in zip(free, t, strict=True)}}

        low, *breakpoints, high = map(float, self.landmarks(*self.in_order(params_at(np.zeros(len(free))))))
        check_inside(x, Support(low, high), label)
        if not self.closed:
            check_each((x != low) & (x != high), x, f"{label} must lie strictly between {low:g} and {high:g}")
        ordered = np.sort(observed_values(x, label))
        points, weights = _weighted_summary(ordered, np.array(breakpoints))
        distinct = np.diff(points) > 1e-12 * np.abs(points[1:])
        # Off any round value, so that the centre is neither an end nor a change of case.
        middle = ordered[len(ordered) // 2]
        nearest = np.abs(np.where(points == middle, np.inf, points - middle)).argmin()
        centre = middle + 0.381966 * (points[nearest] - middle)

        def cost(t: Vector) -> float:
            """Return the negative profile log-likelihood of a row, less a constant."""
            try:
                column = MapColumn(self, params_at(t), centre)
            except ValueError:
                return NO_LIKELIHOOD
            centred = column.centred(points)
            scale, gaps = _mean_and_scale(centred, weights)[1], np.diff(centred)[distinct]
            if np.count_nonzero(gaps <= 0) > len(points) / 20 or np.any(gaps < -1e-9 * scale):
                return NO_LIKELIHOOD  # rounding or overflow has merged values, so the variance means nothing
            value = np.log(scale / spread) - np.einsum("i,i", weights, column.log_slope(points))
            return float(value) if np.isfinite(value) else NO_LIKELIHOOD

        spread, size = _mean_and_scale(points, weights)[1], np.abs(ordered[[0, -1]]).max()
        guesses = np.array([0, 1, -1, middle, 2 * size, -2 * size, spread, np.log(spread), -np.log(spread)])
        best, loose = _search_minimum(cost, len(free), guesses) if free else (np.empty(0), [])
        if free and cost(best) == NO_LIKELIHOOD:
            raise ValueError(
                f"no parameters were found that give the map a finite positive slope all over {label}"
            )
        column = MapColumn(self, params_at(best), centre)
        blocks = np.array_split(ordered, 1 + len(ordered) // TRANSFORM_BLOCK)
        centred = np.concatenate([column.centred(block) for block in blocks])
        column.mean, column.scale = _mean_and_scale(centred, np.full(len(centred), 1 / len(centred)))
        column.find_limits()
        if (
            ordered[0] < column.support.low
            or ordered[-1] > column.support.high
            or not np.isfinite(column.scale)
        ):
            raise ValueError(f"the map is not finite and increasing over all of {label}")
        names = [f"{free[i].name} (it stopped at {column.params[free[i].name]:.6g})" for i in loose]
        return column, [f"the likelihood has no maximum in {name}" for name in names]
