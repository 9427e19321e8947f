"""A curve's worked derivation: its objective, its Jacobian, the gradient, and the Gauss-Newton step."""

from collections.abc import Mapping

import sympy as sp

from derive.lowering.curve import CurveKernel
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import (
    ONE,
    Term,
    call,
    column,
    partial,
    row,
    symbol,
    total,
    transpose,
)
from derive.spec.types import Curve
from derive.steps.likelihood_terms import ROWS, indexed, m, one_sum
from derive.steps.model.gradient import Gradient
from derive.steps.model.kinks import write_kinks
from derive.steps.model.likelihood import (
    dropped_terms,
    write_cost,
    write_log_likelihood,
    write_mean_loss,
    write_minimum,
)
from derive.steps.model.moments import write_moments
from derive.steps.model.parameters import how_others_are_fitted, write_parameters
from derive.steps.model.symbols import J, L, Regression, W, e, h, y
from derive.steps.outline import Steps, define, equal
from derive.steps.writer import listed, sentences
from derive.symbolic.intervals import Signs
from derive.symbolic.model import LeastSquares

G, Q, DELTA = map(symbol, ("G", "Q", "Delta"))
_CODE_NAMES = {"W": "W", "G": "G", "y": "y", "e": "e", "Delta": "step", "alpha": "alpha"}
_SCALES = {
    "position": "Candidates for {them} are drawn as positions among the data.",
    "scale": "Candidates for {them} are drawn on the scale at which one term balances another.",
    "frequency": "Candidates for {them} are drawn as frequencies or periods.",
    "base": "Candidates for {them} are drawn as bases of a power.",
    "phase": "Candidates for {them} are drawn as angles.",
    "number": "Candidates for {them} are drawn as pure numbers.",
}


def _display(curve: Curve) -> Display:
    entries = curve.names
    names, terms = (
        {each.name: each.symbol for each in entries},
        {each.symbol: parameter_symbol(each) for each in entries},
    )
    columns = [each.symbol for each in curve.columns]
    return Display(curve.formula.tree, names, terms, columns, Signs.of(curve.columns, curve.coefficients))


def _write_curve(r: Regression, curve: Curve, show: Display) -> None:
    spec = r.model.spec
    data = {each.name: r.known(each) for each in (*curve.columns, *spec.columns)}
    settings = [p for p in curve.coefficients if p.value is not None]
    if len(curve.estimated) > 1:
        goal = "We seek the coefficients {them}, held in that order in a column vector {W} of length {n}."
    else:
        goal = "We seek the coefficient {them}, held in a vector {W} of length {n}."
    opening = "There are {m} samples. Sample {i} has the known {data}, and a target {target}."
    r.say(
        sentences(
            r.prose(opening, data=listed(data.values()), target=row(y)),
            r.describe_support(row(y), spec.support, r.show),
            r.prose(goal, them=listed(map(r.introduce, curve.estimated))),
            r.describe([*settings, *spec.parameters]),
        )
    )
    lines = [define(row(r.prediction), indexed(show.typed(curve.formula.tree), show))]
    if r.model.residual:
        text = "The prediction {it} is the curve, and misses the target by the error {error}:"
        lines.append(define(row(e), row(y) - row(r.prediction)))
    elif spec.form == "density":
        text = "The curve gives each sample its own value {it} of the parameter {parameter}:"
    else:
        text = "The prediction {it} is the curve:"
    r.step(
        "prediction", text, *lines, it=row(r.prediction), parameter=r.introduce(spec.predicts), error=row(e)
    )


def _write_likelihood(r: Regression) -> None:
    p, formula = symbol("p"), indexed(r.formula, r.show)
    if r.model.spec.support.discrete:
        text = "Given the curve, a target has the probability"
    else:
        text = "Given the curve, a target has the density"
    r.step("density", text, define(row(p), formula, evidence=(r.typed,)))
    r.section("Likelihood")
    r.step(
        "likelihood",
        "The samples are independent, so the likelihood of all the targets is a product:",
        define(L(W), Term("over_rows", (row(p),), "product")),
    )
    dropped, whole = dropped_terms(r), one_sum(r.objective, r.show)
    gathered = dropped + one_sum(r.objective, r.show, -r.own(r.model.factor))
    write_log_likelihood(r, dropped, total(call("log", row(p))), gathered)
    write_minimum(r, dropped, whole)
    write_cost(r, "cost", define(J(W), one_sum(r.objective, r.show, 1 / ROWS), evidence=(whole / m,)))


def _write_jacobian(r: Regression, curve: Curve, show: Display) -> None:
    lines, too_long = [], []
    for parameter in curve.estimated:
        slope = tidy(slope_of(show.lettered(curve.formula.expr), parameter.symbol, show), show)
        letter, shown = parameter_symbol(parameter), indexed(show(slope), show)
        if shown.size > LONGEST:
            too_long.append(letter)
        else:
            lines.append(equal(partial(row(r.prediction), letter), shown))
    if lines:
        text = "Differentiating {@prediction} gives the curve's slopes in the coefficients:"
        r.step("jacobian", text, *lines)
    for letter in too_long:
        r.say("The curve's slope in {it} is too long to be worth printing.", it=letter)
    text = "The slopes make up its Jacobian, with a row for each sample and a column for each coefficient:"
    r.step(
        "jacobian-matrix" if lines else "jacobian",
        sentences(r.stacks([r.prediction]), r.prose(text)),
        define(G, partial(column(r.prediction), transpose(W))),
    )


def _write_gauss_newton(r: Regression, squares: LeastSquares) -> None:
    aim, weights, lines, letters = y, ONE, [], []
    if squares.target != r.model.spec.y:
        aim = symbol("t")
        lines.append(define(row(aim), indexed(r.show(r.own(squares.target)), r.show)))
        letters.append(aim)
    scale = r.own(squares.curvature)
    if scale.has(*r.show.variables):
        lines.append(define(row(h), indexed(r.show(scale), r.show)))
        letters.append(h)
        weights, scale = Term("diagonal", (column(h),)), sp.S.One
    miss = column(aim) - column(r.prediction)
    left = miss - G * DELTA
    moved = r.prose(
        "After a step {Delta} in the coefficients, the curve has moved by about {move}. With that tangent in "
        "its place, the objective is, up to a constant,",
        move=G * DELTA,
    )
    r.step(
        "tangent",
        sentences(
            r.prose("Each term of {J} is a parabola in the curve's value."),
            r.stacks(letters) if letters else (),
            moved,
        ),
        *lines,
        define(Q(DELTA), r.show(scale / ROWS / 2) * transpose(left) * weights * left),
    )
    sides = transpose(G) * weights * G * DELTA, transpose(G) * weights * miss
    r.step(
        "gauss-newton",
        "This is linear least squares, so setting its gradient to zero gives the normal equations. Their "
        "solution is the Gauss-Newton step, which takes {W} to {moved}:",
        Line(sides, "stationary", (r.show(ROWS / scale), partial(Q, DELTA))),
        moved=W + DELTA,
    )


def _write_solver(r: Regression, kernel: CurveKernel) -> None:
    letters = {parameter.symbol: parameter_symbol(parameter) for parameter in kernel.curve.estimated}
    said = [r.prose("For real work, the full module has `fit`, which needs no starting values.")]
    if kernel.linear:
        text = "The curve is linear in {them}, which least squares gives directly."
        said.append(r.prose(text, them=listed(map(parameter_symbol, kernel.linear))))
    for kind in dict.fromkeys(scale.kind for scale in kernel.scales):
        said.append(
            r.prose(_SCALES[kind], them=listed(letters[s.symbol] for s in kernel.scales if s.kind == kind))
        )
    if kernel.scales:
        said.append(r.prose("The best candidates are polished by Levenberg-Marquardt steps."))
    if r.model.least_squares is not None:
        text = "The last steps of `fit` are those of {@gauss-newton}, damped where they would raise {J}."
    elif r.model.kinked or r.model.cusped:
        text = "From there, `fit` minimizes {J} exactly on the curve's tangent, again and again."
    else:
        text = "From there, `fit` minimizes {J} by Newton's method."
    said += [r.prose(text), how_others_are_fitted(r)]
    if kernel.scales:
        said.append(r.prose("The search is wide, but it cannot prove that its minimum is the global one."))
    r.code_section()
    r.say(sentences(*said))


def curve_steps(
    kernel: CurveKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation of a curve. `symbols` renames, as in {"W": "theta"}."""
    model, curve = kernel.family.derivation, kernel.curve
    r, show = Regression(model, symbols, notation), _display(curve)
    r.section("Model")
    _write_curve(r, curve, show)
    (_write_likelihood if model.likelihood else write_mean_loss)(r)
    r.section("Jacobian")
    _write_jacobian(r, curve, show)
    r.section("Gradient")
    gradient = Gradient(r)
    gradient.write_slope()
    write_kinks(gradient)
    opening = (
        "Each term of {J} depends on {W} only through the curve, so the chain rule multiplies its "
        "slope by a row of {G}."
    )
    gradient.write_matrix_form(G, gradient.sign, opening)
    gradient.write_update()
    if model.least_squares is not None:
        r.section("Gauss-Newton", "solution")
        _write_gauss_newton(r, model.least_squares)
    write_parameters(r)
    write_moments(r)
    gradient.write_recap(r.lines("prediction")[0], *r.lines("gradient"))
    _write_solver(r, kernel)
    return r.finish(_CODE_NAMES | {r.prediction.name: "y_hat"}, model)
