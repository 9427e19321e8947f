"""The worked derivation of ordered classes: a latent variable, cut into intervals."""

from collections.abc import Mapping
from dataclasses import replace

from derive.lowering.ordered import OrderedKernel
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
from derive.steps.writer import sentences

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


def _write_model(r: Regression) -> None:
    model = r.model
    opening = r.prose(
        "There are {m} samples. Sample {i} has a column vector {features} of {n} features and a class "
        "{target}, one of {K} that are numbered in their order from 0. We seek the weights {W} and the "
        "increasing cut points {cuts}, which take the place of an intercept.",
        features=row(x),
        target=row(y),
    )
    r.say(sentences(opening, r.describe(model.spec.parameters)))
    r.step(
        "model",
        "Behind each class lies a latent value {it}, a linear function of the features plus a random error:",
        define(row(latent), _SCORE + row(e)),
        it=row(latent),
    )
    r.step("density", "The error has the density", define(f(e), r.formula))
    closed = [] if model.cdf is None else [r.show(r.own(model.cdf)).put({e: t})]
    closed = [form for form in closed if form.size <= LONGEST]
    r.step("cdf", "Its distribution function is", define(F(t), integral(f(e), e, -INFINITY, t), *closed))
    r.step(
        "ends",
        "The class is the interval between two cut points in which that value falls. The lowest class has "
        "no lower cut, {first}, and the highest no upper one, {last}. So the error lies between",
        define(row(lower), subscript(c, row(y) - ONE) - _SCORE),
        define(row(upper), subscript(c, row(y)) - _SCORE),
        first=compare(subscript(c, -ONE), "==", -INFINITY),
        last=compare(subscript(c, K - ONE), "==", INFINITY),
    )
    r.step(
        "prediction",
        "The probability of the sample's class is the mass between them:",
        define(row(p), integral(f(e), e, row(lower), row(upper)), F(row(upper)) - F(row(lower))),
    )


def _write_objective(r: Regression) -> None:
    r.step(
        "likelihood",
        "The samples are independent, so the likelihood of all the classes is a product:",
        define(L(W, c), Term("over_rows", (row(p),), "product")),
    )
    r.step(
        "cost",
        sentences(
            r.prose("We first seek {W} and {cuts} for fixed {others}.") if r.others else (),
            r.prose(
                "The logarithm keeps the maximum in place, and a change of sign and a division by "
                "{m} turn it "
                "into the minimum of a mean:"
            ),
        ),
        define(
            J(W, c),
            -ONE / m * call("log", L(W, c)),
            -ONE / m * total(call("log", F(row(upper)) - F(row(lower)))),
        ),
    )
    r.say("This is the mean cross-entropy of the classes and their predicted probabilities.")


def _write_gradient(r: Regression) -> None:
    at_upper, at_lower = (f(row(end)) / row(p) for end in (upper, lower))
    r.step(
        "slope",
        "The slope of {F} is {f}, and raising {score} lowers both ends in {@ends} alike. So the slope of one "
        "sample's term of {@cost} in {score} is",
        define(row(g), (f(row(upper)) - f(row(lower))) / row(p)),
        score=_SCORE,
    )
    r.step(
        "gradient",
        "Let {X} be the matrix whose rows are the {features}, and {vector} the column of all the {each}. "
        "A cut point is the upper end of one class and the lower end of the next, so the chain rule "
        "gives",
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
    method = (
        "For real work, the full module has `fit`, which needs no learning rate. It finds {W} and "
        "{cuts} by a "
        "safeguarded Newton method, from the cut points that are best with no features."
    )
    integral = "It computes {@cdf} by quadrature." if r.model.cdf is None else ""
    others = "It also estimates {others}, by maximum likelihood." if r.others else ""
    doubt = "" if convex else "The minimum that it finds may be a local one."
    r.code_section()
    r.say(sentences(*map(r.prose, (method, integral, others, doubt))))


def ordered_steps(
    kernel: OrderedKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation. `symbols` renames, as in {"cuts": "theta"}."""
    model, alpha = kernel.latent.derivation, symbol("alpha")
    roles = ORDERED_ROLES if model.prior is None else ORDERED_ROLES | PRIOR_ROLES
    r = Regression(model, symbols, replace(notation, absorbed=False), roles)  # it has no intercept
    r.matrices["cuts"] = K - ONE, ONE
    r.section("Model")
    _write_model(r)
    r.section("Objective")
    _write_objective(r)
    r.section("Gradient")
    _write_gradient(r)
    cost, label = J, "update"
    if model.prior is not None:
        write_penalty(r, model, Weights(entry(W), c, "gradient", n))
        cost, label = Q, "penalized-update"
    r.section("Gradient descent", "descent")
    r.step(
        label,
        "The objective falls fastest against its gradient, so we repeat a small step that way, with a "
        "learning rate {rate}:",
        *(Line((v, v - alpha * partial(cost, v)), "update", (cost,)) for v in (W, c)),
        rate=compare(alpha, ">", ZERO),
    )
    if kernel.latent.convex and model.prior is None:
        r.say(
            "The density is log-concave, so {J} is convex in {W} and {cuts}, and every local "
            "minimum is a global one."
        )
    results = (
        line
        for label in ("ends", "prediction", "cost", "slope", "gradient", "penalized-cost")
        for line in r.lines(label)
    )
    r.recap("In short, the objective and its gradient are as follows:", *results)
    _write_code_remarks(r, kernel.latent.convex)
    return r.finish({name: name for name in ("X", "y", "W", "cuts", "e", "alpha")}, model)
