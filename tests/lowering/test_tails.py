"""Values at which plain differentiation overflows or cancels. The right ones are exact or from mpmath."""

import math
import random
from importlib import import_module

import mpmath
import numpy as np
import pytest
from scipy import stats

import derive
from derive.spec.functions import FUNCTIONS
from tests.formulas import CATALOG_MODELS, TYPED, artifact

SCALE = math.exp(0.25)


@pytest.mark.parametrize(
    ("name", "function", "y", "eta", "parameters", "expected"),
    [
        ("poisson", "loss", 0, 40, {}, 2.3538526683701999e17),
        ("logistic", "loss", 0, 40, {}, 40.0),
        ("logistic", "loss_hessian", 0, -800, {}, 0.0),
        ("log_cosh", "loss", 800, 0, {}, 799.30685281944005),
        ("log_cosh", "loss", 1e-8, 0, {}, 5.0000000000000001e-17),
        ("linex", "loss", 1e-8, 0, {}, 5.0000000166666669e-17),
        ("probit", "loss", 1, -40, {}, 804.60844201375379),
        ("probit", "loss_gradient", 1, -40, {}, -40.024968847207264),
        ("probit", "loss_hessian", 1, -1e5, {}, 0.9999999999),
        ("skew_normal", "loss_hessian", -2, 0.75, {"s": SCALE, "a": 3}, 5.94917069036749),
        ("cloglog", "loss", 1, -40, {}, 40.0),
        ("cloglog", "loss", 1, 800, {}, 0.0),
        ("beta", "loss", 0.25, -800, {"phi": SCALE}, 798.4454146593819),
        ("zero_inflated_poisson", "loss_gradient", 0, 800, {"p_zero": 0.3}, 0.0),
        ("normal_interval", "loss", 0, -40, {}, 765.08315656437754 + math.log(2)),
        ("negative_binomial", "loss", 3, 0.75, {"theta": 1e15}, -stats.poisson.logpmf(3, math.exp(0.75))),
        ("student_t", "loss", 3, 1, {"sigma": 1, "nu": 1e15}, -stats.norm.logpdf(2)),
        ("inverse_gaussian", "loss", 0.5, 800, {"lam": SCALE}, 1.0382431790524963),
        ("tukey", "loss", 1e-9, 0, {}, 5e-19),
        ("pseudo_huber", "loss", 1, 0, {"delta": 1e9}, 0.5),
        ("gompertz_by_rate", "loss_hessian", 1e-9, 20, {"g": 1}, math.exp(20) * math.expm1(1e-9)),
        ("gompertz_by_rate", "loss_hessian", 2, 0, {"g": 1e-15}, 2.0),
        ("gompertz_by_rate", "loss_hessian", 803, -800, {"g": 1}, math.exp(3)),
        ("scaled_sinh", "loss_hessian", -1e-9, 20, {}, math.exp(20) * math.sinh(-1e-9)),
        ("scaled_sinh", "loss_hessian", 1e-9, 20, {}, math.exp(20) * math.sinh(1e-9)),
        ("poisson_deviance", "loss", 0, 1, {}, math.e),
        ("tweedie", "loss", 0, -800, {}, 10 * math.exp(-80)),
    ],
)
def test_known_values(name, function, y, eta, parameters, expected):
    module = artifact(name).module if name in TYPED else import_module(f"derive.generated.{name}")
    assert getattr(module, function)(y, eta, **parameters) == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_logarithm_is_not_split_over_a_negative_factor():
    module = derive.build({"loss": "log((y - mu)^2)"})
    assert module.loss(1, 3) == pytest.approx(1.3862943611198906, rel=1e-15)


@pytest.mark.parametrize("name", [*CATALOG_MODELS, *TYPED])
def test_value_gradient_and_hessian_match_mpmath(name):
    findings = artifact(name).check_code(True)
    assert findings and all(finding.passed for finding in findings), findings


# How each function's argument is brought into its domain.
POSITIVE, WITHIN_ONE = "(1/2 + ({})^2)", "(sin({})/2)"
HIGHER = ["besseli", "besselk", "gammainc", "gammaincc", "voigt", "zeta"]  # too slow in mpmath to be nested
DOMAINS = {
    **dict.fromkeys(HIGHER, "(3 + cos({}))"),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sqrt"], POSITIVE),
    **dict.fromkeys(["gamma", "loggamma", "beta", "factorial"], "(2 + cos({}))"),
    **dict.fromkeys(["asin", "acos", "atanh", "tan", "binomial"], WITHIN_ONE),
    "sign": "(3 + sin({}))",
}
PLAIN = {
    **{name: getattr(mpmath, name, None) for name in FUNCTIONS},
    "abs": abs,
    "gammainc": lambda a, x: mpmath.gammainc(a, 0, x) / mpmath.gamma(a),
    "gammaincc": lambda a, x: mpmath.gammainc(a, x) / mpmath.gamma(a),
    "erfcx": lambda z: mpmath.exp(z**2) * mpmath.erfc(z),
    "voigt": lambda x, s, g: mpmath.re(PLAIN["erfcx"]((g - 1j * x) / (s * 2**0.5))) * mpmath.npdf(0, 0, s),
    "min": min,
    "max": max,
    "phi": mpmath.npdf,
    "Phi": mpmath.ncdf,
    "log2": lambda z: mpmath.log(z) / mpmath.log(2),
    "expit": lambda z: 1 / (1 + mpmath.exp(-z)),
    "softplus": lambda z: mpmath.log(1 + mpmath.exp(z)),
}


def random_call(rng, name, depth):
    def argument():
        leaf = rng.choice(["e", "(e/c)", "(1 - e)", "(mu*y/3)"])
        inner = random_call(rng, rng.choice(sorted(FUNCTIONS.keys() - HIGHER)), depth - 1) if depth else leaf
        return DOMAINS.get(name, "{}").format(
            f"({inner} {rng.choice('+-*')} {rng.choice(['c', 'e', '2'])}/3)"
        )

    return f"{name}({', '.join(argument() for _ in range(FUNCTIONS[name].arity or 2))})"


@pytest.mark.filterwarnings("ignore::derive.AccuracyWarning")  # of the far tails; this test stays near 0
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.slow
def test_random_formulas_have_the_derivatives_that_mpmath_finds(name):
    rng = random.Random(name)
    formula = f"c*e^2 + e*{random_call(rng, name, depth=0 if name in HIGHER else 1)}"
    module = derive.build({"loss": formula, "parameters": {"c": 1.25}})
    code = compile(formula.replace("^", "**"), "<test>", "eval")
    for y, eta in np.random.default_rng(0).uniform(-1.5, 1.5, (3, 2)):
        with mpmath.workdps(40):

            def plain(mu, y=y):
                return eval(code, {**PLAIN, "y": y, "mu": mu, "e": y - mu, "c": mpmath.mpf(1.25)})

            expected = [float(value) for value in mpmath.diffs(plain, mpmath.mpf(eta), 2)]
        emitted = [module.loss(y, eta), module.loss_gradient(y, eta), module.loss_hessian(y, eta)]
        np.testing.assert_allclose(emitted, expected, rtol=1e-8, atol=1e-12, err_msg=formula)
