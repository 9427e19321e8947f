import pytest
import sympy as sp

from derive.lowering.rules.differences import Differences

x, step = sp.symbols("x step", real=True)


@pytest.mark.parametrize(
    "expr",
    [
        x**3 - 2 * x,
        1 / (1 + x**2),
        sp.sqrt(x + 1),
        x ** sp.Rational(7, 3),
        x * sp.exp(-x),
        2**x,
        sp.log(3 * x),
    ]
    + [sp.sin(x), sp.cos(2 * x), sp.cosh(x) * sp.sinh(x), sp.atan(x), sp.asinh(x)],
)
def test_a_change_equals_the_subtraction(expr):
    point, at = sp.Rational(3, 2), sp.Rational(11, 5)
    change = Differences(x, point, step).change(expr).xreplace({x: at, step: at - point})
    assert float(change) == pytest.approx(float(expr.subs(x, at) - expr.subs(x, point)), rel=1e-14)
