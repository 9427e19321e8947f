"""Small, deterministic stand-ins for SymPy's solve and limit, which may take any amount of time."""

import sympy as sp

from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.functions import INVERSES

NOT_REAL = (sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo)  # an expression that holds one is no finite real number

# Past these sizes, multiplying out or factoring could take seconds.
_MOST_OPERATIONS_TO_CANCEL = 30
_MOST_POLYNOMIAL_OPERATIONS = 100
_HIGHEST_DEGREE = 30
_ROOT_DIGITS = 20  # of an irrational root of a polynomial: more than a double holds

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


class Unsolved(Exception):
    """Not every root of an equation has a closed form that we can find."""


def limit_at(expr: sp.Expr, x: sp.Symbol, point: sp.Expr) -> sp.Expr:
    """Return the limit where substitution gives it, and NaN where it does not. A base of 0 is taken as +0."""
    if not expr.has(x):
        return expr
    if expr == x:
        return point
    if isinstance(expr, sp.Piecewise):
        return expr.xreplace({x: point}) if point.is_finite else sp.nan
    args = [limit_at(argument, x, point) for argument in expr.args]
    if sp.nan in args:
        return sp.nan
    if args[0] == 0 and isinstance(expr, sp.log):
        return -sp.oo
    if args[0] == 0 and expr.is_Pow and args[1].is_negative:
        return sp.oo
    value = expr.func(*args)
    if value.is_Add and sp.count_ops(value) < _MOST_OPERATIONS_TO_CANCEL and sp.expand_mul(value) == 0:
        return sp.S.Zero
    unsettled = value.has(sp.oo, -sp.oo, sp.zoo, sp.AccumBounds) or any(
        p.base == 0 for p in value.atoms(sp.Pow)
    )
    return sp.nan if unsettled and value not in (sp.oo, -sp.oo) else value


def at_outcome(expr: sp.Expr, y: sp.Symbol, outcome: int) -> sp.Expr:
    """Return a formula at one of the two values of y, with 0 times the logarithm of 0 taken as 0.

    >>> y, p = sp.symbols("y p")
    >>> at_outcome(y * sp.log(y / p) + (1 - y) * sp.log((1 - y) / (1 - p)), y, 1)
    log(1/p)
    """
    known = {y: sp.Integer(outcome)}

    def vanishes(part: sp.Basic) -> bool:
        if not part.is_Mul:
            return False
        logs, others = sp.sift(part.args, lambda factor: isinstance(factor, sp.log), binary=True)
        return bool(logs) and sp.Mul(*others).xreplace(known) == 0

    return expr.replace(vanishes, lambda part: sp.S.Zero).xreplace(known)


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
    if not polynomial.has(x):
        return 0
    if polynomial == x:
        return 1
    if polynomial.is_Pow:
        return int(polynomial.exp) * degree_bound(polynomial.base, x)
    degrees = [degree_bound(argument, x) for argument in polynomial.args]
    return max(degrees) if polynomial.is_Add else sum(degrees)


def is_small_polynomial(expr: sp.Expr, x: sp.Symbol) -> bool:
    """Whether an expression is a polynomial in x that is quick to multiply out."""
    return (
        bool(expr.is_polynomial(x))
        and degree_bound(expr, x) <= _HIGHEST_DEGREE
        and sp.count_ops(expr) < _MOST_POLYNOMIAL_OPERATIONS
    )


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
    usable = (v for v in dict.fromkeys(values) if not v.has(*NOT_REAL))
    return [solution for v in usable for solution in isolate(inner, x, v)]


def some_roots(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the candidates for a root that are quick to find. There may be others."""
    if expr.is_Mul:
        return [root for factor in expr.args for root in some_roots(factor, x)]
    found = isolate(expr, x, sp.S.Zero)
    if not found and expr.free_symbols == {x} and is_small_polynomial(expr, x):
        polynomial = sp.Poly(expr, x)
        if polynomial.domain.is_QQ or polynomial.domain.is_ZZ:
            found = [
                root if root.is_Rational else root.evalf(_ROOT_DIGITS) for root in polynomial.real_roots()
            ]
    return found


def all_roots(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return every root, where the numerator is at most quadratic in x or in one exp or log of x.

    Raise Unsolved for any other expression.

    >>> x = sp.Symbol("x", real=True)
    >>> all_roots(sp.log(x) ** 2 - 4, x)
    [exp(-2), exp(2)]
    """
    top = sp.numer(sp.together(expr))
    if not top.has(x):
        return []
    inner = [part for part in top.atoms(sp.exp, sp.log) if part.has(x)]
    if len(inner) == 1:
        return _roots_through(top, inner[0], x)
    slope = derivative(top, x)
    curvature = derivative(slope, x)
    if curvature.has(x):
        raise Unsolved
    c, b = top.xreplace({x: sp.S.Zero}), slope.xreplace({x: sp.S.Zero})
    if curvature == 0:
        return [sp.expand_mul(-c / b)] if b != 0 else []
    half_width = sp.sqrt(sp.factor(b**2 - 2 * curvature * c) / curvature**2)
    return [-b / curvature - half_width, -b / curvature + half_width]


def _roots_through(expr: sp.Expr, call: sp.exp | sp.log, x: sp.Symbol) -> list[sp.Expr]:
    """Solve for the value of one exp or log, and then for the x inside it."""
    level = sp.Dummy(real=True)
    outer = expr.xreplace({call: level})
    if outer.has(x):
        raise Unsolved
    levels = all_roots(outer, level)
    if isinstance(call, sp.exp):
        arguments = [sp.log(value) for value in levels if value != 0]
    else:
        arguments = [sp.exp(value) for value in levels]
    return [root for argument in arguments for root in all_roots(call.args[0] - argument, x)]
