"""Jobs so small that their time is mostly set-up: `train`, and distributions of 500 values."""

from functools import partial

import numpy as np
from scipy import special, stats

from derive.generated import gaussian, gev, logistic, weibull
from tests.benchmarks.data import regression
from tests.benchmarks.race import Race

STEPS, STEP_SIZE = 200, 0.2
VALUES = 500
SIMPLEX_AGREEMENT = 2e-3  # scipy.stats stops its simplex search at 1e-4 in the likelihood


def squares_by_hand(X, y):
    W, b, costs = np.random.default_rng(0).standard_normal(X.shape[1]), 0.1, []
    for _ in range(STEPS):
        error = X @ W + b - y
        W = W - STEP_SIZE * (X.T @ error) / len(y)
        b = b - STEP_SIZE * error.mean()
        costs.append(((X @ W + b - y) ** 2).mean() / 2)
    return np.array(costs)


def logistic_by_hand(X, y):
    W, b, costs = np.random.default_rng(0).standard_normal(X.shape[1]), 0.1, []
    for _ in range(STEPS):
        error = special.expit(X @ W + b) - y
        W = W - STEP_SIZE * (X.T @ error) / len(y)
        b = b - STEP_SIZE * error.mean()
        eta = X @ W + b
        costs.append((np.log1p(np.exp(eta)) - y * eta).mean())
    return np.array(costs)


def train(module, kind, by_hand):
    X, y = regression(kind, 506, 13, "independent")
    peers = {"a loop": partial(by_hand, X, y)}
    return Race(X, lambda: module.train(X, y, STEPS, STEP_SIZE, seed=0)[2], peers, 0.8)


def weibull_values(shape):
    y = stats.weibull_min.rvs(shape, scale=3, size=VALUES, random_state=0)
    peers = {"scipy.stats": lambda: stats.weibull_min.fit(y, floc=0)[0]}
    return Race(y, lambda: weibull.fit(None, y).params["shape"], peers, 1, SIMPLEX_AGREEMENT)


def gev_values(shape):
    y = stats.genextreme.rvs(-shape, 10, 2, size=VALUES, random_state=0)
    peers = {"scipy.stats": lambda: -stats.genextreme.fit(y)[0]}
    return Race(y, lambda: gev.fit(None, y).params["shape"], peers, 1, SIMPLEX_AGREEMENT)


JOBS = {
    "train": {
        "gaussian": partial(train, gaussian, "normal", squares_by_hand),
        "logistic": partial(train, logistic, "binary", logistic_by_hand),
    },
    "weibull-values": {f"shape {shape}": partial(weibull_values, shape) for shape in (0.7, 1.7)},
    "gev-values": {f"shape {shape}": partial(gev_values, shape) for shape in (-0.2, 0.1)},
}
