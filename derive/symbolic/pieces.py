"""A formula in one variable, cut at some points into pieces that have no cases."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from derive.symbolic.breakpoints import boundaries, branch_at
from derive.symbolic.equations import some_roots
from derive.symbolic.intervals import POSITIVE, Interval, Signs
from derive.symbolic.probes import Trial, number_at, points_within


class Piece(NamedTuple):
    """A formula with no cases, between two points."""

    low: sp.Expr
    high: sp.Expr
    expr: sp.Expr
    signs: Signs

    def points(self, trial: Trial) -> list[sp.Expr]:
        return points_within(number_at(self.low, trial), number_at(self.high, trial))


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
    signs = whole.signs
    inside = []
    for point in points:
        if _before(whole.low, point, signs) and _before(point, whole.high, signs):
            inside.append(point)
        elif not any(a == b or _before(a, b, signs) for a, b in ((point, whole.low), (whole.high, point))):
            return None
    if any(switch.has(x) and not some_roots(switch, x) for switch in boundaries(whole.expr, x)):
        return None
    pieces = []
    try:
        inside.sort(key=lambda point: number_at(point, trials[0]))
        for low, high in pairwise([whole.low, *inside, whole.high]):
            piece = Piece(low, high, whole.expr, signs_between(signs, x, low, high))
            cases = {
                branch_at(whole.expr, {**trial, x: at}) for trial in trials for at in piece.points(trial)[1:4]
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
