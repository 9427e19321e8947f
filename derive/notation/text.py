"""Terms as lines of Unicode text, for a terminal."""

from collections.abc import Mapping
from string import digits

from derive.notation.numerals import numeral
from derive.notation.symbols import Glyph
from derive.notation.tree import ONE, OTHERWISE, Term, branches
from derive.notation.typesetter import OPEN_ENDED, Marks, Typesetter, takes_bare_argument

_MARKS = Marks(
    relations={"<": "<", "<=": "≤", ">": ">", ">=": "≥", "==": "=", "!=": "≠"},
    primes={1: "′", 2: "″"},
    orders="^({})",
    minus="−",
    times="×",
    hadamard="⊙",
    inverse="⁻¹",
    given="|",
    infinity="∞",
    ones="𝟏",
    word=" {} ",
)
_ARROWS = {0: "→", 1: "↓", -1: "↑"}
_RAISED = dict(zip("0123456789-inrtkjmT", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁱⁿʳᵗᵏʲᵐᵀ", strict=True))
_LOWERED = dict(zip("0123456789ijklnrt", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₙᵣₜ", strict=True))
_ATOMS = (
    "symbol",
    "number",
    "row",
    "entry",
    "subscript",
    "of_class",
    "estimate",
    "column",
    "ones",
    "infinity",
)
_OPEN_ENDED = (*OPEN_ENDED, "partial")


def _script(text: str, table: Mapping[str, str], mark: str) -> str:
    if all(character in table for character in text):
        return "".join(table[character] for character in text)
    return mark + (text if len(text) == 1 else f"({text})")


class Plain(Typesetter):
    """Prints terms as Unicode text."""

    marks = _MARKS

    def spelled(self, glyph: Glyph) -> str:
        return glyph.text

    def operator(self, name: str) -> str:
        return name

    def arguments(self, term: Term) -> str:
        return f"({self.separated(term, map(self, term.args))})"

    def grouped(self, term: Term, *kinds: str) -> str:
        return f"({self(term)})" if term.kind in ("sum", "negative", *kinds) else self(term)

    def closed(self, term: Term) -> str:
        """Print a term so that nothing after it can be read as a part of it."""
        if takes_bare_argument(term):
            return self._apply(term)
        shut = term.kind in (*_ATOMS, "call", "apply", "prime", "inverse", "indicator", "cases")
        return self(term) if shut else f"({self(term)})"

    def _number(self, term: Term) -> str:
        mantissa, exponent = numeral(term.value)
        return mantissa if exponent is None else f"{mantissa}e{exponent}"

    def _row(self, term: Term) -> str:
        index = self.letter("i")
        if self.glyphs.notation.subscript_rows:
            return self(term.args[0]) + _script(index, _LOWERED, "_")
        return self(term.args[0]) + (f"⁽{_RAISED[index]}⁾" if index in _RAISED else f"^({index})")

    def _subscript(self, term: Term) -> str:
        return "{}[{}]".format(*map(self, term.args))

    def _series(self, term: Term) -> str:
        body, variable, low, high = term.args
        return f"Σ[{self(variable)} = {self(low)}, {self(high)}] {self.grouped(body)}"

    def _entry(self, term: Term) -> str:
        vector = term.args[0]
        below = _script(self.letter("j"), _LOWERED, "_")
        if vector.kind == "of_class":
            return self(vector) + below
        name = self.letter(vector.without_rows().name)
        sample = self(vector).removeprefix(self(vector.without_rows()))
        return name + (sample + below if self.glyphs.notation.subscript_rows else below + sample)

    def _of_class(self, term: Term) -> str:
        return self(term.args[0]) + _script("".join(map(self, term.args[1:])), _LOWERED, "_")

    def _sum(self, term: Term) -> str:
        later = (f" − {self.grouped(-t)}" if t.kind == "negative" else f" + {self(t)}" for t in term.args[1:])
        return self(term.args[0]) + "".join(later)

    def _product(self, term: Term) -> str:
        text = ""
        for place, factor in enumerate(term.args):
            last = place == len(term.args) - 1
            before = term.args[place - 1]
            shown = self.grouped(factor, *(() if last or term.name else _OPEN_ENDED))
            if not last and takes_bare_argument(factor):
                shown = self.closed(factor)
            dot = term.name or before.kind == "fraction" or shown[0] in digits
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
        is_in_layer = base.kind == "of_class" and "⁽" in self(base)
        shown = (
            f"({self(base)})"
            if base.kind in self.row_kinds or base.name in ("sqrt", "factorial") or is_in_layer
            else self.closed(base)
        )
        if exponent == -ONE:
            return shown + self.marks.inverse
        if exponent.kind == "number" and exponent.value.denominator == 1:
            return shown + _script(self(exponent), _RAISED, "^")
        return f"{shown}^{self.closed(exponent) if exponent.kind in _ATOMS else f'({self(exponent)})'}"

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

    def _indicator(self, term: Term) -> str:
        return f"𝟏[{self(term.args[0])}]"

    def options(self, term: Term) -> list[tuple[str, str]]:
        """Return each value of a "cases" term with the words that say when it applies."""
        otherwise, given = self.glyphs.words["formula.otherwise"], self.glyphs.words["formula.if"]
        return [
            (self(value), otherwise if when == OTHERWISE else f"{given} {self(when)}")
            for value, when in branches(term)
        ]

    def _cases(self, term: Term) -> str:
        return "{" + "; ".join(f"{value} {when}" for value, when in self.options(term)) + "}"

    def _over_rows(self, term: Term) -> str:
        body, *condition = term.args
        index = self.letter("j" if term.value == "entries" else "i")
        below = f"_{{{index}: {self(condition[0])}}}" if condition else _script(index, _LOWERED, "_")
        return f"{'Σ' if term.name == 'sum' else '∏'}{below} {self.grouped(body)}"

    def _over_classes(self, term: Term) -> str:
        below = _script(self(term.args[1]), _LOWERED, "_")
        return f"{'Σ' if term.name == 'sum' else '∏'}{below} {self.grouped(term.args[0])}"

    def _integral(self, term: Term) -> str:
        body, variable, low, high = term.args
        return f"∫[{self(low)}, {self(high)}] {self.grouped(body)} d{self(variable)}"

    def _partial(self, term: Term) -> str:
        body, *variables = term.args
        below = [f"∂{self(variable)}" for variable in variables]
        top = f" {self(body)}" if body.kind == "call" else self(body)
        if len(variables) == 1:
            return f"∂{top}/{below[0]}"
        return f"∂²{top}/" + (f"{below[0]}²" if below[0] == below[1] else "".join(below))

    def _limit(self, term: Term) -> str:
        body, variable, point = term.args
        return f"lim[{self(variable)} {_ARROWS[term.value]} {self(point)}] {self.grouped(body)}"

    def _extremum(self, term: Term) -> str:
        return f"{term.name}[{', '.join(map(self, term.args[1:]))}] {self.grouped(term.args[0])}"

    def _probability(self, term: Term) -> str:
        return f"Pr({self(term.args[0])})"

    def _transpose(self, term: Term) -> str:
        return self.grouped(term.args[0], "partial", *self.row_kinds) + _script(
            self.letter("T"), _RAISED, "^"
        )

    def _beside(self, term: Term) -> str:
        return f"[{', '.join(map(self, term.args))}]"

    def _diagonal(self, term: Term) -> str:
        return f"diag({self(term.args[0])})"
