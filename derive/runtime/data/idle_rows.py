"""Rows that add nothing to a fit, and so may hold values that other rows may not."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.validation import as_numbers, as_vector


def checked_offset(offset: Any, weight: Vector | None, count: int) -> Vector:
    """Return the offset, which may be infinite in a row of weight 0, as the log of no exposure is."""
    values = as_numbers(offset, "offset")
    if weight is not None and values.shape in ((count,), (count, 1)):
        values = np.where(np.isinf(values.ravel()) & (weight == 0), 0.0, values.ravel())
    return as_vector(values, "offset", count)
