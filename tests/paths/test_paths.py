"""`derive.fit_path` against glmnet, against separate fits, and on bad input."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import derive
from derive.generated import gaussian, laplace, logistic, ordered_logit, poisson, quantile, softmax
from derive.runtime.alerts import ConvergenceWarning

RNG = np.random.default_rng(2)
X = RNG.normal(size=(90, 4)) * [1, 20, 0.1, 1] + [0, 1e6, 0, 2]
ETA = (X - X.mean(axis=0)) @ [1, 0.03, 0, 0]
Y, FOLDS = ETA + RNG.normal(size=90), np.arange(90) % 3
GRADES = np.digitize(Y, [-0.7, 0.9])


def held_out_loss(model, y, row_losses, weight, **options):
    """Return the loss of each row under a separate fit of the other folds."""
    losses = np.empty(90)
    for fold in range(3):
        out = fold == FOLDS
        fit = model.fit(X[~out], y[~out], sample_weight=weight[~out], **options)
        losses[out] = row_losses(y[out], fit.predict(X[out]))
    return losses


@pytest.mark.parametrize(
    "name", ["binomial_pima", "gaussian_uscrime", "nonnegative_uscrime", "unpenalized_column_uscrime"]
)
def test_paths_agree_with_glmnet(reference, name):
    case = json.loads((reference / "more" / "cases" / f"lasso_{name}.json").read_text())
    table, steps = pd.read_csv(reference / "more" / "data" / case["data"]), case["path"]
    path = derive.fit_path(
        gaussian if case["family"] == "normal" else logistic,
        table[case["features"]],
        table[case["target"]],
        l1=[step["lambda"] for step in steps],
        folds=table[case["fold"]],
        penalty_factor=case["penalty_factor"],
        bounds=(0, None) if case["nonnegative"] else None,
    )
    np.testing.assert_allclose(path.coef, [list(step["coef"].values()) for step in steps], rtol=1e-8)
    for key in ("intercept", "cv_loss"):
        np.testing.assert_allclose(getattr(path, key), [step[key] for step in steps], rtol=1e-8)
    (best,) = (step for step in steps if step["lambda"] == case["best_lambda"])
    found = path.best.l1, path.best.objective, path.best.loglik
    assert found == pytest.approx((best["lambda"], best["objective"], best["loglik"]), rel=1e-8)


@pytest.mark.parametrize(
    ("model", "y", "row_losses"),
    [
        (gaussian, Y, lambda y, mu: (y - mu) ** 2 / 2),
        (poisson, GRADES, lambda y, mu: mu - y * np.log(mu) + special.gammaln(y + 1)),
        (quantile, Y, lambda y, mu: np.abs(y - mu) / 2),
        (softmax, GRADES, lambda y, p: -np.log(p[np.arange(len(y)), y])),
        (ordered_logit, GRADES, lambda y, p: -np.log(p[np.arange(len(y)), y])),
    ],
    ids=["gaussian", "poisson", "quantile", "softmax", "ordered"],
)
def test_a_path_is_its_separate_fits(model, y, row_losses):
    weight, l1 = 1 + np.arange(90) % 4, [0.01, 0.2]
    path = derive.fit_path(model, X, y, l1=l1, l2=0.01, folds=FOLDS, sample_weight=weight)
    for place, value in enumerate(l1):
        fit = model.fit(X, y, l1=value, l2=0.01, sample_weight=weight)
        np.testing.assert_allclose(path.coef[place], fit.coef, rtol=1e-7)
        losses = held_out_loss(model, y, row_losses, weight, l1=value, l2=0.01)
        assert path.cv_loss[place] == pytest.approx(np.average(losses, weights=weight), rel=1e-7)
        sizes = np.bincount(FOLDS, weight)
        spread = np.cov(np.bincount(FOLDS, weight * losses) / sizes, aweights=sizes, ddof=0)
        assert path.cv_se[place] == pytest.approx(np.sqrt(spread / 2), rel=1e-6)
    best = model.fit(X, y, l1=l1[np.argmin(path.cv_loss)], l2=0.01, sample_weight=weight)
    np.testing.assert_allclose(path.best.predict(X), best.predict(X), rtol=1e-6, atol=1e-8)
    assert (path.best.objective, path.best.aic) == pytest.approx((best.objective, best.aic))


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (gaussian, Y, {"penalty_factor": [2, 0, 1, 1]}),
        (logistic, Y < 0, {"bounds": ([-np.inf, 0, 0, 0], None)}),
        (softmax, GRADES, {}),
        (laplace, Y, {}),
    ],
    ids=["gaussian", "logistic", "softmax", "laplace"],
)
def test_the_default_list_starts_where_the_last_coefficient_vanishes(model, y, options):
    path = derive.fit_path(model, X, y, folds=None, **options)
    penalized = np.flatnonzero(options.get("penalty_factor", np.ones(4)))
    assert len(path.l1) == 50 and path.best is path.cv_loss is None
    assert not path.coef[0][penalized].any()
    factor = X.std(axis=0) * options.get("penalty_factor", 1)
    assert (
        model.fit(X, y, l1=0.999 * path.l1[0], **options | {"penalty_factor": factor}).coef[penalized].any()
    )


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"offset": ETA, "bounds": (-0.5, 0.01)}])
def test_gram_matrices_give_what_the_rows_do(options):
    noise = np.random.default_rng(3).normal(size=(90, 70))
    wide = np.c_[X - [0, 1e6, 0, 0], noise, FOLDS == 1, np.full(90, 3.0)]
    dense, by_rows = (
        derive.fit_path(gaussian, matrix, Y, l1=[0.3, 0.02], folds=FOLDS, **options)
        for matrix in (wide, sparse.csr_array(wide))
    )
    np.testing.assert_allclose(dense.coef, by_rows.coef, atol=1e-8)
    np.testing.assert_allclose(dense.cv_loss, by_rows.cv_loss, rtol=1e-8)
    assert dense.best.params["sigma"] == pytest.approx(by_rows.best.params["sigma"])


def test_nearly_collinear_columns_are_left_to_the_rows():
    close = np.c_[X[:, 0], X[:, 0] + 1e-6 * X[:, 3]]
    path = derive.fit_path(gaussian, close, Y, l2=[1.0, 0.0], folds=FOLDS)
    np.testing.assert_allclose(path.coef[1], np.linalg.lstsq(close - close.mean(axis=0), Y)[0], rtol=1e-7)
    assert not path.l1.any() and path.best.cov is not None


def test_folds_are_seeded_stratified_and_keep_clusters_whole():
    rare, calls = np.arange(90) < 5, []
    first, again, other = (derive.fit_path(logistic, X, rare, l1=0.1, seed=seed).folds for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()
    assert sorted(first[rare]) == sorted(other[rare]) == [0, 1, 2, 3, 4]
    groups = np.arange(90) // 6
    path = derive.fit_path(gaussian, X, Y, cluster=groups, progress=lambda *made: calls.append(made))
    assert not np.ptp(path.folds.reshape(15, 6), axis=1).any() and calls[-1] == (300, 300)


def test_a_fit_with_no_optimum_is_reported():
    with pytest.warns(ConvergenceWarning, match="some fits of the path"):
        path = derive.fit_path(logistic, X[:, 0], X[:, 0] > 0, l1=[0.1, 0], folds=None)
    assert path.converged.tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": [1, -1]}, "l1 must be"),
        ({"l1": [1, 2], "l2": [1, 2, 3]}, "in pairs"),
        ({"folds": 91}, "from 2 to that of the rows"),
        ({"folds": [0, 1]}, "each of the 90 rows"),
        ({"folds": np.zeros(90)}, "two different labels"),
        ({"penalty_factor": 0}, "no default list"),
        ({"X": np.where(np.arange(90)[:, None] == 70, np.nan, X)}, "row 70"),
        ({"module": softmax, "y": np.r_[7, GRADES[1:]]}, "class 7 has only one row"),
        ({"module": "michaelis_menten", "X": np.abs(X[:, 0])}, "say which are penalized"),
    ],
)
def test_faulty_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        derive.fit_path(**{"module": gaussian, "X": X, "y": Y, **options})


def test_the_plot_shows_each_coefficient_and_the_held_out_loss():
    path = derive.fit_path(gaussian, pd.DataFrame(X, columns=["a", "$b$", "_c", "d"]), Y)
    left, right = path.plot().axes
    assert {text.get_text() for text in left.get_legend().get_texts()} == {"a", "$b$", "_c", "d"}
    np.testing.assert_array_equal(right.lines[0].get_ydata(), path.cv_loss[::-1])
