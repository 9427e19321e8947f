"""The worked derivation of ordered classes: a latent variable, cut into intervals."""

from collections.abc import Mapping
from dataclasses import replace

from derive.lowering.kernel import ModelKernel
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST
from derive.notation.tree import (
    INFINITY,
    ONE,
    ZERO,
    Term,
    call,
    column,
    compare,
    entry,
    integral,
    partial,
    row,
    subscript,
    symbol,
    total,
    transpose,
)
from derive.spec.types import CurveSpec
from derive.steps.likelihood_terms import indexed, m
from derive.steps.model.curve import G, curve_display, write_jacobian
from derive.steps.model.newton import NEWTON_ROLES, write_newton
from derive.steps.model.prior import Q, Weights, write_penalty, write_prior_alone
from derive.steps.model.symbols import PRIOR_ROLES, ROLES, J, Regression, W, X, e, g, n, x, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import listed, sentences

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


def _score(r: Regression) -> Term:
    """Return a sample's latent mean."""
    return row(r.prediction) if r.model.spec.curve else transpose(W) * row(x)


def _write_curve(r: Regression, curve: CurveSpec) -> None:
    show, columns = curve_display(curve), dict.fromkeys((*curve.columns, *r.model.spec.columns))
    settings = [p for p in curve.coefficients if p.value is not None]
    coefficients = listed(map(r.introduce, curve.estimated))
    opening = r.prose(
        "ordered.curve-samples", data=listed(map(r.known, columns)), target=row(y), them=coefficients
    )
    r.say(sentences(opening, r.describe([*settings, *r.model.spec.parameters])))
    r.step("latent-mean", "ordered.curve", define(_score(r), indexed(show.typed(curve.formula.tree), show)))


def _data(r: Regression) -> list[Term]:
    return list(map(row, r.data))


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
            ONE / m * total(at_lower, compare(row(y), "==", j + ONE))
            - ONE / m * total(at_upper, compare(row(y), "==", j)),
        ),
        features=transpose(row(x)),
        vector=column(g),
        each=row(g),
    )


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
    model, alpha = kernel.derivation, symbol("alpha")
    roles = ORDERED_ROLES if model.prior is None else ORDERED_ROLES | PRIOR_ROLES
    if kernel.curve:
        roles = roles | {"G": ("G", "D")}
    convex = kernel.convex and not kernel.curve
    r = Regression(model, symbols, replace(notation, absorbed=False), roles)  # it has no intercept
    r.matrices["cuts"] = K - ONE, ONE
    r.section("heading.model")
    _write_model(r)
    r.section("heading.objective")
    _write_objective(r)
    if curve := model.spec.curve:
        r.section("heading.jacobian")
        write_jacobian(r, curve, curve_display(curve))
    r.section("heading.gradient")
    _write_gradient(r)
    cost, label = J, "update"
    if model.prior is not None and not kernel.curve:
        write_penalty(r, model, Weights(entry(W), c, "gradient", n))
        cost, label = Q, "penalized-update"
    r.section("heading.descent", "descent")
    r.step(
        label,
        "gradient.descent",
        *(Line((v, v - alpha * partial(cost, v)), "update", (cost,)) for v in (W, c)),
        rate=compare(alpha, ">", ZERO),
    )
    if convex and model.prior is None:
        r.say("ordered.convex")
    if cost is J or (model.prior and model.prior.rate == 0):
        write_newton(r, cost, (W, c))
    if model.prior is not None and kernel.curve:
        write_prior_alone(r)
    results = (
        line
        for label in ("latent-mean", "ends", "prediction", "cost", "slope", "gradient", "penalized-cost")
        for line in r.lines(label)
    )
    r.recap("recap.plain", *results)
    _write_code_remarks(r, convex)
    return r.finish({name: name for name in ("X", "y", "W", "cuts", "e", "alpha")}, model)
