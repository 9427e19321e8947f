"""Small concrete data sets on which a derivation's claims are evaluated."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice, pairwise, zip_longest
from typing import Any

import sympy as sp
from mpmath import mp, mpf

from derive.notation.symbols import parameter_symbol
from derive.spec.types import ModelSpec, ParameterSpec
from derive.steps.model.outputs import own_role
from derive.symbolic.links import INVERSE_LINKS, LINKS
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import (
    Point,
    Trial,
    number_at,
    points_within,
    trial_points,
    trial_values,
    value_at,
)
from derive.symbolic.transform import TransformDerivation
from derive.verify.oracle import evaluate
from derive.verify.steps.evaluate import Scope

_R = sp.Rational
_ETAS = (_R(-19, 23), _R(5, 19), _R(37, 29), _R(-3, 31), _R(53, 17), _R(2, 3))
_MOST_ROWS = 10
_MOST_EXAMPLES = 2
_DENSITY_RANGE = 1000  # further below its peak, a density leaves too few digits in a tail probability
_LARGEST_VALUE = 1e30  # of a map; a larger one would swamp the other rows of a sum
_BESIDE_A_PEAK = 1e-3  # relative; a step that stays on a peak which holds only one of the usual points
_SAME_POINT = 1e-12  # a break point this near an end of the support is that end


def precise(value: sp.Expr) -> mpf:
    return mp.mpf(float(value)) if value.is_infinite else mp.convert(sp.N(value, mp.dps))


def data_set(parameters: Iterable[ParameterSpec], point: Point | Trial, rows: list[Scope]) -> Scope:
    """Return what every example holds: its parameters, its rows and their number, and the constants."""
    values = {parameter_symbol(p).name: precise(point[p.symbol]) for p in parameters}
    return {**values, "rows": rows, "m": mp.mpf(len(rows)), "pi": +mp.pi, "alpha": mp.mpf(10) ** -25}


def _targets(model: ModelDerivation) -> list[sp.Expr]:
    """Return values of y, among them those that the formula compares it with."""
    support, y = model.spec.support, model.spec.y
    targets = [point[y] for point in trial_points(model.spec, "near")]
    if support.outcomes:
        return list(dict.fromkeys(targets))
    # A value that is a case of its own comes early, so that the smallest data set can estimate its share.
    own = [atom.place for atom in model.parts.atoms] if model.parts else []
    if support.discrete:
        tests = sp.ordered(model.formula.atoms(sp.Eq, sp.Ne))
        own += [test.rhs for test in tests if test.lhs == y and test.rhs.is_Integer]
    targets[1:1] = own
    for test in sp.ordered(model.formula.atoms(sp.core.relational.Relational)):
        for level in (side for side in test.args if side.is_Rational and test.free_symbols == {y}):
            near = (0, 1, -1) if support.discrete else (_R(1, 97), _R(-1, 97))
            level = sp.floor(level) if support.discrete else level
            targets += [level + d for d in near if support.low <= level + d <= support.high]
    return list(dict.fromkeys(targets))


def data_rows(model: ModelDerivation, parameters: Point) -> list[Point]:
    """Return values of y and of the other data, which differ from row to row. `parameters` place any atom."""
    spec = model.spec
    points = trial_points(spec, "near")
    targets = _targets(model)
    count = max(len(targets), len(points)) if spec.columns else len(targets)
    data = ({column.symbol: point[column.symbol] for column in spec.columns} for point in cycle(points))
    return [
        {spec.y: y.xreplace({**parameters, **columns}), **columns}
        for y, columns in islice(zip(cycle(targets), data), count)
    ]


def _candidates(model: ModelDerivation, point: Point) -> Iterator[tuple[Point, sp.Expr]]:
    """Yield pairs of a row's data and its eta: first one within each case, and then unremarkable ones."""
    rows = data_rows(model, point)
    for k in range(len(model.breakpoints or ()) + 1):
        row = rows[k % len(rows)]
        found = (value_at(at, {**point, **row}) for at in model.breakpoints or ())
        breakpoints = sorted({at for at in found if at is not None})
        if breakpoints:
            gaps = list(pairwise([breakpoints[0] - 2, *breakpoints, breakpoints[-1] + 2]))
            low, high = gaps[k % len(gaps)]
            yield row, low + (high - low) * _R(11, 19)
    for shift in range(len(_ETAS)):
        yield from ((row, _ETAS[(k + shift) % len(_ETAS)]) for k, row in enumerate(rows))
    yield from ((row, row[model.spec.y] + eta / 100) for row in rows for eta in _ETAS)  # a narrow density


def is_possible(model: ModelDerivation, point: Point, eta: sp.Expr) -> bool:
    spec = model.spec
    mu = precise(INVERSE_LINKS[spec.predicts.link](eta))
    bounds = model.signs.interval(spec.predicts.symbol)
    values = {"e": precise(point[spec.y]) - mu, spec.predicts.name: mu}
    values |= {symbol.name: precise(value) for symbol, value in point.items()}
    there = {**point, spec.predicts.symbol: INVERSE_LINKS[spec.predicts.link](eta)}
    if model.parts and any(edge.slack.xreplace(there) == 0 for edge in model.parts.edges):
        return False  # a difference quotient would step over the edge
    try:
        value = bounds.low.at < mu < bounds.high.at and evaluate(spec.formula.tree, values)
    except (ArithmeticError, ValueError, TypeError):
        return False
    return isinstance(value, mp.mpf) and mp.isfinite(value) and (value > 0 or not model.likelihood)


def model_examples(model: ModelDerivation) -> Iterator[Scope]:
    """Yield data sets of two features: one with the settings at their defaults, and one with other values."""
    W = mp.matrix([mp.mpf(7) / 9, mp.mpf(-6) / 11])
    b = mp.mpf(4) / 13
    wanted = min(_MOST_ROWS, max(4, len(_targets(model)), len(model.breakpoints or ()) + 1))
    count = 0
    for point in trial_points(model.spec, "near"):
        rows: list[Scope] = []
        for row, eta in _candidates(model, point):
            if len(rows) < wanted and is_possible(model, {**point, **row}, eta):
                first = mp.mpf(5 * len(rows) - 8) / 7
                second = (precise(eta) - b - W[0] * first) / W[1]
                data = {parameter_symbol(c).name: precise(row[c.symbol]) for c in model.spec.columns}
                rows.append({"y": precise(row[model.spec.y]), "x": mp.matrix([first, second]), **data})
        if len(rows) > 2 and (count := count + 1) <= _MOST_EXAMPLES:
            yield {
                **data_set(model.spec.parameters, point, rows),
                **{"W": W, "b": b, "n": 2, "j": count - 1},
                "X": mp.matrix([list(row["x"]) for row in rows]),
                "Delta": mp.matrix([3, -5, 2]) / 17,  # a step in b and W
            }


def with_outputs(spec: ModelSpec, example: Scope) -> Scope:
    """Return a data set in which each of several outputs has weights and an intercept, and no one value.

    The weights of the later outputs are small, so that the rows stay where the formula has a value.
    """
    if not spec.outputs:
        return example
    example = dict(example)
    lines = {spec.predicts: (example.pop("W"), example.pop("b"))}
    for place, output in enumerate(spec.outputs[1:], 1):
        value = sp.Float(example.pop(parameter_symbol(output).name), mp.dps)
        lines[output] = mp.matrix([place + 2, -1]) / 1999, precise(LINKS[output.link](value))
    for output, (W, b) in lines.items():
        example |= {own_role("W", output): W, own_role("b", output): b}
    return example


def with_intercept_absorbed(example: Scope) -> Scope:
    """Return a data set whose first feature is 1 and whose first weight is the intercept."""
    rows = [{**row, "x": mp.matrix([1, *row["x"]])} for row in example["rows"]]
    return {
        **{name: value for name, value in example.items() if name != "b"},
        "W": mp.matrix([example["b"], *example["W"]]),
        "X": mp.matrix([list(row["x"]) for row in rows]),
        "n": example["n"] + 1,
        "rows": rows,
    }


def _feature_values(derivation: TransformDerivation, trial: Trial, break_points: list[sp.Expr]) -> list[Any]:
    """Return a few values of x, from between each two break points, at which the formula is well behaved."""
    spec = derivation.spec
    assert spec.formula is not None
    values = {p.name: precise(trial[p.symbol]) for p in spec.parameters}
    groups = []
    for low, high in pairwise(break_points):
        wide = points_within(low, high)[1:4]
        narrow = [
            end + side * _R(1, 137)
            for end, side in ((low, 1), (high, -1))
            if high - low > 1 and end.is_finite
        ]
        groups.append(
            [(x, evaluate(spec.formula.tree, {"x": x, **values})) for x in map(precise, wide + narrow)]
        )
    floor = max((y for group in groups for _, y in group if mp.isfinite(y)), default=0) / _DENSITY_RANGE

    def is_usable(x: Any, y: Any) -> bool:
        if spec.form == "density":
            return mp.isfinite(y) and y > floor
        return abs(y) < _LARGEST_VALUE and number_at(derivation.slope, {**trial, spec.x: sp.S(x)}).is_positive

    usable = [[x for x, y in group if is_usable(x, y)] for group in groups]
    in_turn = [x for turn in zip_longest(*usable) for x in turn if x is not None]
    if len(in_turn) == 1:  # a narrow peak
        in_turn += [in_turn[0] * (1 + side * _BESIDE_A_PEAK) for side in (-1, 1)]
    return in_turn[: min(_MOST_ROWS, max(3, len(groups)))]


def transform_examples(derivation: TransformDerivation) -> Iterator[Scope]:
    """Yield samples of the feature, for up to two sets of values of the parameters."""
    spec = derivation.spec
    if spec.formula is None:
        rows = [{"x": mp.mpf(value)} for value in (3, -1, 3, 8, 3, 0)]
        yield from ({"rows": rows, "m": mp.mpf(len(rows)), "t": row["x"]} for row in rows[:2])
        return
    count = 0
    for trial in trial_values(spec.parameters):
        low, high = (end.xreplace(trial) for end in (spec.support.low, spec.support.high))
        inside = {number_at(point, trial) for point in derivation.split_points}
        inside = {p for p in inside if p.is_finite and low + _SAME_POINT < p < high - _SAME_POINT}
        break_points = [low, *sorted(inside), high]
        rows = [{"x": x} for x in _feature_values(derivation, trial, break_points)]
        if len(rows) > 1 and (count := count + 1) <= _MOST_EXAMPLES:
            yield {**data_set(spec.parameters, trial, rows), "break_points": list(map(precise, break_points))}
