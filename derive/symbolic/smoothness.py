"""How smooth a row's loss is in eta: where it changes case, and what jumps there."""

from collections.abc import Iterator, Sequence

import sympy as sp

from derive.spec.types import ModelSpec, Parameter
from derive.symbolic.breakpoints import find_breakpoints, roots_of_every_branch, switches
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import NOT_REAL, Unsolved
from derive.symbolic.intervals import Signs
from derive.symbolic.links import ETA, INVERSE_LINKS, LINKS
from derive.symbolic.probes import Point, Settings, trial_points, value_at

NEGLIGIBLE = 1e-20  # far above the rounding of `value_at`, and far below what a double can show beside 1
_STEP = sp.Rational(1, 10**20)  # to either side of a breakpoint: too short to pass the next one
_JUMP_RETAINED = 0.99  # a true jump stays as the step shrinks; a steep slope does not


def breakpoints_in_eta(formula: sp.Expr, predicts: Parameter) -> tuple[sp.Expr, ...] | None:
    """Return every eta at which a formula in mu may change case, or None if one has no closed form."""
    try:
        roots = find_breakpoints(formula, predicts.symbol, roots_of_every_branch)
    except Unsolved:
        return None
    etas = {LINKS[predicts.link](root) for root in roots}
    return tuple(sp.ordered(eta for eta in etas if not eta.has(*NOT_REAL)))


def _change_across(expr: sp.Expr, point: Point, eta: sp.Expr, step: sp.Expr) -> sp.Expr:
    before, after = (value_at(expr, {**point, ETA: eta + side * step}) for side in (-1, 1))
    return sp.S.Zero if before is None or after is None else after - before


def jumps(
    expr: sp.Expr, breakpoints: Sequence[sp.Expr], spec: ModelSpec, settings: Settings = "near"
) -> Iterator[tuple[Point, sp.Expr]]:
    """Yield each trial point, eta included, at which an expression in eta jumps, with the jump."""
    for point in trial_points(spec, settings):
        for place in breakpoints:
            eta = value_at(place, point)
            if eta is None:
                continue
            coarse, fine = (_change_across(expr, point, eta, step) for step in (_STEP, _STEP**2))
            if abs(fine) > max(abs(coarse) * _JUMP_RETAINED, NEGLIGIBLE):
                yield {**point, ETA: eta}, fine


def vanishing_exponents(loss: sp.Expr, mu: sp.Symbol, signs: Signs) -> list[sp.Expr]:
    """Return the fractional or symbolic exponents of bases that reach 0 at a breakpoint, as in abs(e)^p."""
    return [
        power.exp
        for power in loss.atoms(sp.Pow)
        if not power.exp.is_Integer and switches(power.base, mu) and not signs.positive(power.base)
    ]


def is_piecewise_linear(loss: sp.Expr, predicts: Parameter) -> bool:
    """Whether the loss has no curvature in eta between its breakpoints."""
    in_eta = loss.xreplace({predicts.symbol: INVERSE_LINKS[predicts.link](ETA)})
    return derivative(derivative(sp.expand_log(in_eta), ETA), ETA) == 0
