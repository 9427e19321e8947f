"""Reading CSV, TSV, xlsx and Parquet files into a Table, with no cell changed and no row lost."""

import codecs
import csv
import io
import re
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd

from derive.cli.progress import progress_bar
from derive.cli.table import Layout, Table, listed
from derive.errors import require

PARQUET, WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
_FOREIGN = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".gz", ".bz2", ".xz", ".feather")
_SEPARATORS = "\t;,|"  # in order of trust: a file with semicolons may have commas in every row as well
_TOP = 30  # rows in which to look for the header
_CHUNK = 50_000
_NUMBER = re.compile(r"[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?")


def read_table(path: Path, layout: Layout) -> Table:
    """Read a file in the format that its suffix names; any unknown one is taken for delimited text."""
    suffix = path.suffix.lower()
    if suffix in _FOREIGN:
        raise ValueError(f"{path}: {suffix} files are not read; save it as CSV, TSV, xlsx or Parquet")
    if layout.thousands == (layout.decimal or "."):
        raise ValueError("--thousands and --decimal must differ")
    read = _read_parquet if suffix in PARQUET else _read_workbook if suffix in WORKBOOK else _read_text
    table = read(path, layout)
    if table.cells.empty:
        raise ValueError(f"{path} has a header, but no rows of data")
    return table


def _read_parquet(path: Path, layout: Layout) -> Table:
    arrow = require("pyarrow", "tables")
    try:
        frame = pd.read_parquet(path, dtype_backend="pyarrow")  # whole numbers stay whole beside a null
    except arrow.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(str(path), tuple(map(str, frame.columns)), cells.loc[: layout.last_row], layout)


def _read_workbook(path: Path, layout: Layout) -> Table:
    require("openpyxl", "tables")
    content = io.BytesIO(path.read_bytes())
    try:
        book = pd.ExcelFile(content, engine="openpyxl")
        shown = [sheet.title for sheet in book.book.worksheets if sheet.sheet_state == "visible"]
        names = [name for name in book.sheet_names if name.casefold() == (layout.sheet or "").casefold()]
        if layout.sheet is None:
            names = [name for name in shown if not book.parse(name, header=None, nrows=_TOP).empty] or shown
        grid = book.parse(names[0], header=None, dtype=object, na_filter=False) if names else None
    except Exception as error:  # a damaged archive fails in the zip, XML or workbook layer
        raise ValueError(f"{path} cannot be read as an xlsx workbook: {error}") from None
    if grid is None:
        raise ValueError(f"{path} has no sheet {layout.sheet!r}; its sheets are {listed(book.sheet_names)}")
    if len(names) > 1:
        others = listed(map(repr, names[1:]))
        warnings.warn(
            f"{path}: reading the sheet {names[0]!r}; --sheet chooses another ({others})", stacklevel=2
        )
    grid = grid.where(grid.notna(), "#N/A")  # pandas gives NaN for an error value, and "" for an empty cell
    table = _below_header(path, grid.set_axis(range(1, len(grid) + 1)), layout)
    if table.cells.empty:
        return table
    first = int(table.cells.index[0])
    cells = next(book.book[names[0]].iter_rows(min_row=first, max_row=first))
    formats = {
        j: cell.number_format for j, cell in enumerate(cells) if cell.number_format not in (None, "General")
    }
    return replace(table, number_formats=formats)


def _decode(path: Path, layout: Layout) -> tuple[str, str]:
    """Return a file's text, and the encoding that would save it as it was."""
    encoding = layout.encoding or "utf-8"
    try:
        text = path.read_bytes().decode(encoding)
    except LookupError:
        raise ValueError(f"--encoding: there is no text encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        lines = (error.object[: error.start].decode(encoding, "replace") + "?").splitlines()
        column = max(map(lines[-1].count, layout.separator or _SEPARATORS)) + 1
        raise ValueError(
            f"{path}, row {len(lines)}, column {column}: the text is not in the {encoding} encoding. Name the "
            "file's with --encoding, such as cp1252 (Excel's CSV on Windows) or utf-16 (its Unicode text)"
        ) from None
    if "\0" in text:
        raise ValueError(f"{path} has zero bytes: it is no text, or needs --encoding utf-16-le or the like")
    marked = text.startswith("\ufeff") and codecs.lookup(encoding).name == "utf-8"
    return text.removeprefix("\ufeff"), "utf-8-sig" if marked else encoding


def _choose_separator(lines: list[str], layout: Layout) -> str:
    """Return the separator that cuts most of the first lines, and the header above all, into equal rows."""
    lines = [line[:100_000] for line in lines[(layout.header_row or 1) - 1 :] if line.strip()]

    def merit(separator: str) -> tuple[bool, int]:
        widths = [len(next(csv.reader([line], delimiter=separator))) for line in lines] or [0]
        return widths[0] > 1 and len(set(widths[:2])) == 1, sum(width > 1 for width in widths)

    best = max(_SEPARATORS, key=merit)
    one_column = not merit(best)[0] and best in (layout.decimal, layout.thousands)
    return "\t" if one_column else best if merit(best)[1] else ";" if layout.decimal == "," else ","


def _read_text(path: Path, layout: Layout) -> Table:
    # The csv module, unlike pandas' own parser, tells a short row from one that ends in empty cells.
    text, encoding = _decode(path, layout)
    stream = io.StringIO(text, newline="")
    top = list(islice(stream, (layout.header_row or 1) + _TOP))
    separator = layout.separator or _choose_separator(top, layout)
    spaced = separator == " " or any(f'{separator} "' in line for line in top)
    stream.seek(0)
    reader = csv.reader(stream, delimiter=separator, strict=True, skipinitialspace=spaced)
    csv.field_size_limit(2**31 - 1)
    rows, widths, chunks = islice(reader, layout.last_row), list[int](), [pd.DataFrame()]
    with progress_bar("Reading", total=len(text), unit="B", unit_scale=True) as bar:
        while len(chunks) == 1 or len(chunks[-1]) == _CHUNK:
            chunk: list[list[str]] = []
            try:
                chunk.extend(islice(rows, _CHUNK))
            except csv.Error as error:
                raise ValueError(
                    f"{path}, row {len(widths) + len(chunk) + 1}: a quotation mark is out of place or never "
                    f'closed ({error}). Inside a quoted cell, it is written ""'
                ) from None
            widths += map(len, chunk)
            chunks.append(pd.DataFrame(chunk, dtype=object).fillna("").astype(str))
            bar.update(stream.tell() - bar.n)
    grid = pd.concat(chunks[1:]).fillna("").set_axis(range(1, len(widths) + 1))
    layout = replace(layout, separator=separator, encoding=encoding)
    return _below_header(path, grid, layout, pd.Series(widths, grid.index))


def _filled(cells: pd.Series) -> list[str]:
    return [text for cell in cells if (text := str(cell).strip())]


def _check_header(path: Path, top: pd.DataFrame) -> None:
    """Refuse a first row that is a title, or data."""
    rows = {row: _filled(cells) for row, cells in top.iterrows()}
    (first, names), *below = rows.items()
    widest = max(map(len, rows.values()))
    for row, cells in below:
        if len(names) < len(cells) == widest and not any(map(_NUMBER.fullmatch, cells)):
            raise ValueError(
                f"{path}: row {first} ({listed(names, 3)[:60]!r}) looks like a title above the header. Pass "
                f"--header-row {row} if row {row} names the columns, or --header-row {first} if row {first} does"
            )
        if len(cells) == widest:
            break
    if all(map(_NUMBER.fullmatch, names)):
        raise ValueError(
            f"{path}: row {first} holds numbers where the columns' names should be. Add a header, or pass "
            f"--header-row {first} if those are the names"
        )


def _below_header(path: Path, grid: pd.DataFrame, layout: Layout, widths: pd.Series | None = None) -> Table:
    """Split a grid of cells at its header, leaving out empty rows and the empty columns at its right."""
    grid = grid.loc[layout.header_row : layout.last_row]
    blank = grid.index
    for column in grid:
        blank = blank[grid.loc[blank, column].astype(str).str.strip() == ""]
    grid = grid.drop(blank)
    if layout.header_row is not None and layout.header_row not in grid.index:
        raise ValueError(f"{path}: row {layout.header_row}, which --header-row names, is empty")
    if grid.empty:
        raise ValueError(f"{path} is empty")
    if layout.header_row is None:
        _check_header(path, grid.head(_TOP))
    width = grid.shape[1]
    while not (grid[width - 1].astype(str).str.strip() != "").any():
        width -= 1
    if widths is not None:
        _check_widths(path, grid.iloc[:, :width], widths[grid.index], layout)
    return Table(str(path), tuple(map(str, grid.iloc[0, :width])), grid.iloc[1:, :width], layout)


def _check_widths(path: Path, grid: pd.DataFrame, widths: pd.Series, layout: Layout) -> None:
    """Refuse a row with cells past the header's last name, and warn of one that stops short of it."""
    named = max(j for j, name in enumerate(grid.iloc[0]) if name.strip()) + 1
    for column in range(named, grid.shape[1]):
        extra = grid[column].str.strip() != ""
        if extra.any() and (column >= widths.iloc[0] or widths.nunique() > 1):
            row = extra.idxmax()
            comma = " With a decimal comma, save it with semicolons and pass --decimal , too."
            raise ValueError(
                f"{path}: row {row} has {widths[row]} cells, but the header (row {grid.index[0]}) names {named}. "
                f"A cell that holds {layout.separator!r} needs quotes.{comma * (layout.separator == ',')} "
                "--header-row and --separator say how to read the file"
            )
    short = widths.index[widths < named]
    if len(short):
        problem = f"fewer cells than the header's {named}, so the last ones are read as empty"
        warnings.warn(f"{path}: row {listed(short)} has {problem}", stacklevel=2)
