"""The labels that put rows into clusters."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.data.validation import check_each, check_rows

MISSING_LABELS = ("None", "nan", "<NA>", "NaT")  # how NumPy and pandas print a value that is not there


def cluster_labels(cluster: Any, count: int) -> Any:
    """Return a number or a text for each row. Labels stay as given, so that partitions agree on them."""
    labels = np.asarray(cluster)
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"cluster must hold one label for each row, but its shape is {labels.shape}")
    check_rows(labels, "cluster", count)
    labels = labels.ravel()
    demand = "cluster must have a label for each row"
    if labels.dtype.kind == "O":
        is_text = np.array([isinstance(label, str) for label in labels], dtype=bool)
        labels = labels.astype(str)
        check_each(is_text | ~np.isin(labels, MISSING_LABELS), labels, demand)
    elif labels.dtype.kind in "fMm":
        check_each(~np.isnan(labels), labels, demand)
    return labels
