"""Boosters with several outputs, data columns and censored rows, against the laws that made the data."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

from derive.integrations.boosters import LightGBMObjective, XGBoostObjective
from tests.models.outputs import specs

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")
BOTH = pytest.mark.parametrize("kind", [XGBoostObjective, LightGBMObjective])
RANDOM = np.random.default_rng(0)
X, X_NEW = RANDOM.uniform(-2, 2, (2, 3000, 2))
NOISE, NEW_NOISE = RANDOM.standard_normal((2, 3000))


def mean(X):
    return 2 * np.sin(2 * X[:, 0])


def spread(X):
    return np.exp(0.6 * X[:, 1] - 0.5)


Y, Y_NEW = mean(X) + spread(X) * NOISE, mean(X_NEW) + spread(X_NEW) * NEW_NOISE


def train(objective, labels, held_out=None, weight=None, rounds=100):
    """Return the booster, and the last value of its metric on the labels of X_NEW if there are any."""
    log = {}
    if isinstance(objective, XGBoostObjective):
        params = {**objective.params, "max_depth": 2, "eta": 0.15, "nthread": 1}
        evals = [] if held_out is None else [(xgboost.DMatrix(X_NEW, held_out), "new")]
        options = {"obj": objective, "custom_metric": objective.metric, "evals_result": log}
        data = xgboost.DMatrix(X, labels, weight=weight)
        booster = xgboost.train(params, data, rounds, evals=evals, verbose_eval=False, **options)
    else:
        params = {**objective.params, "num_leaves": 4, "learning_rate": 0.15, "verbose": -1, "num_threads": 1}
        sets = [] if held_out is None else [lightgbm.Dataset(X_NEW, held_out)]
        options = {"feval": objective.metric, "callbacks": [lightgbm.record_evaluation(log)]}
        data = lightgbm.Dataset(X, labels, weight=weight)
        booster = lightgbm.train(params, data, rounds, sets, ["new"], **options)
    return booster, log["new"][f"loss_{objective.name}"][-1] if log else None


@BOTH
@pytest.mark.parametrize("unit", [1.0, pytest.param(1e-6, marks=pytest.mark.slow)])
def test_a_boosted_gaussian_nears_the_true_likelihood(kind, unit):
    objective = kind(specs.GAUSSIAN, unit * Y)
    booster, metric = train(objective, unit * Y, unit * Y_NEW)
    objective = pickle.loads(pickle.dumps(objective))
    found, law = stats.norm(*objective.predict(booster, X_NEW).T), objective.distribution(booster, X_NEW)
    truth = stats.norm(unit * mean(X_NEW), unit * spread(X_NEW))
    assert found.logpdf(unit * Y_NEW).mean() > truth.logpdf(unit * Y_NEW).mean() - 0.1
    assert metric == pytest.approx(-found.logpdf(unit * Y_NEW).mean(), rel=1e-5)  # labels are float32
    np.testing.assert_allclose(law.prediction_interval(0.9), found.interval(0.9), atol=1e-9 * unit)


def test_a_library_s_default_trees_do_not_collapse_the_spread():
    objective = XGBoostObjective(specs.GAUSSIAN, Y)
    booster = xgboost.train({**objective.params, "nthread": 1}, xgboost.DMatrix(X, Y), 30, obj=objective)
    truth = stats.norm.logpdf(Y_NEW, mean(X_NEW), spread(X_NEW)).mean()
    assert objective.distribution(booster, X_NEW).logpdf(Y_NEW).mean() > truth - 0.1


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize(
    ("spec", "fixed"),
    [
        (specs.CRPS, None),
        ({"family": "laplace", "predicts": ["mu", "scale"]}, None),
        ({"family": "student_t", "predicts": ["mu", "nu", "sigma"]}, {"nu.intercept": 2.0}),
    ],
)
def test_other_losses_find_the_mean_and_the_spread(kind, spec, fixed):
    objective = kind(spec, Y, fixed=fixed)
    found = dict(zip(spec["predicts"], objective.predict(train(objective, Y)[0], X_NEW).T, strict=True))
    assert np.abs(found["mu"] - mean(X_NEW)).mean() < 0.15
    assert np.corrcoef(found.get("sigma", found.get("scale")), spread(X_NEW))[0, 1] > 0.9


@pytest.mark.slow
@BOTH
def test_censored_rows_are_not_taken_for_exact_ones(kind):
    seen, seen_new = np.minimum(Y, 1.5), np.minimum(Y_NEW, 1.5)
    objective = kind(specs.GAUSSIAN, seen, event=Y < 1.5)
    booster, metric = train(objective, seen, objective.add_rows(seen_new, event=Y_NEW < 1.5))
    found = stats.norm(*objective.predict(booster, X_NEW).T)
    assert found.mean()[mean(X_NEW) > 1.8].mean() > 1.75
    assert metric == pytest.approx(-np.where(Y_NEW < 1.5, found.logpdf(Y_NEW), found.logsf(1.5)).mean(), 1e-5)


@pytest.mark.slow
@BOTH
def test_intervals_have_labels(kind):
    ends = np.c_[np.where(Y < -2, -np.inf, np.floor(Y)), np.ceil(Y)]
    objective = kind(specs.GAUSSIAN, ends, censored="interval")
    found = objective.predict(train(objective, objective.labels(ends), rounds=60)[0], X_NEW)
    assert np.abs(found[:, 0] - mean(X_NEW)).mean() < 0.2


@BOTH
def test_one_output_takes_a_data_column(kind):
    random = np.random.default_rng(1)
    trials = random.integers(1, 30, len(X))
    counts = random.binomial(trials, special.expit(mean(X)))
    objective = kind("binomial", counts, data={"trials": trials})
    booster, _ = train(objective, counts, rounds=50)
    found = objective.predict(booster, X_NEW)
    assert np.abs(found - special.expit(mean(X_NEW))).mean() < 0.02
    np.testing.assert_allclose(objective.distribution(booster, X_NEW, data={"trials": 10}).mean(), 10 * found)
    with pytest.raises(ValueError, match="add_rows"):
        train(objective, counts[::-1])
    with pytest.raises(ValueError, match="could not be told apart"):
        objective.add_rows(counts, data={"trials": trials + 1})


@BOTH
def test_a_model_of_one_output_has_a_distribution(kind):
    counts = np.random.default_rng(1).poisson(spread(X))
    objective = kind("poisson", counts)
    booster, _ = train(objective, counts, rounds=5)
    expected = stats.poisson(objective.predict(booster, X_NEW)).cdf(1)
    np.testing.assert_allclose(objective.distribution(booster, X_NEW).cdf(1), expected)


@pytest.mark.slow
@BOTH
def test_rows_of_no_weight_move_nothing(kind):
    weight = np.arange(len(Y)) % 2
    spoiled = np.where(weight, Y, Y + 50)
    objective = kind(specs.GAUSSIAN, spoiled, sample_weight=weight)
    found = objective.predict(train(objective, spoiled, weight=weight, rounds=60)[0], X_NEW)
    assert np.abs(found[:, 0] - mean(X_NEW)).mean() < 0.2


@pytest.mark.slow
@BOTH
def test_a_point_mass_has_trees_of_its_own(kind):
    chance = special.expit(X[:, 1])
    y = np.where(np.random.default_rng(1).random(len(X)) < chance, 0.0, np.exp(mean(X) + NOISE / 2))
    objective = kind(specs.ZERO_INFLATED, y)
    p, mu = objective.predict(train(objective, y, rounds=60)[0], X).T
    assert np.abs(p - chance).mean() < 0.05
    assert np.abs(mu - mean(X)).mean() < 0.15


def test_what_has_no_meaning_is_refused():
    with pytest.raises(ValueError, match="offsets are not supported"):
        XGBoostObjective(specs.GAUSSIAN, Y, offset=np.zeros((len(Y), 2)))
    with pytest.raises(ValueError, match="no data columns or censoring"):
        XGBoostObjective(specs.GAUSSIAN, Y).add_rows(Y_NEW, event=Y_NEW < 1)
    with pytest.raises(ValueError, match="no likelihood"):
        XGBoostObjective("huber", Y).distribution(None, X)
