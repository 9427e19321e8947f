"""Finding an author's definitions again in what was derived, where SymPy has merged them with the rest.

With z = (y - mu)/sigma, it holds z^2/sigma as (y - mu)^2/sigma^3. The derivation and the code both show z.
"""

from collections.abc import Iterable

import sympy as sp

from derive.spec.functions import RealFunction

Powers = dict[tuple[sp.Expr, sp.Expr], sp.Rational]  # {(b, u): k} stands for the factor b^(k u)


class Defined(RealFunction):
    """Defined(u) is u, kept whole because it has a name."""


def _powers(product: sp.Expr) -> tuple[sp.Expr, Powers]:
    """Return the number in a product, and its other factors. Of a - b and b - a, only one is ever a base."""
    number, factors = product.as_coeff_mul()
    powers: Powers = {}
    for factor in factors:
        base, exponent = factor.as_base_exp()
        if base.is_Add and exponent.is_Integer and base.could_extract_minus_sign():
            base = -base
            number *= (-1) ** exponent
        multiple, unit = exponent.as_coeff_Mul(rational=True)
        powers[base, unit] = powers.get((base, unit), 0) + multiple
    return number, powers


def _in_product(product: sp.Expr, part: sp.Expr) -> sp.Expr:
    """Take the highest whole power of a part out of a product that has all of its factors."""
    number, powers = _powers(product)
    own_number, own = _powers(part)
    ratios = [powers.get(factor, 0) / multiple for factor, multiple in own.items()]
    if all(ratio >= 1 for ratio in ratios):
        times = int(min(ratios))
    elif all(ratio <= -1 for ratio in ratios) and max(own.values()) > 0:  # x is not the inverse of 1/x
        times = int(max(ratios))
    else:
        return product
    rest = (base ** (unit * (k - times * own.get((base, unit), 0))) for (base, unit), k in powers.items())
    return sp.Mul(number / own_number**times, Defined(part) ** times, *rest)


def with_defined(expr: sp.Basic, part: sp.Expr) -> sp.Basic:
    """Return an expression with a part marked where it is the whole, some terms or some factors of that.

    >>> e, s = sp.symbols("e s")
    >>> with_defined(e**2 / s**3, e / s)
    Defined(e/s)**2/s
    """
    if expr == part:
        return Defined(part)
    if expr.is_Add and part.is_Add:
        for sign in (1, -1):
            terms = {sign * term for term in part.args}
            if terms <= set(expr.args):
                return sp.Add(sign * Defined(part), *(term for term in expr.args if term not in terms))
    elif (expr.is_Mul or expr.is_Pow) and (part.is_Mul or part.is_Pow or isinstance(part, sp.exp)):
        return _in_product(expr, part)
    return expr


def is_worth_marking(part: sp.Expr) -> bool:
    """Whether a part is more than a number or a multiple of a symbol, which would be found everywhere."""
    return bool(part.free_symbols and part.as_coeff_Mul()[1].args)


def marked_throughout(expr: sp.Basic, parts: Iterable[sp.Expr]) -> sp.Basic:
    """Return an expression with some parts marked at every depth. A later part may hold earlier marks."""

    def marked(expr: sp.Basic, part: sp.Expr, done: dict[sp.Basic, sp.Basic]) -> sp.Basic:
        if expr not in done:
            args = [marked(argument, part, done) for argument in expr.args]
            done[expr] = with_defined(expr if tuple(args) == expr.args else expr.func(*args), part)
        return done[expr]

    for part in parts:
        expr = marked(expr, part, {})
    return expr
