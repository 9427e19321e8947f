"""The limit of a formula that has no power series at a place, as x log(x) and x (1 + 1/x)^(1 + x) at 0."""

import sympy as sp

from derive.lowering.limits.places import OFFSET, Trials
from derive.symbolic.probes import agree, number_at

_NEAR, _NEARER = sp.Rational(1, 10**30), sp.Rational(1, 10**60)
_FALL = 1e-3  # between those offsets, of what tends to 0: as much as the tenth root of the offset falls
_AGREEMENT = 1e-12  # relative, of a limit with the value at the nearer offset
_DISTANCE = sp.Symbol("<distance>", positive=True)


def _vanishes(expr: sp.Expr, trials: Trials, side: int) -> bool:
    pairs = trials.pairs(*(trials.values(expr, side * offset) for offset in (_NEARER, _NEAR)))
    return bool(pairs) and all(
        nearer.is_finite and abs(nearer) <= _FALL * abs(near) for nearer, near in pairs
    )


def _leading(expr: sp.Expr, trials: Trials, side: int) -> sp.Expr:
    """Return an expression in _DISTANCE, without the terms that the others outgrow near the place."""
    if expr == OFFSET:
        return side * _DISTANCE
    if not expr.has(OFFSET) or isinstance(expr, sp.Piecewise):
        return expr
    parts = expr.args
    if expr.is_Function and all(part.is_number for part in parts[:-1]) and _vanishes(parts[-1], trials, side):
        near, nearer = (
            number_at(expr.func(*parts[:-1], _DISTANCE) / _DISTANCE, {_DISTANCE: d}) for d in (_NEAR, _NEARER)
        )
        if agree(near, nearer):  # so the function is linear there, as tanh is
            return sp.Rational(float(nearer)) * _leading(parts[-1], trials, side)
    if expr.is_Add:
        parts = [term for term in parts if not _vanishes(term / expr, trials, side)]
    return expr.func(*(_leading(part, trials, side) for part in parts))


def limit_at_place(expr: sp.Expr, trials: Trials) -> sp.Expr | None:
    """Return the finite limit as OFFSET tends to 0, from each side on which the expression is real."""
    sides = [side for side in (1, -1) if any(v.is_finite for v in trials.values(expr, side * _NEARER))]
    if not sides:
        return None
    if all(_vanishes(expr, trials, side) for side in sides):
        return sp.S.Zero
    limit = _leading(expr, trials, sides[0])
    if limit.has(_DISTANCE, OFFSET):
        return None
    values = trials.values(limit)
    pairs = [pair for side in sides for pair in trials.pairs(values, trials.values(expr, side * _NEARER))]
    holds = all(found.is_finite and abs(found - near) <= _AGREEMENT * abs(near) for found, near in pairs)
    return limit if holds else None
