"""Numbers as people spell them in cells: 1234.5, 1.234,5, $1,234.50, (3.5) and 12%.

The cells of a column show its decimal mark, unless all of them are like 1,234 or 1.234. The rest of the file
then decides, and otherwise the user must.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from derive.runtime.arrays import Vector
from derive.tables.wording import option

TRUTH = {"true": 1.0, "false": 0.0}
_SIGNS = "$€£¥₹%"
_GLANCE = 100  # cells that are tried first, since Arrow is slow to fail on a column of words
_GROUPING = {".": ",' ", ",": ".' "}  # what may group thousands, beside each decimal mark
DIGITS = (  # with either decimal mark, and perhaps in groups; but no date such as 31.01.2024
    r"(?:[0-9]*[.,]?[0-9]+|[0-9]{1,3}(?:(?:,[0-9]{2})*(?:[,'’ ][0-9]{3})+(?:\.[0-9]+)?"
    r"|(?:[.'’ ][0-9]{3})+(?:,[0-9]+)?))(?:[eE][-+]?[0-9]+)?"
)
# A number as it is shown to people: 1,5 or 1 234.5, $12, 5%, (3.5), 3.5-, 12 kg.
_FORMATTED = rf"[-+(]?(?:[{_SIGNS}] *|[A-Z]{{3}} )?[-(]?{DIGITS}(?: ?[{_SIGNS}]| [^ 0-9]{{1,6}})?[-)]?"
_WITHOUT_WORDS = re.compile(rf"[-+−({_SIGNS} ]*{DIGITS}[-.){_SIGNS} ]*")
_IN_ASCII = {  # NFKC would also read 10² as 102
    **{chr(0xFF00 + code): chr(0x20 + code) for code in range(0x0B, 0x1A)},
    **dict.fromkeys("\xa0\u2009\u202f", " "),
    "−": "-",
    "’": "'",
    "￥": "¥",
}


def in_ascii(text: pd.Series) -> pd.Series:
    """Spell full-width digits, no-break spaces and the typographic minus in ASCII."""
    differs = text.str.contains(f"[{''.join(_IN_ASCII)}]")
    return (
        text.mask(differs, text[differs].str.translate(str.maketrans(_IN_ASCII))) if differs.any() else text
    )


def is_formatted(text: pd.Series) -> pd.Series:
    """Mark the cells that look like numbers, plain or not."""
    return in_ascii(text).str.fullmatch(_FORMATTED)


def looks_like_number(cell: str) -> bool:
    """Tell whether one cell is a number in some spelling, with no word beside it."""
    return bool(_WITHOUT_WORDS.fullmatch(cell.strip().replace("\xa0", " ")))


def plain_floats(text: pd.Series, decimal: str) -> Vector | None:
    """Return correctly rounded floats, with NaN for empty cells, if all others are plain finite numbers."""
    if len(text) > _GLANCE and plain_floats(text.iloc[:_GLANCE], decimal) is None:
        return None
    cells = pa.array(text, pa.large_string())
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    is_empty = pc.equal(cells, "")
    try:
        numbers = (pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells).cast("float64")
    except pa.ArrowInvalid:
        return None
    return np.asarray(numbers) if pc.all(pc.is_finite(numbers)).as_py() else None


def parse_numbers(text: pd.Series, decimal: str, thousands: str | None) -> Vector:
    """Return floats, and NaN for a cell that is no number with these marks. `thousands` may list several."""
    if (numbers := plain_floats(text, decimal)) is not None:
        return numbers
    text = in_ascii(text)
    whole = "[0-9]+"
    for mark in thousands or "":
        lakhs = "(?:,[0-9]{2})*" if mark == "," else ""  # as in 12,34,567
        whole += f"|[1-9][0-9]{{0,2}}{lakhs}(?:[{mark}][0-9]{{3}})+"
    good = text.str.fullmatch(
        f"[-+]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )
    if not good.any():
        return np.full(len(text), np.nan)
    digits = text.where(good, "nan")
    for mark in thousands or "":
        digits = digits.str.replace(mark, "", regex=False)
    return np.asarray(
        pa.array(digits.str.replace(decimal, ".", regex=False), pa.large_string()).cast("float64")
    )


def _bare(text: pd.Series) -> pd.Series:
    """Take off what a spreadsheet's format adds: one currency or %, and an accountant's ways with a minus."""
    if not text.str.contains(f"[({_SIGNS}]|[0-9]-$").any():
        return text
    has_digits = text.str.contains("[0-9]")
    signs = [sign for sign in _SIGNS if text.str.contains(sign, regex=False).any()]
    if signs == ["%"] and text[has_digits].str.contains("%").all():
        text = text.str.replace(r" ?%(\)?)$", r"e-2\1", regex=True)
    elif len(signs) == 1 and signs != ["%"]:
        text = text.str.replace(f"^(?:[{signs[0]}] *-|- *[{signs[0]}])$", "0", regex=True)
        text = text.str.replace(rf"^([-+(]?) *[{signs[0]}] *", r"\1", regex=True)
        text = text.str.replace(rf" *[{signs[0]}](\)?)$", r"\1", regex=True)
    if not text[has_digits].str.fullmatch(r"\([0-9]\)").all():  # which are codes or footnotes
        text = text.str.replace(r"^\(([0-9.,].*)\)$", r"-\1", regex=True)
    return text.str.replace(r"^([0-9.,].*)-$", r"-\1", regex=True)


def _readings(text: pd.Series) -> tuple[dict[str, Vector], str]:
    """Return the numbers under each decimal mark, and the marks that some cell needs, the commoner first."""
    readings = {mark: parse_numbers(text, mark, groups) for mark, groups in _GROUPING.items()}
    either = ~(np.isnan(readings["."]) & np.isnan(readings[","]))
    failures = {mark: np.isnan(values[either]).sum() for mark, values in readings.items()}
    needed = [mark for mark, other in (".,", ",.") if failures[other]]
    return readings, "".join(sorted(needed, key=failures.__getitem__))


def usual_marks(sample: list[str], separator: str | None) -> str:
    """Return the decimal mark that a file's cells show; both if it is in doubt, and none if nothing tells."""
    cells = pd.Series([cell.strip(f"{_SIGNS}()- \xa0") for cell in sample], dtype=str)
    shown = _readings(cells)[1] if sample else ""
    if shown == "." or (shown == "," and separator != ","):
        return shown
    return ".," if separator == ";" or shown[:1] == "," else ""


def read_numbers(text: pd.Series, marks: str, stated: str | None, thousands: str | None) -> Vector:
    """Return a column's numbers in whichever spelling it has, with NaN for a cell that has two readings.

    `marks` is what `usual_marks` found. `stated` is the decimal mark that the user gave, if any.
    """
    text = _bare(in_ascii(text))
    if stated:
        return parse_numbers(text, stated, thousands or _GROUPING[stated])
    readings, needed = _readings(text)
    if needed or len(marks) == 1:
        return readings[(needed or marks)[0]]
    is_plain = ~text.str.contains(",").to_numpy(bool) & (marks == "")
    return np.where(is_plain | (readings["."] == readings[","]), readings["."], np.nan)


def reading_advice(cell: str) -> str:
    """Say how to have a cell read, which looks like a number and was not taken for one."""
    readings = _readings(_bare(in_ascii(pd.Series([cell], dtype=str))))[0]
    (point,), (comma,) = readings["."], readings[","]
    if np.isnan(point) or np.isnan(comma):
        return "Save the column as bare numbers in one unit, with one decimal mark"
    ways = [
        f"{option('decimal', mark)} if it is {value:.15g}" for mark, value in ((".", point), (",", comma))
    ]
    return f"Pass {', or '.join(ways)}"
