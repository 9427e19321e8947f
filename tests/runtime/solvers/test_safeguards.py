"""The branches that solvers take only when things go badly."""

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.linear_model import QuantileRegressor

import derive
from derive.generated import cauchy, logistic, quantile
from derive.runtime.data.arguments import RowArguments
from derive.runtime.fitting.fit import prepare_fit
from derive.runtime.fitting.request import FitRequest
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.nonsmooth import piecewise, preprocessing
from tests.runtime.fits import estimates


def fit_from(module, X, y, start, **options):
    rows = RowArguments(X, y).checked(module.MODEL)
    prepared = prepare_fit(FitRequest(module.MODEL, **options), module.SOLVERS, rows)
    return prepared.report(*prepared.solve(start))[0]


def results_of(monkeypatch, owner, name):
    """Return a list that gains the result of each call of a function."""
    results, function = [], getattr(owner, name)

    def recorded(*arguments, **options):
        results.append(function(*arguments, **options))
        return results[-1]

    monkeypatch.setattr(owner, name, recorded)
    return results


def test_newton_leaves_a_stationary_point_that_is_no_minimum():
    # Midway between two points 6 apart, Cauchy's loss has a maximum. Its minima are at +-sqrt(3^2 - 1).
    scale = cauchy.MODEL.parameters[0].name
    fit = fit_from(cauchy, np.empty((2, 0)), [-3, 3], [(0.0, np.empty(0))], fixed={scale: 1.0})
    assert fit.converged and abs(fit.intercept) == pytest.approx(np.sqrt(8))


def test_a_wide_fit_factors_its_hessian_once_conjugate_gradients_are_slow(monkeypatch):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(1200, 1010))
        * np.geomspace(1, 1e-3, 1010)
        @ np.linalg.qr(rng.normal(size=(1010, 1010)))[0]
    )
    y = (rng.random(1200) < special.expit(X @ rng.normal(size=1010) / 4)) * 1.0
    hessians = results_of(monkeypatch, Problem, "hessian")
    fit = logistic.fit(X, y, l2=1e-6, cov=None)
    gradient = X.T @ (special.expit(X @ fit.coef + fit.intercept) - y) / len(y) + 1e-6 * fit.coef
    assert hessians and fit.converged and np.abs(gradient).max() < 1e-10


def test_a_kinked_model_with_no_minimum_is_damped(monkeypatch):
    # Far above the data the smooth part is linear, and falls faster than the kinks rise.
    module = derive.build({"loss": "abs(e)/10 + max(-e, 0)^2*(e > -1) + (-2*e - 1)*(e <= -1)"})
    y, minima = np.array([-1.0, 0.5, 2.0]), results_of(monkeypatch, piecewise, "minimize_hinges")
    fit = fit_from(module, np.empty((3, 0)), y, [(20.0, np.empty(0))])
    best = optimize.minimize_scalar(lambda b: module.loss(y, np.full(3, b)).mean(), (-3, 3), tol=1e-12)
    assert any(found is None for found in minima)
    assert fit.converged and fit.objective == pytest.approx(best.fun, rel=1e-9)


def test_a_step_that_overshoots_a_kinked_loss_is_halved(monkeypatch):
    module, y = derive.build({"loss": "abs(e)/100 + log(cosh(e))"}), np.array([-1.0, 0.0, 1.0])
    goals = results_of(monkeypatch, piecewise, "minimize_hinges")
    fit = fit_from(module, np.empty((3, 0)), y, [(4.0, np.empty(0))])
    assert goals[0][0] < -8  # further from the optimum than the start
    assert fit.converged and abs(fit.intercept) < 1e-9 and np.all(np.diff(fit.history) <= 1e-15)


def test_the_band_of_hinges_is_widened_until_none_changes_side(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 1))
    y = X[:, 0] + rng.normal(size=6000)
    monkeypatch.setattr(preprocessing, "_pilot_fit", lambda hinges, x, *_: x + 1.0)  # an unlucky sample
    bands = results_of(monkeypatch, preprocessing, "_solve_in_band")
    fit = quantile.fit(X, y, cov=None)
    peer = QuantileRegressor(alpha=0, solver="highs-ipm").fit(X, y)
    assert not bands[0][1]
    np.testing.assert_allclose(estimates(fit), [peer.intercept_, *peer.coef_], rtol=1e-8)
