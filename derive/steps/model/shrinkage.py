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
from derive.steps.likelihood_terms import ROWS, indexed, m
from derive.steps.model.gradient import ONES
from derive.steps.model.prior import WEIGHT, Penalized, Q, w
from derive.steps.model.symbols import J, Regression, W, X, b, h, stacks, y
from derive.steps.outline import define
from derive.steps.writer import only_if, prose
from derive.symbolic.model import LeastSquares

Z, IDENTITY, BEST, a, z, S = map(symbol, ("Z", "I", "W_hat", "a", "z", "S"))


def _write_ridge(r: Regression, penalized: Penalized, squares: LeastSquares, curvature: sp.Expr) -> None:
    l2 = penalized.strengths.l2
    aim, lines, is_weighted = y, [], curvature.has(*r.show.variables)
    if squares.target != r.model.spec.y:
        aim = symbol("t")
        lines = [define(row(aim), indexed(r.show(r.own(squares.target)), r.show))]
    weights, count = (Term("diagonal", (column(h),)), m) if is_weighted else (ONE, r.show(ROWS / curvature))
    mass = transpose(ONES) * weights * ONES if is_weighted else m
    means = ONE / mass * transpose(X) * weights * ONES
    r.step(
        "centred",
        "{where}Since {Q} is quadratic, its minimum solves a linear system. To take the intercept out of it, "
        f"centre each column of {{X}} on its {only_if(is_weighted, 'weighted ')}mean:",
        *lines,
        define(Z, X - ONE / mass * ONES * transpose(ONES) * weights * X),
        where=prose("Let {it}, the values at which the terms of {J} are least. ", it=stacks([aim]))
        if lines
        else "",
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


def write_shrinkage(r: Regression, penalized: Penalized, curvature: sp.Expr, is_convex: bool) -> None:
    """Write the closed form that the loss and the penalty allow, and what `fit` does."""
    model = r.model
    squares = model.least_squares if penalized.is_elastic else None
    if squares is not None and penalized.is_kinked:
        _write_soft_threshold(penalized)
        r.say("Repeating this for each weight and the intercept in turn is coordinate descent.")
    elif squares is not None:
        _write_ridge(r, penalized, squares, curvature)
    text = "`fit` needs no learning rate: it "
    if squares is not None and not model.spec.estimated and penalized.is_kinked:
        text += (
            "solves at once for all the weights that are not zero, and changes that set until every weight "
            "satisfies {@soft-threshold}."
        )
    elif squares is not None and not model.spec.estimated:
        text += "solves {@normal-equations} directly."
    else:
        text += f"minimizes {{Q}} by a {'proximal' if penalized.is_kinked else 'safeguarded'} Newton method"
        text += only_if(model.kinked and model.breakpoints, ", with an interior-point method for the kinks")
        text += only_if(
            model.spec.estimated, ", and takes the other parameters to the posterior's maximum too"
        )
        text += "." + only_if(not is_convex, " The minimum that it finds may be a local one.")
    r.say(text + " It reports the objective as the mean whole loss, less the log of the prior over {m}.")
