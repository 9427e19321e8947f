"""Whether a hazard, a CDF or a response states a law. The mass may be under 1, so the CDF is checked."""

import sympy as sp

from derive.errors import SpecError
from derive.spec.types import ModelSpec, Statement
from derive.symbolic.breakpoints import find_breakpoints
from derive.symbolic.calculus import derivative
from derive.symbolic.probes import DIGITS, Trial, number_at, points_within, trial_values
from derive.verify.findings import Finding

_TOLERANCE = 1e-6  # on a probability: a constant typed to seven digits passes
_STEPS = [sp.Float(2, DIGITS) ** (sp.S(k) / 2) for k in range(-8, 25)]  # from 1/16 to 4096
_BESIDE = sp.Float("1e-40", DIGITS)  # the distance at which the two sides of a breakpoint are compared
_AT_START = sp.Float("1e-1000", DIGITS)  # so near to 0 that even y^0.01 has vanished
_NEGATIVE = {"hazard": "is negative", "cdf": "falls", "response": "falls"}


def _places(spec: ModelSpec) -> list[sp.Expr]:
    """Return rising values of y across the support."""
    low, high = spec.support.low, spec.support.high
    if low.is_finite and high.is_finite:
        spread = [low + (high - low) * k / len(_STEPS) for k in range(1, len(_STEPS))]
    else:
        origin = next((end for end in (low, high) if end.is_finite), sp.S.Zero)
        spread = [origin + side * step for side in (-1, 1) for step in _STEPS]
    return sorted(y for y in (*points_within(low, high), *spread) if low < y < high)


def _fall(spec: ModelSpec, statement: Statement, trial: Trial) -> str | None:
    """Say where a hazard is negative, or a CDF or a map falls, among the places where it is defined."""
    assert statement.derived is not None
    rate = statement.typed.expr if statement.key == "hazard" else statement.derived.expr
    for y in _places(spec):
        point = {**trial, spec.y: y}
        if float(number_at(rate, point)) < 0 and number_at(statement.typed.expr, point) is not sp.nan:
            return f"{_NEGATIVE[statement.key]} at y = {float(y):.4g}"
    return None


def _flaw(spec: ModelSpec, statement: Statement, trial: Trial) -> str | None:
    """Say where the statement fails at these values of the parameters, if it does."""
    fall = _fall(spec, statement, trial)
    if fall or spec.cdf is None:
        return fall
    cdf = spec.cdf.expr
    slope = derivative(cdf, spec.y)

    def at(expr: sp.Expr, y: sp.Expr) -> float:
        return float(number_at(expr, {**trial, spec.y: y}))  # NaN, past an overflow, fails no comparison

    for y in _places(spec):
        if abs(at(cdf, y) - 0.5) > 0.5 + _TOLERANCE:
            return f"gives a probability of {at(cdf, y):.7g} at y = {float(y):.4g}"
        if statement.key == "response" and abs(at(slope - spec.formula.expr, y)) > _TOLERANCE * at(slope, y):
            return f"follows a `cdf` whose slope is not the density, at y = {float(y):.4g}"
    for y in (number_at(point, trial) for point in find_breakpoints(cdf, spec.y) or ()):
        is_inside = y.is_finite and spec.support.low < y < spec.support.high
        if is_inside and abs(at(cdf, y + _BESIDE) - at(cdf, y - _BESIDE)) > _TOLERANCE:
            return f"jumps at y = {float(y):.4g}"
    if statement.key == "cdf":
        low, high = spec.support.low, spec.support.high
        start = -1 / _BESIDE if low.is_infinite else _AT_START if low == 0 else low + _BESIDE
        if at(cdf, start) > _TOLERANCE:
            return f"is {at(cdf, start):.7g}, not 0, where the `support` starts"
        if high.is_finite and at(cdf, high - _BESIDE) < 1 - _TOLERANCE:
            return f"is {at(cdf, high - _BESIDE):.7g}, not 1, where the `support` ends"
    return None


def check_statement(spec: ModelSpec) -> Finding:
    """Raise SpecError for what states no law. The finding fails if it states one for only some values."""
    statement = spec.statement
    assert statement is not None
    trials = trial_values((spec.predicts, *spec.parameters), "default", spec.columns)
    flaws = [
        f"{flaw}, with {', '.join(f'{name} = {float(value):.4g}' for name, value in trial.items())}"
        for trial in trials
        if (flaw := _flaw(spec, statement, trial))
    ]
    if len(flaws) == len(trials):
        raise SpecError(flaws[0], statement.key, hint="check the formula, `support` and the domains")
    if flaws:
        return Finding("mass", False, f"a law for only some parameter values: `{statement.key}` {flaws[0]}")
    rising = "the map rises" if spec.cdf is None else "the CDF rises within [0, 1]"
    return Finding("mass", True, f"{rising}, at {len(trials)} sets of parameter values")
