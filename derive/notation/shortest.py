"""Derivatives in the form that an author would give: the shortest of a few sound rearrangements."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

import sympy as sp

from derive.notation.from_sympy import Display
from derive.symbolic.calculus import derivative
from derive.symbolic.masking import Mask

LONGEST = 220  # the size of a derived formula that is still worth reading
_MOST_OPERATIONS = 70  # past these limits, multiplying out or factoring could take seconds
_MOST_TERMS = 150
_MOST_SYMBOLS = 5
_HIGHEST_POWER = 8


def _expanded_terms(expr: sp.Expr) -> int:
    """Return a bound on the number of terms in an expression that is multiplied out."""
    if expr.is_Add or expr.is_Mul:
        return (sum if expr.is_Add else math.prod)(map(_expanded_terms, expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        power = abs(int(expr.exp))
        return _expanded_terms(expr.base) ** power if power <= _HIGHEST_POWER else _MOST_TERMS + 1
    return 1


class _PowerMask(Mask):
    """Keeps whole powers in view, so that related powers can cancel."""

    def hide_factor(self, part: sp.Expr) -> sp.Expr:
        if part.is_Pow and part.exp.is_Integer:
            return self.hide(part.base) ** part.exp
        if part.is_Pow or isinstance(part, sp.exp):
            base, exponent = part.args if part.is_Pow else (sp.E, part.args[0])
            whole, rest = exponent.as_coeff_Add()
            if whole.is_Integer and whole != 0 and part.is_Pow and not base.is_Add:  # b^(k - 1) is b^k / b
                return self.hide(base**rest) * self.hide(base) ** whole
            if abs(exponent.as_coeff_Mul()[0]) == 2:  # exp(2x) is the square of exp(x)
                return self.hide(base ** (exponent / 2)) ** 2
        return self.symbol_for(part)


def _multiplied_out(expr: sp.Expr) -> sp.Expr:
    """Return a sum with its brackets multiplied out, if that makes it shorter."""
    mask = _PowerMask()
    masked = mask.hide(expr)
    if _expanded_terms(masked) > _MOST_TERMS:
        return expr
    return min(expr, mask.restore(sp.factor_terms(sp.expand(masked))), key=sp.count_ops)


def _exponents(product: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Return the exponent of each base in a product, less its numeric coefficient."""
    exponents: dict[sp.Expr, sp.Expr] = {}
    for factor in product.as_coeff_mul()[1]:
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        exponents[base] = exponents.get(base, sp.S.Zero) + exponent
    return exponents


def _merged_powers(expr: sp.Expr) -> sp.Expr:
    """Return a product with one power of each base: b^(k - 1) b is b^k."""
    coefficient, factors = expr.as_coeff_mul()
    exponents = _exponents(expr)
    if len(exponents) == len(factors):  # building it anew would multiply a number into a bracket
        return expr
    return sp.Mul(coefficient, *(base**power for base, power in exponents.items()))


def _lowest_powers(expr: sp.Expr) -> sp.Expr:
    """Take the lowest power of each base out of a sum."""
    powers = [_exponents(summand) for summand in expr.args]
    common = {}
    for base in sp.ordered({base for term in powers for base in term}):
        exponents = [term.get(base, sp.S.Zero) for term in powers]
        gaps = [exponent - exponents[0] for exponent in exponents]
        if all(gap.is_Integer for gap in gaps):
            common[base] = exponents[0] + min(gaps)
    rest = sp.S.Zero
    for summand, term in zip(expr.args, powers, strict=True):
        left = (base ** (term.get(base, 0) - common.get(base, 0)) for base in {**common, **term})
        rest += sp.Mul(summand.as_coeff_Mul()[0], *left)
    return sp.Mul(*(base**exponent for base, exponent in common.items()), _multiplied_out(rest))


def _cleared(product: sp.Expr) -> sp.Expr:
    """Return a product in which k (1/k + 1) is k + 1."""
    reciprocals = [1 / factor for factor in product.args if factor.is_Symbol]
    brackets = [factor for factor in product.args if factor.is_Add and factor.has(*reciprocals)]
    return product.xreplace({bracket: sp.together(bracket) for bracket in brackets})


def _paired(product: sp.Expr) -> sp.Expr:
    """Return a product in which |u| sign(u) is u, and (a - b) (b - a) is -(a - b)^2."""
    factors = list(product.args)
    for first, second in permutations(product.args, 2):
        if first not in factors or second not in factors:
            continue
        if isinstance(first, sp.Abs) and isinstance(second, sp.sign) and first.args == second.args:
            joined = first.args[0]
        elif first.is_Add and first == -second:
            joined = -(first**2)
        else:
            continue
        factors = [joined, *(factor for factor in factors if factor not in (first, second))]
    return product if len(factors) == len(product.args) else sp.Mul(*factors)


def _rearrangements(expr: sp.Expr) -> Iterator[sp.Expr]:
    yield expr
    if sp.count_ops(expr) > _MOST_OPERATIONS:
        return
    yield expr.replace(lambda part: part.is_Mul, _cleared)
    if expr.is_Add:
        yield _lowest_powers(expr)
    mask = _PowerMask()
    masked = mask.hide(expr)
    if _expanded_terms(masked) > _MOST_TERMS:
        return
    yield mask.restore(sp.expand_mul(masked, deep=False))
    together = sp.together(masked, deep=True)
    if _expanded_terms(together) <= _MOST_TERMS and len(together.free_symbols) <= _MOST_SYMBOLS:
        factored = sp.factor(together)
        yield mask.restore(factored)
        top, bottom = sp.fraction(factored)
        yield mask.restore(sp.factor_terms(sp.expand(top)) / bottom)  # a^2 - b^2 is better whole


def _with_tanh(expr: sp.Expr) -> sp.Expr:
    paired = (sinh.args[0] for sinh in expr.atoms(sp.sinh) if expr.has(sp.cosh(*sinh.args)))
    return expr.xreplace({sp.sinh(z): sp.tanh(z) * sp.cosh(z) for z in paired})


def slope_of(expr: sp.Expr, x: sp.Symbol, show: Display) -> sp.Expr:
    """Return a derivative, whose terms will be shown in the order of those that they come from."""
    for summand in (part for total in sp.ordered(expr.atoms(sp.Add)) for part in total.args):
        show.inherit(_with_tanh(derivative(summand, x)), summand)
    return _with_tanh(derivative(expr, x))


def _with_lowest_powers(expr: sp.Expr, outcomes: Mapping[sp.Symbol, Sequence[int]]) -> sp.Expr:
    """Lower the powers of what takes only two values: y^2 is 1 for a sign y, and y for an indicator.

    >>> y = sp.Symbol("y")
    >>> _with_lowest_powers(y**3 + (2 * y - 1) ** 2, {y: (0, 1)})
    y + 1
    """

    def lowered(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        for name, values in outcomes.items():
            taken = {base.xreplace({name: sp.Integer(value)}) for value in values}
            if exponent.is_Integer and taken == {-1, 1}:
                return base ** (exponent % 2)
            if exponent.is_Integer and exponent > 0 and taken == {0, 1}:
                return base
        return base**exponent

    return expr.replace(sp.Pow, lowered) if outcomes else expr


def _agree_at(general: sp.Expr, special: sp.Expr, name: sp.Expr, value: sp.Expr) -> bool:
    gap = (general - special).xreplace({name: value})
    is_small = sp.count_ops(gap) <= _MOST_OPERATIONS and _expanded_terms(gap) <= _MOST_TERMS
    return is_small and sp.expand_mul(gap) == 0


def _without_spare_cases(cases: sp.Piecewise, show: Display) -> sp.Expr:
    """Drop each case that holds at one point alone, where another case gives the same value."""
    *specials, (general, rest) = cases.args
    if rest != sp.true:
        return cases
    first, when = specials[0]
    if len(specials) == 1 and isinstance(when, sp.StrictGreaterThan) and when.rhs == 0:
        is_spare = show.signs.nonnegative(when.lhs) and _agree_at(first, general, *when.args)
        return first if is_spare else cases
    while specials and isinstance(when := specials[-1][1], sp.Eq):
        if not (when.lhs.is_Symbol and _agree_at(general, specials[-1][0], *when.args)):
            break
        specials.pop()
    return sp.Piecewise(*specials, (general, rest))


def _bounds(condition: sp.Basic) -> list[sp.Rel]:
    """Return the inequalities that a condition asks for all together."""
    return [part for part in sp.And.make_args(condition) if isinstance(part, sp.Lt | sp.Le | sp.Gt | sp.Ge)]


def _strongest(condition: sp.Basic) -> sp.Basic:
    """Return a condition less each inequality that another implies, as x > 1 does x > 0."""
    pairs = permutations(_bounds(condition), 2)
    gaps = ((weak, (weak.gts - weak.lts) - (strong.gts - strong.lts)) for weak, strong in pairs)
    return condition.xreplace({weak: sp.true for weak, gap in gaps if gap.is_Number and gap > 0})


def _decided(value: sp.Expr, condition: sp.Basic) -> sp.Expr:
    """Return the value of a case, less each max or min of two terms whose order is the case's condition."""
    gaps = [bound.gts - bound.lts for bound in _bounds(condition)]
    for extreme in value.atoms(sp.Max, sp.Min):
        for larger, smaller in permutations(extreme.args) if len(extreme.args) == 2 else ():
            if larger - smaller in gaps:
                value = value.xreplace({extreme: larger if isinstance(extreme, sp.Max) else smaller})
    return value


def _tidy_cases(cases: sp.Piecewise, show: Display) -> sp.Expr:
    conditions = [when for _, when in cases.args]
    holding = [conditions[0], ~conditions[0]] if len(conditions) == 2 else conditions
    values = (tidy(_decided(value, when), show) for (value, _), when in zip(cases.args, holding, strict=True))
    return sp.Piecewise(*zip(values, conditions, strict=True))


def tidy(expr: sp.Expr, show: Display, *others: sp.Expr) -> sp.Expr:
    """Return the form that is shortest to read, of an expression and of any others that are equal to it."""
    expr = expr.replace(lambda part: part.is_Piecewise, lambda part: _without_spare_cases(part, show))
    switches = len({tuple(when for _, when in cases.args) for cases in expr.atoms(sp.Piecewise)})
    if switches == 2 and expr.is_Piecewise:  # with more, flattening would multiply the cases
        flat = sp.piecewise_fold(_tidy_cases(expr, show))
        return flat.replace(sp.And, lambda *parts: _strongest(sp.And(*parts)))
    if switches == 1:
        folded = sp.piecewise_fold(expr)
        if isinstance(folded, sp.Piecewise):
            return _tidy_cases(folded, show)
    starts = dict.fromkeys(_with_lowest_powers(start, show.outcomes) for start in (expr, *others))
    forms = (
        _merged_powers(form.replace(lambda part: part.is_Mul, _paired))
        for start in starts
        for form in _rearrangements(start)
    )
    return _with_lowest_powers(min(forms, key=lambda form: (show(form).size, form.is_Add)), show.outcomes)
