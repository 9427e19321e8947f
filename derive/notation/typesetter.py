"""What LaTeX and plain text have in common: the same order of parts, with different signs between them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

from derive.notation.conventions import ARRAYS
from derive.notation.symbols import Glyph, Glyphs, bold, hatted
from derive.notation.tree import Term

# Kinds that reach as far to the right as they can.
OPEN_ENDED = ("over_rows", "over_classes", "integral", "series", "limit", "extremum")
_DIGAMMA_DERIVATIVES = {"trigamma": 1, "tetragamma": 2}


class Marks(NamedTuple):
    """How a format writes its signs."""

    relations: Mapping[str, str]
    primes: Mapping[int, str]  # by the order of the derivative
    orders: str  # a template for the orders of a partial derivative, by argument
    minus: str
    times: str
    hadamard: str
    inverse: str
    given: str
    infinity: str
    ones: str
    word: str  # a template for a word within a formula, with the spaces around it


def takes_bare_argument(term: Term) -> bool:
    """Whether a logarithm reads well with no brackets, as in log y or log Γ(k)."""
    if term.kind != "call" or term.name != "log":
        return False
    inner = term.args[0]
    if inner.kind == "call":
        return inner.name not in ("factorial", "sqrt")
    if inner.kind == "power":
        return inner.args[0].kind == "estimate"
    return inner.kind in (
        "symbol",
        "number",
        "row",
        "apply",
        "prime",
        "over_rows",
        "over_classes",
        "of_class",
    )


def _is_interval(term: Term) -> bool:
    """Whether an "and" is a chain such as a < x < b."""
    if any(part.kind != "compare" or part.name in ("==", "!=") for part in term.args):
        return False
    return all(a.args[1] == b.args[0] and a.name[0] == b.name[0] for a, b in pairwise(term.args))


@dataclass(frozen=True)
class Typesetter(ABC):
    """Prints terms. Each `_kind` method, here or in a subclass, prints one kind."""

    glyphs: Glyphs
    marks: ClassVar[Marks]

    def __call__(self, term: Term) -> str:
        return getattr(self, f"_{term.kind}")(term)

    @abstractmethod
    def spelled(self, glyph: Glyph) -> str:
        """Return a glyph in this format."""

    @abstractmethod
    def grouped(self, term: Term, *kinds: str) -> str:
        """Print a term, in brackets if it is a sum, a negative or of one of the given kinds."""

    @abstractmethod
    def operator(self, name: str) -> str:
        """Return the name of a function that has no letter."""

    @abstractmethod
    def arguments(self, term: Term) -> str:
        """Return the arguments of a called or applied function, in their brackets."""

    def letter(self, key: str) -> str:
        return self.spelled(self.glyphs[key])

    def weighted(self, key: str, is_array: bool = False) -> Glyph:
        """Return a glyph, in bold if it stands for a vector or a matrix and the notation says so."""
        plain = self.glyphs[key]
        return bold(plain) if self.glyphs.notation.bold and (is_array or key in ARRAYS) else plain

    @property
    def row_kinds(self) -> tuple[str, ...]:
        """The kinds that carry a superscript already, and so need brackets under another."""
        return () if self.glyphs.notation.subscript_rows else ("row",)

    def head(self, term: Term) -> str:
        """Return the name of a called or applied function."""
        if term.name in _DIGAMMA_DERIVATIVES:
            return self.letter("digamma") + self.marks.primes[_DIGAMMA_DERIVATIVES[term.name]]
        family, _, orders = term.name.partition("_")
        if term.kind == "call" and orders.isdigit():
            several = self.marks.orders.format(",".join(orders))
            return self.operator(family) + (several if orders[1:] else self.marks.primes[int(orders)])
        return self.letter(term.name) if term.name in self.glyphs else self.operator(term.name)

    def separated(self, term: Term, arguments: Iterable[str]) -> str:
        """Join a function's printed arguments by its own separators, or else by commas."""
        separators = term.value if term.kind == "apply" and term.value else (",",) * (len(term.args) - 1)
        gaps = ("", *(f" {self.marks.given} " if mark == "|" else f"{mark} " for mark in separators))
        return "".join(gap + argument for gap, argument in zip(gaps, arguments, strict=True))

    def _infinity(self, term: Term) -> str:
        return self.marks.infinity

    def _ones(self, term: Term) -> str:
        return self.marks.ones

    def _symbol(self, term: Term) -> str:
        return self.spelled(self.weighted(term.name))

    def _estimate(self, term: Term) -> str:
        return self.spelled(hatted(self.weighted(term.args[0].name)))

    def _column(self, term: Term) -> str:
        return self.spelled(self.weighted(term.args[0].name, is_array=True))

    _matrix = _column

    def _shape(self, term: Term) -> str:
        return f"[{self(term.args[1])} {self.marks.times} {self(term.args[2])}]"

    def _hadamard(self, term: Term) -> str:
        return f" {self.marks.hadamard} ".join(self.grouped(factor, "product") for factor in term.args)

    def _entrywise(self, term: Term) -> str:
        return self(term.args[0])

    def _negative(self, term: Term) -> str:
        return self.marks.minus + self.grouped(term.args[0])

    def _apply(self, term: Term) -> str:
        return self.head(term) + self.arguments(term)

    def _prime(self, term: Term) -> str:
        return self.head(term.args[0]) + self.marks.primes[term.value] + self.arguments(term.args[0])

    def _inverse(self, term: Term) -> str:
        return self.head(term.args[0]) + self.marks.inverse + self.arguments(term.args[0])

    def _right_side(self, comparison: Term) -> str:
        return f" {self.marks.relations[comparison.name]} {self(comparison.args[1])}"

    def _compare(self, term: Term) -> str:
        return self(term.args[0]) + self._right_side(term)

    def _and(self, term: Term) -> str:
        if _is_interval(term):
            return self(term.args[0]) + "".join(map(self._right_side, term.args[1:]))
        return self.marks.word.format(self.glyphs.words["formula.and"]).join(
            self.grouped(part, "or") for part in term.args
        )

    def _or(self, term: Term) -> str:
        return self.marks.word.format(self.glyphs.words["formula.or"]).join(
            self.grouped(part, "and") for part in term.args
        )
