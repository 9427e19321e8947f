"""Functions that stand for a whole unstable pattern, each with a derivative that is stable too.

`plain` is the pattern itself, and `bounds` the range that `Signs` may assume. What emitted code calls each
one is in derive/emit/code/numpy_names.py.
"""

import math
from typing import Any, ClassVar

import sympy as sp

from derive.spec.functions import Phi, RealFunction, normal_density
from derive.symbolic.distribution.functions import BetaI, Probit
from derive.symbolic.intervals import NONNEGATIVE, POSITIVE, REAL, UNIT, Interval

NEGATIVE = Interval.between(-math.inf, 0)
_SERIES_TERMS = 30  # at an argument of 1/4, the rest is lost in a double's rounding


class Special(RealFunction):
    bounds: ClassVar[Interval] = REAL

    @staticmethod
    def plain(*args: Any) -> sp.Expr | None:
        return None

    def range(self, *arguments: Interval) -> Interval:
        return self.bounds

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        plain = self.plain(*self.args)
        return None if plain is None else plain._eval_evalf(precision)


def _special(name: str, plain: Any, *slopes: Any, bounds: Interval = REAL) -> Any:
    """Define a function by its plain form and its derivative in each argument."""
    members = {
        "bounds": bounds,
        "plain": staticmethod(plain),
        "fdiff": lambda self, argindex=1: sp.S(slopes[argindex - 1](*self.args)),
        "__module__": __name__,
    }
    return sp.FunctionClass(name, (Special,), members)


exp, log = sp.exp, sp.log

# y - eta, kept whole so that nothing multiplies it out.
Error: Any = _special("Error", lambda y, eta: y - eta, lambda y, eta: 1, lambda y, eta: -1)
# A parameter with a log link. Unlike exp(eta) it is taken to be of moderate size.
Natural: Any = _special("Natural", exp, lambda t: Natural(t), bounds=POSITIVE)

# A logarithm that the rules have finished with, and would otherwise take up again.
PlainLog: Any = _special("PlainLog", log, lambda z: 1 / z)
Softplus: Any = _special("Softplus", lambda z: log(1 + exp(z)), lambda z: Expit(z), bounds=POSITIVE)
Expit: Any = _special("Expit", lambda z: 1 / (1 + exp(-z)), lambda z: Expit(z) * Expit(-z), bounds=UNIT)
LogAddExp: Any = _special(
    "LogAddExp",
    lambda a, b: log(exp(a) + exp(b)),
    lambda a, b: Expit(a - b),
    lambda a, b: Expit(b - a),
)
LogSoftplus: Any = _special(
    "LogSoftplus",
    lambda z: log(log(1 + exp(z))),
    lambda z: exp(-Softplus(-z) - LogSoftplus(z)),
)

Tanh: Any = _special("Tanh", sp.tanh, lambda z: Sech(z) ** 2, bounds=Interval.between(-1, 1))
Sech: Any = _special("Sech", lambda z: 1 / sp.cosh(z), lambda z: -Sech(z) * Tanh(z), bounds=POSITIVE)
LogCosh: Any = _special("LogCosh", lambda z: log(sp.cosh(z)), Tanh, bounds=NONNEGATIVE)
AtanTail: Any = _special(
    "AtanTail", lambda z: sp.pi / 2 + sp.atan(z), lambda z: 1 / (1 + z**2), bounds=POSITIVE
)
LogAtanExp: Any = _special("LogAtanExp", lambda z: log(sp.atan(exp(z))), lambda z: AtanExpSlope(z))
AtanExpSlope: Any = _special(
    "AtanExpSlope",
    lambda z: Sech(z) / (2 * sp.atan(exp(z))),
    lambda z: -AtanExpSlope(z) * (Tanh(z) + AtanExpSlope(z)),
    bounds=UNIT,
)

LogPhi: Any = _special("LogPhi", lambda z: log(Phi(z)), lambda z: Mills(z), bounds=NEGATIVE)
Mills: Any = _special(
    "Mills", lambda z: normal_density(z) / Phi(z), lambda z: -Mills(z) * MillsGap(z), bounds=POSITIVE
)
LogMills: Any = _special("LogMills", lambda z: log(Mills(z)), lambda z: -MillsGap(z))
# The same where the rules have finished with it, and would otherwise take it up again.
LowerLogMills: Any = _special("LowerLogMills", LogMills.plain, lambda z: -MillsGap(z))
MillsGap: Any = _special("MillsGap", lambda z: z + Mills(z), lambda z: MillsGapSlope(z), bounds=POSITIVE)
MillsGapSlope: Any = _special(
    "MillsGapSlope",
    lambda z: 1 - Mills(z) * MillsGap(z),
    lambda z: Mills(z) * (MillsGap(z) ** 2 - MillsGapSlope(z)),
    bounds=UNIT,
)

Log1mExp: Any = _special("Log1mExp", lambda z: log(1 - exp(-z)), lambda z: 1 / Expm1(z), bounds=NEGATIVE)
# The same with a slope that is kept whole, for a tail probability, whose z comes very close to 0.
LogTailMass: Any = _special("LogTailMass", Log1mExp.plain, lambda z: TailOdds(z), bounds=NEGATIVE)
TailOdds: Any = _special(
    "TailOdds", lambda z: 1 / (exp(z) - 1), lambda z: -TailOdds(z) * (1 + TailOdds(z)), bounds=POSITIVE
)
# Log1mExp at z = exp(t), which would underflow.
LogGompertz: Any = _special(
    "LogGompertz",
    lambda t: log(1 - exp(-exp(t))),
    lambda t: GompertzSlope(t),
    bounds=NEGATIVE,
)
GompertzSlope: Any = _special(
    "GompertzSlope",
    lambda t: exp(t) / (exp(exp(t)) - 1),
    lambda t: GompertzCurvature(t),
    bounds=UNIT,
)
GompertzCurvature: Any = _special(
    "GompertzCurvature",
    lambda t: GompertzSlope(t) * (1 - exp(t) - GompertzSlope(t)),
    bounds=NEGATIVE,
)

Expm1MinusX: Any = _special("Expm1MinusX", lambda z: exp(z) - 1 - z, lambda z: Expm1(z), bounds=NONNEGATIVE)
XMinusLog1p: Any = _special(
    "XMinusLog1p", lambda z: z - log(1 + z), lambda z: z / (1 + z), bounds=NONNEGATIVE
)
Pow1pm1: Any = _special(
    "Pow1pm1",
    lambda z, k: (1 + z) ** k - 1,
    lambda z, k: k * (1 + z) ** (k - 1),
    lambda z, k: (1 + z) ** k * Log1p(z),
)
XLogY: Any = _special("XLogY", lambda x, y: x * log(y), lambda x, y: log(y), lambda x, y: x / y)

# (exp(z) - 1)/z, and its n-th derivative.
Exprel: Any = _special("Exprel", lambda z: (exp(z) - 1) / z, lambda z: ExprelSlope(z, 1), bounds=POSITIVE)
ExprelSlope: Any = _special(
    "ExprelSlope",
    lambda z, n: sp.hyper([n + 1], [n + 2], z) / (n + 1),
    lambda z, n: ExprelSlope(z, n + 1),
    bounds=POSITIVE,
)


def _log_exprel_slope(z: sp.Expr) -> sp.Expr:
    """The slopes at z and -z add up to 1, and on the negative side nothing overflows."""
    below = -Side(z) * z
    return (1 + Side(z)) / 2 - Side(z) * ExprelSlope(below, 1) / Exprel(below)


LogExprel: Any = _special("LogExprel", lambda z: log(Exprel(z)), _log_exprel_slope)

# The n-th derivative in k of log(1 + k z)/k, which passes smoothly through k = 0.
Log1pOver: Any = _special(
    "Log1pOver",
    lambda z, k, n: log(1 + k * z) / k if n == 0 else None,
    lambda z, k, n: sp.factorial(n) * (-z) ** n / (1 + k * z) ** (n + 1),
    lambda z, k, n: Log1pOver(z, k, n + 1),
)
# The same at z = c exp(t), which may overflow, and its derivative in t.
Log1pOverExp: Any = _special(
    "Log1pOverExp",
    lambda c, t, k, n: Log1pOver.plain(c * exp(t), k, n),
    lambda c, t, k, n: sp.factorial(n) * (-Saturation(c, t, k)) ** n / (exp(-t) + k * c),
    lambda c, t, k, n: -sp.factorial(n) * (-Saturation(c, t, k)) ** (n + 1),
    lambda c, t, k, n: Log1pOverExp(c, t, k, n + 1),
)
Saturation: Any = _special(
    "Saturation",
    lambda c, t, k: c / (exp(-t) + k * c),
    lambda c, t, k: 1 / ((exp(-t) + k * c) * (1 + k * c * exp(t))),
    lambda c, t, k: Saturation(c, t, k) * (1 - k * Saturation(c, t, k)),
    lambda c, t, k: -(Saturation(c, t, k) ** 2),
)

LogGamma: Any = _special("LogGamma", lambda a: log(abs(sp.gamma(a))), lambda a: Digamma(a))
Digamma: Any = _special("Digamma", sp.digamma, lambda a: Trigamma(a))
Trigamma: Any = _special("Trigamma", sp.trigamma, lambda a: sp.polygamma(2, a), bounds=POSITIVE)
# a * trigamma(a), which stays near 1 where trigamma(a) times a^2 would overflow.
ScaledTrigamma: Any = _special("ScaledTrigamma", lambda a: a * sp.trigamma(a), bounds=POSITIVE)
# loggamma(a + k) - loggamma(a), and its derivatives in a.
LogRising: Any = _special(
    "LogRising",
    lambda a, k: sp.loggamma(a + k) - sp.loggamma(a),
    lambda a, k: DigammaRise(a, k),
    lambda a, k: Digamma(a + k),
)
DigammaRise: Any = _special(
    "DigammaRise",
    lambda a, k: sp.digamma(a + k) - sp.digamma(a),
    lambda a, k: TrigammaRise(a, k),
    lambda a, k: Trigamma(a + k),
)
TrigammaRise: Any = _special("TrigammaRise", lambda a, k: sp.trigamma(a + k) - sp.trigamma(a))
ScaledTrigammaRise: Any = _special("ScaledTrigammaRise", lambda a, k: a**2 * TrigammaRise(a, k))

# Transforms alone use these two, and never differentiate them.
# (exp(k t) - 1)/k, for a k that is the same in every row.
Expm1Over: Any = _special("Expm1Over", lambda k, t: (exp(k * t) - 1) / k)
# 1 - I(p, q, x), which keeps the digits of a small x.
BetaAbove: Any = _special("BetaAbove", lambda p, q, x: BetaI(q, p, 1 - x))

# log(new / old), given also new - old.
LogRatio: Any = _special(
    "LogRatio",
    lambda new, old, change: log(new / old),
    lambda new, old, change: 1 / new,
    lambda new, old, change: -1 / old,
    lambda new, old, change: 0,
)
# The normal score of a probability, from its logarithm.
NormalScore: Any = _special("NormalScore", lambda t: Probit(exp(t)), lambda t: 1 / Mills(NormalScore(t)))
# c exp(z), which is finite for a small c even where exp(z) is not. It is put in after differentiation.
TimesExp: Any = _special("TimesExp", lambda c, z: c * exp(z))
TimesExpm1: Any = _special("TimesExpm1", lambda c, z: c * (exp(z) - 1))


class _Series(Special):
    """A power series in its first argument, which is near 0. The last is the order of a derivative."""

    @staticmethod
    def divisor(j: int, *shape: sp.Integer) -> sp.Expr:
        """Return the reciprocal of the coefficient of z^j."""
        raise NotImplementedError

    @classmethod
    def plain(cls, *args: Any) -> sp.Expr:
        z, *shape, order = args
        powers = range(order, order + (1 if z.is_zero else _SERIES_TERMS))
        return sp.Add(*(math.perm(j, order) * z ** (j - order) / cls.divisor(j, *shape) for j in powers))

    @classmethod
    def eval(cls, z: sp.Expr, *others: sp.Integer) -> sp.Expr | None:
        return cls.plain(sp.S.Zero, *others) if z.is_zero else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self.func(*self.args[:-1], self.args[-1] + 1)


class ExpSeries(_Series):
    """ExpSeries(z, n, step, 0) is the sum of z^j / (n + step j)!: a remainder of exp, sin or cos."""

    divisor = staticmethod(lambda j, n, step: sp.factorial(n + step * j))


class LogSeries(_Series):
    """LogSeries(z, n, 0) is the sum of z^j / (n + j): a remainder of -log(1 - z)."""

    divisor = staticmethod(lambda j, n: n + j)


class _KeepsSign(Special):
    """An increasing function through the origin."""

    def range(self, *arguments: Interval) -> Interval:
        low, high = arguments[0]
        return Interval(
            low._replace(at=0.0) if low.at >= 0 else self.bounds.low,
            high._replace(at=0.0) if high.at <= 0 else self.bounds.high,
        )


class Log1p(_KeepsSign):
    plain = staticmethod(lambda z: log(1 + z))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / (1 + self.args[0])


class Expm1(_KeepsSign):
    bounds = Interval.between(-1, math.inf)
    plain = staticmethod(lambda z: exp(z) - 1)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return exp(self.args[0])


class Side(Special):
    """-1 below zero, and otherwise 1."""

    bounds = Interval.between(-1, 1, closed=True)
    plain = staticmethod(lambda z: sp.Piecewise((-1, z < 0), (1, True)))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.Zero

    def _eval_power(self, exponent: sp.Expr) -> sp.Expr | None:
        return (self if exponent % 2 else sp.S.One) if exponent.is_Integer else None


class Label(Side):
    """2y - 1, for a y that is 0 or 1."""

    plain = staticmethod(lambda z: 2 * z - 1)
