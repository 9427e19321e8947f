"""A user's table: its cells as they were saved, and their reading as numbers or as labels."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from derive.errors import did_you_mean
from derive.tables.arrow_text import TEXT_IS_IN_ARROW, release_text
from derive.tables.numerals import DIGITS, TRUTH, in_ascii, is_formatted, parse_numbers, reading_advice
from derive.tables.wording import option

TOP = 30  # rows in which to look for the header
_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
NO_VALUE = ("na", "n/a", "n.a.", "<na>", "nan", "null", *_SHEET_ERRORS)  # as a label, each may be a real one


@dataclass(frozen=True)
class Layout:
    """How a table lies in its file. None stands for an option that the user did not give."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    last_row: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for key, marks in (("decimal", (".", ",")), ("thousands", (",", ".", " ", "'"))):
            if getattr(self, key) not in (None, *marks):
                raise ValueError(f"{option(key)} takes {' or '.join(map(repr, marks))}")
        if self.thousands == (self.decimal or "."):
            raise ValueError(f"{option('thousands')} and {option('decimal')} must differ")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"{option('separator')} takes one character, not {self.separator!r}")
        for key in ("header_row", "last_row"):
            if (row := getattr(self, key)) is not None and not (isinstance(row, Integral) and int(row) >= 1):
                raise ValueError(f"{option(key)} takes the number of a row, from 1, not {row!r}")
        if not isinstance(self.sheet, str | None):
            raise ValueError(f"{option('sheet')} takes the name of a sheet, not {self.sheet!r}")


def name_key(name: str) -> str:
    """Return what two spellings of one column's name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\u200b", "").casefold().split())


def listed(items: Iterable[object], most: int = 12) -> str:
    """Join the first few items."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def as_labels(text: pd.Series) -> pd.Series:
    """Spell each category in one way, whichever program saved it: 6.0 is 6, and TRUE is True."""
    distinct = pd.Series(text.unique(), dtype=str)
    spelled = distinct.str.normalize("NFC").str.replace(r"^(-?[0-9]+)[.,]0+$", r"\1", regex=True)
    spelled = spelled.mask(spelled.str.lower().isin(TRUTH), spelled.str.capitalize())
    return text.map(dict(zip(distinct, spelled, strict=True)))


def label_of(value: object) -> str:
    """Return one value as `as_labels` spells it."""
    return str(as_labels(pd.Series([str(value).strip()], dtype=str)).iloc[0])


def declared_levels(cells: pd.DataFrame) -> dict[int, list[str]]:
    """Return the levels, in their order, of each column that has pandas' type for categories."""
    return {
        column: as_labels(pd.Series([str(level).strip() for level in dtype.categories], dtype=str)).tolist()
        for column, dtype in cells.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
    }


@dataclass(frozen=True, eq=False)
class Table:
    """The rows below a header. Columns are known by position, and rows by their number in the file."""

    source: str
    header: tuple[str, ...]  # as saved
    cells: pd.DataFrame  # text from a text file; the file's own types from the others
    layout: Layout = field(default_factory=Layout)
    categories: Mapping[int, list[str]] = field(default_factory=dict)  # declared so, with any order of levels
    in_memory: bool = False  # so it has no rows of titles or totals, and its text is meant as text
    row_labels: pd.Index | None = None  # the index of a pandas DataFrame
    number_formats: pd.DataFrame = field(default_factory=pd.DataFrame)  # of a workbook's cells
    pandas_types: Mapping[int, Any] = field(default_factory=dict)  # what a Parquet file tells pandas
    spelling: Callable[[int], pd.Series] | None = None  # a text file's column, where `cells` has only floats
    _numbers: dict[int, pd.Series] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        """The header, without stray spaces."""
        return [unicodedata.normalize("NFC", name).strip() for name in self.header]

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(name_key(name), []).append(column)
        return columns

    def has(self, name: str) -> bool:
        """Tell whether a column has this name, in any letter case."""
        return bool(name.strip()) and name_key(name) in self._by_key

    def find(self, name: str) -> int:
        """Return the column of this name. Letter case counts only where two names differ in nothing else."""
        if not self.has(name):
            for row, cells in self.cells.head(0 if self.in_memory else TOP).iterrows():
                if name.strip() and name_key(name) in (name_key(str(cell)) for cell in cells):
                    raise ValueError(
                        f"{self.source}: the header has no column {name!r}, but row {row} has that name. "
                        f"If that row is the header, pass {option('header_row', row)}"
                    )
            hint = did_you_mean(name, self.names) or f"its columns are {listed(filter(None, self.names))}"
            raise ValueError(f"{self.source} has no column {name!r}; {hint}")
        alike = self._by_key[name_key(name)]
        found = [column for column in alike if self.names[column] == name.strip()] or alike
        if len(found) > 1:
            places = " and ".join(str(column + 1) for column in found)
            raise ValueError(f"{self.source}: columns {places} are both named {name!r}; rename one")
        return found[0]

    def find_all(self, lists: str | Iterable[object]) -> list[int]:
        """Return the columns named by a repeated option, each use of which may be a list with commas."""
        texts = [lists] if isinstance(lists, str) else map(str, lists)
        names = [name for text in texts for name in ([text] if self.has(text) else text.split(","))]
        return list(dict.fromkeys(self.find(name) for name in names if name.strip()))

    def text(self, column: int, marked: pd.Series | None = None) -> pd.Series:
        """Return a column, or its marked cells, as text without stray spaces. No value gives no text."""
        cells = self.cells[column] if marked is None else self.cells[column][marked]
        if not isinstance(cells.dtype, pd.StringDtype):
            mark = self.layout.decimal or "."
            cells = cells.astype(object).where(cells.notna(), "")
            cells = cells.map(
                lambda cell: str(cell).replace(".", mark) if isinstance(cell, float) else str(cell)
            )
        return cells.fillna("").astype(str).str.strip()

    def labels(self, column: int) -> pd.Series:
        """Return a column as categories."""
        if self.spelling is not None and self.cells[column].dtype == float:  # 1.1 and 1.10 are two labels
            return as_labels(self.spelling(column).loc[self.cells.index].str.strip())
        return as_labels(self.text(column))

    def numbers(self, column: int) -> pd.Series:
        """Return a column as floats, with NaN for each cell that is not a finite number."""
        if column not in self._numbers:
            cells = self.cells[column]
            if cells.dtype.kind in "biuf":
                values = cells.to_numpy(float, na_value=np.nan)
            else:
                values = parse_numbers(self.text(column), self.layout.decimal or ".", self.layout.thousands)
            finite = np.where(np.isfinite(values), values, np.nan)
            self._numbers[column] = pd.Series(finite, cells.index, copy=False)
        return self._numbers[column]

    def forget_numbers(self, column: int) -> None:
        """Free a column's numbers, which are read again if they are asked for."""
        self._numbers.pop(column, None)

    def forget_text(self, column: int) -> None:
        """Keep only the numbers of a column that will not be written back, to free its text."""
        self.cells[column] = self.numbers(column)
        if TEXT_IS_IN_ARROW:
            release_text()

    def is_numeric(self, column: int) -> bool:
        """Tell whether a column seems meant as numbers: one cell is one, or half of them look like it."""
        return bool(self.numbers(column).count() or is_formatted(self._unread(column)).mean() >= 0.5)

    def words(self, column: int) -> pd.Series:
        """Return the cells that no decimal mark would make numbers, if they are most of a column."""
        text = self._unread(column)
        if text.empty:
            return text
        words = text[~in_ascii(text).str.fullmatch(f"[-+]?{DIGITS}")]
        return words if 2 * len(words) > len(text) + self.numbers(column).count() else words[:0]

    def _unread(self, column: int) -> pd.Series:
        """Return the text of the cells that hold something, but no plain number."""
        absent = self.numbers(column).isna()
        if not absent.any():
            return pd.Series(dtype=str)
        text = self.text(column, absent)
        return text[~text.str.lower().isin(["", *NO_VALUE])]

    def is_identifier(self, column: int) -> bool:
        """Tell whether a column has digits that a float would not keep: leading zeros, or too many."""
        digits = r"0[0-9]+|\+[0-9]{7,}|-?[0-9]{16,}"
        return self.cells[column].dtype.kind != "f" and bool(self.text(column).str.fullmatch(digits).any())

    def place(self, row: int, column: int) -> str:
        """Name a cell, for a message."""
        return f"{self.source}, row {row}, column {self.names[column]!r}"

    def complete(
        self, numeric: Collection[int], labelled: Mapping[int, Collection[str]], drop_missing: bool
    ) -> "Table":
        """Return the rows with a value in all these columns. Any other is refused, or dropped aloud.

        `labelled` gives for each column of categories the labels that are known to be real ones.
        """
        lacking = pd.Series(False, self.cells.index)
        for column in sorted(numeric):
            lacking |= self.unreadable(column, drop_missing)
        for column, real in labelled.items():
            labels = self.labels(column)
            absent = (labels == "") | (labels.str.lower().isin(NO_VALUE) & ~labels.isin(real))
            if absent.any() and not drop_missing:
                row = absent.idxmax()
                problem = f"{labels[row]!r} may mean no value" if labels[row] else "the cell is empty"
                advice = f"Pass {option('drop_missing', True)} to leave such rows out"
                if labels[row]:
                    advice += f", or name the column in {option('categorical')} if it is a category"
                raise ValueError(f"{self.place(row, column)}: {problem}. {advice}")
            lacking |= absent
        if not lacking.any():
            return self
        if lacking.all():
            raise ValueError(f"{self.source}: every row lacks a value in some column that is used")
        rows = listed(lacking.index[lacking])
        warnings.warn(
            f"left out {lacking.sum()} of {len(lacking)} rows, which lack a value: {rows}", stacklevel=2
        )
        kept = {column: values[~lacking] for column, values in self._numbers.items()}
        return replace(self, cells=self.cells[~lacking], _numbers=kept)

    def unreadable(self, column: int, drop_missing: bool, passing: Collection[str] = ()) -> pd.Series:
        """Mark the cells of a numeric column that have no number. Refuse one, unless it may pass."""
        self._warn_of_thousands_points(column)
        absent = self.numbers(column).isna()
        if not absent.any():
            return absent
        text = self.text(column, absent)
        formatted = text[is_formatted(text)]
        if len(formatted):  # dropping these would drop all large values, or all negative ones
            row, cell = formatted.index[0], formatted.iloc[0]
            advice = "Convert the column to numbers" if self.in_memory else reading_advice(formatted)
            raise ValueError(f"{self.place(row, column)}: {cell!r} is not a plain number. {advice}")
        refused = text[~text.str.lower().isin(passing)]
        if len(refused) and (absent.all() or not drop_missing):
            row, cell = refused.index[0], refused.iloc[0]
            problem = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
            if absent.all():
                raise ValueError(f"{self.place(row, column)}: {problem}, and the column has no number at all")
            others = f" ({len(refused) - 1} more such cells follow)" if len(refused) > 1 else ""
            raise ValueError(
                f"{self.place(row, column)}: {problem}{others}. "
                f"Mend it, or pass {option('drop_missing', True)} to leave it out"
            )
        return absent

    def _warn_of_thousands_points(self, column: int) -> None:
        if self.layout.separator != ";" or self.layout.decimal is not None:
            return
        text = self.text(column)
        grouped = text.str.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
        if grouped.any() and (grouped | text.str.fullmatch(r"-?[0-9]{0,3}")).all():
            row = grouped.idxmax()
            warnings.warn(
                f"{self.place(row, column)}: the point in {text[row]} is read as a decimal point. If it "
                f"groups thousands, pass {option('decimal', ',')} {option('thousands', '.')} "
                f"(and if not, {option('decimal', '.')})",
                stacklevel=2,
            )

    @contextmanager
    def in_its_terms(self, arguments: Mapping[str, str] | None = None) -> Iterator[None]:
        """Have a solver's ValueError name the file's row and column, not an array's index and argument."""
        try:
            yield
        except ValueError as error:
            rows = self.cells.index
            text = re.sub(r"\b(but|in) row (\d+)", lambda at: f"{at[1]} row {rows[int(at[2])]}", str(error))
            subject, _, rest = text.partition(" ")
            raise ValueError(f"{self.source}: {(arguments or {}).get(subject, subject)} {rest}") from error
