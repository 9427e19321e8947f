"""Profile intervals with weights, on few rows, and after a fit that warns."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.generated import gaussian, michaelis_menten
from derive.runtime.alerts import FitWarning
from tests.calibration.coverage import measure
from tests.calibration.from_fits import PROFILES

X, NOISE = np.random.default_rng(0).normal(size=(2, 200))
Y = 1 + 2 * X + NOISE


def students_slope_interval(x, y):
    line = stats.linregress(x, y)
    return stats.t(len(x) - 2, line.slope, line.stderr).interval(0.95)


@pytest.mark.parametrize("weight", [100, 0.01])
def test_precision_weights_of_any_scale_are_not_counted_as_rows(weight):
    found = derive.profile_intervals(
        gaussian, X, Y, sample_weight=np.full(200, weight), weight_type="precision"
    )
    assert found["x0"] == pytest.approx(students_slope_interval(X, Y))


def test_the_precision_weights_of_a_curve_may_have_any_scale():
    x = np.linspace(1, 10, 12)
    y = 10 * x / (2 + x) + NOISE[:12] / 3
    small, large = (
        derive.profile_intervals(michaelis_menten, x, y, sample_weight=scale * x, weight_type="precision")
        for scale in (1, 100)
    )
    assert large["K"] == pytest.approx(small["K"])
    assert large["sigma"] == pytest.approx(10 * np.array(small["sigma"]))


def test_few_rows_give_the_f_test_and_the_restricted_likelihood():
    x, y = X[:6], Y[:6]
    found = derive.profile_intervals(gaussian, x, y)
    assert found["x0"] == pytest.approx(students_slope_interval(x, y))
    variance = np.polyfit(x, y, 1, full=True)[1][0] / 4
    ratios = variance / np.array(found["sigma"]) ** 2
    assert 4 * (ratios - 1 - np.log(ratios)) == pytest.approx([stats.chi2.ppf(0.95, 1)] * 2, rel=1e-5)


def test_a_setting_in_units_of_the_residuals_stays_at_its_value():
    sigma = {"domain": "positive", "value": 1, "unit": "rms"}
    module = derive.build({"noise": "phi(e/sigma)/sigma", "parameters": {"sigma": sigma}})
    found = derive.profile_intervals(module, X[:10], 50 * Y[:10])
    assert found["x0"] == pytest.approx(students_slope_interval(X[:10], 50 * Y[:10]))


def test_a_profile_repeats_the_warnings_of_its_fit():
    with pytest.warns(FitWarning, match="not whole numbers"):
        derive.profile_intervals(gaussian, X, Y, sample_weight=np.full(200, 0.5))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["michaelis_menten 6 rows", "gamma 8 × 2"])
def test_profiles_on_few_rows_cover(name):
    [scenario] = [each for each in PROFILES if f"{each.model} {each.condition}" == name]
    assert measure(scenario, 25).hits.mean() >= 0.88
