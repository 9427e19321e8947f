"""From the objective to its gradient, its curvature and the update."""

import sympy as sp

from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.tree import (
    ONE,
    OTHERWISE,
    ZERO,
    Term,
    cases,
    column,
    compare,
    dotted,
    entry,
    partial,
    prime,
    row,
    symbol,
    total,
    transpose,
)
from derive.steps.likelihood_terms import ROWS, indexed, m
from derive.steps.model.symbols import J, Regression, W, X, b, e, ell, eta, g, h, n, stacks, x, y
from derive.steps.outline import define, equal
from derive.symbolic.calculus import derivative
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.model import ERROR

ONES = Term("ones")
_TOO_LONG = "too long to be worth printing, so we only name it:"


def _link_slope(r: Regression) -> sp.Expr:
    """Return d mu / d eta, in mu as far as it can be written so."""
    link, mu = r.model.spec.predicts.link, r.mu
    in_mu = {
        "identity": sp.S.One,
        "log": mu,
        "logit": mu * (1 - mu),
        "cloglog": (1 - mu) * sp.exp(ETA),
        "inverse": -(mu**2),
    }
    return in_mu.get(link) or derivative(r.show.lettered(INVERSE_LINKS[link](ETA)), ETA)


class Gradient:
    """Differentiates one row's term: by the error if it depends on nothing else, and otherwise by eta."""

    def __init__(self, r: Regression) -> None:
        self.r, self.residual = r, r.model.residual
        self.variable = e if self.residual else eta if r.linked else r.prediction
        self.link, inner = _link_slope(r), ERROR if self.residual else r.mu
        untidy = slope_of(r.objective, inner, r.show)
        self.direct = self.slope = tidy(untidy, r.show)  # by the error, or by the prediction
        if r.linked:
            self.slope = tidy(self.direct * self.link, r.show, untidy * self.link)
        self.curvature = tidy(slope_of(self.direct, inner, r.show), r.show, slope_of(untidy, inner, r.show))
        if r.linked:
            by_parts = self.curvature * self.link**2 + self.direct * tidy(self._along(self.link), r.show)
            self.curvature = tidy(self._along(self.slope), r.show, by_parts)
        # A slope such as y - y-hat needs no name, since it reads the same for vectors.
        self.plain = self.slope in (r.error, -r.error)

    def _along(self, expr: sp.Expr) -> sp.Expr:
        return derivative(expr, self.r.mu) * self.link + derivative(expr, ETA)

    def _name(self, order: int) -> Term:
        return prime(self.r.loss, order) if self.residual else partial(ell, *[self.variable] * order)

    def _written(self, expr: sp.Expr) -> list[Term]:
        shown = self.r.show(expr)
        if shown.kind == "indicator":
            shown = cases((ONE, shown.args[0]), (ZERO, OTHERWISE))
        return [shown] if shown.size <= LONGEST else []

    def write_slope(self) -> None:
        r, forms = self.r, self._written(self.slope)
        if r.model.likelihood:
            term = define(r.loss, r.show(r.objective))
            if self.plain and self.residual:
                text = "One sample's term of {@cost} is {term}, whose slope is {slope}."
                return r.say(text, term=term, slope=equal(self._name(1), *forms))
            r.step("sample-loss", "Leaving off the superscript, one sample's term of {@cost} is", term)
        if r.linked:
            direct = [] if self.direct.has(sp.Piecewise) else self._written(self.direct)
            parts = dotted(partial(ell, r.prediction), partial(r.prediction, eta))
            forms = [parts, *(dotted(form, r.show(self.link)) for form in direct), *forms]
            how = "By the chain rule through the link, its"
        else:
            how = "Case by case, its" if isinstance(self.slope, sp.Piecewise) else "Its"
        line = equal(self._name(1), *forms) if self.plain else define(g, self._name(1), *forms)
        how = how if r.model.likelihood else how.replace("its", "the loss's").replace("Its", "The loss's")
        return r.step(
            "slope", f"{how} slope in {{it}} is{'' if forms else ' ' + _TOO_LONG}", line, it=self.variable
        )

    def write_chain_rule(self) -> None:
        r, feature, inner = self.r, entry(row(x)), row(self.variable)
        sign = -ONE if self.residual else ONE
        slope = r.show(self.slope.xreplace({ERROR: r.model.spec.y - r.mu})) if self.plain else g
        each = indexed(slope, r.show) if self.plain else row(g)
        r.step(
            "chain-rule",
            "Each term of {J} depends on {W} and {b} only through {inner}, for which {weight} and "
            "{intercept}, so the chain rule gives",
            equal(
                partial(J, entry(W)),
                ONE / m * total(dotted(each, -feature) if self.residual else each * feature),
            ),
            equal(partial(J, b), sign / m * total(each)),
            inner=inner,
            weight=equal(partial(inner, entry(W)), sign * feature),
            intercept=equal(partial(inner, b), sign),
        )
        vectors = [letter for letter in (y, r.prediction, g) if slope.has(letter)]
        stacked = slope.put({letter: column(letter) for letter in vectors})
        shapes = [
            Term("shape", t) for t in ((transpose(X), n, m), (stacked, m, ONE), (partial(J, W), n, ONE))
        ]
        r.step(
            "gradient",
            "Let {X} be the matrix whose rows are the {features}, and let {vectors}; then the sums for "
            "all {j} are one matrix product, with the shapes {shapes}:",
            equal(partial(J, W), sign / m * transpose(X) * stacked),
            features=transpose(row(x)),
            vectors=stacks(vectors),
            shapes=equal(shapes[0] * shapes[1], shapes[2]),
        )

    def write_curvature(self) -> None:
        r, forms = self.r, self._written(self.curvature)
        second = partial(J, W, transpose(W)), partial(J, W, b), partial(J, b, b)
        lead = "Away from any kinks, the" if r.model.kinked else "The"
        if self.curvature == 0:
            r.step(
                "curvature",
                "Between its kinks the loss is straight, so it has no curvature:",
                equal(self._name(2), ZERO),
            )
        elif not self.curvature.has(*r.show.variables):
            scale = r.show(self.curvature / ROWS)
            r.step(
                "curvature",
                f"{lead} curvature of one sample's term is constant, {{claim}}, so differentiating "
                "{@chain-rule} once more gives the Hessian, in which {ones} is a vector of ones:",
                equal(second[0], scale * transpose(X) * X),
                equal(second[1], scale * transpose(X) * ONES),
                equal(second[2], *forms),
                claim=equal(self._name(2), *forms),
                ones=ONES,
            )
        else:
            text = f"{lead} curvature of one sample's term is{'' if forms else ' ' + _TOO_LONG}"
            r.step("curvature", text, define(h, self._name(2), *forms))
            r.step(
                "hessian",
                "Let {vector}; differentiating {@chain-rule} once more gives the Hessian, in which each "
                "sample is weighted by its curvature:",
                equal(second[0], ONE / m * transpose(X) * Term("diagonal", (column(h),)) * X),
                equal(second[1], ONE / m * transpose(X) * column(h)),
                equal(second[2], ONE / m * total(row(h))),
                vector=stacks([h]),
            )

    def write_update(self) -> None:
        alpha = symbol("alpha")
        self.r.step(
            "update",
            "The objective falls fastest against its gradient, so we repeat a small step that way, with a "
            "learning rate {rate}:",
            *(Line((v, v - alpha * partial(J, v)), "update", (J,)) for v in (W, b)),
            rate=compare(alpha, ">", ZERO),
        )
