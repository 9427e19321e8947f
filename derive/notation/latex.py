"""Terms to LaTeX that needs only amsmath, and that KaTeX and MathJax read too."""

import re
from dataclasses import dataclass, replace

from derive.notation.numerals import numeral
from derive.notation.symbols import Glyph
from derive.notation.tree import OTHERWISE, Term, branches
from derive.notation.typesetter import OPEN_ENDED, Marks, Typesetter, takes_bare_argument
from derive.notation.widths import width

BREAK = "\0"  # a place where a line may end
TIMES = "\1"  # the same, between two factors
_MARKS = Marks(
    relations={"<": "<", "<=": r"\le", ">": ">", ">=": r"\ge", "==": "=", "!=": r"\ne"},
    primes={1: "'", 2: "''"},
    orders="^{{({})}}",
    minus="-",
    times=r"\times",
    hadamard=r"\odot",
    inverse="^{-1}",
    given=r"\mid",
    infinity=r"\infty",
    ones=r"\mathbf{1}",
    word=r" \text{{ {} }} ",
)
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_OPERATORS = {
    **{name: f"\\{name}" for name in ("exp", "log", "min", "max", *_TRIGONOMETRIC)},
    **{f"a{name}": rf"\arc{name}" for name in ("sin", "cos", "tan")},
    **{f"a{name}": rf"\mathrm{{ar{name}}}" for name in ("sinh", "cosh", "tanh")},
    "log2": r"\log_2",
    "log10": r"\log_{10}",
}
# The kinds that may be broken, each with the room, in em, that its front takes from its first line.
_BREAKABLE = {
    "sum": 1.3,
    "negative": 1.5,
    "product": 2.5,
    "over_rows": 4.5,
    "over_classes": 2.5,
    "extremum": 3.5,
}
_NESTED = re.compile(r"(?<!\^\{)\(")  # a bracket, other than that of a superscript (i)
_TALL = re.compile(r"\\(d?frac|sum|prod|int|begin|left)(?![a-z])")
# Kinds that need no brackets as the base of a power.
_CLOSED = ("symbol", "of_class", "number", "estimate", "column", "ones", "apply", "indicator")
_SUMS = ("over_rows", "over_classes")
_SLASHED_IN_CASES = 7  # a smaller fraction among cases is written with a slash


def bracket(inner: str, left: str = "(", right: str = ")") -> str:
    """Return text between brackets that are as tall as it needs."""
    if BREAK in inner or TIMES in inner:  # \left and \right cannot span lines
        sizes = (r"\biggl", r"\biggr") if _TALL.search(inner) else (r"\bigl", r"\bigr")
    elif _TALL.search(inner):
        sizes = (r"\left", r"\right")
    elif _NESTED.search(inner):
        sizes = (r"\bigl", r"\bigr")
    else:
        return f"{left} {inner}{right}" if left.startswith("\\") else f"{left}{inner}{right}"
    return f"{sizes[0]}{left} {inner} {sizes[1]}{right}"


def _subscripted(name: str, index: str) -> str:
    """Return a symbol with an index, which follows any subscript that it has."""
    if "_{" in name and name.endswith("}"):
        return f"{name[:-1]},{index}}}"
    return f"{name}_{index}" if len(index) == 1 else f"{name}_{{{index}}}"


@dataclass(frozen=True)
class Latex(Typesetter):
    """Prints terms as LaTeX."""

    marks = _MARKS
    style: str = "display"  # or "cases", or "flat" where a fraction is written with a slash
    room: float | None = None  # a term wider than this, in em, is marked with places to break it

    def __call__(self, term: Term) -> str:
        if self.room is None:
            return super().__call__(term)
        whole = self.unbroken(term)
        if width(whole) <= self.room or term.kind not in _BREAKABLE:
            return whole
        # What stands in front of a bracket takes room from the bracket's first line.
        return getattr(replace(self, room=self.room - _BREAKABLE[term.kind]), f"_{term.kind}")(term)

    @property
    def unbroken(self) -> "Latex":
        return replace(self, room=None)

    @property
    def flat(self) -> "Latex":
        return Latex(self.glyphs, "flat")

    def spelled(self, glyph: Glyph) -> str:
        return glyph.latex

    def operator(self, name: str) -> str:
        return _OPERATORS.get(name) or rf"\mathrm{{{name}}}"

    def grouped(self, term: Term, *kinds: str) -> str:
        """Print a term, in brackets if it is a sum, a negative, cases or of one of the given kinds."""
        if term.kind not in ("sum", "negative", "cases", *kinds):
            return self(term)
        return bracket(self(term), *("[]" if any(part.kind in _SUMS for part in term.walk()) else "()"))

    def _number(self, term: Term) -> str:
        digits, exponent = numeral(term.value)
        digits = digits.replace("…", r"\ldots")
        if exponent is None:
            return digits
        return f"10^{{{exponent}}}" if digits == "1" else rf"{digits} \times 10^{{{exponent}}}"

    def _row(self, term: Term) -> str:
        if self.glyphs.notation.subscript_rows:
            return _subscripted(self(term.args[0]), self.letter("i"))
        return f"{self(term.args[0])}^{{({self.letter('i')})}}"

    def _subscript(self, term: Term) -> str:
        vector, place = term.args
        return f"{{{self(vector)}}}_{{{self.flat(place)}}}"

    def _series(self, term: Term) -> str:
        body, variable, low, high = term.args
        return rf"\sum_{{{self(variable)}={self.flat(low)}}}^{{{self.flat(high)}}} {self.grouped(body)}"

    def _entry(self, term: Term) -> str:
        vector = term.args[0]
        if vector.kind == "of_class":
            return f"{{{self(vector)}}}_{{{self.letter('j')}}}"
        name, index = self.letter(vector.without_rows().name), self.letter("j")
        if vector.kind != "row":
            return _subscripted(name, index)
        if self.glyphs.notation.subscript_rows:
            return _subscripted(name, f"{self.letter('i')} {index}")
        return f"{_subscripted(name, index)}^{{({self.letter('i')})}}"

    def _of_class(self, term: Term) -> str:
        name, *indices = map(self, term.args)
        return (f"{{{name}}}" if "_" in name else name) + f"_{{{' '.join(indices)}}}"

    def _sum(self, term: Term) -> str:
        mark = "" if self.room is None else BREAK
        text = self.grouped(term.args[0]) if term.args[0].kind == "cases" else self(term.args[0])
        for part in term.args[1:]:
            text += (
                f" {mark}- {self.grouped(-part)}"
                if part.kind == "negative"
                else f" {mark}+ {self.grouped(part)}"
            )
        return text

    def _product(self, term: Term) -> str:
        text = ""
        for place, factor in enumerate(term.args):
            last = place == len(term.args) - 1
            before = term.args[place - 1]
            slashed = ("fraction",) if self.slashes(factor) else ()
            shown = self.grouped(factor, *slashed, *(() if last else OPEN_ENDED))
            if not last and factor.kind == "call" and factor.name == "log":
                shown = rf"\log{bracket(self.unbroken(factor.args[0]))}"
            if place == 0:
                gap = ""
            elif (
                term.name
                or shown[0].isdigit()
                or (before.kind in ("number", "fraction") and "frac" in shown[:6])
            ):
                gap = r" \cdot "
            elif self.needs_air(before, factor):
                gap = r" \, "
            else:
                gap = " "
            # A coefficient stays on the line of what it multiplies.
            breakable = self.room is not None and width(text.rpartition(TIMES)[2]) > self.room / 4
            text += f" {TIMES}{gap.removeprefix(' ')}{shown}" if breakable else gap + shown
        return text

    def needs_air(self, before: Term, factor: Term) -> bool:
        """Whether two factors would run together, or read as a function and its argument."""
        if factor.kind in _SUMS or (factor.kind == "call" and factor.name in _OPERATORS):
            return False
        words = (
            any(self.unbroken(t).startswith(r"\mathit") for t in (before, factor)) and before.kind != "number"
        )
        applied = factor.kind in ("apply", "prime") or (factor.kind == "call" and factor.name != "sqrt")
        return words or before.kind in ("call", "apply", "prime") or (applied and before.kind != "number")

    def slashes(self, term: Term) -> bool:
        return term.kind == "fraction" and (
            self.style == "flat" or (self.style == "cases" and term.size < _SLASHED_IN_CASES)
        )

    def _fraction(self, term: Term) -> str:
        top, bottom = term.args
        if self.slashes(term):
            open_log = takes_bare_argument(top.args[-1] if top.kind == "product" else top)
            above = bracket(self.flat(top)) if open_log else self.flat.grouped(top)
            return f"{above}/{self.flat.grouped(bottom, 'product', 'fraction')}"
        return self.stack(self.flat(top), self.flat(bottom))

    def stack(self, top: str, bottom: str) -> str:
        if self.style == "flat":
            return f"{top} / {bottom}"
        return f"\\{'dfrac' if self.style == 'cases' else 'frac'}{{{top}}}{{{bottom}}}"

    def _power(self, term: Term) -> str:
        base, exponent = term.args
        above = self.flat(exponent)
        above = above if len(above) == 1 else f"{{{above}}}"
        if base.kind == "call" and base.name in _TRIGONOMETRIC and exponent.kind == "number":
            return f"{_OPERATORS[base.name]}^{above}{bracket(self(base.args[0]))}"
        named = base.kind == "call" and (base.name in self.glyphs or base.name == "abs")
        shown = self(base)
        subscripted = base.kind == "row" and not self.row_kinds
        closed = (
            named or subscripted or (base.kind in _CLOSED and "10^" not in shown[-9:] and "^{[" not in shown)
        )
        return f"{shown if closed else bracket(shown)}^{above}"

    def head(self, term: Term) -> str:
        return rf"\mathrm{{{self.letter('beta')}}}" if term.name == "beta" else super().head(term)

    def arguments(self, term: Term) -> str:
        inner = self if term.name in _OPERATORS or term.kind == "call" else self.flat
        return bracket(self.separated(term, map(inner, term.args)))

    def _call(self, term: Term) -> str:
        first = term.args[0]
        match term.name:
            case "sqrt":
                return rf"\sqrt{{{self(first)}}}"
            case "abs":
                return bracket(self(first), r"\lvert", r"\rvert")
            case "factorial":
                return (
                    f"{self(first) if first.kind in ('symbol', 'row', 'number') else bracket(self(first))}!"
                )
            case "binomial":
                return rf"\binom{{{self.flat(first)}}}{{{self.flat(term.args[1])}}}"
        stacked = term.name == "log" and first.kind == "fraction" and not self.slashes(first)
        if stacked or takes_bare_argument(term):
            return rf"\log {self(first)}"
        return self._apply(term)

    def _indicator(self, term: Term) -> str:
        return rf"\mathbf{{1}}{bracket(self.flat(term.args[0]), '[', ']')}"

    def _cases(self, term: Term) -> str:
        inner = Latex(self.glyphs, "cases")
        otherwise, given = self.glyphs.words["formula.otherwise"], self.glyphs.words["formula.if"]
        rows = [
            f"{inner(value)} & "
            + (rf"\text{{{otherwise}}}" if when == OTHERWISE else rf"\text{{{given} }} {self.flat(when)}")
            for value, when in branches(term)
        ]
        gap = r" \\[2ex] " if any(r"\dfrac" in text for text in rows) else r" \\ "
        return rf"\begin{{cases}} {gap.join(rows)} \end{{cases}}"

    def _over_rows(self, term: Term) -> str:
        condition = term.args[1:]
        index, count = map(self.letter, "jn" if term.value == "entries" else "im")
        limits = (
            rf"_{{{index} \,:\, {self.flat(condition[0])}}}" if condition else f"_{{{index}=1}}^{{{count}}}"
        )
        return self._iterated(term, limits)

    def _over_classes(self, term: Term) -> str:
        return self._iterated(term, f"_{{{self(term.args[1])}=1}}^{{{self.letter('K')}}}")

    def _iterated(self, term: Term, limits: str) -> str:
        body = term.args[0]
        shown = self(body)
        if body.kind in ("sum", "negative"):
            shown = bracket(shown, *("[]" if _NESTED.search(shown) else "()"))
        return f"\\{'sum' if term.name == 'sum' else 'prod'}{limits} {shown}"

    def _integral(self, term: Term) -> str:
        body, variable, low, high = term.args
        limits = f"_{{{self.flat(low)}}}^{{{self.flat(high)}}}"
        return rf"\int{limits} {self.grouped(body)} \, \mathrm{{d}}{self(variable)}"

    def _partial(self, term: Term) -> str:
        body, *variables = term.args
        below = [rf"\partial {self(variable)}" for variable in variables]
        if len(variables) == 1:
            return self.stack(rf"\partial {self(body)}", below[0])
        bottom = f"{below[0]}^2" if variables[0] == variables[1] else r" \, ".join(below)
        return self.stack(rf"\partial^2 {self(body)}", bottom)

    def _limit(self, term: Term) -> str:
        body, variable, point = term.args
        arrow = {0: r"\to", 1: r"\downarrow", -1: r"\uparrow"}[term.value]
        return rf"\lim_{{{self(variable)} \, {arrow} \, {self.flat(point)}}} {self.grouped(body)}"

    def _extremum(self, term: Term) -> str:
        body, *variables = term.args
        return rf"\{term.name}_{{{', '.join(map(self, variables))}}} \; {self.grouped(body)}"

    def _probability(self, term: Term) -> str:
        return r"\Pr" + bracket(self(term.args[0]))

    def _transpose(self, term: Term) -> str:
        above = self.letter("T")
        base = self.grouped(term.args[0], "partial", *self.row_kinds)
        return f"{base}^{above if len(above) == 1 else f'{{{above}}}'}"

    def _beside(self, term: Term) -> str:
        return bracket(r" \;\; ".join(map(self, term.args)), "[", "]")

    def _diagonal(self, term: Term) -> str:
        return rf"\, \mathrm{{diag}}({self(term.args[0])}) \,"
