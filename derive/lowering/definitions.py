"""An author's definitions as they stand in a kernel's expressions, so that code can call them by name."""

from collections.abc import Callable, Iterable

import sympy as sp

from derive.lowering.model import ModelKernel, RowLowering, finished
from derive.lowering.rewrite import stabilize
from derive.spec.formula import Formula
from derive.symbolic.definitions import Defined, is_worth_marking, marked_throughout
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import as_gammas

Marks = dict[Defined, str]  # the name of each definition, each after those that it holds


def _marks(definitions: Iterable[Formula], lowered: Callable[[sp.Expr], sp.Expr]) -> Marks:
    marks: Marks = {}
    for definition in definitions:
        part = marked_throughout(lowered(definition.expr), (mark.args[0] for mark in marks))
        if is_worth_marking(part) and not isinstance(part, Defined):
            marks[Defined(part)] = definition.name
    return marks


def formula_marks(formula: Formula, signs: Signs) -> Marks:
    """Return the marks for a formula that is lowered in its own symbols, as a curve or a map is."""
    return _marks(formula.definitions, lambda expr: finished(stabilize(as_gammas(expr), signs), signs, ()))


def row_marks(kernel: ModelKernel, on_link_scale: bool) -> Marks:
    """Return the marks for a row's loss, whose estimated parameters are natural or `on_link_scale`."""
    derivation = kernel.derivation
    if not derivation.spec.formula.definitions:
        return {}
    lowering = RowLowering(derivation)
    values = {p.symbol: value for p, value in kernel.natural.items()} if on_link_scale else {}

    def lowered(expr: sp.Expr) -> sp.Expr:
        return lowering.finished(lowering.stable(lowering.substituted(derivation.with_error(expr), values)))

    return _marks(derivation.spec.formula.definitions, lowered)
