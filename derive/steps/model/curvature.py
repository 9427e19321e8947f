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
from derive.steps.outline import define, equal
from derive.steps.wording import CONDITIONS, Prose, Value, listed, sentences
from derive.steps.writer import constant
from derive.symbolic.intervals import REAL

WEIGHTS = Term("diagonal", (column(h),))
_LOG_CONCAVE_LINKS = ("probit", "cloglog")


def _write_stacking(r: Regression) -> None:
    if not r.absorbed:
        r.step(
            "design coefficients",
            "curvature.stacking",
            define(r.design, beside(ONES, X)),
            define(r.coefficients, transpose(beside(b, transpose(W)))),
            ones=ONES,
        )


def _known_ranges(r: Regression, expr: sp.Expr) -> list[Term]:
    """Return what the domains say of the symbols on which the sign of an expression rests."""
    facts = []
    for name in sorted(expr.free_symbols, key=lambda name: (name not in r.show.variables, name.name)):
        bounds = r.model.signs.interval(name)
        letter = r.show(name)
        if name not in r.show.variables and r.model.signs.given({name: REAL}).positive(expr):
            continue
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
            return r.prose("curvature.positive-since", facts=listed(facts, CONDITIONS))
        return r.prose("curvature.positive")
    if r.named_loss == "cross-entropy" and r.model.spec.predicts.link in _LOG_CONCAVE_LINKS:
        return r.prose("curvature.positive-log-concave", it=r.prediction, rest=ONE - r.prediction)
    return ()


def write_curvature(gradient: Gradient) -> None:
    r = gradient.r
    forms = gradient.written(gradient.curvature)
    r.section("heading.curvature")
    if gradient.curvature == 0:
        r.step("curvature", "curvature.none", equal(gradient.name(2), ZERO))
        return
    _write_stacking(r)
    hessian = partial(J, r.coefficients, transpose(r.coefficients))
    if gradient.has_constant_curvature:
        r.step(
            "curvature hessian",
            "curvature.constant",
            equal(hessian, r.show(gradient.curvature / ROWS) * transpose(r.design) * r.design),
            claim=equal(gradient.name(2), *forms),
        )
        return
    if not forms:
        text = "curvature.too-long"
    elif convexity.is_kinked_by_default(r.model):
        text = "curvature.between-kinks"
    else:
        text = "curvature.of-term"
    if gradient.natural:
        forms.insert(0, gradient.natural.by_name(2))
    r.step("curvature", text, define(h, gradient.name(2), *forms))
    line = equal(hessian, ONE / m * transpose(r.design) * WEIGHTS * r.design)
    r.step("hessian", sentences(why_positive(gradient), r.stacks([h]), r.prose("curvature.hessian")), line)


def _convex(gradient: Gradient) -> Prose:
    r = gradient.r
    text = "convexity.convex-others-fixed" if r.others else "convexity.convex"
    return r.prose(text, it=gradient.variable)


def _never_convex(gradient: Gradient) -> Prose:
    """Return the sentence that shows that no parameters make the loss convex, if we can show it."""
    r = gradient.r
    model = gradient.r.model
    if convexity.is_bounded(model):
        return r.prose("convexity.bounded", it=gradient.variable)
    if convexity.slope_vanishes(model, gradient.slope):
        limit = Term("limit", (gradient.name(1), e, INFINITY), value=0)
        return r.prose("convexity.slope-falls", limit=equal(limit, ZERO))
    outcome = convexity.bounded_outcome(model)
    if outcome is None:
        return ()
    return r.prose("convexity.bounded-in-case", case=compare(y, "==", number(outcome)), it=gradient.variable)


def _condition(r: Regression, found: convexity.Range) -> Term:
    letter = parameter_symbol(found.parameter)
    if found.high is None:
        return compare(letter, ">=", r.show(found.low))
    below = compare(letter, "<=", r.show(found.high))
    return below if found.low is None else Term("and", (compare(r.show(found.low), "<=", letter), below))


def _for_some_values(gradient: Gradient, convex: bool | None) -> Prose:
    """Return the sentences on a loss whose convexity is not proved for every value of its parameters."""
    r = gradient.r
    model = gradient.r.model
    found = convexity.convex_range(model, gradient.curvature)
    settings = {name: value for name, value in convexity.defaults(model).items() if r.objective.has(name)}
    others = [parameter_symbol(p) for p in model.spec.estimated if r.objective.has(p.symbol)]
    values: dict[str, Value] = {
        "it": gradient.variable,
        "others": listed(others),
        "defaults": listed(compare(r.show(name), "==", constant(value)) for name, value in settings.items()),
    }
    proved = r.prose("convexity.within-range", range=_condition(r, found), **values) if found else ()
    if convex and found:
        text = "convexity.range-has-default"
    elif convex and settings:
        text = "convexity.at-default"
    elif convex:
        text = "convexity.convex"
    elif found and found.parameter.value is None:
        text = "convexity.outside-range"
    elif convex is None:
        text = "convexity.unknown"
    elif others:
        text = "convexity.not-for-some"
    elif settings:
        text = "convexity.not-at-default"
    else:
        text = "convexity.not-convex"
    return sentences(proved, r.prose(text, **values))


def write_convexity(gradient: Gradient, always: bool | None) -> bool | None:
    """Say for which parameters the loss is convex, and return whether it is at the default settings."""
    r = gradient.r
    model = gradient.r.model
    if always:
        if not model.signs.nonnegative(gradient.curvature) and gradient.family:
            gradient.family.write_variance(gradient.in_row.without_rows())
        r.say(_convex(gradient))
        return True
    if reason := _never_convex(gradient):
        every = listed(parameter_symbol(p) for p in model.spec.parameters if r.objective.has(p.symbol))
        text = "convexity.never" if every else "convexity.several-minima"
        r.say(sentences(reason, r.prose(text, every=every)))
        return False
    settings = convexity.defaults(model)
    proved = always is None and settings and convexity.is_convex_at(model, gradient.curvature, settings)
    convex = True if proved else always
    r.say(_for_some_values(gradient, convex))
    return convex
