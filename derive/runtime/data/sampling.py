"""Seeded samples of rows, and the columns of which a sample says too little."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Mask, Vector, is_sparse
from derive.runtime.data.blocks import Block
from derive.runtime.numerics.linalg import entry_counts

THIN_ROWS = 32  # a sample says too little of a column that varies in fewer rows than this
FEWEST_ROWS_FOR_RARITY = 100 * THIN_ROWS  # so that a rare value is one of under 1% of the rows
USUAL_VALUE_PROBES = 8  # the median of so many rows is the usual value of a column that rarely varies
RARITY_SCREEN_STRIDE = 16  # a first look at every 16th row clears most columns


def sample_marks(size: int, total: float) -> Vector:
    """Return one seeded random mark in each of `size` equal stretches, so that sorted rows do no harm."""
    return (np.arange(size) + np.random.default_rng(0).random(size)) * (total / size)


def _designs_and_target(block: Block) -> tuple[Any, ...]:
    return (*block.designs, block.y[:, None])


@dataclass(frozen=True, eq=False)
class RareValues:
    """The columns of the designs, and y, that hold one value in nearly all rows."""

    columns: list[tuple[int, Any, Vector]]  # which matrix, its thin columns, and their usual values

    @staticmethod
    def of(sample: Block) -> RareValues | None:
        """Find them in a sample; return None if it has none, or is too small to tell."""
        if sample.count < FEWEST_ROWS_FOR_RARITY:
            return None
        found = []
        for place, values in enumerate(_designs_and_target(sample)):
            if is_sparse(values):  # whose usual value is 0
                counts = entry_counts(values)
                thin = np.flatnonzero(counts < THIN_ROWS)
                found += [(place, thin, np.zeros(len(thin)))] if len(thin) else []
                continue
            usual = np.sort(values[:: len(values) // USUAL_VALUE_PROBES], axis=0)[USUAL_VALUE_PROBES // 2]
            suspects = np.flatnonzero((values[::RARITY_SCREEN_STRIDE] != usual).sum(axis=0) < THIN_ROWS)
            thin = suspects[(values[:, suspects] != usual[suspects]).sum(axis=0) < THIN_ROWS]
            if len(thin):
                found.append((place, thin, usual[thin]))
        return RareValues(found) if found else None

    def rows_of(self, block: Block) -> Mask:
        """Tell for each row whether it holds a rare value."""
        matrices = _designs_and_target(block)
        return np.any([_differs(matrices[at][:, thin], usual) for at, thin, usual in self.columns], 0)


def _differs(values: Any, usual: Vector) -> Mask:
    return abs(values) @ np.ones(len(usual)) > 0 if is_sparse(values) else (values != usual).any(axis=1)
