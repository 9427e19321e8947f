"""A prior's emitted functions against mpmath on the typed formula, and the truths that its steps need."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from mpmath import mp, mpf

from derive.notation.symbols import parameter_symbol
from derive.spec.types import ModelSpec
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import trial_points
from derive.verify.findings import Finding
from derive.verify.model import probe_at
from derive.verify.oracle import differences, evaluate, named_values, row_loss
from derive.verify.steps.evaluate import Scope
from derive.verify.tally import Tally

_COEFFICIENTS = [side * size for size in (0.7, 3.3, 1e-3, 41.0, 2e4) for side in (1, -1)]
_QUICK_COEFFICIENTS, _DIGITS = 4, 100
_BESIDE_ZERO = 1e-15  # far beyond the step of the differences, and too near for the slope to have changed
_TRIAL_ETA = 0.75


def typed_penalty(spec: ModelSpec, w: Any, settings: Mapping[str, Any]) -> mpf:
    assert spec.prior is not None
    typed = evaluate(spec.prior.tree, {**settings, "w": w})
    return typed if spec.has_penalty else -mp.log(typed)


def _of_idle_weight(
    spec: ModelSpec, module: ModuleType, y: float, w: float, natural: Mapping[str, float]
) -> Any:
    """Return the cost of a model of labels or of outputs, and its slope in a weight whose feature is 0."""
    known = inspect.signature(module.cost_function).parameters
    keywords = {name: value for name, value in natural.items() if name in known}
    others = [0.0] * (len(spec.outputs[1:]) or 1)
    problem = ([[0.0]], [y], *(([w], [0.5]) if spec.ordered else ([[w, *others]], [_TRIAL_ETA, *others])))
    return module.cost_function(*problem, **keywords), module.gradient(*problem, **keywords)[0].flat[0]


def _comparisons(model: ModelDerivation, module: ModuleType, point: Any, count: int | None) -> Iterator[Any]:
    """Yield a label, a weight, an emitted value and its truth, at some values of the parameters."""
    spec = model.spec
    prior = module.MODEL.prior
    probe = probe_at(model.spec, point, _TRIAL_ETA)
    assert model.prior is not None
    values = named_values(spec, probe.row, probe.eta, probe.others)
    others = list(map(np.float64, probe.others))

    def truths(w: float) -> list[Any]:
        return differences(lambda at: typed_penalty(spec, at[0], values), [w])

    rate = (truths(_BESIDE_ZERO)[1] - truths(-_BESIDE_ZERO)[1]) / 2
    yield "the kink", 0, prior.rate(*others) if prior.rate else 0.0, rate
    factor, dropped = (e.evalf(30, subs=point) for e in (model.factor, model.constant + model.prior.constant))
    loss = mp.nan if spec.has_labels else row_loss(model, "exact", values)
    for w in _COEFFICIENTS[:count]:
        true = truths(w)
        emitted = prior.terms(2, np.float64(w), *others)
        yield from zip(("value", "slope", "curvature"), [w] * 3, emitted, true, strict=True)
        if prior.elastic:
            yield "the constancy of the curvature", w, emitted[2], truths(_BESIDE_ZERO)[2]
        if spec.curve is not None:  # whose functions leave the penalty out
            continue
        if spec.has_labels or spec.outputs:
            y = 0 if spec.has_labels else probe.y
            (cost, slope), start = (_of_idle_weight(spec, module, y, at, probe.natural) for at in (w, 0.0))
            rise = true[0] - typed_penalty(spec, 0, values)
            yield "cost_function", w, cost, start[0] + rise
            yield "gradient", w, slope, true[1]
        elif mp.isfinite(loss) and factor.is_Number and dropped.is_finite:
            problem = ([[0.0]], [probe.y], [w], probe.eta)
            cost, slope = (f(*problem, **probe.natural) for f in (module.cost_function, module.gradient))
            yield "cost_function", w, cost, (loss + true[0] - dropped) / factor
            yield "gradient", w, slope[0][0], true[1] / factor


@np.errstate(all="ignore")
def check_prior(model: ModelDerivation, module: ModuleType, quick: bool = False) -> list[Finding]:
    """Compare the prior's kernel, its kink, and its part of the textbook functions."""
    if model.prior is None:
        return []
    points, count = (1, _QUICK_COEFFICIENTS) if quick else (None, None)
    tally = Tally("accuracy of the penalty" if model.spec.has_penalty else "accuracy of the prior")
    with mp.workdps(_DIGITS):
        for point in trial_points(model.spec, "near")[:points]:
            for label, w, value, truth in _comparisons(model, module, point, count):
                if np.isfinite(float(truth)):
                    tally.compare(label, f"w = {w:g}", value, truth)
    return [tally.finding()]


def _posterior_loss(model: ModelDerivation, example: Scope) -> Callable[[Any, Any], Any]:
    """Return the negative log-posterior of W and b, from the typed formulas alone."""
    spec = model.spec
    settings = {p.name: example[parameter_symbol(p).name] for p in spec.parameters}

    def loss(row: Scope, eta: mpf) -> Any:
        data = {"y": row["y"], **{c.name: row[parameter_symbol(c).name] for c in spec.columns}}
        values = named_values(spec, data, eta, [0] * len(settings)) | settings
        return row_loss(model, "exact", {**values, **{f"1 - {name}": 1 - v for name, v in settings.items()}})

    def total(W: Any, b: mpf) -> mpf:
        losses = [loss(row, (W.T * row["x"])[0] + b) for row in example["rows"]]
        count = len(losses) if spec.has_penalty else 1  # a typed penalty stands beside the mean loss
        return mp.fsum([*losses, *(count * typed_penalty(spec, w, settings) for w in W)])

    return total


def _vertex(function: Callable[..., Any], centre: list[Any]) -> Any:
    """Return the stationary point of a quadratic, from its values within 1 of a point."""
    count = len(centre)

    def at(*moves: tuple[int, int]) -> mpf:
        return function(*(x + sum(s for j, s in moves if j == k) / mp.mpf(4) for k, x in enumerate(centre)))

    def curvature(j: int, k: int) -> Any:
        return 4 * sum(s * t * at((j, s), (k, t)) for s in (1, -1) for t in (1, -1))

    gradient = mp.matrix([2 * (at((j, 1)) - at((j, -1))) for j in range(count)])
    hessian = mp.matrix([[curvature(j, k) for k in range(count)] for j in range(count)])
    return mp.matrix(centre) - mp.lu_solve(hessian, gradient)


def with_prior_truths(model: ModelDerivation, example: Scope) -> Scope:
    """Add to an example the typed prior, and the minima of a posterior that is quadratic but for a kink."""
    if model.prior is None:
        return example
    spec = model.spec

    def typed_prior(scope: Scope) -> mpf:
        settings = {p.name: scope[parameter_symbol(p).name] for p in spec.parameters if p not in spec.outputs}
        penalty = typed_penalty(spec, scope["w"], settings)
        return penalty if spec.has_penalty else mp.exp(-penalty)

    if spec.curve is not None or spec.outputs:  # its steps say only what the prior of one coefficient is
        return {**example, "typed_prior": typed_prior, "w": mp.mpf(_COEFFICIENTS[0])}
    W = example["W"]
    b = example.get("b")
    j = example.get("j", 0)
    total = _posterior_loss(model, example)

    def along(w: mpf) -> mpf:
        return total(mp.matrix([w if k == j else W[k] for k in range(W.rows)]), b)

    @cache
    def best_weight() -> mpf:
        return min([mp.zero, *(_vertex(along, [mp.mpf(side)])[0] for side in (-1, 1))], key=along)

    @cache
    def best_weights() -> Any:
        return _vertex(lambda *theta: total(mp.matrix(theta[1:]), theta[0]), [b, *W])[1:, 0]

    truths = {"best_weight": lambda _: best_weight(), "best_weights": lambda _: best_weights()}
    return {
        **example,
        **truths,
        "typed_prior": typed_prior,
        "w": W[j, 0],
        "j": j,
        "n": W.rows,
        "I": mp.eye(W.rows),
    }
