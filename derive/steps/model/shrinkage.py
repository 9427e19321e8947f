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
from derive.steps.writer import sentences
from derive.symbolic.model import LeastSquares

Z, IDENTITY, BEST, a, z, S = map(symbol, ("Z", "I", "W_hat", "a", "z", "S"))


def _write_ridge(r: Regression, penalized: Penalized, squares: LeastSquares, curvature: sp.Expr) -> None:
    l2 = penalized.strengths.l2
    aim, is_weighted = y, curvature.has(*r.show.variables)
    if squares.target != r.model.spec.y:
        aim = symbol("t")
        target = define(row(aim), indexed(r.show(r.own(squares.target)), r.show))
        r.step(
            "target", "Each term of {J} is a parabola in the linear predictor, with its minimum at", target
        )
        r.say(r.stacks([aim]))
    weights, count = (Term("diagonal", (column(h),)), m) if is_weighted else (ONE, r.show(ROWS / curvature))
    mass = transpose(ONES) * weights * ONES if is_weighted else m
    means = ONE / mass * transpose(X) * weights * ONES
    if is_weighted:
        text = "To take the intercept out of it, centre each column of {X} on its weighted mean:"
    else:
        text = "To take the intercept out of it, centre each column of {X} on its mean:"
    r.step(
        "centred",
        sentences(r.prose("Since {Q} is quadratic, its minimum solves a linear system."), r.prose(text)),
        define(Z, X - ONE / mass * ONES * transpose(ONES) * weights * X),
    )
    matrix, moments = transpose(Z) * weights * Z + count * l2 * IDENTITY, transpose(Z) * weights * column(aim)
    intercept = b, ONE / mass * transpose(ONES) * weights * (column(aim) - X * W)
    r.step(
        "normal-equations",
        "Setting {@penalized-gradient} to zero gives the intercept, and with that put in, the normal "
        "equations for the weights, in which {I} is the identity matrix:",
        Line(intercept, "stationary", (count / mass, partial(Q, b))),
        Line((matrix * W, moments), "stationary", (count, partial(Q, W) - means * partial(Q, b))),
    )
    r.step(
        "closed-form",
        "The penalty adds a positive number to the diagonal, so the matrix has an inverse even if the "
        "columns are collinear or outnumber the samples:",
        define(BEST, matrix**-ONE * moments, evidence=(symbol("best_weights"),)),
    )


def _write_soft_threshold(penalized: Penalized) -> None:
    r, (l1, l2) = penalized.r, penalized.strengths
    parabola = a / TWO * w**TWO - z * w + l1 * call("abs", w) + (ZERO if l2 == ZERO else l2 / TWO * w**TWO)
    r.step(
        "one-weight",
        "The kink leaves no closed form for all the weights at once, but there is one for each. Hold all "
        "else, and let {weight} take a new value {w}. Since {J} is quadratic, {Q} is then {parabola} up to a "
        "constant, where",
        define(a, partial(J, WEIGHT, WEIGHT)),
        define(z, a * WEIGHT - partial(J, WEIGHT)),
        weight=WEIGHT,
        parabola=parabola,
    )
    shrunk = cases((z - l1, compare(z, ">", l1)), (z + l1, compare(z, "<", -l1)), (ZERO, OTHERWISE))
    r.step(
        "soft-threshold",
        "Its slope can vanish at a positive {w} only if {above}, and at a negative one only if {below}. "
        "Otherwise the minimum is at the kink. This is soft thresholding:",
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
        r.section("Soft thresholding", "solution")
        _write_soft_threshold(penalized)
        r.say("Repeating this for each weight and the intercept in turn is coordinate descent.")
    else:
        r.section("Normal equations", "solution")
        _write_ridge(r, penalized, squares, curvature)


def write_penalized_solver(r: Regression, penalized: Penalized, is_convex: bool) -> None:
    """Write what `fit` does."""
    model = r.model
    said = ["For real work, the full module has `fit`, which needs no learning rate."]
    if r.lines("soft-threshold") and not r.others:
        said.append(
            "It solves at once for all the weights that are not zero, and changes that set until "
            "every weight "
            "satisfies {@soft-threshold}."
        )
    elif r.lines("normal-equations") and not r.others:
        said.append("It solves {@normal-equations} directly.")
    elif penalized.is_kinked:
        said.append("It minimizes {Q} by a proximal Newton method.")
    else:
        said.append("It minimizes {Q} by a safeguarded Newton method.")
    if model.breakpoints and is_kinked_by_default(model):
        said.append("An interior-point method deals with the kinks of the loss.")
    if r.others:
        said.append("It also takes {others} to the maximum of the posterior.")
    if not is_convex:
        said.append("The minimum that it finds may be a local one.")
    said.append("It reports the objective as the mean whole loss, less the log of the prior over {m}.")
    r.code_section()
    r.say(sentences(*map(r.prose, said)))
