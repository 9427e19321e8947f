"""A formula's syntax tree, which keeps the order and grouping in which it was typed."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import sympy as sp

Kind = Literal[
    "number",  # value, and text as typed
    "name",  # text: the declared name
    "pi",
    "call",  # text: a key of the function table
    "+",
    "-",
    "*",
    "/",
    "^",
    "negative",
    "compare",  # text: one of < <= > >= == !=; counts as 1 or 0 where a number is wanted
    "and",
    "or",
    "not",
    "if",  # args: condition, then, otherwise
    "mass",  # Z, which is never typed. args: the names on which it depends; span: what it adds up
]
CONDITIONS = ("compare", "and", "or", "not")


@dataclass(frozen=True)
class Span:
    """The integral of a formula in y, or its sum over the whole numbers, between two ends."""

    body: "Node"
    low: sp.Expr
    high: sp.Expr
    whole: bool
    location: str  # the name from which the formula's `e` is measured
    cuts: tuple[sp.Expr, ...]  # the values of y at which it may change case


@dataclass(frozen=True)
class Node:
    """One operation of a formula, with the column (from 1) at which it starts."""

    kind: Kind
    column: int
    args: tuple["Node", ...] = ()
    text: str = ""
    value: Fraction = Fraction(0)
    defined: str = ""  # the name in [define] for which this part was written out
    span: Span | None = None

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it, from left to right."""
        yield self
        for argument in self.args:
            yield from argument.walk()

    def names(self) -> set[str]:
        """Return the declared names that are used."""
        return {node.text for node in self.walk() if node.kind == "name"}
