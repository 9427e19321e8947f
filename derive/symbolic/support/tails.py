"""The CDF and the survival function of a density that has moving edges or point masses."""

from collections.abc import Callable, Iterator, Sequence

import sympy as sp

from derive.spec.types import SupportSpec
from derive.symbolic.distribution.cdf import integrate_tails
from derive.symbolic.equations import isolate
from derive.symbolic.intervals import POSITIVE, Signs
from derive.symbolic.probes import Trial, agree, number_at, points_within
from derive.symbolic.support.edges import Edge
from derive.symbolic.support.parts import Parts

Pair = tuple[sp.Expr, sp.Expr]  # the mass below y, and above it

_SIZE = sp.Symbol("<size>", positive=True)  # of a shape that may have either sign
_SMALL_SHAPE = sp.Rational(3, 17)  # a family that passes through a shape of 0 exists this near to it
_STEP = sp.Rational(1, 10**25)  # of a difference quotient, and from an end of the support
_NO_MASS = 1e-9  # is left beyond that step


def _tightest(ends: Sequence[sp.Expr], side: int, signs: Signs) -> sp.Expr | None:
    """Return the highest of the lower ends for side 1, and the lowest of the upper ones for side -1."""
    finite = [end for end in ends if not end.is_infinite]
    if not finite:
        return -side * sp.oo
    return next((a for a in finite if all(signs.nonnegative(side * (a - b)) for b in finite)), None)


def _ends(edges: Sequence[Edge], support: SupportSpec, signs: Signs) -> Pair | None:
    lows = [edge.end for edge in edges if signs.positive(edge.rise)]
    highs = [edge.end for edge in edges if signs.positive(-edge.rise)]
    low, high = _tightest([support.low, *lows], 1, signs), _tightest([support.high, *highs], -1, signs)
    return None if low is None or high is None or len(lows) + len(highs) < len(edges) else (low, high)


def _with(edges: Sequence[Edge], values: Trial) -> list[Edge]:
    return [
        e._replace(end=sp.expand_mul(e.end.xreplace(values)), rise=e.rise.xreplace(values)) for e in edges
    ]


def _integrated(
    density: sp.Expr, y: sp.Symbol, ends: Pair | None, signs: Signs, trials: Sequence[Trial]
) -> Pair | None:
    if ends is None:
        return None
    trials = [trial for trial in trials if number_at(ends[1] - ends[0], trial).is_extended_positive]
    tails = integrate_tails(density, y, SupportSpec("interval", *ends), signs, trials) if trials else None
    return None if tails is None else (tails.cdf, tails.survival)


def _holds(tails: Pair, density: sp.Expr, y: sp.Symbol, ends: Pair | None, trial: Trial) -> bool:
    """Whether both tails have the density for their slope, and vanish at their own ends."""
    if ends is None:
        return False
    low, high = (number_at(end, trial) for end in ends)
    middle = points_within(low, high)[2]

    def at(expr: sp.Expr, point: sp.Expr) -> sp.Expr:
        return number_at(expr, {**trial, y: point})

    for tail, end, side in zip(tails, (low, high), (1, -1), strict=True):
        slope = side * (at(tail, middle + _STEP) - at(tail, middle)) / _STEP
        last = at(tail, end + side * _STEP if end.is_finite else -side / _STEP)
        if not (agree(slope, at(density, middle), 10) and last.is_finite and abs(last) < _NO_MASS):
            return False
    return True


def _shapes(edges: Sequence[Edge], signs: Signs) -> Iterator[tuple[sp.Symbol, sp.Expr]]:
    """Yield each parameter whose value decides on which side an edge lies, and where that changes."""
    for factor in (factor for edge in edges for factor in sp.Mul.make_args(edge.rise)):
        if len(factor.free_symbols) == 1 and not (signs.positive(factor) or signs.positive(-factor)):
            (shape,) = factor.free_symbols
            yield from ((shape, root) for root in isolate(factor, shape, sp.S.Zero))


def inside_tails(
    parts: Parts, y: sp.Symbol, support: SupportSpec, signs: Signs, trials: Sequence[Trial]
) -> Pair | None:
    """Integrate the continuous part. A shape is given one sign for that, and the other is then checked."""
    shapes = list(dict.fromkeys(_shapes(parts.edges, signs)))
    if len(shapes) != 1:
        return _integrated(parts.inside, y, _ends(parts.edges, support, signs), signs, trials)
    ((shape, root),) = shapes
    signs = signs.given({_SIZE: POSITIVE})
    trials = [{**trial, _SIZE: _SMALL_SHAPE * k} for k, trial in enumerate(trials, 1)]
    for side in (1, -1):
        this, other = ({shape: root + sign * _SIZE} for sign in (side, -side))
        ends, other_ends = (_ends(_with(parts.edges, values), support, signs) for values in (this, other))
        found = _integrated(parts.inside.xreplace(this), y, ends, signs, trials)
        if found is not None:
            below, above = (tail.xreplace({_SIZE: side * (shape - root)}) for tail in found)
            opposite = {**trials[0], shape: root - side * _SMALL_SHAPE}
            if _holds((below, above), parts.inside, y, other_ends, opposite):
                return below, above
    return None


def beyond_edges(tails: Pair, edges: Sequence[Edge], mass: sp.Expr) -> Pair:
    """Continue the tails of a formula that holds between the edges, and has this mass there."""
    is_inside = sp.And(*(edge.slack > 0 for edge in edges))
    is_below = sp.Or(*(sp.And(edge.slack <= 0, _rises(edge)) for edge in edges))
    below, above = tails
    return (
        sp.Piecewise((below, is_inside), (0, is_below), (mass, True)),
        sp.Piecewise((above, is_inside), (mass, is_below), (0, True)),
    )


def _rises(edge: Edge) -> sp.Basic:
    return sp.Mul(*(factor for factor in sp.Mul.make_args(edge.rise) if not factor.is_positive)) > 0


def with_atoms(tails: Pair, parts: Parts, y: sp.Symbol, support: SupportSpec) -> Pair:
    """Add the point masses to the tails of the continuous part."""

    def total(tail: sp.Expr, counts: Callable[[sp.Expr], sp.Basic]) -> sp.Expr:
        masses = (sp.Piecewise((atom.mass, counts(atom.place)), (0, True)) for atom in parts.atoms)
        return sp.piecewise_fold(tail + sp.Add(*masses))

    below = total(tails[0], lambda place: sp.true if place == support.low else y >= place)
    above = total(tails[1], lambda place: sp.false if place == support.low else y < place)
    for atom in (
        atom for atom in parts.atoms if atom.place == support.low
    ):  # the formula may be singular there
        below = sp.Piecewise((atom.mass, sp.Eq(y, atom.place)), (below, True))
        above = sp.Piecewise((1 - atom.mass, sp.Eq(y, atom.place)), (above, True))
    return below, above
