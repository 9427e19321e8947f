"""A formula near a place where a divisor is 0, with the vanishing factors divided out on paper.

For the offset t from that place, a factor g with g(0) = 0 is t times its divided difference (g(t) - g(0))/t.
That follows rules like those of a derivative, and subtracts nothing that is nearly equal.
"""

from typing import NamedTuple

import numpy as np
import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.limits.places import OFFSET, Trials
from derive.spec.functions import Abs
from derive.symbolic.calculus import size

# The series serve while each argument has moved by less than this. Further out, the typed formula's
# curvature keeps four digits in single precision.
_REACH = sp.Rational(1, 4)
_HIGHEST_ORDER = 4  # of a zero; a difference that still vanishes is 0 for every t
_LARGEST_SIZE = 400  # in nodes; the derivatives of a larger result would take long
_BESIDE = sp.Rational(1, 10**10)
_ROUNDING = 1e-60  # a value this much smaller at the place than beside it is 0
_GAUSS_POINTS = 6  # for the mean slope of a function that has no series here: 12 digits within the reach
_CURVATURE_SIGNS = {sp.sin: -1, sp.cos: -1, sp.sinh: 1, sp.cosh: 1}  # of f'' / f
_QUOTIENTS = {sp.tan: (sp.sin, sp.cos), sp.tanh: (sp.sinh, sp.cosh)}


class NoSeries(Exception):
    """The formula is no power of the offset times a smooth function, or the rules here cannot show it."""


class Factored(NamedTuple):
    """OFFSET^order * unit, where the unit is smooth at the place, and neither 0 nor infinite."""

    order: int
    unit: sp.Expr

    @property
    def whole(self) -> sp.Expr:
        return OFFSET**self.order * self.unit


def _start(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({OFFSET: sp.S.Zero})


class Expansion:
    """Factors expressions in OFFSET. The results hold where all of `conditions` do."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.conditions: list[sp.Basic] = []

    def factored(self, expr: sp.Expr) -> Factored:
        """Return an expression with its zero or its pole taken out."""
        if not expr.has(OFFSET):
            return Factored(0, expr)
        if expr == OFFSET:
            return Factored(1, sp.S.One)
        if expr.is_Mul:
            orders, units = zip(*map(self.factored, expr.args), strict=True)
            return Factored(sum(orders), sp.Mul(*units))
        if expr.is_Pow and expr.exp.is_Integer:
            order, unit = self.factored(expr.base)
            return Factored(order * int(expr.exp), unit**expr.exp)
        if isinstance(expr, sp.Piecewise):
            return self._without_zero(Factored(0, expr))
        parts = [self.factored(argument) for argument in expr.args]
        order = min(part.order for part in parts)
        if expr.is_Add:
            terms = (OFFSET ** (part.order - order) * part.unit for part in parts)
            return self._without_zero(Factored(order, sp.Add(*terms)))
        if order < 0:
            raise NoSeries
        return self._without_zero(Factored(0, expr.func(*(part.whole for part in parts))))

    def stay_near(self, expr: sp.Expr) -> None:
        """Hold the results to where a divisor, or the argument of a logarithm, is far from 0."""
        self._limit(expr / _start(expr) - 1)

    def _limit(self, change: sp.Expr) -> None:
        self.conditions.append(sp.Lt(Abs(change), _REACH, evaluate=False))

    def _without_zero(self, found: Factored) -> Factored:
        order, unit = found
        for _ in range(_HIGHEST_ORDER + 1):
            pairs = self.trials.pairs(self.trials.values(unit), self.trials.values(unit, _BESIDE))
            if not pairs or not all(at.is_finite for at, _ in pairs) or size(unit) > _LARGEST_SIZE:
                break
            if not all(abs(at) <= _ROUNDING * abs(beside) for at, beside in pairs):
                return Factored(order, unit)
            order += 1
            unit = sp.factor_terms(self._slope(unit))
        raise NoSeries

    def _slope(self, expr: sp.Expr) -> sp.Expr:
        """Return the divided difference of a smooth expression."""
        if not expr.has(OFFSET):
            return sp.S.Zero
        if expr == OFFSET:
            return sp.S.One
        if expr.is_Add:
            return sp.Add(*map(self._slope, expr.args))
        if expr.is_Mul:
            return self._slope_of_product(*expr.as_two_terms())
        if expr.is_Pow:
            return self._slope_of_power(expr)
        if expr.func in _QUOTIENTS:
            above, below = (function(*expr.args) for function in _QUOTIENTS[expr.func])
            return self._slope_of_product(above, 1 / below)
        moving = [place for place, argument in enumerate(expr.args) if argument.has(OFFSET)]
        if len(moving) != 1 or isinstance(expr, sp.Piecewise | sp.Abs | sp.sign | sp.Max | sp.Min):
            raise NoSeries
        inner = self._slope(expr.args[moving[0]])
        return self._mean_slope(expr, moving[0], OFFSET * inner) * inner

    def _slope_of_product(self, first: sp.Expr, second: sp.Expr) -> sp.Expr:
        return self._slope(first) * second + _start(first) * self._slope(second)

    def _slope_of_power(self, power: sp.Expr) -> sp.Expr:
        base, exponent = power.args
        if exponent.is_Integer and exponent > 0:
            return self._slope_of_product(base, base ** (exponent - 1))
        if exponent.is_Integer:
            return -self._slope(base**-exponent) * power * _start(power)
        inner = self._slope(exponent * sp.log(base))
        self._limit(OFFSET * inner)
        return _start(power) * fn.ExpSeries(OFFSET * inner, 1, 1, 0) * inner

    def _mean_slope(self, call: sp.Expr, place: int, change: sp.Expr) -> sp.Expr:
        """Return a function's mean slope in one argument, as that moves by `change` from its start."""
        argument = call.args[place]
        start = _start(call.args[place])
        if isinstance(call, fn.ExpSeries | fn.LogSeries):
            if start != 0:
                raise NoSeries
            if isinstance(call, fn.LogSeries):
                return fn.LogSeries(argument, call.args[1] + 1, 0)
            return fn.ExpSeries(argument, call.args[1] + call.args[2], call.args[2], 0)
        if isinstance(call, sp.log):
            if start == 0:
                raise NoSeries
            self._limit(change / start)
            return fn.LogSeries(-change / start, 1, 0) / start
        self._limit(change)
        if isinstance(call, sp.exp):
            return sp.exp(start) * fn.ExpSeries(change, 1, 1, 0)
        if sign := _CURVATURE_SIGNS.get(call.func):
            odd, even = (fn.ExpSeries(sign * change**2, n, 2, 0) for n in (1, 2))
            return _start(call.fdiff()) * odd + sign * _start(call) * change * even
        return self._by_quadrature(call, place, change)

    def _by_quadrature(self, call: sp.Expr, place: int, change: sp.Expr) -> sp.Expr:
        x = sp.Dummy(real=True)
        start = _start(call.args[place])
        slope = call.func(*call.args[:place], x, *call.args[place + 1 :]).fdiff(place + 1)
        if slope.has(sp.Derivative, sp.meijerg) or slope.xreplace({x: start}).has(sp.zoo, sp.nan):
            raise NoSeries
        nodes, weights = (map(sp.Rational, a) for a in np.polynomial.legendre.leggauss(_GAUSS_POINTS))
        points = (start + change * (1 + node) / 2 for node in nodes)
        return sp.Add(*(w / 2 * slope.xreplace({x: at}) for at, w in zip(points, weights, strict=True)))
