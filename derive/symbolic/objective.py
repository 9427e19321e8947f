"""From a row's negative log-likelihood to its term of the objective J."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import sympy as sp

from derive.symbolic.intervals import Signs

Symbols = Collection[sp.Symbol]
Terms = dict[sp.Expr, sp.Expr]  # the part that moves, to its coefficient; the key 1 holds the rest

_MOST_OPERATIONS_TO_EXPAND = 40  # a longer coefficient is slow to multiply out, and seldom gains by it


class Reduction(NamedTuple):
    """loss = factor * objective + constant, with a positive factor that is the same in every row."""

    factor: sp.Expr
    objective: sp.Expr
    constant: sp.Expr


def collect_terms(expr: sp.Expr, moving: Symbols) -> Terms:
    """Distribute constant coefficients over sums, and gather the terms by the part that moves."""
    terms: Terms = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(expr):
        coefficient, core = term.as_independent(*moving, as_Add=False)
        for part, inner in (collect_terms(core, moving) if core.is_Add else {core: sp.S.One}).items():
            terms[part] += coefficient * inner
    return dict(terms)


def _common_factor(coefficients: list[sp.Expr], per_row: Symbols, signs: Signs) -> sp.Expr:
    """Return what all the coefficients have in common that is positive and the same in every row."""
    shared = set.intersection(*(set(sp.Mul.make_args(c)) for c in coefficients)) if coefficients else set()
    return sp.Mul(*(f for f in shared if f.free_symbols and not f.has(*per_row) and signs.positive(f)))


def _tidy(coefficient: sp.Expr) -> sp.Expr:
    """Cancel what cancels in a coefficient, as in 1 + (k - 1), and take out its factors."""
    is_short = sp.count_ops(coefficient) < _MOST_OPERATIONS_TO_EXPAND
    expanded = sp.expand_mul(coefficient) if is_short else coefficient
    return sp.factor_terms(min(coefficient, expanded, key=sp.count_ops))


def _reduce_cases(cases: sp.Piecewise, moving: Symbols, per_row: Symbols, signs: Signs) -> Reduction:
    conditions = [condition for _, condition in cases.args]
    parts = [reduce_loss(value, moving, per_row, signs) for value, _ in cases.args]
    factor = _common_factor([part.factor for part in parts if part.objective != 0], per_row, signs)
    constants = [part.constant for part in parts]
    kept = [sp.S.Zero] * len(parts)
    if any(condition.has(*moving) for condition in conditions):
        # A row changes case as W moves, so only what every case has is a constant.
        finite = [set(sp.Add.make_args(c)) for c in constants if not c.has(sp.oo)]
        shared = sp.Add(*set.intersection(*finite))
        kept = [sp.oo if constant.has(sp.oo) else constant - shared for constant in constants]
        constants = [shared] * len(parts)
    values = [part.factor / factor * part.objective + k / factor for part, k in zip(parts, kept, strict=True)]
    return Reduction(factor, *(sp.Piecewise(*zip(v, conditions, strict=True)) for v in (values, constants)))


def reduce_loss(loss: sp.Expr, moving: Symbols, per_row: Symbols, signs: Signs) -> Reduction:
    """Split off the terms, and then the positive symbolic factor, that are free of the moving symbols.

    A factor that holds a symbol of `per_row` stays in the objective, since it weights the rows.
    """
    terms = collect_terms(loss, moving)
    constant = terms.pop(sp.S.One, sp.S.Zero)
    pairs = []
    for core, coefficient in terms.items():
        if isinstance(core, sp.Piecewise):
            cases = sp.Piecewise(*((coefficient * value, condition) for value, condition in core.args))
            coefficient, core, dropped = _reduce_cases(cases, moving, per_row, signs)
            constant += dropped
        else:
            factors = [f if f.atoms(sp.Function) else sp.factor_terms(f) for f in sp.Mul.make_args(core)]
            inner, core = sp.Mul(*factors).as_independent(*moving, as_Add=False)
            coefficient = _tidy(coefficient * inner)
        pairs.append((coefficient, core))
    factor = _common_factor([coefficient for coefficient, _ in pairs if coefficient != 0], per_row, signs)
    return Reduction(factor, sp.Add(*(coefficient / factor * core for coefficient, core in pairs)), constant)


def closed_form_estimate(
    reduction: Reduction, parameter: sp.Symbol, cost: sp.Expr, per_row: Symbols
) -> sp.Expr | None:
    """Return the t that minimizes c * t^k * J + a * log(t), where the mean loss has that form."""
    scale, power = reduction.factor.as_independent(parameter, as_Add=False)
    base, k = power.as_base_exp()
    a = sp.expand_mul(parameter * reduction.constant.diff(parameter))
    if base != parameter or reduction.objective.has(parameter) or sp.Tuple(a, k).has(parameter, *per_row):
        return None
    ratio = -a / (k * scale)
    if not ratio.is_positive:
        return None
    return (ratio / cost) ** (1 / k) if k.is_positive else sp.Pow(cost / ratio, -1 / k)
