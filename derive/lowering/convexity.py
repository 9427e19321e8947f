"""Whether a loss is convex in eta."""

import sympy as sp

from derive.spec.higher_functions import HigherFunction
from derive.spec.normalizer import Mass, without_mass
from derive.symbolic.calculus import derivative
from derive.symbolic.exponential_family import canonical_form
from derive.symbolic.intervals import Signs
from derive.symbolic.links import ETA
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import Settings, trial_points, value_at
from derive.symbolic.smoothness import NEGLIGIBLE, jumps

_TRIAL_ETAS = [sp.Rational(sevenths, 7) for sevenths in (3, -3, 10, -10, 22, -22, 45, -45)]


def is_convex(derivation: ModelDerivation, curvature: sp.Expr, signs: Signs) -> bool | None:
    """Return True if the curvature is never negative and each kink is convex, or if it is a variance.

    Return False on a counter-example with the settings at their defaults, and otherwise None.
    """
    spec = derivation.spec
    slope = derivative(derivation.in_eta(without_mass(derivation.objective)), ETA)
    if any(mass.has(spec.predicts.symbol) for mass in derivation.objective.atoms(Mass)):
        # The curvature is the formula's, less its mean, plus the variance of the slope.
        return True if derivation.breakpoints == () and not derivative(slope, ETA).has(spec.y) else None

    def has_concave_kink(settings: Settings) -> bool:
        kinks = jumps(slope, derivation.breakpoints or (), spec, settings) if derivation.kinked else ()
        return any(jump < 0 for _, jump in kinks)

    if derivation.breakpoints is not None and signs.nonnegative(curvature) and not has_concave_kink("wide"):
        return True
    second = derivative(slope, ETA)
    if second.has(HigherFunction):  # seconds of mpmath, for no more than a word of the derivation
        return None
    points = trial_points(spec, "default")[:2]
    values = (value_at(second, {**point, ETA: eta}) for point in points for eta in _TRIAL_ETAS)
    if has_concave_kink("default") or any(value is not None and value < -NEGLIGIBLE for value in values):
        return False
    return True if canonical_form(derivation) else None
