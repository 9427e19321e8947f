"""What a referee expects a derivation to reach, to say, and to leave unsaid."""

import pytest
import sympy as sp

import derive
from derive.verify.steps.claims import check_steps
from tests.artifacts import compiled_once


def text(spec, sections=None):
    return " ".join(derive.explain(spec, sections=sections).text().split())


def of_classes(loss, **settings):
    parameters = {name: {"domain": "positive", "value": value} for name, value in settings.items()}
    return {"loss": loss, "support": "classes", "parameters": parameters}


@pytest.mark.parametrize(
    ("spec", "form"),
    [
        (of_classes("y*(1 - p^q)/q", q=0.7), "p_y^q (pₗ − yₗ)"),
        (of_classes("-((1 - s)*y + s/K)*log(p)", s=0.1), "= pₗ − ((1 − s) yₗ + s/K)"),
    ],
)
@pytest.mark.slow
def test_a_loss_of_classes_reaches_its_known_slope(spec, form):
    assert form in text(spec, "gradient")
    assert derive.check(spec).ok


@pytest.mark.parametrize(
    ("spec", "form"),
    [
        ("softmax", "−∂J/∂Wₖ = 1/m · Σᵢ Σₗ hₖₗ⁽ⁱ⁾ dₗ⁽ⁱ⁾ x⁽ⁱ⁾"),
        ({"family": "softmax", "penalty": "w^2/2"}, "xⱼ⁽ⁱ⁾ + λ Δₖⱼ"),
        ("ordered_logit", "∂²J/∂W∂Wᵀ = 1/m · Xᵀ diag(h) X"),
    ],
)
def test_classes_have_a_newton_step(spec, form):
    assert form in text(spec, "solution")


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [
        {"noise": "1/(pi*(1 + e^2))", "support": "ordered", "penalty": "log(1 + w^2)"},
        {"noise": "phi(e)", "support": "ordered", "curve": "a*x/(k + x)", "data": ["x"]},
        {"noise": "exp(-e^4)/(2*gamma(5/4))", "support": "ordered"},
    ],
)
def test_the_newton_step_of_any_ordered_model_holds(spec):
    assert {"hessian", "newton"} <= set(derive.explain(spec).equations)
    assert "Newton's method" in text(spec)
    assert all(finding.passed for finding in check_steps(compiled_once(spec).steps))


def test_subgradients_are_advised_just_where_there_is_a_kink():
    smooth = {"loss": "abs(e)^k", "parameters": {"k": {"domain": "positive", "value": 3}}}
    assert "subgradient" not in text(smooth)
    hinge = {"loss": "max(0, 1 - y*mu)", "support": "signed", "penalty": "w^2/2"}
    assert "subgradient" in text(hinge, "descent")


def test_a_cross_entropy_with_no_link_gets_a_hint():
    spec = {"loss": "-y*log(mu) - (1 - y)*log(1 - mu)", "support": "binary"}
    assert 'declare `mu = "unit"`' in text(spec, "model")
    assert "declare" not in text(spec | {"parameters": {"mu": "unit"}}, "model")
    assert "declare" not in text({"loss": "(y - mu)^2", "support": "binary"}, "model")


def test_rows_with_no_curvature_are_not_supposed_away():
    density = "1 - p if y == 0 else p*phi((log(y) - mu)/s)/(y*s)"
    parameters = {"mu": "real", "s": "positive", "p": "unit"}
    spec = {"density": density, "support": [0, "inf"], "predicts": "mu", "parameters": parameters}
    assert "Suppose that no" not in text(spec)


def test_the_listing_names_only_letters_that_occur():
    spec = {"curve": "1/(1 + exp(-k*(x - c)))", "data": ["x"], "family": "logistic"}
    assert "Δ is" not in text(spec)
    assert "Δ is `step`" in text("michaelis_menten")


@pytest.mark.parametrize(
    ("spec", "loss", "slope"),
    [
        ("gaussian", "e**2/2", "-e"),
        ({"loss": "log(cosh(e))"}, "log(cosh(e))", "-tanh(e)"),
        ("poisson", "y_hat - y*log(y_hat)", "y_hat - y"),
        ("michaelis_menten", "e**2/2", "-e"),
    ],
)
def test_loss_and_slope_mean_the_same_in_every_model(spec, loss, slope):
    equations = derive.explain(spec).equations
    for label, expected in (("loss", loss), ("slope", slope)):
        assert sp.simplify(sp.sympify(str(equations[label].rhs)) - sp.sympify(expected)) == 0
    assert str(equations["slope"].lhs) == "Derivative(ell(eta), eta)"
