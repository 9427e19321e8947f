"""The last rules for PyTorch and JAX, where exp overflows from z = 89 and each `where` is slow.

Their results are not differentiated. Here the symbols that do not move are the data.
"""

from collections.abc import Collection

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context, Rule
from derive.lowering.rules.sums import close_exponentials


def _close_to_expm1(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Write expm1(z + k) - exp(z) with one exponential, since both may overflow where their gap does not."""
    for term in expr.args if expr.is_Add else ():
        coefficient, factor = term.as_coeff_Mul()
        if isinstance(factor, fn.Expm1) and at.overflows(factor):
            opened = expr - term + coefficient * (sp.exp(factor.args[0]) - 1)
            if (joined := close_exponentials(opened, at)) is not None:
                return at.rewrite(joined)
    return None


def _times_exponential(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Keep c exp(z) finite for a small c. A bare parameter stays outside, so that the rest can be shared."""
    if not expr.is_Mul:
        return None
    growing = [f for f in expr.args if isinstance(f, sp.exp | fn.Expm1) and at.overflows(f)]
    growing = [f for f in growing if isinstance(f, sp.exp)] or growing
    others = [factor for factor in expr.args if factor.free_symbols and factor not in growing]
    if len(growing) != 1 or not others:
        return None
    inside = [factor for factor in others if not (factor.is_Symbol and at.moves(factor))] or others
    outside = [factor for factor in expr.args if factor not in (*growing, *inside)]
    times = fn.TimesExp if isinstance(growing[0], sp.exp) else fn.TimesExpm1
    return sp.Mul(*outside, times(sp.Mul(*inside), growing[0].args[0]))


def _common_exponential(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Write b exp(z) + c exp(z) as (b + c) exp(z), which is not infinity minus infinity."""
    coefficients: dict[sp.Expr, dict[sp.Expr, sp.Expr]] = {}  # by exponent, then by term
    for term in expr.args if expr.is_Add else ():
        products, rest = sp.sift(sp.Mul.make_args(term), lambda f: isinstance(f, fn.TimesExp), binary=True)
        if len(products) == 1:
            c, z = products[0].args
            coefficients.setdefault(z, {})[term] = sp.Mul(c, *rest)
    for z, terms in coefficients.items():
        if len(terms) > 1:
            return expr - sp.Add(*terms) + fn.TimesExp(sp.Add(*terms.values()), z)
    return None


def _needless_zero_case(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Drop the case y == 0 of y exp(z), which `TimesExp` gets right by itself."""
    if not isinstance(expr, sp.Piecewise) or len(expr.args) != 2:
        return None
    (zero, condition), (value, otherwise) = expr.args
    if not (zero == 0 and otherwise == sp.true and isinstance(condition, sp.Eq) and condition.rhs == 0):
        return None
    factors = sp.Mul.make_args(value)
    products = [factor for factor in factors if isinstance(factor, fn.TimesExp)]
    if len(products) != 1 or products[0].args[1].has(condition.lhs):
        return None
    rest = [*sp.Mul.make_args(products[0].args[0]), *(f for f in factors if f not in products)]
    if condition.lhs not in rest:
        return None
    rest.remove(condition.lhs)
    return None if any(f.has(condition.lhs, fn.TimesExp) or at.overflows(f) for f in rest) else value


def _opposite_sigmoids(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Write expit(z) - expit(-z) as tanh(z/2), which keeps its digits near 0."""
    for term in expr.args if expr.is_Add else ():
        if isinstance(term, fn.Expit) and (opposite := -fn.Expit(-term.args[0])) in expr.args:
            return expr - term - opposite + fn.Tanh(term.args[0] / 2)
    return None


def _rise_from_any_sign(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Take the plain difference where the start may be negative, which the quick series do not allow."""
    plain = {fn.LogRising: fn.LogGamma, fn.DigammaRise: fn.Digamma}.get(expr.func)
    if plain is None or at.signs.positive(expr.args[0]):
        return None
    a, k = expr.args
    return plain(a + k) - plain(a)


def _grows_with(expr: sp.Expr, data: Collection[sp.Symbol]) -> bool:
    """Whether an expression may grow like a power of the data. Logarithms and errors stay moderate."""
    if expr.is_Add or expr.is_Mul:
        return any(_grows_with(part, data) for part in expr.args)
    if expr.is_Pow and expr.exp.is_number:
        return expr.exp.is_positive and _grows_with(expr.base, data)
    if isinstance(expr, sp.log | fn.Log1p):
        return False
    return expr.replace(fn.Error, lambda *_: sp.Dummy()).has(*data)


def has_large_terms(expr: sp.Expr, data: Collection[sp.Symbol]) -> bool:
    """Whether a formula may be a small difference of terms too large for float32. `data` are unbounded.

    Such terms are log-gammas, and several powers of the data in one sum: the Poisson loss at y = 1e7 is
    about 9, and its terms are about 1.6e8.
    """
    if any(call.args[-1].free_symbols for call in expr.atoms(fn.LogGamma, fn.LogRising)):
        return True
    return any(sum(_grows_with(term, data) for term in total.args) > 1 for total in expr.atoms(sp.Add))


NARROW_RULES: tuple[Rule, ...] = (
    _close_to_expm1,
    _times_exponential,
    _common_exponential,
    _needless_zero_case,
    _opposite_sigmoids,
    _rise_from_any_sign,
)
