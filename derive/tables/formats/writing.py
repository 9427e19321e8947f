"""Writing a Table, so that cells that a command did not compute stay as they were."""

import datetime
import decimal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from derive.errors import require
from derive.runtime.arrays import Vector
from derive.tables.formats.parquet import write_parquet
from derive.tables.formats.reading import PARQUET
from derive.tables.formats.workbooks import EXACT_DIGITS, write_workbook
from derive.tables.progress import progress_bar
from derive.tables.table import Table

_CHUNK_CELLS = 200_000  # written at a time
_FEWEST_CHUNK_ROWS = 1000  # however wide the table, since each column of a chunk has an overhead
_POSITIONAL = (1e-4, 1e10)  # between these sizes, neither Arrow nor repr writes an exponent


def check_table_path(path: Path) -> None:
    """Refuse a format that cannot be written, before any work is done."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        require("openpyxl", "tables")
    elif suffix not in (".csv", ".tsv", ".txt", "", *PARQUET):
        raise ValueError(f"{path}: a table is written as .csv, .tsv, .xlsx or .parquet, not {suffix}")


def with_columns(table: Table, columns: Mapping[Any, pd.Series]) -> Table:
    """Return the table with floats in place of the columns given by position, and new ones by name."""
    cells = table.cells.copy(deep=False)
    header = list(table.header)
    for key, values in columns.items():
        cells[key if isinstance(key, int) else len(header)] = values  # NaN in the rows that it lacks
        header += [key] if isinstance(key, str) else []
    return Table(
        table.source,
        tuple(header),
        cells,
        table.layout,
        marks=table.marks,
        number_formats=table.number_formats.drop(columns=list(columns), errors="ignore"),
        pandas_types={column: kind for column, kind in table.pandas_types.items() if column not in columns},
    )


def write_table(table: Table, path: Path) -> None:
    """Write in the format that the suffix names. Text keeps its separator, marks and encoding."""
    suffix = path.suffix.lower()
    layout = table.layout
    if suffix == ".xlsx":
        write_workbook(table, [_values(_typed(table, column)) for column in table.cells], path)
    elif suffix in PARQUET:
        write_parquet(table, [_typed(table, column) for column in table.cells], path)
    else:
        if suffix == ".tsv" or (suffix == ".csv" and layout.separator in ("\t", " ")):
            layout = replace(layout, separator="\t" if suffix == ".tsv" else None)
        with path.open("w", encoding=layout.encoding or "utf-8", newline="") as file:
            write_delimited(replace(table, layout=layout), file)


def write_delimited(table: Table, file: TextIO) -> None:
    """Write text, with each float in the fewest digits that read back exactly."""
    separator = table.layout.separator or (";" if table.decimal == "," else ",")
    file.write(_lines([pa.array([name]) for name in table.header], separator))
    size = max(_CHUNK_CELLS // len(table.header), _FEWEST_CHUNK_ROWS)
    with progress_bar("Writing", total=len(table.cells), unit=" rows", unit_scale=True) as bar:
        for start in range(0, len(table.cells), size):
            chunk = table.cells.iloc[start : start + size]
            file.write(_lines([_as_text(chunk[column], table.decimal) for column in chunk], separator))
            bar.update(len(chunk))


def _lines(columns: Sequence[pa.Array], separator: str) -> str:
    """Return columns of text as lines, with quotes around each cell that needs them."""
    special = f'{separator}"\r\n'
    pattern = "[" + "".join(rf"\x{{{ord(character):x}}}" for character in special) + "]"
    hides_empty = len(columns) == 1 or separator == " "  # a bare empty cell would be no cell there

    def quoted(cells: pa.Array) -> pa.Array:
        whole = _joined(cells, "")
        if not hides_empty and not any(character in whole for character in special):
            return cells
        enclosed = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(cells, pattern + "|^$" * hides_empty), enclosed, cells)

    return _joined(pc.binary_join_element_wise(*map(quoted, columns), separator), "\n") + "\n"


def _joined(cells: pa.Array, between: str) -> str:
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), between)[0].as_py())


def _float_text(values: Vector, mark: str) -> pa.Array:
    """Return floats as repr spells them, with a decimal mark, and no text for NaN."""
    text = pa.array(values, from_pandas=True).cast(pa.string())
    size = np.abs(values)
    differs = (size < _POSITIONAL[0]) | (size >= _POSITIONAL[1]) | (size == np.floor(size))  # 1, and not 1.0
    if differs.any():
        text = pc.replace_with_mask(text, differs, pa.array(map(repr, values[differs].tolist()), pa.string()))
    return (text if mark == "." else pc.replace_substring(text, ".", mark)).fill_null("")


def _values(cells: pd.Series) -> list[Any]:
    """Return Python's own objects, with "" for no value."""
    return cells.astype(object).where(cells.notna(), "").tolist()


def _as_text(cells: pd.Series, mark: str) -> pa.Array:
    def spelled(cell: Any) -> str:
        if isinstance(cell, float | decimal.Decimal):
            return str(cell).replace(".", mark)
        return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)

    if cells.dtype == float:
        return _float_text(cells.to_numpy(), mark)
    text = cells if isinstance(cells.dtype, pd.StringDtype) else [*map(spelled, _values(cells))]
    made = pa.array(text, pa.large_string())
    return (
        (made.combine_chunks() if isinstance(made, pa.ChunkedArray) else made).cast(pa.string()).fill_null("")
    )


def _typed(table: Table, column: int) -> pd.Series:
    """Return a text file's column as numbers if all of it is numbers that lose nothing by it."""
    cells = table.cells[column]
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells
    text = table.text(column)
    numbers = table.plain_numbers(column)
    digits = numbers.notna()
    if not digits.any() or not (digits | (text == "")).all() or table.is_identifier(column):
        return cells
    return numbers.astype("Int64") if text.str.fullmatch(f"-?[0-9]{{0,{EXACT_DIGITS}}}").all() else numbers
