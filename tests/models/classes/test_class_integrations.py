"""Classes in tables, scikit-learn, the boosters, Dask and plots."""

import json
import pickle

import dask.array as da
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_classifiers_classes, check_classifiers_train

import derive
from derive.cli import main
from derive.generated import softmax
from derive.integrations import dask, plots
from derive.integrations.boosters import LightGBMObjective, XGBoostObjective
from derive.integrations.sklearn import Classifier, Regressor, negative_loss
from tests.models.classes.examples import compiled, sample

X, y = sample()
WORDS = np.array(["bus", "car", "tram", "walk"])[y]
FIT = softmax.fit(X, WORDS)


def test_tables_from_the_command_line_and_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(mode=WORDS)
    table.to_csv("trips.csv", index=False)

    def run(line):
        return json.loads(CliRunner().invoke(main, line.split(), catch_exceptions=False).stdout)

    report = run("fit softmax trips.csv --target mode --save fit.json --json")
    assert report["classes"] == ["bus", "car", "tram", "walk"]
    assert_allclose(report["coef"]["b"], FIT.coef[1], atol=1e-12)
    predicted = run("predict fit.json trips.csv --json")
    assert predicted["prediction"] == FIT.classes[FIT.predict(X).argmax(axis=1)].tolist()
    assert_allclose(predicted["probability_tram"], FIT.predict(X)[:, 2], atol=1e-12)
    assert_allclose(derive.load("fit.json").predict(table), FIT.predict(X), atol=1e-12)
    fit = derive.fit("softmax", table.assign(mode=y * 5), "mode ~ a + b + c")
    assert fit.classes.tolist() == [0, 5, 10, 15] and "Baseline" in fit.summary()


def test_classifier():
    for check in (check_classifiers_classes, check_classifiers_train):
        check("Classifier", Classifier("softmax"))
    model = pickle.loads(pickle.dumps(Classifier("softmax", l2=0).fit(X, WORDS)))
    assert_allclose(model.predict_proba(X), FIT.predict(X), atol=1e-12)
    assert negative_loss(model, X, WORDS) == pytest.approx(-log_loss(WORDS, FIT.predict(X)))
    with pytest.raises(ValueError, match="use Classifier"):
        Regressor("softmax").fit(X, y)


def test_lightgbm_grows_the_trees_of_its_own_softmax():
    objective, shared = LightGBMObjective("softmax", WORDS), {"verbose": -1, "num_threads": 1}
    booster = lightgbm.train({**objective.params, **shared}, lightgbm.Dataset(X, objective.labels(WORDS)), 8)
    own = lightgbm.train({"objective": "multiclass", "num_class": 4, **shared}, lightgbm.Dataset(X, y), 8)
    assert_allclose(pickle.loads(pickle.dumps(objective)).predict(booster, X), own.predict(X), atol=1e-6)


@pytest.mark.parametrize("name", ["softmax", "focal", "brier"])
def test_xgboost_lowers_the_loss(name):
    objective, data, history = XGBoostObjective(compiled(name).module, y), xgboost.DMatrix(X, y), {}
    options = {"evals": [(data, "rows")], "evals_result": history, "verbose_eval": False}
    booster = xgboost.train(
        {**objective.params, "nthread": 1}, data, 8, obj=objective, custom_metric=objective.metric, **options
    )
    losses = history["rows"][f"loss_{name}"]
    assert (np.diff(losses) < 0).all() and losses[-1] < 0.7 * losses[0]
    scores = np.log(objective.predict(booster, X))
    assert compiled(name).module.loss(y, scores).mean() == pytest.approx(losses[-1], abs=1e-5)
    with pytest.raises(ValueError, match="from 0 to 3"):
        objective.derivatives(y + 1, scores)


def test_dask_finds_classes_that_a_partition_lacks():
    order = np.argsort(y)
    fit = dask.fit("softmax", da.from_array(X[order], 100), da.from_array(WORDS[order], 100), cov="HC3")
    assert fit.classes.tolist() == FIT.classes.tolist()
    assert_allclose(fit.coef, FIT.coef, atol=1e-9)
    assert_allclose(fit.cov, softmax.fit(X, y, cov="HC3").cov, atol=1e-10)


def test_plots_draw_or_refuse():
    confusion = plots.plot_fit(FIT, X, WORDS).axes[2]
    assert sum(int(text.get_text()) for text in confusion.texts) == len(y)
    with pytest.raises(ValueError, match="not supported .* with classes"):
        plots.plot_residuals(FIT, X, WORDS)
    with pytest.raises(ValueError, match="a model of classes"):
        plots.plot_losses("softmax", y=1)
