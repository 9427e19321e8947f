"""Groups of about one size, side by side, so that one call of a kernel serves them all.

An array has a row for each of m rows of data, and a column for each of g groups. A shorter group is filled
up with its own last row, at a weight of 0. theta is (p, g), on the link scales.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.arrays import Indices, Matrix, Vector, is_sparse
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.jets import Jet
from derive.runtime.solvers.least_squares import square_terms
from derive.runtime.stages.family import RowLoss
from derive.runtime.stages.formula import CurveStage

CACHED_CELLS = 12_000  # rows times groups in one call of a kernel, so that its temporaries stay in cache
_SCATTER = "<scatter>"  # half the variance of the targets that a merged row stands for


class Expansion(NamedTuple):
    """Each group's summed loss, with its derivatives in theta. The Hessian leaves out a curve's bending."""

    value: Vector  # (g,)
    gradient: Matrix  # (p, g)
    hessian: Any  # (p, p, g)


@dataclass(frozen=True, eq=False)
class Stack:
    """The rows of some groups, and the model of each: a curve or a design for eta, and the loss at eta."""

    loss: RowLoss
    curve: CurveStage | None
    design: Any  # (p, m, g), with any intercept first; p is 0 for a curve
    columns: Mapping[str, Matrix]
    weight: Matrix

    @staticmethod
    def of(loss: RowLoss, curve: CurveStage | None, rows: Block, sizes: Indices, intercept: bool) -> "Stack":
        """Stack rows that lie group after group, given the size of each group."""
        depth = np.arange(sizes.max())[:, None]
        places = np.cumsum(sizes) - sizes + np.minimum(depth, sizes - 1)
        X = rows.designs[0].tocsr().toarray() if is_sparse(rows.designs[0]) else rows.designs[0]
        design = np.vstack([np.ones((int(intercept), rows.count)), X.T])
        columns = {name: values[places] for name, values in rows.columns.items()}
        weight = rows.weighted(1.0)[places] * (depth < sizes)
        return Stack(loss, curve, design[:, places], columns, weight)

    @property
    def count(self) -> int:
        """The number of groups."""
        return self.weight.shape[1]

    @property
    def block(self) -> Block:
        """The columns, as stages take them."""
        return Block((), self.columns)

    @property
    def is_quadratic(self) -> bool:
        """Whether the loss is least squares."""
        return self.loss.model.structure.least_squares is not None

    def take(self, groups: Indices) -> "Stack":
        """Return the groups at some places, which may repeat."""
        columns = {name: values.take(groups, axis=1) for name, values in self.columns.items()}
        design = self.design.take(groups, axis=2)
        return replace(self, design=design, columns=columns, weight=self.weight.take(groups, axis=1))

    @cached_property
    def merged(self) -> "Stack":
        """The same least squares of a curve, with one row for the replicates at each point."""
        assert self.curve is not None
        names = [column.name for column in self.curve.curve.columns] + [OFFSET] * (OFFSET in self.columns)
        if np.diff(np.sort(self.columns[names[0]], axis=0), axis=0).all(axis=0).any():
            return self  # the longest group has no replicates
        order = np.lexsort([self.columns[name] for name in names], axis=0)
        ranked = [np.take_along_axis(self.columns[name], order, axis=0) for name in names]
        points = np.zeros_like(order)  # for each row, the place of its point in its group
        np.put_along_axis(points, order[1:], np.diff(ranked, axis=1).any(axis=0).cumsum(axis=0), axis=0)
        shape = points.max() + 1, self.count
        cells = points * self.count + np.arange(self.count)

        def summed(values: Matrix) -> Matrix:
            return np.bincount(cells.ravel(), values.ravel(), shape[0] * shape[1]).reshape(shape)

        target, curvature, _ = self.parabolas()
        own = self.weight * curvature
        weight = summed(own)
        mean = np.nan_to_num(summed(own * target) / weight)
        scatter = np.nan_to_num(summed(own * (target - mean.take(cells)) ** 2) / weight) / 2
        columns = {
            name: np.tile(values[-1], (shape[0], 1)) for name, values in zip(names, ranked, strict=True)
        }
        for name, values in columns.items():
            values.put(cells, self.columns[name])
        columns |= {"y": mean, _SCATTER: scatter}
        return _MergedStack(self.loss, self.curve, self.design[:, : shape[0]], columns, weight)

    def parabolas(self) -> list[Matrix]:
        """Return each row's target, curvature and floor, under least squares."""
        parabolas = self.loss.model.structure.least_squares
        assert parabolas is not None
        found = parabolas(self.block.y, *self.loss.others(self.block))
        return [np.broadcast_to(part, self.weight.shape) for part in found]

    def eta(self, order: int, theta: Matrix) -> Jet:
        """Return each row's eta, and with order 1 its slopes in theta."""
        if self.curve is not None:
            return self.curve.linked(order, self.block, list(theta))
        return Jet(np.einsum("pmg,pg->mg", self.design, theta) + self.columns.get(OFFSET, 0.0), self.design)

    def terms(self, eta: Matrix) -> Jet:
        """Return each row's loss with two derivatives in eta. Under least squares it is the term of J."""
        if self.is_quadratic:
            return square_terms(self.loss, 2, self.block, [eta])
        return self.loss(2, self.block, [eta])

    def expand(self, theta: Matrix, groups: Indices) -> Expansion:
        """Return the expansion of the groups at some places, each at its column of theta."""
        width = max(CACHED_CELLS // len(self.weight), 1)
        pieces = [slice(start, start + width) for start in range(0, len(groups), width)]
        found = [self.take(groups[piece])._expand(theta[:, piece]) for piece in pieces]
        return Expansion(*(np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)))

    def _expand(self, theta: Matrix) -> Expansion:
        eta = self.eta(1, theta)
        terms = self.terms(eta.value)
        slopes = np.array(np.broadcast_arrays(self.weight, *eta.first)[1:])  # (p, m, g)
        return Expansion(
            (self.weight * terms.value).sum(axis=0),
            np.einsum("pmg,mg->pg", slopes, self.weight * terms.first[0]),
            np.einsum("pmg,qmg->pqg", slopes * (self.weight * terms.second[0]), slopes),
        )


class _MergedStack(Stack):
    """Each row has the mean target of some replicates as its y, and their summed curvature as its weight."""

    def parabolas(self) -> list[Matrix]:
        return [self.block.y, np.ones_like(self.weight), self.columns[_SCATTER]]

    def terms(self, eta: Matrix) -> Jet:
        error = eta - self.block.y
        return Jet(error**2 / 2 + self.columns[_SCATTER], [error], [1.0])
