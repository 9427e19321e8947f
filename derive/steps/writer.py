"""Collects the steps of a derivation as they are written."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

import sympy as sp

from derive.notation.conventions import DEFAULT, Notation
from derive.notation.from_sympy import Display
from derive.notation.line_breaking import Parts
from derive.notation.lines import Line
from derive.notation.numerals import is_decimal
from derive.notation.symbols import choose_notation, parameter_symbol
from derive.notation.tree import ZERO, Term, compare, number, row, symbol
from derive.spec.parser import spelled_out
from derive.spec.types import Column, Parameter, Spec, Support
from derive.steps.outline import CODE, RECAP, Code, Prose, Reference, Section, Step, Steps
from derive.symbolic.model import ModelDerivation
from derive.symbolic.transform import TransformDerivation

Value = str | Term | Line | Code | Prose
_DIGITS = 12  # of a number that is not rational
# What the letters in a formula mean, for those that not every reader knows.
_LEGENDS = {
    "Phi": "{Phi} is the standard normal distribution function",
    "phi": "{phi} is the standard normal density",
    "gamma": "{gamma} is the gamma function",
    "beta": "{beta} is the beta function",
    "digamma": "{digamma} is the digamma function",
    "GammaP": "{GammaP} is the regularized lower incomplete gamma function",
    "GammaQ": "{GammaQ} is the regularized upper incomplete gamma function",
    "BetaI": "{BetaI} is the regularized incomplete beta function, whose limit is its last argument",
    "StudentT": "{StudentT} is Student's distribution function, with the degrees of freedom first",
    "besseli": "besseli is the modified Bessel function of the first kind, with its order first",
    "besselk": "besselk is the modified Bessel function of the second kind, with its order first",
    "zeta": "zeta is the zeta function, Riemann's of one argument and Hurwitz's of two",
    "gammainc": "gammainc is the regularized lower incomplete gamma function",
    "gammaincc": "gammaincc is the regularized upper incomplete gamma function",
    "partials": "a pair of numbers above a function counts its derivatives in each argument",
    "indicator": "an indicator such as {bracket} is 1 if its condition holds and 0 if not",
}
_SUPPORTS = {
    "positive": "The value of {it} is positive.",
    "unit": "The value of {it} lies between 0 and 1.",
    "binary": "The value of {it} is 0 or 1.",
    "signed": "The value of {it} is {low} or {high}.",
    "count": "The value of {it} is a count.",
}
_INTERVALS = {  # by whether each end is finite
    (True, True): "The value of {it} lies between {low} and {high}.",
    (True, False): "The value of {it} is at least {low}.",
    (False, True): "The value of {it} is at most {high}.",
}


def prose(text: str, **values: Value) -> Prose:
    """Return a sentence. {name} is a given value or else a symbol, {@label} an equation, `name` is code.

    A user's text comes in only as a value, so it is never read as markup.
    """
    pieces: list[str | Term | Line | Reference | Code] = []
    for piece in re.split(r"(\{@?[\w-]+\}|`[^`]+`)", text):
        inner = piece[1:-1]
        if piece.startswith("`"):
            pieces.append(Code(inner))
        elif piece.startswith("{@"):
            pieces.append(Reference(inner[1:]))
        elif piece.startswith("{"):
            value = values.get(inner, symbol(inner))
            pieces += value if isinstance(value, tuple) and not isinstance(value, Code) else [value]
        elif piece:
            pieces.append(piece)
    return tuple(pieces)


def listed(items: Iterable[Value], last: str = " and ", gap: str = ", ") -> Prose:
    """Return "a, b and c"."""
    items = list(items)
    gaps = ["", *[gap] * (len(items) - 2), last]
    return tuple(
        piece for gap, item in zip(gaps, items, strict=False) for piece in prose(gap + "{it}", it=item)
    )


def sentences(*each: Prose) -> Prose:
    """Return whole sentences as one paragraph, less those that are empty."""
    return listed(filter(None, each), " ", " ")


def constant(value: sp.Expr) -> Term:
    """Return a number as a decimal, or as a fraction if its decimal would not end."""
    exact = Fraction(value.p, value.q) if value.is_Rational else Fraction(str(value.evalf(_DIGITS)))
    return number(exact) if is_decimal(exact) else number(exact.numerator) / number(exact.denominator)


class Writer:
    """A derivation in the making."""

    def __init__(
        self,
        spec: Spec,
        roles: Mapping[str, Sequence[str]],
        parameters: Iterable[Parameter | Column],
        symbols: Mapping[str, str] | None,
        notation: Notation = DEFAULT,
    ) -> None:
        self.spec = spec
        self.glyphs = choose_notation(roles, parameters, symbols, notation)
        self.absorbed = False
        self.matrices: dict[str, tuple[Term, Term]] = {}
        self.everywhere: dict[str, Value] = {}  # the placeholders that any sentence may use
        self._parts = Parts(self.glyphs)
        self._sections: dict[tuple[str, str], list[Step]] = {}
        self._unexplained = dict(_LEGENDS)

    def section(self, title: str, key: str | None = None) -> None:
        """Go on in a section. An author asks for it by its key, which is by default its title."""
        self._steps = self._sections.setdefault((title, key or title.lower().replace(" ", "-")), [])

    def code_section(self) -> None:
        """Go on in the remarks above the listing, where all talk of `fit` and of floating point belongs."""
        self.section("In NumPy", CODE)

    def prose(self, text: str | Prose, **values: Value) -> Prose:
        return prose(text, **self.everywhere | values) if isinstance(text, str) else text

    def say(self, text: str | Prose, **values: Value) -> None:
        """Add a remark with no display."""
        self._steps.append(Step(self.prose(text, **values)))

    def step(self, labels: str, text: str | Prose, *lines: Line, **values: Value) -> None:
        """Add a numbered display under one or more labels, with the sentence that gives its reason."""
        shown, parts = self._parts.shorten(lines)
        used = [part for line in lines for term in line.terms for part in term.walk()]
        names = {
            part.name.replace("trigamma", "digamma") if part.kind == "call" else part.kind for part in used
        }
        names |= {"partials" for name in names if re.search(r"_\d\d$", name)}
        example = next((part for part in used if part.kind == "indicator"), ZERO)
        new = [name for name in self._unexplained if name in names]
        legend = listed(prose(self._unexplained.pop(name), bracket=example) for name in new)
        self._steps.append(Step(self.prose(text, **values), shown, tuple(labels.split()), parts, legend))

    def lines(self, label: str) -> tuple[Line, ...]:
        """Return the lines of an earlier display, or none if no display has that label."""
        written = (step for steps in self._sections.values() for step in steps)
        return next((step.lines for step in written if label in step.labels), ())

    def recap(self, text: str, *lines: Line, **values: Value) -> None:
        """Add the closing section, which repeats the first and the last term of some lines."""
        self.section("Recap", RECAP)
        self.step("recap", text, *(Line((line.terms[0], line.terms[-1])) for line in lines), **values)

    def explained(self, *names: str) -> None:
        """Note that the text itself has said what some functions are."""
        for name in names:
            self._unexplained.pop(name, None)

    def introduce(self, parameter: Parameter) -> Prose:
        """Return a parameter with its domain, and with its typed name where that differs from its symbol."""
        letter = parameter_symbol(parameter)
        shown = compare(letter, ">", ZERO) if parameter.domain == "positive" else letter
        notes = [prose("between 0 and 1")] if parameter.domain == "unit" else []
        return self._with_notes(parameter, shown, notes)

    def _with_notes(self, declared: Parameter | Column, shown: Term, notes: list[Prose]) -> Prose:
        name = declared.name if keyword.iskeyword(declared.name) else declared.keyword
        if spelled_out(self.glyphs[parameter_symbol(declared).name].text) != spelled_out(name):
            notes = [*notes, prose("{name} in the code", name=Code(name))]
        return prose("{it} ({notes})" if notes else "{it}", it=shown, notes=listed(notes, "; "))

    def known(self, column: Column) -> Prose:
        """Return a sample's value of a data column, with its typed name where that differs."""
        return self._with_notes(column, row(parameter_symbol(column)), [])

    def describe_data(self, columns: Sequence[Column], show: Display) -> Prose:
        """Return the sentences that introduce the data columns."""
        if not columns:
            return ()
        if len(columns) > 1:
            text = "Each sample also has the known values {them}."
        else:
            text = "Each sample also has the known value {them}."
        ranges = (self.describe_support(row(parameter_symbol(c)), c.support, show) for c in columns)
        return sentences(prose(text, them=listed(map(self.known, columns))), *ranges)

    def describe_support(self, variable: Term, support: Support, show: Display) -> Prose:
        """Return the sentence that says which values a variable takes, or nothing for the whole line."""
        ends = bool(support.low.is_finite), bool(support.high.is_finite)
        text = _SUPPORTS.get(support.kind) or _INTERVALS.get(ends, "")
        return prose(text, it=variable, low=show(support.low), high=show(support.high))

    def describe(self, parameters: Sequence[Parameter]) -> Prose:
        """Return the sentences that introduce the parameters and the settings."""
        free = [self.introduce(p) for p in parameters if p.value is None]
        if len(free) > 1:
            text = "The parameters {them} are to be estimated from the data."
        else:
            text = "The parameter {them} is to be estimated from the data."
        defaults = (
            prose("The setting {it} is {value} by default.", it=self.introduce(p), value=constant(p.value))
            for p in parameters
            if p.value is not None
        )
        return sentences(prose(text, them=listed(free)) if free else (), *defaults)

    def finish(
        self, code_names: Mapping[str, str], derivation: ModelDerivation | TransformDerivation
    ) -> Steps:
        self.code_section()
        sections = [
            Section(title, tuple(steps), key)
            for (title, key), steps in self._sections.items()
            if steps or key == CODE
        ]
        sections.sort(key=lambda section: section.key == CODE)
        return Steps(self.glyphs, tuple(sections), code_names, derivation, self.matrices, self.absorbed)
