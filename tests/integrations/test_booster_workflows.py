"""Continued training, early stopping, small units and the estimators, against the plain way to each."""

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy import special, stats

from derive.integrations.boosters import LightGBMObjective, XGBoostObjective
from derive.runtime.alerts import FitWarning

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-2, 2, (400, 2)).round(1)
Y = 100 + 3 * np.sin(2 * X[:, 0]) + X[:, 1] + RANDOM.normal(size=400)
OFFSET, WEIGHTS = RANDOM.normal(size=400), RANDOM.integers(1, 4, 400).astype(float)
XGBOOST = {"max_depth": 3, "learning_rate": 0.3, "nthread": 1}
LIGHTGBM = {"num_leaves": 8, "verbose": -1, "n_jobs": 1}


def train_xgboost(objective, rounds=10, y=Y, data=None, **options):
    matrix = xgboost.DMatrix(X, y, **(data or {}))
    return xgboost.train(objective.params | XGBOOST, matrix, rounds, obj=objective, **options)


def train_lightgbm(objective, rounds=10, y=Y, data=None, **options):
    dataset = lightgbm.Dataset(X, y, **(data or {}))
    return lightgbm.train(objective.params | LIGHTGBM, dataset, rounds, **options)


XGB, LGB = (XGBoostObjective, train_xgboost), (LightGBMObjective, train_lightgbm)


@pytest.mark.parametrize("spec", ["gaussian", "gamma"])
@pytest.mark.parametrize(("kind", "train", "key"), [(*XGB, "xgb_model"), (*LGB, "init_model")])
def test_training_in_two_parts_equals_training_at_once(kind, train, key, spec):
    objective = kind(spec, Y)
    continued = train(objective, 10, **{key: train(objective, 10)})
    expected = objective.predict(train(objective, 20), X)
    np.testing.assert_allclose(objective.predict(continued, X), expected, rtol=1e-5)


def test_the_metric_and_a_reused_dataset_in_continued_training():
    objective, log = LightGBMObjective("laplace", Y), {}
    params, data = objective.params | LIGHTGBM, lightgbm.Dataset(X, Y, free_raw_data=False)
    first = lightgbm.train(params, data, 5)
    watched = {
        "valid_sets": [lightgbm.Dataset(X[:99], Y[:99])],
        "callbacks": [lightgbm.record_evaluation(log)],
    }
    more = lightgbm.train(params, data, 5, init_model=first, feval=objective.metric, **watched)
    scale = objective.model_params[next(iter(objective.model_params))]
    expected = -stats.laplace.logpdf(Y[:99], objective.predict(more, X[:99]), scale).mean()
    assert log["valid_0"]["loss_laplace"][-1] == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(lightgbm.train(params, data, 5).predict(X), first.predict(X))


def test_training_goes_on_from_a_built_in_objective():
    builtin = lightgbm.train(LIGHTGBM, lightgbm.Dataset(X, Y), 5)
    more = train_lightgbm(LightGBMObjective("gaussian", Y), 5, init_model=builtin)
    expected = lightgbm.train(LIGHTGBM, lightgbm.Dataset(X, Y), 10)
    np.testing.assert_allclose(more.predict(X), expected.predict(X), rtol=1e-6)


def test_continuing_lightgbm_with_an_offset():
    objective = LightGBMObjective("gaussian", Y, offset=OFFSET)
    data = {"init_score": objective.start + OFFSET}
    booster = train_lightgbm(objective, 3, data=data, keep_training_booster=True)
    with pytest.raises(ValueError, match="loses the offset"):
        train_lightgbm(objective, 1, data=data, init_model=booster)
    booster.update(fobj=objective)
    np.testing.assert_allclose(booster.predict(X), train_lightgbm(objective, 4, data=data).predict(X))


@pytest.mark.parametrize(("kind", "train", "margin"), [(*XGB, "base_margin"), (*LGB, "init_score")])
def test_a_margin_that_predict_would_not_add_is_refused(kind, train, margin):
    plain = kind("gaussian", Y)
    with pytest.raises(ValueError, match=f"its own {margin}.*offset="):
        train(plain, data={margin: OFFSET})
    with pytest.raises(ValueError, match="something else"):
        train(kind("gaussian", Y, offset=OFFSET), data={margin: OFFSET})
    started = train(plain, data={margin: np.full(400, plain.start)})
    np.testing.assert_allclose(plain.predict(started, X), plain.predict(train(plain), X), rtol=1e-5)


@pytest.mark.parametrize(("kind", "train"), [XGB, LGB])
def test_weights_that_only_the_objective_has(kind, train):
    with pytest.warns(FitWarning, match="no weights"):
        train(kind("gaussian", Y, sample_weight=WEIGHTS), 1)


@pytest.mark.parametrize("spec", ["quantile", "gaussian", {"loss": "abs(e)^1.5"}], ids=str)
@pytest.mark.parametrize(("kind", "train"), [XGB, LGB])
def test_the_same_fit_in_small_units(kind, train, spec):
    def predictions(unit):
        objective = kind(spec, Y * unit)
        return objective.predict(train(objective, 15, Y * unit), X) / unit

    expected = predictions(1)
    assert expected.std() > 1
    for unit in (1e-3, 1e-6, 1e-12):
        assert np.abs(predictions(unit) - expected).mean() < 0.1  # a tie may flip a split; the noise is 1


def test_xgboost_predicts_at_the_best_round():
    objective = XGBoostObjective("huber", Y)
    held_out = xgboost.DMatrix(X, 100 + (Y - 100) / 2)  # best fitted halfway
    watched = {"evals": [(held_out, "held")], "custom_metric": objective.metric, "verbose_eval": False}
    booster = train_xgboost(objective, 50, early_stopping_rounds=5, **watched)
    rounds = booster.best_iteration + 1
    assert rounds < booster.num_boosted_rounds()
    np.testing.assert_allclose(
        objective.predict(booster, X), train_xgboost(objective, rounds).predict(held_out)
    )
    np.testing.assert_allclose(
        objective.predict(booster, X, iteration_range=(0, 0)), booster.predict(held_out)
    )
    more = train_xgboost(objective, 2, xgb_model=booster[:rounds])
    expected = train_xgboost(objective, rounds + 2).predict(held_out)
    np.testing.assert_allclose(objective.predict(more, X), expected, rtol=1e-5)


def test_xgboost_predicts_on_a_dmatrix_and_leaves_it_as_it_was():
    objective = XGBoostObjective("gaussian", Y, offset=OFFSET)
    margin = {"base_margin": objective.start + OFFSET}
    booster, bare = train_xgboost(objective, data=margin), xgboost.DMatrix(X)
    expected = booster.predict(xgboost.DMatrix(X, **margin))
    np.testing.assert_allclose(objective.predict(booster, xgboost.DMatrix(X, **margin)), expected)
    np.testing.assert_allclose(objective.predict(booster, bare, offset=OFFSET), expected)
    assert len(bare.get_base_margin()) == 0


def test_an_xgbregressor_equals_train():
    objective = XGBoostObjective("gamma", Y)
    options = {"objective": objective, "eval_metric": objective.mean_loss, "n_estimators": 10}
    model = xgboost.XGBRegressor(**options, **objective.params, **XGBOOST)
    model.fit(X, Y, eval_set=[(X, Y)], verbose=False)
    expected = objective.predict(train_xgboost(objective), X)
    np.testing.assert_allclose(objective.predict(model, X), expected, rtol=1e-6)


def test_an_lgbmregressor_equals_train():
    objective = LightGBMObjective("huber", Y, sample_weight=WEIGHTS)
    model = lightgbm.LGBMRegressor(n_estimators=10, **objective.params, **LIGHTGBM)
    model.fit(X, Y, sample_weight=WEIGHTS, eval_metric=objective.metric)
    expected = objective.predict(train_lightgbm(objective, data={"weight": WEIGHTS}), X)
    np.testing.assert_allclose(objective.predict(model, X), expected, rtol=1e-6)
    model.fit(X, Y, sample_weight=WEIGHTS, init_score=np.full(400, objective.start))
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="its own init_score"):
        model.fit(X, Y, sample_weight=WEIGHTS, init_score=OFFSET)
    with pytest.raises(ValueError, match="needs init_score"):
        lightgbm.LGBMRegressor(**LightGBMObjective("huber", Y, offset=OFFSET).params, **LIGHTGBM).fit(X, Y)


@pytest.mark.parametrize(("kind", "train"), [XGB, LGB])
def test_a_target_that_float32_rounds_onto_an_end(kind, train):
    y = np.r_[1 - 1e-9, special.expit((Y[1:] - 100) / 3)]
    objective, eta = kind("beta", y), np.zeros(400)
    assert np.corrcoef(objective.predict(train(objective, y=y), X), y)[0, 1] > 0.8
    assert objective.mean_loss(np.float32(y), eta) == pytest.approx(objective.mean_loss(y, eta), rel=1e-6)
    assert np.isfinite(objective.mean_loss(np.float32(y[:9]), eta[:9]))
