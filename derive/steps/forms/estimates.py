"""The estimates of a density's parameters that have a closed form in sums over the sample."""

from typing import NamedTuple

import sympy as sp

from derive.steps.likelihood_terms import ROWS
from derive.symbolic.calculus import derivative
from derive.symbolic.equations import isolate
from derive.symbolic.objective import collect_terms
from derive.symbolic.probes import Trial, number_at

_MOST_OPERATIONS = 60  # a longer score is slow to multiply out, and has no solution worth reading
_NEGLIGIBLE = 1e-30  # a score at 60 digits


class Estimate(NamedTuple):
    value: sp.Expr  # in ROWS, the other parameters, and the keys of `sums`
    sums: dict[sp.Symbol, sp.Expr]  # what each one adds up over the sample


def _summed_score(score: sp.Expr, x: sp.Symbol, theta: sp.Symbol) -> Estimate | None:
    """Return the sum of a score over the sample, if the parameter can be taken out of every sum."""
    for form in (score, sp.expand(score, deep=True, multinomial=False, log=False)):
        terms = collect_terms(form, [x])
        same = terms.pop(sp.S.One, sp.S.Zero)
        if terms and not any(core.has(theta) for core in terms):
            by_factor: dict[sp.Expr, sp.Expr] = {}
            for core, coefficient in terms.items():
                rest, moving = coefficient.as_independent(theta, as_Add=False)
                by_factor[moving] = by_factor.get(moving, sp.S.Zero) + rest * core
            whole = ROWS * same
            sums: dict[sp.Symbol, sp.Expr] = {}
            for moving, body in by_factor.items():
                front, body = sp.factor_terms(body).as_independent(x, as_Add=False)
                name = sp.Symbol(f"<sum {theta} {len(sums)}>", real=True)
                whole, sums[name] = whole + moving * front * name, body
            return Estimate(whole, sums)
    return None


def closed_estimate(
    log_density: sp.Expr, x: sp.Symbol, theta: sp.Symbol, trial: Trial, sample: list[sp.Expr]
) -> Estimate | None:
    """Return the root of a parameter's score, if there is just one and it is a maximum on a trial sample."""
    score = derivative(log_density, theta)
    if score.has(sp.Piecewise) or sp.count_ops(score) > _MOST_OPERATIONS:
        return None
    summed = _summed_score(score, x, theta)
    if summed is None:
        return None
    terms = sp.Add.make_args(sp.expand_mul(summed.value))
    scaled = (
        sp.powsimp(sp.Add(*(t / by.as_independent(theta, as_Add=False)[1] for t in terms))) for by in terms
    )
    candidates = next(
        filter(None, (isolate(sp.collect(form, theta), theta, sp.S.Zero) for form in scaled)), []
    )

    def over_sample(expr: sp.Expr, values: Trial) -> sp.Expr:
        return sp.Add(*(number_at(expr, {**values, x: at}) for at in sample))

    def is_maximum(candidate: sp.Expr) -> bool:
        sums = {name: over_sample(body, trial) for name, body in summed.sums.items()}
        there = {**trial, theta: number_at(candidate, {**trial, **sums, ROWS: sp.Integer(len(sample))})}
        if not there[theta].is_finite or (theta.is_positive and there[theta] <= 0):
            return False
        slope, curvature = (over_sample(expr, there) for expr in (score, derivative(score, theta)))
        return bool(slope.is_finite and abs(slope) < _NEGLIGIBLE and curvature.is_negative)

    found = list(filter(is_maximum, candidates))
    return Estimate(found[0], summed.sums) if len(found) == 1 else None
