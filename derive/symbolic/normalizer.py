"""A formula divided by a mass Z that has no closed form, and so stays a function of the parameters."""

from dataclasses import replace

import sympy as sp

from derive.errors import SpecError
from derive.spec.formula import Formula
from derive.spec.normalizer import Mass
from derive.spec.syntax import Node, Span
from derive.spec.types import ModelSpec
from derive.symbolic.breakpoints import find_split_points


def _is_shifted(spec: ModelSpec, in_y: sp.Expr) -> bool:
    """Whether the linear predictor only moves the formula along the whole line, which leaves Z as it is."""
    mu = spec.predicts.symbol
    is_free = spec.support.kind == "real" and spec.predicts.link == "identity"
    return is_free and not in_y.xreplace({spec.y: spec.y + mu}).has(mu)


def with_numeric_mass(spec: ModelSpec) -> ModelSpec:
    """Return a spec that has `normalize`, with its typed formula over Z as the density."""
    assert spec.statement is not None
    if spec.hidden:
        raise SpecError("found no closed form of the mass, which a network's code needs", "normalize")
    typed = spec.statement.typed
    mu = spec.predicts.symbol
    support = spec.support
    in_y = typed.expr if spec.e is None else typed.expr.xreplace({spec.e: spec.y - mu})
    used = [name for name in spec.keywords if in_y.has(name.symbol)]
    if _is_shifted(spec, in_y):
        in_y = in_y.xreplace({mu: sp.S.Zero})
    else:
        used.insert(0, spec.predicts)
    cuts = () if support.discrete else tuple(find_split_points(in_y, spec.y))
    span = Span(typed.tree, support.low, support.high, support.discrete, spec.predicts.name, cuts)
    column = len(typed.text) + 1  # it is shown after all that was typed
    tree = Node("mass", column, tuple(Node("name", column, text=each.name) for each in used), span=span)
    mass = Formula("normalize", "Z", tree, Mass(*(each.symbol for each in used)))
    density = replace(typed, tree=Node("/", 1, (typed.tree, tree)), expr=typed.expr / mass.expr)
    return replace(spec, formula=density, statement=replace(spec.statement, derived=mass))
