"""Models that are stated by a hazard, a CDF, a response or a density without its constant."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive
from derive.errors import SpecError

RATE = {"rate": "positive"}
MAKEHAM = {
    "hazard": "c + rate*exp(g*y)",
    "predicts": "rate",
    "parameters": {**RATE, "g": "positive", "c": "positive"},
}
CURED = {
    "cdf": "share*(1 - exp(-rate*y))",
    "predicts": "rate",
    "support": "positive",
    "parameters": {**RATE, "share": "unit"},
}
STEPPED = {"hazard": "rate if y < 2 else k*rate", "predicts": "rate", "parameters": {**RATE, "k": "positive"}}
WINDOW = {"density": "exp(-rate*y)", "support": [1, 3], "normalize": True, "parameters": RATE}
QUARTIC = {"noise": "exp(-(e/s)^4)", "normalize": True, "parameters": {"s": "positive"}}
PEAK_ON_A_SLOPE = {  # its scores are so long that their integrands get names
    "density": "f*exp(-(y - m)^2/(2*s^2))/s + (1 - f)*(1 + c*y)",
    "support": [0, 4],
    "normalize": True,
    "predicts": "m",
    "parameters": {"m": "real", "s": "positive", "f": "unit", "c": "positive"},
}
X = np.random.default_rng(0).normal(size=(300, 1))
DRAWS = np.random.default_rng(1).exponential(size=300)


def assert_maximizes(fit, loglik, estimates):
    """A hand-written likelihood has the fit's value at its estimates, and a search gains nothing."""
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik(estimates), rel=1e-10)
    best = optimize.minimize(lambda at: -loglik(at), estimates, method="Nelder-Mead")
    assert -best.fun < fit.loglik + 1e-7


def test_gompertz_with_censoring_is_the_likelihood_in_the_hazard():
    life = np.log1p(0.5 * DRAWS / np.exp(-1 + 0.4 * X[:, 0])) / 0.5
    y, event = np.minimum(life, 2.5), life < 2.5
    fit = derive.build("gompertz").fit(X, y, event=event)

    def loglik(at):
        eta = at[0] + at[1] * X[:, 0]
        return np.sum(event * (eta + at[2] * y) - np.exp(eta) * np.expm1(at[2] * y) / at[2])

    assert_maximizes(fit, loglik, [fit.intercept, *fit.coef, fit.params["growth"]])


def test_a_share_that_never_has_the_event_has_no_quantile_and_no_mean():
    y = np.where(np.arange(300) % 3 == 0, 6.0, np.minimum(DRAWS, 6.0))
    module = derive.build(CURED)
    fit = module.fit(X, y, event=y < 6)
    share, rate = fit.params["share"], np.exp(fit.intercept)
    law = module.distribution(fit, np.zeros((1, 1)))
    assert share == pytest.approx(2 / 3, abs=0.02)
    assert law.sf(1e6) == pytest.approx(1 - share)
    assert law.ppf(0.5) == pytest.approx(-np.log1p(-0.5 / share) / rate)
    assert law.ppf(0.9) == np.inf
    with pytest.warns(Warning, match="mean does not exist .* never has the event"):
        assert law.mean() == np.inf

    assert law.sf(np.inf) == pytest.approx(1 - share)
    error = fit.standard_errors["share"] / stats.norm.pdf(stats.norm.ppf(share))
    expected = stats.norm.cdf(stats.norm.interval(0.95, stats.norm.isf(share), error))
    np.testing.assert_allclose(np.ravel(law.sf_interval(np.inf)), expected, rtol=1e-5)

    q = np.array([[0.3], [share - 0.01], [share + 0.01], [0.9]])
    low, high = law.ppf_interval(q)
    assert np.isinf([low, high]).tolist() == [[[False]] * 3 + [[True]], [[False]] + [[True]] * 3]
    np.testing.assert_allclose(law.sf_interval(low[:3])[0], 1 - q[:3], rtol=1e-8)
    np.testing.assert_allclose(law.sf_interval(high[0])[1], 1 - q[0], rtol=1e-8)


@pytest.mark.slow
def test_box_cox_regression_has_the_likelihood_and_the_median_of_y():
    y = (4 + 0.5 * X[:, 0] + 0.4 * stats.norm.ppf(np.exp(-DRAWS))) ** 3
    module = derive.build("box_cox_regression")
    fit = module.fit(X, y)
    lam = fit.params["lam"]

    def loglik(at):
        normal = stats.norm.logpdf(special.boxcox(y, at[3]), at[0] + at[1] * X[:, 0], at[2])
        return np.sum(normal + (at[3] - 1) * np.log(y))

    assert_maximizes(fit, loglik, [fit.intercept, *fit.coef, fit.params["sigma"], lam])
    median = module.distribution(fit, np.zeros((1, 1))).ppf(0.5)
    assert median == pytest.approx(special.inv_boxcox(fit.intercept, lam))


@pytest.mark.slow
def test_a_density_on_a_window_is_divided_by_its_integral():
    y = 1 + DRAWS % 2
    fit = derive.build(WINDOW).fit(X, y)

    def loglik(at):
        rate = np.exp(at[0] + at[1] * X[:, 0])
        return stats.truncexpon.logpdf(y, 2 * rate, loc=1, scale=1 / rate).sum()

    assert_maximizes(fit, loglik, [fit.intercept, *fit.coef])


@pytest.mark.slow
@pytest.mark.parametrize("spec", [MAKEHAM, CURED, STEPPED, WINDOW, QUARTIC, PEAK_ON_A_SLOPE])
def test_the_derivation_and_the_code_pass_their_checks(spec):
    report = derive.check(spec)
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"hazard": "rate*(3 - y)"}, "is negative at y = 4"),
        ({"hazard": "rate", "density": "rate*exp(-rate*y)"}, "cannot stand beside `density`"),
        ({"hazard": "rate", "support": "count"}, "needs a continuous"),
        ({"cdf": "exp(-rate*y)", "support": "positive"}, r"(?s)`cdf`: falls .* 1 - \(exp"),
        ({"hazard": "-rate"}, "`hazard`: is negative"),
        pytest.param({"hazard": "rate*exp(sin(y))"}, r"1 - exp\(-H\).* by cases", marks=pytest.mark.slow),
        ({"cdf": "1 - exp(-rate*y)/2", "support": "positive"}, "not 0, where the `support` starts"),
        ({"loss": "rate*e^2", "response": "log(y)"}, "beside a `loss`"),
    ],
)
def test_what_states_no_law_is_refused(spec, message):
    with pytest.raises(SpecError, match=message):
        derive.build({**spec, "parameters": RATE})
