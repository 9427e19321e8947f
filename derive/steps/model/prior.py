"""From a prior, through the posterior, to the penalty, its strength and its gradient."""

from typing import NamedTuple

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import (
    ONE,
    TWO,
    ZERO,
    Term,
    add,
    call,
    compare,
    entry,
    over_classes,
    over_entries,
    partial,
    prime,
    symbol,
)
from derive.spec.prior import COEFFICIENT
from derive.steps.likelihood_terms import ROWS, m
from derive.steps.model.likelihood import dropped_terms
from derive.steps.model.symbols import J, L, Regression, W, b, n
from derive.steps.outline import define, equal
from derive.steps.wording import Reference, sentences
from derive.steps.writer import Writer
from derive.symbolic.model import ModelDerivation

w, q, P, Q, rho, ALPHA = map(symbol, ("w", "q", "posterior", "Q", "rho", "alpha"))
WEIGHT = entry(W)
_OF_CURVE = "curve.typed-penalty", "curve.prior", "curve.penalized"
_OF_OUTPUTS = "outputs.typed-penalty", "outputs.prior", "outputs.penalized"
_NAMED_PENALTIES = {  # by whether there is a term in the absolute values, and one in the squares
    (True, False): "prior.lasso",
    (False, True): "prior.ridge",
    (True, True): "prior.elastic-net",
}


class Strengths(NamedTuple):
    """The letters that multiply |W_j| and W_j^2/2 in the objective; ZERO where there is no such term."""

    l1: Term
    l2: Term


class Weights(NamedTuple):
    """How a derivation names its weights, and how its J stands to its log-likelihood."""

    each: Term
    others: Term  # the other argument of J, which has no prior
    gradient: str  # the label of the equation that has J's slope in each weight
    number: Term
    classes: tuple[Term, ...] = ()  # the index of the classes, if each has weights of its own
    dropped: Term = ZERO  # log L = dropped - m * factor * J
    factor: sp.Expr = sp.S.One

    def over(self, body: Term, operation: str = "sum") -> Term:
        """Return the sum, or the product, over all the weights."""
        inner = over_entries(body, operation)
        return over_classes(inner, self.classes[0], operation) if self.classes else inner


def linear_weights(r: Regression) -> Weights:
    """Return the weights of one linear predictor."""
    dropped = dropped_terms(r) if r.model.likelihood else ZERO
    return Weights(WEIGHT, b, "chain-rule", n, (), dropped, r.own(r.model.factor))


class Penalized:
    """Writes the objective Q, which is J plus the penalty."""

    def __init__(self, r: Writer, model: ModelDerivation, weights: Weights) -> None:
        spec, prior = model.spec, model.prior
        assert spec.prior is not None and prior is not None
        self.r = r
        self.prior = prior
        self.tree = spec.prior.tree
        self.weights = weights
        self.likelihood = model.likelihood
        self.arguments = (W, weights.others)
        names = {"w": COEFFICIENT, **{p.name: p.symbol for p in spec.parameters}}
        terms = {COEFFICIENT: w, ROWS: m, **{p.symbol: parameter_symbol(p) for p in spec.parameters}}
        self.show = Display(self.tree, names, terms, [COEFFICIENT], model.signs)
        self.is_typed = spec.has_penalty  # as a penalty, which no number of samples divides
        self.scale = 1 / (
            weights.factor if self.is_typed else ROWS * weights.factor
        )  # of the penalty, beside J
        self.is_elastic, self.is_kinked = prior.ridge is not None, prior.rate != 0
        has_ridge = self.is_elastic and prior.ridge != 0
        letters = ("lambda_1", "lambda_2") if self.is_kinked and has_ridge else ("lambda", "lambda")
        self.strengths = Strengths(
            self._letter(letters[0], prior.rate) if self.is_kinked else ZERO,
            self._letter(letters[1], prior.ridge) if has_ridge else ZERO,
        )

    def _letter(self, role: str, multiplier: sp.Expr) -> Term:
        """Return the letter of a strength, which is a setting's own if it is just that setting."""
        strength = self.scale * multiplier
        return self.show(strength) if strength.is_Symbol else symbol(role)

    def write_prior(self, opening: str = "prior.density") -> None:
        r = self.r
        show = self.show
        constant = self.prior.constant
        r.step(
            "prior",
            opening,
            define(q(w), show.typed(self.tree), evidence=(symbol("typed_prior"),)),
            free=self.weights.others,
        )
        text = "prior.penalty" if constant == 0 else "prior.penalty-less-constant"
        r.step(
            "penalty",
            text,
            define(rho(w), -call("log", q(w)) + show(-constant), show(show.lettered(self.prior.penalty))),
        )

    def write_typed(self, text: str) -> None:
        """Write a penalty that was typed as one."""
        line = define(rho(w), self.show.typed(self.tree), evidence=(symbol("typed_prior"),))
        self.r.step("penalty", text, line, free=self.weights.others)

    def write_posterior(self) -> None:
        r = self.r
        penalties = self.weights.over(rho(self.weights.each))
        if not self.likelihood:
            r.say("prior.posterior-of-loss", summed=m * J(*self.arguments), penalties=penalties)
            return
        r.step(
            "posterior",
            "prior.posterior",
            define(
                P(*self.arguments), L(*self.arguments) * self.weights.over(q(self.weights.each), "product")
            ),
            others=self.weights.others,
        )
        constant = ZERO if self.prior.constant == 0 else self.weights.number * self.show(-self.prior.constant)
        log_posterior = call("log", P(*self.arguments))
        factor = self.show(1 / self.scale)
        dropped = self.weights.dropped
        r.step(
            "log-posterior",
            "prior.log-posterior",
            equal(
                log_posterior,
                call("log", L(*self.arguments)) + self.weights.over(call("log", q(self.weights.each))),
                dropped + constant - factor * J(*self.arguments) - penalties,
            ),
        )
        whole = J(*self.arguments) + self.show(self.scale) * penalties
        best = (
            Term("extremum", (log_posterior, *self.arguments), "max"),
            Term("extremum", (whole, *self.arguments), "min"),
        )
        r.step("mode", "prior.mode", Line(best, "optimum", (dropped + constant, factor)), factor=factor)

    def _strength(self, letter: Term, multiplier: sp.Expr | None) -> list[Line]:
        if multiplier is None or letter == ZERO or letter.name.startswith(":"):  # the last is a setting
            return []
        top, bottom = sp.fraction(multiplier / self.weights.factor)
        return [define(letter, self.show(top) / ((ONE if self.is_typed else m) * self.show(bottom)))]

    def write_objective(self) -> None:
        r, (l1, l2) = self.r, self.strengths
        general = J(*self.arguments) + self.show(self.scale) * self.weights.over(rho(self.weights.each))
        if not self.is_elastic:
            r.step("penalized-cost", "prior.objective", define(Q(*self.arguments), general))
            return
        parts = [] if l1 == ZERO else [l1 * self.weights.over(call("abs", self.weights.each))]
        parts += [] if l2 == ZERO else [l2 / TWO * self.weights.over(self.weights.each**TWO)]
        if (floor := self.prior.penalty.xreplace({COEFFICIENT: sp.S.Zero})) != 0:
            parts.append(self.weights.number * self.show(self.scale * floor))
        r.step(
            "penalized-cost",
            _NAMED_PENALTIES[l1 != ZERO, l2 != ZERO],
            define(Q(*self.arguments), add(J(*self.arguments), *parts), evidence=(general,)),
        )
        if lines := [*self._strength(l1, self.prior.rate), *self._strength(l2, self.prior.ridge)]:
            r.step("strength", "prior.typed-strength" if self.is_typed else "prior.strength", *lines)

    def write_gradient(self) -> None:
        r, (l1, l2) = self.r, self.strengths
        text = "prior.gradient-off-zero" if self.is_kinked else "prior.gradient"
        by_weight = (partial(Q, self.weights.each), partial(J, self.weights.each))
        lines = []
        if self.is_elastic:
            pull = add(
                *(
                    k * term
                    for k, term in ((l1, call("sign", self.weights.each)), (l2, self.weights.each))
                    if k != ZERO
                )
            )
        else:
            pull = self.show(self.scale) * prime(rho(self.weights.each))
            slope = slope_of(self.show.lettered(self.prior.penalty), COEFFICIENT, self.show)
            shown = self.show(tidy(slope, self.show))
            lines = [equal(prime(rho(w)), shown)] if shown.size <= LONGEST else []
        r.step(
            "penalized-gradient",
            r.prose(text, cited=(Reference(self.weights.gradient),), free=self.weights.others),
            equal(by_weight[0], by_weight[1] + pull),
            *lines,
            equal(partial(Q, self.weights.others), partial(J, self.weights.others)),
        )
        if self.is_kinked:
            self._write_kink()
        if not self.prior.convex:
            r.say("prior.not-convex")

    def curvature(self) -> Term:
        """Return what a smooth penalty adds to the second derivative of J in one weight."""
        if self.is_elastic:
            return self.strengths.l2
        return self.show(self.scale) * prime(rho(self.weights.each), 2)

    def _write_kink(self) -> None:
        r = self.r
        below, above = self.prior.slopes
        limits = [Term("limit", (prime(rho(w)), w, ZERO), value=side) for side in (-1, 1)]
        l1 = self.strengths.l1
        slope = partial(J, self.weights.each)
        r.step(
            "prior-kink",
            "prior.kink",
            *(equal(limit, self.show(side)) for limit, side in zip(limits, (below, above), strict=True)),
        )
        low, high = (self.show(-self.scale * side) for side in (above, below))
        if self.is_elastic:
            held = r.prose("prior.held-if", it=compare(call("abs", slope), "<=", l1))
        else:
            held = r.prose("prior.held-between", it=slope, low=low, high=high)
        r.say(sentences(held, r.prose("prior.sparse")))

    def write_update(self) -> None:
        self.r.section("heading.descent", "descent")
        self.r.step(
            "penalized-update",
            "gradient.descent",
            *(Line((v, v - ALPHA * partial(Q, v)), "update", (Q,)) for v in self.arguments),
            rate=compare(ALPHA, ">", ZERO),
        )
        if self.is_kinked:
            self.r.say("prior.subgradient")
        elif self.is_elastic:
            self.r.say("prior.weight-decay", decay=ONE - ALPHA * self.strengths.l2)


def write_penalty(r: Writer, model: ModelDerivation, weights: Weights) -> Penalized:
    """Write the sections from the prior to the gradient of the penalized objective."""
    penalized = Penalized(r, model, weights)
    if penalized.is_typed:
        r.section("heading.penalty")
        penalized.write_typed("prior.typed")
        if weights.factor != 1:
            r.say("prior.typed-factor", factor=penalized.show(weights.factor))
    else:
        r.section("heading.prior", "prior")
        penalized.write_prior()
        penalized.write_posterior()
        r.section("heading.penalty")
    penalized.write_objective()
    penalized.write_gradient()
    return penalized


def write_prior_alone(r: Writer, model: ModelDerivation) -> None:
    """Write what one weight adds to the objective, for a curve or for several outputs."""
    typed, density, effect = _OF_CURVE if model.spec.curve else _OF_OUTPUTS
    penalized = Penalized(r, model, Weights(WEIGHT, b, "gradient", n))
    if penalized.is_typed:
        r.section("heading.penalty")
        penalized.write_typed(typed)
        return
    r.section("heading.prior")
    penalized.write_prior(density)
    r.say(effect)
