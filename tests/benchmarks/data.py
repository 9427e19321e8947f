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


def table_features(rows, columns):
    """Return columns as a table has them: a third each skewed amounts, dummies, and readings far from 0."""
    X = correlated_features(rows, columns, seed=3)
    for j in range(columns):
        z = X[:, j]
        X[:, j] = (1000 * np.exp(z / 2), z > j % 4 / 2, 50 + 10 * z)[j % 3]
    return X


FEATURES = {
    "correlated": correlated_features,
    "independent": lambda rows, columns: np.random.default_rng(0).standard_normal((rows, columns)),
    "table": table_features,
}


def features_and_scores(rows, columns, features, rng, count=1):
    """Return X, and `count` linear predictors, each with a spread of about 0.8."""
    X = FEATURES[features](rows, columns)
    first_rows = X[:10_000]
    coef = rng.normal(0, 0.8 / np.sqrt(columns), (count, columns)) / first_rows.std(axis=0)
    return X, X @ coef.T - coef @ first_rows.mean(axis=0) + 0.3


def classes(rows, columns, count, features):
    """Return X, and labels from a softmax."""
    rng = np.random.default_rng(1)
    X, scores = features_and_scores(rows, columns, features, rng, count)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def regression(kind, rows, columns, features="correlated"):
    """Return X, and a y of the given kind around a linear predictor."""
    rng = np.random.default_rng(1)
    X, scores = features_and_scores(rows, columns, features, rng)
    eta = scores[:, 0]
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
