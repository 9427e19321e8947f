"""Terms as lines of Unicode text, for a terminal."""

from collections.abc import Mapping
from dataclasses import dataclass

from derive.notation.latex import is_interval, takes_bare_argument
from derive.notation.numerals import numeral
from derive.notation.symbols import Glyph, hatted
from derive.notation.tree import OTHERWISE, Term, branches

_RELATIONS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥", "==": "=", "!=": "≠"}
_RAISED = dict(zip("0123456789-inrtkjmT", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁱⁿʳᵗᵏʲᵐᵀ", strict=True))
_LOWERED = dict(zip("ijklnrt", "ᵢⱼₖₗₙᵣₜ", strict=True))
_ATOMS = ("symbol", "number", "row", "entry", "estimate", "column", "ones", "infinity")
_OPEN_ENDED = ("over_rows", "integral", "limit", "extremum", "partial")


def _script(text: str, table: Mapping[str, str], mark: str) -> str:
    if all(character in table for character in text):
        return "".join(table[character] for character in text)
    return mark + (text if len(text) == 1 else f"({text})")


@dataclass(frozen=True)
class Plain:
    """Prints terms. Each `_kind` method prints one kind."""

    glyphs: Mapping[str, Glyph]

    def __call__(self, term: Term) -> str:
        return getattr(self, f"_{term.kind}")(term)

    def letter(self, key: str) -> str:
        return self.glyphs[key].text

    def grouped(self, term: Term, *kinds: str) -> str:
        return f"({self(term)})" if term.kind in ("sum", "negative", *kinds) else self(term)

    def closed(self, term: Term) -> str:
        """Print a term so that nothing after it can be read as a part of it."""
        if takes_bare_argument(term):
            return self._apply(term)
        shut = term.kind in (*_ATOMS, "call", "apply", "prime", "inverse", "indicator", "cases")
        return self(term) if shut else f"({self(term)})"

    def _number(self, term: Term) -> str:
        digits, exponent = numeral(term.value)
        return digits if exponent is None else f"{digits}e{exponent}"

    def _infinity(self, term: Term) -> str:
        return "∞"

    def _symbol(self, term: Term) -> str:
        return self.letter(term.name)

    def _row(self, term: Term) -> str:
        index = self.letter("i")
        return self(term.args[0]) + (f"⁽{_RAISED[index]}⁾" if index in _RAISED else f"^({index})")

    def _entry(self, term: Term) -> str:
        vector, below = term.args[0], _script(self.letter("j"), _LOWERED, "_")
        name = self(vector.args[0] if vector.kind == "row" else vector)
        return name + below + self(vector).removeprefix(name)

    def _estimate(self, term: Term) -> str:
        return hatted(self.glyphs[term.args[0].name]).text

    def _sum(self, term: Term) -> str:
        later = (f" − {self.grouped(-t)}" if t.kind == "negative" else f" + {self(t)}" for t in term.args[1:])
        return self(term.args[0]) + "".join(later)

    def _negative(self, term: Term) -> str:
        return f"−{self.grouped(term.args[0])}"

    def _product(self, term: Term) -> str:
        text = ""
        for place, factor in enumerate(term.args):
            last, before = place == len(term.args) - 1, term.args[place - 1]
            shown = self.grouped(factor, *(() if last or term.name else _OPEN_ENDED))
            if not last and takes_bare_argument(factor):
                shown = self.closed(factor)
            dot = term.name or before.kind == "fraction" or shown[0].isdigit()
            tight = (
                before.kind == "number"
                and factor.kind in ("symbol", "power")
                and shown[0] != "e"
                and not shown[1:2].isalpha()
            )
            text += ("" if place == 0 else " · " if dot else "" if tight else " ") + shown
        return text

    def _fraction(self, term: Term) -> str:
        top, bottom = term.args
        above = self.closed(top) if takes_bare_argument(top) else self.grouped(top, "fraction", *_OPEN_ENDED)
        below = self(bottom) if bottom.kind == "power" else self.closed(bottom)
        return f"{above} / {below}" if " " in above else f"{above}/{below}"

    def _power(self, term: Term) -> str:
        base, exponent = term.args
        shown = (
            f"({self(base)})"
            if base.kind == "row" or base.name in ("sqrt", "factorial")
            else self.closed(base)
        )
        if exponent.kind == "number" and exponent.value.denominator == 1:
            return shown + _script(self(exponent), _RAISED, "^")
        return f"{shown}^{self.closed(exponent) if exponent.kind in _ATOMS else f'({self(exponent)})'}"

    def head(self, term: Term) -> str:
        if term.name in ("trigamma", "tetragamma"):
            return self.letter("digamma") + ("′" if term.name == "trigamma" else "″")
        return self.letter(term.name) if term.name in self.glyphs else term.name

    def arguments(self, term: Term) -> str:
        marks = term.value if term.kind == "apply" and term.value else (",",) * (len(term.args) - 1)
        gaps = ("", *(" | " if mark == "|" else f"{mark} " for mark in marks))
        return f"({''.join(gap + self(argument) for gap, argument in zip(gaps, term.args, strict=True))})"

    def _call(self, term: Term) -> str:
        first = term.args[0]
        match term.name:
            case "sqrt":
                return f"√{self(first)}" if first.kind in _ATOMS else f"√({self(first)})"
            case "abs":
                return f"|{self(first)}|"
            case "factorial":
                return f"{self.closed(first)}!"
        return f"log {self(first)}" if takes_bare_argument(term) else self._apply(term)

    def _apply(self, term: Term) -> str:
        return self.head(term) + self.arguments(term)

    def _prime(self, term: Term) -> str:
        return self.head(term.args[0]) + "′″"[term.value - 1] + self.arguments(term.args[0])

    def _inverse(self, term: Term) -> str:
        return f"{self.head(term.args[0])}⁻¹{self.arguments(term.args[0])}"

    def _compare(self, term: Term) -> str:
        return f"{self(term.args[0])} {_RELATIONS[term.name]} {self(term.args[1])}"

    def _and(self, term: Term) -> str:
        if is_interval(term):
            return self(term.args[0]) + "".join(
                f" {_RELATIONS[t.name]} {self(t.args[1])}" for t in term.args[1:]
            )
        return " and ".join(self.grouped(part, "or") for part in term.args)

    def _or(self, term: Term) -> str:
        return " or ".join(self.grouped(part, "and") for part in term.args)

    def _indicator(self, term: Term) -> str:
        return f"𝟏[{self(term.args[0])}]"

    def options(self, term: Term) -> list[tuple[str, str]]:
        """Return each value of a "cases" term with the words that say when it applies."""
        return [
            (self(value), "otherwise" if when == OTHERWISE else f"if {self(when)}")
            for value, when in branches(term)
        ]

    def _cases(self, term: Term) -> str:
        return "{" + "; ".join(f"{value} {when}" for value, when in self.options(term)) + "}"

    def _over_rows(self, term: Term) -> str:
        body, *condition = term.args
        index = self.letter("i")
        below = f"_{{{index}: {self(condition[0])}}}" if condition else _script(index, _LOWERED, "_")
        return f"{'Σ' if term.name == 'sum' else '∏'}{below} {self.grouped(body)}"

    def _integral(self, term: Term) -> str:
        body, variable, low, high = term.args
        return f"∫[{self(low)}, {self(high)}] {self.grouped(body)} d{self(variable)}"

    def _partial(self, term: Term) -> str:
        body, *variables = term.args
        below = [f"∂{self(variable)}" for variable in variables]
        top = f"{' ' * (body.kind == 'call')}{self(body)}"
        if len(variables) == 1:
            return f"∂{top}/{below[0]}"
        return f"∂²{top}/" + (f"{below[0]}²" if below[0] == below[1] else "".join(below))

    def _limit(self, term: Term) -> str:
        body, variable, point = term.args
        return f"lim[{self(variable)} {'→↓↑'[term.value]} {self(point)}] {self.grouped(body)}"

    def _extremum(self, term: Term) -> str:
        return f"{term.name}[{', '.join(map(self, term.args[1:]))}] {self.grouped(term.args[0])}"

    def _probability(self, term: Term) -> str:
        return f"Pr({self(term.args[0])})"

    def _transpose(self, term: Term) -> str:
        return self.grouped(term.args[0], "row") + _script(self.letter("T"), _RAISED, "^")

    def _column(self, term: Term) -> str:
        return self(term.args[0])

    def _ones(self, term: Term) -> str:
        return "𝟏"

    def _diagonal(self, term: Term) -> str:
        return f"diag({self(term.args[0])})"

    def _shape(self, term: Term) -> str:
        return f"[{self(term.args[1])} × {self(term.args[2])}]"
