"""A likelihood at each row's parameters, as a distribution of y. NumPy's warnings must be off."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from derive.runtime.arrays import Indices, Values, Vector
from derive.runtime.links import LINKS
from derive.runtime.stages.numeric_mass import RowKernels


@dataclass(frozen=True)
class ClosedForms:
    """What was derived of a distribution. Each gives NaN where it does not hold, and numerics take over.

    They end in the arguments (eta, *parameters, *data), with the parameters on their natural scales.
    """

    mean: Callable[..., Values] | None = None
    variance: Callable[..., Values] | None = None
    quantile: Callable[..., Values] | None = None  # of the probability below, which comes first
    upper_quantile: Callable[..., Values] | None = None  # of the probability above


@dataclass(frozen=True, eq=False)
class RowLaw(ABC):
    """The distributions of `count` rows. Its methods take and return one value for each.

    A module names the subclass that suits its support, which finds tails, quantiles and moments.
    """

    kernels: RowKernels
    closed_forms: ClosedForms
    count: int

    def take(self, rows: Indices) -> RowLaw:
        """Return the distributions of the rows with these numbers."""
        return replace(self, kernels=self.kernels.take(rows), count=len(rows))

    def at(self, arguments: list[Values], count: int) -> RowLaw:
        """Return the distributions at other values of a kernel's arguments."""
        return replace(self, kernels=replace(self.kernels, arguments=arguments), count=count)

    def ends(self) -> tuple[Vector, Vector]:
        """Return the ends of each row's support."""
        low, high = self.kernels.density_ends()
        for place in self.kernels.atoms():
            low = np.minimum(low, place)
            high = np.maximum(high, place)
        return np.full(self.count, low), np.full(self.count, high)

    def closed_form(self, function: Callable[..., Values] | None, *first: Vector) -> Vector:
        """Return the values of one of the closed forms, which are all NaN if there is none."""
        if function is None:
            return np.full(self.count, np.nan)
        natural = list(self.kernels.arguments)
        for place, parameter in enumerate(self.kernels.model.parameters, 1):
            if parameter.value is None:
                natural[place] = LINKS[parameter.link].inverse(natural[place])
        return np.array(np.broadcast_to(function(*first, *natural), self.count), dtype=float)

    def log_density(self, y: Vector) -> Vector:
        """Return the log of the density, or of the mass of a count, at any y."""
        low, high = self.ends()
        logs = -self.kernels.exact(0, y)[0]
        is_outside = (y < low) | (y > high) | np.isinf(y)
        if self.kernels.model.support.whole:
            is_outside |= y != np.floor(y)
        elif len(rows := np.flatnonzero(np.isnan(logs) & ((y == low) | (y == high)))):
            inward = np.nextafter(y, np.where(y == low, high, low))[rows]  # the limit, as for y^0 at 0
            logs[rows] = -self.kernels.take(rows).exact(0, inward)[0]
        return np.where(np.isnan(y), np.nan, np.where(is_outside | np.isnan(logs), -np.inf, logs))

    @abstractmethod
    def log_tail(self, y: Vector, side: int) -> Vector:
        """Return log P(Y <= y) for the side -1, and log P(Y > y) for the side 1."""

    def log_tails(self, y: Vector) -> tuple[Vector, Vector]:
        """Return the logs of both tails."""
        return self.log_tail(y, -1), self.log_tail(y, 1)

    def tail(self, y: Vector, side: int) -> Vector:
        """Return a tail's probability."""
        return np.exp(self.log_tail(y, side))

    @abstractmethod
    def quantiles(self, z: Vector) -> Vector:
        """Return the least y at which each row's normal score reaches z."""

    @abstractmethod
    def means(self) -> Vector:
        """Return the mean of each row."""

    @abstractmethod
    def variances(self) -> Vector:
        """Return the variance of each row."""

    def why_no_moment(self) -> str:
        """Return the end of a warning that a moment does not exist."""
        return "as happens when a tail is too heavy; quantiles always do"


def score_of_tails(log_below: Vector, log_above: Vector) -> Vector:
    """Return the normal score Phi^-1(F), from whichever tail is the smaller."""
    return np.where(log_below < log_above, 1.0, -1.0) * special.ndtri_exp(np.minimum(log_below, log_above))


def log_score_slope(log_density: Vector, score: Vector) -> Vector:
    """Return the log of the score's derivative in y, which is f(y) / phi(score)."""
    return log_density + (score**2 + np.log(2 * np.pi)) / 2
