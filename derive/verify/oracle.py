"""The truth that checks compare with: a typed formula in mpmath, and its derivatives by central differences.

The rewrite rules play no part, and SymPy only evaluates a CDF that was derived and not typed.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import mpmath
import sympy as sp
from mpmath import mpf
from mpmath.libmp import NoConvergence

from derive.spec.functions import FUNCTIONS
from derive.spec.syntax import Node
from derive.spec.types import ModelSpec
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import number_at
from derive.verify.normalizer import precise_mass

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "negative": operator.neg,
    "not": operator.not_,
    "and": lambda *conditions: all(conditions),
    "or": lambda *conditions: any(conditions),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_LARGEST_BITS = 4_000  # past this, exp or sin of a number would take mpmath too long
_TAME = ("log", "log2", "log10", "log1p", "sqrt", "abs", "sign", "min", "max", "atan", "asinh")
_OF_NONNEGATIVES = ("gammainc", "gammaincc")  # of a negative number, mpmath may never return

# Each link's inverse, with 1 minus it.
INVERSE_LINKS: dict[str, Callable[[mpf], tuple[mpf, mpf]]] = {
    "identity": lambda t: (t, 1 - t),
    "log": lambda t: (mpmath.exp(t), -mpmath.expm1(t)),
    "logit": lambda t: (mpmath.sigmoid(t), mpmath.sigmoid(-t)),
    "probit": lambda t: (mpmath.ncdf(t), mpmath.ncdf(-t)),
    "cloglog": lambda t: (-mpmath.expm1(-mpmath.exp(t)), mpmath.exp(-mpmath.exp(t))),
    "inverse": lambda t: (1 / t, 1 - 1 / t),
}
_STEP = mpf(2) ** -70  # exact in binary, and its square is far below any tolerance
# Of a parameter. SymPy's evalf has no guard against endless series.
_LARGEST_BITS_FOR_SYMPY = 30


def evaluate(tree: Node, values: Mapping[str, Any]) -> mpf:
    """Return the value at mpmath's current precision, or NaN where it is not real or is out of reach.

    A key such as "1 - p" gives that difference directly: no precision resolves it at p = Phi(800).
    """
    try:
        return _value(tree, values)
    except (ArithmeticError, ValueError):
        return mpmath.nan


def _costly_arguments(node: Node, arguments: list[mpf]) -> list[mpf]:
    """Return the arguments on whose size the time of an operation depends."""
    if node.kind == "^":
        return arguments[1:]
    return arguments if node.kind == "call" and node.text not in _TAME else []


def _is_zero_times_log(product: Node, values: Mapping[str, Any]) -> bool:
    """Whether a product is one such as y log(y) at y = 0, whose limit is 0."""
    logs, others = sp.sift(product.args, lambda n: n.kind == "call" and n.text == "log", binary=True)
    if len(logs) != 1 or "y" not in values or _value(others[0], values) != 0:
        return False
    inward = {**values, "y": values["y"] + (_STEP if values["y"] == 0 else -_STEP)}
    return _value(logs[0].args[0], values) == 0 and _value(logs[0].args[0], inward) > 0


def _value(node: Node, values: Mapping[str, Any]) -> mpf:
    if node.kind == "number":
        return mpf(node.value.numerator) / node.value.denominator
    if node.kind == "name":
        return mpf(values[node.text])
    if node.kind == "pi":
        return +mpmath.pi
    if node.kind == "if":
        return _value(node.args[1 if _value(node.args[0], values) else 2], values)
    if node.kind == "-" and node.args[0].value == 1 and f"1 - {node.args[1].text}" in values:
        return values[f"1 - {node.args[1].text}"]
    if node.kind == "*" and _is_zero_times_log(node, values):
        return mpf(0)
    arguments = [_value(argument, values) for argument in node.args]
    if node.kind == "mass":
        return precise_mass(node, arguments, evaluate, differences)
    if any(mpmath.mag(argument) > _LARGEST_BITS for argument in _costly_arguments(node, arguments)):
        raise OverflowError
    if node.kind == "call" and node.text in _OF_NONNEGATIVES and min(arguments) < 0:
        raise ValueError("outside the domain")
    if node.kind == "call":
        result = FUNCTIONS[node.text].precise(*arguments)
    else:
        result = OPERATIONS[node.text or node.kind](*arguments)
    if isinstance(result, mpmath.mpc):
        raise ValueError("not a real number")
    return mpf(result)


def named_values(spec: ModelSpec, row: Mapping[str, Any], eta: Any, others: Sequence[Any]) -> dict[str, mpf]:
    """Return the formula's names, from a kernel's arguments: estimated parameters are on the link scale."""
    values = {name: mpf(value) for name, value in row.items()}
    for parameter, given in zip((spec.predicts, *spec.parameters), (eta, *others), strict=True):
        inverse = INVERSE_LINKS[parameter.link if parameter.value is None else "identity"]
        values[parameter.name], values[f"1 - {parameter.name}"] = inverse(mpf(given))
    return values if spec.e is None else {**values, "e": values["y"] - values[spec.predicts.name]}


def _tail(derivation: ModelDerivation, kind: str, values: dict[str, mpf]) -> mpf:
    """Return the probability of a censored row, from the typed CDF or else the derived one."""
    spec = derivation.spec
    if spec.cdf is not None:
        below = evaluate(spec.cdf.tree, values)
        return below if kind == "left" else 1 - below
    sizes = (abs(mpmath.mag(value)) for name, value in values.items() if value and name not in ("y", "e"))
    if any(size > _LARGEST_BITS_FOR_SYMPY for size in sizes):
        return mpmath.nan
    tail = derivation.cdf if kind == "left" else derivation.survival
    assert tail is not None
    tail = tail.xreplace({ERROR: spec.y - spec.predicts.symbol})
    digits = mpmath.mp.dps
    try:
        value = number_at(tail, {s: sp.Float(values[s.name], digits) for s in tail.free_symbols}, digits)
    except NoConvergence:
        return mpmath.nan
    return mpmath.nan if value is sp.nan else mpf(value)


def row_loss(derivation: ModelDerivation, kind: str, values: dict[str, mpf]) -> mpf:
    """Return the loss of an "exact", "left" or "right" censored row, or NaN where it is not finite.

    The kind "unnormalized" is an exact row's, before the division by a mass that has no closed form.
    """
    tree = derivation.spec.formula.tree
    if kind in ("left", "right"):
        value = _tail(derivation, kind, values)
    else:
        value = evaluate(tree if kind == "exact" else tree.args[0], values)
    if not derivation.likelihood:
        return value
    return -mpmath.log(value) if value > 0 else mpmath.nan


def differences(function: Callable[[list[mpf]], mpf], point: Sequence[float]) -> list[mpf]:
    """Return the value, the gradient and the Hessian's upper triangle, in a kernel's order."""

    @cache
    def at(direction: int, *moved: int) -> mpf:
        return function([mpf(x) + (direction * _STEP if i in moved else 0) for i, x in enumerate(point)])

    def curvature(*moved: int) -> mpf:
        return (at(1, *moved) - 2 * at(0) + at(-1, *moved)) / _STEP**2

    indices = range(len(point))
    first = [(at(1, i) - at(-1, i)) / (2 * _STEP) for i in indices]
    pairs = combinations_with_replacement(indices, 2)
    second = [
        curvature(i) if i == j else (curvature(i, j) - curvature(i) - curvature(j)) / 2 for i, j in pairs
    ]
    return [at(0), *first, *second]
