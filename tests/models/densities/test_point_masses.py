"""A point mass beside a density, and a density that is infinite at a point."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.pipeline import compile_spec

HURDLE = {
    "density": "q if y == 0 else (1 - q)*exp(-y/s)/s",
    "predicts": "s",
    "support": [0, "inf"],
    "parameters": {"s": "positive", "q": "unit"},
}
CLAIMS = np.array([0, 0, 0, 2.5, 0.5, 7, 1, 4.0])


@pytest.fixture(scope="module")
def hurdle():
    return compile_spec(HURDLE).module


def test_a_hurdle_has_the_estimates_and_errors_of_its_two_parts(hurdle):
    fit = hurdle.fit(None, CLAIMS)
    assert fit.estimates == pytest.approx({"intercept": np.log(3), "q": 3 / 8})
    assert fit.standard_errors == pytest.approx({"intercept": 5**-0.5, "q": np.sqrt(15 / 8**3)})


def test_the_distribution_of_a_hurdle_counts_the_zeros(hurdle):
    law, rest = hurdle.distribution(hurdle.fit(None, CLAIMS)), stats.expon(scale=3)
    np.testing.assert_allclose(law.cdf([[-1], [0], [2]]).ravel(), [0, 3 / 8, 3 / 8 + 5 / 8 * rest.cdf(2)])
    np.testing.assert_allclose(law.ppf([[0], [0.2], [0.374], [0.5]]).ravel(), [0, 0, 0, rest.ppf(0.2)])
    np.testing.assert_allclose([law.mean()[0], law.sf(0)[0]], [15 / 8, 5 / 8])


def test_censoring_and_truncation_know_of_the_zeros(hurdle):
    sides = np.where(CLAIMS == 0, "left", np.where(CLAIMS > 5, "right", "exact"))
    fit = hurdle.fit(None, CLAIMS, censored=sides)
    assert fit.estimates == pytest.approx({"intercept": np.log(15 / 4), "q": 3 / 8})
    positive = hurdle.fit(None, CLAIMS[3:], truncated=(0, None), fixed={"q": 0.5})
    assert positive.loglik == pytest.approx(stats.expon(scale=3).logpdf(CLAIMS[3:]).sum())


def test_a_mass_within_a_density_that_has_no_closed_cdf():
    density = "q if y == 1 else (1 - q)*exp(2*cos(y - mu))/(2*pi*besseli(0, 2))"
    spec = {"density": density, "predicts": "mu", "support": ["-pi", "pi"]}
    module = compile_spec({**spec, "parameters": {"mu": "real", "q": "unit"}}).module
    law, rest = module.distribution(module.fit(None, [1, -0.5, 0.5, 1, 0])), stats.vonmises(2)
    expected = [0.6 * rest.cdf(0.99), 0.4 + 0.6 * rest.cdf(1), 0.4 + 0.6 * rest.cdf(2)]
    np.testing.assert_allclose(law.cdf([[0.99], [1], [2]]).ravel(), expected, rtol=1e-8)
    np.testing.assert_allclose([law.ppf(0.7)[0], law.mean()[0]], [1, 0.4], rtol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"density": "q if y == 0 else (1 + q)*exp(-y/s)/s/2"}, "its mass is 0.909"),
        ({"support": "positive"}, "needs a support that includes it"),
        ({"density": "q if y == s else (1 - q)*exp(-y/s)/s"}, "point mass at y = s, and one that moves"),
    ],
)
def test_faulty_point_masses_are_refused(change, message):
    with pytest.raises(derive.SpecError, match=message):
        compile_spec(HURDLE | change)


def test_a_case_that_states_a_limit_is_no_point_mass():
    spec = {
        "density": "1/s if y == 0 else exp(-y/s)/s",
        "support": [0, "inf"],
        "parameters": {"s": "positive"},
    }
    assert compile_spec(spec).module.MODEL.atoms is None


def test_the_mass_beside_a_pole_is_finite_and_is_still_checked():
    spec = {
        "noise": "k/(2*s) * (abs(e)/s)^(k - 1) * exp(-(abs(e)/s)^k)",
        "parameters": {"s": "positive", "k": 0.3},
    }
    assert compile_spec(spec).check_code(True)[0].passed
    with pytest.raises(derive.SpecError, match="its mass is 1.01"):
        compile_spec(spec | {"noise": f"1.011*{spec['noise']}"})


@pytest.mark.slow
@pytest.mark.parametrize("place", [12, 20])
def test_a_hurdle_at_a_count_with_a_huge_factorial_is_a_density(place):
    rest = f"(1 - q)*mu^y*exp(-mu)/factorial(y)/(1 - mu^{place}*exp(-mu)/factorial({place}))"
    spec = {"density": f"q if y == {place} else {rest}", "support": "count", "predicts": "mu"}
    module = derive.build({**spec, "parameters": {"mu": "positive", "q": "unit"}})
    expected = 0.7 * stats.poisson.pmf(9, 11) / (1 - stats.poisson.pmf(place, 11))
    assert module.loss(9, np.log(11), q=0.3) == pytest.approx(-np.log(expected))
