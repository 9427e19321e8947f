"""Special functions in forms whose derivatives are stable, most of them as exponentials of logarithms."""

import sympy as sp

from derive.lowering.context import Context
from derive.lowering.functions import LogMills, LogPhi, LowerLogMills, Special
from derive.lowering.incomplete import LogGammaTail, LogTail, TailResults
from derive.lowering.rules.products import log_size, scaled
from derive.spec.functions import Abs, erfcx, sign
from derive.spec.higher_functions import besseli, besselk, gammainc, gammaincc, voigt, zeta
from derive.symbolic.intervals import POSITIVE, REAL, Interval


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


class VoigtResults(TailResults):
    """The real and imaginary parts of the moments M_n of derive.runtime.numerics.higher.voigt, in turn."""


class VoigtMoment(LogTail):
    """VoigtMoment(2 n + p, x, sigma, gamma) is the real (p = 0) or imaginary (p = 1) part of M_n."""

    results = VoigtResults

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        place, x, sigma, gamma = self.args
        by_x = (1, place + 1) if place % 2 else (-1, place + 3)
        factor, moved = (by_x, (-sigma, place + 4), (-1, place + 2))[argindex - 2]
        return factor * VoigtMoment(moved, x, sigma, gamma)

    def range(self, *arguments: Interval) -> Interval:
        return REAL


class Voigt(Special):
    """The real part of M_0, which is quicker to compute alone."""

    plain = staticmethod(voigt)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return VoigtMoment(0, *self.args).fdiff(argindex + 1)

    def range(self, *arguments: Interval) -> Interval:
        return POSITIVE if arguments[2].low.at >= 0 else REAL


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
        s = expr.args[0]
        log_q = at.log(expr.args[1]) if expr.args[1:] else sp.S.Zero
        return sp.exp(LogZeta(0, at.log(at.apply(s - 1)), log_q) - s * log_q)
    if isinstance(expr, gammainc | gammaincc):
        a, x = expr.args
        return sp.exp(LogGammaTail(0, -1 if isinstance(expr, gammainc) else 1, a, at.log(x)))
    if isinstance(expr, erfcx):
        return sp.sqrt(2 / sp.pi) * sp.exp(-LogMills(-sp.sqrt(2) * expr.args[0]))
    return None


def by_moments(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Give a Voigt profile the derivatives that are integrals of their own, and so do not cancel.

    >>> by_moments(voigt(z, a, k), at).diff(a)
    -a*VoigtMoment(4, z, a, k)
    """
    if not isinstance(expr, voigt):
        return None
    log_unit = log_size(sp.Add(*expr.args), at)  # the profile is a density, so any unit may be taken out
    return sp.exp(-log_unit) * Voigt(*(scaled(argument, -log_unit, at) for argument in expr.args))


def cancel_squares(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Where the logarithm of erfcx grows as a square, let that cancel a Gaussian factor on paper.

    >>> cancel_squares(-(z**2) / 2 - LogMills(z - k), at).args[0]
    (k**2/2 - k*z + LogPhi(-k + z) + log(2*pi)/2, k - z < 0)
    """
    for term in expr.args if expr.is_Add else ():
        c, log_mills = term.as_coeff_Mul()
        if isinstance(log_mills, LogMills):
            (z,) = log_mills.args
            square = sp.expand(c * z**2 / 2)
            if set(sp.Add.make_args(square)) & set(sp.Add.make_args(rest := sp.expand(expr - term))):
                above = rest - square - c * (LogPhi(z) + sp.log(2 * sp.pi) / 2)
                return sp.Piecewise((above, z > 0), (expr - term + c * LowerLogMills(z), True))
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
