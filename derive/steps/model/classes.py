"""The worked derivation of a model of classes, for any number K of them."""

from collections.abc import Mapping

import sympy as sp

from derive.lowering.kernel import ModelKernel
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import (
    ONE,
    TWO,
    ZERO,
    Term,
    call,
    compare,
    dotted,
    entry,
    of_class,
    over_classes,
    partial,
    row,
    symbol,
    total,
    transpose,
    typed_formula,
)
from derive.spec.classes import CLASS_COUNT
from derive.steps.likelihood_terms import indexed, m, typed_log
from derive.steps.model.newton import DELTA, MOVE, NEWTON_ROLES, SHIFT, write_newton
from derive.steps.model.prior import Penalized, Weights, write_penalty
from derive.steps.model.symbols import PRIOR_ROLES, ROLES, J, W, X, b, ell, g, h, n, x, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import listed, prose, sentences
from derive.steps.writer import Writer

_OWN_ROLES = {
    "K": ("K",),
    "k": ("k", "r", "t"),
    "l": ("l", "s", "t"),
    "c": ("c", "t", "o"),
    "z": ("z", "eta", "zeta"),
    "term": ("rho", "tau", "xi"),
    "u": ("u", "upsilon", "s"),
    "v": ("v", "nu", "w"),
    "a": ("a", "d", "omega"),
    "P": ("P", "Pi"),
    "Y": ("Y", "Upsilon"),
    "G": ("G", "D"),
    "u_sum": ("U", "S"),
    "v_sum": ("V", "R"),
    "own": ("p_y", "p_t"),
    **NEWTON_ROLES,
}
_SHARED = ("y", "x", "W", "b", "n", "X", "L", "J", "ell", "g", "h", "alpha", "T")
CLASS_ROLES = {role: ROLES[role] for role in _SHARED} | _OWN_ROLES
K, k, other, c = map(symbol, ("K", "k", "l", "c"))
z, rho, u, v, a, L, U, V = map(symbol, ("z", "term", "u", "v", "a", "L", "u_sum", "v_sum"))
OWN = symbol("own")
_SHORT_SLOPE = 20  # the size of a term's slope that is worth writing twice in one line
SAME_CLASS = Term("indicator", (compare(k, "==", other),))


def _summed(body: Term, index: Term = k) -> Term:
    """Return a sum over the classes, with its sign in front."""
    return -over_classes(-body, index) if body.kind == "negative" else over_classes(body, index)


def mean_over_rows(body: Term) -> Term:
    return -mean_over_rows(-body) if body.kind == "negative" else ONE / m * total(body)


def _stacked(letter: str, each: Term) -> Term:
    return Term("matrix", (symbol(letter), each))


class Classes(Writer):
    """Expressions are shown for the class k."""

    def __init__(self, kernel: ModelKernel, symbols: Mapping[str, str] | None, notation: Notation) -> None:
        assert kernel.softmax is not None
        spec, derivation = kernel.spec, kernel.derivation
        roles = CLASS_ROLES if spec.prior is None else CLASS_ROLES | PRIOR_ROLES | {"j": ROLES["j"]}
        of_curve = spec.curve.names if spec.curve else ()
        super().__init__(spec, roles, (*of_curve, *spec.keywords, spec.predicts), symbols, notation)
        self.unknowns = (W,) if spec.curve else (W, b)
        self.matrices = {"W": (n, K), "Delta": (n, K), "X": (m, n)}
        self.kernel = kernel
        self.model = derivation
        self.mu = spec.predicts.symbol
        self.is_plain = kernel.softmax.weight == spec.y
        shown = {each.symbol: parameter_symbol(each) for each in spec.keywords}
        shown |= {spec.y: of_class(y, k), self.mu: self.p(k), CLASS_COUNT.symbol: K}
        names = {each.name: each for each in shown} | ({} if spec.e is None else {"e": spec.y - self.mu})
        self.show = Display(
            spec.formula.tree, names, shown, (*sp.ordered(spec.per_row), self.mu), derivation.signs
        )
        self.formula = self.show.typed(spec.formula.tree)
        self.typed = typed_formula({name: self.show(meaning) for name, meaning in names.items()})
        self.slope = self._in_log_p(self.show.lettered(kernel.softmax.loss))
        self.curvature = self._in_log_p(self.slope)

    def p(self, index: Term) -> Term:
        return of_class(parameter_symbol(self.kernel.spec.predicts), index)

    def _in_log_p(self, expr: sp.Expr) -> sp.Expr:
        slope = slope_of(expr, self.mu, self.show)
        return tidy(self.mu * slope, self.show, sp.expand_mul(self.mu * slope, deep=False))

    def _written(self, expr: sp.Expr) -> list[Term]:
        return [shown] if (shown := self.show(expr)).size <= LONGEST else []

    def write_scores(self) -> None:
        spec = self.kernel.spec
        data = self.describe_data(spec.columns, self.show)
        self.say(
            "classes.samples",
            features=row(x),
            target=row(of_class(y, k)),
            data=(*data, " ") if data else (),
            weights=of_class(W, k),
            intercept=of_class(b, k),
            settings=self.describe(spec.parameters),
        )
        score = transpose(of_class(W, k)) * row(x) + of_class(b, k)
        self.step("scores", "classes.scores", define(row(of_class(z, k)), score))

    def write_as_far_as_slope(self, heading: str = "heading.gradient") -> None:
        """Write from the softmax to the slope of a sample's loss in the scores, whatever gives those."""
        self.write_softmax()
        self.section("heading.likelihood" if self.model.likelihood else "heading.objective")
        term = self.write_likelihood() if self.model.likelihood else self.write_loss()
        self.section("heading.softmax-jacobian", "jacobian")
        self.write_jacobian()
        self.section(heading, "gradient")
        self.write_slope(term)

    def write_softmax(self) -> None:
        softmax = call("exp", row(of_class(z, k))) / _summed(call("exp", row(of_class(z, c))), c)
        self.step(
            "prediction",
            "classes.softmax",
            define(row(self.p(k)), softmax),
            sum=equal(_summed(row(self.p(k))), ONE),
        )

    def write_likelihood(self) -> Term:
        """Write as far as J, and return one class's term of a sample's loss."""
        factor = indexed(self.formula, self.show)
        logs = typed_log(self.kernel.spec.formula.tree, self.show)
        product = Term("over_rows", (over_classes(factor, k, "product"),), "product")
        typed = Term("over_rows", (over_classes(self.typed, k, "product"),), "product")
        said = ("classes.factors", "classes.own-factor" if self.is_plain else "", "classes.likelihood")
        self.step(
            "likelihood",
            sentences(*map(self.prose, said)),
            define(L(*self.unknowns), product, evidence=(typed,)),
        )
        log_likelihood = call("log", L(*self.unknowns))
        each = _summed(indexed(logs, self.show))
        self.step("log-likelihood", "likelihood.logarithm", equal(log_likelihood, total(each)))
        self.section("heading.objective")
        self.step(
            "cost",
            "classes.objective",
            define(J(*self.unknowns), -(ONE / m * log_likelihood), -mean_over_rows(each)),
        )
        if self.is_plain:
            self.say("classes.cross-entropy")
        return -logs

    def write_loss(self) -> Term:
        each = _summed(indexed(self.formula, self.show))
        self.step(
            "cost",
            "classes.mean-loss",
            define(J(*self.unknowns), mean_over_rows(each), evidence=(mean_over_rows(_summed(self.typed)),)),
        )
        return self.formula

    def write_jacobian(self) -> None:
        log_p = call("log", self.p(k))
        z_l = of_class(z, other)
        self.step(
            "log-softmax",
            "classes.log-softmax",
            equal(log_p, of_class(z, k) - call("log", _summed(call("exp", of_class(z, c)), c))),
        )
        self.step(
            "jacobian",
            "classes.jacobian",
            equal(partial(log_p, z_l), SAME_CLASS - self.p(other)),
            equal(partial(self.p(k), z_l), self.p(k) * (SAME_CLASS - self.p(other))),
            score=z_l,
            share=self.p(other),
        )

    def write_slope(self, term: Term) -> None:
        rho_k = of_class(rho, k)
        u_k = of_class(u, k)
        log_p = call("log", self.p(k))
        self.step("loss", "classes.loss", define(ell, _summed(rho_k)), define(rho_k, term))
        self.step(
            "term-slope",
            "classes.term-slope",
            define(u_k, partial(rho_k, log_p), *self._written(self.slope)),
            log=log_p,
        )
        z_l = of_class(z, other)
        p_l = self.p(other)
        forms = [_summed(dotted(u_k, partial(log_p, z_l))), of_class(u, other) - p_l * _summed(u_k)]
        text = "classes.slope"
        if self.is_plain:
            forms.append(p_l - of_class(y, other))
            text = "classes.slope-one-hot"
        elif known := self._known_slope():
            text, form = known
            forms.append(form)
        one = equal(_summed(of_class(y, k)), ONE)
        self.step("slope", text, define(of_class(g, other), partial(ell, z_l), *forms), one=one)

    def _known_slope(self) -> tuple[str, Term] | None:
        """Return the reason and the slope in the probabilities and the targets, if that is short."""
        target = self.kernel.spec.y
        of_others = tidy(self.slope.xreplace({target: sp.S.Zero}), self.show)
        of_own = tidy(self.slope.xreplace({target: sp.S.One}), self.show)
        p_l = self.p(other)
        y_l = of_class(y, other)
        if of_others == 0 and not of_own.has(self.mu):  # as with a weight for each sample
            return "classes.slope-one-hot", self.show(-of_own) * (p_l - y_l)
        if not sp.Tuple(of_others, of_own).has(self.mu):  # as with smoothed labels
            weight = tidy(-of_own - (CLASS_COUNT.symbol - 1) * of_others, self.show)
            aim = self.show(-self.slope).put({of_class(y, k): y_l})
            return "classes.slope-one-hot", (p_l if weight == 1 else self.show(weight) * p_l) - aim
        if of_others != 0:  # as with the Brier score: no sum can be worked out, so only the terms are put in
            u_k = self.show(self.slope).written_out()
            u_l = u_k.put({self.p(k): p_l, of_class(y, k): y_l})
            return ("classes.slope", u_l - p_l * _summed(u_k)) if u_k.size <= _SHORT_SLOPE else None
        if not self._written(of_own):
            return None
        line = define(OWN, _summed(of_class(y, k) * self.p(k)))
        self.step("own-class", "classes.own-class", line, target=of_class(y, k))
        return "classes.slope-own-class", self.show(-of_own).put({self.p(k): OWN}) * (p_l - y_l)

    def write_gradient(self) -> None:
        W_k, b_k, z_k = (of_class(letter, k) for letter in (W, b, z))
        each = row(of_class(g, k))
        stacked = _stacked("G", of_class(g, k))
        words = "classes.slope-matrix"
        if self.is_plain:
            each = row(self.p(k)) - row(of_class(y, k))
            stacked = _stacked("P", self.p(k)) - _stacked("Y", of_class(y, k))
            words = "classes.one-hot-matrices"
        self.step(
            "chain-rule",
            "classes.chain-rule",
            equal(partial(J, W_k), mean_over_rows(each * row(x))),
            equal(partial(J, b_k), mean_over_rows(each)),
            weights=equal(partial(row(z_k), W_k), row(x)),
            intercept=equal(partial(row(z_k), b_k), ONE),
        )
        shapes = [Term("shape", t) for t in ((transpose(X), n, m), (stacked, m, K), (partial(J, W), n, K))]
        self.step(
            "gradient",
            sentences(
                prose("names.design", features=transpose(row(x))),
                prose(words, slopes=each, shares=row(self.p(k)), targets=row(of_class(y, k))),
                prose("classes.matrix-form", shapes=equal(shapes[0] * shapes[1], shapes[2])),
            ),
            equal(partial(J, W), ONE / m * transpose(X) * stacked),
        )

    def _row_curvature(self) -> tuple[str, Term]:
        """Write what the second derivative of a sample's loss needs; return its reason and its value."""
        p_k, p_l = self.p(k), self.p(other)
        jacobian = p_k * (SAME_CLASS - p_l)
        u_sum = _summed(of_class(u, c), c)
        if self.is_plain:
            return "classes.curvature", jacobian
        if self.curvature == 0:
            return "classes.curvature-constant-slopes", -(jacobian * u_sum)
        self.step(
            "term-curvature",
            "classes.term-curvature",
            define(of_class(v, k), partial(of_class(u, k), call("log", p_k)), *self._written(self.curvature)),
            log=call("log", p_k),
        )
        self.step("sums", "classes.sums", define(U, u_sum), define(V, _summed(of_class(v, c), c)))
        own = of_class(v, k) * (SAME_CLASS - p_l) - p_k * (of_class(v, other) - p_l * V)
        return "classes.curvature", own - U * jacobian

    def write_curvature(self) -> None:
        reason, value = self._row_curvature()
        h_kl = of_class(h, k, other)
        second = partial(ell, of_class(z, k), of_class(z, other))
        self.step("curvature", reason, define(h_kl, second, value), slope=of_class(u, k))

    def write_hessian(self) -> None:
        h_kl = of_class(h, k, other)
        W_k, W_l, b_k, b_l = (of_class(letter, index) for letter in (W, b) for index in (k, other))
        self.step(
            "hessian",
            "classes.hessian",
            equal(partial(J, W_k, transpose(W_l)), mean_over_rows(row(h_kl) * row(x) * transpose(row(x)))),
            equal(partial(J, W_k, b_l), mean_over_rows(row(h_kl) * row(x))),
            equal(partial(J, b_k, b_l), mean_over_rows(row(h_kl))),
        )

    def write_convexity(self) -> None:
        if not self.kernel.convex:
            self.say("classes.convexity-unknown")
            return
        a_k, a_c = of_class(a, k), of_class(a, c)
        form = _summed(_summed(a_k * of_class(h, k, other) * of_class(a, other), other))
        variance = _summed(self.p(k) * (a_k - _summed(self.p(c) * a_c, c)) ** TWO)
        if not self.is_plain:
            variance = dotted(-_summed(of_class(u, c), c), variance)
        self.step(
            "convexity",
            "classes.variance" if self.is_plain else ("classes.scaled-variance"),
            equal(form, variance),
        )
        self.say("classes.convex")

    def write_update(self) -> None:
        alpha = symbol("alpha")
        self.step(
            "update",
            "gradient.descent",
            *(Line((each, each - alpha * partial(J, each)), "update", (J,)) for each in self.unknowns),
            rate=compare(alpha, ">", ZERO),
        )

    def write_newton(self, penalized: Penalized | None) -> None:
        move = row(of_class(MOVE, other))
        W_l, b_l, step, shift = (of_class(letter, other) for letter in (W, b, DELTA, SHIFT))
        self.section("heading.newton", "solution")
        self.step(
            "newton-move",
            "classes.newton-move",
            define(move, transpose(step) * row(x) + shift),
            weights=W_l,
            intercept=b_l,
            step=step,
            shift=shift,
        )

        pull = row(of_class(h, k, other)) * move
        W_k, feature = (entry(each) if penalized else each for each in (of_class(W, k), row(x)))
        blocks = {
            W_k: mean_over_rows(_summed(pull * feature, other)),
            of_class(b, k): mean_over_rows(_summed(pull, other)),
        }
        write_newton(self, b, blocks, penalized)
        self.say("classes.newton-shift-penalized" if penalized else "classes.newton-shift")

    def write_solver(self) -> None:
        self.say("fit.classes", shift=equal(_summed(of_class(g, k)), ZERO))
        if not self.kernel.convex:
            self.say("fit.local")

    def write_others(self) -> None:
        if estimated := self.kernel.spec.estimated:
            self.say("fit.others", others=listed(map(parameter_symbol, estimated)))


def class_steps(
    kernel: ModelKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation. `symbols` renames, as in {"W": "theta"}."""
    r = Classes(kernel, symbols, notation)
    r.section("heading.model")
    r.write_scores()
    r.write_as_far_as_slope()
    r.write_gradient()
    r.section("heading.curvature")
    r.write_curvature()
    r.write_hessian()
    r.write_convexity()
    weights = Weights(entry(of_class(W, k)), b, "chain-rule", n * K, (k,))
    penalized = None if r.model.prior is None else write_penalty(r, r.model, weights)
    r.section("heading.descent", "descent")
    (penalized or r).write_update()
    if penalized is None or not penalized.is_kinked:
        r.write_newton(penalized)
    results = (
        *r.lines("scores"),
        *r.lines("prediction"),
        *r.lines("cost"),
        *r.lines("gradient"),
        *r.lines("chain-rule")[1:],
    )
    r.recap("recap.plain", *results, *r.lines("penalized-cost"), *r.lines("penalized-gradient")[:1])
    r.code_section()
    r.write_solver()
    r.write_others()
    return r.finish({role: role for role in ("X", "Y", "P", "G", "W", "b", "alpha")}, r.model)
