"""Sums of many mass functions at once, one for each row, over any number of whole numbers.

A short run is added term by term. A long one is summed as the polynomial through some of its terms, and is
halved until that polynomial fits. So the formula is only read at whole numbers, and a mean of 1e9 or a tail
that falls as a power costs a few panels. NumPy's warnings must be off.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from derive.runtime.arrays import Mask, Matrix, Vector
from derive.runtime.numerics.row_quadrature import (
    MOST_ROW_PANELS,
    ROW_RULE,
    RowNodes,
    errors_of_halves,
    is_unresolved,
    joined_nodes,
    log_sums_by_row,
    measure_panels,
)

LogMass: TypeAlias = Callable[[Any, Any], Any]  # (rows, whole numbers), which broadcast

_SHORT_RUN = 256  # in a shorter run, two of the rule's nodes would round to one whole number
_FIRST_RUN = 16.0
_LOG_NEGLIGIBLE = -40.0  # a falling run with this share of the sum ends it
_LAST_EMPTY_RUN = 2.0**53  # a sum that has met no mass by here has none
_LAST_RUN = 2.0**1000


class _Runs(NamedTuple):
    rows: Any
    starts: Vector
    lengths: Vector

    def take(self, index: Mask) -> _Runs:
        return _Runs(*(part[index] for part in self))

    def halves(self) -> _Runs:
        rows, starts, lengths = (np.repeat(part, 2) for part in self)
        starts[1::2] += lengths[1::2] / 2
        return _Runs(rows, starts, lengths / 2)


@cache
def _rule(length: float) -> tuple[Vector, Vector, Matrix]:
    """Return the offsets and weights of a long run's nodes, and the map to its last two coefficients."""
    offsets = np.round((length - 1) * (1 + ROW_RULE.nodes) / 2)
    step = 2 / (length - 1)
    series = np.linalg.inv(chebyshev.chebvander(offsets * step - 1, ROW_RULE.points - 1)).astype(np.float64)
    basis = np.eye(ROW_RULE.points)
    ends = np.array([-1.0, 1.0])
    # The Euler-Maclaurin formula, which is exact for a polynomial.
    sums = chebyshev.chebval(1.0, chebyshev.chebint(basis, lbnd=-1)) / step
    sums += chebyshev.chebval(ends, basis).mean(axis=1)
    for k in range(2, ROW_RULE.points + 1, 2):
        change = np.diff(chebyshev.chebval(ends, chebyshev.chebder(basis, k - 1)))[:, 0]
        sums += special.bernoulli(k)[k] / special.factorial(k) * step ** (k - 1) * change
    return offsets, sums @ series / length, series[-2:]


def _every_term(log_mass: LogMass, runs: _Runs) -> RowNodes:
    lengths = runs.lengths.astype(np.intp)
    rows = np.repeat(runs.rows, lengths)
    before = np.cumsum(lengths) - lengths
    points = np.repeat(runs.starts, lengths) + (np.arange(len(rows)) - np.repeat(before, lengths))
    return RowNodes(rows, points, log_mass(rows, points))


def _long_runs(log_mass: LogMass, runs: _Runs, settled: Vector) -> RowNodes:
    """Return a rule for runs of one length, a power of two. `settled` is the log of each row's other mass."""
    parts = []
    parent_errors = None
    count = len(settled)
    while len(runs.rows) and (length := float(runs.lengths[0])) >= _SHORT_RUN:
        offsets, weights, last_terms = _rule(length)
        points = runs.starts[:, np.newaxis] + offsets
        logs = log_mass(runs.rows[:, np.newaxis], points) + np.log(length)
        log_masses, errors = measure_panels(logs, weights, last_terms)
        errors = errors_of_halves(errors, parent_errors)
        totals = np.logaddexp(settled, log_sums_by_row(runs.rows, log_masses, count))
        split = is_unresolved(logs, errors, log_masses - totals[runs.rows])
        is_hopeless = (np.bincount(runs.rows[split], minlength=count) > MOST_ROW_PANELS)[runs.rows]
        logs[is_hopeless] = np.nan
        kept = ~split | is_hopeless
        masses = logs[kept] + np.log(weights)
        parts.append(
            RowNodes(np.repeat(runs.rows[kept], ROW_RULE.points), points[kept].ravel(), masses.ravel())
        )
        settled = np.logaddexp(settled, log_sums_by_row(runs.rows[kept], log_masses[kept], count))
        runs = runs.take(~kept).halves()
        parent_errors = errors[~kept]
    return joined_nodes([*parts, _every_term(log_mass, runs)])


def _run_nodes(log_mass: LogMass, runs: _Runs, settled: Vector) -> RowNodes:
    parts = [_every_term(log_mass, runs.take(runs.lengths < _SHORT_RUN))]
    for length in np.unique(runs.lengths[runs.lengths >= _SHORT_RUN]):
        parts.append(_long_runs(log_mass, runs.take(runs.lengths == length), settled))
    return joined_nodes(parts)


def summation_nodes(log_mass: LogMass, first: Vector, last: Vector) -> RowNodes:
    """Return a rule for each row's sum from `first` to `last`, which may be infinite, in runs that double."""
    count = len(first)
    length = _FIRST_RUN
    parts = [RowNodes(np.empty(0, np.intp), np.empty(0), np.empty(0))]
    rows = np.arange(count)
    starts = first
    remaining = last - first + 1
    totals = np.full(count, -np.inf)
    while len(rows) and length <= _LAST_RUN:
        lengths = np.minimum(remaining, length)
        lengths = np.where(lengths < _SHORT_RUN, lengths, np.ldexp(0.5, np.frexp(lengths)[1]))
        parts.append(nodes := _run_nodes(log_mass, _Runs(rows, starts, lengths), totals))
        added = log_sums_by_row(nodes.rows, nodes.log_masses, count)
        totals = np.logaddexp(totals, added)
        is_over = (added < totals + _LOG_NEGLIGIBLE)[rows]
        if is_over.any():  # unless the terms rise again, to another mode
            ends = starts + lengths - 1
            is_over &= ~(log_mass(rows, ends) > log_mass(rows, ends - np.ceil(lengths / _FIRST_RUN)))
            ends = np.where(np.isfinite(last[rows]), last[rows], ends)
            is_over &= log_mass(rows, ends) < totals[rows] + _LOG_NEGLIGIBLE
        is_over |= np.isnan(totals[rows]) | (np.isneginf(totals[rows]) & (length >= _LAST_EMPTY_RUN))
        going = (remaining > lengths) & ~is_over
        rows = rows[going]
        starts = (starts + lengths)[going]
        remaining = (remaining - lengths)[going]
        length = 2 * lengths[going].max(initial=0.0)
    return joined_nodes(parts)
