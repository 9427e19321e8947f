"""A fitted curve: a Fit whose coefficients are named parameters, and which evaluates the curve."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from derive.runtime.alerts import warn_unless_converged
from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.curves.columns import curve_columns
from derive.runtime.curves.terms import BoundCurve
from derive.runtime.data.validation import as_matrix, check_rows
from derive.runtime.domains import warn_outside_domain
from derive.runtime.links import LINKS
from derive.runtime.model import Curve, Model
from derive.runtime.result import Fit, Predictor, fit_from_json


@dataclass(frozen=True, eq=False, repr=False)
class CurveFit(Fit):
    """The coefficients are in `estimates` and `params`; `coef` is empty, and there is no intercept."""

    curve: Curve = field(kw_only=True)

    @staticmethod
    def of(fit: Fit, curve: Curve) -> CurveFit:
        """Return a fit's record together with the curve that it is of."""
        return CurveFit(**{each.name: getattr(fit, each.name) for each in fields(Fit)}, curve=curve)

    def predict(
        self, X: Any = None, *, offset: Any = None, regress: Mapping[str, Any] | None = None
    ) -> Vector:
        """Return the curve at each row. `regress` has the matrix of each coefficient that was regressed."""
        warn_unless_converged(self.converged, stacklevel=2)
        if offset is not None:
            raise ValueError("offset is not supported for a curve")
        values = self._evaluated(0, X, regress or {})[0]
        warn_outside_domain(values, self.domain, stacklevel=2)
        return values

    def linearize(self, X: Any, *, regress: Mapping[str, Any] | None = None) -> tuple[Vector, Matrix]:
        """Return the curve at each row, which is the family's eta, and its gradient (rows, names)."""
        regress = regress or {}
        eta, values, slopes = self._evaluated(1, X, regress)
        gradient, place = np.zeros((len(eta), len(self.names))), 0
        for name, slope in slopes.items():
            if name in self.predictors:
                link, Z = (
                    LINKS[self.params_link[name]],
                    _in_fitted_order(self.predictors[name], regress[name]),
                )
                slope = slope * link.slope(link.link(values[name]))
                columns = (np.c_[np.ones(len(eta)), Z].T * slope).T
            else:
                columns = np.reshape(slope, (-1, 1))
            gradient[:, place : place + columns.shape[1]] = columns
            place += columns.shape[1]
        return eta, gradient

    @np.errstate(all="ignore")
    def _evaluated(
        self, order: int, X: Any, regress: Mapping[str, Any]
    ) -> tuple[Vector, dict[str, Values], dict[str, Values]]:
        """Return the curve, each estimated coefficient, and with `order` 1 the slope in each."""
        columns = curve_columns(self.curve, X)
        held = {name: value for name, value in self.params.items() if name not in self.params_link}
        bound, values = BoundCurve.holding(self.curve, held, "real"), dict[str, Values]()
        for name in (parameter.name for parameter in bound.free):
            if name not in self.predictors:
                values[name] = np.float64(self.params[name])
                continue
            if name not in regress:
                raise ValueError(f"{name!r} was regressed, so its matrix is needed: regress={{{name!r}: Z}}")
            values[name] = self.predictors[name].predict(regress[name])
            check_rows(values[name], f"regress[{name!r}]", len(columns[0]))
        found = bound.natural(order, columns, list(values.values()))
        eta = found.value + np.zeros(len(columns[0]))
        if np.isnan(eta).any():
            raise ValueError(f"the fitted curve is undefined in row {np.isnan(eta).argmax()}")
        return eta, values, dict(zip(values, found.first, strict=False))

    def __repr__(self) -> str:
        estimates = ", ".join(f"{name}={value:.6g}" for name, value in self.estimates.items())
        return f"<Fit of {self.curve.formula}: {estimates}, converged={self.converged}>"


def _in_fitted_order(predictor: Predictor, Z: Any) -> Matrix:
    if predictor.features is not None and hasattr(Z, "columns"):
        names = [str(name) for name in Z.columns]
        Z = Z[[Z.columns[names.index(name)] for name in predictor.features]]
    return as_matrix(Z)


def curve_from_json(model: Model, text: str | bytes) -> CurveFit:
    """Read a saved fit of a curve, and refuse one of another model."""
    return with_its_curve(fit_from_json(model, text), model)


def with_its_curve(fit: Fit, model: Model) -> CurveFit:
    """Return a saved fit of a model together with that model's curve."""
    assert model.curve is not None
    for parameter in model.curve.coefficients:
        if parameter.name not in fit.params and parameter.name not in fit.predictors:
            raise ValueError(f"this fit has no value for the curve's coefficient {parameter.name!r}")
    return CurveFit.of(fit, model.curve)
