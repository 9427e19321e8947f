"""A difference of exponentials over a factor that changes sign with it, as in the mass of a window."""

import numpy as np
import pytest
from scipy import stats

import derive

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::derive.AccuracyWarning")]


def test_the_slope_of_the_continuous_bernoulli_does_not_overflow():
    module = derive.build({"loss": "log((exp(mu) - 1)/mu) - y*mu", "support": "unit"})
    eta = np.array([-800.0, 0.0, 800.0])
    np.testing.assert_allclose(module.loss_gradient(0.25, eta), [1 / 800 - 0.25, 0.25, 0.75 - 1 / 800])
    np.testing.assert_allclose(module.loss_hessian(0.25, eta), [800.0**-2, 1 / 12, 800.0**-2])


@pytest.mark.parametrize(("domain", "link"), [("positive", np.log), ("real", float)])
def test_a_power_law_on_a_window_passes_through_a_power_of_one(domain, link):
    spec = {"density": "y^(-a)", "normalize": True, "support": [5, 50], "parameters": {"a": domain}}
    module = derive.build(spec)
    y = np.array([5.5, 20.0, 49.0])
    np.testing.assert_allclose(module.loss(y, link(1.0)), -stats.loguniform(5, 50).logpdf(y))
    np.testing.assert_allclose(module.loss(y, link(2.5)), -stats.truncpareto(1.5, 10, scale=5).logpdf(y))
    np.testing.assert_allclose(module.loss(y, link(900.0)), 900 * np.log(y / 5) - np.log(899 / 5))
    np.testing.assert_allclose(module.MODEL.left(0, y, link(1.0))[0], -stats.loguniform(5, 50).logcdf(y))


def test_a_kernel_that_overflows_with_its_parameter_is_warned_of():
    spec = {
        "density": "exp(-(y - m)^2/(2*s^2)) * erfcx((s/tau - (y - m)/s)/sqrt(2)) / (2*tau)",
        "predicts": "tau",
        "parameters": {"m": "real", "s": "positive", "tau": "positive"},
    }
    with pytest.warns(derive.AccuracyWarning, match="eta = -?800"):
        module = derive.build(spec)
    assert module.loss(1.0, np.log(2), m=0.5, s=1) == pytest.approx(-stats.exponnorm(2, 0.5).logpdf(1))
    assert "eta = -800" in str(derive.check(spec))
