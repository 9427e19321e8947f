"""The estimates of a density's parameters that have a closed form in sums over the sample."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.normal import Sigmoid
from derive.notation.shortest import tidy
from derive.notation.tree import Term
from derive.steps.likelihood_terms import ROWS, summed
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import isolate
from derive.symbolic.objective import Terms, collect_terms
from derive.symbolic.probes import Trial, number_at

_MOST_OPERATIONS = 60  # a longer score is slow to multiply out, and has no solution worth reading
_NEGLIGIBLE = 1e-30  # a score at 60 digits


class Estimate(NamedTuple):
    value: sp.Expr  # in ROWS, the other parameters, and the keys of `sums`
    sums: dict[sp.Symbol, sp.Expr]  # what each one adds up over the sample


def _terms_by_case(score: sp.Expr, variables: Collection[sp.Symbol]) -> Terms:
    """Gather a score's terms. Each term of a case is 0 in the rows of the other cases."""
    if not isinstance(score, sp.Piecewise):
        return collect_terms(score, variables)
    # The constant of the last case counts in every row, and each other case takes it off again.
    last = collect_terms(score.args[-1].expr, variables).get(sp.S.One, sp.S.Zero)
    terms = {sp.S.One: last}
    for place, (value, when) in enumerate(score.args):
        rows = sp.And(when, *(~earlier for _, earlier in score.args[:place]))
        if isinstance(when, sp.Eq) and all(isinstance(other, sp.Eq) for _, other in score.args[:place]):
            rows = when  # single values are apart already
        own = collect_terms(value, variables)
        own[sp.S.One] = own.get(sp.S.One, sp.S.Zero) - last
        terms |= {sp.Piecewise((core, rows), (0, True)): k for core, k in own.items() if k != 0}
    return terms


def _summed_score(score: sp.Expr, variables: Collection[sp.Symbol], theta: sp.Symbol) -> Estimate | None:
    """Return the sum of a score over the sample, if the parameter can be taken out of every sum."""
    for form in (score, sp.expand(score, deep=True, multinomial=False, log=False)):
        terms = _terms_by_case(form, variables)
        same = terms.pop(sp.S.One, sp.S.Zero)
        if terms and not any(core.has(theta) for core in terms):
            by_factor: dict[sp.Expr, sp.Expr] = {}
            for core, coefficient in terms.items():
                rest, moving = coefficient.as_independent(theta, as_Add=False)
                by_factor[moving] = by_factor.get(moving, sp.S.Zero) + rest * core
            whole = ROWS * same
            sums: dict[sp.Symbol, sp.Expr] = {}
            for moving, body in by_factor.items():
                front, body = sp.factor_terms(body).as_independent(*variables, as_Add=False)
                name = sp.Symbol(f"<sum {theta} {len(sums)}>", real=True)
                whole = whole + moving * front * name
                sums[name] = body
            return Estimate(whole, sums)
    return None


def _equivalents(total: sp.Expr, theta: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield multiples of a summed score, in one of which the parameter may occur only once."""
    terms = sp.Add.make_args(sp.expand_mul(total))
    for by in terms:
        yield sp.powsimp(sp.Add(*(t / by.as_independent(theta, as_Add=False)[1] for t in terms)))
    if total.is_rational_function(theta):
        yield sp.expand(sp.numer(sp.cancel(total)))
    growth = sp.Dummy(positive=True)
    if (ratio := total.xreplace({theta: sp.log(growth)})).is_rational_function(growth):  # as of a sigmoid
        yield sp.collect(sp.expand(sp.numer(sp.cancel(ratio))), growth).xreplace({growth: sp.exp(theta)})


def closed_estimate(
    log_density: sp.Expr, theta: sp.Symbol, trial: Trial, sample: Sequence[Trial]
) -> Estimate | None:
    """Return the root of a parameter's score, if there is just one and it is a maximum on a trial sample.

    `trial` has values of the parameters, and each row of `sample` has those of the variables.
    """
    score = derivative(log_density, theta).replace(Sigmoid, lambda z: 1 / (1 + sp.exp(-z)))
    if sp.count_ops(score) > _MOST_OPERATIONS:
        return None
    score = sp.piecewise_fold(score)
    total = _summed_score(score, list(sample[0]), theta)
    if total is None:
        return None
    roots = (isolate(sp.collect(form, theta), theta, sp.S.Zero) for form in _equivalents(total.value, theta))
    candidates = next(filter(None, roots), [])

    def over_sample(expr: sp.Expr, values: Trial) -> sp.Expr:
        return sp.Add(*(number_at(expr, {**values, **row}) for row in sample))

    def is_maximum(candidate: sp.Expr) -> bool:
        sums = {name: over_sample(body, trial) for name, body in total.sums.items()}
        there = {**trial, theta: number_at(candidate, {**trial, **sums, ROWS: sp.Integer(len(sample))})}
        if not there[theta].is_finite or (theta.is_positive and there[theta] <= 0):
            return False
        slope, curvature = (over_sample(expr, there) for expr in (score, derivative(score, theta)))
        return bool(slope.is_finite and abs(slope) < _NEGLIGIBLE and curvature.is_negative)

    found = list(filter(is_maximum, candidates))
    return Estimate(found[0], total.sums) if len(found) == 1 else None


def estimate_sides(theta: sp.Symbol, found: Estimate, show: Display) -> tuple[Term, Term]:
    """Return a parameter, or the power of it that has no root, and its estimate."""
    for name, body in found.sums.items():
        show.introduce(name, summed(show(tidy(body, show)), show))
    value = found.value
    power = sp.S.One
    if value.is_Mul or value.is_Pow:
        roots = {
            1 / f.exp
            for f in sp.Mul.make_args(value)
            if f.is_Pow and f.has(*found.sums) and not f.exp.is_Integer
        }
        if len(roots) == 1:
            (power,) = roots
            power = -power if power.could_extract_minus_sign() else power
            value = sp.powdenest(sp.expand_power_base(value**power, force=True), force=True)
    value = tidy(value, show)
    front, rest = value.as_independent(*found.sums, as_Add=False)
    return show(theta) ** show(power), show(front) * show(rest) if rest in found.sums else show(value)
