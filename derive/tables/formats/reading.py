"""Reading CSV, TSV, xlsx and Parquet files into a Table, with no cell changed and no row lost."""

from pathlib import Path

from derive.tables.formats.delimited import read_text
from derive.tables.formats.workbooks import read_workbook
from derive.tables.table import Layout, Table

PARQUET, WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
_FOREIGN = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".gz", ".bz2", ".xz", ".feather")


def read_table(path: Path, layout: Layout) -> Table:
    """Read a file in the format that its suffix names; any unknown one is taken for delimited text."""
    suffix = path.suffix.lower()
    if suffix in _FOREIGN:
        raise ValueError(f"{path}: {suffix} files are not read; save it as CSV, TSV, xlsx or Parquet")
    if suffix in PARQUET or path.is_dir():
        from derive.tables.formats.parquet import read_parquet  # slow to import

        table = read_parquet(path, layout)
    else:
        table = read_workbook(path, layout) if suffix in WORKBOOK else read_text(path, layout)
    if table.cells.empty:
        raise ValueError(f"{path} has a header, but no rows of data")
    return table
