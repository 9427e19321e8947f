"""High-precision values and derivatives of a model's typed formula, by central differences."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import mpmath
import sympy as sp
from mpmath import mpf
from mpmath.libmp import NoConvergence

from derive.spec.types import ModelSpec
from derive.symbolic.model import ERROR, ModelDerivation
from derive.verify.precise import evaluate

# Each link's inverse, with 1 minus it.
_INVERSE_LINKS: dict[str, Callable[[mpf], tuple[mpf, mpf]]] = {
    "identity": lambda t: (t, 1 - t),
    "log": lambda t: (mpmath.exp(t), -mpmath.expm1(t)),
    "logit": lambda t: (mpmath.sigmoid(t), mpmath.sigmoid(-t)),
    "probit": lambda t: (mpmath.ncdf(t), mpmath.ncdf(-t)),
    "cloglog": lambda t: (-mpmath.expm1(-mpmath.exp(t)), mpmath.exp(-mpmath.exp(t))),
}
_STEP = mpf(2) ** -70


def named_values(spec: ModelSpec, y: Any, eta: Any, others: Sequence[Any]) -> dict[str, mpf]:
    """Return the formula's names, from a kernel's arguments: estimated parameters are on the link scale."""
    values = {"y": mpf(y)}
    for parameter, given in zip((spec.predicts, *spec.parameters), (eta, *others), strict=True):
        inverse = _INVERSE_LINKS[parameter.link if parameter.value is None else "identity"]
        values[parameter.name], values[f"1 - {parameter.name}"] = inverse(mpf(given))
    return values if spec.e is None else {**values, "e": values["y"] - values[spec.predicts.name]}


def _tail(derivation: ModelDerivation, kind: str, values: dict[str, mpf]) -> mpf:
    """Return the probability of a censored row, from the typed CDF or else the derived one."""
    spec = derivation.spec
    if spec.cdf is not None:
        below = evaluate(spec.cdf.tree, values)
        return below if kind == "left" else 1 - below
    if any(abs(mpmath.mag(value)) > 30 for value in values.values() if value):
        return mpmath.nan  # SymPy's evalf has no guard against towers of exponentials or endless series
    tail = derivation.cdf if kind == "left" else derivation.survival
    assert tail is not None
    tail = tail.xreplace({ERROR: spec.y - spec.predicts.symbol})
    digits = mpmath.mp.dps
    try:
        value = tail.xreplace({s: sp.Float(values[s.name], digits) for s in tail.free_symbols}).evalf(digits)
    except (OverflowError, NoConvergence):
        return mpmath.nan
    return mpf(value) if value.is_Number else mpmath.nan


def row_loss(derivation: ModelDerivation, kind: str, values: dict[str, mpf]) -> mpf:
    """Return the loss of an "exact", "left" or "right" censored row, or NaN where it is not finite."""
    value = (
        evaluate(derivation.spec.formula.tree, values) if kind == "exact" else _tail(derivation, kind, values)
    )
    if not derivation.likelihood:
        return value
    return -mpmath.log(value) if value > 0 else mpmath.nan


def differences(function: Callable[[list[mpf]], mpf], point: Sequence[float]) -> list[mpf]:
    """Return the value, the gradient and the Hessian's upper triangle, in a kernel's order."""

    @cache
    def at(direction: int, *moved: int) -> mpf:
        return function([mpf(x) + direction * _STEP * (i in moved) for i, x in enumerate(point)])

    def bend(*moved: int) -> mpf:
        return (at(1, *moved) - 2 * at(0) + at(-1, *moved)) / _STEP**2

    indices = range(len(point))
    first = [(at(1, i) - at(-1, i)) / (2 * _STEP) for i in indices]
    pairs = combinations_with_replacement(indices, 2)
    return [at(0), *first, *(bend(i) if i == j else (bend(i, j) - bend(i) - bend(j)) / 2 for i, j in pairs)]
