"""The spec, the functions and the derivation of a model with a list in `predicts`."""

import json

import numpy as np
import pytest
from scipy import special, stats

import derive
from derive.integrations.modules import model_module
from derive.pipeline import check
from derive.spec.loading import load, parse_toml
from tests.models.outputs import specs

X, Y = specs.rows(60)
W, B = np.array([[1.5, 0.2], [-0.5, -0.1]]), np.array([0.7, -0.2])
PAIR = {"loss": "e^2/s + log(s)", "predicts": ["mu", "s"], "parameters": {"s": "positive"}}


def crps(eta):
    return specs.crps(Y, eta[:, 0], np.exp(eta[:, 1]))


def differences(function, eta, size=1e-4):
    return np.stack([function(eta + step) - function(eta - step) for step in size * np.eye(2)], -1) / (
        2 * size
    )


def test_the_row_wise_functions_have_an_axis_for_each_derivative():
    module, eta = model_module(specs.CRPS), X @ W + B
    np.testing.assert_allclose(module.loss(Y, eta), crps(eta))
    np.testing.assert_allclose(module.loss_gradient(Y[:, None], eta), differences(crps, eta), atol=1e-7)
    hessian = differences(lambda at: differences(crps, at), eta)
    np.testing.assert_allclose(module.loss_hessian(Y, eta), hessian, atol=1e-6)
    with pytest.raises(ValueError, match="last axis for mu, sigma"):
        module.loss(Y, Y)
    with pytest.raises(ValueError, match=r"W must be \(2, 2\)"):
        module.gradient(X, Y, W[:, 0], B)


@pytest.mark.parametrize("style", ["linked", "textbook", pytest.param("standalone", marks=pytest.mark.slow)])
def test_every_numpy_style_descends_to_the_fit(style):
    module, eta = derive.build(specs.CRPS, style), X @ W + B
    np.testing.assert_allclose(module.prediction(X, W, B), np.c_[eta[:, 0], np.exp(eta[:, 1])])
    assert module.cost_function(X, Y, W, B) == pytest.approx(crps(eta).mean())
    slopes = differences(crps, eta)
    in_weights, in_intercepts = module.gradient(X, Y, W, B)
    np.testing.assert_allclose(in_weights, X.T @ slopes / len(Y), atol=1e-7)
    np.testing.assert_allclose(in_intercepts, slopes.mean(axis=0), atol=1e-7)
    trained = module.train(X, Y, iterations=400, alpha=0.8, seed=0)[0]
    np.testing.assert_allclose(trained, model_module(specs.CRPS).fit(X, Y).coef, atol=1e-5)


def test_a_parameter_that_is_no_output_is_a_keyword_on_its_own_scale():
    y, eta = specs.rows_with_zeros(60)[1], X @ W + B
    expected = specs.zero_inflated(y, special.expit(eta[:, 0]), eta[:, 1], 0.7)
    np.testing.assert_allclose(model_module(specs.ZERO_INFLATED).loss(y, eta, sigma=0.7), expected)


@pytest.mark.parametrize(
    "spec",
    [
        specs.CRPS,
        *(
            pytest.param(spec, marks=pytest.mark.slow)
            for spec in (specs.GAUSSIAN, specs.ZERO_INFLATED, specs.EVIDENTIAL)
        ),
    ],
)
def test_the_slope_in_each_output_is_derived_and_checked(spec):
    findings = check(spec)
    assert [finding for finding in findings if not finding.passed] == []
    assert sum("slope-" in finding.check for finding in findings) == len(spec["predicts"])


def test_the_derivation_gives_each_gradient_in_both_languages():
    for lang in ("en", "zh"):
        text = derive.explain(PAIR, {"W": "theta"}, lang=lang).text()
        assert "∂J/∂θ_μ = 1/m · Xᵀ g_μ" in text
        assert "∂J/∂θ_s = 1/m · Xᵀ g_s" in text


def test_a_definition_keeps_its_name_in_the_slopes_and_their_code():
    text = derive.explain(specs.CRPS).text()
    assert "∂ℓ/∂μ = 1 − 2 Φ(z)" in text
    assert "special.ndtr(z)" in text


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_notebook_runs():
    pytest.importorskip("matplotlib").use("agg")
    scope = {}
    for cell in json.loads(derive.explain(PAIR).notebook())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), scope)
    np.testing.assert_allclose(scope["W"], [[0.8, 0.8]], atol=0.2)  # three standard errors of 300 rows


def test_the_list_is_kept_in_its_order_and_a_list_of_one_is_a_name():
    spec = load(specs.ZERO_INFLATED)
    assert [output.name for output in spec.outputs] == ["p", "mu"]
    assert parse_toml(spec.toml) == spec
    assert load({"family": "gaussian", "predicts": ["mu"]}) == load({"family": "gaussian", "predicts": "mu"})


def test_a_family_of_noise_takes_its_outputs_in_any_order():
    module = derive.build({"family": "gaussian", "predicts": ["sigma", "mu"]})
    eta = X @ W + B
    np.testing.assert_allclose(module.loss(Y, eta), -stats.norm.logpdf(Y, eta[:, 1], np.exp(eta[:, 0])))
    assert parse_toml(module.SPEC).toml == module.SPEC


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predicts": []}, "a list of names"),
        ({"predicts": ["mu", "s", "s"]}, "names `s` twice"),
        ({"predicts": ["mu", "t"]}, "`t` is not declared"),
        ({"predicts": ["s", "mu"]}, "must begin with `mu`"),
        ({"parameters": {"s": 2}}, "cannot have a `value`"),
        ({"curve": "a*x"}, "several outputs are not supported beside `curve`"),
        ({"loss": "e^2"}, "parameters.s`: is declared, but"),
        ({"loss": "e^2 + log(s)"}, "no lower bound in `s`: it falls for ever as that runs to 0"),
        ({"loss": "e^2/s - s"}, "no lower bound in `s`: it falls for ever as that runs to infinity"),
        ({"loss": "mu + s + y^2/s"}, "no lower bound in `mu`"),
    ],
)
def test_a_faulty_list_is_refused_by_name(changes, message):
    with pytest.raises(derive.SpecError, match=message):
        derive.build(PAIR | changes)
