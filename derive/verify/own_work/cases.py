"""The cases of a model's formula: which of them a row is in, and a search for rows in all the others."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import mpmath

from derive.runtime.links import LINKS
from derive.spec.formula import Formula
from derive.spec.syntax import CONDITIONS, Node
from derive.spec.types import Column, ModelSpec, ParameterSpec
from derive.verify.oracle import evaluate, named_values

# The value of y and of each keyword, by its name in the spec. A predicted parameter has its score there;
# or else the row has the columns and the coefficients of the curve that gives that score.
Row = Mapping[str, float]

_KINKS = ("abs", "sign", "min", "max")
_STEPS = tuple(sign * 1.3 * 10.0**power for power in range(-9, 13) for sign in (1, -1))
_LARGEST_SCORE = 803.0  # before a link; past it, the prediction has no float of its own
_NEAR = 4  # halvings of a step, which bring a row near its case's edge and keep it off the kink
_HALVINGS = 30  # in all, in search of a narrow case
_ROWS_PER_CASE = 3  # so that a constant factor is told from a coincidence
_MOST_ORIGINS = 12  # rows from which to search; a case that is out of reach takes about a second


class Branch(NamedTuple):
    """One way through a choice in a formula: a case, a side of a kink, or the value of an indicator."""

    key: str
    choice: Node
    side: int


def row_values(spec: ModelSpec, row: Row) -> dict[str, Any]:
    """Return the value of each name that a formula can have in one row."""
    of_curve: dict[str, Any] = {}
    if spec.curve is not None and spec.predicts.name not in row:
        of_curve = {each.name: each.value for each in spec.curve.coefficients} | dict(row)
        row = {**row, spec.predicts.name: evaluate(spec.curve.formula.tree, of_curve)}
    is_natural = [each.value is None and each not in spec.outputs for each in spec.parameters]
    others = [
        float(LINKS[each.link].link(row[each.name])) if natural else row[each.name]
        for each, natural in zip(spec.parameters, is_natural, strict=True)
    ]
    eta = row[spec.predicts.name]
    values = named_values(spec, {column.name: row[column.name] for column in spec.data}, eta, others)
    return {"e": values["y"] - values[spec.predicts.name], "eta": mpmath.mpf(eta), **of_curve, **values}


def _formulas(spec: ModelSpec, row: Row) -> list[Formula]:
    return (
        [spec.formula, spec.curve.formula] if spec.curve and spec.predicts.name not in row else [spec.formula]
    )


def _is_choice(node: Node) -> bool:
    return node.kind in ("if", *CONDITIONS) or (node.kind == "call" and node.text in _KINKS)


def _side(choice: Node, values: Mapping[str, Any]) -> int:
    if choice.kind != "call":
        return int(evaluate(choice.args[0] if choice.kind == "if" else choice, values) == 1)
    arguments = [evaluate(argument, values) for argument in choice.args]
    if choice.text in ("abs", "sign"):
        return int(arguments[0] > 0)
    return arguments.index((min if choice.text == "min" else max)(arguments))


def _branches(key: str, node: Node, values: Mapping[str, Any] | None) -> Iterator[Branch]:
    """Yield the branches that these values take, or with none, all that there are."""
    below = () if node.kind in CONDITIONS else node.args[1:] if node.kind == "if" else node.args
    if _is_choice(node):
        count = len(node.args) if node.text in ("min", "max") else 2
        sides = range(count) if values is None else [_side(node, values)]
        yield from (Branch(key, node, side) for side in sides)
        if node.kind == "if":
            below = tuple(node.args[1 if side else 2] for side in sides)
    for argument in below:
        yield from _branches(key, argument, values)


def case_of(spec: ModelSpec, row: Row) -> frozenset[Branch]:
    """Return the branches that a row takes."""
    values = row_values(spec, row)
    return frozenset(b for each in _formulas(spec, row) for b in _branches(each.key, each.tree, values))


def missed_by(spec: ModelSpec, rows: Sequence[Row]) -> set[Branch]:
    """Return the branches that none of some rows takes."""
    every = {b for each in _formulas(spec, rows[0]) for b in _branches(each.key, each.tree, None)}
    return every.difference(*(case_of(spec, row) for row in rows)) if every else every


def _is_allowed(spec: ModelSpec, name: Column | ParameterSpec, value: float) -> bool:
    if isinstance(name, Column):
        low, high = float(name.support.low), float(name.support.high)
        is_inside = low < value < high or (name.closed and value in (low, high))
        return value in name.support.outcomes if name.support.outcomes else is_inside
    if name in (spec.predicts, *spec.outputs) and name.link not in ("identity", "inverse"):
        return abs(value) <= _LARGEST_SCORE
    return name.domain == "real" or 0 < value < (1 if name.domain == "unit" else mpmath.inf)


def _along(
    spec: ModelSpec, origin: Row, name: Column | ParameterSpec, sides: Callable[[Row], object]
) -> list[Row]:
    """Return rows that differ from one in this name alone, the nearest first.

    They lie at every order of magnitude, and closer together wherever `sides` changes between two of them.
    """
    is_whole = isinstance(name, Column) and name.support.discrete
    start = origin[name.name]
    values = {start, *(centre + step for centre in (0, start) for step in _STEPS)}
    if name not in (spec.predicts, *spec.outputs):  # a case may be one value, as in `lam == 0`
        trees = (each.tree for each in _formulas(spec, origin))
        values |= {float(node.value) for tree in trees for node in tree.walk() if node.kind == "number"}
    grid = sorted(v for v in (set(map(round, values)) if is_whole else values) if _is_allowed(spec, name, v))
    seen = {value: sides({**origin, name.name: value}) for value in grid}
    depths = dict.fromkeys(grid, _NEAR)
    gaps = [(low, high, 1) for low, high in pairwise(grid)]
    while gaps:
        low, high, depth = gaps.pop()
        middle = (low + high) // 2 if is_whole else (low + high) / 2
        has_edge = seen[low] != seen[high] and middle not in seen
        if has_edge and depth <= _HALVINGS and _is_allowed(spec, name, middle):
            seen[middle] = sides({**origin, name.name: middle})
            depths[middle] = max(depth, _NEAR)
            gaps += [(low, middle, depth + 1), (middle, high, depth + 1)]
    order = sorted(depths, key=lambda value: (depths[value], abs(value - start)))
    return [{**origin, name.name: float(value)} for value in order]


def rows_in_other_cases(spec: ModelSpec, rows: Sequence[Row], held: Collection[str]) -> Iterator[Row]:
    """Yield a few rows in each branch that these miss, and that is found. The keywords `held` do not move."""
    wanted = dict.fromkeys(missed_by(spec, rows), _ROWS_PER_CASE)
    names = [spec.predicts, *spec.data, *spec.parameters, *(spec.curve.names if spec.curve else ())]
    movable = [each for each in names if each.name in rows[0] and each.keyword not in held]
    choices = [node for each in _formulas(spec, rows[0]) for node in each.tree.walk() if _is_choice(node)]

    def sides(row: Row) -> tuple[int, ...]:
        """Return the side of every choice, those within conditions too, which show the way to a case."""
        values = row_values(spec, row)
        return tuple(_side(choice, values) for choice in choices)

    origins = {sides(rows[0]): rows[0]}
    for turn in range(_MOST_ORIGINS):
        for name in movable:
            if turn >= len(origins) or all(count < _ROWS_PER_CASE for count in wanted.values()):
                return
            for row in _along(spec, list(origins.values())[turn], name, sides):
                origins.setdefault(sides(row), row)
                if found := [branch for branch in case_of(spec, row) if wanted.get(branch)]:
                    wanted |= {branch: wanted[branch] - 1 for branch in found}
                    yield row
