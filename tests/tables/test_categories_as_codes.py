"""Categories that are held as codes give the fits, errors and predictions of their dummies."""

import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import pytest

import derive
from derive.runtime.numerics import linalg
from derive.tables.encoding import columns
from derive.tables.table_fit import fit_table


@pytest.fixture
def as_codes(monkeypatch):
    """Return a function after whose call even a small table keeps its categories as codes."""

    def switch():
        monkeypatch.setattr(columns, "FEW_CELLS", 0)
        monkeypatch.setattr(columns, "CELLS_PER_ENTRY", 1)

    return switch


def shops(rows=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=rows), "year": rng.integers(2000, 2020, rows)})
    table["g"] = rng.choice(list("abcde"), rows)
    table["h"] = rng.choice(list("uvw"), rows)
    table["region"] = np.where(table.g < "c", "north", "south")
    mean = 0.3 * table.x + 0.5 * (table.g == "b")
    table["y"] = mean + rng.standard_t(5, rows)
    table["count"] = rng.poisson(np.exp(mean))
    table["grade"] = np.digitize(table.y, [-0.5, 0.7])
    table["weight"] = rng.integers(0, 3, rows)
    return table


@pytest.mark.parametrize("is_coded", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "0 + x + g + h",
        "g:h + x:g",
        "0 + C(g, Sum)*h",
        "poly(x, 2)*g + C(year, Helmert):x",
        "h + bs(x, df=4, include_intercept=True):h",
    ],
)
def test_terms_expand_as_formulaic_has_them(terms, is_coded, as_codes):
    table = shops()
    if is_coded:
        as_codes()
    X = fit_table("gaussian", table, {"formula": f"y ~ {terms}", "l2": 1.0, "cov": None})[1].X
    expected = pd.DataFrame(formulaic.model_matrix(terms, table)).drop(columns="Intercept", errors="ignore")
    assert isinstance(X, columns.CodedMatrix) == is_coded
    assert list(X.columns) == list(expected.columns)
    np.testing.assert_allclose(columns.as_array(X), expected, atol=1e-14)


@pytest.mark.filterwarnings("ignore:.*collinear columns")
@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        ("gaussian", "y ~ x + g + year + h", {}),
        ("gaussian", "y ~ g + region + x", {"cov": "HC3"}),
        ("gaussian", "y ~ g + x", {"regress": {"sigma": "h"}}),
        ("gaussian", "y ~ g + x", {"l1": 0.02}),
        ("gaussian", "y ~ g + x", {"solver": "gd", "iterations": 500}),
        ("poisson", "count ~ g*x + h", {"cluster": "year", "sample_weight": "weight"}),
        ("poisson", "count ~ g + x", {"cv": 3, "l2": [0.01, 0.1]}),
        ("poisson", "count ~ g + year", {"fixed": {"g[T.c]": 0.1}, "bounds": {"year": (-1, 1)}}),
        ("poisson", "count ~ g + x", {"cv": 3, "l1": [0.01, 0.1]}),
        ("student_t", "y ~ g + x", {}),
        ("huber", "y ~ g + x", {}),
        ("quantile", "y ~ x + x:g", {}),
        ("softmax", "grade ~ g + x", {}),
        ("ordered_logit", "grade ~ g + year", {}),
        pytest.param(
            {"name": "decay", "curve": "a*exp(k*x)"},
            None,
            {"target": "count", "regress": {"a": "g"}},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_codes_fit_and_predict_as_dummies_do(model, formula, options, as_codes):
    table = shops()
    dense = derive.fit(model, table, formula, **options)
    expected = dense.predict(table)
    as_codes()
    coded = derive.fit(model, table, formula, **options)
    assert coded.names == dense.names
    assert coded.warnings == dense.warnings
    np.testing.assert_allclose(coded.predict(table), expected, atol=1e-7)  # what the solvers leave
    if dense.cov is not None:
        np.testing.assert_allclose(coded.cov, dense.cov, rtol=1e-5, atol=1e-9)


def test_a_distribution_takes_codes(as_codes):
    table = shops()
    fit = derive.fit("gaussian", table, "y ~ g + x", regress={"sigma": "h"})
    expected = fit.distribution(table).ppf(0.9), fit.distribution(table).prediction_interval(0.9)
    as_codes()
    np.testing.assert_allclose(fit.distribution(table).ppf(0.9), expected[0])
    np.testing.assert_allclose(fit.distribution(table).prediction_interval(0.9), expected[1])


def test_nearly_collinear_numbers_keep_the_dense_matrix(as_codes):
    as_codes()
    fit, inputs = fit_table("gaussian", shops(), {"formula": "y ~ g + year + I(year^2) + I(year^3)"})
    assert isinstance(inputs.X, pd.DataFrame)
    assert np.isfinite(fit.coef_se).all()


def test_memory_does_not_grow_with_rows_times_levels():
    rows, levels = 60_000, 300
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.integers(levels, size=rows), "y": rng.normal(size=rows)})
    derive.fit("gaussian", table[:2000], "y ~ C(g)")  # so that imports are not counted
    tracemalloc.start()
    try:
        fit = derive.fit("gaussian", table, "y ~ 0 + C(g)")
        predicted = fit.predict(table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    groups = table.groupby("g").y
    spread = np.sqrt(((table.y - groups.transform("mean")) ** 2).sum() / (rows - levels))
    assert peak < rows * levels  # a byte for each dummy
    np.testing.assert_allclose(predicted, groups.transform("mean"), atol=1e-12)
    np.testing.assert_allclose(fit.coef_se, spread / np.sqrt(groups.size()))


def test_a_level_that_a_sample_misses_is_fitted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.integers(30, size=60_000), "y": rng.poisson(2, 60_000)})
    table.loc[[7, 40_001], ["g", "y"]] = [[30, 9], [31, 1]]
    fit = derive.fit("poisson", table, "y ~ 0 + C(g)")
    groups = table.groupby("g").y
    np.testing.assert_allclose(np.exp(fit.coef), groups.mean())
    np.testing.assert_allclose(fit.coef_se, groups.sum() ** -0.5)


@pytest.mark.parametrize("model", ["gaussian", "poisson"])
def test_a_covariance_made_in_strips_is_the_same(model, monkeypatch):
    formula = "count ~ x + g + region + h"
    with pytest.warns(UserWarning, match="collinear"):
        expected = derive.fit(model, shops(), formula).cov
    monkeypatch.setattr(linalg, "LARGE_SQUARE", 1)
    monkeypatch.setattr(linalg, "STRIP", 3)
    with pytest.warns(UserWarning, match="collinear"):
        np.testing.assert_allclose(derive.fit(model, shops(), formula).cov, expected, atol=1e-12)


def test_too_many_levels_are_refused():
    table = pd.DataFrame({"g": np.arange(20_000) // 2, "y": 1.0})
    with pytest.raises(ValueError, match="10,000 categories, past the limit of 8,000"):
        derive.fit("gaussian", table, "y ~ C(g)")
