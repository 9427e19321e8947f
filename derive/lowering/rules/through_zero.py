"""Forms such as (1 + k z)^(c/k), written so that they and their derivatives pass through k = 0.

All of them are functions of log(1 + k z)/k, which is z at k = 0.
"""

from typing import Any

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context
from derive.lowering.incomplete import LogTail, TailResults
from derive.symbolic.calculus import derivative
from derive.symbolic.intervals import REAL, Interval, Signs
from derive.symbolic.objective import collect_terms

_K = sp.Symbol("<k>", real=True)


class LogOfQuotientResults(TailResults):
    """Of log(log(1 + k exp(t))/k), in k and t."""


class LogOfQuotient(LogTail):
    results = LogOfQuotientResults
    variables = 2

    def range(self, *arguments: Interval) -> Interval:
        return REAL


def _quotient(z: sp.Expr, k: sp.Expr) -> Any:
    exponentials, others = sp.sift(sp.Mul.make_args(z), lambda f: isinstance(f, sp.exp), binary=True)
    if not exponentials:
        return fn.Log1pOver(z, k, 0)
    return fn.Log1pOverExp(sp.Mul(*others), sp.Add(*(factor.args[0] for factor in exponentials)), k, 0)


def _divides(expr: sp.Basic) -> bool:
    return any(power.base == _K and power.exp.is_negative for power in expr.atoms(sp.Pow))


class _Pole:
    """Rewrites one expression in which _K is a divisor."""

    def __init__(self, signs: Signs) -> None:
        self.signs = signs
        self.quotients: dict[sp.Expr, sp.Symbol] = {}  # each stands as a symbol, to be multiplied out

    def log(self, base: sp.Expr) -> sp.Expr | None:
        """Return log(a + k b) as log(a) + k log(1 + k b/a)/k."""
        start = base.xreplace({_K: sp.S.Zero})
        slope = derivative(base, _K)
        if slope.has(_K) or not self.signs.positive(start):
            return None
        if slope == 0:
            return sp.expand_log(sp.log(start))
        quotient = _quotient(sp.factor_terms(slope / start), _K)
        symbol = self.quotients.setdefault(quotient, sp.Symbol(f"<q{len(self.quotients)}>", real=True))
        return sp.expand_log(sp.log(start)) + _K * symbol

    def cancelled(self, expr: sp.Expr) -> sp.Expr:
        terms = collect_terms(expr, self.quotients.values()) if self.quotients else {sp.S.One: expr}
        return sp.Add(*(sp.expand_mul(coefficient) * part for part, coefficient in terms.items()))

    def rewrite(self, expr: Any) -> Any:
        if not expr.args or not _divides(expr):
            return expr
        expr = expr.func(*map(self.rewrite, expr.args))
        if expr.is_Pow and _divides(expr.exp) and (log := self.log(expr.base)) is not None:
            return sp.exp(self.cancelled(expr.exp * log))
        if not expr.is_Mul:
            return expr
        exponentials, others = sp.sift(
            expr.args, lambda f: isinstance(f, sp.exp) and _divides(f), binary=True
        )
        rest = sp.Mul(*others)
        logs = {log: self.log(log.args[0]) for log in sp.ordered(rest.atoms(sp.log)) if _divides(rest)}
        if found := {log: value for log, value in logs.items() if value is not None}:
            rest = self.cancelled(rest.xreplace(found))
        return rest * sp.exp(self.cancelled(sp.Add(*(factor.args[0] for factor in exponentials))))


def through_zero(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Cancel each divisor that may be 0 against the logarithms that vanish with it.

    >>> through_zero((1 + a * z) ** (-1 / a - 1), at.signs)
    exp((-a - 1)*Log1pOver(z, a, 0))
    """
    for divisor in sp.ordered({p.base for p in expr.atoms(sp.Pow) if p.exp == -1}):
        if len(divisor.free_symbols) != 1 or signs.positive(divisor) or signs.positive(-divisor):
            continue
        (shape,) = divisor.free_symbols
        slope = derivative(divisor, shape)
        pole = _Pole(signs)
        if not slope.is_number or slope == 0:
            continue
        found = pole.rewrite(expr.xreplace({shape: (_K - divisor.xreplace({shape: sp.S.Zero})) / slope}))
        if pole.quotients:
            expr = found.xreplace({symbol: q for q, symbol in pole.quotients.items()}).xreplace({_K: divisor})
    return expr


def log_of_lower_tail(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Return log(1 - exp(-q)) from the logarithm of a quotient q, which may itself underflow."""
    if not isinstance(-x, fn.Expm1):
        return None
    factor, quotient = (-(-x).args[0]).as_independent(fn.Log1pOverExp, as_Add=False)
    if not isinstance(quotient, fn.Log1pOverExp) or not at.signs.nonnegative(quotient.args[0]):
        return None
    c, t, k, _ = quotient.args
    return fn.LogGompertz(at.log(factor) + LogOfQuotient(0, k, at.log(c) + t))
