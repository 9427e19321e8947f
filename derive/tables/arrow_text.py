"""Large amounts of text through Arrow, with the results that Python's csv, float and repr would give.

These functions are for use where `TEXT_IS_IN_ARROW`, since pyarrow is optional.
"""

import codecs
import csv
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from derive.runtime.arrays import Vector

TEXT_IS_IN_ARROW = pd.StringDtype().storage == "pyarrow"
_POSITIONAL = (1e-4, 1e10)  # between these sizes, neither Arrow nor repr writes an exponent


def even_rows(block: bytes, separator: str) -> pd.DataFrame | None:
    """Return the cells of whole rows of UTF-8, or None if their lengths differ or a quote is unusual."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    if not separator.isascii() or block.startswith(codecs.BOM_UTF8):  # which Arrow would drop
        return None
    is_quoted = b'"' in block
    if is_quoted and not _has_plain_quotes(block, separator):
        return None
    first_row = next(
        csv.reader([block.partition(b"\n")[0].partition(b"\r")[0].decode()], delimiter=separator)
    )
    names = [str(column) for column in range(max(len(first_row), 1))]
    try:
        rows = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=is_quoted, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return rows.to_pandas(types_mapper=lambda _: pd.StringDtype()).set_axis(range(len(names)), axis=1)


def _has_plain_quotes(block: bytes, separator: str) -> bool:
    """Tell whether quotation marks only enclose whole cells, or are doubled inside them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    ends = rf"\x{ord(separator):02x}\r\n"
    cell = f'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    return bool(pc.match_substring_regex(pa.scalar(block), rf"\A(?:{cell}[{ends}])*{cell}\z").as_py())


def plain_floats(text: pd.Series) -> Vector | None:
    """Return correctly rounded floats with NaN for empty cells, or None if some cell is no finite number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pa.array(text, pa.large_string())
    is_empty = pc.equal(cells, "")
    try:
        numbers = (pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells).cast(
            pa.float64()
        )
    except pa.ArrowInvalid:
        return None
    return np.asarray(numbers) if pc.all(pc.is_finite(numbers)).as_py() else None


def float_text(values: Vector, mark: str) -> Any:
    """Return floats as repr spells them, with a decimal mark, and no text for NaN."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text, size = pa.array(values, from_pandas=True).cast(pa.string()), np.abs(values)
    differs = (size < _POSITIONAL[0]) | (size >= _POSITIONAL[1]) | (size == np.floor(size))  # 1, and not 1.0
    if differs.any():
        text = pc.replace_with_mask(text, differs, pa.array(map(repr, values[differs].tolist()), pa.string()))
    return (text if mark == "." else pc.replace_substring(text, ".", mark)).fill_null("")


def joined_rows(columns: Sequence[Any], separator: str) -> str:
    """Return columns of text as lines, with quotes where csv would put them."""
    import pyarrow.compute as pc

    cells = [_quoted(column, separator) for column in columns]
    if len(cells) == 1:  # an empty line would be no row
        cells = [pc.if_else(pc.equal(cells[0], ""), '""', cells[0])]
    lines = pc.binary_join_element_wise(*cells, separator)
    return _concatenated(lines, "\n") + "\n"


def _quoted(column: Any, separator: str) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = column if isinstance(column, pa.Array) else pa.array(column, pa.large_string())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    cells = cells.cast(pa.string()).fill_null("")
    special, whole = f'{separator}"\r\n', _concatenated(cells, "")
    if not any(character in whole for character in special):
        return cells
    pattern = "[" + "".join(rf"\x{{{ord(character):x}}}" for character in special) + "]"
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, pattern), enclosed, cells)


def _concatenated(cells: Any, between: str) -> str:
    import pyarrow as pa
    import pyarrow.compute as pc

    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), between)[0].as_py())


def release_text() -> None:
    """Hand back the memory of text that was dropped, which Arrow would keep for more text."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
