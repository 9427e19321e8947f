"""The logarithm of a product as a sum, split only where that is sound."""

from collections.abc import Callable

import sympy as sp

from derive.spec.functions import Abs, loggamma
from derive.symbolic.intervals import Signs


def as_gammas(expr: sp.Expr) -> sp.Expr:
    """Write beta, binomial and factorial through gamma."""
    gamma = sp.gamma
    expr = expr.replace(sp.beta, lambda a, b: gamma(a) * gamma(b) / gamma(sp.expand_mul(a + b)))
    expr = expr.replace(sp.binomial, lambda n, k: gamma(n + 1) / (gamma(k + 1) * gamma(n - k + 1)))
    return expr.replace(sp.factorial, lambda n: gamma(n + 1))


def _splits_off(factor: sp.Expr, signs: Signs) -> bool:
    """Whether a factor cannot be negative where a density is defined."""
    counting = (sp.gamma, sp.factorial, sp.binomial, sp.beta)
    return signs.nonnegative(factor) or isinstance(factor.as_base_exp()[0], counting)


def _log_of_product(product: sp.Expr, signs: Signs, leaf: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """Split off the factors whose sign is known, and leave the others under one logarithm."""
    sure, unsure = sp.sift(product.args, lambda factor: _splits_off(factor, signs), binary=True)
    if sure:
        return sp.Add(*(split_log(factor, signs, leaf) for factor in (*sure, sp.Mul(*unsure))))
    if product.args[0].is_Rational and product.args[0] != -1:
        coefficient = abs(product.args[0])
        return split_log(coefficient, signs, leaf) + split_log(product / coefficient, signs, leaf)
    powers = [factor.as_base_exp() for factor in unsure if factor != -1]
    if all(k.is_Integer and signs.nonnegative(-base) for base, k in powers):
        return sp.Add(*(k * leaf(-base) for base, k in powers))  # the signs cancel in a positive product
    return leaf(product)


def split_log(expr: sp.Expr, signs: Signs, leaf: Callable[[sp.Expr], sp.Expr] = sp.log) -> sp.Expr:
    """Return log(expr), pushed through products, powers, exp and cases. `leaf` takes the log of the rest.

    >>> x, s = sp.Symbol("x", real=True), sp.Symbol("s", positive=True)
    >>> split_log(x**2 * sp.exp(-x) / s, Signs({}))
    -x - log(s) + 2*log(Abs(x))
    >>> split_log(s * x * (x - 1), Signs({}))
    log(s) + log(x*(x - 1))
    """

    def log(part: sp.Expr) -> sp.Expr:
        return split_log(part, signs, leaf)

    if expr.is_zero:
        return -sp.oo
    if isinstance(expr, sp.exp):
        return expr.args[0]
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((log(value), condition) for value, condition in expr.args))
    if expr.is_Rational and expr.q != 1 and expr > 0:
        return sp.log(expr.p) - sp.log(expr.q)
    if expr.is_Mul:
        return _log_of_product(expr, signs, leaf)
    if expr.is_Pow:
        base, exponent = expr.args
        if exponent.is_even and not _splits_off(base, signs):
            return exponent * leaf(-base if signs.nonnegative(-base) else Abs(base))
        return exponent * log(base)  # an odd or fractional power is positive only if its base is
    if isinstance(expr, sp.gamma):
        return loggamma(expr.args[0])
    if isinstance(expr, sp.beta | sp.binomial):
        return log(as_gammas(expr))
    return leaf(expr)
