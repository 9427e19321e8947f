"""Survival models that are stated by a hazard or a CDF, or whose density is a hazard times exp(-H)."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import derive
from derive.pipeline import compile_spec
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.multistart import Multistart

MAKEHAM = "c + a*exp(g*y)"
MAKEHAM_DENSITY = f"({MAKEHAM})*exp(-c*y - a/g*(exp(g*y) - 1))"
# R's optim on each likelihood written out by hand, then Newton's steps and standard errors by optimHess.
MAKEHAM_ON_CHANNING = {
    "intercept": (-13.31901078251, 2.46153580108),
    "male": (0.35956653973, 0.18169346125),
    "g": (0.00808075507112, 0.0022296272166),
    "c": (0.00011802441158, 0.0011555692265),
}
CURED_WEIBULL_ON_LUNG = {
    "intercept": (5.84100164840, 0.083011436970),
    "female": (0.41159333547, 0.127011279994),
    "g": (1.37633006204, 0.096541351274),
    "c": (0.98044038162, 0.022197866595),
}
slow = pytest.mark.slow


@cache
def law(key, formula, **domains):
    """Return a model of a positive y that predicts a, with g and perhaps c. Each is positive by default."""
    parameters = {"a": "positive", "g": "positive"} | ({"c": "positive"} if "c" in formula else {})
    spec = {key: formula, "support": "positive", "predicts": "a", "parameters": parameters | domains}
    return compile_spec(spec).module


def assert_agrees(fit, expected):
    estimates, errors = np.transpose(list(expected.values()))
    np.testing.assert_allclose([fit.estimates[name] for name in expected], estimates, rtol=1e-6)
    np.testing.assert_allclose([fit.standard_errors[name] for name in expected], errors, rtol=1e-4)


def fit_channing(module, reference, unit=1.0):
    table = pd.read_csv(reference / "more" / "data" / "channing.csv")
    return module.fit(
        table[["male"]], unit * table["exit"], event=table["event"], truncated=(unit * table["entry"], None)
    )


@slow
@pytest.mark.parametrize(
    ("case", "key", "formula"),
    [
        ("weibull_lung", "hazard", "(y/a)^(1/g)/(g*y)"),
        ("weibull_lung", "cdf", "1 - exp(-(y/a)^(1/g))"),
        ("lognormal_lung", "cdf", "Phi(log(y/a)/g)"),
    ],
)
def test_censored_times_agree_with_survreg(reference, case, key, formula):
    case = json.loads((reference / "cases" / f"{case}.json").read_text())
    table = pd.read_csv(reference / case["data"])
    fit = law(key, formula).fit(table[case["features"]], table["time"], event=table["event"])
    sigma, coefficients = case["params"]["sigma"], {"intercept": case["intercept"], **case["coef"]}
    expected = {name: (value, case["se"][name]) for name, value in coefficients.items()}
    assert_agrees(fit, expected | {"g": (sigma, sigma * case["se"]["log_sigma"])})
    assert fit.loglik == pytest.approx(case["loglik"], rel=1e-10)


@pytest.mark.parametrize(
    ("key", "formula"), [pytest.param("hazard", MAKEHAM, marks=slow), ("density", MAKEHAM_DENSITY)]
)
def test_gompertz_makeham_with_delayed_entry_agrees_with_r(reference, key, formula):
    assert_agrees(fit_channing(law(key, formula), reference), MAKEHAM_ON_CHANNING)


@slow
def test_a_cured_share_agrees_with_r(reference):
    table = pd.read_csv(reference / "data" / "lung.csv")
    module = law("cdf", "c*(1 - exp(-(y/a)^g))", c="unit")
    assert_agrees(module.fit(table[["female"]], table["time"], event=table["event"]), CURED_WEIBULL_ON_LUNG)


@pytest.mark.parametrize("growth", ["positive", pytest.param("real", marks=slow)])
def test_the_work_of_a_fit_does_not_grow_with_the_unit_of_time(reference, monkeypatch, growth):
    module, evaluate, passes = law("hazard", MAKEHAM, g=growth), Problem.evaluate, []

    def counted(*arguments, **options):
        passes[-1] += 1
        return evaluate(*arguments, **options)

    monkeypatch.setattr(Problem, "evaluate", counted)
    for unit in (1 / 12, 30.0, 30 * 86400.0):  # years, days and seconds
        passes.append(0)
        fit = fit_channing(module, reference, unit)
        assert fit.params["g"] * unit == pytest.approx(MAKEHAM_ON_CHANNING["g"][0], rel=1e-6)
    assert max(passes) < 3 * min(passes)  # one start, at eta = 0, is further off in some units


@slow
def test_a_growth_of_either_sign_is_not_left_where_its_term_vanishes():
    by_age, by_accident = np.random.default_rng(0).exponential(size=(2, 2000))
    y = np.minimum(np.log1p(0.095 * by_age / 3e-5) / 0.095, by_accident / 0.004)
    fit = law("hazard", MAKEHAM, g="real").fit(None, y)
    assert fit.converged
    assert abs(fit.params["g"] - 0.095) < 3 * fit.standard_errors["g"]


@slow
def test_a_plateau_beside_a_confirmed_optimum_sets_off_no_search(monkeypatch):
    random = np.random.default_rng(0)
    by_age, by_accident = random.exponential(size=(2, 4000))
    y = np.minimum(np.log1p(0.128 * by_age / 2e-6) / 0.128, by_accident / 0.0035)
    entry = random.uniform(50, 80, 4000)
    y, entry = y[y > entry], entry[y > entry]
    monkeypatch.setattr(Multistart, "_hop", lambda *arguments: pytest.fail("it hopped"))
    module = law("hazard", MAKEHAM, g="real")
    fit = module.fit(None, np.minimum(y, entry + 12), event=y < entry + 12, truncated=(entry, None))
    assert abs(fit.params["g"] - 0.128) < 3 * fit.standard_errors["g"]


@slow
@pytest.mark.parametrize("unit", [1.0, 365.25])
def test_a_factor_of_growth_is_found_just_above_one(reference, unit):
    fit = fit_channing(law("hazard", "c + a*g^y"), reference, unit)
    assert np.log(fit.params["g"]) * unit == pytest.approx(MAKEHAM_ON_CHANNING["g"][0], rel=1e-6)


@slow
@pytest.mark.filterwarnings("error::derive.AccuracyWarning")
def test_a_regressed_share_is_not_lost_beside_the_rest_of_the_loss():
    parameters = {"s": "positive", "k": "positive", "p": "unit"}
    spec = {"cdf": "p*(1 - exp(-(y/s)^k))", "support": "positive", "predicts": "p", "parameters": parameters}
    expected = -np.log(0.5 * stats.weibull_min(1.5, scale=2).pdf(3))
    assert derive.build(spec).loss(3, 0, s=2, k=1.5) == pytest.approx(expected)


def makeham(y, a, g, c):
    return c * y + a * np.expm1(g * y) / g


@slow
@pytest.mark.parametrize(
    ("density", "cumulative_hazard"),
    [
        (f"exp(-c*y)*exp(a*(1 - exp(g*y))/g)*({MAKEHAM})", makeham),
        ("c*exp(-c*y - a/g*expm1(g*y)) + a*exp(g*y - c*y - a/g*expm1(g*y))", makeham),
        ("a*g*y^(g - 1)*exp(y^g + a*(1 - exp(y^g)))", lambda y, a, g: a * np.expm1(y**g)),
        ("(c + g/a*(y/a)^(g - 1))/exp(c*y + (y/a)^g)", lambda y, a, g, c: c * y + (y / a) ** g),
        (
            "c*(g + a*y)*y^(g - 1)*exp(a*y)*exp(-c*y^g*exp(a*y))",
            lambda y, a, g, c: c * y**g * np.exp(a * y),
        ),
    ],
)
def test_a_density_that_holds_its_hazard_gets_a_closed_survival_function(density, cumulative_hazard):
    others = (1.3, 0.2) if "c" in density else (1.3,)
    y = np.array([1e-9, 0.7, 20.0])
    found = law("density", density).MODEL.right(0, y, np.log(0.4), *np.log(others))[0]
    np.testing.assert_allclose(found, cumulative_hazard(y, 0.4, *others), rtol=1e-12)


@slow
def test_the_derivation_of_such_a_density_passes_its_checks():
    report = derive.check(law("density", MAKEHAM_DENSITY))
    assert report.ok, str(report)


def test_a_hazard_that_its_exponent_does_not_match_is_no_density():
    with pytest.raises(derive.SpecError, match="its mass is"):
        law("density", MAKEHAM_DENSITY.replace("-c*y", "-2*c*y"))


@slow
@np.errstate(all="ignore")
def test_a_power_of_a_cdf_is_recognized_only_on_its_whole_support():
    density = "c*g/a*(y/a)^(g - 1)*exp(-(y/a)^g)*(1 - exp(-(y/a)^g))^(c - 1)"
    y = np.array([1e-9, 0.7, 20.0])
    found = law("density", density).MODEL.right(0, y, *np.log([0.4, 1.3, 2.5]))[0]
    np.testing.assert_allclose(found, -stats.exponweib.logsf(y, 2.5, 1.3, scale=0.4), rtol=1e-9, atol=1e-15)
    parameters = dict.fromkeys("agc", "positive")
    with pytest.raises(derive.SpecError, match="its mass is"):
        derive.build({"density": density, "support": [1, "inf"], "predicts": "a", "parameters": parameters})


@slow
def test_a_quantile_is_not_left_far_out_in_a_doubly_exponential_tail():
    by_age, by_accident = np.random.default_rng(0).exponential(size=(2, 500))
    y = np.minimum(np.log1p(0.128 * by_age / 2e-6) / 0.128, by_accident / 0.0035)
    module = law("hazard", MAKEHAM, g="real")
    fit = module.fit(None, y)
    q = np.linspace(0.01, 0.99, 99)[:, np.newaxis]
    for shift in np.linspace(-2, 2, 9):
        lives = module.distribution(fit, offset=[shift])
        np.testing.assert_allclose(lives.cdf(lives.ppf(q)), q)


@slow
def test_the_interval_of_a_quantile_ignores_a_cdf_that_is_all_rounding():
    y = 400 * np.random.default_rng(0).weibull(1.3, 200)
    module = law("hazard", "exp(a + g*y - c*y^2)", a="real", g="real")
    start = {"intercept": -6.5, "g": 0.003, "c": 2e-6}
    for end in (500, 600, 700, 800):
        lives = module.distribution(module.fit(None, np.minimum(y, end), event=y < end, start=start))
        low, high = lives.ppf_interval(0.2)
        assert (lives.sf_interval(low)[0], lives.sf_interval(high)[1]) == pytest.approx((0.8, 0.8))


@slow
@pytest.mark.filterwarnings("error::derive.AccuracyWarning")
@pytest.mark.parametrize(
    ("hazard", "cumulative"),
    [
        ("a*(g + c*y)*y^(g - 1)*exp(c*y)", lambda y, a, g, c: a * y**g * np.exp(c * y)),
        ("a*g*(y/c)^(g - 1)*exp((y/c)^g)", lambda y, a, g, c: a * c * np.expm1((y / c) ** g)),
        (
            "a*g*y^(g - 1)*exp(-y^g)/(c + exp(-y^g))",
            lambda y, a, g, c: a * np.log((c + 1) / (c + np.exp(-(y**g)))),
        ),
        (
            "(a + g*y)*exp(-c*y)",
            lambda y, a, g, c: (a * c + g - (a * c + g + g * c * y) * np.exp(-c * y)) / c**2,
        ),
    ],
)
def test_a_published_hazard_gives_its_cumulative_hazard_back(hazard, cumulative):
    parameters = dict.fromkeys("agc", "positive")
    module = derive.build({"hazard": hazard, "predicts": "a", "parameters": parameters})
    y = np.array([0.01, 0.7, 3.0])
    minus_log_survival = module.MODEL.right(0, y, *np.log([1.4, 0.6, 0.8]))[0]
    np.testing.assert_allclose(minus_log_survival, cumulative(y, 1.4, 0.6, 0.8))
