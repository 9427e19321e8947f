"""Cases that hold at a single value: a point mass of y, or the limit of a formula at a shape of 0."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from derive.spec.types import SupportSpec
from derive.symbolic.equations import isolate
from derive.symbolic.probes import Trial, agree, value_at

_BESIDE = sp.Rational(1, 10**30)  # near enough for a limit to show in twenty digits


class Atom(NamedTuple):
    """A value of y that has a probability of its own."""

    place: sp.Expr
    mass: sp.Expr


def _comparisons(expr: sp.Expr, x: sp.Symbol) -> Iterator[tuple[Relational, sp.Expr]]:
    """Yield each comparison whose sides are equal at one value of x, with that value."""
    for relation in sp.ordered(expr.atoms(Relational)):
        places = isolate(relation.lhs - relation.rhs, x, sp.S.Zero) if relation.has(x) else []
        if len(places) == 1:
            yield relation, places[0]


def _at_and_beside(expr: sp.Expr, x: sp.Symbol, place: sp.Expr, inward: int = 0) -> tuple[sp.Expr, sp.Expr]:
    """Return the case that holds at a place, and the formula elsewhere: on one side, if `inward` is not 0."""
    at, beside = {}, {}
    for relation in (relation for relation, own in _comparisons(expr, x) if own == place):
        at[relation] = relation.func(0, 0)
        if isinstance(relation, sp.Eq | sp.Ne):
            beside[relation] = sp.Not(at[relation])
        elif inward and (slope := (relation.lhs - relation.rhs).diff(x)).is_number:
            beside[relation] = relation.func(inward * slope, 0)
    return expr.xreplace(at).xreplace({x: place}), expr.xreplace(beside)


def _is_limit(value: sp.Expr, rest: sp.Expr, x: sp.Symbol, place: sp.Expr, trials: Sequence[Trial]) -> bool:
    """Whether the formula beside a place tends to the value there."""

    def tends(trial: Trial, side: int) -> bool:
        here, near = value_at(value, trial), value_at(rest.xreplace({x: place + side * _BESIDE}), trial)
        return here is not None and near is not None and (agree(near, here) or abs(near - here) < _BESIDE)

    return any(all(tends(trial, side) for trial in trials) for side in (1, -1))


def find_atoms(
    density: sp.Expr, y: sp.Symbol, support: SupportSpec, trials: Sequence[Trial]
) -> tuple[sp.Expr, tuple[Atom, ...]]:
    """Return the continuous part of a density, and its point masses.

    A case holds at one point if it tests for equality, or if it compares y with an end of the support.
    """
    inward = {support.low: 1, support.high: -1}
    places = [p for r, p in _comparisons(density, y) if isinstance(r, sp.Eq | sp.Ne) or p in inward]
    atoms = []
    for place in dict.fromkeys(places):
        mass, rest = _at_and_beside(density, y, place, inward.get(place, 0))
        is_outside = place.is_number and not support.low <= place <= support.high
        if is_outside or (place in inward and not support.closed) or mass == 0 or mass.has(sp.nan, sp.zoo):
            continue
        if rest != density and not _is_limit(mass, rest, y, place, trials):
            density = rest
            atoms.append(Atom(place, mass))
    return density, tuple(atoms)


def without_limit_cases(expr: sp.Expr, shapes: Collection[sp.Symbol], trials: Sequence[Trial]) -> sp.Expr:
    """Drop a case such as `if xi == 0` that only states a limit: it has no derivative in xi."""
    for relation in sp.ordered(expr.atoms(sp.Eq, sp.Ne)):
        for shape in (shape for shape in shapes if relation.free_symbols == {shape}):
            for place in isolate(relation.lhs - relation.rhs, shape, sp.S.Zero):
                value, rest = _at_and_beside(expr, shape, place)
                expr = rest if _is_limit(value, rest, shape, place, trials) else expr
    return expr
