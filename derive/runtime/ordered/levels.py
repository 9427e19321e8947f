"""The order of a target's classes: as given, as its type declares, or else sorted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from derive.runtime.alerts import FitWarning
from derive.runtime.data.labels import MOST_NAMED_CLASSES, sorted_classes

MOST_ORDERED_CLASSES = 100  # a row has a second derivative for each pair of cuts


def _declared_levels(y: Any) -> Sequence[Any] | None:
    """Return the levels of a pandas Categorical or a polars Enum."""
    dtypes: list[Any] = list(y.dtypes) if hasattr(y, "columns") else [getattr(y, "dtype", None)]
    if type(dtypes[0]).__name__ in ("CategoricalDtype", "Enum"):
        return list(dtypes[0].categories)
    return None


def _in_order_of(levels: Sequence[Any], classes: Sequence[Any]) -> tuple[Any, ...]:
    """A level matches a label by its value or its spelling, since a command line has only text."""
    if isinstance(levels, str) or len(set(levels)) < len(levels):
        raise ValueError(f"levels must list each class once, from the lowest to the highest, not {levels!r}")
    places = {key: place for place, level in enumerate(levels) for key in (level, str(level))}
    found = [places.get(label, places.get(str(label), -1)) for label in classes]
    if -1 in found:
        raise ValueError(f"levels lacks {classes[found.index(-1)]!r}, which y holds")
    return tuple(label for _, label in sorted(zip(found, classes, strict=True)))


def ordered_classes(y: Any, labels: Any, levels: Any) -> tuple[tuple[Any, ...], list[FitWarning]]:
    """Return the classes among `labels`, the lowest first, and a warning if their order is only a guess."""
    classes = sorted_classes(labels)
    if len(classes) > MOST_ORDERED_CLASSES:
        raise ValueError(f"y has {len(classes)} ordered classes, past the limit of {MOST_ORDERED_CLASSES}")
    levels = _declared_levels(y) if levels is None else levels
    if levels is not None:
        return _in_order_of(levels, classes), []
    if not isinstance(classes[0], str) or len(classes) == 2:
        return classes, []
    shown = " < ".join(classes[:MOST_NAMED_CLASSES]) + (" < ..." if classes[MOST_NAMED_CLASSES:] else "")
    advice = "Give their order with the option levels, or declare it in the column's type"
    return classes, [FitWarning(f"the classes are taken in alphabetical order: {shown}. {advice}")]
