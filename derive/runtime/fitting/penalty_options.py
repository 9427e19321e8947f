"""The keywords of `fit` that hold a value for each coefficient, and the prior's penalty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from derive.runtime.arrays import Values
from derive.runtime.problem.penalties import Penalty, PriorPenalty
from derive.runtime.problem.row_loss import RowLoss


def by_column(values: Any, label: str, default: float, names: Sequence[str] | None, width: int) -> Values:
    """Return one number, or one for each column of X. A dict or a Series gives them by name."""
    is_series = hasattr(values, "iloc") and all(isinstance(name, str) for name in values.index)
    if isinstance(values, Mapping) or is_series:
        given, names = dict(values), names or [f"x{j}" for j in range(width)]
        if unknown := [name for name in given if name not in names]:
            raise ValueError(
                f"{label} names {unknown[0]!r}, which is none of the columns: {', '.join(names)}"
            )
        values = [given.get(name) for name in names]
    if isinstance(values, list | tuple):
        values = [default if value is None else value for value in values]
    try:
        numbers = np.asarray(default if values is None else values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{label} must be a number, or a number for each column of X") from None
    if numbers.shape not in ((), (width,)):
        raise ValueError(f"{label} has the shape {numbers.shape}, but X has {width} columns")
    if np.isnan(numbers).any():
        raise ValueError(f"{label} must not hold NaN")
    return numbers if numbers.ndim else float(numbers)


def checked_factor(given: Any, names: Sequence[str] | None, width: int) -> Values:
    """Return the multipliers of the penalty."""
    if given is None:
        return 1.0
    factor = by_column(given, "penalty_factor", 1.0, names, width)
    if not np.all((factor >= 0) & np.isfinite(factor)):
        raise ValueError("penalty_factor must be finite and not negative; to hold a coefficient, use bounds")
    return factor


def checked_bounds(given: Any, names: Sequence[str] | None, width: int) -> tuple[Values, Values]:
    """Return the lower and the upper limits."""
    if given is None:
        return -np.inf, np.inf
    if not isinstance(given, list | tuple | np.ndarray) or len(given) != 2:
        raise ValueError("bounds must be (low, high); each is None, a number, or a number for each column")
    low = by_column(given[0], "the lower end of bounds", -np.inf, names, width)
    high = by_column(given[1], "the upper end of bounds", np.inf, names, width)
    if np.any(is_empty := (low > high) | np.isposinf(low) | np.isneginf(high)):
        column = int(np.argmax(is_empty))
        where = f" of {names[column] if names else f'column {column}'}" if np.ndim(is_empty) else ""
        raise ValueError(f"bounds leave no value for the coefficient{where}: low must not be above high")
    return low, high


def prior_penalty(loss: RowLoss, size: float) -> PriorPenalty | None:
    """Return the model's prior at these settings, as a term of the mean loss of `size` rows."""
    if loss.model.prior is None:
        return None
    penalty = PriorPenalty(loss.model.prior, loss.parameters(), size)
    if not np.isfinite([*penalty.at_zero, penalty.rate]).all():
        raise ValueError("with these settings, the prior or a derivative of it is not finite at w = 0")
    if penalty.rate < 0 or penalty.ridge < 0:
        raise ValueError("with these settings, the prior grows away from w = 0, which is not supported")
    return penalty


def penalty_fields(penalty: Penalty, width: int) -> dict[str, Any]:
    """Return the fields of a Fit that record the factors and the bounds."""
    ones, has_factors = np.ones(width), np.count_nonzero(penalty.factor != 1)
    return {
        "penalty_factor": penalty.factor * ones if has_factors and width else None,
        "bounds": np.array([penalty.low * ones, penalty.high * ones])
        if penalty.has_bounds and width
        else None,
    }
