"""Whether a loss is convex in eta."""

import sympy as sp

from derive.symbolic.calculus import derivative
from derive.symbolic.joints import gaps, trial_points, value_at
from derive.symbolic.links import ETA
from derive.symbolic.model import ModelDerivation
from derive.symbolic.signs import Signs

_TRIAL_ETAS = [sp.Rational(sevenths, 7) for sevenths in (3, -3, 10, -10, 22, -22, 45, -45)]


def is_convex(derivation: ModelDerivation, curvature: sp.Expr, signs: Signs) -> bool | None:
    """Return True if the curvature is never negative and each kink bends up, False on a counter-example."""
    spec = derivation.spec
    slope = derivative(derivation.in_eta(derivation.objective), ETA)
    if derivation.kinked and any(jump < 0 for _, jump in gaps(slope, derivation.joints or (), spec)):
        return False
    if derivation.joints is not None and signs.nonnegative(curvature):
        return True
    bend = derivative(slope, ETA)
    for point in trial_points(spec)[:2]:
        values = (value_at(bend, {**point, ETA: eta}) for eta in _TRIAL_ETAS)
        if any(value is not None and value < -1e-20 for value in values):
            return False
    return None
