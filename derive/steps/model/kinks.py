"""Where a loss changes case, and what its slope does there."""

import sympy as sp

from derive.notation.shortest import tidy
from derive.notation.tree import ONE, TWO, Term, compare, partial, prime
from derive.steps.forms.convexity import exponents, is_kinked_by_default, slope_jumps
from derive.steps.model.gradient import Gradient
from derive.steps.model.symbols import Regression, e, ell
from derive.steps.outline import equal
from derive.steps.wording import Prose, listed, sentences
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
    spec = r.model.spec
    in_eta = r.model.breakpoints or ()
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
    lines, jumps = [], []
    for place, (left, right) in slopes.items():
        below, above = (Term("limit", (slope, letter, r.show(place)), value=side) for side in (-1, 1))
        found = [jump for t in trials if abs(jump := value_at(right - left, t) or 0) >= _NEAR]
        if found:
            lines += [equal(below, r.show(left)), equal(above, r.show(right))]
        else:
            lines.append(equal(below, above, r.show(left)))
        jumps += found
    text = "kinks.jump" if jumps else "kinks.no-jump"
    r.step("kinks", text, *lines, places=places)
    if jumps:
        r.say(_subgradient(r, all(jump > 0 for jump in jumps)))


def _subgradient(r: Regression, is_convex: bool) -> Prose:
    if is_convex:
        return r.prose("kinks.subgradient")
    return r.prose("kinks.between")


def _smoothness(r: Regression, places: Prose) -> Prose:
    """Return what is known at breakpoints where the one-sided slopes have no formula."""
    powers = exponents(r.model)
    kinked = is_kinked_by_default(r.model)
    if len(powers) == 1 and powers[0].free_symbols and not (kinked and slope_jumps(r.model)):
        power = r.show(powers[0])
        limits = {"continuous": compare(power, ">", ONE), "bounded": compare(power, ">=", TWO)}
        kink = r.prose("kinks.kink-by-exponent", kink=compare(power, "==", ONE)) if kinked else ()
        return sentences(r.prose("kinks.by-exponent", places=places, **limits), kink)
    if kinked:
        jumps = slope_jumps(r.model)
        is_convex = bool(jumps) and all(jump > 0 for jump in jumps)
        return sentences(r.prose("kinks.may-jump", places=places), _subgradient(r, is_convex))
    if r.model.cusped:
        return r.prose("kinks.cusp", places=places)
    return r.prose("kinks.smooth", places=places)


def write_kinks(gradient: Gradient) -> None:
    """Write the one-sided slopes at each breakpoint where they are certain, and else only what is known."""
    r = gradient.r
    model = gradient.r.model
    variable, letter = (ERROR, e) if model.residual else (r.mu, r.prediction)
    breakpoints = _breakpoints(r)
    few = 0 < len(breakpoints) <= _MOST_BREAKPOINTS
    if not few or any(r.show(place).size > _LONGEST_BREAKPOINT for place in breakpoints):
        if model.kinked:
            opening = r.prose("kinks.unlisted")
            r.say(sentences(opening, _subgradient(r, is_convex=False)))
        return
    breakpoints = [p for p in dict.fromkeys(breakpoints) if _may_change_case(r, variable, p)] or breakpoints
    places = listed(compare(letter, "==", r.show(place)) for place in breakpoints)
    slopes = {p: sides for p in breakpoints if (sides := _one_sided_slopes(gradient, variable, p))}
    if slopes.keys() == set(breakpoints):
        _write_slopes(r, letter, slopes, places)
    else:
        r.say(_smoothness(r, places))


def slopes_beside_zero(gradient: Gradient) -> list[sp.Expr] | None:
    """Return the slopes of a loss that is one falling and one rising line, which meet at zero error."""
    r = gradient.r
    if not (r.model.residual and r.model.piecewise_linear and _breakpoints(r) == [0]):
        return None
    slopes = _one_sided_slopes(gradient, ERROR, sp.S.Zero)
    if slopes is None or sp.Tuple(*slopes).has(*r.show.variables):
        return None
    below, above = (value_at(slope, trial_points(r.model.spec, "default")[0]) for slope in slopes)
    return slopes if below is not None and above is not None and below < 0 < above else None
