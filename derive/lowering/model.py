"""A model's derivation to its kernel: stable expressions for every value that emitted code computes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context
from derive.lowering.convexity import is_convex
from derive.lowering.incomplete import sharing_results, with_log_tails
from derive.lowering.kernel import Derivatives, ModelKernel, PriorKernel
from derive.lowering.limits.cases import may_be_singular, with_limits
from derive.lowering.normalizer import with_mass_results
from derive.lowering.rewrite import stabilize, stable_log
from derive.lowering.rules.factoring import plain_signs, tidy
from derive.lowering.rules.products import zero_times_overflow
from derive.lowering.rules.sums import close_exponentials
from derive.lowering.rules.through_zero import through_zero
from derive.lowering.support import edge_sides, is_possible
from derive.spec.normalizer import LogMass, Mass, without_mass
from derive.spec.prior import COEFFICIENT
from derive.spec.types import ParameterSpec
from derive.symbolic.calculus import TooIntricate, check_size, derivative, size
from derive.symbolic.equations import at_outcome
from derive.symbolic.intervals import POSITIVE, REAL, Interval, Signs
from derive.symbolic.links import ETA, INVERSE_LINKS, LINKS
from derive.symbolic.logs import as_gammas
from derive.symbolic.model import ERROR, ModelDerivation


def link_symbol(parameter: ParameterSpec) -> sp.Symbol:
    """Return the variable that the solver moves for an estimated parameter."""
    if parameter.link == "identity":
        return parameter.symbol
    return sp.Symbol(f"<{parameter.link} {parameter.name}>", real=True)


def finished(expr: sp.Expr, signs: Signs, fixed: Collection[sp.Symbol]) -> sp.Expr:
    """Apply the rules whose results must not be differentiated."""
    at = Context(signs, [close_exponentials, zero_times_overflow], fixed=fixed)
    return sharing_results(at.rewrite(plain_signs(expr)))


class RowLowering:
    """Writes a derivation's expressions for one row in stable form."""

    def __init__(self, derivation: ModelDerivation) -> None:
        spec = derivation.spec
        self.derivation = derivation
        self.y = spec.y
        self.outcomes = spec.support.outcomes
        self.fixed = {*spec.per_row, *(p.symbol for p in spec.parameters if p.value is not None)}
        self.identity = spec.predicts.link == "identity"
        predictor = derivation.signs.interval(LINKS[spec.predicts.link](spec.predicts.symbol))
        is_held_inside = spec.predicts.link in ("identity", "inverse")
        self.signs = derivation.signs.given({ETA: predictor if is_held_inside else REAL})
        self.edges = derivation.parts.edges if derivation.parts else ()
        self.signs = self._signs_inside()

    def _signs_inside(self) -> Signs:
        """Return what is known of the rows for which the continuous part of the density is used."""
        spec, parts = self.derivation.spec, self.derivation.parts
        if parts is None:
            return self.signs
        linked = {p.symbol: fn.Natural(link_symbol(p)) for p in spec.estimated if p.link == "log"}
        slacks = zip(self.edges * 2, (*self.slacks({}), *self.slacks(linked)), strict=True)
        gaps = [slack for edge, slack in slacks if edge.rise.is_number]
        gaps += [*self._log_slacks({}), *self._log_slacks(linked)]
        known = dict.fromkeys(gaps, POSITIVE) | {-gap: fn.NEGATIVE for gap in gaps}
        if any(atom.place == spec.support.low for atom in parts.atoms):
            low, high = self.signs.interval(spec.y)
            known[spec.y] = Interval(low._replace(reached=False), high)
        return self.signs.given(known)

    def _log_slacks(self, values: Mapping[sp.Expr, sp.Expr]) -> Iterator[sp.Expr]:
        """Yield log(y) - log(m) for an edge y > m > 0: that is what a power of y/m is lowered to."""
        for edge in (edge for edge in self.edges if edge.rise.is_number):
            sides = [self.substituted(side, values) for side in (edge.greater, edge.lesser)]
            if all(map(self.signs.positive, sides)):
                greater, lesser = (stable_log(side, self.signs, self.fixed) for side in sides)
                yield greater - lesser

    def substituted(self, expr: sp.Expr, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
        """Return an expression in ETA, and in the values given for the other parameters."""
        if self.identity and not self.outcomes:
            if self.edges:
                expr = self.derivation.with_error(expr)
            expr = expr.xreplace({ERROR: fn.Error(self.y, ETA)})
        return self.derivation.in_eta(as_gammas(expr)).xreplace(values)

    def confined(self, loss: sp.Expr, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
        """Return a lowered loss, made infinite beyond the edges of the support."""
        if self.derivation.parts is None:
            return loss
        substituted = partial(self.substituted, values=values)
        return sp.Piecewise(
            (loss, is_possible(self.derivation.parts, self.y, substituted, self.signs)), (sp.oo, True)
        )

    def loss(self, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
        """Return the whole loss of an exact row."""
        return self.confined(self.row(self.derivation.possible, values, self.derivation.likelihood), values)

    def tails(self, values: Mapping[sp.Expr, sp.Expr]) -> tuple[sp.Expr, sp.Expr]:
        """Return -log P(Y <= y) and -log P(Y > y), for a density whose CDF has a closed form."""
        below, above = (
            self.row(with_log_tails(tail), values, negative_log=True)
            for tail in (self.derivation.cdf, self.derivation.survival)
        )
        return _censored(below, above), _censored(above, below)

    def slacks(self, values: Mapping[sp.Expr, sp.Expr]) -> list[sp.Expr]:
        sides = (
            edge_sides(edge, partial(self.substituted, values=values), self.signs) for edge in self.edges
        )
        return [greater - lesser for greater, lesser in sides]

    def stable(self, expr: sp.Expr) -> sp.Expr:
        return stabilize(expr, self.signs, self.fixed)

    def _without_singularities(self, expr: sp.Expr, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
        plain = through_zero(self.substituted(expr, values), self.signs)
        if not may_be_singular(plain, self.signs, self.fixed):
            return plain
        mu = self.derivation.spec.predicts.symbol
        typed = as_gammas(expr.xreplace({ERROR: self.y - mu}) if expr.has(self.y, mu) else expr)
        mended = with_limits(typed, self.derivation.signs, self.fixed)
        return plain if mended == typed else through_zero(self.substituted(mended, values), self.signs)

    def log_mass(self, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
        """Return log Z in a kernel's arguments. `values` holds the parameters that are on the link scale."""
        spec = self.derivation.spec
        estimated = {
            p.name: link_symbol(p) if p.symbol in values else LINKS[p.link](p.symbol) for p in spec.estimated
        }
        eta = sp.S.Zero if self.derivation.residual else ETA
        return LogMass(eta, *(estimated.get(each.name, each.symbol) for each in spec.keywords))

    def row(self, expr: sp.Expr, values: Mapping[sp.Expr, sp.Expr], negative_log: bool = False) -> sp.Expr:
        """Return one of the derivation's expressions, or its negative log, in stable form and in ETA."""
        if expr.has(Mass):  # a loss has the term log Z, and so has a density's negative log
            return self.row(without_mass(expr), values, negative_log) + self.log_mass(values)
        expr = self._without_singularities(expr, values)

        def lower(part: sp.Expr) -> sp.Expr:
            return plain_signs(
                -stable_log(part, self.signs, self.fixed) if negative_log else self.stable(part)
            )

        if not self.outcomes:
            return lower(expr)
        # Each outcome is lowered alone, since 0 times the other's overflow is not 0.
        failure, success = (lower(at_outcome(expr, self.y, outcome)) for outcome in self.outcomes)
        if failure == success.xreplace({ETA: -ETA}):
            sign = self.y if self.outcomes == (-1, 1) else fn.Label(self.y)
            return success.xreplace({ETA: sign * ETA})
        return sp.Piecewise((success, sp.Eq(self.y, 1)), (failure, True))

    def penalty(self, typed: sp.Expr) -> sp.Expr:
        """Return the stable form of a typed penalty, or of the negative log of a typed prior."""
        if self.derivation.spec.has_penalty:
            return self.stable(as_gammas(typed))
        return -stable_log(as_gammas(typed), self.signs, self.fixed)

    def finished(self, expr: sp.Expr) -> sp.Expr:
        return with_mass_results(finished(expr, self.signs, self.fixed), self.derivation.spec)

    def derivatives(self, value: sp.Expr, variables: Sequence[sp.Symbol], order: int = 2) -> Derivatives:
        first = {x: derivative(value, x) for x in variables}
        pairs = combinations_with_replacement(variables, 2) if order == 2 else ()
        second = [derivative(first[x], z) for x, z in pairs]
        check_size(sum(map(size, (*first.values(), *second))))
        first_done, second_done = (
            tuple(self.finished(self.stable(tidy(expr, self.signs))) for expr in group)
            for group in (first.values(), second)
        )
        return Derivatives(self.finished(value), first_done, second_done)


def _split_constant(expr: sp.Expr, variables: Sequence[sp.Symbol]) -> tuple[sp.Expr, sp.Expr]:
    """Return the terms that are free of the variables, and the others."""
    if isinstance(expr, sp.Piecewise) and not any(condition.has(*variables) for _, condition in expr.args):
        values, conditions = zip(*expr.args, strict=True)
        constant, rest = zip(*(_split_constant(value, variables) for value in values), strict=True)
        return sp.Piecewise(*zip(constant, conditions, strict=True)), sp.Piecewise(
            *zip(rest, conditions, strict=True)
        )
    return (sp.S.Zero, expr) if expr.is_infinite else expr.as_independent(*variables, as_Add=True)


def _censored(own: sp.Expr, other: sp.Expr) -> sp.Expr:
    """Return one tail's loss. A difference cancels near probability 1, where the other tail serves."""
    if own.is_Add and own.has(fn.Log1mExp) and not other.has(fn.Log1mExp, fn.LogGompertz):
        return sp.Piecewise((-fn.Log1mExp(other), other > 1), (own, True))
    return own


def _lower_prior(lowering: RowLowering) -> PriorKernel | None:
    derivation = lowering.derivation
    typed = lowering.derivation.spec.prior
    if typed is None or derivation.prior is None:
        return None
    whole = plain_signs(lowering.penalty(typed.expr))
    factor = sp.S.One if derivation.spec.has_labels else derivation.factor
    objective = plain_signs(lowering.stable(derivation.prior.penalty / factor))
    return PriorKernel(
        lowering.derivatives(whole, [COEFFICIENT]), lowering.derivatives(objective, [COEFFICIENT], order=1)
    )


def lower_model(derivation: ModelDerivation) -> ModelKernel:
    """Rewrite the loss into its stable form, and only then differentiate it."""
    spec = derivation.spec
    lowering = RowLowering(derivation)
    natural = {
        p: fn.Natural(link_symbol(p)) if p.link == "log" else INVERSE_LINKS[p.link](link_symbol(p))
        for p in spec.estimated
    }
    linked = {parameter.symbol: value for parameter, value in natural.items()}
    variables = [ETA, *map(link_symbol, spec.estimated)]

    whole = lowering.loss({})
    loss = lowering.derivatives(whole, [ETA])
    objective = loss
    if derivation.likelihood:
        objective = lowering.derivatives(
            lowering.confined(lowering.row(derivation.objective, {}), {}), [ETA], order=1
        )
    exact = lowering.loss(linked) if linked else whole
    exact = exact.xreplace({lowering.log_mass(linked): sp.S.Zero}) if spec.has_numeric_mass else exact
    constant, exact = _split_constant(exact, variables)
    if not constant.has(*spec.per_row):  # only a term that costs a pass over the rows is worth keeping apart
        constant, exact = sp.S.Zero, exact + constant

    unnormalized = None
    if spec.has_numeric_mass:
        unnormalized = lowering.derivatives(exact, variables)
        exact += lowering.log_mass(linked)

    left = right = None
    if derivation.cdf is not None:
        try:
            left, right = (lowering.derivatives(tail, variables) for tail in lowering.tails(linked))
        except TooIntricate:
            if spec.cdf is not None or derivation.parts is not None:
                raise
            derivation = replace(derivation, cdf=None, survival=None)  # quadrature gives the tails
    return ModelKernel(
        spec=spec,
        derivation=derivation,
        convex=None if derivation.support_moves else is_convex(derivation, loss.second[0], lowering.signs),
        prediction=lowering.stable(INVERSE_LINKS[spec.predicts.link](ETA)),
        loss=loss,
        objective=objective,
        exact=lowering.derivatives(exact, variables),
        constant=constant,
        unnormalized=unnormalized,
        left=left,
        right=right,
        natural={parameter: lowering.stable(value) for parameter, value in natural.items()},
        prior=_lower_prior(lowering),
        slacks=tuple(lowering.derivatives(slack, variables) for slack in lowering.slacks(linked)),
    )
