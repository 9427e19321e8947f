"""Reading delimited text."""

import codecs
import csv
import io
import re
from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import pandas as pd

from derive.tables.formats.cells import line_blocks, read_cells, text_lines
from derive.tables.formats.header import below_header
from derive.tables.progress import progress_bar
from derive.tables.table import TOP, Layout, Table
from derive.tables.wording import option

_SEPARATORS = "\t;,|"  # in order of trust: a file with semicolons may have commas in every row as well
_SEPARATOR_LINE = re.compile(rb"sep=([\t;,|])(?=[\r\n])")  # a first line that Excel obeys
_CHUNK = 50_000  # rows
_LARGE = 1_000_000  # bytes; a smaller file is read quickly enough as text
_PIECE = 2**20  # bytes
_SAMPLE = 1000  # rows of a large file, which show its columns of numbers


def _decode(path: Path, layout: Layout) -> tuple[bytes, str]:
    """Return a file's text in UTF-8, and the encoding that would save it as it was."""
    encoding = layout.encoding or "utf-8"
    content = path.read_bytes()
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        if not (is_utf8 and _is_valid_utf8(content)):
            content = content.decode(encoding).encode()
    except LookupError:
        raise ValueError(
            f"{option('encoding')} is wrong: there is no text encoding called {encoding!r}"
        ) from None
    except UnicodeDecodeError as error:
        lines = (error.object[: error.start].decode(encoding, "replace") + "?").splitlines()
        column = max(map(lines[-1].count, layout.separator or _SEPARATORS)) + 1
        raise ValueError(
            f"{path}, row {len(lines)}, column {column}: the text is not in the {encoding} encoding. "
            f"Name the file's with {option('encoding')}, such as cp1252 (Excel's CSV on Windows) or utf-16"
        ) from None
    if b"\0" in content:
        needs = option("encoding", "utf-16-le")
        raise ValueError(f"{path} has zero bytes: it is no text, or needs {needs} or the like")
    marked = is_utf8 and content.startswith(codecs.BOM_UTF8)
    return content.removeprefix(codecs.BOM_UTF8), "utf-8-sig" if marked else encoding


def _is_valid_utf8(content: bytes) -> bool:
    """Check in pieces, since as one string the text may take four times its size."""
    pieces = (content[start : start + _PIECE] for start in range(0, len(content), _PIECE))
    try:
        deque(codecs.iterdecode(pieces, "utf-8"), maxlen=0)
    except UnicodeDecodeError:
        return False
    return True


def _choose_separator(lines: list[str], layout: Layout) -> str:
    """Return the separator that cuts most of the first lines, and the header above all, into equal rows."""
    lines = [line for line in lines[(layout.header_row or 1) - 1 :] if line.strip()]

    def merit(separator: str) -> tuple[bool, int]:
        widths = [len(next(csv.reader([line], delimiter=separator))) for line in lines] or [0]
        return widths[0] > 1 and len(set(widths[:2])) == 1, sum(width > 1 for width in widths)

    best = max(_SEPARATORS, key=merit)
    cuts_header, rows_cut = merit(best)
    if not cuts_header and best in (layout.decimal, layout.thousands):
        return "\t"  # there is one column, and the mark belongs to its numbers
    if rows_cut:
        return best
    return ";" if layout.decimal == "," else ","


def read_text(path: Path, layout: Layout, verbatim: bool) -> Table:
    """Read a text file. Unless `verbatim`, a large one's numbers may come without their spelling."""
    csv.field_size_limit(2**31 - 1)
    content, encoding = _decode(path, layout)
    if stated := _SEPARATOR_LINE.match(content):
        layout = replace(layout, separator=layout.separator or stated[1].decode())
        content = content[stated.end() :]  # an empty line is left, so rows keep their numbers
    top = list(islice(text_lines(content), (layout.header_row or 1) + TOP))
    separator = layout.separator or _choose_separator(top, layout)
    layout = replace(layout, separator=separator, encoding=encoding)
    spaced = separator == " " or any(
        cell.startswith(' "') for row in csv.reader(top, delimiter=separator) for cell in row
    )
    if len(content) > _LARGE and not verbatim and not spaced and layout.last_row is None:
        sample = replace(layout, last_row=(layout.header_row or 1) + _SAMPLE)
        with suppress(ValueError):
            grid, widths = read_cells(path, line_blocks(content), sample, spaced)
            if widths[widths > 0].loc[layout.header_row :].nunique() == 1:
                return replace(
                    _read_regular(content, below_header(path, grid, sample, widths)), layout=layout
                )
    blocks = line_blocks(content)
    del content  # so that the file's bytes are let go as its cells are made
    grid, widths = read_cells(path, blocks, layout, spaced)
    return below_header(path, grid, layout, widths)


def _read_regular(content: bytes, sample: Table) -> Table:
    """Parse a large file's numbers as they are read, which is much quicker than keeping their text.

    Raise ValueError unless each line is one whole row, and the rest is like the sample of its first rows.
    """
    layout, first, width = sample.layout, sample.cells.index[0], len(sample.header)
    may_group_thousands = layout.separator == ";" and layout.decimal is None  # which only the text can show
    numeric = [
        column
        for column in sample.cells
        if sample.text(column).str.fullmatch("[-+0-9.,eE]*").all()
        and (sample.numbers(column).notna() == (sample.text(column) != "")).all()
        and not sample.is_identifier(column)
        and not (may_group_thousands and sample.text(column).str.fullmatch(r"-?\d*(\.\d{3})?").all())
    ]
    exact = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}  # since then, the default
    content = content.rstrip(b"\r\n")
    shape = {"sep": layout.separator, "header": None, "skiprows": first - 1, "skip_blank_lines": False}
    reader = pd.read_csv(
        stream := io.BytesIO(content),
        decimal=layout.decimal or ".",
        dtype={column: float if column in numeric else str for column in range(width)},
        keep_default_na=False,
        na_values={column: [""] for column in numeric},
        chunksize=_CHUNK,
        **shape,
        **exact,
    )
    chunks = []
    with progress_bar("Reading", total=len(content), unit="B", unit_scale=True) as bar:
        for chunk in reader:
            chunks.append(chunk)
            bar.update(stream.tell() - bar.n)
    cells = pd.concat(chunks)
    cells.index += first
    empty = cells.isna() | (cells == "")
    lines, separators = content.count(b"\n") + 1, content.count(str(layout.separator).encode())
    may_be_short = empty.iloc[:, -1].any() and (b'"' in content or separators != lines * (width - 1))
    if cells.shape != (lines - first + 1, width) or may_be_short or empty.all(axis=1).any():
        raise ValueError("the file is not regular")

    @cache
    def spelling(column: int) -> pd.Series:
        text = pd.read_csv(io.BytesIO(content), usecols=[column], dtype=str, na_filter=False, **shape)
        return text[column].set_axis(cells.index)

    return Table(sample.source, sample.header, cells, layout, spelling=spelling)
