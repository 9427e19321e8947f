"""A curve to its stage: stable expressions for its value, its Jacobian and its second derivatives."""

from collections.abc import Collection, Iterator
from itertools import combinations_with_replacement

import sympy as sp

from derive.lowering.context import Context
from derive.lowering.incomplete import sharing_results
from derive.lowering.kernel import CurveKernel, Derivatives
from derive.lowering.limits.cases import with_limits
from derive.lowering.limits.places import divisors
from derive.lowering.rewrite import stabilize
from derive.lowering.rules.factoring import plain_signs
from derive.lowering.rules.sums import close_exponentials
from derive.lowering.rules.through_zero import through_zero
from derive.spec.functions import RealFunction
from derive.spec.types import CurveSpec
from derive.symbolic.calculus import check_size, derivative, size
from derive.symbolic.curve.dimensions import coefficient_scales
from derive.symbolic.curve.structure import corner_coefficients, linear_coefficients, refuse_moving_jump
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import as_gammas


class LimitAtZero(RealFunction):
    """LimitAtZero(base, term) is the term, but 0 where the base is 0 and the term is 0 times infinity.

    At a dose of 0, a power or a logarithm of the dose is the same whatever the coefficients are.
    """


def _vanishing(term: sp.Expr, columns: Collection[sp.Symbol], signs: Signs) -> Iterator[sp.Expr]:
    """Yield what may be exactly 0 in a row, under a fractional power, a logarithm or an inner divisor."""
    powers = [power.base for power in term.atoms(sp.Pow) if not power.exp.is_Integer]
    inner = [*term.atoms(sp.Function), *(power.base for power in term.atoms(sp.Pow))]
    powers += [divisor for part in inner for divisor in divisors(part, signs)]
    for base in (*powers, *(logarithm.args[0] for logarithm in term.atoms(sp.log))):
        for factor in (part.as_base_exp()[0] for part in sp.Mul.make_args(base)):
            is_floored = isinstance(factor, sp.Max | sp.Abs | sp.Piecewise)
            if (factor in columns or is_floored) and not signs.positive(factor):
                yield factor


def _with_flat_rows(slope: sp.Expr, columns: Collection[sp.Symbol], signs: Signs) -> sp.Expr:
    groups = sp.sift(sp.Add.make_args(slope), lambda term: frozenset(_vanishing(term, columns, signs)))
    terms = []
    for bases, group in groups.items():
        term = sp.Add(*group)
        for base in sp.ordered(bases):
            term = LimitAtZero(base, term)
        terms.append(term)
    return sp.Add(*terms)


def lower_curve(curve: CurveSpec, y: sp.Symbol) -> CurveKernel:
    """Rewrite the curve into its stable form, and only then differentiate it."""
    expr = curve.formula.expr
    refuse_moving_jump(curve)
    signs = Signs.of(curve.columns, curve.coefficients)
    columns = [column.symbol for column in curve.columns]
    fixed = {*columns, *(p.symbol for p in curve.settings)}

    def finished(part: sp.Expr) -> sp.Expr:
        at = Context(signs, [close_exponentials], fixed=fixed)
        return sharing_results(at.rewrite(plain_signs(stabilize(part, signs, fixed))))

    value = stabilize(through_zero(with_limits(as_gammas(expr), signs, fixed), signs), signs, fixed)
    first = {parameter.symbol: derivative(value, parameter.symbol) for parameter in curve.estimated}
    second = [derivative(first[a], b) for a, b in combinations_with_replacement(first, 2)]
    check_size(sum(map(size, (*first.values(), *second))))
    first_done, second_done = (
        tuple(_with_flat_rows(finished(part), columns, signs) for part in group)
        for group in (first.values(), second)
    )
    linear = linear_coefficients(expr, curve.estimated)
    nonlinear = [parameter for parameter in curve.estimated if parameter not in linear]
    scales = coefficient_scales(expr, nonlinear, linear, y, columns)
    values = Derivatives(finished(value), first_done, second_done)
    return CurveKernel(curve, values, linear, corner_coefficients(curve), scales)
