"""The transform of a density, Phi^-1(F(x)), worked out from whichever tail is the smaller."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.validation import check_each
from derive.runtime.model import Support
from derive.runtime.numerics.far_tails import log_far_tail
from derive.runtime.numerics.quadrature import TailTable
from derive.runtime.numerics.roots import invert_increasing
from derive.runtime.transforms.base import (
    LOG_SQRT_2PI,
    ColumnTransform,
    FittedTransform,
    TransformFamily,
    check_inside,
    observed_values,
)

UPPER_TAIL_FROM = 2.5  # up to this score, F holds all the digits that matter
CLOSED_DEPTH = 650.0  # a closed form is used down to exp(-650), short of underflow
MASS_TOLERANCE = 1e-6


class DensityColumn(ColumnTransform):
    """A density at given parameters. Subclasses give its tails, which may be -inf where they are thin."""

    log_mass = 0.0  # of the typed formula

    def __init__(self, family: DensityFamily, params: dict[str, float]) -> None:
        self.family, self.values = family, family.in_order(params)
        self.params = {p.name: float(value) for p, value in zip(family.parameters, self.values, strict=True)}
        self.support = family.support_at(self.values)
        points = np.array([0.0, *family.landmarks(*self.values)[1:-1]], dtype=float)
        self.landmarks = points[(points > self.support.low) & (points < self.support.high)]

    @abstractmethod
    def near_tail(self, x: Vector, side: int) -> Vector:
        """Return the log of the mass below x (side -1) or above it (side 1)."""

    def typed_log_density(self, x: Values) -> Values:
        return self.family.log_density(x, *self.values) + 0 * x

    def log_tail(self, x: Vector, side: int) -> Vector:
        """Return `near_tail`, completed where that underflows and at the ends."""
        tail = self.near_tail(x, side)
        if len(x) and not tail.min() > -CLOSED_DEPTH:
            low, high = self.support.low, self.support.high
            far = ~(tail > -CLOSED_DEPTH) & (x > low) & (x < high)
            if far.any():
                end, points = high if side > 0 else low, np.r_[self.landmarks, low if side > 0 else high]
                points = points[~(self.near_tail(points, side) < -200)]
                better = log_far_tail(self.typed_log_density, x[far], end, points, side) - self.log_mass
                # Where that fails too, x is past all the mass, on one side or on the other.
                lost = np.where(self.near_tail(x[far], -side) < -1, 0.0, -np.inf)
                tail[far] = np.where(better < 0, better, np.fmax(tail[far], lost))
            tail[x == low], tail[x == high] = (0.0, -np.inf)[::side]
            tail[np.isnan(x)] = np.nan
        return tail

    def forward(self, x: Vector) -> Vector:
        log_cdf = self.log_tail(x, -1)
        z = special.ndtri(np.exp(np.minimum(log_cdf, 0.0)))
        upper = np.flatnonzero(z > UPPER_TAIL_FROM)
        if len(upper):
            z[upper] = -special.ndtri_exp(self.log_tail(x[upper], 1))
        deep = np.flatnonzero(log_cdf < -CLOSED_DEPTH)
        z[deep] = special.ndtri_exp(log_cdf[deep])
        return z + 0 * np.sign(x)  # NaN stays NaN, whichever case of the formula it fell into

    def log_slope(self, x: Vector, z: Vector | None = None) -> Vector:
        z = self.forward(x) if z is None else z
        log_slope = self.typed_log_density(x) - self.log_mass + z**2 / 2 + LOG_SQRT_2PI
        far = np.flatnonzero((np.abs(z) > 1e4) & np.isfinite(z))
        if len(far):  # there the two large terms cancel, and a chord is more accurate
            at, anchors = x[far], np.r_[self.support.low, self.landmarks, self.support.high]
            step = np.maximum(1e-6 * np.abs(at[:, None] - anchors).min(axis=1), np.abs(np.spacing(at)))
            left, right = at - step, at + step
            log_slope[far] = np.log((self.forward(right) - self.forward(left)) / (right - left))
        log_slope[np.isinf(z)] = -np.inf  # where there is no density, and at an infinite end
        log_slope[np.isfinite(x) & ((x == self.support.low) | (x == self.support.high))] = np.inf
        return log_slope

    def backward(self, z: Vector) -> Vector:
        low, high = self.support.low, self.support.high
        x = self.quantiles(z)
        inside = np.flatnonzero((x > low) & (x < high))
        # SciPy's inverses go astray at some arguments, so a quantile stands only if it gives its score back.
        right = np.zeros(len(z), dtype=bool)
        right[inside] = np.abs(self.forward(x[inside]) - z[inside]) < 1e-13 * (1 + z[inside] ** 2)
        x[z == -np.inf], x[z == np.inf] = low, high
        left = np.flatnonzero(np.isfinite(z) & ~right)
        x[left] = invert_increasing(self.forward, self.log_slope, z[left], low, high)
        return x

    def quantiles(self, z: Vector) -> Vector:
        """Return the inverse where a closed form gives it, and NaN elsewhere."""
        return np.full(len(z), np.nan)

    def pdf(self, x: Vector) -> Vector:
        outside = (x < self.support.low) | (x > self.support.high) | np.isinf(x)
        log_density = self.typed_log_density(x)
        for end, other in ((self.support.low, self.support.high), (self.support.high, self.support.low)):
            limit = self.typed_log_density(np.nextafter(end, other))
            log_density[(x == end) & np.isnan(log_density)] = limit  # as for x^0 or 0/0
        return np.where(outside, 0.0, np.exp(log_density - self.log_mass))

    def cdf(self, x: Vector) -> Vector:
        log_cdf = self.log_tail(np.clip(x, self.support.low, self.support.high), -1)
        return np.exp(np.minimum(log_cdf, 0.0)) + 0 * np.sign(x)


@dataclass(frozen=True, eq=False, kw_only=True)
class DensityFamily(TransformFamily):
    """A density, with or without parameters."""

    log_density: Callable[..., Values]
    # The lower end of the support; the points where the density changes case, peaks or is singular; the
    # upper end.
    landmarks: Callable[..., tuple[Values, ...]]
    # estimate(family, x, held) -> the other parameters, and why they are no optimum if they are none.
    estimate: Callable[..., tuple[dict[str, float], list[str]]] | None = None

    @abstractmethod
    def column(self, **state: Any) -> DensityColumn: ...

    def support_at(self, values: tuple[float, ...]) -> Support:
        low, *_, high = map(float, self.landmarks(*values))
        if not low < high:
            raise ValueError(f"the support is empty at these settings: it runs from {low:g} to {high:g}")
        return Support(low, high)

    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[DensityColumn, list[str]]:
        free = [parameter.name for parameter in self.parameters if parameter.name not in held]
        trial = self.in_order({**dict.fromkeys(free, 0.618), **held})  # in every domain, and nothing special
        support = self.support_at(trial)
        check_inside(x, support, label)
        if not free or self.estimate is None:
            return self.column(params=held), []
        at_end = (x == support.low) | (x == support.high)
        if at_end.any():
            demand = f"{label} must lie strictly between {support.low:g} and {support.high:g} to be fitted"
            check_each(~at_end | np.isfinite(self.log_density(x, *trial)), x, demand)
        estimates, troubles = self.estimate(self, observed_values(x, label, varied=len(free) > 1), held)
        try:
            return self.column(params={**held, **estimates}), troubles
        except ValueError as error:
            raise ValueError(f"{label} could not be fitted: {'; '.join([*troubles, str(error)])}") from None

    def at(self, like: Any, *values: Any) -> FittedTransform:
        """Return the transform for data like this. A parameter has one value, or one for each column."""
        count = np.shape(like)[1] if np.ndim(like) == 2 else 1
        given = {parameter.name: value for parameter, value in zip(self.parameters, values, strict=True)}
        columns = tuple(_density_column(self, *params.items()) for params in self.by_column(given, count))
        return FittedTransform(self, columns, np.ndim(like) < 2)

    def pdf(self, x: Any, *values: Any) -> Values:
        return self.at(x, *values).apply(x, DensityColumn.pdf, inside=False)

    def cdf(self, x: Any, *values: Any) -> Values:
        return self.at(x, *values).apply(x, DensityColumn.cdf, inside=False)

    def sample(self, n: int, seed: Any, *values: Any) -> Vector:
        z = np.random.default_rng(seed).standard_normal(index(n))
        return self.at(z, *values).inverse(z)


@lru_cache(maxsize=16)
def _density_column(family: DensityFamily, *params: tuple[str, float]) -> DensityColumn:
    with np.errstate(all="ignore"):
        return family.column(params=dict(params))


class ClosedFormColumn(DensityColumn):
    family: ClosedFormDensity

    def near_tail(self, x: Vector, side: int) -> Vector:
        return (self.family.log_survival if side > 0 else self.family.log_cdf)(x, *self.values)

    def quantiles(self, z: Vector) -> Vector:
        x = super().quantiles(z)
        if self.family.quantile is not None and self.family.upper_quantile is not None:
            lower, upper = np.flatnonzero((z <= 0) & (z > -35)), np.flatnonzero((z > 0) & (z < 35))
            x[lower] = self.family.quantile(special.ndtr(z[lower]), *self.values)
            x[upper] = self.family.upper_quantile(special.ndtr(-z[upper]), *self.values)
        return x


@dataclass(frozen=True, eq=False, kw_only=True)
class ClosedFormDensity(DensityFamily):
    """A density whose tails have closed forms. Without quantiles, it is inverted by Newton's method."""

    log_cdf: Callable[..., Values]
    log_survival: Callable[..., Values]
    quantile: Callable[..., Values] | None = None  # of the probability below
    upper_quantile: Callable[..., Values] | None = None  # of the probability above

    def column(self, **state: Any) -> ClosedFormColumn:
        return ClosedFormColumn(self, state["params"])


class QuadratureColumn(DensityColumn):
    def __init__(self, family: DensityFamily, params: dict[str, float]) -> None:
        super().__init__(family, params)
        try:
            self.table = TailTable(
                self.typed_log_density, self.support.low, self.support.high, self.landmarks
            )
        except ValueError as error:
            raise ValueError(f"{self.described()} {error}") from None
        self.log_mass = self.table.log_mass

    def described(self) -> str:
        at = ", ".join(f"{name} = {value:g}" for name, value in self.params.items())
        return f"the density at {at}" if at else "the density"

    def near_tail(self, x: Vector, side: int) -> Vector:
        return self.table.log_survival(x) if side > 0 else self.table.log_cdf(x)


@dataclass(frozen=True, eq=False, kw_only=True)
class QuadratureDensity(DensityFamily):
    """A density whose tails are integrated numerically, once for each set of parameters."""

    normalize: bool = False  # divide by whatever mass is found

    def column(self, **state: Any) -> QuadratureColumn:
        column = QuadratureColumn(self, state["params"])
        holes = column.table.holes()
        if len(holes):
            raise ValueError(f"{column.described()} is negative or undefined at x = {holes[0]:.6g}")
        if not self.normalize and abs(column.log_mass) > MASS_TOLERANCE:
            problem = f"has mass {np.exp(column.log_mass):.10g}, not 1"
            raise ValueError(
                f"{column.described()} {problem}; if a narrow peak was missed, name it in `breaks`"
            )
        return column

    def mass(self, *values: Any) -> float:
        """Return the integral of the typed formula, as the quadrature finds it."""
        column: Any = self.at(0.0, *values).columns[0]
        return float(np.exp(column.log_mass))
