"""A default path is the same in any units, and a penalty that is given keeps those of X."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso

import derive
from derive.generated import gaussian, huber, logistic

RANDOM = np.random.default_rng(0)
x, e = RANDOM.normal(size=200), RANDOM.normal(size=200)
X, Y = np.c_[x, e], 1 + 2 * x + e + np.random.default_rng(1).normal(size=200)
UNITS = np.array([1, 1e6])


def test_a_column_in_large_units_does_not_crowd_out_the_others():
    best = derive.fit_path(gaussian, X * UNITS, Y).best
    expected = Lasso(best.l1, tol=1e-14).fit(X / X.std(axis=0), Y).coef_ / X.std(axis=0) / UNITS
    assert best.coef == pytest.approx(expected, rel=1e-7) and best.coef[0] == pytest.approx(2, abs=0.15)
    again = gaussian.fit(X * UNITS, Y, l1=best.l1, penalty_factor=best.penalty_factor)
    assert again.coef == pytest.approx(best.coef, rel=1e-7)


def test_the_default_path_of_a_sparse_classifier_in_any_units():
    options = {"folds": None, "sample_weight": np.arange(200) % 3}
    plain = derive.fit_path(logistic, X, Y > 1, **options)
    other = derive.fit_path(logistic, sparse.csr_array(X * UNITS), Y > 1, **options)
    np.testing.assert_allclose(other.coef * UNITS, plain.coef, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_l2_that_is_given_stays_in_the_units_of_x(form):
    wide = X * [0.1, 30]
    path = derive.fit_path(gaussian, form(wide), Y, l2=0.02, folds=None)
    coef, residuals = path.coef[25], Y - path.intercept[25] - wide @ path.coef[25]
    balance = 0.02 * coef + path.l1[25] * wide.std(axis=0) * np.sign(coef)
    np.testing.assert_allclose(wide.T @ residuals / 200, balance, rtol=1e-6)


def test_a_robust_path_holds_one_threshold_in_any_unit_of_y():
    y, l1 = Y + 30 * (np.arange(200) % 10 == 0), np.array([0.5, 0.05, 0.0])
    plain, small = (derive.fit_path(huber, X, y * unit, l1=l1 * unit, folds=3) for unit in (1, 1e-3))
    np.testing.assert_allclose(small.coef, plain.coef * 1e-3, rtol=1e-6)
    held = derive.fit_path(huber, X, y, l1=l1, folds=3, fixed=huber.fit(X, y).params)
    np.testing.assert_allclose(plain.cv_loss, held.cv_loss, rtol=1e-7)
    assert plain.best.params == pytest.approx(held.best.params)


def test_folds_in_another_order_are_refused():
    table = pd.DataFrame({"x": x, "y": Y, "fold": np.arange(200) % 3})
    with pytest.raises(ValueError, match="X and folds have the same index in different orders"):
        derive.fit_path(gaussian, table[["x"]], table.y, folds=table.fold.sort_values())
