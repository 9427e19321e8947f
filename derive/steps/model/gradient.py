"""From the objective to its gradient and the update."""

from functools import cached_property

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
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
from derive.spec.types import ParameterSpec
from derive.steps.forms.convexity import is_kinked_by_default, slope_jumps
from derive.steps.likelihood_terms import ROWS, indexed, m, one_sum
from derive.steps.model.canonical import Canonical
from derive.steps.model.symbols import J, Regression, W, X, b, e, ell, eta, g, n, x, y
from derive.steps.outline import define, equal
from derive.steps.wording import sentences
from derive.symbolic.calculus import derivative
from derive.symbolic.exponential_family import canonical_form
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.model import ERROR

ONES = Term("ones")
_SHORT_ENOUGH = 20  # the size of a formula for both classes that cases would not improve
_LONGEST_IN_RECAP = 45
_MUCH_SHORTER = 0.8  # a smaller gain is not worth a change of variable


def link_slope(parameter: ParameterSpec, predictor: sp.Symbol, show: Display) -> sp.Expr:
    """Return a parameter's slope in its predictor, in the parameter as far as it can be written so."""
    link, mu = parameter.link, parameter.symbol
    in_mu = {"identity": sp.S.One, "log": mu, "logit": mu * (1 - mu), "cloglog": (1 - mu) * sp.exp(predictor)}
    return in_mu.get(link) or derivative(show.lettered(INVERSE_LINKS[link](predictor)), predictor)


class Gradient:
    """Differentiates one row's term: by the error if it depends on nothing else, and otherwise by eta."""

    def __init__(self, r: Regression) -> None:
        self.r = r
        self.residual = r.model.residual
        self.variable = e if self.residual else eta if r.linked else r.prediction
        self.sign = -ONE if self.residual else ONE  # of that variable's slope in the linear predictor
        self.link = link_slope(r.model.spec.predicts, ETA, r.show)
        # `direct` is the slope in the error or in the prediction, before any link.
        self.direct, self.slope, self.curvature = self._derivatives(r.objective)
        self.natural = self._in_natural_parameter()  # the family, if the derivatives are written in it
        if self.natural:
            self.slope, self.curvature = self.natural.derivatives
        self.for_any_target = self.slope, self.curvature
        self.by_class = False
        if r.model.spec.support.outcomes and not self.residual and not r.model.breakpoints:
            self._split_by_class()
        # A slope such as y - y-hat needs no name, since it reads the same for vectors.
        self.plain = self.slope in (r.error, -r.error)
        self.has_constant_curvature = not self.curvature.has(*r.show.variables)

    @cached_property
    def family(self) -> Canonical | None:
        """The model as a canonical exponential family, if it is one."""
        form = None if self.r.model.spec.curve else canonical_form(self.r.model)
        return Canonical(self.r, form) if form else None

    def _in_natural_parameter(self) -> Canonical | None:
        """Return that family if the derivatives are long, and much shorter in it."""
        length = sum(self.r.show(each).size for each in (self.slope, self.curvature))
        if length <= _SHORT_ENOUGH or self.family is None:
            return None
        natural = sum(self.r.show(each).size for each in self.family.derivatives)
        return self.family if natural < _MUCH_SHORTER * length else None

    def _derivatives(self, term: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        r = self.r
        inner = ERROR if self.residual else self.r.mu
        untidy = r.slope_of(term, inner)
        direct = tidy(untidy, r.show)
        curvature = tidy(r.slope_of(direct, inner), r.show, r.slope_of(untidy, inner))
        if not r.linked:
            return direct, direct, curvature
        slope = tidy(direct * self.link, r.show, untidy * self.link)
        by_parts = curvature * self.link**2 + direct * tidy(self._along(self.link), r.show)
        return direct, slope, tidy(self._along(slope), r.show, by_parts)

    def _along(self, expr: sp.Expr) -> sp.Expr:
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self._along(value), when) for value, when in expr.args))
        return self.r.slope_of(expr, self.r.mu) * self.link + derivative(expr, ETA)

    def _classes(self) -> list[sp.Expr]:
        """Return one row's term for the positive class, and for the negative one."""
        spec = self.r.model.spec
        return [self.r.objective.xreplace({spec.y: sp.Integer(c)}) for c in reversed(spec.support.outcomes)]

    def _joined(self, positive: sp.Expr, negative: sp.Expr) -> sp.Expr:
        return sp.Piecewise((positive, sp.Eq(self.r.model.spec.y, 1)), (negative, True))

    def _split_by_class(self) -> None:
        """Give the slope and the curvature for each class apart, where that is shorter."""
        show = self.r.show
        if max(show(self.slope).size, show(self.curvature).size) <= _SHORT_ENOUGH:
            return

        def shorter(whole: sp.Expr, apart: tuple[sp.Expr, ...]) -> sp.Expr:
            is_shorter = show(whole).size > max(_SHORT_ENOUGH, sum(show(part).size for part in apart))
            return self._joined(*apart) if is_shorter else whole

        _, slopes, curvatures = zip(*map(self._derivatives, self._classes()), strict=True)
        slope, self.curvature = shorter(self.slope, slopes), shorter(self.curvature, curvatures)
        self.by_class = slope != self.slope
        self.slope = slope

    def of_row(self) -> tuple[tuple[str, Line], ...]:
        """Return one row's term and its derivatives in eta, whichever variable the text differentiates by."""
        show = self.r.show
        slope = -self.slope if self.residual else self.slope
        return (
            ("loss", equal(ell, show(self.r.objective))),
            ("slope", equal(partial(ell, eta), show(slope))),
            ("curvature", equal(partial(ell, eta, eta), show(self.curvature))),
        )

    def name(self, order: int) -> Term:
        return prime(self.r.loss, order) if self.residual else partial(ell, *[self.variable] * order)

    def written(self, expr: sp.Expr) -> list[Term]:
        """Return an expression's term, or nothing if it is too long."""
        shown = self.r.show(expr)
        if shown.kind == "indicator":
            shown = cases((ONE, shown.args[0]), (ZERO, OTHERWISE))
        return [shown] if shown.size <= LONGEST else []

    @property
    def _short(self) -> Term:
        r = self.r
        return r.show(self.slope.xreplace({ERROR: r.model.spec.y - r.mu})) if self.plain else g

    @property
    def in_row(self) -> Term:
        """The slope of one sample, by its name if it has one."""
        return indexed(self._short, self.r.show) if self.plain else row(g)

    @property
    def stacked(self) -> Term:
        """The slopes of all the samples, as a column."""
        return self._short.put({letter: column(letter) for letter in (y, self.r.prediction, g)})

    def _through_link(self, forms: list[Term]) -> list[Term]:
        """Write the link's derivative, and return the chain rule's forms of the slope."""
        r = self.r
        link = self.r.show(self.link)
        in_eta = r.show(derivative(r.show.lettered(INVERSE_LINKS[r.model.spec.predicts.link](ETA)), ETA))
        r.step("link", "link.slope", equal(partial(r.prediction, eta), in_eta, link), it=r.prediction)
        direct = [] if self.direct.has(sp.Piecewise) or self.by_class else self.written(self.direct)
        # The product is a step of its own only if something cancels in it.
        products = [dotted(form, link) for form in direct if forms and forms[0].size < form.size + link.size]
        return [dotted(partial(ell, r.prediction), partial(r.prediction, eta)), *products, *forms]

    def write_slope(self) -> None:
        r = self.r
        forms = self.written(self.slope)
        if r.model.likelihood:
            term = define(r.loss, r.show(r.objective))
            if self.plain and self.residual:
                r.step("slope", "gradient.term-and-slope", equal(self.name(1), *forms), term=term)
                return
            r.step("sample-loss", "gradient.term", term)
        if self.natural:
            self.natural.write_form()
            line = define(g, self.name(1), self.natural.by_name(1), self.natural.written_slope)
            r.step("slope", "gradient.slope", line, it=self.variable)
            return
        if self.by_class and not r.objective.is_Piecewise:
            text = "gradient.two-classes"
            r.step("classes", text, equal(r.loss, r.show(self._joined(*self._classes()))))
        r.write_responsibilities()
        if not forms:
            text = "gradient.slope-too-long"
        elif r.linked:
            text = "gradient.slope-by-link"
        elif r.mixture:
            text = "gradient.slope-of-mixture"
        elif isinstance(self.slope, sp.Piecewise):
            text = "gradient.slope-by-cases"
        else:
            text = "gradient.slope"
        forms = self._through_link(forms) if r.linked else forms
        line = equal(self.name(1), *forms) if self.plain else define(g, self.name(1), *forms)
        r.step("slope", text, line, it=self.variable)

    def write_chain_rule(self) -> None:
        r = self.r
        feature = entry(row(x))
        inner = row(self.variable)
        each = self.in_row
        lines = [
            equal(
                partial(J, entry(W)),
                ONE / m * total(dotted(each, -feature) if self.residual else each * feature),
            )
        ]
        if r.absorbed:
            text = "gradient.chain-rule-absorbed"
        else:
            text = "gradient.chain-rule"
            lines.append(equal(partial(J, b), self.sign / m * total(each)))
        r.step(
            "chain-rule",
            text,
            *lines,
            inner=inner,
            weight=equal(partial(inner, entry(W)), self.sign * feature),
            intercept=equal(partial(inner, b), self.sign),
        )
        self.write_matrix_form(X, self.sign, "names.design")

    def write_matrix_form(self, matrix: Term, sign: Term, opening: str) -> None:
        r, stacked = self.r, self.stacked
        shapes = [
            Term("shape", t) for t in ((transpose(matrix), n, m), (stacked, m, ONE), (partial(J, W), n, ONE))
        ]
        text = sentences(
            r.prose(opening, features=transpose(row(x))),
            r.stacks([letter for letter in (y, r.prediction, g) if stacked.has(letter)]),
            r.prose("gradient.matrix-form", shapes=equal(shapes[0] * shapes[1], shapes[2])),
        )
        r.step("gradient", text, equal(partial(J, W), sign / m * transpose(matrix) * stacked))

    @property
    def has_convex_kink(self) -> bool:
        """Whether the slope jumps upwards somewhere, with the settings at their defaults."""
        return is_kinked_by_default(self.r.model) and any(jump > 0 for jump in slope_jumps(self.r.model))

    def write_update(self) -> None:
        r = self.r
        alpha = symbol("alpha")
        r.section("heading.descent", "descent")
        text = "gradient.subgradient-descent" if self.has_convex_kink else "gradient.descent"
        lines = (Line((v, v - alpha * partial(J, v)), "update", (J,)) for v in r.unknowns)
        r.step("update", text, *lines, rate=compare(alpha, ">", ZERO))

    def _is_short(self, term: Term) -> bool:
        """Whether a term is worth repeating: it is brief, and none of its parts would need a new name."""
        return term.size <= _LONGEST_IN_RECAP and self.r.fits(term)

    def write_recap(self, prediction: Line, *gradients: Line) -> None:
        """Repeat the objective and its gradient, with each name that they use and that is short to define."""
        r = self.r
        cost, *_ = self.r.lines("cost")
        explicit = cost.terms[-1] if r.model.likelihood else one_sum(r.objective, r.show, 1 / ROWS)
        if self._is_short(explicit) and not any(part.kind == "cases" for part in explicit.walk()):
            cost = equal(cost.terms[0], explicit)
        slope = [] if self.plain else [indexed(term, r.show) for term in self.written(self.slope)]
        slopes = [equal(row(g), term) for term in slope if self._is_short(term)]
        uses_error = any(line.terms[-1].has(e) for line in (cost, *slopes))
        error = [equal(row(e), row(y) - row(r.prediction))] if uses_error else []
        uses_predictor = any(line.terms[-1].has(eta) for line in slopes)
        predictions = r.lines("prediction") if uses_predictor else (prediction,)
        if not self.plain and not slopes:
            text = "recap.with-slopes"
        elif cost.terms[-1].has(indexed(r.loss, r.show)):
            text = "recap.with-loss"
        elif r.mixture:
            text = "recap.with-responsibilities"
        else:
            text = "recap.plain"
        r.recap(text, *predictions, *error, cost, *slopes, *gradients)
