"""The edges of a support as the solver's slacks, and as the condition under which a row's loss is finite."""

from collections.abc import Callable

import sympy as sp

from derive.lowering import functions as fn
from derive.symbolic.intervals import Signs
from derive.symbolic.support.edges import Edge
from derive.symbolic.support.parts import Parts

Substitution = Callable[[sp.Expr], sp.Expr]


def edge_sides(edge: Edge, substituted: Substitution, signs: Signs) -> tuple[sp.Expr, sp.Expr]:
    """Return the greater and the lesser side, as logarithms if one is a parameter with a log link.

    The slack is then linear in it, and a parameter held at the least y does not round past that y.
    """
    sides = substituted(edge.greater), substituted(edge.lesser)
    is_linked = [isinstance(side, sp.exp | fn.Natural) for side in sides]
    if not any(is_linked) or not all(map(signs.positive, sides)):
        return sides
    greater, lesser = (s.args[0] if linked else sp.log(s) for s, linked in zip(sides, is_linked, strict=True))
    return greater, lesser


def is_possible(parts: Parts, y: sp.Symbol, substituted: Substitution, signs: Signs) -> sp.Basic:
    """Return the condition that y lies within every edge, or at a point mass."""
    inside = ((sp.Ge if e.closed else sp.Gt)(*edge_sides(e, substituted, signs)) for e in parts.edges)
    return sp.Or(sp.And(*inside), *(sp.Eq(y, atom.place) for atom in parts.atoms))
