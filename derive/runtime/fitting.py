"""The working layer of an emitted model: check the arguments, solve, and report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning, FitWarning
from derive.runtime.frames import constant_frame
from derive.runtime.inference import Covariance, likelihood_covariance, squares_covariance
from derive.runtime.inputs import check_domain, column_names
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.objective import Problem
from derive.runtime.progress import Budget, explain_failure
from derive.runtime.result import Fit, Predictor
from derive.runtime.rows import Rows, checked_rows
from derive.runtime.solving import Solution, has_small_gram, solve
from derive.runtime.terms import RowLoss


@dataclass(frozen=True, eq=False)
class FitRequest:
    """The arguments of a fit that are not data, checked against the model."""

    model: Model
    fit_intercept: bool
    fixed: Mapping[str, float]
    regressed: tuple[str, ...]
    l1: float
    l2: float
    cov: str | None
    tol: float
    max_iter: int
    callback: Callable[[int, float], object] | None

    def __post_init__(self) -> None:
        for name in ("l1", "l2", "tol"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise ValueError(f"max_iter must be a whole number, 1 or more, not {self.max_iter!r}")
        if self.cov not in ("auto", "classical", "observed", "robust", None):
            raise ValueError(
                f'cov must be "auto", "classical", "observed", "robust" or None, not {self.cov!r}'
            )
        if self.cov == "observed" and not self.model.likelihood:
            raise ValueError(
                'cov="observed" is not supported for a plain loss, which has no likelihood: use "robust"'
            )
        parameters = {parameter.name: parameter for parameter in self.model.parameters}
        for argument, name in [("fixed", name) for name in self.fixed] + [
            ("regress", n) for n in self.regressed
        ]:
            if name == self.model.predicts.name:
                raise ValueError(f"{argument} cannot name {name!r}, which is the parameter regressed on X")
            if name not in parameters:
                known = f"its parameters are {', '.join(parameters)}" if parameters else "it has none"
                raise ValueError(
                    f"{argument} names {name!r}, which is no parameter of {self.model.name}: {known}"
                )
            if argument == "regress" and (name in self.fixed or parameters[name].value is not None):
                raise ValueError(f"regress is not supported for {name!r}, which is fixed or a setting")
        for name, value in self.fixed.items():
            if np.ndim(value):
                raise ValueError(f"fixed[{name!r}] must be one number")
            check_domain(value, parameters[name])

    @property
    def loss(self) -> RowLoss:
        """The model with its settings and fixed parameters bound."""
        held = []
        for parameter in self.model.parameters:
            value = self.fixed.get(parameter.name, parameter.value)
            link = LINKS[parameter.link if parameter.value is None else "identity"]
            held.append(None if value is None else float(link.link(float(value))))
        return RowLoss(self.model, tuple(held))


def named_values(argument: Any, name: str) -> dict[str, Any]:
    """Return `fixed` or `regress` as a dict."""
    if argument is not None and not isinstance(argument, Mapping):
        raise ValueError(f"{name} must be a dict whose keys are names of parameters")
    return dict(argument or {})


def fit_model(
    model: Model,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    fixed: Mapping[str, float] | None = None,
    regress: Mapping[str, Any] | None = None,
    censored: Any = None,
    l1: float = 0.0,
    l2: float = 0.0,
    cov: str | None = "auto",
    tol: float = 1e-10,
    max_iter: int = 200,
    callback: Callable[[int, float], object] | None = None,
) -> Fit:
    """Minimize the weighted mean of the model's loss, plus the penalty.

    `tol` bounds the error left in the standardized coefficients, relative to the spread of the noise.
    `callback(iteration, objective)` is called after each iteration.
    """
    fixed, regress = named_values(fixed, "fixed"), named_values(regress, "regress")
    request = FitRequest(
        model, bool(fit_intercept), fixed, tuple(regress), l1, l2, cov, tol, max_iter, callback
    )
    rows = checked_rows(model, X, y, sample_weight, offset, regress, censored)
    features = [column_names(design) for design in (X, *regress.values())]
    return fit_rows(request, rows, features, offset is not None, rows.whole.side is not None)


def fit_rows(
    request: FitRequest,
    rows: Rows,
    features: list[tuple[str, ...] | None],
    has_offset: bool,
    is_censored: bool,
) -> Fit:
    """Fit checked rows, wherever they are held. `features` names each design's columns, if they have names."""
    if not rows.count:
        raise ValueError("there are no rows to fit: X is empty, or every sample_weight is zero")
    loss, regressed = request.loss, request.regressed
    is_plain = not regressed and not is_censored
    if request.cov == "classical" and not (is_plain and request.model.least_squares):
        raise ValueError(
            'cov="classical" is supported only for least squares: a quadratic loss, with no censoring and no regress'
        )
    sources = (0, *(1 + regressed.index(p.name) if p.name in regressed else None for p in loss.free))
    frames = (constant_frame(request.fit_intercept), *(constant_frame() for _ in loss.free))
    problem = Problem(loss, loss, rows, frames, sources, float(request.l1), float(request.l2))
    budget = Budget(float(request.tol), int(request.max_iter), request.callback)
    columns = [
        names or tuple(f"x{j}" for j in range(width))
        for names, width in zip(features, rows.widths, strict=True)
    ]
    with np.errstate(all="ignore"):
        solution = solve(problem, budget, is_plain)
        alerts = _alerts(solution, columns)
        result = _result(request, solution, budget, features, columns, has_offset)
    for alert in alerts:
        warnings.warn(alert, stacklevel=4)  # at the line that called the module's fit
    return replace(result, warnings=[str(alert) for alert in alerts])


def _alerts(solution: Solution, columns: list[tuple[str, ...]]) -> list[FitWarning]:
    """Return what the user should be warned of."""
    problem, alerts = solution.problem, list[FitWarning]()
    for frame, source in zip(problem.frames, problem.sources, strict=True):
        if source is not None and frame.keep is not None:
            names = np.delete(np.array(columns[source]), frame.keep).tolist()
            listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
            where = "X" if source == 0 else "a matrix of regress"
            alerts.append(
                CollinearityWarning(
                    f"{where} has collinear columns: {listed} can be made from earlier columns or the "
                    "intercept. Their coefficients are set to 0; predictions are not affected"
                )
            )
    if solution.outcome.failure:
        cause = explain_failure(problem, solution.outcome, columns)
        alerts.append(ConvergenceWarning(f"the fit did not converge: {cause}"))
    return alerts


def _covariance(request: FitRequest, solution: Solution) -> Covariance:
    """Return the covariance that was asked for, or the reason why there is none."""
    problem, theta, kind = solution.problem, solution.outcome.theta.astype(float), request.cov
    if kind is None:
        return Covariance("none were asked for (cov=None)")
    if solution.outcome.failure:
        return Covariance("none, since the fit did not converge")
    if request.l1:
        return Covariance("none, since no estimator is valid after an l1 penalty has selected the columns")
    if not has_small_gram(problem.rows, max(problem.rows.widths)):
        return Covariance("none, since the covariance matrix of so many columns would be too large")
    if solution.excess is not None:
        squares = problem.holding_others(problem.loss.square_terms)
        found = squares_covariance(
            problem, theta, "classical" if kind == "auto" else kind, squares, solution.excess
        )
    else:
        kind = kind if kind != "auto" else "observed" if request.model.likelihood else "robust"
        found = likelihood_covariance(problem, theta, kind, solution.joints)
    if request.l2 and found.matrix is not None:
        return replace(found, note=f"{found.note}; they leave out the bias of the l2 penalty")
    return found


def _log_likelihood(solution: Solution) -> float:
    """Return the summed log-likelihood, with its constant terms."""
    problem, outcome, loss = solution.problem, solution.outcome, solution.problem.loss
    theta, rows = outcome.theta.astype(float), problem.rows
    if solution.excess is None:
        mean = outcome.value - problem.penalty(theta)
    elif solution.excess == 0 and loss.free:
        return np.inf
    else:
        mean = problem.mean(theta, lambda block, values: loss(0, block, values))[0]
    return float(
        -mean * rows.total - rows.reduce(lambda block: (block.weighted(loss.constant(block)).sum(),))[0]
    )


def _result(
    request: FitRequest,
    solution: Solution,
    budget: Budget,
    features: list[tuple[str, ...] | None],
    columns: list[tuple[str, ...]],
    has_offset: bool,
) -> Fit:
    """Put a solution in the user's terms."""
    model, problem, outcome = request.model, solution.problem, solution.outcome
    covariance = _covariance(request, solution)
    errors = None if covariance.matrix is None else np.sqrt(np.maximum(covariance.matrix.diagonal(), 0.0))
    held = {
        p.name: request.fixed.get(p.name, p.value)
        for p in model.parameters
        if p.name not in request.regressed
    }
    names: list[str] = []
    predictors, params_se = {}, {}
    for parameter, frame, source, span in zip(
        [model.predicts, *problem.loss.free], problem.frames, problem.sources, problem.spans, strict=True
    ):
        intercept, coef = frame.on_columns(outcome.theta[span])
        own = None if errors is None else errors[len(names) :][: frame.intercept + len(coef)]
        if source is None:
            names.append(parameter.name)
            held[parameter.name] = LINKS[parameter.link].inverse(float(intercept))
            params_se[parameter.name] = np.nan if own is None else float(own[0])
            continue
        prefix = f"{parameter.name}." if source else ""
        names += [prefix + name for name in ("intercept", *columns[source])][not frame.intercept :]
        coef_se = None if own is None else own[int(frame.intercept) :]
        intercept_se = None if own is None or not frame.intercept else float(own[0])
        predictors[parameter.name] = Predictor(
            coef.astype(float), float(intercept), coef_se, intercept_se, parameter.link, features[source]
        )

    total = problem.rows.total
    loglik = _log_likelihood(solution) if model.likelihood else None
    count = problem.size - (np.count_nonzero(outcome.theta[problem.penalized] == 0) if request.l1 else 0)
    objective = float(outcome.value)
    if solution.excess is None:  # kernels leave out the constant terms
        constant = (
            problem.rows.reduce(lambda block: (block.weighted(problem.loss.constant(block)).sum(),))[0]
            / total
        )
        objective += constant
        budget.history = [value + constant for value in budget.history]
    return Fit(
        **vars(predictors.pop(model.predicts.name)),
        model=model.name,
        title=model.title,
        spec=model.spec,
        predicts=model.predicts.name,
        fit_intercept=request.fit_intercept,
        has_offset=has_offset,
        l1=problem.l1,
        l2=problem.l2,
        n_obs=total,
        params={name: float(value) for name, value in held.items() if value is not None},
        params_se=None if errors is None else params_se,
        params_link={parameter.name: parameter.link for parameter in problem.loss.free},
        predictors=predictors,
        names=names,
        cov=covariance.matrix,
        cov_type=covariance.kind,
        cov_note=covariance.note,
        df_resid=covariance.df_resid,
        loglik=loglik,
        aic=None if loglik is None else float(2 * count - 2 * loglik),
        bic=None if loglik is None else float(np.log(total) * count - 2 * loglik),
        objective=float(objective),
        solver=solution.solver,
        converged=outcome.failure is None,
        n_iter=len(budget.history),
        history=budget.history,
    )
