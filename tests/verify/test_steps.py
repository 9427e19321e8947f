"""Every step holds, and a wrong one is caught."""

from dataclasses import replace

import pytest

from derive import catalog
from derive.notation.tree import ONE, TWO, Term, number, symbol
from derive.steps.outline import Section
from derive.verify.steps.claims import check_steps, step_findings
from tests.steps.derivations import TYPED, artifact
from tests.sweeps import swept


def first_failure(steps):
    return next((finding.check for finding in step_findings(steps) if not finding.passed), None)


def planted(name, label, change):
    """Return a derivation in which the first line of one equation is changed."""
    steps = artifact(name).steps
    edited = [replace(s, lines=(change(s.lines[0]), *s.lines[1:])) if label in s.labels else s for s in steps]
    return replace(steps, sections=(Section("All", tuple(edited)),))


def last_term(change):
    return lambda line: replace(line, terms=(*line.terms[:-1], change(line.terms[-1])))


def swap(old, new):
    return last_term(lambda term: term.put({old: new}))


@pytest.mark.parametrize("name", swept([*catalog.names(), *TYPED]))
def test_every_step_holds(name):
    steps = artifact(name).steps
    findings = check_steps(steps)
    assert [str(finding) for finding in findings if not finding.passed] == []
    assert sum(finding.check.startswith("equation") for finding in findings) == max(steps.equations.values())


def slightly_off(term):
    if term.kind == "extremum":
        return replace(term, args=(slightly_off(term.args[0]), *term.args[1:]))
    return number(100_001) / number(100_000) * term


@pytest.mark.parametrize("name", ["gaussian", "huber", "box_cox", "empirical", "linear_to_normal"])
@pytest.mark.slow
def test_no_equation_can_be_wrong_unnoticed(name):
    for step in artifact(name).steps:
        if step.lines:
            assert first_failure(planted(name, step.labels[0], last_term(slightly_off))), step.labels


def negated_minimum(line):
    """Minimize the negative, with a factor to match: the identity still holds, but the optimum is another."""
    best, worst = line.terms
    flipped = replace(worst, args=(-worst.args[0], *worst.args[1:]))
    return replace(line, terms=(best, flipped), evidence=(line.evidence[0], -line.evidence[1]))


def dropped_intercept(line):
    """Drop a term that depends on b, as if it were a constant."""
    best, least = line.terms
    moved = replace(least, args=(least.args[0] + symbol("b"), *least.args[1:]))
    return replace(line, terms=(best, moved), evidence=(line.evidence[0] + symbol("b"), ONE))


@pytest.mark.parametrize(
    ("name", "label", "change"),
    [
        ("gaussian", "gradient", last_term(Term.__neg__)),
        ("gaussian", "gradient", swap(Term("transpose", (symbol("X"),)), symbol("X"))),
        ("gaussian", "log-likelihood", swap(symbol("m"), ONE)),
        ("gaussian", "update", swap(symbol("alpha"), -symbol("alpha"))),
        ("gaussian", "minimize", negated_minimum),
        ("poisson", "minimize", dropped_intercept),
        ("ordered_logit", "hessian", last_term(Term.__neg__)),
        ("ordered_logit", "newton", last_term(slightly_off)),
        ("huber", "slope", swap(Term("call", (symbol("e"),), "sign"), ONE)),  # wrong in one tail only
        ("zero_inflated_poisson", "slope", swap(symbol("r"), ONE / TWO)),  # wrong only where y is 0
    ],
)
def test_a_planted_mistake_is_found_where_it_is(name, label, change):
    steps = planted(name, label, change)
    assert first_failure(steps) == f"equation ({steps.equations[label]}), {label}"
