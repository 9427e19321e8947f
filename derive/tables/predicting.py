"""A fit applied to the rows of a table."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from derive.runtime.curves.result import CurveFit
from derive.runtime.result import Fit, Predictor, outside_span_alert
from derive.tables.arguments.classes import probability_columns
from derive.tables.arguments.column_options import GrowingTable, sum_design
from derive.tables.encoding.design import ARRAY_OFFSET, Design, Encoding, complete_rows
from derive.tables.table import Table
from derive.tables.wording import worded


def predict_table(fit: Fit, encoding: Encoding, table: Table, drop_missing: bool) -> dict[str, pd.Series]:
    """Return a column for each regressed parameter, with NaN in the rows that were dropped."""
    table, offset = with_offset(encoding, table, None)
    rows = complete_rows(table, encoding.designs, drop_missing)
    main = _predict_main(fit, encoding, rows, offset)
    columns = {"prediction": main} if fit.classes is None else probability_columns(fit.classes.tolist(), main)
    for name, design in encoding.regress.items():
        columns[f"predicted_{name}"] = _predict(fit.predictors[name], design, rows, None)
    return {name: values.reindex(table.cells.index) for name, values in columns.items()}


def predict_main(fit: Fit, encoding: Encoding, table: Table, offset: Any, drop_missing: bool) -> Any:
    """Return the main parameter alone, so that the columns of the others need not be there."""
    table, design = with_offset(encoding, table, offset)
    rows = complete_rows(
        table, filter(None, [encoding.features, design, *_of_curve(fit, encoding).values()]), drop_missing
    )
    return _predict_main(fit, encoding, rows, design).reindex(table.cells.index)


def _of_curve(fit: Fit, encoding: Encoding) -> dict[str, Design]:
    """Return the designs of a curve's regressed coefficients, on which its prediction depends."""
    names = [parameter.name for parameter in fit.curve.coefficients] if isinstance(fit, CurveFit) else []
    return {name: design for name, design in encoding.regress.items() if name in names}


def _predict_main(fit: Fit, encoding: Encoding, rows: Table, offset: Design | None) -> Any:
    if not isinstance(fit, CurveFit):
        return _predict(fit, encoding.features, rows, offset)
    X = encoding.features.matrix(rows).to_numpy()
    regress = {name: design.matrix(rows) for name, design in _of_curve(fit, encoding).items()}
    with rows.in_its_terms({}):
        return pd.Series(fit.predict(X, offset=offset, regress=regress), rows.cells.index)


def with_offset(encoding: Encoding, table: Table, given: Any) -> tuple[Table, Design | None]:
    """Return the table and the design of the whole offset, with `given` for the part that no column holds."""
    terms = [label for (label,) in encoding.offset.terms] if encoding.offset else []
    is_needed = ARRAY_OFFSET in terms
    if given is None:
        if is_needed:
            raise ValueError(
                worded(
                    command_line="this fit was made in Python with an offset that no column is known to hold",
                    python="this fit was given its offset as an array, so predict needs offset= too",
                )
            )
        return table, encoding.offset
    if terms and not is_needed:
        raise ValueError(f"this fit reads its offset, {' + '.join(terms)}, from the table: leave out offset=")
    growing = GrowingTable(table)
    name = growing.name("offset", given)
    design = sum_design(growing.table, [name, *(label for label in terms if label != ARRAY_OFFSET)])
    if encoding.offset:
        design.state = dict(encoding.offset.state)
    return growing.table, design


def _predict(predictor: Predictor, design: Design, rows: Table, offset: Design | None) -> Any:
    """Return a Series, or for classes a DataFrame with a column for each."""
    X, shift = design.matrix(rows), offset.vector(rows) if offset else None
    if len(outside := predictor.rows_outside_span(X.to_numpy())):  # named as the table numbers them
        warnings.warn(outside_span_alert(rows.cells.index[outside]), stacklevel=4)
    values = replace(predictor, null_vector=None).predict(X, offset=shift)
    values[outside] = np.nan
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, rows.cells.index)
