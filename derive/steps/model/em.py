"""The EM algorithm for a mixture: the complete data, the lower bound, and the two steps that raise it."""

from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.symbols import glyph, parameter_symbol, with_roles
from derive.notation.tree import (
    ONE,
    Term,
    add,
    call,
    compare,
    entry,
    estimate,
    multiply,
    partial,
    row,
    symbol,
    total,
)
from derive.spec.types import ParameterSpec
from derive.steps.likelihood_terms import indexed, m
from derive.steps.model.gradient import link_slope
from derive.steps.model.symbols import Regression, x, y
from derive.steps.outline import define, equal
from derive.steps.wording import listed
from derive.symbolic.calculus import derivative
from derive.symbolic.mixture import COUNT, ClosedStep, MixtureDerivation, derive_mixture, slope_in

_ROLES = {
    "complete": ("L_c", "L_z"),
    "expected": ("Q", "R"),
    "bound": ("B", "F"),
    "divergence": ("D", "K"),
}
_LETTERS = {"component": ("f", "p", "q"), "member": ("z", "s", "c"), "share": ("gamma", "rho", "r")}
complete, Q, B, D = map(symbol, _ROLES)


class Predictor(NamedTuple):
    """The symbols of a regressed parameter."""

    parameter: ParameterSpec
    eta: sp.Symbol  # its linear predictor, where it has a link
    W: Term
    b: Term | None  # None if the intercept is one of the weights


def _log(term: Term) -> Term:
    return call("log", term)


class _EM:
    """Writes the steps in turn. Until the E-step, the shares are any probabilities of the components."""

    def __init__(self, r: Regression, mixture: MixtureDerivation) -> None:
        self.r = r
        self.mixture = mixture
        r.glyphs.update(with_roles(r.glyphs, _ROLES))
        self.components, self.members, self.shares = map(self._numbered, _LETTERS)
        for name, share in zip(mixture.shares, self.shares, strict=True):
            r.show.introduce(name, share.args[0], varies=True)
        r.show.introduce(COUNT, m)
        likelihood, product = r.lines("likelihood")[0].terms[:2]
        self.log_likelihood = _log(likelihood)
        self.density = product.args[0]

    def _new(self, role: str, *letters: str) -> Term:
        """Return a further symbol that each sample has."""
        self.r.glyphs.update(with_roles(self.r.glyphs, {role: letters}))
        return row(symbol(role))

    def _numbered(self, role: str) -> list[Term]:
        """Return a symbol for each component, all with the first letter that is free for all."""
        places = range(1, len(self.mixture.components) + 1)
        taken = set(self.r.glyphs.values())

        def is_free(letter: str) -> bool:
            return taken.isdisjoint(glyph(f"{letter}_{place}") for place in places)

        letter = next(filter(is_free, _LETTERS[role]), _LETTERS[role][0])
        return [self._new(f"{role}_{place}", f"{letter}_{place}") for place in places]

    def _in_row(self, expr: sp.Expr) -> Term:
        return indexed(self.r.show(self.r.own(expr)), self.r.show)

    def _weighted_logs(self, weights: list[Term], terms: Iterable[Term]) -> Term:
        return total(add(*(weight * _log(term) for weight, term in zip(weights, terms, strict=True))))

    def write_complete_data(self) -> None:
        r = self.r
        lines = []
        for name, (density, place) in zip(self.components, self.mixture.components, strict=True):
            only = ONE if place is None else Term("indicator", (compare(row(y), "==", r.show(place)),))
            lines.append(define(name, self._in_row(density) * only))
        r.step("components", "em.components", equal(self.density, add(*self.components)), *lines)
        chosen = multiply(*(f**z for f, z in zip(self.components, self.members, strict=True)))
        r.step(
            "complete-likelihood",
            "em.complete",
            define(complete, Term("over_rows", (chosen,), "product")),
            equal(_log(complete), self._weighted_logs(self.members, self.components)),
            them=listed(self.members),
        )

    def write_bound(self) -> None:
        r, shares = self.r, self.shares
        expected = self._weighted_logs(shares, self.components)
        r.step("expected-likelihood", "em.expected", define(Q, expected), them=listed(shares))
        posteriors = [component / self.density for component in self.components]
        entropy = self._weighted_logs(shares, shares)
        r.step(
            "lower-bound",
            "em.bound",
            equal(self.log_likelihood, B + D),
            define(B, Q - entropy),
            define(D, entropy - self._weighted_logs(shares, posteriors)),
        )
        lines = [
            define(share, component / add(*self.components), evidence=(component / r.typed,))
            for share, component in zip(shares, self.components, strict=True)
        ]
        r.step("e-step", "em.e-step", *lines)

    def write_predictor(self, predictor: Predictor, place: int) -> None:
        """Write the slopes of Q in the coefficients of one regressed parameter."""
        r = self.r
        parameter, eta, W, b = predictor
        squares = self.mixture.squares[parameter]
        lines = []
        if squares:
            weight = self._new(f"row_weight_{place}", "omega", "u", "a")
            target = row(y)
            lines.append(define(weight, self._in_row(squares.weight)))
            if squares.target != r.model.spec.y:
                target = self._new(f"row_target_{place}", "v", "s", "c")
                lines.append(define(target, self._in_row(squares.target)))
            slope = weight * (target - self._in_row(parameter.symbol))
        else:
            link = link_slope(parameter, eta, r.show)
            parts = (
                tidy(r.own(slope_in(r.model, log, parameter)) * link, r.show) for log in self.mixture.logs
            )
            slope = self._in_row(sp.Add(*(s * p for s, p in zip(self.mixture.shares, parts, strict=True))))
            name = self._new(f"row_slope_{place}", "u", "v", "a")
            lines.append(define(name, slope))
            slope = name
        lines.append(equal(partial(Q, entry(W)), total(slope * entry(row(x)))))
        lines += [equal(partial(Q, b), total(slope))] if b else []
        text = "em.least-squares" if squares else "em.ascent"
        r.step(f"m-step-{place}", text, *lines, them=listed([W, b] if b else [W]))

    def _solution(self, parameter: ParameterSpec, step: ClosedStep) -> Line:
        show = self.r.show
        letter = parameter_symbol(parameter)
        for name, body in step.sums.items():
            show.introduce(name, total(self._in_row(body)))
        left = show(parameter.symbol**step.power).put({letter: estimate(letter)})
        if not step.together:
            return Line((left, show(step.value)), "solves", (Q,))
        mean_slope = add(*(weight * partial(Q, weight) for weight in map(parameter_symbol, step.together)))
        return Line((left, show(step.value)), "stationary", (-(letter / m), partial(Q, letter) - mean_slope))

    def write_parameter(self, parameter: ParameterSpec, place: int) -> None:
        r = self.r
        step = self.mixture.steps[parameter]
        letter = parameter_symbol(parameter)
        parts = (tidy(r.own(derivative(log, parameter.symbol)), r.show) for log in self.mixture.logs)
        score = self._in_row(sp.Add(*(s * p for s, p in zip(self.mixture.shares, parts, strict=True))))
        lines = [equal(partial(Q, letter), total(score))] if score.size <= LONGEST else []
        if step:
            solved = listed(map(parameter_symbol, step.together or [parameter]))
            r.step(
                f"m-step-{place}",
                "em.closed",
                *lines,
                self._solution(parameter, step),
                it=letter,
                them=solved,
            )
        elif lines:
            r.step(f"m-step-{place}", "em.ascent", *lines, them=letter)
        else:
            r.say("em.too-long", it=letter)


def write_em(r: Regression, predictors: list[Predictor]) -> None:
    """Write the section, if the density is a mixture."""
    mixture = derive_mixture(r.model)
    if mixture is None:
        return
    r.section("heading.em")
    em = _EM(r, mixture)
    em.write_complete_data()
    em.write_bound()
    r.say("em.m-step")
    for place, predictor in enumerate(predictors, 1):
        em.write_predictor(predictor, place)
    for place, parameter in enumerate(mixture.steps, len(predictors) + 1):
        em.write_parameter(parameter, place)
    r.say("em.monotone")
