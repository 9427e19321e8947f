"""What is known of an expression's sign, by interval arithmetic.

SymPy's assumptions cannot say that p lies in (0, 1), so they cannot see that 1 - p is positive.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import sympy as sp

from derive.spec.functions import Phi
from derive.spec.types import Column, ParameterSpec


class End(NamedTuple):
    """One end of an interval, and whether it may be reached."""

    at: float
    reached: bool = False


class Interval(NamedTuple):
    low: End
    high: End

    @classmethod
    def between(cls, low: float, high: float, closed: bool = False) -> "Interval":
        return cls(End(low, closed and math.isfinite(low)), End(high, closed and math.isfinite(high)))


REAL = Interval.between(-math.inf, math.inf)
POSITIVE = Interval.between(0, math.inf)
NONNEGATIVE = Interval.between(0, math.inf, closed=True)
UNIT = Interval.between(0, 1)
DOMAINS = {"real": REAL, "positive": POSITIVE, "unit": UNIT}

_INCREASING: dict[type, Callable[[float], float]] = {
    sp.exp: math.exp,
    sp.log: lambda z: math.log(z) if z > 0 else -math.inf,
    sp.tanh: math.tanh,
    sp.sinh: math.sinh,
    sp.asinh: math.asinh,
    sp.atan: math.atan,
    sp.erf: math.erf,
    Phi: lambda z: math.erfc(-z / math.sqrt(2)) / 2,
}


def _hull(ends: Iterable[End]) -> Interval:
    ends = list(ends)
    return Interval(min(ends, key=lambda end: (end.at, not end.reached)), max(ends))


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(*(End(p.at + q.at, p.reached and q.reached) for p, q in zip(a, b, strict=True)))


def _product(a: Interval, b: Interval) -> Interval:
    def times(p: End, q: End) -> End:
        if p.at == 0 or q.at == 0:
            return End(0.0, End(0, True) in (p, q))
        return End(p.at * q.at, p.reached and q.reached)

    return _hull(times(p, q) for p in a for q in b)


def _image(function: Callable[[float], float], interval: Interval) -> Interval:
    """Return the image under a monotone function."""

    def apply(end: End) -> End:
        try:
            return End(function(end.at), end.reached)
        except (OverflowError, ZeroDivisionError):
            return End(math.copysign(math.inf, end.at or 1))

    return _hull(map(apply, interval))


def _magnitude(interval: Interval) -> Interval:
    ends = [End(abs(end.at), end.reached) for end in interval]
    return _hull([*ends, End(0.0, True)] if interval.low.at < 0 < interval.high.at else ends)


def _gap_of_arguments(total: sp.Expr) -> sp.Expr | None:
    """Return a - b for a sum f(a) - f(b) with an increasing f, such as the mass of an interval."""
    if len(total.args) != 2:
        return None
    (down, lower), (up, upper) = sorted((t.as_coeff_Mul() for t in total.args), key=lambda pair: pair[0])
    if up != -down or upper.func != lower.func or upper.func not in (Phi, sp.erf, sp.atan, sp.exp):
        return None
    return sp.factor_terms(sp.expand_mul(upper.args[0] - lower.args[0]))


def _with_sign_of(interval: Interval, other: Interval) -> Interval:
    """Narrow the bounds of a value that has the same sign as another."""
    low, high = interval
    if other.low.at >= 0 > low.at:
        low = End(0.0, other.low == End(0, True))
    if other.high.at <= 0 < high.at:
        high = End(0.0, other.high == End(0, True))
    return Interval(low, high)


class Signs:
    """Bounds expressions, given the bounds of their symbols. Every answer errs towards "not known".

    A function class of ours states its range in a static method `range(*argument_intervals)`.
    """

    def __init__(self, known: Mapping[sp.Expr, Interval]) -> None:
        self.known = dict(known)
        self._found = dict(known)

    @classmethod
    def of(cls, data: Iterable[Column], parameters: Iterable[ParameterSpec]) -> "Signs":
        """Return what the supports of the data and the domains of the parameters establish."""
        signs = cls({parameter.symbol: DOMAINS[parameter.domain] for parameter in parameters})
        supports = {}
        for column in data:
            low = signs.interval(column.support.low).low
            high = signs.interval(column.support.high).high
            supports[column.symbol] = Interval.between(low.at, high.at, column.closed)
        return signs.given(supports)

    def given(self, more: Mapping[sp.Expr, Interval]) -> "Signs":
        """Return these bounds together with further ones."""
        return Signs({**self.known, **more})

    def positive(self, expr: sp.Expr) -> bool:
        low = self.interval(expr).low
        return low.at > 0 or low == End(0, False)

    def nonnegative(self, expr: sp.Expr) -> bool:
        return self.interval(expr).low.at >= 0

    def interval(self, expr: sp.Expr) -> Interval:
        """Return an interval that holds every real value of the expression."""
        if expr not in self._found:
            found = self._bound(expr)
            self._found[expr] = REAL if math.isnan(found.low.at) or math.isnan(found.high.at) else found
        return self._found[expr]

    def _bound(self, expr: sp.Expr) -> Interval:
        if expr.is_Number or expr.is_NumberSymbol:
            return Interval.between(float(expr), float(expr), closed=True)
        if isinstance(expr, sp.Piecewise):
            return _hull(end for value, _ in expr.args for end in self.interval(value))
        if expr.is_Pow:
            return self._power(*expr.args)
        parts = [self.interval(argument) for argument in expr.args]
        if expr.is_Add or expr.is_Mul:
            return self._total(expr, parts) if expr.is_Add else reduce(_product, parts)
        if expr.func in _INCREASING:
            return _image(_INCREASING[expr.func], parts[0])
        if isinstance(expr, sp.Abs):
            return _magnitude(parts[0])
        if isinstance(expr, sp.cosh):
            return _image(math.cosh, _magnitude(parts[0]))
        if isinstance(expr, sp.sin | sp.cos | sp.sign):
            return Interval.between(-1, 1, closed=True)
        if isinstance(expr, sp.Max | sp.Min):
            pick = max if isinstance(expr, sp.Max) else min
            lows, highs = zip(*parts, strict=True)
            return Interval(pick(lows, key=lambda end: (end.at, not end.reached)), pick(highs))
        if isinstance(expr, sp.gamma | sp.beta) and all(map(self.positive, expr.args)):
            return POSITIVE
        if hasattr(expr, "range"):
            return expr.range(*parts)
        return POSITIVE if expr.is_positive else NONNEGATIVE if expr.is_nonnegative else REAL

    def _total(self, total: sp.Expr, terms: list[Interval]) -> Interval:
        bounds = reduce(_sum, terms)
        gap = _gap_of_arguments(total)
        return bounds if gap is None else _with_sign_of(bounds, self.interval(gap))

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Interval:
        below = self.interval(base)
        if exponent.is_Integer and exponent.is_even:
            below = _magnitude(below)
        elif below.low.at < 0:
            if exponent.is_Integer and exponent > 0:
                return _image(lambda z: z ** int(exponent), below)
            if exponent.is_Integer and below.high.at <= 0:
                return _image(operator.neg, _image(lambda z: z ** float(exponent), _magnitude(below)))
            if exponent.is_integer:
                return REAL
            below = Interval(End(0.0, True), max(below.high, End(0.0, True)))  # real only for such a base
        if exponent.is_Rational:
            return _image(lambda z: z ** float(exponent), below)
        result = _image(math.exp, _product(self.interval(exponent), _image(_INCREASING[sp.log], below)))
        return Interval(End(0.0, True), result.high) if below.low == End(0, True) else result
