"""The Bessel, zeta and incomplete gamma functions, and the laws that need them."""

from functools import cache

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import derive
from derive.pipeline import compile_spec
from derive.runtime.numerics.higher.bessel import log_scaled_besseli, log_scaled_besselk
from derive.runtime.numerics.higher.zeta import log_scaled_zeta
from derive.verify.oracle import differences

SPECS = {
    "von_mises": {
        "density": "exp(kappa*cos(y - mu))/(2*pi*besseli(0, kappa))",
        "predicts": "mu",
        "support": ["-pi", "pi"],
        "parameters": {"mu": "real", "kappa": "positive"},
    },
    "rice": {
        "density": "y/s^2 * exp(-(y^2 + nu^2)/(2*s^2)) * besseli(0, y*nu/s^2)",
        "predicts": "nu",
        "support": "positive",
        "parameters": {"nu": "positive", "s": "positive"},
    },
    "nig": {
        "noise": "sqrt(g^2 + b^2)*d * besselk(1, sqrt(g^2 + b^2)*sqrt(d^2 + e^2)) / (pi*sqrt(d^2 + e^2))"
        " * exp(d*g + b*e)",
        "parameters": {"g": "positive", "b": "real", "d": "positive"},
    },
    "zipf": {
        "density": "y^(-1 - a)/zeta(1 + a) if y >= 1 else 0",
        "support": "count",
        "parameters": {"a": "positive"},
    },
}
# The law at the estimates, and estimates from which to draw.
LAWS = {
    "von_mises": (lambda mu, kappa: stats.vonmises(kappa, mu), [0.5, 3000.0]),
    "rice": (lambda eta, s: stats.rice(np.exp(eta) / s, scale=s), [np.log(900), 20.0]),
    "nig": (lambda mu, g, b, d: stats.norminvgauss(np.hypot(g, b) * d, b * d, mu, d), [5, 0.4, 0.2, 2]),
    "zipf": (lambda eta: stats.zipf(1 + np.exp(eta)), [0.1]),
}


@cache
def built(name):
    return compile_spec(SPECS[name])


def assert_matches(function, truth, point):
    with mpmath.workdps(80), np.errstate(all="ignore"):
        expected = [float(value) for value in differences(lambda at: truth(*at), point)]
        np.testing.assert_allclose(function(*np.array(point)), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("nu", "x"), [(0.3, 1e-30), (-0.6, 2), (2.3, 39), (2.3, 41), (70.5, 0.1), (1.5, 1e12)]
)
def test_bessel_logarithms_have_their_derivatives_in_order_and_argument(nu, x):
    log, exp = mpmath.log, mpmath.exp
    assert_matches(log_scaled_besseli, lambda v, s: log(mpmath.besseli(v, exp(s))) - exp(s), [nu, np.log(x)])
    assert_matches(log_scaled_besselk, lambda v, s: log(mpmath.besselk(v, exp(s))) + exp(s), [nu, np.log(x)])


@np.errstate(all="ignore")
def test_bessel_logarithms_take_arrays_that_span_both_methods():
    nu, x = np.arange(-3.0, 60, 7)[:, np.newaxis], np.geomspace(0.01, 1e6, 90)
    for function, scaled in ((log_scaled_besseli, special.ive), (log_scaled_besselk, special.kve)):
        np.testing.assert_allclose(function(nu, np.log(x))[0], np.log(scaled(nu, x)), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("function", [log_scaled_besseli, log_scaled_besselk])
@pytest.mark.parametrize("order", [0, 1])
@np.errstate(all="ignore")
def test_the_quick_way_for_a_constant_order_agrees_with_the_general_one(function, order):
    s, in_argument = np.log([1e-9, 0.3, 5, 39]), [0, 2, 5]
    quick, general = (np.array(function(nu, s))[in_argument] for nu in (order, float(order)))
    np.testing.assert_allclose(quick, general, rtol=1e-11, atol=5e-12)


@pytest.mark.parametrize("point", [(-25.0, 0.0), (0.3, 0.0), (3.0, -4.0), (1.0, 5.0)])
def test_zeta_has_its_derivatives_up_to_its_pole(point):
    def truth(t, log_q):
        s = 1 + mpmath.exp(t)
        return mpmath.log(mpmath.zeta(s, mpmath.exp(log_q))) + s * log_q

    assert_matches(log_scaled_zeta, truth, point)


@pytest.mark.parametrize("name", SPECS)
def test_a_typed_law_is_fitted_to_the_maximum_of_scipys_likelihood(name):
    law, truth = LAWS[name]
    y = law(*truth).rvs(300, random_state=0)
    fit = built(name).module.fit(None, y)
    estimates, errors = (np.array(list(part.values())) for part in (fit.estimates, fit.standard_errors))

    def loglik(at):
        return (law(*at).logpmf if name == "zipf" else law(*at).logpdf)(y).sum()

    assert fit.loglik == pytest.approx(loglik(estimates), rel=1e-9)
    for step in 1e-3 * np.diag(errors):
        assert abs(loglik(estimates + step) - loglik(estimates - step)) < 1e-6


@pytest.mark.parametrize(
    "loss",
    ["besselk(mu, y)", "besseli(mu, y)", "gammainc(mu, y)", "(1 - gammainc(y, mu))", "zeta(1 + y, mu)"],
)
def test_each_argument_can_be_regressed(loss):
    spec = {
        "loss": f"log({loss})",
        "support": "positive",
        "parameters": {"mu": {"domain": "positive", "link": "identity"}},
    }
    truth = {
        "besselk(mu, y)": lambda mu: special.kv(mu, 2.5),
        "besseli(mu, y)": lambda mu: special.iv(mu, 2.5),
        "gammainc(mu, y)": lambda mu: special.gammainc(mu, 2.5),
        "(1 - gammainc(y, mu))": lambda mu: special.gammaincc(2.5, mu),
        "zeta(1 + y, mu)": lambda mu: special.zeta(3.5, mu),
    }[loss]
    below, at, above = np.log(truth(60.3 + np.array([-1e-2, 0, 1e-2])))
    module = compile_spec(spec).module
    found = [float(f(2.5, 60.3)) for f in (module.loss, module.loss_gradient, module.loss_hessian)]
    np.testing.assert_allclose(
        found, [at, (above - below) / 2e-2, (above - 2 * at + below) / 1e-4], rtol=1e-5
    )


def test_the_styles_that_lack_a_function_name_it():
    with pytest.raises(derive.SpecError, match="besseli`, which PyTorch does not have"):
        built("von_mises").source_in("torch")
    standalone = built("von_mises").module_in("standalone")
    assert standalone.loss(0.1, 0.0, kappa=1e6) == pytest.approx(-stats.vonmises.logpdf(0.1, 1e6))
