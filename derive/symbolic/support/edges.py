"""The inequalities outside of which a density is 0, as in `... if 1 + xi*y/s > 0 else 0`."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from derive.symbolic.breakpoints import switches
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import isolate
from derive.symbolic.intervals import Signs


class Edge(NamedTuple):
    """greater > lesser, which holds on one side of a value of the variable."""

    greater: sp.Expr
    lesser: sp.Expr
    closed: bool  # the two may be equal
    end: sp.Expr  # the value at which they are
    rise: sp.Expr  # positive if that is the support's lower end, and negative if it is the upper one

    @property
    def slack(self) -> sp.Expr:
        return self.greater - self.lesser


def _floored(factor: sp.Expr) -> sp.Expr | None:
    """Return t for a factor max(0, t)^k, which is how textbooks write t^k on a support t > 0."""
    base, exponent = factor.as_base_exp()
    if isinstance(base, sp.Max) and len(base.args) == 2 and 0 in base.args and exponent.free_symbols:
        return sp.Add(*base.args)
    return None


def _peeled(density: sp.Expr) -> tuple[sp.Expr, sp.Basic]:
    """Return a density without its cases of 0, and the condition under which none of them holds."""
    if density.is_Mul:
        factors, conditions = zip(*map(_peeled, density.args), strict=True)
        return sp.Mul(*factors), sp.And(*conditions)
    if (base := _floored(density)) is not None:
        return base**density.exp, base > 0
    if isinstance(density, sp.Piecewise):
        (first, condition), *others = density.args
        if first == 0:
            inside, more = _peeled(sp.Piecewise(*others))
            return inside, sp.And(sp.Not(condition), more)
        if len(others) == 1 and others[0].expr == 0:
            inside, more = _peeled(first)
            return inside, sp.And(condition, more)
    return density, sp.true


def _sides(relation: Relational) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return the greater and the lesser side; |u| < h gives two pairs."""
    sizes = relation.lts.atoms(sp.Abs)
    if len(sizes) == 1 and (relation.lts / (size := sizes.pop())).is_positive:
        return [(relation.gts, relation.lts.xreplace({size: side * size.args[0]})) for side in (-1, 1)]
    return [(relation.gts, relation.lts)]


def _edge(greater: sp.Expr, lesser: sp.Expr, closed: bool, x: sp.Symbol, signs: Signs) -> Edge | None:
    """Return the edge, if the inequality is smooth and monotone in x."""
    slack = greater - lesser
    ends = isolate(slack, x, sp.S.Zero)
    rise, rest = sp.factor_terms(derivative(slack, x)).as_independent(x, as_Add=False)
    if len(ends) != 1 or any(switches(slack, s) for s in slack.free_symbols) or not signs.positive(rest):
        return None
    return Edge(greater, lesser, closed, sp.expand_mul(ends[0]), rise)


def find_edges(density: sp.Expr, x: sp.Symbol, signs: Signs) -> tuple[sp.Expr, tuple[Edge, ...]]:
    """Return the density inside its support, and the edges. With none that can move, it stays as it is.

    >>> y, m = sp.symbols("y m", positive=True)
    >>> inside, (edge,) = find_edges(sp.Piecewise((m / y**2, y >= m), (0, True)), y, Signs({}))
    >>> inside, edge.slack, edge.end
    (m/y**2, -m + y, m)
    """
    inside, condition = _peeled(density)
    relations = list(sp.ordered(sp.And.make_args(sp.to_nnf(condition, simplify=False))))
    if condition.free_symbols <= {x} or not all(
        isinstance(r, sp.Gt | sp.Ge | sp.Lt | sp.Le) for r in relations
    ):
        return density, ()
    found = [_edge(*pair, isinstance(r, sp.Ge | sp.Le), x, signs) for r in relations for pair in _sides(r)]
    edges = tuple(edge for edge in found if edge is not None)
    return (within_edges(inside, edges), edges) if len(edges) == len(found) else (density, ())


def within_edges(expr: sp.Expr, edges: Sequence[Edge]) -> sp.Expr:
    """Return an expression with the cases decided that the edges decide."""

    def is_slack(part: sp.Expr) -> bool:
        return any(sp.expand_mul(part - edge.slack) == 0 for edge in edges)

    decided = {}
    for relation in expr.atoms(sp.Gt, sp.Ge, sp.Lt, sp.Le):
        if is_slack(gap := relation.gts - relation.lts) or is_slack(-gap):
            decided[relation] = sp.true if is_slack(gap) else sp.false
    for floor in expr.atoms(sp.Max):
        if len(floor.args) == 2 and 0 in floor.args and is_slack(sp.Add(*floor.args)):
            decided[floor] = sp.Add(*floor.args)
    return expr.xreplace(decided)
