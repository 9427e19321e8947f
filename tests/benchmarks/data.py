"""Simulated data for the benchmarks."""

import numpy as np
from scipy import special


def correlated_features(rows, columns, seed=0):
    """Return standard normal features in which neighbouring columns have correlation 0.6."""
    X = np.random.default_rng(seed).standard_normal((rows, columns))
    for block in np.array_split(X, -(-rows // 4096)):
        for j in range(1, columns):
            block[:, j] = 0.6 * block[:, j - 1] + 0.8 * block[:, j]
    return X


def regression(kind, rows, columns):
    """Return X, and a y of the given kind around a linear predictor with a spread of about 0.8."""
    rng = np.random.default_rng(1)
    X = correlated_features(rows, columns)
    eta = X @ rng.normal(0, 0.8 / np.sqrt(columns), columns) + 0.3
    draw = {
        "normal": lambda: rng.normal(eta),
        "heavy": lambda: eta + rng.standard_t(4, rows),
        "binary": lambda: rng.random(rows) < special.expit(eta),
        "count": lambda: rng.poisson(np.exp(eta)),
        "positive": lambda: rng.gamma(2, np.exp(eta) / 2),
    }
    return X, draw[kind]().astype(float)


def sorted_with_rare_dummies(rows, columns):
    """Return binary data sorted by label, whose last ten columns are each set in 0.01% of the rows."""
    rng = np.random.default_rng(2)
    X = correlated_features(rows, columns)
    X[:, -10:] = 0.0
    for j in range(-10, 0):
        X[rng.choice(rows, rows // 10_000, replace=False), j] = 1.0
    coef = np.r_[rng.normal(0, 0.8 / np.sqrt(columns), columns - 10), rng.normal(0, 0.7, 10)]
    y = (rng.random(rows) < special.expit(X @ coef + 0.3)).astype(float)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]
