"""The terms of a log-likelihood as an author writes them.

The logarithm of a density is split over its factors in their typed order. A sum over the samples has its
signs and constants in front, and its cases apart.
"""

import operator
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
    branches,
    call,
    cases,
    multiply,
    negation,
    opposite,
    row,
    symbol,
    total,
)
from derive.spec.syntax import Node

ROWS = sp.Symbol("<m>", positive=True)
m = symbol("m")
_COUNTING = ("gamma", "factorial", "binomial", "beta")
_CONDITION_UNDER_SUM = 8  # a condition of this size or more is too long to stand under a summation sign


def indexed(term: Term, show: Display) -> Term:
    """Return a term with the superscript of its row on every variable."""
    return term.put({show(variable): row(show(variable)) for variable in show.variables})


def summed(body: Term, show: Display, *condition: Term) -> Term:
    """Return a sum over the rows, with its sign in front. Two cases become a sum for each group of rows."""
    if body.kind == "cases" and not condition and all(part.kind != "infinity" for part in body.walk()):
        (first, when), (second, rest), *_ = branches(body)
        if rest == OTHERWISE and when.size < _CONDITION_UNDER_SUM:
            return add(summed(first, show, when), summed(second, show, negation(when)))
    if body == ZERO:
        return ZERO
    if all(part.kind == "negative" for part in (body.args if body.kind == "sum" else (body,))):
        return -summed(opposite(body), show, *condition)
    return total(*(indexed(part, show) for part in (body, *condition)))


def one_sum(expr: sp.Expr, show: Display, scale: sp.Expr = sp.S.One) -> Term:
    """Return scale times the sum of an expression over the rows, with all constant factors in front."""
    coefficient, core = expr.as_independent(*show.variables, as_Add=False)
    sums = summed(show(core), show)
    front = show.product(scale * coefficient)
    return opposite(sums) if scale * coefficient == -1 else front * sums


def split_sum(expr: sp.Expr, show: Display, fixed: Term | None = None) -> Term:
    """Return the sum over the rows, in which what is the same in all (shown as `fixed`) counts m times."""
    same, varying = expr.as_independent(*show.variables, as_Add=True)
    switching, smooth = sp.sift(sp.Add.make_args(varying), lambda part: part.is_Piecewise, binary=True)
    fixed = fixed or show(same)
    counted = m * fixed if same.is_Add or same.has(sp.log) else show(ROWS * same)
    return add(counted, *(one_sum(part, show) for part in (sp.Add(*smooth), *switching) if part != 0))


def _factors(node: Node, above: bool = True) -> Iterator[tuple[Node, bool]]:
    """Yield the factors of a typed product, each with whether it is above the line."""
    if node.kind in ("*", "/"):
        yield from _factors(node.args[0], above)
        yield from _factors(node.args[1], above == (node.kind == "*"))
    elif node.kind != "number" or node.value != 1:
        yield node, above


def _sides(factors: list[tuple[Node, bool]], show: Display) -> list[Term]:
    """Return the product of the factors above the line, and that of those below it."""
    return [multiply(*(show.typed(n) for n, above in factors if above == side)) for side in (True, False)]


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
    top, bottom = _sides(fixed, show)
    value = sp.Mul(*(show.meaning(factor) ** (1 if above else -1) for factor, above in fixed))
    if top == ONE and bottom.kind != "product":
        return ZERO if bottom == ONE else -call("log", bottom), value
    return call("log", top / bottom), value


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
    varying = [(factor, above) for factor, above in factors if not _is_constant(factor, show)]
    doubtful = [(factor, above) for factor, above in varying if not _is_positive(factor, show)]
    together = doubtful if len(doubtful) > 1 else []  # only their product has the density's sign
    logs = [
        (_log_of_factor(factor, show), above) for factor, above in varying if (factor, above) not in together
    ]
    if together:
        logs.append((call("log", operator.truediv(*_sides(together, show))), True))
    return add(log_of_constant(node, show)[0], *(log if above else opposite(log) for log, above in logs))
