"""A table's columns mapped to normal scores, or back: choosing, reading, fitting and applying."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from derive.integrations.choosing import FEWEST_ROWS, choose, slope_report
from derive.integrations.modules import transform_module
from derive.runtime.alerts import listed, warn
from derive.runtime.transforms.base import FittedTransform
from derive.tables.progress import progress_bar
from derive.tables.table import Table
from derive.tables.totals import refuse_totals

_NO_VALUE = ("", "nan")
_ENDS = {"inf": np.inf, "-inf": -np.inf}  # the scores of the ends of a support


@dataclass(frozen=True)
class MappedColumn:
    """A column's transform, with the values that it took and gave."""

    fitted: FittedTransform
    given: pd.Series | None  # under the column's name; None if it was let go
    result: pd.Series
    report: dict[str, Any]  # the method and its parameters; after a fit, also how it was chosen


def fit_transforms(
    table: Table,
    columns: Sequence[int],
    module: ModuleType | None,
    fixed: Mapping[str, float],
    drop_missing: bool,
    keep_given: bool,
) -> dict[int, MappedColumn]:
    """Fit and transform each column: with the module, or with the best method on held-out rows.

    The scores take the column's place in the table, so that its values are freed unless `keep_given`.
    """
    values = {column: _read_column(table, column, drop_missing, scores=False) for column in columns}
    refuse_totals(table, columns)
    mapped = {}
    with table.in_its_terms(), progress_bar("Transforming", iterable=columns, unit=" columns") as each:
        for column in each:
            x = values.pop(column)
            table.find(x.name)  # a saved transform needs a name that no other column has
            fitted, report = _fit_column(module, x, fixed)
            table.cells[column] = scores = _applied(fitted, x, inverse=False)
            table.forget_numbers(column)
            mapped[column] = MappedColumn(fitted, x if keep_given else None, scores, report)
    return mapped


def apply_transforms(
    table: Table, transforms: Mapping[int, FittedTransform], inverse: bool, drop_missing: bool
) -> dict[int, MappedColumn]:
    """Transform or invert each column that has a transform."""
    values = {column: _read_column(table, column, drop_missing, scores=inverse) for column in transforms}
    mapped = {}
    with table.in_its_terms(), progress_bar("Transforming", iterable=values.items(), unit=" columns") as each:
        for column, x in each:
            fitted = transforms[column]
            report = {"method": fitted.name, "params": fitted.params}
            mapped[column] = MappedColumn(fitted, x, _applied(fitted, x, inverse), report)
    return mapped


def measured_columns(table: Table) -> list[int]:
    """Return the columns of numbers, but for identifiers, and those with too few values to be measures."""
    chosen, passed = [], []
    for column, name in enumerate(table.names):
        if name and table.is_numeric(column):
            if reason := _why_no_measure(table, column):
                passed.append(f"{name!r} ({reason})")
            else:
                chosen.append(column)
        table.forget_numbers(column)  # or a large table would be held twice, as text and as numbers
    if not chosen:
        passing = f"apart from {listed(passed)}" if passed else f"among {listed(table.names)}"
        raise ValueError(f"{table.source} has no column of numbers to transform, {passing}")
    if passed:
        warn(UserWarning(f"left unchanged, unless --columns names them: {listed(passed)}"))
    return chosen


def _why_no_measure(table: Table, column: int) -> str:
    """Say why a column of numbers is left as it is, if it is."""
    if table.identifies_rows(column):
        return "an identifier"
    if len(words := table.words(column)):
        return f"text such as {words.iloc[0][:40]!r}"
    numbers = table.numbers(column)
    least = numbers.min()
    most = numbers.max()
    if ((numbers > least) & (numbers < most)).any() or numbers.count() != (table.text(column) != "").sum():
        return ""
    return "constant" if least == most else "two values"


def _read_column(table: Table, column: int, drop_missing: bool, scores: bool) -> pd.Series:
    """Return a column's numbers under its name, with NaN where a cell is empty. They replace its text."""
    passing = (*_NO_VALUE, *_ENDS) if scores else _NO_VALUE
    absent = table.unreadable(column, drop_missing, passing)
    values = table.numbers(column)
    text = table.text(column, absent).str.lower()
    if len(dropped := text.index[~text.isin(passing)]):
        name = table.names[column]
        warn(UserWarning(f"column {name!r} is left empty where it has no number: row {listed(dropped)}"))
    else:  # no cell has words, which might name a row of totals
        table.forget_text(column)
    if scores and len(text):
        values = values.fillna(text.map(_ENDS).astype(float))
    return values.rename(table.names[column])


def _fit_column(
    module: ModuleType | None, x: pd.Series, fixed: Mapping[str, float]
) -> tuple[FittedTransform, dict[str, Any]]:
    """Fit a column with the module, or with the best on held-out rows. Also return what to report."""
    comparison: dict[str, Any] = {}
    if module is None and x.count() < FEWEST_ROWS:
        problem = f"has {x.count()} values, too few to compare methods on held-out rows"
        warn(UserWarning(f"column {x.name!r} {problem}, so it gets `empirical`"))
        module = transform_module("empirical")
    if module:
        fitted = module.fit(x, fixed=fixed)
    else:
        choice = choose(x)
        trials = [{"method": t.name, "distance": t.distance, "note": t.note} for t in choice.trials]
        fitted = choice.fitted
        comparison = {"comparison": trials, "table": choice.table()}
    slope = slope_report(fitted, x)
    return fitted, {"method": fitted.name, "params": fitted.params, "slope": slope, **comparison}


def _applied(fitted: FittedTransform, x: pd.Series, inverse: bool) -> pd.Series:
    """Return a column transformed or inverted, and warn of each row that leaves the finite numbers."""
    result = pd.Series(fitted.inverse(x) if inverse else fitted.scores(x), x.index, copy=False)
    if not inverse and len(ends := x.index[np.isinf(result)]):
        problem = f"row {listed(ends)} lies at an end of the support, so its score is infinite"
        warn(UserWarning(f"column {x.name!r}: {problem}"))
    return result
