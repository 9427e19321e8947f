"""Collects the steps of a derivation as they are written."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.line_breaking import Parts
from derive.notation.lines import Line
from derive.notation.numerals import is_decimal
from derive.notation.symbols import choose_notation, parameter_symbol
from derive.notation.tree import ZERO, Term, compare, number, row, symbol
from derive.spec.parser import spelled_out
from derive.spec.types import Column, Parameter, Spec, Support
from derive.steps.outline import Code, Prose, Reference, Section, Step, Steps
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


def only_if(condition: object, words: str) -> str:
    """Return the words of a clause that applies, and otherwise none."""
    return words if condition else ""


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
    ) -> None:
        self.spec = spec
        self.glyphs = choose_notation(roles, parameters, symbols)
        self._parts = Parts(self.glyphs)
        self._sections: dict[str, list[Step]] = {}
        self._unexplained = dict(_LEGENDS)

    def section(self, title: str) -> None:
        self._steps = self._sections.setdefault(title, [])

    def say(self, text: str, **values: Value) -> None:
        """Add a remark with no display."""
        self._steps.append(Step(prose(text, **values)))

    def step(self, labels: str, text: str, *lines: Line, **values: Value) -> None:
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
        self._steps.append(Step(prose(text, **values), shown, tuple(labels.split()), parts, legend))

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

    def describe_data(self, columns: Sequence[Column], show: Display) -> Prose:
        """Return the sentence that introduces the data columns, with a space before it."""
        if not columns:
            return ()
        each = [
            self._with_notes(c, row(parameter_symbol(c)), list(filter(None, [self._values(c.support, show)])))
            for c in columns
        ]
        text = " It also has the known value" + only_if(len(columns) > 1, "s") + " {them}."
        return prose(text, them=listed(each))

    def bounds(self, show: Display, end: str = ",") -> Prose:
        """Return the clause that says which values the variable takes, with the mark that closes it."""
        values = self._values(self.spec.support, show)
        return prose(f", which is {{values}}{end}", values=values) if values else ()

    def _values(self, support: Support, show: Display) -> Prose:
        """Return a support in words, or nothing for the whole line."""
        words = {
            "positive": "positive",
            "unit": "between 0 and 1",
            "binary": "0 or 1",
            "signed": "{low} or {high}",
            "count": "a count",
        }
        ends = {
            (True, True): "between {low} and {high}",
            (True, False): "at least {low}",
            (False, True): "at most {high}",
        }
        text = words.get(support.kind) or ends.get(
            (bool(support.low.is_finite), bool(support.high.is_finite))
        )
        return prose(text or "", low=show(support.low), high=show(support.high))

    def describe(self, parameters: Sequence[Parameter], estimated: str) -> Prose:
        """Return the sentences that introduce the parameters and the settings."""
        free = [self.introduce(p) for p in parameters if p.value is None]
        sentences = []
        if free:
            text = f"The parameter{'s {them} are' if len(free) > 1 else ' {them} is'} {estimated}."
            sentences.append(prose(text, them=listed(free)))
        defaults = [
            prose("{it} is {value}", it=self.introduce(p), value=constant(p.value))
            for p in parameters
            if p.value is not None
        ]
        if defaults:
            text = (
                "Of the settings, {them} by default."
                if len(defaults) > 1
                else "The setting {them} by default."
            )
            sentences.append(prose(text, them=listed(defaults)))
        return listed(sentences, " ", " ")

    def finish(
        self, code_names: Mapping[str, str], derivation: ModelDerivation | TransformDerivation
    ) -> Steps:
        sections = tuple(Section(title, tuple(steps)) for title, steps in self._sections.items() if steps)
        return Steps(self.glyphs, sections, code_names, derivation)
