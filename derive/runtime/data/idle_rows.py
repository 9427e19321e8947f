"""Rows that add nothing to a fit, and so may hold values that other rows may not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.runtime.arrays import Array, Vector
from derive.runtime.data.blocks import CENSORING
from derive.runtime.data.validation import as_numbers, as_offset
from derive.runtime.model import Model

FAR_PREDICTOR = 700.0  # stands for an infinite eta: its exponential is still a double
CERTAIN_LOSS = 1e-12  # what rounding leaves of a loss of 0


@np.errstate(all="ignore")
def certain_at_infinite_offset(model: Model, columns: Mapping[str, Any], offset: Any) -> Any:
    """Mark the rows that an infinite offset makes certain, as no exposure makes a count of 0."""
    values = as_numbers(offset, "offset").ravel()
    if not model.likelihood or model.target:
        return False
    if values.shape != columns["y"].shape or not np.isinf(values).any():
        return False
    parameters = [np.float64(p.value or 0.0) for p in model.parameters]
    others = [*parameters, *(columns[column.name] for column in model.data)]
    loss = model.exact(0, columns["y"], FAR_PREDICTOR * np.sign(values), *others)[0]
    if model.constant is not None:
        loss = loss + model.constant(columns["y"], *others)
    return np.isinf(values) & (np.abs(loss) < CERTAIN_LOSS) & (columns.get(CENSORING, 0) == 0)


def checked_offset(offset: Any, weight: Vector | None, count: int, outputs: int) -> Array:
    """Return the offset of so many outputs, which may be infinite in a row of weight 0."""
    values = as_numbers(offset, "offset")
    if weight is not None and values.shape in ((count,), (count, 1)):
        values = np.where(np.isinf(values.ravel()) & (weight == 0), 0.0, values.ravel())
    return as_offset(values, count, outputs)
