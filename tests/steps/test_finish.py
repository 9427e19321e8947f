"""Results are finished, names are given once, and a sentence speaks only of what the formula holds."""

import pytest

import derive
from tests.steps.derivations import artifact, explanation, shown


def words(name):
    return " ".join(explanation(name).text().partition("import numpy")[0].split())


@pytest.mark.parametrize(
    ("name", "label", "ending"),
    [
        ("tweedie", "slope", "= 2ŷ^(1 − q) (ŷ − y)"),
        ("binomial", "sample-loss", "= −y log p − (N − y) log(1 − p)"),
        ("generalized_pareto", "sample-loss", "= (1 + 1/k) log(1 + k y / s) + log s"),
        ("gamma", "information", "= k X̃ᵀ X̃"),
        ("gev", "conditional", "= f(y⁽ⁱ⁾; ŷ⁽ⁱ⁾)"),
        ("probit", "recap", "η⁽ⁱ⁾ = Wᵀ x⁽ⁱ⁾ + b"),
    ],
)
def test_a_result_is_in_its_textbook_form(name, label, ending):
    assert shown(name, label)[0].endswith(ending)


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("inverse_gaussian", "The loss is not convex in η", "For some values"),
        ("tweedie", "At the default, q = 1.5, the loss is convex", "local one"),
        ("binomial", "iteratively reweighted least squares", "downhill"),
        ("hinge", "give a subgradient of J", "Where the slope jumps upwards"),
        ("pseudo_huber", "positive, as its formula shows", "since δ"),
        ("expectile", "positive, since 0 < τ < 1", "as its formula shows"),
        ("michaelis_menten", "Let y be the column vector", "Let y and ŷ"),
    ],
)
def test_a_sentence_gives_the_true_reason(name, said, unsaid):
    assert said in words(name)
    assert unsaid not in words(name)


@pytest.mark.parametrize("name", ["beta", "focal", "gev"])
def test_the_recap_names_no_part_again(name):
    assert next(step for step in artifact(name).steps if "recap" in step.labels).parts == ()


def test_a_prior_leaves_the_probability_its_letter():
    spec = {"density": "p^y*(1 - p)^(1 - y)", "support": "binary", "prior": "exp(-w^2)"}
    assert "P(y⁽ⁱ⁾ | x⁽ⁱ⁾; W, b) =" in derive.explain({**spec, "parameters": {"p": "unit"}}).text()


MIXTURE = "(w*exp(-e^2/(2*s^2))/s + (1 - w)*exp(-e^2/(2*t^2))/t)/sqrt(2*pi)"


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"loss": "abs(e) - log(1 + abs(e))"}, "ℓ′(e) = e/(1 + |e|)"),
        ({"loss": "max(0, 1 - y*mu)^2", "support": "signed"}, "−2y (1 − y ŷ)"),
        ({"noise": MIXTURE, "parameters": {"w": "unit", "s": "positive", "t": "positive"}}, "(e/s² − e/t²)²"),
    ],
)
def test_factors_that_belong_together_are_joined(spec, said):
    assert said in " ".join(derive.explain(spec).text().split())
