"""Small, deterministic stand-ins for SymPy's solve, limit and subs, which may take any amount of time."""

from collections.abc import Iterable, Mapping

import sympy as sp

from derive.spec.types import Parameter
from derive.symbolic.distribution.functions import INVERSES

DIGITS = 60
Trial = Mapping[sp.Symbol, sp.Expr]

_TRIAL_VALUES = {
    "real": ("0.37", "-0.61", "1.7"),
    "positive": ("1.3", "0.45", "3.7"),
    "unit": ("0.31", "0.57", "0.13"),
}
_UNDO = {
    sp.exp: sp.log,
    sp.log: sp.exp,
    sp.sinh: sp.asinh,
    sp.asinh: sp.sinh,
    sp.tanh: sp.atanh,
    sp.atanh: sp.tanh,
    sp.atan: sp.tan,
    sp.asin: sp.sin,
    sp.erf: sp.erfinv,
    **INVERSES,
}


def trial_values(parameters: Iterable[Parameter], settings_too: bool = False) -> list[Trial]:
    """Return a few unremarkable values for the parameters. The first has each setting at its default."""
    trials: list[dict[sp.Symbol, sp.Expr]] = [{}, {}, {}]
    for place, parameter in enumerate(parameters):
        for turn, trial in enumerate(trials):
            if parameter.value is None:
                value = sp.Rational(_TRIAL_VALUES[parameter.domain][(turn + place) % 3 if turn else 0])
                trial[parameter.symbol] = value * (1 + sp.Rational(place, 31))
            else:
                nudge = sp.Rational(turn * settings_too, 1000 + 97 * place)
                trial[parameter.symbol] = parameter.value * (1 - nudge) if parameter.value else nudge
    return [trial for turn, trial in enumerate(trials) if trial not in trials[:turn]]


def number_at(expr: sp.Expr, values: Trial) -> sp.Expr:
    """Return an expression's value to many digits, or NaN if it is not real."""
    try:
        value = sp.S(expr.xreplace({symbol: v.evalf(DIGITS) for symbol, v in values.items()})).evalf(DIGITS)
    except (TypeError, ValueError, ArithmeticError):  # a complex number in a comparison, or a pole
        return sp.nan
    return value if value.is_Number else sp.nan


def agree(a: sp.Expr, b: sp.Expr, digits: int = 20) -> bool:
    """Whether two numbers are finite and share some digits."""
    return bool(a.is_finite and b.is_finite and abs(a - b) <= abs(b) / 10**digits)


def value_at(expr: sp.Expr, x: sp.Symbol, point: sp.Expr) -> sp.Expr:
    """Return the limit where substitution gives it, and NaN where it does not. A base of 0 is taken as +0."""
    if not expr.has(x):
        return expr
    if expr == x:
        return point
    if isinstance(expr, sp.Piecewise):
        return expr.xreplace({x: point}) if point.is_finite else sp.nan
    args = [value_at(argument, x, point) for argument in expr.args]
    if sp.nan in args:
        return sp.nan
    if args[0] == 0 and isinstance(expr, sp.log):
        return -sp.oo
    if args[0] == 0 and expr.is_Pow and args[1].is_negative:
        return sp.oo
    value = expr.func(*args)
    if value.is_Add and sp.count_ops(value) < 30 and sp.expand_mul(value) == 0:
        return sp.S.Zero
    unsettled = value.has(sp.oo, -sp.oo, sp.zoo, sp.AccumBounds) or any(
        p.base == 0 for p in value.atoms(sp.Pow)
    )
    return sp.nan if unsettled and value not in (sp.oo, -sp.oo) else value


def _quadratic_roots(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> list[sp.Expr]:
    if not expr.is_polynomial(x) or degree_bound(expr, x) > 2:
        return []
    a, b, c = ([sp.S.Zero] * 2 + sp.Poly(expr, x).all_coeffs())[-3:]
    if a == 0:
        return [(value - c) / b] if b != 0 else []
    root = sp.sqrt(sp.factor_terms(sp.expand_mul(b**2 - 4 * a * (c - value))))
    return [sp.factor_terms((-b + side * root) / (2 * a)) for side in (1, -1)]


def degree_bound(polynomial: sp.Expr, x: sp.Symbol) -> int:
    """Return at least the degree, without multiplying anything out."""
    if not polynomial.has(x) or polynomial == x:
        return int(polynomial == x)
    if polynomial.is_Pow:
        return int(polynomial.exp) * degree_bound(polynomial.base, x)
    degrees = [degree_bound(argument, x) for argument in polynomial.args]
    return max(degrees) if polynomial.is_Add else sum(degrees)


def isolate(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> list[sp.Expr]:
    """Return candidates for x in expr = value, by undoing one operation after another. Test each one.

    >>> x, u = sp.symbols("x u", positive=True)
    >>> isolate(1 - sp.exp(-2 * x), x, u)
    [-log(1 - u)/2]
    """
    if expr == x:
        return [value]
    moving = [argument for argument in expr.args if argument.has(x)]
    if len(moving) != 1:
        return _quadratic_roots(expr, x, value) if moving else []
    (inner,) = moving
    values = []
    if expr.is_Add:
        values = [value - (expr - inner)]
    elif expr.is_Mul:
        values = [value / expr.func(*(factor for factor in expr.args if factor != inner))]
    elif expr.is_Pow and inner == expr.exp:
        values = [sp.log(value) / sp.log(expr.base)]
    elif expr.is_Pow and (expr.exp.is_integer or not value.is_negative):
        root = sp.S.Zero if value == 0 else value ** (1 / expr.exp)
        values = [root, -root] if expr.exp.is_even or (expr.exp.is_odd and expr.exp != -1) else [root]
        values += [-((-value) ** (1 / expr.exp))] if expr.exp.is_odd and expr.exp != -1 else []
    elif isinstance(expr, sp.Abs):
        values = [value, -value]
    elif expr.func in _UNDO and inner == expr.args[-1]:
        values = [_UNDO[expr.func](*expr.args[:-1], value)]
    usable = (v for v in dict.fromkeys(values) if not v.has(sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo))
    return [solution for v in usable for solution in isolate(inner, x, v)]


def points_within(low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
    """Return rising points between two numbers, from deep in one tail to deep in the other."""
    steps = [sp.Float(step, DIGITS) for step in ("1e-6", "0.11", "0.83", "2.9", "23")]
    if low.is_finite and high.is_finite:
        return [low + (high - low) * step / (1 + step) for step in (*steps[:-1], 1 / steps[0])]
    if low.is_finite or high.is_finite:
        return [low + step for step in steps] if low.is_finite else [high - step for step in steps[::-1]]
    return [-steps[4], -steps[2], steps[1], steps[3], steps[4]]
