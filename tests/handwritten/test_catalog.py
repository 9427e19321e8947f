"""Every catalog model against scipy.stats or a formula typed by hand."""

from importlib import import_module

import numpy as np
import pytest
from scipy import special, stats

from tests.formulas import CATALOG_MODELS

ETA = np.array([-1.5, -0.25, 0.3, 0.9, 2.0])
REAL, POSITIVE = np.array([-7.0, 0.1, 2.5, 1.0, 9.0]), np.array([0.2, 1.0, 3.5, 0.7, 9.0])
BINARY, COUNT = np.array([0, 1, 1, 0, 1]), np.array([0, 3, 0, 1, 12])
TRIALS, SIGNED = np.array([3, 3, 5, 40, 12]), 2 * BINARY - 1
E, MEAN, SHARE = REAL - ETA, np.exp(ETA), special.expit(ETA)


def density(y, distribution, **parameters):
    log = distribution.logpmf if hasattr(distribution.dist, "logpmf") else distribution.logpdf
    return y, parameters, -log(y)


CASES = {
    "gaussian": density(REAL, stats.norm(ETA, 2), sigma=2),
    "student_t": density(REAL, stats.t(3, ETA, 2), sigma=2, nu=3),
    "ridge": density(REAL, stats.norm(ETA, 2), sigma=2),
    "lasso": density(REAL, stats.norm(ETA, 1)),
    "laplace": density(REAL, stats.laplace(ETA, 2), scale=2),
    "cauchy": density(REAL, stats.cauchy(ETA, 2), scale=2),
    "logistic_noise": density(REAL, stats.logistic(ETA, 2), scale=2),
    "huber": (REAL, {}, special.huber(1.345, E)),
    "pseudo_huber": (REAL, {"delta": 2}, special.pseudo_huber(2, E)),
    "tukey": (REAL, {}, 4.685**2 / 6 * (1 - np.maximum(1 - (E / 4.685) ** 2, 0) ** 3)),
    "log_cosh": (REAL, {}, np.log(np.cosh(E))),
    "quantile": (REAL, {"tau": 0.2}, E * (0.2 - (E < 0))),
    "expectile": (REAL, {"tau": 0.2}, E**2 * np.abs(0.2 - (E < 0))),
    "linex": (REAL, {"a": -0.5}, np.exp(-0.5 * E) + 0.5 * E - 1),
    "logistic": density(BINARY, stats.bernoulli(SHARE)),
    "probit": density(BINARY, stats.bernoulli(stats.norm.cdf(ETA))),
    "cloglog": density(BINARY, stats.bernoulli(1 - np.exp(-MEAN))),
    "poisson": density(COUNT, stats.poisson(MEAN)),
    "negative_binomial": density(COUNT, stats.nbinom(2.5, 2.5 / (2.5 + MEAN)), theta=2.5),
    "zero_inflated_poisson": (
        COUNT,
        {"p_zero": 0.3},
        -np.log(0.3 * (COUNT == 0) + 0.7 * stats.poisson.pmf(COUNT, MEAN)),
    ),
    "gamma": density(POSITIVE, stats.gamma(3, scale=MEAN / 3), shape=3),
    "inverse_gaussian": density(POSITIVE, stats.invgauss(MEAN / 3, scale=3), lam=3),
    "lognormal": density(POSITIVE, stats.lognorm(0.5, scale=MEAN), sigma=0.5),
    "weibull": density(POSITIVE, stats.weibull_min(1.5, scale=MEAN), shape=1.5),
    "gompertz": density(POSITIVE, stats.gompertz(MEAN / 0.5, scale=2), growth=0.5),
    "box_cox_regression": (
        POSITIVE,
        {"sigma": 2, "lam": 0.5},
        np.log(POSITIVE) / 2 - stats.norm.logpdf(special.boxcox(POSITIVE, 0.5), ETA, 2),
    ),
    "exponential": density(COUNT / 2, stats.expon(scale=MEAN)),
    "log_logistic": density(POSITIVE, stats.fisk(2.5, scale=MEAN), shape=2.5),
    "tweedie": (COUNT, {}, 4 * (np.sqrt(COUNT) - np.sqrt(MEAN)) ** 2 / np.sqrt(MEAN)),
    "gev": density(REAL, stats.genextreme(-0.2, ETA, 2), scale=2, shape=0.2),
    "generalized_pareto": density(POSITIVE, stats.genpareto(-0.3, scale=MEAN), shape=-0.3),
    "beta": density(POSITIVE / 10, stats.beta(5 * SHARE, 5 * (1 - SHARE)), phi=5),
    "binomial": density(COUNT, stats.binom(TRIALS, SHARE), trials=TRIALS),
    "beta_binomial": density(
        COUNT, stats.betabinom(TRIALS, 5 * SHARE, 5 * (1 - SHARE)), precision=5, trials=TRIALS
    ),
    "hinge": (SIGNED, {}, np.array([0, 1.25, 0.7, 1.9, 0])),
    "focal": (BINARY, {}, -(special.expit(-SIGNED * ETA) ** 2) * special.log_expit(SIGNED * ETA)),
}


@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_loss(name):
    y, parameters, expected = CASES[name]
    loss = import_module(f"derive.generated.{name}").loss(y, ETA, **parameters)
    np.testing.assert_allclose(loss, expected, rtol=1e-11)


@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_derivatives_have_the_shape_of_the_rows(name):
    y, parameters, _ = CASES[name]
    module = import_module(f"derive.generated.{name}")
    for function in (module.loss, module.loss_gradient, module.loss_hessian):
        flat = function(y, ETA, **parameters)
        assert (flat.shape, flat.dtype) == ((5,), np.float64)
        np.testing.assert_array_equal(function(y[:, None], ETA[:, None], **parameters), flat[:, None])
        np.testing.assert_array_equal(function(y, ETA[:, None], **parameters), flat)
