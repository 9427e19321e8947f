"""A canonical exponential family: the loss A(eta) - T eta, and its curvature as a variance."""

import sympy as sp

from derive.notation.shortest import tidy
from derive.notation.tree import OTHERWISE, TWO, ZERO, Term, call, cases, positive_first, prime, symbol
from derive.steps.model.symbols import Regression, eta, y
from derive.steps.outline import define, equal
from derive.symbolic.calculus import derivative
from derive.symbolic.exponential_family import CanonicalForm
from derive.symbolic.links import ETA

CURVATURE_AS_VARIANCE = "curvature-variance"  # the label of the equation that integrates over y
_A = symbol("part")  # the parts of long formulas take this letter only with a number


def _upright(term: sp.Expr) -> sp.Expr:
    """Return -log(a/b) as log(b/a), and any other term as it is."""
    is_upside_down = isinstance(-term, sp.log) and sp.denom((-term).args[0]) != 1
    return sp.log(1 / (-term).args[0]) if is_upside_down else term


class Canonical:
    """Writes a family in its natural parameter. Its expressions are in the variables that are shown."""

    def __init__(self, r: Regression, form: CanonicalForm) -> None:
        self.r = r
        self.form = form
        self.predictor = ETA if r.linked else r.mu
        self.named = _A(eta if r.linked else r.prediction)
        normalizer = r.own(form.normalizer.xreplace({ETA: self.predictor}))
        self.normalizer = sp.Add(*map(_upright, sp.Add.make_args(normalizer)))
        self.statistic = tidy(r.own(form.statistic), r.show)
        # A logarithm splits into those of its factors' magnitudes, which have the same slopes.
        self.first = self._slope(sp.expand_log(normalizer, force=True))
        self.second = self._slope(self.first)

    def _slope(self, expr: sp.Expr) -> sp.Expr:
        terms = (derivative(term, self.predictor) for term in sp.Add.make_args(expr))
        return sp.Add(*(tidy(term, self.r.show) for term in terms))

    def _in_case(self, expr: sp.Expr) -> sp.Expr:
        return sp.Piecewise((expr, self.form.case), (0, True))

    def _shown_in_case(self, term: Term) -> Term:
        is_whole = self.form.case == sp.true
        return term if is_whole else cases((term, self.r.show(self.form.case)), (ZERO, OTHERWISE))

    @property
    def derivatives(self) -> tuple[sp.Expr, sp.Expr]:
        """The slope and the curvature of one row's term."""
        return self._in_case(self.first - self.statistic), self._in_case(self.second)

    def by_name(self, order: int) -> Term:
        """Return the first or the second of those, in the derivatives of A."""
        statistic = self.r.show(self.statistic) if order == 1 else ZERO
        return self._shown_in_case(prime(self.named, order) - statistic)

    @property
    def written_slope(self) -> Term:
        """The slope, with its terms in the order of `by_name`."""
        return self._shown_in_case(self.r.show(self.first) - self.r.show(self.statistic))

    def moments(self) -> list[sp.Expr]:
        """Return the mean and the variance of the target, if that is the statistic in every row."""
        if self.form.case != sp.true or self.statistic != self.r.model.spec.y:
            return []
        return [self.first, self.second / self.r.own(self.r.model.factor)]

    def write_form(self) -> None:
        r = self.r
        predictor = self.named.args[0]
        loss = self.named - r.show(self.statistic) * predictor + r.show(r.own(self.form.rest))
        r.step(
            "canonical",
            "canonical.form",
            equal(r.loss, self._shown_in_case(positive_first(loss))),
            define(self.named, r.show(self.normalizer)),
            it=predictor,
            statistic=r.show(self.statistic),
        )

    def write_variance(self, slope: Term) -> None:
        """Write the curvature as the variance of a row's `slope`, under the density of its case."""
        r = self.r
        model = self.r.model
        support = self.r.model.spec.support
        if not r.lines("canonical"):
            self.write_form()

        def over_targets(body: Term) -> Term:
            limits = r.show(support.low), r.show(support.high)
            return Term("series" if support.discrete else "integral", (body, y, *limits))

        if model.likelihood:
            density = symbol("f")(y, r.prediction, *r.data, separators=(";", *[","] * len(r.data)))
        else:
            density = call("exp", -r.loss)
        variance = over_targets(slope**TWO * density)
        if self.form.case != sp.true:
            variance /= over_targets(Term("indicator", (r.show(self.form.case),)) * density)
            text = "canonical.variance-in-case"
        elif model.likelihood:
            text = "canonical.variance"
        else:
            variance /= over_targets(density)
            text = "canonical.variance-of-loss"
        line = equal(prime(self.named, 2), r.show(r.own(model.factor)) * variance)
        r.step(CURVATURE_AS_VARIANCE, text, line, it=self.named.args[0], slope=slope, density=density)
