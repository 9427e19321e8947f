"""Tables and arrays that are already in memory, as a Table. Their rows are counted from 0."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from derive.tables.formats.reading import read_table
from derive.tables.table import Layout, Table, declared_levels
from derive.tables.wording import option


def as_table(source: Any, layout: Layout) -> Table:
    """Return the Table of a path, a pandas or polars DataFrame, or a dict of columns."""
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
    if hasattr(source, "get_columns"):  # polars, whose own to_pandas would need pyarrow
        return pd.DataFrame({series.name: _from_polars(series) for series in source.get_columns()})
    if isinstance(source, Mapping):
        is_one_row = not any(map(np.ndim, source.values()))
        return pd.DataFrame(dict(source), index=[0] if is_one_row else None)
    return None


def _from_polars(series: Any) -> pd.Series:
    kind = type(series.dtype).__name__
    if kind == "Enum":
        return pd.Series(pd.Categorical(series.to_list(), series.dtype.categories.to_list()))
    if kind == "Categorical":
        return pd.Series(series.to_list(), dtype="category")
    return pd.Series(series.to_numpy() if series.dtype.is_numeric() else series.to_list())


def _is_reordered(index: pd.Index, own: pd.Index | None) -> bool:
    return own is not None and not index.equals(own) and bool(index.isin(own).all() and own.isin(index).all())


def with_array(table: Table, values: Any, label: str) -> tuple[Table, list[str]]:
    """Return the table with an array's columns after its own, and the names that they get.

    An array then loses its rows along with the table's, and is checked as any column is.
    """
    frame = _as_frame(values)
    if frame is None:
        if np.ndim(values) not in (1, 2):
            raise ValueError(f"{label} must name a column, or hold a value for each row")
        frame = pd.DataFrame(values if isinstance(values, pd.Series) else np.asarray(values))
    if len(frame) != len(table.cells):
        raise ValueError(f"{label} has {len(frame)} rows, but {table.source} has {len(table.cells)}")
    if isinstance(values, pd.Series | pd.DataFrame) and _is_reordered(values.index, table.row_labels):
        raise ValueError(
            f"{label} has the index of the table in another order, but rows are matched by position. "
            "Reorder it with .loc[table.index], or pass its .to_numpy()"
        )
    first, width = len(table.header), frame.shape[1]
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
