"""Where a loss changes case, and what its slope does there."""

import sympy as sp

from derive.notation.shortest import tidy
from derive.notation.tree import Term, compare, partial, prime
from derive.steps.model.gradient import Gradient
from derive.steps.model.symbols import Regression, e, ell
from derive.steps.outline import Prose, equal
from derive.steps.writer import listed, only_if
from derive.symbolic.breakpoints import branch_at
from derive.symbolic.links import INVERSE_LINKS
from derive.symbolic.model import ERROR
from derive.symbolic.probes import trial_points, value_at

_NEAR = sp.Rational(1, 10**20)  # closer than any two breakpoints at a trial point
_DIGITS = 40  # enough to tell the sides of a breakpoint apart at that distance
_MOST_BREAKPOINTS, _LONGEST_BREAKPOINT = 5, 12  # more of them, or larger terms, are not listed


def _sides(r: Regression, expr: sp.Expr, variable: sp.Symbol, place: sp.Expr) -> list[sp.Expr] | None:
    """Return the branches just below and just above a breakpoint, if all trial points agree on them."""
    found = set()
    for trial in trial_points(r.model.spec, "near"):
        at = value_at(place, trial)
        if at is None:
            return None
        point = {name: value.evalf(_DIGITS) for name, value in trial.items()}
        try:
            found.add(tuple(branch_at(expr, {**point, variable: at + side * _NEAR}) for side in (-1, 1)))
        except TypeError:  # the formula is not real on one side
            return None
    return list(found.pop()) if len(found) == 1 else None


def _breakpoints(r: Regression) -> list[sp.Expr]:
    """Return the breakpoints in increasing order, as values of the error or else of the prediction."""
    spec, in_eta = r.model.spec, r.model.breakpoints or ()
    if r.model.residual:
        places = [sp.expand_mul(spec.y - eta) for eta in in_eta]
    else:
        places = [tidy(INVERSE_LINKS[spec.predicts.link](eta), r.show) for eta in in_eta]
    trial = trial_points(spec, "near")[0]
    return sorted(places, key=lambda place: value_at(place, trial) or 0)


def _may_change_case(r: Regression, variable: sp.Symbol, place: sp.Expr) -> bool:
    sides = _sides(r, r.objective, variable, place)
    return sides is None or sides[0] != sides[1]


def _one_sided_slopes(gradient: Gradient, variable: sp.Symbol, place: sp.Expr) -> list[sp.Expr] | None:
    """Return the slopes just below and just above a breakpoint, if they are certain and finite."""
    r = gradient.r
    if r.model.cusped or r.model.objective.has(sp.oo):
        return None
    sides = _sides(r, gradient.direct, variable, place)
    if sides is None:
        return None
    slopes = [tidy(side.xreplace({variable: place}), r.show) for side in sides]
    return None if sp.Tuple(*slopes).has(sp.nan, sp.zoo, sp.oo, -sp.oo) else slopes


def _write_slopes(r: Regression, letter: Term, slopes: dict[sp.Expr, list[sp.Expr]], places: Prose) -> None:
    """Write the limits of the slope from both sides of each breakpoint."""
    slope = prime(r.loss) if r.model.residual else partial(ell, r.prediction)
    trials = trial_points(r.model.spec, "near")
    lines, effect = [], "but its slope does not jump, so there is no kink"
    for place, (left, right) in slopes.items():
        below, above = (Term("limit", (slope, letter, r.show(place)), value=side) for side in (-1, 1))
        if all(abs(value_at(left - right, trial) or 0) < _NEAR for trial in trials):
            lines.append(equal(below, above, r.show(left)))
        else:
            lines += [equal(below, r.show(left)), equal(above, r.show(right))]
            effect = "and its slope jumps, so it has a kink, with no derivative"
    r.step("kinks", f"The loss changes case at {{places}}, {effect}:", *lines, places=places)


def write_kinks(gradient: Gradient) -> None:
    """Write the one-sided slopes at each breakpoint where they are certain, and else only what is known."""
    r, model = gradient.r, gradient.r.model
    variable, letter = (ERROR, e) if model.residual else (r.mu, r.prediction)
    breakpoints = _breakpoints(r)
    few = 0 < len(breakpoints) <= _MOST_BREAKPOINTS
    if not few or any(r.show(place).size > _LONGEST_BREAKPOINT for place in breakpoints):
        if model.kinked:
            r.say(
                "The slope may jump where the loss changes case; the formulas here hold between those kinks."
            )
        return
    breakpoints = [p for p in dict.fromkeys(breakpoints) if _may_change_case(r, variable, p)] or breakpoints
    places = listed(compare(letter, "==", r.show(place)) for place in breakpoints)
    slopes = {p: sides for p in breakpoints if (sides := _one_sided_slopes(gradient, variable, p))}
    if slopes.keys() == set(breakpoints):
        _write_slopes(r, letter, slopes, places)
        return
    effect = "its slope may jump" if model.kinked else "its slope does not jump"
    effect += only_if(model.cusped, " and its curvature may be unbounded")
    r.say(f"The loss can change case only at {{places}}, where {effect}.", places=places)
