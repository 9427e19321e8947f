"""Where a loss changes case, and what its slope does there."""

import sympy as sp

from derive.notation.shortest import tidy
from derive.notation.tree import Term, compare, partial, prime
from derive.steps.model.gradient import Gradient
from derive.steps.model.symbols import Regression, e, ell
from derive.steps.outline import equal
from derive.steps.writer import listed
from derive.symbolic.breakpoints import branch_at
from derive.symbolic.links import INVERSE_LINKS
from derive.symbolic.model import ERROR
from derive.symbolic.probes import trial_points, value_at

_NEAR = sp.Rational(1, 10**20)
_MOST_BREAKPOINTS = 5


def _sides(r: Regression, expr: sp.Expr, variable: sp.Symbol, joint: sp.Expr) -> list[sp.Expr] | None:
    """Return the branches just below and just above a joint, if they are the same at every trial point."""
    found = set()
    for trial in trial_points(r.model.spec, "near"):
        at = value_at(joint, trial)
        if at is None:
            return None
        point = {name: value.evalf(40) for name, value in trial.items()}
        try:
            found.add(tuple(branch_at(expr, {**point, variable: at + side * _NEAR}) for side in (-1, 1)))
        except TypeError:  # the formula is not real on one side
            return None
    return list(found.pop()) if len(found) == 1 else None


def write_kinks(gradient: Gradient) -> None:
    """Write the one-sided slopes at each joint where they are certain, and else only what is known."""
    r = gradient.r
    model, spec = r.model, r.model.spec
    if model.breakpoints == () and not model.kinked:
        return
    if model.residual:
        variable, letter, slope = ERROR, e, prime(r.loss)
        breakpoints = [sp.expand_mul(spec.y - joint) for joint in model.breakpoints or ()]
    else:
        variable, letter, slope = r.mu, r.prediction, partial(ell, r.prediction)
        breakpoints = [
            tidy(INVERSE_LINKS[spec.predicts.link](joint), r.show) for joint in model.breakpoints or ()
        ]
    trial = trial_points(spec, "near")[0]
    breakpoints.sort(key=lambda joint: value_at(joint, trial) or 0)
    if not 0 < len(breakpoints) <= _MOST_BREAKPOINTS or any(r.show(joint).size > 12 for joint in breakpoints):
        if model.kinked:
            r.say(
                "The slope may jump where the loss changes case; the formulas here hold between those kinks."
            )
        return
    around = {joint: _sides(r, r.objective, variable, joint) for joint in breakpoints}
    breakpoints = [
        joint for joint, sides in around.items() if sides is None or sides[0] != sides[1]
    ] or breakpoints
    places = listed(compare(letter, "==", r.show(joint)) for joint in breakpoints)

    lines, jumps = [], False
    for joint in breakpoints:
        sides = None if model.cusped else _sides(r, gradient.direct, variable, joint)
        slopes = [tidy(side.xreplace({variable: joint}), r.show) for side in sides or ()]
        if not slopes or sp.Tuple(*slopes).has(sp.nan, sp.zoo, sp.oo, -sp.oo) or model.objective.has(sp.oo):
            break
        below, above = (Term("limit", (slope, letter, r.show(joint)), value=side) for side in (-1, 1))
        if all(
            abs(value_at(slopes[0] - slopes[1], point) or 0) < _NEAR for point in trial_points(spec, "near")
        ):
            lines.append(equal(below, above, r.show(slopes[0])))
        else:
            lines += [equal(below, r.show(slopes[0])), equal(above, r.show(slopes[1]))]
            jumps = True
    else:
        effect = (
            "and its slope jumps, so it has a kink, with no derivative"
            if jumps
            else "but its slope does not jump, so there is no kink"
        )
        r.step("kinks", f"The loss changes case at {{places}}, {effect}:", *lines, places=places)
        return
    effect = "its slope may jump" if model.kinked else "its slope does not jump"
    effect += " and its curvature may be unbounded" if model.cusped else ""
    r.say(f"The loss can change case only at {{places}}, where {effect}.", places=places)
