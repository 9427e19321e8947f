"""How smooth a row's loss is in eta and the other estimates: where it changes case, and what jumps there."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import mpmath
import sympy as sp

from derive.spec.types import ModelSpec, ParameterSpec
from derive.symbolic.breakpoints import boundaries, find_breakpoints, roots_of_every_branch, switches
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import NOT_REAL, Unsolved
from derive.symbolic.intervals import Signs
from derive.symbolic.links import ETA, INVERSE_LINKS, LINKS
from derive.symbolic.probes import Point, Settings, trial_points, trial_values, value_at

NEGLIGIBLE = 1e-20  # far above the rounding of `value_at`, and far below what a double can show beside 1
_STEP = sp.Rational(1, 10**20)  # to either side of a breakpoint: too short to pass the next one
_JUMP_RETAINED = 0.99  # a true jump stays as the step shrinks; a steep slope does not
# A parameter is tried for a change of case at these points, spread over its domain. None is a round number.
_SCAN = (-15.47, -4.14, -1.56, -0.44, 0.11, 0.61, 1.68, 4.22, 15.58)
_SPREADS = {"real": mpmath.sinh, "positive": mpmath.exp, "unit": mpmath.sigmoid}
_GUARD_JUMP = 1e-2  # a guard against 0/0, as in `if xi < 1e-6`, leaves a smaller jump, in all rows at once
_MOST_STEPS = 200  # of the search for a crossing
_CROSSING_DIGITS = 70  # so that the finer step, of 1e-40, straddles the crossing


def breakpoints_in_eta(formula: sp.Expr, predicts: ParameterSpec) -> tuple[sp.Expr, ...] | None:
    """Return every eta at which a formula in mu may change case, or None if one has no closed form."""
    try:
        roots = find_breakpoints(formula, predicts.symbol, roots_of_every_branch)
    except Unsolved:
        return None
    etas = {LINKS[predicts.link](root) for root in roots}
    return tuple(sp.ordered(eta for eta in etas if not eta.has(*NOT_REAL)))


def _change_across(expr: sp.Expr, point: Point, moving: sp.Symbol, step: sp.Expr) -> sp.Expr:
    before, after = (value_at(expr, {**point, moving: point[moving] + side * step}) for side in (-1, 1))
    return sp.S.Zero if before is None or after is None else after - before


def _jump_at(expr: sp.Expr, point: Point, moving: sp.Symbol) -> sp.Expr | None:
    fine = _change_across(expr, point, moving, _STEP**2)
    if abs(fine) <= NEGLIGIBLE:
        return None
    return fine if abs(fine) > abs(_change_across(expr, point, moving, _STEP)) * _JUMP_RETAINED else None


def jumps(
    expr: sp.Expr, breakpoints: Sequence[sp.Expr], spec: ModelSpec, settings: Settings = "near"
) -> Iterator[tuple[Point, sp.Expr]]:
    """Yield each trial point, eta included, at which an expression in eta jumps, with the jump."""
    for point in trial_points(spec, settings):
        for place in breakpoints:
            eta = value_at(place, point)
            if eta is not None and (jump := _jump_at(expr, {**point, ETA: eta}, ETA)) is not None:
                yield {**point, ETA: eta}, jump


def _crossings(boundary: sp.Expr, point: Point, parameter: ParameterSpec) -> Iterator[sp.Expr]:
    """Yield the values of a parameter at which a boundary changes sign. They need have no closed form."""

    def height(value: mpmath.mpf) -> mpmath.mpf:
        found = value_at(boundary, {**point, parameter.symbol: sp.Float(value, _CROSSING_DIGITS)})
        return mpmath.nan if found is None else mpmath.mpf(found)

    scan = [mpmath.mpf(_SPREADS[parameter.domain](t)) for t in _SCAN]
    for (low, before), (high, after) in pairwise((value, height(value)) for value in scan):
        if before * after < 0:
            with mpmath.workdps(_CROSSING_DIGITS):
                root = mpmath.findroot(height, (low, high), "illinois", verify=False, maxsteps=_MOST_STEPS)
            yield sp.Float(root, _CROSSING_DIGITS)


def jumps_with(formula: sp.Expr, parameter: ParameterSpec, spec: ModelSpec) -> bool:
    """Whether a formula in y and mu jumps where another parameter takes it from one case to the next."""
    x = parameter.symbol
    turning = [boundary for boundary in dict.fromkeys(boundaries(formula, x)) if boundary.has(x)]
    if not turning or not formula.has(sp.Piecewise, sp.sign):  # abs, min and max are continuous
        return False
    points = [
        {**values, **row} for row in trial_points(spec, "near") for values in trial_values([spec.predicts])
    ]
    for point, boundary in product(points, turning):
        allowed = 0 if boundary.has(*spec.per_row, spec.predicts.symbol) else _GUARD_JUMP
        found = (_jump_at(formula, {**point, x: at}, x) for at in _crossings(boundary, point, parameter))
        if any(jump is not None and abs(jump) > allowed for jump in found):
            return True
    return False


def vanishing_exponents(loss: sp.Expr, mu: sp.Symbol, signs: Signs) -> list[sp.Expr]:
    """Return the fractional or symbolic exponents of bases that reach 0 at a breakpoint, as in abs(e)^p."""
    return [
        power.exp
        for power in loss.atoms(sp.Pow)
        if not power.exp.is_Integer and switches(power.base, mu) and not signs.positive(power.base)
    ]


def is_piecewise_linear(loss: sp.Expr, predicts: ParameterSpec) -> bool:
    """Whether the loss has no curvature in eta between its breakpoints."""
    in_eta = loss.xreplace({predicts.symbol: INVERSE_LINKS[predicts.link](ETA)})
    return derivative(derivative(sp.expand_log(in_eta), ETA), ETA) == 0
