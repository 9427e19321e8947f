"""A model's worked derivation: its outline, and the closing parts that say how the minimum is found."""

from collections.abc import Mapping

import sympy as sp

from derive.lowering.model import ModelKernel
from derive.spec.types import Parameter
from derive.steps.gradient import LONGEST, ONES, Gradient
from derive.steps.kinks import write_kinks
from derive.steps.likelihood import LOG_LIKELIHOOD, write_likelihood, write_loss, write_notation
from derive.steps.notation import parameter_symbol
from derive.steps.outline import Line, Steps, define, equal
from derive.steps.regression import ROWS, J, Regression, W, X, b, h, y
from derive.steps.terms import ONE, Term, column, partial, row, symbol, transpose
from derive.steps.tidy import tidy
from derive.steps.writer import prose
from derive.symbolic.calculus import derivative
from derive.symbolic.model import COST

_FUNCTIONS = ("prediction", "cost_function", "gradient", "gradient_descent")


def _write_convexity(r: Regression, variable: Term, convex: bool | None) -> None:
    held = ", with the other parameters held fixed" if r.model.spec.estimated else ""
    depends = " for every value of the parameters" if r.model.spec.parameters else ""
    text = {
        True: f"The loss is convex in {{it}}, which is an affine function of {{W}} and {{b}}. So {{J}} is convex{held}, "
        "and every local minimum is a global one.",
        False: f"The loss is not convex in {{it}}{depends}, so {{J}} may have more than one local minimum.",
        None: "Whether the loss is convex in {it} was not established, so {J} may have more than one local minimum.",
    }[convex]
    r.say(
        text.replace("is not convex in {it} for every", "fails to be convex in {it} for at least one"),
        it=variable,
    )


def _write_normal_equations(r: Regression, curvature: sp.Expr) -> None:
    assert r.model.least_squares is not None
    target = r.model.least_squares.target
    weighted = curvature.has(*r.variables)
    aim, where = y, prose("")
    if target != r.model.spec.y:
        aim = symbol("t")
        best = define(row(aim), r.indexed(r.show(r.own(target))))
        where = prose("Let {vector}, where {best}. ", vector=r.stacks([aim]), best=best)
    weights = Term("diagonal", (column(h),)) if weighted else ONE
    scale = r.show(ROWS if weighted else ROWS / curvature)
    fitted = X * W + b * ONES
    r.step(
        "normal-equations",
        "{where}The objective is quadratic, so setting its gradient to zero gives a linear system for the minimum, the normal "
        "equations:",
        *(
            Line(
                (left * weights * fitted, left * weights * column(aim)), "stationary", (scale, partial(J, v))
            )
            for left, v in ((transpose(X), W), (transpose(ONES), b))
        ),
        where=where,
    )


def _write_score(r: Regression, parameter: Parameter, label: str) -> None:
    model, theta, letter = r.model, parameter.symbol, parameter_symbol(parameter)
    factor, constant = r.own(model.factor), r.own(model.constant).xreplace({sp.oo: sp.S.Zero})
    pieces = [factor * part for part in sp.Add.make_args(r.objective)] + list(sp.Add.make_args(constant))
    slopes = [-derivative(piece, theta) for piece in pieces]
    score = sp.Add(*(tidy(part, r.show) for slope in slopes for part in sp.Add.make_args(slope)))
    if sum(part.is_Piecewise for part in sp.Add.make_args(score)) == 2:
        score = sp.piecewise_fold(score)
    left, right = partial(LOG_LIKELIHOOD, letter), r.split_sum(score)
    if right.size > LONGEST:
        r.say("The score of {it}, {score}, is too long to be worth printing.", it=letter, score=left)
        return
    r.step(
        label,
        "The score of {it} is the derivative of {@log-likelihood} by it:",
        equal(left, right),
        it=letter,
    )
    if model.estimates is None:
        return
    # The estimate is a power of J, so the opposite power of it is a mean or the reciprocal of one.
    power = model.estimates[0].as_independent(COST, as_Add=False)[1].as_base_exp()[1]
    value = sp.powdenest(model.estimates[0] ** (1 / power))
    if power.is_number and (value / COST).is_number:
        estimate = Term("estimate", (letter,))
        shown = estimate ** r.show(1 / power) if power > 0 else ONE / estimate ** r.show(-1 / power)
        gap = theta ** (1 / power) - value
        scale = sp.cancel(
            gap / (-ROWS * derivative(factor * COST + constant.as_independent(*r.variables)[0], theta))
        )
        if not scale.has(COST, *r.variables):
            terms = shown, r.one_sum(r.objective, value / COST / ROWS), r.show(value / COST) * J(W, b)
            line = Line(terms, "stationary", (r.show(scale), left))
            r.step("estimate", "Setting the score to zero gives the estimate in closed form:", line)


def _solver(r: Regression, convex: bool | None) -> str:
    """Return what the derived facts mean for `fit`."""
    model = r.model
    others = " together with the other parameters" if model.spec.estimated and model.estimates is None else ""
    if model.least_squares is not None and not others:
        return "`fit` solves the least-squares problem {@normal-equations} directly, with no learning rate."
    if model.piecewise_linear and convex:
        return (
            "The loss is convex and piecewise linear, so its minimum is that of a linear program. `fit` solves "
            "that by an interior-point method, since Newton's method has no curvature to work with."
        )
    text = f"`fit` needs no learning rate: it finds {{W}} and {{b}}{others} by a safeguarded Newton method"
    return text + (
        ", which uses the curvature {@curvature}." if convex else ", which stops at a local minimum."
    )


def model_steps(kernel: ModelKernel, symbols: Mapping[str, str] | None = None) -> Steps:
    """Return the worked derivation of a model. `symbols` renames, as in {"W": "theta"}."""
    model = kernel.derivation
    r = Regression(model, symbols)
    r.section("Model" if model.likelihood else "Objective")
    write_notation(r)
    (write_likelihood if model.likelihood else write_loss)(r)

    r.section("Gradient")
    gradient = Gradient(r)
    gradient.write_slope()
    write_kinks(gradient)
    gradient.write_chain_rule()
    r.section("Curvature")
    gradient.write_curvature()
    _write_convexity(r, gradient.variable, kernel.convex)
    r.section("Finding the minimum")
    gradient.write_update()
    if model.least_squares is not None:
        _write_normal_equations(r, gradient.curvature)
    for place, parameter in enumerate(model.spec.estimated, 1):
        _write_score(r, parameter, f"score-{place}")
    r.say(_solver(r, kernel.convex))
    return r.finish(_FUNCTIONS, model)
