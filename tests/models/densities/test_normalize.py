"""The key `normalize` of a model: the density is divided by its integral."""

import numpy as np
import pytest
from scipy import stats

import derive

WINDOW = {"density": "exp(-y/tau)", "support": [100, 160], "parameters": {"tau": "positive"}}


def test_a_decay_on_a_window_is_the_truncated_exponential():
    module = derive.build({**WINDOW, "normalize": True})
    law = stats.truncexpon(60 / 25, loc=100, scale=25)
    y = law.rvs(200, random_state=0)
    np.testing.assert_allclose(module.loss(y, np.log(25)), -law.logpdf(y))
    tau = np.exp(module.fit(None, y).intercept)
    fitted = stats.truncexpon(60 / tau, loc=100, scale=tau)
    assert fitted.mean() == pytest.approx(y.mean(), rel=1e-8)  # the likelihood equation of this family


def test_noise_is_normalized_over_the_whole_line():
    module = derive.build({"noise": "exp(-e^2/(2*s^2))", "normalize": True, "parameters": {"s": "positive"}})
    y = np.array([-3.0, 0.2, 5.0])
    np.testing.assert_allclose(module.loss(y, 0.5, s=2), -stats.norm(0.5, 2).logpdf(y))


def test_the_refusal_of_a_wrong_mass_names_the_remedy():
    with pytest.raises(derive.SpecError, match="normalize = true"):
        derive.build(WINDOW)


@pytest.mark.parametrize(
    ("density", "support", "message"),
    [("y^k", "positive", "diverges"), ("k^y/factorial(y)^2", "count", "discrete")],
)
def test_what_has_no_closed_integral_is_refused(density, support, message):
    spec = {"density": density, "support": support, "normalize": True, "parameters": {"k": "positive"}}
    with pytest.raises(derive.SpecError, match=message):
        derive.build(spec)
