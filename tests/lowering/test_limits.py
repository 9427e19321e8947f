"""A formula that is 0/0, or 0 times infinity, at one place has its limit there, and its digits nearby."""

import mpmath
import numpy as np
import pytest
from mpmath import cos, erf, exp, log, mpf, sin, sqrt, tanh

import derive

pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow
BESIDE = mpf(10) ** -40  # the reference is taken this far from each point, in many more digits
OFFSETS = (0.0, 1e-12, -1e-7, 1e-4, -0.01, 0.2, -0.3, 2.0)
CONTINUOUS_BERNOULLI = {
    "density": "log((1-lam)/lam)/(1-2*lam)*lam^y*(1-lam)^(1-y)",
    "predicts": "lam",
    "support": [0, 1],
    "parameters": {"lam": "unit"},
}
BARRON = {
    "loss": "abs(a-2)/a*(((e/c)^2/abs(a-2) + 1)^(a/2) - 1)",
    "parameters": {"a": {"domain": "real", "value": 1}, "c": {"domain": "positive", "value": 1}},
}


def derivatives(function, at):
    with mpmath.workdps(250):
        return [float(value) for value in mpmath.diffs(function, mpf(at) + BESIDE, 2)]


def loss_terms(module, y, eta, **others):
    return [float(f(y, eta, **others)) for f in (module.loss, module.loss_gradient, module.loss_hessian)]


def tilted_uniform(y, eta):
    return -eta * y + log((exp(eta) - 1) / eta)


@pytest.mark.parametrize(
    ("spec", "reference"),
    [
        pytest.param(CONTINUOUS_BERNOULLI, tilted_uniform, marks=slow),
        ({"loss": "1 - sin(e)/e"}, lambda y, eta: 1 - sin(y - eta) / (y - eta)),
        ({"loss": "1 - sin(e)/e if e != 0 else 0"}, lambda y, eta: 1 - sin(y - eta) / (y - eta)),
        pytest.param(
            {**CONTINUOUS_BERNOULLI, "density": "2*atanh(1-2*lam)/(1-2*lam)*lam^y*(1-lam)^(1-y)"},
            tilted_uniform,
            marks=slow,
        ),
        ({"loss": "mu/tanh(mu) - y*mu"}, lambda y, eta: eta / tanh(eta) - y * eta),
        ({"loss": "(1/mu - 1/(exp(mu) - 1) - y)^2"}, lambda y, eta: (1 / eta - 1 / (exp(eta) - 1) - y) ** 2),
        pytest.param({"loss": "-erf(e)/e"}, lambda y, eta: -erf(y - eta) / (y - eta), marks=slow),
        pytest.param(
            {
                "density": "k*exp(k*y)/(exp(k) - 1)",
                "predicts": "k",
                "support": [0, 1],
                "parameters": {"k": "real"},
            },
            tilted_uniform,
            marks=slow,
        ),
    ],
)
def test_a_loss_and_its_derivatives_pass_through_a_removable_point(spec, reference):
    module = derive.build(spec)
    for eta in (*OFFSETS, *(0.3 + offset for offset in OFFSETS)):
        expected = derivatives(lambda at: reference(mpf(0.3), at), eta)
        assert loss_terms(module, 0.3, eta) == pytest.approx(expected, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("support", [[0, 1], "binary"])
def test_a_divergence_is_finite_at_both_ends_of_its_support(support):
    loss = "y*log(y/mu) + (1-y)*log((1-y)/(1-mu))"
    module = derive.build({"loss": loss, "support": support, "parameters": {"mu": "unit"}})
    assert module.loss(np.array([1.0, 0.0]), 1.0) == pytest.approx([0.313262, 1.313262], abs=1e-6)


def test_a_deviance_is_finite_where_every_trial_succeeds():
    loss = "y*log(y/(n*mu)) + (n-y)*log((n-y)/(n - n*mu))"
    module = derive.build({"loss": loss, "support": "count", "data": ["n"], "parameters": {"mu": "unit"}})
    p = 1 / (1 + np.exp(-1))
    assert loss_terms(module, 5, 1.0, n_=5) == pytest.approx([-5 * np.log(p), 5 * (p - 1), 5 * p * (1 - p)])


def test_a_setting_may_lie_where_the_formula_has_only_a_limit():
    barron = derive.build(BARRON)
    assert loss_terms(barron, 3.0, 0.0, a=2, c=2) == pytest.approx([9 / 8, -3 / 4, 1 / 4])
    assert barron.loss(3.0, 0.0, a=0, c=2) == pytest.approx(np.log(9 / 8 + 1))
    assert barron.fit(None, [1.0, 2.0, 9.0], fixed={"a": 2}).intercept == pytest.approx(4)


@slow
@pytest.mark.parametrize(
    "loss", ["(y^b + (b-1)*mu^b - b*y*mu^(b-1))/(b*(b-1))", "y^b/(b*(b-1)) + mu^b/b - y*mu^(b-1)/(b-1)"]
)
def test_one_formula_may_have_two_limits(loss):
    parameters = {"mu": "positive", "b": {"domain": "real", "value": 1.5}}
    module = derive.build({"loss": loss, "support": [0, np.inf], "parameters": parameters})
    mu = np.exp(0.5)
    for y in (3.0, 1.0):
        assert loss_terms(module, y, 0.5, b_=1) == pytest.approx([y * np.log(y / mu) - y + mu, mu - y, mu])
        assert loss_terms(module, y, 0.5, b_=0) == pytest.approx(
            [y / mu - np.log(y / mu) - 1, 1 - y / mu, y / mu]
        )
    assert loss_terms(module, 0.0, 0.5, b_=1) == pytest.approx([mu, mu, mu])


@pytest.mark.parametrize(
    ("curve", "place", "reference"),
    [
        ("A*sin(w*x)/(w*x)", 0.0, lambda x, w: sin(w * x) / (w * x)),
        ("A*(x - w)/(1 - exp(-(x - w)/10))", 1.5, lambda x, w: (x - w) / (1 - exp(-(x - w) / 10))),
        pytest.param(
            "A*(3*(sin(w*x) - w*x*cos(w*x))/(w*x)^3)^2",
            0.0,
            lambda x, w: (3 * (sin(w * x) - w * x * cos(w * x)) / (w * x) ** 3) ** 2,
            marks=slow,
        ),
        pytest.param(
            "A*(exp(-w*2) - exp(-x*2))/(x - w)",
            1.5,
            lambda x, w: (exp(-w * 2) - exp(-x * 2)) / (x - w),
            marks=slow,
        ),
        pytest.param("A*(sqrt(4 + w*x) - 2)/x", 0.0, lambda x, w: (sqrt(4 + w * x) - 2) / x, marks=slow),
        pytest.param("A*log(1 + w*x)/(w*x)", 0.0, lambda x, w: log(1 + w * x) / (w * x), marks=slow),
    ],
)
def test_a_curve_and_its_derivatives_pass_through_a_removable_point(curve, place, reference):
    kernel = derive.build({"curve": curve, "data": ["x"]}).MODEL.curve.kernel
    for x in (place + offset for offset in OFFSETS):
        with np.errstate(all="ignore"):
            value, _, slope, _, _, curvature = kernel(2, *map(np.float64, (x, 1.0, 1.5)))
        expected = derivatives(lambda w, x=x: reference(x - BESIDE, w), 1.5)
        assert [value, slope, curvature] == pytest.approx(expected, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize(
    ("curve", "shape"),
    [
        ("A*x*log(x/w)", lambda x: x * np.log(x / 1.5)),
        ("A*exp(-w/x)", lambda x: np.exp(-1.5 / x)),
        pytest.param("A*exp(-w/x)/sqrt(x)", lambda x: np.exp(-1.5 / x) / np.sqrt(x), marks=slow),
        pytest.param("A*exp(-log(x/w)^2)/x", lambda x: np.exp(-(np.log(x / 1.5) ** 2)) / x, marks=slow),
    ],
)
def test_a_curve_is_fitted_to_a_row_at_which_it_has_only_a_limit(curve, shape):
    module = derive.build({"curve": curve, "data": ["x"], "parameters": {"w": "positive"}})
    x = np.linspace(0, 5, 21)
    fit = module.fit(x, np.r_[0, 3 * shape(x[1:])] + 1e-6 * np.cos(9 * x))
    assert [fit.estimates["A"], fit.estimates["w"]] == pytest.approx([3, 1.5], rel=1e-4)


def test_a_divisor_whose_zeros_are_not_real_is_left_alone():
    kernel = derive.build({"curve": "V*x^h/(K^h + x^h)", "data": ["x"]}).MODEL.curve.kernel
    assert kernel(0, *np.full(4, 2.0))[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "x", "limit", "slope"),
    [
        ("tanh(sqrt(k*x))/sqrt(k*x)", 0, 1, 0),
        ("2*besseli(1, k*x)/(k*x)", 0, 1, 0),
        ("sin(k*x/2)^2/sin(x/2)^2", 0, 9, 6),
        ("(k + (1 - x)*log(1 - x))", 1, 3, 1),
    ],
)
def test_a_curve_has_its_limit_at_a_value_of_the_data(shape, x, limit, slope):
    module = derive.build({"curve": f"A*{shape}", "data": ["x"], "parameters": {"k": "positive"}})
    with np.errstate(all="ignore"):
        terms = module.MODEL.curve.kernel(1, *map(np.float64, (x, 1, 3)))
    assert list(map(float, terms)) == pytest.approx([limit, limit, slope])
