"""Densities that are 0 beyond an end that moves with the parameters or the data."""

import json
from functools import cache

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import derive
from derive.generated import generalized_pareto, gev
from derive.pipeline import compile_spec
from derive.runtime.alerts import ConvergenceWarning, FitWarning

SCALE_AND_SHAPE = {"predicts": "s", "support": [0, "inf"], "parameters": {"s": "positive", "xi": "real"}}
SPECS = {
    "pareto": {
        "density": "k*m^k/y^(k + 1) * (y >= m)",
        "predicts": "k",
        "support": "positive",
        "parameters": {"k": "positive", "m": "positive"},
    },
    "uniform": {
        "density": "1/(high - low) if low <= y <= high else 0",
        "predicts": "low",
        "parameters": {"low": "real", "high": "real"},
    },
    "shifted": {"noise": "0 if e < 0 else exp(-e/s)/s", "parameters": {"s": "positive"}},
    "deductible": {
        "density": "exp(-(y - d)/s)/s if y >= d else 0",
        "data": ["d"],
        "parameters": {"s": "positive"},
    },
}
EXCESS_SPELLINGS = [
    "s^(1/xi) * (s + xi*y)^(-1/xi - 1) if xi*y > -s else 0",
    "exp(-y/s)/s if xi == 0 else (exp(-(1 + xi)*log1p(xi*y/s)/xi)/s if 1 + xi*y/s > 0 else 0)",
    "max(0, 1 + xi*y/s)^(-1/xi - 1) / s",
]


@cache
def built(name):
    return compile_spec(SPECS[name]).module


@pytest.mark.parametrize("name", ["gev_portpirie", "gev_trend_venice", "gpd_rain"])
def test_extremes_and_their_return_levels_agree_with_r(reference, name):
    case = json.loads((reference / "more" / "cases" / f"{name}.json").read_text())
    table, threshold = pd.read_csv(reference / "more" / "data" / case["data"]), case["threshold"] or 0
    module, level = gev if case["family"] == "gev" else generalized_pareto, case["return_level"]
    fit = module.fit(table[case["features"]] if case["features"] else None, table[case["target"]] - threshold)
    estimates, errors = dict(fit.estimates), dict(fit.standard_errors)
    expected = {"intercept": case["intercept"], **case["coef"], **case["params"]}
    if threshold:  # R reports the scale itself
        estimates["scale"] = np.exp(estimates.pop("intercept"))
        errors["scale"] = estimates["scale"] * errors.pop("intercept")
        del expected["intercept"]
    assert estimates == pytest.approx(expected, rel=1e-6)
    assert errors == pytest.approx(case["se"], rel=1e-4)
    assert fit.loglik == pytest.approx(case["loglik"], rel=1e-9)
    law = module.distribution(fit, pd.DataFrame([level["at"]]) if case["features"] else None)
    assert threshold + law.ppf(level["probability"]) == pytest.approx(level["value"], rel=1e-6)
    assert law.ppf_se(level["probability"]) == pytest.approx(level["se"], rel=1e-4)


def precise_derivatives(loss, point):
    """Return a kernel's layout. At a shape of 0, the differences are taken just beside it."""
    count = len(point)
    units = np.eye(count, dtype=int)
    orders = [0 * units[0], *units, *(units[j] + units[k] for j in range(count) for k in range(j, count))]
    with mpmath.workdps(120):
        point = [*point[:-1], mpmath.mpf(point[-1] or "1e-40")]
        return [float(mpmath.diff(loss, point, tuple(map(int, n)), h=mpmath.mpf("1e-25"))) for n in orders]


@pytest.mark.parametrize("shape", [0.0, 1e-300, -1e-13, 1e-7, -1e-3, 0.11, -0.13, 0.4])
def test_gev_keeps_every_derivative_as_its_shape_passes_through_zero(shape):
    def reduced(loc, log_scale, xi):
        return mpmath.log1p(xi * (3.5 - loc) / mpmath.exp(log_scale)) / xi

    losses = {
        "exact": lambda *at: at[1] + (1 + at[2]) * reduced(*at) + mpmath.exp(-reduced(*at)),
        "left": lambda *at: mpmath.exp(-reduced(*at)),
        "right": lambda *at: -mpmath.log(1 - mpmath.exp(-mpmath.exp(-reduced(*at)))),
    }
    for kind, loss in losses.items():
        with np.errstate(all="ignore"):
            found = getattr(gev.MODEL, kind)(2, *np.array([3.5, 1.0, 0.4, shape]))
        np.testing.assert_allclose(found, precise_derivatives(loss, [1.0, 0.4, shape]), rtol=1e-11)


@pytest.mark.parametrize("density", EXCESS_SPELLINGS)
def test_other_spellings_pass_through_zero_too(density):
    model = compile_spec({"density": density, **SCALE_AND_SHAPE}).module.MODEL

    def survival_loss(eta, xi):
        return mpmath.log1p(xi * 2.5 / mpmath.exp(eta)) / xi

    losses = {
        model.exact: lambda eta, xi: eta + (1 + xi) * survival_loss(eta, xi),
        model.right: survival_loss,
    }
    for kernel, loss in losses.items():
        for shape in (0.0, -1e-9, 0.3):
            with np.errstate(all="ignore"):
                found = kernel(2, *np.array([2.5, 0.2, shape]))
            np.testing.assert_allclose(found, precise_derivatives(loss, [0.2, shape]), rtol=1e-11)


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.3])
def test_the_distribution_ends_where_scipys_does(shape):
    y = stats.genextreme.rvs(-shape, 100, 5, size=60, random_state=0)
    fit = gev.fit(None, y, fixed={"shape": shape})
    law, truth = gev.distribution(fit), stats.genextreme(-shape, fit.intercept, fit.params["scale"])
    at, q = np.array([[0], [95], [110], [400]]), np.array([[0], [1e-12], [0.4], [1 - 1e-9], [1]])
    for method, given in (("pdf", at), ("cdf", at), ("sf", at), ("ppf", q)):
        np.testing.assert_allclose(getattr(law, method)(given), getattr(truth, method)(given), rtol=1e-8)
    np.testing.assert_allclose([law.mean()[0], law.std()[0]], [truth.mean(), truth.std()], rtol=1e-8)


def test_censored_rows_may_lie_beyond_the_end_that_they_do_not_reach():
    y = stats.genextreme.rvs(0.25, 10, 2, size=150, random_state=1)
    low, high = np.where(y > 12, 12, y), np.where(y > 12, 99, y)  # far above the upper end, which is near 18
    low[:5], high[:5] = -np.inf, 99
    fit = gev.fit(None, np.c_[low, high], censored="interval")

    def cost(at):
        law = stats.genextreme(-at[2], at[0], at[1])
        return -np.where(
            low == high, law.logpdf(low), np.log(law.cdf(high) - law.cdf(low) + (low == high))
        ).sum()

    best = optimize.minimize(cost, [10, 2, -0.2], method="Nelder-Mead", options={"xatol": 1e-7})
    np.testing.assert_allclose(list(fit.estimates.values()), best.x, rtol=1e-5)


def test_a_paretos_minimum_is_found_on_the_edge_with_no_errors():
    y = stats.pareto.rvs(2.5, scale=7e5, size=100, random_state=0)
    log_shape = -np.log(np.log(y / y.min()).mean())
    with pytest.warns(FitWarning, match=f"edge .* y = m in row {y.argmin()}"):
        fit = built("pareto").fit(None, y)
    assert fit.converged and fit.cov is None
    assert [fit.intercept, fit.params["m"]] == pytest.approx([log_shape, y.min()], rel=1e-9)
    held = built("pareto").fit(None, y, fixed={"m": y.min()})
    assert [held.intercept, held.intercept_se] == pytest.approx([log_shape, 0.1])


def test_a_uniforms_ends_are_the_extremes():
    y = np.random.default_rng(0).uniform(1003, 1010, 50)
    with pytest.warns(FitWarning, match="edge"):
        fit = built("uniform").fit(None, y)
    assert list(fit.estimates.values()) == pytest.approx([y.min(), y.max()], rel=1e-11)


def test_one_sided_noise_gives_the_linear_programs_frontier():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y = 5 + 2 * x + rng.exponential(3, 80)
    with pytest.warns(FitWarning, match="edge"):
        fit = built("shifted").fit(x, y)
    best = optimize.linprog([-1, -x.mean()], np.c_[np.ones(80), x], y, bounds=(None, None))
    np.testing.assert_allclose([fit.intercept, *fit.coef], best.x, rtol=1e-8)


def test_an_end_in_the_data_keeps_the_usual_errors_and_refuses_a_row_beyond_it():
    y, d = np.array([3.0, 7, 4, 12]), np.array([1.0, 5, 4, 2])
    fit = built("deductible").fit(None, y, data={"d": d})
    assert [fit.intercept, fit.intercept_se] == pytest.approx([np.log(3.5), 0.5])
    law = built("deductible").distribution(fit, data={"d": d})
    np.testing.assert_allclose(law.ppf(0.5), d + 3.5 * np.log(2))
    with pytest.raises(ValueError, match="zero or undefined in row 2"):
        built("deductible").fit(None, y, data={"d": d + 1})


def test_shapes_for_which_the_usual_theory_fails_are_named():
    with pytest.warns(FitWarning, match="too abruptly at y = -scale/shape"):
        generalized_pareto.fit(None, stats.genpareto.rvs(-0.7, size=400, random_state=0))
    with pytest.warns(ConvergenceWarning, match="unbounded"):
        generalized_pareto.fit(None, stats.genpareto.rvs(-1.5, size=40, random_state=0))


def test_what_is_not_supported_is_refused_by_name():
    with pytest.raises(derive.SpecError, match="only through the ends of its support"):
        derive.build({"noise": "1/(2*h) if abs(e) < h else 0", "parameters": {"h": "positive"}})
    no_cdf = {
        "density": "exp(cos(pi*y/m))/(m*besseli(0, 1)) if y < m else 0",
        "support": "positive",
        "parameters": {"m": "positive"},
    }
    with pytest.raises(ValueError, match="support moves .* no closed form"):
        compile_spec(no_cdf).module.fit(None, [1, 2, 3], event=[1, 1, 0])
