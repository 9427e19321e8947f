"""The Hessian of the objective, and what it says of convexity."""

import sympy as sp

from derive.notation.symbols import parameter_symbol
from derive.notation.tree import (
    INFINITY,
    ONE,
    ZERO,
    Term,
    beside,
    column,
    compare,
    number,
    partial,
    transpose,
)
from derive.steps.forms import convexity
from derive.steps.likelihood_terms import ROWS, m
from derive.steps.model.gradient import ONES, Gradient
from derive.steps.model.symbols import J, Regression, W, X, b, e, h, y
from derive.steps.outline import Prose, define, equal
from derive.steps.writer import Value, constant, listed, sentences

WEIGHTS = Term("diagonal", (column(h),))
_LOG_CONCAVE_LINKS = ("probit", "cloglog")


def _write_stacking(r: Regression) -> None:
    if not r.absorbed:
        r.step(
            "design coefficients",
            "Second derivatives are simplest if the intercept counts as the weight of a feature that is "
            "always 1. So we put a column of ones, {ones}, in front of {X}, and {b} on top of {W}:",
            define(r.design, beside(ONES, X)),
            define(r.coefficients, transpose(beside(b, transpose(W)))),
            ones=ONES,
        )


def _known_ranges(r: Regression, expr: sp.Expr) -> list[Term]:
    """Return what the domains say of the symbols in an expression."""
    facts = []
    for name in sorted(expr.free_symbols, key=lambda name: (name not in r.show.variables, name.name)):
        bounds, letter = r.model.signs.interval(name), r.show(name)
        if bounds.low.at == 0 and bounds.high.at == 1:
            sign = "<=" if bounds.low.reached else "<"
            facts.append(Term("and", (compare(ZERO, sign, letter), compare(letter, sign, ONE))))
        elif bounds.low.at == 0:
            facts.append(compare(letter, ">=" if bounds.low.reached else ">", ZERO))
    return facts


def why_positive(gradient: Gradient) -> Prose:
    """Return the sentence that says why the curvature is positive, or nothing if that is not known."""
    r = gradient.r
    if r.model.signs.positive(gradient.curvature):
        if facts := _known_ranges(r, gradient.curvature):
            return r.prose("The curvature is positive, since {facts}.", facts=listed(facts))
        return r.prose("The curvature is positive, as its formula shows.")
    if r.named_loss == "cross-entropy" and r.model.spec.predicts.link in _LOG_CONCAVE_LINKS:
        text = "The curvature is positive, since {it} and {rest} are strictly log-concave functions of {eta}."
        return r.prose(text, it=r.prediction, rest=ONE - r.prediction)
    return ()


def write_curvature(gradient: Gradient) -> None:
    r, forms = gradient.r, gradient.written(gradient.curvature)
    r.section("Curvature")
    if gradient.curvature == 0:
        text = "Between its kinks the loss is straight, so it has no curvature:"
        r.step("curvature", text, equal(gradient.name(2), ZERO))
        return
    _write_stacking(r)
    hessian = partial(J, r.coefficients, transpose(r.coefficients))
    if gradient.has_constant_curvature:
        r.step(
            "curvature hessian",
            "The curvature of one sample's term is constant, {claim}, so differentiating {@gradient} once "
            "more gives the Hessian",
            equal(hessian, r.show(gradient.curvature / ROWS) * transpose(r.design) * r.design),
            claim=equal(gradient.name(2), *forms),
        )
        return
    if not forms:
        text = "The curvature of one sample's term is too long to be worth printing, so we only name it:"
    elif convexity.is_kinked_by_default(r.model):
        text = "Away from any kinks, the curvature of one sample's term is"
    else:
        text = "The curvature of one sample's term is"
    r.step("curvature", text, define(h, gradient.name(2), *forms))
    text = (
        "Differentiating {@gradient} once more gives the Hessian, which weights each sample by its curvature:"
    )
    line = equal(hessian, ONE / m * transpose(r.design) * WEIGHTS * r.design)
    r.step("hessian", sentences(why_positive(gradient), r.stacks([h]), r.prose(text)), line)


def _convex(gradient: Gradient) -> Prose:
    r = gradient.r
    if r.others:
        text = (
            "For fixed {others}, the loss {ell} is convex in {it}, which is affine in {unknowns}. So {J} is "
            "convex too, and every local minimum is a global one."
        )
    else:
        text = (
            "The loss {ell} is convex in {it}, which is affine in {unknowns}. So {J} is convex "
            "too, and every "
            "local minimum is a global one."
        )
    return r.prose(text, it=gradient.variable)


def _never_convex(gradient: Gradient) -> Prose:
    """Return the sentence that shows that no parameters make the loss convex, if we can show it."""
    r, model = gradient.r, gradient.r.model
    if convexity.is_bounded(model):
        text = "The loss is bounded but not constant, so it is not convex in {it}."
        return r.prose(text, it=gradient.variable)
    if convexity.slope_vanishes(model, gradient.slope):
        limit = Term("limit", (gradient.name(1), e, INFINITY), value=0)
        text = (
            "The slope of a convex loss never falls, but here it falls back to {limit}, so the loss "
            "is not convex."
        )
        return r.prose(text, limit=equal(limit, ZERO))
    outcome = convexity.bounded_outcome(model)
    if outcome is None:
        return ()
    text = "Where {case}, the loss is bounded but not constant, so it is not convex in {it}."
    return r.prose(text, case=compare(y, "==", number(outcome)), it=gradient.variable)


def _condition(r: Regression, found: convexity.Range) -> Term:
    letter = parameter_symbol(found.parameter)
    if found.high is None:
        return compare(letter, ">=", r.show(found.low))
    below = compare(letter, "<=", r.show(found.high))
    return below if found.low is None else Term("and", (compare(r.show(found.low), "<=", letter), below))


def _for_some_values(gradient: Gradient, convex: bool | None) -> Prose:
    """Return the sentences on a loss whose convexity is not proved for every value of its parameters."""
    r, model = gradient.r, gradient.r.model
    found, settings = convexity.convex_range(model, gradient.curvature), convexity.defaults(model)
    values: dict[str, Value] = {
        "it": gradient.variable,
        "defaults": listed(compare(r.show(name), "==", constant(value)) for name, value in settings.items()),
    }
    proved = (
        r.prose("The loss is convex in {it} whenever {range}.", range=_condition(r, found), **values)
        if found
        else ()
    )
    if convex and found:
        text = (
            "That includes the default, {defaults}. Then {J} is convex too, and every local minimum "
            "is a global one."
        )
    elif convex:
        text = (
            "At the default, {defaults}, the loss is convex in {it}. Then {J} is convex too, and "
            "every local minimum is a global one."
        )
    elif found and found.parameter.value is None:
        text = "For other values, {J} may have more than one local minimum."
    elif convex is None:
        text = (
            "It has not been established that the loss is convex in {it}, so {J} may have more than "
            "one local minimum."
        )
    elif r.others:
        text = (
            "For some values of {others} the loss is not convex in {it}, so {J} may have more than "
            "one local minimum."
        )
    elif settings:
        text = (
            "At the default, {defaults}, the loss is not convex in {it}, so {J} may have more than "
            "one local minimum."
        )
    else:
        text = "The loss is not convex in {it}, so {J} may have more than one local minimum."
    return sentences(proved, r.prose(text, **values))


def write_convexity(gradient: Gradient, always: bool | None) -> bool | None:
    """Say for which parameters the loss is convex, and return whether it is at the default settings."""
    r, model = gradient.r, gradient.r.model
    if always:
        r.say(_convex(gradient))
        return True
    if reason := _never_convex(gradient):
        every = listed(map(parameter_symbol, model.spec.parameters))
        if every:
            text = "This holds for every choice of {every}, so {J} may have more than one local minimum."
        else:
            text = "So {J} may have more than one local minimum."
        r.say(sentences(reason, r.prose(text, every=every)))
        return False
    settings = convexity.defaults(model)
    proved = always is None and settings and convexity.is_convex_at(model, gradient.curvature, settings)
    convex = True if proved else always
    r.say(_for_some_values(gradient, convex))
    return convex
