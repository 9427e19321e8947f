"""Reading and writing Parquet, so that each column keeps its type, both in Arrow and in pandas."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, fs, parquet

from derive.tables.table import Layout, Levels, Table, declared_levels

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}  # pandas has none


def read_parquet(path: Path, layout: Layout) -> Table:
    """Read the columns of a file or of a folder of parts, and any index that pandas stored with them."""
    path.stat()  # for the usual message if there is none
    try:
        found = dataset.dataset(
            path.resolve().as_posix(),
            format="parquet",
            filesystem=fs.LocalFileSystem(),
            partitioning="hive" if path.is_dir() else None,
        ).to_table()
        fields = [field.with_type(_WITHOUT_VIEWS.get(field.type, field.type)) for field in found.schema]
        found = found.cast(pa.schema(fields, found.schema.metadata))
        stored = found.to_pandas(types_mapper=pd.ArrowDtype)  # whole numbers stay whole beside a null
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    described = (found.schema.pandas_metadata or {}).get("columns", [])
    if not isinstance(stored.index, pd.RangeIndex) or stored.index.name:
        stored = stored.reset_index(names=[name or "" for name in stored.index.names], allow_duplicates=True)
    header = tuple(map(str, stored.columns))
    by_name = {entry["field_name"]: entry for entry in described}
    pandas_types = {column: by_name[name] for column, name in enumerate(header) if name in by_name}
    cells = stored.set_axis(range(len(header)), axis=1).set_axis(range(1, len(stored) + 1))
    categories: dict[int, Levels] = {}
    for column in range(len(header)):
        kind = getattr(cells[column].dtype, "pyarrow_dtype", None)
        is_from_pandas = pandas_types.get(column, {}).get("pandas_type") == "categorical"
        if isinstance(kind, pa.ExtensionType):  # such as a period, which is stored as a whole number
            cells[column] = _in_pandas(cells[column])
        elif isinstance(kind, pa.DictionaryType) and (kind.ordered or is_from_pandas):
            categories |= declared_levels(_in_pandas(cells[column]).to_frame(column))
        elif isinstance(kind, pa.DictionaryType) or is_from_pandas:
            categories[column] = Levels()  # in no order: Parquet keeps the levels only of text
    return Table(
        str(path),
        header,
        cells.loc[: layout.last_row],
        layout,
        categories=categories,
        pandas_types=pandas_types,
    )


def _in_pandas(cells: pd.Series) -> pd.Series:
    return pa.table({"cells": pa.array(cells)}).to_pandas()["cells"].set_axis(cells.index)


def write_parquet(table: Table, columns: list[pd.Series], path: Path) -> None:
    """Write a table's `columns`, and tell pandas of each what the file that it came from did."""
    frame = pd.DataFrame(dict(enumerate(map(_of_one_type, columns)))).set_axis(table.header, axis=1)
    written = pa.Table.from_pandas(frame, preserve_index=False)
    metadata = written.schema.pandas_metadata
    # pandas would give an Arrow column a type, such as list<item: int64>[pyarrow], that it cannot read.
    metadata["columns"] = [
        table.pandas_types.get(column, entry)
        for column, entry in enumerate(metadata["columns"])
        if column in table.pandas_types or not isinstance(columns[column].dtype, pd.ArrowDtype)
    ]
    with path.open("wb") as file:  # Arrow would take a name with a colon for an address
        parquet.write_table(written.replace_schema_metadata({"pandas": json.dumps(metadata)}), file)


def _of_one_type(cells: pd.Series) -> pd.Series:
    if cells.dtype != object:
        return cells
    cells = cells.where(cells != "", None)  # a workbook's column, which may mix types as Parquet's cannot
    if pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer"):
        return cells.map(str, na_action="ignore")
    return cells
