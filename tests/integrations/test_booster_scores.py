"""A booster's own scores are whole, and robust losses learn whatever the size of the signal."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import special
from sklearn.model_selection import cross_val_score

from derive.integrations.boosters import LightGBMObjective, XGBoostObjective

RANDOM = np.random.default_rng(0)
x, e = RANDOM.normal(size=2000), RANDOM.normal(size=2000)
X, Y = x[:300, None], 102 + 2 * x[:300] + e[:300]
QUIET = {"verbose": -1, "n_jobs": 1}


@pytest.mark.parametrize("rounds", [1, 12])
@pytest.mark.parametrize("own", [{}, {"learning_rate": 0.02, "lambda_l2": 50}], ids=["plain", "penalized"])
def test_a_saved_lightgbm_model_holds_its_start(own, rounds):
    def trained(params):
        log, held = {}, [lightgbm.Dataset(X[:99], Y[:99])]
        watched = {"valid_sets": held, "callbacks": [lightgbm.record_evaluation(log)]}
        settings = params | QUIET | own | {"metric": "l2"}
        booster = lightgbm.train(settings, lightgbm.Dataset(X, Y), rounds, **watched)
        return lightgbm.Booster(model_str=booster.model_to_string()), log["valid_0"]["l2"]

    (ours, our_losses), (theirs, losses) = trained(LightGBMObjective("gaussian", Y).params), trained({})
    assert ours.num_trees() == rounds and our_losses == pytest.approx(losses, rel=1e-5)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-7)


def test_lightgbm_holds_the_start_of_each_class():
    labels = np.digitize(Y, [100, 105])
    objective = LightGBMObjective("softmax", labels)
    ours = lightgbm.train(objective.params | QUIET, lightgbm.Dataset(X, labels), 3)
    theirs = lightgbm.train(
        {"objective": "multiclass", "num_class": 3} | QUIET, lightgbm.Dataset(X, labels), 3
    )
    np.testing.assert_allclose(special.softmax(ours.predict(X), axis=1), theirs.predict(X), atol=1e-6)


def test_an_lgbmregressor_can_be_cross_validated():
    model = lightgbm.LGBMRegressor(n_estimators=25, **LightGBMObjective("huber", Y).params, **QUIET)
    assert cross_val_score(model, X, Y, cv=2).min() > 0.7


def test_lightgbm_on_too_few_rows_to_split():
    objective = LightGBMObjective("gamma", Y[:30])
    booster = lightgbm.train(objective.params | QUIET, lightgbm.Dataset(X[:30], Y[:30]), 3)
    np.testing.assert_allclose(booster.predict(X), np.log(Y[:30].mean()))
    np.testing.assert_allclose(objective.predict(booster, X), Y[:30].mean())


def test_leaves_that_cannot_hold_the_start_are_refused():
    params = LightGBMObjective("gaussian", Y).params | QUIET | {"linear_tree": True}
    with pytest.raises(ValueError, match="linear_tree"):
        lightgbm.train(params, lightgbm.Dataset(X, Y), 2)


@pytest.mark.parametrize("as_function", [False, True])
def test_xgbclassifier_is_refused_by_name(as_function):
    objective = XGBoostObjective("logistic", Y > 101)
    given = objective.derivatives if as_function else objective
    with pytest.raises(ValueError, match="XGBClassifier is not supported"):
        xgboost.XGBClassifier(objective=given, **objective.params).fit(X, Y > 101)


def test_an_xgbregressors_margin_is_checked():
    objective = XGBoostObjective("gaussian", Y, offset=e[:300])
    with pytest.raises(ValueError, match="needs base_margin"):
        xgboost.XGBRegressor(objective=objective, **objective.params).fit(X, Y)


def test_an_array_is_predicted_after_training_on_a_table():
    table, objective = pd.DataFrame({"x": X[:, 0]}), XGBoostObjective("gaussian", Y)
    booster = xgboost.train(objective.params, xgboost.DMatrix(table, Y), 3, obj=objective)
    np.testing.assert_array_equal(objective.predict(booster, X), objective.predict(booster, table))
    with pytest.raises(ValueError, match="different orders"):
        XGBoostObjective("gaussian", pd.Series(Y), offset=table.x.sort_values())


def boosted(kind, spec, y, rounds):
    objective, features = kind(spec, y), x[:, None]
    if kind is LightGBMObjective:
        booster = lightgbm.train(objective.params | QUIET, lightgbm.Dataset(features, y), rounds)
    else:
        booster = xgboost.train(objective.params, xgboost.DMatrix(features, y), rounds, obj=objective)
    return objective.predict(booster, features)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LightGBMObjective, XGBoostObjective])
@pytest.mark.parametrize("spec", ["tukey", {"loss": "1 - exp(-e^2/2)"}, {"loss": "min(e^2, 4)"}], ids=str)
def test_a_bounded_loss_learns_a_signal_far_wider_than_itself(kind, spec):
    assert np.sqrt(np.mean((boosted(kind, spec, 10 * x + e, 300) - 10 * x - e) ** 2)) < 1.5


@pytest.mark.parametrize("spec", ["tukey", "huber"])
def test_outliers_within_the_range_of_the_signal_are_resisted_in_any_units(spec):
    y = 10 * x + e + 30 * (np.arange(2000) % 10 == 0)
    plain, small = (boosted(LightGBMObjective, spec, y * unit, 60) / unit for unit in (1, 1e-4))
    assert np.median(np.abs(plain - 10 * x)) < 0.4  # least squares is off by 3
    assert np.median(np.abs(small - plain)) < 0.05  # a tie may flip a split
