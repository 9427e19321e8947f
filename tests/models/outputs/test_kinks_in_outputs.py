"""A loss with kinks in several outputs is solved exactly, and its errors count each kink."""

import numpy as np
import pytest
from scipy import optimize, stats

import derive
from derive.generated import quantile

INTERVAL = {
    "loss": "(high - low) + 10*max(low - y, 0) + 10*max(y - high, 0)",
    "predicts": ["low", "high"],
    "parameters": {"low": "real", "high": "real"},
}


def pinball_optimum(X, y, level):
    A, count = np.c_[np.ones(len(y)), X], len(y)
    costs = np.r_[np.zeros(A.shape[1]), np.full(count, level), np.full(count, 1 - level)]
    bounds = [(None, None)] * A.shape[1] + [(0, None)] * (2 * count)
    return optimize.linprog(costs, A_eq=np.c_[A, np.eye(count), -np.eye(count)], b_eq=y, bounds=bounds).x[:3]


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2)) * [1, 50] + [0, 1000]
    return X, 3 * X[:, 0] + rng.normal(size=count)


@pytest.fixture(scope="module")
def interval():
    return derive.build(INTERVAL)


def test_the_interval_score_gives_two_quantiles(interval):
    X, y = rows(203)
    fit = interval.fit(X, y)
    assert fit.converged
    for k, level in enumerate([0.1, 0.9]):
        np.testing.assert_allclose(
            np.r_[fit.intercept[k], fit.coef[:, k]], pinball_optimum(X, y, level), 1e-7
        )
        np.testing.assert_allclose(fit.coef_se[:, k], quantile.fit(X, y, fixed={"tau": level}).coef_se, 0.1)


@pytest.mark.slow
def test_its_errors_are_those_of_theory(interval):
    X, y = rows(20_000)
    fit = interval.fit(X, y)
    expected = 0.3 / stats.norm.pdf(stats.norm.ppf(0.1)) / np.sqrt(len(y)) / X.std(axis=0)
    np.testing.assert_allclose(fit.coef_se, np.c_[expected, expected], 0.1)


@pytest.mark.slow
def test_a_smooth_output_may_come_first():
    spec = {"loss": "e^2 + abs(y - middle)", "predicts": ["mu", "middle"], "parameters": {"middle": "real"}}
    X, y = rows(101)
    fit = derive.build(spec, style="standalone").fit(X, y)
    np.testing.assert_allclose(fit.coef[:, 0], np.linalg.lstsq(np.c_[X, np.ones(101)], y)[0][:2], 1e-8)
    np.testing.assert_allclose(fit.coef[:, 1], pinball_optimum(X, y, 0.5)[1:], 1e-7)


@pytest.mark.slow
def test_pinball_losses_may_be_typed_as_maxima_of_sums():
    spec = {"loss": "max(0.1*(y - a), -0.9*(y - a)) + max(0.7*(y - b), -0.3*(y - b))", "predicts": ["a", "b"]}
    X, y = rows(203)
    fit = derive.build(spec | {"parameters": {"a": "real", "b": "real"}}).fit(X, y)
    for k, level in enumerate([0.1, 0.7]):
        np.testing.assert_allclose(fit.coef[:, k], pinball_optimum(X, y, level)[1:], 1e-7)


@pytest.mark.slow
def test_a_prediction_on_the_edge_of_the_formula_is_not_called_a_spike():
    x = np.r_[np.linspace(0, 1, 60), 1.6]
    y = np.r_[10 - 9 * x[:-1] + np.random.default_rng(0).normal(size=60), 0.5]
    with pytest.warns(UserWarning, match="edge of the values at which the formula is defined, in row 60"):
        derive.build({"family": "gaussian", "define": {"sigma": "s*mu^power"}}).fit(x, y)
