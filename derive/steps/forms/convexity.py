"""For which values of its parameters a loss is convex, and why another loss is convex for none."""

import math
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from derive.spec.types import ParameterSpec
from derive.symbolic.breakpoints import branch_at
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import limit_at
from derive.symbolic.intervals import DOMAINS, Interval
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import Trial, trial_points, value_at
from derive.symbolic.smoothness import NEGLIGIBLE, jumps, vanishing_exponents

_FAR = sp.Integer(10) ** 12  # past every breakpoint at a trial point
_STEP = sp.Rational(1, 10**20)  # to either side of a breakpoint


class Range(NamedTuple):
    """The values of a parameter between two ends, which belong to it. None is the end of its domain."""

    parameter: ParameterSpec
    low: sp.Expr | None
    high: sp.Expr | None


def defaults(model: ModelDerivation) -> Trial:
    return {p.symbol: p.value for p in model.spec.parameters if p.value is not None}


def _slope(model: ModelDerivation) -> sp.Expr:
    return derivative(model.in_eta(model.objective), ETA)


def exponents(model: ModelDerivation) -> list[sp.Expr]:
    """Return the exponents, as in abs(e)^p, on which the smoothness at a breakpoint depends."""
    mu = model.spec.predicts.symbol
    objective = model.objective.xreplace({ERROR: model.spec.y - mu})
    return list(sp.ordered(set(vanishing_exponents(objective, mu, model.signs))))


def slope_jumps(model: ModelDerivation) -> list[sp.Expr]:
    """Return the jumps of the slope at its breakpoints, with the settings at their defaults.

    An exponent under 1 makes the slope infinite, which is no jump: no subgradient stands for it.
    """
    found = jumps(_slope(model), model.breakpoints or (), model.spec, "default")
    powers = exponents(model)
    return [jump for point, jump in found if all((value_at(k, point) or 1) >= 1 for k in powers)]


def is_kinked_by_default(model: ModelDerivation) -> bool:
    """Whether the slope may jump when the settings have their defaults."""
    if not model.kinked or model.breakpoints is None:
        return model.kinked
    lowest = (model.signs.interval(k.xreplace(defaults(model))).low.at for k in exponents(model))
    return any(k <= 1 for k in lowest) or bool(slope_jumps(model))


def _has_concave_kink(model: ModelDerivation, values: Trial) -> bool:
    slope = _slope(model)
    for trial in trial_points(model.spec, "default") if model.breakpoints else ():
        point = {**trial, **values}
        for eta in (value_at(place, point) for place in model.breakpoints or ()):
            sides = [
                None if eta is None else value_at(slope, {**point, ETA: eta + s}) for s in (-_STEP, _STEP)
            ]
            if None not in sides and sides[1] - sides[0] < -math.sqrt(NEGLIGIBLE):  # type: ignore[operator]
                return True
    return False


def is_convex_at(model: ModelDerivation, curvature: sp.Expr, values: Trial) -> bool:
    """Whether the loss is proved convex when some parameters have given values."""
    there = curvature.xreplace(values)
    if model.breakpoints is None or there.has(sp.nan, sp.zoo):
        return False
    return model.signs.nonnegative(there) and not _has_concave_kink(model, values)


def _is_convex_within(
    model: ModelDerivation, curvature: sp.Expr, theta: sp.Symbol, low: sp.Expr, high: sp.Expr
) -> bool:
    signs = model.signs.given({theta: Interval.between(float(low), float(high))})
    inside = low + 1 if high.is_infinite else high - 1 if low.is_infinite else (low + high) / 2
    return signs.nonnegative(curvature) and not _has_concave_kink(model, {theta: inside})


def _thresholds(curvature: sp.Expr, parameter: ParameterSpec) -> list[sp.Expr]:
    """Return the ends of a parameter's domain, and between them where a linear term in it changes sign."""
    theta = parameter.symbol
    domain = DOMAINS[parameter.domain]
    linear = (s for s in curvature.atoms(sp.Add) if s.free_symbols == {theta} and s.diff(theta).is_Rational)
    roots = {sp.S.Zero, *(-s.xreplace({theta: sp.S.Zero}) / s.diff(theta) for s in linear)}
    low, high = (sp.nsimplify(end.at) for end in domain)
    return [low, *sorted(root for root in roots if root.is_Rational and low < root < high), high]


def convex_range(model: ModelDerivation, curvature: sp.Expr) -> Range | None:
    """Return the last stretch of one parameter on which the loss is proved convex, its ends included."""
    if model.breakpoints is None:
        return None
    for parameter in (p for p in model.spec.parameters if curvature.has(p.symbol)):
        theta = parameter.symbol
        ends = _thresholds(curvature, parameter)
        stretch: list[sp.Expr] = []
        for low, high in reversed(list(pairwise(ends))):
            own = [end for end in (low, high) if end not in (ends[0], ends[-1])]
            holds = _is_convex_within(model, curvature, theta, low, high) and all(
                is_convex_at(model, curvature, {theta: end}) for end in own
            )
            if holds:
                stretch += [high, low]
            elif stretch:
                break
        if stretch and (stretch[-1], stretch[0]) != (ends[0], ends[-1]):
            return Range(
                parameter, *(None if e in (ends[0], ends[-1]) else e for e in (stretch[-1], stretch[0]))
            )
    return None


def _tails(model: ModelDerivation, expr: sp.Expr, variable: sp.Symbol) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return the branch of an expression far out on each side, with the infinity of that side."""
    point = trial_points(model.spec, "default")[0]
    try:
        return [(branch_at(expr, {**point, variable: side * _FAR}), side * sp.oo) for side in (-1, 1)]
    except TypeError:  # it is not real there
        return [(sp.nan, sp.oo)]


def slope_vanishes(model: ModelDerivation, slope: sp.Expr) -> bool:
    """Whether the slope in the error is a ratio of polynomials that tends to 0 on both sides."""

    def vanishes(tail: sp.Expr) -> bool:
        if tail.has(sp.nan) or not tail.is_rational_function(ERROR):
            return False
        top, bottom = sp.fraction(sp.together(tail))
        return bool(top == 0 or sp.degree(top, ERROR) < sp.degree(bottom, ERROR))

    return model.residual and all(vanishes(tail) for tail, _ in _tails(model, slope, ERROR))


def _is_bounded(model: ModelDerivation, loss: sp.Expr, variable: sp.Symbol) -> bool:
    if model.spec.predicts.link == "identity" and model.spec.predicts.domain != "real":
        return False  # on a half-line, a bounded function may be convex
    limits = (limit_at(tail, variable, end) for tail, end in _tails(model, loss, variable))
    return loss.has(variable) and not any(limit.has(sp.nan, sp.oo, -sp.oo, sp.zoo) for limit in limits)


def is_bounded(model: ModelDerivation) -> bool:
    """Whether a loss of the error alone has a finite limit on both sides."""
    return model.residual and _is_bounded(model, model.objective, ERROR)


def bounded_outcome(model: ModelDerivation) -> int | None:
    """Return a discrete target whose loss has a finite limit at both ends of the linear predictor."""
    support = model.spec.support
    loss = model.in_eta(model.objective)
    outcomes = support.outcomes or ((0,) if support.discrete else ())
    at = ((y, loss.xreplace({model.spec.y: sp.Integer(y)})) for y in outcomes)
    return next((y for y, its_loss in at if _is_bounded(model, its_loss, ETA)), None)
