"""A formula with a case of its own at, or around, each of its removable singularities."""

from collections.abc import Collection, Sequence

import sympy as sp

from derive.lowering.functions import Log1p
from derive.lowering.limits.one_point import limit_at_place
from derive.lowering.limits.places import OFFSET, Place, Trials, divisors, zeros
from derive.lowering.limits.series import Expansion, NoSeries
from derive.lowering.rewrite import stabilize
from derive.lowering.rules.through_zero import through_zero
from derive.symbolic.intervals import Signs
from derive.symbolic.support.single_points import without_limit_cases

Case = tuple[sp.Expr, sp.Basic]


def _log_factors(expr: sp.Expr, signs: Signs) -> list[sp.Expr]:
    """Return the factors under a logarithm whose sign is not known. A rewrite rule deals with the others."""
    factors = {factor for call in expr.atoms(sp.log) for factor in sp.Mul.make_args(call.args[0])}
    factors |= {1 + call.args[0] for call in expr.atoms(Log1p)}
    return [factor for factor in sp.ordered(factors) if not signs.nonnegative(factor)]


def may_be_singular(expr: sp.Expr, signs: Signs, fixed: Collection[sp.Symbol]) -> bool:
    """Whether `with_limits` may have anything to do. This is far quicker to tell."""
    return bool(divisors(expr, signs)) or any(f.free_symbols <= set(fixed) for f in _log_factors(expr, signs))


def _holds_at(condition: sp.Basic, place: Place) -> sp.Basic | None:
    try:
        return condition.xreplace({place.symbol: place.value})
    except TypeError:  # a comparison with what is not real
        return None


class _Singularities:
    """Gives cases to the smallest parts of one formula that have limits."""

    def __init__(self, expr: sp.Expr, signs: Signs, fixed: Collection[sp.Symbol]) -> None:
        self.signs = signs
        self.fixed = frozenset(fixed)
        self.trials = Trials(expr.free_symbols, signs)

    def mended(self, expr: sp.Expr, places: Sequence[Place]) -> sp.Expr:
        """Work from the leaves up, at those of the places at which the expression has no value."""
        places = [place for place in places if expr.has(place.symbol) and self.is_undefined(expr, place)]
        if not places or not expr.args:
            return expr
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self.mended(value, places), holds) for value, holds in expr.args))
        expr = expr.func(*(self.mended(argument, places) for argument in expr.args))
        if not expr.is_Add and not expr.is_Mul and not expr.is_Pow:
            return expr
        places = [place for place in places if self.is_undefined(expr, place)]
        own, others = self.split(expr, places)
        cases: list[Case] = []
        for place in places:
            if not any(_holds_at(condition, place) == sp.true for _, condition in cases):
                case = self.near(own, place) or self.at(own, place)
                cases += [case] if case and not self.has_rule(own, place) else []
        if not cases:
            return expr
        mended = sp.Piecewise(*cases, (own, True))
        return expr.func(mended, *others) if others else mended

    def is_undefined(self, expr: sp.Expr, place: Place) -> bool:
        return not any(value.is_finite for value in self.trials.values(place.in_offset(expr)))

    def split(self, expr: sp.Expr, places: Sequence[Place]) -> tuple[sp.Expr, list[sp.Expr]]:
        """Return the terms or factors that take part in a singularity, joined, and the others."""

        def takes_part(part: sp.Expr) -> bool:
            values = [self.trials.values(place.in_offset(part)) for place in places]
            is_zero = expr.is_Mul and any(all(v.is_zero or v is sp.nan for v in each) for each in values)
            return is_zero or any(self.is_undefined(part, place) for place in places)

        if expr.is_Pow:
            return expr, []
        own, others = sp.sift(expr.args, takes_part, binary=True)
        return expr.func(*own), others

    def near(self, expr: sp.Expr, place: Place) -> Case | None:
        """Return the case for the neighbourhood of a place, in which the derivatives are right too."""
        expansion = Expansion(self.trials)
        try:
            found = expansion.factored(place.in_offset(expr))
        except NoSeries:
            return None
        if found.order < 0:
            return None
        for divisor in divisors(place.in_offset(expr), self.signs):  # which may be 0 at another place
            if divisor.has(OFFSET) and all(v.is_finite and v != 0 for v in self.trials.values(divisor)):
                expansion.stay_near(divisor)
        return place.in_symbol(found.whole), place.in_symbol(sp.And(*expansion.conditions))

    def at(self, expr: sp.Expr, place: Place) -> Case | None:
        """Return the case for a place alone. It has no slope across the place, so no estimate may move it."""
        if not {place.symbol, *place.value.free_symbols} <= self.fixed:
            return None
        limit = limit_at_place(place.in_offset(expr), self.trials)
        return None if limit is None else (limit, sp.Eq(place.symbol, place.value))

    def has_rule(self, expr: sp.Expr, place: Place) -> bool:
        """Whether the rewrite rules remove the singularity, with a function that needs no case."""
        stable = stabilize(through_zero(expr, self.signs), self.signs, self.fixed)
        parts = [*divisors(stable, self.signs), *_log_factors(stable, self.signs)]
        at_place = (self.trials.values(place.in_offset(part)) for part in parts)
        return not any(all(value.is_zero or value is sp.nan for value in values) for values in at_place)


def with_limits(expr: sp.Expr, signs: Signs, fixed: Collection[sp.Symbol]) -> sp.Expr:
    """Return a formula that also has its limit wherever it is 0/0, or 0 times infinity.

    `fixed` holds the symbols that will not be differentiated by.

    >>> x = sp.Symbol("x", real=True)
    >>> with_limits(sp.sin(x) / x, Signs({}), [])
    Piecewise((ExpSeries(-x**2, 1, 2, 0), Abs(x) < 1/4), (sin(x)/x, True))
    >>> with_limits(1 + x * sp.log(x), Signs({}), [x])
    Piecewise((0, Eq(x, 0)), (x*log(x), True)) + 1
    """
    logs = [factor for factor in _log_factors(expr, signs) if factor.free_symbols <= set(fixed)]
    found = _Singularities(expr, signs, fixed)
    candidates = dict.fromkeys(zeros([*divisors(expr, signs), *logs], signs))
    places = [place for place in candidates if not found.is_undefined(place.symbol, place)]
    # A typed case for the limit alone has no derivatives across the place, so a series is better.
    bare = without_limit_cases(expr, expr.free_symbols - set(fixed), found.trials.points) if places else expr
    if bare != expr:
        mended = found.mended(bare, places)
        if all(found.is_undefined(expr, p) or not found.is_undefined(mended, p) for p in places):
            return mended
    return found.mended(expr, places)
