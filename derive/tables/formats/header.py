"""Finding the table in a grid of cells: its header, below any titles, and its end, above any notes."""

import re
from itertools import pairwise, takewhile
from pathlib import Path
from statistics import median_high

import numpy as np
import pandas as pd

from derive.runtime.alerts import listed, warn
from derive.tables.numerals import looks_like_number, usual_marks
from derive.tables.table import NO_VALUE, TOP, Layout, Table
from derive.tables.wording import option

COMMENT = re.compile(r"#(?![0-9,;|\t]|$)")  # a bare # names a column, and #1 is a label
_NOTE = re.compile(r"[#*(©\x1a]|```|[-=+ ]{3,}$|.*\w: |(\S+ ){3}")  # how a remark under a table starts
_NO_UNIT = re.compile(r"[<>≤≥]|.* [0-9.]+$|(missing|none|n\.?d\.?|bdl|-?inf|true|false)$", re.IGNORECASE)
_SAMPLE_CELLS = 20_000  # which show a file's decimal mark
_MOST_SLICES = 200  # more would cost more time than a copy does

Rows = dict[int, list[str]]  # the cells of some rows, without stray spaces, by the number of each row


def below_header(path: Path, grid: pd.DataFrame, layout: Layout, widths: pd.Series | None = None) -> Table:
    """Split a grid of cells at its header. Leave out empty rows, and aloud those that are no data."""
    grid = grid.loc[layout.header_row : layout.last_row]
    blank = grid.index
    for column in grid:
        blank = blank[grid.loc[blank, column].astype(str).str.strip() == ""]
        if blank.empty:
            break
    grid = _without_rows(grid, blank)
    if layout.header_row is not None and layout.header_row not in grid.index:
        raise ValueError(f"{path}: row {layout.header_row}, which {option('header_row')} names, is empty")
    if grid.empty:
        raise ValueError(f"{path} is empty")
    if layout.header_row is None:
        grid = _from_header(path, grid)
    if layout.last_row is None:
        grid = _above_notes(path, grid)
    width = grid.shape[1]
    while not (grid[width - 1].astype(str).str.strip() != "").any():
        width -= 1
    header = [*map(str, grid.iloc[0, :width])]
    cells = grid.iloc[1:, :width]
    if widths is not None and _has_row_numbers(cells, widths[grid.index], layout):
        header = ["", *header[:-1]]
    elif widths is not None:
        _check_widths(path, grid.iloc[:, :width], widths[grid.index], layout)
    sample = cells.head(_SAMPLE_CELLS // width + 1).to_numpy(object).ravel()
    marks = usual_marks([cell.strip() for cell in sample if isinstance(cell, str)], layout.separator)
    return Table(str(path), tuple(header), cells, layout, marks=marks)


def _without_rows(grid: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """Drop rows. Joining the slices between a few of them does not copy the text, where Arrow holds it."""
    if rows.empty:
        return grid
    if len(rows) > _MOST_SLICES:
        return grid.drop(rows)
    cuts = [-1, *np.flatnonzero(grid.index.isin(rows)), len(grid)]
    return pd.concat([grid.iloc[before + 1 : after] for before, after in pairwise(cuts)])


def _as_rows(grid: pd.DataFrame) -> Rows:
    texts = ([str(cell).strip() for cell in cells] for cells in grid.to_numpy(object))
    return dict(zip(grid.index, texts, strict=True))


def _filled(cells: list[str]) -> list[str]:
    return list(filter(None, cells))


def _has_number(cells: list[str]) -> bool:
    return any(map(looks_like_number, cells))


def _from_header(path: Path, grid: pd.DataFrame) -> pd.DataFrame:
    """Return the header and the rows of data, without titles above the header or units below it."""
    comments = len(list(takewhile(COMMENT.match, (str(cell) for cell in grid[0].iloc[:-1]))))
    top = _as_rows(grid.iloc[max(comments - 1, 0) : comments + TOP])  # the last comment may be the header
    header = _header_after_gap(top) or _header_row(top)
    if all(map(looks_like_number, _filled(top[header]))) and re.search("[0-9]$", _filled(top[header])[0]):
        raise ValueError(
            f"{path}: row {header} holds numbers where the columns' names should be. Add a header, or pass "
            f"{option('header_row', header)} if those are the names"
        )
    if header != grid.index[0]:
        warn(
            UserWarning(
                f"{path}: row {header} is taken for the header, and the rows above it are left out; "
                f"{option('header_row')} names another"
            )
        )
    below = {row: cells for row, cells in top.items() if row > header}
    units = list(takewhile(lambda row: _holds_units(row, below), below))
    for row in units:
        warn(
            UserWarning(
                f"{path}: row {row} ({listed(_filled(top[row]), 3)[:60]}) is taken for units, and left out. "
                f"Pass {option('header_row', row)} if it names the columns, "
                f"or {option('header_row', header)} if it is data"
            )
        )
    return _without_rows(grid.loc[header:], pd.Index(units))


def _header_after_gap(top: Rows) -> int | None:
    """Return a row of names between an empty row and data, if no row above is like the data."""
    after_gaps = [row for row in list(top)[1:] if row - 1 not in top and row + 1 in top]
    row = next((row for row in after_gaps if not _has_number(top[row]) and _has_number(top[row + 1])), None)
    if row is None or len(set(_filled(top[row]))) < len(_filled(top[row + 1])):
        return None
    data, *above = ([*map(looks_like_number, top[at])] for at in (row + 1, *(at for at in top if at < row)))
    return None if data in above else row


def _header_row(top: Rows) -> int:
    """Return the row that names most columns, of those above the first full row that has a number."""
    sizes = {row: len(_filled(cells)) for row, cells in top.items()}
    width = median_high(list(sizes.values())[(len(top) - 1) // 2 :])  # the upper half may be titles
    left = min(cells.index(_filled(cells)[0]) for cells in top.values())
    is_comment = {row: bool(COMMENT.match(cells[0])) or cells[0].endswith(":") for row, cells in top.items()}

    def is_data(row: int) -> bool:
        return sizes[row] >= width and not is_comment[row] and _has_number(top[row])

    def merit(row: int) -> tuple[int, bool, bool]:
        names = len(set(_filled(top[row]))) + (not top[row][left])  # a column of row labels may have no name
        return min(names, width), not is_comment[row], not _has_number(top[row])

    above = list(takewhile(lambda row: not is_data(row), top))
    first_full = next((row for row in top if row not in above), None)
    if not above:
        return next(iter(top))
    best = max(above, key=merit)
    if first_full is not None and sizes[best] == 1 < width and top[best][left]:  # a title is all there is
        names = _filled(top[first_full])
        has_years = not looks_like_number(names[0]) and all(name.isdigit() for name in names[1:])
        return first_full if has_years else best
    return best


def _holds_units(row: int, rows: Rows) -> bool:
    """Tell whether a row has words that no other has, where the later rows have numbers."""
    words = {column: cell for column, cell in enumerate(rows[row]) if cell}
    if any(looks_like_number(c) or _NO_UNIT.match(c) or c.lower() in NO_VALUE for c in words.values()):
        return False
    later = [cells for other, cells in rows.items() if other > row]
    if any(cells[column] == word for cells in later for column, word in words.items()):
        return False
    units = [column for column, word in words.items() if word.strip("-=:+")]
    over_numbers = sum(2 * sum(looks_like_number(cells[j]) for cells in later) > len(later) for j in units)
    return over_numbers >= min(2, len(words)) or (not units and bool(later))  # or it is a line of dashes


def _above_notes(path: Path, grid: pd.DataFrame) -> pd.DataFrame:
    """Leave out the last rows that hold one cell of text, from the first that is set apart or is prose."""
    if len(_filled(*_as_rows(grid.head(1)).values())) < 2:
        return grid
    end = _as_rows(grid.iloc[2:].tail(TOP))
    lone = takewhile(lambda row: len(_filled(end[row])) == 1 and not _has_number(end[row]), reversed(end))
    for row in sorted(lone):
        if row - 1 not in grid.index or _NOTE.match(_filled(end[row])[0]):
            warn(
                UserWarning(
                    f"{path}: the text from row {row} on ({_filled(end[row])[0][:40]!r}) is taken for "
                    f"notes, and left out; pass {option('last_row', int(grid.index[-1]))} if it is data"
                )
            )
            return grid.loc[: row - 1]
    return grid


def _has_row_numbers(cells: pd.DataFrame, widths: pd.Series, layout: Layout) -> bool:
    """Tell whether each row starts with its number, for which the header has no cell, as R writes them."""
    if layout.separator == "," or cells.empty or not (widths.iloc[1:] == widths.iloc[0] + 1).all():
        return False
    numbers = cells[0].tolist()
    return any(numbers == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def _check_widths(path: Path, grid: pd.DataFrame, widths: pd.Series, layout: Layout) -> None:
    """Refuse a row with cells past the header's last name, and warn of one that stops short of it."""
    named = max(j for j, name in enumerate(grid.iloc[0]) if name.strip()) + 1
    for column in range(named, grid.shape[1]):
        extra = grid[column].str.strip() != ""
        if extra.any() and (column >= widths.iloc[0] or widths.nunique() > 1):
            row = extra.idxmax()
            hint = " With a decimal comma, save it with semicolons." if layout.separator == "," else ""
            raise ValueError(
                f"{path}: row {row} has {widths[row]} cells, but the header (row {grid.index[0]}) "
                f"names {named}. A cell that holds {layout.separator!r} needs quotes."
                f"{hint} {option('header_row')} and {option('separator')} say how to read the file"
            )
    if len(short := widths.index[widths < named]):
        problem = f"{path}: row {listed(short)} has fewer cells than the header's {named}"
        if layout.separator == " ":
            raise ValueError(f"{problem}, and spaces do not show which is missing. Write NA in its place")
        warn(UserWarning(f"{problem}, so the last ones are read as empty"))
