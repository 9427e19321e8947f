"""Small concrete data sets on which a derivation's claims are evaluated."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import sympy as sp
from mpmath import mp

from derive.steps.notation import parameter_symbol
from derive.symbolic.joints import Point, trial_points, value_at
from derive.symbolic.links import INVERSE_LINKS
from derive.symbolic.model import ModelDerivation
from derive.verify.precise import evaluate
from derive.verify.terms import Scope

_R = sp.Rational
_ETAS = (_R(-19, 23), _R(5, 19), _R(37, 29), _R(-3, 31), _R(53, 17), _R(2, 3))
_MOST_ROWS = 10


def precise(value: sp.Expr) -> Any:
    return mp.convert(sp.N(value, mp.dps))


def _targets(model: ModelDerivation) -> list[sp.Expr]:
    """Return values of y, among them those that the formula compares it with."""
    support, y = model.spec.support, model.spec.y
    targets = [point[y] for point in trial_points(model.spec)]
    for test in sp.ordered(model.formula.atoms(sp.core.relational.Relational)):
        for level in (side for side in test.args if side.is_Rational and test.free_symbols == {y}):
            near = (0, 1, -1) if support.discrete else (_R(1, 97), _R(-1, 97))
            level = sp.floor(level) if support.discrete else level
            targets += [level + d for d in near if support.low <= level + d <= support.high]
    return list(dict.fromkeys(targets))


def _candidates(model: ModelDerivation, point: Point) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield pairs of y and eta: first one within each case, and then unremarkable ones."""
    targets = _targets(model)
    for k in range(len(model.joints or ()) + 1):
        y = targets[k % len(targets)]
        found = (value_at(joint, {**point, model.spec.y: y}) for joint in model.joints or ())
        joints = sorted({joint for joint in found if joint is not None})
        if joints:
            gaps = list(pairwise([joints[0] - 2, *joints, joints[-1] + 2]))
            low, high = gaps[k % len(gaps)]
            yield y, low + (high - low) * _R(11, 19)
    for shift in range(len(_ETAS)):
        yield from ((y, _ETAS[(k + shift) % len(_ETAS)]) for k, y in enumerate(targets))
    yield from ((y, y + eta / 100) for y in targets for eta in _ETAS)  # for a narrow density


def _is_possible(model: ModelDerivation, point: Point, y: sp.Expr, eta: sp.Expr) -> bool:
    spec = model.spec
    mu = precise(INVERSE_LINKS[spec.predicts.link](eta))
    bounds = model.signs.interval(spec.predicts.symbol)
    values = {"e": precise(y) - mu, "y": precise(y), spec.predicts.name: mu}
    values |= {p.name: precise(point[p.symbol]) for p in spec.parameters}
    try:
        value = bounds.low.at < mu < bounds.high.at and evaluate(spec.formula.tree, values)
    except (ArithmeticError, ValueError, TypeError):
        return False
    return isinstance(value, mp.mpf) and mp.isfinite(value) and (value > 0 or not model.likelihood)


def model_scenes(model: ModelDerivation) -> Iterator[Scope]:
    """Yield data sets of two features: one with the settings at their defaults, and one with other values."""
    W, b = mp.matrix([mp.mpf(7) / 9, mp.mpf(-6) / 11]), mp.mpf(4) / 13
    wanted = min(_MOST_ROWS, max(4, len(_targets(model)), len(model.joints or ()) + 1))
    scenes = 0
    for point in trial_points(model.spec):
        rows: list[Scope] = []
        for y, eta in _candidates(model, point):
            if len(rows) < wanted and _is_possible(model, point, y, eta):
                first = mp.mpf(5 * len(rows) - 8) / 7
                second = (precise(eta) - b - W[0] * first) / W[1]
                rows.append({"y": precise(y), "x": mp.matrix([first, second])})
        if len(rows) > 2 and (scenes := scenes + 1) <= 2:
            yield {
                **{parameter_symbol(p).name: precise(point[p.symbol]) for p in model.spec.parameters},
                **{"W": W, "b": b, "m": mp.mpf(len(rows)), "n": 2, "j": scenes - 1, "rows": rows},
                **{
                    "X": mp.matrix([list(row["x"]) for row in rows]),
                    "pi": +mp.pi,
                    "alpha": mp.mpf(10) ** -25,
                },
            }
