"""The mass Z of a typed formula in mpmath, for checks that take finite differences of it.

An adaptive rule would change its nodes within a difference. So a rule is chosen once for each point, and
gives log Z there to second order. Nothing here uses the runtime's quadrature, or the mean of a score.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import mpmath
import sympy as sp
from mpmath import mpf

from derive.spec.syntax import Node, Span
from derive.symbolic.probes import number_at

Evaluate = Callable[[Node, Mapping[str, mpf]], mpf]
Differences = Callable[[Callable[[list[mpf]], mpf], Sequence[float]], list[mpf]]

_DIGITS = 70  # a second difference loses 42 of them
_CENTRE_DIGITS = 12  # all the points of one difference round to the same centre
_ZERO = 1e-18  # and so do those around 0
_SETTLED = 1e-9  # two rules that agree so far leave the finer with nearly twice the digits
_NEGLIGIBLE = 1e-18  # a node's share of the mass
_REACH, _FINEST = 5, 7  # of the tanh-sinh rule: its last node, and how often its step is halved
_TERMS = 2000  # that are added one by one. Euler-Maclaurin's first correction then leaves twelve digits


class _Node(NamedTuple):
    """A node at a share of the way between two ends, or at a distance from the one that is finite."""

    piece: int
    place: mpf
    weight: mpf


class _Rule:
    """A rule for one span, chosen at some values of its names. Its nodes move with the ends of its pieces."""

    def __init__(self, span: Span, values: Mapping[str, mpf], evaluate: Evaluate) -> None:
        self.span = span
        self.evaluate = evaluate
        self.counts: list[tuple[int, mpf]] = []  # whole numbers, each with its weight
        self.ends: list[sp.Expr] = self._add_terms(values) if span.whole else self._ends(values)
        self.nodes = self._settled_nodes(values) if self.ends else []

    def _height(self, y: mpf, values: Mapping[str, mpf]) -> mpf:
        """What is undefined has no mass."""
        centre = values.get(self.span.location, mpf(0))
        height = self.evaluate(
            self.span.body, {**values, self.span.location: centre, "y": y, "e": y - centre}
        )
        return height if height > 0 else mpf(0)

    def _add_terms(self, values: Mapping[str, mpf]) -> list[sp.Expr]:
        """Take the first terms of a sum, and return the ends of any integral that stands for the rest."""
        total = mpf(0)
        for y in range(_TERMS):
            term = self._height(mpf(y), values)
            total += term
            self.counts += [(y, mpf(1))] if term else []
            if term < _NEGLIGIBLE * total and self._height(mpf(2 * y), values) <= term:
                return []
        self.counts += [(_TERMS - 1, mpf(-1) / 24), (_TERMS, mpf(1) / 24)]
        return [_TERMS - sp.S.Half, sp.oo]

    def _ends(self, values: Mapping[str, mpf]) -> list[sp.Expr]:
        low, high = self.span.low, self.span.high
        cuts = {_number(cut, values): cut for cut in (sp.S.Zero, *self.span.cuts)}
        inside = sorted(y for y in cuts if _number(low, values) < y < _number(high, values))
        return [low, *(cuts[y] for y in inside), high]

    def _masses(self, nodes: Sequence[_Node], values: Mapping[str, mpf]) -> Iterator[mpf]:
        pieces = list(pairwise(_number(end, values) for end in self.ends))
        for piece, place, weight in nodes:
            low, high = pieces[piece]
            origin, direction = (high, -1) if mpmath.isinf(low) else (low, 1)
            unit = mpmath.hypot(1, origin) if mpmath.isinf(high - low) else high - low
            yield weight * unit * self._height(origin + direction * unit * place, values)

    def _nodes_at(self, t: mpf) -> Iterator[_Node]:
        stretched, slope = mpmath.pi * mpmath.sinh(t), mpmath.pi * mpmath.cosh(t)
        for piece, (low, high) in enumerate(pairwise(self.ends)):
            if low.is_infinite or high.is_infinite:
                distance = mpmath.exp(stretched)
                yield _Node(piece, distance, distance * slope)
            else:
                share = mpmath.sigmoid(stretched)
                yield _Node(piece, share, share * mpmath.sigmoid(-stretched) * slope)

    def _settled_nodes(self, values: Mapping[str, mpf]) -> list[_Node]:
        """Halve the step until the mass settles, and keep the nodes that bear on it."""
        masses: dict[_Node, mpf] = {}
        previous = mpmath.nan
        for halvings in range(_FINEST + 1):
            step = mpf(2) ** -halvings
            last = _REACH * 2**halvings
            places = (k * step for k in range(-last, last + 1) if k % 2 or not halvings)
            nodes = [node for t in places for node in self._nodes_at(t)]
            masses |= zip(nodes, self._masses(nodes, values), strict=True)
            total = mpmath.fsum(masses.values())
            outermost = (masses[node] for t in (-_REACH, _REACH) for node in self._nodes_at(mpf(t)))
            if max(outermost) > _SETTLED * total:  # the mass goes on beyond the rule
                break
            if abs(total * step - previous) < _SETTLED * previous:
                kept = (node for node, mass in masses.items() if mass > _NEGLIGIBLE * total)
                return [node._replace(weight=node.weight * step) for node in kept]
            previous = total * step
        raise ArithmeticError("the mass does not settle")

    def mass(self, values: Mapping[str, mpf]) -> mpf:
        terms = (weight * self._height(mpf(y), values) for y, weight in self.counts)
        return mpmath.fsum(terms) + mpmath.fsum(self._masses(self.nodes, values))


def _number(expr: sp.Expr, values: Mapping[str, mpf]) -> mpf:
    value = number_at(expr, {s: sp.Float(values[s.name], _DIGITS) for s in expr.free_symbols}, _DIGITS)
    return mpf(value) if value.is_finite else mpf(float(value))


@lru_cache(maxsize=1024)
def _expansion(
    mass: Node, centre: tuple[float, ...], evaluate: Evaluate, differences: Differences
) -> list[mpf] | None:
    """Return log Z and its derivatives at a point, or None if no rule settles there."""
    assert mass.span is not None
    names = [name.text for name in mass.args]
    with mpmath.workdps(_DIGITS):
        try:
            rule = _Rule(mass.span, dict(zip(names, map(mpf, centre), strict=True)), evaluate)
        except ArithmeticError:
            return None
        return differences(lambda at: mpmath.log(rule.mass(dict(zip(names, at, strict=True)))), centre)


def precise_mass(mass: Node, point: Sequence[mpf], evaluate: Evaluate, differences: Differences) -> mpf:
    """Return Z at some values of its arguments, or NaN if it is infinite or out of reach.

    `evaluate` and `differences` are the oracle's, which calls this for a node of the kind "mass".
    """
    centre = tuple(float(mpmath.nstr(mpmath.chop(value, _ZERO), _CENTRE_DIGITS)) for value in point)
    terms = _expansion(mass, centre, evaluate, differences)
    if terms is None:
        return mpmath.nan
    steps = [value - middle for value, middle in zip(point, centre, strict=True)]
    pairs = combinations_with_replacement(range(len(steps)), 2)
    powers = [1, *steps, *(steps[j] * steps[k] / (2 if j == k else 1) for j, k in pairs)]
    return mpmath.exp(mpmath.fsum(term * power for term, power in zip(terms, powers, strict=True) if power))
