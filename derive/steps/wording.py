"""Sentences as keys and values. They get their words last, so one derivation serves every language."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from derive.languages import Language, language
from derive.notation.lines import Line
from derive.notation.tree import Term, symbol

_MARKUP = re.compile(r"(\{@?[\w-]+\}|`[^`]+`)")


class Reference(NamedTuple):
    """The number of a labelled equation."""

    label: str


class Code(NamedTuple):
    """A name as it is typed."""

    text: str


@dataclass(frozen=True)
class Phrase:
    """A key of the language files, with what stands for each placeholder of its text."""

    key: str
    values: Mapping[str, "Prose"]


Piece = str | Term | Line | Reference | Code
Prose = tuple[Piece | Phrase, ...]
Value = Piece | Prose


class Joining(NamedTuple):
    """The keys of what stands between the items of a list, and before its last."""

    gap: str
    last: str


ITEMS = Joining("joining.items", "joining.last-item")
ALTERNATIVES = Joining("joining.items", "joining.last-alternative")
CONDITIONS = Joining("joining.clauses", "joining.last-condition")
CLAUSES = Joining("joining.clauses", "joining.last-clause")
NOTES = Joining("joining.notes", "joining.notes")
_SENTENCES = Joining("joining.sentences", "joining.sentences")


def placeholders(text: str) -> set[str]:
    return {piece[1:-1] for piece in _MARKUP.findall(text) if piece.startswith("{")}


@cache
def _needed(key: str) -> list[str]:
    return sorted(placeholders(language()[key]))


def _as_prose(value: Value) -> Prose:
    return value if isinstance(value, tuple) and not isinstance(value, Code | Reference) else (value,)


def prose(key: str, /, **values: Value) -> Prose:
    """Return the text with a key, or nothing for the empty key.

    In a text, {name} is a given value or else a symbol, {@label} is an equation, and `name` is code.
    A user's text comes in only as a value, so it is never read as markup.
    """
    if not key:
        return ()
    filled = {
        name: (Reference(name[1:]),) if name.startswith("@") else _as_prose(values.get(name, symbol(name)))
        for name in _needed(key)
    }
    return (Phrase(key, filled),)


def listed(items: Iterable[Value], joining: Joining = ITEMS) -> Prose:
    """Return "a, b and c"."""
    items = list(items)
    gaps = ["", *[joining.gap] * (len(items) - 2), joining.last]
    pairs = zip(gaps, items, strict=False)
    return tuple(piece for gap, item in pairs for piece in (*prose(gap), *_as_prose(item)))


def sentences(*each: Prose) -> Prose:
    """Return whole sentences as one paragraph, less those that are empty."""
    return listed(filter(None, each), _SENTENCES)


def with_terms(text: Prose, change: Callable[[Term], Term]) -> Prose:
    """Return a text with each of its terms changed, those of its lines too."""

    def changed(piece: Piece | Phrase) -> Piece | Phrase:
        if isinstance(piece, Phrase):
            return Phrase(
                piece.key, {name: with_terms(value, change) for name, value in piece.values.items()}
            )
        if isinstance(piece, Line):
            return Line(tuple(map(change, piece.terms)), piece.relation, tuple(map(change, piece.evidence)))
        return change(piece) if isinstance(piece, Term) else piece

    return tuple(map(changed, text))


def worded(text: Prose, words: Language | None = None) -> Iterator[Piece]:
    """Yield a text's words and mathematics in the order of a language, which is by default English."""
    words = words or language()
    for phrase in text:
        if not isinstance(phrase, Phrase):
            yield phrase
            continue
        for piece in filter(None, _MARKUP.split(words[phrase.key])):
            if piece.startswith("{"):
                yield from worded(phrase.values[piece[1:-1]], words)
            else:
                yield Code(piece[1:-1]) if piece.startswith("`") else piece
