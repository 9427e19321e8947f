"""What a derivation says of a support that moves, and of point masses."""

import sympy as sp

from derive.notation.tree import Term, compare, row
from derive.spec.syntax import Node
from derive.steps.likelihood_terms import indexed
from derive.steps.model.symbols import Regression, y
from derive.steps.writer import listed, only_if
from derive.symbolic.support.parts import moving_symbols


def possible_case(r: Regression) -> Node:
    """Return the typed density, less the outer cases in which an edge of its support makes it 0."""
    node, parts = r.model.spec.formula.tree, r.model.parts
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
            "Where {places}, the factor is not a density but the probability of that very value.",
            places=listed((compare(row(y), "==", shown(atom.place)) for atom in parts.atoms), " or "),
        )
    if parts.edges:
        moves = any(edge.slack.has(*moving_symbols(spec)) for edge in parts.edges)
        text = "The likelihood is 0 unless {bounds} in every" + only_if(parts.atoms, " other") + " sample"
        text += ", so all that follows is under that constraint."
        text += only_if(
            moves,
            " It moves with the estimates. The maximum may lie on its edge, where the gradient need not "
            "vanish and the usual standard errors do not hold; `fit` finds such a point by a barrier method.",
        )
        bounds = (compare(shown(e.greater), ">=" if e.closed else ">", shown(e.lesser)) for e in parts.edges)
        r.say(text, bounds=listed(bounds))
