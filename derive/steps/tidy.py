"""Derivatives in the form that an author would give: the shortest of a few sound rearrangements."""

from collections.abc import Iterator

import sympy as sp

from derive.steps.display import Display

LONGEST = 220  # the size of a derived formula that is still worth reading
_MOST_OPERATIONS = 70  # past these, multiplying out could take seconds
_MOST_TERMS = 150


def _expanded_terms(expr: sp.Expr) -> int:
    """Return a bound on the number of terms in an expression that is multiplied out."""
    if expr.is_Add or expr.is_Mul:
        counts = map(_expanded_terms, expr.args)
        return sum(counts) if expr.is_Add else int(sp.prod(counts))
    if expr.is_Pow and expr.exp.is_Integer:
        return _expanded_terms(expr.base) ** abs(int(expr.exp)) if abs(expr.exp) <= 8 else _MOST_TERMS + 1
    return 1


def _frozen(expr: sp.Expr, names: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """Return a rational function, with a new symbol for each part that is not one."""
    if expr.is_Symbol or expr.is_Rational:
        return expr
    if expr.is_Add or expr.is_Mul:
        return expr.func(*(_frozen(argument, names) for argument in expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        return _frozen(expr.base, names) ** expr.exp
    times = 1
    if isinstance(expr, sp.exp) or expr.is_Pow:  # exp(2x) is the square of exp(x)
        base, exponent = expr.as_base_exp()
        if abs(exponent.as_coeff_Mul()[0].p) == 2 and not exponent.is_number:
            expr, times = base ** (exponent / 2), 2
    return names.setdefault(expr, sp.Symbol(f"<{len(names)}>")) ** times


def _exponents(product: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Return the exponent of each base in a product, less its numeric coefficient."""
    exponents: dict[sp.Expr, sp.Expr] = {}
    for factor in product.as_coeff_mul()[1]:
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        exponents[base] = exponents.get(base, sp.S.Zero) + exponent
    return exponents


def _lowest_powers(expr: sp.Expr) -> sp.Expr:
    """Take the lowest power of each base out of a sum, and multiply out what is left."""
    powers = [_exponents(summand) for summand in expr.args]
    common = {}
    for base in sp.ordered({base for term in powers for base in term}):
        exponents = [term.get(base, sp.S.Zero) for term in powers]
        gaps = [exponent - exponents[0] for exponent in exponents]
        if all(gap.is_Integer for gap in gaps):
            common[base] = exponents[0] + min(gaps)
    rest = sp.Add(
        *(
            summand.as_coeff_Mul()[0]
            * sp.Mul(*(b ** (term.get(b, 0) - common.get(b, 0)) for b in {**common, **term}))
            for summand, term in zip(expr.args, powers, strict=True)
        )
    )
    names: dict[sp.Expr, sp.Expr] = {}
    frozen = _frozen(rest, names)
    if _expanded_terms(frozen) <= _MOST_TERMS:
        rest = min(rest, _thawed(sp.expand(frozen), names), key=sp.count_ops)
    return sp.Mul(*(base**exponent for base, exponent in common.items()), rest)


def _thawed(expr: sp.Expr, names: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    return expr.xreplace({name: part for part, name in names.items()})


def _rearrangements(expr: sp.Expr) -> Iterator[sp.Expr]:
    yield expr
    if sp.count_ops(expr) > _MOST_OPERATIONS:
        return
    if expr.is_Add:
        yield _lowest_powers(expr)
    names: dict[sp.Expr, sp.Expr] = {}
    frozen = _frozen(expr, names)
    if not frozen.has(sp.Add) or _expanded_terms(frozen) > _MOST_TERMS:
        return
    yield _thawed(sp.expand_mul(frozen, deep=False), names)
    together = sp.together(frozen, deep=True)
    if _expanded_terms(together) <= _MOST_TERMS and len(together.free_symbols) <= 5:
        yield _thawed(sp.factor(together), names)


def _with_tanh(expr: sp.Expr) -> sp.Expr:
    quotients = {
        s: sp.tanh(*s.args) * sp.cosh(*s.args) for s in expr.atoms(sp.sinh) if expr.has(sp.cosh(*s.args))
    }
    return expr.xreplace(quotients)


def tidy(expr: sp.Expr, show: Display, *others: sp.Expr) -> sp.Expr:
    """Return the form that is shortest to read, of an expression and of any others that are equal to it."""
    if expr.has(sp.Piecewise) and len(expr.atoms(sp.Piecewise)) == 1:
        folded = sp.piecewise_fold(expr)
        if isinstance(folded, sp.Piecewise):
            return sp.Piecewise(*((tidy(value, show), condition) for value, condition in folded.args))
    starts = dict.fromkeys([expr, _with_tanh(expr), *others])
    return min(
        (form for start in starts for form in _rearrangements(start)), key=lambda form: show(form).size
    )
