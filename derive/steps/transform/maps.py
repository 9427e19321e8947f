"""The derivation of an increasing family of maps: the change of variables, and the profile likelihood."""

from collections.abc import Iterator

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.tree import (
    ONE,
    OTHERWISE,
    TWO,
    ZERO,
    Term,
    call,
    cases,
    compare,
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
from derive.steps.transform.symbols import F, Feature, X, f, g, u, x, z
from derive.steps.wording import listed, sentences
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import isolate
from derive.symbolic.pieces import Piece
from derive.symbolic.probes import agree, number_at, trial_values
from derive.symbolic.transform import TransformDerivation

T, mu, sigma, pi = map(symbol, ("T", "mu", "sigma", "pi"))
_MAPPED = sp.Symbol("<mapped value>", real=True)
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
    derivation = w.derivation
    spec = w.derivation.spec
    assert spec.formula is not None
    goal = w.prose("map.goal")
    w.say(sentences(goal, w.describe_support(X, spec.support, show), w.describe(spec.parameters)))
    w.step("map", "map.formula", define(T(x), show.typed(spec.formula.tree), evidence=(w.typed,)))
    slope = show(tidy(show.lettered(derivation.slope), show))
    if slope.size <= LONGEST:
        w.step("slope", "map.slope", equal(prime(T(x)), slope))
    if limits := list(_limits(derivation, show)):
        w.step("limit", "map.limit", *limits)


def _write_likelihood(w: Feature, show: Display) -> None:
    standard = (T(x) - mu) / sigma
    w.explained("Phi", "phi")
    w.step("cdf", "map.cdf", define(F(x), call("Phi", standard)), mapped=T(X))
    w.step(
        "density", "map.density", define(f(x), prime(F(x)), ONE / sigma * call("phi", standard) * prime(T(x)))
    )
    w.section("heading.profile", "estimation")
    likelihood = w.likelihood(mu, sigma)
    w.step(
        "likelihood",
        "map.likelihood",
        define(likelihood, Term("over_rows", (f(row(x)),), "product")),
        it=row(x),
    )
    squares, jacobian = total((T(row(x)) - mu) ** TWO), total(call("log", prime(T(row(x)))))
    log = call("log", likelihood)
    normal = -(m / TWO * call("log", TWO * pi * sigma**TWO)) - ONE / (TWO * sigma**TWO) * squares
    w.step("log-likelihood", "map.log-likelihood", equal(log, normal + jacobian))
    w.step(
        "moments",
        "map.moments",
        define(_MEAN, ONE / m * total(T(row(x)))),
        define(_SPREAD**TWO, ONE / m * squares.put({mu: _MEAN})),
        by_mean=equal(partial(log, mu), ZERO),
        by_spread=equal(partial(log, sigma), ZERO),
    )
    spread, constant = -(m / TWO * call("log", _SPREAD**TWO)), m / TWO * (ONE + call("log", TWO * pi))
    text = "map.profile" if w.estimated else "map.greatest"
    written = split_sum(show.lettered(w.derivation.log_slope), show)
    w.step(
        "profile",
        text,
        equal(
            call("log", w.likelihood(_MEAN, _SPREAD)),
            *(spread + form - constant for form in (jacobian, written) if form.size <= LONGEST),
        ),
        parameters=listed(w.estimated),
    )
    w.say("map.balance")


def _undone(piece: Piece, derivation: TransformDerivation) -> sp.Expr | None:
    """Return the inverse of one case of the map, if it has a closed form that holds at every trial point."""
    spec = derivation.spec
    points = [{**t, spec.x: at} for t in trial_values(spec.parameters) for at in piece.points(t)[1:4]]

    def undoes(candidate: sp.Expr) -> bool:
        back = candidate.xreplace({_MAPPED: piece.expr})
        return all(agree(number_at(back, point), point[spec.x]) for point in points)

    return next(filter(undoes, isolate(piece.expr, spec.x, _MAPPED)), None)


def _write_inverse_map(w: Feature, show: Display) -> list[Term]:
    """Write the map's inverse if it has a closed form, and return that form if it is a single formula."""
    derivation = w.derivation
    inverses = [_undone(piece, derivation) for piece in derivation.pieces]
    if any(each is None for each in inverses):
        return []
    show.introduce(_MAPPED, u, varies=True)
    forms = [show(tidy(each, show)) for each in inverses]
    ends = (piece.expr.xreplace({derivation.spec.x: piece.high}) for piece in derivation.pieces[:-1])
    conditions = [*(compare(u, "<", show(end)) for end in ends), OTHERWISE]
    form = cases(*zip(forms, conditions, strict=True)) if len(forms) > 1 else forms[0]
    w.step("inverse-map", "map.inverse-map", equal(inverse(T(u)), form), level=define(u, T(x)))
    return forms if len(forms) == 1 else []


def write_map(w: Feature) -> None:
    """Write the whole derivation of a map."""
    show = w.display()
    w.section("heading.map", "map")
    _write_family(w, show)
    w.section("heading.change-of-variables", "distribution")
    _write_likelihood(w, show)
    w.section("heading.transform", "transform")
    w.step("transform", "map.standardize", define(g(x), (T(x) - _MEAN) / _SPREAD))
    w.section("heading.inverse")
    undone = _write_inverse_map(w, show)
    w.step(
        "inverse",
        "map.inverse",
        equal(
            inverse(g(z)),
            inverse(T(_MEAN + _SPREAD * z)),
            *(form.put({u: _MEAN + _SPREAD * z}) for form in undone),
        ),
        score=define(z, g(x)),
    )
    w.section("heading.slope")
    w.step("jacobian", "map.scaled-slope", equal(prime(g(x)), prime(T(x)) / _SPREAD))
    w.write_warning()
    w.write_recap()
    w.code_section()
    fitting = "fit.map" if w.estimated else ""
    w.say(sentences(w.prose("code.numeric-inverse-map"), w.prose(fitting)))
