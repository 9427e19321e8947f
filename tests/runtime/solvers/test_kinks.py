"""Losses with kinks and cusps, against linear programs and their optimality conditions."""

import numpy as np
import pytest
from scipy import optimize, sparse, stats

from derive.generated import laplace, quantile
from tests.runtime.fits import estimates, model, simulated

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.ConvergenceWarning")


def linear_program(X, pieces, weight, l1=0.0):
    """Return the least weighted mean of max(slope * eta + level) over the pieces, plus the penalty."""
    design = np.c_[np.ones(len(X)), X]
    design, cost = np.c_[design, -design], np.tile(np.r_[0, np.full(X.shape[1], l1)], 2)
    rows = [sparse.hstack([(design.T * slope).T, -sparse.eye(len(X))]) for slope, _ in pieces]
    limits = np.concatenate([np.broadcast_to(-level, len(X)) for _, level in pieces])
    return optimize.linprog(np.r_[cost, weight / weight.sum()], sparse.vstack(rows), limits).fun


@pytest.mark.parametrize("l1", [0.0, 0.05])
@pytest.mark.parametrize(
    ("name", "pieces"),
    [
        ("lopsided", lambda y: [(-2, 2 * y), (1, -y)]),
        ("insensitive", lambda y: [(-1, y - 0.5), (1, -y - 0.5)]),
        ("relative_error", lambda y: [(-1 / abs(y), np.sign(y)), (1 / abs(y), -np.sign(y))]),
        ("hinge", lambda y: [(1 - 2 * y, 1)]),
    ],
)
def test_a_piecewise_linear_loss_is_solved_exactly(name, pieces, l1):
    X, y = simulated(name, 150, 5)
    fit = model(name).fit(X, y, l1=l1)
    assert fit.objective == pytest.approx(linear_program(X, pieces(y), np.ones(len(y)), l1), rel=1e-11)
    assert fit.n_iter == 1 and not (np.abs(fit.coef[fit.coef != 0]) < 1e-9 * l1).any()


@pytest.mark.filterwarnings("ignore::derive.runtime.alerts.CollinearityWarning")
@pytest.mark.filterwarnings("ignore:the standard errors.* may mislead")  # as they may, among ties
@pytest.mark.parametrize("seed", range(30))
def test_quantiles_of_tied_and_weighted_data_end_on_a_vertex(seed):
    rng = np.random.default_rng(seed)
    rows, columns, tau = rng.choice([6, 20, 120]), seed % 4, rng.choice([0.01, 0.25, 0.5, 0.999])
    X = rng.integers(0, 3, (rows, columns)) * 1.0
    y = np.round(X.sum(axis=1) + rng.standard_cauchy(rows))
    y = np.maximum(y - 4, 0) if seed % 3 == 0 else y  # mostly zeros
    weight = np.exp(3 * rng.normal(size=rows)) if seed % 2 else np.ones(rows)
    fit = quantile.fit(X, y, fixed={"tau": tau}, sample_weight=weight, weight_type="frequency")
    expected = linear_program(X, [(-tau, tau * y), (1 - tau, (tau - 1) * y)], weight)
    assert fit.objective == pytest.approx(expected, rel=1e-9, abs=1e-13)
    assert (
        (np.abs(y - fit.predict(X)) < 1e-12).sum() > np.linalg.matrix_rank(X - X[0])
        if columns
        else fit.intercept in y
    )


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("outlier", [1e15, 1e36])
def test_the_size_of_outliers_does_not_move_a_median(outlier, count):
    X, y = simulated("quantile", 101)
    near, y = (
        quantile.fit(X, np.r_[np.full(count, 1e3), y[count:]]),
        np.r_[np.full(count, outlier), y[count:]],
    )
    assert estimates(laplace.fit(X, y, cov=None)) == pytest.approx(estimates(near), abs=1e-12)
    assert estimates(quantile.fit(X, y, cov=None)) == pytest.approx(estimates(near), abs=1e-12)
    assert count > 1 or quantile.fit(X, y).cov == pytest.approx(near.cov)


def assert_optimal(X, residual, slope, jump, penalty=0.0):
    """Hold that the rows on a kink can cancel the pull of the others with slopes of at most `jump`."""
    design, on_kink = np.c_[np.ones(len(X)), X], np.abs(residual) < 1e-11
    pull = design[~on_kink].T @ slope[~on_kink] + penalty
    needed = np.linalg.lstsq(design[on_kink].T, -pull)[0]
    assert design[on_kink].T @ needed + pull == pytest.approx(0, abs=1e-7 * np.abs(slope).mean())
    assert (np.abs(needed) <= np.broadcast_to(jump, len(X))[on_kink] * (1 + 1e-9)).all()


@pytest.mark.parametrize("kind", "plain sorted rare heavy sparse".split())  # noqa: SIM905
def test_many_rows_are_merged_without_changing_the_answer(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_t(1.5 if kind == "heavy" else 30, (30_001, 5))
    if kind in ("rare", "sparse"):
        X[:, 3:] = rng.random((len(X), 2)) < 3e-4
    y = X.sum(axis=1) + rng.standard_t(2, len(X))
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    e = y - quantile.fit(sparse.csr_array(X) if kind == "sparse" else X, y, cov=None).predict(X)
    assert_optimal(X, e, -np.sign(e), 1)


def test_kinks_on_a_curve():
    X, y = simulated("curved_kink")
    e = y - model("curved_kink").fit(X, y).predict(X)
    assert_optimal(X, e, -np.sign(e) - 2 * e, 1)

    fit = quantile.fit(X, y, l2=0.3)
    e = y - fit.predict(X)
    assert_optimal(X, e, -np.sign(e) / 2, 1 / 2, 0.3 * len(y) * np.r_[0, fit.coef])

    e = y - model("truncated").fit(X, y).predict(X)
    assert_optimal(X, e, -np.sign(e) * (np.abs(e) < 2), 1)

    X, y = simulated("log_link_laplace")
    mean = model("log_link_laplace").fit(X, y).predict(X)
    assert_optimal(X, y - mean, -np.sign(y - mean) * mean, mean)


def test_censored_rows_beside_a_kink():
    X, y = simulated("laplace")
    is_cut, y = y > 1, np.minimum(y, 1)
    fit = laplace.fit(X, y, censored=np.where(is_cut, "right", "exact"))
    e, law = y - fit.predict(X), stats.laplace(0, fit.params["scale"])
    assert_optimal(X, e, np.where(is_cut, -law.pdf(e) / law.sf(e) * fit.params["scale"], -np.sign(e)), 1)
    assert fit.loglik == pytest.approx(np.where(is_cut, law.logsf(e), law.logpdf(e)).sum(), abs=1e-9)


def test_other_parameters_are_estimated_beside_a_kink():
    X, y = simulated("laplace", 301)
    fit = laplace.fit(X, y)
    assert fit.params["scale"] == pytest.approx(2 * quantile.fit(X, y).objective, rel=1e-10)

    fit = model("asymmetric_laplace").fit(X, y)
    e = y - fit.predict(X)
    above, below = np.sqrt(np.maximum(e, 0).mean()), np.sqrt(np.maximum(-e, 0).mean())
    assert fit.params == pytest.approx({"s": above * below, "t": below / (above + below)}, rel=1e-9)
    assert estimates(fit) == pytest.approx(estimates(quantile.fit(X, y, fixed={"tau": fit.params["t"]})))

    fit = laplace.fit(X, y, regress={"scale": X})
    e, scale = y - fit.predict(X), fit.predictors["scale"].predict(X)
    assert_optimal(X, e, -np.sign(e) / scale, 1 / scale)
    assert X.T @ (1 - np.abs(e) / scale) == pytest.approx(0, abs=1e-7)


@pytest.mark.filterwarnings("ignore:the standard errors of x2 may mislead")  # one row carries it
@pytest.mark.parametrize("power", [1, 1.05, 1.5, 2, 4])
def test_a_setting_decides_between_kink_cusp_and_curve(power):
    X, y = simulated("power", 101)
    X[:, 2] = np.arange(len(y)) == 0  # this row is fitted exactly, right on the cusp
    fit = model("power").fit(X, y, fixed={"p": power})
    assert (fit.solver == "interior point") == (power == 1)

    def objective(theta):
        return np.mean(np.abs(y - theta[0] - X @ theta[1:]) ** power)

    assert fit.objective == pytest.approx(objective(estimates(fit)), rel=1e-12)
    assert fit.objective <= optimize.minimize(objective, estimates(fit) + 1e-3, tol=1e-12).fun + 1e-11
