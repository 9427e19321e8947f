"""The options of `fit` that hold a value for each row, and how each is read from a table's columns.

To let one more of them name columns, give it a line in `COLUMN_OPTIONS`. It may then be a name or an array,
or a dict or a tuple of those; None and single numbers pass as they are.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd

from derive.runtime.alerts import listed
from derive.runtime.arrays import Mask
from derive.tables.arguments.ranges import end_names, limit_values
from derive.tables.encoding.design import Design, plan
from derive.tables.encoding.formula import Side
from derive.tables.frames import with_array
from derive.tables.table import Table, label_of
from derive.tables.wording import option

_SIDES = ("left", "exact", "right")
_PLAIN_INTEGER = r"(?:0|-?[1-9][0-9]{0,17})"  # it fits in 64 bits, and prints as it was spelled
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(frozen=True)
class Reading:
    """How to get one array from a table's complete rows, and the columns that it needs."""

    values: Callable[[Table], Any]
    designs: Sequence[Design] = ()  # whose columns are read as their factors say
    labelled: Sequence[int] = ()  # columns that are read as labels
    unchecked: Sequence[int] = ()  # columns whose empty cells and infinities `values` deals with

    def columns(self, table: Table) -> set[int]:
        """Return all the columns that it reads."""
        return {*self.labelled, *self.unchecked}.union(*(design.reads(table) for design in self.designs))


def sum_design(table: Table, texts: Sequence[str]) -> Design:
    """Return the design of numbers that are each a column, or an expression such as log(exposure)."""
    expressions = frozenset(t for t in texts if not table.has(t) and any(sign in t for sign in "(`*/^+"))
    return plan(Side(tuple((text,) for text in texts), expressions, False), table, None)


def as_numbers(table: Table, text: str, options: Mapping[str, Any]) -> Reading:
    """Read a column of numbers, or an expression in columns."""
    design = sum_design(table, [text])
    return Reading(design.vector, designs=[design])


def as_groups(table: Table, text: str, options: Mapping[str, Any]) -> Reading:
    """Read a column of labels, as a number for each distinct one."""
    column = table.find(text)
    return Reading(lambda rows: pd.factorize(rows.labels(column))[0], labelled=[column])


def as_group_labels(table: Table, text: str, options: Mapping[str, Any]) -> Reading:
    """Read a column of labels as text; or if all are plain whole numbers, as those, which sort by size."""
    column = table.find(text)

    def labels(rows: Table) -> Any:
        found = rows.labels(column)
        return found.astype("int64") if found.str.fullmatch(_PLAIN_INTEGER).all() else found

    return Reading(lambda rows: labels(rows).to_numpy(), labelled=[column])


def as_censored_sides(table: Table, text: str, options: Mapping[str, Any]) -> Reading:
    """Read a column of the words left, exact and right, or of the codes that `censor_code` explains."""
    column = table.find(text)
    codes = options.get("censor_code", {})
    if wrong := set(codes.values()) - set(_SIDES):
        raise ValueError(f"{option('censor_code')} gives each code left, exact or right, not {listed(wrong)}")
    meanings = {side: side for side in _SIDES} | {label_of(code).lower(): codes[code] for code in codes}

    def sides(rows: Table) -> Any:
        found = rows.labels(column).str.lower().map(meanings)
        if found.isna().any():
            row = found.isna().idxmax()
            raise ValueError(
                f"{rows.place(row, column)}: {rows.text(column)[row]!r} is not left, exact or right. "
                f"Say what each code means, as in {option('censor_code', {1: 'exact', 0: 'right'})}"
            )
        return found.to_numpy(str)

    return Reading(sides, labelled=[column])


def as_flags(table: Table, text: str, options: Mapping[str, Any]) -> Reading:
    """Read a column of 1 and 0, true and false or yes and no, or an expression such as I(status - 1)."""
    if not table.has(text):
        return as_numbers(table, text, options)
    column = table.find(text)

    def flags(rows: Table) -> Mask:
        found = rows.labels(column).str.lower().map(_FLAGS)
        if found.isna().any():
            row = found.isna().idxmax()
            raise ValueError(
                f"{rows.place(row, column)}: {rows.text(column)[row]!r} is not 1 or 0, true or false. "
                f"For other codes, use {option('censored')} with {option('censor_code')}"
            )
        return found.to_numpy(bool)

    return Reading(flags, labelled=[column])


def as_limits(table: Table, text: str, options: Mapping[str, Any]) -> Reading:
    """Read a column of numbers that may be infinite, or an expression in columns."""
    if not table.has(text):
        return as_numbers(table, text, options)
    column = table.find(text)
    return Reading(lambda rows: limit_values(rows, column), labelled=[column])


# The offset and `regress` are not here: a prediction needs them too, so they are part of the Encoding.
COLUMN_OPTIONS: dict[str, Callable[[Table, str, Mapping[str, Any]], Reading]] = {
    "data": as_numbers,
    "sample_weight": as_numbers,
    "censored": as_censored_sides,
    "event": as_flags,
    "truncated": as_limits,
    "cluster": as_groups,
    "cv": as_groups,
    "by": as_group_labels,
}


def map_parts(change: Callable[[str, Any], Any], label: str, value: Any) -> Any:
    """Return an option's value with `change(label, part)` in place of each part that stands for a column."""
    if isinstance(value, Mapping):
        return {key: map_parts(change, f"{label}[{key!r}]", part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map_parts(change, f"{label}[{at}]", part) for at, part in enumerate(value))
    return value if value is None or isinstance(value, Real) else change(label, value)


class GrowingTable:
    """A table that takes in the arrays given as options, so that afterwards every option is a name."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._own_width = len(table.header)
        self._array_names: dict[int, str] = {}

    @property
    def added(self) -> set[int]:
        """The columns that came from arrays."""
        return set(range(self._own_width, len(self.table.header)))

    def arrays_of(self, *options: str) -> dict[int, str]:
        """Return the columns that came from these options, each with the name that its array had."""
        starts = tuple(f"<{key}" for key in options)
        columns = [column for column in self.added if self.table.header[column].startswith(starts)]
        return {column: self._array_names.get(column, "") for column in columns}

    def names(self, label: str, value: Any) -> list[str]:
        """Return the names of the columns that a list of names or a matrix stands for."""
        if isinstance(value, list | tuple) and all(isinstance(part, str) for part in value):
            return list(value)
        self.table, names = with_array(self.table, value, label)
        return names

    def offsets(self, value: Any, are_several: bool) -> list[str]:
        """Return what stands for the offset, or for that of each class or output if there are several."""
        if not are_several:
            return [self.name("offset", value)]
        return end_names(self.table, value) if isinstance(value, str) else self.names("offset", value)

    def name(self, label: str, value: Any) -> str:
        """Return the name, or the expression, that stands for one column."""
        if isinstance(value, str):
            return value
        if isinstance(value, Integral) and self.table.has(str(value)):  # pandas numbers unnamed columns
            return str(value)
        self.table, names = with_array(self.table, value, label)
        if len(names) != 1:
            raise ValueError(f"{label} must be one column, not {len(names)}")
        self._array_names[len(self.table.header) - 1] = str(getattr(value, "name", ""))
        return names[0]
