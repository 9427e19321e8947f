"""Keeping displays on the page: by line breaks where they suffice, and else by naming parts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from derive.notation.latex import BREAK, TIMES, Latex
from derive.notation.lines import Line
from derive.notation.symbols import Glyphs, part_glyph
from derive.notation.tree import Term, add, row, symbol
from derive.notation.widths import width

PAGE = 33.6  # em: the text of LaTeX's article class, the narrowest that a fragment is likely to meet
_SIGNS = {
    "near": (r"\approx", 1.4),
    "optimum": (r"\iff", 3.0),
    **dict.fromkeys(["update", "assign"], (r"\leftarrow", 1.6)),
}
_ROOM = PAGE - 4.5  # for a piece that cannot be broken, after an indent and the widest relation
_OUTSIDE, _INSIDE = r"\quad {}", r"\qquad {}"  # the indent of a continued line
_MOST_PIECES = 12  # of one term, so that a display is never taller than a page
_MOST_OPERANDS = 5  # a longer list that does not fit is split
_EQUATION_NUMBER = 3  # em
_NAME, _WORTH_NAMING = 3, 4  # em: the width of a part's name, and of the narrowest part that gets one
_NAMEABLE = ("sum", "product", "fraction", "power", "call", "cases", "indicator")
# These stay in sight, as they are what a step is about.
_UNNAMEABLE = ("over_rows", "over_classes", "integral", "series", "partial")


def relation(line: Line, place: int) -> tuple[str, float]:
    """Return the sign in front of a line's term, with its width."""
    return _SIGNS.get(line.relation if place == 1 else "", ("=", 1.4))


def _pieces(term: Term, glyphs: Glyphs, room: float) -> list[str]:
    """Return a term in pieces, each later one led by the mark of its break."""
    return re.split(f"(?=[{BREAK}{TIMES}])", Latex(glyphs, room=room)(term))


def _opens(text: str) -> int:
    return len(re.findall(r"\\bigg?l", text)) - len(re.findall(r"\\bigg?r", text))


def _fill(pieces: Sequence[str], room: float) -> list[str]:
    """Return full rows. One that continues a bracket is indented further, and ends with the bracket."""
    rows = [pieces[0]]
    depth = _opens(pieces[0])
    closed = False
    for piece in pieces[1:]:
        text = piece[1:]
        if width(rows[-1]) + width(text) <= room and not closed:
            rows[-1] += text
        else:
            text = r"\times " + re.sub(r"^\\(cdot|,) ", "", text) if piece[0] == TIMES else text
            rows.append(f"{_INSIDE if depth else _OUTSIDE} {text}")
        depth += _opens(text)
        closed = depth == 0 and rows[-1].startswith(_INSIDE)
    return [text.strip() for text in rows]


def _right_rows(line: Line, glyphs: Glyphs, room: float) -> list[str]:
    latex = Latex(glyphs)
    links = [(*relation(line, place), term) for place, term in enumerate(line.terms) if place]
    whole = " ".join(f"{sign} {latex(term)}" for sign, _, term in links)
    if width(whole) <= room - _EQUATION_NUMBER:
        return [whole]
    rows = []
    for sign, size, term in links:
        first, *rest = _fill(_pieces(term, glyphs, room - size), room - size)
        rows += [f"{sign} {first}", *rest]
    return rows


def _punctuated(text: str, mark: str) -> str:
    body = text.removesuffix(r" \end{cases}")
    return body + mark + text[len(body) :]


def display(lines: Sequence[Line], glyphs: Glyphs, stop: str) -> list[str]:
    """Return the rows of a display, which ends in `stop`. If there are several, each has an & to align it."""
    lefts = [Latex(glyphs)(line.terms[0]) for line in lines]
    room = PAGE - max(map(width, lefts))
    beside = []
    below = []
    widest = 0.0
    for left, line in zip(lefts, lines, strict=True):
        first, *rest = _right_rows(line, glyphs, room)
        widest = max(widest, *map(width, [first, *rest]))
        beside += [f"{left} &{first}", *(f"&{text}" for text in rest)]
        below += [f"&{left}", *(rf"&\quad {text}" for text in _right_rows(line, glyphs, PAGE - 1))]
        for rows in (beside, below):
            rows[-1] = _punctuated(rows[-1], stop if line is lines[-1] else ",")
    choices = (beside, below) if widest <= room else (below,)
    rows = min(choices, key=lambda rows: len(rows) + sum(_INSIDE in text for text in rows))
    return rows if len(rows) > 1 else [rows[0].replace("&", "", 1)]


class Parts:
    """Names the parts of formulas that are too long. A part keeps its name throughout a derivation."""

    def __init__(self, glyphs: Glyphs) -> None:
        self.glyphs = glyphs
        self.names: dict[Term, Term] = {}

    def fits(self, term: Term) -> bool:
        pieces = _pieces(term, self.glyphs, _ROOM)
        return len(pieces) <= _MOST_PIECES and max(map(width, pieces)) <= _ROOM

    def shorten(self, lines: Sequence[Line]) -> tuple[tuple[Line, ...], tuple[Line, ...]]:
        """Return lines that fit the page, and the definitions of the names that are new in them."""
        pending = list(lines)
        done = []
        while pending:
            line = pending.pop(0)
            shown = []
            for term in line.terms:
                while not self.fits(term):
                    term = _folded(term, self.fits)
                    part = self._choose(term)
                    if part is None:
                        break
                    is_new = part.without_rows() not in self.names
                    name = self._name(part)
                    if is_new:
                        pending.append(Line((name, part), "define"))
                    term = term.put({part: name})
                shown.append(term)
            done.append(replace(line, terms=tuple(shown)))
        return tuple(done[: len(lines)]), tuple(done[len(lines) :])

    def _name(self, part: Term) -> Term:
        """Return a part's name, which is the same with the sample's index and without it."""
        bare = part.without_rows()
        if bare not in self.names:
            self.names[bare] = symbol(f"part {len(self.glyphs)}")
            self.glyphs[self.names[bare].name] = part_glyph(self.glyphs)
        return self.names[bare] if part == bare else row(self.names[bare])

    def _choose(self, term: Term) -> Term | None:
        """Return the part whose name saves the most, among those that would fit on a line of their own."""
        latex = Latex(self.glyphs)
        savings: dict[Term, float] = {}
        # Under an inverse or a prime, f(a) is a function beside its argument, and not a value.
        functions = {t.args[0] for t in term.walk() if t.kind in ("inverse", "prime")}
        for part in list(term.walk())[1:]:
            is_value = part.kind in _NAMEABLE and part not in functions
            if is_value and not any(t.kind in _UNNAMEABLE for t in part.walk()):
                size = width(latex(part))
                if size > _WORTH_NAMING:
                    familiar = 2 if part.without_rows() in self.names else 1
                    savings[part] = savings.get(part, 0) + (
                        familiar * (size - _NAME) if size < _ROOM else 1 / size
                    )
        return max(savings, key=savings.__getitem__, default=None)


def _folded(term: Term, fits: Callable[[Term], bool]) -> Term:
    """Split each long list of short operands in two, so that there is a part to name."""
    args = tuple(_folded(argument, fits) for argument in term.args)
    half = len(args) // 2
    if len(args) > _MOST_OPERANDS and not fits(term):
        if term.kind == "sum":
            return Term("sum", (*args[:half], add(*args[half:])))
        if term.kind == "product" or term.name in ("min", "max"):
            return replace(term, args=(*args[:half], replace(term, args=args[half:])))
    return replace(term, args=args)
