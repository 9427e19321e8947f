"""Reading CSV, TSV, xlsx and Parquet files into a Table, with no cell changed and no row lost."""

import io
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd

from derive.errors import require
from derive.tables.delimited import read_text
from derive.tables.header import below_header
from derive.tables.table import TOP, Layout, Table, listed

PARQUET, WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
_FOREIGN = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".gz", ".bz2", ".xz", ".feather")


def read_table(path: Path, layout: Layout, verbatim: bool = False) -> Table:
    """Read a file in the format that its suffix names; any unknown one is taken for delimited text.

    A table that will be written out again is read `verbatim`, so that 1.50 does not become 1.5.
    """
    suffix = path.suffix.lower()
    if suffix in _FOREIGN:
        raise ValueError(f"{path}: {suffix} files are not read; save it as CSV, TSV, xlsx or Parquet")
    if layout.thousands == (layout.decimal or "."):
        raise ValueError("--thousands and --decimal must differ")
    if suffix in PARQUET:
        table = _read_parquet(path, layout)
    else:
        table = _read_workbook(path, layout) if suffix in WORKBOOK else read_text(path, layout, verbatim)
    if table.cells.empty:
        raise ValueError(f"{path} has a header, but no rows of data")
    return table


def _read_parquet(path: Path, layout: Layout) -> Table:
    arrow = require("pyarrow", "tables")
    try:
        stored = pd.read_parquet(path, dtype_backend="pyarrow")  # whole numbers stay whole beside a null
    except arrow.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    if not isinstance(stored.index, pd.RangeIndex) or stored.index.name:
        stored = stored.reset_index(names=[name or "" for name in stored.index.names], allow_duplicates=True)
    cells = stored.set_axis(range(stored.shape[1]), axis=1).set_axis(range(1, len(stored) + 1))
    return Table(str(path), tuple(map(str, stored.columns)), cells.loc[: layout.last_row], layout)


def _read_workbook(path: Path, layout: Layout) -> Table:
    require("openpyxl", "tables")
    content = io.BytesIO(path.read_bytes())
    try:
        book = pd.ExcelFile(content, engine="openpyxl")
        shown = [sheet.title for sheet in book.book.worksheets if sheet.sheet_state == "visible"]
        names = [name for name in book.sheet_names if name.casefold() == (layout.sheet or "").casefold()]
        if layout.sheet is None:
            names = [name for name in shown if not book.parse(name, header=None, nrows=TOP).empty] or shown
        grid = book.parse(names[0], header=None, dtype=object, na_filter=False) if names else None
    except Exception as error:  # a damaged archive fails in the zip, XML or workbook layer
        raise ValueError(f"{path} cannot be read as an xlsx workbook: {error}") from None
    if grid is None:
        raise ValueError(f"{path} has no sheet {layout.sheet!r}; its sheets are {listed(book.sheet_names)}")
    if len(names) > 1:
        others = listed(map(repr, names[1:]))
        warnings.warn(
            f"{path}: reading the sheet {names[0]!r}; --sheet chooses another ({others})", stacklevel=2
        )
    grid = grid.where(grid.notna(), "#N/A")  # pandas gives NaN for an error value, and "" for an empty cell
    table = below_header(path, grid.set_axis(range(1, len(grid) + 1)), layout)
    if table.cells.empty:
        return table
    first = int(table.cells.index[0])
    cells = next(book.book[names[0]].iter_rows(min_row=first, max_row=first))
    formats = {
        j: cell.number_format for j, cell in enumerate(cells) if cell.number_format not in (None, "General")
    }
    return replace(table, number_formats=formats)
