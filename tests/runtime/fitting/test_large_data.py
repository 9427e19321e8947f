"""The paths for many rows, many columns and sparse X, against exact optimality on all the data."""

import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse, special, stats

from derive.generated import gaussian, logistic, poisson
from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning
from tests.runtime.fits import draw_target, model, simulated

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")
ROWS = 40_000  # enough for the solver to work from a sample


def awkward(name, kind):
    rng = np.random.default_rng(0)
    X, coef, weight = rng.normal(size=(ROWS, 6)), rng.normal(0, 0.3, 6), np.ones(ROWS)
    if kind == "rare dummies":
        X[:, 3:] = rng.random((ROWS, 3)) < 6e-4
    elif kind == "heavy tails":
        X[:, :3] = rng.standard_t(1.2, (ROWS, 3))
        coef[:3] = 0.5 / np.abs(X[:, :3]).max(axis=0)
    elif kind == "unequal weights":
        weight = np.exp(4 * rng.normal(size=ROWS)) * (rng.random(ROWS) > 0.1)
    y = draw_target(name, X @ coef, rng)
    if kind == "outliers":
        X[:3, 0] = 30
        y[-20:] = {"logistic": 1, "linex": 800}.get(name, 1e6)
    order = np.argsort(y)  # rows sorted by label
    return X[order], y[order], weight[order]


@pytest.mark.parametrize("kind", ["plain", "rare dummies", "heavy tails", "unequal weights", "outliers"])
@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma", "student_t", "huber", "linex"])
def test_an_exact_newton_step_on_all_rows_finds_nothing_left(name, kind):
    X, y, weight = awkward(name, kind)
    module = model(name)
    if (name, kind) == ("linex", "outliers"):  # which carry all of its curvature
        warnings.filterwarnings("ignore", ".*out of scale")
    # With nu free, a few rows of great weight make the likelihood unbounded.
    fit = module.fit(X, y, sample_weight=weight, cov=None, fixed={"nu": 4} if name == "student_t" else None)
    X, y, weight = X[weight > 0], y[weight > 0], weight[weight > 0]
    design, eta = np.c_[np.ones(len(y)), X / X.std(axis=0)], X @ fit.coef + fit.intercept
    gradient = design.T @ (weight * module.loss_gradient(y, eta, **fit.params))
    hessian = design.T * (weight * module.loss_hessian(y, eta, **fit.params)) @ design
    assert np.abs(np.linalg.solve(hessian, gradient)).max() < 1e-8
    assert fit.objective == pytest.approx(
        np.average(module.loss(y, eta, **fit.params), weights=weight), rel=1e-11
    )


def test_what_a_sample_would_miss_is_still_found():
    X, y, _ = awkward("logistic", "rare dummies")
    with pytest.warns(ConvergenceWarning, match="separation.* of x5,"):
        logistic.fit(X, y * (X[:, 5] == 0))
    with pytest.warns(CollinearityWarning, match="x6"):
        logistic.fit(np.c_[X, X[:, 0] + X[:, 4]], y)
    for value in (np.nan, np.inf):
        X[ROWS - 7, 1] = value
        with pytest.raises(ValueError, match=f"row {ROWS - 7}, column 1"):
            logistic.fit(X, y)


def test_the_same_input_gives_the_same_bits():
    X, y, weight = awkward("poisson", "unequal weights")
    fits = [poisson.fit(X, y, sample_weight=weight, weight_type="frequency") for _ in range(2)]
    assert len({fit.to_json() for fit in fits}) == 1


def optimality_gap(name, X, y, fit):
    eta = X @ fit.coef + fit.intercept
    slope = eta - y if name == "gaussian" else model(name).loss_gradient(y, eta, **fit.params)
    gradient = X.T @ slope / len(y) + fit.l2 * fit.coef
    gaps = np.where(fit.coef == 0, np.abs(gradient) - fit.l1, np.abs(gradient + fit.l1 * np.sign(fit.coef)))
    return max(gaps.max(), abs(slope.mean()))


@pytest.mark.parametrize("penalty", [{"l2": 0.05}, {"l1": 0.05}])
@pytest.mark.parametrize("name", ["gaussian", "logistic", "huber"])
def test_more_columns_than_rows(name, penalty):
    X, y = simulated(name, 80, 1200)
    assert optimality_gap(name, X, y, model(name).fit(X, y, cov=None, **penalty)) < 1e-9


@pytest.mark.slow
def test_many_columns_with_no_penalty():
    X, y = simulated("huber", 1800, 1010)
    X[:, -1] = X[:, 0] - X[:, 1]
    with pytest.warns(CollinearityWarning, match="columns: x1009 can"):
        fit = model("huber").fit(X, y, cov=None)
    assert optimality_gap("huber", X, y, fit) < 1e-9


@pytest.mark.parametrize(
    ("name", "penalty"),
    [("gaussian", {}), ("logistic", {"l2": 1e-4}), ("student_t", {}), ("poisson", {"l1": 1e-3})],
)
def test_wide_sparse_data_stays_sparse(name, penalty):
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 2500), density=0.003, format="csr", rng=rng)
    y = draw_target(name, X @ rng.normal(0, 0.3, X.shape[1]), rng)
    tracemalloc.start()
    fit = model(name).fit(X, y, **penalty)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000_000  # as an array, X would take 400,000,000 bytes
    assert optimality_gap(name, X, y, fit) < 1e-10
    assert fit.cov is None and fit.cov_note.startswith("none, since")


def test_sparse_timestamps_and_a_full_set_of_dummies():
    rng = np.random.default_rng(0)
    X = np.c_[1.7e9 + rng.integers(0, 1000, 300), np.eye(4)[rng.integers(0, 4, 300)]]
    y = X @ [1e-3, 1, 2, 3, 4] + rng.normal(size=300)
    with pytest.warns(CollinearityWarning, match="columns: x4 can"):
        fit = gaussian.fit(sparse.csr_array(X), y)
    centred = np.c_[X[:, 0] - 1.7e9, X[:, 1:]]
    assert fit.predict(X) == pytest.approx(centred @ np.linalg.lstsq(centred, y)[0], abs=1e-7)


@pytest.mark.parametrize("name", ["gaussian", "logistic", "poisson"])
def test_a_wide_ridge_fit_in_mixed_units_is_optimal_within_a_few_iterations(name):
    rng = np.random.default_rng(0)
    X, units = rng.normal(0.5, 1, size=(900, 1100)), np.geomspace(0.1, 10, 1100)
    y = draw_target(name, (X - 0.5) @ rng.normal(0, 0.02, 1100), rng)
    fit = model(name).fit(X * units, y, l2=0.5, cov=None)
    mean = {"gaussian": np.asarray, "logistic": special.expit, "poisson": np.exp}[name]
    errors = mean(X * units @ fit.coef + fit.intercept) - y
    gradient = np.r_[errors.mean(), X.T @ errors / len(y) + 0.5 * fit.coef / units]
    assert np.abs(gradient).max() < 1e-9 and fit.n_iter <= 4


def test_the_likelihood_of_weighted_counts_has_every_rows_constant():
    rng = np.random.default_rng(0)
    y, weight = rng.poisson(6, ROWS), rng.integers(0, 4, ROWS)
    y[-1], weight[-1] = 10**6, 1  # too large to tally
    fit = poisson.fit(None, y, sample_weight=weight)
    expected = weight @ stats.poisson.logpmf(y, np.average(y, weights=weight))
    assert fit.loglik == pytest.approx(expected, rel=1e-12)


def test_a_sample_that_misjudges_a_heavy_tailed_column_is_given_up():
    random = np.random.default_rng(0)
    X = random.standard_t(2, size=(60000, 8))
    X[:, 0] = random.random(len(X)) < 0.001
    fit = poisson.fit(X, random.poisson(np.exp(np.tanh(X[:, 1]) + X[:, 0])), cov=None)
    assert fit.converged and fit.n_iter <= 13  # with the sample's Hessians throughout, it takes 19
