"""The typed formula in mpmath, at its current precision. SymPy and the rewrite rules play no part."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import mpmath

from derive.spec.functions import FUNCTIONS
from derive.spec.syntax import Node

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


def evaluate(tree: Node, values: Mapping[str, Any]) -> mpmath.mpf:
    """Return the value, or NaN where it is not a real number or is out of reach.

    A key such as "1 - p" gives that difference directly: no precision resolves it at p = Phi(800).
    """
    try:
        return _value(tree, values)
    except (ArithmeticError, ValueError):
        return mpmath.nan


def _value(node: Node, values: Mapping[str, Any]) -> mpmath.mpf:
    if node.kind == "number":
        return mpmath.mpf(node.value.numerator) / node.value.denominator
    if node.kind == "name":
        return mpmath.mpf(values[node.text])
    if node.kind == "pi":
        return +mpmath.pi
    if node.kind == "if":
        return _value(node.args[1 if _value(node.args[0], values) else 2], values)
    if node.kind == "-" and node.args[0].value == 1 and f"1 - {node.args[1].text}" in values:
        return values[f"1 - {node.args[1].text}"]
    arguments = [_value(argument, values) for argument in node.args]
    costly = (
        arguments[1:]
        if node.kind == "^"
        else arguments
        if node.kind == "call" and node.text not in _TAME
        else ()
    )
    if any(mpmath.mag(argument) > _LARGEST_BITS for argument in costly):
        raise OverflowError
    if node.kind == "call":
        result = FUNCTIONS[node.text].precise(*arguments)
    else:
        result = OPERATIONS[node.text or node.kind](*arguments)
    if isinstance(result, mpmath.mpc):
        raise ValueError("not a real number")
    return mpmath.mpf(result)
