"""e(x) - e(a) without the subtraction, so that it keeps its digits however near x is to a."""

import sympy as sp

from derive.lowering import functions as fn
from derive.spec.functions import Abs
from derive.symbolic.equations import limit_at

_HIGHEST_FACTORED_POWER = 8  # a^k - b^k is (a - b) times k terms, which is too long past this


class _NoLimit(Exception):
    pass


class Differences:
    """Rewrites expressions around one point. `step` stands for x - point, and is None at an infinity."""

    def __init__(self, x: sp.Symbol, point: sp.Expr, step: sp.Expr | None) -> None:
        self.x = x
        self.point = point
        self.step = step

    def start(self, expr: sp.Expr) -> sp.Expr:
        return limit_at(expr, self.x, self.point)

    def steady(self, expr: sp.Expr) -> sp.Expr:
        """Rewrite each sum or logarithm that vanishes at the point, and so cancels near it.

        >>> x = sp.Symbol("x", positive=True)
        >>> Differences(x, sp.S.Zero, x).steady(3 - sp.sqrt(9 - 8 * x))
        8*x/(sqrt(9 - 8*x) + 3)
        """
        if not expr.has(self.x) or not expr.args:
            return expr
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self.steady(value), condition) for value, condition in expr.args))
        if expr.is_Mul and len(expr.args) == 2:
            # SymPy multiplies out 3*(x - 2) at the first chance, so it is done here.
            expr = sp.Mul(*expr.args)
        if (expr.is_Add or isinstance(expr, sp.log)) and self.start(expr) == 0:
            try:
                return expr if self._is_exact(expr) else self.change(expr)
            except _NoLimit:
                pass
        return expr.func(*map(self.steady, expr.args))

    def _is_exact(self, expr: sp.Expr) -> bool:
        return expr in (self.x - self.point, self.point - self.x, sp.log(self.x))

    def change(self, expr: sp.Expr) -> sp.Expr:
        """Return expr(x) - expr(point)."""
        if not expr.has(self.x):
            return sp.S.Zero
        if expr.is_Add:
            return sp.Add(*map(self.change, expr.args))
        start = self.start(expr)
        if start in (sp.nan, sp.oo, -sp.oo):
            raise _NoLimit
        if expr == self.x:
            return self.step
        if start == 0 and not isinstance(expr, sp.log):
            return self.steady(expr)
        if expr.is_Mul:
            first = next(factor for factor in expr.args if factor.has(self.x))
            rest = sp.Mul(*(factor for factor in expr.args if factor != first))
            return self.change(first) * self.steady(rest) + self.start(first) * self.change(rest)
        if isinstance(expr, sp.log):
            return self._log_change(expr.args[0])
        if expr.is_Pow and not expr.exp.has(self.x):
            return self._power_change(expr, start)
        if expr.is_Pow or isinstance(expr, sp.exp):
            base, exponent = expr.as_base_exp()
            return start * fn.Expm1(self.change(exponent * sp.log(base)))
        return self._function_change(expr, start)

    def _log_change(self, inner: sp.Expr) -> sp.Expr:
        if not inner.has(self.x):
            return sp.S.Zero
        old = self.start(inner)
        if inner.is_Mul and all(self.start(factor).is_zero is not True for factor in inner.args):
            return sp.Add(*map(self._log_change, inner.args))
        if inner.is_Pow and not inner.exp.has(self.x):
            return inner.exp * self._log_change(inner.base)
        if inner == self.x and old == 1:
            return sp.log(inner)
        change = self.change(inner)
        plain = (change / old).is_nonnegative or inner == old + change
        return fn.Log1p(change / old) if plain else fn.LogRatio(self.steady(inner), old, change)

    def _power_change(self, power: sp.Expr, start: sp.Expr) -> sp.Expr:
        base, k = power.args
        old = self.start(power.base)
        if k.is_Integer and k < 0:
            return -self.change(base**-k) * power * start
        if k.is_Integer and k <= _HIGHEST_FACTORED_POWER:
            return self.change(base) * sp.Add(*(base**i * old ** (k - 1 - i) for i in range(k)))
        if k == sp.S.Half:
            return self.change(base) / (power + start)
        return start * fn.Expm1(k * self._log_change(base))

    def _function_change(self, call: sp.Expr, start: sp.Expr) -> sp.Expr:
        a = call.args[0]
        if isinstance(call, sp.atan) and self.start(a).is_infinite:
            side = sp.sign(self.start(a))
            return -side * fn.AtanTail(-side * a)
        if isinstance(call, sp.sin | sp.cos | sp.sinh | sp.cosh):
            half = self.change(a) / 2
            t = sp.Dummy()
            sine = sp.sin(half) if isinstance(call, sp.sin | sp.cos) else sp.sinh(half)
            return 2 * sine * call.func(t).fdiff().xreplace({t: self.start(a) + half})
        if isinstance(call, sp.asinh):
            b = self.start(a)
            close = sp.asinh(self.change(a) * (a + b) / (a * sp.sqrt(b**2 + 1) + b * sp.sqrt(a**2 + 1)))
            return sp.Piecewise((close, Abs(a - b) < Abs(b) / 2), (call - start, True))
        return call - start
