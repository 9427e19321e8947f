"""What a module's `distribution` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from derive.runtime.alerts import FitWarning, warn, warn_unless_converged
from derive.runtime.arrays import Array, Matrix, Values, Vector
from derive.runtime.data.validation import as_numbers
from derive.runtime.distribution.law import ClosedForms, RowLaw, log_score_slope, score_of_tails
from derive.runtime.distribution.variables import FittedRows
from derive.runtime.intervals import critical_value
from derive.runtime.links import DOMAIN_ENDS
from derive.runtime.model import Model
from derive.runtime.result import Fit, check_fit_is_of
from derive.runtime.stages.numeric_mass import RowKernels

_STEP_IN_ERRORS = 3e-3  # of a central difference, in standard errors: its bias is then below 1e-5
_LARGEST_LINKED_STEP = 1e-3  # a link bends on a scale of 1, however large the error
# A shape that is hardly determined lies near a limit of the law, where its vast error means nothing.
_FARTHEST_LINKED_MOVE = 2.0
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
        kind: type[RowLaw],
        closed_forms: ClosedForms,
        fit: Fit,
        X: Any,
        offset: Any,
        regress: Mapping[str, Any] | None,
        data: Mapping[str, Any] | None,
    ) -> None:
        check_fit_is_of(model, fit)
        warn_unless_converged(fit.converged)
        self._model = model
        self._fit = fit
        self._kind = kind
        self._rows = FittedRows(model, fit, X, offset, regress or {}, data or {})
        self.law = kind(RowKernels(model, self._rows.arguments), closed_forms, self._rows.count)

    def __repr__(self) -> str:
        return f"<Distribution of {self._model.name} for {self.law.count} rows>"

    def mean(self) -> Vector:
        """Return the mean. Where it does not exist, it is NaN or infinite, with a warning."""
        return _warned(_by_row(self._kind.means, self.law), self.law, "mean")

    def std(self) -> Vector:
        """Return the standard deviation, likewise."""
        return _warned(np.sqrt(_by_row(self._kind.variances, self.law)), self.law, "standard deviation")

    def logpdf(self, y: Values) -> Vector:
        """Return the log of the density, or of the mass for counts."""
        return _by_row(RowLaw.log_density, self.law, _floats(y, "y"))

    @np.errstate(all="ignore")
    def pdf(self, y: Values) -> Vector:
        """Return the density, or the mass for counts."""
        return np.exp(self.logpdf(y))

    def cdf(self, y: Values) -> Vector:
        """Return P(Y <= y)."""
        return _by_row(lambda law, at: law.tail(at, -1), self.law, _floats(y, "y"))

    def sf(self, y: Values) -> Vector:
        """Return P(Y > y), the survival function, which keeps its digits where it is small."""
        return _by_row(lambda law, at: law.tail(at, 1), self.law, _floats(y, "y"))

    def ppf(self, q: Values) -> Vector:
        """Return the quantile: the least y for which P(Y <= y) reaches q."""
        return _by_row(self._kind.quantiles, self.law, self._scores(q))

    def sample(self, seed: Any = None) -> Vector:
        """Return one draw for each row. The estimates are taken as the truth."""
        scores = np.random.default_rng(seed).standard_normal(self.law.count)
        return _by_row(self._kind.quantiles, self.law, scores)

    def mean_se(self) -> Vector:
        """Return the standard error of the mean, by the delta method."""
        error = _standard_error(self._gradient(self._kind.means), self._rows.covariance)
        return _warned(error, self.law, "mean")

    def ppf_se(self, q: Values) -> Vector:
        """Return the standard error of a quantile, by the delta method."""
        if self._model.support.whole:
            raise ValueError("ppf_se is not supported for counts, whose quantiles move in steps")
        return _standard_error(self._gradient(self._kind.quantiles, self._scores(q)), self._rows.covariance)

    def mean_interval(self, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return a confidence interval for the mean.

        It is symmetric in eta if that alone decides the mean, and else in the link of the support.
        """
        reach = critical_value(level)
        gradient = self._gradient(self._kind.means)
        with np.errstate(all="ignore"):
            shifts, covariance = self._rows.corrected(level)
            error = _standard_error(gradient, covariance)
            errors = np.sqrt(np.einsum("jji->ji", covariance))
            if self._model.parameters and np.any(np.abs(gradient[1:]) * errors[1:] > _NO_SHARE * error):
                steps = (gradient * shifts).sum(axis=0) + reach * np.array([-error, error])
                ends = _step_within(_by_row(self._kind.means, self.law), steps, *self._known_ends())
            else:
                step = reach * np.copysign(errors[0], gradient[0])
                moves = {side: [shifts[0] + side * step] for side in (-1, 1)}
                ends = np.array([self._end(self._kind.means, side, move) for side, move in moves.items()])
        low, high = np.where(np.isnan(_warned(error, self.law, "mean")), np.nan, np.sort(ends, axis=0))
        return low, high

    @np.errstate(all="ignore")
    def sf_interval(self, y: Values, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return a confidence interval for P(Y > y), which is symmetric in its normal score."""
        high, low = special.ndtr(-self._score_interval(_floats(y, "y"), level))
        return low, high

    @np.errstate(all="ignore")
    def ppf_interval(self, q: Values, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return a confidence interval for a quantile, which is symmetric in the link of the support.

        A quantile that is infinite or sits on an atom, as a count does, has no slope. Its interval holds the
        y whose own `sf_interval` holds 1 - q.
        """
        score = self._scores(q)
        y = self.ppf(q)
        steps = self._steps(level, self._kind.quantiles, score)
        ends = _step_within(y, steps, *self._known_ends())
        if np.any(has_no_slope := ~(steps[0] < steps[1]) | self._model.support.whole):
            inverted = _by_row(self._kind.quantiles, self.law, score - self._score_steps(y, level)[::-1])
            ends = np.where(has_no_slope, inverted, ends)
        return ends[0], ends[1]

    def _steps(self, level: float, function: Callable[..., Vector], given: Values) -> Matrix:
        """Return the steps from a function's value to the ends of its normal interval: (2, ..., rows)."""
        reach = critical_value(level)
        gradient = self._gradient(function, given)
        shifts, covariance = self._rows.corrected(level)
        error = _standard_error(gradient, covariance)
        return np.einsum("j...i,ji->...i", gradient, shifts) + reach * np.array([-error, error])

    def _score_steps(self, y: Values, level: float) -> Matrix:
        """Return those steps for the normal score of y, which is certain where it is infinite."""
        return np.where(np.isinf(_by_row(_score, self.law, y)), 0.0, self._steps(level, _score, y))

    def _score_interval(self, y: Values, level: float) -> Matrix:
        return _by_row(_score, self.law, y) + self._score_steps(y, level)

    def prediction_interval(self, level: float = 0.95) -> tuple[Vector, Vector]:
        """Return an interval for a new y, which allows for the error of the estimates."""
        reach: Values = critical_value(level)
        if self._fit.cov is None:
            text = "the interval is too narrow, as it leaves out the error of the estimates"
            warn(FitWarning(f"{text}. Standard errors: {self._fit.cov_note}"))
        with np.errstate(all="ignore"):
            if self._model.structure.least_squares and self._was_least_squares():
                reach = self._exact_reach(level)
            elif self._fit.cov is not None:
                corrected = self._rows.corrected(level)
                return self._predictive_end(-reach, *corrected), self._predictive_end(reach, *corrected)
            low, high = (_by_row(self._kind.quantiles, self.law, score) for score in (-reach, reach))
            return low, high

    def _predictive_end(self, score: Values, shifts: Matrix, covariance: Matrix) -> Vector:
        """Return the quantile at a normal score, of a y whose law's variables are themselves normal.

        A new y is a function of its own score and of the errors of the variables, which are independent.
        The end is its value at the point, `score` standard deviations away, towards which it changes fastest
        (the first-order reliability method).
        """
        side = int(np.sign(score))
        y = _by_row(self._kind.quantiles, self.law, score)
        if self._model.support.whole:  # quantiles move in steps, but the mass beyond one does not
            slopes = -self._gradient(_score, y - (side < 0))
        else:
            by_score = np.exp(-log_score_slope(self.logpdf(y), score))
            slopes = self._gradient(self._kind.quantiles, score) / by_score
        slopes = np.where(np.isfinite(slopes), slopes, 0.0)  # at an end of the support
        own_score = score / np.hypot(1, _standard_error(slopes, covariance))
        steps = shifts + own_score * np.einsum("jki,ki->ji", covariance, slopes)
        for j, place in enumerate(self._rows.other_places, 1):
            if self._model.parameters[place - 1].link != "identity":
                steps[j] = steps[j].clip(-_FARTHEST_LINKED_MOVE, _FARTHEST_LINKED_MOVE)
        return np.where(np.isnan(y), np.nan, self._end(self._kind.quantiles, side, steps, own_score))

    def _known_ends(self) -> tuple[Values, Values]:
        """Return the ends of each row's support, less any that move with the estimates."""
        model = self._model
        is_moving = any(edge.moves_with for edge in model.edges)
        return (model.support.low, model.support.high) if is_moving else self.law.ends()

    def _was_least_squares(self) -> bool:
        """Whether the rows were exact and of one spread, and the fit has errors to widen the interval by."""
        fit, model = self._fit, self._model
        has_one_spread = all(parameter.name in fit.params for parameter in model.parameters)
        was_solved_so = fit.solver == "least squares" or fit.df_resid is not None
        return has_one_spread and was_solved_so and fit.cov is not None

    def _exact_reach(self, level: float) -> Vector:
        """Return the score at which the interval ends, once eta and the variance are seen to be estimates."""
        fit, law = self._fit, self.law
        variables = len(law.kernels.variable_places)
        medians = _by_row(self._kind.quantiles, law, 0.0)
        precision = law.kernels.exact(2, medians)[1 + variables]  # the curvature
        eta_variance = self._rows.covariance[0, 0] * precision
        if len(self._rows.places) == 1 and not fit.params_note:  # the spread was known
            return critical_value(level) * np.sqrt(1 + eta_variance)
        estimated = sum(error > 0 for error in fit.standard_errors.values())  # less any collinear columns
        df = fit.n_obs - (estimated - len(self._rows.places[1:]))
        if fit.cov_type == "classical" and fit.df_resid:  # more are left under a prior
            df = fit.df_resid
        return critical_value(level, fit.df_resid or df) * np.sqrt(fit.n_obs / df + eta_variance)

    def _scores(self, q: Values) -> Values:
        q = _floats(q, "q")
        if np.any(outside := (q < 0) | (q > 1)):
            raise ValueError(f"q must be a probability between 0 and 1, not {q[outside].flat[0]:g}")
        if self._model.support.whole:  # near 1, the rounding of q could otherwise cost a whole count
            q = np.where((q > 0.5) & (q < 1), np.nextafter(q, 0), q)
        return special.ndtri(q)

    def _moved(self, steps: Iterable[tuple[int, Values]]) -> RowLaw:
        """Return the law after a step in each of some arguments, which are given by their places."""
        arguments = list(self._rows.arguments)
        for place, step in steps:
            arguments[place] = arguments[place] + step
        return self.law.at(arguments, self.law.count)

    def _end(
        self, function: Callable[..., Vector], side: int, steps: Iterable[Vector], *given: Values
    ) -> Vector:
        """Return an interval's lower (-1) or upper (1) end: a function of the law after the variables' steps.

        Where they leave the model, as by taking a parameter out of its domain, it is that end of the support.
        """
        moved = self._moved(zip(self._rows.places, steps, strict=False))
        natural = moved.kernels.centres(moved.count)
        low, high = DOMAIN_ENDS[self._model.predicts.domain]
        eta, *others = moved.kernels.arguments
        eta = np.where((natural < low) | (natural > high), np.nan, eta)
        values = _by_row(function, moved.at([eta, *others], moved.count), *given)
        return np.where(np.isnan(values) & ~np.isnan(natural), self.law.ends()[side > 0], values)

    @np.errstate(all="ignore")
    def _gradient(self, function: Callable[..., Vector], *given: Values) -> Array:
        """Return a function's derivative in each estimated variable: (variables, ..., rows)."""
        slopes = []
        parameters = (self._model.predicts, *self._model.parameters)
        for j, place in enumerate(self._rows.places):
            value = self._rows.arguments[place]
            step = _STEP_IN_ERRORS * np.sqrt(self._rows.covariance[j, j])
            if parameters[place].link != "identity":  # one step for all rows, so that they still interpolate
                step = np.fmin(step.max(initial=0.0), _LARGEST_LINKED_STEP)
            step = step if np.ndim(value) else np.max(step, initial=0.0)
            step = (value + step) - value  # as it is rounded
            ahead = _by_row(function, self._moved([(place, step)]), *given)
            behind = _by_row(function, self._moved([(place, -step)]), *given)
            slopes.append(np.where(step == 0, 0 * ahead, (ahead - behind) / (2 * step)))
        return np.array(slopes)


@np.errstate(all="ignore")
def _standard_error(gradient: Matrix, covariance: Matrix) -> Vector:
    """Apply the delta method to the shapes (variables, ..., rows) and (variables, variables, rows)."""
    return np.sqrt(np.einsum("j...i,jki,k...i->...i", gradient, covariance, gradient).clip(0))


def _score(law: RowLaw, y: Vector) -> Vector:
    """Return the normal score of y in each row."""
    return score_of_tails(*law.log_tails(y))


def _step_within(start: Vector, step: Matrix, low: Values, high: Values) -> Matrix:
    """Take a step on the scale of a range's link: the logit between two finite ends, or the log from one."""
    below = start - low
    above = high - start
    linked = np.where(step == 0, 0.0, step * (1 / below + 1 / above))
    return np.select(
        [np.isfinite(below + above), np.isfinite(below), np.isfinite(above)],
        [
            low + (high - low) * special.expit(np.log(below / above) + linked),
            low + below * np.exp(linked),
            high - above * np.exp(-linked),
        ],
        start + step,
    )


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
    is_defined = _is_defined(law)[rows]
    result = np.full(rows.shape, np.nan)
    if is_defined.any():
        result[is_defined] = function(law.take(rows[is_defined]), *(a[is_defined] for a in arrays))
    return result


def _is_defined(law: RowLaw) -> NDArray[np.bool_]:
    """Tell for each row whether the fit gives it a distribution. The others were warned of at the outset."""
    return ~np.isnan(sum(map(np.sign, law.kernels.arguments), np.zeros(law.count)))


def _floats(values: Values, name: str) -> Values:
    return np.asarray(as_numbers(values, name), dtype=float)


def _warned(values: Vector, law: RowLaw, moment: str) -> Vector:
    if missing := np.count_nonzero(~np.isfinite(values) & _is_defined(law)):
        where = f"in {missing} of {len(values)} rows"
        warn(FitWarning(f"the {moment} does not exist {where}, {law.why_no_moment()}"))
    return values
