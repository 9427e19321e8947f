"""A typed prior to its penalty, and to the facts about its form that decide how it is fitted."""

from dataclasses import dataclass

import sympy as sp

from derive.errors import SpecError
from derive.spec.functions import Abs
from derive.spec.prior import COEFFICIENT
from derive.spec.types import ModelSpec
from derive.symbolic.breakpoints import branch_at, find_breakpoints, roots_of_every_branch
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import Unsolved
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import split_log
from derive.symbolic.probes import DIGITS, Trial, trial_values, value_at
from derive.symbolic.smoothness import vanishing_exponents

w = COEFFICIENT
_NEAR = sp.Rational(1, 10**40)  # to either side of a point: too short to pass a breakpoint
_JUMP = 1e-15  # across that distance, nothing continuous changes by as much
_TRIAL_COEFFICIENTS = [0, *(side * sp.Rational(sevenths, 7) for sevenths in (1, 10, 200) for side in (1, -1))]
_USE_BOUNDS = "type a density, not a penalty; to limit a coefficient, give `fit` its `bounds`"


@dataclass(frozen=True)
class PriorDerivation:
    """-log prior = penalty + constant, in COEFFICIENT and the settings. A typed penalty is kept whole."""

    penalty: sp.Expr
    constant: sp.Expr
    slopes: tuple[sp.Expr, sp.Expr]  # of the penalty, just below and just above 0
    rate: sp.Expr  # half their difference
    ridge: sp.Expr | None  # if penalty = rate*|w| + ridge/2*w^2
    convex: bool  # proved


def _refuse_zeros(whole: sp.Expr, defaults: Trial) -> None:
    for point in _TRIAL_COEFFICIENTS:
        if value_at(whole, {**defaults, w: sp.S(point)}) is None:
            problem = f"must be positive and finite at every `w`, and is not at w = {float(point):.3g}"
            raise SpecError(problem, "prior", hint=_USE_BOUNDS)
    if whole.has(sp.oo, -sp.oo):
        raise SpecError("must be positive at every `w`", "prior", hint=_USE_BOUNDS)


def _refuse_infinities(penalty: sp.Expr, defaults: Trial) -> None:
    values = (value_at(penalty, {**defaults, w: sp.S(point)}) for point in _TRIAL_COEFFICIENTS)
    if penalty.has(sp.oo, -sp.oo) or any(value is None for value in values):
        hint = "to limit a coefficient, give `fit` its `bounds`"
        raise SpecError("must be finite at every `w`", "penalty", hint=hint)


def _jumps(expr: sp.Expr, place: sp.Expr, trial: Trial) -> bool:
    below, above = (value_at(expr, {**trial, w: place + side * _NEAR}) for side in (-1, 1))
    return below is None or above is None or bool(abs(above - below) > _JUMP * (1 + abs(above)))


def _changes_case_elsewhere(whole: sp.Expr, trials: list[Trial], key: str) -> bool:
    """Tell whether there is a breakpoint besides 0. Refuse a jump anywhere, and a kink there."""
    try:
        breakpoints = find_breakpoints(whole, w, roots_of_every_branch)
    except Unsolved:
        raise SpecError("changes case at a `w` that cannot be solved for", key) from None
    places = [(at, trial) for trial in trials for p in breakpoints if (at := value_at(p, trial)) is not None]
    for at, trial in places:
        if _jumps(whole, at, trial):
            raise SpecError(f"jumps at w = {float(at):.6g}, and derivatives cannot see a jump", key)
        if not at.is_zero and _jumps(derivative(whole, w), at, trial):
            hint = "to shrink towards other values, move them into an offset"
            problem = f"has a kink at w = {float(at):.6g}; only a kink at 0 is supported"
            raise SpecError(problem, key, hint=hint)
    return any(not at.is_zero for at, _ in places)


def _beside_zero(whole: sp.Expr, defaults: Trial, signs: Signs, key: str) -> list[sp.Expr]:
    """Return the smooth expressions that hold just below and just above 0."""
    if any(signs.interval(k).low.at < 2 for k in vanishing_exponents(whole, w, signs)):
        problem = "may have a cusp, where its curvature is unbounded, which is not supported"
        raise SpecError(problem, key, hint="a power of abs(w) must be typed as 1, or as a number from 2 up")
    point = {name: value.evalf(DIGITS) for name, value in defaults.items()}
    return [branch_at(whole, {**point, w: side * _NEAR.evalf(DIGITS)}) for side in (-1, 1)]


def derive_prior(spec: ModelSpec, signs: Signs) -> PriorDerivation | None:
    """Derive the penalty and its facts from the typed prior or penalty alone."""
    if spec.prior is None:
        return None
    trials = trial_values(spec.parameters, "near")
    if spec.has_penalty:
        whole = spec.prior.expr
        _refuse_infinities(whole, trials[0])
    else:
        whole = -split_log(spec.prior.expr, signs)
        _refuse_zeros(-sp.log(spec.prior.expr) if signs.nonnegative(-spec.prior.expr) else whole, trials[0])
    has_other_cases = _changes_case_elsewhere(whole, trials, spec.prior.key)
    sides = _beside_zero(whole, trials[0], signs, spec.prior.key)
    below, above = (derivative(side, w).xreplace({w: sp.S.Zero}) for side in sides)
    rate = sp.factor_terms((above - below) / 2)
    curvatures = [derivative(derivative(s, w), w) for s in sides]
    is_elastic = (
        not (has_other_cases or curvatures[1].has(w))
        and sp.expand(curvatures[1] - curvatures[0]) == sp.expand(below + above) == 0
    )
    ridge = sp.factor_terms(curvatures[1]) if is_elastic else None
    if any((value_at(part, trials[0]) or 0) < 0 for part in (rate, ridge or sp.S.Zero)):
        if spec.has_penalty:
            raise SpecError("falls to both sides of w = 0; is there a minus sign too many?", "penalty")
        raise SpecError("grows to both sides of w = 0; is a minus sign missing?", "prior", hint=_USE_BOUNDS)
    if ridge is None:
        constant, penalty = whole.as_independent(w, as_Add=True)
    else:
        constant = sides[1].xreplace({w: sp.S.Zero})
        penalty = rate * Abs(w) + ridge / 2 * w**2
    if spec.has_penalty:
        constant, penalty = sp.S.Zero, penalty + constant
    convex = is_elastic or signs.nonnegative(derivative(derivative(whole, w), w))
    return PriorDerivation(penalty, constant, (below, above), rate, ridge, convex)
