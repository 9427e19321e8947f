"""A fit at given rows: the value of each variable of the loss, and their covariance by the delta method."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector, is_sparse
from derive.runtime.data.columns import data_columns
from derive.runtime.data.validation import check_row_order, check_rows
from derive.runtime.domains import warn_outside_domain
from derive.runtime.intervals import critical_value
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.model import Model, Parameter
from derive.runtime.result import PREDICTION_BLOCK, Fit, Predictor

_USER_LEVEL = 4  # from here, the line that called a module's `distribution`


def _on_link_scale(predictor: Predictor, X: Any, offset: Any = None) -> Vector:
    parts = {name: getattr(predictor, name) for name in ("coef", "intercept", "coef_se", "intercept_se")}
    linear = Predictor(
        **parts, link="identity", features=predictor.features, null_vector=predictor.null_vector
    )
    values = linear.predict(X, offset=offset)
    values[linear.rows_outside_span(linear._matrix(X))] = np.nan
    return values


def _within_domain(values: Vector, parameter: Parameter) -> Vector:
    """Return values on the link scale, with NaN where the parameter has left its domain."""
    natural, (low, high) = LINKS[parameter.link].inverse(values), DOMAIN_ENDS[parameter.domain]
    warn_outside_domain(natural, parameter.domain, stacklevel=_USER_LEVEL + 2)
    return np.where((natural < low) | (natural > high), np.nan, values)


class FittedRows:
    """The variables are eta and then each parameter that the model can estimate, on the link scale."""

    def __init__(
        self, model: Model, fit: Any, X: Any, offset: Any, regress: Mapping[str, Any], data: Mapping[str, Any]
    ) -> None:
        check_row_order({"X": X, "offset": offset, "regress": regress, "data": data})
        self.model, self.fit = model, fit
        for name in sorted(regress.keys() ^ fit.predictors.keys()):
            if name in regress:
                raise ValueError(f"regress names {name!r}, which this fit did not regress")
            raise ValueError(f"{name!r} was regressed, so its matrix is needed: regress={{{name!r}: Z}}")
        if model.curve is None:
            eta, self.design = self._linear(X, offset, regress, data)
        else:
            if offset is not None:
                raise ValueError("offset is not supported for a curve")
            eta, self.design = fit.linearize(X, regress=regress)
        self.count = len(eta)
        self.regress = {name: fit.predictors[name]._matrix(Z) for name, Z in regress.items()}
        self.arguments: list[Values] = [_within_domain(eta, model.predicts)]
        self.arguments += map(self._value, model.parameters)
        self.arguments += data_columns(model, data, self.count).values()

    def _linear(
        self, X: Any, offset: Any, regress: Mapping[str, Any], data: Mapping[str, Any]
    ) -> tuple[Vector, Any]:
        """Return eta and the features. Without X, there are as many rows as the other arguments have."""
        if self.fit.has_offset and offset is None:
            raise ValueError("this fit was made with an offset, so its distribution needs one too")
        if X is None:
            shapes = [np.shape(part) for part in (offset, *regress.values(), *data.values())]
            X = np.empty((max((shape[0] for shape in shapes if shape), default=1), 0))
        return _on_link_scale(self.fit, X, offset), self.fit._matrix(X)

    def _value(self, parameter: Parameter) -> Values:
        """Return a parameter as kernels take it."""
        name = parameter.name
        if name in self.fit.predictors:
            values = _on_link_scale(self.fit.predictors[name], self.regress[name])
            check_rows(values, f"regress[{name!r}]", self.count)
            return _within_domain(values, parameter)
        if name not in self.fit.params:
            raise ValueError(f"this fit has no value of {name}, so it gives no distribution")
        value = np.float64(self.fit.params[name])
        return LINKS[parameter.link].link(value) if parameter.value is None else value

    @cached_property
    def places(self) -> list[int]:
        """Where the variables that this fit estimated lie among `arguments`."""
        parameters = enumerate(self.model.parameters, 1)
        return [0, *(place for place, parameter in parameters if parameter.name in self.fit.params_link)]

    @cached_property
    def covariance(self) -> Matrix:
        """The covariance of those variables in each row: (variables, variables, rows)."""
        if self.fit.cov is None:
            raise ValueError(f"this fit has no standard errors: {self.fit.cov_note}")
        is_dropped = np.isnan(self.fit.cov.diagonal()) & (np.array([*self.fit.estimates.values()]) == 0)
        cov = np.where(is_dropped | is_dropped[:, np.newaxis], 0.0, self.fit.cov)
        result = np.empty((len(self.places), len(self.places), self.count))
        for rows, slopes in self._slopes_by_block():
            for j, k in zip(*np.triu_indices(len(slopes)), strict=True):
                (left_names, left), (right_names, right) = slopes[j], slopes[k]
                products = (left @ cov[left_names, right_names]) * right
                result[j, k, rows] = result[k, j, rows] = products.sum(axis=1)
        return result

    def corrected(self, level: float) -> tuple[Matrix, Matrix]:
        """Return the shift (variables, rows) and the covariance from which a normal interval is to be made.

        They carry over what `conf_int` allows for few rows. A variable is widened as its estimates are, in
        proportion to what each adds to its variance.
        """
        covariance, estimates, links = self.covariance, self.fit._estimates(), self.fit.params_link
        variances = np.nan_to_num([each.se**2 for each in estimates])
        widening = np.array([each.stretch * critical_value(level, each.df) for each in estimates])
        moves = np.array([each.shift for each in estimates])
        for at, each in enumerate(estimates):
            if each.parameter:  # slopes are in its natural scale
                link = LINKS[links[each.parameter]]
                moves[at] *= link.slope(link.link(each.value))
        shifts, factors = np.empty((2, len(self.places), self.count))
        for rows, slopes in self._slopes_by_block():
            for j, (names, slope) in enumerate(slopes):
                shares = slope**2 * variances[names]
                shifts[j, rows] = slope @ moves[names]
                factors[j, rows] = np.sqrt(shares @ widening[names] ** 2 / shares.sum(axis=1))
        factors = np.nan_to_num(factors / critical_value(level), nan=1.0)  # where there is no variance
        return shifts, covariance * factors * factors[:, np.newaxis]

    def _slopes_by_block(self) -> Iterator[tuple[slice, list[tuple[slice, Matrix]]]]:
        for start in range(0, self.count, PREDICTION_BLOCK):
            rows = slice(start, min(start + PREDICTION_BLOCK, self.count))
            yield rows, [self._slopes(place, rows) for place in self.places]

    def _slopes(self, place: int, rows: slice) -> tuple[slice, Matrix]:
        """Return the run of the fit's `names` on which a variable depends, and its derivatives in them."""
        fit, ones = self.fit, np.ones((rows.stop - rows.start, 1))
        if place == 0:
            start, slopes = 0, _dense(self.design[rows])
            slopes = np.c_[ones, slopes] if fit.fit_intercept else slopes
        else:
            parameter = self.model.parameters[place - 1]
            start = _first_name(fit, parameter.name)
            if parameter.name in self.regress:
                slopes = np.c_[ones, _dense(self.regress[parameter.name][rows])]
            else:  # its entry of the covariance is on the natural scale
                slopes = ones / LINKS[parameter.link].slope(self.arguments[place])
        return slice(start, start + slopes.shape[1]), slopes


def _dense(block: Any) -> Matrix:
    return np.asarray(block.toarray() if is_sparse(block) else block, dtype=float)


def _first_name(fit: Fit, parameter: str) -> int:
    """Return where the estimates of a parameter begin among the fit's `names`."""
    later = list(fit.params_link)[list(fit.params_link).index(parameter) :]
    return len(fit.names) - sum(1 + len(fit.predictors[n].coef) if n in fit.predictors else 1 for n in later)
