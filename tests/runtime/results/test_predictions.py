"""What `predict` takes, and what it says of rows that the data cannot give."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from derive.generated import gamma, gaussian, laplace, logistic, poisson
from derive.runtime.alerts import CollinearityWarning

RANDOM = np.random.default_rng(3)
A, B = RANDOM.normal(size=(2, 60))
COUNTS = RANDOM.poisson(3, 60)
DUMMY = (A > 0).astype(float)
# Each maps two free columns to a collinear design.
DESIGNS = {
    "a sum": lambda a, b: [a, b, a + b],
    "other units": lambda a, b: [1e8 * a, 1e-8 * b, 32 + 1.8 * a],
    "all dummies": lambda a, b: [a > 0, a <= 0, b],
    "an empty cell": lambda a, b: [a, b, 0 * a],
    "a constant": lambda a, b: [a, b, 0 * a + 5],
    "timestamps": lambda a, b: [
        1.7e9 + np.round(1e4 * a),
        np.round(100 * b),
        1.7e9 + np.round(1e4 * a) + np.round(100 * b),
    ],
    "two relations": lambda a, b: [a, b, a - b, a + b],
}


def assert_flags_only_the_changed_row(predictor, inside, wrap=np.asarray):
    with warnings.catch_warnings(action="error"):
        predictor.predict(wrap(inside))
    for column in (0, -1) if inside[:, -1].std() else (-1,):
        outside = inside.copy()
        outside[4, column] += 0.01 * (inside[:, column].std() or 1)
        with pytest.warns(CollinearityWarning, match="prediction for row 4:"):
            predictor.predict(wrap(outside))


@pytest.mark.parametrize("module", [gaussian, poisson, laplace])
@pytest.mark.parametrize("name", DESIGNS)
def test_a_row_outside_the_span_is_named(module, name):
    def design(a, b):
        return np.column_stack(DESIGNS[name](a, b)).astype(float)

    with pytest.warns(CollinearityWarning):
        fit = module.fit(design(A, B), COUNTS, cov=None)
    new = design(*np.random.default_rng(0).normal(0, 20, (2, 9)))
    if name == "all dummies":
        outside = np.array([[1.0, 0, 0], [1, 1, 0], [0, 0, 0]])
        with pytest.warns(CollinearityWarning, match="row 1, 2:"):
            fit.predict(outside)
        return
    assert_flags_only_the_changed_row(module.from_json(fit.to_json()), new)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_span_of_a_sparse_design_and_of_a_second_parameter(intercept):
    X = np.column_stack([A, B, A + B])
    with pytest.warns(CollinearityWarning):
        fit = gaussian.fit(sparse.csr_array(X), COUNTS, regress={"sigma": X}, fit_intercept=intercept)
    fit = gaussian.from_json(fit.to_json())
    assert_flags_only_the_changed_row(fit, 2 * X, sparse.csr_array)
    assert_flags_only_the_changed_row(fit.predictors["sigma"], 2 * X)


def test_more_columns_than_rows_and_rows_of_no_weight():
    X = np.random.default_rng(0).normal(size=(6, 40))
    with pytest.warns(CollinearityWarning):
        fit = gaussian.fit(X, A[:6], sample_weight=[1, 1, 1, 1, 1, 0], cov=None)
    with pytest.warns(CollinearityWarning, match="row 5:"):
        fit.predict(np.vstack([X, X[:5].mean(axis=0)]))


def test_no_features():
    fit = gaussian.fit(None, A)
    assert (fit.intercept, fit.params["sigma"]) == pytest.approx((A.mean(), A.std()))
    assert fit.predict(None) == pytest.approx([A.mean()]) and fit.predict() == pytest.approx([A.mean()])
    assert gamma.fit(None, COUNTS + 1).predict() == pytest.approx([COUNTS.mean() + 1])
    rate = poisson.fit(None, COUNTS, offset=np.full(60, np.log(2)))
    assert rate.predict(None, offset=np.log([2, 4])) == pytest.approx(COUNTS.mean() * np.array([1, 2]))
    with pytest.raises(ValueError, match="0 columns, but the fit has 1"):
        gaussian.fit(A, B).predict(None)


@pytest.mark.parametrize("features", [["a"], ["a", "b"]])
def test_one_row_of_a_table_is_not_read_as_a_column(features):
    X = pd.DataFrame({"a": A, "b": B})
    with pytest.raises(ValueError, match=r"one row.*X\.iloc\[\[i\]\]"):
        gaussian.fit(X[features], COUNTS).predict(X.iloc[0])
    with pytest.raises(ValueError, match=r"for one row, pass \[row\]"):
        gaussian.fit(X.to_numpy(), COUNTS).predict(X.iloc[0])


def test_categories_and_text_are_refused_by_name():
    X = pd.DataFrame({"a": A, "k": pd.Categorical(COUNTS)})
    for given in (X, X.k):
        with pytest.raises(ValueError, match="column 'k' of X holds categories.*derive.fit"):
            gaussian.fit(given, B)
    with pytest.raises(ValueError, match="column 'g' of X must hold numbers.*'u'.*derive.fit"):
        gaussian.fit(pl.DataFrame({"a": A, "g": ["u", "v"] * 30}), B)
    slope = B[A > 0].mean() - B[A <= 0].mean()
    assert gaussian.fit(pd.Series(DUMMY, dtype="category"), B).coef == pytest.approx([slope])
    assert gaussian.fit(pl.DataFrame({"d": A > 0}), B).coef == pytest.approx([slope])


def test_proportions_are_refused_with_a_way_out():
    with pytest.raises(ValueError, match="0 or 1.*proportions.*binomial.*row 1 holds 0.3"):
        logistic.fit([1, 2, 3], [0, 0.3, 1])
