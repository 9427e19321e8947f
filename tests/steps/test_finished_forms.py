"""Closed forms beyond a hurdle, canonical families, and formulas that keep the shape an author gave them."""

import pytest

from derive.notation.cases import lifted
from derive.notation.text import Plain
from derive.notation.tree import ONE, OTHERWISE, ZERO, call, cases, compare, symbol
from derive.symbolic.exponential_family import canonical_form
from derive.verify.steps.claims import check_steps
from tests.artifacts import compiled_once

slow = pytest.mark.slow


def density(formula, support, **domains):
    """Return a spec that regresses its first parameter."""
    return {"density": formula, "support": support, "predicts": next(iter(domains)), "parameters": domains}


def last_terms(spec):
    """Return the last term of every line as text, once the whole derivation has passed its check."""
    steps = compiled_once(spec).steps
    assert [str(finding) for finding in check_steps(steps) if not finding.passed] == []
    return [Plain(steps.glyphs)(line.terms[-1]) for step in steps for line in step.lines]


def words(spec):
    return " ".join(compiled_once(spec).explanation.text().split())


LOGNORMAL_HURDLE = density(
    "q if y == 0 else (1 - q)*phi((log(y) - mu)/s)/(y*s)", [0, "inf"], mu="real", q="unit", s="positive"
)
POISSON_HURDLE = density(
    "q if y == 0 else (1 - q)*mu^y/(factorial(y)*(exp(mu) - 1))", "count", mu="positive", q="unit"
)
INFLATED_BETA = density(
    "a*(1 - c) if y == 0 else a*c if y == 1 else (1 - a)*mu*y^(mu - 1)",
    [0, 1],
    mu="positive",
    a="unit",
    c="unit",
)
GENERALIZED_NORMAL = {
    "noise": "k/(2*s*gamma(1/k))*exp(-(abs(e)/s)^k)",
    "parameters": {"s": "positive", "k": "positive"},
}


def test_a_lognormal_beyond_a_hurdle_has_all_its_estimates_in_closed_form():
    assert {
        "(X̃ᵀ diag(h) X̃)⁻¹ X̃ᵀ diag(h) t",
        "1/m · Σᵢ 𝟏[y⁽ⁱ⁾ = 0]",
        "(Σ_{i: y⁽ⁱ⁾ ≠ 0} (log y⁽ⁱ⁾ − μ⁽ⁱ⁾)²) / (m − Σᵢ 𝟏[y⁽ⁱ⁾ = 0])",
    } <= set(last_terms(LOGNORMAL_HURDLE))


@slow
@pytest.mark.parametrize(
    ("spec", "form"),
    [
        (INFLATED_BETA, "1/m · Σᵢ 𝟏[y⁽ⁱ⁾ = 0 or y⁽ⁱ⁾ = 1]"),
        (LOGNORMAL_HURDLE | {"curve": "a*x/(k + x)", "data": ["x"]}, "1/m · Σᵢ 𝟏[y⁽ⁱ⁾ = 0]"),
        (GENERALIZED_NORMAL, "k/m · Σᵢ |e⁽ⁱ⁾|^k"),
        (
            density("2*atanh(1 - 2*p)/(1 - 2*p)*p^y*(1 - p)^(1 - y)", "unit", p="unit"),
            "1/η² − exp(η)/(exp(η) − 1)²",
        ),
        ({"loss": "(y - p)^2", "support": "classes"}, "2 pₗ (pₗ − yₗ) − pₗ Σₖ 2 pₖ (pₖ − yₖ)"),
    ],
)
def test_a_result_reaches_its_closed_form(spec, form):
    assert form in last_terms(spec)


@pytest.mark.parametrize(
    "spec",
    [
        POISSON_HURDLE,
        pytest.param(density("k*exp(k*y)/(2*sinh(k))", [-1, 1], k="real"), marks=slow),
        pytest.param({"loss": "log((exp(mu) - 1)/mu) - y*mu", "support": "unit"}, marks=slow),
    ],
)
def test_a_canonical_family_is_convex_since_its_curvature_is_a_variance(spec):
    assert any("g²" in term for term in last_terms(spec))
    assert "So J is convex too" in words(spec)


@pytest.mark.parametrize(
    "spec",
    [
        {"loss": "mu^2 + sin(mu) - y*mu", "support": "unit"},  # of that form, but no density
        "exponential",  # its natural parameter is not eta
    ],
)
def test_a_look_alike_is_no_canonical_family(spec):
    assert canonical_form(compiled_once(spec).steps.derivation) is None


@pytest.mark.parametrize(
    ("loss", "support", "forms"),
    [
        (
            "-y*log(sigmoid(mu)) - (1 - y)*log(1 - sigmoid(mu))",
            "binary",
            {"σ(ŷ) − y", "σ(ŷ) (1 − σ(ŷ))"},
        ),
        ("exp(-y*mu)", "signed", {"exp(−y ŷ)"}),
        ("max(0, 1 - y*mu)^2", "signed", set()),
        ("exp(-(2*y - 1)*mu)", "binary", {"exp(−(2y − 1) ŷ)"}),
    ],
)
def test_a_typed_sigmoid_stays_and_the_square_of_a_sign_goes(loss, support, forms):
    terms = last_terms({"loss": loss, "support": support})
    assert forms <= set(terms)
    assert not any("y²" in term or "1)²" in term for term in terms)


def test_nested_cases_come_to_the_outside():
    a, b = symbol("a"), symbol("b")
    first, second = compare(a, ">", ZERO), compare(b, ">", ZERO)
    inner = call("exp", ONE / cases((a, second), (b, OTHERWISE)))
    assert lifted(cases((inner, first), (ONE, OTHERWISE))).args[::2] == (
        call("exp", ONE / a),
        call("exp", ONE / b),
        ONE,
    )
    assert "{2 (y log(y/ŷ) − y + ŷ) if q = 1 and y > 0; 2ŷ if q = 1 and y ≤ 0; " in "".join(
        last_terms("tweedie")
    )


def test_no_row_is_supposed_to_have_a_curvature_that_it_lacks():
    geometric = density("(1 - q)*(1 - t)*t^(y - 1) if y > 0 else q", "count", t="unit", q="unit")
    assert "y t (1 − t)" in last_terms(geometric)
    assert "Suppose that no" not in words(geometric)


@slow
def test_an_estimated_exponent_brings_no_advice_for_kinks():
    assert "Subgradient descent" not in words(GENERALIZED_NORMAL)


def test_a_loss_of_a_positive_prediction_with_no_link_gets_a_hint():
    assert 'Declare `mu = "positive"`' in words({"loss": "mu - y*log(mu)", "support": "count"})


def test_a_case_within_a_case_says_only_what_is_new():
    modified_huber = {"loss": "max(0, 1 - y*mu)^2 if y*mu > -1 else -4*y*mu", "support": "signed"}
    slope = next(term for term in last_terms(modified_huber) if term.endswith("−4y otherwise}"))
    assert "max" not in slope and " and " not in slope


def test_a_maximum_of_two_multiples_of_the_error_is_a_quantile_loss():
    assert "conditional quantile of level 3/10" in words({"loss": "max(0.3*e, -0.7*e)"})


@slow
def test_a_share_typed_as_a_sigmoid_has_a_closed_estimate():
    formula = "sigmoid(a) if y == 0 else (1 - sigmoid(a))*exp(-y/mu)/mu"
    spec = density(formula, [0, float("inf")], mu="positive", a="real")
    assert "−log(m/(Σᵢ 𝟏[y⁽ⁱ⁾ = 0]) − 1)" in last_terms(spec)


@slow
def test_the_density_of_a_response_keeps_the_form_of_its_family():
    assert "1/(√(2π) σ) · exp(−((y^λ − 1) / λ − μ)² / (2σ²))" in words("box_cox_regression")


@slow
@pytest.mark.parametrize("predicts", ["mu", ["mu", "p"]])
def test_zero_inflation_by_an_indicator_is_differentiated_in_its_responsibility(predicts):
    spec = density("p*(y == 0) + (1 - p)*exp(-mu)*mu^y/factorial(y)", "count", mu="positive", p="unit")
    assert "{μ (1 − r) if y = 0; μ − y otherwise}" in last_terms(spec | {"predicts": predicts})


@slow
def test_a_mixture_of_outputs_is_differentiated_in_its_responsibility():
    spec = density("w*phi(y - a) + (1 - w)*phi(y - c)", "real", a="real", c="real", w="unit")
    assert "w − r" in last_terms(spec | {"predicts": ["a", "c", "w"]})


@slow
def test_the_curvature_of_a_linked_output_names_its_slope():
    spec = density("y^(a - 1)*(1 - y)^(c - 1)/beta(a, c)", "unit", a="positive", c="positive")
    assert "g_a + a² (ψ′(a) − ψ′(a + c))" in last_terms(spec | {"predicts": ["a", "c"]})
