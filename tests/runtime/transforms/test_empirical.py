import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

from derive.generated import box_cox, empirical, gamma_to_normal
from derive.runtime.alerts import FitWarning
from derive.runtime.numerics.roots import EdgeIndex

RANDOM = np.random.default_rng(0)
N = 250_000


def rank_scores(x):
    return special.ndtri((stats.rankdata(x) - 0.5) / len(x))


def test_ties_stay_out_of_the_far_tail_and_unseen_values_keep_their_order():
    with pytest.warns(FitWarning, match="40% of the values equal 0, and a point mass cannot become normal"):
        fitted = empirical.fit([0, 0, 0, 0, 1, 2, 3, 5, 9, 20])
    np.testing.assert_allclose(fitted.transform([0, 20]), [-0.8416212, 1.6448536], atol=1e-7)
    x = [-1e9, -1, 20, 25, 2000]
    z = fitted.transform(x)
    assert np.isfinite(z).all() and (np.diff(z) > 0).all()
    np.testing.assert_allclose(fitted.inverse(z), [0, 0, 20, 25, 2000], rtol=1e-13)  # 0 is an atom


@pytest.mark.filterwarnings("ignore:.*point mass")
@pytest.mark.parametrize("side", [1, -1])
def test_the_inverse_stops_at_a_tied_end(side):
    fitted = empirical.fit(side * np.r_[np.zeros(80), np.arange(100, 2001, 100)])
    for transform in (fitted, empirical.from_json(fitted.to_json())):
        assert transform.inverse(side * np.array([-1, -9, -np.inf])).tolist() == [0, 0, 0]
        assert transform.inverse(transform.transform(side * 1e9)) == pytest.approx(side * 1e9)


def test_small_samples_are_exact():
    x = np.round(RANDOM.lognormal(size=5000), 3)
    np.testing.assert_allclose(empirical.fit(x).transform(x), rank_scores(x), atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*point mass")
@pytest.mark.parametrize(
    "x",
    [
        RANDOM.normal(size=6000),
        RANDOM.standard_cauchy(N),
        np.maximum(RANDOM.normal(size=N), 0),
        1e9 + 1e-3 * RANDOM.normal(size=N),
        np.exp(100 * RANDOM.normal(size=N)),
        RANDOM.poisson(3, N),
        np.arange(N),
    ],
)
def test_large_samples_are_within_the_stated_error(x):
    fitted = empirical.fit(x)
    assert np.abs(fitted.transform(x) - rank_scores(x)).max() < 0.005
    assert len(fitted.columns[0].knots) < 9000


def test_the_log_jacobian_is_the_slope():
    fitted = empirical.fit(np.arange(10.0) ** 2)
    x = np.array([-5, 0.5, 30, 500])
    slopes = (fitted.transform(x + 1e-3) - fitted.transform(x)) / 1e-3
    np.testing.assert_allclose(fitted.log_jacobian(x), np.log(slopes), atol=1e-8)


def test_a_constant_column_is_refused_by_name():
    with pytest.raises(ValueError, match="column 'flat' is constant"):
        empirical.fit(pd.DataFrame({"fine": [1, 2, 3], "flat": [7, np.nan, 7]}))


@pytest.mark.parametrize(
    "edges",
    [
        np.unique(RANDOM.standard_cauchy(700) ** 3),
        np.array([0.0]),
        np.arange(-3.0, 4.0),
        1 + np.arange(900) * 2.0**-52,
        np.r_[-np.logspace(300, -320, 400), np.logspace(-320, 300, 400)],
        np.array([-3e300, -2e300, -1e300, 1e300, 2e300, 1.7e308]),
    ],
)
def test_the_index_agrees_with_searchsorted(edges):
    x = np.r_[edges, np.nextafter(edges, -np.inf), RANDOM.normal(size=3000), -np.inf, np.inf, 0.0, -0.0]
    np.testing.assert_array_equal(EdgeIndex(edges).locate(x), np.searchsorted(edges, x, side="right"))


@pytest.mark.parametrize("module", [empirical, gamma_to_normal, box_cox])
def test_sparse_and_empty_input(module):
    table = np.random.default_rng(1).gamma(3, size=(30, 2))
    fitted = module.fit(table)
    for function in (module.fit, fitted.transform, fitted.inverse, fitted.log_jacobian):
        with pytest.raises(ValueError, match=r"is a sparse matrix.*toarray\(\)"):
            function(sparse.csr_array(table))
    for nothing in ([], np.empty((0, 2))):
        with pytest.raises(ValueError, match="x is empty"):
            module.fit(nothing)
        assert fitted.transform(nothing).shape == fitted.inverse(nothing).shape == np.shape(nothing)
