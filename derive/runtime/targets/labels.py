"""A target whose values are labels: its classes, and the place of each row's label among them."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.clusters import MISSING_LABELS
from derive.runtime.data.validation import as_vector, check_each

MOST_FRACTIONAL_CLASSES = 20  # more distinct numbers that are not whole are measurements
MOST_NAMED_CLASSES = 8


def label_column(y: Any) -> Any:
    """Return one label for each row, as booleans, numbers or text. Refuse a missing one."""
    is_boxed = np.ma.isMaskedArray(y) or isinstance(y, list | tuple)  # NumPy would spell a NaN among words
    labels = np.array(y.tolist() if np.ma.isMaskedArray(y) else y, object) if is_boxed else np.asarray(y)
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must hold one label for each row, but its shape is {labels.shape}")
    labels = labels.ravel()
    demand = "y must have a label for each row"
    if labels.dtype.kind == "O":
        kinds = set(map(type, labels))
        numbers = np.array(labels.tolist()) if all(issubclass(k, Real | np.bool_) for k in kinds) else labels
        if numbers.dtype.kind != "O":
            return label_column(numbers)
        is_text = True if kinds == {str} else np.array([isinstance(label, str) for label in labels])
        labels = labels.astype(str)
        check_each(is_text | ~np.isin(labels, MISSING_LABELS), labels, demand)
    elif labels.dtype.kind in "fMm":
        check_each(np.isfinite(labels), labels, demand)
    return labels if labels.dtype.kind in "biufU" else labels.astype(str)


def weighted_labels(y: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Return the labels, and which rows have no weight. A label that only those have is no class."""
    labels = label_column(y)
    weight = np.ones(len(labels)) if sample_weight is None else as_vector(sample_weight, "sample_weight")
    if len(weight) != len(labels):
        raise ValueError(f"sample_weight has {len(weight)} rows, but y has {len(labels)}")
    return labels, weight == 0


def sorted_classes(labels: Any) -> tuple[Any, ...]:
    """Return the distinct labels, sorted. Refuse a target that is no choice among classes."""
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"only one class, {classes[0].item()!r}" if len(classes) else "no rows with weight"
        raise ValueError(f"y has {found}, and at least two classes are needed")
    if classes.dtype.kind == "f" and np.count_nonzero(classes % 1) > MOST_FRACTIONAL_CLASSES:
        raise ValueError(
            f"y has {len(classes)} distinct numbers, such as {classes[classes % 1 != 0][0]:.6g}, and so is a "
            "measurement, where this model needs classes. If they are labels, pass them as text"
        )
    return tuple(classes.tolist())


def label_places(labels: Any, classes: Sequence[Any], is_idle: Any = False) -> Vector:
    """Return each label's place among classes in any order. A row that `is_idle` may have any label."""
    distinct, index = np.unique(labels, return_inverse=True)
    known = {label: place for place, label in enumerate(classes)}
    places = np.array([known.get(label, -1) for label in distinct.tolist()], dtype=float)[index]
    named = ", ".join(map(repr, list(classes)[:MOST_NAMED_CLASSES]))
    more = ", ..." if len(classes) > MOST_NAMED_CLASSES else ""
    check_each((places >= 0) | is_idle, labels, f"y must hold the classes {named}{more}")
    return np.maximum(places, 0.0)
