import pytest
import sympy as sp

from derive.spec.loading import load
from derive.symbolic.distribution import cdf, sympy_integrate
from derive.symbolic.intervals import Signs
from derive.symbolic.probes import trial_values
from derive.symbolic.transform import derive_transform

SHAPES = {"a": "positive", "s": "positive"}


def quick_cdf(density, support, parameters):
    spec = load({"kind": "transform", "density": density, "support": support, "parameters": parameters})
    signs, trials = Signs.of([spec.feature], spec.parameters), trial_values(spec.parameters, "near")
    tails = cdf.integrate_tails(spec.formula.expr, spec.x, spec.support, signs, trials)
    if tails is None:
        return None
    shapes = dict(zip([p.symbol for p in spec.parameters], (2.5, 3), strict=True))
    return tails.cdf.subs({spec.x: 0.7} | shapes)


@pytest.mark.parametrize(
    ("density", "support", "expected"),
    [
        ("a/s*(1 + x/s)^(-a - 1)", "positive", 1 - (1 + 0.7 / 3) ** -2.5),
        ("a/s*(x/s)^(a - 1)/(1 + (x/s)^a)^2", "positive", 1 / (1 + (0.7 / 3) ** -2.5)),
        ("a*s*x^(a - 1)*(1 - x^a)^(s - 1)", "unit", 1 - (1 - 0.7**2.5) ** 3),
        ("exp(-abs(x - a)/s)/(2*s)", "real", sp.exp(-0.6) / 2),
        ("exp(-(x - a)/s - exp(-(x - a)/s))/s", "real", sp.exp(-sp.exp(0.6))),
        ("1/(4*s*cosh((x - a)/(2*s))^2)", "real", 1 / (1 + sp.exp(0.6))),
        ("s/(pi*(s^2 + (x - a)^2))", "real", 0.5 + sp.atan(-0.6) / sp.pi),
    ],
)
def test_common_shapes_with_parameters(density, support, expected):
    assert float(quick_cdf(density, support, SHAPES)) == pytest.approx(float(expected), rel=1e-13)


def test_the_quick_rules_give_up():
    assert quick_cdf("exp(-sqrt(1 + x^2))", "real", {}) is None


def test_a_wrong_antiderivative_is_not_trusted(monkeypatch):
    monkeypatch.setattr(cdf, "sympy_antiderivative", lambda expr, x: x**3 / sp.pi**2)
    assert (
        derive_transform(load({"kind": "transform", "density": "x*sin(x)/pi", "support": [0, "pi"]})).cdf
        is None
    )


def test_sympy_gets_a_turn_and_is_stopped_in_time(monkeypatch):
    x = sp.Symbol("x", real=True)
    assert sympy_integrate.sympy_antiderivative(x * sp.cos(x), x) == x * sp.sin(x) + sp.cos(x)
    monkeypatch.setattr(sympy_integrate, "TIME_LIMIT", 0.01)
    assert sympy_integrate.sympy_antiderivative(x * sp.cos(2 * x), x) is None
