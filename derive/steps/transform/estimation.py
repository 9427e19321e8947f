"""The likelihood of a density's parameters, and the estimates that have a closed form."""

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import INFINITY, Term, call, estimate, row, total
from derive.steps.forms.estimates import Estimate, closed_estimate, estimate_sides
from derive.steps.likelihood_terms import summed, typed_log
from derive.steps.outline import define, equal
from derive.steps.transform.symbols import Feature, f, x
from derive.steps.wording import listed
from derive.symbolic.logs import split_log
from derive.symbolic.probes import points_within, trial_values


def _closed_estimates(w: Feature) -> dict[sp.Symbol, Estimate]:
    spec, density = w.derivation.spec, w.derivation.density
    mass = w.derivation.mass
    if density is None or (spec.normalize and (mass is None or mass.is_Float)):
        return {}
    trial = trial_values(spec.parameters)[0]
    points = points_within(*(end.xreplace(trial) for end in (spec.support.low, spec.support.high)))
    sample = [{spec.x: point} for point in points[1:4]]
    log_density = split_log(density, w.derivation.signs)
    free = (p.symbol for p in spec.parameters if p.value is None)
    found = {theta: closed_estimate(log_density, theta, trial, sample) for theta in free}
    return {theta: each for theta, each in found.items() if each is not None}


def _write_estimates(w: Feature, show: Display) -> None:
    """Write each estimate, in the estimates before it and in any parameters that are still unknown."""
    spec = w.derivation.spec
    found = _closed_estimates(w)
    letters = {p.symbol: parameter_symbol(p) for p in spec.parameters if p.value is None}
    sides = {theta: estimate_sides(theta, each, show) for theta, each in found.items()}
    needs = {t: [o for o in letters.values() if o != letters[t] and sides[t][1].has(o)] for t in found}
    solved: dict[Term, Term] = {}
    for place, theta in enumerate(sorted(found, key=lambda theta: len(needs[theta])), 1):
        letter = letters[theta]
        unknown = [other for other in needs[theta] if other not in solved]
        left, right = (side.put(solved | {letter: estimate(letter)}) for side in sides[theta])
        if unknown:
            text = "transform.estimate-others-fixed"
        else:
            text = "transform.estimate"
            solved[letter] = estimate(letter)
        line = Line((left, right), "solves", (call("log", w.likelihood()),))
        w.step(
            f"estimate-{place}" if len(found) > 1 else "estimate",
            text,
            line,
            it=letter,
            unknown=listed(unknown),
        )


def write_estimation(w: Feature, show: Display) -> None:
    spec = w.derivation.spec
    assert spec.formula is not None
    w.section("heading.estimation")
    product = define(w.likelihood(), Term("over_rows", (f(row(x)),), "product"))
    w.step("likelihood", "transform.likelihood", product, it=row(x))
    split = [] if spec.normalize else [summed(typed_log(spec.formula.tree, show), show)]
    finite = (form for form in split if not form.has(INFINITY))
    w.step(
        "log-likelihood",
        "transform.log-likelihood",
        equal(call("log", w.likelihood()), total(call("log", f(row(x)))), *finite),
        parameters=listed(w.estimated),
    )
    _write_estimates(w, show)
