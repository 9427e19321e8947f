"""A curve's spec, its derivation and its code in each style."""

from dataclasses import replace

import numpy as np
import pytest

import derive
from derive.pipeline import compile_spec
from derive.spec.loading import load, parse_toml
from derive.verify.curve import check_curve
from derive.verify.steps.claims import check_steps
from tests.runtime.curves.built import SATURATION, X, Y, artifact, curve


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"curve": "a*t"}, "uses no data column"),
        ({"curve": "a*x + y"}, "cannot use `y`"),
        ({"curve": "2*x"}, "no coefficient"),
        ({"curve": "a*e^(-k*x)"}, "Euler"),
        ({"curve": "a*x + b - b"}, "does not depend on `b`"),
        ({"curve": "a if x < c else b"}, "jumps at a place that moves with `c`"),
        ({"curve": "a*x", "parameters": {"q": "positive"}}, "does not depend on it"),
        ({"curve": "mu*x", "loss": "(y - mu)^2"}, "`mu` is what the curve gives to `loss`"),
        (
            {"curve": "a*x", "family": "laplace", "define": {"scale": "a^2"}},
            "shares `a` with a `noise` that has",
        ),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(derive.SpecError, match=message):
        compile_spec({"data": ["x"], **keys})


def test_a_family_makes_way_for_the_names_of_the_curve():
    keys = {"curve": "mu*x^shape", "family": "gamma", "data": ["x"], "parameters": {"noise_shape": 2}}
    spec = load(keys)
    assert [p.name for p in spec.curve.coefficients] == ["mu", "shape"]
    assert [(p.name, p.value) for p in (spec.predicts, *spec.parameters)] == [
        ("noise_mu", None),
        ("noise_shape", 2),
    ]
    assert parse_toml(spec.toml) == spec


@pytest.mark.parametrize(
    "keys",
    [
        {"curve": "c + (1 - c)/(1 + exp(b*(log(x) - log(e))))", "family": "binomial", "data": ["x"]},
        {"curve": "a*exp(-k*x)", "family": "quantile", "data": ["x"], "parameters": {"a": 3}},
        {"curve": "a*x/(x + z)", "data": {"x": "real", "z": "positive", "sigma": "positive"}},
    ],
)
def test_the_code_and_every_step_are_checked(keys):
    built = compile_spec(keys)
    findings = [check_curve(built.spec.curve, built.module), *check_steps(built.steps)]
    assert [finding for finding in findings if not finding.passed] == []
    assert {"jacobian", "gradient"} <= built.steps.equations.keys()
    assert ("gauss-newton" in built.steps.equations) == ("family" not in keys)


def test_the_check_sees_a_wrong_derivative():
    built = compile_spec({"curve": "a*exp(-k*x)", "data": ["x"]})
    model = built.module.MODEL
    wrong = replace(model.curve, kernel=lambda *arguments: (*model.curve.kernel(*arguments)[:-1], 0.0))
    built.module.MODEL = replace(model, curve=wrong)
    assert "d2/d k d k" in check_curve(built.spec.curve, built.module).detail


def test_a_logistic_curve_keeps_its_slopes_far_out():
    jacobian = curve("L/(1 + exp(b - k*x))").jacobian([-800.0, 800.0], [2.0, 0.0, 1.0])
    assert jacobian.tolist() == [[0, 0, 0], [1, 0, 0]]


@pytest.mark.slow
def test_the_styles_agree():
    built = artifact(SATURATION)
    fit = built.module.fit(X, Y)
    assert built.module_in("standalone").fit(X, Y).estimates == fit.estimates
    W, costs = built.module_in("textbook").train(X, Y, np.array([4.0, 1.0]))
    assert [*W, costs[-1]] == pytest.approx([fit.params["V"], fit.params["K"], fit.objective])
    assert "CurveSearch" not in compile_spec("log_cosh").source_in("standalone")
