"""How a number is written."""

from collections.abc import Iterable
from decimal import ROUND_DOWN, Context
from fractions import Fraction

import sympy as sp

_MOST_DIGITS = 20
_PLAIN_EXPONENTS = range(-5, 9)  # the powers of ten that are written out in zeros


def is_decimal(value: Fraction) -> bool:
    """Whether a number's decimal expansion ends."""
    return pow(10, value.denominator.bit_length(), value.denominator) == 0


def numeral(value: Fraction) -> tuple[str, int | None]:
    """Return a number's digits, and its power of ten if it is very large or small.

    >>> numeral(Fraction("1.345")), numeral(Fraction("2.5e-9"))
    (('1.345', None), ('2.5', -9))
    """
    context = Context(prec=_MOST_DIGITS, rounding=ROUND_DOWN)
    decimal = context.divide(value.numerator, value.denominator).normalize(context)
    cut = "" if Fraction(decimal) == value else "…"
    if decimal.adjusted() in _PLAIN_EXPONENTS:
        return f"{decimal:f}{cut}", None
    return f"{decimal.scaleb(-decimal.adjusted(), context):f}{cut}", decimal.adjusted()


def _is_log_of_number(term: sp.Expr) -> bool:
    return term.is_number and isinstance(term.as_coeff_Mul()[1], sp.log)


def one_log(terms: Iterable[sp.Expr], highest_power: int) -> list[sp.Expr]:
    """Return the terms of a sum with the logarithms of numbers, which SymPy keeps apart, as one at the end.

    They stay apart unless each number then has a whole power, of at most `highest_power`.

    >>> one_log([sp.log(2) / 2, sp.Symbol("x"), sp.log(sp.pi) / 2], 1)
    [x, log(2*pi)/2]
    """
    logs, others = sp.sift(terms, _is_log_of_number, binary=True)
    pairs = [term.as_coeff_Mul() for term in logs]
    unit = min((weight for weight, _ in pairs), key=abs, default=1)
    if len(logs) < 2 or any(abs(weight / unit) not in range(highest_power + 1) for weight, _ in pairs):
        return others + logs
    return [*others, unit * sp.log(sp.Mul(*(log.args[0] ** (weight / unit) for weight, log in pairs)))]
