"""What the derivations say, against formulas written by hand."""

import re

import pytest

import derive
from derive.notation.symbols import glyph
from tests.steps.derivations import artifact, explanation, shown

ERROR = r"y^{(i)} - (W^T x^{(i)} + b)"
CONSTANT = r"\frac{1}{\sqrt{2 \pi} \sigma}"
GAUSSIAN = [
    r"y^{(i)} = W^T x^{(i)} + b + e^{(i)}",
    rf"f(e^{{(i)}}) = {CONSTANT} \exp(-\frac{{(e^{{(i)}})^2}}{{2 \sigma^2}})",
    rf"e^{{(i)}} = {ERROR}",
    rf"p(y^{{(i)}} \mid x^{{(i)}}; W, b) = {CONSTANT} \exp(-\frac{{({ERROR})^2}}{{2 \sigma^2}})",
    r"L(W, b) = \prod_{i=1}^{m} p(y^{(i)} \mid x^{(i)}; W, b)",
    rf"= m \log {CONSTANT} - \frac{{1}}{{2 \sigma^2}} \sum_{{i=1}}^{{m}} ({ERROR})^2",
    rf"\max_{{W, b}} \log L(W, b) \iff \min_{{W, b}} \frac{{1}}{{2}} \sum_{{i=1}}^{{m}} ({ERROR})^2",
    r"J(W, b) = \frac{1}{2 m} \sum_{i=1}^{m} (y^{(i)} - \hat{y}^{(i)})^2",
    r"\hat{y}^{(i)} = W^T x^{(i)} + b",
    r"\frac{\partial J}{\partial W_j} = \frac{1}{m} \sum_{i=1}^{m} (y^{(i)} - \hat{y}^{(i)})"
    r"\cdot (-x_j^{(i)})",
    r"\frac{\partial J}{\partial b} = -\frac{1}{m} \sum_{i=1}^{m} (y^{(i)} - \hat{y}^{(i)})",
    r"[n \times m] [m \times 1] = [n \times 1]",
    r"\frac{\partial J}{\partial W} = -\frac{1}{m} X^T (y - \hat{y})",
    r"W \leftarrow W - \alpha \frac{\partial J}{\partial W}",
    r"b \leftarrow b - \alpha \frac{\partial J}{\partial b}",
    r"X^T (X W + b \mathbf{1}) = X^T y",
    r"\hat{\theta} = (\tilde{X}^T \tilde{X})^{-1} \tilde{X}^T y",
    r"\frac{\partial \log L(W, b, \sigma)}{\partial \sigma}",
    r"\hat{\sigma}^2 = \frac{1}{m} \sum_{i=1}^{m} (e^{(i)})^2 = 2 J(\hat{W}, \hat{b})",
]


def bare(latex):
    """Return LaTeX less its spacing and the sizes of its brackets."""
    return re.sub(r"\\(left|right|bigg?[lr])(?![a-z])|\\[,;]|[\s&]", "", latex)


def words(name):
    return " ".join(explanation(name).text().split())


def test_the_gaussian_derivation_has_the_textbook_steps_in_order():
    rest = bare(explanation("gaussian").latex())
    for formula in GAUSSIAN:
        _, found, rest = rest.partition(bare(formula))
        assert found, formula


@pytest.mark.parametrize(
    ("name", "label", "ending"),
    [
        ("logistic", "slope", "= ŷ − y"),
        ("logistic", "gradient", "= 1/m · Xᵀ (ŷ − y)"),
        ("logistic", "curvature", "= ŷ (1 − ŷ)"),
        ("poisson", "slope", "= ŷ − y"),
        ("poisson", "curvature", "= ŷ"),
        ("probit", "slope", "= (ŷ − y) φ(η) / (ŷ (1 − ŷ))"),
        ("negative_binomial", "slope", "= θ (ŷ − y) / (θ + ŷ)"),
        ("student_t", "slope", "= e/(ν σ² + e²)"),
        ("student_t", "curvature", "= (ν σ² − e²) / (ν σ² + e²)²"),
        ("log_cosh", "slope", "= δ tanh(e/δ)"),
        ("huber", "slope", "= {e if |e| ≤ δ; δ sign(e) otherwise}"),
        ("quantile", "kinks", "lim[e ↑ 0] ℓ′(e) = τ − 1"),
        ("laplace", "estimate", "= 1/m · Σᵢ |e⁽ⁱ⁾| = J(Ŵ, b̂)"),
        ("linear_to_normal", "cdf", "= 3x/2 − x²/2"),
        ("linear_to_normal", "quantile", "= (3 − √(9 − 8u)) / 2"),
        ("linear_to_normal", "slope", "g′(x) = f(x)/φ(g(x))"),
        ("box_cox", "limit", "= log x"),
        ("box_cox", "profile", "= −m/2 · log σ̂² + (λ − 1) Σᵢ log x⁽ⁱ⁾ − m/2 · (1 + log(2π))"),
    ],
)
def test_results_come_out_as_an_author_gives_them(name, label, ending):
    assert shown(name, label)[0].endswith(ending)


@pytest.mark.parametrize("loss", ["e^4 + 3*log(cosh(e)) + e^2/5", "e^2/5 + 3*log(cosh(e)) + e^4"])
def test_terms_keep_the_typed_order(loss):
    lines = [
        line for line in derive.explain({"loss": loss}).text().splitlines() if re.search("ℓ′?\\(e\\) =", line)
    ]
    assert len(lines) == 2
    assert all((line.index("h(e)") < line.index("5")) == loss.startswith("e^4") for line in lines)


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("gaussian", ["is convex in e", "least-squares problem", "closed form"], ["local one"]),
        ("huber", ["is convex in e", "there is no kink", "Newton"], ["ikelihood", "normal equations"]),
        ("quantile", ["it has a kink", "linear program"], ["there is no kink"]),
        ("tukey", ["is not convex", "may be a local one"], ["global"]),
        ("student_t", ["is not convex", "with respect to ν"], ["closed form", "global"]),
        ("truncated", ["no target lies where the density is 0"], ["−∞", "⎪ ∞", "{∞"]),
        ("long", ["too long to be worth printing"], []),
        ("linear_to_normal", ["g(1/2) ≈ 0.318639363964375", "no other increasing map", "order", "noise"], []),
    ],
)
def test_the_words_follow_from_the_facts(name, said, unsaid):
    text = words(name).partition("import numpy")[0]
    assert [phrase for phrase in said if phrase not in text] == []
    assert [phrase for phrase in unsaid if phrase in text] == []


def test_our_symbols_make_way_for_the_users():
    glyphs = artifact("clashing").steps.glyphs
    assert len({g.text for g in glyphs.values()}) == len(glyphs)
    assert [glyphs[f":{name}"].text for name in ("m", "b", "W", "alpha")] == ["m", "b", "W", "α"]
    assert "There are N samples" in words("clashing")
    assert "b > 0 (`b_` in the code)" in words("clashing")


def test_names_are_shown_as_they_are_or_identified():
    assert "s > 0 (`log_sigma` in the code)" in words("odd_names")
    assert "θ₁ > 0 (`名前` in the code)" in words("odd_names")
    names = ("sigma", "σ2", "p_zero", "y_hat", "probabs")
    expected = [r"\sigma", r"\sigma_{2}", r"p_{\mathrm{zero}}", r"\hat{y}", r"\mathit{probabs}"]
    assert [glyph(name).latex for name in names] == expected


def test_renaming_changes_the_symbols_and_not_the_numbers():
    text = derive.explain("gaussian", symbols={"W": "theta", "m": "n", "σ": "s", "y": "t"}).text()
    assert "J(θ, b) = 1/(2n) · Σᵢ (t⁽ⁱ⁾ − t̂⁽ⁱ⁾)²" in text
    assert "[d × n] [n × 1] = [d × 1]" in text
    assert "s > 0 (`sigma` in the code)" in " ".join(text.split())
    assert re.findall(r"\(\d+\)", text) == re.findall(r"\(\d+\)", explanation("gaussian").text())


@pytest.mark.parametrize(
    ("symbols", "message"),
    [
        ({"sigam": "s"}, "no symbol `sigam`.*did you mean `sigma`"),
        ({"": "s"}, "no symbol ``"),
        ({"W": "σ"}, "`sigma` and `W` would both be shown as σ"),
        ({"W": "v", "b": "v"}, "`W` and `b` would both"),
        ({"W": r"\input{x}"}, "cannot show `W`"),
        ({"W": ""}, "cannot show `W`"),
    ],
)
def test_a_bad_renaming_is_refused(symbols, message):
    with pytest.raises(ValueError, match=message):
        derive.explain("gaussian", symbols=symbols)


@pytest.mark.parametrize(
    ("name", "function", "formula"),
    [
        ("gaussian", "gradient", "∂J/∂W ="),
        ("huber", "cost_function", "J(W, b) ="),
        ("box_cox", "log_slope", "T′(x) ="),
    ],
)
def test_docstrings_cite_the_right_equation(name, function, formula):
    written = {}
    exec(artifact(name).source, written)
    number = re.search(r"equation (\(\d+\))", written[function].__doc__)[1]
    displays = [block for block in explanation(name).text().split("\n\n") if block.startswith("    ")]
    assert formula in next(block for block in displays if block.endswith(number))
