"""A formula as people type and paste it, to tokens that remember their column."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from derive.errors import SpecError

WORDS = ("if", "else", "and", "or", "not")
_SUPERSCRIPTS = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾", "0123456789+-()", strict=True))
_SIGNS = {
    **dict.fromkeys("×·⋅∗∙•", "*"),
    **dict.fromkeys("÷∕⁄", "/"),
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("≤⩽", "<="),
    **dict.fromkeys("≥⩾", ">="),
    "≠": "!=",
    "ˆ": "^",
    "√": " sqrt ",
}
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)"
    r"|(?P<sign>\*\*|<=|>=|==|!=|[-+*/^(),<>])"
    r"|(?P<stray>\S)"
)
_STRAY_HINTS = {
    "|": "write abs(x) for |x|, and `or` between conditions",
    "!": "write factorial(y) for y!",
    "=": "give only the right-hand side of the formula; `==` compares",
    "&": "write `and` between conditions",
    ".": "call a function by its bare name, as exp(x)",
    "\\": "put a formula in LaTeX between dollar signs, or type it as plain text: a/b, sqrt(x)",
    "$": "a formula in LaTeX has a dollar sign at each end",
    **dict.fromkeys("[]{}", "group with round brackets"),
}


@dataclass(frozen=True)
class Token:
    """A number, a name, one of WORDS or a sign."""

    kind: Literal["number", "name", "word", "sign"]
    text: str
    column: int


def _plain(text: str) -> tuple[str, list[int]]:
    """Return the text in plain characters, and the typed column of each."""
    pieces = []
    for index, character in enumerate(text):
        if character in _SUPERSCRIPTS:  # before NFKC, which would read x² as the name x2
            opening = "" if index and text[index - 1] in _SUPERSCRIPTS else "^("
            closing = "" if text[index + 1 : index + 2] in _SUPERSCRIPTS else ")"
            piece = opening + _SUPERSCRIPTS[character] + closing
        elif unicodedata.category(character) == "Cf":  # invisible marks that come along with pasted text
            piece = ""
        else:
            decomposition = unicodedata.decomposition(character)
            if decomposition.startswith("<super>"):
                raise SpecError(f"cannot read the superscript `{character}`", column=index + 1, hint="use ^")
            piece = "".join(_SIGNS.get(c, c) for c in unicodedata.normalize("NFKC", character))
            piece = f"({piece})" if decomposition.startswith("<fraction>") else piece
        pieces.append(piece)
    return "".join(pieces), [column for column, piece in enumerate(pieces, 1) for _ in piece]


def _check_neighbours(left: Token, right: Token) -> None:
    """Refuse two values with no operator between them: x^2/2s^2 has no safe reading."""
    left_is_value = left.kind in ("number", "name") or left.text == ")"
    right_is_value = right.kind in ("number", "name") or (right.text == "(" and left.kind != "name")
    if left_is_value and right_is_value:
        hint = f"write {left.text}*{right.text} to multiply"
        if left.text in ("sqrt", "exp", "log", "ln"):
            hint = f"write {left.text}({right.text})"
        problem = f"an operator is missing between `{left.text}` and `{right.text}`"
        raise SpecError(problem, column=right.column, hint=hint)


def _check_brackets(tokens: list[Token]) -> None:
    opened = []
    for token in tokens:
        if token.text == "(":
            opened.append(token)
        elif token.text == ")":
            if not opened:
                raise SpecError("this `)` closes nothing", column=token.column)
            opened.pop()
    if opened:
        raise SpecError("this `(` is never closed", column=opened[-1].column)


def tokenize(text: str) -> list[Token]:
    """Split a formula into tokens, refusing stray characters, missing operators and unmatched brackets."""
    plain, columns = _plain(text)
    tokens = []
    for match in _TOKEN.finditer(plain):
        piece = match.group()
        column = columns[match.start()]
        if match.lastgroup == "stray":
            raise SpecError(f"{piece!r} has no meaning here", column=column, hint=_STRAY_HINTS.get(piece))
        if match.lastgroup == "name":
            tokens.append(Token("word" if piece in WORDS else "name", piece, column))
        else:
            tokens.append(Token("number" if match.lastgroup == "number" else "sign", piece, column))
    for left, right in pairwise(tokens):
        _check_neighbours(left, right)
    _check_brackets(tokens)
    return tokens
