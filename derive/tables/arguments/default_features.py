"""Columns that are no features unless the user names them: identifiers, and the source of the target."""

from collections.abc import Collection, Mapping

import numpy as np
from pandas.api.types import infer_dtype

from derive.runtime.arrays import Vector
from derive.tables.table import Table, name_key

# What an array with no name is recognized by. A line is not among them: y = 2*x + 1 is a fair thing to fit.
_USUAL_MAPS = (np.positive, np.log, np.log2, np.log10, np.log1p, np.sqrt)
_GLANCE = 20  # rows, which rule out most columns at once
_ROWS_FOR_A_TURN = 12  # fewer noisy rows may well fall and then rise


def why_no_feature(
    table: Table, column: int, categorical: Collection[int], responses: Mapping[int, str]
) -> str:
    """Say why a column is left out by default, if it is.

    `responses` has the columns that came from arrays of the target or its censoring, with each array's name.
    """
    if any(_is_source(table, column, response, name) for response, name in responses.items()):
        return "which the target was made from"
    if column in categorical:
        return ""
    is_text = table.in_memory and infer_dtype(table.cells[column]) == "string"
    if (is_text or not table.is_numeric(column)) and len(table.coded(column).labels) < len(table.cells):
        return ""  # it groups the rows
    return "an identifier" if table.identifies_rows(column) else ""


def _is_source(table: Table, column: int, response: int, name: str) -> bool:
    """Tell whether an array is a column's copy, or has its name and is a function of it.

    The name alone says too little, since pandas also calls `2*table.x + noise` x.
    """
    is_namesake = name_key(name) == name_key(table.names[column])
    x, y = table.numbers(column).to_numpy(), table.numbers(response).to_numpy()
    if np.isnan(x).all() or np.isnan(y).all():
        if not is_namesake and not (np.isnan(x).all() and np.isnan(y).all()):
            return False
        given, made = table.labels(column), table.labels(response)
        return bool(made.groupby(given).nunique().max() == 1 if is_namesake else given.equals(made))
    return _is_usual_map(x, y) or (is_namesake and _is_smooth_map(x, y))


@np.errstate(all="ignore")
def _is_usual_map(x: Vector, y: Vector) -> bool:
    return any(
        all(np.allclose(change(x[:rows]), y[:rows], atol=0, equal_nan=True) for rows in (_GLANCE, None))
        for change in _USUAL_MAPS
    )


def _is_smooth_map(x: Vector, y: Vector) -> bool:
    """Tell whether y only rises with x, only falls, or turns once as a square does."""
    known = ~(np.isnan(x) | np.isnan(y))
    steps = np.sign(np.diff(y[known][np.argsort(x[known])]))
    turns = np.count_nonzero(np.diff(steps[steps != 0]))
    return bool(turns <= (1 if known.sum() >= _ROWS_FOR_A_TURN else 0))
