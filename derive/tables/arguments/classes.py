"""A table's columns as labels, ranges or counts of classes, and their probabilities as columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from derive.tables.arguments.column_options import Reading, sum_design
from derive.tables.arguments.ranges import open_ends
from derive.tables.encoding.columns import as_array
from derive.tables.table import Levels, Table


def as_classes(table: Table, target: str) -> Reading:
    """Read the target as labels. It is a pandas Categorical if the table declares its levels."""
    if not table.has(target) and any(sign in target for sign in "(*/^+"):
        raise ValueError(f"the target of a model of classes must be a column of labels, not {target!r}")
    column = table.find(target)
    return Reading(lambda rows: _labels(rows, column), labelled=[column])


def is_several_columns(table: Table, target: Any) -> bool:
    """Tell a matrix, or a list of columns' names, from a label for each row."""
    if isinstance(target, list | tuple) and all(isinstance(name, str) for name in target):
        return len(set(target)) == len(target) > 1 and all(map(table.has, target))
    return np.ndim(target) == 2 and np.shape(target)[1] > 1


def as_counts(table: Table, names: Sequence[str], classes: Sequence[str] | None) -> Reading:
    """Read a column of counts, or of soft labels, for each class. They name the classes, unless given."""
    design = sum_design(table, names)
    is_array = names[0].startswith("<target")

    def counts(rows: Table) -> Any:
        matrix = design.matrix(rows)
        return pd.DataFrame(as_array(matrix), columns=classes) if is_array else matrix

    return Reading(counts, designs=[design])


def class_ends_reader(low: int, high: int) -> Callable[[Table], Any]:
    """Return what reads the classes at both ends of each range, (rows, 2). An empty end is open."""

    def read(rows: Table) -> Any:
        ends = pd.DataFrame({low: open_ends(rows, low, -np.inf), high: open_ends(rows, high, np.inf)})
        is_label = ends.isna()
        numbers = pd.DataFrame({column: rows.plain_numbers(column) for column in ends})
        if (numbers.isna() & is_label).any(axis=None):
            labels = pd.DataFrame({column: rows.labels(column) for column in ends})
        else:
            labels = numbers.where(is_label, 0)
            labels = labels.astype(int) if (labels % 1 == 0).all(axis=None) else labels
        return np.where(is_label, labels.to_numpy(object), ends.to_numpy(object))

    return read


def _labels(table: Table, column: int) -> Any:
    """Numbers stay numbers, so that 10 comes after 2, unless their spelling is what tells them apart."""
    text = table.labels(column)
    cells = table.cells[column]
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
