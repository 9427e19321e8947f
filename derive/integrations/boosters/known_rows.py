"""The data columns and the censoring of rows, which a booster does not pass to its objective.

It does pass the labels. So the objective keeps each set of rows, and knows it by the checksum of those.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.integrations.boosters.training_rows import checksum
from derive.runtime.arrays import Vector
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.blocks import Block
from derive.runtime.data.validation import as_numbers
from derive.runtime.model import Model


def labels_of(y: Any) -> Vector:
    """Return a finite number for each row: y itself, or an end of its interval."""
    values = np.asarray(as_numbers(y, "y"), dtype=float)
    ends = values.reshape(len(values), -1)
    return np.nan_to_num(np.where(np.isfinite(ends[:, 0]), ends[:, 0], ends[:, -1]), posinf=0.0)


class KnownRows:
    """Sets of rows, by their labels."""

    def __init__(self) -> None:
        self._blocks: dict[int, Block] = {}

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def add(self, model: Model, y: Any, data: Mapping[str, Any] | None, **ranges: Any) -> None:
        """Check some rows as a fit does, and keep them."""
        block = RowArguments(None, y, data=data or {}, **ranges).checked(model).whole
        earlier = self._blocks.setdefault(checksum(labels_of(y)), block).columns
        is_same = earlier.keys() == block.columns.keys() and all(
            np.array_equal(values, earlier[name], equal_nan=True) for name, values in block.columns.items()
        )
        if not is_same:
            raise ValueError("other rows have the same labels, and could not be told apart: reorder these")

    def find(self, labels: Any) -> Block:
        """Return the rows that have these labels."""
        if (block := self._blocks.get(checksum(labels))) is None:
            raise ValueError(
                "the objective does not know the data columns or the censoring of these rows: give them to "
                "objective.add_rows(y, ...), and give the booster the labels that it returns"
            )
        return block
