"""Likelihoods beside the same laws in scipy.stats, and the comparison of the two."""

import warnings

import mpmath
import numpy as np
import pytest
from scipy import stats

from derive.runtime.links import LINKS
from derive.runtime.result import Fit
from derive.runtime.results.blocks import Constant, Predictor

TAILS = np.array([1e-12, 1e-7, 1e-3, 0.11, 0.47])[:, np.newaxis]
TOLERANCE = 1e-8


def inflated(law, share):
    """Return a law of counts with more mass at 0, as far as the comparison needs it."""

    class Inflated:
        mean = staticmethod(lambda: (1 - share) * law.mean())
        std = staticmethod(lambda: np.sqrt((1 - share) * (law.var() + share * law.mean() ** 2)))
        pmf = staticmethod(lambda y: share * (y == 0) + (1 - share) * law.pmf(y))
        cdf = staticmethod(lambda y: (share + (1 - share) * law.cdf(y)) * (y >= 0))
        sf = staticmethod(lambda y: np.where(y >= 0, (1 - share) * law.sf(y), 1.0))
        ppf = staticmethod(lambda q: law.ppf(np.maximum(q - share, 1e-300) / (1 - share)))
        isf = staticmethod(lambda q: law.isf(np.minimum(q / (1 - share), 1 - 1e-16)))

    return Inflated


def beta_binomial(trials, a, b):
    """SciPy takes this survival function as 1 - cdf, so it is read from the mirrored law."""
    law, mirrored = stats.betabinom(trials, a, b), stats.betabinom(trials, b, a)
    law.sf = lambda y: mirrored.cdf(trials - y - 1)
    return law


def gompertz(rates):
    """Return the law with a growth of 1/2. Its moments are integrals over the cumulative hazard."""
    law = stats.gompertz(2 * rates, scale=2)

    def moment(rate, power):
        def time(hazard):
            return 2 * mpmath.log1p(hazard / (2 * rate))

        return float(mpmath.quad(lambda h: time(h) ** power * mpmath.exp(-h), [0, 0.01, 1, mpmath.inf]))

    means, squares = (np.array([moment(rate, power) for rate in rates]) for power in (1, 2))
    law.mean = lambda: means
    law.std = lambda: np.sqrt(squares - means**2)
    return law


# For each catalog likelihood: the regressed parameter of three rows, the others, and SciPy's law.
CATALOG = {
    "gaussian": ([-3, 0.1, 2e3], {"sigma": 0.02}, lambda m: stats.norm(m, 0.02)),
    "laplace": ([-3, 0.1, 50], {"scale": 7}, lambda m: stats.laplace(m, 7)),
    "cauchy": ([-3, 0.1, 50], {"scale": 2}, lambda m: stats.cauchy(m, 2)),
    "logistic_noise": ([-3, 0.1, 5e6], {"scale": 1e5}, lambda m: stats.logistic(m, 1e5)),
    "student_t": ([-3, 0.1, 50], {"sigma": 2, "nu": 2.5}, lambda m: stats.t(2.5, m, 2)),
    "gamma": ([1e-6, 2, 1e7], {"shape": 0.3}, lambda m: stats.gamma(0.3, scale=m / 0.3)),
    "weibull": ([1e-3, 2, 1e5], {"shape": 1.7}, lambda m: stats.weibull_min(1.7, scale=m)),
    "lognormal": ([-9, 0.3, 12], {"sigma": 1.5}, lambda m: stats.lognorm(1.5, scale=np.exp(m))),
    "inverse_gaussian": ([0.2, 2, 9], {"lam": 3}, lambda m: stats.invgauss(m / 3, scale=3)),
    "beta": ([0.05, 0.3, 0.6], {"phi": 12}, lambda m: stats.beta(12 * m, 12 * (1 - m))),
    "logistic": ([1e-9, 0.3, 0.99], {}, stats.bernoulli),
    "probit": ([1e-9, 0.3, 0.99], {}, stats.bernoulli),
    "cloglog": ([1e-9, 0.3, 0.99], {}, stats.bernoulli),
    "poisson": ([0.02, 7, 3e4], {}, stats.poisson),
    "negative_binomial": ([0.02, 7, 3e3], {"theta": 0.8}, lambda m: stats.nbinom(0.8, 0.8 / (0.8 + m))),
    "zero_inflated_poisson": ([0.5, 7, 400], {"p_zero": 0.2}, lambda m: inflated(stats.poisson(m), 0.2)),
    "binomial": ([0.01, 0.3, 0.9], {"trials": 700}, lambda m: stats.binom(700, m)),
    "beta_binomial": (
        [0.1, 0.3, 0.9],
        {"trials": 60, "precision": 25},
        lambda m: beta_binomial(60, 25 * m, 25 * (1 - m)),
    ),
    "gompertz": ([1e-3, 0.2, 3], {"growth": 0.5}, gompertz),
    # With a power of 1 the response is y - 1, and these means leave no mass below y = 0.
    "box_cox_regression": ([30, 45, 200], {"sigma": 2, "lam": 1}, lambda m: stats.norm(m + 1, 2)),
    "exponential": ([1e-3, 2, 1e5], {}, lambda m: stats.expon(scale=m)),
    "log_logistic": ([1e-3, 2, 1e5], {"shape": 3.5}, lambda m: stats.burr12(3.5, 1, scale=m)),
    "gev": ([-3, 0.1, 50], {"scale": 2, "shape": 0.2}, lambda m: stats.genextreme(-0.2, m, 2)),
    "generalized_pareto": ([0.1, 2, 50], {"shape": -0.6}, lambda m: stats.genpareto(-0.6, scale=m)),
}


def distribution_at(module, regressed, others):
    """Return the distribution of rows that have these parameters and data, as if a fit had found them."""
    model = module.MODEL
    data = {column.name: others[column.name] for column in model.data}
    by_row = [p for p in model.parameters if np.ndim(others.get(p.name))]
    regress = {p.name: LINKS[p.link].link(others[p.name])[:, np.newaxis] for p in by_row}
    blocks = {p.name: Constant(others.get(p.name, p.value)) for p in model.parameters}
    blocks |= {
        p.name: Predictor(np.ones(1), 0.0, None, None, p.link, None) for p in (model.predicts, *by_row)
    }
    predicts = model.predicts
    record = {
        "names": [],
        "n_obs": 1,
        "objective": 0,
        "solver": "",
        "converged": True,
        "history": [],
        "n_iter": 0,
    }
    fit = Fit(model.name, "", model.spec, predicts.name, predicts.link, blocks, (predicts.name,), **record)
    eta = LINKS[model.predicts.link].link(np.asarray(regressed, dtype=float))
    return module.distribution(fit, eta[:, np.newaxis], regress=regress, data=data)


def close(found, expected):
    np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), rtol=TOLERANCE, atol=1e-300)


def assert_moment(method, expected):
    if np.isfinite(expected).all():
        close(method(), expected)
    else:
        with pytest.warns(UserWarning, match="does not exist"):
            assert not np.isfinite(method()).any()


def assert_agrees(module, regressed, others, make_law):
    """Compare every method that SciPy has too, out to a probability of 1e-12 in each tail."""
    found, law = distribution_at(module, regressed, others), make_law(np.array(regressed, dtype=float))
    with warnings.catch_warnings(action="ignore"):  # SciPy's own
        lower, upper = law.ppf(TAILS), law.isf(1 - (1 - TAILS))
        y, moments = np.vstack([lower, upper]), (law.mean(), law.std())
        density, cdf, sf = law.pmf(y) if hasattr(law, "pmf") else law.pdf(y), law.cdf(y), law.sf(y)
    assert_moment(found.mean, moments[0])
    assert_moment(found.std, moments[1])
    close(found.pdf(y), density)
    close(np.exp(found.logpdf(y)), density)
    close(found.cdf(y), cdf)
    close(found.sf(y), sf)
    if module.MODEL.support.whole:  # SciPy's own quantiles of counts go through 1 - q
        for q, tail, side in ((TAILS, law.cdf, 1), (1 - TAILS, law.sf, -1)):
            k, target = found.ppf(q), TAILS * side
            assert np.all(side * tail(k) >= target - 2e-16) and np.all(side * tail(k - 1) < target)
    else:
        close(found.ppf(TAILS), lower)
        close(found.ppf(1 - TAILS), upper)
