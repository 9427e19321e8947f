"""Default fits are the same in any units, and settings in units of the residuals follow R's rlm."""

import json
import tomllib
import warnings

import numpy as np
import pandas as pd
import pytest

import derive
from derive import catalog
from derive.generated import gaussian, huber, lasso, ridge, tukey
from derive.integrations.modules import model_module
from derive.runtime.alerts import FitWarning

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=200), RANDOM.normal(size=200)
Y = 1 + 2 * X + NOISE
SPOILT = Y + 30 * (np.sort(X)[-20] <= X)
STATED_IN_UNITS = {"ridge", "lasso", "linex"}  # a prior on the coefficients, and a cost for each unit of y


def has_real_target(entry):
    if entry["kind"] != "model" or entry["name"] in STATED_IN_UNITS:
        return False
    model = model_module(entry["name"]).MODEL
    support = model.support
    return np.isinf(support.high) and not (
        support.whole or support.signed or model.ordered or support.classes == ()
    )


def centre(module, fit, columns):
    return module.distribution(fit, columns).ppf(0.5) if module.MODEL.likelihood else fit.predict(columns)


@pytest.mark.parametrize("name", [entry["name"] for entry in catalog.listing() if has_real_target(entry)])
@pytest.mark.parametrize("seed", range(3))
def test_a_default_fit_is_the_same_in_any_units(name, seed):
    random, module = np.random.default_rng(seed), model_module(name)
    columns = random.normal(size=(150, 2))
    y = 1 + columns @ [0.5, -0.3] + random.standard_t(5, 150) / 2
    y = np.exp(y) if module.MODEL.support.low == 0 else y
    y_unit, column_units = 10 ** random.uniform(-6, 6), 10 ** random.uniform(-6, 6, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        fit, other = module.fit(columns, y), module.fit(columns * column_units, y * y_unit)
    assert fit.converged and other.converged and len(fit.warnings) == len(other.warnings)
    centres = centre(module, other, columns * column_units) / y_unit
    np.testing.assert_allclose(centres, centre(module, fit, columns), atol=1e-6)
    if "response" not in tomllib.loads(module.SPEC):  # whose coefficients have units that its power sets
        np.testing.assert_allclose(other.coef / other.coef_se, fit.coef / fit.coef_se, rtol=1e-4)


@pytest.mark.parametrize("name", ["huber", "tukey", "pseudo_huber", "log_cosh"])
def test_a_robust_loss_resists_outliers_in_small_units(name):
    fit = model_module(name).fit(X, SPOILT / 100)
    assert abs(100 * fit.coef[0] - 2) < 0.5 < abs(100 * gaussian.fit(X, SPOILT / 100).coef[0] - 2)


def test_huber_is_rlm(reference):
    case = json.loads((reference / "cases/huber_stackloss.json").read_text())
    table = pd.read_csv(reference / case["data"])
    fit = huber.fit(table[case["features"]], table[case["target"]])
    assert fit.estimates == pytest.approx({"intercept": case["intercept"], **case["coef"]}, rel=1e-7)
    assert fit.params["delta"] == pytest.approx(case["fixed"]["delta"], rel=1e-7)
    assert "delta = 3.28246: 1.345 times the robust scale of the residuals" in fit.summary()
    assert huber.from_json(fit.to_json()).summary() == fit.summary()


@pytest.mark.parametrize(
    "spec",
    [
        {
            "loss": "1 - exp(-(e/k)^2)",
            "parameters": {"k": {"value": 3, "domain": "positive", "unit": "scale"}},
        },
        {"family": "tukey", "parameters": {"c": {"value": 3, "unit": "scale"}}},
        {
            "family": "huber",
            "curve": "a + b*x",
            "data": ["x"],
            "parameters": {"delta": {"value": 3, "unit": "scale"}},
        },
    ],
)
def test_a_typed_setting_is_its_default_times_the_scale_of_the_residuals(spec):
    fit = derive.build(spec).fit(X, SPOILT * 1e4)
    scale = np.median(np.abs(SPOILT * 1e4 - fit.predict(X))) / 0.6745
    assert [fit.params[name] for name in fit.params_note] == pytest.approx([3 * scale], rel=1e-6)


def test_a_value_that_is_given_is_in_the_units_of_y():
    fit = huber.fit(X, SPOILT, fixed={"delta": 2})
    assert fit.params == {"delta": 2} and not fit.params_note
    spec = derive.build({"family": "huber", "parameters": {"delta": 2}}).SPEC
    assert "unit" not in tomllib.loads(spec)["parameters"]["delta"]


def test_weights_count_as_rows_in_the_scale():
    counts = np.random.default_rng(1).integers(0, 4, 200)
    weighted, repeated = (
        huber.fit(X, SPOILT, sample_weight=counts),
        huber.fit(*np.repeat([X, SPOILT], counts, 1)),
    )
    assert weighted.params == pytest.approx(repeated.params, rel=1e-7)


def test_outliers_in_a_column_do_not_hold_the_scale_up():
    x, y = np.r_[X[:140], 10 + X[140:] / 5], np.r_[Y[:140], NOISE[140:] - 20]
    assert tukey.fit(x, y / 1000).coef[0] == pytest.approx(0.002, rel=0.1)


@pytest.mark.filterwarnings("ignore::derive.runtime.alerts.FitWarning")
def test_y_gives_the_scale_where_the_residuals_have_none():
    fit = huber.fit(np.arange(9), 2.0 * np.arange(9))
    assert fit.params["delta"] == pytest.approx(1.345 * 4 / 0.6745) and "of y" in fit.params_note["delta"]
    wide = np.random.default_rng(1).normal(size=(20, 100))
    assert ridge.fit(wide, Y[:20]).params["sigma"] == pytest.approx(Y[:20].std())


def test_the_noise_under_a_prior_comes_from_the_residuals():
    assert lasso.fit(X, Y / 1000).coef[0] == pytest.approx(np.polyfit(X, Y / 1000, 1)[0], rel=1e-4)
    y = X / 2 + 20 * NOISE
    fit, x = ridge.fit(X, y), X - X.mean()
    variance = np.mean((y - fit.predict(X)) ** 2)
    assert fit.params["sigma"] ** 2 == pytest.approx(variance, rel=1e-7)
    assert fit.coef[0] == pytest.approx(x @ y / (x @ x + variance), rel=1e-7)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"noise": "exp(-abs(e)/s)/(2*s)", "parameters": {"s": {"unit": "scale"}}}, "is for a setting"),
        ({"loss": "abs(e)^p", "parameters": {"p": {"value": 2, "unit": "metre"}}}, "must be one of"),
        (
            {"kind": "transform", "map": "x/s", "parameters": {"s": {"value": 1, "unit": "scale"}}},
            "residuals",
        ),
    ],
)
def test_a_unit_with_no_meaning_is_refused(spec, message):
    with pytest.raises(derive.SpecError, match=message):
        derive.build(spec)


def test_censored_rows_give_no_scale():
    with pytest.raises(ValueError, match="sigma is in units of the residuals.*`fixed`"):
        ridge.fit(X, np.minimum(Y, 3), event=Y < 3)
