"""The contract of `fit`: its arguments, what it accepts, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats
from sklearn import linear_model

from derive.generated import gaussian, huber, linex, logistic, poisson, quantile, student_t, weibull
from tests.runtime.fits import estimates, model, simulated

x = np.arange(1.0, 9.0)
y = np.array([2.9, 5.2, 6.8, 9.1, 11.3, 12.7, 15.1, 30])
ONE_OF_EACH_SOLVER = ["gaussian", "poisson", "student_t", "huber", "quantile", "laplace", "power"]


def test_a_feature_in_large_units():
    fit = poisson.fit([0, 1000, 2000, 3000, 4000], [3, 6, 12, 24, 48])
    assert estimates(fit) == pytest.approx([np.log(3), np.log(2) / 1000], rel=1e-12)


def test_a_target_in_small_units():
    assert estimates(quantile.fit(x, 1e-6 * y)) == pytest.approx([5e-6 / 6, 31e-6 / 15], rel=1e-13, abs=0)


def test_an_exponential_loss_far_from_zero():
    fit = linex.fit(x > 4, [100, 101, 102, 103, 110, 111, 112, 113])
    assert fit.predict([0, 1]) == pytest.approx([102.0538953, 112.0538953], abs=1e-7)


def test_left_censored_rows():
    fit = gaussian.fit(x, [0, 0, 0, 1.2, 0.7, 2.9, 3.1, 4.8], censored=["left"] * 3 + ["exact"] * 5)
    found = [*estimates(fit), fit.intercept_se, fit.coef_se[0], np.log(fit.params["sigma"])]
    assert found == pytest.approx([-3.552863, 1.009968, 0.897250, 0.149360, -0.616827], abs=1e-6)
    assert fit.loglik == pytest.approx(-4.3496746, abs=1e-7)


def test_all_arguments_at_once_against_a_hand_written_likelihood():
    X, time = simulated("weibull", 150, 2)
    rng = np.random.default_rng(1)
    weight, offset, side = (
        rng.random(150),
        rng.normal(0, 0.2, 150),
        rng.choice(["left", "exact", "right"], 150),
    )

    def objective(p):
        law = stats.weibull_min(np.exp(p[3] + p[4] * X[:, 0]), scale=np.exp(p[0] + X @ p[1:3] + offset))
        rows = np.select(
            [side == "left", side == "right"], [law.logcdf(time), law.logsf(time)], law.logpdf(time)
        )
        return -np.average(rows, weights=weight) + 0.05 * p[1:3] @ p[1:3]

    weights = {"sample_weight": weight, "weight_type": "frequency"}
    fit = weibull.fit(X, time, offset=offset, censored=side, regress={"shape": X[:, 0]}, l2=0.1, **weights)
    found = np.r_[estimates(fit), estimates(fit.predictors["shape"])]
    assert fit.objective == pytest.approx(objective(found), rel=1e-12)
    assert found == pytest.approx(
        optimize.minimize(objective, np.zeros(5), jac="3-point", tol=1e-9).x, abs=1e-6
    )
    assert fit.names == ["intercept", "x0", "x1", "shape.intercept", "shape.x0"]


@pytest.mark.parametrize("name", ONE_OF_EACH_SOLVER)
def test_whole_weights_equal_repeated_rows(name):
    X, y = simulated(name, 120)
    weight = np.random.default_rng(1).integers(0, 4, len(y))
    X[weight == 0] = 1e300  # rows of weight zero would overflow any sum that saw them
    weighted = model(name).fit(X, y, sample_weight=weight)
    repeated = model(name).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert estimates(weighted) == pytest.approx(estimates(repeated), abs=1e-9)
    assert weighted.cov == pytest.approx(repeated.cov, rel=1e-6, abs=1e-10)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-11)
    assert weighted.bic is None or weighted.bic == pytest.approx(repeated.bic, rel=1e-11)


@pytest.mark.parametrize("name", ONE_OF_EACH_SOLVER)
def test_an_offset_or_a_column_of_ones_only_moves_the_coefficients(name):
    X, y = simulated(name, 121)
    fit, plain = model(name).fit, estimates(model(name).fit(X, y))
    assert estimates(fit(X, y, offset=2 * X[:, 0] - 5)) == pytest.approx(plain - [-5, 2, 0, 0], abs=1e-8)
    own = fit(np.c_[np.ones(len(y)), X], y, fit_intercept=False)
    assert own.coef == pytest.approx(plain, abs=1e-8)
    assert own.intercept == 0 and own.intercept_se is None and own.names[0] == "x0"


@pytest.mark.parametrize("name", ONE_OF_EACH_SOLVER)
def test_every_kind_of_array_gives_the_same_fit_and_none_is_changed(name):
    X, y = simulated(name, 121)
    X = np.round(3 * X) * (X > 0)
    expected = model(name).fit(X, y)
    X.flags.writeable = y.flags.writeable = False
    frame = pd.DataFrame(X).astype({0: "Int64", 1: "uint8"})
    unsorted = sparse.csr_array(X[:, ::-1])[:, ::-1]
    before = unsorted.indices.copy()
    for design in (
        X,
        X.tolist(),
        X.astype("f4"),
        X.astype("i1"),
        np.asfortranarray(X),
        frame,
        unsorted,
        sparse.coo_matrix(X),
    ):
        found = model(name).fit(design, y[:, None])
        assert estimates(found) == pytest.approx(estimates(expected), abs=1e-9)
        assert found.coef_se == pytest.approx(expected.coef_se, rel=1e-6)
        assert found.predict(design) == pytest.approx(expected.predict(X), abs=1e-8)
    assert (unsorted.indices == before).all()


def test_fixed_holds_a_parameter_and_changes_a_setting():
    X, y = simulated("student_t")
    free = student_t.fit(X, y)
    held = student_t.fit(X, y, fixed={"nu": free.params["nu"]})
    assert held.params == pytest.approx(free.params) and held.names == free.names[:-1]
    assert held.aic == pytest.approx(free.aic - 2)
    assert estimates(huber.fit(X, y, fixed={"delta": 1e3})) == pytest.approx(estimates(gaussian.fit(X, y)))
    known = gaussian.fit(X, y, fixed={"sigma": 2})
    assert known.loglik == pytest.approx(stats.norm.logpdf(y, known.predict(X), 2).sum())


def test_a_quadratic_loss_may_weigh_its_rows():
    X, y = simulated("relative_squares")
    fit = model("relative_squares").fit(X, y)
    expected = np.linalg.lstsq(np.c_[np.ones(len(y)), X] / y[:, None], np.ones(len(y)))[0]
    assert estimates(fit) == pytest.approx(expected, rel=1e-11) and fit.solver == "least squares"
    assert fit.objective == pytest.approx(np.mean((1 - fit.predict(X) / y) ** 2))


@pytest.mark.parametrize(("rows", "columns"), [(200, 20), (40, 120), (60, 400)])
@pytest.mark.parametrize(("l1", "l2"), [(0.1, 0.0), (0.05, 0.05)])
def test_penalties_match_elastic_net(rows, columns, l1, l2):
    X, y = simulated("gaussian", rows, columns)
    X *= np.geomspace(0.3, 3, columns)
    peer = linear_model.ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-13, max_iter=10**5).fit(
        X, y
    )
    fit = gaussian.fit(X, y, l1=l1, l2=l2)
    assert estimates(fit) == pytest.approx(np.r_[peer.intercept_, peer.coef_], abs=1e-8)
    assert ((fit.coef == 0) == (peer.coef_ == 0)).all()
    penalty = l1 * np.abs(fit.coef).sum() + l2 / 2 * fit.coef @ fit.coef
    assert fit.objective == pytest.approx(np.mean((y - fit.predict(X)) ** 2) / 2 + penalty, rel=1e-11)


def test_a_ridge_settles_collinear_columns_and_separation():
    X, y = simulated("logistic")
    X = np.c_[X, X[:, 0], y]
    peer = linear_model.LogisticRegression(C=1 / (1e-3 * len(y)), solver="newton-cholesky", tol=1e-12).fit(
        X, y
    )
    assert logistic.fit(X, y, l2=1e-3).coef == pytest.approx(peer.coef_[0], abs=1e-8)
    ridge = linear_model.Ridge(alpha=1e-9 * len(y), solver="svd").fit(X, y + X[:, 0])
    assert gaussian.fit(X, y + X[:, 0], l2=1e-9).coef == pytest.approx(ridge.coef_, abs=1e-7)


@pytest.mark.parametrize("name", ONE_OF_EACH_SOLVER)
def test_the_callback_sees_each_iteration(name):
    seen = []
    fit = model(name).fit(*simulated(name), callback=lambda *step: seen.append(step))
    assert seen == list(enumerate(fit.history, 1)) and len(seen) == fit.n_iter
    assert fit.history[-1] == pytest.approx(fit.objective, rel=1e-9)
    assert (np.diff(fit.history) < 1e-9).all()


def with_value(values, row, value):
    values = np.array(values, dtype=object if isinstance(value, str) else float)
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        *(
            (name, {"X": with_value(x, 5, np.nan)}, "X must be finite, but has NaN in row 5")
            for name in ONE_OF_EACH_SOLVER
        ),
        ("huber", {"X": with_value(x, 2, np.inf), "sample_weight": x != 3}, "X .* inf in row 2"),
        ("huber", {"X": sparse.csr_array(with_value(x, 2, np.inf)[:, None])}, "X .* inf in row 2, column 0"),
        (
            "huber",
            {"X": pd.DataFrame({"a": with_value(x, 1, "n/a")})},
            "column 'a' of X .* row 1 holds 'n/a'",
        ),
        ("huber", {"X": x * 1j}, "X must hold real numbers"),
        ("huber", {"X": np.ones((8, 2, 2))}, r"its shape is \(8, 2, 2\)"),
        ("huber", {"X": 1e200 * x}, "too large"),
        ("huber", {"y": np.ma.masked_greater(y, 20)}, "y .* NaN in row 7"),
        ("huber", {"y": y[:7]}, "y has 7 rows, but X has 8"),
        ("huber", {"y": np.c_[y, y]}, "y must be flat or one column"),
        ("huber", {"X": x[:0], "y": y[:0]}, "no rows"),
        ("poisson", {"y": y}, "whole numbers.* row 0 holds 2.9"),
        ("gamma", {"y": with_value(y, 3, 0)}, r"support, \(0, inf\), but row 3"),
        ("logistic", {"y": x}, "support.* row 1"),
        ("huber", {"sample_weight": with_value(x, 4, -1)}, "sample_weight must not be negative, but row 4"),
        ("huber", {"sample_weight": 0 * x}, "every sample_weight is zero"),
        ("huber", {"offset": with_value(x, 6, np.inf)}, "offset .* row 6"),
        ("gaussian", {"censored": x > 4}, "numbers and booleans are refused"),
        ("gaussian", {"censored": ["exact"] * 7 + ["upper"]}, "row 7 holds 'upper'"),
        ("huber", {"censored": ["left"] * 8}, "censored rows are not supported .* plain loss"),
        ("gaussian", {"regress": {"sigma": with_value(x, 1, np.nan)}}, r"regress\['sigma'\] .* row 1"),
        ("gaussian", {"regress": {"sigma": x[:3]}}, r"regress\['sigma'\] has 3 rows"),
        (
            "gaussian",
            {"regress": {"sigma": x}, "fixed": {"sigma": 1}},
            "regress is not supported for 'sigma'",
        ),
        ("gaussian", {"regress": {"sigma": x}, "cov": "classical"}, "only for least squares"),
        ("huber", {"regress": {"delta": x}}, "fixed or a setting"),
        ("gaussian", {"fixed": {"sd": 1}}, "'sd', which is not a parameter .* sigma"),
        ("gaussian", {"fixed": {"mu": 1}}, "regressed on X"),
        ("quantile", {"fixed": {"tau": 1}}, "tau must be strictly between 0 and 1"),
        ("huber", {"cov": "observed"}, "no likelihood"),
        ("huber", {"cov": "HC9"}, "cov must be"),
        ("huber", {"l1": -1}, "l1 must be"),
        ("huber", {"max_iter": 0}, "max_iter must be"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, change, message):
    with pytest.raises(ValueError, match=message):
        model(name).fit(**{"X": x, "y": np.round(y), **change})
