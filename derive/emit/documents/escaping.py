"""A user's text as text, in LaTeX and in Markdown, and LaTeX that Markdown leaves alone."""

import re
import unicodedata

from derive.emit.documents.wide_text import is_wide
from derive.notation.symbols import GREEK
from derive.spec.parser import spelled_out

_LONGEST_WORD = 24
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_MARKS = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "|": "bar", "<": "less", ">": "greater"}
_SIGNS = {"ς": "varsigma", "≤": "le", "≥": "ge", "≠": "ne", "×": "times", "±": "pm", "→": "to", "∞": "infty"}
_LATEX = {
    **{c: f"\\{c}" for c in "_%&#${}"},
    **{c: f"\\{name}{{}}" for c, name in _LETTERS.items()},
    **{c: f"\\text{name}{{}}" for c, name in _MARKS.items()},
    **{c: f"$\\{name}$" for c, name in _SIGNS.items()},
    **{g.text: f"${g.latex}$" for g in GREEK.values()},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{"`": "{}`", '"': "''", "[": "{[}", "]": "{]}", "‘": "`", "’": "'", "“": "``", "”": "''"},
    **{"–": "--", "—": "---", "−": "$-$", "²": "$^2$", "³": "$^3$"},
    **{"°": r"$^\circ$", "·": r"$\cdot$", "§": r"\S{}", "©": r"\copyright{}", "£": r"\pounds{}"},
}
# Markdown reads a backslash before punctuation as an escape, and GitHub does so within mathematics too.
_MARKDOWN_PROOF = {
    r"\,": r"\thinspace ",
    r"\;": r"\enspace ",
    r"\_": r"\underline{\enspace}",
    r"\\[2ex]": r"\cr ",
    "\\\\": r"\cr ",
    "<": r"\lt ",
    ">": r"\gt ",
    "](": "] (",
}


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    base, *marks = list(unicodedata.normalize("NFKD", character))
    if base == character or is_wide(character):
        return character if character.isprintable() else ""
    text = _latex_character(base)
    if not text.isascii() or not all(mark in _ACCENTS or mark.isascii() for mark in marks):
        return character
    for mark in marks:
        text = f"\\{_ACCENTS[mark]}{{{text}}}" if mark in _ACCENTS else text + _latex_character(mark)
    return text


def latex_text(text: str) -> str:
    """Return text in ASCII as far as TeX's own fonts reach. Other scripts pass through, for XeTeX."""

    def escaped(word: str) -> str:
        characters = list(map(_latex_character, word))
        may_break_anywhere = len(word) > _LONGEST_WORD and all(map(str.isascii, characters))
        return (r"\allowbreak{}" if may_break_anywhere else "").join(characters)

    return " ".join(map(escaped, unicodedata.normalize("NFC", text).split(" ")))


def latex_code(code: str) -> str:
    """Return Python for a verbatim block. Letters that would need no XeTeX in the text need none here."""
    return "".join(ascii_code(c) if _latex_character(c).isascii() else c for c in code)


def ascii_code(code: str) -> str:
    """Return Python with its other letters spelled out."""
    return "".join(
        c if c.isascii() else spelled_out(c) if c != spelled_out(c) else f"u{ord(c):04x}" for c in code
    )


def markdown_text(text: str) -> str:
    """Return text in which no dialect of Markdown finds markup."""
    escaped = re.sub(
        r"[&<>$~|^@]", lambda found: f"&#{ord(found[0])};", re.sub(r"[\\`*_{}\[\]#]", r"\\\g<0>", text)
    )
    # GitHub looks for mathematics after it has read the entities.
    return escaped.replace("&#36;", "<span>&#36;</span>")


def markdown_math(latex: str) -> str:
    """Return the same formula with nothing in it that Markdown would take for its own."""
    pattern = "|".join(map(re.escape, sorted(_MARKDOWN_PROOF, key=len, reverse=True)))
    latex = re.sub(pattern, lambda found: _MARKDOWN_PROOF[found[0]], latex)
    latex = re.sub(r"(?<![A-Za-z0-9])_", " _ ", latex)  # or it could open an emphasis
    return "\n".join(" ".join(line.split()) for line in latex.splitlines())
