"""Finding the header in a grid of cells, and refusing to guess where it is in doubt."""

import re
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from derive.tables.table import TOP, Layout, Table, listed
from derive.tables.wording import option

_NUMBER = re.compile(r"[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?")
_MOST_SLICES = 200  # more would cost more time than a copy does


def _filled(cells: pd.Series) -> list[str]:
    return [text for cell in cells if (text := str(cell).strip())]


def _check_header(path: Path, top: pd.DataFrame) -> None:
    """Refuse a first row that is a title, or data."""
    rows = {row: _filled(cells) for row, cells in top.iterrows()}
    (first, names), *below = rows.items()
    widest = max(map(len, rows.values()))
    for row, cells in below:
        if len(names) < len(cells) == widest and not any(map(_NUMBER.fullmatch, cells)):
            raise ValueError(
                f"{path}: row {first} ({listed(names, 3)[:60]!r}) looks like a title above the header. Pass "
                f"{option('header_row', row)} if row {row} names the columns, "
                f"or {option('header_row', first)} if row {first} does"
            )
        if len(cells) == widest:
            break
    if all(map(_NUMBER.fullmatch, names)):
        raise ValueError(
            f"{path}: row {first} holds numbers where the columns' names should be. Add a header, or pass "
            f"{option('header_row', first)} if those are the names"
        )


def _without_rows(grid: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """Drop rows. Joining the slices between a few of them does not copy the text, where Arrow holds it."""
    if rows.empty:
        return grid
    if len(rows) > _MOST_SLICES:
        return grid.drop(rows)
    cuts = [-1, *np.flatnonzero(grid.index.isin(rows)), len(grid)]
    return pd.concat([grid.iloc[before + 1 : after] for before, after in pairwise(cuts)])


def below_header(path: Path, grid: pd.DataFrame, layout: Layout, widths: pd.Series | None = None) -> Table:
    """Split a grid of cells at its header, leaving out empty rows and the empty columns at its right."""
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
        _check_header(path, grid.head(TOP))
    width = grid.shape[1]
    while not (grid[width - 1].astype(str).str.strip() != "").any():
        width -= 1
    if widths is not None:
        _check_widths(path, grid.iloc[:, :width], widths[grid.index], layout)
    return Table(str(path), tuple(map(str, grid.iloc[0, :width])), grid.iloc[1:, :width], layout)


def _check_widths(path: Path, grid: pd.DataFrame, widths: pd.Series, layout: Layout) -> None:
    """Refuse a row with cells past the header's last name, and warn of one that stops short of it."""
    named = max(j for j, name in enumerate(grid.iloc[0]) if name.strip()) + 1
    for column in range(named, grid.shape[1]):
        extra = grid[column].str.strip() != ""
        if extra.any() and (column >= widths.iloc[0] or widths.nunique() > 1):
            row = extra.idxmax()
            hint = ""
            if layout.separator == ",":
                hint = (
                    f" With a decimal comma, save it with semicolons and pass {option('decimal', ',')} too."
                )
            raise ValueError(
                f"{path}: row {row} has {widths[row]} cells, but the header (row {grid.index[0]}) "
                f"names {named}. A cell that holds {layout.separator!r} needs quotes."
                f"{hint} {option('header_row')} and {option('separator')} say how to read the file"
            )
    short = widths.index[widths < named]
    if len(short):
        problem = f"fewer cells than the header's {named}, so the last ones are read as empty"
        warnings.warn(f"{path}: row {listed(short)} has {problem}", stacklevel=2)
