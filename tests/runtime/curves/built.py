"""Curves in one column x, each built once, and data that several tests share."""

import numpy as np

from tests.artifacts import compiled_once

SATURATION = "V*x/(K + x)"
X = np.linspace(0, 10, 50)
NOISE = np.random.default_rng(1).standard_normal(len(X))
Y = 5 * X / (2 + X) + 0.1 * NOISE


def artifact(formula, family="gaussian"):
    return compiled_once({"curve": formula, "data": ["x"], "family": family})


def curve(formula, family="gaussian"):
    return artifact(formula, family).module
