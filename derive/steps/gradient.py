"""From the objective to its gradient, its curvature and the update."""

import sympy as sp

from derive.steps.outline import Line, define, equal
from derive.steps.regression import ROWS, J, Regression, W, X, b, e, eta, g, h, m, n, x, y
from derive.steps.terms import (
    ONE,
    Term,
    column,
    dotted,
    entry,
    partial,
    prime,
    row,
    symbol,
    total,
    transpose,
)
from derive.steps.tidy import tidy
from derive.symbolic.calculus import derivative
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.model import ERROR

ONES = Term("ones")
LONGEST = 220  # the size of a derivative that is still worth reading


def _link_slope(r: Regression) -> sp.Expr:
    """Return d mu / d eta, in mu as far as it can be written so."""
    link, mu = r.model.spec.predicts.link, r.mu
    in_mu = {"identity": sp.S.One, "log": mu, "logit": mu * (1 - mu), "cloglog": (1 - mu) * sp.exp(ETA)}
    return in_mu.get(link) or derivative(r.show.lettered(INVERSE_LINKS[link](ETA)), ETA)


class Gradient:
    """Differentiates one row's term: by the error if it depends on nothing else, and otherwise by eta."""

    def __init__(self, r: Regression) -> None:
        self.r, self.residual = r, r.model.residual
        self.variable = e if self.residual else eta if r.linked else r.prediction
        self.link = _link_slope(r)
        self.direct = tidy(derivative(r.objective, ERROR if self.residual else r.mu), r.show)
        self.slope = tidy(self.direct * self.link, r.show) if r.linked else self.direct
        # A slope such as y - y-hat needs no name, since it reads the same for vectors.
        difference = self.slope.xreplace({ERROR: r.model.spec.y - r.mu}) / (r.model.spec.y - r.mu)
        self.plain = self.slope.count_ops() < 5 and sp.cancel(difference) in (1, -1)

    def derivative(self, order: int) -> Term:
        """Return the name of a derivative of one row's term."""
        if self.residual:
            return prime(self.r.loss, order)
        return partial(symbol("ell"), *[self.variable] * order)

    def written(self, expr: sp.Expr) -> list[Term]:
        shown = self.r.show(expr)
        return [shown] if shown.size <= LONGEST else []

    def write_slope(self) -> None:
        r = self.r
        lines = [define(r.loss, r.show(r.objective))] if r.model.likelihood else []
        lead = (
            "Write {ell} for one sample's term of {@cost}, with the superscript left off; its"
            if lines
            else "The loss's"
        )
        slope = self.written(self.slope)
        if self.plain and self.residual:
            claim = equal(self.derivative(1), *slope)
            text = (
                "One sample's term of {@cost} is {term}, whose slope is {slope}."
                if lines
                else "Its slope is {slope}."
            )
            r.say(text, slope=claim, term=lines[0] if lines else "")
            return
        if r.linked and slope:
            parts = partial(symbol("ell"), r.prediction), partial(r.prediction, eta)
            slope = [dotted(*parts), dotted(r.show(self.direct), r.show(self.link)), *slope]
        through = ", by the chain rule through the link," if r.linked else ""
        cased = ", case by case," if self.slope.has(sp.Piecewise) and not r.linked else ""
        ending = "is" if slope else "is too long to be worth printing, so we only name it:"
        r.step(
            "slope",
            f"{lead} slope in {{variable}}{through}{cased} {ending}",
            *lines,
            equal(self.derivative(1), *slope) if self.plain else define(g, self.derivative(1), *slope),
            variable=self.variable,
        )

    def write_chain_rule(self) -> None:
        r, feature = self.r, entry(row(x))
        sign = -ONE if self.residual else ONE
        slope = r.show(self.slope.xreplace({ERROR: r.model.spec.y - r.mu})) if self.plain else g
        rows, inner = r.indexed(slope), row(self.variable)
        by_weight = dotted(rows, -feature) if self.residual else rows * feature
        r.step(
            "chain-rule",
            "The weights enter only through {inner}, with {weight} and {intercept}, so by the chain rule",
            equal(partial(J, entry(W)), ONE / m * total(by_weight)),
            equal(partial(J, b), sign / m * Term("over_rows", (rows,), "sum")),
            inner=inner,
            weight=equal(partial(inner, entry(W)), sign * feature),
            intercept=equal(partial(inner, b), sign),
        )
        vectors = {s: column(s) for s in (y, r.prediction, g)}
        stacked = slope.put(vectors)
        by_weights = sign / m * transpose(X) * stacked
        shapes = [
            Term("shape", args) for args in ((transpose(X), n, m), (stacked, m, ONE), (partial(J, W), n, ONE))
        ]
        r.step(
            "gradient",
            "Let row {i} of the matrix {X} be {features}, and let {vectors}; then the sums for all {j} are one "
            "product, with the shapes {shapes}:",
            equal(partial(J, W), by_weights),
            features=transpose(row(x)),
            vectors=r.stacks([s for s in vectors if slope.has(s)]),
            shapes=equal(shapes[0] * shapes[1], shapes[2]),
        )

    def write_curvature(self) -> None:
        r = self.r
        if not r.linked:
            curvature = tidy(derivative(self.slope, ERROR if self.residual else r.mu), r.show)
        else:

            def along(expr: sp.Expr) -> sp.Expr:
                return derivative(expr, r.mu) * self.link + derivative(expr, ETA)

            by_parts = tidy(derivative(self.direct, r.mu), r.show) * self.link**2
            by_parts += self.direct * tidy(along(self.link), r.show)
            curvature = tidy(along(self.slope), r.show, by_parts)
        self.curvature = curvature
        second = partial(J, W, transpose(W)), partial(J, W, b), partial(J, b, b)
        between = "Between the kinks the" if r.model.kinked else "The"
        if curvature == 0:
            claim = equal(self.derivative(2), r.show(curvature))
            r.step("curvature", f"{between} loss is a straight line, so it has no curvature:", claim)
        elif not curvature.has(*r.variables):
            scale = r.show(curvature / ROWS)
            r.step(
                "curvature",
                f"{between} curvature of one sample's term is the constant {{claim}}, so with {{ones}} a vector of "
                "ones, differentiating {@chain-rule} once more gives",
                equal(second[0], scale * transpose(X) * X),
                equal(second[1], scale * transpose(X) * ONES),
                equal(second[2], r.show(curvature)),
                claim=equal(self.derivative(2), r.show(curvature)),
                ones=ONES,
            )
        else:
            shown = self.written(curvature)
            text = f"{between} curvature of one sample's term is " + (
                "" if shown else "too long to be worth printing, so we only name it:"
            )
            r.step("curvature", text.strip(), define(h, self.derivative(2), *shown))
            r.step(
                "hessian",
                "Let {vectors}; differentiating {@chain-rule} once more weights each sample by its curvature:",
                equal(second[0], ONE / m * transpose(X) * Term("diagonal", (column(h),)) * X),
                equal(second[1], ONE / m * transpose(X) * column(h)),
                equal(second[2], ONE / m * total(row(h))),
                vectors=r.stacks([h]),
            )

    def write_update(self) -> None:
        alpha = symbol("alpha")
        self.r.step(
            "update",
            "Gradient descent repeats a small step against the gradient, with a learning rate {alpha} that is positive:",
            *(Line((v, v - alpha * partial(J, v)), "update", (J,)) for v in (W, b)),
        )
