"""The data of a fit, which solvers reach only by reducing over blocks of rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, Protocol, TypeAlias

import numpy as np

from derive.runtime.arrays import Indices, Vector, is_sparse
from derive.runtime.data.blocks import Block
from derive.runtime.data.sampling import RareValues, sample_marks
from derive.runtime.data.validation import check_finite
from derive.runtime.numerics.linalg import Design
from derive.runtime.threads import borrowed_threads, parallel_reduce

Parts: TypeAlias = tuple[Any, ...]  # what a task makes of a block
Merge: TypeAlias = Callable[[Parts, Parts], Parts]

BLOCK_CELLS = 500_000  # a block stays in cache between its two products, X @ W and X.T @ g
CONVERTED_CELL_COST = 3  # a cell of another type than float64 is copied in each pass, so fewer are taken
FEWEST_BLOCK_ROWS = 2048  # with fewer, Python's overhead for each block shows
MOST_DENSE_BLOCK_ROWS = 16384  # with more, a kernel's temporaries leave the cache
MOST_SPARSE_BLOCK_ROWS = 65536  # a sparse product has a larger overhead for each block
HESSIAN_CELLS_PER_ROW = 8  # each block of codes makes a whole Hessian, which its rows must pay for
WIDEST_FOR_THREADS = 512  # a wider block is mostly large products, which the BLAS spreads over threads itself
SAMPLING_RATIO = 3  # a sample saves little unless there are this many times as many rows


def add_parts(first: Parts, second: Parts) -> Parts:
    """Merge the results of two blocks: numbers and arrays add up, and lists join."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


class Rows(Protocol):
    """All that the smooth solvers ask of data, in memory or not. Rows of weight zero are left out."""

    count: int
    total: float  # the sum of the weights
    widths: tuple[int, ...]  # the columns of each design
    columns: frozenset[str]  # the names of the columns that any block has
    sparse: bool

    def reduce(self, task: Callable[[Block], Parts], merge: Merge = add_parts) -> Parts:
        """Run `task` on each block and merge the results, always in the same order."""

    def on_sample(self, size: int, work: Callable[[MemoryRows], Any]) -> Any:
        """Return what `work` makes of a sample of about `size` rows, wherever that sample is held."""

    def check(self) -> None:
        """Raise ValueError if a design is not finite. Solvers call this when their sums are not."""


def _is_narrow(rows: Rows) -> bool:
    """Tell whether threads should work on whole blocks, and not inside the BLAS."""
    return sum(rows.widths) <= WIDEST_FOR_THREADS


def has_codes(rows: Rows) -> bool:
    """Tell whether some design holds categories as codes."""
    return isinstance(rows, MemoryRows) and any(isinstance(X, Design) for X in rows.whole.designs)


def threads_for(rows: Rows) -> AbstractContextManager[object]:
    """Return a context for a whole fit, in which no sum outside a pass depends on the BLAS's threads."""
    return borrowed_threads() if _is_narrow(rows) else nullcontext()


def _block_rows(designs: tuple[Any, ...], count: int) -> int:
    """Return the rows of a block. Several blocks are of equal length and even in number, to share out."""
    dense = [X for X in designs if not is_sparse(X)]
    width = sum(X.shape[1] * (1 if X.dtype == float else CONVERTED_CELL_COST) for X in dense)
    most = MOST_DENSE_BLOCK_ROWS if len(dense) == len(designs) else MOST_SPARSE_BLOCK_ROWS
    rows = min(max(BLOCK_CELLS // max(width, 1), FEWEST_BLOCK_ROWS), most)
    if any(isinstance(X, Design) for X in designs):
        levels = sum(X.shape[1] for X in designs if isinstance(X, Design))
        rows = max(rows, levels**2 // HESSIAN_CELLS_PER_ROW)
    return rows if count <= rows else math.ceil(count / (2 * math.ceil(count / (2 * rows))))


class MemoryRows:
    """Rows held in arrays, which are never copied whole. `labels` name the designs in messages."""

    def __init__(self, whole: Block, labels: tuple[str, ...] = ()) -> None:
        self.whole = whole
        self.labels = labels
        self.widths = tuple(X.shape[1] for X in whole.designs)
        self.columns = frozenset(whole.columns)
        self.sparse = any(map(is_sparse, whole.designs))
        self.used = None if whole.weight is None or whole.weight.all() else np.flatnonzero(whole.weight)
        self.count = whole.count if self.used is None else len(self.used)
        self.total = float(self.count if whole.weight is None else whole.weight.sum())
        self.block_rows = _block_rows(whole.designs, self.count)
        self.is_threaded = _is_narrow(self)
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

    @cached_property
    def in_cached_blocks(self) -> MemoryRows:
        """The same rows in blocks that stay in cache however wide."""
        if self.sparse or self.used is not None or _is_narrow(self):
            return self
        if not all(X.flags.c_contiguous for X in self.whole.designs):  # a few rows would lie far apart
            return self
        rows = MemoryRows(self.whole, self.labels)
        rows.block_rows = max(BLOCK_CELLS // sum(self.widths), 1)
        rows.is_threaded = True
        return rows

    def _cut(self, start: int) -> Block:
        return self.take(slice(start, start + self.block_rows), start)

    @cached_property
    def _blocks(self) -> list[Block]:
        return list(map(self._cut, range(0, self.count, self.block_rows)))

    def reduce(self, task: Callable[[Block], Parts], merge: Merge = add_parts) -> Parts:
        """Run `task` on each block, perhaps on several threads, and merge the results in order."""
        if self.used is None and self.count <= self.block_rows:
            return task(self.whole)
        # Slices of arrays are free to keep, and those of sparse matrices slow to make again.
        kept = self._blocks if self.used is None or self.sparse else None

        def on_block(number: int) -> Parts:
            return task(kept[number] if kept else self._cut(number * self.block_rows))

        count = max(math.ceil(self.count / self.block_rows), 1)
        if count == 1 or not self.is_threaded:
            return reduce(merge, map(on_block, range(count)))
        return parallel_reduce(merge, on_block, count)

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
        if self.count < SAMPLING_RATIO * size:
            return self
        sample = MemoryRows(self._with_rare_rows(*self.draw(sample_marks(size, self.total))))
        if not all(np.isfinite(X.sum()) for X in sample.whole.designs):
            self.check()
        return sample

    def draw(self, marks: Vector) -> tuple[Any, Vector]:
        """Return the rows on which marks along the summed weights fall, and how many fall on each."""
        weight = self.weights
        index = marks.astype(np.intp) if weight is None else np.searchsorted(np.cumsum(weight), marks)
        index, hits = np.unique(np.minimum(index, self.count - 1), return_counts=True)
        return index, hits.astype(float)

    def _with_rare_rows(self, index: Indices, hits: Vector) -> Block:
        """Return the drawn rows and, at their true weight, all rows that set a rare dummy or label."""
        sample = replace(self.take(index), weight=None if hits.max() == 1 else hits)
        rare_values = RareValues.of(sample)
        if rare_values is None:
            return sample
        rare = self.collect(rare_values.rows_of)
        if not 0 < rare.sum() <= len(index):
            return sample
        common = ~rare[index]
        sample = self.take(np.r_[index[common], np.flatnonzero(rare)])
        weight = sample.weighted(hits.sum() / self.total)
        weight[: common.sum()] = hits[common]
        return replace(sample, weight=weight)


class MappedRows:
    """Rows that are made from others in each pass, block by block, with one design of another width for X."""

    def __init__(self, source: Rows, change: Callable[[Block], Block], width: int, added: str) -> None:
        self.source = source
        self.change = change
        self.count = source.count
        self.total = source.total
        self.sparse = source.sparse
        self.widths = (width, *source.widths[1:])
        self.columns = source.columns | {added}

    def reduce(self, task: Callable[[Block], Parts], merge: Merge = add_parts) -> Parts:
        """Run `task` on each changed block, and merge the results."""
        return self.source.reduce(lambda block: task(self.change(block)), merge)

    def on_sample(self, size: int, work: Callable[[MemoryRows], Any]) -> Any:
        """Return what `work` makes of a sample of the changed rows."""
        return self.source.on_sample(size, lambda rows: work(MemoryRows(self.change(rows.take(slice(None))))))

    def check(self) -> None:
        """Raise ValueError if a design of the source is not finite."""
        self.source.check()


def by_pieces(task: Callable[[Block], Parts], length: int) -> Callable[[Block], Parts]:
    """Return a task that does the same on pieces of a block of about this length, and adds the results."""

    def pieced(block: Block) -> Parts:
        count = round(block.count / length)
        if count < 2:
            return task(block)
        ends = [block.count * number // count for number in range(count + 1)]
        pieces = (block.take(slice(start, stop), block.start + start) for start, stop in pairwise(ends))
        return reduce(add_parts, map(task, pieces))

    return pieced


def finely_cut(rows: Rows) -> Rows:
    """Return the rows as they are best cut for a pass that forms no matrix."""
    return rows.in_cached_blocks if isinstance(rows, MemoryRows) else rows
