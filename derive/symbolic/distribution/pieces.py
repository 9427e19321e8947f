"""Where a formula in one variable changes case, peaks or is singular, and its plain form in between."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from derive.symbolic.breakpoints import boundaries
from derive.symbolic.equations import Trial, degree_bound, isolate, number_at, points_within
from derive.symbolic.intervals import POSITIVE, Interval, Signs

MAX_DEGREE = 30  # of a polynomial that is multiplied out


class Piece(NamedTuple):
    """A formula with no cases, between two points."""

    low: sp.Expr
    high: sp.Expr
    expr: sp.Expr
    signs: Signs

    def points(self, trial: Trial) -> list[sp.Expr]:
        return points_within(number_at(self.low, trial), number_at(self.high, trial))


def is_small_polynomial(expr: sp.Expr, x: sp.Symbol) -> bool:
    return bool(expr.is_polynomial(x)) and degree_bound(expr, x) <= MAX_DEGREE and sp.count_ops(expr) < 100


def _zeros(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    if expr.is_Mul:
        return [zero for factor in expr.args for zero in _zeros(factor, x)]
    found = isolate(expr, x, sp.S.Zero)
    if not found and expr.free_symbols == {x} and is_small_polynomial(expr, x):
        polynomial = sp.Poly(expr, x)
        if polynomial.domain.is_QQ or polynomial.domain.is_ZZ:
            found = [root if root.is_Rational else root.evalf(20) for root in polynomial.real_roots()]
    return found


def _distinct(points: Iterable[sp.Expr]) -> list[sp.Expr]:
    return sorted({p for p in points if p.is_extended_real is not False}, key=sp.default_sort_key)


def find_breakpoints(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the points at which a formula may change case, as far as they can be solved for."""
    return _distinct(zero for switch in boundaries(expr, x) for zero in _zeros(switch, x))


def find_landmarks(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the breakpoints, and the zeros of every base and argument: the likely peaks and singularities."""
    inner = [power.base for power in expr.atoms(sp.Pow)]
    inner += [argument for call in expr.atoms(sp.Function) for argument in call.args]
    zeros = (zero for part in inner if isinstance(part, sp.Expr) for zero in _zeros(part, x))
    return _distinct([*find_breakpoints(expr, x), *zeros])


def _case_at(expr: sp.Expr, values: Trial) -> sp.Expr:
    """Return the formula that holds around a point."""
    if not expr.args:
        return expr
    if isinstance(expr, sp.Piecewise):
        return next(_case_at(value, values) for value, holds in expr.args if holds.xreplace(values))
    args = [_case_at(argument, values) for argument in expr.args]
    if isinstance(expr, sp.Max | sp.Min):
        return (max if isinstance(expr, sp.Max) else min)(args, key=lambda a: number_at(a, values))
    if isinstance(expr, sp.Abs | sp.sign):
        side = -1 if number_at(args[0], values) < 0 else 1
        return side * args[0] if isinstance(expr, sp.Abs) else sp.S(side)
    return expr.func(*args)


def _before(a: sp.Expr, b: sp.Expr, signs: Signs) -> bool:
    return a == -sp.oo or b == sp.oo or (a != sp.oo and b != -sp.oo and signs.positive(b - a))


def signs_between(signs: Signs, x: sp.Symbol, low: sp.Expr, high: sp.Expr) -> Signs:
    """Return what is known once x lies between two points."""
    known = {x: Interval.between(signs.interval(low).low.at, signs.interval(high).high.at)}
    gaps = [gap for gap, end in ((x - low, low), (high - x, high)) if end.is_finite and gap.is_Add]
    return signs.given({**known, **dict.fromkeys(gaps, POSITIVE)})


def split_pieces(
    whole: Piece, x: sp.Symbol, points: Sequence[sp.Expr], trials: Sequence[Trial]
) -> list[Piece] | None:
    """Cut a formula at some points. None: their order, or the case between two, depends on the parameters."""
    signs, inside = whole.signs, []
    for point in points:
        if _before(whole.low, point, signs) and _before(point, whole.high, signs):
            inside.append(point)
        elif not any(a == b or _before(a, b, signs) for a, b in ((point, whole.low), (whole.high, point))):
            return None
    if any(switch.has(x) and not _zeros(switch, x) for switch in boundaries(whole.expr, x)):
        return None
    pieces = []
    try:
        inside.sort(key=lambda point: number_at(point, trials[0]))
        for low, high in pairwise([whole.low, *inside, whole.high]):
            piece = Piece(low, high, whole.expr, signs_between(signs, x, low, high))
            cases = {
                _case_at(whole.expr, {**trial, x: at}) for trial in trials for at in piece.points(trial)[1:4]
            }
            if len(cases) != 1 or (inside and not _before(low, high, signs)):
                return None
            pieces.append(piece._replace(expr=cases.pop()))
    except TypeError:  # a comparison with a number that is not real
        return None
    return pieces


def joined(pieces: Sequence[Piece], x: sp.Symbol, values: Iterable[sp.Expr]) -> sp.Expr:
    """Return the formula that has a value on each piece."""
    conditions = [*(x < piece.high for piece in pieces[:-1]), True]
    return sp.Piecewise(*zip(values, conditions, strict=True))
