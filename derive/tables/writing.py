"""Writing a Table, so that cells that a command did not compute stay as they were."""

import csv
import datetime
import decimal
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from derive.errors import require
from derive.tables.progress import progress_bar
from derive.tables.reading import PARQUET
from derive.tables.table import Table

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_EXACT_DIGITS = 15  # a float, and so a spreadsheet, keeps this many
_CHUNK = 50_000  # rows


def check_table_path(path: Path) -> None:
    """Refuse a format that cannot be written, before any work is done."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", *PARQUET):
        require("openpyxl" if suffix == ".xlsx" else "pyarrow", "tables")
    elif suffix not in (".csv", ".tsv", ".txt", ""):
        raise ValueError(f"{path}: a table is written as .csv, .tsv, .xlsx or .parquet, not {suffix}")


def with_columns(table: Table, columns: Mapping[Any, pd.Series]) -> Table:
    """Return the table with floats in place of the columns given by position, and new ones by name."""
    cells, header = table.cells.copy(deep=False), list(table.header)
    for key, values in columns.items():
        cells[key if isinstance(key, int) else len(header)] = values  # NaN in the rows that it lacks
        header += [key] if isinstance(key, str) else []
    formats = {column: form for column, form in table.number_formats.items() if column not in columns}
    return Table(table.source, tuple(header), cells, table.layout, formats)


def write_table(table: Table, path: Path) -> None:
    """Write in the format that the suffix names. Text keeps its separator, marks and encoding."""
    suffix, layout = path.suffix.lower(), table.layout
    if suffix == ".xlsx":
        _write_workbook(table, path)
    elif suffix in PARQUET:
        columns = {column: _for_parquet(table, column) for column in table.cells}
        pd.DataFrame(columns).set_axis(table.header, axis=1).to_parquet(path, index=False)
    else:
        if suffix == ".tsv" or (suffix == ".csv" and layout.separator == "\t"):
            layout = replace(layout, separator="\t" if suffix == ".tsv" else None)
        with path.open("w", encoding=layout.encoding or "utf-8", newline="") as file:
            write_delimited(replace(table, layout=layout), file)


def write_delimited(table: Table, file: TextIO) -> None:
    """Write text, with each float in the fewest digits that read back exactly."""
    mark = table.layout.decimal or "."
    separator = table.layout.separator or (";" if mark == "," else ",")
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(table.header)
    with progress_bar("Writing", total=len(table.cells), unit=" rows", unit_scale=True) as bar:
        for start in range(0, len(table.cells), _CHUNK):
            chunk = table.cells.iloc[start : start + _CHUNK]
            writer.writerows(zip(*(_as_text(chunk[column], mark) for column in chunk), strict=True))
            bar.update(len(chunk))


def _values(cells: pd.Series) -> list[Any]:
    """Return Python's own objects, with "" for no value."""
    return cells.astype(object).where(cells.notna(), "").tolist()


def _as_text(cells: pd.Series, mark: str) -> list[str]:
    def spelled(cell: Any) -> str:
        if isinstance(cell, float | decimal.Decimal):
            return str(cell).replace(".", mark)
        return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)

    return cells.tolist() if isinstance(cells.dtype, pd.StringDtype) else [*map(spelled, _values(cells))]


def _typed(table: Table, column: int) -> pd.Series:
    """Return a text file's column as numbers if all of it is numbers that lose nothing by it."""
    cells = table.cells[column]
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells
    text, numbers = table.text(column), table.numbers(column)
    digits = text.str.contains("[0-9]") & numbers.notna()
    if not digits.any() or not (digits | (text == "")).all() or table.is_identifier(column):
        return cells
    return numbers.astype("Int64") if text.str.fullmatch(f"-?[0-9]{{0,{_EXACT_DIGITS}}}").all() else numbers


def _for_parquet(table: Table, column: int) -> pd.Series:
    cells = _typed(table, column)
    if cells.dtype != object:
        return cells
    cells = cells.where(cells != "", None)  # a workbook's column, which may mix types as Parquet's cannot
    if pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer"):
        return cells.map(str, na_action="ignore")
    return cells


def _write_workbook(table: Table, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(table.cells) >= _SHEET_ROWS or len(table.header) > _SHEET_COLUMNS:
        raise ValueError(
            f"a sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; write CSV or Parquet"
        )
    columns = [[name, *map(_for_sheet, _values(_typed(table, j)))] for j, name in enumerate(table.header)]
    for column, values in enumerate(columns):
        for row, value in zip([table.cells.index[0] - 1, *table.cells.index], values, strict=True):
            if isinstance(value, str) and (
                len(value) > _CELL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value)
            ):
                raise ValueError(
                    f"{table.place(row, column)}: xlsx cannot hold control characters, or more than "
                    f"{_CELL_CHARACTERS:,} characters in a cell; write CSV or Parquet"
                )
    book = Workbook(write_only=True)
    sheet = book.create_sheet(table.layout.sheet or "Sheet1")

    def as_cell(column: int, value: Any) -> Any:
        cell = WriteOnlyCell(sheet, None if value == "" else value)
        if isinstance(cell.value, str):
            cell.data_type = "s"  # else =1+1 would be a formula, and #N/A an error
        if column in table.number_formats:
            cell.number_format = table.number_formats[column]
        return cell

    with progress_bar(
        "Writing", iterable=zip(*columns, strict=True), total=len(columns[0]), unit=" rows"
    ) as rows:
        for values in rows:
            sheet.append([as_cell(column, value) for column, value in enumerate(values)])
    book.save(path)


def _for_sheet(value: Any) -> Any:
    """Return the value if a spreadsheet can hold it, and otherwise its text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int | np.integer | decimal.Decimal):
        return value if len([*filter(str.isdigit, str(value))]) <= _EXACT_DIGITS else str(value)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return value if is_time and getattr(value, "tzinfo", None) is None else str(value)
