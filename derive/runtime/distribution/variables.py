"""A fit at given rows: the value of each variable of the loss, and their covariance by the delta method."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.domains import warn_outside_domain
from derive.runtime.intervals import critical_value
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.model import Model, Parameter
from derive.runtime.results.blocks import PREDICTION_BLOCK
from derive.runtime.results.rows import NewRows


def _within_domain(values: Vector, parameter: Parameter) -> Vector:
    """Return values on the link scale, with NaN where the parameter has left its domain."""
    natural = LINKS[parameter.link].inverse(values)
    low, high = DOMAIN_ENDS[parameter.domain]
    warn_outside_domain(natural, parameter.domain)
    return np.where((natural < low) | (natural > high), np.nan, values)


class FittedRows:
    """The variables are eta and then each parameter that the model can estimate, on the link scale."""

    def __init__(
        self, model: Model, fit: Any, X: Any, offset: Any, regress: Mapping[str, Any], data: Mapping[str, Any]
    ) -> None:
        self.model = model
        self.fit = fit
        self.new = NewRows(fit, X, offset, regress, data)
        self.count, eta = self.new.count, self.new.eta
        self.arguments: list[Values] = [_within_domain(eta if eta.ndim == 1 else eta[:, 0], model.predicts)]
        for parameter in model.parameters:
            if parameter.name not in fit.blocks:
                raise ValueError(f"this fit has no value of {parameter.name}, so it gives no distribution")
            value = self.new.linked(parameter)
            self.arguments.append(_within_domain(value, parameter) if np.ndim(value) else value)
        self.arguments += self.new.family_data(model)

    @cached_property
    def other_places(self) -> list[int]:
        """Where the parameters that this fit estimated lie among `arguments`."""
        parameters = enumerate(self.model.parameters, 1)
        return [place for place, parameter in parameters if self.fit.blocks[parameter.name].size]

    @cached_property
    def places(self) -> list[int]:
        """Where all its variables lie among `arguments`."""
        return [0, *self.other_places] if self.model.parameters else [0]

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
        covariance = self.covariance
        estimates = self.fit.all_estimates()
        links = self.fit.params_link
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
            names = [self.model.parameters[place - 1].name if place else None for place in self.places]
            yield rows, [self.new.slopes(name, rows) for name in names]
