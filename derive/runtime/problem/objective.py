"""The objective as a function of all coefficients. The chain rule is written here, once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.rows import Block, MemoryRows, Parts, Rows
from derive.runtime.model import Parameter
from derive.runtime.problem.row_loss import RowLoss, Terms, variable_pairs
from derive.runtime.problem.standardize import (
    Frame,
    column_sums,
    constant_frame,
    square_sums,
    survey,
    weighted_product,
)

WIDE = 1000  # beyond this many coordinates, Newton's method does not factor a Hessian at each step


def can_factor(rows: Rows, width: int) -> bool:
    """Tell whether a square matrix of this width is cheap enough to form and factor now and then."""
    return width <= (2000 if rows.sparse else 8000)


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at theta. The value has the whole penalty; the derivatives have only its l2 part."""

    theta: Vector
    value: float
    gradient: Vector
    hessian: Any = None  # a matrix, or only its diagonal if the problem is wide
    # Means over the rows, which come with the Hessian and give the problem its natural units:
    magnitude: float = 0.0  # of |loss|
    pull: Any = None  # of |first derivative|, for each variable
    bend: Any = None  # of |second derivative|, for each variable
    level: float = 0.0  # of |eta|

    @property
    def finite(self) -> bool:
        """Whether the value and the gradient are numbers."""
        return math.isfinite(self.value + self.gradient.sum())


@dataclass(frozen=True, eq=False)
class Problem:
    """The weighted mean of `terms` plus the penalty. Each variable is a linear predictor in its frame."""

    loss: RowLoss
    terms: Terms
    rows: Rows
    frames: tuple[Frame, ...]  # of eta, then of each estimated parameter
    sources: tuple[int | None, ...]  # the design of each variable, if it has one
    l1: float = 0.0
    l2: float = 0.0
    base: Callable[[Block], Vector] | None = None  # a part of eta that is held, besides the offset

    @cached_property
    def spans(self) -> list[slice]:
        """Where each variable's coordinates lie in theta."""
        ends = list(accumulate(frame.size for frame in self.frames))
        return [slice(end - frame.size, end) for end, frame in zip(ends, self.frames, strict=True)]

    @cached_property
    def size(self) -> int:
        """The length of theta."""
        return self.spans[-1].stop

    def variables(self) -> Iterator[tuple[Parameter, Frame, int | None, slice]]:
        """Yield each variable's parameter, frame, design and place in theta."""
        parameters = (self.loss.model.predicts, *self.loss.free)
        return zip(parameters, self.frames, self.sources, self.spans, strict=False)

    @property
    def penalized(self) -> slice:
        """Where the coordinates of W lie in theta."""
        return slice(int(self.frames[0].intercept), self.frames[0].size)

    @cached_property
    def l1_rates(self) -> Vector:
        """The l1 penalty on a unit of each coordinate."""
        rates = np.zeros(self.size)
        rates[self.penalized] = self.l1 / self.frames[0].scale
        return rates

    @cached_property
    def _ridge(self) -> Any:
        """The Hessian of the l2 penalty in the coordinates of W: a matrix, or its diagonal."""
        frame = self.frames[0]
        return self.l2 / frame.scale**2 if frame.basis is None else self.l2 * frame.basis.T @ frame.basis

    def ridge_times(self, theta: Vector) -> Vector:
        """Return the Hessian of the l2 penalty times theta."""
        product, coef = np.zeros_like(theta), theta[self.penalized]
        product[self.penalized] = self._ridge * coef if self._ridge.ndim == 1 else self._ridge @ coef
        return product

    def add_ridge(self, hessian: Any, factor: float = 1.0) -> Any:
        """Add the Hessian of the l2 penalty to a matrix or a diagonal, in place."""
        if self.l2 and hessian.ndim == self._ridge.ndim:
            hessian[(self.penalized,) * hessian.ndim] += factor * self._ridge
        elif self.l2:
            np.einsum("ii->i", hessian)[self.penalized] += factor * self._ridge
        return hessian

    def penalty(self, theta: Vector) -> float:
        """Return the whole penalty."""
        lasso: Any = self.l1_rates @ np.abs(theta) if self.l1 else 0.0
        return lasso + (theta @ self.ridge_times(theta) / 2 if self.l2 else 0.0)

    def slope(self, point: Point, step: Vector, side: int) -> float:
        """Return the derivative along a step, as it leaves the point (`side` 1) or arrives there (-1)."""
        if not self.l1:
            return float(point.gradient @ step)
        signs = np.where(point.theta == 0, side * np.sign(step), np.sign(point.theta))
        return float((point.gradient + self.l1_rates * signs) @ step)

    def matrices(self, block: Block, dtype: Any = float) -> list[Any]:
        """Return each variable's matrix for a block."""
        return [
            np.empty((len(block.y), 0)) if source is None else frame.matrix(block.designs[source], dtype)
            for frame, source in zip(self.frames, self.sources, strict=True)
        ]

    def reader(self, theta: Vector, offset: bool = True) -> Callable[..., list[Values]]:
        """Return a function from a block, and its matrices if they are at hand, to the variables' values."""
        lines = [frame.on_matrix(theta[span]) for frame, span in zip(self.frames, self.spans, strict=True)]

        def read(block: Block, matrices: list[Any] | None = None) -> list[Values]:
            pairs = zip(matrices or self.matrices(block), lines, strict=True)
            values = [A @ coef + intercept if len(coef) else intercept for A, (intercept, coef) in pairs]
            if not np.ndim(values[0]):
                values[0] = np.full(len(block.y), values[0])
            if offset and block.offset is not None:
                values[0] += block.offset
            if offset and self.base is not None:
                values[0] += self.base(block)
            return values

        return read

    def mean(self, theta: Vector, task: Callable[[Block, list[Values]], Sequence[Values]]) -> list[float]:
        """Return the weighted means of what `task` makes of each block and its variables."""
        read = self.reader(theta)
        sums = self.rows.reduce(lambda block: tuple(map(block.total, task(block, read(block)))))
        return [float(total / self.rows.total) for total in sums]

    def evaluate(self, theta: Vector, order: int = 1, matrix: bool = False) -> Point:
        """Make one pass over the rows. With `matrix`, even a wide problem gets its whole Hessian."""
        read, count = self.reader(theta), len(self.frames)
        whole = matrix or self.size <= WIDE

        def task(block: Block) -> Parts:
            matrices = self.matrices(block, theta.dtype)
            values = read(block, matrices)
            loss, *derivatives = map(block.weighted, self.terms(order, block, values))
            # The sum of eta shows up NaN and infinity in X, even where a kernel would hide them.
            sums = [loss.sum() + 0 * values[0].sum(), *map(column_sums, matrices, derivatives[:count])]
            if order == 2:
                second = dict(zip(variable_pairs(count), derivatives[count:], strict=True))
                own = [second[k, k] for k in range(count)]
                sizes = [loss, block.weighted(values[0]), *derivatives[:count], *own]
                sums.append(np.abs(sizes).sum(axis=1))
                sums += _hessian_sums(matrices, second) if whole else _diagonal_sums(matrices, own)
            return tuple(sums)

        value, *sums = (total / self.rows.total for total in self.rows.reduce(task))
        gradient = self._pull_back(sums[:count])
        if self.l2:
            gradient += self.ridge_times(theta)
        value += self.penalty(theta)
        if order < 2:
            return Point(theta, value, gradient)
        magnitude, level, *sizes = sums[count].tolist()
        hessian = self.add_ridge((self._assemble if whole else self._assemble_diagonal)(sums[count + 1 :]))
        return Point(theta, value, gradient, hessian, magnitude, sizes[:count], sizes[count:], level)

    def hessian_operator(self, theta: Vector) -> Callable[[Vector], Vector]:
        """Return a function that multiplies by the Hessian at theta, in one pass and without forming it."""
        read, count = self.reader(theta), len(self.frames)
        kept: dict[int, list[Vector]] = {}  # each block's curvatures, where the rows are in memory anyway

        def times(vector: Vector) -> Vector:
            read_move = self.reader(vector, offset=False)

            def task(block: Block) -> Parts:
                matrices = self.matrices(block)
                second = kept.get(block.start)
                if second is None:
                    second = list(
                        map(block.weighted, self.terms(2, block, read(block, matrices))[1 + count :])
                    )
                    if isinstance(self.rows, MemoryRows):
                        kept[block.start] = second
                moves, changes = read_move(block, matrices), np.zeros((count, len(block.y)))
                for (j, k), h in zip(variable_pairs(count), second, strict=True):
                    changes[j] += h * moves[k]
                    if j != k:
                        changes[k] += h * moves[j]
                return tuple(map(column_sums, matrices, changes))

            return self._pull_back(self.rows.reduce(task)) / self.rows.total + self.ridge_times(vector)

        return times

    def framed(self, rows: Rows, curvature: float = 1.0, **options: Any) -> Problem:
        """Return the problem with a frame for each variable, from a survey of `rows`."""

        def surveyed(frame: Frame, source: int | None) -> Frame:
            if source is None:
                return frame
            l1, l2 = (self.l1, self.l2) if source == 0 else (0.0, 0.0)
            width = rows.widths[source]
            # A penalty settles collinear columns, so it is worth a Gram matrix only where that is cheap.
            find_rank = not l1 and can_factor(rows, width) and not (l2 and width > WIDE)
            return survey(rows, source, frame.intercept, ridge=l2 / curvature, find_rank=find_rank, **options)

        return replace(self, frames=tuple(map(surveyed, self.frames, self.sources)))

    def with_frame(self, frame: Frame) -> Problem:
        """Return the problem with another frame for W and b."""
        return replace(self, frames=(frame, *self.frames[1:]))

    def holding_eta(self, theta: Vector) -> Problem:
        """Return the problem of the other parameters alone, with W and b held as in theta."""
        frame = self.frames[0]
        intercept, coef = frame.on_matrix(theta[self.spans[0]])

        def base(block: Block) -> Vector:
            return frame.matrix(block.designs[0]) @ coef + intercept

        frames, sources = (constant_frame(intercept=False), *self.frames[1:]), (None, *self.sources[1:])
        return Problem(self.loss, self.terms, self.rows, frames, sources, base=base)

    def holding_others(self, terms: Terms) -> Problem:
        """Return the problem of W and b alone, for terms that depend on nothing else."""
        return replace(self, terms=terms, frames=self.frames[:1], sources=self.sources[:1])

    def _pull_back(self, sums: Sequence[Vector]) -> Vector:
        return np.concatenate([frame.pull_back(part) for frame, part in zip(self.frames, sums, strict=True)])

    def _assemble(self, sums: Sequence[Matrix]) -> Matrix:
        hessian = np.empty((self.size, self.size))
        for (j, k), part in zip(variable_pairs(len(self.frames)), sums, strict=True):
            part = self.frames[k].pull_back(self.frames[j].pull_back(part).T)
            hessian[self.spans[k], self.spans[j]], hessian[self.spans[j], self.spans[k]] = part, part.T
        return hessian

    def _assemble_diagonal(self, sums: Sequence[Vector]) -> Vector:
        parts: list[Vector] = []
        for frame, linear, squares in zip(self.frames, sums[::2], sums[1::2], strict=True):
            centred = squares - 2 * frame.centre * linear[1:] + frame.centre**2 * linear[0]
            parts += [linear[: int(frame.intercept)], centred / frame.scale**2]
        return np.concatenate(parts)


def _hessian_sums(matrices: list[Any], second: dict[tuple[int, int], Vector]) -> Iterator[Matrix]:
    """Yield [1 A].T @ diag(h) @ [1 B] for each pair of variables."""
    for (j, k), h in second.items():
        A, B = matrices[j], matrices[k]
        sums = np.empty((A.shape[1] + 1, B.shape[1] + 1))
        sums[:, 0] = column_sums(A, h)
        sums[0, 1:] = sums[1:, 0] if j == k else h @ B
        if A.shape[1] and B.shape[1]:
            sums[1:, 1:] = weighted_product(A, h, B)
        yield sums


def _diagonal_sums(matrices: list[Any], own: list[Vector]) -> Iterator[Vector]:
    """Yield the two sums that make up each variable's part of the Hessian's diagonal."""
    for A, h in zip(matrices, own, strict=True):
        yield column_sums(A, h)
        yield square_sums(A, h)
