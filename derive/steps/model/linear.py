"""A model's worked derivation: its outline, its recap, and the remarks on its code."""

from collections.abc import Mapping
from dataclasses import replace

from derive.lowering.kernel import ModelKernel
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.lines import Line
from derive.notation.tree import row
from derive.steps.forms.convexity import is_kinked_by_default
from derive.steps.model.code_names import code_names
from derive.steps.model.curvature import write_convexity, write_curvature
from derive.steps.model.em import Predictor, write_em
from derive.steps.model.gradient import Gradient
from derive.steps.model.kinks import write_kinks
from derive.steps.model.likelihood import write_likelihood, write_loss, write_notation
from derive.steps.model.moments import write_moments
from derive.steps.model.parameters import how_others_are_fitted, write_parameters
from derive.steps.model.prior import linear_weights, write_penalty
from derive.steps.model.shrinkage import write_penalized_solver, write_shrinkage
from derive.steps.model.solution import write_information, write_solution
from derive.steps.model.support import has_moving_edge
from derive.steps.model.symbols import Regression, W, b, eta
from derive.steps.outline import Steps, equal
from derive.steps.wording import Prose, sentences
from derive.symbolic.links import ETA


def _write_recap(gradient: Gradient, *penalized: Line) -> None:
    r = gradient.r
    value = next(line.terms[-1] for line in r.lines("prediction") if line.terms[0] == row(r.prediction))
    prediction = equal(row(r.prediction), value.put({row(eta): r.linear}))
    gradient.write_recap(prediction, *r.lines("gradient"), *r.lines("chain-rule")[1:], *penalized)


def _method(r: Regression, convex: bool | None) -> Prose:
    """Return what the derived facts mean for `fit`, with the settings at their defaults."""
    model = r.model
    if model.least_squares is not None:
        return r.prose("fit.least-squares")
    if model.piecewise_linear and convex:
        return r.prose("fit.linear-program")
    newton = r.prose("fit.newton")
    if model.breakpoints is None or not is_kinked_by_default(model):
        return newton
    return sentences(newton, r.prose("fit.convex-kinks"))


def _write_code_remarks(r: Regression, convex: bool | None) -> None:
    r.code_section()
    if r.absorbed:
        r.say("code.intercept-apart")
    opening = r.prose("fit.no-learning-rate")
    edge = r.prose("fit.barrier") if has_moving_edge(r) else ()
    doubt = () if convex else r.prose("fit.local")
    r.say(sentences(opening, _method(r, convex), how_others_are_fitted(r), edge, doubt))


def _write_plain(gradient: Gradient, always_convex: bool | None) -> None:
    r = gradient.r
    gradient.write_update()
    write_curvature(gradient)
    convex = write_convexity(gradient, always_convex)
    write_solution(gradient, convex)
    write_parameters(r)
    write_em(r, [Predictor(r.model.spec.predicts, ETA, W, None if r.absorbed else b)])
    write_information(gradient)
    write_moments(r, gradient.natural)
    _write_recap(gradient)
    _write_code_remarks(r, convex)


def _write_penalized(gradient: Gradient, always_convex: bool | None) -> None:
    r = gradient.r
    write_curvature(gradient)
    convex = write_convexity(gradient, always_convex)
    penalized = write_penalty(r, r.model, linear_weights(r))
    penalized.write_update()
    if gradient.has_convex_kink:
        r.say("gradient.shrinking-rate")
    write_shrinkage(r, penalized, gradient.curvature)
    write_parameters(r)
    _write_recap(gradient, *r.lines("penalized-cost"), r.lines("penalized-gradient")[0])
    write_penalized_solver(r, penalized, bool(convex) and penalized.prior.convex)


def linear_steps(
    kernel: ModelKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation of a model. `symbols` renames, as in {"W": "theta"}."""
    model = kernel.derivation
    r = Regression(model, symbols, notation)
    r.section("heading.model")
    write_notation(r)
    (write_likelihood if model.likelihood else write_loss)(r)

    r.section("heading.gradient")
    gradient = Gradient(r)
    gradient.write_slope()
    write_kinks(gradient)
    gradient.write_chain_rule()
    (_write_plain if model.prior is None else _write_penalized)(gradient, kernel.convex)
    names = code_names(model)
    if r.absorbed:  # the remarks say how these differ
        names = {role: name for role, name in names.items() if role not in ("W", "b", "X")}
    return replace(r.finish(names, model), of_row=gradient.of_row())
