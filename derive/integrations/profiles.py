"""Profile-likelihood intervals: the values of an estimate that a likelihood-ratio test does not reject."""

import tomllib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import optimize

from derive.integrations.modules import SpecLike, model_module
from derive.runtime.alerts import FitWarning
from derive.runtime.covariance.expansion import Expansion
from derive.runtime.covariance.small_samples import residual_df
from derive.runtime.curves.fit import PreparedCurve, prepare_curve, split_curve_options
from derive.runtime.data.blocks import offset_column
from derive.runtime.data.rows import MemoryRows, Rows
from derive.runtime.data.validation import column_names
from derive.runtime.fitting.fit import PreparedFit, prepare_fit
from derive.runtime.fitting.options import split_options
from derive.runtime.fitting.request import FitRequest
from derive.runtime.intervals import critical_value
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Coefficients, Problem
from derive.runtime.result import Fit
from derive.runtime.solvers.outcome import Failure
from derive.runtime.solvers.solution import Solution

Prepare: TypeAlias = Callable[[FitRequest, MemoryRows], PreparedFit | PreparedCurve]

_FIRST_STEP, _STEP_GROWTH = 0.5, 1.6  # the first in half-widths of the Wald interval
_FARTHEST = 1e6  # half-widths; a profile that has not reached the cut-off by then never does
_FARTHEST_LINKED = 30.0  # on a log or logit scale
_END_TOLERANCE = 1e-9  # in half-widths
_STEP_WITHOUT_ERROR = 0.1  # relative to the estimate, where it has no standard error
_DEVIANCE_NOISE = 1e-3  # a profile further below 0 has found a better optimum
_AT_A_LIMIT = (None, Failure.DIVERGENT, Failure.FLAT)  # outcomes whose value is the profile's all the same


class _Target(NamedTuple):
    """One of a fit's names, as a place among its variables."""

    variable: int
    column: int | None  # of its design; None for the intercept, or for a parameter that has no design


@dataclass(frozen=True, eq=False)
class _WithoutIntercept(FitRequest):
    """A request in which one regressed parameter has no intercept."""

    without: str = ""

    def problem(self, rows: Rows) -> Problem:
        problem = super().problem(rows)
        return problem.with_bases(
            Basis.constant(False) if v.parameter.name == self.without else v.basis for v in problem.variables
        )


class _Profile:
    """The deviance as a function of one estimate on its link scale, with all the others fitted again."""

    def __init__(
        self,
        prepare: Prepare,
        request: FitRequest,
        rows: MemoryRows,
        best: Solution,
        size: float,
        target: _Target,
    ) -> None:
        self.size = size  # the number of observations, which precision weights do not change
        self.prepare, self.request, self.rows, self.target = prepare, request, rows, target
        self.variable, self.least = best.problem.variables[target.variable], best.mean_loss()
        self.link = LINKS[self.variable.parameter.link if self.variable.design is None else "identity"]
        lines = list(best.coefficients())
        intercept, coef = lines[target.variable]
        self.centre = float(intercept if target.column is None else coef[target.column])
        if self.variable.design is None:
            del lines[target.variable]
        elif target.column is not None:
            lines[target.variable] = intercept, np.delete(coef, target.column)
        self.solved: dict[float, Coefficients] = {self.centre: lines}
        self.deviances: dict[float, float] = {}

    def _holding(self, value: float) -> tuple[FitRequest, MemoryRows]:
        name, design, column = self.variable.parameter.name, self.variable.design, self.target.column
        if design is None:
            return replace(
                self.request, fixed={**self.request.fixed, name: self.link.inverse(value)}
            ), self.rows
        block, request = self.rows.whole, self.request
        designs, held = list(block.designs), np.full(block.count, value)
        if column is None:
            request = _WithoutIntercept(
                **{f.name: getattr(request, f.name) for f in fields(request)}, without=name
            )
        else:
            chosen = np.arange(designs[design].shape[1]) == column
            held, designs[design] = designs[design] @ (value * chosen), designs[design][:, ~chosen]
        offset = offset_column(name)
        columns = {**block.columns, offset: block.columns.get(offset, 0.0) + held}
        return request, MemoryRows(replace(block, designs=tuple(designs), columns=columns))

    def _refits(self, value: float) -> Iterator[Solution]:
        """Yield the fit from the nearest one on the way out; if that fails, from the solver's starts."""
        inner = [at for at in self.solved if (at - self.centre) * (value - at) >= 0]
        starts = [self.solved[min(inner, key=lambda at: abs(at - value))]]
        for start in (*starts, None) if self.variable.design in (None, 0) else starts:
            try:
                solution = self.prepare(*self._holding(value)).solve(start)[0]
            except ValueError:  # no values of the others make the data possible
                continue
            yield solution
            if solution.outcome.failure in _AT_A_LIMIT:
                return

    @np.errstate(all="ignore")
    def deviance(self, value: float) -> float:
        if value not in self.deviances:
            found = [(solution.mean_loss(), solution) for solution in self._refits(value)]
            loss, solution = min(
                (pair for pair in found if pair[0] < np.inf), key=lambda p: p[0], default=(np.inf, None)
            )
            if solution is not None and solution.outcome.failure is None:
                self.solved[value] = solution.coefficients()
            self.deviances[value] = 2 * self.size * (loss - self.least)
        return self.deviances[value]

    def end(self, cutoff: float, step: float) -> float:
        """Return where, on the link scale, the root of the deviance reaches the cut-off.

        `step` is a signed Wald half-width.
        """
        is_linked = self.link is not LINKS["identity"]
        farthest = _FARTHEST_LINKED if is_linked else _FARTHEST * abs(step)
        inner, move = self.centre, _FIRST_STEP * (np.clip(step, -1.0, 1.0) if is_linked else step)
        while self.deviance(self.centre + move) < cutoff**2:
            inner, move = self.centre + move, move * _STEP_GROWTH
            if abs(move) > farthest:
                return float(np.copysign(np.inf, step))

        def excess(value: float) -> float:
            return float(np.sqrt(np.clip(self.deviance(value), 0.0, 4 * cutoff**2)) - cutoff)

        tolerance = _END_TOLERANCE * min(abs(step), abs(move))
        return float(optimize.brentq(excess, inner, self.centre + move, xtol=tolerance))


def _targets(problem: Problem) -> Iterator[_Target]:
    """Yield the place of each of a fit's names."""
    for place, variable in enumerate(problem.variables):
        if variable.basis.intercept:
            yield _Target(place, None)
        yield from (_Target(place, column) for column in range(len(variable.basis.spread)))


def _refuse_unsupported(request: FitRequest, options: dict[str, Any]) -> None:
    if not request.model.likelihood:
        raise ValueError(f"profile intervals need a likelihood, and {request.model.name} is a plain loss")
    if request.model.support.classes is not None:
        raise ValueError("profile intervals are not supported for a model of classes")
    reasons = {
        "a prior": "prior" in tomllib.loads(request.model.spec),
        "bounds": options.get("bounds") is not None,
        "a penalty": bool(request.l1 or request.l2),
        "cluster": options.get("cluster") is not None,
        'weight_type="sampling"': options.get("weight_type") == "sampling",
    }
    for option in (option for option, is_given in reasons.items() if is_given):
        raise ValueError(
            f"profile intervals are not supported with {option}: the chi-squared cut-off does not hold"
        )


def _cutoffs(fit: Fit, best: Solution, model: Model, level: float) -> list[float]:
    """Return the root of the deviance at which the interval of each name ends.

    That is the normal quantile, unless a spread is estimated from few rows or by least squares. Then both
    rules are those of a normal model: the F test for eta, and the restricted likelihood for the others.
    """
    problem, normal = best.problem, critical_value(level)
    of_family = [variable.parameter in model.parameters for variable in problem.variables]
    if fit.params_note and fit.df_resid:  # the F test, for a variance that stays at its estimate
        return [critical_value(level, fit.df_resid) * np.sqrt(fit.n_obs / fit.df_resid)] * len(fit.names)
    if not any(of_family) or (fit.correction is None and fit.df_resid is None):
        return [normal] * len(fit.names)
    fitted = sum(v.basis.size for v, is_own in zip(problem.variables, of_family, strict=True) if not is_own)
    df = residual_df(Expansion(problem, best.theta, fit.weight_type == "frequency"), fitted)
    of_eta = np.sqrt((df + fitted) * np.log1p(critical_value(level, df) ** 2 / df))
    of_others = normal if fit.correction is None else normal * np.sqrt(1 + fitted / df)
    return [of_others if of_family[target.variable] else of_eta for target in _targets(problem)]


def _interval(profile: _Profile, name: str, cutoff: float, error: float, shift: float) -> tuple[float, float]:
    if profile.target.column in profile.variable.basis.dropped:
        return -np.inf, np.inf  # other columns can stand in for it
    if not abs(profile.deviance(profile.centre)) < _DEVIANCE_NOISE:
        raise ValueError(f"{name} cannot be profiled: holding it at its estimate does not give the fit back")
    error /= float(profile.link.slope(profile.centre))
    step = cutoff * error if 0 < error < np.inf else _STEP_WITHOUT_ERROR * (abs(profile.centre) or 1.0)
    low, high = (profile.link.inverse(profile.end(cutoff, side * step) + shift) for side in (-1, 1))
    if min(profile.deviances.values()) < -_DEVIANCE_NOISE:
        text = f"profiling {name} found a higher likelihood than the fit's, so its interval is too wide"
        warnings.warn(text, FitWarning, stacklevel=4)
    return float(low), float(high)


def profile_intervals(
    module: SpecLike, X: Any, y: Any, level: float = 0.95, **options: Any
) -> dict[str, tuple[float, float]]:
    """Return (low, high) for each of a fit's names, by the likelihood ratio.

    `options` are those of the module's `fit`. An end that the profile never reaches is that of the domain.
    """
    critical_value(level)  # refuses a wrong level before any work is done
    built, options = model_module(module), {**options, "callback": None, "cov": "auto"}
    model, solvers = built.MODEL, built.SOLVERS
    start = None if model.curve is None else options.pop("start", None)
    request, arguments = (split_options if model.curve is None else split_curve_options)(model, X, y, options)

    def prepare(request: FitRequest, rows: MemoryRows) -> PreparedFit | PreparedCurve:
        if model.curve is None:
            return prepare_fit(request, solvers, rows)
        return prepare_curve(model, request, solvers, rows, start)

    _refuse_unsupported(request, options)
    rows = arguments.checked(request.model)
    prepared = prepare(request, rows)
    best, budget = prepared.solve()
    fit, alerts = prepared.report(best, budget, list(map(column_names, arguments.designs)))
    if not fit.converged or not np.isfinite(best.mean_loss()):
        raise ValueError(f"there is no maximum to profile: {'; '.join(fit.warnings) or 'the fit is exact'}")
    for alert in alerts:
        warnings.warn(alert, stacklevel=2)
    profile = partial(_Profile, prepare, prepared.request, rows, best, fit.n_obs)
    errors = fit.standard_errors
    shifts = np.zeros(len(fit.names)) if fit.correction is None else fit.correction.shift
    parts = zip(fit.names, _targets(best.problem), _cutoffs(fit, best, model, level), shifts, strict=True)
    return {
        name: _interval(profile(target), name, cutoff, errors[name], shift)
        for name, target, cutoff, shift in parts
    }
