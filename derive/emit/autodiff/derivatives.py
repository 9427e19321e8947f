"""A function and its derivatives as Python functions, with the table that leads from each to its own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import sympy as sp

from derive.emit.autodiff.printer import TensorPrinter
from derive.emit.code.names import as_settled
from derive.emit.code.statements import Writer
from derive.lowering.elementwise import HIGHEST_ORDER, Elementwise
from derive.lowering.rules.single_precision import has_large_terms
from derive.symbolic.links import ETA

Key = tuple[int, ...]  # of a derivative: the sorted positions of the arguments that it is in


@dataclass(frozen=True)
class Written:
    """One emitted function."""

    name: str
    arguments: list[str]
    lines: list[str]
    derivatives: list[str]  # a function for each argument, "None" for a discrete one; empty at the last order
    in_double: bool  # it is computed in float64, whatever the dtype of its arguments


def _needs_double(function: Elementwise, key: Key = ()) -> bool:
    """Whether float32 would lose the digits of the value, or of its derivative in the arguments at `key`.

    The rewrite rules keep second derivatives stable only in eta. Training never asks for the others.
    Several outputs meet in products such as e / exp(log_sigma), which leave the range of float32.
    """
    if len(function.predictors) > 1:
        return True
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
    return writer.ending_in("return {}", expr)


def refuse_missing_functions(function: Elementwise, target: type[TensorPrinter]) -> None:
    """Name what the library lacks. This comes first, since such a function may have no derivative either."""
    _lines(function.value, function, dict.fromkeys(function.arguments, "x"), target)


def value_then_slopes(
    function: Elementwise, count: int, names: Mapping[sp.Symbol, str], target: type[TensorPrinter]
) -> Written:
    """Return a generator of the value, and then of the slopes in `count` arguments from the second on."""
    names = {argument: names[argument] for argument in function.arguments}
    results = [function.derivatives[key] for key in [(), *((i,) for i in range(1, 1 + count))]]
    writer = Writer(results, names, function.rows, target=target)
    lines = []
    for result in results:
        if result.is_number:
            text = target(names).tensor(result, function.arguments[0])
        else:
            text = writer.expression(result, wrap=True)
        lines += [*writer.take_lines(), *f"yield {text}".split("\n")]
    return Written("", list(names.values()), lines, [], _needs_double(function))


def _derivative_name(name: str, arguments: Sequence[str], key: Key) -> str:
    return "_".join(["", name, *(f"d{as_settled(arguments[i])}" for i in key)])


def _next_order(key: Key, name_of: Mapping[Key, str], count: int) -> list[str]:
    """Return the name of a derivative's own derivative in each of `count` arguments."""
    if len(key) == HIGHEST_ORDER:
        return []
    return [name_of.get(tuple(sorted((*key, i))), "None") for i in range(count)]


def class_losses(tail: Elementwise, names: Mapping[sp.Symbol, str]) -> list[Written]:
    """Return the loss of an ordered class and its derivatives, which `_between` makes of a noise's tails.

    They are in float64, since a narrow class is a small difference of two tails.
    """
    others = tail.arguments[1:]
    arguments = ["cut_below", "eta", "cut_above", *(names[other] for other in others)]
    variables = [0, 1, 2, *(i for i, other in enumerate(others, 3) if other not in tail.discrete)]
    name_of = {
        key: _derivative_name("class_loss", arguments, key)
        for order in range(HIGHEST_ORDER + 1)
        for key in combinations_with_replacement(variables, order)
    }
    return [
        Written(
            name=name,
            arguments=arguments,
            lines=[f"return _between({list(key)}, {', '.join(arguments)})"],
            derivatives=_next_order(key, name_of, len(arguments)),
            in_double=True,
        )
        for key, name in name_of.items()
    ]


def written_functions(
    name: str, function: Elementwise, names: Mapping[sp.Symbol, str], target: type[TensorPrinter]
) -> list[Written]:
    """Return the function, then its derivatives. Those that are equal are written once."""
    names = {argument: names[argument] for argument in function.arguments}
    arguments = list(names.values())
    derivatives = function.derivatives
    called: dict[sp.Expr, str] = {}
    first_key: dict[sp.Expr, Key] = {}
    for key, expr in derivatives.items():
        if expr not in called:
            wanted = _derivative_name(name, arguments, key)
            called[expr] = f"{wanted}_{len(called)}" if wanted in called.values() else wanted
            first_key[expr] = key
    name_of = {key: called[expr] for key, expr in derivatives.items()}
    return [
        Written(
            name=called[expr],
            arguments=arguments,
            lines=_lines(expr, function, names, target),
            derivatives=_next_order(key, name_of, len(arguments)),
            in_double=_needs_double(function, key),
        )
        for expr, key in first_key.items()
    ]
