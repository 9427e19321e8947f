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
from derive.runtime.model import Parameter, Support
from derive.runtime.numerics.direct_search import INFEASIBLE_COST, direct_search
from derive.runtime.numerics.roots import LARGEST_FLOAT, bisect_increasing, invert_increasing
from derive.runtime.transforms.base import (
    TRANSFORM_BLOCK,
    ColumnTransform,
    TransformFamily,
    check_inside,
    observed_values,
)
from derive.runtime.transforms.profile_likelihood import ProfileLikelihood, mean_and_deviation

# Where a map stops rising is sought at these distances from the centre, in standard deviations: four in each
# doubling, from 2**-10 to 2**200.
_PROBE_POWERS = np.arange(-10, 200)
_PROBE_FACTORS = (1, 1.2, 1.4, 1.7)


class MapColumn(ColumnTransform):
    """A map at given parameters, with the mean and scale that standardize it."""

    def __init__(
        self,
        family: MapFamily,
        params: dict[str, float],
        centre: float,
        mean: float = 0.0,
        scale: float = 1.0,
    ) -> None:
        self.family = family
        self.values = family.in_order(params)
        self.params = {p.name: float(value) for p, value in zip(family.parameters, self.values, strict=True)}
        self.centre = np.float64(centre)
        self.mean = float(mean)
        self.scale = float(scale)
        if not (np.isfinite([centre, mean, scale]).all() and scale > 0):
            raise ValueError("the map's centre, mean and scale must be finite, and its scale positive")
        low, *breakpoints, high = map(float, family.partition(*self.values))
        self.support = Support(low, high, family.closed)
        self.case = (  # where the formula is in the same case as at the centre
            max((point for point in breakpoints if point <= centre), default=-np.inf),
            min((point for point in breakpoints if point > centre), default=np.inf),
        )
        self.centre_log_slope = family.log_slope(self.centre, *self.values)
        if np.isnan(self.centre_log_slope):
            raise ValueError(f"the map does not increase at x = {centre:g}")

    def standardize(self, x: Vector) -> None:
        """Set the mean and the scale, so that these values get scores of mean 0 and variance 1."""
        blocks = np.array_split(x, 1 + len(x) // TRANSFORM_BLOCK)
        centred = np.concatenate([self.centred(block) for block in blocks])
        self.mean, self.scale = mean_and_deviation(centred, np.full(len(x), 1 / len(x)))

    def find_limits(self) -> None:
        """Narrow the support to where the map rises at these parameters, and find the scores at its ends."""
        low, high = self._rises_until(self.support.low, -1), self._rises_until(self.support.high, 1)
        self.support = Support(low, high, self.support.closed)
        ends = np.clip([self.support.low, self.support.high], -LARGEST_FLOAT, LARGEST_FLOAT)
        low, high = (self.centred(ends) - self.mean) / self.scale
        self.range = float(np.fmax(low, -np.inf)), float(np.fmin(high, np.inf))

    def _rises_until(self, end: float, side: int) -> float:
        """Return the first point below the centre (side -1) or above it with no log-slope, or the end."""

        def undefined(outward: Vector) -> Vector:
            log_slope = self.family.log_slope(side * outward, *self.values) + 0 * outward
            return np.where(np.isnan(log_slope), 1.0, 0.0)

        start = side * self.centre
        probes = start + np.outer(np.ldexp(self.scale, _PROBE_POWERS), _PROBE_FACTORS).ravel()
        probes = probes[probes < side * end]
        failed = probes[undefined(probes) > 0]
        if len(failed) == 0:
            return end
        return side * float(bisect_increasing(undefined, np.ones(1), start, failed[0])[0])

    def _by_case(
        self, x: Vector, near: Callable[..., Values], plain: Callable[..., Values], factor: float
    ) -> Vector:
        """Return `near` for the values in the centre's case, and the plain difference for the others."""
        is_other = (x < self.case[0]) | (x > self.case[1])
        if not is_other.any():
            return near(x, self.centre, *self.values)
        result = np.empty(len(x))
        own = np.flatnonzero(~is_other)
        other = np.flatnonzero(is_other)
        result[own] = near(x.take(own), self.centre, *self.values)
        result[other] = (plain(x.take(other), *self.values) - plain(self.centre, *self.values)) * factor
        return result

    def centred(self, x: Vector) -> Vector:
        """Return (T(x) - T(c)) / T'(c)."""
        return self._by_case(
            x, self.family.curve_from_centre, self.family.curve, np.exp(-self.centre_log_slope)
        )

    def forward(self, x: Vector) -> Vector:
        """Return the scores, which are infinite at an open end of the support."""
        z = (self.centred(x) - self.mean) / self.scale
        for end, infinity in ((self.support.low, -np.inf), (self.support.high, np.inf)):
            if not (self.support.closed and np.isfinite(end)):
                z[x == end] = infinity
        return z

    def log_slope(self, x: Vector, z: Vector | None = None) -> Vector:
        """Return log dz/dx. The scores z, which the root finder offers, are not needed."""
        relative = self._by_case(x, self.family.log_slope_from_centre, self.family.log_slope, 1.0)
        return relative - np.log(self.scale) + 0 * np.sign(x)  # NaN stays NaN

    def backward(self, z: Vector) -> Vector:
        """Return the values that have these scores. A score out of range gives an end of the support."""
        low, high = self.support.low, self.support.high
        least, most = self.range
        x = np.where(z <= least, low, np.where(z >= most, high, np.nan))
        inside = np.flatnonzero((z > least) & (z < most))
        x[inside] = invert_increasing(self.forward, self.log_slope, z[inside], low, high)
        return x

    def state(self) -> dict[str, Any]:
        """Return what is saved of the column."""
        return {"params": self.params, "centre": float(self.centre), "mean": self.mean, "scale": self.scale}


@dataclass(frozen=True, eq=False, kw_only=True)
class MapFamily(TransformFamily):
    """A map T(x) with parameters."""

    curve: Callable[..., Values]
    log_slope: Callable[..., Values]
    # These two take x and a centre, which are in the same case of the formula.
    curve_from_centre: Callable[..., Values]
    log_slope_from_centre: Callable[..., Values]
    partition: Callable[..., tuple[Values, ...]]  # the lower end, the changes of case, the upper end
    closed: bool = False  # a finite end of the support is a value like any other

    def column(self, **state: Any) -> MapColumn:
        """Return the transform of a column, given its saved state."""
        column = MapColumn(self, **state)
        column.find_limits()
        return column

    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[MapColumn, list[str]]:
        """Maximize the profile likelihood, and standardize. Also name the parameters that have no optimum."""
        start = self._params_at(np.zeros(len(self._free(held))), held)
        low, *breakpoints, high = map(float, self.partition(*self.in_order(start)))
        check_inside(x, Support(low, high), label)
        if not self.closed:
            check_each((x != low) & (x != high), x, f"{label} must lie strictly between {low:g} and {high:g}")
        ordered = np.sort(observed_values(x, label))

        column, divergent = self._maximize(ProfileLikelihood(ordered, np.array(breakpoints)), held, label)
        column.standardize(ordered)
        column.find_limits()
        outside = ordered[0] < column.support.low or ordered[-1] > column.support.high
        if outside or not np.isfinite(column.scale):
            raise ValueError(f"the map is not finite and increasing over all of {label}")
        return column, [
            f"the likelihood has no maximum in {name} (it stopped at {column.params[name]:.6g})"
            for name in divergent
        ]

    def _free(self, held: dict[str, float]) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.name not in held]

    def _params_at(self, point: Vector, held: dict[str, float]) -> dict[str, float]:
        """Return all parameters, given the free ones on the scales of their links."""
        free = {p.name: LINKS[p.link].inverse(at) for p, at in zip(self._free(held), point, strict=True)}
        return {**held, **free}

    def _maximize(
        self, likelihood: ProfileLikelihood, held: dict[str, float], label: str
    ) -> tuple[MapColumn, list[str]]:
        """Return the likeliest map, not yet standardized, and the names of the parameters that diverge."""
        free = self._free(held)
        centre = likelihood.centre()
        if not free:
            return MapColumn(self, held, centre), []

        def cost(point: Vector) -> float:
            try:
                column = MapColumn(self, self._params_at(point, held), centre)
            except ValueError:
                return INFEASIBLE_COST
            return likelihood.cost(column.centred, column.log_slope)

        best, divergent = direct_search(cost, len(free), likelihood.guesses())
        if cost(best) == INFEASIBLE_COST:
            raise ValueError(
                f"no parameters were found that give the map a finite positive slope all over {label}"
            )
        return MapColumn(self, self._params_at(best, held), centre), [free[i].name for i in divergent]
