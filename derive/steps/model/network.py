"""The worked derivation of a network: the forward pass, its output layer's model, and backpropagation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from derive.lowering.kernel import LayerStage, ModelKernel
from derive.lowering.network import OUTPUT
from derive.notation.conventions import Notation
from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import Glyph, bold, in_layer, numbered, parameter_symbol, with_roles
from derive.notation.tree import (
    ONE,
    ZERO,
    Term,
    add,
    compare,
    dotted,
    entrywise,
    hadamard,
    number,
    of_class,
    opposite,
    partial,
    prime,
    row,
    symbol,
    transpose,
)
from derive.spec.network import WEIGHTED_SUM, activation_settings
from derive.spec.prior import COEFFICIENT
from derive.steps.likelihood_terms import m
from derive.steps.model.classes import Classes, K
from derive.steps.model.gradient import ONES, Gradient
from derive.steps.model.kinks import write_kinks
from derive.steps.model.likelihood import write_likelihood, write_loss, write_notation
from derive.steps.model.outputs import Outputs
from derive.steps.model.prior import Penalized, Q, Weights, rho, w
from derive.steps.model.symbols import J, Regression, ell, g, x, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import sentences
from derive.steps.writer import Writer
from derive.symbolic.breakpoints import has_breakpoints
from derive.symbolic.intervals import Signs

j, k = symbol("j"), symbol("k")
_NEW_ROLES = {"j": ("j", "p", "u"), "k": ("k", "q", "v")}


class Layer(NamedTuple):
    """The symbols of one layer. Those of layer 0 are the features, which have only `n`, `a` and `A`."""

    n: Term  # the number of units
    f: Term  # the activation
    # These take the indices of units, and belong to one sample.
    z: Term
    a: Term
    delta: Term
    weight: Term
    bias: Term
    # These are matrices. The first three have a row for each sample.
    Z: Term
    A: Term
    Delta: Term
    W: Term
    b: Term


def layer_symbols(place: int) -> Layer:
    """Return the symbols of a layer, each of which is named by its field and the place, as in "W 2"."""
    return Layer(*(symbol(f"{field} {place}") for field in Layer._fields))


class _OutputLayer(NamedTuple):
    """What backpropagation needs of the model that a network would be with no hidden layer."""

    width: Term
    text: str  # says what its weighted sums are
    errors: Mapping[tuple[Term, ...], list[Term]]  # the forms of the slope in each sum, by the unit's index


def _write_one_output(r: Regression) -> _OutputLayer:
    r.section("heading.output-layer", "model")
    write_notation(r)
    (write_likelihood if r.model.likelihood else write_loss)(r)
    r.section("heading.loss-slope", "gradient")
    gradient = Gradient(r)
    gradient.write_slope()
    write_kinks(gradient)
    slope = gradient.in_row.without_rows()
    return _OutputLayer(ONE, "network.one-output", {(): [opposite(slope) if gradient.residual else slope]})


def _write_outputs(r: Regression) -> _OutputLayer:
    outputs = Outputs(r)
    outputs.write_model("heading.output-layer")
    outputs.write_objective()
    r.section("heading.loss-slope", "gradient")
    outputs.write_slopes()
    errors: dict[tuple[Term, ...], list[Term]] = {
        (number(place),): [output.g] for place, output in enumerate(outputs.outputs, 1)
    }
    return _OutputLayer(number(len(errors)), "network.outputs", errors)


def _write_classes(r: Classes) -> _OutputLayer:
    r.section("heading.output-layer", "model")
    r.write_scores()
    r.write_as_far_as_slope("heading.loss-slope")
    slope = r.p(k) - of_class(y, k) if r.is_plain else of_class(g, k)
    return _OutputLayer(K, "network.classes", {(k,): [slope]})


def _over_units(body: Term, index: Term, count: Term) -> Term:
    return Term("series", (body, index, ONE, count))


def _shaped(matrix: Term, rows: Term, columns: Term) -> Term:
    return Term("shape", (matrix, rows, columns))


class _Network:
    """Writes the hidden layers into the derivation of the output layer, whose features are their outputs."""

    def __init__(self, r: Writer, kernel: ModelKernel) -> None:
        self.r = r
        self.kernel = kernel
        self.last = len(kernel.layers) + 1
        self.layers = [layer_symbols(place) for place in range(self.last + 1)]
        self.has_one_output = not (kernel.softmax or kernel.spec.outputs)
        self._choose_letters()

    def _choose_letters(self) -> None:
        glyphs = self.r.glyphs
        glyphs.update(with_roles(glyphs, _NEW_ROLES))
        entries = {"z": Glyph("z", "z"), "a": Glyph("a", "a"), "delta": Glyph(r"\delta", "δ")}
        entries |= {"weight": glyphs["W"], "bias": glyphs["b"]}
        arrays = {"Z": Glyph("Z", "Z"), "A": Glyph("A", "A"), "Delta": Glyph(r"\Delta", "Δ")}
        arrays |= {"W": glyphs["W"], "b": glyphs["b"]}
        arrays |= {"x": entries["a"], "X": glyphs["X"]}
        if glyphs.notation.bold:
            arrays = {role: bold(letter) for role, letter in arrays.items()}
        outputs, design = arrays.pop("x"), arrays.pop("X")
        for place in range(1, self.last + 1):
            glyphs[f"n {place}"] = numbered(glyphs["n"], place)
            glyphs[f"f {place}"] = in_layer(Glyph("f", "f"), place, closed=True)
            for role, letter in entries.items():
                glyphs[f"{role} {place}"] = in_layer(letter, place)
            for role, letter in arrays.items():
                glyphs[f"{role} {place}"] = in_layer(letter, place, closed=True)
        glyphs.update({"n 0": glyphs["n"], "a 0": glyphs["x"], "A 0": design})
        glyphs.update({role: glyphs[f"{role} {self.last}"] for role in ("W", "b")})
        glyphs["x"] = in_layer(outputs, self.last - 1, closed=True)
        glyphs["n"] = glyphs[f"n {self.last - 1}"]

    def _display(self, stage: LayerStage, layer: Layer) -> Display:
        """Return a display of an activation's expressions at the unit j of its layer."""
        coefficients = stage.typed.coefficients
        terms: dict[sp.Expr, Term] = {
            setting.symbol: parameter_symbol(setting) for setting in coefficients[1:]
        }
        terms |= {WEIGHTED_SUM.symbol: of_class(layer.z, j), OUTPUT: of_class(layer.a, j)}
        names = {each.name: each.symbol for each in coefficients}
        variables = (WEIGHTED_SUM.symbol, OUTPUT)
        return Display(stage.typed.formula.tree, names, terms, variables, Signs.of((), coefficients))

    def _units(self, place: int, index: Term) -> tuple[Term, ...]:
        """Return the index of a layer's unit, or none if it has only one."""
        return () if place == self.last and self.has_one_output else (index,)

    def _weighted_sum(self, place: int, unit: Term, source: Term) -> Line:
        before, layer = self.layers[place - 1 : place + 1]
        own = self._units(place, unit)
        inputs = _over_units(
            of_class(before.a, source) * of_class(layer.weight, source, *own), source, before.n
        )
        return equal(_at(layer.z, own), _at(layer.bias, own) + inputs)

    def write_forward(self) -> None:
        r = self.r
        first = self.layers[1]
        r.section("heading.forward", "forward")
        opening = r.prose(
            "network.layers",
            last=str(self.last),
            features=of_class(self.layers[0].a, k),
            count=self.layers[0].n,
            width=first.n,
        )
        r.say(sentences(opening, r.describe(activation_settings(self.kernel.spec))))
        for place, stage in enumerate(self.kernel.layers, 1):
            layer = self.layers[place]
            typed = self._display(stage, layer).typed(stage.typed.formula.tree)
            r.step(
                f"layer-{place}",
                "network.first-layer" if place == 1 else "network.next-layer",
                self._weighted_sum(place, j, k),
                equal(of_class(layer.a, j), layer.f(of_class(layer.z, j)), typed),
                layer=str(place),
                weight=of_class(layer.weight, k, j),
                bias=of_class(layer.bias, j),
                activation=layer.f,
                width=layer.n,
            )
        r.say("network.output-layer", features=row(x), last=str(self.last))

    def _write_activation_slope(self, place: int) -> Term:
        """Write the derivative of a layer's activation, and return the form to use in a product."""
        stage = self.kernel.layers[place - 1]
        layer = self.layers[place]
        show = self._display(stage, layer)
        z = WEIGHTED_SUM.symbol
        activation = show.lettered(stage.typed.formula.expr)
        name = prime(layer.f(of_class(layer.z, j)))
        forms = [show(tidy(slope_of(activation, z, show), show))]
        text = "network.kinked-slope" if has_breakpoints(stage.typed.formula.expr, z) else "network.slope"
        if stage.slope_in_output is not None:
            forms.append(show(stage.slope_in_output))
            text = "network.slope-in-output"
        forms = [form for form in forms if form.size <= LONGEST]
        line = equal(name, partial(of_class(layer.a, j), of_class(layer.z, j)), *forms)
        self.r.step(f"activation-slope-{place}", text, line, layer=str(place))
        return name if stage.slope_in_output is None else forms[-1]

    def write_errors(self, output: _OutputLayer) -> None:
        r = self.r
        top = self.layers[-1]
        r.section("heading.backpropagation")
        self.layers[-1] = top._replace(n=output.width)
        r.step("output-sums", output.text, self._weighted_sum(self.last, k, j))
        lines = (
            equal(_at(top.delta, unit), partial(ell, _at(top.z, unit)), *forms)
            for unit, forms in output.errors.items()
        )
        r.step(f"error-{self.last}", "network.output-error", *lines)
        for place in range(self.last - 1, 0, -1):
            layer, after = self.layers[place : place + 2]
            slope = self._write_activation_slope(place)
            later = self._units(place + 1, k)
            z = of_class(layer.z, j)
            error = _at(after.delta, later)
            chain = dotted(error, partial(_at(after.z, later), z))
            passed = of_class(after.weight, j, *later) * error
            if later:
                chain, passed = (_over_units(term, k, after.n) for term in (chain, passed))
            line = equal(of_class(layer.delta, j), partial(ell, z), chain, Term("product", (slope, passed)))
            r.step(
                f"error-{place}", "network.hidden-error", line, layer=str(place), after=str(place + 1), sum=z
            )

    def write_weight_slopes(self) -> None:
        lines = []
        for place in range(self.last, 0, -1):
            before, layer = self.layers[place - 1 : place + 1]
            own = self._units(place, k)
            error = _at(layer.delta, own)
            lines.append(equal(partial(ell, of_class(layer.weight, j, *own)), of_class(before.a, j) * error))
            lines.append(equal(partial(ell, _at(layer.bias, own)), error))
        self.r.step("chain-rule", "network.weight-slopes", *lines)

    def write_matrix_form(self) -> None:
        r = self.r
        first = self.layers[1]
        forward = []
        backward = []
        gradients = []
        for place in range(1, self.last + 1):
            before, layer = self.layers[place - 1 : place + 1]
            r.matrices |= {matrix.name: (m, layer.n) for matrix in (layer.Z, layer.A, layer.Delta)}
            r.matrices |= {before.A.name: (m, before.n), layer.W.name: (before.n, layer.n)}
            biases = layer.b * ONES
            if self._units(place, k):
                r.matrices[layer.b.name] = (layer.n, ONE)
                biases = ONES * transpose(layer.b)
            forward.append(equal(layer.Z, before.A * layer.W + biases))
            gradients.append(equal(partial(J, layer.W), ONE / m * transpose(before.A) * layer.Delta))
            gradients.append(equal(partial(J, layer.b), ONE / m * transpose(layer.Delta) * ONES))
            if place < self.last:
                after = self.layers[place + 1]
                forward.append(equal(layer.A, entrywise(layer.f(layer.Z), layer.Z)))
                slopes = entrywise(prime(layer.f(layer.Z)), layer.Z)
                backward.append(equal(layer.Delta, hadamard(after.Delta * transpose(after.W), slopes)))
        features, (below, top) = self.layers[0], self.layers[-2:]
        shapes = _shaped(features.A, m, features.n) * _shaped(first.W, features.n, first.n)
        r.step(
            "forward",
            "network.forward",
            *forward,
            design=features.A,
            sums=first.Z,
            outputs=first.A,
            errors=first.Delta,
            ones=ONES,
            shapes=equal(shapes, _shaped(first.Z, m, first.n)),
        )
        shapes = _shaped(top.Delta, m, top.n) * _shaped(transpose(top.W), top.n, below.n)
        r.step(
            "backward",
            "network.backward",
            *backward[::-1],
            shapes=equal(shapes, _shaped(below.Delta, m, below.n)),
        )
        shapes = _shaped(transpose(features.A), features.n, m) * _shaped(first.Delta, m, first.n)
        gradient = _shaped(partial(J, first.W), features.n, first.n)
        r.step("gradient", "network.gradient", *gradients, shapes=equal(shapes, gradient))

    def write_penalty(self) -> None:
        """Write the objective Q, which adds to J a penalty on each weight of each layer."""
        r = self.r
        model = self.kernel.derivation
        top = self.layers[-1]
        factor = r.own(model.factor) if isinstance(r, Regression) and not model.spec.outputs else sp.S.One
        penalized = Penalized(r, model, Weights(top.W, top.b, "gradient", top.n, factor=factor))
        r.section("heading.penalty")
        if model.spec.has_penalty:
            penalized.write_typed("network.typed-penalty")
        else:
            penalized.write_prior("network.prior")
        scale = penalized.show(penalized.scale)
        sums = []
        gradients = []
        for place in range(1, self.last + 1):
            before, layer = self.layers[place - 1 : place + 1]
            own = self._units(place, k)
            each = rho(of_class(layer.weight, j, *own))
            sums.append(_over_units(_over_units(each, k, layer.n) if own else each, j, before.n))
            slopes = scale * entrywise(prime(rho(layer.W)), layer.W)
            gradients.append(equal(partial(Q, layer.W), partial(J, layer.W) + slopes))
        r.step("penalized-cost", "network.penalized-cost", define(Q, J + scale * add(*sums)))
        show = penalized.show
        slope = tidy(slope_of(show.lettered(penalized.prior.penalty), COEFFICIENT, show), show)
        r.step(
            "penalized-gradient", "network.penalized-gradient", *gradients, equal(prime(rho(w)), show(slope))
        )

    def write_end(self) -> None:
        r = self.r
        alpha = symbol("alpha")
        r.section("heading.descent", "descent")
        unknowns = [each for layer in self.layers[1:] for each in (layer.W, layer.b)]
        cost = J if self.kernel.prior is None else Q
        updates = (Line((each, each - alpha * partial(cost, each)), "update", (cost,)) for each in unknowns)
        r.step("update", "gradient.descent", *updates, rate=compare(alpha, ">", ZERO))
        r.say("network.start")
        passes = ("forward", f"error-{self.last}", "backward", "gradient", "penalized-gradient")
        r.recap("network.recap", *(line for label in passes for line in r.lines(label)))
        r.code_section()
        r.say("network.code", first=self.layers[1].W, errors=self.layers[1].Delta)


def _at(letter: Term, indices: tuple[Term, ...]) -> Term:
    return of_class(letter, *indices) if indices else letter


def network_steps(kernel: ModelKernel, symbols: Mapping[str, str] | None, notation: Notation) -> Steps:
    """Return the worked derivation, for any widths. It keeps the biases apart, in any notation."""
    notation = replace(notation, absorbed=False)
    model = kernel.derivation
    if kernel.spec.outputs:
        model = replace(model, residual=False)
    r = Classes(kernel, symbols, notation) if kernel.softmax else Regression(model, symbols, notation)
    network = _Network(r, kernel)
    network.write_forward()
    if isinstance(r, Classes):
        output = _write_classes(r)
    else:
        output = _write_outputs(r) if kernel.spec.outputs else _write_one_output(r)
    network.write_errors(output)
    network.write_weight_slopes()
    network.write_matrix_form()
    if kernel.prior is not None:
        network.write_penalty()
    network.write_end()
    return r.finish({"y": "y", "alpha": "alpha"}, kernel.derivation)
