"""Sums and products to about twice the precision of a double, from doubles alone.

A double-double number is a pair (high, low) that stands for their exact sum. See Ogita, Rump and Oishi
(2005) for sums and products, and Ozaki, Ogita, Oishi and Rump (2012) for matrices.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Array, Matrix, Values, Vector

DoubleDouble: TypeAlias = tuple[Values, Values]

SIGNIFICAND_BITS = 53
VELTKAMP_FACTOR = 2.0**27 + 1  # cuts a double into halves whose products are exact


def two_sum(a: Values, b: Values) -> DoubleDouble:
    """Return a + b as it is rounded, and the error of that rounding."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def two_product(a: Values, b: Values) -> DoubleDouble:
    """Return a * b as it is rounded, and the error of that rounding."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(value: Values) -> DoubleDouble:
    scaled = VELTKAMP_FACTOR * value
    high = scaled - (scaled - value)
    return high, value - high


def _power_of_two_above(value: Values) -> Any:
    return np.ldexp(1.0, np.frexp(value)[1])


def _slices(values: Array, bits: int) -> tuple[Any, Any, Any]:
    """Cut numbers of magnitude at most 1 into multiples of 2**-bits, of 2**(-2 * bits), and the rest."""
    rounder = 1.5 * 2.0 ** (SIGNIFICAND_BITS - 1 - bits)  # its last bit is worth 2**-bits
    first = (values + rounder) - rounder
    rest = values - first
    rounder = rounder * 2.0**-bits
    second = (rest + rounder) - rounder
    return first, second, rest - second


class SlicedMatrix:
    """A matrix cut into slices of so few bits that BLAS multiplies them exactly, in any order of summing."""

    def __init__(self, matrix: Matrix) -> None:
        self.bits = (SIGNIFICAND_BITS - 1 - max(matrix.shape).bit_length()) // 2
        self.scales = _power_of_two_above(np.abs(matrix).max(axis=0))
        self.slices = _slices(matrix / self.scales, self.bits)

    def times(self, high: Vector, low: Vector) -> DoubleDouble:
        """Return matrix @ (high + low)."""
        return self._product(self.slices, high * self.scales, low * self.scales)

    def transposed_times(self, high: Vector, low: Vector) -> DoubleDouble:
        """Return matrix.T @ (high + low)."""
        high, low = self._product([part.T for part in self.slices], high, low)
        return high * self.scales, low * self.scales

    def _product(self, slices: Any, high: Vector, low: Vector) -> DoubleDouble:
        scale = _power_of_two_above(np.abs(high).max())
        (A1, A2, A3) = slices
        (v1, v2, v3) = _slices(high / scale, self.bits)
        v3 = v3 + low / scale
        total, error = two_sum(A1 @ v1, A1 @ v2 + A2 @ v1)  # both terms are exact
        return total * scale, (error + (A1 @ v3 + A2 @ (v2 + v3) + A3 @ (v1 + v2 + v3))) * scale
