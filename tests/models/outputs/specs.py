"""Models with several outputs, each with its loss written out by hand in the outputs' natural scales."""

import numpy as np
from scipy import special, stats

GAUSSIAN = {"family": "gaussian", "predicts": ["mu", "sigma"]}
CRPS = {
    "loss": "sigma*(z*(2*Phi(z) - 1) + 2*phi(z) - 1/sqrt(pi))",
    "predicts": ["mu", "sigma"],
    "define": {"z": "(y - mu)/sigma"},
    "parameters": {"mu": "real", "sigma": "positive"},
}
EVIDENTIAL = {
    "loss": "log(pi/nu)/2 - (1 + a)*log(omega) + (a + 3/2)*log(nu*(y - g)^2 + omega)"
    " + loggamma(1 + a) - loggamma(a + 3/2) + lam*(y - g)^2*(2*nu + a) + lam*log(nu)^2",
    "predicts": ["g", "nu", "a", "beta"],
    "define": {"omega": "2*beta*(1 + nu)"},
    "parameters": {"g": "real", "nu": "positive", "a": "positive", "beta": "positive", "lam": 0.01},
}
ZERO_INFLATED = {
    "density": "p if y == 0 else (1 - p)*exp(-(log(y) - mu)^2/(2*sigma^2))/(y*sigma*sqrt(2*pi))",
    "support": [0, "inf"],
    "predicts": ["p", "mu"],
    "parameters": {"sigma": "positive", "mu": "real", "p": "unit"},
}


def gaussian(y, mu, sigma):
    return -stats.norm.logpdf(y, mu, sigma)


def crps(y, mu, sigma):
    z = (y - mu) / sigma
    return sigma * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))


def evidential(y, g, nu, a, beta):
    """The normal-inverse-gamma marginal is Student's law. The rest is the regularizer."""
    alpha = 1 + a
    fit = -stats.t.logpdf(y, 2 * alpha, g, np.sqrt(beta * (1 + nu) / (nu * alpha)))
    return fit + 0.01 * ((y - g) ** 2 * (2 * nu + a) + np.log(nu) ** 2)


def zero_inflated(y, p, mu, sigma):
    positive = -np.log1p(-p) - stats.lognorm.logpdf(np.where(y > 0, y, 1), sigma, scale=np.exp(mu))
    return np.where(y > 0, positive, -np.log(p))


def rows(count=400, seed=0):
    """Return X, and a y whose mean and spread both depend on it."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((count, 2))
    return X, 1 + X @ [2, -1] + np.exp(-0.3 + X @ [0.4, 0.1]) * random.standard_normal(count)


def rows_with_zeros(count=400, seed=0):
    """Return X, and a y that is 0 or lognormal."""
    X, y = rows(count, seed)
    is_zero = np.random.default_rng(seed + 1).random(count) < special.expit(X[:, 0] - 0.5)
    return X, np.where(is_zero, 0.0, np.exp(y / 3))
