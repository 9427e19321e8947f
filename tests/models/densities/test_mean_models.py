"""The Tweedie deviance, and the inverse link."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_tweedie_deviance

import derive
from derive.generated import tweedie


def test_tweedie_agrees_with_r(reference):
    case = json.loads((reference / "more" / "cases" / "tweedie_mroz.json").read_text())
    table = pd.read_csv(reference / "more" / "data" / case["data"])
    fit = tweedie.fit(table[case["features"]], table[case["target"]])
    assert fit.estimates == pytest.approx({"intercept": case["intercept"], **case["coef"]}, rel=1e-6)
    assert fit.objective * case["n"] == pytest.approx(case["deviance"], rel=1e-9)


@pytest.mark.parametrize("power", [1, 1.001, 1.5, 2, 3])
def test_tweedie_is_the_deviance_at_every_power(power):
    y = np.array([0 if power < 2 else 0.1, 2, 350, 7])
    fit = tweedie.fit(None, y, fixed={"power": power}, cov=None)  # four rows give doubtful errors
    assert fit.intercept == pytest.approx(np.log(y.mean()))
    assert fit.objective == pytest.approx(mean_tweedie_deviance(y, np.full(4, y.mean()), power=power))


@pytest.mark.parametrize("power", [2, 2.5])
def test_tweedie_refuses_a_zero_where_its_deviance_is_infinite(power):
    with pytest.raises(ValueError, match=r"row 1 \(y = 0\)"):
        tweedie.fit(None, [1, 0, 3], fixed={"power": power})


def test_the_inverse_link_solves_the_gamma_score_equations_in_any_units():
    module = derive.build({"family": "gamma", "parameters": {"mu": {"link": "inverse"}}})
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 200)
    for unit in (1e-6, 1, 1e7):
        y = unit * rng.gamma(4, 1 / (0.02 + 0.3 * x) / 4)
        fit, design = module.fit(x, y), np.c_[np.ones(200), x]
        mean = fit.predict(x)
        np.testing.assert_allclose(design.T @ mean, design.T @ y, rtol=1e-8)
        information = fit.params["shape"] * (design.T * mean**2) @ design
        np.testing.assert_allclose(
            [fit.intercept_se, *fit.coef_se], np.diag(np.linalg.inv(information)) ** 0.5
        )
        low, high = module.distribution(fit, [5.0]).mean_interval()
        assert low < fit.predict([5.0]) < high < 1.5 * low


def test_the_inverse_link_is_refused_for_another_parameter():
    with pytest.raises(derive.SpecError, match="only for the parameter that is regressed"):
        derive.build({"family": "gamma", "parameters": {"shape": {"link": "inverse"}}})
