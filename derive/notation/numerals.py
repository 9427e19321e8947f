"""How a number is written."""

from decimal import ROUND_DOWN, Context
from fractions import Fraction

_MOST_DIGITS = 20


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
    if -5 <= decimal.adjusted() <= 8:
        return f"{decimal:f}{cut}", None
    return f"{decimal.scaleb(-decimal.adjusted(), context):f}{cut}", decimal.adjusted()
