"""Cutting delimited text into cells, block by block. Python's csv module sets the rules."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from derive.tables.arrow_text import TEXT_IS_IN_ARROW, even_rows
from derive.tables.progress import progress_bar
from derive.tables.table import Layout

_BLOCK_BYTES = 2**20
_FEWEST_BLOCK_LINES = 1000  # if they are as long as the first, since each column of a block has an overhead


def text_lines(content: bytes) -> "io.TextIOWrapper[io.BytesIO]":
    """Return the lines of UTF-8, with their endings as they are."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def line_blocks(content: bytes) -> deque[bytes]:
    """Cut text after line feeds, some of which may prove to lie inside quoted cells."""
    size = max(_BLOCK_BYTES, _FEWEST_BLOCK_LINES * content.find(b"\n"))
    blocks, start = deque[bytes](), 0
    while start < len(content) or not blocks:
        stop = content.find(b"\n", start + size) + 1 or len(content)
        blocks.append(content[start:stop])
        start = stop
    return blocks


def read_cells(
    path: Path, blocks: deque[bytes], layout: Layout, spaced: bool
) -> tuple[pd.DataFrame, pd.Series]:
    """Use up the blocks. Return each cell as text, and each row's length, which tells of a short row."""
    separator, grids, widths, count = str(layout.separator), [], [], 0
    is_quick = TEXT_IS_IN_ARROW and len(blocks) > 1 and not spaced
    with progress_bar("Reading", total=sum(map(len, blocks)), unit="B", unit_scale=True) as bar:
        while blocks and count != layout.last_row:
            most = None if layout.last_row is None else layout.last_row - count
            if is_quick and (grid := even_rows(blocks[0], separator)) is not None:
                grid = grid.iloc[:most]
                lengths = np.full(len(grid), grid.shape[1], np.int32)
            else:
                rows = _first_block_rows(path, blocks, separator, spaced, count, most)
                lengths = np.array([len(row) for row in rows], np.int32)
                widest = int(lengths.max(initial=0))
                grid = pd.DataFrame([row + [""] * (widest - len(row)) for row in rows], dtype="string")
            grids.append(grid)
            widths.append(lengths)
            count += len(lengths)
            bar.update(len(blocks.popleft()))
    columns = range(max(grid.shape[1] for grid in grids))
    padded = [_with_columns(grid, columns) for grid in grids]
    whole = pd.concat(padded, ignore_index=True).set_axis(range(1, count + 1))
    return whole, pd.Series(np.concatenate(widths), whole.index)


def _with_columns(grid: pd.DataFrame, columns: range) -> pd.DataFrame:
    if grid.shape[1] == len(columns):
        return grid
    return grid.reindex(columns=columns, fill_value="").astype("string")


def _first_block_rows(
    path: Path, blocks: deque[bytes], separator: str, spaced: bool, rows_before: int, most: int | None
) -> list[list[str]]:
    """Return the rows that start in the first block. The last takes what it needs of the next blocks."""
    own, borrowed = list(text_lines(blocks[0])), deque[str]()

    def lines() -> Iterator[str]:
        yield from own
        while len(blocks) > 1:
            borrowed.extend(text_lines(blocks[1]))
            del blocks[1]
            while borrowed:
                yield borrowed.popleft()

    reader = csv.reader(lines(), delimiter=separator, strict=True, skipinitialspace=spaced)
    rows: list[list[str]] = []
    try:
        while reader.line_num < len(own) and len(rows) != most:
            rows.append(next(reader))
    except csv.Error as error:
        raise ValueError(
            f"{path}, row {rows_before + len(rows) + 1}: a quotation mark is out of place or never "
            f'closed ({error}). Inside a quoted cell, it is written ""'
        ) from None
    if borrowed:
        blocks.insert(1, "".join(borrowed).encode())
    return rows
