"""One step of a derivation in each format: its sentence, and its display."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from hashlib import sha256

from derive.emit.escaping import ascii_code, latex_text, markdown_math
from derive.emit.plain import Plain
from derive.steps.latex import Latex
from derive.steps.layout import display, relation
from derive.steps.outline import Code, Line, Prose, Reference, Step, Steps
from derive.steps.terms import Term

COLUMNS = 88  # of terminal text
_SIGNS = {"near": "≈", "optimum": "⇔", "update": "←"}
_GLUE = "\u00a0"  # a space at which no line ends


class Format(ABC):
    def __init__(self, steps: Steps) -> None:
        self.glyphs, self.numbers = steps.glyphs, steps.equations

    @abstractmethod
    def inline(self, line: Line) -> str:
        """Return mathematics within a sentence."""

    @abstractmethod
    def display(self, lines: Sequence[Line], label: str | None, stop: str) -> str:
        """Return mathematics on lines of its own, numbered if it has a label, and its punctuation."""

    def code(self, text: str) -> str:
        return f"`{text}`"

    def reference(self, label: str) -> str:
        return f"({self.numbers[label]})"

    def sentence(self, prose: Prose) -> str:
        pieces = []
        for piece in prose:
            if isinstance(piece, Reference):
                pieces.append(self.reference(piece.label))
            elif isinstance(piece, Code):
                pieces.append(self.code(piece.text))
            else:
                line = Line((piece,)) if isinstance(piece, Term) else piece
                pieces.append(line if isinstance(line, str) else self.inline(line))
        return "".join(pieces).strip()

    def blocks(self, step: Step) -> list[str]:
        """Return a step's paragraphs and displays."""
        blocks = [self.sentence(step.reason)]
        if step.lines:
            blocks.append(self.display(step.lines, step.labels[0], "," if step.parts else "."))
        if step.parts:
            blocks.append("where")
            blocks += [
                self.display([part], None, "." if part is step.parts[-1] else ",") for part in step.parts
            ]
        return blocks


class _TeX(Format):
    def chain(self, line: Line) -> str:
        first, *others = map(Latex(self.glyphs, "flat"), line.terms)
        return first + "".join(f" {relation(line, place)[0]} {text}" for place, text in enumerate(others, 1))

    def body(self, lines: Sequence[Line], stop: str) -> str:
        rows = display(lines, self.glyphs, stop)
        return rows[0] if len(rows) == 1 else "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


class LatexFormat(_TeX):
    def __init__(self, steps: Steps) -> None:
        super().__init__(steps)
        self.own = {label: step.labels[0] for step in steps for label in step.labels}
        # Two specs may share a name, and one spec may be included in two notations.
        digest = sha256(f"{steps.spec.toml}{sorted(steps.glyphs.items())}".encode()).hexdigest()[:6]
        self.prefix = f"{ascii_code(steps.spec.name).replace('_', '-')}-{digest}"

    def inline(self, line: Line) -> str:
        return f"${self.chain(line)}$"

    def code(self, text: str) -> str:
        return rf"\texttt{{{latex_text(text)}}}"

    def reference(self, label: str) -> str:
        return rf"\eqref{{{self.prefix}:{self.own[label]}}}"

    def display(self, lines: Sequence[Line], label: str | None, stop: str) -> str:
        if label is None:
            return f"\\[\n{self.body(lines, stop)}\n\\]"
        return f"\\begin{{equation}}\\label{{{self.prefix}:{label}}}\n{self.body(lines, stop)}\n\\end{{equation}}"


class MarkdownFormat(_TeX):
    def inline(self, line: Line) -> str:
        return f"${markdown_math(self.chain(line))}$"

    def display(self, lines: Sequence[Line], label: str | None, stop: str) -> str:
        # Not \tag, under which GitHub stacks a formula letter by letter in some browsers.
        number = rf" \qquad {self.reference(label)}" if label else ""
        return f"$$\n{markdown_math(self.body(lines, stop) + number)}\n$$"


class TextFormat(Format):
    def inline(self, line: Line) -> str:
        return f" {_SIGNS.get(line.relation, '=')} ".join(map(Plain(self.glyphs), line.terms)).replace(
            " ", _GLUE
        )

    def sentence(self, prose: Prose) -> str:
        return textwrap.fill(super().sentence(prose), COLUMNS, break_on_hyphens=False).replace(_GLUE, " ")

    def rows(self, line: Line) -> list[str]:
        plain = Plain(self.glyphs)
        left, room = plain(line.terms[0]), COLUMNS - 10
        links = [(_SIGNS.get(line.relation, "=") if k == 0 else "=", t) for k, t in enumerate(line.terms[1:])]
        whole = left + "".join(f" {sign} {plain(term)}" for sign, term in links)
        if len(whole) <= room and all(term.kind != "cases" for _, term in links):
            return [whole]
        rows, lead = ([left], " ") if len(left) > 24 else ([], left)
        for sign, term in links:
            options = plain.options(term) if term.kind == "cases" else [(plain(term), "")]
            widest = max(len(value) for value, _ in options)
            start = f"{lead} {sign} "
            for value, when in options:
                text = (
                    f"⎪ {value:{widest if widest < 40 else 0}}   {when.replace(' ', _GLUE)}"
                    if when
                    else value
                )
                for operator in "+−·/":
                    text = text.replace(f" {operator} ", f" {operator}{_GLUE}")
                rows += textwrap.wrap(
                    text, room, initial_indent=start, subsequent_indent=" " * (len(start) + 2)
                )
                start = " " * len(start)
            lead = " " * len(lead)
        return [text.replace(_GLUE, " ") for text in rows]

    def display(self, lines: Sequence[Line], label: str | None, stop: str) -> str:
        rows = [f"    {text}" for line in lines for text in self.rows(line)]
        if label:
            rows[-1] += self.reference(label).rjust(COLUMNS - len(rows[-1]))
        return "\n".join(rows)
