"""Paths whose folds move together: against the conditions for an optimum, and against separate fits."""

import numpy as np
import pytest
from scipy import sparse, special, stats

import derive
from derive.generated import gamma, gaussian, logistic, poisson
from derive.paths.warm_starts import WarmStarts

SHAPES = {"tall": (400, 6), "wide": (45, 150)}


@pytest.fixture
def lockstep_alone(monkeypatch):
    """Fail a path that is handed to the ordinary solver, which would hide a fault."""
    monkeypatch.delattr(WarmStarts, "whole")


def simulated(shape):
    """Return columns in various units, a linear predictor of the first three, and a generator."""
    rng = np.random.default_rng(4)
    Z = rng.normal(size=SHAPES[shape])
    Z[:, 1] += Z[:, 0]
    return Z * np.geomspace(1e-3, 1e3, Z.shape[1]) + 5, Z[:, :3] @ [1.0, -0.6, 0.4], rng


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("module", [logistic, poisson, gaussian], ids=lambda module: module.MODEL.name)
def test_every_fit_of_the_default_path_is_an_optimum(lockstep_alone, module, shape):
    X, eta, rng = simulated(shape)
    mean, draw = {
        logistic: (special.expit, lambda p: rng.binomial(1, p)),
        poisson: (np.exp, rng.poisson),
        gaussian: (np.positive, rng.normal),
    }[module]
    y = draw(mean(eta))
    path = derive.fit_path(module, X, y, folds=3)
    errors = y - mean(path.coef @ X.T + path.intercept[:, None])
    pulls = errors @ stats.zscore(X) / len(y) / path.l1[:, None]
    is_used = path.coef != 0
    np.testing.assert_allclose(errors.mean(axis=1), 0, atol=1e-8)
    np.testing.assert_allclose(pulls[is_used], np.sign(path.coef[is_used]), atol=1e-4)  # of an l1 near 1e-5
    assert np.abs(pulls[~is_used]).max() == pytest.approx(1, abs=1e-6)
    assert not is_used[0].any()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"bounds": (-0.01, 0.3)}])
def test_weights_offsets_and_bounds_reach_every_fold(lockstep_alone, shape, options):
    X, eta, rng = simulated(shape)
    X = np.c_[stats.zscore(X), np.full(len(X), 0.1)]
    offset, weight = rng.normal(size=len(X)), rng.integers(0, 3, len(X))
    y, folds, l1 = rng.poisson(np.exp(eta + offset)), np.arange(len(X)) % 3, [0.1, 1.0, 0.3]
    options = options | {"l2": 0.05, "penalty_factor": np.arange(X.shape[1]) % 200 / 50}
    path = derive.fit_path(poisson, X, y, l1=l1, folds=folds, offset=offset, sample_weight=weight, **options)
    for place, value in enumerate(l1):
        losses = np.empty(len(y))
        for held in (folds == fold for fold in range(3)):
            fit = poisson.fit(X, y, l1=value, offset=offset, sample_weight=weight * ~held, **options)
            losses[held] = -stats.poisson.logpmf(y, fit.predict(X, offset=offset))[held]
        assert path.cv_loss[place] == pytest.approx(np.average(losses, weights=weight), rel=1e-6)


def test_another_parameter_is_estimated_in_every_fold(lockstep_alone):
    X, eta, rng = simulated("tall")
    y, held = rng.gamma(3, np.exp(eta) / 3), np.arange(len(X)) < 150
    path = derive.fit_path(gamma, X, y, l1=[0.1, 0.001], folds=held)
    for place, l1 in enumerate(path.l1):
        np.testing.assert_allclose(path.coef[place], gamma.fit(X, y, l1=l1).coef, rtol=1e-6)
        total = 0.0
        for out in (held, ~held):
            fit = gamma.fit(X[~out], y[~out], l1=l1)
            (shape,) = fit.params.values()
            total -= stats.gamma.logpdf(y[out], shape, scale=fit.predict(X[out]) / shape).sum()
        assert path.cv_loss[place] == pytest.approx(total / len(y), rel=1e-7)


def test_a_few_sparse_columns_give_the_fits_of_dense_ones(lockstep_alone):
    _, eta, rng = simulated("tall")
    dummies = np.eye(5)[np.digitize(eta, [-1, -0.3, 0.3, 1])][:, 1:]
    y = rng.poisson(np.exp(eta))
    path = derive.fit_path(poisson, sparse.csr_array(dummies), y, l1=[0.1, 0.01])
    np.testing.assert_allclose(path.coef, [poisson.fit(dummies, y, l1=l1).coef for l1 in path.l1], atol=1e-8)


def test_a_column_that_is_not_finite_is_named_by_the_users_row():
    X, eta, _ = simulated("tall")
    X[70, 2] = np.inf
    with pytest.raises(ValueError, match="row 70"):
        derive.fit_path(logistic, X, eta > 0)
