"""A loss that is not convex reaches the same optimum at any location and scale, and knows it when it has."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats

import derive
from derive.generated import student_t, tukey
from derive.pipeline import compile_spec
from derive.runtime.alerts import ConvergenceWarning, FitWarning
from tests.runtime.fits import P, estimates, model

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")
SPECS = {
    "two_normals": {
        "kind": "transform",
        "density": "w*phi((x - a)/s)/s + (1 - w)*phi((x - b)/t)/t",
        "parameters": {"w": "unit", "a": "real", "s": P, "b": "real", "t": P},
    },
    "two_poissons": {
        "density": "(w*a^y*exp(-a) + (1 - w)*b^y*exp(-b))/factorial(y)",
        "support": "count",
        "predicts": "a",
        "parameters": {"a": P, "b": P, "w": "unit"},
    },
    "two_lines": {
        "noise": "(w*phi(e/s) + (1 - w)*phi((e - d)/s))/s",
        "parameters": {"s": P, "d": "real", "w": "unit"},
    },
    "double_weibull": {
        "noise": "k/(2*s)*(abs(e)/s)^(k - 1)*exp(-(abs(e)/s)^k)",
        "parameters": {"s": P, "k": P},
    },
    "triangular": {"noise": "max(0, 1 - abs(e)/a)/a", "parameters": {"a": P}},
}


@cache
def built(name):
    return compile_spec(SPECS[name]).module


def plane(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 2))
    return X, X @ [1, 2], rng


@pytest.mark.parametrize(("seed", "origin", "unit"), [(0, 0, 1), (1, 1000, 1), (2, 0, 1e-6), (3, -1e9, 1e4)])
def test_a_mixture_is_found_at_any_location_and_scale(seed, origin, unit):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(54, 6, 175), rng.normal(80, 6, 325)]

    def loss(v):
        return -np.log(v[0] * stats.norm.pdf(x, *v[1:3]) + (1 - v[0]) * stats.norm.pdf(x, *v[3:])).sum()

    best = optimize.minimize(loss, [0.35, 54, 6, 80, 6], bounds=[(0.1, 0.9), *[(1, 99)] * 4])
    found = built("two_normals").fit(origin + unit * x).params
    a, b = ((found[name] - origin) / unit for name in "ab")
    assert loss([found["w"], a, found["s"] / unit, b, found["t"] / unit]) <= best.fun + 1e-6


def test_locations_on_a_link_scale_or_among_residuals():
    X, mean, rng = plane(0)
    is_first = rng.random(200) < 0.3
    fit = built("two_poissons").fit(X[:, :0], rng.poisson(np.where(is_first, 1000, 1200)))
    assert sorted([np.exp(fit.intercept), fit.params["b"]]) == pytest.approx([1000, 1200], rel=0.01)
    fit = built("two_lines").fit(X, 1e5 + 100 * (mean + rng.normal(size=200) + 6 * is_first))
    assert [*fit.coef, abs(fit.params["d"])] == pytest.approx([100, 200, 600], abs=30)


def test_outliers_with_leverage_do_not_capture_the_fit():
    X, mean, rng = plane(0)
    y = mean + 0.1 * rng.standard_t(0.8, 200)
    X[:30, 0] += 30
    fit = student_t.fit(X, y)
    assert estimates(fit) == pytest.approx([0, 1, 2], abs=0.05) and "best of 2 local optima" in fit.solver
    assert estimates(tukey.fit(X, 3 * y)) == pytest.approx([0, 3, 6], abs=0.3)


def test_a_rugged_likelihood_is_searched_and_reported():
    X, mean, rng = plane(5)
    noise = stats.dweibull.rvs(1.5, size=200, random_state=rng)
    with pytest.warns(FitWarning, match="many local optima"):
        fit = built("double_weibull").fit(X, mean + noise, cov=None)
    assert fit.converged and fit.loglik > stats.dweibull.logpdf(noise, 1.5).sum()


@pytest.mark.filterwarnings("ignore:.*many local optima")
def test_a_pole_is_not_taken_for_an_optimum():
    X, mean, rng = plane(1)
    fit = built("double_weibull").fit(X, mean + stats.dweibull.rvs(3, size=200, random_state=rng), cov=None)
    assert fit.converged and np.isfinite(fit.loglik) and fit.params["k"] == pytest.approx(3, abs=0.5)


def test_a_limit_beyond_a_local_optimum_is_found():
    X, mean, rng = plane(3)
    y = mean + rng.uniform(-1, 1, 200) + 0.1 * rng.normal(size=200)
    with pytest.warns(ConvergenceWarning, match="p runs to its limit"):
        fit = model("generalized_normal").fit(X, y)
    assert fit.loglik > max(model("generalized_normal").fit(X, y, fixed={"p": p}).loglik for p in (10, 30))


def test_an_exact_fit_at_zero_has_converged():
    fit = tukey.fit(range(6), [0, 0, 0, 9, 0, 0], cov=None)
    assert fit.converged and estimates(fit) == pytest.approx([0, 0], abs=1e-15)


@pytest.mark.parametrize("fixed", [{}, {"a": 3}])
def test_triangular_noise_has_converged(fixed):
    X, mean, rng = plane(2)
    y = mean + rng.triangular(-3, 0, 3, 200)
    fit = built("triangular").fit(X, y, fixed=fixed, cov=None)

    def loss(v):
        a = fixed.get("a", v[3])
        return -stats.triang.logpdf(y - v[0] - X @ v[1:3], 0.5, -a, 2 * a).sum()

    found = [*estimates(fit), fit.params["a"]]
    assert fit.converged and loss(found) <= optimize.minimize(loss, found, method="Nelder-Mead").fun + 1e-7


@pytest.mark.parametrize("seed", [10, 88])
def test_a_lower_optimum_is_found_even_where_all_the_usual_starts_agree(seed):
    random = np.random.default_rng(seed)
    y = random.normal(size=15) + 5 * random.integers(0, 3, 15)
    lowest = np.log1p((y - np.linspace(-3, 13, 16001)[:, np.newaxis]) ** 2).mean(axis=1).min()
    fit = derive.build({"loss": "log(1 + e^2)"}).fit(None, y, cov=None)
    assert fit.objective == pytest.approx(lowest, abs=1e-6)
