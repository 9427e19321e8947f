"""Terms with an index for each class, and the small data sets on which their claims are evaluated."""

from collections.abc import Iterator
from typing import Any

from mpmath import mp, mpf

from derive.notation.symbols import parameter_symbol
from derive.notation.tree import Term, of_class, partial, symbol
from derive.spec.classes import CLASS_COUNT
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import trial_points
from derive.verify.steps.evaluate import Evaluator, Scope, folded, letter, stacked_slopes
from derive.verify.steps.examples import data_set, precise

# The number of classes, and the classes k and l, which are the same in one example and differ in the others.
_SHAPES = ((3, 1, 1), (4, 0, 2), (2, 1, 0))
_ROWS, _FEATURES = 3, 2
_INDEX = symbol("k")


def _entries(matrix: Any, place: int) -> Any:
    """Return a class's number in a vector, or its column in a matrix."""
    return matrix[place] if 1 in (matrix.rows, matrix.cols) else matrix[:, place]


class ClassEvaluator(Evaluator):
    """A derivative moves one class's value, which the scope then holds under "name[place]"."""

    def _key(self, term: Term, scope: Scope) -> str:
        return f"{letter(term)}{self.each(term.args[1:], scope)}"

    def _of_class(self, term: Term, scope: Scope) -> Any:
        name = letter(term)
        places = self.each(term.args[1:], scope)
        if (key := self._key(term, scope)) in scope:
            return scope[key]
        if name in scope:
            return _entries(self(term.args[0], scope), *places)
        head, body = self.definitions[name]
        indices = (head.args[0] if head.kind == "row" else head).args[1:]
        return self(body, {**scope, **dict(zip(map(letter, indices), places, strict=True))})

    def _over_classes(self, term: Term, scope: Scope) -> Any:
        body, index = term.args
        values = [self(body, {**scope, index.name: place}) for place in range(scope["K"])]
        return folded(term.name, values)

    def _matrix(self, term: Term, scope: Scope) -> Any:
        scopes = [[{**scope, **row, "k": place} for place in range(scope["K"])] for row in scope["rows"]]
        return mp.matrix([[self(term.args[1], each) for each in line] for line in scopes])

    def _partial(self, term: Term, scope: Scope) -> Any:
        *inner, variable = term.args
        body = partial(*inner) if len(inner) > 1 else inner[0]
        if variable.kind == "call":  # a logarithm
            return self(variable.args[0], scope) * self(partial(body, variable.args[0]), scope)
        if variable.kind == "entry":
            return self(partial(body, variable.args[0]), scope)[scope["j"]]
        if variable.kind == "symbol" and not isinstance(scope[variable.name], mp.matrix):
            return super()._partial(term, scope)
        if variable.kind == "symbol":  # W or b, class by class
            by_class = partial(body, of_class(variable, _INDEX))
            slopes = [self(by_class, {**scope, "k": place}) for place in range(scope["K"])]
            by_row = mp.matrix([list(s) if isinstance(s, mp.matrix) else [s] for s in slopes])
            return by_row if scope[variable.name].cols == 1 else by_row.T
        moved = variable.args[0] if variable.kind == "transpose" else variable
        key = self._key(moved, scope)
        at = self(moved, scope)
        step = mp.mpf(10) ** (-mp.dps // 3)

        def along(move: Any) -> Any:
            ahead, behind = (self(body, {**scope, key: at + side * move}) for side in (step, -step))
            return (ahead - behind) / (2 * step)

        if not isinstance(at, mp.matrix):
            return along(1)
        slopes = [along(mp.eye(at.rows)[:, j]) for j in range(at.rows)]
        return stacked_slopes(slopes, variable)


def unremarkable(place: int) -> mpf:
    return mp.sin(3 * place + 1) * mp.mpf(9) / 7


def class_examples(model: ModelDerivation) -> Iterator[Scope]:
    """Yield data sets of 2, 3 and 4 classes. The first has the settings at their defaults."""
    spec = model.spec
    points = trial_points(model.spec, "near")
    columns = [column for column in spec.columns if column != CLASS_COUNT]
    for point, (count, first, second) in zip(points, _SHAPES, strict=False):
        rows = [
            {
                "x": mp.matrix([unremarkable(40 + _FEATURES * i + j) for j in range(_FEATURES)]),
                "y": mp.eye(count)[:, i % count],
                **{parameter_symbol(column).name: precise(points[i][column.symbol]) for column in columns},
            }
            for i in range(_ROWS)
        ]
        weights = mp.matrix([[unremarkable(j * count + k) for k in range(count)] for j in range(_FEATURES)])
        yield {
            **data_set(spec.parameters, point, rows),
            "W": weights,
            "Delta": weights.apply(mp.cos),  # with the next, a step that need not solve anything
            "shift": mp.matrix([unremarkable(50 + k) for k in range(count)]),
            "b": mp.matrix([unremarkable(20 + k) for k in range(count)]),
            "a": mp.matrix([unremarkable(30 + 2 * k) for k in range(count)]),
            "X": mp.matrix([list(row["x"]) for row in rows]),
            **{"K": count, "k": first, "l": second, "n": _FEATURES},
        }
