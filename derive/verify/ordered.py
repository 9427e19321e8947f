"""Holds the code of ordered classes against mpmath's integral of the typed noise."""

from types import ModuleType
from typing import Any

import numpy as np
from mpmath import mp

from derive.symbolic.breakpoints import find_split_points
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import trial_points, value_at
from derive.verify.findings import Finding
from derive.verify.oracle import evaluate

_TOLERANCE = 1e-8  # relative
_DIGITS = 20
_CUTS = (-0.375, 0.125, 0.125 + 2.0**-30, 0.5)  # one class is very narrow
_ETAS = (0.25, -1.5, 6.0)
_SPLITS = (0, 1, -1, 4, -4, 16, -16)  # so that quadrature meets the peak


def check_ordered(derivation: ModelDerivation, module: ModuleType) -> Finding:
    """Compare each class's probability, its cost, and its slopes in W and in the cuts."""
    spec, point = derivation.spec, trial_points(derivation.spec, "near")[0]
    keywords = {p.keyword: float(point[p.symbol]) for p in spec.parameters}
    named = {p.name: mp.mpf(keywords[p.keyword]) for p in spec.parameters}
    kinks = (value_at(at, point) for at in find_split_points(derivation.formula, ERROR))
    splits = sorted({*_SPLITS, *(float(at) for at in kinks if at is not None)})

    def density(e: Any) -> Any:
        return evaluate(spec.formula.tree, {"e": e, "y": e, "mu": mp.zero, **named}) if mp.isfinite(e) else 0

    pairs = []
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
            by_cut = [{k - 1: at_low, k: -at_high}.get(j, 0) / mass for j in range(len(_CUTS))]
            found = [probabilities[k], module.cost_function(*problem, **keywords), dW[0], *dcuts]
            truths = [mass, -mp.log(mass), (at_high - at_low) / mass, *by_cut]
            scales = [mass, *(1 + abs(truth) for truth in truths[1:])]
            compared = list(zip(found, truths, scales, strict=True))
            if spec.prior is not None:  # the cost and dW hold its penalty, and have a check of their own
                del compared[1:3]
            pairs += [(k, eta, *each) for each in compared]
    wrong = [pair for pair in pairs if not abs(pair[2] - pair[3]) <= _TOLERANCE * pair[4]]
    detail = f"{len(pairs)} values are within {_TOLERANCE:g} of mpmath"
    if wrong:
        k, eta, value, truth, _ = wrong[0]
        detail = f"{len(wrong)} of {len(pairs)} values are off; for class {k} at eta = {eta:g}, "
        detail += f"one is {np.float64(value):.12g} and should be {float(truth):.12g}"
    return Finding("accuracy of the classes", bool(pairs) and not wrong, detail)
