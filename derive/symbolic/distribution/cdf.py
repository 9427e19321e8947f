"""A density's CDF, survival function and quantiles in closed form. Each is checked before it is returned."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

import sympy as sp

from derive.spec.types import SupportSpec
from derive.symbolic.breakpoints import find_breakpoints, find_split_points
from derive.symbolic.distribution.antiderivatives import Antiderivative, antiderivatives, regrouped
from derive.symbolic.distribution.sympy_integrate import sympy_antiderivative
from derive.symbolic.equations import is_small_polynomial, isolate, limit_at
from derive.symbolic.intervals import Signs
from derive.symbolic.pieces import Piece, joined, split_pieces
from derive.symbolic.probes import Trial, agree, number_at
from derive.symbolic.scales import rescaled, scales_of

# A constant is taken for a fraction of modest size only if far more digits agree than chance allows.
_LARGEST_SIMPLE_NUMBER = 1e6
_LARGEST_DENOMINATOR = 10**4
_DIGITS_OF_IDENTITY = 40

# Checks of an integral by a forward difference, in numbers of 60 digits.
_STEP_DIGITS = 30
_DIGITS_OF_SLOPE = 10  # beside a singularity, the step is not small and few digits agree
_DIGITS_BESIDE_MASS = 25  # a density far below the mass is held to an absolute error
_ROUNDING = 1e-50  # a tail may be this far below 0

_DIGITS_OF_ROUND_TRIP = 12  # enough to tell a quantile from another root
_ROUND_TRIP_FRACTIONS = (sp.Rational(2, 7), sp.Rational(5, 7))  # of a piece's mass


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
    if first.is_finite and abs(first) < _LARGEST_SIMPLE_NUMBER:
        simple = sp.Rational(Fraction(float(first)).limit_denominator(_LARGEST_DENOMINATOR))
        far = (number_at(constant, trial) for trial in rescaled(trials[0], scales_of([constant])))
        values = chain([first], others, (value for value in far if value is not sp.nan))
        if all(agree(value, simple, _DIGITS_OF_IDENTITY) for value in values):
            return simple
    return sp.powsimp(sp.expand_power_base(constant))


def _from_end(terms: Sequence[Antiderivative], x: sp.Symbol, end: sp.Expr) -> sp.Expr:
    """Return the integral from an end to x, each term in the form that vanishes at that end if it has one."""
    total = sp.S.Zero
    for weight, forms in terms:
        form, start = min(((form, limit_at(form, x, end)) for form in forms), key=lambda pair: pair[1] != 0)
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
                step = (abs(point) + 1) / 10**_STEP_DIGITS
                here, there = {**trial, x: point}, {**trial, x: point + step}
                lower, upper, height = (number_at(expr, here) for expr in (below, above, formula))
                if not agree(lower + upper, mass) or sp.nan in (height, mass):
                    return False
                side, smaller, value = (1, below, lower) if lower < upper else (-1, above, upper)
                slope = side * (number_at(smaller, there) - value) / step
                close = agree(slope, height, _DIGITS_OF_SLOPE)
                if value < -_ROUNDING or not (
                    close or agree(slope + mass, height + mass, _DIGITS_BESIDE_MASS)
                ):
                    return False
    return True


def _integrate(
    pieces: Sequence[Piece], x: sp.Symbol, trials: Sequence[Trial], with_sympy: bool
) -> Tails | None:
    rising = []
    falling = []
    masses = []
    for piece in pieces:
        terms = antiderivatives(piece, x)
        constant, core = piece.expr.as_independent(x, as_Add=False)
        if terms is None and with_sympy and (found := sympy_antiderivative(core, x)) is not None:
            terms = [Antiderivative(constant, (found,))]
        if terms is None:
            return None
        terms = [term._replace(weight=tidy_constant(term.weight, trials)) for term in terms]
        rising.append(_from_end(terms, x, piece.low))
        falling.append(-_from_end(terms, x, piece.high))
        masses.append(tidy_constant(limit_at(rising[-1], x, piece.high), trials))
    if sp.Tuple(*rising, *falling, *masses).has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return None
    below = tuple(sp.Add(*masses[:i]) + part for i, part in enumerate(rising))
    above = tuple(sp.Add(*masses[i + 1 :]) + part for i, part in enumerate(falling))
    return Tails(x, tuple(pieces), below, above, tuple(masses))


def integrate_tails(
    density: sp.Expr,
    x: sp.Symbol,
    support: SupportSpec,
    signs: Signs,
    trials: Sequence[Trial],
    with_sympy: bool = False,
) -> Tails | None:
    """Integrate a formula from both ends, and check the result at the trials, which give all but x.

    If `with_sympy`, SymPy's slow integrator gets a turn where the quick rules fail.
    """
    whole = Piece(support.low, support.high, density, signs)
    breakpoints = find_breakpoints(density, x)
    split_points = find_split_points(density, x)
    attempts = [(breakpoints, False)]
    if split_points != breakpoints:
        attempts.append((split_points, False))
    if with_sympy:
        attempts.append((breakpoints, True))
    for points, slowly in attempts:
        pieces = split_pieces(whole, x, points, trials)
        tails = _integrate(pieces, x, trials, slowly) if pieces else None
        if tails is not None and _is_right(tails, density, trials):
            return tails
    return None


def closed_quantile(tails: Tails, side: int, u: sp.Symbol, trials: Sequence[Trial]) -> sp.Expr | None:
    """Solve for x, given the mass u below it (side -1) or above it (side 1). Each root must round-trip."""
    x = tails.x
    cases = []
    reached = sp.S.Zero

    def round_trips(root: sp.Expr, piece: Piece, tail: sp.Expr, at: Trial) -> bool:
        low, point, high = (number_at(expr, at) for expr in (piece.low, root, piece.high))
        return bool(point.is_finite and low < point < high) and agree(
            number_at(tail, {**at, x: point}), at[u], _DIGITS_OF_ROUND_TRIP
        )

    parts = list(zip(tails.pieces, tails.above if side > 0 else tails.below, tails.masses, strict=True))
    for piece, tail, mass in parts[::-side]:
        if mass == 0:
            continue
        checks = [{**t, u: number_at(reached + mass * f, t)} for t in trials for f in _ROUND_TRIP_FRACTIONS]
        right = [r for r in isolate(tail, x, u) if all(round_trips(r, piece, tail, at) for at in checks)]
        if not right:
            return None
        reached += mass
        cases.append((right[0], u < reached))
    return sp.Piecewise(*cases[:-1], (cases[-1][0], True))
