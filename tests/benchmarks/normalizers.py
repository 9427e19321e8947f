"""Likelihoods whose mass has no closed form, against the same written by hand for scipy.optimize."""

from functools import partial

import numpy as np
from scipy import integrate, optimize, special

import derive
from tests.benchmarks.race import Race
from tests.models.densities.test_numeric_mass import CONWAY_MAXWELL, PEAK

TERMS = np.arange(100)  # of each row's sum, which is ample for these counts
LOG_FACTORIALS = special.gammaln(TERMS + 1)
BFGS_AGREEMENT = 1e-3  # its default tolerance is 1e-5 in the gradient


def counts_by_hand(X, y):
    design = np.c_[np.ones(len(y)), X]

    def cost_and_gradient(at):
        eta, nu = design @ at[:-1], np.exp(at[-1])
        logs = np.outer(eta, TERMS) - nu * LOG_FACTORIALS
        log_masses = special.logsumexp(logs, axis=1)
        shares = np.exp(logs - log_masses[:, np.newaxis])
        cost = np.mean(log_masses - y * eta + nu * LOG_FACTORIALS[y])
        by_weights = design.T @ (shares @ TERMS - y) / len(y)
        return cost, np.r_[by_weights, nu * np.mean(LOG_FACTORIALS[y] - shares @ LOG_FACTORIALS)]

    best = optimize.minimize(cost_and_gradient, np.zeros(design.shape[1] + 1), jac=True).x
    return np.r_[best[:-1], np.exp(best[-1])]


def conway_maxwell(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y = rng.binomial(20, special.expit(X @ [0.3, -0.2, 0.1] - 1.5))
    module = derive.build(CONWAY_MAXWELL)
    peers = {"scipy.optimize": partial(counts_by_hand, X, y)}
    return Race(X, lambda: np.array(list(module.fit(X, y).estimates.values())), peers, 1, BFGS_AGREEMENT)


def peak_by_hand(y):
    """It starts beside the peak, which derive must find."""

    def height(t, m, log_s, log_tau, logit_f):
        peak = np.exp(-(((t - m) / np.exp(log_s)) ** 2) / 2 - log_s) / np.sqrt(2 * np.pi)
        background = np.exp(-((t / np.exp(log_tau)) ** 3) - t / 50)
        return special.expit(logit_f) * peak + special.expit(-logit_f) * background

    def cost(at):
        mass = integrate.quad(height, 100, 160, tuple(at), points=[at[0]], epsabs=0)[0]
        return np.log(mass) - np.log(height(y, *at)).mean()

    return optimize.minimize(cost, [124, 1, 5, -2]).x[0]


def peak_on_window():
    rng = np.random.default_rng(0)
    background = 100 + rng.exponential(15, 5000)
    y = np.r_[rng.normal(125, 2, 400), background[background < 160]]
    module = derive.build(PEAK)
    peers = {"scipy.optimize": partial(peak_by_hand, y)}
    return Race(y, lambda: module.fit(None, y).intercept, peers, 0, 10 * BFGS_AGREEMENT)


JOBS = {
    "normalize": {
        "Conway-Maxwell, 5,000 rows": partial(conway_maxwell, 5000),
        "a peak on a window": peak_on_window,
    }
}
