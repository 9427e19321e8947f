"""The tree of a displayed formula. It keeps the order and grouping that SymPy would undo.

The same tree is typeset for the reader and evaluated by the checker.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

Kind = Literal[
    "number",  # value: a Fraction, never negative
    "infinity",
    "symbol",  # name: a key of the notation
    "row",  # a symbol with the superscript (i)
    "entry",  # a vector with the subscript j
    "subscript",  # args: a vector, and the place of one of its entries
    "of_class",  # args: a symbol, and the indices of one or two classes
    "estimate",  # a symbol with a hat
    "sum",
    "negative",
    "product",  # name: "·" where the dots are shown
    "hadamard",  # the product of two matrices, entry by entry
    "entrywise",  # args: a function of a matrix, and that matrix, at each of whose entries it is taken
    "fraction",
    "power",
    "call",  # name: a known function; value: its SymPy class, if formulas cannot call it
    "compare",  # name: one of < <= > >= == !=
    "and",
    "or",
    "otherwise",
    "indicator",
    "cases",  # args: a value, its condition, the next value, ...
    "over_rows",  # name: "sum" or "product"; args: the body, and any condition on the rows
    #               With the value "entries", it runs over the entries j of the weights instead
    "over_classes",  # name: "sum" or "product"; args: the body, and its index
    "integral",  # args: body, variable, low, high
    "series",  # a sum over whole numbers; args as for an integral
    "apply",  # name: a function that the derivation defines; value: the separators of its arguments
    "prime",  # the derivative of an "apply" by its first argument; value: the order
    "inverse",  # the inverse of an increasing "apply" or "call", at its argument
    "partial",  # args: the body, then the variables
    "along",  # a directional derivative, never shown; args: the body, then each array and its direction
    "limit",  # args: body, variable, point; value: -1 from below, 1 from above, 0 for both
    "extremum",  # name: "max" or "min"; args: the body, then the variables
    "probability",  # args: a comparison, and then, not shown, its random variable and the CDF of that
    "transpose",
    "column",  # the vector of a symbol's values in all rows
    "matrix",  # args: its letter, and then, not shown, its entry for a row and the class k
    "ones",
    "diagonal",
    "beside",  # matrices side by side
    "shape",  # args: a matrix, its rows, its columns; only the last two are shown
    "defined",  # args: what the author defined; name: its key in the notation. Steps show it as a symbol
    "typed",  # the spec's formula, never shown; args: the values of the names in `value`
]


@dataclass(frozen=True)
class Term:
    """One node. The operators build trees as an author would write them, and simplify next to nothing."""

    kind: Kind
    args: tuple["Term", ...] = ()
    name: str = ""
    value: Any = None

    def __add__(self, other: "Term") -> "Term":
        return add(self, other)

    def __sub__(self, other: "Term") -> "Term":
        return add(self, -other)

    def __mul__(self, other: "Term") -> "Term":
        return multiply(self, other)

    def __pow__(self, other: "Term") -> "Term":
        return self if other == ONE else Term("power", (self, other))

    def __neg__(self) -> "Term":
        if self.kind == "negative":
            return self.args[0]
        return self if self == ZERO else Term("negative", (self,))

    def __truediv__(self, other: "Term") -> "Term":
        if self.kind == "negative":
            return -(self.args[0] / other)
        if other == ONE:
            return self
        # a/b*c/d is two fractions side by side, and a/b/c is one.
        factors = self.args if self.kind == "product" else (self,)
        last = max((k for k, factor in enumerate(factors) if factor.kind == "fraction"), default=None)
        if last is None:
            return Term("fraction", (self, other))
        if last == len(factors) - 1:
            top, bottom = factors[last].args
            return multiply(*factors[:last], top / (bottom * other))
        return multiply(*factors[: last + 1], multiply(*factors[last + 1 :]) / other)

    def __call__(self, *arguments: "Term", separators: tuple[str, ...] = ()) -> "Term":
        return Term("apply", arguments, self.name, separators)

    def walk(self) -> Iterator["Term"]:
        """Yield this term and all that is shown below it, from left to right."""
        yield self
        for argument in self._shown_args():
            yield from argument.walk()

    def _shown_args(self) -> tuple["Term", ...]:
        if self.kind == "shape":
            return self.args[1:]
        return self.args[:1] if self.kind in ("probability", "matrix") else self.args

    def has(self, *parts: "Term") -> bool:
        return any(term in parts for term in self.walk())

    @property
    def size(self) -> int:
        """A measure of how much there is to read."""
        if self.kind in ("defined", "of_class"):
            return 1
        marks = ("product", "negative", "power", "row")
        return (self.kind not in marks) + sum(argument.size for argument in self._shown_args())

    def by_name(self) -> "Term":
        """Return this term as a reader sees it, with a symbol for each of the author's definitions."""
        return symbol(self.name) if self.kind == "defined" else self.with_args(map(Term.by_name, self.args))

    def written_out(self) -> "Term":
        """Return this term with what each of the author's definitions stands for."""
        if self.kind == "defined":
            return self.args[0].written_out()
        return self.with_args(map(Term.written_out, self.args))

    def with_args(self, arguments: Iterable["Term"]) -> "Term":
        """Return the same operation on other arguments. A sum or a product takes in one of its own kind."""
        args = tuple(arguments)
        if args == self.args:
            return self
        if self.kind == "product" and not self.name:
            return multiply(*args)
        return add(*args) if self.kind == "sum" else replace(self, args=args)

    def without_rows(self) -> "Term":
        """Return this term with no sample's index on its variables."""
        return self.put({part: part.args[0] for part in self.walk() if part.kind == "row"})

    def put(self, changes: Mapping["Term", "Term"]) -> "Term":
        """Return this term with some of its parts replaced."""
        if self in changes:
            return changes[self]
        if self.kind == "row":
            return self
        args = tuple(argument.put(changes) for argument in self.args)
        return add(*args) if self.kind == "sum" else replace(self, args=args)


def number(value: int | Fraction) -> Term:
    term = Term("number", value=abs(Fraction(value)))
    return Term("negative", (term,)) if value < 0 else term


ZERO, ONE, TWO = number(0), number(1), number(2)
INFINITY, OTHERWISE = Term("infinity"), Term("otherwise")


def symbol(name: str) -> Term:
    return Term("symbol", name=name)


def add(*terms: Term) -> Term:
    flat = [t for term in terms for t in (term.args if term.kind == "sum" else (term,)) if t != ZERO]
    return Term("sum", tuple(flat)) if len(flat) > 1 else flat[0] if flat else ZERO


def positive_first(term: Term) -> Term:
    """Return a sum with its first positive term moved to the front."""
    parts = list(term.args) if term.kind == "sum" else [term]
    first = next((place for place, part in enumerate(parts) if part.kind != "negative"), 0)
    return add(parts.pop(first), *parts)


def multiply(*factors: Term) -> Term:
    """Return a product, with its sign in front."""
    flat: list[Term] = []
    negative = False
    for factor in factors:
        if factor.kind == "negative":
            negative, factor = not negative, -factor
        flat += [f for f in (factor.args if factor.kind == "product" else (factor,)) if f != ONE]
    product = Term("product", tuple(flat)) if len(flat) > 1 else flat[0] if flat else ONE
    return -product if negative else product


def dotted(*factors: Term) -> Term:
    """Return a product whose factors stay apart, as in the chain rule."""
    return Term("product", factors, "·")


def hadamard(left: Term, right: Term) -> Term:
    return Term("hadamard", (left, right))


def entrywise(function: Term, matrix: Term) -> Term:
    return Term("entrywise", (function, matrix))


def opposite(term: Term) -> Term:
    """Return -term, with the sign taken into a sum."""
    return add(*(-t for t in term.args)) if term.kind == "sum" else -term


def call(name: str, *arguments: Term) -> Term:
    return Term("call", arguments, name)


def compare(left: Term, relation: str, right: Term) -> Term:
    return Term("compare", (left, right), relation)


def negation(condition: Term) -> Term:
    """Return the condition that holds where this one does not."""
    if condition.kind == "compare":
        flipped = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
        return replace(condition, name=flipped[condition.name])
    return Term("or" if condition.kind == "and" else "and", tuple(map(negation, condition.args)))


def cases(*pairs: tuple[Term, Term]) -> Term:
    """Return the value of the first pair whose condition holds. A last case with cases joins the list."""
    flat = [part for pair in pairs for part in pair]
    if flat[-1] == OTHERWISE and flat[-2].kind == "cases":
        flat[-2:] = flat[-2].args
    return Term("cases", tuple(flat))


def branches(term: Term) -> list[tuple[Term, Term]]:
    """Return the values of a "cases" term with their conditions."""
    return list(zip(term.args[::2], term.args[1::2], strict=True))


def row(term: Term) -> Term:
    return Term("row", (term,))


def entry(term: Term) -> Term:
    return Term("entry", (term,))


def subscript(vector: Term, place: Term) -> Term:
    return Term("subscript", (vector, place))


def of_class(term: Term, *indices: Term) -> Term:
    return Term("of_class", (term, *indices))


def over_classes(body: Term, index: Term, operation: str = "sum") -> Term:
    return Term("over_classes", (body, index), operation)


def estimate(term: Term) -> Term:
    return Term("estimate", (term,))


def typed_formula(values: Mapping[str, Term]) -> Term:
    """Return the spec's formula, with a term for each of its names."""
    return Term("typed", tuple(values.values()), value=tuple(values))


def column(term: Term) -> Term:
    return Term("column", (term,))


def transpose(term: Term) -> Term:
    return Term("transpose", (term,))


def beside(*blocks: Term) -> Term:
    return Term("beside", blocks)


def total(body: Term, *condition: Term) -> Term:
    """Return the sum over the rows, or over those that meet a condition."""
    return Term("over_rows", (body, *condition), "sum")


def over_entries(body: Term, operation: str = "sum") -> Term:
    """Return the sum, or the product, over the entries of the weights."""
    return Term("over_rows", (body,), operation, "entries")


def partial(body: Term, *variables: Term) -> Term:
    return Term("partial", (body, *variables))


def prime(applied: Term, order: int = 1) -> Term:
    return Term("prime", (applied,), value=order)


def inverse(applied: Term) -> Term:
    return Term("inverse", (applied,))


def integral(body: Term, variable: Term, low: Term, high: Term) -> Term:
    return Term("integral", (body, variable, low, high))
