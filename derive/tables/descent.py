"""A table fitted by the textbook's gradient descent, and reported as any fit is."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from derive.runtime.alerts import ConvergenceWarning, warn
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.span import null_vector
from derive.runtime.problem.standardize import standardize
from derive.runtime.problem.variables import Coefficients, Variable
from derive.runtime.result import Fit
from derive.runtime.results.blocks import Constant, Predictor, distinct_names
from derive.runtime.textbook import has_diverged, start_descent
from derive.tables.arguments.roles import FitInputs
from derive.tables.encoding.columns import as_array
from derive.tables.fitting import naming_the_table
from derive.tables.wording import option

DESCENT_OPTIONS = ("iterations", "alpha", "seed")
_GRADIENT_TOLERANCE = 1e-6  # of a converged descent, relative to the gradient at W = 0 and b = 0


def descend(
    module: ModuleType, inputs: FitInputs, fixed: Mapping[str, float] | None = None, **options: Any
) -> Fit:
    """Descend as a module's `train` does, with any of `DESCENT_OPTIONS`, and report it as a fit."""
    with naming_the_table(inputs):
        if inputs.arguments.keys() - {"data"} or not inputs.encoding.features.intercept:
            raise ValueError(f"{option('solver', 'gd')} always fits an intercept, and takes no offset")
        return _descend(module, inputs, fixed or {}, **options)


def _held_parameters(
    module: ModuleType, fixed: Mapping[str, float], data: Mapping[str, Any]
) -> tuple[dict[str, float], dict[str, Any]]:
    """Return the values that a descent holds by their typed names, and all the keywords of `train`."""
    model = module.MODEL
    if unknown := fixed.keys() - {parameter.name for parameter in model.parameters}:
        known = ", ".join(parameter.name for parameter in model.parameters) or "none"
        raise ValueError(f"{model.name} has no parameter {min(unknown)!r} to hold; it has {known}")
    params = {p.name: p.value for p in model.parameters if p.value is not None} | dict(fixed)
    slots = [s for s in inspect.signature(module.train).parameters.values() if s.kind is s.KEYWORD_ONLY]
    values, keywords = {**params, **data}, {}
    for parameter, slot in zip((*model.parameters, *model.data), slots, strict=True):
        if parameter.name in values:
            keywords[slot.name] = values[parameter.name]
        elif slot.default is slot.empty:
            needs = option("fixed", {parameter.name: "VALUE"})
            raise ValueError(f"{option('solver', 'gd')} moves only W and b, so it needs {needs}")
    return params, keywords


@np.errstate(all="ignore")
def _train(
    module: ModuleType,
    X: Matrix,
    y: Vector,
    iterations: int,
    alpha: float,
    seed: int,
    keywords: Mapping[str, Any],
) -> tuple[Any, float, Any]:
    """Take the steps of the module's `train`, whose warnings would give advice that is meant for arrays."""
    X, y, W, b = start_descent(X, y, iterations, alpha, seed)
    costs = [module.cost_function(X, y, W, b, **keywords)]
    while len(costs) <= iterations and np.isfinite(costs[-1]):
        W, b = module.gradient_descent(X, y, W, b, alpha, **keywords)
        finite = np.isfinite(np.r_[W, b]).all()
        costs.append(module.cost_function(X, y, W, b, **keywords) if finite else np.inf)
    if has_diverged(costs):
        advice = f"take a smaller {option('alpha')}, or leave out {option('solver', 'gd')}"
        raise ValueError(f"gradient descent diverged with steps of {alpha:g}; {advice}")
    return W, b, np.array(costs[1:])


def _descend(
    module: ModuleType,
    inputs: FitInputs,
    fixed: Mapping[str, float],
    iterations: int = 200,
    alpha: float = 0.2,
    seed: int = 0,
) -> Fit:
    """Descend on standardized features, as the textbook does; return coefficients in the table's units."""
    model = module.MODEL
    params, keywords = _held_parameters(module, fixed, inputs.arguments.get("data", {}))
    X = as_array(inputs.X)
    centre = X.mean(axis=0)
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    Z = (X - centre) / scale
    W, b, costs = _train(module, Z, inputs.y, iterations, alpha, seed, keywords)
    last, first = (
        float(np.abs(np.r_[module.gradient(Z, inputs.y, *point, **keywords)]).max())
        for point in ((W, b), (0 * W, 0.0))
    )
    texts = []
    if not last <= _GRADIENT_TOLERANCE * first:
        advice = f"raise {option('iterations')} for the optimum"
        texts = [f"the gradient is still {last:.2g} after {iterations} steps; {advice}"]
        warn(ConvergenceWarning(texts[0]))
    rows = MemoryRows(Block((X,), {"y": inputs.y}))
    predicts = model.predicts
    features = tuple(inputs.X.columns)
    variable = Variable(predicts, Coefficients(predicts.name, standardize(rows, 0, intercept=True)), design=0)
    intercept = float(b - W @ (centre / scale))
    relation = null_vector(rows, variable)
    line = Predictor(W / scale, intercept, None, None, predicts.link, features, predicts.domain, relation)
    return Fit(
        model=model.name,
        title=model.title,
        spec=model.spec,
        predicts=predicts.name,
        link=predicts.link,
        blocks={predicts.name: line, **{name: Constant(value) for name, value in params.items()}},
        outputs=(predicts.name,),
        names=["intercept", *distinct_names(features, params)],
        n_obs=float(len(Z)),
        objective=float(costs[-1]),
        solver=f"gradient descent (alpha = {alpha:g})",
        converged=not texts,
        history=costs.tolist(),
        n_iter=iterations,
        warnings=texts,
        cov_note="none, after gradient descent",
    )
