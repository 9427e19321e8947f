"""The logarithm of a typed density, split over its factors in the order in which they were typed."""

from collections.abc import Iterator

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.tree import (
    INFINITY,
    ONE,
    OTHERWISE,
    TWO,
    ZERO,
    Term,
    add,
    call,
    cases,
    multiply,
    opposite,
)
from derive.spec.syntax import Node

_COUNTING = ("gamma", "factorial", "binomial", "beta")


def _factors(node: Node, above: bool = True) -> Iterator[tuple[Node, bool]]:
    """Yield the factors of a typed product, each with whether it is above the line."""
    if node.kind in ("*", "/"):
        yield from _factors(node.args[0], above)
        yield from _factors(node.args[1], above == (node.kind == "*"))
    elif node.kind != "number" or node.value != 1:
        yield node, above


def _is_positive(node: Node, show: Display) -> bool:
    """Whether a factor of a density cannot be negative, so that it has a logarithm of its own."""
    if node.kind == "^" and _is_positive(node.args[0], show):
        return True
    return (node.kind == "call" and node.text in _COUNTING) or show.signs.nonnegative(show.meaning(node))


def _is_constant(node: Node, show: Display) -> bool:
    return not show.meaning(node).has(*show.variables) and _is_positive(node, show)


def log_of_constant(node: Node, show: Display) -> tuple[Term, sp.Expr]:
    """Return the logarithm of the typed factors that are the same in every row, and their product."""
    fixed = [(factor, above) for factor, above in _factors(node) if _is_constant(factor, show)]
    top, bottom = (
        multiply(*(show.typed(n) for n, above in fixed if above == side)) for side in (True, False)
    )
    value = sp.Mul(*(show.meaning(factor) ** (1 if above else -1) for factor, above in fixed))
    if top == ONE and bottom.kind != "product":
        return ZERO if bottom == ONE else -call("log", bottom), value
    return call("log", top / bottom), value


def one_log(expr: sp.Expr) -> sp.Expr:
    """Return a sum in which the logarithms of numbers are one, as in log(2 pi)/2, if that is simple."""
    pairs = [part.as_coeff_Mul() for part in sp.Add.make_args(expr) if part.is_number]
    logs = [(weight, log.args[0]) for weight, log in pairs if isinstance(log, sp.log)]
    unit = min((weight for weight, _ in logs), key=abs, default=1)
    if len(logs) < 2 or any(weight / unit not in range(-4, 5) for weight, _ in logs):
        return expr
    whole = sp.Mul(*(number ** (weight / unit) for weight, number in logs))
    return expr - sp.Add(*(weight * sp.log(number) for weight, number in logs)) + unit * sp.log(whole)


def _log_of_factor(factor: Node, show: Display) -> Term:
    inner = [show.typed(argument) for argument in factor.args]
    if factor.kind == "call" and factor.text == "exp":
        return inner[0]
    if factor.kind == "call" and factor.text == "sqrt":
        return ONE / TWO * call("log", inner[0])
    if factor.kind == "^" and _is_positive(factor.args[0], show):
        return inner[1] * call("log", inner[0])
    return call("log", show.typed(factor))


def typed_log(node: Node, show: Display) -> Term:
    """Return the logarithm of a typed density, as a sum where that is sound."""
    if node.kind == "if":
        when, then, otherwise = node.args
        return cases(
            (typed_log(then, show), show.typed(when).args[0]), (typed_log(otherwise, show), OTHERWISE)
        )
    if show.meaning(node) == 0:
        return -INFINITY
    factors = list(_factors(node))
    if sum(not _is_positive(factor, show) for factor, _ in factors) > 1:  # one alone has the density's sign
        return call("log", show.typed(node))
    logs = [(_log_of_factor(n, show), above) for n, above in factors if not _is_constant(n, show)]
    return add(log_of_constant(node, show)[0], *(log if above else opposite(log) for log, above in logs))
