"""One expression as Python source. A target is a printer with a table of names; the default is NumPy."""

import math
from collections.abc import Collection, Mapping, Sequence

import sympy as sp

from derive.emit.code.numpy_names import NUMPY_NAMES
from derive.errors import SpecError
from derive.lowering.functions import Error, Label
from derive.lowering.incomplete import Entry, LogTail, sharing_results
from derive.lowering.normalizer import MassResults
from derive.notation.numerals import one_log
from derive.symbolic.definitions import Defined

_CONSTANTS = (sp.pi, sp.E, sp.oo, sp.nan, sp.EulerGamma)
COMPARISON, SUM, PRODUCT, POWER, ATOM = range(5)
Printed = tuple[str, int]  # the text, and how tightly it binds
_DIGITS_OF_A_DOUBLE = 20  # with some to spare
_EXACT_INTEGERS = 10**15  # smaller integers are exact as floats
_LONGEST_DECIMAL = 12  # in characters; a longer one is printed as a fraction, if that has short terms
_SHORT_TERMS = 10**6
_SIMPLE_TERMS = 100  # a coefficient with smaller terms is split, as in 2 * x / 3


def _is_past_doubles(expr: sp.Expr) -> bool:
    """Whether a constant holds a number that would overflow or underflow."""
    sizes = (abs(number) for number in expr.atoms(sp.Rational, sp.Float) if not number.is_zero)
    return any(not 0 < float(size) < math.inf for size in sizes)


def _within_doubles(constant: sp.Expr) -> sp.Expr:
    """Return a constant as it is, or else its value, which may fit as that of log(10^400) does."""
    if not _is_past_doubles(constant):
        return constant
    value = constant.evalf(_DIGITS_OF_A_DOUBLE)
    if _is_past_doubles(value):
        raise SpecError(f"this formula leads to the constant {value.evalf(3)}, which no double can hold")
    return value


class Printer:
    """Prints numbers before arrays within a product, so that NumPy multiplies each array only once."""

    table: Mapping[str, str] = NUMPY_NAMES  # only what is listed can be printed
    lacking = "NumPy and SciPy do not have"

    def __init__(self, names: Mapping[sp.Basic, str], rows: Collection[sp.Symbol] = ()) -> None:
        self.names = names
        self.rows = frozenset(rows)

    def __call__(self, expr: sp.Basic) -> str:
        return self.printed(expr)[0]

    def spelled(self, function: str) -> str:
        """Return the target's name for a function or a constant, given that of its SymPy class."""
        if function not in self.table:
            raise SpecError(f"this formula leads to `{function}`, which {self.lacking}")
        return self.table[function]

    def within(self, expr: sp.Basic, binding: int) -> str:
        text, own = self.printed(expr)
        return text if own >= binding else f"({text})"

    def per_row(self, expr: sp.Basic) -> bool:
        return not self.rows.isdisjoint(expr.free_symbols)

    def printed(self, expr: sp.Basic) -> Printed:
        if expr in self.names:
            return self.names[expr], ATOM
        if expr in _CONSTANTS:
            return self.spelled(type(expr).__name__), ATOM
        if expr.is_Number or (expr.is_number and _is_past_doubles(expr)):
            return self.number(_within_doubles(expr))
        if (expr.is_Add or expr.is_Mul) and -expr in self.names:
            return f"-{self.names[-expr]}", SUM
        if expr.is_Add:
            return " ".join(self.terms(expr)), SUM
        if expr.is_Mul or (expr.is_Pow and expr.exp.is_Rational and expr.exp < 0):
            return self.product(expr)
        if expr.is_Pow:
            return self.power(*expr.args)
        return self.applied(expr)

    def applied(self, expr: sp.Basic) -> Printed:
        """Print a function of some arguments, which may be written with operators."""
        if isinstance(expr, Error):
            return f"{self(expr.args[0])} - {self.within(expr.args[1], PRODUCT)}", SUM
        if isinstance(expr, Defined):
            return self.printed(expr.args[0])
        if isinstance(expr, Entry):
            return f"{self(expr.args[1])}[{expr.args[0]}]", ATOM
        if isinstance(expr, Label):
            return f"2 * {self(expr.args[0])} - 1", SUM
        if isinstance(expr, sp.logic.boolalg.Boolean) and not expr.is_Symbol:
            return self.condition(expr)
        return self.call(expr), ATOM

    def number(self, number: sp.Expr) -> Printed:
        if number < 0:
            return "-" + self.within(-number, PRODUCT), SUM
        if number.is_Integer and number < _EXACT_INTEGERS:
            return str(number), ATOM
        decimal = repr(float(number))
        if number.is_Rational and len(decimal) > _LONGEST_DECIMAL and max(number.p, number.q) < _SHORT_TERMS:
            return f"{number.p} / {number.q}", PRODUCT
        return decimal, ATOM

    def term_order(self, negative: bool, term: sp.Expr) -> tuple[bool, ...]:
        return negative, not self.per_row(term), term.is_number

    def terms(self, expr: sp.Expr) -> list[str]:
        """Return the terms of a sum, each but the first with its sign. Positive ones come first."""
        terms = one_log(expr.as_ordered_terms(), highest_power=1)
        signed = [(term.as_coeff_Mul()[0] < 0, term) for term in terms]
        signed.sort(key=lambda item: self.term_order(bool(item[0]), item[1]))
        pieces = [
            f"{'-' if negative else '+'} {self.within(-term if negative else term, PRODUCT)}"
            for negative, term in signed
        ]
        return [pieces[0].replace("+ ", "", 1) if pieces[0][0] == "+" else "-" + pieces[0][2:], *pieces[1:]]

    def product(self, expr: sp.Expr) -> Printed:
        coefficient, rest = expr.as_coeff_Mul()
        size = abs(coefficient)
        simple = size.is_Rational and max(size.p, size.q) < _SIMPLE_TERMS
        above, below = ([sp.Integer(size.p)], [sp.Integer(size.q)]) if simple else ([size], [])
        for factor in sorted(rest.as_ordered_factors(), key=self.per_row):
            if factor.is_Pow and factor.exp.is_Rational and factor.exp < 0 and factor not in self.names:
                below.append(factor.base**-factor.exp)
            else:
                above.append(factor)
        above, below = ([factor for factor in group if factor != 1] for group in (above, below))
        text = " * ".join(self.within(factor, PRODUCT) for factor in above) or "1"
        if below:
            divisor = " * ".join(self.within(factor, PRODUCT) for factor in below)
            text += f" / {self.within(below[0], POWER) if len(below) == 1 else f'({divisor})'}"
        return (f"-{text}", SUM) if coefficient < 0 else (text, PRODUCT)

    def power(self, base: sp.Expr, exponent: sp.Expr) -> Printed:
        if exponent == sp.S.Half:
            return f"{self.spelled('sqrt')}({self(base)})", ATOM
        text = self.within(base, ATOM)
        if base.is_Integer and not exponent.is_Rational:
            text += ".0"  # NumPy refuses an integer to a negative integer power
        if self.per_row(base) and base in self.names:
            # NumPy squares quickly, but takes any other power, above all of a negative number, slowly.
            if exponent == 4:
                return f"({text}**2) ** 2", POWER
            if exponent == 3 or exponent == sp.Rational(3, 2):
                return f"{text} * {self.within(base ** (exponent - 1), POWER)}", PRODUCT
        power = self.within(exponent, ATOM)
        return (f"{text}**{power}" if ")" not in text + power else f"{text} ** {power}"), POWER

    def condition(self, expr: sp.Basic) -> Printed:
        if expr.is_Relational:
            if self.per_row(expr.rhs) and not self.per_row(expr.lhs):
                expr = expr.reversed
            return f"{self(expr.lhs)} {expr.rel_op} {self(expr.rhs)}", COMPARISON
        if isinstance(expr, sp.And | sp.Or):
            operator = " & " if isinstance(expr, sp.And) else " | "
            return operator.join(self.within(part, ATOM) for part in sp.ordered(expr.args)), COMPARISON
        if isinstance(expr, sp.Not):
            return f"{self.spelled('Not')}({self(expr.args[0])})", ATOM
        return self.printed(expr.to_nnf()) if isinstance(expr, sp.ITE) else (str(bool(expr)), ATOM)

    def cases(self, cases: Sequence[tuple[sp.Expr, sp.Basic]]) -> str:
        if not cases:
            return self.spelled("NaN")
        value, condition = cases[0]
        return (
            self(value)
            if condition == sp.true
            else f"{self.spelled('Piecewise')}({self(condition)}, {self(value)}, {self.cases(cases[1:])})"
        )

    def call(self, expr: sp.Basic) -> str:
        if isinstance(expr, sp.Piecewise):
            return self.cases(expr.args)
        if isinstance(expr, LogTail):
            return self(sharing_results(expr))
        if isinstance(expr, MassResults):
            return f"normalizer_of_rows({', '.join(map(self, expr.args))})"
        name = self.spelled(type(expr).__name__)
        if isinstance(expr, sp.Max | sp.Min):
            first, *others = map(self, sp.ordered(expr.args))
            for other in others:
                first = f"{name}({first}, {other})"
            return first
        return f"{name}({', '.join(map(self, expr.args))})"
