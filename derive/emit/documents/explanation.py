"""A worked derivation as a document."""

from collections.abc import Iterable
from typing import Any

from derive.emit.documents.escaping import ascii_code, latex_text, markdown_text
from derive.emit.documents.formats import COLUMNS, Format, LatexFormat, MarkdownFormat, TextFormat
from derive.emit.documents.listing import excerpt, narrowed
from derive.emit.documents.pdf import compile_pdf
from derive.emit.templates import render
from derive.spec.types import ModelSpec, Spec
from derive.steps.outline import Steps
from derive.steps.writer import prose

_CODE_COLUMNS = 78  # what a page of LaTeX's article class holds, in small type
_CODE_LEAD = "The emitted module computes these formulas, rearranged where they would lose digits."


class Explanation:
    """A worked derivation. It prints as text, and shows as typeset mathematics in a notebook."""

    def __init__(self, steps: Steps, module_source: str) -> None:
        self._steps = steps
        self._code = excerpt(module_source, steps.functions)

    def _render(self, template: str, style: Format, **context: Any) -> str:
        sections = [
            {"title": section.title, "steps": [style.blocks(step) for step in section.steps]}
            for section in self._steps.sections
        ]
        lead = style.sentence(prose(_CODE_LEAD))
        return render(template, sections=sections, lead=lead, **context)

    def latex(self, fragment: bool = False) -> str:
        """Return a whole LaTeX document, or a fragment for \\input that needs only amsmath."""
        return self._render(
            f"latex/{'fragment' if fragment else 'document'}.tex.jinja",
            LatexFormat(self._steps),
            title=latex_text(self._steps.spec.title),
            code=narrowed(ascii_code(self._code), _CODE_COLUMNS),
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
