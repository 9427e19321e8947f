"""The order of a target's classes: as given, as its type declares, or else that of its numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from derive.runtime.targets.labels import MOST_NAMED_CLASSES, sorted_classes

MOST_ORDERED_CLASSES = 1000  # a target with more is a measurement


def _declared_levels(y: Any) -> Sequence[Any] | None:
    """Return the levels of a polars Enum, or of a pandas Categorical that was given an order."""
    dtypes: list[Any] = [y.dtype] if hasattr(y, "dtype") else list(getattr(y, "dtypes", [None]))
    levels = getattr(dtypes[0], "categories", None)
    if levels is None or not hasattr(levels, "to_list"):
        return None
    if getattr(dtypes[0], "ordered", True):
        return levels.to_list()
    # Levels that nobody chose are sorted, by pandas, or in the order in which they appear, by Arrow.
    is_chosen = not levels.is_monotonic_increasing and levels.to_list() != list(dict.fromkeys(np.ravel(y)))
    return levels.to_list() if is_chosen else None


def _in_order_of(levels: Sequence[Any], classes: Sequence[Any]) -> tuple[Any, ...]:
    """A level matches a label by its value or its spelling, since a command line has only text."""
    if isinstance(levels, str) or len(set(levels)) < len(levels):
        raise ValueError(f"levels must list each class once, from the lowest to the highest, not {levels!r}")
    places = {key: place for place, level in enumerate(levels) for key in (level, str(level))}
    found = [places.get(label, places.get(str(label), -1)) for label in classes]
    if -1 in found:
        raise ValueError(f"levels lacks {classes[found.index(-1)]!r}, which y holds")
    return tuple(label for _, label in sorted(zip(found, classes, strict=True)))


def ordered_classes(y: Any, labels: Any, levels: Any) -> tuple[Any, ...]:
    """Return the classes among `labels`, the lowest first. Refuse words whose order nobody declared."""
    classes = sorted_classes(labels)
    if len(classes) > MOST_ORDERED_CLASSES:
        raise ValueError(f"y has {len(classes)} ordered classes, past the limit of {MOST_ORDERED_CLASSES}")
    levels = _declared_levels(y) if levels is None else levels
    if levels is not None:
        return _in_order_of(levels, classes)
    if not isinstance(classes[0], str):
        return classes
    shown = ", ".join(classes[:MOST_NAMED_CLASSES]) + (", ..." if classes[MOST_NAMED_CLASSES:] else "")
    raise ValueError(
        f"the classes are words with no declared order: {shown}. List them from the lowest to the highest "
        "with the option levels, or make y an ordered pandas Categorical or a polars Enum"
    )
