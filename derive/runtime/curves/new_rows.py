"""A fitted curve at new rows."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet
from derive.runtime.model import Curve
from derive.runtime.results.rows import NewRows
from derive.runtime.stages.formula import CurveStage


class CurveAtRows:
    """The curve of a fit, or one class's copy, at m rows, with its derivatives in the fit's estimates."""

    def __init__(self, rows: NewRows, curve: Curve | None = None) -> None:
        curve = curve or rows.fitted_model.curve
        assert curve is not None
        held = {name: value for name, value in rows.fit.params.items() if name not in rows.fit.params_link}
        self.rows = rows
        self.stage = CurveStage.holding(curve, held, "real")

    def values(self) -> Vector:
        """Return the curve, (m,), and refuse a row where it has no value."""
        values = self._jet(0).value + np.zeros(self.rows.count)
        if np.isnan(values).any():
            raise ValueError(f"the fitted curve is undefined in row {np.isnan(values).argmax()}")
        return values

    def slopes(self, some: slice) -> tuple[slice, Matrix]:
        """Return the run of the fit's names that the curve has, and its derivatives in them, (some, run)."""
        parts = zip(self.stage.free, self._first, strict=True)
        columns = [self.rows.slopes(p.name, some)[1] * slope[some, np.newaxis] for p, slope in parts]
        gradient = np.hstack([np.empty((len(self.rows.eta[some]), 0)), *columns])
        return slice(0, gradient.shape[1]), gradient

    @np.errstate(all="ignore")
    def _jet(self, order: int) -> Jet:
        coefficients = list(map(self.rows.linked, self.stage.free))
        return self.stage.linked(order, Block((), self.rows.data), coefficients)

    @cached_property
    def _first(self) -> list[Vector]:
        return [np.broadcast_to(slope, self.rows.count) for slope in self._jet(1).first]
