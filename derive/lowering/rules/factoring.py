"""A shorter form of a derivative, where factoring finds one. It is easier to read, and faster."""

from itertools import combinations

import sympy as sp

from derive.lowering.incomplete import LogTail
from derive.symbolic.intervals import Signs
from derive.symbolic.masking import Mask

_MOST_OPERATIONS = 45  # factoring takes exponential time in the worst case
_MOST_ATOMS = 7
_HIGHEST_POWER = 6
_MOST_OPERATIONS_FOR_COMMON_FACTORS = 225  # which are much quicker to find


class _StableMask(Mask):
    """Hides each function, and each difference under a power, whose expansion would cancel."""

    def __init__(self, signs: Signs) -> None:
        super().__init__()
        self.signs = signs

    def hide_factor(self, part: sp.Expr) -> sp.Expr:
        if part.is_Atom:
            return part
        if part.is_number or not part.is_Pow:
            return self._signed_symbol(part)
        base, k = part.args
        if not (k.is_Rational and abs(k) <= _HIGHEST_POWER and k.q <= 2):
            return self._signed_symbol(part)
        is_difference = base.is_Add and not all(map(self.signs.nonnegative, base.args))
        return (self._signed_symbol(base) if is_difference else self.hide(base)) ** k

    def _signed_symbol(self, part: sp.Expr) -> sp.Symbol:
        if self.signs.positive(part):
            return self.symbol_for(part, positive=True)
        return self.symbol_for(part, real=True)


def tidy(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Return the expression or its factored form, whichever has fewer operations.

    >>> z = sp.Symbol("z", real=True)
    >>> tidy(1 / sp.sqrt(1 + z**2) - z**2 / (1 + z**2) ** sp.Rational(3, 2), Signs({}))
    (z**2 + 1)**(-3/2)
    """
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((tidy(value, signs), condition) for value, condition in expr.args))
    mask = _StableMask(signs)
    masked = mask.hide(expr)
    size = sp.count_ops(masked)
    if size > _MOST_OPERATIONS_FOR_COMMON_FACTORS or masked.has(sp.oo, -sp.oo):
        return expr
    options = [masked, sp.factor_terms(masked)]
    # The derivatives of a LogTail are unrelated symbols here, so factoring would find nothing.
    if size <= _MOST_OPERATIONS and len(masked.free_symbols) <= _MOST_ATOMS and not expr.has(LogTail):
        options.append(_join_conjugates(sp.factor(masked)))
    return mask.restore(min(options, key=sp.count_ops))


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
