"""Rules for sums whose terms cancel. In the examples, `at` is a Context and z, a and k are symbols."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import permutations, product
from math import prod

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context
from derive.spec.functions import Phi, loggamma

_MOST_MONOMIALS = 64  # that one product is multiplied out to
_FACTORED_POWERS = range(2, 7)  # p^k - 1 is (p - 1) times k terms, which is too long past these
_BINOMIAL_POWERS = range(3, 9)  # the whole k for which (1 + z)^k - 1 becomes one function

# The same few exponents recur in every derivative, and are slow to factor.
factored = lru_cache(maxsize=1024)(sp.factor_terms)


def _combine(
    expr: sp.Expr, pairings: Callable[[sp.Expr], Iterator[tuple[sp.Expr, sp.Expr]]]
) -> sp.Expr | None:
    """Where a sum holds c*f + c*g, and `pairings(f)` yields (g, h) with h = f + g, write c*h."""
    if not expr.is_Add:
        return None
    for term in expr.args:
        for factor in sp.Mul.make_args(term):
            # Not term / factor: SymPy does not cancel exp(a + b) * exp(-a - b).
            coefficient = sp.Mul(*(other for other in sp.Mul.make_args(term) if other != factor))
            for partner, joined in pairings(factor):
                wanted = sp.Add.make_args(coefficient * partner)
                if set(wanted) <= set(expr.args) - {term}:
                    result = expr - term - sp.Add(*wanted) + coefficient * joined
                    again = _combine(result, pairings)
                    return result if again is None else again
    return None


def complement(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Subtract a function from its limit by its symmetry.

    >>> complement(k - k * Phi(z), at), complement(1 + sp.erf(z), at)
    (k*Phi(-z), 2*Phi(sqrt(2)*z))
    """

    def pairings(f: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
        if isinstance(f, fn.Expit | Phi):
            yield sp.S.NegativeOne, -f.func(-f.args[0])
            yield f.func(-f.args[0]), sp.S.One
        if isinstance(f, fn.Expit) and len(expr.args) == 2:  # in a longer sum, other terms hide the rounding
            yield -fn.Expit(-f.args[0]), fn.Tanh(f.args[0] / 2)
        if f.is_Pow and isinstance(f.base, fn.Expit | Phi) and f.exp in _FACTORED_POWERS:
            yield sp.S.NegativeOne, -f.base.func(-f.base.args[0]) * sum(f.base**j for j in range(f.exp))
        if f.is_Pow and isinstance(f.base, fn.Tanh) and f.exp == 2:
            yield sp.S.NegativeOne, -(fn.Sech(f.base.args[0]) ** 2)
        if f.is_Pow and isinstance(f.base, fn.Expm1) and f.exp == 2:
            yield sp.S.NegativeOne, sp.exp(f.base.args[0]) * (f.base - 1)
        for side in (sp.S.One, sp.S.NegativeOne):
            if isinstance(f, sp.erf):
                yield side, 2 * side * Phi(side * sp.sqrt(2) * f.args[0])
            elif isinstance(f, fn.Tanh):
                yield side, 2 * side * fn.Expit(2 * side * f.args[0])
            elif isinstance(f, sp.atan):
                yield side * sp.pi / 2, side * fn.AtanTail(side * f.args[0])

    return _combine(expr, pairings)


def minus_one(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Subtract the first terms of a series inside the function.

    >>> minus_one(1 - sp.exp(-z), at), minus_one(sp.exp(a * z) - a * z - 1, at)
    (-Expm1(-z), Expm1MinusX(a*z))
    """

    def pairings(f: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
        minus = sp.S.NegativeOne
        if f.is_number or not f.args:
            return
        z = f.args[0]
        if isinstance(f, sp.exp):
            yield minus, fn.Expm1(z)
        elif isinstance(f, fn.Expm1):
            yield -z, fn.Expm1MinusX(z)
        elif isinstance(f, fn.Log1p):
            yield -z, -fn.XMinusLog1p(z)
        elif isinstance(f, sp.cosh):
            yield minus, 2 * sp.sinh(z / 2) ** 2
        elif isinstance(f, sp.cos):
            yield minus, -2 * sp.sin(z / 2) ** 2
        elif f.is_Pow and f.exp in _BINOMIAL_POWERS and z.is_Add and sp.S.One in z.args:
            yield minus, fn.Pow1pm1(z - 1, f.exp)
        elif f.is_Pow and not f.exp.is_Integer and at.signs.positive(z):
            if z.is_Add and sp.S.One in z.args:
                yield minus, fn.Pow1pm1(z - 1, f.exp)
            elif not f.exp.is_number:
                yield minus, fn.Expm1(f.exp * at.log(z))

    return _combine(expr, pairings)


def close_exponentials(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Take the larger of two exponentials out of their difference, where their exponents share a term.

    It comes last: `fuse` would multiply it out again, and its cases are not for differentiating.

    >>> close_exponentials(sp.exp(z + k) - sp.exp(z), at)
    -Expm1(-k)*exp(k + z)
    """

    def pairings(f: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
        if not isinstance(f, sp.exp):
            return
        for g in sp.ordered(expr.atoms(sp.exp) - {f}):
            if not set(sp.Add.make_args(f.exp)) & set(sp.Add.make_args(g.exp)):
                continue
            gap = factored(f.exp - g.exp)
            above = -f * fn.Expm1(-gap)
            below = g * fn.Expm1(gap)
            if at.signs.nonnegative(gap):
                yield -g, above
            elif at.signs.nonnegative(-gap):
                yield -g, below
            elif not gap.as_coeff_Mul()[1].is_Add:  # a sum of either sign has lost the digits itself
                yield -g, sp.Piecewise((above, gap > 0), (below, True))

    return _combine(expr, pairings)


def _monomials(expr: sp.Expr) -> list[sp.Expr]:
    """Multiply out products of sums, but nothing inside a power or a function."""
    if expr.is_Add:
        return [monomial for term in expr.args for monomial in _monomials(term)]
    if expr.is_Mul:
        choices = [_monomials(factor) for factor in expr.args]
        if prod(map(len, choices)) <= _MOST_MONOMIALS:
            return [sp.Mul(*choice) for choice in product(*choices)]
    return [expr]


def _regrouped(expr: sp.Expr, original: sp.Expr) -> sp.Expr:
    """Undo the multiplying out, for each term of the original that is still there in full."""
    left = Counter(sp.Add.make_args(expr))
    kept = []
    for term in sp.Add.make_args(original):
        pieces = Counter(sp.Add.make_args(sp.Add(*_monomials(term))))
        if pieces <= left:
            left -= pieces
            kept.append(term)
    return sp.Add(*kept, *left.elements())


def _shifts(monomial: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the monomial with a or b taken out of its log(exp(a) + exp(b))."""
    for factor in sp.Mul.make_args(monomial):
        if isinstance(factor, fn.LogAddExp):
            for a, b in permutations(factor.args):
                yield monomial / factor * (a + fn.Softplus(b - a))
        elif isinstance(factor, fn.Softplus):
            yield monomial / factor * (factor.args[0] + fn.Softplus(-factor.args[0]))


def absorb(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Cancel the linear part of a log-sum-exp on paper.

    >>> absorb(k * fn.LogAddExp(a, z) - k * a, at), absorb(z - fn.Softplus(z), at)
    (k*Softplus(-a + z), -Softplus(-z))
    """
    if not (expr.is_Add and expr.has(fn.LogAddExp, fn.Softplus)):
        return None
    start = current = sp.Add(*_monomials(expr))
    for monomial in sp.Add.make_args(start):
        if monomial in sp.Add.make_args(current):
            options = [current - monomial + sp.Add(*_monomials(shift)) for shift in _shifts(monomial)]
            current = min([current, *options], key=lambda option: len(sp.Add.make_args(option)))
    return None if current == start else _regrouped(current, expr)


def _rising(a: sp.Expr, k: sp.Expr, at: Context) -> sp.Expr:
    if at.is_exponential(a) and not a.is_Add and at.signs.positive(a):  # a may underflow
        return sp.Piecewise((0, sp.Eq(k, 0)), (at.log(a) + fn.LogRising(a + 1, k - 1), True))
    return fn.LogRising(a, k)


def rising_factorial(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Join two log-gammas whose arguments can be huge and close.

    >>> rising_factorial(loggamma(a + 3) - loggamma(a), at)
    LogRising(a, 3)
    """
    if not expr.is_Add:
        return None
    terms = [term.as_coeff_Mul() for term in expr.args]
    gammas = [(c, f.args[0]) for c, f in terms if isinstance(f, loggamma) and at.moves(f)]
    pairs = [
        (c, high, low)
        for (c, high), (d, low) in permutations(gammas, 2)
        if c == -d and not at.moves(high - low) and sp.count_ops(high) >= sp.count_ops(low)
    ]
    if not pairs:
        return None
    c, high, low = pairs[0]
    result = expr - c * loggamma(high) + c * loggamma(low) + c * _rising(low, high - low, at)
    again = rising_factorial(result, at)
    return result if again is None else again
