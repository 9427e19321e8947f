"""An estimated map of y gives the same answer in any units, and with any option of the fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import derive
from derive.generated import box_cox_regression as box_cox
from derive.runtime.alerts import FitWarning
from derive.runtime.fitting.fit import fit_model
from tests.models.densities.test_response import X, Y

BOX_COX = "(y^lam - 1)/lam"
TALL = (X[:, :1] > np.log(75)).astype(float)
FEW_ITERATIONS = 20


@pytest.fixture(scope="module")
def births(reference):
    return pd.read_csv(reference / "data" / "birthwt.csv")


@pytest.mark.parametrize("unit", [1e-9, 1, 1e3, 1e6])
def test_the_power_is_that_of_boxcox_in_any_unit(births, unit):
    fit = box_cox.fit(births[["age"]], unit * births.lwt)
    assert fit.converged and fit.n_iter < FEW_ITERATIONS and not fit.warnings
    assert fit.params["lam"] == pytest.approx(-1.14437733, rel=1e-6)
    assert fit.standard_errors["lam"] == pytest.approx(0.2880654, rel=1e-4)
    assert fit.loglik + len(births) * np.log(unit) == pytest.approx(-881.046565676, abs=1e-7)
    assert fit.coef * unit**1.14437733 == pytest.approx([2.9023212e-05], rel=1e-6)


def test_the_profile_of_the_power_is_that_of_boxcox(births):
    ends = derive.profile_intervals(box_cox, births[["age"]], births.lwt)["lam"]
    assert ends == pytest.approx((-1.716214632, -0.586335991), rel=1e-6)


def test_levels_may_stand_for_the_intercept(births):
    levels = pd.get_dummies(births.smoke).to_numpy(float)
    expected = box_cox.fit(levels[:, 1], 1e6 * births.lwt)
    fit = box_cox.fit(levels, 1e6 * births.lwt, fit_intercept=False)
    assert (fit.loglik, fit.params["lam"]) == pytest.approx((expected.loglik, expected.params["lam"]))
    assert fit.coef[0] == pytest.approx(expected.intercept)


@pytest.mark.parametrize(
    "options",
    [
        {"regress": {"sigma": TALL}},
        {"event": Y < 50, "truncated": (9, None)},
        {"l2": 1e-3, "offset": TALL[:, 0] / 10},
        {"fixed": {"sigma": 0.1, "x1": 2}},
        {"start": {"intercept": 0, "x0": 0, "x1": 0, "sigma": 1, "lam": 1}, "cov": "HC1"},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_fit_about_the_centre_is_that_of_the_typed_likelihood(options):
    fit, typed = box_cox.fit(X, Y, **options), fit_model(box_cox.MODEL, box_cox.SOLVERS[1:], X, Y, **options)
    assert fit.estimates == pytest.approx(typed.estimates, rel=1e-7)
    assert fit.objective == pytest.approx(typed.objective, rel=1e-12)
    np.testing.assert_allclose(fit.cov, typed.cov, rtol=1e-6)


@pytest.mark.parametrize("unit", [1, 100])
def test_intervals_in_y_are_those_of_the_delta_method(births, unit):
    """By hand, in a unit near the weights, where nothing cancels."""
    fit = box_cox.fit(births[["age"]], births.lwt / 120)
    theta = np.array([*fit.estimates.values()])

    def decile(b, w, sigma, lam):
        return 120 * special.inv_boxcox(b + 30 * w + sigma * stats.norm.ppf(0.9), lam)

    gradient = np.array([decile(*(theta + h)) - decile(*(theta - h)) for h in 1e-6 * np.eye(4)]) / 2e-6
    law = box_cox.distribution(box_cox.fit(births[["age"]], unit * births.lwt), [[30.0]])
    assert law.ppf_se(0.9) / unit == pytest.approx([np.sqrt(gradient @ fit.cov @ gradient)], rel=1e-4)
    (low, high), plain = np.ravel(law.prediction_interval()), law.ppf([[0.025], [0.975]]).ravel()
    assert 0.98 * plain[0] < low < plain[0] and plain[1] < high < 1.05 * plain[1]


def test_digits_that_the_estimates_cannot_hold_are_warned_of(births):
    fit = box_cox.fit(births[["age"]], 1e6 * births.lwt)
    with pytest.warns(FitWarning, match="rounding has spoilt"):
        box_cox.distribution(fit, [[30.0]]).ppf_se(0.5)
    with pytest.warns(FitWarning, match="divide y by a typical value"):
        assert box_cox.fit(births[["age"]], 1e12 * births.lwt).params["lam"] == pytest.approx(-1.14437733)


@pytest.mark.slow
def test_a_shift_is_that_of_logtrans_in_any_unit():
    module = derive.build({"response": "log(y + c)"})
    for unit in (1e-6, 1e6):
        assert module.fit(X, unit * Y).params["c"] == pytest.approx(-1.990125 * unit, rel=1e-6)


@pytest.mark.slow
def test_a_map_with_cases_is_that_of_scipy(births):
    typed = "((y + 1)^lam - 1)/lam if y >= 0 else -((1 - y)^(2 - lam) - 1)/(2 - lam)"
    module = derive.build({"response": typed, "support": "real"})
    for y in (Y - 25, 25 - Y):
        assert module.fit(None, y).params["lam"] == pytest.approx(stats.yeojohnson(y)[1], rel=1e-6)
    assert module.fit(births[["age"]], 1e6 * births.lwt).params["lam"] == pytest.approx(-1.14437733, rel=1e-6)


@pytest.mark.slow
def test_a_rate_is_found_in_any_unit():
    module = derive.build({"response": "(exp(k*y) - 1)/k"})
    rates = [module.fit(X, unit * Y).params["k"] * unit for unit in (1e-6, 1, 1e6)]
    assert rates == pytest.approx([rates[1]] * 3, rel=1e-7)


@pytest.mark.slow
def test_kinks_that_move_with_the_map_are_followed():
    unit = 1e6
    design, count = np.c_[np.ones(len(Y)), X], len(Y)

    def profile(lam):
        """The least absolute deviations, as a linear program."""
        costs, equations = (
            np.r_[np.zeros(3), np.ones(2 * count)],
            np.c_[design, np.eye(count), -np.eye(count)],
        )
        bounds = [(None, None)] * 3 + [(0, None)] * (2 * count)
        least = optimize.linprog(costs, A_eq=equations, b_eq=special.boxcox(Y, lam), bounds=bounds).fun
        return count * (np.log(2 * least / count) + 1) - (lam - 1) * np.log(Y).sum()

    best = optimize.minimize_scalar(profile, bounds=(-1, 1), options={"xatol": 1e-9})
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # of errors from 31 rows
        fit = derive.build({"response": BOX_COX, "family": "laplace"}).fit(X, unit * Y)
    assert fit.converged
    assert fit.params["lam"] == pytest.approx(best.x, abs=1e-6)
    assert fit.loglik + count * np.log(unit) == pytest.approx(-best.fun, abs=1e-6)
