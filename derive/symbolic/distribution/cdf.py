"""A density's CDF, survival function and quantiles in closed form. None is returned before it is checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp

from derive.spec.types import Parameter, Support
from derive.symbolic.distribution.antiderivatives import Antiderivative, antiderivatives, regrouped
from derive.symbolic.distribution.pieces import (
    Piece,
    find_breakpoints,
    find_landmarks,
    is_small_polynomial,
    joined,
    split_pieces,
)
from derive.symbolic.distribution.sympy_integrate import sympy_antiderivative
from derive.symbolic.equations import Trial, agree, isolate, number_at, trial_values, value_at
from derive.symbolic.intervals import Signs


@dataclass(frozen=True)
class Tails:
    """On each piece of a formula, its integral from the lower end to x, and from x to the upper end."""

    x: sp.Symbol
    pieces: tuple[Piece, ...]
    below: tuple[sp.Expr, ...]
    above: tuple[sp.Expr, ...]
    masses: tuple[sp.Expr, ...]  # of the pieces

    @property
    def cdf(self) -> sp.Expr:
        return joined(self.pieces, self.x, self.below)

    @property
    def survival(self) -> sp.Expr:
        return joined(self.pieces, self.x, self.above)


def tidy_constant(constant: sp.Expr, trials: Sequence[Trial]) -> sp.Expr:
    """Cancel what cancels. A constant with the same simple value at every trial is that number."""
    if constant.is_Rational:
        return constant
    first, *others = (number_at(constant, trial) for trial in trials)
    if first.is_finite and abs(first) < 1e6:
        simple = sp.Rational(Fraction(float(first)).limit_denominator(10**4))
        if all(agree(value, simple, 40) for value in (first, *others)):
            return simple
    return sp.powsimp(sp.expand_power_base(constant))


def _from_end(terms: Sequence[Antiderivative], x: sp.Symbol, end: sp.Expr) -> sp.Expr:
    """Return the integral from an end to x, each term in the form that vanishes at that end if it has one."""
    total = sp.S.Zero
    for weight, forms in terms:
        form, start = min(((form, value_at(form, x, end)) for form in forms), key=lambda pair: pair[1] != 0)
        spread = regrouped(weight * form) - regrouped(weight * start)
        total += spread if (weight * start).is_Rational else weight * (form - start)
    return sp.factor(total) if is_small_polynomial(total, x) and total.is_finite is not False else total


def _is_right(tails: Tails, formula: sp.Expr, trials: Sequence[Trial]) -> bool:
    """Differentiate both integrals numerically, on every piece and into both tails."""
    x = tails.x
    for trial in trials:
        mass = number_at(sp.Add(*tails.masses), trial)
        for piece, below, above in zip(tails.pieces, tails.below, tails.above, strict=True):
            for point in piece.points(trial):
                step = (abs(point) + 1) / 10**30
                here, there = {**trial, x: point}, {**trial, x: point + step}
                lower, upper, height = (number_at(expr, here) for expr in (below, above, formula))
                if not agree(lower + upper, mass) or sp.nan in (height, mass):
                    return False
                side, smaller, value = (1, below, lower) if lower < upper else (-1, above, upper)
                slope = side * (number_at(smaller, there) - value) / step
                if value < -1e-50 or not (agree(slope, height, 10) or agree(slope + mass, height + mass, 25)):
                    return False
    return True


def _integrate(pieces: Sequence[Piece], x: sp.Symbol, trials: Sequence[Trial], patient: bool) -> Tails | None:
    rising, falling, masses = [], [], []
    for piece in pieces:
        terms = antiderivatives(piece, x)
        constant, core = piece.expr.as_independent(x, as_Add=False)
        if terms is None and patient and (found := sympy_antiderivative(core, x)) is not None:
            terms = [Antiderivative(constant, (found,))]
        if terms is None:
            return None
        terms = [term._replace(weight=tidy_constant(term.weight, trials)) for term in terms]
        rising.append(_from_end(terms, x, piece.low))
        falling.append(-_from_end(terms, x, piece.high))
        masses.append(tidy_constant(value_at(rising[-1], x, piece.high), trials))
    if sp.Tuple(*rising, *falling, *masses).has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return None
    below = tuple(sp.Add(*masses[:i]) + part for i, part in enumerate(rising))
    above = tuple(sp.Add(*masses[i + 1 :]) + part for i, part in enumerate(falling))
    return Tails(x, tuple(pieces), below, above, tuple(masses))


def integrate_tails(
    density: sp.Expr, x: sp.Symbol, support: Support, parameters: Iterable[Parameter], patient: bool = False
) -> Tails | None:
    """Integrate a formula from both ends. If `patient`, SymPy gets a turn where the quick rules fail."""
    parameters = tuple(parameters)
    trials = trial_values(parameters, settings_too=True)
    whole = Piece(support.low, support.high, density, Signs.of(x, support, parameters))
    breakpoints, landmarks = find_breakpoints(density, x), find_landmarks(density, x)
    attempts = (
        [(breakpoints, False)]
        + [(landmarks, False)] * (landmarks != breakpoints)
        + [(breakpoints, True)] * patient
    )
    for points, slowly in attempts:
        pieces = split_pieces(whole, x, points, trials)
        tails = _integrate(pieces, x, trials, slowly) if pieces else None
        if tails is not None and _is_right(tails, density, trials):
            return tails
    return None


def closed_tails(
    density: sp.Expr, variable: sp.Symbol, support: Support, parameters: Iterable[Parameter]
) -> tuple[sp.Expr, sp.Expr] | None:
    """Return the CDF and the survival function of a density, if the quick rules find them."""
    tails = integrate_tails(density, variable, support, parameters)
    return None if tails is None else (tails.cdf, tails.survival)


def closed_cdf(
    density: sp.Expr, variable: sp.Symbol, support: Support, parameters: Iterable[Parameter]
) -> sp.Expr | None:
    """Return the CDF of a density, if the quick rules find it."""
    tails = closed_tails(density, variable, support, parameters)
    return None if tails is None else tails[0]


def closed_quantile(tails: Tails, side: int, u: sp.Symbol, trials: Sequence[Trial]) -> sp.Expr | None:
    """Solve for x, given the mass u below it (side -1) or above it (side 1). Each root must round-trip."""
    x, cases, reached = tails.x, [], sp.S.Zero

    def round_trips(root: sp.Expr, piece: Piece, tail: sp.Expr, at: Trial) -> bool:
        low, point, high = (number_at(expr, at) for expr in (piece.low, root, piece.high))
        return bool(point.is_finite and low < point < high) and agree(
            number_at(tail, {**at, x: point}), at[u], 12
        )

    parts = list(zip(tails.pieces, tails.above if side > 0 else tails.below, tails.masses, strict=True))
    for piece, tail, mass in parts[::-side]:
        if mass == 0:
            continue
        checks = [{**t, u: number_at(reached + mass * share / 7, t)} for t in trials for share in (2, 5)]
        right = [r for r in isolate(tail, x, u) if all(round_trips(r, piece, tail, at) for at in checks)]
        if not right:
            return None
        reached += mass
        cases.append((right[0], u < reached))
    return sp.Piecewise(*cases[:-1], (cases[-1][0], True))
