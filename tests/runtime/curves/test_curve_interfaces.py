"""Curves in tables, on the command line, in scikit-learn and in pictures; and profile intervals."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import derive
from derive.cli import main
from derive.generated import gaussian, huber, logistic, michaelis_menten
from derive.integrations.plots import plot_curve
from derive.integrations.sklearn import Regressor
from tests.runtime.curves.built import NOISE, SATURATION, X, Y

TABLE = pd.DataFrame({"note": "a", "x": X, "rate": Y, "group": ["u", "v"] * 25})
CUTOFF = stats.chi2.ppf(0.95, 1)


@pytest.fixture(scope="module")
def expected():
    return michaelis_menten.fit(X, Y)


def test_the_command_shows_the_columns_that_it_took(tmp_path, expected):
    data, saved = str(tmp_path / "data.csv"), str(tmp_path / "fit.json")
    TABLE.to_csv(data, index=False)
    shown = CliRunner().invoke(
        main, ["fit", "--curve", SATURATION, data, "--target", "rate", "--save", saved]
    )
    assert "Data columns of the curve: x" in shown.stdout
    predicted = json.loads(CliRunner().invoke(main, ["predict", saved, data, "--json"]).stdout)
    np.testing.assert_allclose(predicted["prediction"], expected.predict(X), 1e-8)
    np.testing.assert_allclose(derive.load(saved).predict(TABLE), expected.predict(X), 1e-8)
    line = [
        "fit",
        "michaelis_menten",
        data,
        "--target",
        "rate",
        "--data",
        "conc=x",
        "--start",
        "K=1",
        "--json",
    ]
    assert json.loads(CliRunner().invoke(main, line).stdout)["estimates"] == pytest.approx(expected.estimates)


def test_a_table_regresses_a_coefficient_on_a_category(tmp_path):
    fit = derive.fit("michaelis_menten", TABLE, "rate ~ x", regress={"Vmax": "group"})
    group = np.arange(len(X)) % 2
    by_array = michaelis_menten.fit(X, Y, regress={"Vmax": group})
    fit.save(tmp_path / "fit.json")
    predicted = derive.load(tmp_path / "fit.json").predict(TABLE)
    np.testing.assert_allclose(predicted, by_array.predict(X, regress={"Vmax": group}), 1e-8)
    with pytest.raises(ValueError, match="the curve needs conc"):
        derive.fit("michaelis_menten", TABLE, target="rate")


def test_regressor(expected):
    for features in (X[:, np.newaxis], pd.DataFrame({"other": NOISE, "conc": X})):
        model = pickle.loads(pickle.dumps(Regressor("michaelis_menten").fit(features, Y)))
        np.testing.assert_allclose(model.predict(features), expected.predict(X))
        assert model.coef_ == pytest.approx([expected.params["Vmax"], expected.params["K"]])


def test_the_band_is_the_delta_methods(expected):
    band = plot_curve(expected, X, Y).axes[0].collections[-1].get_paths()[0].vertices
    V, K = expected.params["Vmax"], expected.params["K"]
    gradient = np.array([10 / (K + 10), -10 * V / (K + 10) ** 2])
    half = stats.t.ppf(0.975, 48) * np.sqrt(gradient @ expected.cov[:2, :2] @ gradient)
    assert np.ptp(band[band[:, 0] == 10, 1]) == pytest.approx(2 * half)


def test_profiles_of_least_squares_have_a_closed_form():
    fit, intervals = gaussian.fit(X, Y), derive.profile_intervals(gaussian, X, Y)
    for name in ("intercept", "x0"):
        half = fit.standard_errors[name] * stats.t.ppf(0.975, 48)
        assert intervals[name] == pytest.approx(fit.estimates[name] + np.array([-half, half]), rel=1e-7)
    ratios = (fit.params["sigma"] / np.array(intervals["sigma"])) ** 2
    assert 50 * (ratios - 1 - np.log(ratios)) == pytest.approx([CUTOFF, CUTOFF], rel=1e-6)


def test_a_profile_of_a_logistic_slope():
    y = (X + 3 * NOISE > 5) * 1.0
    for slope in derive.profile_intervals(logistic, X, y)["x0"]:
        least = optimize.minimize_scalar(
            lambda b, w=slope: np.logaddexp(0, (1 - 2 * y) * (b + w * X)).sum()
        ).fun
        assert 2 * (least + logistic.fit(X, y).loglik) == pytest.approx(CUTOFF, rel=1e-6)


def test_a_profile_that_never_reaches_the_cut_off_is_open():
    x = np.arange(1.0, 9)
    y = 5 * x / (30 + x) + 0.1 * NOISE[:8]
    low, high = derive.profile_intervals(michaelis_menten, x, y)["K"]
    assert low > 0 and high == np.inf


def test_profiles_need_a_likelihood():
    with pytest.raises(ValueError, match="plain loss"):
        derive.profile_intervals(huber, X, Y)
    with pytest.raises(ValueError, match="not supported with a penalty"):
        derive.profile_intervals(gaussian, X, Y, l2=1.0)
