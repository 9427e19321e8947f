"""A curve's worked derivation: its objective, its Jacobian, the gradient, and the Gauss-Newton step."""

from collections.abc import Mapping

import sympy as sp

from derive.lowering.curve import CurveKernel
from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import (
    ONE,
    ZERO,
    Term,
    call,
    column,
    compare,
    partial,
    row,
    symbol,
    total,
    transpose,
)
from derive.spec.types import Curve
from derive.steps.likelihood_terms import ROWS, indexed, m, one_sum, summed
from derive.steps.model.gradient import Gradient
from derive.steps.model.kinks import write_kinks
from derive.steps.model.likelihood import dropped_terms
from derive.steps.model.moments import write_moments
from derive.steps.model.symbols import J, Regression, W, e, g, h, n, stacks, y
from derive.steps.outline import Steps, define, equal
from derive.steps.writer import listed, only_if, prose
from derive.symbolic.intervals import Signs
from derive.symbolic.model import ERROR, LeastSquares

G, L, Q, DELTA = map(symbol, ("G", "L", "Q", "Delta"))
_CODE_NAMES = {"W": "W", "G": "G", "y": "y", "e": "e", "Delta": "step", "alpha": "alpha"}
_SCALES = {
    "position": "as a position, among the data",
    "scale": "on the scale at which its term balances another",
    "frequency": "as a frequency or a period",
    "base": "as the base of a power",
    "phase": "as an angle",
    "number": "as a pure number",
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
    data = dict.fromkeys(row(parameter_symbol(each)) for each in (*curve.columns, *spec.columns))
    settings = [p for p in curve.coefficients if p.value is not None]
    r.say(
        "There are {m} samples. Sample {i} has the known {data}, and a target {target}{support}. We seek "
        f"the coefficient{only_if(len(curve.estimated) > 1, 's')} {{coefficients}}, held in that order in a "
        "column vector {W} of length {n}. {parameters}",
        data=listed(data),
        target=row(y),
        support=r.bounds(r.show, end=""),
        coefficients=listed(map(r.introduce, curve.estimated)),
        parameters=r.describe([*settings, *spec.parameters], "estimated along with them"),
    )
    lines = [define(row(r.prediction), indexed(show.typed(curve.formula.tree), show))]
    text = "The curve gives each sample its own value {it} of {parameter}" if spec.form == "density" else ""
    if r.model.residual:
        lines.append(define(row(e), row(y) - row(r.prediction)))
    r.step(
        "prediction",
        (text or "The prediction {it} is the curve")
        + only_if(r.model.residual, ", and misses the target by the error {error}")
        + ":",
        *lines,
        it=row(r.prediction),
        parameter=parameter_symbol(spec.predicts),
        error=row(e),
    )


def _write_likelihood(r: Regression) -> None:
    p, kind = symbol("p"), "probability" if r.model.spec.support.discrete else "density"
    formula = indexed(r.formula, r.show)
    r.step(
        "density", f"Given the curve, a target has the {kind}", define(row(p), formula, evidence=(r.typed,))
    )
    r.section("Likelihood")
    r.step(
        "likelihood",
        "The samples are independent, so the likelihood of all the targets is a product:",
        define(L(W), Term("over_rows", (row(p),), "product")),
    )
    dropped, factor = dropped_terms(r), r.own(r.model.factor)
    r.step(
        "log-likelihood loss",
        "The logarithm is increasing, so it keeps the maximum in place, and it turns products into sums"
        + only_if(dropped != ZERO, ", in which we gather the terms that are free of {W}")
        + ":",
        equal(call("log", L(W)), total(call("log", row(p))), dropped + one_sum(r.objective, r.show, -factor)),
    )
    r.section("Objective")
    whole = one_sum(r.objective, r.show)
    best = Term("extremum", (call("log", L(W)), W), "max"), Term("extremum", (whole, W), "min")
    r.step(
        "minimize",
        "Terms that are free of {W}, and a positive factor, do not move the maximum, and a change of sign "
        "turns it into a minimum:",
        Line(best, "optimum", (dropped, r.show(factor))),
    )
    mean = define(J(W), one_sum(r.objective, r.show, 1 / ROWS), evidence=(whole / m,))
    r.step(
        "cost", "Dividing by {m} does not move the minimum either, and gives the objective as a mean:", mean
    )


def _write_loss(r: Regression) -> None:
    text = "Leaving off the superscript, the loss of one sample is"
    r.step("loss", text, define(r.loss, r.formula, evidence=(r.typed,)))
    r.step("cost", "The objective is the mean loss:", define(J(W), ONE / m * summed(r.loss, r.show)))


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
        text = "Differentiating {@prediction} gives the curve's slope in each coefficient"
        text += only_if(too_long, " (too long to be worth printing for {others})")
        r.step("jacobian", text + ":", *lines, others=listed(too_long))
    r.step(
        "jacobian-matrix" if lines else "jacobian",
        "Let {vector}. The slopes make up its Jacobian, with a row for each sample and a column for each "
        "coefficient:",
        define(G, partial(column(r.prediction), transpose(W))),
        vector=stacks([r.prediction]),
    )


def _write_gradient(r: Regression, gradient: Gradient) -> None:
    slope = r.show(gradient.slope.xreplace({ERROR: r.model.spec.y - r.mu})) if gradient.plain else g
    stacked = slope.put({letter: column(letter) for letter in (y, r.prediction, g)})
    shapes = [Term("shape", t) for t in ((transpose(G), n, m), (stacked, m, ONE), (partial(J, W), n, ONE))]
    r.step(
        "gradient",
        "Each term of {J} depends on {W} only through the curve, so the chain rule multiplies its slope by a "
        "row of {G}. Let {vector}; then the sum over the samples is one matrix product, with the shapes "
        "{shapes}:",
        equal(partial(J, W), (-ONE if gradient.residual else ONE) / m * transpose(G) * stacked),
        vector=stacks([y if gradient.plain else g]),
        shapes=equal(shapes[0] * shapes[1], shapes[2]),
    )
    alpha = symbol("alpha")
    r.step(
        "update",
        "The objective falls fastest against its gradient, so gradient descent repeats a small step that "
        "way, with a learning rate {rate}:",
        Line((W, W - alpha * partial(J, W)), "update", (J,)),
        rate=compare(alpha, ">", ZERO),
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
    r.step(
        "tangent",
        "Each term of {J} is a parabola in the curve's value. {where}After a step {Delta} in the "
        "coefficients, the curve has moved by about {move}. With that tangent in its place, the objective "
        "is, up to a constant,",
        *lines,
        define(Q(DELTA), r.show(scale / ROWS / 2) * transpose(left) * weights * left),
        where=prose("Let {vectors}. ", vectors=stacks(letters)) if letters else "",
        move=G * DELTA,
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
    text = "`fit` needs no starting values. "
    if kernel.linear:
        text += "The curve is linear in {linear}, so least squares gives "
        text += "them" if len(kernel.linear) > 1 else "it"
        text += " at every trial. " if kernel.scales else " at once. "
    if kernel.scales:
        text += "Candidates are drawn for {drawn}, and the best are polished by Levenberg-Marquardt steps. "
    if r.model.least_squares is not None:
        text += "The last steps are those of {@gauss-newton}, damped where they would raise {J}."
    elif r.model.kinked or r.model.cusped:
        text += "From there, {J} is minimized exactly on the curve's tangent, again and again."
    else:
        text += "From there, Newton's method minimizes {J}" + only_if(
            r.model.spec.estimated, ", and estimates the other parameters with it"
        )
        text += "."
    text += only_if(
        kernel.scales, " The search is wide, but it cannot prove that its minimum is the global one."
    )
    kinds = dict.fromkeys(scale.kind for scale in kernel.scales)
    drawn = [
        prose(
            f"{{them}} {_SCALES[kind]}",
            them=listed(letters[s.symbol] for s in kernel.scales if s.kind == kind),
        )
        for kind in kinds
    ]
    r.say(
        text, linear=listed(map(parameter_symbol, kernel.linear)), drawn=listed(drawn, "; and for ", "; for ")
    )


def curve_steps(kernel: CurveKernel, symbols: Mapping[str, str] | None = None) -> Steps:
    """Return the worked derivation of a curve. `symbols` renames, as in {"W": "theta"}."""
    model, curve = kernel.family.derivation, kernel.curve
    r, show = Regression(model, symbols), _display(curve)
    r.section("Model" if model.likelihood else "Objective")
    _write_curve(r, curve, show)
    (_write_likelihood if model.likelihood else _write_loss)(r)
    r.section("Jacobian")
    _write_jacobian(r, curve, show)
    r.section("Gradient")
    gradient = Gradient(r)
    gradient.write_slope()
    write_kinks(gradient)
    _write_gradient(r, gradient)
    if model.least_squares is not None:
        r.section("Gauss-Newton")
        _write_gauss_newton(r, model.least_squares)
    r.section("Solver")
    _write_solver(r, kernel)
    write_moments(r)
    return r.finish(_CODE_NAMES | {r.prediction.name: "y_hat"}, model)
