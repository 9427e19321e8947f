"""The Voigt profile and erfcx, in densities and in curves."""

import mpmath
import numpy as np
import pytest
from scipy import optimize, special, stats

import derive
from derive.pipeline import compile_spec
from derive.runtime.numerics.higher.voigt import voigt_moments
from derive.verify.oracle import differences

WIDTHS = {"s": "positive", "g": "positive"}
TAILING = "exp(-e^2/(2*s^2)) * erfcx((s/g - e/s)/sqrt(2)) / (2*g)"


def faddeeva_profile(x, sigma, gamma):
    z = mpmath.mpc(x, gamma) / (sigma * mpmath.sqrt(2))
    return (mpmath.exp(-(z**2)) * mpmath.erfc(-1j * z)).real * mpmath.npdf(0, 0, sigma)


@pytest.fixture(scope="module")
def line():
    return compile_spec({"noise": "voigt(e, s, g)", "parameters": WIDTHS})


@pytest.fixture(scope="module")
def tailing():
    return compile_spec({"noise": TAILING, "parameters": WIDTHS})


@pytest.mark.parametrize(
    ("x", "gamma"),
    [(0.3, 0.5), (6, 0.01), (2, 4), (22, 1e-30), (-25, 1e-4), (1e7, 2), (3, 1e6), (21, -0.1), (3, -22)],
)
def test_the_moments_are_the_derivatives_of_the_profile_far_into_its_wings(x, gamma):
    sigma = 2.0
    with mpmath.workdps(150):
        expected = [float(v) for v in differences(lambda at: faddeeva_profile(*at), (x, sigma, gamma))]
    with np.errstate(all="ignore"):
        parts = np.array(voigt_moments(x, sigma, gamma))
    real, imaginary = parts[::2], parts[1::2]
    gradient = [-imaginary[1], -sigma * real[2], -real[1]]
    by_x = [-real[2], sigma * imaginary[3], imaginary[2]]
    others = [sigma**2 * real[4] - real[2], sigma * real[3], real[2]]
    np.testing.assert_allclose([real[0], *gradient, *by_x, *others], expected, rtol=1e-9)


def test_either_width_may_vanish(line):
    y = np.array([0.0, 1.5, -20.0])
    module = line.module
    np.testing.assert_allclose(module.loss(y, 0.0, s=1e-200, g=2.0), -stats.cauchy.logpdf(y, scale=2))
    np.testing.assert_allclose(module.loss_gradient(y, 0.0, s=1e-200, g=2.0), -2 * y / (4 + y**2))
    np.testing.assert_allclose(module.loss_hessian(y, 0.0, s=1.0, g=1e-200), 1.0)


@pytest.mark.parametrize("e", [-1e6, 3.0, 1e8])
def test_erfcx_keeps_the_digits_of_both_derivatives(e):
    module = compile_spec({"loss": r"$\log(\operatorname{erfcx}(e))$"}).module
    with mpmath.workdps(120):
        expected = differences(lambda at: at[0] ** 2 + mpmath.log(mpmath.erfc(at[0])), [e])
    found = [module.loss(e, 0.0), -module.loss_gradient(e, 0.0), module.loss_hessian(e, 0.0)]
    np.testing.assert_allclose(found, [float(value) for value in expected], rtol=1e-12)


def test_an_exponentially_modified_gaussian_reaches_both_of_its_limits(tailing):
    loss = tailing.module.loss
    assert loss(2.0, 0.0, s=1e-12, g=3.0) == pytest.approx(-stats.expon.logpdf(2, scale=3), rel=1e-12)
    assert loss(2.0, 0.0, s=3.0, g=1e-12) == pytest.approx(-stats.norm.logpdf(2, scale=3), rel=1e-12)


@pytest.mark.parametrize("name", ["line", "tailing"])
def test_a_typed_law_is_fitted_to_the_maximum_of_scipys_likelihood(name, request):
    rng = np.random.default_rng(0)
    wing = rng.standard_cauchy(400) if name == "line" else rng.exponential(size=400)
    y = rng.normal(90, 2, size=400) + 3 * wing

    def loglik(at):
        mu, s, g = at
        if name == "line":
            return np.log(special.voigt_profile(y - mu, s, g)).sum()
        return stats.exponnorm.logpdf(y, g / s, mu, s).sum()

    fit = request.getfixturevalue(name).module.fit(None, y)
    estimates, errors = (np.array(list(part.values())) for part in (fit.estimates, fit.standard_errors))
    assert fit.loglik == pytest.approx(loglik(estimates), rel=1e-10)
    for step in 1e-3 * np.diag(errors):
        assert abs(loglik(estimates + step) - loglik(estimates - step)) < 1e-6


@pytest.mark.parametrize("unit", [1e-9, pytest.param(1e4, marks=pytest.mark.slow)])
def test_a_voigt_peak_is_found_with_no_start(unit):
    def peak(x, b, A, c, s, g):
        return b + A * special.voigt_profile(x - c, s, g)

    x, truth = np.linspace(600, 700, 100), [2, 50, 656.3, 2, 1.5]
    y = peak(x, *truth) + np.random.default_rng(0).normal(0, 0.05, size=100)
    expected, _ = optimize.curve_fit(peak, x, y, truth, xtol=1e-13, ftol=1e-13)
    module = compile_spec({"curve": r"$b + A \operatorname{voigt}(x - c, s, g)$", "data": ["x"]}).module
    fit = module.fit({"x": unit * x}, y)
    found = [fit.estimates["b"], *(fit.estimates[name] / unit for name in "Acsg")]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.slow
def test_a_derivation_names_the_profile_and_its_derivatives(line):
    text = derive.explain(line.module, sections=["gradient"]).latex()
    assert r"{voigt}^{(1,0,0)}" in text


@pytest.mark.slow
def test_a_standalone_file_carries_the_profile_and_other_libraries_refuse_it(line):
    found = line.module_in("standalone").loss(1.0, 0.0, s=2.0, g=3.0)
    assert found == pytest.approx(-np.log(special.voigt_profile(1, 2, 3)))
    for style in ("torch", "jax"):
        with pytest.raises(derive.SpecError, match="leads to `voigt`"):
            line.source_in(style)


@pytest.mark.slow
def test_the_code_and_the_steps_of_erfcx_pass_their_checks():
    assert derive.check({"noise": TAILING, "parameters": WIDTHS}).ok
