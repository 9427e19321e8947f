"""`derive fit --solver gd`: a module's own `train`, reported as a fit."""

import inspect
import warnings
from collections.abc import Mapping
from types import ModuleType

import numpy as np

from derive.runtime.alerts import ConvergenceWarning
from derive.runtime.result import Fit
from derive.tables.roles import Problem

_FLAT = 1e-6  # the gradient of a converged descent, as a share of the gradient at W = 0 and b = 0


def descend(
    module: ModuleType,
    problem: Problem,
    fixed: Mapping[str, float],
    iterations: int = 200,
    alpha: float = 0.2,
    seed: int = 0,
) -> Fit:
    """Descend on standardized features, as the textbook does; return coefficients in the table's units."""
    model = module.MODEL
    if unknown := fixed.keys() - {parameter.name for parameter in model.parameters}:
        known = ", ".join(parameter.name for parameter in model.parameters) or "none"
        raise ValueError(f"--fixed: {model.name} has no parameter {min(unknown)!r} to hold; it has {known}")
    params = {p.name: p.value for p in model.parameters if p.value is not None} | dict(fixed)
    slots = [s for s in inspect.signature(module.train).parameters.values() if s.kind is s.KEYWORD_ONLY]
    keywords = {}
    for parameter, slot in zip(model.parameters, slots, strict=True):
        if parameter.name in params:
            keywords[slot.name] = params[parameter.name]
        elif slot.default is slot.empty:
            raise ValueError(f"--solver gd moves only W and b, so it needs --fixed {parameter.name}=VALUE")

    X = problem.X.to_numpy()
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    Z = (X - centre) / spread
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        try:
            W, b, costs = module.train(Z, problem.y, iterations, alpha, seed, **keywords)
        except ConvergenceWarning:
            problem_text = f"gradient descent diverged with steps of {alpha:g}"
            raise ValueError(f"{problem_text}; take a smaller --alpha, or leave out --solver gd") from None
    last, first = (
        float(np.abs(np.r_[module.gradient(Z, problem.y, *point, **keywords)]).max())
        for point in ((W, b), (0 * W, 0.0))
    )
    alerts = []
    if not last <= _FLAT * first:
        alerts = [
            f"the gradient is still {last:.2g} after {iterations} steps; raise --iterations for the optimum"
        ]
        warnings.warn(alerts[0], ConvergenceWarning, stacklevel=2)
    return Fit(
        coef=W / spread,
        intercept=float(b - W @ (centre / spread)),
        link=model.predicts.link,
        features=tuple(problem.X.columns),
        model=model.name,
        title=model.title,
        spec=model.spec,
        predicts=model.predicts.name,
        fit_intercept=True,
        has_offset=False,
        l1=0.0,
        l2=0.0,
        n_obs=float(len(Z)),
        params=params,
        params_link={},
        predictors={},
        names=["intercept", *problem.X.columns],
        cov_note="none, after gradient descent",
        objective=float(costs[-1]),
        solver=f"gradient descent (alpha = {alpha:g})",
        converged=not alerts,
        n_iter=iterations,
        history=costs.tolist(),
        warnings=alerts,
        **dict.fromkeys(("coef_se", "intercept_se", "params_se", "cov", "cov_type", "df_resid")),
        **dict.fromkeys(("loglik", "aic", "bic")),
    )


def cost_curve(costs: list[float]) -> str:
    """Return the cost after 1, 2, 5, 10, 20, ... steps, as bars above the lowest."""
    steps = sorted({s * 10**k for s in (1, 2, 5) for k in range(9) if s * 10**k < len(costs)} | {len(costs)})
    lowest, span = min(costs), (max(costs) - min(costs)) or 1.0
    bars = [f"{n:>6}  {costs[n - 1]:<14.8g}{'#' * round(40 * (costs[n - 1] - lowest) / span)}" for n in steps]
    return "\n".join(["  step  cost", *map(str.rstrip, bars)])
