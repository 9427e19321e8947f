"""The worked derivation of a model with several outputs, each of which has a linear predictor of its own."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy as sp

from derive.lowering.kernel import ModelKernel
from derive.notation.conventions import ARRAYS, DEFAULT, Notation
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.symbols import parameter_symbol, subscripted
from derive.notation.tree import (
    ONE,
    ZERO,
    Term,
    call,
    column,
    compare,
    dotted,
    partial,
    row,
    symbol,
    transpose,
)
from derive.spec.types import ParameterSpec
from derive.steps.likelihood_terms import indexed, m, summed
from derive.steps.model.code_names import code_names
from derive.steps.model.em import Predictor, write_em
from derive.steps.model.gradient import link_slope
from derive.steps.model.prior import write_prior_alone
from derive.steps.model.support import write_support
from derive.steps.model.symbols import J, L, Regression, X, ell, n, x, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import listed, sentences
from derive.symbolic.breakpoints import has_breakpoints
from derive.symbolic.calculus import derivative
from derive.symbolic.links import INVERSE_LINKS

f = symbol("f")


def own_role(role: str, *outputs: ParameterSpec) -> str:
    """Return the name of a symbol, such as "W", that each output, or each pair of them, has for itself."""
    return " ".join([role, *(output.name for output in outputs)])


class _Output(NamedTuple):
    """The symbols of one output."""

    parameter: ParameterSpec
    predictor: sp.Symbol  # eta, which is the parameter itself under the identity link
    W: Term
    b: Term
    g: Term  # the slope of the loss in the predictor


class Outputs:
    """Writes the sections in turn. The loss is a function of y and of all the outputs."""

    def __init__(self, r: Regression) -> None:
        self.r = r
        self.spec = r.model.spec
        self.outputs = list(map(self._output, self.spec.outputs))
        self.letters = list(map(parameter_symbol, self.spec.outputs))
        self.linked = [output for output in self.outputs if output.parameter.link != "identity"]
        self.unknowns = [unknown for output in self.outputs for unknown in (output.W, output.b)]
        self.loss = ell(y, *self.letters, *r.data)
        self.term = r.objective.xreplace({sp.oo: sp.S.Zero})  # on the rows that can occur
        self.has_cases = any(has_breakpoints(self.term, output.symbol) for output in self.spec.outputs)
        self.direct: dict[_Output, sp.Expr] = {}  # the loss's slope in each output
        self.slopes: dict[_Output, sp.Expr] = {}  # and in its predictor

    def _symbol(self, role: str, *outputs: ParameterSpec) -> Term:
        glyphs = self.r.glyphs
        below = [glyphs[parameter_symbol(output).name] for output in outputs]
        is_bold = glyphs.notation.bold and role in ARRAYS
        glyphs[own_role(role, *outputs)] = subscripted(glyphs[role], below, is_bold)
        return symbol(own_role(role, *outputs))

    def _output(self, parameter: ParameterSpec) -> _Output:
        show = self.r.show
        predictor = parameter.symbol
        if predictor not in show.variables:
            show.introduce(predictor, parameter_symbol(parameter), varies=True)
        if parameter.link != "identity":
            predictor = sp.Symbol(f"<eta {parameter.name}>", real=True)
            show.introduce(predictor, self._symbol("eta", parameter), varies=True)
        self.r.matrices[own_role("W", parameter)] = (n, ONE)
        return _Output(parameter, predictor, *(self._symbol(role, parameter) for role in ("W", "b", "g")))

    def _written(self, expr: sp.Expr) -> list[Term]:
        """Return an expression's term, or nothing if it is too long to be worth printing."""
        shown = self.r.show(expr)
        return [shown] if shown.size <= LONGEST else []

    def _inverse_link(self, output: _Output) -> sp.Expr:
        return self.r.show.lettered(INVERSE_LINKS[output.parameter.link](output.predictor))

    def _link_slope(self, output: _Output) -> sp.Expr:
        return link_slope(output.parameter, output.predictor, self.r.show)

    def _along(self, expr: sp.Expr, output: _Output) -> sp.Expr:
        """Return a derivative in an output's predictor."""
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self._along(value, output), when) for value, when in expr.args))
        direct = self.r.slope_of(expr, output.parameter.symbol)
        if output not in self.linked:
            return direct
        return direct * self._link_slope(output) + derivative(expr, output.predictor)

    def write_model(self, heading: str = "heading.model") -> None:
        r, spec = self.r, self.spec
        r.section(heading, "model")
        r.say(
            sentences(
                r.prose("model.samples", features=row(x), target=row(y)),
                r.describe_support(row(y), spec.support, r.show),
                r.describe_data(spec.columns, r.show),
                r.prose("outputs.goal", them=listed(map(r.introduce, spec.outputs))),
                r.describe([p for p in spec.parameters if p not in spec.outputs]),
            )
        )
        lines = [define(row(r.show(o.predictor)), transpose(o.W) * row(x) + o.b) for o in self.outputs]
        lines += [
            define(row(parameter_symbol(o.parameter)), indexed(r.show(self._inverse_link(o)), r.show))
            for o in self.linked
        ]
        r.step("prediction", "outputs.linked" if self.linked else "outputs.linear", *lines)

    def _write_likelihood(self) -> None:
        r = self.r
        density = f(y, *self.letters, *r.data, separators=(";", *[","] * (len(self.letters + r.data) - 1)))
        text = "outputs.probability" if self.spec.support.discrete else "outputs.density"
        r.step("density", text, define(density, r.formula, evidence=(r.typed,)))
        r.section("heading.likelihood")
        factors = Term("over_rows", (indexed(density, r.show),), "product")
        r.step("likelihood", "likelihood.product", define(L(*self.unknowns), factors))
        write_support(r)
        r.section("heading.objective")
        r.step("loss", "outputs.loss", define(self.loss, -call("log", density), r.show(self.term)))

    def write_objective(self) -> None:
        r = self.r
        mean = ONE / m * summed(self.loss, self.r.show)
        if r.model.likelihood:
            self._write_likelihood()
            scaled = -(ONE / m * call("log", L(*self.unknowns)))
            r.step("cost", "outputs.mean", define(J(*self.unknowns), scaled, mean))
            return
        r.section("heading.objective")
        r.step("loss", "objective.loss", define(self.loss, r.formula, evidence=(r.typed,)))
        r.step("cost", "objective.mean-loss", define(J(*self.unknowns), mean))

    def _write_slope(self, output: _Output, labels: str) -> None:
        r = self.r
        letter = parameter_symbol(output.parameter)
        predictor = self.r.show(output.predictor)
        untidy = r.slope_of(self.term, output.parameter.symbol)
        direct = self.direct[output] = self.slopes[output] = tidy(untidy, r.show)
        if output not in self.linked:
            forms = self._written(direct)
            text = "gradient.slope" if forms else "gradient.slope-too-long"
            r.step(labels, text, define(output.g, partial(ell, letter), *forms), it=letter)
            return
        link = self._link_slope(output)
        self.slopes[output] = tidy(direct * link, r.show, untidy * link)
        in_eta = r.show(derivative(self._inverse_link(output), output.predictor))
        lines = [equal(partial(ell, letter), form) for form in self._written(direct)]
        lines.append(equal(partial(letter, predictor), in_eta, r.show(link)))
        chain = dotted(partial(ell, letter), partial(letter, predictor))
        lines.append(define(output.g, partial(ell, predictor), chain, *self._written(self.slopes[output])))
        r.step(labels, "outputs.slope-by-link", *lines, it=letter, predictor=predictor)

    def write_slopes(self) -> None:
        r = self.r
        r.write_responsibilities()
        for place, output in enumerate(self.outputs, 1):
            self._write_slope(output, f"slope-{place}")
        if self.has_cases:
            r.say(sentences(r.prose("kinks.unlisted"), r.prose("kinks.between")))

    def write_gradient(self) -> None:
        r = self.r
        r.section("heading.gradient")
        self.write_slopes()
        lines = []
        for output in self.outputs:
            lines.append(equal(partial(J, output.W), ONE / m * transpose(X) * column(output.g)))
            lines.append(equal(partial(J, output.b), ONE / m * summed(row(output.g), r.show)))
        design = r.prose("names.design", features=transpose(row(x)))
        text = sentences(design, r.stacks([o.g for o in self.outputs]), r.prose("outputs.chain-rule"))
        r.step("gradient", text, *lines)
        r.section("heading.descent", "descent")
        alpha = symbol("alpha")
        updates = (Line((v, v - alpha * partial(J, v)), "update", (J,)) for v in self.unknowns)
        r.step("update", "gradient.descent", *updates, rate=compare(alpha, ">", ZERO))

    def _curvature(self, first: _Output, second: _Output) -> list[Term]:
        """Return the shortest form of a curvature. The term that a link adds is a multiple of the slope g."""
        show = self.r.show
        link = self._link_slope(first)
        forms = self._written(tidy(self._along(self.slopes[first], second), show))
        if first in self.linked:
            rest = tidy(self._along(self.direct[first], second) * link, show)
            if first != second:
                forms += self._written(rest)
            elif not rest.is_Piecewise:
                multiple = show(tidy(self._along(link, first) / link, show))
                forms += [multiple * first.g + form for form in self._written(rest)]
        return sorted(forms, key=lambda form: form.size)[:1]

    def write_curvature(self) -> None:
        r = self.r
        lines = []
        r.section("heading.curvature")
        for first, second in combinations_with_replacement(self.outputs, 2):
            name = self._symbol("h", first.parameter, second.parameter)
            forms = self._curvature(first, second)
            lines.append(
                define(name, partial(ell, r.show(first.predictor), r.show(second.predictor)), *forms)
            )
        r.step("curvature", "outputs.curvature", *lines)
        first, second = self.outputs[:2]
        weights = Term("diagonal", (column(lines[1].terms[0]),))
        block = equal(partial(J, first.W, transpose(second.W)), ONE / m * transpose(X) * weights * X)
        r.step("hessian", sentences(r.stacks([lines[1].terms[0]]), r.prose("outputs.hessian")), block)

    def write_others(self) -> None:
        r = self.r
        others = [p for p in self.spec.estimated if p not in self.spec.outputs]
        r.section("heading.other-parameters" if len(others) > 1 else "heading.other-parameter", "parameters")
        for place, parameter in enumerate(others, 1):
            letter = parameter_symbol(parameter)
            forms = self._written(tidy(r.slope_of(self.term, parameter.symbol), r.show))
            lines = [equal(partial(ell, letter), form) for form in forms]
            lines.append(equal(partial(J, letter), ONE / m * summed(partial(self.loss, letter), r.show)))
            r.step(f"score-{place}", "outputs.other", *lines, it=letter)

    def write_end(self) -> None:
        r = self.r
        r.recap("outputs.recap", *r.lines("prediction"), *r.lines("cost"), *r.lines("gradient"))
        r.code_section()
        r.say(
            "outputs.code", weights=listed(o.W for o in self.outputs), them=listed(o.b for o in self.outputs)
        )
        said = ("fit.no-learning-rate", "outputs.fit", "outputs.kinks" if self.has_cases else "", "fit.local")
        r.say(sentences(*map(r.prose, said)))


def output_steps(
    kernel: ModelKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation. It keeps the intercepts apart, in any notation."""
    model = kernel.derivation
    r = Regression(replace(model, residual=False), symbols, replace(notation, absorbed=False))
    outputs = Outputs(r)
    outputs.write_model()
    outputs.write_objective()
    outputs.write_gradient()
    outputs.write_curvature()
    outputs.write_others()
    if model.prior is not None:
        write_prior_alone(r, r.model)
    write_em(r, [Predictor(o.parameter, o.predictor, o.W, o.b) for o in outputs.outputs])
    outputs.write_end()
    return r.finish({role: name for role, name in code_names(model).items() if role in ("X", "y")}, model)
