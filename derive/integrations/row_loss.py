"""A model's loss row by row, with its other parameters held at given values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.runtime.arrays import Values
from derive.runtime.links import LINKS
from derive.runtime.model import Model


class RowLoss:
    """The whole loss and its derivatives in eta. Arguments broadcast, and nothing checks or warns."""

    def __init__(self, model: Model, params: Mapping[str, Values]) -> None:
        self.model = model
        self._estimated = sum(parameter.value is None for parameter in model.parameters)
        self._others = [
            LINKS[p.link if p.value is None else "identity"].link(np.asarray(params[p.name], dtype=float))
            for p in model.parameters
        ]

    def value(self, y: Values, eta: Values) -> Any:
        with np.errstate(all="ignore"):
            constant = self.model.constant(y, *self._others) if self.model.constant else 0.0
            return self._terms(0, y, eta)[0] + constant

    def slope(self, y: Values, eta: Values) -> Any:
        return self._terms(1, y, eta)[1]

    def slope_and_curvature(self, y: Values, eta: Values) -> tuple[Any, Any]:
        terms = self._terms(2, y, eta)
        return terms[1], terms[2 + self._estimated]

    def _terms(self, order: int, y: Values, eta: Values) -> tuple[Any, ...]:
        y, eta = np.broadcast_arrays(np.asarray(y, dtype=float), np.asarray(eta, dtype=float))
        with np.errstate(all="ignore"):
            return np.broadcast_arrays(y, *self.model.exact(order, y, eta, *self._others))[1:]
