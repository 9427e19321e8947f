"""The estimators and the scorer under their defaults: in any units, any order of rows, and any search."""

import pickle
import warnings
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import special, stats
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from derive.generated import huber
from derive.integrations import plots
from derive.integrations.sklearn import Classifier, LossScorer, Regressor, negative_loss
from derive.runtime.alerts import FitWarning

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")

RANDOM = np.random.default_rng(0)
x, e = RANDOM.normal(size=200), RANDOM.normal(size=200)
X, Y = x[:, None], 1 + 2 * x + e
TRAIN, TEST = np.arange(100), np.arange(100, 200)
SPLIT = [(TRAIN, TEST)]
LEVELS, GRADES = ["low", "mid", "high"], np.digitize(Y, [0, 2])
WORDS = np.take(LEVELS, GRADES)


@pytest.mark.parametrize("unit", [1e-3, 1e5])
def test_the_default_ridge_acts_on_standardized_columns(unit):
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=50, tol=1e-12, solver="newton-cholesky"))
    ours = Classifier().fit(X * unit, Y > 1)
    np.testing.assert_allclose(ours.predict_proba(X * unit), theirs.fit(X, Y > 1).predict_proba(X), rtol=1e-6)
    assert ours.score(X * unit, Y > 1) == pytest.approx(0.84, abs=0.01)


@pytest.mark.parametrize("spec", ["softmax", "ordered_logit"])
def test_classes_in_any_units(spec):
    plain, small = (Classifier(spec).fit(X * unit, GRADES).predict_proba(X * unit) for unit in (1, 1e-4))
    np.testing.assert_allclose(small, plain, atol=1e-7)


def test_levels_hold_after_the_labels_are_encoded():
    columns = [LEVELS.index(word) for word in sorted(LEVELS)]
    models = [(Classifier("ordered_logit", levels=LEVELS), WORDS), (Classifier("ordered_logit"), GRADES)]
    halves = [*SPLIT, (TEST, TRAIN)]
    words, grades = (cross_val_predict(m, X, y, cv=halves, method="predict_proba") for m, y in models)
    np.testing.assert_allclose(words, grades[:, columns], atol=1e-9)
    words, grades = (BaggingClassifier(m, 2, random_state=0).fit(X, y).predict_proba(X) for m, y in models)
    np.testing.assert_allclose(words, grades[:, columns], atol=1e-9)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (Classifier("ordered_logit"), WORDS, "no declared order"),
        (Classifier("ordered_logit", levels=[*LEVELS, "top"]), GRADES, "neither the levels nor the codes"),
        (Classifier("softmax", levels=LEVELS), WORDS, "levels is for ordered classes"),
    ],
)
def test_an_order_that_cannot_be_known_is_refused(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checks' data are collinear, tied or separable
def test_ordered_classes_pass_the_estimator_checks():
    refused = {"check_classifiers_classes": "its labels are words with no order"}
    estimator_checks.check_estimator(Classifier("ordered_logit"), expected_failed_checks=refused)


def test_pandas_rows_in_another_order_are_refused():
    table = pd.DataFrame({"x": x, "y": Y})
    shuffled, fitted = table[["x"]].sort_values("x"), Regressor().fit(table[["x"]], table.y)
    for call in (
        lambda: Regressor().fit(shuffled, table.y),
        lambda: Classifier().fit(table[["x"]], table.y > 1, sample_weight=shuffled.x.abs()),
        lambda: fitted.score(shuffled, table.y),
        lambda: negative_loss(fitted, shuffled, table.y),
        lambda: plots.plot_fit(fitted.fit_, shuffled, table.y),
    ):
        with pytest.raises(ValueError, match="different orders"):
            call()


@pytest.mark.parametrize(
    ("spec", "grid"),
    [
        ("huber", {"fixed": [{"delta": delta} for delta in (1e-3, 1, 10)]}),
        ("quantile", {"fixed": [{"tau": 0.1}, {"tau": 0.5}]}),
        ("huber", {"spec": ["huber", "gaussian"]}),
    ],
)
def test_a_search_over_different_losses_says_so(spec, grid):
    warnings.filterwarnings("ignore", "the estimates may mislead")  # as a fit with the least delta says
    with pytest.warns(FitWarning, match="Hold one loss for all"):
        GridSearchCV(Regressor(spec), grid, scoring=negative_loss, cv=SPLIT).fit(X, Y)
    scorer = pickle.loads(pickle.dumps(LossScorer(huber, fixed={"delta": 1})))
    search = GridSearchCV(Regressor(spec), grid, scoring=scorer, cv=SPLIT).fit(X, Y)
    for params, score in zip(
        search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True
    ):
        errors = Y[TEST] - Regressor(spec).set_params(**params).fit(X[TRAIN], Y[TRAIN]).predict(X[TEST])
        assert score == pytest.approx(-special.huber(1, errors).mean())


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_candidates_share_a_setting_that_follows_the_residuals(unit):
    y = Y * unit
    delta = 1.345 * stats.median_abs_deviation(y[TRAIN]) / 0.6745
    for l2 in (0, 10):
        (score,) = cross_val_score(Regressor("huber", l2=l2), X, y, scoring=negative_loss, cv=SPLIT)
        errors = y[TEST] - Regressor("huber", l2=l2).fit(X[TRAIN], y[TRAIN]).predict(X[TEST])
        assert score == pytest.approx(-special.huber(delta, errors).mean())


def test_weights_and_data_are_routed_to_the_scorer():
    trials, weights = RANDOM.integers(1, 9, 200), np.where(np.abs(e) > 1, 0.1, 1)
    y, params = RANDOM.binomial(trials, special.expit(x)), {"sample_weight": weights}
    params["data"] = pd.DataFrame({"trials": trials})
    with sklearn.config_context(enable_metadata_routing=True):
        model = Regressor("binomial").set_fit_request(sample_weight=True, data=True)
        scoring = {"weighted": negative_loss, "plain": negative_loss.set_score_request(sample_weight=False)}
        found = cross_validate(model, X, y, scoring=scoring, cv=SPLIT, params=params, return_estimator=True)
    logs = stats.binom.logpmf(y[TEST], trials[TEST], found["estimator"][0].predict(X[TEST]))
    assert found["test_weighted"] == pytest.approx([np.average(logs, weights=weights[TEST])])
    assert found["test_plain"] == pytest.approx([logs.mean()])


def test_an_estimator_leaves_the_users_module_as_it_was():
    model = pickle.loads(pickle.dumps(sklearn.clone(Regressor(huber))))
    assert type(huber) is ModuleType and model.fit(X, Y).coef_ == pytest.approx(huber.fit(X, Y).coef)
