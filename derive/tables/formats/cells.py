"""Cutting delimited text into cells with Arrow, whatever the size of the file."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

SPACES, WIDE_SPACES = " ", "  "  # as separators: any run of blanks, and a run of two or more
_QUOTED = r'"(?:[^"]|"")*"'
_GAPS = {SPACES: rb"[ \t]+", WIDE_SPACES: rb"[ \t]{2,}|\t"}
_STAND_IN = "\x1f"  # ASCII's own separator
_BLOCK_BYTES = 2**20  # parsed at a time, which bounds the parser's own memory
_BLOCK_BYTES_A_COLUMN = 10_000  # at least, since each column of a block has an overhead


def with_one_byte_separator(content: bytes, separator: str) -> tuple[bytes, str]:
    """Return UTF-8 text and its separator, with a stand-in for one that Arrow does not take."""
    if separator.isascii() and separator not in _GAPS:
        return content, separator
    gap = _GAPS.get(separator) or separator.encode()
    if separator in _GAPS:
        content = re.sub(rb"(?m)^[ \t]+", b"", content)
    starts_cell = rb"(?:(?<![^\s])|(?<=" + separator.encode() + rb"))"
    parts = re.split(starts_cell + f"({_QUOTED})".encode(), content)
    parts[::2] = [re.sub(gap, _STAND_IN.encode(), part) for part in parts[::2]]
    content = b"".join(parts)
    if separator in _GAPS:  # blanks at the end of a line, or after the # of a comment, separate nothing
        content = re.sub(rb"\x1f(?![^\r\n])", b"", re.sub(rb"(?m)^#\x1f", b"# ", content))
    return content, _STAND_IN


def read_cells(
    path: Path, content: bytes, separator: str, width: int, last_row: int | None
) -> tuple[pd.DataFrame, pd.Series]:
    """Return each cell as text, by its row from 1, and each row's length. Most rows have `width` cells."""
    content, is_whole = _well_quoted_rows(content, separator)
    grid, others = _rows_of_width(content or b"\n", separator, width)
    count = len(grid) + sum(map(len, others.values())) if content else 0
    if not is_whole and (last_row is None or count < last_row):
        raise ValueError(
            f"{path}, row {count + 1}: a quotation mark is out of place or never closed. "
            'Inside a quoted cell, it is written ""'
        )
    widths = pd.Series(width, pd.RangeIndex(1, max(count, 1) + 1), np.int32)
    if not others:
        return grid.set_axis(widths.index), widths
    parts = [grid.set_axis(widths.index.drop([row for rows in others.values() for row in rows]))]
    for length, rows in others.items():
        lines = "\n".join(["", *rows.values(), ""]).encode()  # Arrow would drop a U+FEFF at the very start
        parts.append(_rows_of_width(lines, separator, length)[0][1:].set_axis(list(rows)))
        widths.loc[list(rows)] = length
    return pd.concat(parts).sort_index().fillna(""), widths


def _rows_of_width(
    content: bytes, separator: str, width: int
) -> tuple[pd.DataFrame, dict[int, dict[int, str]]]:
    """Return the rows of this many cells, and the text of the others by their length and their number."""
    names = [str(column) for column in range(width)]
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        others[row.actual_columns][row.number] = row.text
        return "skip"

    def read(block_size: int) -> pa.Table:
        others.clear()
        return arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(block_size, 2**31 - 1)
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )

    try:
        rows = read(max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * width))
    except pa.ArrowInvalid:  # a row is longer than a block
        rows = None
    # In a quoted cell, Arrow loses the LF of a CRLF that two blocks share, and leaves the CR.
    if rows is None or (
        b'"' in content and b"\r" in content and any(map(_has_carriage_return, rows.columns))
    ):
        rows = read(len(content) + 1)
    grid = rows.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return grid.set_axis(range(width), axis=1), others


def _has_carriage_return(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring(cells, "\r")).as_py())


def _well_quoted_rows(content: bytes, separator: str) -> tuple[bytes, bool]:
    """Return the rows above the first misplaced quotation mark, and whether those are all the rows.

    Arrow itself would take the rest of the file for one cell. Spaces around a quoted cell are left out.
    """
    if b'"' not in content:
        return content, True
    between = rf"\x{ord(separator):02x}"
    ends = rf"{between}\r\n"
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(content)])  # no copy
    tight_cell = f'(?:{_QUOTED}| *(?:[^ "{ends}][^{ends}]*)?)'
    if pc.match_substring_regex(whole, rf"\A(?:{tight_cell}[{ends}])*{tight_cell}\z")[0].as_py():
        return content, True
    text = pa.scalar(content + b"\n", pa.large_binary())
    text = pc.replace_substring_regex(text, f" *({_QUOTED}) *([{ends}])|([^{ends}]*[{ends}])", r"\1\2\3")
    cell = f'(?:{_QUOTED}|[^"{ends}][^{ends}]*|)'
    rows = pc.extract_regex(text, rf"\A(?P<rows>(?:{cell}(?:{between}{cell})*[\r\n])*)")["rows"].as_py()
    return rows, len(rows) == pc.binary_length(text).as_py()
