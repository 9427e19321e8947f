"""Selecting models, features and transforms with scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from derive.integrations.sklearn import Classifier, Gaussianizer, Regressor, negative_loss

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
Y = X @ [5, 0.5, 0.5, 0] + RANDOM.normal(0, 0.1, 200)


def test_the_scorer_is_the_models_own_loss():
    weights = np.arange(200) % 3
    model = make_pipeline(StandardScaler(), Regressor("quantile", fixed={"tau": 0.9})).fit(X, Y)
    expected = metrics.mean_pinball_loss(Y, model.predict(X), alpha=0.9, sample_weight=weights)
    assert negative_loss(model, X, Y, weights) == pytest.approx(-expected)
    model = Regressor().fit(X, Y)
    expected = stats.norm.logpdf(Y, model.predict(X), model.params_["sigma"]).mean()
    assert negative_loss(model, X, Y) == pytest.approx(expected)
    labels = np.where(X[:, 0] > np.roll(X[:, 1], 1), "yes", "no")
    model = Classifier().fit(X, labels)
    assert negative_loss(model, X, labels) == pytest.approx(-metrics.log_loss(labels, model.predict_proba(X)))
    with pytest.raises(ValueError, match="classes of the fit, but row 0 holds 'maybe'"):
        negative_loss(model, X[:1], ["maybe"])


def test_the_scorer_on_signed_labels():
    model = Classifier({"loss": "log(1 + exp(-y*mu))", "support": "signed"}).fit(X, X[:, 0] > np.roll(Y, 1))
    expected = np.log1p(np.exp(-np.sign(Y) * model.decision_function(X))).mean()
    assert negative_loss(model, X, Y > 0) == pytest.approx(-expected)


def test_a_quantile_is_selected_by_its_loss_and_not_by_r2():
    x = np.random.default_rng(1).uniform(0, 1, (300, 1))
    y = x[:, 0] * np.random.default_rng(2).normal(size=300)  # the mean is flat, and the quantile is not
    model, grid = Regressor("quantile", fixed={"tau": 0.9}), {"l1": [0.0, 10.0]}
    assert GridSearchCV(model, grid, scoring=negative_loss, cv=3).fit(x, y).best_params_ == {"l1": 0.0}


def test_select_from_model_keeps_what_it_keeps_for_the_lasso():
    expected = SelectFromModel(Lasso(0.05)).fit(X, Y).get_support()
    assert expected.sum() == 3
    assert (SelectFromModel(Regressor(l1=0.05)).fit(X, Y).get_support() == expected).all()


@pytest.mark.parametrize("weight", [np.int64(2), np.float32(2)])
def test_a_numpy_number_as_the_weight(weight):
    assert Regressor().fit(X, Y, sample_weight=weight).coef_ == pytest.approx(Regressor().fit(X, Y).coef_)


def test_a_transform_is_chosen_for_each_column():
    table = pd.DataFrame({"skewed": np.exp(X[:, 0]), "signed": X[:, 1] + 9 * np.sign(X[:, 2])})
    model = pickle.loads(pickle.dumps(Gaussianizer("auto").set_output(transform="pandas").fit(table)))
    scores = model.transform(table)
    assert model.transform_.columns[1].name == "empirical"
    assert min(stats.kstest(scores[name], "norm").pvalue for name in table) > 0.1
    np.testing.assert_allclose(model.inverse_transform(scores.iloc[:, ::-1]), table, rtol=1e-8)
    assert Gaussianizer("auto").fit_transform(X[:5]).shape == (5, 4)
