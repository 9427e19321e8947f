"""A fit applied to the rows of a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from derive.runtime.alerts import warn
from derive.runtime.arrays import DesignMatrix, Indices
from derive.runtime.result import Fit
from derive.runtime.results.blocks import Predictor, outside_span_warning
from derive.tables.arguments.classes import probability_columns
from derive.tables.arguments.column_options import GrowingTable, sum_design
from derive.tables.encoding.columns import unnamed
from derive.tables.encoding.design import ARRAY_OFFSET, Design, Encoding, complete_rows
from derive.tables.table import Table
from derive.tables.wording import worded


def predict_table(fit: Fit, encoding: Encoding, table: Table, drop_missing: bool) -> dict[str, pd.Series]:
    """Return a column for each regressed parameter, with NaN in the rows that were dropped."""
    table, offset = with_offset(fit, encoding, table, None)
    rows = complete_rows(table, [*encoding.designs, *_data_needed(fit, encoding).values()], drop_missing)
    main = _predict_main(fit, encoding, rows, offset)
    if fit.classes is not None:
        columns = probability_columns(fit.classes.tolist(), main)
    elif main.ndim == 1:
        columns = {"prediction": main}
    else:
        names = ["prediction", *(f"predicted_{name}" for name in fit.outputs[1:])]
        columns = {name: main[place] for place, name in enumerate(names)}
    for name, design in encoding.regress.items():
        columns[f"predicted_{name}"] = _predict_parameter(fit.predictors[name], design, rows)
    return {name: values.reindex(table.cells.index) for name, values in columns.items()}


def predict_main(fit: Fit, encoding: Encoding, table: Table, offset: Any, drop_missing: bool) -> Any:
    """Return the main parameter alone, so that the columns of the others need not be there."""
    rows, design = _main_rows(fit, encoding, table, offset, drop_missing)
    return _predict_main(fit, encoding, rows, design).reindex(table.cells.index)


def main_arrays(fit: Fit, encoding: Encoding, table: Table, offset: Any) -> tuple[Any, dict[str, Any]]:
    """Return X and the keywords from which a `Fit` finds the main parameter, for each row of a table."""
    rows, design = _main_rows(fit, encoding, table, offset, False)
    return unnamed(encoding.features.matrix(rows)), _main_arguments(fit, encoding, rows, design)


def _main_rows(
    fit: Fit, encoding: Encoding, table: Table, offset: Any, drop_missing: bool
) -> tuple[Table, Design | None]:
    """Return the rows that have all that the main parameter needs, and the design of the offset."""
    table, design = with_offset(fit, encoding, table, offset)
    needed = _needed_by_main(fit, encoding) | _data_needed(fit, encoding)
    designs = filter(None, [encoding.features, design, *needed.values()])
    return complete_rows(table, designs, drop_missing), design


def _needed_by_main(fit: Fit, encoding: Encoding) -> dict[str, Design]:
    """Return the designs that a prediction needs: of a curve's coefficients, or all for ordered classes."""
    names = [] if fit.curve is None else [parameter.name for parameter in fit.curve.coefficients]
    needed = [name for name in encoding.regress if name.rpartition(".")[2] in names or _is_ordered(fit)]
    return {name: encoding.regress[name] for name in needed}


def _data_needed(fit: Fit, encoding: Encoding) -> dict[str, Design]:
    """Return the designs of the data columns that a prediction needs, as only ordered classes do."""
    return encoding.data if _is_ordered(fit) else {}


def _is_ordered(fit: Fit) -> bool:
    return fit.classes is not None and not fit.has_class_scores


def _main_arguments(fit: Fit, encoding: Encoding, rows: Table, offset: Design | None) -> dict[str, Any]:
    """Return the keywords of a `Fit`'s `predict`, for complete rows."""
    return {
        "offset": offset.offsets(rows, len(fit.on_x) > 1) if offset else None,
        "regress": {name: design.matrix(rows) for name, design in _needed_by_main(fit, encoding).items()},
        "data": {name: design.vector(rows) for name, design in _data_needed(fit, encoding).items()},
    }


def _predict_main(fit: Fit, encoding: Encoding, rows: Table, offset: Design | None) -> Any:
    """Return a Series, or a DataFrame with a column for each class or output."""
    X = unnamed(encoding.features.matrix(rows))
    arguments = _main_arguments(fit, encoding, rows, offset)
    outside = _rows_outside_span(fit.on_x[0], X, rows)
    with rows.in_its_terms({}):
        values = fit.extrapolating().predict(X, **arguments)
    values[outside] = np.nan
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, rows.cells.index)


def with_offset(fit: Fit, encoding: Encoding, table: Table, given: Any) -> tuple[Table, Design | None]:
    """Return the table and the design of the whole offset, with `given` for the part that no column holds."""
    terms = [label for (label,) in encoding.offset.terms] if encoding.offset else []
    in_table = [label for label in terms if not label.startswith(ARRAY_OFFSET[:-1])]
    is_needed = in_table != terms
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
    labels = [*growing.offsets(given, len(fit.on_x) > 1), *in_table]
    design = sum_design(growing.table, labels)
    if encoding.offset:
        design.state = dict(encoding.offset.state)
    return growing.table, design


def _rows_outside_span(predictor: Predictor, X: DesignMatrix, rows: Table) -> Indices:
    """Return the rows that a collinear fit cannot predict, and warn of them as the table numbers them."""
    if len(outside := predictor.rows_outside_span(X)):
        warn(outside_span_warning(rows.cells.index[outside]))
    return outside


def _predict_parameter(predictor: Predictor, design: Design, rows: Table) -> pd.Series:
    X = unnamed(design.matrix(rows))
    values = replace(predictor, null_vector=None).predict(X)
    values[_rows_outside_span(predictor, X, rows)] = np.nan
    return pd.Series(values, rows.cells.index)
