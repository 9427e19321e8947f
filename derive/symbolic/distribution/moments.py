"""Candidates for the mean and the variance of a density. The pipeline checks them through their code."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from derive.spec.types import SupportSpec
from derive.symbolic.breakpoints import find_breakpoints
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.antiderivatives import antiderivatives
from derive.symbolic.equations import NOT_REAL, is_small_polynomial, limit_at
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import as_gammas, split_log
from derive.symbolic.pieces import Piece, split_pieces
from derive.symbolic.probes import Trial

_MOST_OPERATIONS = 120  # a longer expression could take seconds to factor, and is of no use to a reader
_HIGHEST_POWER = 4  # likewise
_LARGEST_GAMMA_SHIFT = 8  # gamma(a + n) is written out as n factors
_SHIFT = 4  # added to each shape while integrating, so that a tail that falls as its power converges


class Moments(NamedTuple):
    """A moment exists where all that it needs is positive."""

    mean: sp.Expr | None = None
    variance: sp.Expr | None = None
    mean_needs: tuple[sp.Expr, ...] = ()
    variance_needs: tuple[sp.Expr, ...] = ()


def _is_short(expr: sp.Expr) -> bool:
    return bool(sp.count_ops(expr) <= _MOST_OPERATIONS) and not expr.has(*NOT_REAL)


def _tidy(expr: sp.Expr) -> sp.Expr:
    """Cancel what cancels, also among gamma functions whose arguments differ by whole numbers."""
    if not _is_short(expr):
        return expr
    expr = expr.replace(lambda part: part.is_Add and part.is_polynomial(), _shorter_polynomial)
    joined = sp.powsimp(sp.powdenest(sp.expand_power_base(expr)))
    joined = joined.replace(sp.exp, lambda z: sp.exp(sp.expand_mul(sp.expand_multinomial(z))))
    reduced = joined.replace(sp.gamma, _reduced_gamma)
    forms = [sp.factor_terms(joined), _factored(reduced)]
    return min(forms, key=lambda form: (len(form.atoms(sp.gamma)), sp.count_ops(form)))


def _reduced_gamma(argument: sp.Expr) -> sp.Expr:
    call = sp.gamma(sp.expand_mul(argument))
    shift = sp.expand_mul(argument).as_coeff_Add()[0]
    return sp.expand_func(call) if abs(shift) <= _LARGEST_GAMMA_SHIFT else call


def _shorter_polynomial(polynomial: sp.Expr) -> sp.Expr:
    is_small = all(is_small_polynomial(polynomial, name) for name in polynomial.free_symbols)
    return min(polynomial, sp.expand(polynomial), key=sp.count_ops) if is_small else polynomial


def _factored(expr: sp.Expr) -> sp.Expr:
    """Factor a rational function of whatever calls and powers it holds, which are left as they are."""
    if any(abs(power.exp) > _HIGHEST_POWER for power in expr.atoms(sp.Pow) if power.exp.is_Integer):
        return expr
    opaque = expr.atoms(sp.Function) | {power for power in expr.atoms(sp.Pow) if not power.exp.is_Integer}
    names = {part: sp.Symbol(f"<{place}>") for place, part in enumerate(sp.ordered(opaque))}
    return sp.powsimp(sp.factor(expr.xreplace(names)).xreplace({v: k for k, v in names.items()}))


def _kept(expr: sp.Expr) -> sp.Expr | None:
    tidy = _tidy(expr)
    return tidy if _is_short(tidy) else None


def moments_from_score(density: sp.Expr, y: sp.Symbol, mu: sp.Symbol, signs: Signs) -> Moments:
    """In an exponential family, the score in mu is a (y - mean), and the variance is (d mean / d mu) / a.

    >>> y, mu = sp.symbols("y mu", positive=True)
    >>> moments_from_score(mu**y * sp.exp(-mu) / sp.factorial(y), y, mu, Signs({}))[:2]
    (mu, mu)
    """
    score = derivative(split_log(density, signs), mu)
    if not _is_short(score) or not score.is_rational_function(y):
        return Moments()
    score = _factored(score)
    slope = derivative(score, y)
    if slope == 0 or slope.has(y):
        return Moments()
    mean = _kept(-score.xreplace({y: sp.S.Zero}) / slope)
    return Moments() if mean is None else Moments(mean, _kept(derivative(mean, mu) / slope))


def _moments_from_ratio(density: sp.Expr, y: sp.Symbol, signs: Signs) -> Moments:
    """Ord's family: if f(y + 1) Q(y + 1) = f(y) P(y), then Q - P and y Q - (y + 1) P have mean 0."""
    density = as_gammas(density)
    ratio = _tidy((density.xreplace({y: y + 1}) / density).replace(sp.gamma, _reduced_gamma))
    rising, falling = sp.fraction(ratio)
    falling = falling.xreplace({y: y - 1})
    if not all(is_small_polynomial(part, y) for part in (rising, falling)):
        return Moments()
    first = sp.Poly(falling - rising, y).all_coeffs()
    second = sp.Poly(y * falling - (y + 1) * rising, y).all_coeffs()
    if len(first) != 2 or len(second) != 3 or not signs.nonnegative(first[0] * second[0]):
        return Moments()
    mean = -first[1] / first[0]
    variance = -(second[1] * mean + second[2]) / second[0] - mean**2
    return Moments(_kept(mean), _kept(_factored(variance)) if _is_short(variance) else None)


def moments_of_counts(density: sp.Expr, y: sp.Symbol, mu: sp.Symbol, signs: Signs) -> Moments:
    """Use the score. Where 0 is a case of its own, the other counts are a multiple of such a family."""
    if not density.has(sp.Piecewise):
        found = moments_from_score(density, y, mu, signs)
        return found if found.mean is not None else _moments_from_ratio(density, y, signs)
    rest = density.xreplace({sp.Eq(y, 0): sp.false, sp.Ne(y, 0): sp.true})
    if rest.has(sp.Piecewise) or not _is_short(density):
        return Moments()
    share = _tidy(1 - (density - rest).xreplace({y: sp.S.Zero}))
    mean, variance = moments_from_score(rest / share, y, mu, signs)[:2] if _is_short(share) else (None, None)
    if mean is None or variance is None:
        return Moments()
    return Moments(_kept(share * mean), _kept(share * (variance + (1 - share) * mean**2)))


def _raw_moment(
    pieces: Sequence[Piece], x: sp.Symbol, power: int, signs: Signs
) -> tuple[sp.Expr, tuple[sp.Expr, ...]] | None:
    """Return the integral of x^power times the density, and what must be positive for it to converge."""
    exponents = sp.Tuple(*(part.exp for piece in pieces for part in piece.expr.atoms(sp.Pow)))
    shapes = [name for name in exponents.free_symbols - {x} if _is_unbounded(name, signs)]
    found = _shifted_moment(pieces, x, power, signs, [])
    return _shifted_moment(pieces, x, power, signs, shapes) if found is None and shapes else found


def _shifted_moment(
    pieces: Sequence[Piece], x: sp.Symbol, power: int, signs: Signs, shifted: Sequence[sp.Symbol]
) -> tuple[sp.Expr, tuple[sp.Expr, ...]] | None:
    """Integrate for large shapes. The formula holds further down, until a part of it changes sign."""
    up, down = ({p: p + side * _SHIFT for p in shifted} for side in (1, -1))
    total = sp.S.Zero
    needs = set()
    for piece in pieces:
        low, high, expr = (part.xreplace(up) for part in piece[:3])
        terms = antiderivatives(Piece(low, high, x**power * expr, piece.signs), x)
        if terms is None:
            return None
        for weight, (form, *_) in terms:
            total += weight * (limit_at(form, x, high) - limit_at(form, x, low))
            shapes = [call.args[0] for call in weight.atoms(sp.gamma)]
            shapes += [part.base for part in weight.atoms(sp.Pow) if not part.exp.is_positive]
            needs |= {side * shape for shape in shapes for side in (1, -1) if signs.positive(side * shape)}
    if total.has(*NOT_REAL):
        return None
    doubts = (sp.numer(sp.together(sp.expand(need.xreplace(down)))) for need in needs)
    return total.xreplace(down), tuple(sp.ordered({need for need in doubts if not signs.positive(need)}))


def _is_unbounded(parameter: sp.Symbol, signs: Signs) -> bool:
    return bool(parameter.is_positive) and signs.interval(parameter).high.at == float("inf")


def moments_by_integration(
    density: sp.Expr, x: sp.Symbol, support: SupportSpec, signs: Signs, trials: Sequence[Trial]
) -> Moments:
    """Integrate by the rules that give the CDF, on each side of 0."""
    points = list(dict.fromkeys([*find_breakpoints(density, x), sp.S.Zero]))
    pieces = split_pieces(Piece(support.low, support.high, density, signs), x, points, trials)
    first = _raw_moment(pieces, x, 1, signs) if pieces else None
    mean = None if first is None else _kept(first[0])
    if pieces is None or first is None or mean is None:
        return Moments()
    if (second := _raw_moment(pieces, x, 2, signs)) is None:
        return Moments(mean, None, first[1])
    needs = tuple(dict.fromkeys([*second[1], *first[1]]))
    needs = tuple(n for n in needs if not any(signs.positive(n - other) for other in needs))
    return Moments(mean, _kept(_tidy(second[0]) - mean**2), first[1], needs)
