"""A costly function of many rows, from its values on a few Chebyshev grids.

Rows differ in few numbers, often in eta alone, and a mass, a moment or a quantile is smooth in them. The box
around the rows is halved until a polynomial fits to rounding. Where none does, each row is computed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from derive.runtime.arrays import Array, Indices, Matrix, Vector
from derive.runtime.stages.numeric_mass import RowKernels

_GRID_SIDES = (1, 17, 17, 13, 9, 6)  # by the number of axes; with more, no grid is worth its cost
_ROWS_PER_NODE = 2  # a box with fewer is cheaper row by row
_FEW_ROWS = 200
_SERIES_TOLERANCE = 2e-11  # of the last coefficients, relative to the values; quadrature's noise is below it
_ROWS_PER_PRODUCT = 8192  # bounds the memory of a polynomial's partial sums


class _Box:
    """Some rows, and a grid that spans the columns in which they differ."""

    def __init__(self, table: Matrix, rows: Indices) -> None:
        self.rows = rows
        self.points = table[:, rows]
        self.low, self.high = self.points.min(axis=1), self.points.max(axis=1)
        self.axes = np.flatnonzero(self.low < self.high)
        self.side = _GRID_SIDES[len(self.axes)] if len(self.axes) < len(_GRID_SIDES) else len(rows)
        self.size = self.side ** len(self.axes)

    def grid(self) -> Matrix:
        """Return the nodes, as (columns, size)."""
        nodes = np.repeat(self.low[:, np.newaxis], self.size, axis=1)
        lines = (self.low[j] + (self.high[j] - self.low[j]) * self._fractions() for j in self.axes)
        for j, values in zip(self.axes, np.meshgrid(*lines, indexing="ij"), strict=True):
            nodes[j] = values.ravel()
        return nodes

    def _fractions(self) -> Vector:
        return (1 + chebyshev.chebpts2(self.side)) / 2

    def series(self, values: Vector) -> tuple[Any, Vector]:
        """Return the coefficients for values at the nodes, and the size of the last two along each axis."""
        to_series = np.linalg.inv(chebyshev.chebvander(2 * self._fractions() - 1, self.side - 1))
        series = values.reshape((self.side,) * len(self.axes))
        for _ in self.axes:
            series = np.tensordot(series, to_series, (0, 1))
        return series, np.array([np.abs(series.take([-2, -1], axis)).max() for axis in range(series.ndim)])

    def evaluate(self, series: Array) -> Vector:
        """Return a polynomial's value at each row."""
        low = self.low[self.axes, np.newaxis]
        high = self.high[self.axes, np.newaxis]
        places = 2 * (self.points[self.axes] - low) / (high - low) - 1
        parts = []
        for start in range(0, len(self.rows), _ROWS_PER_PRODUCT):
            first, *others = chebyshev.chebvander(places[:, start : start + _ROWS_PER_PRODUCT], self.side - 1)
            sums = np.tensordot(first, series, 1)
            for basis in others:
                sums = np.einsum("ij,ij...->i...", basis, sums)
            parts.append(sums)
        return np.concatenate(parts)

    def interpolate(self, values: Vector, slack: float) -> tuple[Vector | None, int]:
        """Return the value of each row, or else None and the axis along which the polynomial is worst."""
        if not len(self.axes) or np.all(values == values[0]):
            return np.full(len(self.rows), values[0]), 0
        sizes = np.abs(values)
        has_one_sign = np.all(values > 0) or np.all(values < 0)
        series, errors = self.series(values)
        if (
            errors.max()
            <= slack + _SERIES_TOLERANCE * (sizes.min() if has_one_sign else sizes.max())
            < np.inf
        ):
            return self.evaluate(series), 0
        if has_one_sign:  # under a log link, it is the logarithm that is nearly linear
            series, errors = self.series(np.log(sizes))
            if errors.max() <= slack / sizes.max() + _SERIES_TOLERANCE:
                return np.copysign(np.exp(self.evaluate(series)), values[0]), 0
        return None, int(errors.argmax())

    def halves(self, axis: int) -> list[Any]:
        """Return the rows on each side of the middle of an axis."""
        j = self.axes[axis]
        is_lower = self.points[j] - self.low[j] < self.high[j] - self.points[j]
        return [self.rows[is_lower], self.rows[~is_lower]]


def _equal_rows(table: Matrix) -> list[Any]:
    """Return the rows in groups, each of which agrees in every column."""
    if not len(table):
        return [np.arange(table.shape[1])]
    order = np.lexsort(table)
    return np.split(order, 1 + np.flatnonzero((table[:, order[1:]] != table[:, order[:-1]]).any(axis=0)))


def _by_boxes(function: Callable[[Matrix], Matrix], table: Matrix, groups: list[Any], slack: float) -> Matrix:
    """Return function(table), for a table of shape (columns, rows) that is smooth within each group."""
    parts: list[tuple[Any, Any]] = []  # some rows, and their results
    is_found = np.full(table.shape[1], False)
    budget = table.shape[1]  # of nodes, so that a function that is not smooth costs twice the rows at most
    while True:
        boxes = [_Box(table, rows) for rows in groups if len(rows) > _GRID_SIDES[1]]
        boxes = [box for box in boxes if len(box.rows) >= _ROWS_PER_NODE * box.size]
        sizes = [box.size for box in boxes]
        groups = []
        budget -= sum(sizes)
        if not boxes or budget < 0:
            break
        at_nodes = np.split(function(np.hstack([box.grid() for box in boxes])), np.cumsum(sizes)[:-1], 1)
        for box, values in zip(boxes, at_nodes, strict=True):
            tried = [box.interpolate(each, slack) for each in values]
            if worst_axes := [axis for found, axis in tried if found is None]:
                groups += box.halves(worst_axes[0])
            else:
                parts.append((box.rows, [found for found, _ in tried]))
                is_found[box.rows] = True
    if not is_found.all():
        parts.append((~is_found, function(table[:, ~is_found])))
    result = np.empty((len(parts[0][1]), table.shape[1]))
    for rows, values in parts:
        result[:, rows] = values
    return result


def interpolated(
    function: Callable[..., Matrix],
    kernels: RowKernels,
    count: int,
    given: Sequence[Vector] = (),
    slack: float = 0.0,
) -> Matrix:
    """Return function(kernels, count, *given), as (results, rows), to ten digits or to within `slack`.

    The columns must be finite.
    """
    if count <= _FEW_ROWS:
        return function(kernels, count, *given)
    model, arguments = kernels.model, kernels.arguments
    table = np.array(np.broadcast_arrays(np.empty(count), *arguments, *given)[1:])
    first_column = len(arguments) - len(model.data)
    whole = [place for place, column in enumerate(model.data, first_column) if column.support.whole]

    def of_table(part: Matrix) -> Matrix:
        own = [values if np.ndim(a) else a for a, values in zip(arguments, part, strict=False)]
        return function(replace(kernels, arguments=own), part.shape[1], *part[len(arguments) :])

    return _by_boxes(of_table, table, _equal_rows(table[whole]), slack)
