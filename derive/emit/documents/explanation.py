"""A worked derivation as a document."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import sympy as sp

from derive.emit.documents.escaping import ascii_code, latex_text, markdown_text
from derive.emit.documents.formats import COLUMNS, Format, LatexFormat, MarkdownFormat, TextFormat
from derive.emit.documents.listing import in_solid_blocks, listing, narrowed
from derive.emit.documents.pdf import compile_pdf
from derive.emit.templates import render
from derive.notation.symbols import glyph
from derive.notation.tree import symbol
from derive.spec.types import ModelSpec, Spec
from derive.steps.equations import sympy_equations
from derive.steps.outline import CODE, Code, Prose, Steps
from derive.steps.writer import listed, prose, sentences

_CODE_COLUMNS = 78  # what a page of LaTeX's article class holds, in small type
_CODE_LEAD = "This code computes the formulas above, rearranged where they would lose digits."


def _lead(steps: Steps, code: str) -> Prose:
    """Return what introduces the code, with its name for each quantity that the text shows otherwise."""
    words = set(re.findall(r"\w+", code))
    renamed = [
        prose("{letter} is {name}", letter=symbol(role), name=Code(name))
        for role, name in steps.code_names.items()
        if name in words and role in steps.glyphs and steps.glyphs[role] != glyph(name)
    ]
    return sentences(prose(_CODE_LEAD), prose("In it, {names}.", names=listed(renamed)) if renamed else ())


class Explanation:
    """A worked derivation. It prints as text, and shows as typeset mathematics in a notebook."""

    def __init__(self, steps: Steps, textbook_source: str) -> None:
        self._steps = steps
        self._code = listing(textbook_source)

    def _render(self, template: str, style: Format, **context: Any) -> str:
        sections = [
            {"title": section.title, "steps": [style.blocks(step) for step in section.steps]}
            for section in self._steps.sections
            if section.key != CODE
        ]
        closing = [section for section in self._steps.sections if section.key == CODE]
        remarks = [step.reason for section in closing for step in section.steps]
        lead = "\n\n".join(map(style.sentence, [_lead(self._steps, self._code), *remarks]))
        return render(template, sections=sections, lead=lead, **context | ({} if closing else {"code": ""}))

    @cached_property
    def equations(self) -> dict[str, sp.Basic]:
        """Each equation's label, with its SymPy Eq, or a Tuple of them if it covers several lines."""
        return sympy_equations(self._steps)

    @property
    def sections(self) -> list[str]:
        """The names of the sections, as `explain` takes them."""
        return list(dict.fromkeys(section.key for section in self._steps.sections))

    def latex(self, fragment: bool = False) -> str:
        """Return a whole LaTeX document, or a fragment for \\input that needs only amsmath."""
        return self._render(
            f"latex/{'fragment' if fragment else 'document'}.tex.jinja",
            LatexFormat(self._steps),
            title=latex_text(self._steps.spec.title),
            code=narrowed(in_solid_blocks(ascii_code(self._code)), _CODE_COLUMNS),
        )

    def markdown(self) -> str:
        """Return Markdown with mathematics between dollar signs, for GitHub, MkDocs, Sphinx and Jupyter."""
        title = markdown_text(self._steps.spec.title)
        return self._render(
            "markdown/derivation.md.jinja", MarkdownFormat(self._steps), title=title, code=self._code
        )

    def text(self) -> str:
        """Return Unicode text for a terminal."""
        code = narrowed(self._code, COLUMNS - 4)
        return self._render(
            "text/derivation.txt.jinja", TextFormat(self._steps), title=self._steps.spec.title, code=code
        )

    def pdf(self) -> bytes:
        """Return a PDF. Raises OSError if no TeX engine is installed."""
        return compile_pdf(self.latex())

    def __repr__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        return self.markdown()


def index_page(specs: Iterable[Spec]) -> str:
    """Return the Markdown page that lists some derivations, each of which is NAME.md beside it."""
    entries = [
        {"name": spec.name, "title": markdown_text(spec.title), "model": isinstance(spec, ModelSpec)}
        for spec in specs
    ]
    return render("markdown/index.md.jinja", entries=entries)
