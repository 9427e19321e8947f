"""A worked derivation as a document."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import sympy as sp

from derive.emit.documents.escaping import latex_code, latex_text, markdown_text
from derive.emit.documents.experiment import experiment, experiment_kind
from derive.emit.documents.formats import (
    COLUMNS,
    Format,
    LatexFormat,
    MarkdownFormat,
    PandocFormat,
    RstFormat,
    TextFormat,
)
from derive.emit.documents.listing import in_solid_blocks, listing, narrowed
from derive.emit.documents.notebook import Cell, notebook_json
from derive.emit.documents.pdf import compile_pdf, engine_for
from derive.emit.documents.scripts import Script, scripts_in, with_installed_font
from derive.emit.documents.wide_text import columns, wrapped
from derive.emit.templates import render
from derive.languages import Language, language
from derive.notation.symbols import glyph
from derive.notation.tree import symbol
from derive.spec.types import ModelSpec, Spec
from derive.steps.equations import sympy_equations
from derive.steps.outline import CODE, Steps
from derive.steps.wording import CLAUSES, Code, Prose, listed, prose, sentences

_CODE_COLUMNS = 78  # what a page of LaTeX's article class holds, in small type
_FLAVORS = {"github": MarkdownFormat, "pandoc": PandocFormat}
_EXPERIMENTS = {
    "network": "notebook.network",
    "outputs": "notebook.outputs",
    "regression": "notebook.regression",
    "classes": "notebook.classes",
    "transform": "notebook.transform",
}


def _lead(steps: Steps, code: str) -> Prose:
    """Return what introduces the code, with its name for each quantity that the text shows otherwise."""
    words = set(re.findall(r"\w+", code))
    terms = (term for step in steps for line in step.claims() for term in line.terms)
    shown = {part.name for term in terms for part in term.walk() if part.kind == "symbol"}
    renamed = [
        prose("code.name", letter=symbol(role), name=Code(name))
        for role, name in steps.code_names.items()
        if name in words and role in shown and steps.glyphs[role] != glyph(name)
    ]
    names = prose("code.renamed", names=listed(renamed, CLAUSES)) if renamed else ()
    return sentences(prose("code.lead"), names)


def _underlined(heading: str, rule: str) -> str:
    lines = wrapped(heading, COLUMNS)
    return "\n".join([*lines, rule * min(COLUMNS, max(map(columns, lines)))])


class Explanation:
    """A worked derivation. It prints as text, and shows as typeset mathematics in a notebook."""

    def __init__(self, steps: Steps, textbook_source: str | None, words: Language | None = None) -> None:
        self._words = words or language()
        self._title = self._words.title(steps.spec.title)
        self._steps = steps
        self._code = listing(textbook_source) if textbook_source else ""

    def _parts(self, style: Format, code: str) -> dict[str, Any]:
        """Return what every template takes: the sections, and the code with what introduces it."""
        sections = [
            {"title": self._words[section.heading], "steps": [style.blocks(step) for step in section.steps]}
            for section in self._steps.sections
            if section.key != CODE
        ]
        closing = [section for section in self._steps.sections if section.key == CODE]
        remarks = [step.reason for section in closing for step in section.steps]
        return {
            "sections": sections,
            "code_heading": self._words["heading.code"],
            "lead": "\n\n".join(map(style.sentence, [_lead(self._steps, self._code), *remarks])),
            "code": code if closing else "",
        }

    @cached_property
    def equations(self) -> dict[str, sp.Basic]:
        """Each equation's label, with its SymPy Eq, or a Tuple of them if it covers several lines."""
        return sympy_equations(self._steps)

    @property
    def labels(self) -> list[tuple[str, ...]]:
        """The labels of each numbered display, as a document cites them."""
        style = RstFormat(self._steps, self._words)
        return [style.labels(step) for step in self._steps if step.lines]

    @property
    def sections(self) -> list[str]:
        """The names of the sections, as `explain` takes them."""
        return list(dict.fromkeys(section.key for section in self._steps.sections))

    def _latex_writer(self, template: str) -> Callable[[list[Script]], str]:
        """Return what writes the LaTeX, given the scripts for which it must choose fonts."""
        code = in_solid_blocks(narrowed(latex_code(self._code), _CODE_COLUMNS))
        parts = self._parts(LatexFormat(self._steps, self._words), code)
        return lambda scripts: render(template, title=latex_text(self._title), scripts=scripts, **parts)

    def latex(self, fragment: bool = False) -> str:
        """Return a whole LaTeX document, or a fragment for \\input that needs only amsmath.

        Either needs XeLaTeX if it holds a script that TeX's own fonts lack, such as Chinese.
        """
        write = self._latex_writer(f"latex/{'fragment' if fragment else 'document'}.tex.jinja")
        return write(scripts_in(write([])))

    def markdown(self, flavor: str = "github") -> str:
        """Return Markdown with mathematics between dollar signs.

        "github" also suits MkDocs, Sphinx and Jupyter. "pandoc" converts to Word, Typst and LaTeX.
        """
        if not isinstance(flavor, str) or flavor not in _FLAVORS:
            raise ValueError(f"there is no flavor {flavor!r}; choose from {', '.join(_FLAVORS)}")
        parts = self._parts(_FLAVORS[flavor](self._steps, self._words), self._code)
        return render("markdown/derivation.md.jinja", title=markdown_text(self._title), **parts)

    def rst(self) -> str:
        """Return reStructuredText for Sphinx, with rubrics for headings, which fit anywhere in a page."""
        parts = self._parts(RstFormat(self._steps, self._words), self._code)
        title = re.sub(r"([^\w\s]|_)", r"\\\1", " ".join(self._title.split()))
        return render("rst/derivation.rst.jinja", title=title, **parts)

    def text(self) -> str:
        """Return Unicode text for a terminal."""
        parts = self._parts(TextFormat(self._steps, self._words), narrowed(self._code, COLUMNS - 4))
        return render("text/derivation.txt.jinja", title=self._title, underlined=_underlined, **parts)

    def pdf(self) -> bytes:
        """Return a PDF. Raises OSError if the TeX engine or a font that it needs is not installed."""
        write = self._latex_writer("latex/document.tex.jinja")
        bare = write([])
        engine = engine_for(bare)
        return compile_pdf(write(list(map(with_installed_font, scripts_in(bare)))), engine)

    def notebook(self) -> str:
        """Return a Jupyter notebook as JSON: the derivation, its code, and a small fit with its plot."""
        style = MarkdownFormat(self._steps, self._words)
        parts = self._parts(style, self._code)
        text = render(
            "markdown/derivation.md.jinja", title=markdown_text(self._title), **parts | {"code": ""}
        )
        cells: list[Cell] = [("markdown", section.strip()) for section in re.split(r"\n(?=## )", text)]
        if parts["code"]:
            purpose = style.sentence(prose(_EXPERIMENTS[experiment_kind(self._steps.spec)]))
            cells += [
                ("markdown", f"## {parts['code_heading']}\n\n{parts['lead']}"),
                ("code", self._code),
                ("markdown", f"## {self._words['heading.experiment']}\n\n{purpose}"),
            ]
            cells += [("code", source) for source in experiment(self._steps.derivation, self._code)]
        return notebook_json(cells)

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
