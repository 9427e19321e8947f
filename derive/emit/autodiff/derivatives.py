"""A function and its derivatives as Python functions, with the table that leads from each to its own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

from derive.emit.autodiff.printer import TensorPrinter
from derive.emit.code.names import as_settled
from derive.emit.code.statements import Writer
from derive.lowering.elementwise import HIGHEST_ORDER, Elementwise
from derive.lowering.rules.single_precision import has_large_terms
from derive.symbolic.links import ETA


@dataclass(frozen=True)
class Written:
    """One emitted function."""

    name: str
    arguments: list[str]
    lines: list[str]
    derivatives: list[str]  # a function for each argument, "None" for a discrete one; empty at the last order
    in_double: bool  # it is computed in float64, whatever the dtype of its arguments


def _needs_double(function: Elementwise, key: tuple[int, ...] = ()) -> bool:
    """Whether float32 would lose the digits of the value, or of its derivative in the arguments at `key`.

    The rewrite rules keep second derivatives stable only in eta. Training never asks for the others.
    """
    if len(key) == HIGHEST_ORDER and any(function.arguments[position] != ETA for position in key):
        return True
    ranges = {symbol: function.signs.interval(symbol) for symbol in function.rows - {ETA}}
    unbounded = [symbol for symbol, bounds in ranges.items() if bounds.high.at == math.inf]
    return has_large_terms(function.value, unbounded)


def _lines(
    expr: sp.Expr, function: Elementwise, names: Mapping[sp.Symbol, str], target: type[TensorPrinter]
) -> list[str]:
    if expr.is_number:
        return [f"return {target(names).tensor(expr, function.arguments[0])}"]
    writer = Writer([expr], names, function.rows, target=target)
    result = writer.expression(expr, wrap=True)
    return [*writer.take_lines(), *f"return {result}".split("\n")]


def refuse_missing_functions(function: Elementwise, target: type[TensorPrinter]) -> None:
    """Name what the library lacks. This comes first, since such a function may have no derivative either."""
    _lines(function.value, function, dict.fromkeys(function.arguments, "x"), target)


def value_then_slopes(
    function: Elementwise, count: int, names: Mapping[sp.Symbol, str], target: type[TensorPrinter]
) -> Written:
    """Return a generator of the value, and then of the slopes in `count` arguments from the second on."""
    names = {argument: names[argument] for argument in function.arguments}
    results = [function.derivatives[key] for key in [(), *((i,) for i in range(1, 1 + count))]]
    writer, lines = Writer(results, names, function.rows, target=target), []
    for result in results:
        if result.is_number:
            text = target(names).tensor(result, function.arguments[0])
        else:
            text = writer.expression(result, wrap=True)
        lines += [*writer.take_lines(), *f"yield {text}".split("\n")]
    return Written("", list(names.values()), lines, [], _needs_double(function))


def written_functions(
    name: str, function: Elementwise, names: Mapping[sp.Symbol, str], target: type[TensorPrinter]
) -> list[Written]:
    """Return the function, then its derivatives. Those that are equal are written once."""
    names = {argument: names[argument] for argument in function.arguments}
    arguments, derivatives = list(names.values()), function.derivatives
    called: dict[sp.Expr, str] = {}
    first_key: dict[sp.Expr, tuple[int, ...]] = {}
    for key, expr in derivatives.items():
        if expr not in called:
            wanted = "_".join(["", name, *(f"d{as_settled(arguments[i])}" for i in key)])
            called[expr] = f"{wanted}_{len(called)}" if wanted in called.values() else wanted
            first_key[expr] = key

    def next_order(key: tuple[int, ...]) -> list[str]:
        if len(key) == HIGHEST_ORDER:
            return []
        keys = [tuple(sorted((*key, i))) for i in range(len(arguments))]
        return [called[derivatives[key]] if key in derivatives else "None" for key in keys]

    return [
        Written(
            name=called[expr],
            arguments=arguments,
            lines=_lines(expr, function, names, target),
            derivatives=next_order(key),
            in_double=_needs_double(function, key),
        )
        for expr, key in first_key.items()
    ]
