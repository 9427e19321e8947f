"""A hidden layer to its stage: a stable activation, and its slope, if possible in the unit's own output."""

import sympy as sp

from derive.errors import SpecError
from derive.lowering.curve import lower_curve
from derive.lowering.kernel import LayerStage
from derive.lowering.rewrite import stabilize
from derive.lowering.rules.factoring import tidy
from derive.spec.network import WEIGHTED_SUM
from derive.spec.types import CurveSpec
from derive.symbolic.calculus import derivative
from derive.symbolic.curve.structure import refuse_moving_jump
from derive.symbolic.intervals import Signs
from derive.symbolic.probes import value_at

OUTPUT = sp.Symbol("<a>", real=True)  # of a unit: the value of its activation
_Z = WEIGHTED_SUM.symbol
_GROWTH = sp.Symbol("<t>", positive=True)
_TRIALS = (sp.Rational(-97, 7), sp.Rational(-5, 7), sp.Rational(3, 7), sp.Rational(101, 7))


def _as_textbooks_write(polynomial: sp.Expr) -> sp.Expr:
    """Return the shorter of a polynomial's expanded form and its factors, which read 1 - a and not a - 1."""
    constant, factors = sp.factor_list(polynomial, OUTPUT)
    turned = []
    for factor, power in factors:
        sign = -1 if factor.subs(OUTPUT, 0).could_extract_minus_sign() else 1
        constant *= sign**power
        turned.append((sign * factor) ** power)
    return min(sp.Mul(constant, *turned), sp.expand(polynomial), key=sp.count_ops)


def slope_in_output(activation: sp.Expr) -> sp.Expr | None:
    """Return the slope as a polynomial in OUTPUT, if the activation is (p t + q)/(r t + s) in t = exp(c z).

    >>> slope_in_output(1 / (1 + sp.exp(-_Z))), slope_in_output(sp.tanh(_Z)), slope_in_output(sp.sin(_Z))
    (<a>*(1 - <a>), 1 - <a>**2, None)
    """
    in_exponentials = activation.replace(sp.tanh, lambda u: 1 - 2 / (sp.exp(2 * u) + 1))
    rates = [derivative(each.args[0], _Z) for each in sp.ordered(in_exponentials.atoms(sp.exp))]
    for rate in (multiple * rate for rate in rates if rate != 0 and not rate.has(_Z) for multiple in (1, 2)):
        ratio = in_exponentials.subs(_Z, sp.log(_GROWTH) / rate)
        if not ratio.is_rational_function(_GROWTH):
            continue
        top, bottom = sp.fraction(sp.cancel(ratio))
        equation = sp.Poly(top - OUTPUT * bottom, _GROWTH)
        if equation.degree() == 1:
            slope = rate * _GROWTH * sp.diff(top / bottom, _GROWTH)
            return _as_textbooks_write(sp.cancel(slope.subs(_GROWTH, -equation.TC() / equation.LC())))
    return None


def lower_layer(activation: CurveSpec) -> LayerStage:
    """Refuse an activation that has no value for some z, or that jumps. Lower any other as a curve."""
    formula = activation.formula
    defaults = {setting.symbol: setting.value for setting in activation.coefficients[1:]}
    for z in _TRIALS:
        if value_at(formula.expr, {**defaults, _Z: z}) is None:
            problem = f"`{formula.text}` has no real value at z = {float(z):.3g}, and z can be any number"
            raise SpecError(problem, "hidden")
    try:
        refuse_moving_jump(activation)
    except SpecError:
        raise SpecError(f"`{formula.text}` jumps, which no gradient can see", "hidden") from None
    values = lower_curve(activation, sp.Dummy("y")).values
    signs = Signs.of((), activation.coefficients)
    slope = stabilize(tidy(values.first[0], signs), signs)
    return LayerStage(activation, values.value, slope, slope_in_output(formula.expr))
