"""Holds the code of ordered classes against mpmath's integral of the typed noise."""

from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

from mpmath import mp

from derive.runtime.model import Model
from derive.runtime.targets.ordered_functions import ordered_cost, ordered_probabilities
from derive.symbolic.breakpoints import find_split_points
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import trial_points, value_at
from derive.verify.findings import Finding
from derive.verify.labels import case_of, check_in_library, trial_keywords
from derive.verify.oracle import evaluate, row_loss
from derive.verify.tally import RELATIVE, Tally

_DIGITS = 20
_CUTS = (-0.375, 0.125, 0.125 + 2.0**-30, 0.5)  # one class is very narrow
_ETAS = (0.25, -1.5, 6.0)
_SPLITS = (0, 1, -1, 4, -4, 16, -16)  # so that quadrature meets the peak
_LIBRARY_CUTS = (-0.375, 0.125, 0.125 + 2.0**-10)  # narrower, and even float64 would cancel far out
_LIBRARY_ETAS = (*_ETAS, -17.25, 40.0, -40.0)
_LIBRARY_DIGITS = 100  # a second difference loses 45
_TYPED_CDF_DIGITS = 450  # its upper tail is 1 - F, which at 40 standard deviations loses 350 more


def _behind_curve(model: Model) -> SimpleNamespace:
    """Return the functions that a module with a curve calls, in which the latent mean is linear."""
    return SimpleNamespace(
        prediction=lambda *problem, **named: ordered_probabilities(model, *problem, *named.values()),
        cost_function=lambda *problem, **named: ordered_cost(model, *problem, *named.values())[0],
        gradient=lambda *problem, **named: ordered_cost(model, *problem, *named.values())[1:],
    )


def check_ordered(derivation: ModelDerivation, emitted: ModuleType) -> Finding:
    """Compare each class's probability, its cost, and its slopes in W and in the cuts."""
    spec = derivation.spec
    point = trial_points(derivation.spec, "near")[0]
    module = emitted if spec.curve is None else _behind_curve(emitted.MODEL)
    keywords = {p.keyword: float(point[p.symbol]) for p in spec.keywords}
    named = {p.name: mp.mpf(keywords[p.keyword]) for p in spec.keywords}
    kinks = (value_at(at, point) for at in find_split_points(derivation.formula, ERROR))
    splits = sorted({*_SPLITS, *(float(at) for at in kinks if at is not None)})

    def density(e: Any) -> Any:
        return evaluate(spec.formula.tree, {"e": e, "y": e, "mu": mp.zero, **named}) if mp.isfinite(e) else 0

    tally = Tally("accuracy of the classes", absolute=RELATIVE)
    for eta in _ETAS:
        edges = [-mp.inf, *(mp.mpf(cut) - eta for cut in _CUTS), mp.inf]
        probabilities = module.prediction([[1.0]], [eta], _CUTS, **keywords)[0]
        for k, (low, high) in enumerate(zip(edges, edges[1:], strict=False)):
            with mp.workdps(_DIGITS):
                mass = mp.quad(density, [low, *(at for at in splits if low < at < high), high])
                at_low, at_high = density(low), density(high)
            if not mass > 10.0 ** -(_DIGITS // 2 + 1):  # quadrature's error is absolute
                continue
            problem = ([[1.0]], [k], [eta], _CUTS)
            dW, dcuts = module.gradient(*problem, **keywords)
            place = f"y = {k}, eta = {eta:g}"
            tally.compare("prediction", place, probabilities[k], mass, scale=0)
            for j, slope in enumerate(dcuts):
                tally.compare(f"d/d cuts[{j}]", place, slope, {k - 1: at_low, k: -at_high}.get(j, 0) / mass)
            if spec.prior is None:  # otherwise these hold its penalty, and have a check of their own
                tally.compare(
                    "cost_function", place, module.cost_function(*problem, **keywords), -mp.log(mass)
                )
                tally.compare("d/d W", place, dW[0], (at_high - at_low) / mass)
    return tally.finding()


def check_ordered_autodiff(derivation: ModelDerivation, style: str, module: ModuleType) -> list[Finding]:
    """Compare a library's loss, and its derivatives in eta and the cuts.

    The noise's CDF serves as the truth, since `check_ordered` holds it against the typed density.
    """
    spec = derivation.spec
    values = trial_keywords(spec, 0)

    @cache
    def tail(kind: str, e: Any) -> Any:
        named = {name: mp.mpf(value) for name, value in {**values, "e": e, "y": e, "mu": 0}.items()}
        return (
            mp.exp(-row_loss(derivation, kind, named))
            if mp.isfinite(e)
            else mp.mpf((e > 0) == (kind == "left"))
        )

    def truth(_: object, label: int, vector: list[Any]) -> Any:
        eta, *cuts = vector
        low, high = (end - eta for end in [-mp.inf, *cuts, mp.inf][label : label + 2])
        kind = "right" if low > 0 else "left"  # the smaller tails
        return -mp.log(abs(tail(kind, high) - tail(kind, low)))

    def loss(label: Any, vector: Any, **keywords: float) -> Any:
        return module.loss(label, vector[0], vector[1:], **keywords)

    with mp.workdps(_TYPED_CDF_DIGITS if spec.cdf else _LIBRARY_DIGITS):
        cases = [
            case_of(spec, truth, values, label, (eta, *_LIBRARY_CUTS))
            for eta in _LIBRARY_ETAS
            for label in range(len(_LIBRARY_CUTS) + 1)
        ]
    return check_in_library(cases, loss, style, module)
