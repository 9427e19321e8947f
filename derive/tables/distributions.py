"""The fitted distribution of the rows of a table, and the columns that `derive predict` makes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from derive.integrations.modules import from_toml
from derive.integrations.uses import refuse_use
from derive.runtime.distribution.fitted import FittedDistribution
from derive.runtime.model import Model
from derive.runtime.result import Fit
from derive.tables.arguments.column_options import GrowingTable, sum_design
from derive.tables.encoding.columns import unnamed
from derive.tables.encoding.design import Design, Encoding, complete_rows
from derive.tables.predicting import with_offset
from derive.tables.table import Table
from derive.tables.wording import option


class Answers(NamedTuple):
    """What is asked of each row's distribution."""

    mean: bool = False
    quantiles: Sequence[float] = ()
    levels: Sequence[float] = ()  # of prediction intervals


@dataclass(frozen=True, eq=False, repr=False)
class ArrayFit(Fit):
    """A saved fit that knows no table, and so takes what its module's functions take."""

    def distribution(self, X: Any = None, **rows: Any) -> FittedDistribution:
        """Return the distribution of y for each row, as the module's `distribution` does."""
        found: FittedDistribution = from_toml(self.spec).distribution(self, X, **rows)
        return found


def with_distribution(fit: Fit) -> Fit:
    """Return a fit that can give its distribution without its module at hand."""
    if fit.classes is not None:  # which have none
        return fit
    return ArrayFit(**{part.name: getattr(fit, part.name) for part in fields(fit)})


def _numbers(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if isinstance(value, Real)}


def _data_designs(
    model: Model, encoding: Encoding, table: Table, given: Mapping[str, Any]
) -> tuple[Table, dict[str, Design]]:
    """Return what stands for each data column: what is given, what the fit read, or the column so named."""
    in_curve = [column.name for column in model.curve.columns] if model.curve else []
    growing = GrowingTable(table)
    numbers = _numbers(given)
    texts = {
        name: growing.name(f"data[{name!r}]", value) for name, value in given.items() if name not in numbers
    }
    for name in (column.name for column in model.data):
        if name in (*given, *encoding.data, *in_curve):
            continue
        if not table.has(name):
            raise ValueError(
                f"the distribution needs {name} for each row, and {table.source} has no column of that "
                f"name; say which holds it with {option('data', {name: 'COLUMN'})}"
            )
        texts[name] = name
    designs = {name: sum_design(growing.table, [text]) for name, text in texts.items()}
    return growing.table, {
        name: design for name, design in encoding.data.items() if name not in given
    } | designs


def table_distribution(
    fit: Fit, encoding: Encoding, table: Table, offset: Any, data: Mapping[str, Any], drop_missing: bool
) -> tuple[FittedDistribution, pd.Index]:
    """Return the distribution of the complete rows, and which rows those are."""
    module = from_toml(fit.spec)
    refuse_use(module.MODEL, "distribution")
    rows, X, arguments = encoded_rows(fit, encoding, table, offset, data, drop_missing)
    with rows.in_its_terms({}):
        return module.distribution(fit, X, **arguments), rows.cells.index


def encoded_rows(
    fit: Fit, encoding: Encoding, table: Table, offset: Any, data: Mapping[str, Any], drop_missing: bool
) -> tuple[Table, Any, dict[str, Any]]:
    """Return the complete rows, their X, and the keywords that give every other parameter and data column."""
    table, shift = with_offset(fit, encoding, table, offset)
    table, columns = _data_designs(from_toml(fit.spec).MODEL, encoding, table, data)
    designs = [encoding.features, shift, *encoding.regress.values(), *columns.values()]
    rows = complete_rows(table, filter(None, designs), drop_missing)
    X = unnamed(encoding.features.matrix(rows))
    arguments = {
        "offset": shift.offsets(rows, len(fit.on_x) > 1) if shift else None,
        "regress": {name: design.matrix(rows) for name, design in encoding.regress.items()},
        "data": {name: design.vector(rows) for name, design in columns.items()} | _numbers(data),
    }
    return rows, X, arguments


def answer_columns(distribution: FittedDistribution, rows: pd.Index, asked: Answers) -> dict[str, pd.Series]:
    """Return a column for each answer, by its name."""
    columns = {"mean": distribution.mean()} if asked.mean else {}
    columns |= {f"quantile_{q!r}": distribution.ppf(q) for q in asked.quantiles}
    for level in asked.levels:
        columns[f"lower_{level!r}"], columns[f"upper_{level!r}"] = distribution.prediction_interval(level)
    return {name: pd.Series(values, rows) for name, values in columns.items()}
