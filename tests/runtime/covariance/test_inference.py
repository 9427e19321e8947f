"""Standard errors, intervals and criteria, against statsmodels, textbook formulas and simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from derive.generated import gaussian, huber, laplace, logistic, quantile
from tests.runtime.fits import estimates, model, simulated


def test_the_classical_estimator_is_the_default_for_least_squares_and_is_named():
    fit = gaussian.fit(np.arange(1, 9), [2.9, 5.2, 6.8, 9.1, 11.3, 12.7, 15.1, 30])
    assert fit.coef_se[0] == pytest.approx(0.6250038, abs=1e-7)
    assert fit.cov_type == "classical" and "classical" in fit.summary()


def test_the_error_of_a_scale_in_small_units():
    fit = gaussian.fit(np.empty((8, 0)), np.array([2, 4, 4, 4, 5, 5, 7, 9]) * 1e-6, cov="observed")
    assert fit.params_se["sigma"] == pytest.approx(0.5e-6, rel=1e-12, abs=0)
    assert fit.conf_int()[1] == pytest.approx(
        2e-6 * np.exp(np.array([-1, 1]) * 1.959964 / 4), rel=1e-6, abs=0
    )


def test_least_squares_against_statsmodels():
    X, y = simulated("gaussian", 30)
    peer, fit = sm.OLS(y, sm.add_constant(X)), gaussian.fit(X, y)
    assert fit.cov[:4, :4] == pytest.approx(peer.fit().cov_params(), rel=1e-10)
    assert fit.conf_int(0.9)[:4] == pytest.approx(peer.fit().conf_int(0.1), rel=1e-10)
    assert gaussian.fit(X, y, cov="robust").cov[:4, :4] == pytest.approx(
        peer.fit(cov_type="HC0").cov_params()
    )
    assert fit.aic == pytest.approx(peer.fit().aic + 2)  # sigma counts here
    assert f"{peer.fit().pvalues[1]:.3g}" in fit.summary().splitlines()[-4].split()


@pytest.mark.parametrize(("cov", "theirs"), [("auto", "nonrobust"), ("robust", "HC0")])
def test_a_likelihood_against_statsmodels(cov, theirs):
    X, y = simulated("logistic")
    peer, fit = sm.Logit(y, sm.add_constant(X)).fit(disp=False, cov_type=theirs), logistic.fit(X, y, cov=cov)
    assert fit.cov == pytest.approx(peer.cov_params(), rel=1e-7)
    assert fit.conf_int() == pytest.approx(peer.conf_int(), rel=1e-7)
    assert [fit.loglik, fit.aic, fit.bic] == pytest.approx([peer.llf, peer.aic, peer.bic], rel=1e-12)


def test_a_plain_loss_gets_the_sandwich_and_no_likelihood():
    X, y = simulated("huber")
    fit, design = huber.fit(X, y, fixed={"delta": 1.345}), sm.add_constant(X)
    e = y - fit.predict(X)
    bread = np.linalg.inv(design.T * (np.abs(e) < 1.345) @ design)
    assert fit.cov == pytest.approx(bread @ (design.T * np.clip(e, -1.345, 1.345) ** 2 @ design) @ bread)
    assert fit.cov_type == "robust" and fit.loglik is fit.aic is fit.bic is None


def test_ridge_errors_are_those_of_the_shrunken_estimate():
    X, y = simulated("gaussian", 50)
    fit, design = gaussian.fit(X, y, l2=0.5), sm.add_constant(X)
    smoother = np.linalg.solve(design.T @ design + np.diag([0, 25, 25, 25]), design.T)
    variance = np.sum((y - fit.predict(X)) ** 2) / (50 - 4)
    assert fit.cov[:4, :4] == pytest.approx(variance * smoother @ smoother.T) and "bias" in fit.cov_note


def test_laplace_errors_are_the_textbook_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    fit, design = laplace.fit(X, rng.laplace(X.sum(axis=1))), sm.add_constant(X)
    expected = fit.params["scale"] * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert [fit.intercept_se, *fit.coef_se] == pytest.approx(expected, rel=2e-3) and "BHHH" in fit.cov_note


@pytest.mark.parametrize("tau", [0.5, 0.9])
def test_quantile_errors_approach_their_limit(tau):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    fit = quantile.fit(X, rng.normal(X.sum(axis=1)), fixed={"tau": tau})
    limit = np.sqrt(tau * (1 - tau) / len(X)) / stats.norm.pdf(stats.norm.ppf(tau))
    assert fit.coef_se == pytest.approx([limit, limit], rel=0.1) and "Powell" in fit.summary()


@pytest.mark.parametrize("power", [1.1, 1.5])
def test_errors_at_a_cusp_match_the_spread_over_samples(power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    fits = [model("power").fit(X, rng.normal(size=200), fixed={"p": power}) for _ in range(40)]
    assert np.std([estimates(fit) / np.sqrt(np.diag(fit.cov)) for fit in fits]) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("options", "reason"), [({"cov": None}, "cov=None"), ({"l1": 0.01}, "l1 penalty")])
def test_a_fit_with_no_errors_says_why(options, reason):
    fit = logistic.fit(*simulated("logistic"), **options)
    assert fit.cov is fit.coef_se is fit.intercept_se is fit.params_se is None and reason in fit.summary()
    with pytest.raises(ValueError, match=reason):
        fit.conf_int()
