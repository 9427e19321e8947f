"""Fitting and applying transforms beside scikit-learn's, on several kinds of columns."""

from functools import partial

import numpy as np
from scipy import special, stats
from sklearn import preprocessing

from derive.generated import empirical, linear_to_normal, yeo_johnson
from tests.benchmarks.data import correlated_features
from tests.benchmarks.race import Race

ROWS, COLUMNS = 1_000_000, 10
KINDS = {  # each as a function of standard normal features
    "lognormal": np.exp,
    "skewed, both signs": lambda Z: np.exp(Z / 2) - 1,
    "heavy tails": np.sinh,
    "prices in cents": lambda Z: np.round(np.exp(3 + Z), 2),
}


def empirical_race(kind, rows=ROWS):
    X = KINDS[kind](correlated_features(rows, COLUMNS))
    peer = preprocessing.QuantileTransformer(output_distribution="normal", random_state=0)
    # The peer estimates quantiles from 10,000 rows and clips the tails, so only percentiles compare.
    peers = {"QuantileTransformer": lambda: special.ndtr(peer.fit_transform(X)[:1000])}
    return Race(X, lambda: special.ndtr(empirical.fit(X).transform(X)[:1000]), peers, 7, agreement=0.03)


def yeo_johnson_race(kind, rows=ROWS):
    X = KINDS[kind](correlated_features(rows, COLUMNS))
    peers = {"PowerTransformer": lambda: preprocessing.PowerTransformer().fit_transform(X)}
    return Race(X, lambda: yeo_johnson.fit(X).transform(X), peers, 6, agreement=1e-5)


def linear_to_normal_race():
    x = np.random.default_rng(0).random(10_000_000)
    peers = {"norm.ppf": lambda: stats.norm.ppf(1.5 * x - 0.5 * x**2)}
    return Race(x, lambda: linear_to_normal.transform(x), peers, 1)


JOBS = {
    "empirical": {kind: partial(empirical_race, kind) for kind in KINDS},
    "yeo_johnson": {kind: partial(yeo_johnson_race, kind) for kind in KINDS},
    "linear_to_normal": {"uniform": linear_to_normal_race},
}
