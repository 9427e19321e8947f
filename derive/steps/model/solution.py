"""The minimum, by the normal equations, Newton's step or a quantile, and the information there."""

import sympy as sp

from derive.notation.lines import Line
from derive.notation.shortest import tidy
from derive.notation.tree import (
    ONE,
    ZERO,
    Term,
    column,
    compare,
    estimate,
    partial,
    row,
    symbol,
    total,
    transpose,
)
from derive.steps.forms.convexity import is_kinked_by_default
from derive.steps.likelihood_terms import ROWS, indexed, m
from derive.steps.model.canonical import CURVATURE_AS_VARIANCE
from derive.steps.model.curvature import WEIGHTS, why_positive
from derive.steps.model.gradient import ONES, Gradient
from derive.steps.model.kinks import slopes_beside_zero
from derive.steps.model.support import has_moving_edge
from derive.steps.model.symbols import J, Regression, W, X, b, e, g, h, y
from derive.steps.outline import define, equal
from derive.steps.wording import sentences
from derive.symbolic.calculus import derivative
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR
from derive.symbolic.probes import agree, trial_points, value_at

t, DELTA, INFORMATION, MEAN_CURVATURE = map(symbol, ("t", "Delta", "I", "h_bar"))
_TRIAL_PREDICTION = sp.Rational(3, 7)  # within every domain


def _least_squares(r: Regression, weights: Term, aim: Term) -> Term:
    """Return the coefficients that solve a weighted least-squares problem."""
    across = transpose(r.design) * weights
    return (across * r.design) ** -ONE * across * aim


def _vertex(gradient: Gradient) -> sp.Expr | None:
    """Return where each row's term is least, if for fixed other parameters it is a parabola or is flat."""
    model = gradient.r.model
    curvature = gradient.curvature
    if model.least_squares is not None:
        return model.least_squares.target
    is_smooth = model.breakpoints == () and not (model.parts and model.parts.edges)
    if not is_smooth or gradient.r.mixture or curvature.has(gradient.r.mu, ERROR, ETA):
        return None
    slope = derivative(sp.expand_log(model.in_eta(model.objective)), ETA)
    if not model.signs.nonnegative(curvature):
        return None

    def of_case(line: sp.Expr) -> sp.Expr:
        return sp.factor_terms(sp.expand_mul(-line.xreplace({ETA: sp.S.Zero}) / derivative(line, ETA)))

    slope = sp.piecewise_fold(slope)
    lines = slope.args if slope.is_Piecewise else [(slope, sp.true)]
    if any(line != 0 and not line.has(ETA) for line, _ in lines):  # a straight case has no vertex
        return None
    return sp.Piecewise(*((line if line == 0 else of_case(line), when) for line, when in lines))


def _has_flat_case(gradient: Gradient) -> bool:
    """Whether the curvature is 0 in one of its cases, or at a target that many samples may share."""
    model = gradient.r.model
    curvature = gradient.curvature
    values = [value for cases in curvature.atoms(sp.Piecewise) for value, _ in cases.args]
    targets = [atom.place for atom in model.parts.atoms] if model.parts else []
    if model.spec.support.discrete:
        targets.append(model.spec.support.low)
    return 0 in (*values, *(curvature.xreplace({model.spec.y: target}) for target in targets))


def _write_normal_equations(gradient: Gradient, vertex: sp.Expr) -> None:
    r = gradient.r
    aim = y
    is_flat = _has_flat_case(gradient)
    r.section("heading.normal-equations", "solution")
    if vertex != r.model.spec.y:
        aim = t
        target = define(row(t), indexed(r.show(r.show.lettered(vertex)), r.show))
        r.step(
            "target", "solution.parabola-or-flat" if is_flat else "solution.parabola", target, weight=row(h)
        )
    weights = ONE if gradient.has_constant_curvature else WEIGHTS
    scale = r.show(ROWS / gradient.curvature if gradient.has_constant_curvature else ROWS)
    sides = X * W if r.absorbed else X * W + b * ONES, column(aim)
    lines = [
        Line(tuple(transpose(left) * weights * side for side in sides), "stationary", (scale, partial(J, by)))
        for left, by in zip((X, ONES), r.unknowns, strict=False)
    ]
    r.step(
        "normal-equations",
        sentences(r.stacks([t]) if aim == t else (), r.prose("solution.normal-equations")),
        *lines,
    )
    r.step(
        "solution",
        "solution.unique-in-curved-rows" if is_flat else "solution.unique",
        Line((estimate(r.coefficients), _least_squares(r, weights, column(aim))), "solves", (J,)),
        design=r.design,
        weight=row(h),
    )


def _write_newton(gradient: Gradient, convex: bool | None) -> None:
    r = gradient.r
    theta = gradient.r.coefficients
    r.section("heading.newton", "solution")
    hessian, slope = partial(J, theta, transpose(theta)), partial(J, theta)
    sides = (
        transpose(r.design) * WEIGHTS * r.design * DELTA,
        -gradient.sign * transpose(r.design) * gradient.stacked,
    )
    r.step("newton", "solution.newton", Line(sides, "stationary", (m, hessian * DELTA + slope)))
    is_variance = bool(r.lines(CURVATURE_AS_VARIANCE)) and not _has_flat_case(gradient)
    is_positive = is_variance or bool(why_positive(gradient))
    # A smooth convex loss has no curvature only in rare samples; one by cases may be straight for many.
    if not (is_positive or (convex and r.model.breakpoints == () and not _has_flat_case(gradient))):
        r.say("solution.newton-indefinite", weight=row(h))
        return
    predictor = row(r.prediction if gradient.residual else gradient.variable)
    response = predictor - gradient.sign * (gradient.in_row / row(h))
    step = Line((theta, _least_squares(r, WEIGHTS, column(t))), "assign", (theta - hessian**-ONE * slope,))
    proviso = () if is_positive else r.prose("solution.positive-weights", weight=row(h))
    r.step(
        "working-response reweighted",
        sentences(proviso, r.prose("solution.reweighted", theta=theta, t=column(t))),
        define(row(t), response),
        step,
    )


def _write_quantile(gradient: Gradient, below: sp.Expr, above: sp.Expr) -> None:
    """Write why a loss of two straight lines that meet at zero error estimates a quantile."""
    r = gradient.r
    jump = tidy(above - below, r.show)
    level = tidy(above / jump, r.show)
    share = ONE / m * total(Term("indicator", (compare(row(e), "<", ZERO),)))
    slope = -ONE / m * total(row(g))
    r.section("heading.quantile", "solution")
    r.step(
        "share",
        "solution.share-below",
        equal(slope if r.absorbed else partial(J, b), r.show(jump) * share - r.show(above)),
        below=r.show(below),
        above=r.show(above),
    )
    text = "solution.median" if level == sp.S.Half else "solution.quantile"
    r.say(text, level=r.show(level))


def write_solution(gradient: Gradient, convex: bool | None) -> None:
    model = gradient.r.model
    if (vertex := _vertex(gradient)) is not None:
        _write_normal_equations(gradient, vertex)
    elif convex and (slopes := slopes_beside_zero(gradient)):
        _write_quantile(gradient, *slopes)
    elif gradient.r.lines("hessian") and not (gradient.has_constant_curvature or is_kinked_by_default(model)):
        _write_newton(gradient, convex)


def _affine_in_slope(gradient: Gradient) -> tuple[sp.Expr, sp.Expr] | None:
    """Return a and c, both free of y, for which the curvature is a + c times the slope."""
    r = gradient.r
    spec = gradient.r.model.spec
    slope, curvature = gradient.for_any_target
    if (
        gradient.residual
        or r.mixture
        or sp.Tuple(slope, curvature).has(sp.Piecewise)
        or not slope.has(spec.y)
    ):
        return None
    at_mean = {spec.y: r.mu * sp.Mul(*(c.symbol for c in spec.columns if c.support.discrete))}
    ratio = tidy((derivative(curvature, spec.y) / derivative(slope, spec.y)).xreplace(at_mean), r.show)
    rest = tidy(curvature.xreplace(at_mean) - ratio * tidy(slope.xreplace(at_mean), r.show), r.show)
    for point in trial_points(spec, "near"):
        sides = [r.model.in_eta(side) for side in (curvature, rest + ratio * slope)]
        own, affine = (value_at(side, {**point, ETA: _TRIAL_PREDICTION}) for side in sides)
        if own is None or affine is None or not agree(own, affine):
            return None
    return rest, ratio


def _write_expected(gradient: Gradient, factor: sp.Expr, rest: sp.Expr, ratio: sp.Expr) -> None:
    r = gradient.r
    slope = gradient.r.show(gradient.slope) if gradient.plain else g
    multiple = r.show(ratio) * slope
    r.step(
        "expected-curvature",
        "information.expected-curvature",
        define(MEAN_CURVATURE, r.show(rest), evidence=(h - multiple,)),
        slope=slope,
    )
    weights, correction = (Term("diagonal", (column(each),)) for each in (MEAN_CURVATURE, multiple))
    across = r.show(factor) * transpose(r.design)
    observed = -partial(r.log_likelihood, r.coefficients, transpose(r.coefficients))
    if rest.has(*r.show.variables):
        text = sentences(r.stacks([MEAN_CURVATURE]), r.prose("information.expected", log=r.log_likelihood))
        matrix = across * weights * r.design
    else:
        text = r.prose("information.expected-constant", log=r.log_likelihood)
        matrix = r.show(factor * rest) * transpose(r.design) * r.design
    evidence = (observed - across * correction * r.design,)
    r.step("information", text, define(INFORMATION, matrix, evidence=evidence))


def write_information(gradient: Gradient) -> None:
    """Write the information of the coefficients, where the likelihood is smooth."""
    r = gradient.r
    model = gradient.r.model
    if not model.likelihood or model.kinked or model.cusped or has_moving_edge(r):
        return
    r.section("heading.information", "information")
    factor = r.own(model.factor)
    if gradient.has_constant_curvature:
        matrix = r.show(factor * gradient.curvature) * transpose(r.design) * r.design
    else:
        matrix = r.show(factor) * transpose(r.design) * WEIGHTS * r.design
    observed = define(
        INFORMATION, -partial(r.log_likelihood, r.coefficients, transpose(r.coefficients)), matrix
    )
    if not r.mixture and not gradient.curvature.has(model.spec.y, ERROR):
        text = "information.free-of-targets"
        r.step("information", text, observed, log=r.log_likelihood)
    elif affine := _affine_in_slope(gradient):
        _write_expected(gradient, factor, *affine)
    else:
        text = "information.observed"
        r.step("information", text, observed, log=r.log_likelihood)
    text = "information.covariance-others-known" if r.others else "information.covariance"
    r.say(text, inverse=INFORMATION**-ONE, estimate=estimate(r.coefficients))
