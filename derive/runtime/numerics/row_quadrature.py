"""Adaptive quadrature of many densities at once, one for each row, in logarithms.

The panels of all rows are kept in flat arrays. Each round measures the new ones by the Clenshaw-Curtis rule,
and halves those whose error shows in their own row's total. NumPy's warnings must be off.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Indices, Mask, Matrix, Vector
from derive.runtime.numerics.clenshaw_curtis import ClenshawCurtis, without_noise

ROW_RULE = ClenshawCurtis(25)

_TOLERANCE = 3e-12  # of a panel's last coefficients, against its row's total; the integral is better
_ROUNDING = 1e-15  # of a log-density, relative to its size
_NOISE, _LEAST_GAIN = 1e-5, 8  # an error below the first is noise, unless one half is so many times better
_SHARP_DROP = 10.0  # a peak that falls this far in logarithms to the next node may be much higher between
_MOST_HALVINGS = 60  # a jump is pinned to one float in 53
MOST_ROW_PANELS = 2000  # that one row may have open at a time


class RowNodes(NamedTuple):
    """A rule for each row: the row's mass is the sum of exp(log_masses) over its nodes."""

    rows: Any
    points: Vector
    log_masses: Vector


def joined_nodes(parts: Sequence[RowNodes]) -> RowNodes:
    """Return the nodes of several rules as one."""
    return RowNodes(*map(np.concatenate, zip(*parts, strict=True)))


def log_sums_by_row(rows: Indices, logs: Vector, count: int) -> Vector:
    """Return the log of the sum of exp(logs), for each of `count` rows."""
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, rows, logs)
    peaks[np.isneginf(peaks)] = 0.0
    return peaks + np.log(np.bincount(rows, np.exp(logs - peaks[rows]), count))


def measure_panels(logs: Matrix, weights: Vector, last_terms: Matrix) -> tuple[Vector, Vector]:
    """Return each panel's log mean height and its relative error, from logs of shape (panels, nodes)."""
    peaks = logs.max(axis=1)
    heights = np.exp(logs - np.where(np.isfinite(peaks), peaks, 0.0)[:, np.newaxis])
    means = heights @ weights
    errors = np.abs(heights @ last_terms.T).sum(axis=1) / means
    return peaks + np.log(means), np.where(errors > _ROUNDING * np.abs(peaks), errors, 0.0)


def is_unresolved(logs: Matrix, errors: Vector, log_shares: Vector) -> Mask:
    """Tell which panels have an error that shows in their row's total, or a peak that the nodes may miss."""
    inner = logs[:, 1:-1]
    before = logs[:, :-2]
    after = logs[:, 2:]
    is_peak = (inner > before) & (inner > after)
    panels, places = np.nonzero(is_peak)
    heights = inner[panels, places]
    drops = heights - np.minimum(before[panels, places], after[panels, places])
    unresolved = errors * np.exp(log_shares) > _TOLERANCE
    unresolved[panels[np.isfinite(drops) & (drops > _SHARP_DROP + _NOISE * np.abs(heights))]] = True
    return unresolved & (errors > 0)


def errors_of_halves(errors: Vector, parent_errors: Vector | None) -> Vector:
    """Return the errors of new panels, with 0 for halves that have only shown the formula's rounding."""
    return (
        errors if parent_errors is None else without_noise(errors, parent_errors, (-1.0, _NOISE), _LEAST_GAIN)
    )


def adaptive_nodes(log_integrand: Callable[[Any, Matrix], Matrix], count: int, edges: Vector) -> RowNodes:
    """Return a rule for each of `count` integrals from the first edge to the last.

    `log_integrand(rows, points)` takes a column of rows, and the points of one panel beside each.
    """
    rows = np.repeat(np.arange(count), len(edges) - 1)
    left, widths = np.tile(edges[:-1], count), np.tile(np.diff(edges), count)
    settled = np.full(count, -np.inf)
    parts = []
    parent_errors = None
    for halvings in range(_MOST_HALVINGS + 1):
        points = left[:, np.newaxis] + ROW_RULE.offsets(widths).T
        logs = log_integrand(rows[:, np.newaxis], points) + np.log(widths)[:, np.newaxis]
        log_masses, errors = measure_panels(logs, ROW_RULE.weights, ROW_RULE.series[-2:])
        errors = errors_of_halves(errors, parent_errors)
        totals = np.logaddexp(settled, log_sums_by_row(rows, log_masses, count))
        split = is_unresolved(logs, errors, log_masses - totals[rows]) & (halvings < _MOST_HALVINGS)
        is_hopeless = np.bincount(rows[split], minlength=count) > MOST_ROW_PANELS
        logs[is_hopeless[rows]] = np.nan
        split &= ~is_hopeless[rows]
        kept = ~split
        masses = logs[kept] + np.log(ROW_RULE.weights)
        parts.append(RowNodes(np.repeat(rows[kept], ROW_RULE.points), points[kept].ravel(), masses.ravel()))
        if not split.any():
            break
        settled = np.logaddexp(settled, log_sums_by_row(rows[kept], log_masses[kept], count))
        rows = np.repeat(rows[split], 2)
        widths = np.repeat(widths[split] / 2, 2)
        parent_errors = errors[split]
        left = np.repeat(left[split], 2)
        left[1::2] += widths[1::2]
    return joined_nodes(parts)
