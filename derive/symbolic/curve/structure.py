"""The coefficients in which a curve is linear, and those that move its corners."""

from collections.abc import Sequence

import sympy as sp

from derive.errors import SpecError
from derive.spec.types import CurveSpec, ParameterSpec
from derive.symbolic.breakpoints import find_breakpoints, has_breakpoints, roots_of_every_branch
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import Unsolved
from derive.symbolic.probes import Trial, trial_values, value_at

_STEP = sp.Rational(1, 10**30)  # to either side of a corner
_LEAST_JUMP = 1e-6  # a fractional power of that step, down to a fifth, stays below this


def linear_coefficients(expr: sp.Expr, coefficients: Sequence[ParameterSpec]) -> tuple[ParameterSpec, ...]:
    """Return coefficients in which an expression is jointly linear. Of two in a product, the outer one.

    >>> a, b, k, x = sp.symbols("a b k x", real=True)
    >>> [p.name for p in linear_coefficients(a * (b + sp.exp(-k * x)), list(map(ParameterSpec, "bka")))]
    ['a']
    """
    slopes = {p: derivative(expr, p.symbol) for p in coefficients}
    alone = [p for p in coefficients if not slopes[p].has(p.symbol) and not has_breakpoints(expr, p.symbol)]
    chosen: list[ParameterSpec] = []
    for parameter in sorted(alone, key=lambda p: sp.count_ops(expr.xreplace({p.symbol: sp.S.Zero}))):
        if not any(slopes[parameter].has(other.symbol) for other in chosen):
            chosen.append(parameter)
    return tuple(parameter for parameter in coefficients if parameter in chosen)


def corner_coefficients(curve: CurveSpec) -> tuple[ParameterSpec, ...]:
    """Return the coefficients that decide which case of the curve a row falls in."""
    return tuple(p for p in curve.estimated if has_breakpoints(curve.formula.expr, p.symbol))


def is_logarithm(curve: CurveSpec) -> bool:
    """Tell whether the curve, or a term of it, is a logarithm times a factor that no column enters."""
    columns = [column.symbol for column in curve.columns]
    terms = sp.Add.make_args(sp.expand_mul(curve.formula.expr, deep=False))
    factors = [term.as_independent(*columns, as_Add=False) for term in terms]
    return any(
        isinstance(varying, sp.log) or (varying == 1 and constant.has(sp.log))
        for constant, varying in factors
    )


def refuse_moving_jump(curve: CurveSpec) -> None:
    """Derivatives do not see a jump, so a fit would leave it wherever it started."""
    expr = curve.formula.expr
    hint = "make the cases agree where they meet, or give that coefficient a `value`"
    for parameter in corner_coefficients(curve):
        try:
            corners = find_breakpoints(expr, parameter.symbol, roots_of_every_branch)
        except Unsolved:
            continue
        for point in trial_values(curve.coefficients, data=curve.columns):
            if any(_jump(expr, point, parameter.symbol, corner) > _LEAST_JUMP for corner in corners):
                problem = f"jumps at a place that moves with `{parameter.name}`, which derivatives cannot see"
                raise SpecError(problem, "curve", hint=hint)


def _jump(expr: sp.Expr, point: Trial, symbol: sp.Symbol, corner: sp.Expr) -> float:
    place = value_at(corner, point)
    if place is None:
        return 0.0
    below, above = (value_at(expr, {**point, symbol: place + side * _STEP}) for side in (-1, 1))
    return 0.0 if below is None or above is None else abs(float(above - below))
