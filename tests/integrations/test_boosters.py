import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy import stats

from derive.integrations.boosters import LightGBMObjective, XGBoostObjective

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-2, 2, (800, 2)).round(1)
SIGNAL, NOISE = np.sin(2 * X[:, 0]) + X[:, 1] / 2, RANDOM.normal(size=800)
WEIGHTS = RANDOM.integers(1, 4, 800).astype(float)
TARGETS = {
    "gaussian": np.float32(50 + 10 * SIGNAL + NOISE),
    "poisson": RANDOM.poisson(np.exp(1 + SIGNAL / 2)),
    "logistic": SIGNAL + NOISE > 0,
}
XGBOOST = {"max_depth": 3, "eta": 0.1, "nthread": 1}
LIGHTGBM = {"num_leaves": 8, "verbose": -1, "num_threads": 1}


def with_xgboost(spec, X, y, rounds, sample_weight=None, offset=None, fixed=None, small=False):
    objective = XGBoostObjective(spec, y, sample_weight=sample_weight, offset=offset, fixed=fixed)
    margin = None if offset is None else objective.start + offset
    data, log = xgboost.DMatrix(X, y, weight=sample_weight, base_margin=margin), {}
    watched = {"evals": [(data, "train")], "evals_result": log, "verbose_eval": False}
    booster = xgboost.train(
        objective.params | XGBOOST, data, rounds, obj=objective, custom_metric=objective.metric, **watched
    )
    return objective.predict(booster, X, offset=offset), log["train"][f"loss_{objective.name}"]


def with_lightgbm(spec, X, y, rounds, sample_weight=None, offset=None, fixed=None, small=False):
    objective = LightGBMObjective(spec, y, sample_weight=sample_weight, offset=offset, fixed=fixed)
    first = None if offset is None else objective.start + offset
    data, log = lightgbm.Dataset(X, y, weight=sample_weight, init_score=first), {}
    params = objective.params | LIGHTGBM | ({"min_data_in_leaf": 1} if small else {})
    watched = {"valid_sets": [data], "callbacks": [lightgbm.record_evaluation(log)]}
    booster = lightgbm.train(params, data, rounds, feval=objective.metric, **watched)
    objective, booster = pickle.loads(pickle.dumps((objective, booster)))
    return objective.predict(booster, X, offset=offset), log["training"][f"loss_{objective.name}"]


both = pytest.mark.parametrize("boost", [with_xgboost, with_lightgbm])
weighted = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


@weighted
@pytest.mark.parametrize(
    ("name", "builtin"),
    [("gaussian", "reg:squarederror"), ("poisson", "count:poisson"), ("logistic", "binary:logistic")],
)
def test_xgboost_reproduces_its_own_objectives(name, builtin, weights):
    y = TARGETS[name]
    data = xgboost.DMatrix(X, y, weight=weights)
    # Its own Poisson objective inflates the curvature by exp(max_delta_step).
    own = {"objective": builtin, "max_delta_step": 0, "base_score": np.average(y, weights=weights)}
    expected = xgboost.train(XGBOOST | own, data, 30).predict(data)
    np.testing.assert_allclose(with_xgboost(name, X, y, 30, weights)[0], expected, rtol=1e-4)


@weighted
@pytest.mark.parametrize(
    ("name", "builtin"), [("gaussian", "l2"), ("poisson", "poisson"), ("logistic", "binary")]
)
def test_lightgbm_reproduces_its_own_objectives(name, builtin, weights):
    y, own = TARGETS[name], {"objective": builtin, "poisson_max_delta_step": 1e-12}
    expected = lightgbm.train(LIGHTGBM | own, lightgbm.Dataset(X, y, weight=weights), 30).predict(X)
    np.testing.assert_allclose(with_lightgbm(name, X, y, 30, weights)[0], expected, rtol=1e-5)


@both
def test_linex_far_from_zero_with_a_tiny_hessian(boost):
    y = np.array([100, 101, 102, 103, 110, 111, 112, 113.0])
    found, _ = boost("linex", np.repeat([0.0, 1.0], 4)[:, None], y, 200, small=True)
    np.testing.assert_allclose(found[[0, 7]], [102.0538953, 112.0538953], atol=2e-3)


@both
@pytest.mark.parametrize("unit", [1e-2, 1e5])
def test_a_weighted_quantile_in_any_units(boost, unit):
    y = unit * (3 * SIGNAL + NOISE)
    weights = np.where(NOISE > 0, 3.0, 1.0)
    found, losses = boost("quantile", X, y, 60, weights, fixed={"tau": 0.8})
    assert np.average(y < found, weights=weights) == pytest.approx(0.8, abs=0.03)
    error = y - found
    assert losses[-1] == pytest.approx(
        np.average(np.maximum(0.8 * error, -0.2 * error), weights=weights), rel=1e-3
    )
    assert np.std(found / unit - 3 * SIGNAL) < 0.6


@both
@pytest.mark.parametrize(
    ("spec", "fixed"), [("huber", None), ("student_t", {"nu": 3}), ({"loss": "log(1 + (e/2000)^2)"}, None)]
)
def test_robust_losses_ignore_outliers_of_zero_or_negative_curvature(boost, spec, fixed):
    y = 1000 * (3 * SIGNAL + NOISE + 1000 * (np.arange(800) % 10 == 0))
    found, _ = boost(spec, X, y, 80, fixed=fixed)
    assert np.median(np.abs(found / 1000 - 3 * SIGNAL)) < 0.4


@both
def test_a_fitted_mass_of_ties_does_not_stall_the_other_rows(boost):
    y = np.where(X[:, 0] > 1.4, 1000 + NOISE, 0)
    assert np.mean(np.abs(boost("laplace", X, y, 100)[0] - y)) < 5


@both
def test_offsets_and_the_whole_likelihood_as_the_metric(boost):
    group, exposure = (X[:, :1] > 0).astype(float), WEIGHTS
    y = np.random.default_rng(1).poisson(exposure * (1 + 4 * group[:, 0]))
    found, losses = boost("poisson", group, y, 150, offset=np.log(exposure))
    rates = np.bincount(group[:, 0].astype(int), y) / np.bincount(group[:, 0].astype(int), exposure)
    np.testing.assert_allclose(found, exposure * rates[group[:, 0].astype(int)], rtol=1e-3)
    assert losses[-1] == pytest.approx(-stats.poisson.logpmf(y, found).mean(), rel=1e-5)


def test_the_scikit_learn_wrappers_take_the_derivatives():
    y, objective = (
        TARGETS["gaussian"],
        XGBoostObjective("gaussian", TARGETS["gaussian"], sample_weight=WEIGHTS),
    )
    options = {"n_estimators": 10, "n_jobs": 1}
    ours = xgboost.XGBRegressor(objective=objective.derivatives, **objective.params, **options)
    own = xgboost.XGBRegressor(base_score=objective.start, **options).fit(X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.fit(X, y, sample_weight=WEIGHTS).predict(X), own.predict(X), rtol=1e-5)
    ours = lightgbm.LGBMRegressor(objective=objective.derivatives, verbose=-1, **options)
    ours.fit(X, y, sample_weight=WEIGHTS, init_score=np.full(800, objective.start))
    own = lightgbm.LGBMRegressor(verbose=-1, **options).fit(X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.booster_.predict(X) + objective.start, own.booster_.predict(X), rtol=1e-5)


def test_mistakes():
    y = TARGETS["poisson"]
    with pytest.raises(ValueError, match="support"):
        XGBoostObjective("poisson", y - 1)
    objective = LightGBMObjective("poisson", y, offset=SIGNAL)
    with pytest.raises(ValueError, match="init_score"):
        lightgbm.train(objective.params | LIGHTGBM, lightgbm.Dataset(X, y), 1)
    with pytest.raises(ValueError, match="offset"):
        objective.predict(lightgbm.train(LIGHTGBM, lightgbm.Dataset(X, y), 1), X)
