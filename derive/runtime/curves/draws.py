"""Seeded candidates for a curve's coefficients, on the scales that dimensional analysis gives them.

The emitted `Curve.propose` calls one method here for each coefficient in which the curve is not linear. It
passes an expression in the data and the coefficients drawn so far, at a few rows for each candidate, as a
matrix (candidates, rows). Every draw scales with that expression, and so with the units of the data.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from derive.runtime.arrays import Matrix, Values
from derive.runtime.model import Parameter

TYPICAL_FACTOR = 30.0  # a term is drawn within this factor of the one that it must balance
NUMBER_FACTOR = 10.0  # and a pure number within this factor of 1
POSITIVE_NUMBERS = 0.7  # the share of pure numbers that are positive: formulas are typed to make them so


class Draws:
    """Draws a column of candidates for each name. `known` values are kept, except where they are NaN."""

    def __init__(
        self,
        coefficients: Sequence[Parameter],
        known: Mapping[str, Values],
        shape: tuple[int, int, int],
        random: np.random.Generator,
    ) -> None:
        self.domains = {parameter.name: parameter.domain for parameter in coefficients}
        self.known = known
        self.random = random
        # The candidates, the rows of the data, and the distinct values at which a wave is seen.
        self.count, self.rows, self.points = shape
        self.values: dict[str, Matrix] = {}
        self.kinds: dict[str, str] = {}  # the method that drew each, in the order of drawing
        self.angles: dict[str, tuple[Values, Values]] = {}  # the partner and the power of each frequency

    def position(self, name: str, places: Values) -> Matrix:
        """Draw a coefficient that is added to minus `places`: among them, beside them, or of their size."""
        places = self._finite(places)
        span = self._span(places)
        one = places[:, :1]
        among = one + (places[:, 1:2] - one) * self._between(1 / self.rows, 1.0)
        beside = one + self._signs() * span * self._between(1 / TYPICAL_FACTOR, TYPICAL_FACTOR)
        opposite = -np.where(one == 0, span, one) * self._between(1 / TYPICAL_FACTOR, TYPICAL_FACTOR)
        return self._keep(name, "position", self._mixed(among, among, beside, opposite))

    def scale(self, name: str, partner: Values, power: Values = 1) -> Matrix:
        """Draw a coefficient whose power, times `partner` or times its changes over the rows, is about 1."""
        partner = self._finite(partner)
        span = self._span(partner)
        one = np.abs(partner[:, :1])
        by_size = np.where(one > 0, one, span) * self._between(1 / TYPICAL_FACTOR, TYPICAL_FACTOR)
        by_span = span * self._between(1 / TYPICAL_FACTOR, 3.0)
        by_detail = span * self._between(1 / self.rows, 1.0)
        size = np.where(span > 0, self._mixed(by_size, by_span, by_detail), by_size)
        return self._keep(name, "scale", self._signs() * size ** (-1 / power))

    def frequency(self, name: str, partner: Values, power: Values = 1) -> Matrix:
        """Draw a coefficient whose power times `partner` is an angle, up to half a turn between points."""
        self.angles[name] = partner, power
        most = (self.points - 1) / 2
        cycles = self._mixed(self._between(0.1, most), most * self._uniform())
        size = self._span(self._finite(partner)) / (2 * np.pi * cycles)
        return self._keep(name, "frequency", self._signs(POSITIVE_NUMBERS) * size ** (-1 / power))

    def base(self, name: str, exponent: Values) -> Matrix:
        """Draw a coefficient that is raised to `exponent`, so that its logarithm is a rate."""
        shape = self.count, self.rows, self.points
        rate = Draws([Parameter(name)], {}, shape, self.random).scale(name, exponent)
        return self._keep(name, "base", np.exp(-np.abs(rate) if self.domains[name] == "unit" else rate))

    def phase(self, name: str) -> Matrix:
        """Draw an angle."""
        return self._keep(name, "phase", np.pi * (2 * self._uniform() - 1))

    def number(self, name: str) -> Matrix:
        """Draw a pure number: near 1, or as large as the sharpness of a resonance that spans one row."""
        near = self._between(1 / NUMBER_FACTOR, NUMBER_FACTOR)
        size = self._mixed(near, near, self._between(1.0, self.rows))
        return self._keep(name, "number", self._signs(POSITIVE_NUMBERS) * size)

    def _keep(self, name: str, kind: str, values: Matrix) -> Matrix:
        if self.domains[name] != "real":
            values = np.abs(values)
        if self.domains[name] == "unit":
            values = np.where(values < 1, values, self._uniform())
        known = self.known.get(name, np.nan)
        self.values[name] = np.where(np.isnan(known), values, known)
        self.kinds[name] = kind
        return self.values[name]

    def _finite(self, values: Values) -> Matrix:
        """Return at least two columns, with a finite entry of the same row in place of any that is not."""
        values = values + np.zeros((self.count, 2 if np.shape(values)[1:] in ((), (1,)) else 1))
        is_finite = np.isfinite(values)
        if is_finite.all():
            return values
        return np.where(is_finite, values, np.take_along_axis(values, is_finite.argmax(1)[:, None], 1))

    def _span(self, values: Matrix) -> Matrix:
        by_row = values.T.copy()  # NumPy is slow to reduce over a short last axis
        return (by_row.max(axis=0) - by_row.min(axis=0))[:, None]

    def _uniform(self) -> Matrix:
        return self.random.random((self.count, 1))

    def _between(self, low: float, high: float) -> Matrix:
        return low * (high / low) ** self._uniform()

    def _signs(self, positive: float = 0.5) -> Matrix:
        return np.where(self._uniform() < positive, 1.0, -1.0)

    def _mixed(self, *options: Matrix) -> Matrix:
        return np.choose(self.random.integers(len(options), size=(self.count, 1)), options)
