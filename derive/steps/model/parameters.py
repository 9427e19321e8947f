"""The parameters that are estimated beside the coefficients: their scores, and estimates in closed form."""

import sympy as sp

from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import Term, call, estimate, partial
from derive.spec.types import ParameterSpec
from derive.steps.likelihood_terms import ROWS, one_sum, split_sum
from derive.steps.model.symbols import J, L, Regression
from derive.steps.outline import equal
from derive.steps.wording import Prose, Reference, listed
from derive.symbolic.calculus import derivative
from derive.symbolic.model import COST


def _score(r: Regression, letter: Term) -> Term:
    return partial(call("log", L(*r.unknowns, *r.others)), letter)


def _write_estimate(r: Regression, parameter: ParameterSpec, closed: sp.Expr) -> None:
    """The estimate is a power of J, so the opposite power of it is a multiple of J."""
    theta, letter = parameter.symbol, parameter_symbol(parameter)
    power = 1 / closed.as_independent(COST, as_Add=False)[1].as_base_exp()[1]
    multiple = sp.powdenest(closed**power / COST)
    score = -ROWS * derivative(r.own(r.model.factor) * COST + r.constant, theta)
    scale = sp.cancel((theta**power - multiple * COST) / score)
    if multiple.has(COST) or scale.has(COST, *r.show.variables):
        return
    left, best = r.show(theta**power).put({letter: estimate(letter)}), list(map(estimate, r.unknowns))
    terms = left, one_sum(r.objective, r.show, multiple / ROWS), r.show(multiple) * J(*best)
    r.step(
        "estimate",
        "parameters.estimate",
        Line(terms, "stationary", (r.show(scale), _score(r, letter))),
        best=listed(best),
        it=letter,
    )


def _write_score(r: Regression, parameter: ParameterSpec, label: str) -> None:
    model, letter = r.model, parameter_symbol(parameter)
    factor, constant = r.own(model.factor), r.constant
    pieces = [factor * part for part in sp.Add.make_args(r.objective)] + list(sp.Add.make_args(constant))
    slopes = [-r.slope_of(piece, parameter.symbol) for piece in pieces]
    score = sp.Add(*(tidy(part, r.show) for slope in slopes for part in sp.Add.make_args(slope)))
    if sum(part.is_Piecewise for part in sp.Add.make_args(score)) == 2:
        score = sp.piecewise_fold(score)
    left, right = _score(r, letter), split_sum(score, r.show)
    if right.size > LONGEST:
        r.say("parameters.score-too-long", it=letter, score=left)
        return
    r.step(label, "parameters.score", equal(left, right), it=letter)
    if model.estimates is not None and model.prior is None:
        _write_estimate(r, parameter, model.estimates[0])


def write_parameters(r: Regression) -> None:
    if not r.others:
        return
    r.section("heading.other-parameters" if len(r.others) > 1 else "heading.other-parameter", "parameters")
    r.say("parameters.released", full=L(*r.unknowns, *r.others))
    for place, parameter in enumerate(r.estimated, 1):
        _write_score(r, parameter, f"score-{place}")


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
