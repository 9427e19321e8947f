"""A curve's emitted value and derivatives against mpmath on the typed formula: near, far, and at 0."""

import math
import random
from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement, islice
from types import ModuleType

import mpmath
import numpy as np
import sympy as sp

from derive.spec.types import Column, Curve, Parameter
from derive.verify.findings import Finding
from derive.verify.oracle import differences, evaluate

Values = dict[str, float]  # of each column and coefficient

_RELATIVE, _ABSOLUTE = 1e-8, 1e-12  # half of a double's digits, and a floor for values that cross 0
_DIGITS = 120  # a second difference loses 45 of them
_TRIES = 300  # to find a point at which the curve has a value
_FAR_FACTORS = (
    40.0,
    -40.0,
    800.0,
    -800.0,
)  # of one coefficient: 1 + exp(z) rounds at one, and overflows at the other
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


def coefficient_value(parameter: Parameter, seeded: random.Random) -> float:
    """Return a setting's default, or a moderate value within a coefficient's domain."""
    if parameter.value is not None:
        return float(parameter.value)
    if parameter.domain == "unit":
        return seeded.uniform(0.1, 0.9)
    return 10 ** seeded.uniform(-0.7, 0.4) * (
        -1 if parameter.domain == "real" and seeded.random() < 0.2 else 1
    )


def _moderate_points(curve: Curve) -> Iterator[Values]:
    seeded = random.Random(0)
    for _ in range(_TRIES):
        point = {column.name: column_value(column, seeded) for column in curve.columns}
        point |= {parameter.name: coefficient_value(parameter, seeded) for parameter in curve.coefficients}
        if mpmath.isfinite(evaluate(curve.formula.tree, point)):
            yield point


def _probes(curve: Curve, quick: bool) -> Iterator[Values]:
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


def _true_values(curve: Curve, point: Mapping[str, object], quick: bool) -> list[mpmath.mpf]:
    """Return the value, the gradient and, unless `quick`, the second derivatives."""
    names = [parameter.name for parameter in curve.estimated]

    def along(moving: list[str]) -> list[mpmath.mpf]:
        def value(at: list[mpmath.mpf]) -> mpmath.mpf:
            return evaluate(curve.formula.tree, {**point, **dict(zip(moving, at, strict=True))})

        return differences(value, [float(point[name]) for name in moving])  # type: ignore[arg-type]

    with mpmath.workdps(_DIGITS):
        return [*along([]), *(along([name])[1] for name in names)] if quick else along(names)


def _is_close(value: float, truth: mpmath.mpf, scale: mpmath.mpf) -> bool:
    return bool(abs(value - truth) <= _RELATIVE * abs(truth) + _ABSOLUTE * scale)


def _truths(curve: Curve, point: Values, emitted: float, quick: bool) -> list[mpmath.mpf]:
    """Where the code has a value at a column of 0, its derivatives must be those of the limit there."""
    zeros = [column.name for column in curve.columns if point[column.name] == 0]
    if not zeros or not math.isfinite(emitted):
        return _true_values(curve, point, quick)
    near, nearer = (_true_values(curve, {**point, zeros[0]: tiny}, quick) for tiny in _NEAR_ZERO)
    if not _is_close(emitted, near[0], 1) or curve.formula.expr.has(sp.Piecewise, sp.sign):
        return _true_values(curve, point, quick)
    return [one if _is_close(one, other, 1) else mpmath.nan for one, other in zip(near, nearer, strict=True)]


def _emitted(curve: Curve, module: ModuleType, point: Values) -> list[tuple[str, int, float]]:
    """Return each value that the module computes, with its label and its place among the true ones."""
    names = [parameter.name for parameter in curve.estimated]
    labels = ["value", *(f"d/d {name}" for name in names)]
    labels += [f"d2/d {u} d {v}" for u, v in combinations_with_replacement(names, 2)]
    with np.errstate(all="ignore"):
        values = module.MODEL.curve.kernel(2, *map(np.float64, point.values()))
    X, W = [[point[column.name] for column in curve.columns]], [point[name] for name in names]
    slopes = enumerate(zip(names, module.jacobian(X, W)[0], strict=True), 1)
    return [
        *(
            (label, place, float(value))
            for place, (label, value) in enumerate(zip(labels, values, strict=True))
        ),
        ("prediction", 0, float(module.prediction(X, W)[0])),
        *((f"jacobian in {name}", place, float(value)) for place, (name, value) in slopes),
    ]


def check_curve(curve: Curve, module: ModuleType, quick: bool = False) -> Finding:
    """Compare the curve and its derivatives, wherever the truth is real and fits a double."""
    compared, wrong = 0, []
    for point in _probes(curve, quick):
        emitted = _emitted(curve, module, point)
        truths = _truths(curve, point, emitted[0][2], quick)
        if not all(abs(truth) < _LARGEST for truth in truths if not mpmath.isnan(truth)) or mpmath.isnan(
            truths[0]
        ):
            continue
        scale = max(1, *(abs(truth) for truth in truths if not mpmath.isnan(truth)))
        where = ", ".join(f"{name} = {value:.6g}" for name, value in point.items())
        for label, place, value in emitted:
            if place < len(truths) and not mpmath.isnan(truths[place]):
                compared += 1
                if not _is_close(value, truths[place], scale):
                    wrong.append(f"{label} is {value!r} at {where}, and should be {float(truths[place])!r}")
    detail = f"{compared} values are within {_RELATIVE:g} of mpmath"
    if wrong:
        detail = f"{len(wrong)} of {compared} values are off; {wrong[0]}"
    elif not compared:
        detail = "the curve has no finite real value at any point tried; check `data` and the domains"
    return Finding("accuracy of the curve", compared > 0 and not wrong, detail)
