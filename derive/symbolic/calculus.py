"""Derivatives of real formulas with cases. At a kink, abs has slope 0 and any other case its own slope."""

from functools import lru_cache

import sympy as sp

from derive.errors import SpecError
from derive.spec.formula import compared
from derive.spec.functions import Abs, RealFunction, sign
from derive.spec.limits import MAX_DERIVATIVE_NODES


class LogOrZero(RealFunction):
    """log(b), and 0 at b = 0: the factor in the derivative of b^k by k, where b^k vanishes faster."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / self.args[0]

    def _eval_evalf(self, precision: int) -> sp.Expr:
        return sp.S.Zero if self.args[0].is_zero else sp.log(self.args[0])._eval_evalf(precision)


@lru_cache(maxsize=100_000)
def size(expr: sp.Basic) -> int:
    """Return the number of nodes, with shared parts counted each time, as SymPy walks them."""
    return 1 + sum(map(size, expr.args))


class TooIntricate(SpecError):
    """Some derivatives are past the limit on their size."""


def check_size(nodes: int) -> None:
    """Refuse derivatives that would take minutes: their size grows with the square of a formula's depth."""
    if nodes > MAX_DERIVATIVE_NODES:
        raise TooIntricate(
            f"the formula is too intricate: its derivatives pass the limit of {MAX_DERIVATIVE_NODES} nodes"
        )


def as_cases(expr: sp.Max | sp.Min) -> sp.Expr:
    """Write a maximum or minimum as cases."""
    relation = sp.Ge if isinstance(expr, sp.Max) else sp.Le
    values = list(sp.ordered(expr.args))
    cases = [
        (value, compared(relation, value, expr.func(*values[i + 1 :]))) for i, value in enumerate(values[:-1])
    ]
    return sp.Piecewise(*cases, (values[-1], True))


def _product(*factors: sp.Expr) -> sp.Expr:
    """Multiply, taking sign(z)^2 as 1, sign(z)*|z| as z, sign(z)*z as |z|, and adding up exponents."""
    powers: dict[sp.Expr, sp.Expr] = {}
    others = []
    for factor in sp.Mul.make_args(sp.Mul(*factors)):
        base, exponent = factor.as_base_exp()
        if base.is_number:
            others.append(factor)
        else:
            powers[base] = powers.get(base, sp.S.Zero) + exponent
    for base in [base for base in powers if isinstance(base, sp.sign) and powers[base].is_Integer]:
        powers[base] %= 2
        if powers[base] and powers.get(Abs(base.args[0])) == 1:
            powers[base] = powers[Abs(base.args[0])] = sp.S.Zero
            others.append(base.args[0])
        elif powers[base] and powers.get(z := base.args[0]) == 1:
            powers[base] = powers[z] = sp.S.Zero
            others.append(Abs(z))
    return sp.Mul(*others, *(base**exponent for base, exponent in powers.items()))


@lru_cache(maxsize=20_000)
def derivative(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return the derivative away from jumps, with no DiracDelta, Heaviside, re or im.

    >>> x, p = sp.Symbol("x", real=True), sp.Symbol("p", positive=True)
    >>> derivative(derivative(Abs(x) ** p, x), x)
    p*(p - 1)*Abs(x)**(p - 2)
    """
    if expr == x:
        return sp.S.One
    if not expr.has_free(x) or isinstance(expr, sp.sign):
        return sp.S.Zero
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((derivative(value, x), condition) for value, condition in expr.args))
    if isinstance(expr, sp.Max | sp.Min):
        return derivative(as_cases(expr), x)
    args = expr.args
    slopes = []
    for argument in args:
        slopes.append(derivative(argument, x))
        check_size(sum(map(size, slopes)))
    if expr.is_Add:
        return sp.Add(*slopes)
    if expr.is_Mul:
        return sp.Add(*(_product(*args[:i], s, *args[i + 1 :]) for i, s in enumerate(slopes) if s != 0))
    if expr.is_Pow:
        base, exponent = args
        log = sp.log if base.is_positive else LogOrZero
        by_base = _product(exponent, base ** (exponent - 1), slopes[0]) if slopes[0] != 0 else 0
        if base.is_Mul and slopes[0] != 0 and (slopes[0] / base).is_number:  # finite where the base is 0
            by_base = _product(exponent, expr, slopes[0] / base)
        return by_base + (_product(expr, log(base), slopes[1]) if slopes[1] != 0 else sp.S.Zero)
    if isinstance(expr, sp.Abs):
        return _product(sign(args[0]), slopes[0])
    return sp.Add(*(_product(expr.fdiff(i + 1), s) for i, s in enumerate(slopes) if s != 0))
