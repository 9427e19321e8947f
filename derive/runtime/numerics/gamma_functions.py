"""Jet and differences of loggamma, by Stirling's series where a plain difference cancels.

See Abramowitz and Stegun, 6.1.40, 6.3.18 and 6.4.12. The caller silences NumPy's floating-point warnings.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.numerics.special import lazy_where, pow1pm1

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # B2, B4, ..., B10
_STIRLING_FROM = 30.0  # from here on, five terms of Stirling's series give full precision
_TRIGAMMA_SHIFT = 12  # steps of the recurrence, after which the series holds for any positive argument
_TRIGAMMA_IS_RECIPROCAL = 1e20  # from here on, trigamma(a) is 1/a to the last digit
_RISE_IS_LEADING_TERM = 1e100  # from here on the rise is -k / a**2, which is soon to underflow


def _trigamma_above_zero(a: Values) -> Values:
    """Step up to the asymptotic series, by the recurrence trigamma(a) = 1/a**2 + trigamma(a + 1)."""
    inverse = 1.0 / (a + _TRIGAMMA_SHIFT)
    series = np.polyval(_BERNOULLI[::-1], inverse**2)
    shifted = inverse * (1 + inverse * (0.5 + inverse * series))
    return shifted + sum(1 / np.square(a + k) for k in range(_TRIGAMMA_SHIFT))


def trigamma(a: Values) -> Values:
    """Return the second derivative of loggamma. This is several times faster than SciPy's polygamma."""

    def reflected(a: Values) -> Values:
        return (np.pi / np.sin(np.pi * a)) ** 2 - _trigamma_above_zero(1 - a)

    return lazy_where(_trigamma_above_zero(a), a < 0, reflected, a)


def scaled_trigamma(a: Values) -> Values:
    """Return a * trigamma(a)."""
    return np.where(a > _TRIGAMMA_IS_RECIPROCAL, 1.0, a * trigamma(a))


def _power_rise(a: Values, k: Values, power: int) -> Values:
    """Return (a + k)**-power - a**-power."""
    return pow1pm1(k / a, -power) * a**-power


def log_rising(a: Values, k: Values) -> Values:
    """Return loggamma(a + k) - loggamma(a)."""

    def stirling(a: Values, k: Values) -> Values:
        series = [b / (2 * j * (2 * j - 1)) for j, b in enumerate(_BERNOULLI, 1)][::-1]
        end = a + k
        remainder = np.polyval(series, (1 / end) ** 2) / end - np.polyval(series, (1 / a) ** 2) / a
        return (a - 0.5) * np.log1p(k / a) - k + k * np.log(end) + remainder

    plain = special.gammaln(a + k) - special.gammaln(a)
    return lazy_where(plain, np.minimum(a, a + k) > _STIRLING_FROM, stirling, a, k)


def digamma_rise(a: Values, k: Values) -> Values:
    """Return digamma(a + k) - digamma(a)."""

    def stirling(a: Values, k: Values) -> Values:
        series = [0.0, *(b / (2 * j) for j, b in enumerate(_BERNOULLI, 1))][::-1]
        ratio = k / a
        end = a + k
        remainder = np.polyval(series, (1 / end) ** 2) - np.polyval(series, (1 / a) ** 2)
        return np.log1p(ratio) + ratio / (2 * end) - remainder

    plain = special.digamma(a + k) - special.digamma(a)
    return lazy_where(plain, np.minimum(a, a + k) > _STIRLING_FROM, stirling, a, k)


def trigamma_rise(a: Values, k: Values) -> Values:
    """Return trigamma(a + k) - trigamma(a)."""

    def stirling(a: Values, k: Values) -> Values:
        series = sum(b * _power_rise(a, k, 2 * j + 1) for j, b in enumerate(_BERNOULLI, 1))
        return _power_rise(a, k, 1) + _power_rise(a, k, 2) / 2 + series

    return lazy_where(trigamma(a + k) - trigamma(a), np.minimum(a, a + k) > _STIRLING_FROM, stirling, a, k)


def scaled_trigamma_rise(a: Values, k: Values) -> Values:
    """Return a**2 * (trigamma(a + k) - trigamma(a))."""
    return np.where(a > _RISE_IS_LEADING_TERM, -k, a**2 * trigamma_rise(a, k))
