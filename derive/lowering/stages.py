"""A model to its whole kernel: that of its family, with stages for a curve, layers, a softmax or cuts."""

from dataclasses import replace

import sympy as sp

from derive.errors import SpecError
from derive.lowering import functions as fn
from derive.lowering.curve import lower_curve
from derive.lowering.kernel import CurveKernel, IntervalKernel, ModelKernel, SoftmaxKernel
from derive.lowering.model import RowLowering, lower_model
from derive.lowering.network import lower_layer
from derive.lowering.response import lower_response
from derive.lowering.rules.through_zero import through_zero
from derive.spec.classes import term_spec
from derive.spec.types import CurveSpec, ModelSpec
from derive.symbolic.calculus import derivative
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR, ModelDerivation


def family_spec(spec: ModelSpec) -> ModelSpec:
    """Return the spec whose loss of a row is derived. For classes, that is one class's term."""
    return term_spec(spec) if spec.support.kind == "classes" else spec


def _weight_of_log(loss: sp.Expr, spec: ModelSpec) -> sp.Expr | None:
    """Return c if one class's term is -c log(p), and otherwise None."""
    p = spec.predicts.symbol
    log_p = sp.Symbol("<log p>", real=True)
    in_log = sp.expand_log(loss).xreplace({sp.log(p): log_p})
    weight = -derivative(in_log, log_p)
    if in_log.has(p) or weight.has(log_p):
        return None
    rests = (in_log.xreplace({log_p: sp.S.Zero, spec.y: sp.Integer(y)}) for y in spec.support.outcomes)
    return weight if all(rest == 0 for rest in rests) else None


def _with_softmax(spec: ModelSpec, term: ModelDerivation) -> ModelKernel:
    """The loss is known to be convex in the scores only if it is a cross-entropy with no negative weight."""
    if term.kinked or (term.cusped and term.breakpoints):
        hint = "Newton's method needs a term that is smooth for p between 0 and 1"
        raise SpecError("has a kink, which is not supported for classes", spec.form, hint=hint)
    loss = term.loss.xreplace({ERROR: spec.y - spec.predicts.symbol})
    weight = _weight_of_log(loss, spec)
    is_convex = (
        weight is not None
        and not spec.estimated
        and all(term.signs.nonnegative(weight.xreplace({spec.y: sp.Integer(y)})) for y in (0, 1))
    )
    return replace(
        lower_model(term), spec=spec, convex=is_convex or None, softmax=SoftmaxKernel(loss, weight)
    )


def _curve(curve: CurveSpec, family: ModelDerivation) -> CurveKernel:
    """Lower a curve, with the family's own slopes in the coefficients that the two share."""
    spec = family.spec
    stage = lower_curve(curve, spec.y)
    if not spec.shared:
        return stage
    if family.kinked or family.cusped:
        problem = (
            f"shares `{spec.shared[0].name}` with a `{spec.form}` that has a kink, which is not supported"
        )
        raise SpecError(problem, "curve", hint="give the family a coefficient of its own")
    lowering = RowLowering(family)
    term = lowering.confined(lowering.row(family.objective, {}), {})
    return stage._replace(direct=lowering.derivatives(term, [p.symbol for p in spec.shared], order=1).first)


def _interval(noise: ModelKernel) -> IntervalKernel:
    """Write the density of the noise and its tails as stable functions of the error."""
    derivation = noise.derivation
    y = noise.spec.y
    lowering = RowLowering(derivation)
    tails = (
        None if tail is None else lowering.finished(lowering.stable(through_zero(tail, lowering.signs)))
        for tail in (derivation.cdf, derivation.survival)
    )
    loss = noise.loss.value.xreplace({fn.Error(y, ETA): ERROR, y: ERROR, ETA: sp.S.Zero})
    return IntervalKernel(sp.exp(-loss, evaluate=False), *tails)


def lower_stages(spec: ModelSpec, family: ModelDerivation) -> ModelKernel:
    """Return the kernel of a spec, given the derivation of its `family_spec`."""
    layers = tuple(map(lower_layer, spec.hidden))
    curve = _curve(spec.curve, family) if spec.curve else None
    if spec.support.kind == "classes":
        return replace(_with_softmax(spec, family), layers=layers, curve=curve)
    kernel = lower_model(family)
    return replace(
        kernel,
        layers=layers,
        curve=curve,
        interval=_interval(kernel) if spec.ordered else None,
        response=lower_response(kernel),
    )
