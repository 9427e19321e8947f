"""The softmax's code against the textbook's formulas, typed by hand."""

import numpy as np
import pytest

from derive.generated import softmax

random = np.random.default_rng(0)
X, W, b = random.normal(size=(7, 2)), random.normal(size=(2, 3)), random.normal(size=3)
y = np.array([0, 2, 1, 1, 0, 2, 2])
Y = np.eye(3)[y]
P = np.exp(X @ W + b) / np.exp(X @ W + b).sum(axis=1, keepdims=True)


@pytest.mark.parametrize("target", [y, y[:, None], Y])
def test_cross_entropy_and_its_gradient(target):
    np.testing.assert_allclose(softmax.prediction(X, W, b), P, rtol=1e-13)
    assert softmax.cost_function(X, target, W, b) == pytest.approx(-np.log(P[range(7), y]).mean(), rel=1e-13)
    dW, db = softmax.gradient(X, target, W, b)
    np.testing.assert_allclose(dW, X.T @ (P - Y) / 7, rtol=1e-12)
    np.testing.assert_allclose(db, (P - Y).mean(axis=0), rtol=1e-12)


def test_hessian_of_a_row():
    expected = [np.diag(p) - np.outer(p, p) for p in P]
    np.testing.assert_allclose(softmax.loss_hessian(y, X @ W + b), expected, rtol=1e-12)


def test_scores_far_apart():
    eta = np.array([[800.0, -800.0, 0.0], [50.0, 0.0, -800.0]])
    np.testing.assert_allclose(softmax.loss([1, 0], eta), [1600, np.exp(-50)], rtol=1e-13)
    expected = [[1, -1, 0], [-np.exp(-50), np.exp(-50), 0]]
    np.testing.assert_allclose(softmax.loss_gradient([1, 0], eta), expected, rtol=1e-13)
