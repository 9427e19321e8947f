"""Units change nothing but the units of the answer, and a fit with no optimum says why."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive
from derive.generated import (
    gamma,
    gaussian,
    huber,
    logistic,
    negative_binomial,
    poisson,
    student_t,
    tukey,
    weibull,
    zero_inflated_poisson,
)
from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning
from tests.formulas import CATALOG_MODELS
from tests.runtime.fits import estimates, model, simulated

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")
x = np.arange(1.0, 9.0)
WITHOUT_PRIOR = [name for name in CATALOG_MODELS if not model(name).MODEL.prior]  # a prior has units


@pytest.mark.parametrize("name", [*WITHOUT_PRIOR, "power", "curved_kink"])
def test_the_units_and_origin_of_a_feature_do_not_matter(name):
    X, y = simulated(name, rows=500)  # as many as a steep, moving support needs
    X[:, 2] = np.round(1000 * X[:, 2])
    data = {column.name: y.max() + np.arange(len(y)) % 5 for column in model(name).MODEL.data}  # trials
    units, plain = np.array([1e7, 1e-7, 1.0]), model(name).fit(X, y, data=data)
    moved = model(name).fit(X * units + [0, 0, 1.7e9], y, data=data)
    assert moved.coef * units == pytest.approx(plain.coef, rel=1e-7)
    assert moved.coef_se * units == pytest.approx(plain.coef_se, rel=1e-6)
    assert moved.objective == pytest.approx(plain.objective, rel=1e-11)


@pytest.mark.parametrize("factor", [1e-7, 1e7])
@pytest.mark.parametrize(
    "name",
    "gaussian student_t cauchy laplace logistic_noise quantile expectile gamma inverse_gaussian weibull "  # noqa: SIM905
    "gumbel skew_normal generalized_normal asymmetric_laplace log_link_laplace power".split(),
)
def test_the_units_of_the_target_do_not_matter(name, factor):
    X, y = simulated(name)
    plain, scaled = model(name).fit(X, y), model(name).fit(X, factor * y)
    assert scaled.predict(X) / factor == pytest.approx(plain.predict(X), abs=1e-7)
    if plain.loglik is not None:
        assert scaled.loglik + len(y) * np.log(factor) == pytest.approx(plain.loglik, abs=1e-7)


def test_powers_of_calendar_years_are_told_apart():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 400).astype(float)
    y = rng.poisson(np.exp(np.sin(year / 5)))
    raw, centred = year[:, None] ** [1, 2, 3], (year[:, None] - 2005) ** [1, 2, 3]
    assert poisson.fit(raw, y).predict(raw) == pytest.approx(
        poisson.fit(centred, y).predict(centred), rel=1e-7
    )


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("gumbel", lambda p: stats.gumbel_r(0, p["s"])),
        ("skew_normal", lambda p: stats.skewnorm(p["a"], 0, p["s"])),
        ("generalized_normal", lambda p: stats.gennorm(p["p"], 0, p["s"])),
    ],
)
def test_a_typed_density_reaches_scipys_optimum_with_no_starting_values(name, law):
    X, y = simulated(name, columns=1)
    fit = model(name).fit(X, y)

    def loss(v):
        return -law(dict(zip(fit.params, v[2:], strict=True))).logpdf(y - v[0] - v[1] * X[:, 0]).sum()

    found = np.r_[estimates(fit), list(fit.params.values())]
    assert fit.loglik == pytest.approx(-loss(found), abs=1e-9)
    assert loss(found) <= optimize.minimize(loss, 1.05 * found).fun + 1e-9


def test_one_huge_entry_does_not_hide_the_rest_of_its_column():
    X, y = simulated("logistic")
    rest = logistic.fit(X[1:], y[1:])
    X[0, 0] = 999_999_999 * np.sign(rest.coef[0]) * (2 * y[0] - 1)  # this row is then fitted perfectly
    assert estimates(logistic.fit(X, y)) == pytest.approx(estimates(rest), abs=1e-9)


def test_a_narrow_valley_is_followed_to_its_end():
    y = 2000 + np.random.default_rng(0).gamma(3, size=500)
    gap = np.log(y.mean()) - np.log(y).mean()
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - gap, 1e5, 1e8)
    assert gamma.fit(np.empty((500, 0)), y).params["shape"] == pytest.approx(shape, rel=1e-6)


@pytest.mark.parametrize("name", ["huber", "pseudo_huber", "log_cosh"])
def test_a_loss_converges_where_almost_no_row_has_curvature(name):
    X, y = simulated(name)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*out of scale")
        fit = model(name).fit(X, 1e6 * y, fixed={"delta": 1}, cov=None)
    slopes = model(name).loss_gradient(1e6 * y, fit.predict(X), delta=1)
    assert np.abs(np.c_[np.ones(len(y)), X].T @ slopes).max() < 1e-6


@pytest.mark.parametrize("name", ["tukey", "cauchy", "student_t", "truncated"])
def test_a_non_convex_loss_is_not_trapped_by_outliers(name):
    X, y = simulated(name)
    clean = model(name).fit(X[90:], y[90:])
    y[:90] += 1000
    assert estimates(model(name).fit(X, y)) == pytest.approx(estimates(clean), abs=0.2)


def unconverged(cause, module, *data, **options):
    with pytest.warns(ConvergenceWarning, match=cause) as caught:
        fit = module.fit(*data, **options)
    assert not fit.converged and fit.cov is None and "NOT CONVERGED" in fit.summary()
    assert [(str(w.message), w.filename) for w in caught] == [(fit.warnings[0], __file__)]


@pytest.mark.parametrize("name", ["logistic", "probit", "cloglog", "adaboost"])
def test_complete_separation(name):
    unconverged("separation", model(name), [1, 2, 3, 4], [0, 0, 1, 1])
    unconverged("separation", model(name), [1, 2, 3, 3, 4], [0, 0, 0, 1, 1])
    unconverged("separation.* the intercept", model(name), x, np.ones(8))


@pytest.mark.parametrize("is_reference", [False, True])
@pytest.mark.parametrize(
    "name", ["logistic", "probit", "cloglog", "adaboost", "poisson", "negative_binomial"]
)
def test_separation_in_one_dummy(name, is_reference):
    X, y = simulated(name)
    dummy = np.isin(np.arange(len(y)), np.flatnonzero(y == 0)[:3])
    unconverged("separation.* of x3,", model(name), np.c_[X, dummy != is_reference], y)


@pytest.mark.parametrize("name", ["weibull", "laplace"])
def test_a_group_that_is_all_censored(name):
    unconverged("separation", model(name), x > 6, x**1.5, censored=np.where(x > 6, "right", "exact"))


def test_a_saturated_model_is_not_separation():
    assert poisson.fit(np.eye(3)[:, :2], [2, 1, 4]).predict(np.eye(3)[:, :2]) == pytest.approx([2, 1, 4])


def test_a_parameter_that_runs_to_its_limit():
    X, _ = simulated("gaussian")
    rng = np.random.default_rng(1)
    counts = rng.binomial(6, 0.5, len(X))
    unconverged("nu runs to its limit, infinity", student_t, X, rng.random(len(X)))
    unconverged("theta runs to its limit, infinity", negative_binomial, X, counts)
    unconverged("p_zero runs to its limit, 0", zero_inflated_poisson, X, counts)


@pytest.mark.parametrize("name", ["student_t", "laplace", "logistic_noise", "gumbel"])
def test_an_unbounded_likelihood(name):
    unconverged("unbounded", model(name), x, 0.1 + x / 3)
    unconverged("unbounded", model(name), x, 0 * x)


def test_a_likelihood_that_is_unbounded_on_most_rows_or_in_a_shape():
    unconverged("unbounded", student_t, x, np.r_[2 * x[:7], 30])
    unconverged("unbounded", weibull, x, np.exp(x / 3))


def test_an_exact_least_squares_fit_has_converged():
    fit = gaussian.fit(x, 0.1 + x / 3)
    assert fit.converged and fit.params == {"sigma": 0} and fit.objective == 0 and fit.loglik == np.inf
    assert estimates(huber.fit(x, 0.1 + x / 3)) == pytest.approx([0.1, 1 / 3], rel=1e-14)


def test_a_spent_budget():
    unconverged("max_iter", logistic, *simulated("logistic"), max_iter=2)
    unconverged("max_iter", student_t, *simulated("student_t"), max_iter=1)


def test_a_loss_that_is_flat_or_too_sharp():
    X, y = simulated("tukey")
    unconverged("flat", tukey, X, 1e7 * y, fixed={"c": 4.685})
    unconverged("cusp", model("power"), X, y, fixed={"p": 0.5})


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"loss": "-abs(e)"}, "keeps falling"),
        ({"loss": "max(2*e, e)"}, "keeps falling"),
        ({"loss": "abs(e + sin(e)/2)"}, "kink that cannot be solved"),
        ({"noise": "exp(-max(abs(e) - a, 0)/b)/(2*(a + b))"}, "kink that moves"),
        ({"noise": "phi(e/(a*b))/(a*b)"}, "not identified: a and b"),
    ],
)
@pytest.mark.slow
def test_a_formula_that_cannot_be_solved_says_so(spec, cause):
    parameters = {"a": "positive", "b": "positive"} if "noise" in spec else {}
    unconverged(cause, derive.build({**spec, "parameters": parameters}), *simulated("huber", 100))


@pytest.mark.parametrize("name", ["gaussian", "logistic", "student_t", "quantile"])
def test_collinear_columns_warn_and_still_predict(name):
    X, y = simulated(name, 301)
    start = 1.7e9 + 1e6 * X[:, 0]
    wider = np.c_[start, start + X[:, 1], X[:, 1], np.full(len(y), 0.1), X[:, 2], 0 * y]
    with pytest.warns(CollinearityWarning, match="x2, x3, x5 can be made"):
        fit = model(name).fit(wider, y)
    assert fit.converged and fit.predict(wider) == pytest.approx(model(name).fit(X, y).predict(X), abs=1e-5)
    assert (fit.coef[[2, 3, 5]] == 0).all() and np.isnan(fit.coef_se).tolist() == [0, 0, 1, 1, 0, 1]


def test_a_vast_target_is_not_taken_for_a_minimum_at_zero():
    y = 1e20 * np.random.default_rng(0).gamma(2, size=200)
    fit = derive.build({"loss": "(y - mu)^2", "parameters": {"mu": "positive"}}).fit(None, y)
    assert fit.predict()[0] == pytest.approx(y.mean())
