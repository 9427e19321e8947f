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
from derive.steps.likelihood_terms import m
from derive.steps.model.prior import Q, Weights, write_penalty
from derive.steps.model.symbols import PRIOR_ROLES, ROLES, J, Regression, W, X, e, g, n, x, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import sentences

ORDERED_ROLES = {
    **ROLES,
    "cuts": ("c", "theta", "kappa"),
    "h": ("h", "kappa"),
    "F": ("F", "G", "H"),
    "K": ("K", "C"),
    "latent": ("z", "s", "zeta"),
    "upper": ("u", "U"),
    "lower": ("v", "V"),
}
c, f, F, K, L, p, t, j = map(symbol, ("cuts", "f", "F", "K", "L", "p", "t", "j"))
latent, upper, lower = map(symbol, ("latent", "upper", "lower"))
_SCORE = transpose(W) * row(x)


def _data(r: Regression) -> list[Term]:
    return list(map(row, r.data))


def _write_model(r: Regression) -> None:
    model = r.model
    opening = r.prose("ordered.samples", features=row(x), target=row(y))
    r.say(sentences(opening, r.describe_data(model.spec.columns, r.show), r.describe(model.spec.parameters)))
    r.step("model", "ordered.latent", define(row(latent), _SCORE + row(e)), it=row(latent))
    r.step("density", "ordered.density", define(f(e, *r.data), r.formula))
    closed = [] if model.cdf is None else [r.show(r.own(model.cdf)).put({e: t})]
    closed = [form for form in closed if form.size <= LONGEST]
    r.step("cdf", "ordered.cdf", define(F(t, *r.data), integral(f(e, *r.data), e, -INFINITY, t), *closed))
    r.step(
        "ends",
        "ordered.ends",
        define(row(lower), subscript(c, row(y) - ONE) - _SCORE),
        define(row(upper), subscript(c, row(y)) - _SCORE),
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
        score=_SCORE,
    )
    r.step(
        "gradient",
        "ordered.gradient",
        equal(partial(J, W), ONE / m * transpose(X) * column(g)),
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
    r.say(sentences(*map(r.prose, ("fit.ordered", integral, others, doubt))))


def ordered_steps(
    kernel: ModelKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation. `symbols` renames, as in {"cuts": "theta"}."""
    model, alpha = kernel.derivation, symbol("alpha")
    roles = ORDERED_ROLES if model.prior is None else ORDERED_ROLES | PRIOR_ROLES
    r = Regression(model, symbols, replace(notation, absorbed=False), roles)  # it has no intercept
    r.matrices["cuts"] = K - ONE, ONE
    r.section("heading.model")
    _write_model(r)
    r.section("heading.objective")
    _write_objective(r)
    r.section("heading.gradient")
    _write_gradient(r)
    cost, label = J, "update"
    if model.prior is not None:
        write_penalty(r, model, Weights(entry(W), c, "gradient", n))
        cost, label = Q, "penalized-update"
    r.section("heading.descent", "descent")
    r.step(
        label,
        "gradient.descent",
        *(Line((v, v - alpha * partial(cost, v)), "update", (cost,)) for v in (W, c)),
        rate=compare(alpha, ">", ZERO),
    )
    if kernel.convex and model.prior is None:
        r.say("ordered.convex")
    results = (
        line
        for label in ("ends", "prediction", "cost", "slope", "gradient", "penalized-cost")
        for line in r.lines(label)
    )
    r.recap("recap.plain", *results)
    _write_code_remarks(r, kernel.convex)
    return r.finish({name: name for name in ("X", "y", "W", "cuts", "e", "alpha")}, model)
