"""A fit applied to the rows of a table."""

import pandas as pd

from derive.runtime.result import Fit
from derive.tables.design import Encoding, complete_rows
from derive.tables.table import Table


def predict_table(fit: Fit, encoding: Encoding, table: Table, drop_missing: bool) -> dict[str, pd.Series]:
    """Return a column for each regressed parameter, with NaN in the rows that were dropped."""
    rows = complete_rows(table, encoding.designs, drop_missing)
    offset = encoding.offset.vector(rows) if encoding.offset else None
    columns = {"prediction": fit.predict(encoding.features.matrix(rows), offset=offset)}
    for name, design in encoding.regress.items():
        columns[f"predicted_{name}"] = fit.predictors[name].predict(design.matrix(rows))
    return {
        name: pd.Series(values, rows.cells.index).reindex(table.cells.index)
        for name, values in columns.items()
    }
