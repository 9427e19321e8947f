"""A model spec to its derivation: the loss of one row, the objective, and the facts that choose a solver."""

from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from derive.errors import SpecError
from derive.spec.normalizer import without_mass
from derive.spec.types import ModelSpec
from derive.symbolic import smoothness
from derive.symbolic.breakpoints import boundaries, has_breakpoints
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.cdf import integrate_tails
from derive.symbolic.distribution.hazards import hazard_tails
from derive.symbolic.distribution.summaries import Summaries
from derive.symbolic.equations import at_outcome
from derive.symbolic.intervals import Signs
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.logs import split_log
from derive.symbolic.lower_bounds import refuse_bottomless
from derive.symbolic.objective import Reduction, closed_form_estimate, reduce_loss
from derive.symbolic.prior import PriorDerivation, derive_prior
from derive.symbolic.probes import trial_values
from derive.symbolic.statements import with_density
from derive.symbolic.support.edges import within_edges
from derive.symbolic.support.parts import Parts, moving_symbols, split_density, without_limits
from derive.symbolic.support.tails import beyond_edges, inside_tails, with_atoms

ERROR = sp.Symbol("<e>", real=True)  # y - mu
COST = sp.Symbol("<J>", positive=True)  # the minimum of the objective


class LeastSquares(NamedTuple):
    """objective = curvature / 2 * (target - eta)^2 + floor"""

    target: sp.Expr
    curvature: sp.Expr
    floor: sp.Expr


@dataclass(frozen=True)
class ModelDerivation:
    """The mathematics of one row, in the data, mu (`spec.predicts.symbol`), ERROR and the other parameters.

    ERROR stands for y - mu where the user typed `e`, or where the formula depends on nothing but it.
    `in_eta` writes any of these expressions in the data and ETA.
    """

    spec: ModelSpec
    signs: Signs
    formula: sp.Expr  # the density or the loss
    cdf: sp.Expr | None  # typed or derived
    survival: sp.Expr | None  # 1 - cdf
    loss: sp.Expr  # -log(density) as a sum, or the typed loss
    factor: sp.Expr  # loss = factor * objective + constant; 1 and 0 for a plain loss
    objective: sp.Expr  # J is its mean
    constant: sp.Expr
    estimates: tuple[sp.Expr, ...] | None  # of `spec.estimated` in COST, where they have a closed form
    residual: bool  # eta enters only through y - eta
    least_squares: LeastSquares | None
    breakpoints: tuple[sp.Expr, ...] | None  # the etas at which the case may change; None: not solved
    kinked: bool  # the slope may jump at a breakpoint
    cusped: bool  # the curvature may be unbounded at a breakpoint
    piecewise_linear: bool
    parts: Parts | None  # where the density has point masses, or a support that moves
    possible: sp.Expr  # `formula` on the rows that can occur; `loss` and all that follows are of this
    prior: PriorDerivation | None = None
    summaries: Summaries = Summaries()  # the mean, the variance and the quantiles
    jumps_with: tuple[str, ...] = ()  # the estimated parameters in which the formula is not continuous

    @property
    def likelihood(self) -> bool:
        return self.spec.form != "loss"

    @property
    def support_moves(self) -> bool:
        """Whether an edge of the support moves with the estimates."""
        return _support_moves(self.spec, self.parts)

    def with_error(self, expr: sp.Expr) -> sp.Expr:
        """Write an expression in ERROR, if it depends on y and mu through their difference."""
        return _with_error(self.spec, expr)

    def in_eta(self, expr: sp.Expr) -> sp.Expr:
        """Substitute the error and the link."""
        return _in_eta(self.spec, expr)


def _support_moves(spec: ModelSpec, parts: Parts | None) -> bool:
    return parts is not None and any(edge.slack.has(*moving_symbols(spec)) for edge in parts.edges)


def _in_mu(spec: ModelSpec, expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({ERROR: spec.y - spec.predicts.symbol})


def _in_eta(spec: ModelSpec, expr: sp.Expr) -> sp.Expr:
    return _in_mu(spec, expr).xreplace({spec.predicts.symbol: INVERSE_LINKS[spec.predicts.link](ETA)})


def _with_error(spec: ModelSpec, expr: sp.Expr) -> sp.Expr:
    """Write a typed formula in ERROR, wholly so if it depends on y and mu through their difference."""
    expr = expr.xreplace({spec.e: ERROR}) if spec.e is not None else expr
    shifted = expr.xreplace({spec.y: ERROR + spec.predicts.symbol})
    return expr if shifted.has(spec.predicts.symbol) else shifted


def _least_squares(spec: ModelSpec, objective: sp.Expr, signs: Signs) -> LeastSquares | None:
    in_eta = sp.expand_log(_in_eta(spec, objective))
    slope = derivative(in_eta, ETA)
    curvature = derivative(slope, ETA)
    estimated = [parameter.symbol for parameter in spec.estimated]
    if curvature.has(ETA, *estimated) or curvature == 0 or not signs.nonnegative(curvature):
        return None
    target = sp.factor_terms(sp.expand_mul(-slope.xreplace({ETA: sp.S.Zero}) / curvature))
    floor = sp.expand_mul(in_eta.xreplace({ETA: target}))
    return None if sp.Tuple(target, floor).has(*estimated) else LeastSquares(target, curvature, floor)


def _refuse_jump(spec: ModelSpec, formula: sp.Expr, breakpoints: tuple[sp.Expr, ...]) -> None:
    """Derivatives do not see a jump, so every solver would return a wrong minimum without a sign of it."""
    for point, jump in smoothness.jumps(_in_eta(spec, formula), breakpoints, spec):
        point[spec.predicts.symbol] = INVERSE_LINKS[spec.predicts.link](point.pop(ETA))
        where = ", ".join(f"{symbol.name} = {float(value):.6g}" for symbol, value in point.items())
        problem = f"jumps by {abs(float(jump)):.3g} at {where}, and derivatives cannot see a jump"
        raise SpecError(problem, spec.form, hint="make the cases agree where they meet")


def _refuse_ignored_class(spec: ModelSpec, objective: sp.Expr) -> None:
    """A class whose loss is constant has no say, so the fit would give every row to the other."""
    if spec.support.kind == "classes":  # where y = 0, another class's term speaks for the row
        return
    for outcome in spec.support.outcomes:
        if not at_outcome(objective, spec.y, outcome).has(spec.predicts.symbol):
            hint = 'if the classes are -1 and 1, write support = "signed"' if outcome == 0 else None
            raise SpecError(
                f"is constant where y = {outcome}, so that class has no say", spec.form, hint=hint
            )


def _cases_turn_on_data(density: sp.Expr, variable: sp.Symbol, spec: ModelSpec, signs: Signs) -> bool:
    """Whether data decides which case holds along the variable. A few trial rows could not show that."""
    edges = (edge for column in spec.columns for edge in boundaries(density, column.symbol))
    slopes = (derivative(edge, variable) for edge in edges if edge.has(*(c.symbol for c in spec.columns)))
    return not all(signs.positive(slope) or signs.positive(-slope) for slope in slopes)


def _tails(spec: ModelSpec, formula: sp.Expr, signs: Signs) -> tuple[sp.Expr, sp.Expr] | tuple[None, None]:
    """Return the CDF and the survival function, which are the likelihoods of censored rows."""
    if spec.cdf is not None:
        cdf = _with_error(spec, spec.cdf.expr)
        survival = sp.piecewise_fold(1 - cdf)
        if spec.may_lack_mass:  # the share that never has the event becomes a term of its own
            survival = sp.Add(*(sp.expand_mul(term, deep=False) for term in sp.Add.make_args(survival)))
        return cdf, survival
    if spec.form == "loss" or spec.support.discrete:
        return None, None
    if spec.support.kind == "real" and not formula.has(spec.y, spec.predicts.symbol):
        density = formula
        variable = ERROR
        parameters = spec.parameters
    else:
        density = _in_mu(spec, formula)
        variable = spec.y
        parameters = (spec.predicts, *spec.parameters)
    if _cases_turn_on_data(density, variable, spec, signs):
        return None, None
    trials = trial_values(parameters, "near", spec.columns)
    tails = integrate_tails(density, variable, spec.support, signs, trials)
    if tails is not None:
        return tails.cdf, tails.survival
    return hazard_tails(density, variable, spec.support, signs, trials) or (None, None)


def _tails_of_parts(
    spec: ModelSpec, parts: Parts, signs: Signs
) -> tuple[sp.Expr, sp.Expr] | tuple[None, None]:
    """Return the same for a density that has point masses or edges."""
    mass = 1 - sp.Add(*(atom.mass for atom in parts.atoms))
    tails: tuple[sp.Expr, sp.Expr] | None = None
    if spec.cdf is not None:
        cdf = _in_mu(spec, _with_error(spec, spec.cdf.expr))
        cdf = cdf if parts.atoms else within_edges(without_limits(spec, cdf), parts.edges)
        tails = cdf, sp.piecewise_fold(1 - cdf)
    elif not _cases_turn_on_data(parts.inside, spec.y, spec, signs):
        trials = trial_values((spec.predicts, *spec.parameters), "near", spec.columns)
        tails = inside_tails(parts, spec.y, spec.support, signs, trials)
    if tails is None:
        return None, None
    if spec.cdf is None or not parts.atoms:  # a typed CDF has its atoms already
        tails = with_atoms(beyond_edges(tails, parts.edges, mass), parts, spec.y, spec.support)
    return _with_error(spec, tails[0]), _with_error(spec, tails[1])


def _refuse_constant(spec: ModelSpec, objective: sp.Expr, parts: Parts | None) -> None:
    name, mu = spec.predicts.name, spec.predicts.symbol
    if objective.has(mu):
        return
    if parts is not None and any(edge.slack.has(mu) for edge in parts.edges):
        problem = f"depends on `{name}` only through the ends of its support, which is not supported"
        hint = "type a `density` whose `predicts` changes its height too, as each end of a uniform law does"
        raise SpecError(problem, spec.form, hint=hint)
    raise SpecError(f"does not depend on `{name}`, so there is nothing to fit", spec.form)


def _refuse_beside_numeric_mass(spec: ModelSpec, parts: Parts | None) -> None:
    """The slope of log Z is the mean of the score only if no mass comes in at an edge."""
    if parts is not None and (parts.atoms or _support_moves(spec, parts)):
        trait = "a point mass" if parts.atoms else "a support that moves with the estimates"
        problem = f"found no closed form of the mass, which {trait} needs"
        raise SpecError(problem, "normalize", hint="divide the formula by its mass yourself")


def derive_model(spec: ModelSpec, censoring: bool = True) -> ModelDerivation:
    """Derive the loss, the objective and their facts from the typed formula alone."""
    spec = with_density(spec)
    y = spec.y
    mu = spec.predicts.symbol
    signs = Signs.of(spec.data, (spec.predicts, *spec.parameters))
    typed = _with_error(spec, spec.formula.expr)
    parts = split_density(spec, _in_mu(spec, typed), signs)
    formula = typed if parts is None else _with_error(spec, parts.possible(y))
    if spec.form == "loss":
        loss = formula
        reduction = Reduction(sp.S.One, formula, sp.S.Zero)
    elif signs.nonnegative(-formula):
        raise SpecError("is not a density: it is negative or 0 everywhere", spec.form)
    else:
        loss = -split_log(formula, signs)
        reduction = Reduction(sp.S.One, loss, sp.S.Zero)  # with several outputs, J is the mean of it all
        if not spec.outputs:
            reduction = reduce_loss(loss, (mu, ERROR, *(p.symbol for p in spec.shared)), spec.per_row, signs)
    objective = _in_mu(spec, reduction.objective)
    _refuse_constant(spec, without_mass(objective), parts)
    _refuse_ignored_class(spec, objective)
    if spec.form == "loss" and spec.outputs:
        refuse_bottomless(spec, objective)

    has_cases = has_breakpoints(objective, mu)
    breakpoints = smoothness.breakpoints_in_eta(objective, spec.predicts)
    _refuse_jump(spec, without_mass(formula), breakpoints or ())
    slope = derivative(_in_eta(spec, without_mass(objective)), ETA)
    if slope == 0:
        raise SpecError("is flat wherever it has a slope, so derivatives cannot minimize it", spec.form)
    exponents = [signs.interval(k).low.at for k in smoothness.vanishing_exponents(objective, mu, signs)]
    kinked = (
        breakpoints is None
        or any(k <= 1 for k in exponents)
        or any(smoothness.jumps(slope, breakpoints, spec))
    )

    heights = without_mass(_in_mu(spec, formula))
    jumps_with = tuple(p.name for p in spec.estimated if smoothness.jumps_with(heights, p, spec))
    if spec.has_numeric_mass:
        _refuse_beside_numeric_mass(spec, parts)

    cdf = survival = None
    if censoring and not spec.has_numeric_mass:
        cdf, survival = _tails(spec, formula, signs) if parts is None else _tails_of_parts(spec, parts, signs)
    # No closed form heeds an edge, rows at a point mass, or a parameter that moves the curve too.
    is_whole = parts is None and not spec.shared
    estimate = None
    if len(spec.estimated) == 1 and is_whole and not spec.outputs:
        estimate = closed_form_estimate(reduction, spec.estimated[0].symbol, COST, spec.per_row)
    return ModelDerivation(
        spec=spec,
        signs=signs,
        formula=typed,
        parts=parts,
        possible=formula,
        cdf=cdf,
        survival=survival,
        loss=loss,
        factor=reduction.factor,
        objective=reduction.objective,
        constant=reduction.constant,
        estimates=None if estimate is None else (estimate,),
        residual=spec.predicts.link == "identity" and not typed.has(y, mu),
        least_squares=None if has_cases or not is_whole else _least_squares(spec, reduction.objective, signs),
        breakpoints=breakpoints,
        kinked=kinked,
        cusped=any(k < 2 for k in exponents),
        piecewise_linear=bool(breakpoints) and smoothness.is_piecewise_linear(objective, spec.predicts),
        prior=derive_prior(spec, signs),
        jumps_with=jumps_with,
    )
