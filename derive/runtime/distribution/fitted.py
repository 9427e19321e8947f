"""What a module's `distribution` returns."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Values, Vector
from derive.runtime.data.validation import as_numbers
from derive.runtime.distribution.interpolation import across_rows
from derive.runtime.distribution.law import ClosedForms, RowLaw
from derive.runtime.distribution.moments import row_means, row_variances
from derive.runtime.distribution.quantiles import row_quantiles
from derive.runtime.distribution.variables import FittedRows
from derive.runtime.links import DOMAIN_ENDS
from derive.runtime.model import Model
from derive.runtime.problem.numeric_mass import RowKernels
from derive.runtime.result import Fit, check_fit_is_of

_STEP_IN_ERRORS = 3e-3  # of a central difference, in standard errors: its bias is then below 1e-5
_LARGEST_LINKED_STEP = 1e-3  # a link bends on a scale of 1, however large the error
_NO_SHARE = 1e-4  # of a standard error: a variable that adds less does not move the mean, but for noise


class FittedDistribution:
    """The distribution of y in each row, before any truncation.

    Each method returns one value for each row. An argument broadcasts against the rows, so one of shape
    (k, 1) gives a result of shape (k, rows).
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        model: Model,
        closed_forms: ClosedForms,
        fit: Fit,
        X: Any,
        offset: Any,
        regress: Mapping[str, Any] | None,
        data: Mapping[str, Any] | None,
    ) -> None:
        check_fit_is_of(model, fit)
        self._model, self._fit = model, fit
        self._rows = FittedRows(model, fit, X, offset, regress or {}, data or {})
        self.law = RowLaw(RowKernels(model, self._rows.arguments), closed_forms, self._rows.count)

    def __repr__(self) -> str:
        return f"<Distribution of {self._model.name} for {self.law.count} rows>"

    def mean(self) -> Vector:
        """Return the mean. Where it does not exist, it is NaN or infinite, with a warning."""
        return _warned(_by_row(row_means, self.law), "mean")

    def std(self) -> Vector:
        """Return the standard deviation, likewise."""
        return _warned(np.sqrt(_by_row(row_variances, self.law)), "standard deviation")

    def logpdf(self, y: Values) -> Vector:
        """Return the log of the density, or of the mass for counts."""
        return _by_row(RowLaw.log_density, self.law, _floats(y, "y"))

    @np.errstate(all="ignore")
    def pdf(self, y: Values) -> Vector:
        """Return the density, or the mass for counts."""
        return np.exp(self.logpdf(y))

    def cdf(self, y: Values) -> Vector:
        """Return P(Y <= y)."""
        return _by_row(lambda law, at: _tail(law, at, -1), self.law, _floats(y, "y"))

    def sf(self, y: Values) -> Vector:
        """Return P(Y > y), the survival function, which keeps its digits where it is small."""
        return _by_row(lambda law, at: _tail(law, at, 1), self.law, _floats(y, "y"))

    def ppf(self, q: Values) -> Vector:
        """Return the quantile: the least y for which P(Y <= y) reaches q."""
        return _by_row(row_quantiles, self.law, self._scores(q))

    def sample(self, seed: Any = None) -> Vector:
        """Return one draw for each row. The estimates are taken as the truth."""
        return _by_row(row_quantiles, self.law, np.random.default_rng(seed).standard_normal(self.law.count))

    def mean_se(self) -> Vector:
        """Return the standard error of the mean, by the delta method."""
        return _warned(self._standard_error(self._gradient(row_means)), "mean")

    def ppf_se(self, q: Values) -> Vector:
        """Return the standard error of a quantile, by the delta method."""
        if self._model.support.whole:
            raise ValueError("ppf_se is not supported for counts, whose quantiles move in steps")
        return self._standard_error(self._gradient(row_quantiles, self._scores(q)))

    def mean_interval(self, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return a confidence interval for the mean; on the link scale, if eta alone decides the mean."""
        reach, gradient = _critical_value(level, self._fit.df_resid), self._gradient(row_means)
        error = _warned(self._standard_error(gradient), "mean")
        return self._mean_ends(reach, gradient, error)

    @np.errstate(all="ignore")
    def _mean_ends(self, reach: float, gradient: Any, error: Vector) -> tuple[Vector, Vector]:
        errors = np.sqrt(np.einsum("jji->ji", self._rows.covariance))
        if np.any(np.abs(gradient[1:]) * errors[1:] > _NO_SHARE * error):
            mean = _by_row(row_means, self.law)
            ends = np.clip([mean - reach * error, mean + reach * error], *self.law.ends())
        else:
            ends = np.array([self._mean_at(side * reach * errors[0], gradient[0]) for side in (-1, 1)])
        return ends.min(axis=0), ends.max(axis=0)

    @np.errstate(all="ignore")
    def prediction_interval(self, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return an interval for a new y: exact for least squares, and otherwise between two quantiles."""
        reach = self._exact_reach(level) if self._is_least_squares() else _critical_value(level)
        low, high = (_by_row(row_quantiles, self.law, side * reach) for side in (-1, 1))
        return low, high

    def _is_least_squares(self) -> bool:
        """Whether the rows were exact and of one spread, and the fit has errors to widen the interval by."""
        fit, model = self._fit, self._model
        has_one_spread = not any(parameter.name in fit.predictors for parameter in model.parameters)
        was_solved_so = fit.solver == "least squares" or fit.df_resid is not None
        return (
            bool(model.structure.least_squares) and has_one_spread and was_solved_so and fit.cov is not None
        )

    def _exact_reach(self, level: float) -> Vector:
        """Return the score at which the interval ends, once eta and the variance are seen to be estimates."""
        fit, law = self._fit, self.law
        variables = len(law.kernels.variable_places)
        precision = law.kernels.exact(2, _by_row(row_quantiles, law, 0.0))[1 + variables]  # the curvature
        eta_variance = self._rows.covariance[0, 0] * precision
        if len(self._rows.places) == 1:  # the spread was known
            return _critical_value(level) * np.sqrt(1 + eta_variance)
        estimated = sum(error > 0 for error in fit.standard_errors.values())  # less any collinear columns
        df = fit.n_obs - (estimated - len(self._rows.places[1:]))
        return _critical_value(level, fit.df_resid or df) * np.sqrt(fit.n_obs / df + eta_variance)

    def _scores(self, q: Values) -> Values:
        q = _floats(q, "q")
        if np.any(outside := (q < 0) | (q > 1)):
            raise ValueError(f"q must be a probability between 0 and 1, not {q[outside].flat[0]:g}")
        if self._model.support.whole:  # near 1, the rounding of q could otherwise cost a whole count
            q = np.where((q > 0.5) & (q < 1), np.nextafter(q, 0), q)
        return special.ndtri(q)

    def _moved(self, place: int, step: Values) -> RowLaw:
        arguments = list(self._rows.arguments)
        arguments[place] = arguments[place] + step
        return self.law.at(arguments, self.law.count)

    def _mean_at(self, step: Vector, slope: Vector) -> Vector:
        """Return the mean once eta has moved; an end of the support, if the parameter left its domain."""
        moved = self._moved(0, step)
        natural, (low, high) = moved.kernels.centres(moved.count), DOMAIN_ENDS[self._model.predicts.domain]
        end = np.where(step * slope < 0, *moved.ends())
        return np.where((natural < low) | (natural > high), end, _by_row(row_means, moved))

    @np.errstate(all="ignore")
    def _gradient(self, function: Callable[..., Vector], *given: Values) -> Any:
        """Return a function's derivative in each estimated variable: (variables, ..., rows)."""
        slopes, parameters = [], (self._model.predicts, *self._model.parameters)
        for j, place in enumerate(self._rows.places):
            value, step = self._rows.arguments[place], _STEP_IN_ERRORS * np.sqrt(self._rows.covariance[j, j])
            if parameters[place].link != "identity":  # one step for all rows, so that they still interpolate
                step = np.fmin(step.max(initial=0.0), _LARGEST_LINKED_STEP)
            step = (
                value + (step if np.ndim(value) else np.max(step, initial=0.0))
            ) - value  # as it is rounded
            ahead, behind = (_by_row(function, self._moved(place, side * step), *given) for side in (1, -1))
            slopes.append(np.where(step == 0, 0 * ahead, (ahead - behind) / (2 * step)))
        return np.array(slopes)

    @np.errstate(all="ignore")
    def _standard_error(self, gradient: Any) -> Vector:
        return np.sqrt(np.einsum("j...i,jki,k...i->...i", gradient, self._rows.covariance, gradient).clip(0))


@np.errstate(all="ignore")
def _by_row(function: Callable[..., Vector], law: RowLaw, *given: Values) -> Vector:
    """Broadcast the arguments against the rows, and apply a function wherever the model holds."""
    try:
        rows, *arrays = np.broadcast_arrays(np.arange(law.count), *given)
    except ValueError:
        raise ValueError(
            f"an argument of shape {np.shape(given[0])} does not go with {law.count} rows; for several "
            "values in every row, pass them as a column, of shape (k, 1)"
        ) from None
    is_defined = ~np.isnan(sum(map(np.sign, law.kernels.arguments), np.zeros(law.count)))[rows]
    result = np.full(rows.shape, np.nan)
    if is_defined.any():
        result[is_defined] = function(law.take(rows[is_defined]), *(a[is_defined] for a in arrays))
    return result


def _floats(values: Values, name: str) -> Values:
    return np.asarray(as_numbers(values, name), dtype=float)


def _tail(law: RowLaw, y: Vector, side: int) -> Vector:
    """Return a tail's probability. Where it takes a quadrature, many rows at one y can share a few."""
    if law.kernels.model.left is None and np.all(y == y[0]) and np.isfinite(y[0]):
        return np.exp(across_rows(lambda own, at: own.log_tail(at, side), law, [y]))
    return np.exp(law.log_tail(y, side))


def _critical_value(level: float, df: float | None = None) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must be strictly between 0 and 1, not {level}")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if df is None else special.stdtrit(df, tail))


def _warned(values: Vector, moment: str) -> Vector:
    if missing := np.count_nonzero(~np.isfinite(values)):
        warnings.warn(
            f"the {moment} does not exist in {missing} of {len(values)} rows, as happens when a tail is too "
            "heavy; quantiles always do",
            FitWarning,
            stacklevel=3,
        )
    return values
