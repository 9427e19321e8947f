"""The stable form of an expression: equal on paper, and accurate in floating point far into the tails."""

from collections.abc import Collection

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context, Rule
from derive.lowering.rules import higher_functions, logarithms, products, sums, through_zero
from derive.spec.functions import Abs, loggamma, sign
from derive.symbolic.calculus import LogOrZero
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import as_gammas


def _own_functions(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Hand each logarithm to the log rules, and swap in the functions whose derivatives are safe."""
    if isinstance(expr, sp.log) or (isinstance(expr, LogOrZero) and at.signs.positive(expr.args[0])):
        return at.log(expr.args[0])
    if isinstance(expr, fn.Log1p) and at.overflows(expr.args[0]):
        return at.log(1 + expr.args[0])
    if isinstance(expr, sp.atanh) and expr.args[0].is_Add and at.is_exponential(expr.args[0]):
        above, below = (at.log(at.rewrite(1 + side * expr.args[0])) for side in (1, -1))
        return (above - below) / 2
    if isinstance(expr, sp.beta | sp.binomial | sp.factorial):
        return as_gammas(expr)
    if isinstance(expr, sp.Abs) and at.signs.nonnegative(expr.args[0]):
        return expr.args[0]
    if isinstance(expr, fn.LogRising) and expr.args[1] == 0:
        return sp.S.Zero
    if isinstance(expr, fn.Trigamma) and at.overflows(expr.args[0]):
        return fn.ScaledTrigamma(expr.args[0]) * at.apply(1 / expr.args[0])
    if isinstance(expr, fn.TrigammaRise) and at.overflows(expr.args[0]):
        return fn.ScaledTrigammaRise(*expr.args) * at.apply(expr.args[0] ** -2)
    if expr.is_Pow and at.moves(expr.exp) and not at.moves(expr.base) and at.signs.positive(expr.base):
        return sp.exp(expr.exp * at.log(expr.base))
    own = {sp.tanh: fn.Tanh, sp.Abs: Abs, sp.sign: sign, sp.loggamma: loggamma}.get(expr.func)
    return None if own is None else own(*expr.args)


def _known_target(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """In the case y == 0, write 0 for y."""
    if not isinstance(expr, sp.Piecewise):
        return None
    cases = []
    for value, condition in expr.args:
        if isinstance(condition, sp.Eq) and condition.lhs in at.fixed and condition.rhs.is_number:
            known = value.xreplace({condition.lhs: condition.rhs})
            value = value if known.has(sp.nan, sp.zoo) else at.rewrite(known)
        cases.append((value, condition))
    return sp.Piecewise(*cases)


def _log_gamma(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Step away from the pole at 0, to which the argument may underflow."""
    if not isinstance(expr, sp.loggamma):
        return None
    (a,) = expr.args
    if at.is_exponential(a) and at.signs.positive(a) and at.signs.interval(a).low.at == 0:
        return fn.LogGamma(1 + a) - at.log(a)
    return fn.LogGamma(a)


RULES: tuple[Rule, ...] = (
    _own_functions,
    _known_target,
    higher_functions.by_logarithm,
    higher_functions.by_moments,
    higher_functions.cancel_squares,
    higher_functions.other_tail,
    products.power_by_log,
    products.relative_expm1,
    products.fuse,
    products.zero_times_infinity,
    sums.complement,
    sums.minus_one,
    sums.absorb,
    sums.rising_factorial,
)
LOG_RULES: tuple[Rule, ...] = (
    through_zero.log_of_lower_tail,
    logarithms.log_of_function,
    logarithms.log_of_cases,
    logarithms.log_of_table,
    logarithms.log_of_interval,
    logarithms.log_of_exponentials,
    logarithms.log_of_divided_difference,
    logarithms.log_of_large,
    logarithms.log_of_one_plus,
    logarithms.log_of_signed_expm1,
)


def stabilize(expr: sp.Expr, signs: Signs, fixed: Collection[sp.Symbol] = ()) -> sp.Expr:
    """Return the stable form. Apply it before differentiating, and again to each derivative.

    `fixed` holds the symbols that will not be differentiated by, which may therefore be 0 inside a log.
    """
    at = Context(signs, RULES, LOG_RULES, fixed)
    # The second pass sees the sums that the first made by splitting logarithms.
    expr = at.rewrite(at.rewrite(expr))
    # Last, since a log-gamma is better joined with another than shifted alone.
    return Context(signs, (_log_gamma,), LOG_RULES, fixed).rewrite(expr)


def stable_log(expr: sp.Expr, signs: Signs, fixed: Collection[sp.Symbol] = ()) -> sp.Expr:
    """Return the stable form of log(expr)."""
    at = Context(signs, RULES, LOG_RULES, fixed)

    def inner(part: sp.Expr) -> sp.Expr:
        """Leave the products and powers at the top alone: the logarithm takes them apart exactly."""
        if isinstance(part, sp.Piecewise):
            return sp.Piecewise(*((inner(value), at.rewrite(condition)) for value, condition in part.args))
        if part.is_Pow:
            return sp.Pow(inner(part.base), at.rewrite(part.exp))
        return sp.Mul(*map(inner, part.args)) if part.is_Mul else at.rewrite(part)

    return stabilize(at.log(inner(expr)), signs, fixed)
