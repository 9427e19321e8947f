"""The key `normalize` of a model: the density is divided by its integral."""

import numpy as np
import pytest
from scipy import optimize, stats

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
    ("density", "support"),
    [
        ("y^k", "positive"),
        ("exp(-k*y^2 - y^3)/y", "positive"),
        ("k^y*factorial(y)", "count"),
        ("exp(-k/(1 + y))/(1 + y)", "count"),
    ],
)
def test_a_mass_that_diverges_is_refused(density, support):
    spec = {"density": density, "support": support, "normalize": True, "parameters": {"k": "positive"}}
    with pytest.raises(derive.SpecError, match="its mass diverges"):
        derive.build(spec)


@pytest.mark.slow
def test_a_signal_and_a_background_on_a_window():
    """The derivatives of its closed tails are past the limit on size, so quadrature takes their place."""
    density = "f*phi((y - m)/s)/s + (1 - f)*exp(-(y - 100)/tau)/tau"
    parameters = {"m": "real", "s": "positive", "tau": "positive", "f": "unit"}
    spec = {"density": density, "support": [100, 160], "predicts": "m", "parameters": parameters}
    rng = np.random.default_rng(3)
    y = np.r_[rng.normal(125, 2, 400), 100 + rng.exponential(30, 3000)]
    y = y[y < 160]

    def mass(upto, m, s, tau, f):
        signal = stats.norm.cdf(upto, m, s) - stats.norm.cdf(100, m, s)
        return f * signal + (1 - f) * stats.expon.cdf(upto, 100, tau)

    def cost(theta):
        m, s, tau, f = theta
        heights = f * stats.norm.pdf(y, m, s) + (1 - f) * stats.expon.pdf(y, 100, tau)
        return -np.log(heights / mass(160, *theta)).sum()

    module = derive.build({**spec, "normalize": True})
    fit = module.fit(None, y)
    best = optimize.minimize(cost, [125, 2, 30, 0.1], method="Nelder-Mead", tol=1e-9)
    np.testing.assert_allclose(list(fit.estimates.values()), best.x, rtol=1e-6)
    assert fit.loglik == pytest.approx(-best.fun)
    np.testing.assert_allclose(
        module.distribution(fit, None).cdf(126), mass(126, *best.x) / mass(160, *best.x), rtol=1e-6
    )


@pytest.mark.slow
def test_the_mass_is_checked_where_the_parameter_is_shown_as_a_prediction():
    report = derive.check({"density": "exp(-cosh(y - m))", "normalize": True, "parameters": {"m": "real"}})
    assert report.ok, str(report)
