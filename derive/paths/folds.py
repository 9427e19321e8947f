"""Which rows are held out together."""

from numbers import Integral
from typing import Any

import numpy as np

from derive.runtime.data.blocks import CLUSTER
from derive.runtime.data.clusters import cluster_labels
from derive.runtime.data.rows import MemoryRows
from derive.runtime.model import Support


def _in_use(rows: MemoryRows, column: Any) -> Any:
    return column if rows.used is None else column[rows.used]


def _is_class(support: Support) -> bool:
    is_binary = support.whole and (support.low, support.high) == (0, 1)
    return is_binary or support.signed or support.classes is not None


def _dealt(rows: MemoryRows, support: Support, count: int, seed: int) -> Any:
    """Shuffle, sort by class, and deal in turn, so that each fold has its share of every class."""
    columns, units, what = rows.whole.columns, np.arange(rows.count), "rows"
    if CLUSTER in columns:  # rows that depend on each other would give each other away
        units, what = np.unique(_in_use(rows, columns[CLUSTER]), return_inverse=True)[1], "clusters"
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


def check_classes(folds: Any, rows: MemoryRows, support: Support) -> None:
    """Refuse folds of which one holds a whole class: the fit of the others would give it no chance."""
    places = _in_use(rows, rows.whole.columns["y"])
    for place, label in enumerate(support.classes or ()):
        if not np.ptp(own := folds[places == place]):
            cause = "has only one row" if len(own) == 1 else "lies wholly in one fold"
            raise ValueError(f"the class {label!r} {cause}, so it cannot be held out: merge it, or drop it")


def assign_folds(folds: Any, rows: MemoryRows, support: Support, seed: int) -> Any:
    """Return the fold of each row in use, numbered from 0, given a count or a label for each row."""
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        return _dealt(rows, support, int(folds), seed)
    if np.shape(folds) not in ((rows.whole.count,), (rows.whole.count, 1)):
        raise ValueError(f"folds must be a count, None, or a label for each of the {rows.whole.count} rows")
    try:
        labels = cluster_labels(folds, rows.whole.count)
    except ValueError as error:
        raise ValueError(str(error).replace("cluster", "folds", 1)) from None
    distinct, numbers = np.unique(_in_use(rows, labels), return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("folds must hold at least two different labels, in rows that have weight")
    return numbers


def folds_of_all_rows(numbers: Any, rows: MemoryRows) -> Any:
    """Return the folds with -1 for each row that has no weight."""
    whole = np.full(rows.whole.count, -1)
    whole[slice(None) if rows.used is None else rows.used] = numbers
    return whole
