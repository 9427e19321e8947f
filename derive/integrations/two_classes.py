"""The numbers that stand for two labels under a model."""

from collections.abc import Mapping

import numpy as np

from derive.runtime.arrays import Values
from derive.runtime.model import Model
from derive.runtime.problem.pointwise import PointwiseLoss

# Scores at which a loss is tried: on both sides of 0, in any units, and between 0 and 1.
_SCORES = np.outer([-1, 1], [1e-6, 0.013, 0.37, 0.81, 1.9, 7.3, 61, 1e6]).ravel()


def class_codes(model: Model) -> tuple[float, float]:
    """Return the y of the negative class and of the positive one."""
    return (-1.0, 1.0) if model.support.signed else (0.0, 1.0)


def check_both_classes_count(
    model: Model, fixed: Mapping[str, float] | None, data: Mapping[str, Values] | None = None
) -> None:
    """Refuse a loss that is constant for one class: the fit would give every row to the other."""
    if model.likelihood:
        return
    loss = PointwiseLoss(model, fixed or {}, data)
    for code in class_codes(model):
        if not any(np.nan_to_num(loss.slope(code, score)).any() for score in _SCORES):
            remedy = '; if it is meant for -1 and 1, give it support = "signed"' if code == 0 else ""
            raise ValueError(
                f"the loss of {model.name} is constant where y = {code:g}, so that class has no say{remedy}"
            )
