"""A user's table: its cells as they were saved, and their reading as numbers or as labels."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from derive.errors import did_you_mean
from derive.runtime.alerts import listed, warn
from derive.runtime.arrays import Indices, Vector
from derive.tables.numerals import (
    DIGITS,
    TRUTH,
    in_ascii,
    is_formatted,
    parse_numbers,
    plain_floats,
    read_numbers,
    reading_advice,
)
from derive.tables.wording import option

TOP = 60  # rows in which to look for the header
_ID_NAME = re.compile(r"(?i:(^|[\W_])id|^rownames|^unnamed: 0)$|[a-z]I[dD]$")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]0+")
_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
_NO_TEXT = pd.Series(dtype=str)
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
    words = unicodedata.normalize("NFKC", name).replace("\u200b", "").casefold().split()
    return " ".join(words).removeprefix("# ")  # which NumPy puts before a header


def label_of(value: object) -> str:
    """Spell a category in one way, whichever program saved it: 6.0 is 6, and TRUE is True."""
    text = unicodedata.normalize("NFC", str(value).strip())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text.capitalize() if text.lower() in TRUTH else text


class Coded(NamedTuple):
    """A column of categories: its distinct labels, as they first appear, and each row's place among them."""

    codes: NDArray[np.intp]
    labels: list[str]

    @staticmethod
    def of(values: Any, decimal: str = ".") -> "Coded":
        """Return values as categories, spelled by `label_of`. No value gives an empty label."""
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        cells = (
            "" if lacks else cell for cell, lacks in zip(distinct.tolist(), pd.isna(distinct), strict=True)
        )
        places: dict[str, int] = {}
        merged = [places.setdefault(label_of(_as_text(cell, decimal)), len(places)) for cell in cells]
        return Coded(codes if len(places) == len(merged) else np.array(merged)[codes], list(places))

    def each(self, function: Callable[[str], Any]) -> Any:
        """Return a function of each row's label, which is called once for each distinct one."""
        return np.array([function(label) for label in self.labels])[self.codes]


def _as_text(cell: object, decimal: str) -> str:
    return str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell)


class Levels(NamedTuple):
    """What the type of a column says of its categories."""

    labels: Sequence[str] = ()
    ordered: bool = False  # from the lowest to the highest


def declared_levels(cells: pd.DataFrame) -> dict[int, Levels]:
    """Return the levels of each column that has pandas' type for categories."""
    return {
        column: Levels(list(map(label_of, dtype.categories)), bool(dtype.ordered))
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
    categories: Mapping[int, Levels] = field(default_factory=dict)  # the columns that are declared so
    in_memory: bool = False  # so it has no rows of titles or totals, and its text is meant as text
    row_labels: pd.Index | None = None  # the index of a pandas DataFrame
    number_formats: pd.DataFrame = field(default_factory=pd.DataFrame)  # of a workbook's cells
    pandas_types: Mapping[int, Any] = field(default_factory=dict)  # what a Parquet file tells pandas
    marks: str = ""  # the decimal marks that the file's text may have, as `usual_marks` gives them
    _numbers: dict[int, pd.Series] = field(default_factory=dict)
    _noted: set[str] = field(default_factory=set)  # the spellings of numbers that the user has been told of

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
            cells = cells.map(lambda cell: _as_text(cell, mark))
        return cells.fillna("").astype(str).str.strip()

    @cached_property
    def _coded(self) -> dict[int, Coded]:
        return {}

    def coded(self, column: int) -> Coded:
        """Return a column as categories. Only its distinct values are turned into text."""
        if column not in self._coded:
            cells = self.cells[column]
            if cells.dtype.kind == "f" and (cells.abs().between(2**53, 2**64)).any():
                problem = "holds labels as floats above 2^53, which cannot tell neighbours apart"
                warn(UserWarning(f"column {self.names[column]!r} {problem}; keep them as text or integers"))
            # In a mixture, values such as 1 and True are equal and yet differ as labels.
            is_uniform = cells.dtype.kind in "biuf" or infer_dtype(cells) in ("string", "categorical")
            values = (cells if is_uniform else self.text(column)).array
            self._coded[column] = Coded.of(values, self.layout.decimal or ".")
        return self._coded[column]

    def labels(self, column: int) -> pd.Series:
        """Return the label of each row."""
        codes, labels = self.coded(column)
        return pd.Series(pd.array(labels, dtype="str").take(codes), self.cells.index)

    def numbers(self, column: int) -> pd.Series:
        """Return a column as floats, with NaN for each cell that is not a finite number."""
        if column not in self._numbers:
            cells = self.cells[column]
            if cells.dtype.kind in "biuf":
                values = cells.to_numpy(float, na_value=np.nan)
            else:
                values = self._read_numbers(column)
            finite = np.where(np.isfinite(values), values, np.nan)
            self._numbers[column] = pd.Series(finite, cells.index, copy=False)
        return self._numbers[column]

    @property
    def decimal(self) -> str:
        """The decimal mark that the user gave, or that the file shows."""
        return self.layout.decimal or ("," if self.marks == "," else ".")

    def plain_numbers(self, column: int) -> pd.Series:
        """Return `numbers`, but NaN for a cell such as $12 or 5%, which says more than its number does."""
        if self.cells[column].dtype.kind in "biuf":
            return self.numbers(column)
        values = parse_numbers(self.text(column), self.decimal, self.layout.thousands)
        return pd.Series(np.where(np.isfinite(values), values, np.nan), self.cells.index)

    def _read_numbers(self, column: int) -> Vector:
        """Return the numbers of a column of text, or of a workbook's mixture of text and numbers."""
        cells = self.cells[column]
        stated = self.layout.decimal or (self.layout.thousands and ".")
        may_be_plain = bool(stated) or self.marks != ".,"
        is_text = isinstance(cells.dtype, pd.StringDtype)
        if is_text and may_be_plain and (values := plain_floats(cells, self.decimal)) is not None:
            if not stated and self.decimal == ",":
                self._note_spelling(column, values % 1 > 0, values)
            return values
        is_real = np.zeros(len(cells), bool)
        if cells.dtype == object:
            is_real[:] = [isinstance(cell, Real) and not isinstance(cell, bool) for cell in cells]
        text = self.text(column).mask(is_real, "0")
        values = plain = parse_numbers(text, stated or ".", self.layout.thousands)
        if "," in self.marks or is_formatted(text[np.isnan(plain)].drop_duplicates()).any():
            values = read_numbers(text, self.marks, stated, self.layout.thousands)
            assumed = ~np.isnan(values) & (values != plain)
            filled = ~text.str.lower().isin(["", *NO_VALUE])
            if 2 * np.isnan(values[filled]).sum() > filled.sum():  # labels, such as <5%, 5-10% and 10%
                values = np.where(assumed, np.nan, values)
            else:
                self._note_spelling(column, assumed, values)
        if np.isnan(values).all():
            lower = text.str.lower()
            return np.select([lower == word for word in TRUTH], list(TRUTH.values()), np.nan)
        return np.where(is_real, cells.where(is_real).to_numpy(float), values) if is_real.any() else values

    def _note_spelling(self, column: int, assumed: NDArray[np.bool_], values: Vector) -> None:
        """Show how a number that is not plain was read, once for each way of spelling one."""
        for place in np.flatnonzero(assumed)[:TOP]:
            cell = str(self.cells[column].iloc[place]).strip()
            if (spelling := "".join(sorted(set(cell) - set("+-0123456789")))) not in self._noted:
                self._noted.add(spelling)
                where = self.place(self.cells.index[place], column)
                warn(UserWarning(f"{where}: {cell!r} is read as {values[place]:.15g}, and so on"))

    def forget_numbers(self, column: int) -> None:
        """Free a column's numbers, which are read again if they are asked for."""
        self._numbers.pop(column, None)

    def forget_text(self, column: int) -> None:
        """Keep only the numbers of a column that will not be written back, to free its text."""
        self.cells[column] = self.numbers(column)
        self._coded.pop(column, None)
        pa.default_memory_pool().release_unused()  # which Arrow would keep for more text

    def is_numeric(self, column: int) -> bool:
        """Tell whether a column seems meant as numbers: one cell is one, or half of them look like it."""
        has_number = not np.isnan(self.numbers(column).to_numpy()).all()
        return has_number or bool(is_formatted(self._unread(column)).mean() >= 0.5)

    def words(self, column: int) -> pd.Series:
        """Return the cells that no decimal mark would make numbers, if they are most of a column."""
        if not np.isnan(self.numbers(column).to_numpy()).any():
            return _NO_TEXT
        text = self._unread(column)
        words = text[~in_ascii(text).str.fullmatch(f"[-+]?{DIGITS}")]
        return words if 2 * len(words) > len(text) + self.numbers(column).count() else words[:0]

    def _unread(self, column: int) -> pd.Series:
        """Return the text of the cells that hold something, but no plain number."""
        text = self.text(column, self.numbers(column).isna())
        return text[~text.str.lower().isin(["", *NO_VALUE])]

    def is_identifier(self, column: int) -> bool:
        """Tell whether a column has digits that a float would not keep: leading zeros, or too many."""
        cells = self.cells[column]
        if cells.dtype.kind in "biuf":
            return cells.dtype.kind in "iu" and bool(self.numbers(column).abs().max() >= 1e15)
        return bool(self.text(column).str.fullmatch(r"0[0-9]+|\+[0-9]{7,}|-?[0-9]{16,}").any())

    def identifies_rows(self, column: int) -> bool:
        """Tell whether a column holds codes of rows and no measure, by its digits or by its name."""
        numbers = self.numbers(column).to_numpy()
        if (np.floor(numbers) < numbers).any():
            return False
        return bool(_ID_NAME.search(self.names[column])) or self.is_identifier(column)

    def place(self, row: int, column: int) -> str:
        """Name a cell, for a message."""
        return f"{self.source}, row {row}, column {self.names[column]!r}"

    def complete(
        self, numeric: Collection[int], labelled: Mapping[int, Collection[str]], drop_missing: bool
    ) -> "Table":
        """Return the rows with a value in all these columns. Any other is refused, or dropped aloud.

        `labelled` gives for each column of categories the labels that are known to be real ones.
        """
        lacking = np.zeros(len(self.cells), bool)
        for column in sorted(numeric):
            if np.isnan(self.numbers(column).to_numpy()).any():
                lacking |= self.unreadable(column, drop_missing).to_numpy()
        for column, real in labelled.items():
            codes, labels = self.coded(column)
            is_absent = [not label or (label.lower() in NO_VALUE and label not in real) for label in labels]
            absent = np.array(is_absent, bool)[codes]
            if absent.any() and not drop_missing:
                label = labels[codes[absent.argmax()]]
                problem = f"{label!r} may mean no value" if label else "the cell is empty"
                advice = f"Pass {option('drop_missing', True)} to leave such rows out"
                if label:
                    advice += f", or name the column in {option('categorical')} if it is a category"
                raise ValueError(
                    f"{self.place(self.cells.index[absent.argmax()], column)}: {problem}. {advice}"
                )
            lacking |= absent
        if not lacking.any():
            return self
        if lacking.all():
            raise ValueError(f"{self.source}: every row lacks a value in some column that is used")
        rows = listed(self.cells.index[lacking])
        warn(UserWarning(f"left out {lacking.sum()} of {len(lacking)} rows, which lack a value: {rows}"))
        return self.take(np.flatnonzero(~lacking))

    def take(self, places: Indices) -> "Table":
        """Return the rows at some places. They keep their numbers, for messages."""
        kept = {column: values.iloc[places] for column, values in self._numbers.items()}
        return replace(self, cells=self.cells.iloc[places], _numbers=kept)

    def unreadable(self, column: int, drop_missing: bool, passing: Collection[str] = ()) -> pd.Series:
        """Mark the cells of a numeric column that have no number. Refuse one, unless it may pass."""
        absent = self.numbers(column).isna()
        if not absent.any():
            return absent
        text = self.text(column, absent)
        formatted = text[is_formatted(text)]
        if len(formatted):  # dropping these would drop all large values, or all negative ones
            row = formatted.index[0]
            cell = formatted.iloc[0]
            advice = "Convert the column to numbers" if self.in_memory else reading_advice(cell)
            raise ValueError(f"{self.place(row, column)}: {cell!r} is not a plain number. {advice}")
        refused = text[~text.str.lower().isin(passing)]
        if len(refused) and (absent.all() or not drop_missing):
            row = refused.index[0]
            cell = refused.iloc[0]
            problem = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
            if absent.all():
                raise ValueError(f"{self.place(row, column)}: {problem}, and the column has no number at all")
            others = f" ({len(refused) - 1} more such cells follow)" if len(refused) > 1 else ""
            raise ValueError(
                f"{self.place(row, column)}: {problem}{others}. "
                f"Mend it, or pass {option('drop_missing', True)} to leave it out"
            )
        return absent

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
