"""Examples for the derivations that speak of intervals: ordered classes, and censored samples."""

from collections.abc import Iterator
from itertools import islice, product

import sympy as sp
from mpmath import mp

from derive.notation.symbols import parameter_symbol
from derive.symbolic.breakpoints import find_split_points
from derive.symbolic.links import INVERSE_LINKS
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import Point, trial_points, value_at
from derive.verify.steps.curve_examples import curve_examples
from derive.verify.steps.evaluate import Scope
from derive.verify.steps.examples import is_possible, precise

_R = sp.Rational
_ETA = _R(5, 19)
_CUTS = (-2, 1, 4, -5)  # sevenths; the last stands below the first, where the index -1 finds it
_CLASSES = (0, 1, 2, 1)
_FRACTIONS = (_R(1, 7), _R(2, 7), _R(3, 7), _R(4, 7), _R(6, 7))  # of a stretch of the support


def _break_points(model: ModelDerivation, variable: sp.Symbol, point: Point) -> list[sp.Expr]:
    formula = (
        model.formula
        if variable == ERROR
        else model.formula.xreplace({ERROR: variable - model.spec.predicts.symbol})
    )
    found = (value_at(at, point) for at in find_split_points(formula, variable))
    return [at for at in found if at is not None]


def with_break_points(model: ModelDerivation, example: Scope) -> Scope:
    """Return an example with the places at which an integral of the model's formula must be split."""
    names = {each.symbol: parameter_symbol(each).name for each in model.spec.parameters}
    point = {symbol: sp.Float(example[name]) for symbol, name in names.items() if name in example}
    variable = model.spec.y if model.spec.e is None else ERROR
    return {"break_points": list(map(precise, _break_points(model, variable, point))), **example}


def _named(model: ModelDerivation, point: Point) -> Scope:
    values = {parameter_symbol(p).name: precise(point[p.symbol]) for p in model.spec.keywords}
    return {**values, "pi": +mp.pi}


def ordered_examples(model: ModelDerivation) -> Iterator[Scope]:
    """Yield data sets of three classes. With a curve, its coefficients and columns stand for W and X."""
    if model.spec.curve is None:
        yield from _linear_examples(model)
        return
    for own, curve in zip(_linear_examples(model), curve_examples(model, model.spec.curve), strict=False):
        rows = [columns | row for columns, row in zip(curve["rows"], own["rows"], strict=False)]
        yield (
            curve | own | {"W": curve["W"], "Delta": curve["W"].apply(mp.cos), "m": curve["m"], "rows": rows}
        )


def _linear_examples(model: ModelDerivation) -> Iterator[Scope]:
    """Yield data sets of three classes. The outer cuts are finite here, which no identity minds."""
    for place, point in enumerate(islice(trial_points(model.spec, "near"), 2)):
        features = [mp.matrix([mp.mpf(2 * k - 3) / 17, mp.mpf(k * k - 4) / 23]) for k in range(len(_CLASSES))]
        rows = [
            {"y": mp.mpf(y), "x": x, "e": mp.mpf(y - 2) / 5, "t": mp.mpf(2 * y - 1) / 5}
            for y, x in zip(_CLASSES, features, strict=True)
        ]
        yield {
            **_named(model, point),
            **{
                "W": mp.matrix([7, -6]) / 9,
                "cuts": mp.matrix(_CUTS) / 7,
                "Delta": mp.matrix([3, -5]) / 17,  # with the next, a step that need not solve anything
                "shift": mp.matrix(_CUTS).apply(mp.sin),
                "X": mp.matrix(list(map(list, features))),
            },
            **{"m": mp.mpf(len(rows)), "j": place, "rows": rows, "alpha": mp.mpf(10) ** -25},
            "break_points": list(map(precise, [sp.S.Zero, *_break_points(model, ERROR, point)])),
        }


def censored_example(model: ModelDerivation) -> Iterator[Scope]:
    """Yield one sample, within an interval that lies within the limits of truncation."""
    spec = model.spec
    support = model.spec.support
    start = support.low if support.low.is_finite else min(support.high - 2, sp.S.NegativeOne)
    width = min(support.high - start, sp.Integer(2))
    places = [start + width * fraction for fraction in _FRACTIONS]
    places = list(map(sp.Integer, range(len(places)))) if support.discrete else places
    # A numeric mass may be finite for only some values, and a map such as log(y + c) real.
    tried = list(product(trial_points(spec, "near"), (_ETA, -_ETA, 1 + _ETA)))
    possible = (pair for pair in tried if is_possible(model, {**pair[0], spec.y: places[0]}, pair[1]))
    others, eta = next(possible, tried[0])
    mu = INVERSE_LINKS[spec.predicts.link](eta)
    point = {**others, spec.predicts.symbol: mu}
    ends = dict(zip(("above", "low", "y", "high", "up_to"), map(precise, places), strict=True))
    inner = [] if support.discrete else _break_points(model, spec.y, point)
    breaks = list(map(precise, [support.low, *inner, support.high]))
    yield {
        **_named(model, point),
        parameter_symbol(spec.predicts).name: precise(mu),
        **ends,
        "rows": [{}],
        "break_points": breaks,
    }
