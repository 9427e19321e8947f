"""A table's column as the labels of classes, and their probabilities as columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from derive.tables.arguments.column_options import Reading
from derive.tables.table import Levels, Table


def as_classes(table: Table, target: str) -> Reading:
    """Read the target as labels. It is a pandas Categorical if the table declares its levels."""
    if not table.has(target) and any(sign in target for sign in "(*/^+"):
        raise ValueError(f"the target of a model of classes must be a column of labels, not {target!r}")
    column = table.find(target)
    return Reading(lambda rows: _labels(rows, column), labelled=[column])


def _labels(table: Table, column: int) -> Any:
    """Numbers stay numbers, so that 10 comes after 2, unless their spelling is what tells them apart."""
    text, cells = table.labels(column), table.cells[column]
    is_truth = text.isin(["True", "False"]).all()
    numbers = table.numbers(column) if is_truth else table.plain_numbers(column)
    labels = text
    if cells.dtype.kind in "biu":
        labels = cells
    elif numbers.notna().all() and numbers.nunique() == text.nunique() and not table.is_identifier(column):
        labels = numbers.astype(int) if (numbers % 1 == 0).all() else numbers
    declared = table.categories.get(column, Levels())
    if not declared.labels:
        return labels.to_numpy()
    meanings = dict(zip(text, labels, strict=True))
    return pd.Categorical(
        labels, [meanings[level] for level in declared.labels if level in meanings], declared.ordered
    )


def probability_columns(classes: Sequence[Any], probabilities: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the likeliest class of each row, and then a column for each class."""
    labels = pd.Series(list(classes), dtype=object)
    likeliest = labels[probabilities.to_numpy().argmax(axis=1)].set_axis(probabilities.index)
    each = {f"probability_{label}": probabilities[place] for place, label in enumerate(classes)}
    return {"prediction": likeliest.mask(probabilities[0].isna()), **each}
