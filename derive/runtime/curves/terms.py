"""A curve with its settings bound, and the chain rule that joins it to the loss of a row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.model import Curve, Parameter
from derive.runtime.problem.row_loss import Derivatives, Terms, variable_pairs

# The second derivative of each inverse link over its first, on the link scale.
LINK_BENDS: dict[str, Callable[[Values], Values]] = {
    "log": np.ones_like,
    "logit": lambda t: special.expit(-t) - special.expit(t),
    "probit": np.negative,
    "cloglog": lambda t: -np.expm1(t),
}
# A curve may touch an end of its domain, as a mean count does at a dose of 0. The loss is then taken this
# far inside: the square of the first is still a double, and the second is the spacing of doubles below 1.
ABOVE_ZERO, BELOW_ONE = 1e-150, 2.0**-53
SINGULAR_AT_EDGE = 1e-6  # a loss that changes by more over that distance is infinite at the end itself


@dataclass(frozen=True, eq=False)
class BoundCurve:
    """A curve with a value for each setting and fixed coefficient."""

    curve: Curve
    held: Mapping[str, float]
    domain: str  # of the parameter that the curve gives

    @staticmethod
    def holding(curve: Curve, fixed: Mapping[str, float], domain: str) -> BoundCurve:
        """Bind the settings, and the coefficients named in `fixed`."""
        values = {p.name: fixed.get(p.name, p.value) for p in curve.coefficients}
        return BoundCurve(curve, {name: np.float64(v) for name, v in values.items() if v is not None}, domain)

    @cached_property
    def free(self) -> list[Parameter]:
        """The coefficients that are estimated."""
        return [p for p in self.curve.coefficients if p.name not in self.held]

    def columns(self, block: Block) -> list[Vector]:
        """Return the columns that the curve uses."""
        return [block.columns[column.name] for column in self.curve.columns]

    def natural(self, order: int, columns: Sequence[Values], free: Sequence[Values]) -> Derivatives:
        """Return the curve, and its derivatives in the free coefficients on their natural scales."""
        values = {**self.held, **{p.name: value for p, value in zip(self.free, free, strict=True)}}
        flat = self.curve.kernel(order, *columns, *(values[p.name] for p in self.curve.coefficients))
        is_free = [p.name not in self.held for p in self.curve.coefficients if p.value is None]
        found = Derivatives.from_flat(flat, len(is_free))
        if all(is_free):
            return found
        pairs = zip(variable_pairs(len(is_free)), found.second, strict=False)
        return Derivatives(
            found.value,
            [slope for slope, wanted in zip(found.first, is_free, strict=False) if wanted],
            [second for (j, k), second in pairs if is_free[j] and is_free[k]],
        )

    def linked(self, order: int, block: Block, free: Sequence[Values]) -> Derivatives:
        """Return the same for coefficients on their link scales, where solvers move them."""
        links = [parameter.link for parameter in self.free]
        natural = [LINKS[link].inverse(t) for link, t in zip(links, free, strict=True)]
        found = self.natural(order, self.columns(block), natural)
        if order == 0 or set(links) <= {"identity"}:
            return found
        rates = [LINKS[link].slope(t) for link, t in zip(links, free, strict=True)]
        first, second = [slope * rate for slope, rate in zip(found.first, rates, strict=True)], []
        for (j, k), curvature in zip(variable_pairs(len(links)), found.second, strict=False):
            bend = first[j] * LINK_BENDS[links[j]](free[j]) if j == k and links[j] != "identity" else 0.0
            second.append(curvature * rates[j] * rates[k] + bend)
        return Derivatives(found.value, first, second)

    def inside(self, eta: Values) -> Values:
        """Return the curve's values as a loss can take them: off the ends of the domain, and NaN beyond."""
        if self.domain == "real":
            return eta
        low, high = DOMAIN_ENDS[self.domain]
        return np.where((eta < low) | (eta > high), np.nan, np.clip(eta, low + ABOVE_ZERO, high - BELOW_ONE))


@dataclass(frozen=True, eq=False)
class CurveTerms:
    """`Terms` in a shift of the curve, then its free coefficients, then the family's other variables.

    The shift stands where a linear model has its predictor. A fit gives it no coordinates, so it stays 0.
    """

    curve: BoundCurve
    family: Terms

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Derivatives:
        count = 1 + len(self.curve.free)
        inner = self.curve.linked(order, block, values[1:count])
        outer = self._family_terms(order, block, values[0] + inner.value, values[count:])
        if order == 0:
            return Derivatives(outer.value)
        slopes = [1.0, *inner.first]
        first = [*(outer.first[0] * slope for slope in slopes), *outer.first[1:]]

        def second(j: int, k: int) -> Values:
            if j >= count:
                return outer.at(j - count + 1, k - count + 1)
            if k >= count:
                return outer.at(0, k - count + 1) * slopes[j]
            through_loss = outer.at(0, 0) * slopes[j] * slopes[k]
            return through_loss + outer.first[0] * inner.at(j - 1, k - 1) if j else through_loss

        pairs = variable_pairs(len(values)) if order == 2 else ()
        return Derivatives(outer.value, first, [second(j, k) for j, k in pairs])

    def _family_terms(self, order: int, block: Block, eta: Vector, others: Sequence[Values]) -> Derivatives:
        if self.curve.domain == "real":
            return self.family(order, block, [eta, *others])
        inside = self.curve.inside(eta)
        terms = self.family(max(order, 1), block, [inside, *others])
        is_possible = np.abs(terms.first[0] * (inside - eta)) < SINGULAR_AT_EDGE
        return terms._replace(value=np.where(is_possible, terms.value, np.inf))
