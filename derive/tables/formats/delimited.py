"""Reading delimited text: its encoding, its separator, and then its cells."""

import csv
import io
import re
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from statistics import median_high

import chardet
import pandas as pd

from derive.runtime.alerts import listed, warn
from derive.tables.formats.cells import SPACES, WIDE_SPACES, read_cells, with_one_byte_separator
from derive.tables.formats.header import COMMENT, below_header
from derive.tables.numerals import looks_like_number
from derive.tables.table import TOP, Layout, Table
from derive.tables.wording import option

# Those in which spreadsheets save. With more to choose from, short files are mistaken.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "gb18030"]
# In order of trust: a file with semicolons may have commas in every row as well.
_SEPARATORS = ("\t", ";", ",", "|", WIDE_SPACES, SPACES)
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t;,|])"?(?=[\r\n])')  # a first line that Excel obeys


def read_text(path: Path, layout: Layout) -> Table:
    """Read a text file, with every cell as it is spelled there."""
    content, encoding = _decode(path, layout.encoding)
    if stated := _SEPARATOR_LINE.match(content):
        layout = replace(layout, separator=layout.separator or stated[1].decode())
        content = content[stated.end() :]  # an empty line is left, so rows keep their numbers
    top = _first_lines(content, layout)
    if top and top[0].count("\0") > 1:
        needs = option("encoding", "utf-16-le")
        raise ValueError(f"{path} has zero bytes: it is no text, or needs {needs} or the like")
    separator = layout.separator or _choose_separator(top)
    if separator in (SPACES, WIDE_SPACES) and layout.separator is None:
        warn(UserWarning(f"{path}: the columns are taken to be separated by spaces"))
    content, between = with_one_byte_separator(content, separator)
    grid, widths = read_cells(path, content, between, _usual_width(_cut(top, separator)), layout.last_row)
    line_end = b"\n" if b"\n" in content else b"\r"
    has_broken_cells = b'"' in content and content.count(line_end, 0, -1) >= len(grid)
    del content  # it is as large as the cells
    table = below_header(path, grid, replace(layout, separator=separator[0], encoding=encoding), widths)
    if has_broken_cells:
        _warn_of_swallowed_rows(table)
    return table


def _decode(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """Return a file's text in UTF-8, and the encoding that would save it as it was."""
    content = path.read_bytes()
    found = encoding or _detected_encoding(path, content)
    try:
        return content.decode(found).removeprefix("\ufeff").encode(), found
    except (LookupError, UnicodeDecodeError) as error:
        fault = f"is no text, or needs its encoding, as in {option('encoding', 'cp1252')}"
        if encoding is not None:
            fault = f"cannot be read with {option('encoding', encoding)}"
        raise ValueError(f"{path} {fault}: {error}") from None


def _detected_encoding(path: Path, content: bytes) -> str:
    """Return the encoding that chardet finds, and say so unless it is UTF-8."""
    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if found in (None, "ascii"):
        return "utf-8"
    if not found.startswith("utf-8"):
        advice = f"if its letters come out wrong, name its own, as in {option('encoding', 'cp1250')}"
        warn(UserWarning(f"{path} is read in the encoding {found}; {advice}"))
    return found


def _first_lines(content: bytes, layout: Layout) -> list[str]:
    """Return the first lines of the table that are neither empty nor comments."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    inside = islice(lines, (layout.header_row or 1) - 1, layout.last_row)
    return list(islice((line for line in inside if line.strip() and not COMMENT.match(line)), TOP))


def _cut(lines: list[str], separator: str) -> list[list[str]]:
    """Return the cells of a few lines, leniently, to see whether a separator suits them."""
    csv.field_size_limit(2**31 - 1)
    content, between = with_one_byte_separator("".join(lines).encode(), separator)
    return list(csv.reader(io.StringIO(content.decode()), delimiter=between, skipinitialspace=True))


def _usual_width(rows: list[list[str]]) -> int:
    """Return the length of a row of data. The upper half of the rows may be titles."""
    return median_high([len(row) or 1 for row in rows[(len(rows) - 1) // 2 :]] or [1])


def _choose_separator(lines: list[str]) -> str:
    """Return the separator that cuts most of the first lines into equal rows, of which the first is names."""

    def merit(separator: str) -> tuple[bool, bool, int]:
        rows = _cut(lines, separator)
        width = _usual_width(rows)
        even = [row for row in rows if len(row) == width > 1]
        has_names = bool(even) and not any(map(looks_like_number, even[0]))
        is_sign = separator not in (SPACES, WIDE_SPACES)  # any title or label has spaces
        cuts_first = bool(rows) and len(rows[0]) > 1
        if is_sign:  # which cuts no table if it only cuts numbers, as in a column of 1,5
            is_table = cuts_first or not all(looks_like_number(separator.join(row)) for row in even)
        else:
            is_table = (has_names or cuts_first) and any(map(looks_like_number, chain(*even)))
        return (has_names and is_sign, has_names, max(len(even), 1)) if is_table else (False, False, 0)

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    if any(merits[best]):
        return best
    return ";" if any("," in line for line in lines) else ","  # there is one column


def _warn_of_swallowed_rows(table: Table) -> None:
    """Warn of a quoted cell that holds what looks like rows, as two stray quotation marks leave."""
    separator = str(table.layout.separator)
    gaps = len(table.header) - 1

    def holds_rows(cell: str) -> bool:
        lines = re.split(r"[\r\n]+", cell)
        counts = [len(line.split()) - 1 if separator == SPACES else line.count(separator) for line in lines]
        return gaps in counts[1:-1] or counts[0] + counts[-1] == gaps

    for column, cells in table.cells.items():
        broken: pd.Series = cells[cells.str.contains("[\r\n]")]
        if rows := [row for row, cell in broken.items() if holds_rows(cell)]:
            others = f" So does row {listed(rows[1:])}." if rows[1:] else ""
            warn(
                UserWarning(
                    f"{table.place(rows[0], column)}: a quoted cell holds lines that look like rows.{others} "
                    "If they are rows, remove the stray quotation marks; a cell of one such mark is "
                    'written """"'
                )
            )
