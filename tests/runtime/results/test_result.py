"""A fit's predictions, its display, and its saved form."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from derive.generated import gaussian, logistic, probit, quantile, student_t
from derive.runtime.result import read_fit
from tests.runtime.fits import simulated


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def table():
    X, y = simulated("gaussian", 60)
    return pd.DataFrame(X, columns=["age", "<b>size</b>", "größe"]), y


def test_columns_are_matched_by_name(table):
    X, y = table
    fit = gaussian.fit(X, y, regress={"sigma": X[["age"]]})
    assert fit.names == ["intercept", *X.columns, "sigma.intercept", "sigma.age"]
    # The columns' layout in memory, which is pandas's choice, decides the order of the sum.
    assert fit.predict(X.iloc[:, ::-1].assign(note="text")) == pytest.approx(fit.predict(X), abs=1e-14)
    with pytest.raises(ValueError, match="one column named 'age'"):
        fit.predict(X.rename(columns={"age": "years"}))
    with pytest.raises(ValueError, match="X has 2 columns, but the fit has 3"):
        fit.predict(np.ones((4, 2)))
    with pytest.raises(ValueError, match="NaN in row 1"):
        fit.predict([[1, 2, 3], [1, np.nan, 3]])


def test_a_fit_with_an_offset_needs_one(table):
    X, y = table
    fit = logistic.fit(X, y > 0, offset=y / 9)
    assert fit.predict(X, offset=y) == pytest.approx(
        1 / (1 + np.exp(-(X.to_numpy() @ fit.coef + fit.intercept + y)))
    )
    with pytest.raises(ValueError, match="offset"):
        fit.predict(X)


def test_display(table):
    fit = student_t.fit(*table, fixed={"nu": 4})
    assert all(text in fit.summary() for text in ("Student-t", "größe", "nu = 4", "observed", "AIC", "P>|t|"))
    assert "P>|z|" in logistic.fit(table[0]["age"], table[1] > np.median(table[1])).summary()
    assert "&lt;b&gt;size" in fit._repr_html_() and "<b>" not in fit._repr_html_()
    assert repr(fit).startswith("<Fit of student_t: intercept=") and "\n" not in repr(fit)


@pytest.mark.filterwarnings("ignore::derive.runtime.alerts.FitWarning")
def test_saving_and_pickling_lose_nothing(table):
    X, y = table
    for module, fit in (
        (gaussian, gaussian.fit(X, y, regress={"sigma": X}, fit_intercept=False)),
        (gaussian, gaussian.fit(X.assign(again=X["age"]), X["age"])),  # an infinite likelihood, a NaN error
        (gaussian, gaussian.fit(X.iloc[:, :0], y)),
        (quantile, quantile.fit(X.to_numpy(), y, l1=0.1, fixed={"tau": 0.3})),
        (logistic, logistic.fit(X, X["age"] > 0)),
    ):
        text = fit.to_json()
        assert strict_json(text)["spec"] == module.MODEL.spec
        for copy in (module.from_json(text), read_fit(text), pickle.loads(pickle.dumps(fit))):
            assert copy.to_json() == text and copy.summary() == fit.summary()
            assert copy.coef.tobytes() == fit.coef.tobytes()


def test_a_fit_keeps_no_training_data():
    assert len(pickle.dumps(student_t.fit(*simulated("student_t", 2000)))) < 4000


def test_a_file_of_version_1_still_opens(root):
    fit = gaussian.from_json(
        (root / "tests/fixtures/v1/known_answers/gaussian.json").read_text(encoding="utf-8")
    )
    line = np.polyfit(np.arange(1, 9), [2.9, 5.2, 6.8, 9.1, 11.3, 12.7, 15.1, 30], 1)
    assert fit.predict(pd.DataFrame({"x": [0, 9]})) == pytest.approx(np.polyval(line, [0, 9]))
    assert fit.coef_se[0] == pytest.approx(0.6250038) and fit.params_link == {"sigma": "log"}
    assert fit.conf_int().shape == (3, 2)


def test_other_files_are_refused(table):
    X, y = table
    text = logistic.fit(X, y > 0).to_json()
    saved = json.loads(text)
    for module, changed, message in (
        (probit, text, "a fit of 'logistic', not of the model 'probit'"),
        (logistic, text[:-9], "not JSON"),
        (logistic, "[1]", "not a saved fit"),
        (logistic, json.dumps({**saved, "version": 99}), "version 99.* newer release"),
        (logistic, json.dumps({**saved, "coef": [1.0]}), "damaged"),
        (logistic, json.dumps({**saved, "link": "exec"}), "damaged"),
        (logistic, json.dumps({**saved, "has_offset": "no"}), "damaged"),
        (logistic, json.dumps({key: saved[key] for key in saved if key != "intercept"}), "lacks 'intercept'"),
    ):
        with pytest.raises(ValueError, match=message):
            module.from_json(changed)
