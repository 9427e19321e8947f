"""The Bessel, zeta and incomplete gamma functions as exponentials of logarithms that stay in range."""

import sympy as sp

from derive.lowering.context import Context
from derive.lowering.incomplete import LogGammaTail, LogTail, TailResults
from derive.spec.functions import Abs, sign
from derive.spec.higher_functions import besseli, besselk, gammainc, gammaincc, zeta
from derive.symbolic.intervals import REAL, Interval


class BesselIResults(TailResults):
    """Of log I(nu, x) - x, in nu and log(x)."""


class BesselKResults(TailResults):
    """Of log K(nu, x) + x, in nu and log(x)."""


class ZetaResults(TailResults):
    """Of log(q^s zeta(s, q)), in log(s - 1) and log(q)."""


class _ScaledLog(LogTail):
    variables = 2

    def range(self, *arguments: Interval) -> Interval:
        return REAL


class LogBesselI(_ScaledLog):
    results = BesselIResults


class LogBesselK(_ScaledLog):
    results = BesselKResults


class LogZeta(_ScaledLog):
    results = ZetaResults


def _besseli(order: sp.Expr, x: sp.Expr, at: Context) -> sp.Expr:
    if order.is_integer and not at.signs.nonnegative(x):
        return (1 if order.is_even else sign(x) ** order) * _besseli(order, Abs(x), at)
    return sp.exp(x + LogBesselI(0, order, at.log(x)))


def by_logarithm(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Take the growth of a function out as a term, which may then cancel.

    >>> by_logarithm(besselk(a, k), at)
    exp(-k + LogBesselK(0, a, log(k)))
    """
    if isinstance(expr, besseli):
        return _besseli(expr.args[0], expr.args[1], at)
    if isinstance(expr, besselk):
        order, x = expr.args
        return sp.exp(LogBesselK(0, order, at.log(x)) - x)
    if isinstance(expr, zeta):
        s, log_q = expr.args[0], at.log(expr.args[1]) if expr.args[1:] else sp.S.Zero
        return sp.exp(LogZeta(0, at.log(at.apply(s - 1)), log_q) - s * log_q)
    if isinstance(expr, gammainc | gammaincc):
        a, x = expr.args
        return sp.exp(LogGammaTail(0, -1 if isinstance(expr, gammainc) else 1, a, at.log(x)))
    return None


def other_tail(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Write 1 less one tail of the gamma distribution as the other tail.

    >>> other_tail(1 - sp.exp(LogGammaTail(0, -1, k, z)), at)
    exp(LogGammaTail(0, 1, k, z))
    """
    if expr.is_Add and isinstance(tail := 1 - expr, sp.exp) and isinstance(tail.args[0], LogGammaTail):
        place, side, *rest = tail.args[0].args
        return sp.exp(LogGammaTail(0, -side, *rest)) if place == 0 else None
    return None
