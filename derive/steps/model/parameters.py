"""The parameters that are estimated beside the coefficients: their scores, and estimates in closed form."""

import sympy as sp

from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import Term, call, estimate, partial
from derive.spec.types import ParameterSpec
from derive.steps.forms.estimates import closed_estimate, estimate_sides
from derive.steps.likelihood_terms import ROWS, one_sum, split_sum
from derive.steps.model.support import has_moving_edge
from derive.steps.model.symbols import J, L, Regression
from derive.steps.outline import equal
from derive.steps.wording import Prose, Reference, listed
from derive.symbolic.calculus import derivative
from derive.symbolic.model import COST, ERROR
from derive.symbolic.probes import Trial, trial_points

_TRIAL_PREDICTION = sp.Rational(3, 7)  # within every domain


def _log_likelihood(r: Regression) -> Term:
    return call("log", L(*r.unknowns, *r.others))


def _score(r: Regression, letter: Term) -> Term:
    return partial(_log_likelihood(r), letter)


def _write_estimate(r: Regression, parameter: ParameterSpec, closed: sp.Expr) -> None:
    """The estimate is a power of J, so the opposite power of it is a multiple of J."""
    theta = parameter.symbol
    letter = parameter_symbol(parameter)
    power = 1 / closed.as_independent(COST, as_Add=False)[1].as_base_exp()[1]
    multiple = sp.powdenest(closed**power / COST)
    score = -ROWS * derivative(r.own(r.model.factor) * COST + r.constant, theta)
    scale = sp.cancel((theta**power - multiple * COST) / score)
    if multiple.has(COST) or scale.has(COST, *r.show.variables):
        return
    left = r.show(theta**power).put({letter: estimate(letter)})
    best = list(map(estimate, r.unknowns))
    terms = left, one_sum(r.objective, r.show, multiple / ROWS), r.show(multiple) * J(*best)
    r.step(
        "estimate",
        "parameters.estimate",
        Line(terms, "stationary", (r.show(scale), _score(r, letter))),
        best=listed(best),
        it=letter,
    )


def _trial_sample(r: Regression) -> list[Trial]:
    """Return a few rows of data with their predictions, one at each point mass among them."""
    spec = r.model.spec
    atoms = r.model.parts.atoms if r.model.parts else ()
    points = trial_points(spec, "default")
    points += [{**points[0], spec.y: atom.place.xreplace(points[0])} for atom in atoms]
    return [
        {name: point[name] for name in spec.per_row}
        | {r.mu: _TRIAL_PREDICTION, ERROR: point[spec.y] - _TRIAL_PREDICTION}
        for point in points
    ]


def _write_root_of_score(r: Regression, parameter: ParameterSpec, label: str) -> None:
    """Write an estimate that is no power of J, but has a closed form in sums over the samples."""
    theta = parameter.symbol
    letter = parameter_symbol(parameter)
    log_density = -(r.own(r.model.factor) * r.objective + r.constant)
    found = closed_estimate(log_density, theta, trial_points(r.model.spec, "default")[0], _trial_sample(r))
    if found is None:
        return
    left, right = estimate_sides(theta, found, r.show)
    held = [other for other in r.others if other != letter and right.has(other)]
    is_fitted = any(body.has(r.mu, ERROR) for body in found.sums.values())
    if is_fitted and (held or r.objective.has(theta)):
        held = [*r.unknowns, *held]
    if held:
        text = "transform.estimate-others-fixed"
    else:
        text = "parameters.estimate" if is_fitted else "transform.estimate"
    line = Line((left.put({letter: estimate(letter)}), right), "solves", (_log_likelihood(r),))
    r.step(label, text, line, it=letter, unknown=listed(held), best=listed(map(estimate, r.unknowns)))


def _write_score(r: Regression, parameter: ParameterSpec, place: int) -> None:
    model = r.model
    letter = parameter_symbol(parameter)
    factor = r.own(model.factor)
    constant = r.constant
    pieces = [factor * part for part in sp.Add.make_args(r.objective)] + list(sp.Add.make_args(constant))
    slopes = [-r.slope_of(piece, parameter.symbol) for piece in pieces]
    score = sp.Add(*(tidy(part, r.show) for slope in slopes for part in sp.Add.make_args(slope)))
    if sum(part.is_Piecewise for part in sp.Add.make_args(score)) == 2:
        score = sp.piecewise_fold(score)
    left = _score(r, letter)
    right = split_sum(score, r.show)
    if right.size > LONGEST:
        r.say("parameters.score-too-long", it=letter, score=left)
        return
    r.step(f"score-{place}", "parameters.score", equal(left, right), it=letter)
    if model.prior is not None or has_moving_edge(r):  # a zero of the score is then no estimate
        return
    if model.estimates is not None:
        _write_estimate(r, parameter, model.estimates[0])
    if not r.lines("estimate") and not r.mixture:  # the section on EM has a mixture's closed forms
        _write_root_of_score(r, parameter, f"estimate-{place}")


def write_parameters(r: Regression) -> None:
    if not r.others:
        return
    r.section("heading.other-parameters" if len(r.others) > 1 else "heading.other-parameter", "parameters")
    r.say("parameters.released", full=L(*r.unknowns, *r.others))
    for place, parameter in enumerate(r.estimated, 1):
        _write_score(r, parameter, place)


def how_others_are_fitted(r: Regression) -> Prose:
    """Return the sentence that says how `fit` estimates these parameters, with the equations that it uses."""
    labels = [f"score-{place}" for place in range(1, len(r.others) + 1)]
    scores = listed((Reference(label),) for label in labels if r.lines(label))
    if not r.others:
        return ()
    if r.lines("estimate"):
        return r.prose("fit.closed-estimate")
    if not all(map(r.lines, labels)):
        return r.prose("fit.others")
    if len(labels) > 1:
        return r.prose("fit.others-by-scores", scores=scores)
    return r.prose("fit.other-by-score", scores=scores)
