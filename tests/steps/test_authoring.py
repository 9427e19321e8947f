"""What an author needs: true sentences, finished results, names, and a notation of their own."""

import pytest
import sympy as sp

import derive
from derive.pipeline import compile_spec
from derive.verify.steps.claims import check_steps
from tests.steps.derivations import explanation, shown


def parts(name):
    """Return the words before the code section, and those within it."""
    return " ".join(explanation(name).text().split()).split("In NumPy")


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("power", "convex in e whenever p ≥ 1", "not been established"),
        ("student_t", "for every choice of σ and ν", "some values"),
        ("gaussian", "objective for fixed σ", "for fixed W"),
        ("gaussian", "half the mean squared error", "cross-entropy"),
        ("logistic", "cross-entropy", "squared error"),
        ("logistic", "positive, since 0 < ŷ < 1", "subgradient"),
        ("laplace", "conditional median", "Fisher"),
        ("quantile", "subgradient", "median"),
        ("weibull", "(`scale` in the code)", "ŷ"),
        ("mixture", "responsibilities", "A₁"),
        ("gamma_to_normal", "has to be increasing", "random sign"),
    ],
)
def test_sentences_follow_the_form(name, said, unsaid):
    text = parts(name)[0]
    assert said in text
    assert [word for word in (unsaid, "`fit`", "floating point") if word in text] == []


def test_the_solver_is_the_one_that_the_default_uses():
    assert "Newton" in parts("power")[1] and "interior-point" not in parts("power")[1]


@pytest.mark.parametrize(
    ("name", "label", "ending"),
    [
        ("lognormal_to_normal", "transform", "= (log x − μ) / σ"),
        ("lognormal_to_normal", "estimate-2", "σ̂² = 1/m · Σᵢ (log x⁽ⁱ⁾ − μ̂)²"),
        ("box_cox", "inverse-map", "= (1 + λ u)^(1/λ)"),
        ("logistic", "link", "= ŷ (1 − ŷ)"),
        ("logistic", "reweighted", "= (X̃ᵀ diag(h) X̃)⁻¹ X̃ᵀ diag(h) t"),
        ("gaussian", "information", "= 1/σ² · X̃ᵀ X̃"),
        ("quantile", "share", "Σᵢ 𝟏[e⁽ⁱ⁾ < 0] − τ"),
    ],
)
def test_results_are_reached(name, label, ending):
    assert shown(name, label)[-1].endswith(ending)


@pytest.mark.parametrize(
    ("notation", "formula"), [("absorbed", r"\theta^T x^{(i)}"), ("bishop", r"\mathbf{w}^T \mathbf{x}_n")]
)
def test_every_step_holds_in_another_notation(notation, formula):
    artifact = compile_spec("logistic", notation=notation)
    assert formula in artifact.explanation.latex()
    assert all(finding.passed for finding in check_steps(artifact.steps))


def test_sections_bring_the_equations_that_they_cite():
    excerpt = derive.explain(derive.build("gaussian"), sections=["curvature"])
    assert list(excerpt.equations)[0] == "gradient"
    assert "likelihood" not in excerpt.text() and "import numpy" not in excerpt.text()


@pytest.mark.parametrize(
    ("option", "known"), [("notation", "absorbed, bishop"), ("sections", "model, likelihood")]
)
def test_an_unknown_value_is_refused_with_the_known_ones(option, known):
    with pytest.raises(ValueError, match=known):
        derive.explain("gaussian", **{option: "other"})


def test_equations_are_sympy():
    y, y_hat = sp.symbols("y y_hat")
    assert explanation("logistic").equations["slope"].rhs == y_hat - y
