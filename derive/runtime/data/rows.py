"""The data of a fit, which solvers reach only by reducing over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Protocol, TypeAlias

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.validation import (
    as_matrix,
    as_vector,
    check_each,
    check_finite,
    check_rows,
    check_support,
    is_sparse,
)
from derive.runtime.model import Model

Parts: TypeAlias = tuple[Any, ...]  # what a task makes of a block
Merge: TypeAlias = Callable[[Parts, Parts], Parts]

BLOCK_CELLS = 250_000  # a block stays in cache between its two products, X @ W and X.T @ g
THIN_ROWS = 32  # a sample says too little of a column that varies in fewer rows than this


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of the data."""

    designs: tuple[Any, ...]  # X, then the matrix of each regressed parameter
    y: Vector
    weight: Vector | None = None
    offset: Vector | None = None
    side: Any = None  # -1 where y is left-censored, 0 where it is exact, 1 where it is right-censored
    start: int = 0  # tells the blocks of one pass apart

    def take(self, index: Any, start: int = 0) -> Block:
        """Return the rows that a slice or an array of row numbers selects."""
        per_row = (self.y, self.weight, self.offset, self.side)
        y, weight, offset, side = (None if values is None else values[index] for values in per_row)
        return Block(tuple(X[index] for X in self.designs), y, weight, offset, side, start)  # type: ignore[arg-type]

    def weighted(self, values: Any) -> Vector:
        """Return a value for each row, times the row's weight."""
        if getattr(values, "shape", ()) != self.y.shape:
            values = np.full(self.y.shape, values)
        if self.weight is not None:
            return values * self.weight
        return values if values.dtype.kind == "f" else values.astype(float)  # np.where(case, 1, 0) is whole

    def total(self, values: Any) -> float:
        """Return the weighted sum of a value for each row."""
        return (
            values * len(self.y)
            if self.weight is None and not np.ndim(values)
            else self.weighted(values).sum()
        )


def add_parts(first: Parts, second: Parts) -> Parts:
    """Merge the results of two blocks: numbers and arrays add up, and lists join."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


class Rows(Protocol):
    """All that the smooth solvers ask of data, in memory or not. Rows of weight zero are left out."""

    count: int
    total: float  # the sum of the weights
    widths: tuple[int, ...]  # the columns of each design
    sparse: bool

    def reduce(self, task: Callable[[Block], Parts], merge: Merge = add_parts) -> Parts:
        """Run `task` on each block and merge the results, always in the same order."""

    def on_sample(self, size: int, work: Callable[[MemoryRows], Any]) -> Any:
        """Return what `work` makes of a sample of about `size` rows, wherever that sample is held."""

    def check(self) -> None:
        """Raise ValueError if a design is not finite. Solvers call this when their sums are not."""


class MemoryRows:
    """Rows held in arrays, which are never copied whole."""

    def __init__(self, whole: Block, labels: tuple[str, ...] = ()) -> None:
        self.whole, self.labels = whole, labels
        self.widths = tuple(X.shape[1] for X in whole.designs)
        self.sparse = any(map(is_sparse, whole.designs))
        self.used = None if whole.weight is None or whole.weight.all() else np.flatnonzero(whole.weight)
        self.count = len(whole.y if self.used is None else self.used)
        self.total = float(self.count if whole.weight is None else whole.weight.sum())
        dense_width = sum(X.shape[1] for X in whole.designs if not is_sparse(X))
        self.block_rows = min(max(BLOCK_CELLS // max(dense_width, 1), 2048), 65536 if self.sparse else 16384)
        if self.used is not None:
            self.check()  # no sum will see the rows left out

    def take(self, index: Any, start: int = 0) -> Block:
        """Return some of the rows in use."""
        return self.whole.take(index if self.used is None else self.used[index], start)

    @property
    def weights(self) -> Vector | None:
        """The weights of the rows in use."""
        weight = self.whole.weight
        return weight if self.used is None or weight is None else weight[self.used]

    def _cut(self) -> Iterator[Block]:
        for start in range(0, self.count, self.block_rows):
            yield self.take(slice(start, start + self.block_rows), start)

    @cached_property
    def _blocks(self) -> list[Block]:
        return [self.whole] if self.used is None and self.count <= self.block_rows else list(self._cut())

    def reduce(self, task: Callable[[Block], Parts], merge: Merge = add_parts) -> Parts:
        """Run `task` on each block and merge the results, in order."""
        # Slices of arrays are free to keep, and those of sparse matrices slow to make again.
        blocks = self._blocks if self.used is None or self.sparse else self._cut()
        return reduce(merge, map(task, blocks))

    def collect(self, task: Callable[[Block], Any]) -> Any:
        """Return, for all rows, what `task` gives for each row of a block."""
        return np.concatenate(self.reduce(lambda block: ([task(block)],))[0])

    def check(self) -> None:
        """Raise ValueError if a design is not finite."""
        for X, label in zip(self.whole.designs, self.labels, strict=False):
            for start in range(0, X.shape[0], self.block_rows):
                check_finite(X[start : start + self.block_rows], label, start)

    def on_sample(self, size: int, work: Callable[[MemoryRows], Any]) -> Any:
        """Return what `work` makes of a sample of about `size` rows."""
        return work(self.sample(size))

    def sample(self, size: int) -> MemoryRows:
        """Return weighted rows that stand for all, or these rows if they are not many more than `size`."""
        if self.count < 3 * size:
            return self
        sample = MemoryRows(self._with_rare_rows(self.draw(sample_marks(size, self.total))))
        if not all(np.isfinite(X.sum()) for X in sample.whole.designs):
            self.check()
        return sample

    def draw(self, marks: Vector) -> tuple[Any, Vector]:
        """Return the rows on which marks along the summed weights fall, and how many fall on each."""
        weight = self.weights
        index = marks.astype(np.intp) if weight is None else np.searchsorted(np.cumsum(weight), marks)
        index, hits = np.unique(np.minimum(index, self.count - 1), return_counts=True)
        return index, hits.astype(float)

    def _with_rare_rows(self, drawn: tuple[Any, Vector]) -> Block:
        """Return the drawn rows and, at their true weight, all rows that set a rare dummy or label."""
        index, hits = drawn
        sample = replace(self.take(index), weight=None if hits.max() == 1 else hits)
        if self.sparse or len(index) < 100 * THIN_ROWS:
            return sample
        thin = []
        for place, values in enumerate((*sample.designs, sample.y[:, None])):
            usual = np.sort(values[:: len(values) // 8], axis=0)[4]
            suspects = np.flatnonzero((values[::16] != usual).sum(axis=0) < THIN_ROWS)
            columns = suspects[(values[:, suspects] != usual[suspects]).sum(axis=0) < THIN_ROWS]
            if len(columns):
                thin.append((place, columns, usual[columns]))
        if not thin:
            return sample

        def is_rare(block: Block) -> Any:
            tables = (*block.designs, block.y[:, None])
            return np.any([(tables[at][:, columns] != usual).any(axis=1) for at, columns, usual in thin], 0)

        rare = self.collect(is_rare)
        if not 0 < rare.sum() <= len(index):
            return sample
        common = ~rare[index]
        sample = self.take(np.r_[index[common], np.flatnonzero(rare)])
        weight = sample.weighted(hits.sum() / self.total)
        weight[: common.sum()] = hits[common]
        return replace(sample, weight=weight)


def sample_marks(size: int, total: float) -> Vector:
    """Return one seeded random mark in each of `size` equal stretches, so that sorted rows do no harm."""
    return (np.arange(size) + np.random.default_rng(0).random(size)) * (total / size)


def checked_rows(
    model: Model, X: Any, y: Any, weight: Any, offset: Any, regress: Mapping[str, Any], censored: Any
) -> MemoryRows:
    """Check users' arrays against each other and the model."""
    labels = ("X", *(f"regress[{name!r}]" for name in regress))
    designs = tuple(map(as_matrix, (X, *regress.values()), labels))
    count = designs[0].shape[0]
    for design, label in zip(designs, labels, strict=True):
        check_rows(design, label, count)
    y = as_vector(y, "y", count)
    check_support(y, model.support)
    if weight is not None:
        weight = as_vector(weight, "sample_weight", count)
        check_each(weight >= 0, weight, "sample_weight must not be negative")
    offset = None if offset is None else as_vector(offset, "offset", count)
    side = None if censored is None else _censored_sides(model, censored, count)
    return MemoryRows(Block(designs, y, weight, offset, side), labels)


def _censored_sides(model: Model, censored: Any, count: int) -> Any:
    """Return -1, 0 or 1 for each row, or None if all are exact."""
    words = np.asarray(censored)
    demand = 'censored must hold "left", "exact" or "right" for each row'
    if words.dtype.kind in "biuf" and words.size:
        raise ValueError(f"{demand}; numbers and booleans are refused, since packages read 1 both ways")
    if words.shape[1:] not in ((), (1,)) or words.ndim == 0:
        raise ValueError(f"{demand}, but its shape is {words.shape}")
    check_rows(words, "censored", count)
    words = words.astype(str).ravel()
    side = (words == "right").astype(np.int8) - (words == "left")
    check_each((side != 0) | (words == "exact"), words, demand)
    if (model.left is None and (side < 0).any()) or (model.right is None and (side > 0).any()):
        reason = "its CDF is not known; give `cdf` in the spec" if model.likelihood else "it is a plain loss"
        raise ValueError(f"censored rows are not supported for the model {model.name!r}: {reason}")
    return side if side.any() else None
