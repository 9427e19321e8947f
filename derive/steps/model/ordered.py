"""The worked derivation of ordered classes: a latent variable, cut into intervals."""

from collections.abc import Mapping
from dataclasses import replace

from derive.lowering.kernel import ModelKernel
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import subscripted
from derive.notation.tree import (
    INFINITY,
    ONE,
    TWO,
    ZERO,
    Term,
    call,
    column,
    compare,
    entry,
    integral,
    partial,
    prime,
    row,
    subscript,
    symbol,
    total,
    transpose,
)
from derive.spec.types import CurveSpec
from derive.steps.likelihood_terms import indexed, m
from derive.steps.model.curvature import WEIGHTS
from derive.steps.model.curve import G, curve_display, write_jacobian
from derive.steps.model.newton import DELTA, MOVE, NEWTON_ROLES, SHIFT, write_newton
from derive.steps.model.prior import Penalized, Q, Weights, write_penalty, write_prior_alone
from derive.steps.model.symbols import PRIOR_ROLES, ROLES, J, Regression, W, X, e, ell, g, h, n, x, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import Prose, listed, sentences
from derive.symbolic.model import ERROR

ORDERED_ROLES = {
    **ROLES,
    "cuts": ("c", "theta", "kappa"),
    "h": ("h", "kappa"),
    "F": ("F", "G", "H"),
    "K": ("K", "C"),
    "latent": ("z", "s", "zeta"),
    "upper": ("u", "U"),
    "lower": ("v", "V"),
    **NEWTON_ROLES,
}
c, f, F, K, L, p, t, j = map(symbol, ("cuts", "f", "F", "K", "L", "p", "t", "j"))
latent, upper, lower = map(symbol, ("latent", "upper", "lower"))
_IS_UPPER, _IS_LOWER = compare(row(y), "==", j), compare(row(y), "==", j + ONE)  # what the cut j is to a row


def _score(r: Regression) -> Term:
    """Return a sample's latent mean."""
    return row(r.prediction) if r.model.spec.curve else transpose(W) * row(x)


def _write_curve(r: Regression, curve: CurveSpec) -> None:
    show = curve_display(curve)
    columns = dict.fromkeys((*curve.columns, *r.model.spec.columns))
    coefficients = listed(map(r.introduce, curve.estimated))
    opening = r.prose(
        "ordered.curve-samples", data=listed(map(r.known, columns)), target=row(y), them=coefficients
    )
    r.say(sentences(opening, r.describe([*curve.settings, *r.model.spec.parameters])))
    r.step("latent-mean", "ordered.curve", define(_score(r), indexed(show.typed(curve.formula.tree), show)))


def _data(r: Regression) -> list[Term]:
    return list(map(row, r.data))


def _mean(body: Term, *condition: Term) -> Term:
    return ONE / m * total(body, *condition)


def _of_ends(r: Regression, letter: Term, *ends: Term) -> Term:
    """Return a letter with the names of some ends for its subscript."""
    name = " ".join(each.name for each in (letter, *ends))
    r.glyphs[name] = subscripted(r.glyphs[letter.name], [r.glyphs[end.name] for end in ends])
    return symbol(name)


def _bends(r: Regression) -> list[Term]:
    """Return the names of a loss's second derivatives: in the upper end, in both, and in the lower."""
    return [_of_ends(r, h, *pair) for pair in ((upper, upper), (upper, lower), (lower, lower))]


def _features(r: Regression) -> Term:
    """Return the slope of a sample's latent mean in W."""
    return partial(_score(r), W) if r.model.spec.curve else row(x)


def _bend_of_curve(r: Regression) -> Term:
    """Return what the second derivatives of a curve add to a sample's Hessian in W."""
    return row(g) * partial(_score(r), W, transpose(W))


def _write_model(r: Regression) -> None:
    model = r.model
    if model.spec.curve is not None:
        _write_curve(r, model.spec.curve)
    else:
        opening = r.prose("ordered.samples", features=row(x), target=row(y))
        r.say(
            sentences(opening, r.describe_data(model.spec.columns, r.show), r.describe(model.spec.parameters))
        )
    text = "ordered.curve-latent" if model.spec.curve else "ordered.latent"
    r.step("model", text, define(row(latent), _score(r) + row(e)), it=row(latent))
    r.step("density", "ordered.density", define(f(e, *r.data), r.formula))
    closed = [] if model.cdf is None else [r.show(r.own(model.cdf)).put({e: t})]
    closed = [form for form in closed if form.size <= LONGEST]
    r.step("cdf", "ordered.cdf", define(F(t, *r.data), integral(f(e, *r.data), e, -INFINITY, t), *closed))
    r.step(
        "ends",
        "ordered.ends",
        define(row(lower), subscript(c, row(y) - ONE) - _score(r)),
        define(row(upper), subscript(c, row(y)) - _score(r)),
        first=compare(subscript(c, -ONE), "==", -INFINITY),
        last=compare(subscript(c, K - ONE), "==", INFINITY),
    )
    r.step(
        "prediction",
        "ordered.probability",
        define(
            row(p),
            integral(f(e, *_data(r)), e, row(lower), row(upper)),
            F(row(upper), *_data(r)) - F(row(lower), *_data(r)),
        ),
    )


def _write_objective(r: Regression) -> None:
    r.step("likelihood", "ordered.likelihood", define(L(W, c), Term("over_rows", (row(p),), "product")))
    r.step(
        "cost",
        sentences(r.prose("ordered.others-fixed") if r.others else (), r.prose("ordered.objective")),
        define(
            J(W, c),
            -ONE / m * call("log", L(W, c)),
            -ONE / m * total(call("log", F(row(upper), *_data(r)) - F(row(lower), *_data(r)))),
        ),
    )
    r.say("ordered.cross-entropy")


def _write_gradient(r: Regression) -> None:
    at_upper, at_lower = (f(row(end), *_data(r)) / row(p) for end in (upper, lower))
    r.step(
        "slope",
        "ordered.slope",
        define(row(g), (f(row(upper), *_data(r)) - f(row(lower), *_data(r))) / row(p)),
        score=_score(r),
    )
    r.step(
        "gradient",
        "ordered.curve-gradient" if r.model.spec.curve else "ordered.gradient",
        equal(partial(J, W), ONE / m * transpose(G if r.model.spec.curve else X) * column(g)),
        equal(
            partial(J, entry(c)),
            _mean(at_lower, _IS_LOWER) - _mean(at_upper, _IS_UPPER),
        ),
        features=transpose(row(x)),
        vector=column(g),
        each=row(g),
    )


def _write_row_curvature(r: Regression) -> None:
    density = r.own(r.model.formula)
    slope = r.show(tidy(slope_of(density, ERROR, r.show), r.show))
    loss = -call("log", F(upper, *r.data) - F(lower, *r.data))
    r.step("sample-loss", "ordered.loss", define(ell, loss))
    if slope.size <= LONGEST:
        r.step("density-slope", "ordered.density-slope", equal(prime(f(e, *r.data)), slope))
    h_uu, h_uv, h_vv = _bends(r)
    f_u = f(upper, *r.data)
    f_v = f(lower, *r.data)
    r.step(
        "end-curvatures",
        "ordered.end-curvatures",
        define(h_uu, partial(ell, upper, upper), f_u**TWO / p**TWO - prime(f_u) / p),
        define(h_uv, partial(ell, upper, lower), -(f_u * f_v / p**TWO)),
        define(h_vv, partial(ell, lower, lower), f_v**TWO / p**TWO + prime(f_v) / p),
        slope=prime(f(e, *r.data)),
    )
    line = define(h, h_uu + TWO * h_uv + h_vv, g**TWO - (prime(f_u) - prime(f_v)) / p)
    r.step("curvature", "ordered.curvature", line)


def _write_hessian(r: Regression) -> None:
    h_uu, h_uv, h_vv = map(row, _bends(r))
    features = _features(r)
    c_j = entry(c)
    if r.model.spec.curve:
        in_weights = _mean(row(h) * features * transpose(features) + _bend_of_curve(r))
        opening: Prose = ()
    else:
        in_weights = ONE / m * transpose(X) * WEIGHTS * X
        opening = r.stacks([h])
    mixed = -_mean((h_uu + h_uv) * features, _IS_UPPER) - _mean((h_uv + h_vv) * features, _IS_LOWER)
    r.step(
        "hessian",
        sentences(opening, r.prose("ordered.hessian")),
        equal(partial(J, W, transpose(W)), in_weights),
        equal(partial(J, W, c_j), mixed),
        equal(partial(J, c_j, c_j), _mean(h_uu, _IS_UPPER) + _mean(h_vv, _IS_LOWER)),
        equal(partial(J, c_j, subscript(c, j + ONE)), _mean(h_uv, _IS_LOWER)),
    )


def _write_newton(r: Regression, penalized: Penalized | None) -> None:
    h_uu, h_uv, h_vv = map(row, _bends(r))
    features = _features(r)
    d_u, d_v = (row(_of_ends(r, MOVE, end)) for end in (upper, lower))
    r.section("heading.newton", "solution")
    r.step(
        "newton-move",
        "ordered.newton-move",
        define(d_v, subscript(SHIFT, row(y) - ONE) - transpose(DELTA) * features),
        define(d_u, subscript(SHIFT, row(y)) - transpose(DELTA) * features),
    )
    pull = ((h_uu + h_uv) * d_u + (h_uv + h_vv) * d_v) * (entry(features) if penalized else features)
    in_weights = _mean(_bend_of_curve(r) * DELTA - pull) if r.model.spec.curve else -_mean(pull)
    by_cut = _mean(h_uu * d_u + h_uv * d_v, _IS_UPPER) + _mean(h_uv * d_u + h_vv * d_v, _IS_LOWER)
    write_newton(r, c, {entry(W) if penalized else W: in_weights, entry(c): by_cut}, penalized)


def _write_code_remarks(r: Regression, convex: bool | None) -> None:
    integral = "fit.quadrature" if r.model.cdf is None else ""
    others = "fit.others" if r.others else ""
    doubt = "" if convex else "fit.local"
    r.code_section()
    r.say(
        sentences(
            *map(r.prose, ("fit.no-start" if r.model.spec.curve else "fit.ordered", integral, others, doubt))
        )
    )


def ordered_steps(
    kernel: ModelKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation. `symbols` renames, as in {"cuts": "theta"}."""
    model = kernel.derivation
    alpha = symbol("alpha")
    roles = ORDERED_ROLES if model.prior is None else ORDERED_ROLES | PRIOR_ROLES
    if kernel.curve:
        roles = roles | {"G": ("G", "D")}
    convex = kernel.convex and not kernel.curve
    r = Regression(model, symbols, replace(notation, absorbed=False), roles)  # it has no intercept
    r.matrices |= {"cuts": (K - ONE, ONE), "shift": (K - ONE, ONE), "Delta": (n, ONE)}
    r.section("heading.model")
    _write_model(r)
    r.section("heading.objective")
    _write_objective(r)
    if curve := model.spec.curve:
        r.section("heading.jacobian")
        write_jacobian(r, curve, curve_display(curve))
    r.section("heading.gradient")
    _write_gradient(r)
    r.section("heading.curvature")
    _write_row_curvature(r)
    _write_hessian(r)
    if convex:
        r.say("ordered.convex")
    penalized = None
    if model.prior is not None and not kernel.curve:
        penalized = write_penalty(r, model, Weights(entry(W), c, "gradient", n))
    cost = Q if penalized else J
    r.section("heading.descent", "descent")
    r.step(
        "penalized-update" if penalized else "update",
        "gradient.descent",
        *(Line((v, v - alpha * partial(cost, v)), "update", (cost,)) for v in (W, c)),
        rate=compare(alpha, ">", ZERO),
    )
    if penalized is None or not penalized.is_kinked:
        _write_newton(r, penalized)
    if model.prior is not None and kernel.curve:
        write_prior_alone(r, r.model)
    results = (
        line
        for label in ("latent-mean", "ends", "prediction", "cost", "slope", "gradient", "penalized-cost")
        for line in r.lines(label)
    )
    r.recap("recap.plain", *results)
    _write_code_remarks(r, convex)
    return r.finish({name: name for name in ("X", "y", "W", "cuts", "e", "alpha")}, model)
