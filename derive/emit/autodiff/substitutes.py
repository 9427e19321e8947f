"""Functions that PyTorch or JAX lacks or has with too few digits, and stable ones that would be slow there.

They are written in NumPy, under the rules of derive/runtime/numerics/special.py, and are ported with it.
These libraries compute both cases of a `where` for every row, so one formula for all rows is quicker.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.numerics.gamma_functions import _BERNOULLI
from derive.runtime.numerics.special import _EXP_NEGLIGIBLE, LARGEST_EXPONENT

_ERFC_UNDERFLOWS = 25.0  # erfc(x) is about to, and six terms of its asymptotic series suffice
_SCORE_ITERATIONS = 3  # each divides the error by z**2, where z**2 > 150
_LARGEST_FLOAT = 1.79e308
_STIRLING_SHIFT = 12  # steps of the recurrence, after which Stirling's series has full precision


def lazy_where(plain: Values, where: Values, better: Callable[..., Values], *arguments: Values) -> Values:
    """Return `better(*arguments)` where it is needed, and `plain` elsewhere."""
    return np.where(where, better(*arguments), plain)


def limit_at_zero(base: Values, term: Values) -> Values:
    """Return a term, and 0 where a base of 0 makes it 0 times infinity."""
    return np.where((base == 0) & np.isnan(term), 0.0, term)


def polyval(coefficients: Sequence[float], z: Values) -> Values:
    """Return a polynomial by Horner's rule. The coefficient of the highest power comes first."""
    if len(coefficients) == 1:
        return np.full_like(z, coefficients[0])
    value = z * coefficients[0]
    for coefficient in coefficients[1:-1]:
        value += coefficient  # in place, since a new array costs more than its arithmetic
        value *= z
    value += coefficients[-1]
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


def times_exp(c: Values, z: Values) -> Values:
    """Return c * exp(z), which may be finite where exp(z) is not. It is 0 wherever c is."""
    root = np.minimum(np.exp(z / 2), _LARGEST_FLOAT)
    return c * root * root


def _log_probability(p: Values, q: Values) -> Values:
    """Return log(p), given also q = 1 - p. The last term puts back what a p near 1 lost in rounding."""
    return np.log(p) + p * (1 - p - q)


def log1mexp(z: Values) -> Values:
    """Return log(1 - exp(-z)), for z > 0."""
    exponent = -z
    return _log_probability(-np.expm1(exponent), np.exp(exponent))


def log_gompertz(t: Values) -> Values:
    """Return log(1 - exp(-exp(t)))."""
    capped = np.maximum(t, -_EXP_NEGLIGIBLE)  # below this, the function is linear
    return log1mexp(np.exp(capped)) + np.minimum(t + _EXP_NEGLIGIBLE, 0.0)


def _far_erfcx(x: Values) -> Values:
    """Return exp(x**2) * erfc(x) for a large x, by its asymptotic series."""
    series = [c / math.sqrt(math.pi) for c in (-945 / 32, 105 / 16, -15 / 8, 3 / 4, -1 / 2, 1)]
    return np.polyval(series, x**-2) / x


def erfcx(x: Values) -> Values:
    """Return exp(x**2) * erfc(x)."""
    return np.where(x > _ERFC_UNDERFLOWS, _far_erfcx(x), np.exp(x**2) * special.erfc(x))


def log_ndtr(z: Values) -> Values:
    """Return the logarithm of the normal CDF."""
    x = z * -math.sqrt(0.5)
    plain = _log_probability(special.erfc(x) / 2, special.erfc(-x) / 2)
    large = np.maximum(x, _ERFC_UNDERFLOWS)  # the log of a negative number is slow, even if it is not used
    return np.where(x > _ERFC_UNDERFLOWS, np.log(_far_erfcx(large) / 2) - x**2, plain)


def log_rising(a: Values, k: Values) -> Values:
    """Return loggamma(a + k) - loggamma(a), for positive a and a + k: step up to Stirling's series."""
    series = [b / (2 * j * (2 * j - 1)) for j, b in enumerate(_BERNOULLI, 1)][::-1]
    steps = sum(np.log1p(k / (a + j)) for j in range(_STIRLING_SHIFT))
    start = a + _STIRLING_SHIFT
    end = start + k
    remainder = np.polyval(series, end**-2) / end - np.polyval(series, start**-2) / start
    return (start - 0.5) * np.log1p(k / start) + k * (np.log(end) - 1) + remainder - steps


def digamma_rise(a: Values, k: Values) -> Values:
    """Return digamma(a + k) - digamma(a), for positive a and a + k: step up to Stirling's series."""
    series = [0.0, *(b / (2 * j) for j, b in enumerate(_BERNOULLI, 1))][::-1]
    total = a + k
    steps = sum(k / (total + j) / (a + j) for j in range(_STIRLING_SHIFT))
    start = a + _STIRLING_SHIFT
    ratio = k / start
    end = start + k
    remainder = np.polyval(series, end**-2) - np.polyval(series, start**-2)
    return np.log1p(ratio) + ratio / (2 * end) - remainder + steps


def ndtri_exp(t: Values) -> Values:
    """Return the z at which log Phi(z) = t. Where exp(t) underflows, solve the asymptotic series for z**2."""
    leading = -2 * t - math.log(2 * math.pi)
    square = leading - np.log(leading)
    rest = (5 / square - 2) / square  # the higher terms barely change as z**2 is refined
    for _ in range(_SCORE_ITERATIONS):
        square = leading - np.log(square) + rest
    return np.where((t < -LARGEST_EXPONENT) & (t > -np.inf), -np.sqrt(square), special.ndtri(np.exp(t)))
