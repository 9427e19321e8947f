"""Data and typed models that the tests of `fit` share."""

from functools import cache
from importlib import import_module

import numpy as np
from scipy import special, stats

import derive

P = "positive"
TYPED = {
    "gumbel": {"noise": "exp(-e/s - exp(-e/s))/s", "parameters": {"s": P}},
    "skew_normal": {"noise": "2/s*phi(e/s)*Phi(a*e/s)", "parameters": {"s": P, "a": "real"}},
    "generalized_normal": {"noise": "p/(2*s*gamma(1/p))*exp(-(abs(e)/s)^p)", "parameters": {"s": P, "p": P}},
    "asymmetric_laplace": {
        "noise": "t*(1-t)/s*exp(-max(t*e, (t-1)*e)/s)",
        "parameters": {"s": P, "t": "unit"},
    },
    "log_link_laplace": {
        "density": "exp(-abs(y-mu)/s)/(2*s)",
        "predicts": "mu",
        "parameters": {"mu": P, "s": P},
    },
    "power": {"loss": "abs(e)^p", "parameters": {"p": {"domain": P, "value": 1.5}}},
    "relative_squares": {"loss": "e^2/y^2", "support": P},
    "relative_error": {"loss": "abs(e)/abs(y)"},
    "insensitive": {"loss": "max(abs(e) - 1/2, 0)"},
    "lopsided": {"loss": "max(2*e, -e)"},
    "hinge": {"loss": "max(0, 1 - (2*y - 1)*mu)", "support": "binary"},
    "adaboost": {"loss": "exp(-(2*y - 1)*mu)", "support": "binary"},
    "curved_kink": {"loss": "abs(e) + e^2"},
    "truncated": {"loss": "min(abs(e), 2)"},
}


@cache
def model(name):
    """Return the module of a catalog entry or of one of the typed models."""
    if name in TYPED:
        return derive.build({"name": name, **TYPED[name]})
    return import_module(f"derive.generated.{name}")


def draw_target(name, eta, rng):
    """Return a y that suits the model, around a linear predictor."""
    rows, support = len(eta), model(name).MODEL.support
    if support.signed:
        return np.where(rng.random(rows) < special.expit(eta), 1.0, -1.0)
    if support.high == 1:
        mean = special.expit(eta)
        return (rng.random(rows) < mean) * 1.0 if support.whole else rng.beta(20 * mean, 20 - 20 * mean)
    if support.whole:
        return rng.poisson(np.exp(eta + 1) * rng.gamma(3, 1 / 3, rows)) * (rng.random(rows) > 0.2) * 1.0
    if support.low == 0:
        return np.exp(eta) * rng.gamma(3, 1 / 3, rows)
    if name == "skew_normal":
        return eta + stats.skewnorm.rvs(-3, size=rows, random_state=rng)
    if name == "log_link_laplace":
        return np.exp(eta + 1) + rng.laplace(size=rows)
    return eta + (rng.normal(size=rows) if name in ("linex", "gumbel") else rng.standard_t(4, rows))


def simulated(name, rows=300, columns=3, seed=0):
    """Return correlated features and a y that suits the model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return X, draw_target(name, X @ rng.normal(0, 0.6 / np.sqrt(columns), columns) + 0.3, rng)


def estimates(fit):
    """Return the intercept and the coefficients."""
    return np.r_[fit.intercept, fit.coef]
