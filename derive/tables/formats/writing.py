"""Writing a Table, so that cells that a command did not compute stay as they were."""

import csv
import datetime
import decimal
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from derive.errors import require
from derive.tables.arrow_text import TEXT_IS_IN_ARROW, float_text, joined_rows
from derive.tables.formats.parquet import write_parquet
from derive.tables.formats.reading import PARQUET
from derive.tables.formats.workbooks import EXACT_DIGITS, write_workbook
from derive.tables.progress import progress_bar
from derive.tables.table import Table

_CHUNK_CELLS = 200_000  # written at a time
_FEWEST_CHUNK_ROWS = 1000  # however wide the table, since each column of a chunk has an overhead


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
    return Table(
        table.source,
        tuple(header),
        cells,
        table.layout,
        number_formats=table.number_formats.drop(columns=list(columns), errors="ignore"),
        pandas_types={column: kind for column, kind in table.pandas_types.items() if column not in columns},
    )


def write_table(table: Table, path: Path) -> None:
    """Write in the format that the suffix names. Text keeps its separator, marks and encoding."""
    suffix, layout = path.suffix.lower(), table.layout
    if suffix == ".xlsx":
        write_workbook(table, [_values(_typed(table, column)) for column in table.cells], path)
    elif suffix in PARQUET:
        write_parquet(table, [_typed(table, column) for column in table.cells], path)
    else:
        if suffix == ".tsv" or (suffix == ".csv" and layout.separator == "\t"):
            layout = replace(layout, separator="\t" if suffix == ".tsv" else None)
        with path.open("w", encoding=layout.encoding or "utf-8", newline="") as file:
            write_delimited(replace(table, layout=layout), file)


class _LineFeeds:
    """Ends rows in LF for a csv writer that ends them in CRLF, since it quotes only what is in its ending."""

    def __init__(self, file: TextIO) -> None:
        self.file = file

    def write(self, row: str) -> int:
        return self.file.write(row.removesuffix("\r\n") + "\n")


def write_delimited(table: Table, file: TextIO) -> None:
    """Write text, with each float in the fewest digits that read back exactly."""
    mark = table.layout.decimal or "."
    separator = table.layout.separator or (";" if mark == "," else ",")
    writer = csv.writer(_LineFeeds(file), delimiter=separator, lineterminator="\r\n")
    writer.writerow(table.header)
    size = max(_CHUNK_CELLS // len(table.header), _FEWEST_CHUNK_ROWS)
    with progress_bar("Writing", total=len(table.cells), unit=" rows", unit_scale=True) as bar:
        for start in range(0, len(table.cells), size):
            chunk = table.cells.iloc[start : start + size]
            if TEXT_IS_IN_ARROW:
                file.write(joined_rows([_for_arrow(chunk[column], mark) for column in chunk], separator))
            else:
                writer.writerows(zip(*(_as_text(chunk[column], mark) for column in chunk), strict=True))
            bar.update(len(chunk))


def _for_arrow(cells: pd.Series, mark: str) -> Any:
    if cells.dtype == float:
        return float_text(cells.to_numpy(), mark)
    return cells if isinstance(cells.dtype, pd.StringDtype) else _as_text(cells, mark)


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
    return numbers.astype("Int64") if text.str.fullmatch(f"-?[0-9]{{0,{EXACT_DIGITS}}}").all() else numbers
