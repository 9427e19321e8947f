"""A network of two layers against the one that a lecturer would type."""

import numpy as np
from numpy.testing import assert_allclose

import derive


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def test_two_layers_have_the_cost_and_the_gradients_that_are_typed_by_hand():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9, 3)), rng.integers(2, size=9)
    W1, b1, W2, b2 = rng.normal(size=(3, 4)), rng.normal(size=4), rng.normal(size=4), 0.3
    a = sigmoid(X @ W1 + b1)
    p = sigmoid(a @ W2 + b2)
    delta2 = p - y
    delta1 = delta2[:, None] * W2 * a * (1 - a)

    network = derive.build({"family": "logistic", "hidden": ["1/(1 + exp(-z))"]})
    W, b = [W1, W2], [b1, b2]
    dW, db = network.gradient(X, y, W, b)
    assert_allclose(network.prediction(X, W, b), p)
    assert_allclose(network.cost_function(X, y, W, b), -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
    assert_allclose(dW[0], X.T @ delta1 / 9)
    assert_allclose(dW[1], a.T @ delta2 / 9)
    assert_allclose(db[0], delta1.mean(axis=0))
    assert_allclose(db[1], delta2.mean())
