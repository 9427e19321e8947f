"""The transform of a density, Phi^-1(F(x)), worked out from whichever tail is the smaller."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from operator import index
from typing import Any, ClassVar

import numpy as np
from scipy import special

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.validation import check_each
from derive.runtime.model import Support
from derive.runtime.numerics.quadrature import log_far_tail
from derive.runtime.numerics.roots import invert_increasing
from derive.runtime.transforms.base import (
    LOG_SQRT_2PI,
    ColumnTransform,
    FittedTransform,
    TransformFamily,
    check_inside,
    observed_values,
)

_UPPER_TAIL_FROM = 2.5  # up to this score, F holds all the digits that matter
_LOG_LEAST_TAIL = -650.0  # a near tail is used down to exp(-650), short of underflow
_LOG_EMPTY_TAIL = -200  # a breakpoint with less mass beyond it does not shape the far tail
_LOG_MINOR_TAIL = -1  # a tail below exp(-1) is the smaller of the two
_SECANT_FROM = 1e4  # past this |z|, log f and z**2 / 2 cancel half their digits
_SECANT_STEP = 1e-6  # of the distance to the nearest breakpoint; it balances rounding against curvature
_QUANTILE_TOLERANCE = 1e-13  # in z, and growing as z**2, as the rounding of a log tail does
_TRIAL_VALUE = 0.618  # of a parameter: in every domain, and nothing special
_CACHED_COLUMNS = 16  # so that repeated calls at the same parameters integrate once


class DensityColumn(ColumnTransform):
    """A density at given parameters. Subclasses give its tails, which may be -inf where they are thin."""

    log_mass = 0.0  # of the typed formula

    def __init__(self, family: DensityFamily, params: dict[str, float]) -> None:
        self.family = family
        self.values = family.in_order(params)
        self.params = {p.name: float(value) for p, value in zip(family.parameters, self.values, strict=True)}
        self.support = family.support_at(self.values)
        points = np.array([0.0, *family.partition(*self.values)[1:-1]], dtype=float)
        self.breakpoints = points[(points > self.support.low) & (points < self.support.high)]

    @abstractmethod
    def near_tail(self, x: Vector, side: int) -> Vector:
        """Return the log of the mass below x (side -1) or above it (side 1)."""

    def typed_log_density(self, x: Values) -> Values:
        """Return the log of the formula as it was typed, whose mass need not be 1."""
        return self.family.log_density(x, *self.values) + 0 * x  # a constant takes the shape of x

    def log_tail(self, x: Vector, side: int) -> Vector:
        """Return `near_tail`, completed where that underflows and at the ends."""
        tail = self.near_tail(x, side)
        if len(x) == 0 or tail.min() > _LOG_LEAST_TAIL:
            return tail
        low, high = self.support.low, self.support.high
        far = ~(tail > _LOG_LEAST_TAIL) & (x > low) & (x < high)
        if far.any():
            tail[far] = self._far_tail(x[far], tail[far], side)
        end, other_end = self._ends(side)
        tail[x == end], tail[x == other_end] = -np.inf, 0.0
        tail[np.isnan(x)] = np.nan
        return tail

    def _ends(self, side: int) -> tuple[float, float]:
        """Return the end of the support on a side, and then the other."""
        low, high = self.support.low, self.support.high
        return (high, low) if side > 0 else (low, high)

    def _far_tail(self, x: Vector, near_tail: Vector, side: int) -> Vector:
        """Return the log of a tail by quadrature of the density, at points where `near_tail` failed."""
        end, other_end = self._ends(side)
        points = np.r_[self.breakpoints, other_end]
        points = points[~(self.near_tail(points, side) < _LOG_EMPTY_TAIL)]
        integrated = log_far_tail(self.typed_log_density, x, end, points, side) - self.log_mass
        # Where that fails too, x is past all the mass, on one side or on the other.
        all_or_none = np.where(self.near_tail(x, -side) < _LOG_MINOR_TAIL, 0.0, -np.inf)
        return np.where(integrated < 0, integrated, np.fmax(near_tail, all_or_none))

    def forward(self, x: Vector) -> Vector:
        """Return the scores Phi^-1(F(x))."""
        log_cdf = self.log_tail(x, -1)
        z = special.ndtri(np.exp(np.minimum(log_cdf, 0.0)))
        upper = np.flatnonzero(z > _UPPER_TAIL_FROM)
        if len(upper):
            z[upper] = -special.ndtri_exp(self.log_tail(x[upper], 1))
        deep = np.flatnonzero(log_cdf < _LOG_LEAST_TAIL)
        z[deep] = special.ndtri_exp(log_cdf[deep])
        return z + 0 * np.sign(x)  # NaN stays NaN, whichever case of the formula it fell into

    def log_slope(self, x: Vector, z: Vector | None = None) -> Vector:
        """Return log(f(x) / phi(z)). The scores z may be given, where they are known."""
        z = self.forward(x) if z is None else z
        log_slope = self.typed_log_density(x) - self.log_mass + z**2 / 2 + LOG_SQRT_2PI
        far = np.flatnonzero((np.abs(z) > _SECANT_FROM) & np.isfinite(z))
        if len(far):
            log_slope[far] = self._log_secant_slope(x[far])
        log_slope[np.isinf(z)] = -np.inf  # where there is no density, and at an infinite end
        log_slope[np.isfinite(x) & ((x == self.support.low) | (x == self.support.high))] = np.inf
        return log_slope

    def _log_secant_slope(self, x: Vector) -> Vector:
        points = np.r_[self.support.low, self.breakpoints, self.support.high]
        step = np.maximum(_SECANT_STEP * np.abs(x[:, None] - points).min(axis=1), np.abs(np.spacing(x)))
        left, right = x - step, x + step
        return np.log((self.forward(right) - self.forward(left)) / (right - left))

    def backward(self, z: Vector) -> Vector:
        """Return the values that have these scores: by a closed form, or else by finding roots."""
        low, high = self.support.low, self.support.high
        x = self.quantiles(z)
        inside = np.flatnonzero((x > low) & (x < high))
        # SciPy's inverses go astray at some arguments, so a quantile stands only if it gives its score back.
        errors = np.abs(self.forward(x[inside]) - z[inside])
        confirmed = np.zeros(len(z), dtype=bool)
        confirmed[inside] = errors < _QUANTILE_TOLERANCE * (1 + z[inside] ** 2)
        x[z == -np.inf] = low
        x[z == np.inf] = high
        pending = np.flatnonzero(np.isfinite(z) & ~confirmed)
        x[pending] = invert_increasing(self.forward, self.log_slope, z[pending], low, high)
        return x

    def quantiles(self, z: Vector) -> Vector:
        """Return the inverse where a closed form gives it, and NaN elsewhere."""
        return np.full(len(z), np.nan)

    def pdf(self, x: Vector) -> Vector:
        """Return the density, which is 0 outside the support."""
        outside = (x < self.support.low) | (x > self.support.high) | np.isinf(x)
        log_density = self.typed_log_density(x)
        for end, other in ((self.support.low, self.support.high), (self.support.high, self.support.low)):
            limit = self.typed_log_density(np.nextafter(end, other))
            log_density[(x == end) & np.isnan(log_density)] = limit  # as for x^0 or 0/0
        return np.where(outside, 0.0, np.exp(log_density - self.log_mass))

    def cdf(self, x: Vector) -> Vector:
        """Return F(x), inside the support or outside it."""
        log_cdf = self.log_tail(np.clip(x, self.support.low, self.support.high), -1)
        return np.exp(np.minimum(log_cdf, 0.0)) + 0 * np.sign(x)


@dataclass(frozen=True, eq=False, kw_only=True)
class DensityFamily(TransformFamily):
    """A density, with or without parameters."""

    log_density: Callable[..., Values]
    # The lower end of the support; the points where the density changes case, peaks or is singular; the
    # upper end.
    partition: Callable[..., tuple[Values, ...]]
    # estimate(family, x, held) -> the other parameters, and why they are no optimum if they are none.
    estimate: Callable[..., tuple[dict[str, float], list[str]]] | None = None
    fits_columns_in_threads: ClassVar[bool] = False  # the solver has threads of its own

    @abstractmethod
    def column(self, **state: Any) -> DensityColumn:
        """Return the transform at the parameters `params`."""

    def support_at(self, values: tuple[float, ...]) -> Support:
        """Return the support at these parameters, and refuse an empty one."""
        low, *_, high = map(float, self.partition(*values))
        if not low < high:
            raise ValueError(f"the support is empty at these settings: it runs from {low:g} to {high:g}")
        return Support(low, high)

    def fit_column(self, x: Vector, held: dict[str, float], label: str) -> tuple[DensityColumn, list[str]]:
        """Estimate the parameters that are not held. Also say why, if no optimum was reached."""
        free = [parameter.name for parameter in self.parameters if parameter.name not in held]
        trial = self.in_order({**dict.fromkeys(free, _TRIAL_VALUE), **held})
        support = self.support_at(trial)
        check_inside(x, support, label)
        if not free or self.estimate is None:
            return self.column(params=held), []
        at_end = (x == support.low) | (x == support.high)
        if at_end.any():
            demand = f"{label} must lie strictly between {support.low:g} and {support.high:g} to be fitted"
            check_each(~at_end | np.isfinite(self.log_density(x, *trial)), x, demand)
        estimates, problems = self.estimate(self, observed_values(x, label, varied=len(free) > 1), held)
        try:
            return self.column(params={**held, **estimates}), problems
        except ValueError as error:
            raise ValueError(f"{label} could not be fitted: {'; '.join([*problems, str(error)])}") from None

    def at(self, like: Any, *values: Any) -> FittedTransform:
        """Return the transform for data like this. A parameter has one value, or one for each column."""
        count = np.shape(like)[1] if np.ndim(like) == 2 else 1
        given = {parameter.name: value for parameter, value in zip(self.parameters, values, strict=True)}
        columns = tuple(_density_column(self, *params.items()) for params in self.by_column(given, count))
        return FittedTransform(self, columns, np.ndim(like) < 2, from_data=False)

    def pdf(self, x: Any, *values: Any) -> Values:
        """Return the density of each column, at these parameters."""
        return self.at(x, *values).apply(x, DensityColumn.pdf, inside=False)

    def cdf(self, x: Any, *values: Any) -> Values:
        """Return the CDF of each column, at these parameters."""
        return self.at(x, *values).apply(x, DensityColumn.cdf, inside=False)

    def sample(self, n: int, seed: Any, *values: Any) -> Vector:
        """Return n draws, by inverting normal scores."""
        z = np.random.default_rng(seed).standard_normal(index(n))
        return self.at(z, *values).inverse(z)


@lru_cache(maxsize=_CACHED_COLUMNS)
def _density_column(family: DensityFamily, *params: tuple[str, float]) -> DensityColumn:
    with np.errstate(all="ignore"):
        return family.column(params=dict(params))
