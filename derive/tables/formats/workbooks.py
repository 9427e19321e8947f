"""Reading and writing xlsx, so that each cell keeps its value and its number format."""

import datetime
import decimal
import io
import math
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from derive.errors import require
from derive.runtime.alerts import listed, warn
from derive.tables.formats.header import below_header
from derive.tables.progress import progress_bar
from derive.tables.table import TOP, Layout, Table
from derive.tables.wording import option

EXACT_DIGITS = 15  # a spreadsheet keeps this many of a whole number
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
# A workbook spells a character that XML cannot hold as _xFFFF_, and an underscore before such text likewise.
_UNFIT_FOR_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")


class _ErrorValue(str):
    """A cell such as #DIV/0!, as opposed to text that is spelled like one."""


def read_workbook(path: Path, layout: Layout) -> Table:
    """Read one sheet, with the saved value of each formula."""
    openpyxl = require("openpyxl", "tables")
    content = path.read_bytes()

    def opened(data_only: bool) -> Any:
        return closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only))

    try:
        with opened(data_only=True) as book:
            titles = book.sheetnames
            names = _candidate_sheets(book, layout.sheet)
            rows = _rows(book[names[0]], layout.last_row) if names else []
        uncomputed = []
        if empty := _stored_without_value(rows[(layout.header_row or 1) - 1 :]):
            with opened(data_only=False) as book:
                cells = (cell for row in _rows(book[names[0]], layout.last_row) for cell in row)
                uncomputed = [c.coordinate for c in cells if c.data_type == "f" and c.coordinate in empty]
        width = max(map(len, rows), default=0)
        rows = [(*row, *[openpyxl.cell.read_only.EMPTY_CELL] * (width - len(row))) for row in rows]
        grid = pd.DataFrame([[_value(cell) for cell in row] for row in rows], dtype=object)
        formats = pd.DataFrame([[cell.number_format for cell in row] for row in rows], dtype=object)
    except Exception as error:  # a damaged archive fails in the zip, XML or workbook layer
        raise ValueError(f"{path} cannot be read as an xlsx workbook: {error}") from None
    if not names:
        raise ValueError(f"{path} has no sheet {layout.sheet!r}; its sheets are {listed(titles)}")
    if len(names) > 1:
        others = f"{option('sheet')} chooses another ({listed(map(repr, names[1:]))})"
        warn(UserWarning(f"{path}: reading the sheet {names[0]!r}; {others}"))
    if uncomputed:
        warn(
            UserWarning(
                f"{path}: the formula in {listed(uncomputed)} has no saved value, so it is read as empty. "
                "Open the file in a spreadsheet and save it, which computes them"
            )
        )
    numbers = range(1, len(rows) + 1)
    table = below_header(path, grid.where(grid.notna(), "").set_axis(numbers), layout)
    return replace(
        table, number_formats=formats.set_axis(numbers).loc[table.cells.index, table.cells.columns]
    )


def _candidate_sheets(book: Any, wanted: str | None) -> list[str]:
    """Return the sheet of this name, or else the visible ones that hold something, tables first."""
    if wanted is not None:
        return [sheet.title for sheet in book.worksheets if sheet.title.casefold() == wanted.casefold()]
    shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tops = {
        sheet.title: [[c.value for c in row if c.value is not None] for row in _rows(sheet, TOP)]
        for sheet in shown
    }
    filled = [title for title, rows in tops.items() if any(rows)]
    return sorted(filled, key=lambda title: _holds_only_notes(tops[title])) or list(tops)


def _holds_only_notes(rows: list[list[Any]]) -> bool:
    """Tell whether a sheet's values are lines of text, with no two rows of several cells."""
    is_text = all(isinstance(value, str) for row in rows for value in row)
    return is_text and sum(len(row) > 1 for row in rows) < 2


def _rows(sheet: Any, last_row: int | None) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs state a wrong size
    return list(sheet.iter_rows(max_row=last_row))


def _stored_without_value(rows: list[tuple[Any, ...]]) -> set[str]:
    """Return the cells that are stored with no value. A formula that gave "" has the type of text."""
    cells = (cell for row in rows for cell in row if cell.value is None and cell.data_type == "n")
    return {cell.coordinate for cell in cells if hasattr(cell, "coordinate")}


def _value(cell: Any) -> Any:
    if cell.data_type == "e" and cell.value is not None:
        return _ErrorValue(cell.value)
    if isinstance(cell.value, str):
        return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), cell.value)
    is_whole = (
        isinstance(cell.value, float) and cell.value.is_integer() and abs(cell.value) < 10**EXACT_DIGITS
    )
    return int(cell.value) if is_whole else cell.value


def write_workbook(table: Table, columns: list[list[Any]], path: Path) -> None:
    """Write a table's header and the values of its `columns`, which have "" for no value."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    columns = [
        [*map(_for_sheet, [name, *values])] for name, values in zip(table.header, columns, strict=True)
    ]
    _check_fits_a_sheet(table, columns)
    formats = {column: [None, *_column_formats(found)] for column, found in table.number_formats.items()}
    book = Workbook(write_only=True)
    sheet = book.create_sheet(table.layout.sheet or "Sheet1")

    def as_cell(row: int, column: int) -> Any:
        value = columns[column][row]
        cell = WriteOnlyCell(sheet, None if value == "" else value)
        if isinstance(value, float):
            cell.value, cell.data_type = repr(float(value)), "n"  # openpyxl would keep only 16 digits
        elif isinstance(cell.value, str):  # else =1+1 would be a formula, and the text #N/A an error
            cell.data_type = "e" if isinstance(value, _ErrorValue) else "s"
        if column in formats and formats[column][row]:
            cell.number_format = formats[column][row]
        return cell

    with progress_bar("Writing", iterable=range(len(table.cells) + 1), unit=" rows") as rows:
        for row in rows:
            sheet.append([as_cell(row, column) for column in range(len(columns))])
    book.save(path)


def _column_formats(formats: pd.Series) -> list[str | None]:
    """Give a cell with no format the first row's, unless that would turn a number into a date."""
    from openpyxl.styles.numbers import is_date_format

    own = [form if isinstance(form, str) and form != "General" else None for form in formats]
    shared = None if is_date_format(own[0]) else own[0]
    return [form or shared for form in own]


def _check_fits_a_sheet(table: Table, columns: list[list[Any]]) -> None:
    if len(table.cells) >= _SHEET_ROWS or len(table.header) > _SHEET_COLUMNS:
        raise ValueError(
            f"a sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; write CSV or Parquet"
        )
    for column, values in enumerate(columns):
        for row, value in zip([table.cells.index[0] - 1, *table.cells.index], values, strict=True):
            if isinstance(value, str) and len(value) > _CELL_CHARACTERS:
                limit = f"a cell of xlsx holds at most {_CELL_CHARACTERS:,} characters"
                raise ValueError(f"{table.place(row, column)}: {limit}; write CSV or Parquet")


def _for_sheet(value: Any) -> Any:
    """Return the value if a spreadsheet can hold it, and otherwise its text."""
    if isinstance(value, _ErrorValue):
        return value
    if isinstance(value, str):
        return _UNFIT_FOR_XML.sub(lambda unfit: f"_x{ord(unfit[0]):04X}_", value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int | np.integer | decimal.Decimal):
        return value if len([*filter(str.isdigit, str(value))]) <= EXACT_DIGITS else str(value)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return value if is_time and getattr(value, "tzinfo", None) is None else str(value)
