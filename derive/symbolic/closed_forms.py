"""A likelihood's derivation to candidates for its mean, variance and quantiles."""

from dataclasses import replace

import sympy as sp

from derive.symbolic.distribution.functions import Probit
from derive.symbolic.distribution.moments import (
    Moments,
    moments_by_integration,
    moments_from_score,
    moments_of_counts,
)
from derive.symbolic.distribution.summaries import TAIL, Summaries
from derive.symbolic.equations import isolate
from derive.symbolic.intervals import Signs
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import trial_values


def has_distribution(derivation: ModelDerivation) -> bool:
    """Whether the model is a likelihood for numbers, as opposed to a plain loss or a model of labels."""
    return derivation.likelihood and not derivation.spec.has_labels


def _moments(derivation: ModelDerivation) -> Moments:
    spec, signs = derivation.spec, derivation.signs
    y = spec.y
    mu = spec.predicts.symbol
    density = derivation.formula.xreplace({ERROR: y - mu})
    if spec.support.outcomes:
        low, high = spec.support.outcomes
        share = density.xreplace({y: sp.Integer(high)})
        return Moments(low + (high - low) * share, (high - low) ** 2 * share * (1 - share))
    if spec.support.discrete:
        return moments_of_counts(density, y, mu, signs)
    if (found := moments_from_score(density, y, mu, signs)).mean is not None:
        return found
    trials = trial_values((spec.predicts, *spec.parameters), "near", spec.columns)
    if spec.support.kind != "real" or derivation.formula.has(y):
        return moments_by_integration(density, y, spec.support, signs, trials)
    found = moments_by_integration(derivation.formula, ERROR, spec.support, signs, trials)
    return found if found.mean is None else found._replace(mean=mu + found.mean)


def _with_positive_factors(moment: sp.Expr | None, signs: Signs) -> sp.Expr | None:
    """Write -p (p - 1) as p (1 - p)."""
    if moment is None:
        return None
    turned, rest = sp.sift(sp.Mul.make_args(moment), lambda f: f.is_Add and signs.positive(-f), binary=True)
    return sp.Mul((-1) ** len(turned), *rest, *(-factor for factor in turned))


def _inverse(tail: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """Solve tail = TAIL for x. Each case holds where its own root meets its condition."""
    cases = []
    for value, condition in tail.args if isinstance(tail, sp.Piecewise) else [(tail, sp.true)]:
        roots = isolate(value, x, TAIL)
        if len(roots) != 1:
            return None
        root = roots[0].xreplace({Probit(1 - TAIL): -Probit(TAIL)})
        cases.append((root, condition.xreplace({x: root})))
    return sp.Piecewise(*cases)


def _quantile(derivation: ModelDerivation, tail: sp.Expr | None) -> sp.Expr | None:
    spec = derivation.spec
    if tail is None or spec.support.discrete or derivation.parts is not None:
        return None
    if tail.has(spec.y):
        return _inverse(tail.xreplace({ERROR: spec.y - spec.predicts.symbol}), spec.y)
    error = _inverse(tail, ERROR)
    return None if error is None else spec.predicts.symbol + error


def with_summaries(derivation: ModelDerivation) -> ModelDerivation:
    """Add the closed forms that the rules find. The pipeline drops any that its numbers do not confirm."""
    if not has_distribution(derivation) or derivation.spec.has_numeric_mass:
        return derivation
    moments = _moments(derivation)
    summaries = Summaries(
        mean=_with_positive_factors(moments.mean, derivation.signs),
        variance=_with_positive_factors(moments.variance, derivation.signs),
        mean_needs=moments.mean_needs,
        variance_needs=moments.variance_needs,
        quantile=_quantile(derivation, derivation.cdf),
        upper_quantile=_quantile(derivation, derivation.survival),
    )
    return replace(derivation, summaries=summaries)
