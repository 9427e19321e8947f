"""A curve's emitted value and derivatives against mpmath on the typed formula: near, far, and at 0."""

import math
import random
from collections.abc import Iterator, Mapping
from itertools import islice
from types import ModuleType

import mpmath
import numpy as np
import sympy as sp

from derive.spec.types import Column, CurveSpec, ParameterSpec
from derive.verify.findings import Finding
from derive.verify.oracle import differences, evaluate
from derive.verify.tally import Tally, derivative_labels, is_close, place_of

Values = dict[str, float]  # of each column and coefficient

_DIGITS = 120  # a second difference loses 45 of them
_TRIES = 300  # to find a point at which the curve has a value
# Of one coefficient: 1 + exp(z) rounds at the first, and overflows at the last.
_FAR_FACTORS = (40.0, -40.0, 800.0, -800.0)
_LARGEST = 1e100  # a larger value leaves a kernel's intermediate products no room
_NEAR_ZERO = (mpmath.ldexp(1, -100_000), mpmath.ldexp(1, -200_000))  # where a dose stands for its limit, 0


def column_value(column: Column, seeded: random.Random) -> float:
    """Return a value within a column's support, positive if it may be."""
    low, high = float(column.support.low), float(column.support.high)
    if column.support.discrete:
        return float(seeded.choice(column.support.outcomes or range(7, 12)))
    if math.isfinite(low) and math.isfinite(high):
        return low + (high - low) * seeded.uniform(0.1, 0.9)
    step = seeded.uniform(0.2, 2.0)
    return high - step if math.isfinite(high) else max(low, 0.0) + step


def coefficient_value(parameter: ParameterSpec, seeded: random.Random) -> float:
    """Return a setting's default, or a moderate value within a coefficient's domain."""
    if parameter.value is not None:
        return float(parameter.value)
    if parameter.domain == "unit":
        return seeded.uniform(0.1, 0.9)
    return 10 ** seeded.uniform(-0.7, 0.4) * (
        -1 if parameter.domain == "real" and seeded.random() < 0.2 else 1
    )


def _moderate_points(curve: CurveSpec) -> Iterator[Values]:
    seeded = random.Random(0)
    for _ in range(_TRIES):
        point = {column.name: column_value(column, seeded) for column in curve.columns}
        point |= {parameter.name: coefficient_value(parameter, seeded) for parameter in curve.coefficients}
        if mpmath.isfinite(evaluate(curve.formula.tree, point)):
            yield point


def _probes(curve: CurveSpec, quick: bool) -> Iterator[Values]:
    points = list(islice(_moderate_points(curve), 1 if quick else 3))
    yield from points
    exponents = sp.Tuple(
        *(power.exp for power in curve.formula.expr.atoms(sp.Pow) if not power.base.is_number)
    )
    for point in points[:2]:
        for column in curve.columns:
            if column.support.low < 0 < column.support.high or (column.support.low == 0 and column.closed):
                yield {**point, column.name: 0.0}
    for point in [] if quick else points[:1]:
        for parameter in (p for p in curve.estimated if p.domain != "unit" and not exponents.has(p.symbol)):
            factors = [factor for factor in _FAR_FACTORS if factor > 0 or parameter.domain == "real"]
            yield from ({**point, parameter.name: point[parameter.name] * factor} for factor in factors)


def _true_values(curve: CurveSpec, point: Mapping[str, object], quick: bool) -> list[mpmath.mpf]:
    """Return the value, the gradient and, unless `quick`, the second derivatives."""
    names = [parameter.name for parameter in curve.estimated]

    def along(moving: list[str]) -> list[mpmath.mpf]:
        def value(at: list[mpmath.mpf]) -> mpmath.mpf:
            return evaluate(curve.formula.tree, {**point, **dict(zip(moving, at, strict=True))})

        return differences(value, [float(point[name]) for name in moving])  # type: ignore[arg-type]

    with mpmath.workdps(_DIGITS):
        return [*along([]), *(along([name])[1] for name in names)] if quick else along(names)


def _truths(curve: CurveSpec, point: Values, emitted: float, quick: bool) -> list[mpmath.mpf]:
    """Where the code has a value at a column of 0, its derivatives must be those of the limit there."""
    zeros = [column.name for column in curve.columns if point[column.name] == 0]
    if not zeros or not math.isfinite(emitted):
        return _true_values(curve, point, quick)
    near, nearer = (_true_values(curve, {**point, zeros[0]: tiny}, quick) for tiny in _NEAR_ZERO)
    if not is_close(emitted, near[0]) or curve.formula.expr.has(sp.Piecewise, sp.sign):
        return _true_values(curve, point, quick)
    return [one if is_close(one, other) else mpmath.nan for one, other in zip(near, nearer, strict=True)]


def _emitted(curve: CurveSpec, module: ModuleType, point: Values) -> list[tuple[list[str], list[float]]]:
    """Return the labels and values of the kernel, then of the textbook functions, in the truths' order."""
    names = [parameter.name for parameter in curve.estimated]
    with np.errstate(all="ignore"):
        values = module.MODEL.curve.kernel(2, *map(np.float64, point.values()))
    X = [[point[column.name] for column in curve.columns]]
    W = [point[name] for name in names]
    value = next(
        getattr(module, name) for name in ("latent_mean", "score", "prediction") if hasattr(module, name)
    )
    textbook = [value(X, W)[0], *module.jacobian(X, W)[0]]
    return [
        (derivative_labels(names), list(map(float, values))),
        (["prediction", *(f"jacobian in {name}" for name in names)], textbook),
    ]


def check_curve(curve: CurveSpec, module: ModuleType, quick: bool = False) -> Finding:
    """Compare the curve and its derivatives, wherever the truth is real and fits a double."""
    tally = Tally("accuracy of the curve")
    for point in _probes(curve, quick):
        emitted = _emitted(curve, module, point)
        truths = _truths(curve, point, emitted[0][1][0], quick)
        scale = max([1, *(abs(truth) for truth in truths if not mpmath.isnan(truth))])
        if scale < _LARGEST and not mpmath.isnan(truths[0]):
            for labels, values in emitted:
                for label, value, truth in zip(labels, values, truths, strict=False):
                    tally.compare(label, place_of(point), value, truth, scale)
    return tally.finding("curve", "data")
