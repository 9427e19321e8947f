import pytest
import sympy as sp

from derive import SpecError
from derive.lowering.model import lower_model
from derive.spec.loading import load
from derive.symbolic.links import ETA
from derive.symbolic.model import COST, ERROR, derive_model

HAMPEL = """
    e^2/2 if abs(e) <= a else a*abs(e) - a^2/2 if abs(e) <= b
    else a*(b + c - a)/2 - a*(c - abs(e))^2/(2*(c - b)) if abs(e) <= c else a*(b + c - a)/2
"""


def derived(spec):
    return derive_model(load(spec), censoring=False)


@pytest.mark.parametrize(
    "spec",
    [
        "gaussian",
        {"noise": "phi(e/sigma)/sigma", "parameters": {"sigma": "positive"}},
        {
            "density": "exp(-(y/sigma - m/sigma)^2/2)/sqrt(2*pi*sigma^2)",
            "predicts": "m",
            "parameters": {"m": "real", "sigma": "positive"},
        },
    ],
)
def test_any_spelling_of_the_gaussian_reduces_to_least_squares(spec):
    derivation = derived(spec)
    y = derivation.spec.y
    assert sp.expand(derivation.in_eta(derivation.objective) - (y - ETA) ** 2 / 2) == 0
    assert derivation.least_squares == (y, 1, 0)
    assert derivation.estimates == (sp.sqrt(2 * COST),)


def test_a_precision_has_its_own_closed_form():
    derivation = derived({"noise": "sqrt(t/(2*pi))*exp(-t*e^2/2)", "parameters": {"t": "positive"}})
    assert (derivation.objective, derivation.estimates) == (ERROR**2 / 2, (1 / (2 * COST),))


@pytest.mark.parametrize(
    ("spec", "facts", "convex"),
    [
        ("laplace", "residual kinked piecewise_linear", True),
        ("huber", "residual", True),
        ("tukey", "residual", False),
        ("student_t", "residual", False),
        ("probit", "", True),
        ("lognormal", "least_squares", True),
        ({"loss": "(e/y)^2", "support": "positive"}, "least_squares", True),
        ({"loss": "e^2", "parameters": {"mu": "positive"}}, "", False),
        ({"loss": "max(2*e, -e)"}, "residual kinked piecewise_linear", True),
        ({"loss": "min(abs(e), 2)"}, "residual kinked piecewise_linear", False),
        ({"loss": "max(0, 1 - (2*y - 1)*mu)", "support": "binary"}, "kinked piecewise_linear", True),
        ({"loss": HAMPEL, "parameters": {"a": 2, "b": 4, "c": 8}}, "residual", False),
        ({"loss": "abs(e) + e^2"}, "residual kinked", True),
        ({"loss": "abs(e)^1.5"}, "residual cusped", True),
        ({"loss": "e^2/2 if e^2 < d^2 else d*abs(e) - d^2/2", "parameters": {"d": 2}}, "residual", True),
    ],
)
def test_facts_follow_from_the_formula(spec, facts, convex):
    derivation = derived(spec)
    known = ["least_squares", "residual", "kinked", "cusped", "piecewise_linear"]
    assert [fact for fact in known if getattr(derivation, fact)] == facts.split()
    assert lower_model(derivation).convex is convex


def test_breakpoints_are_found_through_nested_cases():
    derivation = derived({"loss": "max(0, abs(e) - 2)"})
    assert {place - derivation.spec.y for place in derivation.breakpoints} >= {-2, 2}


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ("e^2 if abs(e) < 2 else abs(e)", "jumps by 2"),
        ("e^2 + (e > 0)", "jumps by 1"),
        ("y^2", "nothing to fit"),
        ("*".join(f"(e + {i})" for i in range(60)), "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_refuses_what_derivatives_cannot_minimize(loss, words):
    with pytest.raises(SpecError, match=words):
        lower_model(derived({"loss": loss}))


def test_refuses_cases_that_meet_only_at_the_default_setting():
    with pytest.raises(SpecError, match="jumps"):
        derived({"loss": "e^2 if abs(e) < d else abs(e)", "parameters": {"d": 1}})


def test_a_breakpoint_under_the_probit_link():
    derivation = derived({"loss": "abs(e)", "support": "unit", "parameters": {"mu": {"link": "probit"}}})
    (place,) = derivation.breakpoints
    assert float(place.subs(derivation.spec.y, 0.975)) == pytest.approx(1.959963984540054, rel=1e-14)
    assert derivation.kinked
