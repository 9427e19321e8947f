"""Profile-likelihood intervals: the values of an estimate that a likelihood-ratio test does not reject."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from derive.integrations.modules import SpecLike, model_module
from derive.integrations.uses import refuse_use
from derive.runtime.alerts import FitWarning, warn
from derive.runtime.covariance.estimated_scale import residual_df
from derive.runtime.covariance.expansion import Expansion
from derive.runtime.fitting.fit import PreparedFit, prepare_fit
from derive.runtime.fitting.plan import make_plan
from derive.runtime.fitting.request import FitRequest
from derive.runtime.intervals import critical_value
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.problem.variables import Line
from derive.runtime.result import Fit
from derive.runtime.solvers.outcome import Failure
from derive.runtime.solvers.solution import Solution

_FIRST_STEP = 0.5  # in half-widths of the Wald interval
_MOST_GROWTH = 2.2  # from one move to the next, so that each refit starts near its optimum
_OVERSHOOT = 1.03  # a move aims so far past the end that a line predicts, in order to bracket it
_SQUARES_TOLERANCE = 1e-6  # of a refit by least squares, whose value is then off by the square of this
_FARTHEST = 1e6  # half-widths; a profile that has not reached the cut-off by then never does
_FARTHEST_LINKED = 30.0  # on a log or logit scale
_END_TOLERANCE = 1e-8  # in half-widths; it bounds the error of a rougher estimate than the one returned
_INTERPOLATED = 4  # refits, through which a polynomial leads to the end
_STEP_WITHOUT_ERROR = 0.1  # relative to the estimate, where it has no standard error
_DEVIANCE_NOISE = 1e-3  # a profile further below 0 has found a better optimum
_AT_A_LIMIT = (None, Failure.DIVERGENT, Failure.FLAT)  # outcomes whose value is the profile's all the same


class _Profile:
    """The deviance as a function of one estimate on its link scale, with all the others fitted again.

    `size` is the number of observations, which precision weights do not change.
    """

    def __init__(
        self,
        prepare: Callable[[FitRequest], PreparedFit],
        request: FitRequest,
        best: Solution,
        size: float,
        name: str,
    ) -> None:
        self.prepare = prepare
        self.request = request
        self.size = size
        self.name = name
        lines = _lines_by_block(best)
        block = next(block for block in best.problem.blocks if name in block.labels)
        column = block.labels.index(name) - block.has_intercept
        self.link = LINKS[block.link]
        self.least = best.mean_loss()
        self.centre = float(lines[block.name].intercept if column < 0 else lines[block.name].coef[column])
        self.is_collinear = column in block.basis.dropped
        self.solved = {self.centre: lines}
        self.deviances: dict[float, float] = {}

    def _start(self, value: float) -> dict[str, Line]:
        """Return the nearest fit on the way out, or if one lies beyond, the point between the two."""
        inner = [at for at in self.solved if (at - self.centre) * (value - at) >= 0]
        outer = [at for at in self.solved if (value - self.centre) * (at - value) > 0]
        near = min(inner, key=lambda at: abs(at - value))
        if not outer:
            return self.solved[near]
        far = min(outer, key=lambda at: abs(at - value))
        share = (value - near) / (far - near)
        return {
            name: _between(line, self.solved[far][name], share) for name, line in self.solved[near].items()
        }

    def _refits(self, value: float) -> Iterator[Solution]:
        """Yield the fit from the nearest ones; if that fails, from the solver's starts."""
        nearest = self._start(value)
        fixed = {**self.request.fixed, self.name: float(self.link.inverse(value))}
        for is_warm in (True, False):
            try:
                prepared = self.prepare(replace(self.request, fixed=fixed))
                start = [nearest[block.name] for block in prepared.prepared.problem.blocks]
                solution = prepared.solve(start if is_warm else None)[0]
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
                self.solved[value] = _lines_by_block(solution)
            self.deviances[value] = 2 * self.size * (loss - self.least)
        return self.deviances[value]

    def end(self, cutoff: float, step: float) -> float:
        """Return where, on the link scale, the root of the deviance reaches the cut-off.

        `step` is a signed Wald half-width.
        """
        is_linked = self.link is not LINKS["identity"]
        farthest = _FARTHEST_LINKED if is_linked else _FARTHEST * abs(step)
        inner = self.centre
        move = _FIRST_STEP * (np.clip(step, -1.0, 1.0) if is_linked else step)
        growth = _OVERSHOOT
        while (deviance := self.deviance(self.centre + move)) < cutoff**2:
            inner = self.centre + move
            move *= min(growth * cutoff / np.sqrt(max(deviance, _DEVIANCE_NOISE)), _MOST_GROWTH)
            growth = min(
                growth**4, _MOST_GROWTH
            )  # a profile that levels off below the cut-off is left ever faster
            if abs(move) > farthest:
                return float(np.copysign(np.inf, step))
        tolerance = _END_TOLERANCE * min(abs(step), abs(move))
        return self._crossing(cutoff, inner, self.centre + move, tolerance)

    def _crossing(self, cutoff: float, inner: float, outer: float, tolerance: float) -> float:
        """Return where the deviance's root passes the cut-off, between a value below it and one beyond.

        That root is nearly linear, so a polynomial through the refits nearest to the cut-off finds the end,
        and one of a lower degree bounds its error. Where that makes slow progress, the range is halved.
        """
        last_error = np.inf
        while abs(outer - inner) > tolerance + 2 * np.spacing(abs(inner)):
            guess, error = self._interpolated(cutoff, inner, outer)
            is_inside = (guess - inner) * (outer - guess) >= 0
            if is_inside and error < tolerance:
                return guess
            value = guess if is_inside and error < last_error / 2 else (inner + outer) / 2
            last_error = error
            if self.deviance(value) < cutoff**2:
                inner = value
            else:
                outer = value
        return float(inner)

    def _interpolated(self, cutoff: float, inner: float, outer: float) -> tuple[float, float]:
        """Return where a polynomial through these two refits and others meets the cut-off, and its error."""
        if self.deviances[outer] == np.inf:  # the end may be where the data become impossible
            return outer, np.inf
        misses = {at: np.sqrt(max(deviance, 0.0)) - cutoff for at, deviance in self.deviances.items()}
        on_this_side = [at for at in misses if (at - self.centre) * (outer - self.centre) >= 0]
        ranked = sorted(on_this_side, key=lambda at: (at not in (inner, outer), abs(misses[at])))
        points = {misses[at]: at for at in ranked[:_INTERPOLATED] if misses[at] < np.inf}
        return _at_zero(list(points), list(points.values()))


def _at_zero(places: list[float], values: list[float]) -> tuple[float, float]:
    """Return the polynomial through some points at 0, by Neville's rule, and what the last point adds."""
    without_last = np.inf
    for gap in range(1, len(places)):
        without_last = values[0]
        ends = zip(places, places[gap:], values, values[1:], strict=False)
        values = [one + low * (other - one) / (low - high) for low, high, one, other in ends]
    return float(values[0]), abs(values[0] - without_last)


def _between(near: Line, far: Line, share: float) -> Line:
    intercept = near.intercept + share * (far.intercept - near.intercept)
    return Line(intercept, near.coef + share * (far.coef - near.coef))


def _lines_by_block(solution: Solution) -> dict[str, Line]:
    return dict(zip((block.name for block in solution.problem.blocks), solution.coefficients(), strict=True))


def _refuse_unsupported(request: FitRequest, options: dict[str, Any]) -> None:
    refuse_use(request.model, "profile_intervals")
    reasons = {
        "a prior": request.model.prior is not None,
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
    problem = best.problem
    normal = critical_value(level)
    of_family = [block.name in {parameter.name for parameter in model.parameters} for block in problem.blocks]
    if fit.params_note and fit.df_resid:  # the F test, for a variance that stays at its estimate
        return [critical_value(level, fit.df_resid) * np.sqrt(fit.n_obs / fit.df_resid)] * len(fit.names)
    if not any(of_family) or (fit.correction is None and fit.df_resid is None):
        return [normal] * len(fit.names)
    fitted = sum(b.basis.size for b, is_own in zip(problem.blocks, of_family, strict=True) if not is_own)
    df = residual_df(Expansion(problem, best.theta, fit.weight_type == "frequency"), fitted)
    of_eta = np.sqrt((df + fitted) * np.log1p(critical_value(level, df) ** 2 / df))
    of_others = normal if fit.correction is None else normal * np.sqrt(1 + fitted / df)
    return [
        of_others if is_own else of_eta
        for b, is_own in zip(problem.blocks, of_family, strict=True)
        for _ in b.labels
    ]


def _interval(profile: _Profile, name: str, cutoff: float, error: float, shift: float) -> tuple[float, float]:
    if name in profile.request.fixed:
        return profile.centre, profile.centre
    if profile.is_collinear:
        return -np.inf, np.inf  # other columns can stand in for it
    if not abs(profile.deviance(profile.centre)) < _DEVIANCE_NOISE:
        raise ValueError(f"{name} cannot be profiled: holding it at its estimate does not give the fit back")
    error /= float(profile.link.slope(profile.centre))
    step = cutoff * error if 0 < error < np.inf else _STEP_WITHOUT_ERROR * (abs(profile.centre) or 1.0)
    low, high = (profile.link.inverse(profile.end(cutoff, side * step) + shift) for side in (-1, 1))
    if min(profile.deviances.values()) < -_DEVIANCE_NOISE:
        text = f"profiling {name} found a higher likelihood than the fit's, so its interval is too wide"
        warn(FitWarning(text))
    return float(low), float(high)


def profile_intervals(
    module: SpecLike, X: Any, y: Any, level: float = 0.95, **options: Any
) -> dict[str, tuple[float, float]]:
    """Return (low, high) for each of a fit's names, by the likelihood ratio.

    `options` are those of the module's `fit`. An end that the profile never reaches is that of the domain.
    """
    critical_value(level)  # refuses a wrong level before any work is done
    built = model_module(module)
    options = {**options, "callback": None, "cov": "auto"}
    request, rows = make_plan(built.MODEL, X, y, options)
    _refuse_unsupported(request, options)
    prepare = partial(prepare_fit, solvers=built.SOLVERS, rows=rows)
    prepared = prepare(request)
    best, budget = prepared.solve()
    fit, warnings = prepared.report(best, budget)
    if not fit.converged or not np.isfinite(best.mean_loss()):
        raise ValueError(f"there is no maximum to profile: {'; '.join(fit.warnings) or 'the fit is exact'}")
    for warning in warnings:
        warn(warning)
    for_refits = prepared.request
    if request.model.structure.least_squares is not None:
        for_refits = replace(for_refits, tol=max(request.tol, _SQUARES_TOLERANCE))
    profile = partial(_Profile, prepare, for_refits, best, fit.n_obs)
    errors = fit.standard_errors
    shifts = np.zeros(len(fit.names)) if fit.correction is None else fit.correction.shift
    parts = zip(fit.names, _cutoffs(fit, best, request.model, level), shifts, strict=True)
    return {
        name: _interval(profile(name), name, cutoff, errors[name], shift) for name, cutoff, shift in parts
    }
