"""Rows that add nothing to a fit, and so may hold values that other rows may not."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.validation import as_numbers, as_vector, check_support
from derive.runtime.model import Support


def checked_target_weights(y: Vector, support: Support, weight: Vector | None, sides: Any) -> Vector | None:
    """Check y, and return the weights with 0 where censoring says nothing, as "after time 0" does."""
    is_certain = None if sides is None else _is_certain(y, support, sides)
    if is_certain is None or not is_certain.any():
        check_support(y, support)
        return weight
    just_inside = np.nextafter(y, np.where(sides > 0, np.inf, -np.inf))
    check_support(y if support.closed else np.where(is_certain, just_inside, y), support)
    return np.where(is_certain, 0.0, 1.0 if weight is None else weight)


def _is_certain(y: Vector, support: Support, sides: Any) -> Any:
    """At a closed lower end there may be an atom, which a right-censored row rules out."""
    return ((sides > 0) & (y == support.low) & (not support.closed)) | ((sides < 0) & (y == support.high))


def checked_offset(offset: Any, weight: Vector | None, count: int) -> Vector:
    """Return the offset, which may be infinite in a row of weight 0, as the log of no exposure is."""
    values = as_numbers(offset, "offset")
    if weight is not None and values.shape in ((count,), (count, 1)):
        values = np.where(np.isinf(values.ravel()) & (weight == 0), 0.0, values.ravel())
    return as_vector(values, "offset", count)
