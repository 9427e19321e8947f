"""The emitted Gaussian module against the textbook's formulas, typed by hand with explicit sums."""

import numpy as np
import pandas as pd
import pytest

from derive.generated import gaussian, logistic, quantile, student_t, tukey
from derive.runtime.alerts import ConvergenceWarning

rng = np.random.default_rng(0)
m, n = 7, 3
X, y, W, b = rng.normal(size=(m, n)), rng.normal(size=m), rng.normal(size=n), 0.4
y_hat = [sum(W[j] * X[i, j] for j in range(n)) + b for i in range(m)]
J = sum((y[i] - y_hat[i]) ** 2 for i in range(m)) / (2 * m)
dJ_dW = np.array([sum((y[i] - y_hat[i]) * -X[i, j] for i in range(m)) / m for j in range(n)])
dJ_db = -sum(y[i] - y_hat[i] for i in range(m)) / m


@pytest.mark.parametrize("y_shape", [(m,), (m, 1)])
@pytest.mark.parametrize("W_shape", [(n,), (n, 1)])
def test_cost_gradient_and_update(y_shape, W_shape):
    problem = (X, y.reshape(y_shape), W.reshape(W_shape), b)
    np.testing.assert_allclose(gaussian.prediction(X, W.reshape(W_shape), b).ravel(), y_hat)
    assert gaussian.cost_function(*problem) == pytest.approx(J)
    assert gaussian.cost_function(*problem, sigma=3) == pytest.approx(J)
    dW, db = gaussian.gradient(*problem)
    np.testing.assert_allclose(dW, dJ_dW.reshape(W_shape), strict=True)
    assert db == pytest.approx(dJ_db)
    new_W, new_b = gaussian.gradient_descent(*problem, 0.2)
    np.testing.assert_allclose(new_W, (W - 0.2 * dJ_dW).reshape(W_shape), strict=True)
    assert new_b == pytest.approx(b - 0.2 * dJ_db)


def test_a_column_of_weights_does_not_broadcast_against_a_flat_target():
    assert gaussian.cost_function([[1], [2], [3]], [2, 4, 6], [[2]], 0) == 0


def test_integers_do_not_wrap_around():
    assert gaussian.loss(np.uint8([0]), np.uint8([200]), sigma=1) == pytest.approx(
        20000 + np.log(2 * np.pi) / 2
    )


def test_training_on_standardized_boston_housing(reference):
    table = pd.read_csv(reference / "data" / "boston.csv")
    target = table.pop("medv").to_numpy()
    features = ((table - table.mean()) / table.std()).to_numpy()
    weights, intercept, costs = gaussian.train(features, target, seed=0)
    error = np.mean((target - features @ weights - intercept) ** 2)
    assert 21.8948 < error < 21.915
    assert len(costs) == 200 and costs[-1] == pytest.approx(error / 2)


@pytest.mark.parametrize(("scale", "alpha"), [(1000, 0.2), (1, 2.2), (1e200, 1)])
def test_training_says_when_it_diverges(scale, alpha):
    with pytest.warns(ConvergenceWarning, match="diverged"):
        gaussian.train(scale * X, y, alpha=alpha, seed=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_hopping_around_a_kink_is_not_divergence(seed):
    features = np.random.default_rng(seed).normal(size=(200, 2))
    weights, _, _ = quantile.train(features, features @ [3, -2], seed=seed)
    np.testing.assert_allclose(weights, [3, -2], atol=0.2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: gaussian.loss(y, y), TypeError, "sigma"),
        (lambda: student_t.cost_function(X, y, W, b), TypeError, "nu"),
        (lambda: gaussian.loss(y, y, sigma=-1), ValueError, "sigma must be positive"),
        (lambda: gaussian.loss(y[:, None], y[1:], sigma=1), ValueError, "same rows"),
        (lambda: tukey.loss([1, 2], [0, np.nan]), ValueError, "row 1"),
        (lambda: logistic.gradient(X, y, W, b), ValueError, "support"),
        (lambda: gaussian.cost_function(X, y[1:], W, b), ValueError, "rows"),
        (lambda: gaussian.prediction(X, W[1:], b), ValueError, "columns"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
