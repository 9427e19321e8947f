"""The fitted distribution under an estimated map of y, whose errors are taken about each row's median.

An error in the map moves eta and the scale by many times the noise, along a bent valley, and hardly moves y.
A straight step in them would leave that valley. So the steps are made as `fitting/response.py` makes them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.alerts import FitWarning, warn
from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.distribution.cured import CuredDistribution
from derive.runtime.distribution.law import RowLaw
from derive.runtime.distribution.variables import FittedRows
from derive.runtime.fitting.response import RESCALING_ADVICE, CentredResponse
from derive.runtime.numerics.linalg import EPSILON

_LEAST_VARIANCE = 30 * EPSILON  # relative to the terms that cancel in it; below this, it has no sure digit


class CentredRows(FittedRows):
    """A fit at some rows. `arguments` are the model's own, and the covariance is that about `centres`."""

    def __init__(self, rows: FittedRows, response: CentredResponse, centres: Vector) -> None:
        vars(self).update(vars(rows))
        self.own = rows
        self.response = response
        self.centres = centres
        names = [self.model.predicts.name, *(parameter.name for parameter in self.model.parameters)]
        scale = names.index(response.scale[0]) if response.scale else None
        self.scale = scale if scale in self.places else None  # its place among the arguments

    def _chart(self, arguments: Sequence[Values]) -> Matrix:
        """Return the shift and the log unit, with their slopes in the variables: (2, 1 + variables, rows)."""
        parameters = self.model.parameters
        estimated = [0, *(place for place, p in enumerate(parameters, 1) if p.value is None)]
        wanted = [0, *(1 + estimated.index(place) for place in self.places)]
        at = self.centres, float(self.scale is not None), *arguments[1 : 1 + len(parameters)]
        parts = (function(*at) for function in (self.response.shift, self.response.log_unit))
        return np.array([[part[k] + np.zeros(self.count) for k in wanted] for part in parts])

    @cached_property
    def _fitted_chart(self) -> tuple[Matrix, Any]:
        """The chart at the estimates, and the rows that have one: not those whose median is 0 or inf."""
        chart = self._chart(self.arguments)
        is_charted = np.isfinite(chart).all(axis=(0, 1))
        return np.where(is_charted, chart, 0.0), is_charted

    @cached_property
    @np.errstate(all="ignore")
    def covariance(self) -> Matrix:
        """The covariance of the centred variables in each row: (variables, variables, rows)."""
        own = self.own.covariance
        shift, log_unit = self._fitted_chart[0]
        jacobian = np.eye(len(self.places))[:, :, np.newaxis] + np.zeros(self.count)
        jacobian[0] -= shift[1:] + (self.arguments[0] - shift[0]) * log_unit[1:]
        jacobian[0] *= np.exp(-log_unit[0])
        if self.scale and self.response.scale:
            jacobian[self.places.index(self.scale)] -= self.response.scale[1] * log_unit[1:]
        centred: Matrix = np.einsum("jai,abi,kbi->jki", jacobian, own, jacobian)
        if np.any(centred[0, 0] < _LEAST_VARIANCE * own[0, 0] * jacobian[0, 0] ** 2):
            warn(FitWarning(f"rounding has spoilt the errors of these rows, since {RESCALING_ADVICE}"))
        return centred

    @np.errstate(all="ignore")
    def corrected(self, level: float) -> tuple[Matrix, Matrix]:
        """Return the shift and the covariance of the centred variables, for a normal interval."""
        shifts, covariance = super().corrected(level)
        shifts[0] *= np.exp(-self._fitted_chart[0][1, 0])
        return shifts, covariance

    def moved(self, steps: Iterable[tuple[int, Values]]) -> list[Values]:
        """Return the arguments after a step in each of some centred variables, given by their places."""
        before, is_charted = self._fitted_chart
        arguments = [(self.arguments[0] - before[0, 0]) * np.exp(-before[1, 0]), *self.arguments[1:]]
        for place, step in steps:
            arguments[place] = arguments[place] + step
        shift, log_unit = np.where(is_charted, self._chart(arguments)[:, 0], 0.0)
        arguments[0] = shift + np.exp(log_unit) * arguments[0]
        if self.scale and self.response.scale:
            arguments[self.scale] = arguments[self.scale] + self.response.scale[1] * (log_unit - before[1, 0])
        return arguments


class CentredDistribution(CuredDistribution):
    """The distribution of y in each row, for a model with a `CentredResponse`."""

    _rows: CentredRows

    def __init__(self, response: CentredResponse, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._rows = CentredRows(self._rows, response, self.ppf(0.5))

    def _moved(self, steps: Iterable[tuple[int, Values]]) -> RowLaw:
        return self.law.at(self._rows.moved(steps), self.law.count)
