"""Rules for products and powers in which one factor overflows while another vanishes.

In the examples, `at` is a Context and z, a and k are symbols.
"""

from functools import reduce

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import DECAYING, GROWING, Context, parts
from derive.lowering.rules.sums import absorb, factored
from derive.spec.functions import Abs


def log_sum(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return log(exp(a) + exp(b))."""
    if a.is_number or b.is_number:
        constant, other = (a, b) if a.is_number else (b, a)
        return constant + fn.Softplus(other - constant)
    return fn.LogAddExp(a, b)


def log_size(expr: sp.Expr, at: Context) -> sp.Expr:
    """Return the logarithm of a smooth bound on the expression's exponential growth."""
    if not at.overflows(expr):
        return sp.S.Zero
    if isinstance(expr, sp.exp):
        return expr.args[0]
    if isinstance(expr, GROWING):
        return (fn.Softplus if isinstance(expr, fn.Expm1) else fn.LogCosh)(expr.args[0])
    sizes = [log_size(part, at) for part in parts(expr)]
    if expr.is_Mul or expr.is_Pow:
        return sp.Add(*sizes) * (expr.exp if expr.is_Pow else 1)
    return reduce(log_sum, dict.fromkeys(sizes))


def exponential(exponent: sp.Expr, at: Context) -> sp.Expr:
    """Return exp(exponent), through expit where the rest of it cannot overflow."""
    shorter = absorb(exponent, at)
    exponent = exponent if shorter is None else shorter
    terms = [term.as_coeff_Mul() for term in sp.Add.make_args(exponent)]
    softpluses = [(c, f) for c, f in terms if isinstance(f, fn.Softplus) and c.is_Integer and c < 0]
    rest = sp.exp(exponent - sp.Add(*(c * f for c, f in softpluses)))
    if at.overflows(rest):
        return sp.exp(exponent)
    return rest * sp.Mul(*(fn.Expit(-f.args[0]) ** -c for c, f in softpluses))


def scaled(expr: sp.Expr, exponent: sp.Expr, at: Context) -> sp.Expr:
    """Return expr * exp(exponent), with the exponential taken into each term."""
    if exponent == 0:
        return expr
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((scaled(value, exponent, at), condition) for value, condition in expr.args))
    if isinstance(expr, sp.Abs):
        return Abs(scaled(expr.args[0], exponent, at))
    if isinstance(expr, fn.Expm1 | sp.sinh | sp.cosh):
        expr = expr.plain(*expr.args) if isinstance(expr, fn.Expm1) else expr.rewrite(sp.exp, deep=False)
    if expr.is_Add or isinstance(expr, sp.Max | sp.Min):
        return at.apply(expr.func(*(scaled(term, exponent, at) for term in expr.args)))
    return _fused(expr, exponent, at)


def _monomial_sign(factor: sp.Expr, at: Context) -> int:
    """Return the sign of a factor that has a stable logarithm of its own, and otherwise 0."""
    base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
    if isinstance(base, fn.Expm1) and power.is_Integer and power < 0:
        if at.signs.positive(base):
            return 1
        return int((-1) ** power) if at.signs.positive(-base) else 0
    return 1 if isinstance(base, (sp.exp, *DECAYING)) else 0


def _grow_together(factors: list[sp.Expr], at: Context) -> bool:
    """Whether all the exponentials in some factors rise and fall with each other."""
    found = []
    waiting = list(factors)
    while waiting:
        expr = waiting.pop()
        if isinstance(expr, sp.exp | fn.Expm1):
            found.append(sp.Add(*filter(at.moves, sp.Add.make_args(expr.args[0]))))
        elif at.is_exponential(expr) and (not parts(expr) or (expr.is_Pow and not expr.exp.is_positive)):
            return False
        else:
            waiting += parts(expr)
    rates = [factored(rate) for rate in found if rate != 0]
    return all(at.signs.positive(rate / rates[0]) for rate in rates)


def _fused(expr: sp.Expr, exponent: sp.Expr, at: Context) -> sp.Expr:
    """Return expr * exp(exponent) with one exponential, which goes into a sum if that is exponential too."""
    wild, rest = sp.sift(sp.Mul.make_args(expr), at.is_exponential, binary=True)
    sums = []
    for factor in wild:
        if sign := _monomial_sign(factor, at):
            rest.append(sign)
            exponent += at.log(sign * factor)
        else:
            sums.append(factor)
    if not sums or _grow_together([*sums, sp.exp(exponent)], at):
        return sp.Mul(*rest, *sums) * exponential(exponent, at)
    powers = sorted(
        (f.args if f.is_Pow else (f, sp.S.One) for f in sums), key=lambda p: bool(p[1].is_positive)
    )
    for base, power in powers[:-1]:
        size = log_size(base, at)
        rest.append(scaled(base, -size, at) ** power)
        exponent += power * size
    base, power = powers[-1]
    return sp.Mul(*rest) * scaled(base, exponent / power, at) ** power


def fuse(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Add the exponents of a product before taking exp.

    >>> fuse(sp.exp(z) * fn.Expit(-sp.exp(z)), at)
    exp(z - Softplus(exp(z)))
    >>> fuse((k - sp.exp(z)) ** 2 * sp.exp(-2 * z), at)
    (k*exp(-z) - 1)**2
    """
    if expr.is_Mul and at.overflows(expr) and len(list(filter(at.is_exponential, expr.args))) > 1:
        return _fused(expr, sp.S.Zero, at)
    return None


def power_by_log(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Take a reciprocal or a fractional power of an exponential through its logarithm.

    >>> power_by_log(1 / (1 + sp.exp(-z)), at), power_by_log((k * sp.exp(z)) ** a, at)
    (Expit(z), exp(a*(z + log(k))))
    """
    if not expr.is_Pow or (expr.exp.is_Integer and expr.exp > 0) or not at.is_exponential(expr.base):
        return None
    base, power = expr.args
    if isinstance(base, sp.cosh) and power.is_Integer:
        return fn.Sech(base.args[0]) ** -power
    positive, rest = sp.sift(sp.Mul.make_args(base), at.signs.positive, binary=True)
    if not positive or (base.is_Add and not at.overflows(base)) or isinstance(base, fn.Expm1):
        return None
    return sp.Mul(*rest) ** power * exponential(power * at.log(sp.Mul(*positive)), at)


def relative_expm1(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Divide out a factor that may be 0, as in the Box-Cox transform.

    >>> relative_expm1(fn.Expm1(a * z) / a, at)
    z*Exprel(a*z)
    """
    if not expr.is_Mul:
        return None
    divisors = [f.base for f in expr.args if f.is_Pow and f.exp == -1 and not at.signs.positive(Abs(f.base))]
    for factor in expr.args:
        if isinstance(factor, fn.Expm1 | fn.Pow1pm1):
            z = factor.args[0] if isinstance(factor, fn.Expm1) else factor.args[1] * fn.Log1p(factor.args[0])
            for divisor in divisors:
                for part in sp.Mul.make_args(sp.factor_terms(z)):
                    ratio = sp.cancel(part / divisor)
                    if ratio.is_number:
                        rest = sp.factor_terms(z) / part
                        return expr / factor * divisor * ratio * rest * fn.Exprel(z)
    return None


def zero_times_infinity(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Let a factor that is exactly 0 win over an infinite logarithm.

    >>> y = sp.Symbol("y", nonnegative=True)
    >>> zero_times_infinity(y * (sp.log(y) - z), at)
    -y*z + XLogY(y, y)
    """

    def touches_zero(part: sp.Expr) -> bool:
        return at.signs.nonnegative(part) and not at.signs.positive(part)

    def argument(log: sp.Expr) -> sp.Expr:
        return 1 + log.args[0] if isinstance(log, fn.Log1p) else log.args[0]

    def infinite_log(term: sp.Expr) -> bool:
        core = term.as_coeff_Mul()[1]
        is_log = isinstance(core, sp.log) or (isinstance(core, fn.Log1p) and not at.moves(core))
        return is_log and touches_zero(argument(core))

    if not expr.is_Mul:
        return None
    for factor in expr.args:
        logs, rest = sp.sift(sp.Add.make_args(factor), infinite_log, binary=True)
        other = expr / factor
        if logs and not at.signs.positive(Abs(other)):
            pairs = [term.as_coeff_Mul() for term in logs]
            return other * sp.Add(*rest) + sp.Add(*(c * fn.XLogY(other, argument(log)) for c, log in pairs))
    return None


def zero_times_overflow(expr: sp.Expr, at: Context) -> sp.Expr | None:
    """Let a data value that is exactly 0 win over an exponential that overflows.

    >>> y = sp.Symbol("y", nonnegative=True)
    >>> zero_times_overflow(y * sp.exp(z), Context(at.signs, fixed=[y]))
    Piecewise((0, Eq(y, 0)), (y*exp(z), True))
    """
    if expr.is_Mul and at.overflows(expr):
        for base, power in (factor.as_base_exp() for factor in expr.args):
            if base in at.fixed and power.is_positive and at.signs.interval(base).low == (0, True):
                return sp.Piecewise((0, sp.Eq(base, 0)), (expr, True))
    return None
