"""A model's worked derivation: its outline, and the closing parts that say how the minimum is found."""

from collections.abc import Mapping

import sympy as sp

from derive.lowering.model import ModelKernel
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import ONE, Term, column, estimate, partial, row, symbol, transpose
from derive.spec.types import Parameter
from derive.steps.likelihood_terms import ROWS, indexed, one_sum, split_sum
from derive.steps.model.code_names import code_names
from derive.steps.model.gradient import ONES, Gradient
from derive.steps.model.kinks import write_kinks
from derive.steps.model.likelihood import LOG_LIKELIHOOD, write_likelihood, write_loss, write_notation
from derive.steps.model.moments import write_moments
from derive.steps.model.prior import linear_weights, write_penalty
from derive.steps.model.shrinkage import write_shrinkage
from derive.steps.model.symbols import J, Regression, W, X, b, h, stacks, y
from derive.steps.outline import Steps, define, equal
from derive.steps.writer import only_if, prose
from derive.symbolic.calculus import derivative
from derive.symbolic.model import COST, LeastSquares, ModelDerivation


def _convexity(model: ModelDerivation, convex: bool | None) -> str:
    if convex:
        held = only_if(model.spec.estimated, " for fixed values of the other parameters")
        return (
            "The loss {ell} is convex in {it}, and {it} is affine in {W} and {b}, so {J} is convex "
            f"in them{held}: every local minimum is a global one."
        )
    if convex is None:
        doubt = "It has not been established whether the loss is convex in {it}"
    elif model.spec.estimated:
        doubt = "There are values of the parameters at which the loss is not convex in {it}"
    else:
        doubt = "With the default settings, the" if model.spec.parameters else "The"
        doubt += " loss is not convex in {it}"
    return doubt + ", so {J} may have more than one local minimum."


def _write_normal_equations(r: Regression, squares: LeastSquares, curvature: sp.Expr) -> None:
    weighted = curvature.has(*r.show.variables)
    aim, where, lines = y, prose(""), []
    if squares.target != r.model.spec.y:
        aim = symbol("t")
        lines = [define(row(aim), indexed(r.show(r.own(squares.target)), r.show))]
        where = prose("Let {vector}, the values at which the terms of {J} are least. ", vector=stacks([aim]))
    weights = Term("diagonal", (column(h),)) if weighted else ONE
    scale = r.show(ROWS if weighted else ROWS / curvature)
    legend = only_if(weighted, ", in which {ones} is a vector of ones")
    sides = X * W + b * ONES, column(aim)
    r.step(
        "normal-equations",
        "{where}Since {J} is quadratic, setting its gradient to zero gives a linear system for the minimum, "
        f"the normal equations{legend}:",
        *lines,
        *(
            Line(
                tuple(transpose(left) * weights * side for side in sides),
                "stationary",
                (scale, partial(J, by)),
            )
            for left, by in ((X, W), (ONES, b))
        ),
        where=where,
        ones=ONES,
    )


def _write_estimate(r: Regression, parameter: Parameter, closed: sp.Expr) -> None:
    """The estimate is a power of J, so the opposite power of it is a multiple of J."""
    theta, letter = parameter.symbol, parameter_symbol(parameter)
    power = 1 / closed.as_independent(COST, as_Add=False)[1].as_base_exp()[1]
    multiple = sp.powdenest(closed**power / COST)
    score = -ROWS * derivative(r.own(r.model.factor) * COST + r.constant, theta)
    scale = sp.cancel((theta**power - multiple * COST) / score)
    if multiple.has(COST) or scale.has(COST, *r.show.variables):
        return
    left = r.show(theta**power).put({letter: estimate(letter)})
    terms = left, one_sum(r.objective, r.show, multiple / ROWS), r.show(multiple) * J(W, b)
    line = Line(terms, "stationary", (r.show(scale), partial(LOG_LIKELIHOOD, letter)))
    r.step("estimate", "Setting the score to zero gives the estimate in closed form:", line)


def _write_score(r: Regression, parameter: Parameter, label: str) -> None:
    model, letter = r.model, parameter_symbol(parameter)
    factor, constant = r.own(model.factor), r.constant
    pieces = [factor * part for part in sp.Add.make_args(r.objective)] + list(sp.Add.make_args(constant))
    slopes = [-slope_of(piece, parameter.symbol, r.show) for piece in pieces]
    score = sp.Add(*(tidy(part, r.show) for slope in slopes for part in sp.Add.make_args(slope)))
    if sum(part.is_Piecewise for part in sp.Add.make_args(score)) == 2:
        score = sp.piecewise_fold(score)
    left, right = partial(LOG_LIKELIHOOD, letter), split_sum(score, r.show)
    if right.size > LONGEST:
        r.say("The score of {it}, {score}, is too long to be worth printing.", it=letter, score=left)
        return
    r.step(
        label,
        "Differentiating {@log-likelihood} with respect to {it} gives its score:",
        equal(left, right),
        it=letter,
    )
    if model.estimates is not None:
        _write_estimate(r, parameter, model.estimates[0])


def _solver(model: ModelDerivation, convex: bool | None) -> str:
    """Return what the derived facts mean for `fit`."""
    others = bool(model.spec.estimated) and model.estimates is None
    if model.least_squares is not None:
        text = (
            "`fit` needs no learning rate: it solves the least-squares problem {@normal-equations} directly"
        )
        return text + only_if(others, ", and then estimates the other parameters") + "."
    if model.piecewise_linear and convex:
        return (
            "A convex, piecewise linear loss gives Newton's method no curvature to work with, but its "
            "minimum is that of a linear program, which `fit` solves by an interior-point method"
            + only_if(others, ", in turn with the other parameters")
            + "."
        )
    text = "`fit` needs no learning rate: it finds {W} and {b}" + only_if(
        others, ", and the other parameters with them,"
    )
    text += " by a safeguarded Newton method, from the gradient {@gradient} and the curvature {@curvature}."
    if model.kinked and model.breakpoints is not None:
        text += " Where the loss has kinks, an interior-point method takes each step and keeps them exact."
    return text if convex else text + " The minimum that it finds may be a local one."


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
    r.say(_convexity(model, kernel.convex), it=gradient.variable)
    penalized = None if model.prior is None else write_penalty(r, model, linear_weights(r))
    r.section("Gradient descent")
    (penalized or gradient).write_update()

    r.section("The other parameter" + only_if(len(model.spec.estimated) > 1, "s"))
    for place, parameter in enumerate(model.spec.estimated, 1):
        _write_score(r, parameter, f"score-{place}")
    r.section("Solver")
    if penalized is not None:
        write_shrinkage(r, penalized, gradient.curvature, bool(kernel.convex) and penalized.prior.convex)
        return r.finish(code_names(model), model)
    if model.least_squares is not None:
        _write_normal_equations(r, model.least_squares, gradient.curvature)
    r.say(_solver(model, kernel.convex))
    write_moments(r)
    return r.finish(code_names(model), model)
