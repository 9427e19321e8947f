"""The textbook functions of ordered classes, with their arguments checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.validation import as_matrix, as_vector, check_row_order, check_support
from derive.runtime.model import Model, Support
from derive.runtime.numerics.designs import Indicator
from derive.runtime.stages.family import RowLoss, as_kernels_take
from derive.runtime.stages.interval import IntervalStage
from derive.runtime.targets.ordered import CLASS_ENDS, class_log_probabilities
from derive.runtime.textbook import checked_keywords, linear_predictor


def _others(model: Model, values: Sequence[Any]) -> list[Values]:
    """Return the noise's parameters and data columns, checked, as kernels take them."""
    return as_kernels_take(model, list(checked_keywords(model, values).values()))


def _rising_cuts(cuts: Any) -> Vector:
    values = as_vector(np.atleast_1d(cuts), "cuts")
    if not len(values) or not (np.diff(values) > 0).all():
        raise ValueError(f"cuts must be one or more increasing numbers, not {values.tolist()}")
    return values


def ordered_probabilities(model: Model, X: Any, W: Any, cuts: Any, *values: Any) -> Matrix:
    """Return the probability of each class, for each row."""
    eta = linear_predictor(X, W, 0.0).ravel()
    others = _others(model, values)
    with np.errstate(all="ignore"):
        return np.exp(class_log_probabilities(model, eta, others, _rising_cuts(cuts)))


@np.errstate(all="ignore")
def ordered_cost(
    model: Model, X: Any, y: Any, W: Any, cuts: Any, *values: Any
) -> tuple[float, Vector, Vector]:
    """Return the mean loss, and its gradients in W and in the cuts."""
    check_row_order({"X": X, "y": y})
    eta = linear_predictor(X, W, 0.0).ravel()
    cuts = _rising_cuts(cuts)
    y = as_vector(y, "y", len(eta))
    check_support(y, Support(0, len(cuts), closed=True, whole=True))
    below, above = (
        Indicator(codes, len(cuts))
        for codes in (y.astype(int) - 1, np.where(y < len(cuts), y, -1).astype(int))
    )
    others = _others(model, values)
    count = len(model.parameters)
    columns = {"y": y, CLASS_ENDS[0]: below.codes, CLASS_ENDS[1]: above.codes}
    columns |= {column.name: value for column, value in zip(model.data, others[count:], strict=True)}
    stage = IntervalStage(RowLoss(model, tuple(others[:count])), CLASS_ENDS)
    loss, (slope, by_low, by_high), _ = stage(1, Block((), columns), [eta, below @ cuts, above @ cuts])
    by_W = (as_matrix(X).T @ slope / len(y)).reshape(np.shape(W))
    return float(loss.mean()), by_W, (by_low @ below + by_high @ above) / len(y)
