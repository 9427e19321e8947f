"""A spec with `hidden`, from its keys to its derivation, its code, its checks and its notebook."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import derive
from derive import pipeline
from derive.verify.network import check_backpropagation
from derive.verify.steps.claims import check_steps

LOGISTIC = {"family": "logistic", "hidden": ["expit(z)", "tanh(z)"]}
SQUARES = {"loss": "e^2/2", "hidden": ["tanh(z)"]}
LEAKY = {"hidden": ["max(a*z, z)"], "parameters": {"a": {"domain": "unit", "value": 0.1}}}
KINDS = {
    "logistic": LOGISTIC,
    "softmax": {"family": "softmax", **LEAKY},
    "outputs": {"family": "gaussian", "predicts": ["mu", "sigma"], "hidden": ["softplus(z)"]},
    "column": {"family": "binomial", "hidden": ["z*Phi(z)"]},
    "prior": {"family": "ridge", "hidden": ["z/(1 + exp(-z))"]},
    "penalty": {"family": "hinge", "penalty": "w^2/20", "hidden": ["max(0, z)"]},
}


def test_a_network_learns_exclusive_or():
    X = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    network = derive.build(LOGISTIC)
    W, b, costs = network.train(X, [0, 1, 1, 0], [8, 6], 400, 1.0, seed=0)
    assert [np.shape(each) for each in (*W, *b)] == [(2, 8), (8, 6), (6,), (8,), (6,), ()]
    assert len(costs) == 400
    assert_allclose(network.prediction(X, W, b), [0, 1, 1, 0], atol=0.05)


def test_the_loss_is_stable_at_a_large_logit():
    network = derive.build({"family": "logistic", "hidden": ["max(0, z)"]})
    problem = np.ones((1, 1)), [0], [np.ones((1, 1)), np.array([900.0])], [np.zeros(1), 0.0]
    assert network.cost_function(*problem) == 900
    assert network.gradient(*problem)[1] == [900, 1]


def test_training_names_wrong_widths_and_a_rate_that_diverges():
    network, X = derive.build(SQUARES), np.linspace(-1, 1, 8)[:, None]
    with pytest.raises(ValueError, match="widths must list"):
        network.train(X, X[:, 0], [3, 3])
    with pytest.warns(UserWarning, match="diverged"):
        network.train(X, X[:, 0], [3], 20, 50.0, seed=0)


def test_derivatives_are_said_in_the_outputs():
    explanation = derive.explain(derive.build(LOGISTIC))
    assert "backpropagation" in explanation.sections
    for formula in ("a⁽¹⁾ⱼ (1 − a⁽¹⁾ⱼ)", "1 − (a⁽²⁾ⱼ)²", "Δ⁽¹⁾ = (Δ⁽²⁾ W⁽²⁾ᵀ) ⊙ f⁽¹⁾′(Z⁽¹⁾)"):
        assert formula in explanation.text()
    assert explanation.equations["gradient"][0].rhs.shape == explanation.equations["gradient"][0].lhs.shape
    assert "反向传播" in derive.explain(LOGISTIC, lang="zh").text()


def test_the_check_finds_a_wrong_step_and_wrong_code():
    artifact = pipeline.compile_spec(SQUARES)

    def spoiled(step):
        if "backward" not in step.labels:
            return step
        left, right = step.lines[0].terms
        return replace(step, lines=(replace(step.lines[0], terms=(left, right.args[0])),))

    sections = [replace(each, steps=tuple(map(spoiled, each.steps))) for each in artifact.steps.sections]
    (failed,) = (each for each in check_steps(replace(artifact.steps, sections=sections)) if not each.passed)
    assert "backward" in failed.check
    assert check_backpropagation(artifact.steps, artifact.module).passed
    other = derive.build({**SQUARES, "hidden": ["sin(z)"]})
    assert not check_backpropagation(artifact.steps, other).passed


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_step_holds(kind):
    assert [str(finding) for finding in pipeline.check(KINDS[kind]) if not finding.passed] == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["logistic", "softmax", "outputs", "column"])
def test_the_code_of_a_network_with_no_penalty_is_short(kind):
    assert len(pipeline.compile_spec(KINDS[kind]).source_in("textbook").splitlines()) <= 110


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_notebook_fits_what_no_line_can():
    cells, names = json.loads(derive.explain(SQUARES).notebook())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    names["plt"].close("all")
    line = np.polyval(np.polyfit(names["X"][:, 0], names["y"], 1), names["X"][:, 0])
    assert names["costs"][-1] < np.mean((names["y"] - line) ** 2 / 2) / 5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hidden": "tanh(z)"}, "must be a list"),
        ({"hidden": []}, "must be a list"),
        ({"hidden": ["tanh(x)"]}, "`x`"),
        ({"hidden": ["2"]}, "must depend on `z`"),
        ({"hidden": ["log(z)"]}, "has no real value"),
        ({"hidden": ["z > 0"]}, "jumps"),
        ({"hidden": ["a*z"], "parameters": {"a": "real"}}, "needs a `value`"),
        ({"curve": "a*x", "data": ["x"]}, "cannot stand beside `hidden`"),
        ({"family": "ordered_logit"}, "ordered classes are not supported beside `hidden`"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(keys, message):
    with pytest.raises(derive.SpecError, match=message):
        derive.build({"family": "gaussian", "hidden": ["tanh(z)"], **keys})


def test_other_styles_and_fits_are_refused():
    for style in ("standalone", "linked", "torch"):
        with pytest.raises(derive.SpecError, match="textbook style alone"):
            derive.build(SQUARES, style)
    with pytest.raises(ValueError, match="`hidden` has no `fit`"):
        derive.fit_path(SQUARES, np.eye(3), np.ones(3))


def test_the_command_builds_the_textbook_style(shell):
    shell.run("build --loss e^2 --hidden tanh(z) --hidden sin(z) -o out")
    assert "A2 = np.sin(Z2)" in Path("out/custom.py").read_text()


@pytest.mark.slow
def test_the_slope_of_an_algebraic_activation_keeps_its_digits_far_out():
    network = derive.build({**SQUARES, "hidden": ["z/sqrt(1 + z^2)"]})
    W = [np.array([[1e9]]), np.ones(1)]
    _, db = network.gradient(np.ones((1, 1)), np.zeros(1), W, [np.zeros(1), 0.0])
    assert_allclose(db[0], [1e-27], rtol=1e-12)
