"""The section on gradient boosting."""

import re
from dataclasses import replace
from fractions import Fraction

import pytest

import derive
from derive.notation.tree import TWO, number, symbol
from derive.steps.model.boosting import with_boosting
from derive.verify.steps.claims import check_boosting_steps
from tests.artifacts import compiled_once
from tests.steps.derivations import artifact


def test_the_section_has_the_formulas_of_the_textbook_and_only_on_request():
    text = derive.explain("logistic", sections="boosting").text()
    for formula in ("g = ∂ℓ/∂η = ŷ − y", "ŷ (1 − ŷ)", "−G/(H + λ)", "G_L²/(H_L + λ)"):
        assert formula in text
    assert "boosting" not in artifact("logistic").explanation.sections


@pytest.mark.parametrize("name", ["gaussian", "hinge", "probit", "softmax", "mixture"])
def test_every_step_holds(name):
    findings = check_boosting_steps(with_boosting(artifact(name).steps))
    assert len(findings) >= 6 and [finding for finding in findings if not finding.passed] == []


@pytest.mark.parametrize("label", ["boosting-curvature", "boosting-expansion", "leaf", "gain"])
def test_a_doubled_result_is_caught(label):
    def doubled(step):
        if label not in step.labels:
            return step
        *others, line = step.lines
        return replace(step, lines=(*others, replace(line, terms=(*line.terms[:-1], TWO * line.terms[-1]))))

    steps = with_boosting(artifact("logistic").steps)
    sections = tuple(replace(each, steps=tuple(map(doubled, each.steps))) for each in steps.sections)
    assert not all(finding.passed for finding in check_boosting_steps(replace(steps, sections=sections)))


@pytest.mark.slow
def test_an_expansion_holds_however_large_the_third_derivative_is():
    steps = compiled_once({"family": "gaussian", "define": {"sigma": "s*mu^power"}}).steps
    assert all(finding.passed for finding in check_boosting_steps(with_boosting(steps)))


def test_a_slightly_wrong_expansion_is_caught_and_its_sides_are_told_apart():
    steps = with_boosting(artifact("logistic").steps)
    nudged = {symbol("h"): number(1 + Fraction(1, 10**14)) * symbol("h")}

    def changed(step):
        if "boosting-expansion" not in step.labels:
            return step
        (line,) = step.lines
        return replace(step, lines=(replace(line, terms=tuple(term.put(nudged) for term in line.terms)),))

    sections = tuple(replace(each, steps=tuple(map(changed, each.steps))) for each in steps.sections)
    (failure,) = (str(f) for f in check_boosting_steps(replace(steps, sections=sections)) if not f.passed)
    left, right = re.search(
        r"curvatures differ at 0: one side is (\S+) and the other (\S+)", failure
    ).groups()
    assert left != right


@pytest.mark.parametrize(("name", "key"), [("ridge", "prior"), ("michaelis_menten", "curve")])
def test_a_model_with_no_place_for_trees_is_refused(name, key):
    with pytest.raises(ValueError, match=f"no section `boosting`.*`{key}`"):
        with_boosting(artifact(name).steps)
