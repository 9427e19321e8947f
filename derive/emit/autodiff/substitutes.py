"""NumPy and SciPy functions that PyTorch or JAX lacks, or has only with too few digits.

They are written in NumPy, under the rules of derive/runtime/numerics/special.py, and are ported with it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.numerics.special import LARGEST_EXPONENT

_ERFC_UNDERFLOWS = 25.0  # erfc(x) is about to, and four terms of its continued fraction suffice
_SCORE_ITERATIONS = 3  # each divides the error by z**2, where z**2 > 150


def lazy_where(plain: Values, where: Values, better: Callable[..., Values], *arguments: Values) -> Values:
    """Return `better(*arguments)` where it is needed, and `plain` elsewhere."""
    return np.where(where, better(*arguments), plain)


def polyval(coefficients: Sequence[float], z: Values) -> Values:
    """Return a polynomial by Horner's rule. The coefficient of the highest power comes first."""
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * z + coefficient
    return value


def exprel(z: Values) -> Values:
    """Return (exp(z) - 1) / z."""
    return np.where(z == 0, 1.0, np.expm1(z) / z)


def gamma(a: Values) -> Values:
    """Return the gamma function."""
    return np.exp(special.gammaln(a)) * np.where(a > 0, 1.0, np.sign(np.sin(np.pi * a)))


def ndtr(z: Values) -> Values:
    """Return the normal CDF, with all its digits in the lower tail."""
    return special.erfc(z * -math.sqrt(0.5)) / 2


def erfcx(x: Values) -> Values:
    """Return exp(x**2) * erfc(x), by Laplace's continued fraction for a large x."""
    fraction = x + 0.5 / (x + 1 / (x + 1.5 / (x + 2 / x)))
    plain = np.exp(x**2) * special.erfc(x)
    return np.where(x > _ERFC_UNDERFLOWS, math.sqrt(1 / math.pi) / fraction, plain)


def log_ndtr(z: Values) -> Values:
    """Return the logarithm of the normal CDF, as a term for each side of 0."""
    x = z * math.sqrt(0.5)
    below, above = -np.minimum(x, 0.0), np.maximum(x, 0.0)
    return np.log(erfcx(below)) - below**2 + np.log1p(special.erfc(above) * -0.5)


def ndtri_exp(t: Values) -> Values:
    """Return the z at which log Phi(z) = t. Where exp(t) underflows, solve the asymptotic series for z**2."""
    leading = -2 * t - math.log(2 * math.pi)
    square = leading - np.log(leading)
    rest = (5 / square - 2) / square  # the higher terms barely change as z**2 is refined
    for _ in range(_SCORE_ITERATIONS):
        square = leading - np.log(square) + rest
    return np.where((t < -LARGEST_EXPONENT) & (t > -np.inf), -np.sqrt(square), special.ndtri(np.exp(t)))
