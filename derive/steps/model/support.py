"""What a derivation says of a support that moves, and of point masses."""

import sympy as sp

from derive.notation.tree import Term, compare, row
from derive.spec.syntax import Node
from derive.steps.likelihood_terms import indexed
from derive.steps.model.symbols import Regression, y
from derive.steps.wording import ALTERNATIVES, CONDITIONS, listed, sentences
from derive.symbolic.support.parts import moving_symbols


def possible_case(r: Regression) -> Node:
    """Return the typed density, less the outer cases in which an edge of its support makes it 0."""
    node = r.model.spec.formula.tree
    parts = r.model.parts
    while parts and parts.edges and not parts.atoms and node.kind == "if":
        others = [case for case in node.args[1:] if r.show.meaning(case) != 0]
        if len(others) != 1:
            break
        (node,) = others
    return node


def write_support(r: Regression) -> None:
    """Say where the likelihood has a probability for a factor, and where it is positive."""
    parts, spec = r.model.parts, r.model.spec
    if parts is None:
        return

    def shown(expr: sp.Expr) -> Term:
        return indexed(r.show(r.own(expr.xreplace({spec.y: r.error + r.mu}))), r.show)

    if parts.atoms:
        r.say(
            "likelihood.point-mass",
            places=listed((compare(row(y), "==", shown(atom.place)) for atom in parts.atoms), ALTERNATIVES),
        )
    if parts.edges:
        bounds = listed(
            (compare(shown(e.greater), ">=" if e.closed else ">", shown(e.lesser)) for e in parts.edges),
            CONDITIONS,
        )
        text = "likelihood.constraint-on-others" if parts.atoms else "likelihood.constraint"
        moves = r.prose("likelihood.constraint-moves")
        r.say(sentences(r.prose(text, bounds=bounds), moves if has_moving_edge(r) else ()))


def has_moving_edge(r: Regression) -> bool:
    edges = r.model.parts.edges if r.model.parts else ()
    return any(edge.slack.has(*moving_symbols(r.model.spec)) for edge in edges)
