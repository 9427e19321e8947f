"""A model of classes to its kernel. One class's term is differentiated; the runtime has the chain rule."""

from dataclasses import dataclass

import sympy as sp

from derive.errors import SpecError
from derive.lowering.model import ModelKernel, lower_model
from derive.spec.classes import term_spec
from derive.spec.types import ModelSpec
from derive.symbolic.calculus import derivative
from derive.symbolic.model import ERROR, derive_model


@dataclass(frozen=True)
class ClassKernel:
    """The mathematics of a model of classes."""

    spec: ModelSpec
    term: ModelKernel  # in the class's log odds, from which both p and 1 - p keep their digits
    loss: sp.Expr  # the same term, in y and p
    weight: sp.Expr | None  # c, where the term is -c log(p): the loss is then a cross-entropy
    convex: bool  # in the scores; False where that is not established


def _weight_of_log(loss: sp.Expr, spec: ModelSpec) -> sp.Expr | None:
    p = spec.predicts.symbol
    log_p = sp.Symbol("<log p>", real=True)
    in_log = sp.expand_log(loss).xreplace({sp.log(p): log_p})
    weight = -derivative(in_log, log_p)
    if in_log.has(p) or weight.has(log_p):
        return None
    rests = (in_log.xreplace({log_p: sp.S.Zero, spec.y: sp.Integer(y)}) for y in spec.support.outcomes)
    return weight if all(rest == 0 for rest in rests) else None


def lower_classes(spec: ModelSpec) -> ClassKernel:
    """Derive and lower one class's term, and find whether it is linear in log p."""
    derivation = derive_model(term_spec(spec))
    if derivation.kinked or (derivation.cusped and derivation.breakpoints):
        hint = "Newton's method needs a term that is smooth for p between 0 and 1"
        raise SpecError("has a kink, which is not supported for classes", spec.form, hint=hint)
    loss = derivation.loss.xreplace({ERROR: spec.y - spec.predicts.symbol})
    weight = _weight_of_log(loss, spec)
    by_outcome = [] if weight is None else [weight.xreplace({spec.y: sp.Integer(y)}) for y in (0, 1)]
    convex = weight is not None and all(map(derivation.signs.nonnegative, by_outcome))
    return ClassKernel(spec, lower_model(derivation), loss, weight, convex)
