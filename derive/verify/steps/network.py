"""The true values of a network's symbols, from the typed activations, and data sets on which to try them."""

from collections.abc import Iterable, Iterator
from functools import partial as bound
from itertools import islice
from typing import Any

from mpmath import mp, mpf

from derive.notation.symbols import parameter_symbol
from derive.notation.tree import Term, of_class, partial, symbol
from derive.spec.network import WEIGHTED_SUM, activation_settings
from derive.spec.types import CurveSpec, ModelSpec
from derive.steps.model.network import Layer, j, k
from derive.steps.model.outputs import own_role
from derive.verify.oracle import evaluate
from derive.verify.steps.classes import ClassEvaluator, unremarkable
from derive.verify.steps.evaluate import Evaluator, Scope
from derive.verify.steps.examples import precise

_STACKED = {"Z": "z", "A": "a", "Delta": "delta"}  # each matrix, and what its entries are
_ARRAY_OF = {"weight": "W", "bias": "b", "z": "b"}  # a weighted sum moves as its bias does
_MOST_EXAMPLES = 2
_MOST_ROWS = 4  # each slope of J takes two passes over the rows


def activate(activation: CurveSpec, z: Any) -> mpf:
    """Return a typed activation at z, with its settings at their defaults."""
    settings = {
        each.name: mp.mpf(each.value.p) / each.value.q
        for each in activation.coefficients
        if each.value is not None
    }
    return evaluate(activation.formula.tree, {**settings, WEIGHTED_SUM.name: z})


def _sums(place: int, scope: Scope) -> Any:
    """Return a layer's weighted sums in the scope's row, as a column."""
    return scope[f"W {place}"].T * _outputs(place - 1, scope) + scope[f"b {place}"]


def _outputs(place: int, scope: Scope) -> Any:
    if place == 0:
        return scope["features"]
    return _sums(place, scope).apply(bound(activate, scope["hidden"][place - 1]))


def _field_and_place(term: Term) -> tuple[str, int] | None:
    """Return ("W", 2) for a symbol of layer 2, with any indices, and None for a term of no layer."""
    field, _, place = (term.args[0] if term.kind == "of_class" else term).name.partition(" ")
    return (field, int(place)) if field in Layer._fields and place.isdigit() else None


class NetworkEvaluator(Evaluator):
    """No symbol of a layer is taken from the derivation, so each line about one is a claim."""

    def _places(self, term: Term, scope: Scope) -> tuple[int, int]:
        """Return a term's row and column in its array. The derivation numbers units from 1."""
        places = [
            int(index.value) - 1 if index.kind == "number" else scope[index.name] for index in term.args[1:]
        ]
        first, second, *_ = (*places, 0, 0)
        return first, second

    def _of_layer(self, term: Term, field: str, place: int, scope: Scope) -> Any:
        if field in _STACKED:
            entry = of_class(symbol(f"{_STACKED[field]} {place}"), j)
            units = range(scope[f"n {place}"])
            return mp.matrix(
                [[self(entry, {**scope, **row, "j": u}) for u in units] for row in scope["rows"]]
            )
        if field == "delta":
            return self(partial(symbol("ell"), of_class(symbol(f"z {place}"), *term.args[1:])), scope)
        if field in ("z", "a"):
            return (_sums if field == "z" else _outputs)(place, scope)[self._places(term, scope)]
        array = scope[f"{_ARRAY_OF[field]} {place}"]
        return array[self._places(term, scope)] if isinstance(array, mp.matrix) else array

    def __call__(self, term: Term, scope: Scope) -> Any:
        found = _field_and_place(term)
        if found is None or term.name in scope:
            return super().__call__(term, scope)
        if term.kind == "apply":
            return activate(scope["hidden"][found[1] - 1], self(term.args[0], scope))
        return self._of_layer(term, *found, scope)

    def _partial(self, term: Term, scope: Scope) -> Any:
        body, variable = term.args[0], term.args[-1]
        if (found := _field_and_place(variable)) is None:
            return super()._partial(term, scope)
        field, place = found
        name = f"{_ARRAY_OF.get(field, field)} {place}"
        step = mp.mpf(10) ** (-mp.dps // 3)
        at = scope[name]

        def along(*entry: int) -> mpf:
            move = step
            if isinstance(at, mp.matrix):
                move = mp.zeros(at.rows, at.cols)
                move[entry] = step
            return (self(body, {**scope, name: at + move}) - self(body, {**scope, name: at - move})) / (
                2 * step
            )

        if field in _ARRAY_OF or not isinstance(at, mp.matrix):
            return along(*self._places(variable, scope))
        return mp.matrix([[along(row, column) for column in range(at.cols)] for row in range(at.rows)])

    def _prime(self, term: Term, scope: Scope) -> mpf:
        if (found := _field_and_place(term.args[0])) is None:
            return super()._prime(term, scope)
        return mp.diff(bound(activate, scope["hidden"][found[1] - 1]), self(term.args[0].args[0], scope))

    def _series(self, term: Term, scope: Scope) -> mpf:
        body, index, _, count = term.args
        if index not in (j, k):
            return super()._series(term, scope)
        return mp.fsum(self(body, {**scope, index.name: unit}) for unit in range(int(self(count, scope))))

    def _entrywise(self, term: Term, scope: Scope) -> Any:
        body, matrix = term.args
        return self(matrix, scope).apply(lambda entry: self(body, {**scope, matrix.name: entry}))

    def _hadamard(self, term: Term, scope: Scope) -> Any:
        left, right = (factor.tolist() for factor in self.each(term.args, scope))
        pairs = zip(left, right, strict=True)
        return mp.matrix([[p * q for p, q in zip(*rows, strict=True)] for rows in pairs])


class ClassNetworkEvaluator(NetworkEvaluator, ClassEvaluator):
    """The same, for a softmax in the output layer."""


def _output_layer(spec: ModelSpec, example: Scope, last: int) -> Scope:
    """Return the output layer's arrays, and the model's own weights as views that move with them."""
    W, b = f"W {last}", f"b {last}"
    if not spec.outputs:
        return {W: example["W"], b: example["b"], "W": lambda scope: scope[W], "b": lambda scope: scope[b]}
    layer: Scope = {
        W: mp.matrix([list(example[own_role("W", output)]) for output in spec.outputs]).T,
        b: mp.matrix([example[own_role("b", output)] for output in spec.outputs]),
    }
    for place, output in enumerate(spec.outputs):
        layer[own_role("W", output)] = lambda scope, place=place: scope[W][:, place]
        layer[own_role("b", output)] = lambda scope, place=place: scope[b][place]
    return layer


def _has_loss(value: Evaluator, scope: Scope) -> bool:
    try:
        loss = value(symbol("J"), scope)
    except (ArithmeticError, ValueError, TypeError):
        return False
    return isinstance(loss, mp.mpf) and bool(mp.isfinite(loss))


def network_examples(spec: ModelSpec, examples: Iterable[Scope], value: Evaluator) -> Iterator[Scope]:
    """Yield the output layer's data sets with hidden layers before it, less any rows that become impossible.

    Neighbouring layers differ in width, so that a matrix which lacks a transpose does not fit.
    """
    last = len(spec.hidden) + 1
    for turn, plain in enumerate(islice(examples, _MOST_EXAMPLES)):
        example = {"j": turn % 2, "k": 1 - turn % 2, **plain, "hidden": spec.hidden}
        example |= {
            parameter_symbol(p).name: precise(p.value)
            for p in activation_settings(spec)
            if p not in spec.parameters
        }
        example |= _output_layer(spec, plain, last)
        widths = [plain["n"] + (last - 1 - place) % 2 for place in range(last)]
        example |= {f"n {place}": width for place, width in enumerate([*widths, example[f"W {last}"].cols])}
        for place in range(1, last):
            inputs, units = (range(width) for width in widths[place - 1 : place + 1])
            example[f"W {place}"] = (
                mp.matrix([[unremarkable(place + 5 * p + 17 * q) for q in units] for p in inputs]) / 2
            )
            example[f"b {place}"] = mp.matrix([unremarkable(60 + place + 3 * q) for q in units]) / 4
        rows = []
        for place, row in enumerate(plain["rows"]):
            features = mp.matrix([unremarkable(80 + 7 * place + 2 * p) for p in range(widths[0])])
            rows.append({**row, "features": features, "x": bound(_outputs, last - 1)})
        rows = [row for row in rows if _has_loss(value, {**example, "rows": [row]})][:_MOST_ROWS]
        if len(rows) > 1:
            yield {**example, "rows": rows, "m": mp.mpf(len(rows))}
