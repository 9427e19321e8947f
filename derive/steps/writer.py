"""Collects the steps of a derivation as they are written."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import sympy as sp

from derive.notation.cases import lifted
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.definitions import DefinedNames
from derive.notation.from_sympy import Display
from derive.notation.line_breaking import Parts
from derive.notation.lines import Line
from derive.notation.numerals import is_decimal
from derive.notation.symbols import choose_notation, parameter_symbol
from derive.notation.tree import ZERO, Term, compare, number, row
from derive.spec.network import activation_settings
from derive.spec.parser import spelled_out
from derive.spec.types import Column, ModelSpec, ParameterSpec, Spec, SupportSpec, definitions_of
from derive.steps.outline import CODE, RECAP, Section, Step, Steps
from derive.steps.wording import CLAUSES, NOTES, Code, Prose, Value, listed, prose, sentences, with_terms
from derive.symbolic.model import ModelDerivation
from derive.symbolic.transform import TransformDerivation

_DIGITS = 12  # of a number that is not rational
# What the letters in a formula mean, for those that not every reader knows.
_LEGENDS = {
    "Phi": "legend.normal-cdf",
    "phi": "legend.normal-density",
    "expit": "legend.sigmoid",
    "gamma": "legend.gamma",
    "beta": "legend.beta",
    "digamma": "legend.digamma",
    "GammaP": "legend.lower-gamma",
    "GammaQ": "legend.upper-gamma",
    "BetaI": "legend.incomplete-beta",
    "StudentT": "legend.student-cdf",
    "besseli": "legend.besseli",
    "besselk": "legend.besselk",
    "zeta": "legend.zeta",
    "gammainc": "legend.gammainc",
    "gammaincc": "legend.gammaincc",
    "erfcx": "legend.erfcx",
    "voigt": "legend.voigt",
    "partials": "legend.partials",
    "indicator": "legend.indicator",
}
_SUPPORTS = {
    "positive": "range.positive",
    "unit": "range.unit",
    "binary": "range.binary",
    "signed": "range.signed",
    "count": "range.count",
}
_INTERVALS = {  # by whether each end is finite
    (True, True): "range.between",
    (True, False): "range.at-least",
    (False, True): "range.at-most",
}


def constant(value: sp.Expr) -> Term:
    """Return a number as a decimal, or as a fraction if its decimal would not end."""
    exact = Fraction(value.p, value.q) if value.is_Rational else Fraction(str(value.evalf(_DIGITS)))
    return number(exact) if is_decimal(exact) else number(exact.numerator) / number(exact.denominator)


def defined_roles(spec: Spec) -> dict[str, tuple[str, ...]]:
    """Return a role for each of the author's definitions, whose one wish is the author's name."""
    return {f":{each.name}": (each.name,) for each in definitions_of(spec)}


class Writer:
    """A derivation in the making."""

    def __init__(
        self,
        spec: Spec,
        roles: Mapping[str, Sequence[str]],
        parameters: Iterable[ParameterSpec | Column],
        symbols: Mapping[str, str] | None,
        notation: Notation = DEFAULT,
    ) -> None:
        self.spec = spec
        if isinstance(spec, ModelSpec):
            parameters = (*activation_settings(spec), *parameters)
        self.glyphs = choose_notation({**defined_roles(spec), **roles}, parameters, symbols, notation)
        self.absorbed = False
        self.matrices: dict[str, tuple[Term, Term]] = {}
        self.everywhere: dict[str, Value] = {}  # the placeholders that any sentence may use
        self._defined = DefinedNames(self.glyphs)
        self._parts = Parts(self.glyphs)
        self._sections: dict[tuple[str, str], list[Step]] = {}
        self._unexplained = dict(_LEGENDS)

    def section(self, heading: str, key: str | None = None) -> None:
        """Go on in a section. An author asks for it by its key, by default the last part of its heading's."""
        self._steps = self._sections.setdefault((heading, key or heading.removeprefix("heading.")), [])

    def code_section(self) -> None:
        """Go on in the remarks above the listing, where all talk of `fit` and of floating point belongs."""
        self.section("heading.code", CODE)

    def prose(self, text: str | Prose, **values: Value) -> Prose:
        return prose(text, **self.everywhere | values) if isinstance(text, str) else text

    def say(self, text: str | Prose, **values: Value) -> None:
        """Add a remark with no display."""
        self._steps.append(Step(self._reason(text, values)))

    def step(self, labels: str, text: str | Prose, *lines: Line, **values: Value) -> None:
        """Add a numbered display under one or more labels, with the sentence that gives its reason."""
        reason = self._reason(text, values)
        lines, definitions = self._defined.named(lines)
        shown, parts = self._parts.shorten([self._unnested(line) for line in (*lines, *definitions)])
        parts = (*parts, *shown[len(lines) :])
        used = [part for line in (*lines, *definitions) for term in line.terms for part in term.walk()]
        names = {
            part.name.replace("trigamma", "digamma") if part.kind == "call" else part.kind for part in used
        }
        names |= {"partials" for name in names if re.search(r"_\d\d+$", name)}
        example = next((part for part in used if part.kind == "indicator"), ZERO)
        new = [name for name in self._unexplained if name in names]
        spelled = {name: name for name in new if name not in self.glyphs}  # those that have no letter here
        legend = listed((prose(self._unexplained.pop(n), bracket=example, **spelled) for n in new), CLAUSES)
        self._steps.append(Step(reason, shown[: len(lines)], tuple(labels.split()), parts, legend))

    def _unnested(self, line: Line) -> Line:
        """Return a line with its cases on the outside, wherever that takes no new names for parts."""
        pairs = ((term, lifted(term)) for term in line.terms)
        return replace(line, terms=tuple(new if new == old or self.fits(new) else old for old, new in pairs))

    def _reason(self, text: str | Prose, values: Mapping[str, Value]) -> Prose:
        return with_terms(self.prose(text, **values), self._defined.in_text)

    def fits(self, term: Term) -> bool:
        """Whether a term can be shown without names for its parts."""
        return self._parts.fits(term.by_name())

    def lines(self, label: str) -> tuple[Line, ...]:
        """Return the lines of an earlier display, or none if no display has that label."""
        written = (step for steps in self._sections.values() for step in steps)
        return next((step.lines for step in written if label in step.labels), ())

    def recap(self, text: str, *lines: Line, **values: Value) -> None:
        """Add the closing section, which repeats the first and the last term of some lines."""
        self.section("heading.recap", RECAP)
        self.step("recap", text, *(Line((line.terms[0], line.terms[-1])) for line in lines), **values)

    def explained(self, *names: str) -> None:
        """Note that the text itself has said what some functions are."""
        for name in names:
            self._unexplained.pop(name, None)

    def introduce(self, parameter: ParameterSpec) -> Prose:
        """Return a parameter with its domain, and with its typed name where that differs from its symbol."""
        letter = parameter_symbol(parameter)
        shown = compare(letter, ">", ZERO) if parameter.domain == "positive" else letter
        notes = [prose("names.unit-note")] if parameter.domain == "unit" else []
        return self._with_notes(parameter, shown, notes)

    def _with_notes(self, declared: ParameterSpec | Column, shown: Term, notes: list[Prose]) -> Prose:
        name = declared.name if keyword.iskeyword(declared.name) else declared.keyword
        if (
            isinstance(self.spec, ModelSpec) and self.spec.curve and declared.name == "b"
        ):  # no intercept has it
            name = "b"
        if spelled_out(self.glyphs[parameter_symbol(declared).name].text) != spelled_out(name):
            notes = [*notes, prose("names.code-note", name=Code(name))]
        return prose("names.with-notes", it=shown, notes=listed(notes, NOTES)) if notes else (shown,)

    def known(self, column: Column) -> Prose:
        """Return a sample's value of a data column, with its typed name where that differs."""
        return self._with_notes(column, row(parameter_symbol(column)), [])

    def describe_data(self, columns: Sequence[Column], show: Display) -> Prose:
        """Return the sentences that introduce the data columns."""
        if not columns:
            return ()
        text = "names.columns" if len(columns) > 1 else "names.column"
        ranges = (self.describe_support(row(parameter_symbol(c)), c.support, show) for c in columns)
        return sentences(prose(text, them=listed(map(self.known, columns))), *ranges)

    def describe_support(self, variable: Term, support: SupportSpec, show: Display) -> Prose:
        """Return the sentence that says which values a variable takes, or nothing for the whole line."""
        ends = bool(support.low.is_finite), bool(support.high.is_finite)
        text = _SUPPORTS.get(support.kind) or _INTERVALS.get(ends, "")
        return prose(text, it=variable, low=show(support.low), high=show(support.high))

    def describe(self, parameters: Sequence[ParameterSpec]) -> Prose:
        """Return the sentences that introduce the parameters and the settings."""
        free = [self.introduce(p) for p in parameters if p.value is None]
        text = "names.parameters" if len(free) > 1 else "names.parameter"
        defaults = (
            prose("names.setting", it=self.introduce(p), value=constant(p.value))
            for p in parameters
            if p.value is not None
        )
        return sentences(prose(text, them=listed(free)) if free else (), *defaults)

    def finish(
        self, code_names: Mapping[str, str], derivation: ModelDerivation | TransformDerivation
    ) -> Steps:
        self.code_section()
        sections = [
            Section(heading, tuple(steps), key)
            for (heading, key), steps in self._sections.items()
            if steps or key == CODE
        ]
        sections.sort(key=lambda section: section.key == CODE)
        return Steps(self.glyphs, tuple(sections), code_names, derivation, self.matrices, self.absorbed)
