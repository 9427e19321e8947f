"""`bounds` and `penalty_factor`, against SciPy's solvers and the conditions of optimality."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special

from derive.generated import gaussian, huber, logistic, quantile, student_t
from derive.runtime.solvers.newton.active_factor import ActiveFactor

UNITS = np.array([1.0, 300.0, 0.02, 1.0, 7.0])
LOW, HIGH = np.array([0, -np.inf, -10, 0.25, -np.inf]), np.array([np.inf, 0.001, np.inf, 0.25, np.inf])


def table(rows=120):
    rng = np.random.default_rng(3)
    Z = rng.normal(size=(rows, 5)) + 0.5 * rng.normal(size=(rows, 1))
    return Z * UNITS + [0, 5000, 0, 0, 3], Z @ [-1, 1, -1, 1, 0.5] + 2 * rng.standard_t(2, rows)


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_array])
def test_bounded_least_squares_agrees_with_scipy(matrix):
    X, y = table()
    fit = gaussian.fit(matrix(X), y, bounds=(LOW, HIGH))
    free = [0, 1, 2, 4]
    A, limits = np.c_[X[:, free], np.ones(len(y))], (np.r_[LOW[free], -np.inf], np.r_[HIGH[free], np.inf])
    expected = optimize.lsq_linear(A, y - 0.25 * X[:, 3], limits, method="bvls", tol=1e-14).x
    np.testing.assert_allclose(np.r_[fit.coef[free], fit.intercept], expected, rtol=1e-8, atol=1e-12)
    assert fit.coef[:4].tolist() == [0, 0.001, -10, 0.25] and fit.converged
    assert fit.cov is None and "bounds" in fit.cov_note
    assert fit.aic == pytest.approx(2 * 3 - 2 * fit.loglik)
    again = gaussian.from_json(fit.to_json())
    np.testing.assert_array_equal(again.bounds, [LOW, HIGH])
    assert "reached by 4 of 5" in again.summary()


@pytest.mark.parametrize("l1", [0.0, 0.02])
@pytest.mark.parametrize("model", [logistic, huber, student_t])
def test_no_coefficient_can_move_downhill_within_its_bounds(model, l1):
    X, y = table()
    y, factor = y > 0 if model is logistic else y, np.array([1, 2, 0.5, 1, 0])
    fit = model.fit(X, y, bounds=(LOW, HIGH), l1=l1, l2=0.001, penalty_factor=factor)
    slopes = model.loss_gradient(y, X @ fit.coef + fit.intercept, **fit.params)
    gradient = (X - X.mean(axis=0)).T @ slopes / len(y) + 0.001 * factor * fit.coef
    up = gradient + l1 * factor * np.where(fit.coef < 0, -1, 1)
    down = gradient + l1 * factor * np.where(fit.coef > 0, 1, -1)
    assert fit.converged and (fit.coef >= LOW).all() and (fit.coef <= HIGH).all()
    assert (up / UNITS)[fit.coef < HIGH].min() > -1e-8 and (down / UNITS)[fit.coef > LOW].max() < 1e-8


@pytest.mark.parametrize(("rows", "l1"), [(120, 0.0), (120, 0.05), (4000, 0.0)])
def test_a_kinked_loss_within_bounds_is_the_linear_program(rows, l1):
    X, y = table(rows)
    fit = quantile.fit(X, y, bounds=(LOW, HIGH), l1=l1, cov=None)
    one = sparse.eye(rows)
    parts = zip(np.r_[LOW.clip(0), (-HIGH).clip(0)], np.r_[HIGH.clip(0), (-LOW).clip(0)], strict=True)
    program = optimize.linprog(
        np.r_[0, np.full(10, l1), np.full(2 * rows, 0.5 / rows)],
        A_eq=sparse.hstack([np.c_[np.ones(rows), X, -X], one, -one]),
        b_eq=y,
        bounds=[(None, None), *parts, *[(0, None)] * (2 * rows)],
        method="highs-ipm",
    )
    assert fit.converged and fit.objective == pytest.approx(program.fun, rel=1e-9)
    assert (fit.coef >= LOW).all() and (fit.coef <= HIGH).all() and fit.coef[0] == 0


def test_bounds_that_are_not_reached_change_nothing():
    X, y = table()
    for model, target in ((gaussian, y), (logistic, y > 0)):
        plain, bounded = model.fit(X, target), model.fit(X, target, bounds=(-1e3, 1e3))
        np.testing.assert_allclose(bounded.coef, plain.coef, rtol=1e-9)
        np.testing.assert_allclose(bounded.coef_se, plain.coef_se, rtol=1e-7)


def test_a_bound_ends_separation():
    x = np.array([-2.0, -1, 1, 2])
    fit = logistic.fit(x, x > 0, bounds=(None, 25))
    assert fit.converged and fit.coef[0] == 25


@pytest.mark.parametrize("closeness", [1.0, 1e-5])
def test_factors_weight_a_ridge_even_where_columns_are_whitened(closeness):
    X, y = table()
    X[:, 3], factor = X[:, 0] + closeness * X[:, 3], np.array([0, 2, 0.5, 0, 1])
    fit = gaussian.fit(X, y, l2=0.1, penalty_factor=factor)
    stacked = np.r_[X - X.mean(axis=0), np.diag(np.sqrt(len(y) * 0.1 * factor))]
    expected = np.linalg.lstsq(stacked / UNITS, np.r_[y - y.mean(), np.zeros(5)])[0] / UNITS
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-7)


def test_many_columns_stay_nonnegative():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 260))
    y = rng.random(150) < special.expit(X[:, :6] @ [2, 2, 2, -2, -2, -2])
    fit = logistic.fit(X, y, l1=0.02, bounds=(0, None))
    gradient = X.T @ (fit.predict(X) - y) / 150 + 0.02
    assert fit.coef.min() == 0 and gradient.min() > -1e-9 and np.abs(gradient[fit.coef > 0]).max() < 1e-9


def test_columns_go_by_name():
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcde"))
    named = gaussian.fit(
        frame, y, l1=0.3, penalty_factor=pd.Series({"e": 0.0, "c": 0}), bounds=({"a": 0}, None)
    )
    listed = gaussian.fit(X, y, l1=0.3, penalty_factor=[1, 1, 0, 1, 0], bounds=([0, *[None] * 4], None))
    np.testing.assert_allclose(named.coef, listed.coef, rtol=1e-10)
    assert named.coef[0] == 0 != named.coef[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": 0}, r"must be \(low, high\)"),
        ({"bounds": ([0, 0, 2, 0, 0], 1)}, "no value for the coefficient of x2"),
        ({"bounds": (np.nan, 1)}, "NaN"),
        ({"penalty_factor": [1, 2]}, "X has 5 columns"),
        ({"penalty_factor": -1}, "not negative"),
        ({"penalty_factor": {"age": 0}}, "names 'age'"),
    ],
)
def test_faulty_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gaussian.fit(*table(), **options)


def test_an_updated_factor_solves_as_a_fresh_one():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(60, 40))
    factor = ActiveFactor(A.T @ A, np.zeros(40), 0.5)
    for size in (5, 30, 28, 40, 1, 12, 12):
        free, rhs = rng.permutation(40)[:size], rng.normal(size=size)
        expected = np.linalg.solve(A[:, free].T @ A[:, free] + 0.5 * np.eye(size), rhs)
        np.testing.assert_allclose(factor.solve(rhs, free), expected, atol=1e-13)
