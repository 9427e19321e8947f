"""Where a formula may have no value, and what it does there at a few trial values of its other symbols."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sympy as sp

from derive.symbolic.equations import some_roots
from derive.symbolic.intervals import Interval, Signs
from derive.symbolic.probes import number_at

OFFSET = sp.Symbol("<offset>", real=True)  # of a symbol from a place

_DIGITS = 150  # enough to see a difference that vanishes as the square of the least offset tried
_TRIALS = 3


class Place(NamedTuple):
    """A value of one symbol, which may be given in the others."""

    symbol: sp.Symbol
    value: sp.Expr

    def in_offset(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({self.symbol: self.value + OFFSET})

    def in_symbol(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({OFFSET: self.symbol - self.value})


def divisors(expr: sp.Expr, signs: Signs) -> list[sp.Expr]:
    """Return the divisors that are not known to stay away from 0."""
    bases = {power.base for power in expr.atoms(sp.Pow) if power.exp.is_negative}
    return [base for base in sp.ordered(bases) if not signs.positive(base) and not signs.positive(-base)]


def zeros(exprs: Iterable[sp.Expr], signs: Signs) -> Iterator[Place]:
    """Yield the places at which one of some expressions is 0, as far as they have closed forms."""
    for expr in exprs:
        for symbol in sp.ordered(expr.free_symbols):
            origin = [sp.S.Zero] if expr.xreplace({symbol: sp.S.Zero}) == 0 else []  # as for sin(x)
            for value in some_roots(expr, symbol) or origin:
                if not signs.positive(symbol - value) and not signs.positive(value - symbol):
                    yield Place(symbol, value)


def _within(interval: Interval, share: sp.Rational, side: int) -> sp.Expr:
    low, high = (sp.Rational(end.at) if math.isfinite(end.at) else None for end in interval)
    if low is not None and high is not None:
        return low + (high - low) * share
    if low is not None:
        return low + 2 * share
    return side * 2 * share if high is None else high - 2 * share


class Trials:
    """A few values of some symbols, within their bounds: all positive, all negative, and mixed."""

    def __init__(self, symbols: Iterable[sp.Symbol], signs: Signs) -> None:
        self.points: list[dict[sp.Symbol, sp.Expr]] = [{} for _ in range(_TRIALS)]
        for place, symbol in enumerate(sp.ordered(symbols)):
            for turn, point in enumerate(self.points):
                share = sp.Rational(20 + (17 * place + 29 * turn) % 61, 101)  # no two are equal
                side = (1, -1, (-1) ** place)[turn]
                point[symbol] = _within(signs.interval(symbol), share, side)

    def values(self, expr: sp.Expr, offset: sp.Expr = sp.S.Zero) -> list[sp.Expr]:
        """Return the value in each trial, which is NaN where it is not real."""
        return [number_at(expr, {**point, OFFSET: offset}, _DIGITS) for point in self.points]

    def pairs(self, first: list[sp.Expr], second: list[sp.Expr]) -> list[tuple[sp.Expr, sp.Expr]]:
        """Return two lists of values side by side, for the trials in which the second is finite."""
        return [(a, b) for a, b in zip(first, second, strict=True) if b.is_finite]
