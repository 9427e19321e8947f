"""Mixtures for the tests of EM, each with data and a start."""

import numpy as np

RNG = np.random.default_rng(1)
X = RNG.standard_normal((300, 1))
_FIRST = RNG.random(300) < 0.6
_NOISE = RNG.standard_normal(300)
REALS = np.where(_FIRST, -2 + X[:, 0] + 0.6 * _NOISE, 3 + _NOISE)
COUNTS = RNG.poisson(np.where(_FIRST, np.exp(0.5 + 0.4 * X[:, 0]), 12.0))
INFLATED = _FIRST * RNG.poisson(np.exp(1 + 0.4 * X[:, 0]))
OVERDISPERSED = _FIRST * RNG.negative_binomial(4, 4 / (4 + np.exp(2 + 0.4 * X[:, 0])))

GAUSSIANS = {
    "density": "w*phi((y - mu)/s1)/s1 + (1 - w)*phi((y - m2)/s2)/s2",
    "predicts": "mu",
    "parameters": {"mu": "real", "m2": "real", "s1": "positive", "s2": "positive", "w": "unit"},
}
_COUNT = {"support": "count", "predicts": "mu"}
_BINOMIAL = "gamma(y + k)/(gamma(k)*factorial(y))*(k/(k + mu))^k*(mu/(k + mu))^y"
# The spec, the targets, and the start of b and of the parameters.
MIXTURES = {
    "gaussians": (GAUSSIANS, REALS, -1.0, {"m2": 2.0, "s1": 1.0, "s2": 1.0, "w": 0.5}),
    "two lines": (
        GAUSSIANS | {"predicts": ["mu", "m2", "w"]},
        REALS,
        np.array([-1.0, 2.0, 0.0]),
        {"s1": 1.0, "s2": 1.0},
    ),
    "shifted noise": (
        {
            "noise": "(w*phi(e/s) + (1 - w)*phi((e - d)/s))/s",
            "parameters": {"w": "unit", "s": "positive", "d": "real"},
        },
        REALS,
        -1.0,
        {"w": 0.5, "s": 1.0, "d": 3.0},
    ),
    "three weights": (
        {
            "density": "w*phi(y - mu) + v*phi(y - a) + (1 - w - v)*phi(y - c)",
            "predicts": "mu",
            "parameters": {"mu": "real", "a": "real", "c": "real", "w": "unit", "v": "unit"},
        },
        np.r_[REALS[:200], 10 + REALS[200:] / 5],
        -2.0,
        {"a": 3.0, "c": 9.0, "w": 0.3, "v": 0.3},
    ),
    "poissons": (
        {
            "density": "(w*mu^y*exp(-mu) + (1 - w)*lam^y*exp(-lam))/factorial(y)",
            "parameters": {"mu": "positive", "lam": "positive", "w": "unit"},
            **_COUNT,
        },
        COUNTS,
        0.0,
        {"lam": 8.0, "w": 0.5},
    ),
    "inflated": ("zero_inflated_poisson", INFLATED, 0.0, {"p_zero": 0.5}),
    "inflated binomial": (
        {
            "density": f"p*(y == 0) + (1 - p)*{_BINOMIAL}",
            "parameters": {"mu": "positive", "k": "positive", "p": "unit"},
            **_COUNT,
        },
        OVERDISPERSED,
        1.0,
        {"k": 1.0, "p": 0.5},
    ),
}
