import pytest

import derive
from derive import SpecError, pipeline
from derive.spec.loading import load
from derive.symbolic.model import derive_model
from derive.verify.model import check_accuracy
from tests.formulas import artifact


@pytest.mark.parametrize(
    ("name", "right", "wrong", "culprit"),
    [
        ("poisson", "special.gammaln(y + 1)", "special.gammaln(y + 2)", "loss"),
        ("linex", "a**2 * np.exp(a * e)", "a * np.exp(a * e)", "loss_hessian"),
        ("gaussian", "terms = e**2 / 2", "terms = e**2", "cost_function"),
        ("gaussian", "d_sigma_sigma = 2 *", "d_sigma_sigma = 2.0000002 *", "d2/d sigma d sigma"),
        (
            "log_cosh",
            "return delta**2 * log_cosh(e / delta)",
            "return delta**2 * np.log(np.cosh(e / delta))",
            "loss is inf",
        ),
        ("gaussian", "special.log_ndtr(-e / sigma)", "special.log_ndtr(e / sigma)", "value"),
    ],
)
def test_a_planted_error_is_caught(name, right, wrong, culprit):
    source = artifact(name).source
    assert right in source
    module = pipeline.artifact.run_source(name, source.replace(right, wrong))
    failed = [f for f in check_accuracy(derive_model(load(name)), module, quick=True) if not f.passed]
    assert failed and culprit in failed[0].detail


@pytest.mark.parametrize("name", ["beta", "zero_inflated_poisson", "hyperbolic_secant"])
def test_the_full_check_passes(name):
    findings = artifact(name).check_code(False)
    assert {"mass", "accuracy"} <= {finding.check for finding in findings}
    assert all(finding.passed for finding in findings), findings


def test_build_warns_where_accuracy_is_lost():
    with pytest.warns(derive.AccuracyWarning, match="should be"):
        derive.build({"loss": "e^2 + sin(exp(e))"})


POSITIVE = {"mu": "positive"}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"noise": "exp(-e^2/2)"}, "mass is 2.506628"),
        ({"noise": "phi(e/s)", "parameters": {"s": "positive"}}, "not 1"),
        ({"noise": "1/(1 + abs(e))"}, "infinite"),
        ({"noise": "(2*e^2 - 1)*phi(e)"}, "negative"),
        ({"noise": "-phi(e)"}, "negative"),
        ({"density": "mu^y/factorial(y)", "support": "count", "parameters": POSITIVE}, "not 1"),
        ({"density": "exp(-y/mu)/mu", "parameters": POSITIVE}, "infinite"),
        ({"density": "p^y*(1 - p)", "support": "binary", "parameters": {"p": "unit"}}, "not 1"),
        ({"noise": "phi(e)", "cdf": "Phi(-e)"}, "`cdf`"),
    ],
)
def test_a_density_that_is_not_one_is_refused(spec, words):
    with pytest.raises(SpecError, match=words):
        derive.build(spec)


@pytest.mark.parametrize(
    "spec",
    [
        {"noise": "phi(e)/2 + phi((e - 100)/0.1)/0.2"},
        {"noise": "phi(e/s)/s", "parameters": {"s": {"domain": "positive", "value": 1e-6}}},
        {"noise": "phi(e/s)/s", "parameters": {"s": {"domain": "positive", "value": 1e9}}},
        {"density": "mu*beta(y + 1, mu + 1)", "support": "count", "parameters": POSITIVE},
        {"density": "mu/y^(mu + 1)", "support": [1, "inf"], "parameters": POSITIVE},
        {"density": "binomial(10, y)*p^y*(1 - p)^(10 - y)", "support": "count", "parameters": {"p": "unit"}},
    ],
    ids=["distant mode", "narrow", "wide", "heavy-tailed counts", "heavy tail", "finite counts"],
)
def test_an_awkward_density_is_accepted(spec):
    assert pipeline.compile_spec(spec).check_code(True)[0].passed
