"""A transform spec to its derivation: a density's CDF and quantiles, or a map's slope."""

from dataclasses import dataclass, replace

import sympy as sp

from derive.errors import SpecError
from derive.spec.types import TransformSpec
from derive.symbolic.breakpoints import find_breakpoints, find_split_points
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.cdf import Tails, closed_quantile, integrate_tails, tidy_constant
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import split_log
from derive.symbolic.pieces import Piece, joined, split_pieces
from derive.symbolic.probes import agree, number_at, trial_values

BELOW = sp.Symbol("<u>", positive=True)  # the probability below x
ABOVE = sp.Symbol("<v>", positive=True)  # the probability above x

_DIGITS_OF_CONTINUITY = 12  # the cases of a map may be typed with rounded constants


@dataclass(frozen=True)
class TransformDerivation:
    """The mathematics of a transform, in `spec.x` and the parameters. None: no closed form, or no meaning."""

    spec: TransformSpec
    signs: Signs
    split_points: tuple[sp.Expr, ...] = ()  # where the formula changes case, peaks or is singular

    mass: sp.Expr | None = None  # of the typed density; a Float if quadrature found it
    density: sp.Expr | None = None  # divided by its mass, if that is exact
    tails: Tails | None = None  # `cdf` and `survival`, piece by piece
    quantile: sp.Expr | None = None  # x in BELOW
    upper_quantile: sp.Expr | None = None  # x in ABOVE
    closed_cdf: bool = False  # the code uses `cdf` and `survival`, and not quadrature
    closed_inverse: bool = False  # the code uses the quantiles, and not Newton's method

    pieces: tuple[Piece, ...] = ()  # of a map
    slope: sp.Expr | None = None
    log_slope: sp.Expr | None = None

    @property
    def typed(self) -> sp.Expr | None:
        return None if self.spec.formula is None else self.spec.formula.expr

    @property
    def cdf(self) -> sp.Expr | None:
        return None if self.tails is None else self.tails.cdf

    @property
    def survival(self) -> sp.Expr | None:
        return None if self.tails is None else self.tails.survival

    @property
    def method(self) -> str:
        """One sentence on the path that the code takes."""
        if self.spec.form == "empirical":
            return "The scores come from the ranks of the training values, joined by straight lines."
        if self.spec.form == "map":
            return "The map and its slope are in closed form, and its inverse is found by Newton's method."
        if self.closed_inverse:
            return "The CDF, the survival function and their inverses are in closed form."
        if self.closed_cdf:
            return "The CDF and the survival function are in closed form, and Newton's method inverts them."
        reason = "no formula for it was found" if self.cdf is None else "its formula loses digits in a tail"
        return (
            f"The CDF is numeric, from quadrature of both tails, since {reason}; Newton's method inverts it."
        )


def _derive_density(derivation: TransformDerivation, typed: sp.Expr) -> TransformDerivation:
    spec = derivation.spec
    x = derivation.spec.x
    split_points = tuple(dict.fromkeys([*find_split_points(typed, x), *spec.breaks]))
    derivation = replace(derivation, split_points=split_points, density=typed)
    trials = trial_values(spec.parameters, "near")
    tails = integrate_tails(typed, x, spec.support, derivation.signs, trials, with_sympy=True)
    if tails is None:
        return derivation
    mass = tidy_constant(sp.Add(*tails.masses), trials)
    if not all(number_at(mass, trial).is_positive for trial in trials):
        return derivation
    if mass != 1 and spec.normalize:
        tails = integrate_tails(typed / mass, x, spec.support, derivation.signs, trials, with_sympy=True)
    # A mass that is not divided out is refused later, unless it is 1 at the default settings.
    if tails is None or (mass != 1 and not spec.normalize):
        return replace(derivation, mass=mass)
    quantile = closed_quantile(tails, -1, BELOW, trials)
    upper_quantile = None if quantile is None else closed_quantile(tails, 1, ABOVE, trials)
    return replace(
        derivation,
        mass=mass,
        density=typed / mass,
        tails=tails,
        quantile=quantile,
        upper_quantile=upper_quantile,
        closed_cdf=True,
        closed_inverse=upper_quantile is not None,
    )


def _check_map(spec: TransformSpec, pieces: list[Piece], slope: sp.Expr) -> None:
    """Refuse a map that jumps, or that falls somewhere whatever its parameters are."""
    x = spec.x
    trials = trial_values(spec.parameters)
    for before, after in zip(pieces, pieces[1:], strict=False):
        at = {**trials[0], x: number_at(before.high, trials[0])}
        left, right = (number_at(piece.expr, at) for piece in (before, after))
        # Adding 1 makes the test absolute, for cases that meet at 0.
        meet = any(agree(left + shift, right + shift, _DIGITS_OF_CONTINUITY) for shift in (0, 1))
        if sp.nan not in (left, right) and not meet:
            problem = f"jumps by {float(right - left):.3g} at x = {float(at[x]):.6g}"
            raise SpecError(problem, "map", hint="make the cases agree where they meet")
    places = [(piece, i) for piece in pieces for i in range(len(piece.points(trials[0])))]
    for piece, i in places:
        points = [{**trial, x: piece.points(trial)[i]} for trial in trials]
        slopes = [number_at(slope, at) if number_at(piece.expr, at).is_finite else sp.nan for at in points]
        if all(value.is_nonpositive for value in slopes):
            place = float(piece.points(trials[0])[i])
            problem = f"must increase, but its slope is {float(slopes[0]):.3g} at x = {place:.6g}"
            raise SpecError(problem, "map", hint="narrow the `support`, or change the map's sign")


def _derive_map(derivation: TransformDerivation, typed: sp.Expr) -> TransformDerivation:
    spec = derivation.spec
    x = derivation.spec.x
    whole = Piece(spec.support.low, spec.support.high, typed, derivation.signs)
    trials = trial_values(spec.parameters, "near")
    pieces = split_pieces(whole, x, find_breakpoints(typed, x), trials) or [whole]
    slopes = [sp.powsimp(derivative(piece.expr, x)) for piece in pieces]
    logs = [split_log(slope, piece.signs) for slope, piece in zip(slopes, pieces, strict=True)]
    slope = joined(pieces, x, slopes)
    _check_map(spec, pieces, slope)
    split_points = tuple(piece.high for piece in pieces[:-1])
    return replace(
        derivation,
        split_points=split_points,
        pieces=tuple(pieces),
        slope=slope,
        log_slope=joined(pieces, x, logs),
    )


def derive_transform(spec: TransformSpec) -> TransformDerivation:
    """Derive what the typed formula alone gives. `verify.closed_forms` then tests it in floating point."""
    derivation = TransformDerivation(spec, Signs.of([spec.feature], spec.parameters))
    if spec.formula is None:
        return derivation
    if spec.form == "map" and not spec.formula.expr.has(spec.x):
        raise SpecError("must depend on `x`", "map")
    return (_derive_map if spec.form == "map" else _derive_density)(derivation, spec.formula.expr)
