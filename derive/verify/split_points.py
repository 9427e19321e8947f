"""The values of y at which a density may jump, be infinite or hold a point mass, as numbers."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sympy as sp

from derive.symbolic.breakpoints import find_split_points
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import number_at


class SplitPoints(NamedTuple):
    cuts: list[float]
    atoms: list[float]


def split_points(derivation: ModelDerivation) -> list[sp.Expr]:
    spec, parts = derivation.spec, derivation.parts
    if spec.support.discrete:
        return []
    in_y = derivation.formula.xreplace({ERROR: spec.y - spec.predicts.symbol})
    return [*find_split_points(in_y, spec.y), *(edge.end for edge in (parts.edges if parts else ()))]


def split_points_at(
    derivation: ModelDerivation, points: Iterable[sp.Expr], values: Mapping[str, float]
) -> SplitPoints:
    """Evaluate the split points and the places of the atoms, given each name's value."""

    def numbers(exprs: Iterable[sp.Expr]) -> list[float]:
        found = (number_at(e, {s: sp.Float(values[s.name], 30) for s in e.free_symbols}) for e in exprs)
        return sorted({float(number) for number in found if number.is_finite})

    atoms = numbers(atom.place for atom in (derivation.parts.atoms if derivation.parts else ()))
    return SplitPoints(sorted({*numbers(points), *atoms}), atoms)
