"""A density that is a sum of positive components, and the M-step of EM that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import sympy as sp

from derive.spec.types import ParameterSpec
from derive.symbolic.calculus import derivative
from derive.symbolic.intervals import POSITIVE, Signs
from derive.symbolic.logs import as_gammas, split_log
from derive.symbolic.model import ERROR, ModelDerivation

COUNT = sp.Symbol("<m>", positive=True)  # of the rows
_MOST_COMPONENTS = 6  # past this, a sum that was multiplied out is hardly meant as a mixture
_MOST_OPERATIONS = 120  # a longer score is slow to multiply out, and has no solution worth reading


class Component(NamedTuple):
    """One term of a density, its weight included. With a `place`, it is a mass at that value of y alone."""

    density: sp.Expr
    place: sp.Expr | None = None


class ClosedStep(NamedTuple):
    """The maximum of the expected log-likelihood in one parameter: parameter^power = value."""

    power: int
    value: sp.Expr  # in COUNT, the other parameters, and the keys of `sums`
    sums: dict[sp.Symbol, sp.Expr]  # what each one adds up over the rows
    together: tuple[ParameterSpec, ...] = ()  # where several scores are solved at once, their parameters


class WeightedSquares(NamedTuple):
    """A row's expected log-likelihood is -weight/2 * (target - mu)^2, up to a constant."""

    weight: sp.Expr
    target: sp.Expr


@dataclass(frozen=True)
class MixtureDerivation:
    """The expressions are of one row, in the symbols of the model's derivation and in `shares`."""

    components: tuple[Component, ...]
    logs: tuple[sp.Expr, ...]  # of each component's density
    shares: tuple[sp.Symbol, ...]  # the responsibility of each component
    expected: sp.Expr  # the expected complete-data log-likelihood
    squares: dict[
        ParameterSpec, WeightedSquares | None
    ]  # of each regressed parameter, where Q is quadratic in it
    steps: dict[ParameterSpec, ClosedStep | None]  # of each other estimate, in the order of the updates


def slope_in(model: ModelDerivation, expr: sp.Expr, parameter: ParameterSpec) -> sp.Expr:
    """Return the derivative in a parameter. ERROR holds the first regressed one too."""
    direct = derivative(expr, parameter.symbol)
    return direct - derivative(expr, ERROR) if parameter == model.spec.predicts else direct


def _terms(expr: sp.Expr, y: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield the terms of a sum in the target, with any factors in front of it multiplied in."""
    sums = [factor for factor in sp.Mul.make_args(expr) if factor.is_Add and factor.has(y, ERROR)]
    if len(sums) != 1:
        yield expr
        return
    front = [factor for factor in sp.Mul.make_args(expr) if factor != sums[0]]
    for part in sums[0].args:
        yield from (sp.Mul(*front, term) for term in _terms(part, y))


def _components(model: ModelDerivation) -> list[Component]:
    """Return the terms of the density. What one count has beyond the general case is a term too."""
    y = model.spec.y
    density = model.formula
    masses = []
    switches = density.atoms(sp.Eq, sp.Ne)
    if model.spec.support.discrete and len(switches) == 1:
        (switch,) = switches
        place = switch.rhs if switch.lhs == y else switch.lhs
        if y in switch.args and place.is_Integer:
            general = density.xreplace({switch: sp.S(isinstance(switch, sp.Ne))})
            masses.append(Component(sp.factor(sp.expand((density - general).subs(y, place))), place))
            density = general
    return [*masses, *map(Component, islice(_terms(density, y), _MOST_COMPONENTS + 1))]


def _simplex(model: ModelDerivation, components: list[Component]) -> dict[ParameterSpec, int]:
    """Return the component of each of several weights, if the last one has 1 less their sum."""
    weights = [p for p in model.spec.estimated if p.domain == "unit" and p not in model.spec.outputs]
    holders = {p: [k for k, each in enumerate(components) if each.density.has(p.symbol)] for p in weights}
    for last, component in enumerate(components):
        own = {
            p: k for p, held in holders.items() if len(held) == 2 and last in held for k in held if k != last
        }
        if len(own) < 2 or sorted([*own.values(), last]) != list(range(len(components))):
            continue
        symbols = [p.symbol for p in own]
        rests = [components[k].density / p.symbol for p, k in own.items()]
        if not any(rest.has(*symbols) for rest in (*rests, component.density / (1 - sum(symbols)))):
            return own
    return {}


def _is_positive(product: sp.Expr, signs: Signs) -> bool:
    """Tell whether each factor is positive. One that counts is so wherever the density is."""
    counting = (sp.gamma, sp.factorial, sp.binomial, sp.beta)
    factors = sp.Mul.make_args(product)
    return all(signs.positive(each) or isinstance(each.as_base_exp()[0], counting) for each in factors)


def _per_row(model: ModelDerivation, shares: tuple[sp.Symbol, ...]) -> tuple[sp.Symbol, ...]:
    spec = model.spec
    return (*spec.per_row, *(p.symbol for p in (spec.predicts, *spec.outputs)), ERROR, *shares)


def _by_share(expr: sp.Expr, shares: tuple[sp.Symbol, ...]) -> sp.Expr:
    """Return an expression that is linear in the shares with a factored term for each, or one for all."""
    parts = [sp.factor(derivative(expr, share)) for share in shares]
    if len(set(parts)) == 1:  # the shares add up to 1
        return parts[0]
    return sp.factor_terms(sp.Add(*(share * part for share, part in zip(shares, parts, strict=True))))


def _closed_step(
    model: ModelDerivation, expected: sp.Expr, shares: tuple[sp.Symbol, ...], parameter: ParameterSpec
) -> ClosedStep | None:
    """Solve a parameter's weighted score, if in each row it is (top - bottom * parameter^power) * factor.

    The factor is the same in all rows, so the root is a ratio of two sums. It is the one maximum if the
    score falls through it, that is, if bottom * factor is positive.
    """
    theta = parameter.symbol
    per_row = _per_row(model, shares)
    score = derivative(expected, theta)
    if (
        sp.count_ops(score) > _MOST_OPERATIONS
        or score.has(sp.Piecewise)
        or not score.is_rational_function(theta)
    ):
        return None
    numerator, denominator = sp.fraction(sp.cancel(sp.together(score)))
    same, varying = sp.factor(denominator).as_independent(*per_row, as_Add=False)
    terms = sp.Poly(numerator, theta).terms()
    if varying.has(theta) or len(terms) != 2 or terms[1][0] != (0,):
        return None
    ((power,), leading), (_, rest) = terms
    sign = 1 if model.signs.positive(same) else -1
    top, bottom = (_by_share(sign * part / varying, shares) for part in (rest, -leading))
    signs = model.signs.given(dict.fromkeys(shares, POSITIVE))
    stays_in_domain = {
        "real": power == 1,
        "positive": signs.nonnegative(top),
        "unit": signs.nonnegative(top)
        and signs.nonnegative(_by_share(sign * (-leading - rest) / varying, shares)),
    }
    if not (signs.positive(sign * same) and signs.nonnegative(bottom) and stays_in_domain[parameter.domain]):
        return None
    sums: dict[sp.Symbol, sp.Expr] = {}

    def summed(term: sp.Expr) -> sp.Expr:
        front, body = term.as_independent(*per_row, as_Add=False)
        if body == 1:
            return front * COUNT
        name = sp.Symbol(f"<sum {theta} {len(sums)}>", real=True)
        sums[name] = body
        return front * name

    return ClosedStep(power, summed(top) / summed(bottom), sums)


def _weighted_squares(
    model: ModelDerivation, expected: sp.Expr, shares: tuple[sp.Symbol, ...], parameter: ParameterSpec
) -> WeightedSquares | None:
    y = model.spec.y
    mu = parameter.symbol
    slope = slope_in(model, expected, parameter).xreplace({ERROR: y - model.spec.predicts.symbol})
    if parameter.link != "identity" or slope.has(sp.Piecewise) or not slope.is_polynomial(mu):
        return None
    weight = -derivative(slope, mu)
    if weight.has(mu) or not model.signs.given(dict.fromkeys(shares, POSITIVE)).positive(weight):
        return None
    beyond_y = _by_share(slope.xreplace({mu: y}), shares)
    return WeightedSquares(weight, y + beyond_y / weight)


def derive_mixture(model: ModelDerivation) -> MixtureDerivation | None:
    """Return EM for a likelihood with linear predictors, if its density is a mixture on a fixed support."""
    spec = model.spec
    is_plain = not (spec.curve or spec.hidden or spec.prior or spec.has_labels or model.parts)
    if not (model.likelihood and is_plain):
        return None
    components = _components(model)
    if not 2 <= len(components) <= _MOST_COMPONENTS:
        return None
    columns = {node.text: node.column for node in reversed(list(spec.formula.tree.walk()))}

    def typed_order(component: Component) -> list[int]:
        return sorted(columns.get(name.name, 0) for name in component.density.free_symbols if name != ERROR)

    components.sort(key=typed_order)
    simplex = _simplex(model, components)
    signs = model.signs.given({1 - sum(p.symbol for p in simplex): POSITIVE}) if simplex else model.signs
    if not all(_is_positive(each.density, signs) for each in components):
        return None
    logs = tuple(split_log(as_gammas(each.density), signs) for each in components)
    shares = tuple(sp.Symbol(f"<share {place}>", positive=True) for place in range(len(components)))
    expected = sp.Add(*(share * log for share, log in zip(shares, logs, strict=True)))
    # Locations come first, since the best scale depends on them, and they seldom depend on it.
    ordered = sorted(
        (p for p in spec.estimated if p not in spec.outputs), key=lambda parameter: parameter.domain != "real"
    )
    steps = {parameter: _closed_step(model, expected, shares, parameter) for parameter in ordered}
    for weight, k in simplex.items():
        total = sp.Symbol(f"<sum {weight.name}>", real=True)
        steps[weight] = ClosedStep(1, total / COUNT, {total: shares[k]}, tuple(simplex))
    squares = {p: _weighted_squares(model, expected, shares, p) for p in spec.outputs or (spec.predicts,)}
    return MixtureDerivation(tuple(components), logs, shares, expected, squares, steps)
