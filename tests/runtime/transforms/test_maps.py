import json

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from derive.generated import box_cox, yeo_johnson
from derive.runtime.alerts import ConvergenceWarning, FitWarning
from tests.transforms import compiled

RANDOM = np.random.default_rng(0)
SKEWED = RANDOM.gamma(2, size=400)


@pytest.mark.parametrize("name", ["boxcox_boston_medv", "boxcox_engel_income", "yeojohnson_quine_days"])
@pytest.mark.filterwarnings("ignore:.*point mass")
def test_power_transforms_agree_with_r(reference, name):
    case = json.loads((reference / "cases" / f"{name}.json").read_text())
    x = pd.read_csv(reference / case["data"])[case["target"]]
    fitted = (box_cox if case["family"] == "boxcox" else yeo_johnson).fit(x)
    assert fitted.params["lam"] == pytest.approx(case["params"]["lam"], rel=1e-5)
    loglik = np.sum(stats.norm.logpdf(fitted.transform(x)) + fitted.log_jacobian(x))
    assert loglik == pytest.approx(case["loglik"], rel=1e-10)


def test_a_large_offset_wipes_nothing_out():
    x = [1001, 1002, 1003, 1005, 1008, 1013, 1021, 1060]
    scores = [-1.156649, -0.966802, -0.788689, -0.464768, -0.049954, 0.488013, 1.063004, 1.875844]
    fitted = yeo_johnson.fit(x)
    assert fitted.params["lam"] == pytest.approx(-62.9908, abs=1e-4)
    np.testing.assert_allclose(fitted.transform(x), scores, atol=1e-6)
    np.testing.assert_allclose(fitted.inverse(fitted.transform(x)), x, rtol=1e-13)


@pytest.mark.parametrize("offset", [2000, 1.7e9])
def test_years_and_timestamps_against_high_precision(offset):
    x = offset + np.round(10 * SKEWED[:30], 2)
    fitted = box_cox.fit(x)

    def profile(lam):
        t = [mpmath.mpf(value) ** lam / lam for value in x]
        deviations = [value - sum(t) / len(t) for value in t]
        sd = mpmath.sqrt(sum(d**2 for d in deviations) / len(t))
        return (lam - 1) * sum(map(mpmath.log, x)) / len(t) - mpmath.log(sd), [
            float(d / sd) for d in deviations
        ]

    with mpmath.workdps(50):
        lam = mpmath.mpf(fitted.params["lam"])
        best, scores = profile(lam)
        assert best > max(profile(lam * (1 + 1e-5))[0], profile(lam * (1 - 1e-5))[0])
    np.testing.assert_allclose(fitted.transform(x), scores, atol=1e-12)


def test_the_inverse_past_the_range():
    with pytest.warns(FitWarning, match="point mass"):
        fitted = yeo_johnson.fit([0, 0, 0, 0, 0, 0, 1, 2, 5, 40])
    with pytest.warns(FitWarning, match="range ends at 1.8802"):
        assert fitted.inverse(2.5) == np.inf


@pytest.mark.parametrize("lam", [0, 1e-300, -1e-13, 1e-9, 2, 2 - 1e-13, 2 + 1e-9, 0.5, -3])
def test_smooth_through_zero_and_two(lam):
    for module, plain, x in [(box_cox, stats.boxcox, SKEWED), (yeo_johnson, stats.yeojohnson, SKEWED - 2)]:
        fitted = module.fit(x, fixed={"lam": lam})
        np.testing.assert_allclose(fitted.transform(x), stats.zscore(plain(x, lam)), atol=1e-9)


@pytest.mark.parametrize("x", [RANDOM.lognormal(size=50_000) - 1, RANDOM.standard_t(3, 50_000) * 1e3 + 500])
def test_large_samples_give_the_exact_fit(x):
    fitted = yeo_johnson.fit(x)
    z = fitted.transform(x)
    assert fitted.params["lam"] == pytest.approx(stats.yeojohnson_normmax(x), abs=2e-6)
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=1e-12)
    np.testing.assert_allclose(fitted.inverse(z), x, rtol=1e-9, atol=1e-11)


def test_values_over_many_decades():
    x = np.exp(30 * RANDOM.normal(size=300))
    np.testing.assert_allclose(
        box_cox.fit(x, fixed={"lam": 0}).transform(x), stats.zscore(np.log(x)), atol=1e-13
    )


def test_a_family_of_ones_own():
    module = compiled(map="sinh(d*asinh(x) - k)", parameters={"d": "positive", "k": "real"}).module
    x = np.sinh((np.arcsinh(np.random.default_rng(1).normal(size=1000)) + 0.5) / 0.7)

    def cost(p):
        inner = p[0] * np.arcsinh(x) - p[1]
        return np.log(np.sinh(inner).std()) - np.log(p[0] * np.cosh(inner)).mean()

    expected = optimize.minimize(
        cost, [0.7, 0.5], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-15}
    ).x
    assert list(module.fit(x).params.values()) == pytest.approx(expected, rel=1e-5)


def test_a_map_whose_domain_depends_on_its_parameter():
    x = np.random.default_rng(1).lognormal(size=2000) - 50
    fitted = compiled(map="log(x + c)", parameters={"c": "real"}).module.fit(x)
    assert fitted.params["c"] == pytest.approx(50, abs=0.05)
    with pytest.raises(ValueError, match="must lie in the support, from -"):
        fitted.transform(-51)


@pytest.mark.parametrize("formula", ["sign(x)*abs(x)^p", "x*abs(x)^(p - 1)", "x*log(1 + p*x^2)/x^2 + p*x"])
def test_the_inverse_crosses_a_singular_origin(formula):
    x = np.array([-30, -2, -1, 0.7, 1, 3, 4, 40])  # nearer 0, x^3.7 is lost in the rounding of z
    fitted = compiled(map=formula, parameters={"p": "positive"}).module.fit(x, fixed={"p": 3.7})
    np.testing.assert_allclose(fitted.inverse(fitted.transform(x)), x, rtol=1e-9)


def test_a_parameter_with_no_maximum_is_named():
    with pytest.warns(ConvergenceWarning, match="no maximum in a"):
        assert not compiled(map="a*x", parameters={"a": "positive"}).module.fit(SKEWED).converged


def test_the_ends_of_the_support():
    with pytest.raises(ValueError, match="strictly between 0 and inf, but row 2 holds 0"):
        box_cox.fit([1, 2, 0])
    with pytest.warns(FitWarning, match="1 value.s. get an infinite score"):
        scores = box_cox.fit(SKEWED).transform([0, np.nan, np.inf])
    np.testing.assert_equal(scores, [-np.inf, np.nan, np.inf])
    closed = compiled(map="sqrt(x)", support=[0, "inf"]).module.fit([0, 1, 4])
    np.testing.assert_allclose(closed.transform([0, 1, 4]), stats.zscore([0, 1, 2]), atol=1e-14)


@pytest.mark.parametrize("seed", range(6))
def test_a_power_is_the_root_of_its_score_to_seven_digits(seed):
    x = np.sinh(np.random.default_rng(seed).normal(size=20_000))
    logs, signs = np.log1p(np.abs(x)), np.sign(x)

    def score(lam):
        power = np.where(x >= 0, lam, 2 - lam)
        grown = np.exp(power * logs)
        mapped, by_lam = signs * (grown - 1) / power, logs * grown / power - (grown - 1) / power**2
        return np.mean(signs * logs) - np.mean((mapped - mapped.mean()) * by_lam) / mapped.var()

    assert yeo_johnson.fit(x).params["lam"] == pytest.approx(optimize.brentq(score, 0.8, 1.2), abs=1e-7)
