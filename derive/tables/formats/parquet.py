"""Reading and writing Parquet, so that each column keeps its type, both in Arrow and in pandas."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from derive.errors import require
from derive.tables.table import Layout, Table, declared_levels


def read_parquet(path: Path, layout: Layout) -> Table:
    """Read a file's columns, and any index that pandas stored with them."""
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    try:
        stored = pd.read_parquet(path, dtype_backend="pyarrow")  # whole numbers stay whole beside a null
        described = (parquet.read_schema(path).pandas_metadata or {}).get("columns", [])
    except arrow.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    if not isinstance(stored.index, pd.RangeIndex) or stored.index.name:
        stored = stored.reset_index(names=[name or "" for name in stored.index.names], allow_duplicates=True)
    header, by_name = tuple(map(str, stored.columns)), {entry["field_name"]: entry for entry in described}
    pandas_types = {column: by_name[name] for column, name in enumerate(header) if name in by_name}
    cells = stored.set_axis(range(len(header)), axis=1).set_axis(range(1, len(stored) + 1))
    categories: dict[int, list[str]] = {}
    for column in range(len(header)):
        kind = getattr(cells[column].dtype, "pyarrow_dtype", None)
        is_from_pandas = pandas_types.get(column, {}).get("pandas_type") == "categorical"
        if isinstance(kind, arrow.ExtensionType):  # such as a period, which is stored as a whole number
            cells[column] = _in_pandas(arrow, cells[column])
        elif isinstance(kind, arrow.DictionaryType) and (kind.ordered or is_from_pandas):
            categories |= declared_levels(_in_pandas(arrow, cells[column]).to_frame(column))
        elif isinstance(kind, arrow.DictionaryType) or is_from_pandas:
            categories[column] = []  # in no order: Parquet keeps the levels only of text
    return Table(
        str(path),
        header,
        cells.loc[: layout.last_row],
        layout,
        categories=categories,
        pandas_types=pandas_types,
    )


def _in_pandas(arrow: Any, cells: pd.Series) -> pd.Series:
    return arrow.table({"cells": arrow.array(cells)}).to_pandas()["cells"].set_axis(cells.index)


def write_parquet(table: Table, columns: list[pd.Series], path: Path) -> None:
    """Write a table's `columns`, and tell pandas of each what the file that it came from did."""
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    frame = pd.DataFrame(dict(enumerate(map(_of_one_type, columns)))).set_axis(table.header, axis=1)
    written = arrow.Table.from_pandas(frame, preserve_index=False)
    metadata = written.schema.pandas_metadata
    # pandas would give an Arrow column a type, such as list<item: int64>[pyarrow], that it cannot read.
    metadata["columns"] = [
        table.pandas_types.get(column, entry)
        for column, entry in enumerate(metadata["columns"])
        if column in table.pandas_types or not isinstance(columns[column].dtype, pd.ArrowDtype)
    ]
    parquet.write_table(written.replace_schema_metadata({"pandas": json.dumps(metadata)}), path)


def _of_one_type(cells: pd.Series) -> pd.Series:
    if cells.dtype != object:
        return cells
    cells = cells.where(cells != "", None)  # a workbook's column, which may mix types as Parquet's cannot
    if pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer"):
        return cells.map(str, na_action="ignore")
    return cells
