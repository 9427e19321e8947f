"""Telling a row of totals from a row of data."""

import re
from collections.abc import Collection

import numpy as np

from derive.tables.table import Table
from derive.tables.wording import option

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt|average|mean", re.IGNORECASE)
_TOTAL_TOLERANCE = 1e-4  # relative, since a total and its parts may be saved rounded
# A short or a narrow table may add up by chance, as 0, 1, 2, 3 does. Sums count from so many rows:
_ROWS_FOR_ONE_SUM, _ROWS_FOR_SEVERAL_SUMS = 20, 6


def refuse_totals(table: Table, numeric: Collection[int]) -> None:
    """Refuse a last row that sums up the others, unless the user has said where the data end."""
    if table.in_memory or table.layout.last_row is not None or len(table.cells) < 3 or not numeric:
        return
    columns = [table.numbers(column).to_numpy() for column in numeric]
    sums = [(np.nansum(values[:-1]), values[-1]) for values in columns if abs(values[-1]) > 1]
    fewest_rows = _ROWS_FOR_SEVERAL_SUMS if len(sums) > 1 else _ROWS_FOR_ONE_SUM
    adds_up = sums and all(np.isclose(total, last, rtol=_TOTAL_TOLERANCE) for total, last in sums)
    named = any(
        _TOTAL.fullmatch(str(cell).strip()) and not (table.cells[column].iloc[:-1] == cell).any()
        for column, cell in table.cells.iloc[-1].items()
    )
    if named or (adds_up and len(table.cells) >= fewest_rows):
        before, last = table.cells.index[-2:].tolist()
        raise ValueError(
            f"{table.source}: row {last} looks like a row of totals. Pass {option('last_row', before)} "
            f"to leave it out, or {option('last_row', last)} if it is data"
        )
