"""Rules for the logarithm of what is not a product: each takes x and returns log(x).

In the examples, `at` is a Context and z, a and k are symbols.
"""

from functools import reduce
from itertools import pairwise

import sympy as sp
from sympy.core.relational import Relational

from derive.lowering import functions as fn
from derive.lowering.context import Context
from derive.lowering.rules.products import log_size, log_sum, scaled
from derive.spec.functions import Phi
from derive.symbolic.equations import isolate

_MOST_FOLDED_CASES = 3  # folding multiplies their numbers of branches
_MOST_OPERATIONS_TO_FACTOR = 40  # a longer product is slow to factor


def _log_one_minus_exp(z: sp.Expr, at: Context) -> sp.Expr:
    """Return log(1 - exp(-z))."""
    vanishes = at.is_exponential(z) or any(isinstance(f, fn.Softplus) for f in sp.Mul.make_args(z))
    has_log = at.signs.positive(z) or at.has_smooth_log(z)
    if vanishes and (has_log or (z.is_Add and all(map(at.is_exponential, z.args)))):
        return fn.LogGompertz(at.log(z))
    # The logarithm is real only if z is positive, and so then is whatever multiplies an exponential in it.
    exponentials, rest = sp.sift(sp.Mul.make_args(z), lambda f: isinstance(f, sp.exp), binary=True)
    if vanishes and exponentials and not any(map(at.is_exponential, rest)):
        return fn.LogGompertz(at.log(sp.Mul(*exponentials)) + fn.PlainLog(sp.Mul(*rest)))
    return fn.Log1mExp(z)


def log_of_function(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Use the function that was written for this logarithm.

    >>> log_of_function(Phi(z), at), log_of_function(-fn.Expm1(-sp.exp(z)), at)
    (LogPhi(z), LogGompertz(z))
    """
    if isinstance(-x, fn.Expm1):
        return _log_one_minus_exp(-(-x).args[0], at)
    if not x.is_Function:
        return None
    z = x.args[0]
    if isinstance(x, fn.Expm1):
        return z + _log_one_minus_exp(z, at)
    if isinstance(x, sp.sinh):
        return z + _log_one_minus_exp(2 * z, at) - sp.log(2)
    if isinstance(x, fn.Tanh) and at.is_exponential(z) and at.signs.positive(z):
        return _log_one_minus_exp(2 * z, at) - fn.Softplus(-2 * z)
    if isinstance(x, sp.atan) and at.is_exponential(z) and at.signs.positive(z):
        return fn.LogAtanExp(at.log(z))
    if isinstance(x, fn.AtanTail) and isinstance(z, sp.sinh):
        return sp.log(2) + fn.LogAtanExp(z.args[0])
    if isinstance(x, fn.AtanTail) and at.is_exponential(z) and at.signs.positive(-z):
        return fn.LogAtanExp(-at.log(-z))
    logs = {
        fn.Natural: lambda: z,
        fn.Expit: lambda: -fn.Softplus(-z),
        fn.Softplus: lambda: fn.LogSoftplus(z),
        fn.Exprel: lambda: fn.LogExprel(z),
        fn.Mills: lambda: fn.LogMills(z),
        fn.Sech: lambda: -fn.LogCosh(z),
        sp.cosh: lambda: fn.LogCosh(z),
        Phi: lambda: fn.LogPhi(z),
    }
    return logs[x.func]() if x.func in logs else None


def log_of_cases(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Take the logarithm case by case, so that a case of value 0 has slope 0.

    >>> log_of_cases(sp.Max(0, z), at)
    Piecewise((log(z), z > 0), (-oo, True))
    """
    if isinstance(x, sp.Max) and sp.S.Zero in x.args:
        rest = x.func(*(argument for argument in x.args if argument != 0))
        return sp.Piecewise((at.log(rest), rest > 0), (-sp.oo, True))
    if not 0 < len(x.atoms(sp.Piecewise)) <= _MOST_FOLDED_CASES:
        return None
    folded = sp.piecewise_fold(x)
    if not isinstance(folded, sp.Piecewise):
        return None
    # A sum that folding has made, such as 1 less a case of a CDF, has met no rule yet.
    cases = ((at.rewrite(value) if value.is_Add else value, condition) for value, condition in folded.args)
    return at.log(sp.Piecewise(*cases))


def log_of_table(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Take the logarithm between the numbers that a data column is compared with, however many there are.

    >>> table = sum(sp.Piecewise((k + j, sp.Eq(z, j)), (0, True)) for j in (0, 2))
    >>> log_of_table(table, Context(at.signs, fixed=[z]))
    Piecewise((log(k), Eq(z, 0)), (log(k + 2), Eq(z, 2)), (-oo, True))
    """
    tests = [r for r in sp.ordered(x.atoms(Relational)) if len(r.free_symbols) == 1 and not at.moves(r)]
    if not tests:
        return None
    (column,) = tests[0].free_symbols
    roots = {r: isolate(r.lhs - r.rhs, column, sp.S.Zero) for r in tests if r.has(column)}
    roots = {r: found for r, found in roots.items() if found and (r.lhs - r.rhs).is_polynomial(column)}
    points = sorted({root for found in roots.values() for root in found if root.is_real})
    if not points:
        return None

    def case_at(point: sp.Expr) -> sp.Expr:
        return x.xreplace({r: r.xreplace({column: point}) for r in roots})

    inner = [(low + high) / 2 for low, high in pairwise(points)]
    between = [case_at(point) for point in (points[0] - 1, *inner, points[-1] + 1)]
    single, ranges = [], []
    for point, (below, above) in zip(points, pairwise(between), strict=True):
        value = case_at(point)
        if value not in (below, above):
            single.append((value, sp.Eq(column, point)))
        if below != above:
            ranges.append((below, column <= point if value == below else column < point))
    cases = [*single, *ranges, (between[-1], True)]
    return sp.Piecewise(*((at.log(value), condition) for value, condition in cases))


def log_of_interval(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Take the difference of two values of a symmetric CDF in the tail where both are small.

    >>> log_of_interval(fn.Expit(z + 1) - fn.Expit(z), at)
    -Softplus(z) - Softplus(-z - 1) + Log1mExp(1)
    """
    if not x.is_Add or len(x.args) != 2:
        return None
    x = x.replace(sp.erf, lambda z: 2 * Phi(sp.sqrt(2) * z) - 1)
    x = x.replace(fn.Tanh, lambda z: 2 * fn.Expit(2 * z) - 1)
    ends = [
        term.as_independent(Phi, fn.Expit, as_Add=False)
        for term in sp.Add.make_args(sp.expand_mul(x, deep=False))
    ]
    if len(ends) != 2:
        return None
    (c, upper), (d, lower) = sorted(ends, key=lambda end: not at.signs.positive(end[0]))
    if (
        c != -d
        or upper.func != lower.func
        or not isinstance(upper, Phi | fn.Expit)
        or not at.signs.positive(c)
    ):
        return None
    a = upper.args[0]
    b = lower.args[0]
    width = sp.expand_mul(a - b)
    if isinstance(upper, fn.Expit):
        return at.log(c) - fn.Softplus(-a) - fn.Softplus(b) + fn.Log1mExp(width)
    middle = sp.expand_mul(a + b) / 2
    near, far = (fn.LogPhi(side * width / 2 - fn.Side(middle) * middle) for side in (1, -1))
    share = fn.LogTailMass if at.overflows(middle) else fn.Log1mExp  # whose slope no rule takes apart
    return at.log(c) + near + share(near - far)


def log_of_exponentials(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Add and subtract in log space, as for a mixture.

    >>> log_of_exponentials(k * sp.exp(z) + sp.exp(-(z**2)), at)
    LogAddExp(z + log(k), -z**2)
    """
    if not x.is_Add or not (at.is_exponential(x) or x.has(sp.gamma)):
        return None
    added, others = sp.sift(x.args, at.has_smooth_log, binary=True)
    taken = [-term for term in others]
    if sum(term.has(sp.Piecewise) and not at.signs.positive(term) for term in added) > 1:
        return None  # two terms may both be 0, and the difference of their logarithms has no value
    if not added or not all(map(at.has_smooth_log, taken)):
        return None
    if taken and not at.overflows(x) and not all(map(at.is_exponential, x.args)):
        return None  # as in 1 - exp(-z^2)/2, where nothing overflows and the sum cannot underflow
    total = reduce(log_sum, map(at.log, sorted(added, key=sp.default_sort_key)))
    return total + _log_one_minus_exp(total - reduce(log_sum, map(at.log, taken)), at) if taken else total


def log_of_large(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Divide whatever else may overflow by a bound on its size.

    >>> log_of_large(sp.exp(z) + z, at)
    Softplus(z) + log(z*Expit(-z) + Expit(z))
    """
    size = log_size(x, at)
    return None if size == 0 else size + sp.log(scaled(x, -size, at))


def log_of_one_plus(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Keep the digits of a small term beside 1.

    >>> log_of_one_plus(1 + z**2, at)
    Log1p(z**2)
    """
    return fn.Log1p(x - 1) if x.is_Add and sp.S.One in x.args else None


def log_of_divided_difference(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Cancel the signs of a product against those of its differences of two exponentials.

    >>> log_of_divided_difference((sp.exp(3 * z) - sp.exp(z)) / z, at)
    z + LogExprel(2*z) + log(2)
    """
    if not x.is_Mul or sp.count_ops(x) > _MOST_OPERATIONS_TO_FACTOR:
        return None
    logs = []
    rest = x
    for factor in x.args:
        base, power = factor.as_base_exp()
        added, taken = sp.sift(sp.Add.make_args(base), at.signs.positive, binary=True)
        is_difference = len(added) == len(taken) == 1 and at.signs.positive(-taken[0])
        if is_difference and abs(power) == 1 and at.is_exponential(base):
            low = at.log(-taken[0])
            gap = at.log(added[0]) - low
            logs.append(power * (low + fn.LogExprel(gap)))
            rest = rest / factor * gap**power
    if logs and at.has_smooth_log(rest := sp.factor(rest)):
        return sp.Add(at.log(rest), *logs)
    return None


def log_of_signed_expm1(x: sp.Expr, at: Context) -> sp.Expr | None:
    """Take exp(z) out of a factor exp(z) - 1 where it is large, in a product whose signs change together.

    >>> log_of_signed_expm1(z / fn.Expm1(z), at)
    Piecewise((-z + PlainLog(-z/Expm1(-z)), z > 1), (PlainLog(z/Expm1(z)), True))
    """
    for factor in x.args if x.is_Mul else ():
        base, power = factor.as_base_exp()
        if isinstance(base, fn.Expm1) and power.is_Integer and at.overflows(base) and at.moves(base):
            (z,) = base.args
            rest = x / factor * (-fn.Expm1(-z)) ** power
            large = power * z + fn.PlainLog(rest)
            return sp.Piecewise((large, z > 1), (fn.PlainLog(x), True))
    return None
