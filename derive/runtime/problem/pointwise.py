"""A model's whole loss as a function of y and eta, for what works outside a fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.columns import check_data_names
from derive.runtime.jets import Jet
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.stages.family import RowLoss


class PointwiseLoss:
    """The loss with the other parameters and the data held. Values broadcast, and are not checked."""

    def __init__(
        self, model: Model, params: Mapping[str, Values], data: Mapping[str, Values] | None = None
    ) -> None:
        if model.predicts.link not in LINKS:
            raise ValueError(f"{model.name} has a score for each class, which is not supported here")
        self.model = model
        self._loss = RowLoss.holding(model, params)
        self.data = dict(data or {})
        check_data_names(model, self.data)

    def value(self, y: Values, eta: Values) -> Vector:
        """Return the whole loss, with its constant."""
        return self._terms(0, y, eta).value

    def slope(self, y: Values, eta: Values) -> Any:
        """Return the derivative in eta."""
        return self._terms(1, y, eta).first[0]

    def slope_and_curvature(self, y: Values, eta: Values) -> tuple[Any, Any]:
        """Return the first and the second derivative in eta."""
        terms = self._terms(2, y, eta)
        return terms.first[0], terms.at(0, 0)

    @np.errstate(all="ignore")
    def _terms(self, order: int, y: Values, eta: Values) -> Jet:
        given = (np.asarray(values, dtype=float) for values in (y, eta, *self.data.values()))
        y, eta, *data = np.broadcast_arrays(*given)
        block = Block((), {"y": y, **dict(zip(self.data, data, strict=True))})
        terms = (self._loss.with_constant if order == 0 else self._loss)(order, block, [eta])
        return Jet.from_flat(np.broadcast_arrays(y, *terms.flattened())[1:], 1)
