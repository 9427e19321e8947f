"""`train` says when it stops far from the optimum, in every style and for every kind of model."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.artifacts import compiled_once

rng = np.random.default_rng(0)
x, e, other = rng.normal(size=(3, 200))
y = 1 + 2 * x + e
X = x[:, np.newaxis]
TARGETS = {
    "gaussian": y,
    "quantile": y,
    "logistic": x + 2 * e > 0,
    "softmax": np.digitize(x + 2 * e, [-1, 1]),
    "ordered_logit": np.digitize(x + 2 * e, [-1, 1]),
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["linked", "textbook"])
def train(request):
    return lambda name: compiled_once(name).module_in(request.param).train


def stops_short():
    return pytest.warns(UserWarning, match="far from the optimum")


@pytest.mark.parametrize("name", TARGETS)
def test_it_warns_in_small_units_and_not_in_standard_ones(train, name):
    target = 1.0 * TARGETS[name]
    train(name)(X, target, seed=0)
    for features in (X / 100, np.c_[other, x / 1e9]):
        with stops_short() as caught:
            train(name)(features, target, seed=0)
        assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "features", "target"),
    [
        ("gaussian", X / 100, y + 1e4),  # nearly all of the cost has gone
        ("gaussian", np.c_[other, other + x / 100], y),  # a narrow valley
        ("quantile", X, 1000 * y),  # the slope is bounded, so the steps are short
        ("tukey", X, y + 100),  # the loss is flat at every row
    ],
)
def test_it_warns_whatever_held_it_back(train, name, features, target):
    with stops_short():
        train(name)(features, target, seed=0)


@pytest.mark.parametrize("target", [1 + 2 * x, e, 0 * x, 0 * x + 3, 1e-6 * y, 1e6 * y])
def test_it_is_silent_at_the_least_squares_line(train, target):
    W, b, _ = train("gaussian")(X, target, seed=0)
    np.testing.assert_allclose([W[0], b], np.polyfit(x, target, 1), atol=1e-12)


def test_a_curve_warns_after_too_few_steps(train):
    t = np.linspace(0.1, 5, 200)[:, np.newaxis]
    target = 5 * t[:, 0] / (2 + t[:, 0]) + e / 10
    W, _ = train("michaelis_menten")(t, target, np.array([1.0, 1.0]))
    np.testing.assert_allclose(W, [5, 2], rtol=0.05)
    train("michaelis_menten")(t, target, W)
    with stops_short():
        train("michaelis_menten")(t, target, np.array([1.0, 1.0]), iterations=3)


@pytest.mark.parametrize("name", ["gaussian", "softmax"])
def test_sparse_features_are_judged_too(name):
    train, features = compiled_once(name).module.train, sparse.csr_array(np.c_[x, 0 * x])
    train(features, TARGETS[name], seed=0)
    with stops_short():
        train(features / 100, TARGETS[name], seed=0)


@pytest.mark.parametrize("name", ["gaussian", "softmax", "ordered_logit", "michaelis_menten"])
def test_pandas_rows_in_another_order_are_refused(name):
    table = pd.DataFrame({"x": np.abs(x), "y": TARGETS["softmax"]})
    start = [np.ones(2)] if name == "michaelis_menten" else []
    with pytest.raises(ValueError, match="different orders"):
        compiled_once(name).module.train(table[["x"]].sort_values("x"), table.y, *start)


@pytest.mark.parametrize("name", ["huber", "lasso", "logistic"])
def test_it_takes_the_steps_of_gradient_descent(name):
    module, target = compiled_once(name).module, 1.0 * TARGETS["logistic"]
    params = {"lasso": {"sigma": 1.0}}.get(name, {})
    W, b, costs = np.random.default_rng(0).standard_normal(1), 0.1, []
    for _ in range(200):
        W, b = module.gradient_descent(X, target, W, b, 0.2, **params)
        costs.append(module.cost_function(X, target, W, b, **params))
    found = module.train(X, target, seed=0, **params)
    np.testing.assert_allclose(np.hstack(found), np.r_[W, b, costs], rtol=1e-12)
