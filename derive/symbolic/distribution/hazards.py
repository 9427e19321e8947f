"""Both tails of a density that is a hazard h times exp(-H), where H is the integral of h.

However the factors were typed, the log-density is a sum, and some of its terms make up -H. Those are the
ones whose sum has the rest of the density as its slope. Read from the upper end of the support, the same
form gives the CDF, as for a law that is another CDF raised to a power.

A published hazard is most often the slope of a short H, whose factors it still shows.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, product

import sympy as sp

from derive.spec.types import SupportSpec
from derive.symbolic.breakpoints import has_breakpoints
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.antiderivatives import regrouped
from derive.symbolic.equations import NOT_REAL, limit_at
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import split_log
from derive.symbolic.pieces import Piece
from derive.symbolic.probes import Trial, agree, number_at

_MOST_TERMS = 10  # of the log-density; each doubles the number of sums to try
_MOST_OPERATIONS = 200  # a longer formula is slow to multiply out
_MOST_FACTORS = 4  # of a hazard; each triples the number of products to try


def _multiplied_out(expr: sp.Expr) -> list[sp.Expr]:
    """Return the terms of a sum of products of sums. What lies inside a power or a function stays whole."""
    if expr.is_Add:
        return [term for part in expr.args for term in _multiplied_out(part)]
    spread = sp.expand_mul(expr, deep=False) if any(part.is_Add for part in sp.Mul.make_args(expr)) else expr
    return _multiplied_out(spread) if spread.is_Add else [expr]


def _from_end(term: sp.Expr, x: sp.Symbol, end: sp.Expr) -> sp.Expr:
    """Return a term less its value at an end of the support, with its constant factor outside."""
    scale, shape = term.as_independent(x, as_Add=False)
    return regrouped(scale * (shape - limit_at(shape, x, end)))


def _matching_sum(
    terms: Sequence[sp.Expr], log_density: sp.Expr, x: sp.Symbol, side: int, points: Sequence[Trial]
) -> sp.Expr | None:
    """Return the shortest sum G of some terms for which the density is -side * G' * exp(G) at every point."""

    @cache
    def at(expr: sp.Expr, place: int) -> sp.Expr:
        return number_at(expr, points[place])

    slopes = {term: derivative(term, x) for term in terms}

    def matches(chosen: Sequence[sp.Expr], place: int) -> bool:
        rate = -side * sp.Add(*(at(slopes[term], place) for term in chosen))
        log_tail = sp.Add(*(at(term, place) for term in chosen))
        return bool(rate.is_positive) and agree(log_tail + sp.log(rate), at(log_density, place))

    for count in range(1, len(terms) + 1):
        for chosen in combinations(terms, count):
            if all(matches(chosen, place) for place in range(len(points))):
                return sp.Add(*chosen)
    return None


def integral_from_factors(hazard: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """Return an antiderivative that is the logarithm of a divisor, or a product of the hazard's own factors.

    Each factor may be left out, or have its power raised by 1.

    >>> x, b = sp.symbols("x b", positive=True)
    >>> integral_from_factors((b + x) * x ** (b - 1) * sp.exp(x), x)
    x**b*exp(x)
    """
    factors = [factor for factor in sp.Mul.make_args(hazard) if factor.has(x)]
    powers = [(f, f.base) for f in factors if f.is_Pow and not f.exp.has(x)]
    raised = {factor: [sp.powsimp(base ** (factor.exp + 1))] for factor, base in powers}
    candidates = [sp.log(base) for factor, base in powers if factor.exp == -1]
    if len(factors) <= _MOST_FACTORS:
        choices = ([sp.S.One, factor, *raised.get(factor, ())] for factor in factors)
        candidates += [sp.Mul(*chosen) for chosen in product(*choices)]
    names = sorted(hazard.free_symbols - {x}, key=str)
    trial = {name: sp.Rational(7 + place, 19) for place, name in enumerate(names)}
    for candidate in candidates:
        ratio = hazard / derivative(candidate, x)
        if agree(*(number_at(ratio, {**trial, x: sp.Rational(place, 7)}) for place in (3, 10))):
            return sp.powsimp(sp.factor_terms(ratio).xreplace({x: sp.S.One})) * candidate
    return None


def hazard_tails(
    density: sp.Expr, x: sp.Symbol, support: SupportSpec, signs: Signs, trials: Sequence[Trial]
) -> tuple[sp.Expr, sp.Expr] | None:
    """Return the CDF and the survival function, if the density has this form at all the trials.

    >>> x, a = sp.symbols("x a", positive=True)
    >>> gompertz = a * sp.exp(x + a - a * sp.exp(x))
    >>> hazard_tails(gompertz, x, SupportSpec("positive", sp.S.Zero, sp.oo), Signs({}), [{a: sp.S(3)}])[1]
    exp(-a*(exp(x) - 1))
    """
    if has_breakpoints(density, x) or sp.count_ops(density) > _MOST_OPERATIONS:
        return None
    factored = sp.factor_terms(sp.expand_power_exp(density)) if density.is_Add else density
    log_density = split_log(factored, signs)
    terms = [term for term in _multiplied_out(log_density) if term.has(x)]
    if len(terms) > _MOST_TERMS:
        return None
    whole = Piece(support.low, support.high, density, signs)
    points = [{**trial, x: place} for trial in trials for place in whole.points(trial)]

    def log_tail(end: sp.Expr, side: int) -> sp.Expr | None:
        candidates = [part for term in terms if not (part := _from_end(term, x, end)).has(*NOT_REAL)]
        return _matching_sum(candidates, log_density, x, side, points)

    if (log_survival := log_tail(support.low, 1)) is not None:
        return 1 - sp.exp(log_survival), sp.exp(log_survival)
    # A CDF must start at 0, since where it ends is later taken for the mass.
    if (log_cdf := log_tail(support.high, -1)) is not None and limit_at(log_cdf, x, support.low) == -sp.oo:
        return sp.exp(log_cdf), 1 - sp.exp(log_cdf)
    return None
