"""A curve's worked derivation: its objective, its Jacobian, the gradient, and the Gauss-Newton step."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from derive.lowering.kernel import CurveKernel, ModelKernel
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import ONE, Term, call, column, partial, row, symbol, total, transpose
from derive.spec.types import CurveSpec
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
from derive.steps.model.prior import write_prior_alone
from derive.steps.model.symbols import J, L, Regression, W, e, h, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import listed, sentences
from derive.symbolic.intervals import Signs
from derive.symbolic.model import LeastSquares

G, Q, DELTA = map(symbol, ("G", "Q", "Delta"))
_CODE_NAMES = {"W": "W", "G": "G", "y": "y", "e": "e", "Delta": "step", "alpha": "alpha"}
_SCALES = {
    "position": "fit.draw-position",
    "scale": "fit.draw-scale",
    "frequency": "fit.draw-frequency",
    "base": "fit.draw-base",
    "phase": "fit.draw-phase",
    "number": "fit.draw-number",
}


def curve_display(curve: CurveSpec) -> Display:
    """Return the display of the expressions in a curve's own names."""
    entries = curve.names
    names, terms = (
        {each.name: each.symbol for each in entries},
        {each.symbol: parameter_symbol(each) for each in entries},
    )
    columns = [each.symbol for each in curve.columns]
    return Display(curve.formula.tree, names, terms, columns, Signs.of(curve.columns, curve.coefficients))


def _write_curve(r: Regression, curve: CurveSpec, show: Display) -> None:
    spec = r.model.spec
    data = {each.name: r.known(each) for each in (*curve.columns, *spec.columns)}
    goal = "curve.coefficients" if len(curve.estimated) > 1 else "curve.coefficient"
    r.say(
        sentences(
            r.prose("curve.samples", data=listed(data.values()), target=row(y)),
            r.describe_support(row(y), spec.support, r.show),
            r.prose(goal, them=listed(map(r.introduce, curve.estimated))),
            r.describe([*curve.settings, *(p for p in spec.parameters if p not in curve.coefficients)]),
        )
    )
    lines = [define(row(r.prediction), indexed(show.typed(curve.formula.tree), show))]
    if r.model.residual:
        text = "curve.prediction-with-error"
        lines.append(define(row(e), row(y) - row(r.prediction)))
    elif spec.form == "density":
        text = "curve.own-value"
    else:
        text = "curve.prediction"
    r.step(
        "prediction", text, *lines, it=row(r.prediction), parameter=r.introduce(spec.predicts), error=row(e)
    )


def _write_likelihood(r: Regression) -> None:
    p = symbol("p")
    formula = indexed(r.formula, r.show)
    text = "curve.probability" if r.model.spec.support.discrete else "curve.density"
    r.step("density", text, define(row(p), formula, evidence=(r.typed,)))
    r.section("heading.likelihood")
    r.step("likelihood", "likelihood.product", define(L(W), Term("over_rows", (row(p),), "product")))
    dropped = dropped_terms(r)
    whole = one_sum(r.objective, r.show)
    gathered = dropped + one_sum(r.objective, r.show, -r.own(r.model.factor))
    write_log_likelihood(r, dropped, total(call("log", row(p))), gathered)
    write_minimum(r, dropped, whole)
    write_cost(r, "cost", define(J(W), one_sum(r.objective, r.show, 1 / ROWS), evidence=(whole / m,)))


def write_jacobian(r: Regression, curve: CurveSpec, show: Display) -> None:
    lines, too_long = [], []
    for parameter in curve.estimated:
        slope = tidy(slope_of(show.lettered(curve.formula.expr), parameter.symbol, show), show)
        letter = parameter_symbol(parameter)
        shown = indexed(show(slope), show)
        if shown.size > LONGEST:
            too_long.append(letter)
        else:
            lines.append(equal(partial(row(r.prediction), letter), shown))
    if lines:
        r.step("jacobian", "curve.slopes", *lines)
    for letter in too_long:
        r.say("curve.slope-too-long", it=letter)
    r.step(
        "jacobian-matrix" if lines else "jacobian",
        sentences(r.stacks([r.prediction]), r.prose("curve.jacobian")),
        define(G, partial(column(r.prediction), transpose(W))),
    )


def _write_shared_gradient(gradient: Gradient, curve: CurveSpec) -> None:
    """Write the slope in each coefficient, where some move a sample's term directly and through the curve."""
    r = gradient.r
    shared = gradient.r.model.spec.shared
    columns = (part for part in gradient.stacked.walk() if part.kind == "column")
    slope = gradient.sign * gradient.stacked.put({part: row(part.args[0]) for part in columns})
    lines = []
    for parameter in curve.estimated:
        letter = parameter_symbol(parameter)
        term = slope * partial(row(r.prediction), letter)
        if parameter in shared:
            term += indexed(r.show(tidy(r.slope_of(r.objective, parameter.symbol), r.show)), r.show)
        lines.append(equal(partial(J, letter), ONE / m * total(term)))
    r.step("gradient", "curve.shared", *lines, them=listed(map(parameter_symbol, shared)))


def _write_gauss_newton(r: Regression, squares: LeastSquares) -> None:
    aim = y
    weights = ONE
    lines = []
    letters = []
    if squares.target != r.model.spec.y:
        aim = symbol("t")
        lines.append(define(row(aim), indexed(r.show(r.own(squares.target)), r.show)))
        letters.append(aim)
    scale = r.own(squares.curvature)
    if scale.has(*r.show.variables):
        lines.append(define(row(h), indexed(r.show(scale), r.show)))
        letters.append(h)
        weights = Term("diagonal", (column(h),))
        scale = sp.S.One
    miss = column(aim) - column(r.prediction)
    left = miss - G * DELTA
    moved = r.prose("curve.tangent", move=G * DELTA)
    r.step(
        "tangent",
        sentences(r.prose("curve.parabola"), r.stacks(letters) if letters else (), moved),
        *lines,
        define(Q(DELTA), r.show(scale / ROWS / 2) * transpose(left) * weights * left),
    )
    sides = transpose(G) * weights * G * DELTA, transpose(G) * weights * miss
    r.step(
        "gauss-newton",
        "curve.gauss-newton",
        Line(sides, "stationary", (r.show(ROWS / scale), partial(Q, DELTA))),
        moved=W + DELTA,
    )


def _write_solver(r: Regression, stage: CurveKernel) -> None:
    letters = {parameter.symbol: parameter_symbol(parameter) for parameter in stage.typed.estimated}
    said = [r.prose("fit.no-start")]
    if stage.linear:
        text = "fit.linear-coefficients"
        said.append(r.prose(text, them=listed(map(parameter_symbol, stage.linear))))
    for kind in dict.fromkeys(scale.kind for scale in stage.scales):
        said.append(
            r.prose(_SCALES[kind], them=listed(letters[s.symbol] for s in stage.scales if s.kind == kind))
        )
    if stage.scales:
        said.append(r.prose("fit.polish"))
    if r.model.least_squares is not None:
        text = "fit.gauss-newton"
    elif r.model.kinked or r.model.cusped:
        text = "fit.on-tangent"
    else:
        text = "fit.curve-newton"
    said += [r.prose(text), how_others_are_fitted(r)]
    if stage.scales:
        said.append(r.prose("fit.not-proved-global"))
    r.code_section()
    r.say(sentences(*said))


def curve_steps(
    kernel: ModelKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation of a curve. `symbols` renames, as in {"W": "theta"}."""
    assert kernel.curve is not None
    model = kernel.derivation
    curve = kernel.curve.typed
    r = Regression(model, symbols, notation)
    show = curve_display(curve)
    r.section("heading.model")
    _write_curve(r, curve, show)
    (_write_likelihood if model.likelihood else write_mean_loss)(r)
    r.section("heading.jacobian")
    write_jacobian(r, curve, show)
    r.section("heading.gradient")
    gradient = Gradient(r)
    gradient.write_slope()
    write_kinks(gradient)
    if model.spec.shared:
        _write_shared_gradient(gradient, curve)
    else:
        gradient.write_matrix_form(G, gradient.sign, "curve.chain-rule")
    gradient.write_update()
    if model.least_squares is not None:
        r.section("heading.gauss-newton", "solution")
        _write_gauss_newton(r, model.least_squares)
    write_parameters(r)
    if model.prior is not None:
        write_prior_alone(r, r.model)
    write_moments(r)
    gradient.write_recap(r.lines("prediction")[0], *r.lines("gradient"))
    _write_solver(r, kernel.curve)
    steps = r.finish(_CODE_NAMES | {r.prediction.name: "y_hat"}, model)
    return replace(steps, of_row=gradient.of_row())
