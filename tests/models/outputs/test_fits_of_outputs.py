"""Fits with a list in `predicts`, against `regress` and against SciPy on objectives typed by hand."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive
from derive.generated import gaussian
from derive.integrations.modules import model_module
from derive.runtime.alerts import ConvergenceWarning
from tests.models.outputs import specs

X, Y = specs.rows()
DESIGN = np.c_[np.ones(len(X)), X]


def estimates(fit):
    return np.array(list(fit.estimates.values()))


def crps_of_rows(theta):
    return specs.crps(Y, DESIGN @ theta[:3], np.exp(DESIGN @ theta[3:]))


def least(objective, size):
    return optimize.minimize(objective, np.zeros(size), method="BFGS", jac="3-point", options={"gtol": 1e-9})


def test_a_family_fits_as_it_does_with_regress():
    module = model_module(specs.GAUSSIAN)
    fit, regressed = module.fit(X, Y), gaussian.fit(X, Y, regress={"sigma": X})
    assert fit.names == [
        f"{output}.{term}" for output in ("mu", "sigma") for term in ("intercept", "x0", "x1")
    ]
    np.testing.assert_allclose(estimates(fit), estimates(regressed), rtol=1e-9)
    np.testing.assert_allclose(fit.cov, regressed.cov, atol=1e-12)
    assert fit.coef.shape == fit.coef_se.shape == (2, 2)
    mu, sigma = fit.predict(X).T
    np.testing.assert_allclose(sigma, regressed.predictors["sigma"].predict(X), rtol=1e-9)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(Y, mu, sigma).sum())
    np.testing.assert_allclose(module.distribution(fit, X).ppf(0.9), stats.norm.ppf(0.9, mu, sigma))


def test_a_plain_loss_has_the_minimum_and_the_sandwich_of_its_formula():
    fit = model_module(specs.CRPS).fit(X, Y)
    theta = estimates(fit)
    np.testing.assert_allclose(theta, least(lambda at: crps_of_rows(at).mean(), 6).x, atol=1e-6)
    steps = 1e-4 * np.eye(6)

    def scores(at):
        return np.array([crps_of_rows(at + step) - crps_of_rows(at - step) for step in steps]) / 2e-4

    bread = np.linalg.inv(
        [(scores(theta + step) - scores(theta - step)).sum(axis=1) / 2e-4 for step in steps]
    )
    np.testing.assert_allclose(fit.cov, bread @ scores(theta) @ scores(theta).T @ bread, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_plain_loss_finds_its_start_in_any_units(unit):
    module = model_module(specs.CRPS)
    expected = module.fit(X, Y).predict(X) * unit
    np.testing.assert_allclose(module.fit(X, Y * unit).predict(X), expected, rtol=1e-7)


def test_penalties_and_the_offset_reach_every_output():
    offset = np.c_[np.sin(Y), X[:, 0] ** 2 / 5]

    def objective(theta):
        mu, log_sigma = (DESIGN @ theta.reshape(2, 3).T + offset).T
        return specs.gaussian(Y, mu, np.exp(log_sigma)).mean() + 0.1 * (theta[[1, 2, 4, 5]] ** 2).sum()

    fit = model_module(specs.GAUSSIAN).fit(X, Y, offset=offset, l2=0.2)
    np.testing.assert_allclose(estimates(fit), least(objective, 6).x, atol=1e-6)
    np.testing.assert_allclose(fit.scores(X, offset=offset), X @ fit.coef + fit.intercept + offset)


def test_a_density_may_estimate_a_parameter_that_it_does_not_predict():
    y = specs.rows_with_zeros()[1]
    module = model_module(specs.ZERO_INFLATED)
    fit = module.fit(X, y)

    def objective(at):
        return specs.zero_inflated(y, special.expit(DESIGN @ at[:3]), DESIGN @ at[3:6], np.exp(at[6])).mean()

    best = least(objective, 7).x
    np.testing.assert_allclose(estimates(fit), [*best[:6], np.exp(best[6])], atol=1e-6)
    p, mu = fit.predict(X[:3]).T
    mean = (1 - p) * np.exp(mu + fit.params["sigma"] ** 2 / 2)
    np.testing.assert_allclose(module.distribution(fit, X[:3]).mean(), mean)
    saved = module.from_json(fit.to_json())
    assert saved.summary() == fit.summary()
    np.testing.assert_array_equal(saved.predict(X), fit.predict(X))


@pytest.mark.slow
def test_an_evidential_loss_has_four_outputs():
    def objective(theta):
        eta = DESIGN @ theta.reshape(4, 3).T
        return specs.evidential(Y, eta[:, 0], *np.exp(eta[:, 1:].T)).mean()

    fit, best = derive.build(specs.EVIDENTIAL).fit(X, Y), least(objective, 12)
    assert fit.objective == pytest.approx(best.fun, abs=1e-10)
    np.testing.assert_allclose(estimates(fit), best.x, atol=1e-4)  # the loss is nearly flat in `a`


@pytest.mark.parametrize("option", ["fixed", "start", "regress"])
def test_an_output_has_no_one_value_and_no_other_matrix(option):
    with pytest.raises(ValueError, match=f"{option} cannot name 'sigma', which is regressed on X"):
        model_module(specs.GAUSSIAN).fit(X, Y, **{option: {"sigma": X if option == "regress" else 1.0}})


def test_an_output_that_runs_to_its_limit_is_named():
    spec = {"loss": "e^2/s", "predicts": ["mu", "s"], "parameters": {"s": "positive"}}
    with pytest.warns(ConvergenceWarning, match="the predictor of s"):
        derive.build(spec).fit(X, Y)
