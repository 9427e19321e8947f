"""Small inputs for the functions of a module: single rows in every case and far out, and batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from derive.runtime.arrays import Values
from derive.spec.types import ModelSpec, TransformSpec
from derive.symbolic.probes import Point, trial_points, trial_values
from derive.verify.closed_forms import named_floats
from derive.verify.model import etas_in_domain
from derive.verify.own_work.cases import Row, case_of, rows_in_other_cases

# Not round, so that they miss the kinks that round settings make.
_SCORES = (0.37, -0.37, 1.3, -1.3, 0.03, -0.03, 3.1, -3.1, 7.3, -7.3)
_EXTREME_SCORES = (41.0, -41.0, 803.0, -803.0)  # where 1 - p rounds to 0, and where exp overflows
_NORMAL_SCORES = (0.37, -0.37, 1.3, -1.3, 3.1, -3.1)
_EXTREME_NORMAL_SCORES = (7.3, -7.3)  # where Φ is within rounding of 0 or 1
_BATCHES = (4, 7)  # two counts of rows, so that a factor of m is told from a constant
_CLASSES = 3
_INTERCEPT = 0.25
_CUTS = (-0.6, 0.9)


@dataclass(frozen=True)
class Problem:
    """Arguments by name, from which each function takes those that it has."""

    arrays: Mapping[str, Any]
    keywords: Mapping[str, float] = field(default_factory=dict)
    rows: int = 1
    is_extreme: bool = False
    row: Row | None = None  # the one row of a model with no labels, by which its case is known


def _outputs(spec: ModelSpec) -> int:
    """Return the number of scores of a row, or 0 if it has a single one."""
    return _CLASSES if spec.support.kind == "classes" else len(spec.outputs)


def _targets(spec: ModelSpec) -> list[float]:
    points = enumerate(trial_points(spec))
    return [k % _CLASSES if spec.has_labels else float(point[spec.y]) for k, point in points]


def _keywords(spec: ModelSpec, point: Point, held: Mapping[str, float]) -> dict[str, float]:
    return {each.keyword: held.get(each.keyword, float(point[each.symbol])) for each in spec.unpredicted}


def _linear_problem(spec: ModelSpec, y: Values, eta: Values, X: Values, W: Values) -> dict[str, Any]:
    """Return the arguments of a model whose scores `eta` are X @ W."""
    if spec.ordered:
        return {"X": X, "y": y, "W": W, "cuts": np.array(_CUTS)}
    b = np.zeros(_outputs(spec)) if _outputs(spec) else 0.0
    return {"X": X, "y": y, "W": W, "b": b, "eta": eta}


def _row(spec: ModelSpec, y: float, keywords: Mapping[str, float], own: Row) -> Row:
    """Return a row with `own` scores, or the inputs of a curve."""
    return {"y": y, **{each.name: keywords[each.keyword] for each in spec.unpredicted}, **own}


def _keywords_of(spec: ModelSpec, row: Row) -> dict[str, float]:
    return {each.keyword: row[each.name] for each in spec.unpredicted}


def _of_scores(spec: ModelSpec, y: float, scores: Sequence[float], keywords: Mapping[str, float]) -> Problem:
    """Return the problem of one row, whose one feature is 1."""
    eta = np.array([scores] if _outputs(spec) else scores)
    arrays = _linear_problem(spec, np.array([int(y) if spec.has_labels else y]), eta, np.ones((1, 1)), eta)
    if spec.has_labels:
        return Problem(arrays, keywords)
    names = [each.name for each in spec.outputs or [spec.predicts]]
    return Problem(arrays, keywords, row=_row(spec, y, keywords, dict(zip(names, scores, strict=True))))


def _single_rows(spec: ModelSpec, y: float, keywords: Mapping[str, float]) -> Iterator[Problem]:
    centre = y if spec.e is not None and spec.predicts.link == "identity" and not spec.has_labels else 0.0
    others = np.linspace(0.2, -0.5, max(_outputs(spec) - 1, 0)).tolist()
    for scores, is_extreme in ((_SCORES, False), (_EXTREME_SCORES, True)):
        near_target = [round(centre + score, 6) for score in scores] if not is_extreme else []
        for turn, eta in enumerate(etas_in_domain(spec, [*scores, *near_target])):
            varied = [round(other + turn % 3 / 10, 2) for other in others]
            yield replace(_of_scores(spec, y, [eta, *varied], keywords), is_extreme=is_extreme)


def _in_every_case(spec: ModelSpec, held: Mapping[str, float]) -> list[Problem]:
    """Return single rows at the usual scores, and in each case of the formula that those miss."""
    points = zip(trial_points(spec), _targets(spec), strict=True)
    problems = [each for point, y in points for each in _single_rows(spec, y, _keywords(spec, point, held))]
    rows = [each.row for each in problems if each.row and not each.is_extreme]
    for row in rows_in_other_cases(spec, rows, held) if rows else ():
        scores = [row[each.name] for each in spec.outputs or [spec.predicts]]
        problems.append(_of_scores(spec, row["y"], scores, _keywords_of(spec, row)))
    return problems


def _batch(spec: ModelSpec, targets: Sequence[float], rows: int, keywords: Mapping[str, float]) -> Problem:
    draws = np.random.default_rng(rows)
    y = np.resize(np.array(targets, dtype=int if spec.has_labels else float), rows)
    X = draws.uniform(0.1, 0.6, (rows, 2)).round(2)
    shape = (2, _outputs(spec)) if _outputs(spec) else (2,)
    W = draws.uniform(0.1, 0.7, shape).round(2)  # so scores lie in (0, 1), which suits any domain
    return Problem(_linear_problem(spec, y, X @ W, X, W), keywords, rows)


def curve_problems(spec: ModelSpec, held: Mapping[str, float]) -> Iterator[Problem]:
    """Yield arguments for the objective of a curve: its columns in X, and its coefficients in W."""
    assert spec.curve is not None
    columns = [each.name for each in spec.curve.columns]
    coefficients = [each.name for each in spec.curve.estimated]
    keywords = _keywords(spec, trial_points(spec)[0], held)
    draws = np.random.default_rng(0)
    by_class = [_CLASSES - 1] if spec.support.kind == "classes" else []
    singles = []
    for turn, rows in enumerate((1, 1, 1, 1, *_BATCHES)):
        X = draws.uniform(0.2, 0.9, (rows, len(columns))).round(2)
        W = draws.uniform(0.2, 0.9, (len(coefficients), *by_class)).round(2)
        y = np.resize(np.roll(_targets(spec), -turn), rows)
        row = None
        if rows == 1 and not spec.has_labels:
            row = _row(spec, y[0], keywords, dict(zip(columns + coefficients, (*X[0], *W), strict=True)))
            singles.append(row)
        yield Problem({"X": X, "y": y, "W": W, "cuts": np.array(_CUTS)}, keywords, rows, row=row)
    for row in rows_in_other_cases(spec, singles, held) if singles else ():
        x, y, W = (np.array([row[name] for name in names]) for names in (columns, ["y"], coefficients))
        yield Problem({"X": x[None], "y": y, "W": W}, _keywords_of(spec, row), row=row)


def network_problems(spec: ModelSpec, held: Mapping[str, float]) -> Iterator[Problem]:
    """Yield arguments for the objective of a network, in which no two neighbouring layers are as wide."""
    keywords = _keywords(spec, trial_points(spec)[0], held)
    widths = [2 + k % 2 for k in range(len(spec.hidden) + 1)]
    last = (_outputs(spec),) if _outputs(spec) else ()
    shapes = [*pairwise(widths), (widths[-1], *last)]
    draws = np.random.default_rng(0)
    for rows in (1, 1, 1, *_BATCHES):
        X = draws.normal(size=(rows, widths[0])).round(2)
        W = [draws.normal(size=shape).round(2) for shape in shapes]
        b = [draws.normal(size=shape[1:]).round(2) for shape in shapes]
        yield Problem({"X": X, "y": draws.choice(_targets(spec), rows), "W": W, "b": b}, keywords, rows)
    one_for_each_case = {
        case_of(spec, each.row): each
        for each in _in_every_case(spec, held)
        if each.row and not each.is_extreme
    }
    for each in one_for_each_case.values():  # the last layer has no weights, so its intercept is the score
        layers = {"W": [*W[:-1], np.zeros(shapes[-1])], "b": [*b[:-1], each.arrays["eta"][0]]}
        yield replace(each, arrays={"X": X[:1], "y": each.arrays["y"], **layers})


def model_problems(spec: ModelSpec, held: Mapping[str, float]) -> Iterator[Problem]:
    """Yield the problems of a model, the simplest first. `held` has the keywords that must not vary."""
    singles = _in_every_case(spec, held)
    yield from singles
    for each in singles[:2] if not spec.ordered else ():  # the same scores, of which b is now a part
        b = each.arrays["b"] + _INTERCEPT * (1 + np.arange(_outputs(spec)) if _outputs(spec) else 1)
        yield replace(each, arrays={**each.arrays, "W": each.arrays["W"] - b, "b": b})
    for rows in _BATCHES:
        yield _batch(spec, _targets(spec), rows, singles[0].keywords)


def transform_problems(
    spec: TransformSpec, module: ModuleType, held: Mapping[str, float]
) -> Iterator[Problem]:
    """Yield values x of a feature with their scores z, from the centre to both tails."""
    for values in map(named_floats, trial_values(spec.parameters)):
        keywords = {each.keyword: held.get(each.keyword, values[each.name]) for each in spec.parameters}
        for scores in (*([z] for z in (*_NORMAL_SCORES, *_EXTREME_NORMAL_SCORES)), _NORMAL_SCORES):
            z = np.array(scores)
            is_extreme = scores[0] in _EXTREME_NORMAL_SCORES
            yield Problem({"x": module.inverse(z, **keywords), "z": z}, keywords, len(z), is_extreme)
