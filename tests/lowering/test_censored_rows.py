import numpy as np
import pytest
from scipy import optimize, stats

import derive
from tests.formulas import artifact

# The model, its other parameters, and SciPy's distribution given eta and them.
CASES = {
    "gamma": ([2.5], lambda eta, k: stats.gamma(k, scale=np.exp(eta) / k)),
    "student_t": ([1.5, 4.0], lambda eta, sigma, nu: stats.t(nu, eta, sigma)),
    "beta": ([7.0], lambda eta, phi: stats.beta(phi / (1 + np.exp(-eta)), phi / (1 + np.exp(eta)))),
    "cauchy": ([0.5], lambda eta, scale: stats.cauchy(eta, scale)),
    "gumbel": ([2.0], lambda eta, s: stats.gumbel_r(eta, s)),
    "log_logistic": ([3.0], lambda eta, b: stats.fisk(b, scale=np.exp(eta))),
}


@pytest.mark.parametrize("name", CASES)
def test_censored_rows_are_the_logs_of_scipys_tails(name):
    others, distribution = CASES[name]
    model, eta = artifact(name).module.MODEL, np.linspace(-1, 1, 5)
    frozen = distribution(eta, *others)
    y = frozen.ppf([1e-6, 0.2, 0.5, 0.9, 1 - 1e-6])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(model.left(0, y, eta, *np.log(others))[0], -frozen.logcdf(y), rtol=1e-8)
        np.testing.assert_allclose(model.right(0, y, eta, *np.log(others))[0], -frozen.logsf(y), rtol=1e-8)


def test_a_tanh_has_a_logarithm_where_it_underflows():
    spec = {"cdf": "tanh(y/(2*s))", "support": "positive", "predicts": "s", "parameters": {"s": "positive"}}
    with np.errstate(all="ignore"):
        value, slope = derive.build(spec).MODEL.left(1, 2.0, np.array([0.0, 800.0]))
    np.testing.assert_allclose(value, [-np.log(np.tanh(1)), 800])
    np.testing.assert_allclose(slope, [2 / np.sinh(2), 1])


def test_a_difference_of_close_tails_keeps_its_slope():
    """The discrete Weibull's mass nears (1 - q) ((y + 1)^k - y^k) as q nears 1, so the slope nears 1."""
    spec = {"density": "q^(y^k) - q^((y + 1)^k)", "support": "count", "predicts": "q"}
    with pytest.warns(derive.AccuracyWarning, match="eta = 800"):  # where 1 - q underflows
        module = derive.build({**spec, "parameters": {"q": "unit", "k": "positive"}})
    np.testing.assert_allclose(module.loss_gradient(3, np.array([30.0, 40.0, 200.0]), k=1.3), 1, rtol=1e-10)


def test_a_power_of_a_cdf_keeps_the_slopes_of_its_upper_tail():
    """As a falls to 0, 1 - F^a nears -a log F, so the loss nears -eta - log(-log F)."""
    spec = {"cdf": "(y*(2 - y))^a", "support": "unit", "predicts": "a", "parameters": {"a": "positive"}}
    eta = np.array([-40.0, -800.0])
    with np.errstate(all="ignore"):
        terms = derive.build(spec).MODEL.right(2, 0.5, eta)
    np.testing.assert_allclose(terms, [-eta - np.log(-np.log(0.75)), [-1, -1], [0, 0]], atol=1e-12)


def test_a_censored_gamma_fit_maximizes_scipys_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    lifetime = rng.gamma(2.0, np.exp(0.5 * x) / 2.0)
    y, alive = np.minimum(lifetime, 1.5), lifetime > 1.5

    def cost(theta):
        frozen = CASES["gamma"][1](theta[0] + theta[1] * x, theta[2])
        return -np.where(alive, frozen.logsf(y), frozen.logpdf(y)).sum()

    best = optimize.minimize(cost, [0, 0.5, 2], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12})
    fit = artifact("gamma").module.fit(x[:, None], y, censored=np.where(alive, "right", "exact"))
    np.testing.assert_allclose([fit.intercept, *fit.coef, fit.params["shape"]], best.x, atol=1e-6)
    assert fit.loglik == pytest.approx(-best.fun, rel=1e-10)
