"""One step of a derivation in each format: its sentence, and its display."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

from derive.emit.documents.escaping import ascii_code, latex_text, markdown_math
from derive.emit.documents.wide_text import CLOSING, GLUE, OPENING, closed_up, columns, wrapped
from derive.languages import Language
from derive.notation.latex import Latex
from derive.notation.line_breaking import display, relation
from derive.notation.lines import Line
from derive.notation.symbols import Glyphs
from derive.notation.text import Plain
from derive.notation.tree import Term
from derive.steps.outline import Step, Steps
from derive.steps.wording import Code, Prose, Reference, prose, worded

COLUMNS = 88  # of terminal text
_MARGINS = 10  # a display's indent, and the room for its number
_SHORTEST_ROW = 8  # no formula is broken sooner
_LONGEST_LEFT = 20  # a longer left side gets a row of its own
_NARROWEST_CASE = 30  # a value keeps this much room, however long its condition
_BAR, _BEFORE_CONDITION = "⎪ ", "   "
_SIGNS = {"near": "≈", "optimum": "⇔", "update": "←", "assign": "←"}


class Format(ABC):
    def __init__(self, steps: Steps, words: Language) -> None:
        self.glyphs = Glyphs(steps.glyphs, steps.glyphs.notation, words)
        self.words = words
        self.numbers = steps.equations
        self.prefix = ascii_code(steps.spec.name)  # of labels, which outlast any other change of the spec

    @abstractmethod
    def inline(self, line: Line) -> str:
        """Return mathematics within a sentence."""

    @abstractmethod
    def display(self, lines: Sequence[Line], step: Step | None, stop: str) -> str:
        """Return mathematics on lines of its own, and its punctuation. It has the number of any step."""

    def labels(self, step: Step) -> tuple[str, ...]:
        return tuple(f"{self.prefix}:{label}" for label in step.labels)

    def code(self, text: str) -> str:
        return f"`{text}`"

    def reference(self, label: str) -> str:
        return f"({self.numbers[label]})"

    def sentence(self, text: Prose) -> str:
        pieces = []
        for piece in worded(text, self.words):
            if isinstance(piece, Reference):
                pieces.append(self.reference(piece.label))
            elif isinstance(piece, Code):
                pieces.append(self.code(piece.text))
            else:
                line = Line((piece,)) if isinstance(piece, Term) else piece
                pieces.append(line if isinstance(line, str) else self.inline(line))
        return closed_up("".join(pieces).strip())

    def blocks(self, step: Step) -> list[str]:
        """Return a step's paragraphs and displays."""
        blocks = [self.sentence(step.reason)]
        displays = [step.lines, *([part] for part in step.parts)] if step.lines else []
        for place, lines in enumerate(displays):
            stop = "," if step.legend or place < len(displays) - 1 else "."
            if place == 1:
                blocks.append(self.words["joining.where"])
            blocks.append(self.display(lines, None if place else step, stop))
        if step.legend:
            key = "joining.legend-after-parts" if step.parts else "joining.legend"
            blocks.append(self.sentence(prose(key, legend=step.legend)))
        return blocks


class _TeX(Format):
    def chain(self, line: Line) -> str:
        first, *others = map(Latex(self.glyphs, "flat"), line.terms)
        return first + "".join(f" {relation(line, place)[0]} {text}" for place, text in enumerate(others, 1))

    def body(self, lines: Sequence[Line], stop: str) -> str:
        rows = display(lines, self.glyphs, stop)
        return rows[0] if len(rows) == 1 else "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


class LatexFormat(_TeX):
    def inline(self, line: Line) -> str:
        return f"${self.chain(line)}$"

    def sentence(self, text: Prose) -> str:
        """XeTeX breaks lines within a run of Chinese, but not where a formula or a command follows it."""
        return re.sub(rf"(?<=[{CLOSING}])(?=[$\\])", r"\\allowbreak{}", super().sentence(text))

    def code(self, text: str) -> str:
        return rf"\texttt{{{latex_text(text)}}}"

    def reference(self, label: str) -> str:
        return rf"\eqref{{{self.prefix}:{label}}}"

    def display(self, lines: Sequence[Line], step: Step | None, stop: str) -> str:
        if step is None:
            return f"\\[\n{self.body(lines, stop)}\n\\]"
        first, *others = (rf"\label{{{label}}}" for label in self.labels(step))
        equation = f"\\begin{{equation}}{first}\n{self.body(lines, stop)}\n\\end{{equation}}"
        if not others:
            return equation
        # An equation takes only one label, but a group of them takes any number.
        no_letter = r"\renewcommand{\theequation}{\theparentequation}"
        return f"\\begin{{subequations}}{''.join(others)}{no_letter}\n{equation}\n\\end{{subequations}}"


class PandocFormat(_TeX):
    """Markdown for a reader that takes mathematics as it stands, and that knows only LaTeX's own commands."""

    def formula(self, latex: str) -> str:
        return latex.strip()  # pandoc allows no space within the dollar signs

    def inline(self, line: Line) -> str:
        return f"${self.formula(self.chain(line))}$"

    def display(self, lines: Sequence[Line], step: Step | None, stop: str) -> str:
        # Not \tag, which pandoc drops, and under which GitHub stacks a formula in some browsers.
        number = rf" \qquad {self.reference(step.labels[0])}" if step else ""
        anchor = "".join(f'<div id="{label}"></div>\n\n' for label in self.labels(step)) if step else ""
        return f"{anchor}$$\n{self.formula(self.body(lines, stop) + number)}\n$$"


class RstFormat(_TeX):
    """reStructuredText for Sphinx. An escaped space, which does not print, lets markup touch any letter."""

    def inline(self, line: Line) -> str:
        return rf"\ :math:`{' '.join(self.chain(line).split())}`\ "

    def code(self, text: str) -> str:
        return rf"\ ``{text}``\ "

    def reference(self, label: str) -> str:
        own = next(first for first, number in self.numbers.items() if number == self.numbers[label])
        return rf"\ :eq:`{self.prefix}:{own}`\ "

    def display(self, lines: Sequence[Line], step: Step | None, stop: str) -> str:
        option = f":label: {self.labels(step)[0]}\n" if step else ""
        return ".. math::\n" + textwrap.indent(f"{option}\n{self.body(lines, stop)}", "   ")


class MarkdownFormat(PandocFormat):
    """Markdown for GitHub, which reads its own escapes and emphasis within mathematics too."""

    def formula(self, latex: str) -> str:
        return markdown_math(latex)

    def sentence(self, text: Prose) -> str:
        """GitHub finds no formula next to Chinese punctuation."""
        marks = f"[{CLOSING}{OPENING}]"
        return re.sub(rf"(?<={marks})(?=\$)|(?<=\$)(?={marks})", " ", super().sentence(text))


def _folded(text: str, start: str, room: int) -> list[str]:
    """Break a formula before operators, outside as many brackets as it can."""
    if columns(start + text) <= room:
        return [start + text]
    depths = list(accumulate((c in "([{") - (c in ")]}") for c in text))
    gaps = [k for k in range(_SHORTEST_ROW, min(len(text) - 2, room - len(start))) if text[k] == " "]
    if not gaps:
        return [start + text]
    late = [k for k in gaps if k > (room - len(start)) // 3] or gaps
    cut = min(late, key=lambda k: (depths[k], text[k + 1] not in "+−", text[k + 1] not in "·/", -k))
    indent = len(start) + 2 if start.strip() else len(start)  # only the first continued row steps in
    return [start + text[:cut].rstrip(), *_folded(text[cut:].lstrip(), " " * indent, room)]


def _cases(plain: Plain, term: Term, room: int) -> list[str]:
    """Return the rows of some cases, each behind a bar. A condition is never parted from its value's end."""
    options = plain.options(term)
    room -= max(len(when) for _, when in options) + len(_BAR + _BEFORE_CONDITION)
    folded = [_folded(value, "", max(room - 2, _NARROWEST_CASE)) for value, _ in options]
    folded = [[first, *(f"  {text}" for text in rest)] for first, *rest in folded]
    widest = max(len(text) for value in folded for text in value)
    rows = []
    for (*earlier, last), (_, when) in zip(folded, options, strict=True):
        rows += [*earlier, f"{last:{widest}}{_BEFORE_CONDITION}{when}"]
    return [_BAR + text for text in rows]


class TextFormat(Format):
    def inline(self, line: Line) -> str:
        sign = _SIGNS.get(line.relation, "=")
        return f" {sign} ".join(map(Plain(self.glyphs), line.terms)).replace(" ", GLUE)

    def sentence(self, text: Prose) -> str:
        return "\n".join(wrapped(super().sentence(text), COLUMNS)).replace(GLUE, " ")

    def rows(self, line: Line) -> list[str]:
        plain = Plain(self.glyphs)
        left = plain(line.terms[0])
        room = COLUMNS - _MARGINS
        links = [(_SIGNS.get(line.relation, "=") if k == 0 else "=", t) for k, t in enumerate(line.terms[1:])]
        whole = left + "".join(f" {sign} {plain(term)}" for sign, term in links)
        if columns(whole) <= room and all(term.kind != "cases" for _, term in links):
            return [whole]
        cases = [text for _, term in links if term.kind == "cases" for text in _cases(plain, term, room)]
        is_cramped = any(columns(f"{left} = {text}") > room for text in cases)
        rows, lead = ([left], " ") if len(left) > _LONGEST_LEFT or is_cramped else ([], left)
        for sign, term in links:
            start = f"{lead} {sign} "
            if term.kind == "cases":
                first, *rest = _cases(plain, term, room - len(start))
                rows += [start + first, *(" " * len(start) + text for text in rest)]
            else:
                rows += _folded(plain(term), start, room)
            lead = " " * len(lead)
        return rows

    def display(self, lines: Sequence[Line], step: Step | None, stop: str) -> str:
        rows = [f"    {text}" for line in lines for text in self.rows(line)]
        if step:
            rows[-1] += self.reference(step.labels[0]).rjust(COLUMNS - columns(rows[-1]))
        return "\n".join(rows)
