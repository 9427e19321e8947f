"""Small concrete data sets on which the derivation of a curve is evaluated."""

import random
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import sympy as sp
from mpmath import mp

from derive.notation.symbols import parameter_symbol
from derive.spec.types import CurveSpec
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import Point, trial_points
from derive.verify.curve import coefficient_value, column_value
from derive.verify.oracle import evaluate
from derive.verify.steps.classes import class_examples
from derive.verify.steps.evaluate import Scope
from derive.verify.steps.examples import data_rows, data_set, is_possible, precise

_CURVE_ROWS, _CURVE_EXAMPLES = 3, 2
_TRIES = 200  # of coefficients, to find some at which the curve is a possible value of the parameter


def _vector(values: list[mp.mpf]) -> Any:
    """A vector of one entry is a number, as the product of a row and a column is."""
    return mp.matrix(values) if len(values) > 1 else values[0]


def _component(place: int) -> Callable[[Scope], mp.mpf]:
    """A coefficient is an entry of W, so that a derivative in W moves it."""
    return lambda scope: scope["W"][place] if isinstance(scope["W"], mp.matrix) else scope["W"]


def _rows(
    model: ModelDerivation, curve: CurveSpec, point: Point, values: Scope, seeded: random.Random
) -> list[Scope]:
    """Return the rows, of a few that are tried, at which the curve and the loss both have a value."""
    rows = []
    for data in (data_rows(model, point) * _CURVE_ROWS)[: 2 * _CURVE_ROWS]:
        columns = {c.symbol: data.get(c.symbol, sp.Rational(column_value(c, seeded))) for c in curve.columns}
        row = {symbol.name: precise(value) for symbol, value in {**data, **columns}.items()}
        eta = evaluate(curve.formula.tree, {**row, **values})
        if mp.isfinite(eta) and is_possible(model, {**point, **data}, sp.Float(eta, mp.dps)):
            rows.append({name if name == "y" else f":{name}": value for name, value in row.items()})
    return rows[:_CURVE_ROWS]


def _examples(model: ModelDerivation, curve: CurveSpec) -> Iterator[Scope]:
    seeded = random.Random(0)
    points = trial_points(model.spec, "near")
    count = len(curve.estimated)
    for attempt in range(_TRIES):
        point = points[attempt % len(points)]
        values = {
            p.name: mp.mpf(coefficient_value(p, seeded)) if p.value is None else precise(p.value)
            for p in curve.coefficients
        }
        point = point | {p.symbol: sp.Float(values[p.name], mp.dps) for p in model.spec.shared}
        rows = _rows(model, curve, point, values, seeded)
        if len(rows) == _CURVE_ROWS:
            yield {
                **data_set(model.spec.parameters, point, rows),
                **{parameter_symbol(p).name: values[p.name] for p in curve.coefficients},
                **{parameter_symbol(p).name: _component(place) for place, p in enumerate(curve.estimated)},
                "W": _vector([values[p.name] for p in curve.estimated]),
                "Delta": _vector([mp.mpf(seeded.uniform(-1, 1)) for _ in range(count)]),
                "n": count,
            }


def _of_each_class(place: int) -> Callable[[Scope], Any]:
    """A class's coefficient is an entry of its column of W, which a derivative may have moved."""

    def entries(scope: Scope) -> Any:
        columns = (scope.get(f"W[{k}]", scope["W"][:, k]) for k in range(scope["K"]))
        return mp.matrix([own[place] if isinstance(own, mp.matrix) else own for own in columns])

    return entries


def class_curve_examples(model: ModelDerivation, curve: CurveSpec) -> Iterator[Scope]:
    """Yield the data sets of classes, with the curve's columns and coefficients. Class k is no baseline."""
    seeded = random.Random(0)
    for example in class_examples(model):
        for _ in range(_TRIES):
            rows = [{c.name: mp.mpf(column_value(c, seeded)) for c in curve.columns} for _ in example["rows"]]
            by_class = [
                {p.name: mp.mpf(coefficient_value(p, seeded)) for p in curve.coefficients}
                for _ in range(example["K"])
            ]
            if all(mp.isfinite(evaluate(curve.formula.tree, row | own)) for row in rows for own in by_class):
                break
        yield {
            **example,
            **{parameter_symbol(p).name: precise(p.value) for p in curve.coefficients if p.value is not None},
            **{parameter_symbol(p).name: _of_each_class(place) for place, p in enumerate(curve.estimated)},
            "rows": [
                old | {f":{name}": value for name, value in new.items()}
                for old, new in zip(example["rows"], rows, strict=True)
            ],
            "W": mp.matrix([[own[p.name] for own in by_class] for p in curve.estimated]),
            "k": max(example["k"], 1),
            "n": len(curve.estimated),
        }


def curve_examples(model: ModelDerivation, curve: CurveSpec) -> Iterator[Scope]:
    """Yield up to two data sets, each with its own coefficients."""
    return islice(_examples(model, curve), _CURVE_EXAMPLES)
