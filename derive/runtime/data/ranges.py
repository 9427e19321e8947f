"""Censoring and truncation as columns: the range in which each value lies, and in which it could be seen."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Indices, Mask, Vector
from derive.runtime.data.blocks import (
    CENSORING,
    HIGH_END,
    LOW_END,
    ONE_SIDED,
    SEEN_ABOVE,
    SEEN_UP_TO,
    TWO_SIDED,
)
from derive.runtime.data.validation import as_numbers, as_vector, check_each, check_rows, check_support
from derive.runtime.model import Support


def _censored_sides(censored: Any, count: int) -> Indices:
    """Return -1 for each left-censored row, 0 for an exact one, and 1 for a right-censored one."""
    words = np.asarray(censored)
    demand = 'censored must hold "left", "exact" or "right" for each row'
    if words.dtype.kind in "biuf" and words.size:
        raise ValueError(
            f"{demand}; numbers and booleans are refused, since packages read 1 both ways. "
            "For flags that are true in the exact rows, use event"
        )
    if words.shape[1:] not in ((), (1,)) or words.ndim == 0:
        raise ValueError(f'{demand}, or be "interval", but its shape is {words.shape}')
    check_rows(words, "censored", count)
    words = words.astype(str).ravel()
    sides = np.select([words == "left", words == "right"], [-1, 1])
    check_each((sides != 0) | (words == "exact"), words, demand)
    return sides


def _event_flags(event: Any, count: int) -> Mask:
    flags = as_vector(event, "event", count)
    demand = "event must be true or 1 for an exact row, and false or 0 for a right-censored one"
    check_each((flags == 0) | (flags == 1), flags, demand)
    return flags == 1


def _check_ranges(good: Mask, low: Vector, high: Vector, demand: str) -> None:
    if not good.all():
        row = int(np.argmin(good))
        raise ValueError(f"{demand}, but row {row} has ({low[row]:.10g}, {high[row]:.10g}]")


def _interval_ends(y: Any, count: int) -> tuple[Vector, Vector]:
    ends = np.asarray(as_numbers(y, "y"), dtype=float)
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(f'with censored="interval", y must have two columns, but its shape is {ends.shape}')
    check_rows(ends, "y", count)
    low, high = ends.T
    _check_ranges(~np.isnan(ends).any(axis=1), low, high, "y must hold numbers, with inf for an open end")
    _check_ranges(low <= high, low, high, "y must have the low end of each interval first")
    _check_ranges((low < high) | np.isfinite(low), low, high, "y must be finite where its ends are equal")
    return low, high


def _one_sided_ends(y: Vector, sides: Any, support: Support) -> tuple[Vector, Vector]:
    """A row may be censored at an open end of the support, as "after time 0" is."""
    is_at_end = ((sides > 0) & (y == support.low)) | ((sides < 0) & (y == support.high))
    check_support(np.where(is_at_end, _typical_value(support), y), support)
    return np.where(sides < 0, -np.inf, y), np.where(sides > 0, np.inf, y)


def _truncation_limits(truncated: Any, count: int) -> tuple[Vector, Vector]:
    if not isinstance(truncated, tuple | list) or len(truncated) != 2:
        raise ValueError("truncated must be a pair (low, high), of which each is None, a number or a column")
    limits = []
    for place, (given, default) in enumerate(zip(truncated, (-np.inf, np.inf), strict=True)):
        label = f"truncated[{place}]"
        values = np.asarray(as_numbers(default if given is None else given, label), dtype=float)
        values = values if values.ndim else np.full(count, values)
        as_vector(np.where(np.isinf(values), 0.0, values), label, count)
        limits.append(values.ravel())
    low, high = limits
    _check_ranges(low < high, low, high, "truncated must have its low limit below its high one")
    return low, high


def _within_support(low: Vector, high: Vector, support: Support) -> tuple[Vector, Vector]:
    """Return the same ranges, with an infinity for each end that rules nothing out."""
    if support.whole:
        low, high = np.floor(low), np.floor(high)
    # At a closed lower end there may be an atom, which (low, high] leaves out.
    no_low = low < support.low if support.closed else low <= support.low
    return np.where(no_low, -np.inf, low), np.where(high >= support.high, np.inf, high)


def _holds_values(low: Vector, high: Vector, support: Support) -> Mask:
    reaches_support = high >= support.low if support.closed else high > support.low
    return (low < high) & (low < support.high) & reaches_support


def _typical_value(support: Support) -> float:
    if np.isfinite(support.high - support.low):
        return support.high if support.whole else (support.low + support.high) / 2
    return min(max(0.0, support.low + 1), support.high - 1)


def _value_inside(low: Vector, high: Vector, support: Support) -> Vector:
    """Return the middle of each range, or its one finite end. It serves to find a start."""
    with np.errstate(invalid="ignore"):
        middle = np.ceil(low / 2 + high / 2) if support.whole else low / 2 + high / 2
    return np.select(
        [np.isfinite(middle), np.isfinite(low), np.isfinite(high)],
        [middle, low, high],
        _typical_value(support),
    )


def _ends_of_rows(y: Any, censored: Any, event: Any, support: Support, count: int) -> tuple[Vector, Vector]:
    if censored is not None and event is not None:
        raise ValueError("censored and event both say which rows are exact; give one of them")
    if isinstance(censored, str) and censored == "interval":
        return _interval_ends(y, count)
    if np.ndim(y) == 2 and np.shape(y)[1] == 2:
        raise ValueError('y has two columns: if they are the ends of intervals, pass censored="interval"')
    sides = np.zeros(count) if censored is None else _censored_sides(censored, count)
    if event is not None:
        sides = np.where(_event_flags(event, count), 0, 1)
    return _one_sided_ends(as_vector(y, "y", count), sides, support)


def range_columns(
    support: Support, count: int, y: Any, censored: Any, event: Any, truncated: Any
) -> tuple[dict[str, Any], Any]:
    """Return y and the columns that describe its ranges, and which rows say nothing, being certain."""
    given = _ends_of_rows(y, censored, event, support, count)
    is_exact = given[0] == given[1]
    check_support(np.where(is_exact, given[0], _typical_value(support)), support)
    low, high = _within_support(*given, support)
    demand = "a censored y must have room in the model's support"
    _check_ranges(is_exact | _holds_values(low, high, support), *given, demand)

    columns: dict[str, Any] = {}
    above, up_to = np.full(count, -np.inf), np.full(count, np.inf)
    if truncated is not None:
        limits = _truncation_limits(truncated, count)
        above, up_to = _within_support(*limits, support)
        low, high = np.maximum(low, above), np.minimum(high, up_to)  # it is known to lie in both
        is_seen = np.where(
            is_exact, (above < given[0]) & (given[0] <= up_to), _holds_values(low, high, support)
        )
        if not is_seen.all():
            row = int(np.argmin(is_seen))
            value = (
                f"{given[0][row]:.10g}" if is_exact[row] else f"({given[0][row]:.10g}, {given[1][row]:.10g}]"
            )
            raise ValueError(
                f"y must lie above the low limit of truncated, and not above its high one, but row {row} has "
                f"{value} with the limits ({limits[0][row]:.10g}, {limits[1][row]:.10g}]"
            )
        if any(limit is not None for limit in truncated):
            columns |= {SEEN_ABOVE: above, SEEN_UP_TO: up_to}
    if columns or not is_exact.all():
        kinds = np.select([is_exact, np.isfinite(low) & np.isfinite(high)], [0, TWO_SIDED], ONE_SIDED)
        columns |= {CENSORING: kinds.astype(np.int8), LOW_END: low, HIGH_END: high}
    columns["y"] = np.where(is_exact, given[0], _value_inside(low, high, support))
    return columns, ~is_exact & (low == above) & (high == up_to)
