"""Trial values in a formula's own units. At values near 1, exp(-5000/tau) cannot be told from 0."""

from collections.abc import Collection, Iterable, Iterator

import sympy as sp

from derive.spec.types import ModelSpec
from derive.symbolic.breakpoints import boundaries, find_breakpoints
from derive.symbolic.calculus import derivative
from derive.symbolic.probes import Point, Trial

_ORDINARY = 8  # up to this size, and down to its reciprocal, values near 1 already put a number to the test
_MOST_SCALES = 3  # each costs a quadrature for every parameter
_PLACES = tuple(sp.Rational(share, 97) for share in (41, 63, 29, 55))  # within a range, clear of its ends


def scales_of(exprs: Iterable[sp.Expr]) -> list[sp.Expr]:
    """Return the sizes of the numbers that are far from 1, largest first, and one of each magnitude.

    >>> x = sp.Symbol("x")
    >>> scales_of([2 * sp.exp(-x / 5000) + 160 + 100 * x])
    [5000, 160]
    """
    numbers = {abs(number) for expr in exprs for number in expr.atoms(sp.Rational, sp.Float) if number != 0}
    scales: list[sp.Expr] = []
    for size in sorted({max(number, 1 / number) for number in numbers}, reverse=True):
        if size > _ORDINARY and (not scales or size * _ORDINARY < scales[-1]):
            scales.append(size)
    return scales[:_MOST_SCALES]


def rescaled(
    trial: Trial, scales: Iterable[sp.Expr], free: Collection[sp.Symbol] | None = None
) -> Iterator[Point]:
    """Yield a trial with each free symbol alone, and then with all, as a length, a variance or a rate."""
    symbols = [symbol for symbol in trial if free is None or symbol in free]
    groups = [[symbol] for symbol in symbols] + ([symbols] if len(symbols) > 1 else [])
    for factor in (scale**power for scale in scales for power in (1, -1, 2)):
        for group in groups:
            yield {**trial, **{symbol: factor * sp.Rational(97, 101 + i) for i, symbol in enumerate(group)}}


def _density(spec: ModelSpec) -> sp.Expr:
    """Return the formula in y and the regressed parameter, with the settings at their defaults."""
    values = {p.symbol: p.value for p in spec.parameters if p.value is not None}
    error = {} if spec.e is None else {spec.e: spec.y - spec.predicts.symbol}
    return spec.formula.expr.xreplace(error).xreplace(values)


def _landmarks(spec: ModelSpec, density: sp.Expr) -> list[sp.Expr]:
    """Return the ends of the support, and the numbers at which the density changes case, in rising order."""
    points = (spec.support.low, spec.support.high, *find_breakpoints(density, spec.y))
    return sorted({point for point in points if point.is_number and point.is_finite})


def _sizes(marks: list[sp.Expr]) -> list[sp.Expr]:
    return [*marks, marks[-1] - marks[0]] if marks else []


def window(spec: ModelSpec) -> tuple[sp.Expr, sp.Expr] | None:
    """Return where the likely values of y begin, and their signed extent. None: values near 1 will do."""
    marks = _landmarks(spec, _density(spec)) if spec.form == "density" else []
    if not scales_of(_sizes(marks)):
        return None
    return marks[0], marks[-1] - marks[0] or abs(marks[0]) * (-1 if marks[0] == spec.support.high else 1)


def locations(spec: ModelSpec, turn: int) -> Point:
    """Return a value within the window for each parameter that is subtracted from y or compared with it."""
    if (found := window(spec)) is None:
        return {}
    start, width = found
    density = _density(spec)
    sums = [total for total in (*density.atoms(sp.Add), *boundaries(density, spec.y)) if total.has(spec.y)]
    placed = [
        p.symbol
        for p in (spec.predicts, *spec.estimated)
        if (p.domain == "real" or (p.domain == "positive" and min(start, start + width) >= 0))
        and any(derivative(s, p.symbol) == -derivative(s, spec.y) != 0 for s in sums)
    ]
    return {symbol: start + width * _PLACES[(turn + i) % len(_PLACES)] for i, symbol in enumerate(placed)}


def units(spec: ModelSpec) -> Point:
    """Return the size of each symbol that an argument pairs with y, as a width in y/s or a rate in k*y."""
    if (found := window(spec)) is None:
        return {}
    sizes = {}
    density = _density(spec)
    arguments = [argument for call in density.atoms(sp.Function) for argument in call.args]
    arguments += [power.base for power in density.atoms(sp.Pow)]
    terms = {term for part in arguments if isinstance(part, sp.Expr) for term in sp.Add.make_args(part)}
    for term in sp.ordered(terms):
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(term)]
        degree = sum(k for base, k in powers if abs(derivative(base, spec.y)) == 1)
        symbols = [(base, k) for base, k in powers if base.is_Symbol and base != spec.y]
        if len(symbols) == 1 and degree != 0 and (power := -degree / symbols[0][1]).is_number:
            sizes[symbols[0][0]] = abs(found[1]) ** power
    return {
        p.symbol: sizes[p.symbol]
        for p in (spec.predicts, *spec.estimated)
        if p.symbol in sizes and p.domain != "unit"
    }


def points_on_scale(spec: ModelSpec, point: Trial) -> list[Point]:
    """Return variants of a trial point, with its estimated parameters on each scale that the spec shows."""
    density = _density(spec)
    scales = scales_of([density, *_sizes(_landmarks(spec, density))])
    shares, others = sp.sift((spec.predicts, *spec.estimated), lambda p: p.domain == "unit", binary=True)
    points = list(rescaled(point, scales, {p.symbol for p in others} - locations(spec, 0).keys()))
    near_ends = [share for scale in scales for share in (1 / scale, 1 - 1 / scale)]
    return points + [{**point, p.symbol: share} for p in shares for share in near_ends]
