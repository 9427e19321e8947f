"""Functions that keep their accuracy where the plain formula overflows or cancels.

Each works on numbers and arrays alike. The caller silences NumPy's floating-point warnings.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from derive.runtime.arrays import Values

STIRLING_FROM = 30.0  # from here on, five terms of Stirling's series give full precision
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # B2, B4, ..., B10


def lazy_where(plain: Values, where: Values, better: Callable[..., Values], *arguments: Values) -> Values:
    """Return `plain`, with `better(*arguments)` computed for just the rows that need it."""
    if not np.any(where):
        return plain
    plain, where, *rows = np.broadcast_arrays(plain, where, *arguments)
    result = plain.copy()
    result[where] = better(*(argument[where] for argument in rows))
    return result


def softplus(z: Values) -> Values:
    """Return log(1 + exp(z))."""
    return np.maximum(z, 0.0) + np.log1p(np.exp(-np.abs(z)))


def expit(z: Values) -> Values:
    """Return 1 / (1 + exp(-z)). NumPy's vectorized exp makes this faster than SciPy's."""
    return 1.0 / (1.0 + np.exp(-z))


def log_softplus(z: Values) -> Values:
    """Return log(log(1 + exp(z)))."""
    return np.where(z < -40, z, np.log(softplus(z)))


def sech(z: Values) -> Values:
    """Return 1 / cosh(z)."""
    return 1.0 / np.cosh(z)


def log_cosh(z: Values) -> Values:
    """Return log(cosh(z))."""
    size = np.abs(z)
    capped = np.minimum(size, 20.0)  # beyond this, the function is linear to the last digit
    return np.log1p(2 * np.sinh(capped / 2) ** 2) + (size - capped)


def atan_tail(z: Values) -> Values:
    """Return pi/2 + atan(z)."""
    return np.arctan2(1.0, -z)


def log_atan_exp(z: Values) -> Values:
    """Return log(atan(exp(z)))."""
    return np.where(z < -20, z, np.log(np.arctan(np.exp(z))))


def atan_exp_slope(z: Values) -> Values:
    """Return the derivative of `log_atan_exp`."""
    return np.where(z < -20, 1.0, sech(z) / (2 * np.arctan(np.exp(z))))


def side_of(z: Values) -> Values:
    """Return -1 below zero, and otherwise 1."""
    return np.where(z < 0, -1.0, 1.0)


def log_or_zero(z: Values) -> Values:
    """Return log(z), and 0 at 0, where it stands beside a power of z that vanishes faster."""
    return np.log(np.where(z == 0, 1.0, z))


def mills(z: Values) -> Values:
    """Return phi(z) / Phi(z), the derivative of log Phi."""
    return math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))


def log_mills(z: Values) -> Values:
    """Return log(phi(z) / Phi(z))."""
    return np.where(z < 20, np.log(mills(z)), -(np.square(z) + math.log(2 * math.pi)) / 2)


def mills_gap(z: Values) -> Values:
    """Return z + phi(z) / Phi(z)."""

    def continued_fraction(z: Values) -> Values:
        tail = 0.0
        for k in range(20, 0, -1):
            tail = k / (tail - z)
        return tail

    # Kept finite, since it always stands beside mills(z), which vanishes faster.
    return lazy_where(np.minimum(z, 1e300) + mills(z), z < -8, continued_fraction, z)


def log1mexp(z: Values) -> Values:
    """Return log(1 - exp(-z)), for z > 0."""
    return np.where(z < math.log(2), np.log(-np.expm1(-z)), np.log1p(-np.exp(-z)))


def log_gompertz(t: Values) -> Values:
    """Return log(1 - exp(-exp(t)))."""
    return np.where(t < -40, t, log1mexp(np.exp(t)))


def gompertz_slope(t: Values) -> Values:
    """Return the derivative of `log_gompertz`."""
    u = np.exp(np.clip(t, -700, 700))
    return u / np.expm1(u)


def gompertz_bend(t: Values) -> Values:
    """Return the second derivative of `log_gompertz`."""
    u, slope = np.exp(np.minimum(t, 700)), gompertz_slope(t)
    return slope * np.where(u < 1e-3, -u / 2 - u**2 / 12 + (u**2) ** 2 / 720, 1 - u - slope)


def expm1_minus_x(z: Values) -> Values:
    """Return exp(z) - 1 - z."""
    series = [1 / math.factorial(k) for k in range(7, 1, -1)]
    return lazy_where(np.expm1(z) - z, np.abs(z) < 1e-3, lambda z: z**2 * np.polyval(series, z), z)


def x_minus_log1p(z: Values) -> Values:
    """Return z - log(1 + z)."""
    series = [1 / k for k in range(7, 1, -1)]
    return lazy_where(z - np.log1p(z), np.abs(z) < 1e-3, lambda z: z**2 * np.polyval(series, -z), z)


def pow1pm1(z: Values, k: Values) -> Values:
    """Return (1 + z)**k - 1."""
    if isinstance(k, int) and k > 0:  # where 1 + z may be negative
        return z * np.polyval(np.ones(k), 1 + z)
    return np.expm1(k * np.log1p(z))


def exprel_slope(z: Values, n: int) -> Values:
    """Return the n-th derivative of (exp(z) - 1) / z."""
    value, growth = special.exprel(z), np.exp(z)
    for k in range(1, n + 1):
        value = (growth - k * value) / z
    series = [1 / (math.factorial(k) * (n + k + 1)) for k in range(15, -1, -1)]
    return lazy_where(value, np.abs(z) < 0.5, lambda z: np.polyval(series, z), z)


def log_exprel(z: Values) -> Values:
    """Return log((exp(z) - 1) / z)."""
    return np.maximum(z, 0.0) + np.log(special.exprel(-np.abs(z)))


def trigamma(a: Values) -> Values:
    """Return the second derivative of loggamma. This is several times faster than SciPy's polygamma."""
    shift = 12  # trigamma(a) = 1/a**2 + trigamma(a + 1), until the asymptotic series holds
    inverse = 1.0 / (a + shift)
    series = np.polyval(BERNOULLI[::-1], inverse**2)
    value = inverse * (1 + inverse * (0.5 + inverse * series)) + sum(
        1 / np.square(a + k) for k in range(shift)
    )
    return lazy_where(value, a < 0, lambda a: (np.pi / np.sin(np.pi * a)) ** 2 - trigamma(1 - a), a)


def scaled_trigamma(a: Values) -> Values:
    """Return a * trigamma(a)."""
    return np.where(a > 1e20, 1.0, a * trigamma(a))


def _power_rise(a: Values, k: Values, power: int) -> Values:
    """Return (a + k)**-power - a**-power."""
    return pow1pm1(k / a, -power) * a**-power


def log_rising(a: Values, k: Values) -> Values:
    """Return loggamma(a + k) - loggamma(a)."""

    def stirling(a: Values, k: Values) -> Values:
        series = sum(
            b / (2 * j * (2 * j - 1)) * _power_rise(a, k, 2 * j - 1) for j, b in enumerate(BERNOULLI, 1)
        )
        return (a - 0.5) * np.log1p(k / a) - k + k * np.log(a + k) + series

    plain = special.gammaln(a + k) - special.gammaln(a)
    return lazy_where(plain, np.minimum(a, a + k) > STIRLING_FROM, stirling, a, k)


def digamma_rise(a: Values, k: Values) -> Values:
    """Return digamma(a + k) - digamma(a)."""

    def stirling(a: Values, k: Values) -> Values:
        series = sum(b / (2 * j) * _power_rise(a, k, 2 * j) for j, b in enumerate(BERNOULLI, 1))
        return np.log1p(k / a) - _power_rise(a, k, 1) / 2 - series

    plain = special.digamma(a + k) - special.digamma(a)
    return lazy_where(plain, np.minimum(a, a + k) > STIRLING_FROM, stirling, a, k)


def trigamma_rise(a: Values, k: Values) -> Values:
    """Return trigamma(a + k) - trigamma(a)."""

    def stirling(a: Values, k: Values) -> Values:
        series = sum(b * _power_rise(a, k, 2 * j + 1) for j, b in enumerate(BERNOULLI, 1))
        return _power_rise(a, k, 1) + _power_rise(a, k, 2) / 2 + series

    return lazy_where(trigamma(a + k) - trigamma(a), np.minimum(a, a + k) > STIRLING_FROM, stirling, a, k)


def scaled_trigamma_rise(a: Values, k: Values) -> Values:
    """Return a**2 * (trigamma(a + k) - trigamma(a))."""
    return np.where(a > 1e100, -k, a**2 * trigamma_rise(a, k))
