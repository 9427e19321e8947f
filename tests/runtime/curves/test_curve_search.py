"""The search finds the optimum near the true coefficients, where a sample or least squares hides it."""

import numpy as np
import pytest

from derive.generated import exponential_decay
from derive.runtime.alerts import ConvergenceWarning, FitWarning
from tests.artifacts import compiled_once
from tests.runtime.curves.built import NOISE, X, curve

R = np.random.default_rng
SINE = "A*sin(w*x + p) + c"
PEAK = "A*exp(-(x - mu)^2/(2*sigma^2)) + c"
HOURS = [0.25, 0.57, 1.12, 2.02, 3.82, 5.1, 7.03, 9.05, 12.12, 24.37]
LEVELS = [2.84, 6.57, 10.5, 9.66, 8.58, 8.36, 7.47, 6.89, 5.94, 3.28]

pytestmark = pytest.mark.filterwarnings("error")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def oral_dose():
    formula = "4*ka/(V*(ka - ke))*(exp(-ke*t) - exp(-ka*t))"
    parameters = dict.fromkeys(["ka", "ke", "V"], "positive")
    return compiled_once({"curve": formula, "data": ["t"], "parameters": parameters}).module


def peak(x, height, place, width):
    return height * np.exp(-((x - place) ** 2) / (2 * width**2))


def test_a_rate_that_differs_by_group():
    t, group = np.tile([0.25, 0.5, 1, 2, 4, 6, 9, 12, 24], 2), np.repeat([0.0, 1], 9)
    ka = np.where(group, 3, 0.8)
    y = 8 * ka / (ka - 0.08) * (np.exp(-0.08 * t) - np.exp(-ka * t)) + 0.05 * np.cos(2 * np.arange(18))
    fit = oral_dose().fit(t, y, regress={"ka": group})
    assert (fit.params["ke"], fit.loglik) == pytest.approx((0.0801, 34.42), rel=1e-3)


@pytest.mark.parametrize(
    ("frequencies", "unit"), [([2, 2.6], 1.0), ([2, 2.6], 1e-7), slow([3.1, 1.6, 2.2, 3.9, 2.7], 3600.0)]
)
def test_a_frequency_that_differs_by_group(frequencies, unit):
    group = np.repeat(np.arange(len(frequencies)), 60)
    t, dummies = np.resize(np.linspace(0, 20, 60), len(group)), np.eye(len(frequencies))[group, 1:]
    y = 2 * np.sin(np.take(frequencies, group) * t + 1) + 0.3 * R(0).normal(size=len(t))
    fit = curve(SINE).fit(t * unit, y, regress={"w": dummies})
    assert fit.predictors["w"].predict(dummies[::60]) * unit == pytest.approx(frequencies, abs=0.02)


def test_a_frequency_that_follows_a_column():
    t, load = np.linspace(0, 20, 120), R(0).uniform(300, 400, 120)
    y = 2 * np.sin((0.2 + 0.006 * load) * t + 1) + 0.3 * R(1).normal(size=120)
    fit = curve(SINE).fit(t, y, regress={"w": load})
    assert fit.estimates["w.x0"] == pytest.approx(0.006, rel=0.03)


@pytest.mark.parametrize(("side", "sign"), [("right", 1), slow("left", -1)])
def test_limits_of_censoring_do_not_lead_the_search(side, sign):
    x = np.linspace(0, 100, 80)
    is_censored = (x < 10) | (x > 70)
    y = np.where(is_censored, -100 * sign, peak(x, 20, 45, 10) + R(0).normal(size=80))
    fit = curve(PEAK).fit(x, y, censored=np.where(is_censored, side, "exact"))
    assert [fit.params[name] for name in ("A", "mu", "sigma")] == pytest.approx([20, 45, 10], rel=0.1)


@pytest.mark.parametrize(
    ("t", "period", "noise"),
    [
        (np.sort(R(0).uniform(0, 1000, 60)), 20, 5),
        (np.arange(8000.0), 8, 50),
        slow(1.7e9 + np.sort(R(0).uniform(0, 3e6, 10_000)), 700, 150),
    ],
    ids=["few rows", "many cycles", "faint"],
)
def test_a_wave_of_any_frequency(t, period, noise):
    fit = curve(SINE).fit(t, 50 * np.sin(2 * np.pi * t / period + 1) + noise * R(1).normal(size=len(t)))
    assert 2 * np.pi / fit.params["w"] == pytest.approx(period, rel=1e-3)
    assert fit.params["A"] == pytest.approx(50, rel=0.15)


@pytest.mark.parametrize(("rows", "seeds"), [(4096, range(4)), slow(4096, range(4, 24)), slow(50_000, [0])])
def test_a_narrow_peak_is_found_and_is_no_pole(rows, seeds):
    x = np.arange(float(rows))
    for seed in seeds:
        place = R(seed).uniform(0.05, 0.95) * rows
        fit = curve(PEAK).fit(x * 1e-9, peak(x, 10, place, 3) + R(seed).normal(size=rows))
        assert (fit.params["mu"] * 1e9, fit.params["sigma"] * 1e9) == pytest.approx((place, 3), abs=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        ("A*exp(-log(x/m)^2/(2*s^2)) + c", lambda x: peak(np.log(x), 10, np.log(417), 0.001)),
        ("A/(1 + Q^2*(x/m - m/x)^2) + c", lambda x: 10 / (1 + 500**2 * (x / 417 - 417 / x) ** 2)),
        ("A*exp(-(x - m)^2) + c", lambda x: 4 * np.exp(-((x - 417) ** 2))),
    ],
    ids=["by a ratio", "resonance", "known width"],
)
def test_a_narrow_peak_however_it_is_typed(formula, shape):
    x = np.linspace(1, 1000, 8000)
    assert curve(formula).fit(x, shape(x) + R(0).normal(size=8000)).params["m"] == pytest.approx(417, abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_replicates_give_a_wave_no_alias(seed):
    t, frequency = np.repeat(np.arange(20.0), 10), R(seed).uniform(0.2, 2.9)
    fit = curve(SINE).fit(t, np.sin(frequency * t + 1) + 0.2 * R(seed).normal(size=200))
    assert fit.params["w"] == pytest.approx(frequency, abs=0.02)


@pytest.mark.parametrize("family", ["cauchy", slow("tukey"), slow("student_t")])
@pytest.mark.parametrize(("outlier", "count", "unit"), [(300, 4, 1.0), (1e6, 15, 1e-4)])
def test_a_robust_peak_ignores_outliers(family, outlier, count, unit):
    x = np.arange(100.0)
    for seed in range(2):
        y = 10 + peak(x, 20, 45, 5) + R(seed).normal(size=100)
        y[R(seed).choice(100, count, replace=False)] += outlier
        fit = curve(PEAK, family).fit(x, y * unit, cov=None)
        found = fit.params["A"] / unit, fit.params["mu"], fit.params["sigma"]
        assert found == pytest.approx((20, 45, 5), rel=0.15)


@pytest.mark.slow
def test_outliers_that_are_small_beside_a_trend():
    x = np.arange(100.0)
    y = 100 * x + peak(x, 20, 45, 5) + R(0).normal(size=100) + 300 * np.isin(x, [7, 22, 70, 91])
    fit = curve(f"{PEAK} + b*x", "cauchy").fit(x, y)
    assert (fit.params["A"], fit.params["mu"]) == pytest.approx((20, 45), rel=0.15)


def test_a_twin_is_named_unless_a_hint_chooses():
    with pytest.warns(FitWarning, match=r"ke = 0\.054, which is returned, and .* ke = 1\.78.*start="):
        fit = oral_dose().fit(HOURS, LEVELS)
    twin = oral_dose().fit(HOURS, LEVELS, {"ka": 0.054})
    assert (twin.params["ke"], twin.loglik) == pytest.approx((fit.params["ka"], fit.loglik))


def test_a_twin_that_is_no_exchange():
    with pytest.warns(FitWarning, match=r"(?=.*a = 1\b)(?=.*a = 5\b)"):  # a*(6 - a) is 5 for both
        curve("c + exp(-a*(6 - a)*x)").fit(X / 10, 2.7 + np.exp(-X / 2) + 1e-4 * NOISE)


@pytest.mark.parametrize(
    ("formula", "y"),
    [
        ("c + L/(1 + exp(-k*(x - m)))", 1 + 3 / (1 + np.exp(2 * (5 - X)))),
        slow("A*(f*exp(-a*x) + (1 - f)*exp(-b*x))", 3 * np.exp(-2 * X) + np.exp(-X / 5)),
        slow("A*sin(w*(x - m))", 2 * np.sin(3 * (X - 0.4))),
    ],
    ids=["sign", "order", "period"],
)
def test_a_relabelling_is_no_twin(formula, y):
    fit = curve(formula).fit(X, y + 0.01 * NOISE)
    assert fit.converged and not fit.warnings


def test_a_curve_on_the_scale_of_log_y_is_pointed_out():
    y = 10 * np.exp(-0.3 * X + 0.05 * NOISE)
    with pytest.warns(FitWarning, match=r'type "log\(A\*exp\(-k\*x\)\)"'):
        curve("A*exp(-k*x)", "lognormal").fit(X, y)
    assert curve("log(A*exp(-k*x))", "lognormal").fit(X, y).params["A"] == pytest.approx(10, rel=0.05)


@pytest.mark.slow
def test_a_typed_family_on_the_scale_of_log_y():
    family = {"density": "exp(-y*exp(-m) - m)", "predicts": "m", "support": "positive", "data": ["x"]}
    family["parameters"] = {"m": "real"}
    y = 10 * np.exp(-0.3 * X) * R(0).exponential(size=len(X))
    with pytest.warns(FitWarning, match=r"scale of log\(y\)"):
        compiled_once({**family, "curve": "A*exp(-k*x)"}).module.fit(X, y)
    assert not compiled_once({**family, "curve": "log(A) - k*x"}).module.fit(X, y).warnings


def test_times_far_from_zero_are_named_as_the_cause():
    y = 2 + 10 * np.exp(-0.4 * X) + 0.1 * NOISE
    with pytest.warns(ConvergenceWarning, match="t lies too far from 0.*subtract .* 1700000000"):
        exponential_decay.fit(1.7e9 + 360 * X, y)
    with pytest.raises(ValueError, match="t lies too far from 0.*subtract .* 2000"):
        exponential_decay.fit(2000 + X / 2, y)
