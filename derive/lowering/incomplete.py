"""Gamma, beta and Student-t CDFs in a form that has derivatives in the shapes, as censored rows need."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import ClassVar

import sympy as sp

from derive.lowering.functions import NEGATIVE, Special
from derive.symbolic.distribution.functions import BetaI, GammaP, GammaQ, StudentT
from derive.symbolic.intervals import REAL, Interval


class Entry(Special):
    """Entry(k, results) is results[k]."""


class TailResults(Special):
    """All that one call returns: a log tail and its derivatives."""


class GammaResults(TailResults):
    """Of the incomplete gamma function."""


class BetaResults(TailResults):
    """Of the incomplete beta function."""


class LogTail(Special):
    """The k-th result of a runtime function that has derivatives, with k as the first argument."""

    results: ClassVar[type[Special]]
    variables: ClassVar[int]  # how many of the last arguments it has derivatives in

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        orders = [c for n in range(3) for c in combinations_with_replacement(range(self.variables), n)]
        variable = argindex - 1 - (len(self.args) - self.variables)
        return self.func(orders.index(tuple(sorted((*orders[self.args[0]], variable)))), *self.args[1:])

    def range(self, *arguments: Interval) -> Interval:
        return NEGATIVE if self.args[0] == 0 else REAL


class LogGammaTail(LogTail):
    results = GammaResults
    variables = 2


class LogBetaTail(LogTail):
    results = BetaResults
    variables = 3


def with_log_tails(expr: sp.Expr) -> sp.Expr:
    """Write each of these CDFs as the exponential of its logarithm."""
    logs: dict[type, Callable[..., sp.Expr]] = {
        GammaP: lambda a, x: LogGammaTail(0, -1, a, sp.log(x)),
        GammaQ: lambda a, x: LogGammaTail(0, 1, a, sp.log(x)),
        BetaI: lambda p, q, x: LogBetaTail(0, p, q, sp.log(x) - sp.log(1 - x)),
        StudentT: lambda nu, t: LogBetaTail(0, nu / 2, nu / 2, 2 * sp.asinh(t / sp.sqrt(nu))),
    }
    if isinstance(expr, sp.erf) and expr.args[0].is_positive:  # whose argument may underflow
        expr = GammaP(sp.S.Half, expr.args[0] ** 2)
    return expr.replace(lambda part: part.func in logs, lambda part: sp.exp(logs[part.func](*part.args)))


def sharing_results(expr: sp.Expr) -> sp.Expr:
    """Have all the derivatives of one tail read a single call."""
    return expr.replace(
        lambda part: isinstance(part, LogTail),
        lambda part: Entry(part.args[0], part.results(*part.args[1:])),
    )
