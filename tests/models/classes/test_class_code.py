"""Specs of classes, their derivations, and their files in each style."""

import re
from itertools import islice

import numpy as np
import pytest

import derive
from derive.verify.steps.claims import step_findings
from derive.verify.steps.classes import class_examples
from tests.artifacts import compiled_once
from tests.models.classes.examples import BY_HAND, compiled, mean_loss, sample


@pytest.mark.parametrize("name", ["focal", "smoothed", "each_against_all"])
def test_typed_terms_are_accurate_far_into_the_tails(name):
    assert [
        finding for finding in compiled(name).check_code(name != "each_against_all") if not finding.passed
    ] == []


@pytest.mark.slow
def test_every_step_of_a_curved_term_holds():
    artifact = compiled("brier")
    findings = list(
        step_findings(artifact.steps, lambda: islice(class_examples(artifact.steps.derivation), 2))
    )
    assert len(findings) > 12 and all(finding.passed for finding in findings)


def test_the_derivation_reads_as_a_textbook():
    text = compiled("softmax").explanation.text()
    for formula in ("∂pₖ/∂zₗ = pₖ (𝟏[k = l] − pₗ)", "= pₗ − yₗ", "∂J/∂W = 1/m · Xᵀ (P − Y)", "cross-entropy"):
        assert formula in text


@pytest.mark.parametrize("name", BY_HAND)
@pytest.mark.parametrize("style", ["linked", "textbook"])
def test_cost_and_gradient(name, style):
    module, (X, y) = compiled(name).module_in(style), sample(40)
    W, b, costs = module.train(X, y, iterations=5, seed=0)
    assert costs[-1] == pytest.approx(mean_loss(name, X, y, W, b), rel=1e-12) and costs[-1] < costs[0]
    move = np.random.default_rng(1).normal(size=W.shape) * 1e-6
    change = mean_loss(name, X, y, W + move, b) - mean_loss(name, X, y, W - move, b)
    assert 2 * (module.gradient(X, y, W, b)[0] * move).sum() == pytest.approx(change, rel=1e-6)
    with pytest.raises(ValueError, match="labels from 0 to 3"):
        module.cost_function(X, y + 1, W, b)


def test_the_standalone_file_fits_and_no_other_carries_its_code():
    artifact, (X, y) = compiled("softmax"), sample()
    assert artifact.module_in("standalone").fit(X, y).to_json() == artifact.module.fit(X, y).to_json()
    assert not re.search("SoftmaxStage|LowRank|class_odds", compiled_once("logistic").source_in("standalone"))


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"density": "p^(2*y)"}, "mass"),
        ({"loss": "y*max(0, 0.9 - p)"}, "kink"),
        ({"loss": "p^2"}, "must depend on `y`"),
        ({"loss": "-y*(1 - p)^g*log(p)", "parameters": {"g": "positive"}}, "needs a `value`"),
        ({"loss": "-K*y*log(p)", "parameters": {"K": 2}}, "meaning of its own"),
        ({"density": "p^y", "parameters": {"p": {"link": "probit"}}}, "softmax link"),
        ({"density": "p^y", "support": "binary", "parameters": {"p": {"link": "softmax"}}}, '"classes"'),
        ({"noise": "phi(e)"}, "not supported"),
    ],
)
def test_faulty_specs(keys, message):
    with pytest.raises(derive.SpecError, match=message):
        derive.build({"support": "classes", **keys})
