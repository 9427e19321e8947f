"""Fits of classes, against R, scikit-learn, logistic regression and plain formulas."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression

from derive.generated import logistic, softmax
from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning
from tests.models.classes.examples import compiled, mean_loss, sample

X, y = sample()


def test_agrees_with_r(reference):
    case = json.loads((reference / "more/cases/multinomial_womenlf.json").read_text())
    table = pd.read_csv(reference / "more/data" / case["data"])
    fit = softmax.fit(table[case["features"]], table[case["target"]])
    assert fit.loglik == pytest.approx(case["loglik"], rel=1e-12)
    for label, errors in case["se"].items():
        for name, value in {"intercept": case["intercept"][label], **case["coef"][label]}.items():
            assert fit.estimates[f"{label}.{name}"] == pytest.approx(value, rel=1e-9)
            assert fit.standard_errors[f"{label}.{name}"] == pytest.approx(errors[name], rel=1e-9)
    new = pd.DataFrame([point["at"] for point in case["predictions"]])
    assert_allclose(fit.predict(new), [point["probabilities"] for point in case["predictions"]], rtol=1e-9)
    assert not fit.coef[:, 0].any() and fit.coef_se.shape == (2, 3) and fit.intercept_se.shape == (3,)


def test_ridge_agrees_with_scikit_learn_in_a_tables_own_units():
    X, y = load_wine(return_X_y=True)
    fit = softmax.fit(X, y, l2=0.01)
    other = LogisticRegression(C=100 / len(y), solver="newton-cholesky", tol=1e-13).fit(X, y)
    assert_allclose(fit.coef, other.coef_.T, atol=1e-9)
    assert_allclose(fit.intercept, other.intercept_, atol=1e-8)


@pytest.mark.parametrize("count, l2", [(2, 0), (3, 0), (4, 0), (4, 0.01)])
def test_l1_meets_its_optimality_conditions(count, l2):
    X, y = sample(width=12, count=count)
    fit = softmax.fit(X + 3, y, l1=0.03, l2=l2)
    dW, db = softmax.gradient(X + 3, y, fit.coef, fit.intercept)
    is_zero = fit.coef == 0
    assert is_zero.any() and (np.abs(dW[is_zero]) <= 0.03 + 1e-9).all()
    assert_allclose((dW + l2 * fit.coef)[~is_zero], -0.03 * np.sign(fit.coef[~is_zero]), atol=1e-9)
    assert_allclose([*db, fit.intercept.sum()], 0, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{}, {"cov": "robust"}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": np.arange(300) // 5}]
    + [{"sample_weight": 1 + X[:, 0] ** 2, "weight_type": "sampling"}],
)
def test_two_classes_have_the_errors_of_logistic_regression(options):
    fit, other = softmax.fit(X, y > 1, **options), logistic.fit(X, y > 1, **options)
    assert_allclose(fit.coef[:, 1], other.coef, rtol=1e-9)
    assert_allclose(fit.cov, other.cov, rtol=1e-7, atol=1e-13)
    assert fit.aic == pytest.approx(other.aic)


@pytest.mark.parametrize("l2", [0, 0.05])
def test_sandwiches_by_hand(l2):
    P, A = softmax.fit(X, y, l2=l2).predict(X), np.c_[np.ones(len(X)), X]
    free = slice(None) if l2 else slice(4, None)
    scores = np.array([np.kron(g, a) for g, a in zip(P - np.eye(4)[y], A, strict=True)])[:, free]
    parts = np.array(
        [np.kron(np.diag(p) - np.outer(p, p), np.outer(a, a)) for p, a in zip(P, A, strict=True)]
    )
    parts = parts[:, free, free]
    whole = parts.sum(axis=0) + len(y) * l2 * np.diag(np.tile([0, 1, 1, 1], 4)[free])
    moves = scores @ np.linalg.pinv(whole, 1e-10)
    assert_allclose(softmax.fit(X, y, l2=l2, cov="robust").cov, moves.T @ moves, atol=1e-10)
    moves = np.einsum("ijk,ik->ij", np.linalg.pinv(whole - parts, 1e-10), scores)  # each row left out
    assert_allclose(softmax.fit(X, y, l2=l2, cov="HC3").cov, moves.T @ moves, atol=1e-10)


@pytest.mark.parametrize("name", ["focal", "smoothed", "brier"])
def test_typed_losses_reach_the_minimum(name):
    def objective(theta):
        lines = np.c_[np.zeros(4), theta.reshape(4, 3)]
        return mean_loss(name, X, y, lines[1:], lines[0])

    best = optimize.minimize(objective, np.zeros(12), options={"gtol": 1e-8})
    fit = compiled(name).module.fit(X, y)
    assert_allclose(np.vstack([fit.intercept, fit.coef])[:, 1:].ravel(), best.x, atol=1e-5)
    assert fit.cov_type == "robust" and fit.objective == pytest.approx(best.fun, rel=1e-10)


def test_bounds_hold_against_the_baseline():
    fit = softmax.fit(X, y, bounds=(0, None))
    dW, is_held = softmax.gradient(X, y, fit.coef, fit.intercept)[0][:, 1:], fit.coef[:, 1:] == 0
    assert not fit.coef[:, 0].any() and is_held.any() and (fit.coef >= 0).all()
    assert (dW[is_held] > 0).all() and np.abs(dW[~is_held]).max() < 1e-9


def test_weights_repeat_rows_and_labels_are_free():
    weight, words = np.arange(len(y)) % 3, np.array(["d", "c", "b", "a"], object)[y]
    words[0] = "only in a row of no weight"
    fit = softmax.fit(sparse.csr_array(X), pd.Series(words), sample_weight=weight)
    other = softmax.fit(np.repeat(X, weight, axis=0), np.repeat(3 - y, weight))
    assert fit.classes.tolist() == ["a", "b", "c", "d"] and fit.names[:2] == ["b.intercept", "b.x0"]
    assert_allclose(fit.coef, other.coef, atol=1e-9)
    assert_allclose(fit.conf_int(), other.conf_int(), atol=1e-9)


def test_units_and_a_far_row_change_nothing():
    expected, scaled = softmax.fit(X, y).predict(X), X * [1e7, 1e-6, 1] + [0, 0, 1e6]
    assert_allclose(softmax.fit(scaled, y).predict(scaled), expected, atol=1e-8)
    far = np.array([[1e9, 0, 0]])
    fit = softmax.fit(np.r_[X, far], np.r_[y, softmax.fit(X, y).predict(far).argmax()])
    assert_allclose(fit.predict(X), expected, atol=1e-8)


def test_a_hundred_classes():
    (X, y), l2 = sample(1500, 10, 100), 1e-3
    fit = softmax.fit(X, y, l2=l2, cov=None)
    dW, db = softmax.gradient(X, y, fit.coef, fit.intercept)
    assert fit.converged and np.abs(np.vstack([dW + l2 * fit.coef, db])).max() < 1e-10


@pytest.mark.parametrize("name", ["softmax", "brier"])
def test_separation_is_named(name):
    with pytest.warns(ConvergenceWarning, match="separation.* class"):
        fit = compiled(name).module.fit(*load_iris(return_X_y=True))
    assert not fit.converged and fit.coef_se is None


def test_a_dummy_that_one_class_never_sets_is_named():
    dummy = (y != 2) & (np.arange(len(y)) < 40)
    with pytest.warns(ConvergenceWarning, match="coefficients of x3 in the predictor of class 2, so"):
        softmax.fit(np.c_[X, dummy], y)


def test_collinear_columns_are_named_once():
    with pytest.warns(CollinearityWarning, match="x3"):
        fit = softmax.fit(np.c_[X, X[:, 0]], y)
    assert len(fit.warnings) == 1 and not fit.coef[3].any()


@pytest.mark.parametrize("features, options", [(X, {}), (None, {}), (X, {"l2": 1, "fit_intercept": False})])
def test_saving(features, options):
    fit = softmax.fit(features, y * 10, **options)
    again = softmax.from_json(fit.to_json())
    assert again.summary() == fit.summary() and (again.predict(features) == fit.predict(features)).all()
    with pytest.raises(ValueError, match="damaged"):
        softmax.from_json(json.dumps({**json.loads(fit.to_json()), "classes": [0, 10]}))


@pytest.mark.parametrize(
    "target, options, message",
    [
        (np.zeros(300), {}, "only one class"),
        (X[:, 0], {}, "measurement"),
        (["a", "b", None] * 100, {}, "row 2"),
        (y, {"offset": X[:, 0]}, "offset must have a column for each output"),
        (y, {"bounds": (1, 0)}, "bounds leave no value"),
        (y, {"cov": "classical"}, "least squares"),
    ],
)
def test_refusals(target, options, message):
    with pytest.raises(ValueError, match=message):
        softmax.fit(X, target, **options)
