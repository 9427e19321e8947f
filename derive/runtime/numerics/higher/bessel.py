"""The logarithms of exp(-x) I(nu, x) and exp(x) K(nu, x), with derivatives in nu and s = log(x).

Where hypot(nu, x) is large, both come from Debye's expansion (DLMF 10.41). Elsewhere I is its power series,
and K is the integral of exp(nu t - x cosh t)/2 over the whole line, by the trapezoidal rule.
"""

from __future__ import annotations

from functools import cache, partial

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.numerics.gamma_functions import trigamma
from derive.runtime.numerics.higher.log_sums import by_method, log_of_sum
from derive.runtime.numerics.special import LARGEST_EXPONENT

_DEBYE_FROM, _DEBYE_TERMS = 40.0, 12  # from this radius on, the first term left out is below 1e-15
_SERIES_TERMS_PAST_X = 14  # the terms peak by k = x/2, and are negligible so many past k = x
_LOG_OF_NO_ARGUMENT = -1e5  # stands for log(0), so that the first term of the series keeps its value
_INTEGRAND_FALL = 45.0  # the rule ends where the integrand's logarithm is at least this far below its peak
_WIDEST_STEP, _STEP_IN_DEVIATIONS = 0.2, 0.55  # either leaves the rule an error below 1e-17


@cache
def _debye_terms() -> tuple[Vector, Values, Values]:
    """Return c, j and k, for which the expansion is the sum of c p^j / R^k, with p = nu/R."""
    p = np.polynomial.Polynomial([0.0, 1.0])
    u = p**0
    terms = []
    for k in range(_DEBYE_TERMS + 1):
        terms += [(u.coef[k + j], j, k) for j in range(0, 2 * k + 1, 2)]
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
    c, j, k = np.transpose(terms)
    return c, j.astype(int), k.astype(int)


@cache
def _debye_tables(side: int) -> Matrix:
    """Return six polynomials in p and 1/R, from which the derivatives of the sum over sqrt(R) follow."""
    c, j, k = _debye_terms()
    c, m = c * float(side) ** k, j + k + 0.5  # a term is c nu^j / R^m
    by_nu = [(-1, j), (1, -m)]
    polynomials: list[list[tuple[int, Values]]] = [
        [(0, 1)],
        [(0, m)],
        [(0, m * m)],
        by_nu,
        [(shift, m * factor) for shift, factor in by_nu],
        [(-2, j * (j - 1)), (0, -m * (2 * j + 1)), (2, m * (m + 2))],
    ]
    tables = np.zeros((len(polynomials), 2 * _DEBYE_TERMS + 3, _DEBYE_TERMS + 1))
    for table, parts in zip(tables, polynomials, strict=True):
        for shift, factor in parts:  # a negative power of p has the coefficient 0
            np.add.at(table, (j + shift, k), c * factor)
    return tables


def _debye(side: int, order: Matrix, log_x: Matrix) -> list[Values]:
    """Expand I for side 1, and K for side -1."""
    nu = np.abs(order[:, 0])
    s = log_x[:, 0]
    x = np.exp(np.minimum(s, LARGEST_EXPONENT))
    radius = np.hypot(nu, x)
    p, q, excess = nu / radius, (x / radius) ** 2, nu * (nu / (radius + x))  # the last is R - x
    angle = np.where(x < nu, np.log(nu + radius) - s, np.arcsinh(nu / x))
    tables = _debye_tables(side)
    in_p = np.vander(p, tables.shape[1], increasing=True) @ tables
    total, *sums = (in_p * np.vander(1 / radius, tables.shape[2], increasing=True)).sum(axis=-1)
    m, m_squared, by_nu, m_by_nu, by_nu_twice = np.array(sums) / total
    log_radius = np.maximum(np.log(radius), s)
    constant = -np.log(2 * np.pi) if side > 0 else np.log(np.pi / 2)
    flip = np.where(order[:, 0] < 0, -1.0, 1.0)
    return [
        side * (excess - np.where(nu == 0, 0.0, nu * angle)) + (constant - log_radius) / 2 + np.log(total),
        flip * (by_nu / radius - side * angle),
        side * excess - q * m,
        ((by_nu_twice - by_nu**2) / radius - side) / radius,
        flip * (side * p + q * (2 * p * m - m_by_nu + m * by_nu) / radius),
        q * (q * (m_squared - m**2) - 2 * p**2 * m) - side * excess * (x / radius),
    ]


def _besseli_series(nu: Matrix, s: Matrix) -> list[Values]:
    x = np.exp(s[:, 0])
    log_half = np.maximum(s, _LOG_OF_NO_ARGUMENT) - np.log(2)
    k = np.arange(int(x.max()) + _SERIES_TERMS_PAST_X)
    shifted = (nu[:1] if np.ptp(nu) == 0 else nu) + k + 1  # gamma functions cost far more than the rest
    logs = 2 * k * log_half - (special.gammaln(k + 1) + special.gammaln(shifted))
    sums = log_of_sum(logs, [-special.digamma(shifted), 2.0 * k], [-trigamma(shifted), 0.0, 0.0])
    nu = nu[:, 0]
    log_half = log_half[:, 0]
    power = np.where(nu == 0, 0.0, nu * (s[:, 0] - np.log(2)))
    return [own + more for own, more in zip(sums, (power - x, log_half, nu - x, 0, 1, -x), strict=True)]


def _besselk_integral(nu: Matrix, s: Matrix) -> list[Values]:
    x = np.exp(s)
    radius = np.hypot(nu, x)
    # x (cosh t - 1) passes a level by t = log(2 (level + x)/x). The level outweighs nu t from the peak on.
    reach = np.log(2 * (_INTEGRAND_FALL + 4 * np.abs(nu) + x)) - s
    step = np.minimum(_WIDEST_STEP, _STEP_IN_DEVIATIONS / np.sqrt(radius))
    count = int(np.ceil((reach / step).max()))
    t = reach / count * np.arange(-count, count + 1)
    decay = np.exp(s + np.abs(t)) * np.expm1(-np.abs(t)) ** 2 / 2
    value, *slopes = log_of_sum(nu * t - decay, [t, -decay], [0.0, 0.0, -decay])
    return [value + np.log(reach[:, 0] / count / 2), *slopes]


def _tabulated(side: int, order: int, _: Matrix, s: Matrix) -> list[Values]:
    """Use SciPy's quick functions of order 0 and 1. The second derivative is Bessel's equation."""
    x = np.exp(s[:, 0])
    pair = (special.i0e, special.i1e) if side > 0 else (special.k0e, special.k1e)
    own = pair[order](x)
    other = pair[1 - order](x)
    slope = side * x * other / own - order
    unknown = np.full(len(x), np.nan)
    return [np.log(own), unknown, slope - side * x, unknown, unknown, x**2 + order - slope**2 - side * x]


def _by_size(
    side: int, nu: Values, s: Values, radius: Values, constant_order: int | None
) -> tuple[Values, ...]:
    is_small = radius < _DEBYE_FROM
    sums = _besseli_series if side > 0 else _besselk_integral
    is_quick = is_small & (s > -LARGEST_EXPONENT) & (constant_order in (0, 1))
    return by_method(
        nu,
        s,
        (is_quick, partial(_tabulated, side, constant_order or 0)),
        (is_small & ~is_quick, sums),
        (radius >= _DEBYE_FROM, partial(_debye, side)),
    )


def log_scaled_besseli(nu: Values, s: Values) -> tuple[Values, ...]:
    """Return log I(nu, x) - x at x = exp(s). The order is above -1, or whole. An `int` is a constant."""
    order: Values = np.where(nu == np.round(nu), np.abs(nu), nu)
    radius = np.where(order > -1, np.hypot(nu, np.exp(s)), np.nan)
    return _by_size(1, order, s, radius, nu if isinstance(nu, int) else None)


def log_scaled_besselk(nu: Values, s: Values) -> tuple[Values, ...]:
    """Return log K(nu, x) + x at x = exp(s). An `int` is a constant, in which no derivative is needed."""
    radius = np.where(s > 2 * -LARGEST_EXPONENT, np.hypot(nu, np.exp(s)), np.nan)  # the rule's length is -s
    return _by_size(-1, nu, s, radius, nu if isinstance(nu, int) else None)
