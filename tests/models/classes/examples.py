"""Typed models of classes, and data to fit them to."""

import numpy as np
from scipy import special

from tests.artifacts import compiled_once

SPECS = {
    "softmax": "softmax",
    "focal": {"loss": "-y*(1 - p)^g*log(p)", "parameters": {"p": {"link": "softmax"}, "g": 2}},
    "smoothed": {
        "loss": "-((1 - eps)*y + eps/K)*log(p)",
        "parameters": {"eps": {"domain": "unit", "value": 0.1}},
    },
    "brier": {"loss": "(y - p)^2"},
    "each_against_all": {"loss": "-w*y*log(p) - (1 - y)*log(1 - p)", "data": {"w": "positive"}},
}
# One row's loss, from its one-hot target and its probabilities.
BY_HAND = {
    "softmax": lambda Y, P: -(Y * np.log(P)).sum(axis=1),
    "focal": lambda Y, P: -(Y * (1 - P) ** 2 * np.log(P)).sum(axis=1),
    "smoothed": lambda Y, P: -((0.9 * Y + 0.1 / Y.shape[1]) * np.log(P)).sum(axis=1),
    "brier": lambda Y, P: ((Y - P) ** 2).sum(axis=1),
}


def compiled(name):
    spec = SPECS[name]
    return compiled_once(spec if isinstance(spec, str) else {**spec, "support": "classes", "name": name})


def sample(rows=300, width=3, count=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    scores = X @ random.normal(size=(width, count)) / np.sqrt(width)
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def mean_loss(name, X, y, W, b):
    return BY_HAND[name](np.eye(W.shape[1])[y], special.softmax(X @ W + b, axis=1)).mean()
