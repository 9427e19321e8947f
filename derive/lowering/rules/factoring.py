"""A shorter form of a derivative, where factoring finds one. It is easier to read, and faster."""

from itertools import combinations

import sympy as sp

from derive.lowering.incomplete import LogTail
from derive.symbolic.intervals import Signs

_MOST_OPERATIONS = 45  # factoring takes exponential time in the worst case
_MOST_ATOMS = 7
_HIGHEST_POWER = 6


def tidy(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Return the expression or its factored form, whichever has fewer operations.

    >>> z = sp.Symbol("z", real=True)
    >>> tidy(1 / sp.sqrt(1 + z**2) - z**2 / (1 + z**2) ** sp.Rational(3, 2), Signs({}))
    (z**2 + 1)**(-3/2)
    """
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((tidy(value, signs), condition) for value, condition in expr.args))
    hidden: dict[sp.Expr, sp.Symbol] = {}

    def hide(part: sp.Expr) -> sp.Expr:
        """Stand a symbol for each function, and for each difference, whose expansion would cancel."""
        if part.is_Atom:
            return part
        power = part.is_Pow and part.exp.is_Rational and abs(part.exp) <= _HIGHEST_POWER and part.exp.q <= 2
        inner_difference = power and part.base.is_Add and not all(map(signs.nonnegative, part.base.args))
        if part.is_Mul or part.is_Add:
            return part.func(*map(hide, part.args))
        if power and not part.is_number:
            return (name(part.base) if inner_difference else hide(part.base)) ** part.exp
        return name(part)

    def name(part: sp.Expr) -> sp.Symbol:
        kind = {"positive": True} if signs.positive(part) else {"real": True}
        return hidden.setdefault(part, sp.Symbol(f"<{len(hidden)}>", **kind))

    masked = hide(expr)
    size = sp.count_ops(masked)
    if size > 5 * _MOST_OPERATIONS or masked.has(sp.oo, -sp.oo):
        return expr
    options = [masked, sp.factor_terms(masked)]
    # The derivatives of a LogTail are unrelated symbols here, so factoring would find nothing.
    if size <= _MOST_OPERATIONS and len(masked.free_symbols) <= _MOST_ATOMS and not expr.has(LogTail):
        options.append(_join_conjugates(sp.factor(masked)))
    shortest = min(options, key=sp.count_ops)
    return shortest.xreplace({symbol: part for part, symbol in hidden.items()})


def _join_conjugates(product: sp.Expr) -> sp.Expr:
    """Write (a - b)*(a + b) as a^2 - b^2 again."""
    for a, b in combinations([factor for factor in sp.Mul.make_args(product) if factor.is_Add], 2):
        joined = sp.expand_mul(a * b)
        if len(joined.args) == 2:
            return product / (a * b) * joined
    return product


def _with_plain_signs(term: sp.Expr) -> sp.Expr:
    """Write -(-k/2 - 1/2)*x as (k + 1)*x/2, and take a factor into cases."""
    coefficient, rest = term.as_coeff_Mul()
    if isinstance(rest, sp.Piecewise):
        return sp.Piecewise(
            *((plain_signs(coefficient * value), condition) for value, condition in rest.args)
        )
    if not term.is_Mul:
        return term
    factors = []
    for factor in term.args:
        content, primitive = factor.as_content_primitive(clear=True) if factor.is_Add else (1, factor)
        if primitive.is_Add and all(part.could_extract_minus_sign() for part in primitive.args):
            content, primitive = -content, -primitive
        factors += [content, primitive] if content < 0 else [factor]
    return sp.Mul(*factors)


def plain_signs(expr: sp.Expr) -> sp.Expr:
    """Return the same sum with no double negatives. This changes no rounding to speak of."""
    return sp.Add(*map(_with_plain_signs, sp.Add.make_args(expr)))
