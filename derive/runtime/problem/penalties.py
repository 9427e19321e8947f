"""Penalties on coefficients: a smooth part, and an l1 rate and bounds for each coordinate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from derive.runtime.arrays import Array, Mask, Values, Vector
from derive.runtime.jets import Jet, compose
from derive.runtime.links import LINKS
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.priors import PriorPenalty

ON_BOUND = 1e-13  # relative; a coefficient this near its bound differs from it by the rounding of its scale


@dataclass(frozen=True)
class Penalty:
    """The sum of factor * (l1*|w| + l2/2*w^2 + the prior's) over one variable's coefficients, within bounds.

    It is in the user's units. Each of its numbers is one for all, or one for each column of the design.
    """

    l1: Values = 0.0
    l2: Values = 0.0
    factor: Values = 1.0
    low: Values = -np.inf
    high: Values = np.inf
    prior: PriorPenalty | None = None
    l1_scale: Values = 1.0  # multiplies l1 alone: the columns' spreads put it on standardized columns

    @property
    def l1_factor(self) -> Values:
        """What l1 is multiplied by, for each column."""
        return self.factor * self.l1_scale

    @property
    def rates(self) -> Values:
        """The multiplier of each |w|."""
        return self.factor * (self.l1 * self.l1_scale + (self.prior.rate if self.prior else 0.0))

    @property
    def ridges(self) -> Values:
        """The multiplier of each w^2/2."""
        return self.factor * (self.l2 + (self.prior.ridge if self.prior else 0.0))

    @cached_property
    def has_l1(self) -> bool:
        """Whether any coefficient can be held at 0."""
        return bool(np.count_nonzero(self.rates))

    @cached_property
    def has_bounds(self) -> bool:
        """Whether any coefficient has a limit."""
        return bool(np.count_nonzero(self.low > -np.inf) or np.count_nonzero(self.high < np.inf))

    @property
    def has_remainder(self) -> bool:
        """Whether its smooth part is other than a ridge."""
        return self.prior is not None and not self.prior.prior.elastic

    @property
    def is_ridge(self) -> bool:
        """Whether it is a quadratic, which can be carried into coordinates that mix the columns."""
        return not (self.has_l1 or self.has_bounds or self.has_remainder)

    def within_bounds(self, coef: Vector) -> Vector:
        """Return coefficients that rounding has left beside a bound, on it."""
        if not self.has_bounds:
            return coef
        for bound in (self.low, self.high):
            coef = np.where(np.isclose(coef, bound, rtol=ON_BOUND, atol=0.0), bound, coef)
        return coef


def _prior_remainder(prior: PriorPenalty, factor: Values, scale: Vector, theta: Vector) -> Jet:
    value, slope, curvature = prior.remainder(theta / scale)
    return Jet(factor * value, [factor * slope / scale], [factor * curvature / scale**2])


def _through_link(penalty: Penalty, link: str, theta: Vector) -> Jet:
    """Return the penalty on a positive parameter itself, as a jet in its link scale, where it has no kink."""
    natural = LINKS[link].jet(2, theta)
    w = natural.value
    parts = [
        penalty.rates * w + penalty.ridges * w**2 / 2,
        penalty.rates + penalty.ridges * w,
        penalty.ridges,
    ]
    if penalty.prior is not None and penalty.has_remainder:
        parts = [
            part + penalty.factor * more for part, more in zip(parts, penalty.prior.remainder(w), strict=True)
        ]
    return compose(Jet.from_flat(parts, 1), [natural], 1, 2)


class TotalPenalty:
    """The penalties and bounds of all blocks, as a function of theta. Each block is added in turn.

    Solvers see three parts: an l1 rate for each coordinate, bounds for each, and a smooth rest.
    """

    def __init__(self, size: int) -> None:
        self.l1_rates = np.zeros(size)
        self.low = np.full(size, -np.inf)
        self.high = np.full(size, np.inf)
        self.constant = 0.0  # its value at theta = 0, which solvers do not see
        self.has_l1 = self.has_bounds = False
        self._ridges: list[tuple[slice, Any]] = []  # each l2 penalty's Hessian: a matrix, or its diagonal
        self._remainders: list[tuple[slice, Callable[[Vector], Jet]]] = []  # smooth, coordinate by coordinate

    @property
    def has_remainder(self) -> bool:
        """Whether its smooth part is other than a quadratic."""
        return bool(self._remainders)

    @property
    def has_smooth_part(self) -> bool:
        """Whether it adds to the gradient and the Hessian."""
        return bool(self._ridges or self._remainders)

    @property
    def is_nonsmooth(self) -> bool:
        """Whether it can hold a coordinate at 0 or on a bound."""
        return self.has_l1 or self.has_bounds

    def add(self, penalty: Penalty, basis: Basis, first: int) -> None:
        """Add the penalty on the coefficients of a basis, whose coordinates begin at `first`."""
        scale, whitening = basis.scale, basis.whitening
        coefs = slice(first, first + len(scale))
        if not len(scale):
            return
        if penalty.has_l1:
            self.l1_rates[coefs] = basis.of_kept(penalty.rates) / scale
            self.has_l1 = True
        if penalty.has_bounds:
            self.low[coefs] = basis.of_kept(penalty.low) * scale
            self.high[coefs] = basis.of_kept(penalty.high) * scale
            self.has_bounds = True
        if np.count_nonzero(ridges := basis.of_kept(penalty.ridges)):
            hessian = ridges / scale**2 if whitening is None else (ridges * whitening.T) @ whitening
            self._ridges.append((coefs, hessian))
        if penalty.prior is not None:
            self.constant += penalty.prior.at_zero[0] * np.sum(penalty.factor * np.ones_like(basis.spread))
        if penalty.prior is not None and penalty.has_remainder:
            remainder = partial(_prior_remainder, penalty.prior, basis.of_kept(penalty.factor), scale)
            self._remainders.append((coefs, remainder))

    def add_linked(self, penalty: Penalty, link: str, place: int) -> None:
        """Add the penalty and the bounds of a parameter, which is its coordinate's inverse link."""
        if penalty.factor:
            self._remainders.append((slice(place, place + 1), partial(_through_link, penalty, link)))
        ends = np.clip([penalty.low, penalty.high], *LINKS[link].inverse(np.array([-np.inf, np.inf])))
        low, high = LINKS[link].link(ends)
        self.add(Penalty(low=low, high=high), Basis.plain(False, 1), place)

    def __call__(self, theta: Vector) -> float:
        """Return the whole penalty, less `constant`. The bounds play no part."""
        value: Any = self.l1_rates @ np.abs(theta) if self.has_l1 else 0.0
        if self._ridges:
            value += theta @ self._ridge_times(theta) / 2
        return value + self._remainder(theta, 0).sum() if self._remainders else value

    def clipped(self, theta: Vector) -> Vector:
        """Return the nearest point within the bounds."""
        return np.clip(theta, self.low, self.high) if self.has_bounds else theta

    def is_on_bound(self, theta: Vector) -> Mask:
        """Tell for each coordinate whether it lies on a bound. The log of a spread of 0 does not."""
        margin = ON_BOUND * np.abs(theta)
        return np.isfinite(theta) & ((theta - margin <= self.low) | (theta + margin >= self.high))

    def is_pinned(self, theta: Vector) -> Mask:
        """Tell for each coordinate whether the kink at 0 or a bound holds it."""
        return ((theta == 0) & (self.l1_rates > 0)) | self.is_on_bound(theta)

    def gradient(self, theta: Vector) -> Vector:
        """Return the gradient of the smooth part."""
        return self._ridge_times(theta) + (self._remainder(theta, 1) if self._remainders else 0.0)

    def curvature_times(self, theta: Vector, vector: Vector) -> Vector:
        """Return the Hessian of the smooth part at theta, times a vector."""
        return self._ridge_times(vector) + (self._remainder(theta, 2) * vector if self._remainders else 0.0)

    def add_curvature(self, theta: Vector, hessian: Array, factor: float = 1.0) -> Array:
        """Add the Hessian of the smooth part at theta to a matrix or a diagonal, in place."""
        diagonal = hessian if hessian.ndim == 1 else np.einsum("ii->i", hessian)
        for coefs, ridge in self._ridges:
            if hessian.ndim == ridge.ndim == 2:
                hessian[coefs, coefs] += factor * ridge
            else:
                diagonal[coefs] += factor * (ridge if ridge.ndim == 1 else ridge.diagonal())
        if self._remainders:
            diagonal += factor * self._remainder(theta, 2)
        return hessian

    def _ridge_times(self, vector: Vector) -> Vector:
        product = np.zeros_like(vector)
        for coefs, ridge in self._ridges:
            product[coefs] = ridge * vector[coefs] if ridge.ndim == 1 else ridge @ vector[coefs]
        return product

    def _remainder(self, theta: Vector, order: int) -> Vector:
        """Return one derivative of the remainders, for each coordinate."""
        terms = np.zeros_like(theta)
        for coefs, remainder in self._remainders:
            terms[coefs] = remainder(theta[coefs]).flattened()[order]
        return terms
