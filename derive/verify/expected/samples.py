"""A small seeded data set that follows a typed model, so that the model has one clear optimum on it."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import mpmath
import numpy as np
from scipy import special

from derive.runtime.arrays import Vector
from derive.spec.types import CurveSpec
from derive.symbolic.probes import trial_points
from derive.verify.curve import coefficient_value, column_value
from derive.verify.expected.numbers import rounded
from derive.verify.expected.typed_model import CLASSES, Row, TypedModel, to_link
from derive.verify.model import etas_in_domain, in_own_units
from derive.verify.oracle import evaluate

PLACES = 6  # distinct rows of X
REPEATS = 7  # of each; no decimal quantile of seven values falls between two of them
_FEATURES = 2
_DIGITS = 5  # of the data
_GRID = np.linspace(-4, 4, 61)  # which is stretched over the support
_LARGEST_COUNT = 60
_MILDER = 8  # a shape far from 0 may leave a likelihood with no maximum, as below -1 for extreme values
_TRIES = 300  # to find where a curve has a value


@dataclass(frozen=True)
class Sample:
    """Rows, and the values from which they were drawn. A score of `unit` is an ordinary one."""

    rows: list[Row]
    W: Vector
    b: Vector
    params: dict[str, float]
    unit: float


def _candidates(
    model: TypedModel, centre: float, unit: float, params: dict[str, float]
) -> tuple[Vector, Vector]:
    """Return the values that y may take, or for a continuous y a grid, and the width that each stands for."""
    spec = model.kernel.spec
    if spec.has_labels or spec.support.discrete:
        values = np.array(
            range(CLASSES) if spec.has_labels else spec.support.outcomes or range(_LARGEST_COUNT)
        )
        return values, np.ones(len(values))
    settings = {p.symbol: params[p.name] for p in spec.parameters}
    low, high = (float(end.subs(settings)) for end in (spec.support.low, spec.support.high))
    if np.isfinite(high - low):
        values = low + (high - low) * special.expit(2 * _GRID)
    elif np.isfinite(low):
        values = low + (abs(centre - low) or unit) * np.exp(2 * _GRID)
    elif np.isfinite(high):
        values = high - (abs(centre - high) or unit) * np.exp(-2 * _GRID)
    else:
        values = centre + unit * np.sinh(_GRID)
    return values, np.gradient(values)


def _quantiles(model: TypedModel, sample: Sample, row: Row, centre: float, levels: Vector) -> list[float]:
    """Return quantiles of the y whose density is proportional to exp(-loss), or none if it has no mass."""
    values, widths = _candidates(model, centre, sample.unit, sample.params)
    at = (Row(row.x, {**row.named, "y": y}) for y in values.tolist())
    losses = np.array([float(model.loss_at(each, sample.W, sample.b, sample.params)) for each in at])
    possible = np.isfinite(losses)
    if not possible.any():
        return []
    values = values[possible]
    masses = widths[possible] * np.exp(losses[possible].min() - losses[possible])
    below = np.cumsum(masses) / masses.sum()
    if values.dtype.kind == "i":
        return values[np.searchsorted(below, levels)].tolist()
    return rounded(np.interp(levels, below - masses / masses.sum() / 2, values), _DIGITS).tolist()


def _curve_places(
    curve: CurveSpec, named: dict[str, float], seeded: random.Random
) -> Iterator[tuple[Row, float]]:
    """Yield rows without y at which a curve has a value, each with that value. They span two decades."""
    for turn in range(_TRIES):
        spread = 10 ** (2 * (turn % PLACES) / (PLACES - 1) - 1)
        x = [
            column_value(c, seeded) * (spread if c.support.low <= 0 and c.support.high.is_infinite else 1)
            if not c.support.discrete
            else column_value(c, seeded)
            for c in curve.columns
        ]
        x = rounded(x, 3).tolist()
        columns = {**named, **{column.name: value for column, value in zip(curve.columns, x, strict=True)}}
        value = float(evaluate(curve.formula.tree, columns))
        if np.isfinite(value):
            yield Row(x, {c.name: columns[c.name] for c in curve.columns}), value


def draw_sample(model: TypedModel, seed: int, noise: float) -> Sample | None:
    """Return PLACES * REPEATS rows, or None if the formula has no value there.

    The values of y at each place are spread evenly over its quantiles. `noise`, up to 1, says how loosely.
    """
    spec = model.kernel.spec
    family = model.kernel.derivation.spec
    seeded = random.Random(seed)
    point = trial_points(family)[0]
    point |= {p.symbol: point[p.symbol] / _MILDER for p in family.estimated if p.domain == "real"}
    point, centre, unit = in_own_units(family, point, 0)
    params = {p.name: float(rounded(float(point[p.symbol]), _DIGITS)) for p in family.parameters}
    params |= {p.name: float(p.value) for p in family.parameters if p.value is not None}
    columns = {column.name: float(rounded(float(point[column.symbol]), _DIGITS)) for column in family.columns}

    def uniform(*shape: int) -> Vector:
        return np.reshape([seeded.uniform(-1, 1) for _ in range(np.prod(shape))], shape)

    if spec.curve:
        drawn = {p.name: float(rounded(coefficient_value(p, seeded), 3)) for p in spec.curve.coefficients}
        params |= drawn | {p.name: float(p.value) for p in spec.curve.coefficients if p.value is not None}
        W = np.array([params[p.name] for p in spec.curve.estimated])
        b = np.zeros(0)
        if model.kernel.softmax:
            W = W[:, np.newaxis] * (
                1 - uniform(len(W), CLASSES - 1) ** 2 / 2
            )  # which keeps each in its domain
        places = list(islice(_curve_places(spec.curve, params, seeded), PLACES))
    else:
        may_leave_domain = (
            family.predicts.link in ("identity", "inverse") and family.predicts.domain != "real"
        )
        W = unit * np.sign(uniform(_FEATURES, model.width)) * (0.1 if may_leave_domain else 0.6)
        W *= 1 + uniform(*W.shape) / 2
        b = np.full(model.width, centre + unit * etas_in_domain(family, [0.75])[0])
        b[1 : len(spec.outputs)] = [to_link(p, params[p.name]) for p in spec.outputs[1:]]
        middle = centre if family.predicts.link == "identity" else float(point[family.y])
        places = [(Row(x, {}), middle) for x in uniform(PLACES, _FEATURES).round(2).tolist()]
    if spec.ordered:
        b = np.mean([middle for _, middle in places]) + np.linspace(-0.6, 0.6, CLASSES - 1)
    sample = Sample([], rounded(W, 3), rounded(b, _DIGITS), params, unit)
    rows = []
    for place, middle in places:
        row = Row(place.x, {**columns, **place.named})
        levels = (np.arange(REPEATS) + (1 + noise * uniform(REPEATS)) / 2) / REPEATS
        with mpmath.workdps(30):
            rows += [
                Row(row.x, {**row.named, "y": y}) for y in _quantiles(model, sample, row, middle, levels)
            ]
    return replace(sample, rows=rows) if len(rows) == PLACES * REPEATS else None
