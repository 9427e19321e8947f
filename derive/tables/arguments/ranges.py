"""The ends of intervals and the limits of truncation, read from columns that may hold infinities."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from derive.runtime.arrays import Matrix, Vector
from derive.tables.table import Table

_INFINITIES = {
    f"{sign}{word}": value
    for sign, value in (("", np.inf), ("+", np.inf), ("-", -np.inf))
    for word in ("inf", "infinity", "∞")
}
_EMPTY = ("", "na", "nan", "n/a", "null", "none", "<na>", ".")


def end_names(table: Table, target: str) -> list[str]:
    """Return the columns in "low, high" or "cbind(low, high)"."""
    inner = re.fullmatch(r"\s*(?:cbind)?\((.*)\)\s*", target)
    parts = re.findall(r"`[^`]*`|[^,`]+", inner[1] if inner else target)
    names = [part.strip().strip("`") for part in parts if part.strip()]
    return [target] if table.has(target) else names


def limit_values(rows: Table, column: int, empty: float | None = None) -> Vector:
    """Return numbers and infinities, with `empty` for a cell that holds nothing if that is allowed."""
    values = rows.numbers(column)
    words = rows.text(column)[values.isna()].str.strip().str.lower()
    meanings = _INFINITIES if empty is None else {**_INFINITIES, **dict.fromkeys(_EMPTY, empty)}
    values = values.fillna(pd.Series(words.map(meanings), dtype=float))
    if values.isna().any():
        row = values.isna().idxmax()
        raise ValueError(
            f"{rows.place(row, column)}: {rows.text(column)[row]!r} is not a number, inf or -inf"
        )
    return values.to_numpy()


def open_ends(rows: Table, column: int, empty: float) -> pd.Series:
    """Return the infinity that each cell spells, `empty` where it holds nothing, and NaN elsewhere."""
    words = rows.text(column).str.strip().str.lower()
    return words.map({**_INFINITIES, "": empty, "na": empty, "nan": empty}).astype(float)


def interval_reader(low: int, high: int) -> Callable[[Table], Matrix]:
    """Return what reads both ends of each interval. An empty end is open, as other packages have it."""
    return lambda rows: np.c_[limit_values(rows, low, -np.inf), limit_values(rows, high, np.inf)]
