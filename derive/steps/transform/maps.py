"""The derivation of an increasing family of maps: the change of variables, and the profile likelihood."""

from collections.abc import Iterator

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.tree import (
    ONE,
    TWO,
    ZERO,
    Term,
    call,
    estimate,
    inverse,
    partial,
    prime,
    row,
    symbol,
    total,
)
from derive.steps.likelihood_terms import m, split_sum
from derive.steps.outline import define, equal
from derive.steps.transform.symbols import F, Feature, X, f, g, x, z
from derive.steps.writer import listed, only_if
from derive.symbolic.calculus import derivative
from derive.symbolic.transform import TransformDerivation

T, mu, sigma, pi = map(symbol, ("T", "mu", "sigma", "pi"))
_MEAN, _SPREAD = estimate(mu), estimate(sigma)


def _limits(derivation: TransformDerivation, show: Display) -> Iterator[Line]:
    """Yield the limit of each case that is 0/0 at one value of a parameter, by l'Hôpital's rule."""
    for piece in derivation.pieces:
        top, bottom = piece.expr.as_numer_denom()
        for parameter in derivation.spec.parameters:
            theta = parameter.symbol
            rate = derivative(bottom, theta)
            if bottom.free_symbols != {theta} or not rate.is_number or parameter.domain != "real":
                continue
            at = {theta: sp.expand(theta - bottom / rate)}
            if not at[theta].free_symbols and top.xreplace(at) == 0:
                limit = Term("limit", (show(piece.expr), show(theta), show(at[theta])), value=0)
                yield equal(limit, show((derivative(top, theta) / rate).xreplace(at)))


def _write_family(w: Feature, show: Display) -> None:
    derivation, spec = w.derivation, w.derivation.spec
    assert spec.formula is not None
    w.say(
        "The feature {X}{support} has no known density, so we choose the map that makes it as nearly normal "
        "as the given formula allows. The map must be increasing: one that scrambled the order of the values "
        "would destroy the feature's meaning. {parameters}",
        support=w.bounds(show),
        parameters=w.describe(spec.parameters, "estimated from the data"),
    )
    w.step("map", "The map is", define(T(x), show.typed(spec.formula.tree), evidence=(w.typed,)))
    slope = show(tidy(show.lettered(derivation.slope), show))
    if slope.size <= LONGEST:
        w.step("slope", "Its slope is", equal(prime(T(x)), slope))
    if limits := list(_limits(derivation, show)):
        w.step("limit", "Where {@map} reads 0/0, it stands for its limit:", *limits)


def _write_likelihood(w: Feature, show: Display) -> None:
    standard = (T(x) - mu) / sigma
    w.explained("Phi", "phi")
    w.step(
        "cdf",
        "Suppose that {mapped} is close to normal, with mean {mu} and standard deviation {sigma}; since {T} "
        "keeps the order of the values, the feature's distribution function follows from {Phi}, the standard "
        "normal one:",
        define(F(x), call("Phi", standard)),
        mapped=T(X),
    )
    w.step(
        "density",
        "Differentiating gives its density, in which {phi} is the standard normal one, and the slope of the "
        "map is the Jacobian of the change of variables:",
        define(f(x), prime(F(x)), ONE / sigma * call("phi", standard) * prime(T(x))),
    )
    w.section("Profile likelihood")
    likelihood = w.likelihood(mu, sigma)
    text = "The likelihood of {m} independent values {it} is a product:"
    w.step("likelihood", text, define(likelihood, Term("over_rows", (f(row(x)),), "product")), it=row(x))
    squares, jacobian = total((T(row(x)) - mu) ** TWO), total(call("log", prime(T(row(x)))))
    log = call("log", likelihood)
    normal = -(m / TWO * call("log", TWO * pi * sigma**TWO)) - ONE / (TWO * sigma**TWO) * squares
    w.step("log-likelihood", "Its logarithm is a sum:", equal(log, normal + jacobian))
    w.step(
        "moments",
        "Whatever the map, {by_mean} and {by_spread} at the mean and the variance of the mapped values:",
        define(_MEAN, ONE / m * total(T(row(x)))),
        define(_SPREAD**TWO, ONE / m * squares.put({mu: _MEAN})),
        by_mean=equal(partial(call("log", symbol("L")), mu), ZERO),
        by_spread=equal(partial(call("log", symbol("L")), sigma), ZERO),
    )
    spread, constant = -(m / TWO * call("log", _SPREAD**TWO)), m / TWO * (ONE + call("log", TWO * pi))
    written = split_sum(show.lettered(w.derivation.log_slope), show)
    w.step(
        "profile",
        "Substituting {@moments} in {@log-likelihood} leaves the profile log-likelihood"
        + only_if(w.estimated, ", which `fit` maximizes over {parameters}")
        + ":",
        equal(
            call("log", w.likelihood(_MEAN, _SPREAD)),
            *(spread + form - constant for form in (jacobian, written) if form.size <= LONGEST),
        ),
        parameters=listed(w.estimated),
    )
    w.say(
        "The first term rewards a small variance, and the Jacobian keeps a map from earning that reward by "
        "merely shrinking the values."
    )


def write_map(w: Feature) -> None:
    """Write the whole derivation of a map."""
    show = w.display()
    w.section("The map")
    _write_family(w, show)
    w.section("Change of variables")
    _write_likelihood(w, show)
    w.section("The transform")
    w.step(
        "transform",
        "Standardizing gives the values mean 0 and variance 1:",
        define(g(x), (T(x) - _MEAN) / _SPREAD),
    )
    w.step(
        "inverse",
        "A score {score} is undone in the opposite order, as far as the range of {T} reaches:",
        equal(inverse(g(z)), inverse(T(_MEAN + _SPREAD * z))),
        score=define(z, g(x)),
    )
    w.say("{method}", method=w.derivation.method)
    w.step(
        "jacobian",
        "The transform's slope is that of the map, rescaled:",
        equal(prime(g(x)), prime(T(x)) / _SPREAD),
    )
    w.write_warning()
