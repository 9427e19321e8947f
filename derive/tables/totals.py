"""Telling rows of totals from rows of data."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from derive.runtime.alerts import listed
from derive.runtime.arrays import Vector
from derive.tables.table import Table
from derive.tables.wording import option

_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt(ergebnis)?|[合总小]计"
    r"|average|avg|mean|mittelwert|moyenne|平均值?):?",
    re.IGNORECASE,
)
# Max and Min may be people, so these words count only where the row's numbers bear them out.
_STATISTICS: dict[str, Callable[[Vector], float]] = {
    "min(imum)?": np.min,
    "max(imum)?": np.max,
    "median": np.median,
    "count|n": len,
    r"s\.?d\.?|st(an)?d.*": lambda values: float(np.std(values, ddof=1)),
}
_STATISTIC_TOLERANCE = 1e-2  # relative: a summary is shown to a few digits
_TOTAL_TOLERANCE = 1e-4  # relative, since a total and its parts may be saved rounded
# A short or a narrow table may add up by chance, as 0, 1, 2, 3 does. Sums count from so many rows:
_ROWS_FOR_ONE_SUM, _ROWS_FOR_SEVERAL_SUMS = 20, 6
_MOST_SUMMARIES = 10  # rows at the foot of a table


def refuse_totals(table: Table, numeric: Collection[int]) -> None:
    """Refuse rows that sum up others, unless the user has said where the data end."""
    count = len(table.cells)
    if table.in_memory or table.layout.last_row is not None or count < 3 or not numeric:
        return
    columns = [table.numbers(column).to_numpy() for column in numeric]
    rows = table.cells.index
    first = count
    for place in reversed(range(max(count - _MOST_SUMMARIES, 2), count)):
        if _is_summary(table, columns, place):
            first = place
        elif not _is_named_statistic(table, place) and not _is_mean(columns, place):
            break
    keep_all = f"{option('last_row', int(rows[-1]))} if"
    if subtotals := [rows[place] for place in _subtotals(table, numeric) if place < first]:
        raise ValueError(
            f"{table.source}: row {listed(subtotals)} sums up the rows above it. Remove such rows, or pass "
            f"{keep_all} they are data"
        )
    if first < count:
        problem = f"row {rows[first]} looks like a row of totals"
        if first < count - 1:
            problem = f"rows {rows[first]} to {rows[-1]} look like totals"
        raise ValueError(
            f"{table.source}: {problem}. Pass {option('last_row', int(rows[first - 1]))} to end the table "
            f"above, or {keep_all} that is data"
        )


def _adds_up(columns: list[Vector], start: int, place: int) -> int:
    """Return in how many columns a row is the sum of those from `start` on; 0 if it is not in some column."""
    telling = [values for values in columns if abs(values[place]) > 1]
    is_sum = (np.isclose(np.nansum(v[start:place]), v[place], rtol=_TOTAL_TOLERANCE) for v in telling)
    return len(telling) if all(is_sum) else 0


def _is_mean(columns: list[Vector], place: int) -> bool:
    """Tell whether a row is the mean of the data, given that the row above it is their sum."""
    means = ((values[place - 1] / (place - 1), values[place]) for values in columns)
    return all(np.isnan(given) or np.isclose(mean, given, rtol=_STATISTIC_TOLERANCE) for mean, given in means)


def _is_named_statistic(table: Table, place: int) -> bool:
    cells = table.cells.iloc[place]
    return any(re.fullmatch(f"(?i)({'|'.join(_STATISTICS)}):?", str(cell).strip()) for cell in cells)


def _is_summary(table: Table, columns: list[Vector], place: int) -> bool:
    """Tell whether a row sums up those above it, by its label or by its numbers."""
    for column, cell in table.cells.iloc[place].items():
        label = cell.strip() if isinstance(cell, str) else ""
        statistics = [rule for name, rule in _STATISTICS.items() if re.fullmatch(f"(?i)({name}):?", label)]
        if not (statistics or _TOTAL.fullmatch(label)) or (table.cells[column].iloc[:place] == cell).any():
            continue
        if not statistics or _is_borne_out(statistics[0], columns, place):
            return True
    sums = _adds_up(columns, 0, place)
    return sums > 0 and place + 1 >= (_ROWS_FOR_SEVERAL_SUMS if sums > 1 else _ROWS_FOR_ONE_SUM)


def _is_borne_out(statistic: Callable[[Vector], float], columns: list[Vector], place: int) -> bool:
    pairs = [(v[:place][~np.isnan(v[:place])], v[place]) for v in columns if not np.isnan(v[place])]
    return bool(pairs) and all(
        len(above) > 1 and np.isclose(statistic(above), given, rtol=_STATISTIC_TOLERANCE)
        for above, given in pairs
    )


def _subtotals(table: Table, numeric: Collection[int]) -> list[int]:
    """Return the places of the rows that say "total", and are the sum of the rows since the last such."""
    named = np.zeros(len(table.cells), bool)
    for column, cells in table.cells.items():
        is_text = cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)
        if is_text and column not in numeric:
            named |= cells.astype(str).str.contains("(?i)total|summe|ergebnis|[合小]计").to_numpy(bool)
    columns = [table.numbers(column).to_numpy() for column in numeric]
    places = np.flatnonzero(named).tolist()
    runs = zip([0, *(place + 1 for place in places)], places, strict=False)
    return [place for start, place in runs if place - start > 1 and _adds_up(columns, start, place)]
