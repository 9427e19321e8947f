"""A fit at new rows: the value of each predictor there, and its derivatives in the fit's estimates."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from derive.runtime.arrays import Array, Matrix, Values, Vector, is_sparse
from derive.runtime.data.columns import data_columns
from derive.runtime.data.validation import as_offset, check_row_order, check_rows
from derive.runtime.domains import warn_outside_domain
from derive.runtime.known_models import model_of
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Parameter
from derive.runtime.results.blocks import Predictor

if TYPE_CHECKING:
    from derive.runtime.result import Fit


class NewRows:
    """The arguments of `predict` or `distribution`, with m rows. Each is read only when it is needed."""

    def __init__(
        self,
        fit: Fit,
        X: Any = None,
        offset: Any = None,
        regress: Mapping[str, Any] | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        check_row_order({"X": X, "offset": offset, "regress": regress, "data": data})
        if fit.has_offset and offset is None:
            raise ValueError("this fit was made with an offset, so a prediction needs one too")
        self.fit = fit
        self.offset = offset
        self.regress = regress or {}
        self.data = data or {}
        for name in sorted(self.regress.keys() - fit.predictors.keys()):
            raise ValueError(f"regress names {name!r}, which this fit did not regress")
        if fit.has_curve:
            assert self.fitted_model.curve is not None
            X, self.data = self.fitted_model.curve.read(self.fitted_model, X, self.data)
        elif X is None:  # there are as many rows as the other arguments have
            shapes = [np.shape(part) for part in (offset, *self.regress.values(), *self.data.values())]
            X = np.empty((max((shape[0] for shape in shapes if shape), default=1), 0))
        self._matrices = {name: fit.on_x[0].matrix(X) for name in fit.outputs[:1]}
        self.count = (X if fit.has_curve else self._matrices[fit.outputs[0]]).shape[0]

    @property
    def fitted_model(self) -> Model:
        """The model's code, which only a curve and ordered classes need in order to predict."""
        return model_of(self.fit.spec)

    @cached_property
    def eta(self) -> Array:
        """The outputs on their link scales, with the offset: (m,), or (m, K). For a curve, its value."""
        fit = self.fit
        if fit.has_curve:
            eta = self._curve.values()
        else:
            eta = fit.on_x[0].linear(self._matrix(fit.outputs[0]), fit.coef, fit.intercept)
        return eta if self.offset is None else eta + as_offset(self.offset, self.count, *eta.shape[1:])

    def natural(self) -> Array:
        """Return the outputs on their natural scales."""
        if self.fit.has_curve:
            warn_outside_domain(self.eta, self.fitted_model.predicts.domain)
            return self.eta
        if self.eta.ndim == 1:
            return self.fit.on_x[0].natural(self.eta)
        outputs = zip(self.fit.on_x, self.eta.T, strict=True)
        return np.column_stack([block.natural(eta) for block, eta in outputs])

    def linked(self, parameter: Parameter) -> Values:
        """Return a parameter as kernels take it, on its link scale unless it is a setting: () or (m,)."""
        name = parameter.name
        block = self.fit.blocks.get(parameter.name)
        if block is None:
            raise ValueError(f"this fit has no value of {name}")
        if name in self.fit.outputs:
            return self.eta[:, self.fit.outputs.index(name)]
        if isinstance(block, Predictor):
            return block.linear(self._matrix(name), block.coef, block.intercept)
        return LINKS[parameter.link if parameter.value is None else "identity"].link(np.float64(block.value))

    def log_probabilities(self) -> Matrix:
        """Return the logarithm of each ordered class's probability, (m, K)."""
        target: Any = self.fitted_model.target
        return target.log_probabilities(self)

    def family_data(self, model: Model) -> list[Vector]:
        """Return the data columns of the model's loss, checked."""
        columns = data_columns(model, self.data, self.count)
        return [columns[column.name] for column in model.data]

    @np.errstate(all="ignore")
    def slopes(self, name: str | None, rows: slice) -> tuple[slice, Matrix]:
        """Return a run of the fit's names, and a predictor's derivatives in them for some rows, (rows, run).

        The predictor is that of a block, on its link scale, or with None the first output or the curve.
        """
        fit = self.fit
        if name is None and fit.has_curve:
            return self._curve.slopes(rows)
        name = name or fit.outputs[0]
        block = fit.blocks[name]
        ones = np.ones((len(range(self.count)[rows]), 1))
        if isinstance(block, Predictor):
            matrix = self._matrix(name)[rows]
            matrix = np.asarray(matrix.toarray() if is_sparse(matrix) else matrix, dtype=float)
            return fit.spans[name], np.c_[ones, matrix] if block.has_intercept else matrix
        link = LINKS[block.link or "identity"]  # its estimate is on the natural scale
        return fit.spans[name], ones / link.slope(link.link(block.value))

    def _matrix(self, name: str) -> Any:
        if name in self.fit.outputs or not self.fit.predictors:
            return self._matrices[self.fit.outputs[0]]
        if name not in self._matrices:
            if name not in self.regress:
                raise ValueError(f"{name!r} was regressed, so its matrix is needed: regress={{{name!r}: Z}}")
            self._matrices[name] = self.fit.predictors[name].matrix(self.regress[name])
            check_rows(self._matrices[name], f"regress[{name!r}]", self.count)
        return self._matrices[name]

    @cached_property
    def _curve(self) -> Any:
        assert self.fitted_model.curve is not None
        return self.fitted_model.curve.at_rows(self)
