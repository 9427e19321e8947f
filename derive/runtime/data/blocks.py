"""Some rows of the data: the matrices of the predictors, and named columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector

# The brackets keep the fit's own columns apart from those that a formula names.
CENSORING = "<censoring>"  # 0 where y is exact, ONE_SIDED where it is censored, TWO_SIDED in an interval
ONE_SIDED, TWO_SIDED = 1, 2
# A value lies in (LOW_END, HIGH_END], and its row was seen because it lies in (SEEN_ABOVE, SEEN_UP_TO].
LOW_END, HIGH_END = "<low end>", "<high end>"
SEEN_ABOVE, SEEN_UP_TO = "<seen above>", "<seen up to>"
CLUSTER = "<cluster>"  # labels, as numbers or text
SOURCE_ROW = "<source row>"  # where one of the user's rows has become several, its number
OFFSET = "<offset>"  # (m,), or (m, K) for K outputs


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows. All columns are cut and joined alike, whatever they mean."""

    designs: tuple[Any, ...]  # X, then the matrix of each other regressed parameter
    columns: Mapping[str, Any]  # y, the formula's other data, offsets, and CENSORING unless all are plain
    weight: Vector | None = None
    start: int = 0  # the place of the first row, which tells the blocks of one pass apart

    @property
    def y(self) -> Vector:
        """The target."""
        return self.columns["y"]

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self.columns["y"])

    @property
    def span(self) -> slice:
        """Where these rows lie among all rows."""
        return slice(self.start, self.start + self.count)

    @property
    def censoring(self) -> Any:
        """The column CENSORING, or None."""
        return self.columns.get(CENSORING)

    def take(self, index: Any, start: int = 0) -> Block:
        """Return the rows that a slice, a mask or an array of row numbers selects."""
        designs = tuple(X[index] for X in self.designs)
        columns = {name: values[index] for name, values in self.columns.items()}
        return Block(designs, columns, None if self.weight is None else self.weight[index], start)

    def exact_rows(self) -> Block:
        """Return the rows that are not censored, with any truncation ignored."""
        if self.censoring is None:
            return self
        exact = self.take(np.flatnonzero(self.censoring == 0))
        return replace(exact, columns={name: v for name, v in exact.columns.items() if name != CENSORING})

    def weighted(self, values: Any) -> Vector:
        """Return a value for each row, times the row's weight."""
        if getattr(values, "shape", ()) != (self.count,):
            values = np.full(self.count, values)
        if self.weight is not None:
            return values * self.weight
        return values if values.dtype.kind == "f" else values.astype(float)  # np.where(case, 1, 0) is whole

    def total(self, values: Any) -> float:
        """Return the weighted sum of a value for each row."""
        if self.weight is None and not np.ndim(values):
            return values * self.count
        return self.weighted(values).sum()


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Return dense blocks as one. A column that some of them lack, as CENSORING may be, is 0 there."""
    designs = tuple(map(np.vstack, zip(*(block.designs for block in blocks), strict=True)))
    names = dict.fromkeys(name for block in blocks for name in block.columns)
    columns = {
        name: np.concatenate([block.columns.get(name, np.zeros(block.count)) for block in blocks])
        for name in names
    }
    return Block(designs, columns, np.concatenate([block.weighted(1.0) for block in blocks]))
