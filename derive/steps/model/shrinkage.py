"""How a penalized objective is minimized: ridge's closed form, and the lasso's soft thresholding."""

import sympy as sp

from derive.notation.lines import Line
from derive.notation.tree import (
    ONE,
    OTHERWISE,
    TWO,
    ZERO,
    Term,
    call,
    cases,
    column,
    compare,
    entry,
    partial,
    row,
    symbol,
    transpose,
)
from derive.steps.forms.convexity import is_kinked_by_default
from derive.steps.likelihood_terms import ROWS, indexed, m
from derive.steps.model.gradient import ONES
from derive.steps.model.prior import WEIGHT, Penalized, Q, w
from derive.steps.model.symbols import J, Regression, W, X, b, h, y
from derive.steps.outline import define
from derive.steps.wording import sentences
from derive.symbolic.model import LeastSquares

Z, IDENTITY, BEST, a, z, S = map(symbol, ("Z", "I", "W_hat", "a", "z", "S"))


def _write_ridge(r: Regression, penalized: Penalized, squares: LeastSquares, curvature: sp.Expr) -> None:
    l2 = penalized.strengths.l2
    aim = y
    is_weighted = curvature.has(*r.show.variables)
    if squares.target != r.model.spec.y:
        aim = symbol("t")
        target = define(row(aim), indexed(r.show(r.own(squares.target)), r.show))
        r.step("target", "solution.parabola", target)
        r.say(r.stacks([aim]))
    weights, count = (Term("diagonal", (column(h),)), m) if is_weighted else (ONE, r.show(ROWS / curvature))
    mass = transpose(ONES) * weights * ONES if is_weighted else m
    means = ONE / mass * transpose(X) * weights * ONES
    text = "shrinkage.centre-weighted" if is_weighted else "shrinkage.centre"
    r.step(
        "centred",
        sentences(r.prose("shrinkage.quadratic"), r.prose(text)),
        define(Z, X - ONE / mass * ONES * transpose(ONES) * weights * X),
    )
    matrix = transpose(Z) * weights * Z + count * l2 * IDENTITY
    moments = transpose(Z) * weights * column(aim)
    intercept = b, ONE / mass * transpose(ONES) * weights * (column(aim) - X * W)
    r.step(
        "normal-equations",
        "shrinkage.normal-equations",
        Line(intercept, "stationary", (count / mass, partial(Q, b))),
        Line((matrix * W, moments), "stationary", (count, partial(Q, W) - means * partial(Q, b))),
    )
    r.step(
        "closed-form",
        "shrinkage.closed-form",
        define(BEST, matrix**-ONE * moments, evidence=(symbol("best_weights"),)),
    )


def _write_soft_threshold(penalized: Penalized) -> None:
    r, (l1, l2) = penalized.r, penalized.strengths
    parabola = a / TWO * w**TWO - z * w + l1 * call("abs", w) + (ZERO if l2 == ZERO else l2 / TWO * w**TWO)
    r.step(
        "one-weight",
        "shrinkage.one-weight",
        define(a, partial(J, WEIGHT, WEIGHT)),
        define(z, a * WEIGHT - partial(J, WEIGHT)),
        weight=WEIGHT,
        parabola=parabola,
    )
    shrunk = cases((z - l1, compare(z, ">", l1)), (z + l1, compare(z, "<", -l1)), (ZERO, OTHERWISE))
    r.step(
        "soft-threshold",
        "shrinkage.soft-threshold",
        define(S(z), shrunk),
        define(entry(BEST), S(z) / (a + l2), evidence=(symbol("best_weight"),)),
        above=compare(z, ">", l1),
        below=compare(z, "<", -l1),
    )


def write_shrinkage(r: Regression, penalized: Penalized, curvature: sp.Expr) -> None:
    """Write the closed form that the loss and the penalty allow."""
    squares = r.model.least_squares
    if squares is None or not penalized.is_elastic:
        return
    if penalized.is_kinked:
        r.section("heading.soft-threshold", "solution")
        _write_soft_threshold(penalized)
        r.say("shrinkage.coordinate-descent")
    else:
        r.section("heading.normal-equations", "solution")
        _write_ridge(r, penalized, squares, curvature)


def write_penalized_solver(r: Regression, penalized: Penalized, is_convex: bool) -> None:
    """Write what `fit` does."""
    model = r.model
    said = ["fit.no-learning-rate"]
    if r.lines("soft-threshold") and not r.others:
        said.append("fit.active-set")
    elif r.lines("normal-equations") and not r.others:
        said.append("fit.ridge")
    elif penalized.is_kinked:
        said.append("fit.proximal-newton")
    else:
        said.append("fit.penalized-newton")
    if model.breakpoints and is_kinked_by_default(model):
        said.append("fit.kinks")
    if r.others:
        said.append("fit.others-with-penalty" if model.spec.has_penalty else "fit.others-by-posterior")
    if not is_convex:
        said.append("fit.local")
    said.append("fit.reported-objective")
    r.code_section()
    r.say(sentences(*map(r.prose, said)))
