"""An objective of the form A(eta) - T(y) eta, whose curvature is a variance and so is never negative."""

import math
from typing import NamedTuple

import sympy as sp
from scipy import integrate

from derive.spec.types import ParameterSpec
from derive.symbolic.breakpoints import has_breakpoints
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.objective import collect_terms
from derive.symbolic.probes import Trial, number_at, trial_points
from derive.symbolic.support.parts import without_limits

_EXP_ETA = sp.Symbol("<exp eta>", positive=True)
_MOST_OPERATIONS = 60  # a longer objective is slow to factor
_TRIAL_ETAS = [sp.Rational(sevenths, 7) for sevenths in (-9, 2, 11)]
_COUNTS = 200  # enough for any mean that those give
_MASS_TOLERANCE = 1e-7  # relative; ten times what quadrature aims at


class CanonicalForm(NamedTuple):
    """objective = normalizer - statistic * ETA + rest in the rows of `case`, and 0 in all others."""

    normalizer: sp.Expr  # in ETA, and free of y
    statistic: sp.Expr  # free of ETA, as is the next
    rest: sp.Expr
    case: sp.Basic


def in_predictor(expr: sp.Expr, predicts: ParameterSpec) -> sp.Expr:
    """Return an expression in ETA, with each logarithm that undoes the link worked out.

    It is written in exp(ETA), in which the usual links are rational, and each logarithm is split.
    """
    expr = expr.xreplace({predicts.symbol: INVERSE_LINKS[predicts.link](sp.log(_EXP_ETA))})
    expr = expr.replace(sp.atanh, lambda z: sp.log((1 + z) / (1 - z)) / 2)
    expr = expr.replace(sp.log, lambda z: sp.expand_log(sp.log(sp.factor(z))))
    return sp.expand_mul(expr, deep=False).xreplace({_EXP_ETA: sp.exp(ETA)})


def _moving_case(objective: sp.Expr, mu: sp.Symbol) -> tuple[sp.Expr, sp.Basic]:
    """Return the one case that is not 0, as beyond a hurdle, with its condition; or else the whole."""
    cases = objective.args if isinstance(objective, sp.Piecewise) else ()
    places = [place for place, (value, _) in enumerate(cases) if value != 0]
    if len(places) != 1 or any(when.has(mu) for _, when in cases):
        return objective, sp.true
    value, own = cases[places[0]]
    return value, sp.And(own, *(~when for _, when in cases[: places[0]]))


def _mass(model: ModelDerivation, height: sp.Expr, point: Trial) -> float:
    support = model.spec.support

    def at(y: float) -> float:
        return float(number_at(height, {**point, model.spec.y: sp.Float(y)}, 20))

    if support.discrete:
        return math.fsum(map(at, range(_COUNTS)))
    ends = (float(end.xreplace(point)) for end in (support.low, support.high))
    return integrate.quad(at, *ends, full_output=True)[0]


def _has_fixed_mass(model: ModelDerivation, loss: sp.Expr) -> bool:
    """Whether exp(-loss) has one mass for every eta, so that it is a density up to a constant."""
    point = trial_points(model.spec, "default")[0]
    first, *others = (_mass(model, sp.exp(-loss), {**point, ETA: eta}) for eta in _TRIAL_ETAS)
    return 0 < first < math.inf and all(math.isclose(first, m, rel_tol=_MASS_TOLERANCE) for m in others)


def _may_be_family(model: ModelDerivation) -> bool:
    """Whether one predictor moves a law of many values, whose support and mass stay as they are."""
    spec = model.spec
    if spec.form == "noise" or model.residual or spec.outputs or spec.has_labels or spec.support.outcomes:
        return False
    return not (spec.may_lack_mass or spec.has_numeric_mass or (model.parts and model.parts.edges))


def canonical_form(model: ModelDerivation) -> CanonicalForm | None:
    """Return the objective as an exponential family whose natural parameter is eta, if it is one."""
    spec = model.spec
    mu = model.spec.predicts.symbol
    if not _may_be_family(model) or sp.count_ops(model.objective) > _MOST_OPERATIONS:
        return None
    objective, case = _moving_case(without_limits(spec, model.objective.xreplace({ERROR: spec.y - mu})), mu)
    if has_breakpoints(objective, mu) or (case != sp.true and not model.likelihood):
        return None
    terms = collect_terms(objective, [spec.y])
    normalizer = terms.pop(sp.S.One, sp.S.Zero)
    statistic = rest = sp.S.Zero
    for core, coefficient in terms.items():
        constant, moving = in_predictor(coefficient, spec.predicts).as_independent(ETA, as_Add=True)
        slope = sp.factor_terms(moving) / ETA
        if core.has(mu) or slope.has(ETA):
            return None
        statistic -= slope * core
        rest += constant * core
    form = CanonicalForm(in_predictor(normalizer, spec.predicts), statistic, rest, case)
    is_density = model.likelihood or _has_fixed_mass(model, form.normalizer - statistic * ETA + rest)
    return form if is_density and statistic != 0 else None
