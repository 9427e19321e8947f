"""Which rows are held out together."""

from numbers import Integral
from typing import Any

import numpy as np

from derive.runtime.arrays import Indices
from derive.runtime.data.blocks import CLUSTER, SOURCE_ROW
from derive.runtime.data.clusters import cluster_labels
from derive.runtime.data.rows import MemoryRows
from derive.runtime.model import Support


def _in_use(rows: MemoryRows, column: Any) -> Any:
    return column if rows.used is None else column[rows.used]


def _source_rows(rows: MemoryRows) -> Indices:
    """Return the user's number of each row. A row of counts is one row for each of its classes here."""
    return rows.whole.columns.get(SOURCE_ROW, np.arange(rows.whole.count))


def _is_class(support: Support) -> bool:
    is_binary = support.whole and (support.low, support.high) == (0, 1)
    return is_binary or support.signed or support.classes is not None


def _dealt(rows: MemoryRows, support: Support, count: int, seed: int) -> Indices:
    """Shuffle, sort by class, and deal in turn, so that each fold has its share of every class."""
    columns = rows.whole.columns
    units = np.arange(rows.count)
    what = "rows"
    if CLUSTER in columns:  # rows that depend on each other would give each other away
        units = np.unique(_in_use(rows, columns[CLUSTER]), return_inverse=True)[1]
        what = "clusters"
    elif SOURCE_ROW in columns:
        units = np.unique(_in_use(rows, columns[SOURCE_ROW]), return_inverse=True)[1]
    size = int(units.max()) + 1
    if not 2 <= count <= size:
        raise ValueError(f"the number of folds must be from 2 to that of the {what}, {size}, not {count}")
    order = np.random.default_rng(seed).permutation(size)
    if _is_class(support):
        strata = np.bincount(units, _in_use(rows, columns["y"])) / np.bincount(units)
        order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(size, np.intp)
    folds[order] = np.arange(size) % count
    return folds[units]


def check_classes(folds: Indices, rows: MemoryRows, support: Support) -> None:
    """Refuse folds of which one holds a whole class: the fit of the others would give it no chance."""
    places = _in_use(rows, rows.whole.columns["y"])
    for place, label in enumerate(support.classes or ()):
        if not np.ptp(own := folds[places == place]):
            cause = "has only one row" if len(own) == 1 else "lies wholly in one fold"
            raise ValueError(f"the class {label!r} {cause}, so it cannot be held out: merge it, or drop it")


def assign_folds(folds: Any, rows: MemoryRows, support: Support, seed: int) -> Indices:
    """Return the fold of each row in use, numbered from 0, given a count or a label for each row."""
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        return _dealt(rows, support, int(folds), seed)
    source = _source_rows(rows)
    if np.shape(folds) not in ((count := source[-1] + 1,), (count, 1)):
        raise ValueError(f"folds must be a count, None, or a label for each of the {count} rows")
    try:
        labels = cluster_labels(folds, count)[source]
    except ValueError as error:
        raise ValueError(str(error).replace("cluster", "folds", 1)) from None
    distinct, numbers = np.unique(_in_use(rows, labels), return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("folds must hold at least two different labels, in rows that have weight")
    return numbers


def folds_of_all_rows(numbers: Indices, rows: MemoryRows) -> Indices:
    """Return the folds with -1 for each row that has no weight."""
    source = _source_rows(rows)
    whole = np.full(source[-1] + 1, -1)
    whole[_in_use(rows, source)] = numbers
    return whole
