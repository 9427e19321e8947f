"""Tables and arrays that are already in memory, as a Table. Their rows are counted from 0."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from derive.tables.formats.reading import read_table
from derive.tables.table import Layout, Table, declared_levels
from derive.tables.wording import option


def as_table(source: Any, layout: Layout) -> Table:
    """Return the Table of a path, a pandas or polars DataFrame, or a dict of columns."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return read_table(Path(source), layout)
    if given := [name for name, value in vars(layout).items() if value is not None]:
        raise ValueError(f"{option(given[0])} says how to read a file, but this table is already in memory")
    frame = _as_frame(source)
    if frame is None:
        hints = {"Series": "; for one row, pass table.iloc[[i]]", "LazyFrame": "; call its collect() first"}
        kind = type(source).__name__
        raise TypeError(
            "the table must be a pandas or polars DataFrame, a dict of columns or a path, "
            f"not {kind}{hints.get(kind, '')}"
        )
    cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    header = tuple(map(str, frame.columns))
    return Table(
        "the table", header, cells, categories=declared_levels(cells), in_memory=True, row_labels=frame.index
    )


def _as_frame(source: Any) -> pd.DataFrame | None:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Mapping):
        columns = {name: _as_column(values) for name, values in source.items()}
        is_one_row = not any(map(np.ndim, columns.values()))
        return pd.DataFrame(columns, index=[0] if is_one_row else None)
    frame = nw.from_native(source, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return pd.DataFrame({series.name: _from_narwhals(series) for series in frame.iter_columns()})
    return None


def _as_column(values: Any) -> Any:
    """Return values in a form in which pandas keeps their categories, and whole numbers beside a gap."""
    if isinstance(values, list | tuple) and infer_dtype(values) in ("integer", "integer-na"):
        return np.array(values, object if pd.isna(list(values)).any() else None)
    if isinstance(values, pd.Series | pd.Index):
        return values
    series = nw.from_native(values, series_only=True, pass_through=True)
    return _from_narwhals(series) if isinstance(series, nw.Series) else values


def _from_narwhals(series: nw.Series[Any]) -> Any:
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_list(), series.dtype.categories, ordered=True)
    if series.dtype == nw.Categorical:
        return pd.Categorical(series.to_list())
    if not series.dtype.is_numeric():
        return pd.Series(series.to_list()).array
    if series.dtype.is_integer() and (series.null_count() or series.dtype in (nw.Int128, nw.UInt128)):
        return np.array(series.to_list(), object)  # NumPy would make floats of them
    return series.to_numpy()


def _is_reordered(index: pd.Index, own: pd.Index | None) -> bool:
    return own is not None and not index.equals(own) and bool(index.isin(own).all() and own.isin(index).all())


def with_array(table: Table, values: Any, label: str) -> tuple[Table, list[str]]:
    """Return the table with an array's columns after its own, and the names that they get.

    An array then loses its rows along with the table's, and is checked as any column is.
    """
    frame = _as_frame(values)
    if frame is None:
        values = _as_column(values)
        if np.ndim(values) not in (1, 2):
            raise ValueError(f"{label} must name a column, or hold a value for each row")
        frame = pd.DataFrame(values if isinstance(values, pd.Series | pd.Categorical) else np.asarray(values))
    if len(frame) != len(table.cells):
        raise ValueError(f"{label} has {len(frame)} rows, but {table.source} has {len(table.cells)}")
    if isinstance(values, pd.Series | pd.DataFrame) and _is_reordered(values.index, table.row_labels):
        raise ValueError(
            f"{label} has the index of the table in another order, but rows are matched by position. "
            "Reorder it with .loc[table.index], or pass its .to_numpy()"
        )
    first = len(table.header)
    width = frame.shape[1]
    names = [f"<{label}>"] if width == 1 else [f"<{label}[{j}]>" for j in range(width)]
    added = frame.set_axis(range(first, first + width), axis=1).set_axis(table.cells.index)
    longer = replace(
        table,
        header=(*table.header, *names),
        cells=pd.concat([table.cells, added], axis=1),
        categories={**table.categories, **declared_levels(added)},
        _numbers={},
    )
    return longer, names
