"""Functions that keep their accuracy where the plain formula overflows or cancels.

Each works on numbers and arrays alike. The caller silences NumPy's floating-point warnings.

These definitions, and those of gamma_functions.py, are also ported to PyTorch and JAX, name by name
(derive/emit/autodiff/porting.py). So they do not call themselves, and the first argument of each call is an
array. That file lists those that branch on values, and the thresholds that depend on the precision.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from derive.runtime.arrays import Values

_EXP_NEGLIGIBLE = 40.0  # exp(-40) is lost in rounding beside 1
_EXP_SQUARED_NEGLIGIBLE = _EXP_NEGLIGIBLE / 2  # where the next term, exp(-2z), is lost in rounding beside 1
LARGEST_EXPONENT = 700.0  # exp(700) and exp(-700) are ordinary floats, with room for a factor
_NEARLY_INFINITE = 1e300  # finite, so that its product with 0 is 0
_NEGLIGIBLE_RATE = 1e-100  # below this, (exp(k t) - 1) / k is t, and k t might underflow

_NORMAL_CDF_IS_ONE = 20.0  # Phi(z) is 1 from here on, and erfcx is soon to overflow
_MILLS_FRACTION_BELOW = -8.0  # further down, z + mills(z) cancels more than two digits
_MILLS_FRACTION_TERMS = 20  # enough for full precision there

_TAYLOR_BELOW = 1e-3  # nearer to 0, removing the linear term cancels more than three digits
_TAYLOR_DEGREE = 7  # enough for full precision there
_EXPREL_TAYLOR_BELOW = 0.5  # wider, since each derivative divides by z once more
_EXPREL_TAYLOR_DEGREE = 15
_LOG1P_TAYLOR_BELOW = 0.35  # nearer to 0, the derivatives of log1p(z) / z cancel too many digits
_LOG1P_TAYLOR_DEGREE = 36
_SERIES_REACH = 0.3  # past what any case asks of a series; it keeps the rows of other cases finite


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


def times_exp(c: Values, z: Values) -> Values:
    """Return c * exp(z), which may be finite where exp(z) is not."""
    root = np.exp(z / 2)
    return c * root * root


def times_expm1(c: Values, z: Values) -> Values:
    """Return c * (exp(z) - 1), which may be finite where exp(z) is not."""
    half = np.expm1(z / 2)
    return c * half * (half + 2)


def log_softplus(z: Values) -> Values:
    """Return log(log(1 + exp(z)))."""
    return np.where(z < -_EXP_NEGLIGIBLE, z, np.log(softplus(z)))


def sech(z: Values) -> Values:
    """Return 1 / cosh(z)."""
    return 1.0 / np.cosh(z)


def log_cosh(z: Values) -> Values:
    """Return log(cosh(z))."""
    size = np.abs(z)
    capped = np.minimum(size, _EXP_SQUARED_NEGLIGIBLE)  # beyond this, the function is linear
    return np.log1p(2 * np.sinh(capped / 2) ** 2) + (size - capped)


def atan_tail(z: Values) -> Values:
    """Return pi/2 + atan(z)."""
    return np.arctan2(np.ones_like(z), -z)


def log_atan_exp(z: Values) -> Values:
    """Return log(atan(exp(z)))."""
    return np.where(z < -_EXP_SQUARED_NEGLIGIBLE, z, np.log(np.arctan(np.exp(z))))


def atan_exp_slope(z: Values) -> Values:
    """Return the derivative of `log_atan_exp`."""
    return np.where(z < -_EXP_SQUARED_NEGLIGIBLE, 1.0, sech(z) / (2 * np.arctan(np.exp(z))))


def side_of(z: Values) -> Values:
    """Return -1 below zero, and otherwise 1."""
    return np.where(z < 0, -1.0, np.ones_like(z))


def limit_at_zero(base: Values, term: Values) -> Values:
    """Return a term of a derivative, and 0 where a power or a log of 0 makes it 0 times infinity."""
    is_zero = base == 0
    return np.where(is_zero & np.isnan(term), 0.0, term) if np.count_nonzero(is_zero) else term


def log_or_zero(z: Values) -> Values:
    """Return log(z), and 0 at 0, where it stands beside a power of z that vanishes faster."""
    return np.log(np.where(z == 0, 1.0, z))


def mills(z: Values) -> Values:
    """Return phi(z) / Phi(z), the derivative of log Phi."""
    return math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))


def log_mills(z: Values) -> Values:
    """Return log(phi(z) / Phi(z))."""
    return np.where(z < _NORMAL_CDF_IS_ONE, np.log(mills(z)), -(np.square(z) + math.log(2 * math.pi)) / 2)


def _mills_fraction(z: Values, first: int = 1) -> Values:
    """Return Laplace's continued fraction 1/(-z + 2/(-z + 3/...)), from the numerator `first` on."""
    tail = _MILLS_FRACTION_TERMS / -z
    for k in range(_MILLS_FRACTION_TERMS - 1, first - 1, -1):
        tail = k / (tail - z)
    return tail


def mills_gap(z: Values) -> Values:
    """Return z + phi(z) / Phi(z), which cancels in the lower tail."""
    # Kept finite, since it always stands beside mills(z), which vanishes faster.
    plain = np.minimum(z, _NEARLY_INFINITE) + mills(z)
    return lazy_where(plain, z < _MILLS_FRACTION_BELOW, _mills_fraction, z)


def mills_gap_slope(z: Values) -> Values:
    """Return the derivative of `mills_gap`, which is 1 - mills(z) * mills_gap(z)."""
    gap = mills_gap(z)
    return np.where(z < _MILLS_FRACTION_BELOW, gap * (_mills_fraction(z, 2) - gap), 1 - mills(z) * gap)


def log1mexp(z: Values) -> Values:
    """Return log(1 - exp(-z)), for z > 0, switching formulas at log 2 (Maechler, 2012)."""
    return np.where(z < math.log(2), np.log(-np.expm1(-z)), np.log1p(-np.exp(-z)))


def log1mexp_slope(z: Values) -> Values:
    """Return the derivative of `log1mexp`."""
    return 1.0 / np.expm1(z)


def log_gompertz(t: Values) -> Values:
    """Return log(1 - exp(-exp(t)))."""
    return np.where(t < -_EXP_NEGLIGIBLE, t, log1mexp(np.exp(t)))


def gompertz_slope(t: Values) -> Values:
    """Return the derivative of `log_gompertz`."""
    u = np.exp(np.clip(t, -LARGEST_EXPONENT, LARGEST_EXPONENT))
    return u / np.expm1(u)


def gompertz_curvature(t: Values) -> Values:
    """Return the second derivative of `log_gompertz`."""
    u = np.exp(np.minimum(t, LARGEST_EXPONENT))
    slope = gompertz_slope(t)
    series = -u / 2 - u**2 / 12 + (u**2) ** 2 / 720
    return slope * np.where(u < _TAYLOR_BELOW, series, 1 - u - slope)


def expm1_minus_x(z: Values) -> Values:
    """Return exp(z) - 1 - z."""
    series = [1 / math.factorial(k) for k in range(_TAYLOR_DEGREE, 1, -1)]
    return lazy_where(np.expm1(z) - z, np.abs(z) < _TAYLOR_BELOW, lambda z: z**2 * np.polyval(series, z), z)


def x_minus_log1p(z: Values) -> Values:
    """Return z - log(1 + z)."""
    series = [1 / k for k in range(_TAYLOR_DEGREE, 1, -1)]
    return lazy_where(z - np.log1p(z), np.abs(z) < _TAYLOR_BELOW, lambda z: z**2 * np.polyval(series, -z), z)


def pow1pm1(z: Values, k: Values) -> Values:
    """Return (1 + z)**k - 1."""
    if isinstance(k, int) and k > 0:  # where 1 + z may be negative
        return z * np.polyval([1.0] * k, 1 + z)
    return np.expm1(k * np.log1p(z))


def exprel_slope(z: Values, n: int) -> Values:
    """Return the n-th derivative of (exp(z) - 1) / z: by recurrence in n, or near 0 by its series."""
    value = special.exprel(z)
    growth = np.exp(z)
    for k in range(1, n + 1):
        value = (growth - k * value) / z
    series = [1 / (math.factorial(k) * (n + k + 1)) for k in range(_EXPREL_TAYLOR_DEGREE, -1, -1)]
    return lazy_where(value, np.abs(z) < _EXPREL_TAYLOR_BELOW, lambda z: np.polyval(series, z), z)


def exp_series(z: Values, n: int, step: int, order: int) -> Values:
    """Return a derivative of the sum of z**j / (n + step * j)!, for |z| up to 1/4."""
    powers = range(order + _EXPREL_TAYLOR_DEGREE // step, order - 1, -1)
    series = [math.perm(j, order) / math.factorial(n + step * j) for j in powers]
    return np.polyval(series, np.minimum(np.maximum(z, -_SERIES_REACH), _SERIES_REACH))


def log_series(z: Values, n: int, order: int) -> Values:
    """Return a derivative of the sum of z**j / (n + j), for |z| up to 1/4."""
    powers = range(order + _LOG1P_TAYLOR_DEGREE, order - 1, -1)
    series = [math.perm(j, order) / (n + j) for j in powers]
    return np.polyval(series, np.minimum(np.maximum(z, -_SERIES_REACH), _SERIES_REACH))


def log_exprel(z: Values) -> Values:
    """Return log((exp(z) - 1) / z)."""
    return np.maximum(z, 0.0) + np.log(special.exprel(-np.abs(z)))


def _log1p_over_by_recurrence(log: Values, slope: Values, k: Values, n: int) -> Values:
    """Return the n-th derivative of log/k in k, for a logarithm of what is linear in k, given its slope."""
    value = log / k
    for j in range(1, n + 1):
        value = (-math.factorial(j - 1) * (-slope) ** j - j * value) / k
    return value


def log1p_over(z: Values, k: Values, n: int) -> Values:
    """Return the n-th derivative in k of log(1 + k z) / k, which is z at k = 0."""
    # The recurrence loses a factor of 1 / (k z)**n, so a low derivative needs less of the series.
    narrowing = max(3 / n, 1) if n else 6
    powers = range(n + round(_LOG1P_TAYLOR_DEGREE / narrowing), n - 1, -1)
    series = [(-1) ** j * math.perm(j, n) / (j + 1) for j in powers]
    u = k * z
    plain = _log1p_over_by_recurrence(np.log1p(u), z / (1 + u), k, n)
    is_small = np.abs(u) < _LOG1P_TAYLOR_BELOW**narrowing
    return lazy_where(plain, is_small, lambda z, u: z ** (n + 1) * np.polyval(series, u), z, u)


def log1p_over_exp(c: Values, t: Values, k: Values, n: int) -> Values:
    """Return `log1p_over` at z = c exp(t), which may overflow."""

    def far(c: Values, t: Values, k: Values) -> Values:
        return _log1p_over_by_recurrence(np.log(k * c) + t, 1 / k, k, n)

    z = times_exp(c, t)
    return lazy_where(log1p_over(z, k, n), np.isinf(k * z), far, c, t, k)


def saturation(c: Values, t: Values, k: Values) -> Values:
    """Return z / (1 + k z) at z = c exp(t), which may overflow."""
    return c / (np.exp(-t) + k * c)


def log_ratio(new: Values, old: Values, change: Values) -> Values:
    """Return log(new / old), given their difference, whether they are close or far apart."""

    def difference_of_logs(new: Values, old: Values) -> Values:
        return np.abs(np.log(np.abs(new)) - np.log(np.abs(old)))

    smaller = np.minimum(new * np.sign(old) + 0.0, np.abs(old))  # adding 0 turns -0 into 0
    size = np.log1p(np.abs(change) / smaller)
    size = lazy_where(size, np.isinf(size), difference_of_logs, new, old)
    return np.copysign(size, change / old)


def expm1_over(k: Values, t: Values) -> Values:
    """Return (exp(k t) - 1) / k for one number k, which is t at k = 0."""
    return np.expm1(k * t) / k if abs(k) > _NEGLIGIBLE_RATE else t
