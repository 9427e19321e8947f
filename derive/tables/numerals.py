"""Numbers as people spell them in cells: those that are read, and those that are only recognized."""

import numpy as np
import pandas as pd

from derive.runtime.arrays import Vector
from derive.tables.arrow_text import TEXT_IS_IN_ARROW, plain_floats
from derive.tables.wording import option

TRUTH = {"true": 1.0, "false": 0.0}
_SIGNS = "$€£¥₹%"
DIGITS = (  # with either decimal mark, and perhaps in groups; but no date such as 31.01.2024
    r"(?:[0-9]*[.,]?[0-9]+|[0-9]{1,3}(?:(?:,[0-9]{2})*(?:[,'’ ][0-9]{3})+(?:\.[0-9]+)?"
    r"|(?:[.'’ ][0-9]{3})+(?:,[0-9]+)?))(?:[eE][-+]?[0-9]+)?"
)
# A number as it is shown to people: 1,5 or 1 234.5, $12, 5%, (3.5), 3.5-, 12 kg.
_FORMATTED = rf"[-+(]?(?:[{_SIGNS}] ?|[A-Z]{{3}} )?-?{DIGITS}(?: ?[{_SIGNS}]| [^ 0-9]{{1,6}})?[-)]?"
_IN_ASCII = {  # NFKC would also read 10² as 102
    **{chr(0xFF00 + code): chr(0x20 + code) for code in range(0x0B, 0x1A)},
    **dict.fromkeys("\xa0\u2009\u202f", " "),
    "−": "-",
}
_ADVICE_CELLS = 1000  # enough to tell the marks apart


def in_ascii(text: pd.Series) -> pd.Series:
    """Spell full-width digits, no-break spaces and the typographic minus in ASCII."""
    differs = text.str.contains(f"[{''.join(_IN_ASCII)}]")
    return (
        text.mask(differs, text[differs].str.translate(str.maketrans(_IN_ASCII))) if differs.any() else text
    )


def is_formatted(text: pd.Series) -> pd.Series:
    """Mark the cells that look like numbers, plain or not."""
    return in_ascii(text).str.fullmatch(_FORMATTED)


def parse_numbers(text: pd.Series, decimal: str, thousands: str | None) -> Vector:
    """Return correctly rounded floats, and NaN for what is neither a plain number nor true or false."""
    if TEXT_IS_IN_ARROW and decimal == "." and not thousands and (numbers := plain_floats(text)) is not None:
        return numbers
    text, mark, whole = in_ascii(text), f"[{decimal}]", "[0-9]+"
    if thousands:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    good = text.str.fullmatch(f"[-+]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?")
    if not good.any():
        lower = text.str.lower()
        return np.select([lower == word for word in TRUTH], list(TRUTH.values()), np.nan)
    digits = text.where(good, "")
    if thousands:
        digits = digits.str.replace(thousands, "", regex=False)
    if decimal != ".":
        digits = digits.str.replace(decimal, ".", regex=False)
    if TEXT_IS_IN_ARROW and (numbers := plain_floats(digits)) is not None:
        return numbers
    return digits.where(good, "nan").to_numpy(object).astype(float)


def reading_advice(cells: pd.Series) -> str:
    """Name the options under which these cells would be numbers."""
    sample, ways = cells.head(_ADVICE_CELLS), []
    for decimal, meaning, marks in ((",", "a decimal comma", ". '"), (".", "a decimal point", ", '")):
        for thousands in (None, *marks):
            if np.isnan(parse_numbers(sample, decimal, thousands)).any():
                continue
            if thousands is None:
                ways.append(f"{option('decimal', decimal)} for {meaning}")
            else:
                both = f"{option('decimal', decimal)} {option('thousands', thousands)}"
                ways.append(f"{both} for {meaning} and thousands")
            break
    if not ways:
        return "Save the column as bare numbers, with - before negative ones"
    return "Pass " + ", or ".join(ways)
