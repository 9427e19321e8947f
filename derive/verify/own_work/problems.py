"""Small inputs for the functions of a module: single rows in every case and far out, and batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from derive.runtime.arrays import Values
from derive.spec.types import ModelSpec, TransformSpec
from derive.symbolic.probes import Point, trial_points, trial_values
from derive.verify.closed_forms import named_floats
from derive.verify.model import etas_in_domain

# Not round, so that they miss the kinks that round settings make.
_SCORES = (0.37, -0.37, 1.3, -1.3, 0.03, -0.03, 3.1, -3.1, 7.3, -7.3)
_EXTREME_SCORES = (41.0, -41.0, 803.0, -803.0)  # where 1 - p rounds to 0, and where exp overflows
_NORMAL_SCORES = (0.37, -0.37, 1.3, -1.3, 3.1, -3.1)
_EXTREME_NORMAL_SCORES = (7.3, -7.3)  # where Φ is within rounding of 0 or 1
_BATCHES = (4, 7)  # two counts of rows, so that a factor of m is told from a constant
_CLASSES = 3
_CUTS = (-0.6, 0.9)


@dataclass(frozen=True)
class Problem:
    """Arguments by name, from which each function takes those that it has."""

    arrays: Mapping[str, Any]
    keywords: Mapping[str, float] = field(default_factory=dict)
    rows: int = 1
    is_extreme: bool = False


def _outputs(spec: ModelSpec) -> int:
    """Return the number of scores of a row, or 0 if it has a single one."""
    return _CLASSES if spec.support.kind == "classes" else len(spec.outputs)


def _keywords(spec: ModelSpec, point: Point, held: Mapping[str, float]) -> dict[str, float]:
    return {each.keyword: held.get(each.keyword, float(point[each.symbol])) for each in spec.unpredicted}


def _linear_problem(spec: ModelSpec, y: Values, eta: Values, X: Values, W: Values) -> dict[str, Any]:
    """Return the arguments of a model whose scores `eta` are X @ W."""
    if spec.ordered:
        return {"X": X, "y": y, "W": W, "cuts": np.array(_CUTS)}
    b = np.zeros(_outputs(spec)) if _outputs(spec) else 0.0
    return {"X": X, "y": y, "W": W, "b": b, "eta": eta}


def _single_rows(spec: ModelSpec, y: float, keywords: Mapping[str, float]) -> Iterator[Problem]:
    centre = y if spec.e is not None and spec.predicts.link == "identity" and not spec.has_labels else 0.0
    for scores, is_extreme in ((_SCORES, False), (_EXTREME_SCORES, True)):
        near_target = [round(centre + score, 6) for score in scores] if not is_extreme else []
        for eta in etas_in_domain(spec, [*scores, *near_target]):
            row = np.array([eta, *np.linspace(0.2, -0.5, _outputs(spec) - 1)] if _outputs(spec) else eta)
            targets = np.array([int(y) if spec.has_labels else y])
            arrays = _linear_problem(spec, targets, row[None], np.ones((1, 1)), row[None])
            yield Problem(arrays, keywords, 1, is_extreme)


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
    points = trial_points(spec)
    draws = np.random.default_rng(0)
    for rows in (1, 1, 1, *_BATCHES):
        X = draws.uniform(0.2, 0.9, (rows, len(spec.curve.columns))).round(2)
        W = draws.uniform(0.2, 0.9, len(spec.curve.estimated)).round(2)
        y = np.resize([float(point[spec.y]) for point in points], rows)
        y = np.arange(rows) % _CLASSES if spec.ordered else y
        arrays = {"X": X, "y": y, "W": W, "cuts": np.array(_CUTS)}
        yield Problem(arrays, _keywords(spec, points[0], held), rows)


def network_problems(spec: ModelSpec, held: Mapping[str, float]) -> Iterator[Problem]:
    """Yield arguments for the objective of a network, in which no two neighbouring layers are as wide."""
    points = trial_points(spec)
    targets = [k % _CLASSES if spec.has_labels else float(point[spec.y]) for k, point in enumerate(points)]
    widths = [2 + k % 2 for k in range(len(spec.hidden) + 1)]
    last = (_outputs(spec),) if _outputs(spec) else ()
    shapes = [*pairwise(widths), (widths[-1], *last)]
    draws = np.random.default_rng(0)
    for rows in (1, 1, 1, *_BATCHES):
        X = draws.normal(size=(rows, widths[0])).round(2)
        W = [draws.normal(size=shape).round(2) for shape in shapes]
        b = [draws.normal(size=shape[1:]).round(2) for shape in shapes]
        arrays = {"X": X, "y": draws.choice(targets, rows), "W": W, "b": b}
        yield Problem(arrays, _keywords(spec, points[0], held), rows)


def model_problems(spec: ModelSpec, held: Mapping[str, float]) -> Iterator[Problem]:
    """Yield the problems of a model, the simplest first. `held` has the keywords that must not vary."""
    points = trial_points(spec)
    targets = [float(k % _CLASSES if spec.has_labels else point[spec.y]) for k, point in enumerate(points)]
    for point, y in zip(points, targets, strict=True):
        yield from _single_rows(spec, y, _keywords(spec, point, held))
    for rows in _BATCHES:
        yield _batch(spec, targets, rows, _keywords(spec, points[0], held))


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
