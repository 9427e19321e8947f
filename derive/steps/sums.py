"""Sums over the samples as an author writes them: signs and constants in front, and cases apart."""

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.tree import (
    OTHERWISE,
    ZERO,
    Term,
    add,
    branches,
    negation,
    opposite,
    row,
    symbol,
    total,
)

ROWS = sp.Symbol("<m>", positive=True)
m = symbol("m")


def indexed(term: Term, show: Display) -> Term:
    """Return a term with the superscript of its row on every variable."""
    return term.put({show(variable): row(show(variable)) for variable in show.variables})


def summed(body: Term, show: Display, *condition: Term) -> Term:
    """Return a sum over the rows, with its sign in front. Two cases become a sum for each group of rows."""
    if body.kind == "cases" and not condition and all(part.kind != "infinity" for part in body.walk()):
        (first, when), (second, rest), *_ = branches(body)
        if rest == OTHERWISE and when.size < 8:
            return add(summed(first, show, when), summed(second, show, negation(when)))
    if body == ZERO:
        return ZERO
    if all(part.kind == "negative" for part in (body.args if body.kind == "sum" else (body,))):
        return -summed(opposite(body), show, *condition)
    return total(*(indexed(part, show) for part in (body, *condition)))


def one_sum(expr: sp.Expr, show: Display, scale: sp.Expr = sp.S.One) -> Term:
    """Return scale times the sum of an expression over the rows, with all constant factors in front."""
    coefficient, core = expr.as_independent(*show.variables, as_Add=False)
    sums, front = summed(show(core), show), show.product(scale * coefficient)
    return opposite(sums) if scale * coefficient == -1 else front * sums


def split_sum(expr: sp.Expr, show: Display, fixed: Term | None = None) -> Term:
    """Return the sum over the rows, in which what is the same in all (shown as `fixed`) counts m times."""
    same, varying = expr.as_independent(*show.variables, as_Add=True)
    switching, smooth = sp.sift(sp.Add.make_args(varying), lambda part: part.is_Piecewise, binary=True)
    fixed = fixed or show(same)
    counted = m * fixed if same.is_Add or same.has(sp.log) else show(ROWS * same)
    return add(counted, *(one_sum(part, show) for part in (sp.Add(*smooth), *switching) if part != 0))
