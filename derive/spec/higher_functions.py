"""The Bessel, zeta, incomplete gamma and Voigt functions of real arguments, with a derivative in each."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, ClassVar

import mpmath
import sympy as sp
from mpmath import mpf

_MOST_DIGITS_OF_BESSEL = 350  # past them, mpmath takes seconds for an order that is not whole
_LARGEST_SHAPE = 1e4  # of an order or a shape; past it, mpmath's series may not end


def _within_reach(shape: Any) -> None:
    if abs(shape) > _LARGEST_SHAPE:
        raise OverflowError


def precise_besseli(order: Any, x: Any) -> mpf:
    _within_reach(order)
    return mpmath.besseli(abs(order) if mpmath.isint(order) else order, x)


def _besselk_of_whole_order(n: int, x: mpf) -> mpf:
    """Sum the series (DLMF 10.31.1). mpmath takes a limit in the order, which is a hundred times slower."""
    with mpmath.extradps(int(x) + 10):  # terms of size exp(x) cancel down to exp(-x)
        half = x / 2
        factorial = mpmath.factorial
        finite = mpmath.fsum(factorial(n - k - 1) / factorial(k) * (-(half**2)) ** k for k in range(n))
        harmonic = mpmath.fsum(mpmath.mpf(1) / j for j in range(1, n + 1))
        term = half**n / factorial(n)
        weight = harmonic - 2 * (mpmath.euler + mpmath.log(half))
        total = 0
        k = 0
        while k <= x or term > mpmath.eps * abs(total):
            total = total + weight * term
            k = k + 1
            term = term * half**2 / (k * (n + k))
            weight = weight + mpmath.mpf(n + 2 * k) / (k * (n + k))
        return (finite / half**n + (-1) ** n * total) / 2


def precise_besselk(order: mpf, x: Any) -> mpf:
    _within_reach(order)
    if mpmath.isint(order) and 0 < x < 2 * mpmath.mp.dps:  # further out, its asymptotic series serves
        return _besselk_of_whole_order(abs(int(order)), mpmath.mpf(x))
    if mpmath.mp.dps > _MOST_DIGITS_OF_BESSEL and 1 / _LARGEST_SHAPE < x < _LARGEST_SHAPE:
        raise OverflowError
    return mpmath.besselk(order, x)


def precise_zeta(s: mpf, q: Any = 1) -> mpf:
    """Return the sum of (q + k)^-s. Its continuation to s <= 1 is no sum, and normalizes nothing."""
    if s <= 1 or q <= 0:
        raise ValueError("the series of zeta diverges")
    _within_reach(s)
    if q == 1:
        return mpmath.zeta(s)
    _within_reach(q)
    with mpmath.extradps(int(s * max(mpmath.log10(q), 0))):  # mpmath holds it to an absolute error
        return mpmath.zeta(s, q)


def precise_gammainc(a: mpf, x: Any) -> mpf:
    _within_reach(a)
    return mpmath.gammainc(a, 0, x, regularized=True)


def precise_gammaincc(a: mpf, x: Any) -> mpf:
    _within_reach(a)
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


def precise_erfcx(z: Any) -> Any:
    """Return exp(z^2) erfc(z), for a real or complex z."""
    lost_bits = 2 * max(mpmath.mag(z), 0) if z else 0  # the two factors have exponents of size z^2
    if lost_bits > mpmath.mp.prec and mpmath.re(z) > 0:  # the next term is lost in rounding
        return 1 / (mpmath.sqrt(mpmath.pi) * z)
    with mpmath.extraprec(lost_bits):
        return mpmath.exp(z * z) * mpmath.erfc(z)


def precise_voigt(x: Any, sigma: mpf, gamma: mpf) -> mpf:
    """Return the Voigt profile, through Faddeeva's function."""
    if gamma == 0:
        return mpmath.npdf(x, 0, abs(sigma))
    if sigma == 0:
        return gamma / (mpmath.pi * (x**2 + gamma**2))
    lost_bits = max(mpmath.mag(x / gamma), 0) if x else 0  # the imaginary part is this much larger
    with mpmath.extraprec(lost_bits):
        width = mpmath.sqrt(2) * abs(sigma)
        return precise_erfcx(mpmath.mpc(gamma, -x) / width).real / (mpmath.sqrt(mpmath.pi) * width)


class HigherFunction(sp.Function):
    """A function of which some derivatives have no closed form. `orders` counts them, by argument."""

    is_real = True
    is_extended_real = True
    is_finite = True
    precise: ClassVar[Callable[..., Any]]
    orders: ClassVar[tuple[int, ...]] = (0, 0)
    family: ClassVar[str]  # the typed name of the function that this is, or is a derivative of

    def slope_in_x(self, first: sp.Expr, x: sp.Expr) -> sp.Expr | None:
        """Return the derivative in the second argument, if it has a closed form."""
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        if argindex == 2 and (closed := self.slope_in_x(*self.args[:2])) is not None:
            return closed
        orders = tuple(order + (1 if place == argindex else 0) for place, order in enumerate(self.orders, 1))
        return _derivative(self.family, type(self).precise, orders[: len(self.args)])(*self.args)

    def _eval_mpmath(self) -> tuple[Callable[..., Any], tuple[sp.Expr, ...]]:
        return lambda *point: _value(type(self).precise, self.orders, point, mpmath.mp.prec), self.args


@lru_cache(maxsize=1024)  # SymPy asks for one value many times
def _value(function: Callable[..., Any], orders: tuple[int, ...], point: tuple[Any, ...], bits: int) -> mpf:
    try:
        return mpmath.diff(function, point, orders) if any(orders) else function(*point)
    except (ArithmeticError, ValueError):
        return mpmath.nan


@cache
def _derivative(family: str, precise: Callable[..., Any], orders: tuple[int, ...]) -> Any:
    """Return a partial derivative, named as besseli_10 is for the first in the order."""
    members = {"precise": precise, "orders": orders, "family": family, "__module__": __name__}
    return sp.FunctionClass(f"{family}_{''.join(map(str, orders))}", (HigherFunction,), members)


class besseli(HigherFunction):
    """The modified Bessel function of the first kind, of an order and an argument."""

    family = "besseli"
    precise = precise_besseli

    def slope_in_x(self, order: sp.Expr, x: sp.Expr) -> sp.Expr:
        return besseli(order + 1, x) + order / x * self

    def _eval_is_positive(self) -> bool | None:
        order, x = self.args
        return True if order == 0 or x.is_positive else None

    def _eval_is_nonnegative(self) -> bool | None:
        order, x = self.args
        return True if x.is_nonnegative or not order.is_odd else None


class besselk(HigherFunction):
    """The modified Bessel function of the second kind."""

    family = "besselk"
    precise = precise_besselk
    is_positive = True

    def slope_in_x(self, order: sp.Expr, x: sp.Expr) -> sp.Expr:
        return order / x * self - besselk(order + 1, x)


class zeta(HigherFunction):
    """Riemann's zeta function of s, or Hurwitz's of s and q."""

    family = "zeta"
    precise = precise_zeta
    is_positive = True

    def slope_in_x(self, s: sp.Expr, q: sp.Expr) -> sp.Expr:
        return -s * zeta(s + 1, q)


class gammainc(HigherFunction):
    """The regularized lower incomplete gamma function, of a shape and a limit."""

    family = "gammainc"
    precise = precise_gammainc
    is_nonnegative = True

    def slope_in_x(self, a: sp.Expr, x: sp.Expr) -> sp.Expr:
        return x ** (a - 1) * sp.exp(-x) / sp.gamma(a)

    def _eval_is_positive(self) -> bool | None:
        return self.args[1].is_positive or None


class gammaincc(HigherFunction):
    """1 - gammainc."""

    family = "gammaincc"
    precise = precise_gammaincc
    is_positive = True

    def slope_in_x(self, a: sp.Expr, x: sp.Expr) -> sp.Expr:
        return -(x ** (a - 1)) * sp.exp(-x) / sp.gamma(a)


class voigt(HigherFunction):
    """The density at x of a normal variable of scale sigma plus a Cauchy one of scale gamma."""

    family = "voigt"
    precise = precise_voigt
    orders = (0, 0, 0)

    def _eval_is_positive(self) -> bool | None:
        return self.args[2].is_nonnegative or None
