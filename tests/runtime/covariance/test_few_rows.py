"""Where few rows carry an estimate, its error holds, or a warning says why it may not."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.generated import gaussian, huber, laplace, quantile, tukey
from derive.runtime.alerts import FitWarning
from tests.calibration.coverage import measure
from tests.calibration.scenarios import SCENARIOS, module_of
from tests.runtime.fits import simulated


def linear(rows=500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, X @ [1, 0.5, 0] + rng.normal(size=rows)


@pytest.mark.parametrize(
    ("name", "units"), [("huber", 100), ("huber", 1000), ("log_cosh", 100), ("typed soft l1", 1e6)]
)
@pytest.mark.filterwarnings("ignore:.*set delta in the units of y")
def test_a_loss_far_out_of_scale_has_the_errors_of_the_median(name, units):
    module = module_of(name)
    fixed = {parameter.name: parameter.value for parameter in module.MODEL.parameters}
    found = [
        module.fit(X, units * y, fixed=fixed).coef_se for X, y in (linear(seed=seed) for seed in range(4))
    ]
    assert np.mean(found) == pytest.approx(units * np.sqrt(np.pi / 2 / 500), rel=0.15)


@pytest.mark.parametrize("options", [{}, {"cov": None}, {"l1": 1e-6}])
@pytest.mark.parametrize(("module", "units", "setting"), [(huber, 100, "delta"), (tukey, 20, "c")])
def test_a_setting_out_of_scale_is_named_with_or_without_errors(module, units, setting, options):
    X, y = linear()
    with pytest.warns(FitWarning, match=f"set {setting} in the units of y"):
        module.fit(X, units * y, fixed={setting: module.MODEL.parameters[0].value}, **options)


def test_a_typed_curve_out_of_scale_is_named_without_errors():
    X, y = linear(100)
    module = derive.build({"curve": "a + b*x", "data": ["x"], "loss": "log(1 + e^2/2)"})
    with pytest.warns(FitWarning, match="rescale y"):
        module.fit(X[:, 0], 20 * y, cov=None)


def test_a_steep_loss_on_few_rows_warns():
    X, y = linear(25)
    with pytest.warns(FitWarning, match="rises so steeply"):
        module_of("linex").fit(X, 2 * y)
    assert not module_of("linex").fit(X, y / 3).warnings


def test_an_exact_fit_beside_a_rejected_row_is_named():
    with pytest.warns(FitWarning, match="fitted exactly"):
        tukey.fit(range(6), [0, 0, 0, 9, 0, 0])


def test_one_row_of_extreme_leverage_is_seen_among_many():
    rng = np.random.default_rng(1)
    x = rng.normal(size=40_000)
    x[7] = 1e5
    assert huber.fit(x, rng.normal(size=40_000)).coef_se[0] == pytest.approx(1e-5, rel=0.1)


@pytest.mark.parametrize("name", ["huber", "expectile"])
def test_a_baseline_category_of_one_row_is_seen_among_many(name):
    group = np.where(np.arange(100_000) == 7, 0, 1 + np.arange(100_000) % 2)
    fit = module_of(name).fit(np.c_[group == 1, group == 2], np.random.default_rng(0).normal(size=100_000))
    assert [fit.intercept_se, *fit.coef_se] == pytest.approx([1, 1, 1], abs=0.1)


def test_heavy_censoring_does_not_magnify_the_shift_of_an_interval():
    time = np.random.default_rng(0).weibull(1, 500)
    fit = module_of("weibull").fit(None, np.minimum(time, 0.04), event=time < 0.04)
    assert abs(fit.correction.shift[0]) < 0.1 * fit.intercept_se


@pytest.mark.parametrize(("name", "rows"), [("huber", 100), ("huber", 40_000), ("expectile", 100)])
def test_a_dummy_in_one_row_has_the_error_of_one_row(name, rows):
    y = np.random.default_rng(0).normal(size=rows)
    fit = module_of(name).fit(np.arange(rows) == 7, y)
    assert fit.coef_se[0] == pytest.approx(1, abs=0.15) and not fit.warnings


def test_a_sandwich_asked_for_by_name_is_kept_and_warned_of():
    dummy, y = np.arange(100) == 7, np.random.default_rng(0).normal(size=100)
    with pytest.warns(FitWarning, match="errors of x0 may mislead"):
        fit = gaussian.fit(dummy, y, cov="robust")
    assert fit.coef_se[0] == pytest.approx(np.delete(y, 7).std() / np.sqrt(99))
    assert np.ptp(fit.conf_int()[1]) > 2 * 1.96 * y.std()
    assert "leverage of 1" in gaussian.fit(dummy, y, cov="HC3").cov_note


@pytest.mark.filterwarnings("ignore:.*collinear")
@pytest.mark.parametrize("module", [huber, quantile])
def test_more_columns_than_rows_give_no_errors(module):
    rng = np.random.default_rng(0)
    fit = module.fit(rng.normal(size=(5, 20)), rng.normal(size=5))
    assert fit.cov is None and "no degrees of freedom" in fit.cov_note


@pytest.mark.parametrize("rows", [40, 500])
def test_a_quantile_with_few_rows_beyond_it_warns(rows):
    with pytest.warns(FitWarning, match="too far out"):
        quantile.fit(*linear(rows), fixed={"tau": 0.99})


@pytest.mark.parametrize("name", ["quantile", "laplace", "lopsided"])
def test_a_fit_among_ties_warns(name):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (500, 2))
    with pytest.warns(FitWarning, match="tied rows"):
        module_of(name).fit(X, np.round(X @ [0.5, 1] + 2 * rng.normal(size=500)))


@pytest.mark.parametrize("module", [quantile, laplace])
def test_the_median_of_zeros_and_an_outlier_warns(module):
    with pytest.warns(FitWarning, match="9 tied rows"):
        module.fit(np.empty((10, 0)), [0] * 9 + [1e6])


def test_the_interval_of_sigma_allows_for_many_columns():
    rng = np.random.default_rng(0)
    fit = gaussian.fit(rng.normal(size=(200, 99)), rng.normal(size=200))
    exact = fit.params["sigma"] * np.sqrt(200 / stats.chi2.ppf([0.975, 0.025], 100))
    assert fit.conf_int()[-1] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("name", ["huber", "log_cosh", "tukey", "quantile", "gamma", "student_t", "poisson"])
def test_a_sound_fit_keeps_the_usual_intervals(name):
    fit = module_of(name).fit(*simulated(name, 1000))
    assert fit.correction is None and "pooled" not in fit.cov_note and not fit.warnings


QUICK = ["huber 25 rows", "huber dummy in 4", "log_cosh y times 100", "gaussian 40 clusters", "gamma 25 rows"]


@pytest.mark.parametrize("name", QUICK)
def test_intervals_cover(name):
    [scenario] = [each for each in SCENARIOS if f"{each.model} {each.condition}" == name]
    found = measure(scenario, 40)
    assert 0.9 <= found.hits.mean() < 1 and found.warned < 0.05


@pytest.mark.slow
def test_many_coefficients_do_not_bias_the_intervals_of_shapes_that_go_with_the_intercept():
    shapes = {"c": 3, "k": 2}
    density = "c*k/s*(y/s)^(c - 1)/(1 + (y/s)^c)^(k + 1)"
    parameters = dict.fromkeys(["s", *shapes], "positive")
    burr = derive.build(
        {"density": density, "support": "positive", "predicts": "s", "parameters": parameters}
    )
    rng, truth, hits = np.random.default_rng(0), [0, *shapes.values()], []
    for _ in range(40):
        y = stats.burr12.rvs(*shapes.values(), size=300, random_state=rng)
        low, high = burr.fit(rng.normal(size=(300, 20)), y).conf_int()[[0, -2, -1]].T
        hits.append((low <= truth) & (truth <= high))
    assert np.mean(hits, axis=0).min() >= 0.88


def test_the_shift_of_a_gamma_intercept_is_its_known_bias():
    rng, (rows, columns), shape = np.random.default_rng(0), (1500, 40), 2
    X = rng.normal(size=(rows, columns))
    fit = module_of("gamma").fit(X - X.mean(axis=0), rng.gamma(shape, size=rows))
    assert fit.correction.shift[0] == pytest.approx((columns + 1) / (2 * rows * fit.params["shape"]), rel=0.1)
    assert not fit.correction.shift[1:-1].any()


def test_a_moving_support_needs_more_rows_for_more_coefficients():
    rng, pareto = np.random.default_rng(0), module_of("generalized_pareto")
    X, y = rng.normal(size=(100, 8)), stats.genpareto.rvs(0.3, size=100, random_state=rng)
    with pytest.warns(FitWarning, match="under 405 rows"):
        pareto.fit(X, y)
    assert not pareto.fit(X[:, :2], y).warnings


def test_a_steep_end_of_the_support_needs_more_rows_still():
    rng, pareto = np.random.default_rng(0), module_of("generalized_pareto")
    X, y = rng.normal(size=(1000, 3)), stats.genpareto.rvs(-0.4, size=1000, random_state=rng)
    with pytest.warns(FitWarning, match="under 480 rows"):
        pareto.fit(X[:400], y[:400])
    assert not pareto.fit(X, y).warnings
