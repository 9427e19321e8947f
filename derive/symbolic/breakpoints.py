"""Where a formula changes case as eta moves, and how smooth it is there."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Literal

import sympy as sp

from derive.spec.types import ModelSpec, Parameter
from derive.symbolic.calculus import derivative
from derive.symbolic.intervals import Signs
from derive.symbolic.links import ETA, INVERSE_LINKS, LINKS

SWITCHES = (sp.Abs, sp.sign, sp.Max, sp.Min, sp.Piecewise)
Point = dict[sp.Symbol, sp.Expr]
# "near" rules out a coincidence of the defaults, but keeps their order, on which cases may depend.
Settings = Literal["default", "near", "wide"]
_MOST_BRANCHES = 256
_STEP = sp.Rational(1, 10**20)
_R = sp.Rational
# Unremarkable values, at which nothing holds by coincidence.
_TRIALS = {
    "real": (_R(7, 11), _R(-13, 9), _R(23, 7), _R(-2, 13)),
    "positive": (_R(17, 13), _R(3, 7), _R(47, 11), _R(29, 12)),
    "unit": (_R(3, 11), _R(9, 13), _R(1, 17), _R(18, 19)),
}


def _switches(expr: sp.Basic, moving: sp.Symbol) -> list[sp.Expr]:
    return [switch for switch in sp.ordered(expr.atoms(*SWITCHES)) if switch.has(moving)]


def branches(expr: sp.Expr, moving: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield every smooth expression that a formula with cases can stand for."""
    found = _switches(expr, moving)
    if not found:
        yield expr
        return
    switch = found[-1]
    if isinstance(switch, sp.Piecewise):
        options = [value for value, _ in switch.args]
    elif isinstance(switch, sp.Max | sp.Min):
        options = list(sp.ordered(switch.args))
    else:
        size = switch.args[0] if isinstance(switch, sp.Abs) else sp.S.One
        options = [size, -size]
    for option in options:
        yield from branches(expr.xreplace({switch: option}), moving)


def boundaries(expr: sp.Expr, moving: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield the expressions whose change of sign is a change of case."""
    for switch in _switches(expr, moving):
        if isinstance(switch, sp.Piecewise):
            for _, condition in switch.args:
                yield from (r.lhs - r.rhs for r in sp.ordered(condition.atoms(sp.core.relational.Relational)))
        elif isinstance(switch, sp.Max | sp.Min):
            yield from (a - b for a, b in combinations(sp.ordered(switch.args), 2))
        else:
            yield switch.args[0]


def _roots(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr] | None:
    """Return the roots where the numerator is at most quadratic in x, or in one exp or log of x."""
    top = sp.numer(sp.together(expr))
    if not top.has(x):
        return []
    inner = [part for part in top.atoms(sp.exp, sp.log) if part.has(x)]
    if len(inner) == 1:
        level = sp.Dummy(real=True)
        flat = top.xreplace({inner[0]: level})
        levels = None if flat.has(x) else _roots(flat, level)
        undo = sp.log if isinstance(inner[0], sp.exp) else sp.exp
        found = [
            _roots(inner[0].args[0] - undo(root), x) for root in levels or [] if root != 0 or undo is sp.exp
        ]
        return None if levels is None or None in found else [root for roots in found for root in roots or []]
    slope = derivative(top, x)
    bend = derivative(slope, x)
    if bend.has(x):
        return None
    c, b = top.xreplace({x: sp.S.Zero}), slope.xreplace({x: sp.S.Zero})
    if bend == 0:
        return [sp.expand_mul(-c / b)] if b != 0 else []
    spread = sp.sqrt(sp.factor(b**2 - 2 * bend * c) / bend**2)
    return [-b / bend - spread, -b / bend + spread]


def find_breakpoints(formula: sp.Expr, predicts: Parameter) -> tuple[sp.Expr, ...] | None:
    """Return the etas at which a formula in mu may change case, or None if one has no closed form."""
    mu = predicts.symbol
    breakpoints = set()
    for boundary in boundaries(formula, mu):
        pieces = list(islice(branches(boundary, mu), _MOST_BRANCHES + 1))
        for piece in pieces:
            roots = _roots(piece, mu)
            if roots is None or len(pieces) > _MOST_BRANCHES:
                return None
            breakpoints |= {LINKS[predicts.link](root) for root in roots}
    return tuple(sp.ordered(j for j in breakpoints if not j.has(sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo)))


def _trial_setting(setting: Parameter, generic: sp.Expr, settings: Settings) -> sp.Expr:
    """A real setting keeps its sign, since `delta = 1.345` was never meant to be negative."""
    assert setting.value is not None
    if settings == "default":
        return setting.value
    if settings == "near" and setting.value != 0:
        return setting.value * (1 - abs(generic) / 1000)
    return abs(generic) * (sp.sign(setting.value) or 1)


def trial_points(spec: ModelSpec, settings: Settings = "wide") -> list[Point]:
    """Return a few values of y and the other parameters. The first has the settings at their defaults."""
    low, high = spec.support.low, spec.support.high
    targets: Sequence[sp.Expr | int]
    if spec.support.discrete:
        targets = (1, 0, 1, 0) if spec.support.kind == "binary" else (3, 0, 1, 7)
    elif low.is_finite and high.is_finite:
        targets = [low + (high - low) * share for share in reversed(_TRIALS["unit"])]
    elif low.is_finite or high.is_finite:
        targets = [low + gap if low.is_finite else high - gap for gap in reversed(_TRIALS["positive"])]
    else:
        targets = _TRIALS["real"][::-1]
    points = []
    for trial, target in enumerate(targets):
        point = {spec.y: sp.S(target)}
        for index, p in enumerate(spec.parameters):
            generic = _TRIALS[p.domain][(trial + index) % 4] * _R(101 - index, 101)
            if p.value is not None:
                generic = _trial_setting(p, generic, settings if trial else "default")
            point[p.symbol] = generic
        points.append(point)
    return points


def value_at(expr: sp.Expr, point: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr | None:
    """Return the value to 90 digits, or None where it is not a finite real number."""
    try:
        value = expr.xreplace({symbol: number.evalf(100) for symbol, number in point.items()}).evalf(90)
    except (TypeError, ValueError, OverflowError):  # a comparison of complex numbers, or a pole
        return None
    return value if value.is_Number and value.is_finite else None


def gaps(
    expr: sp.Expr, breakpoints: Sequence[sp.Expr], spec: ModelSpec, settings: Settings = "near"
) -> Iterator[tuple[Point, sp.Expr]]:
    """Yield each trial point, eta included, at which an expression in eta jumps, with the jump."""
    for point in trial_points(spec, settings):
        for joint in breakpoints:
            at = value_at(joint, point)
            if at is None:
                continue
            jumps = []
            for step in (_STEP, _STEP**2):  # a true jump stays as the step shrinks; a steep slope does not
                before, after = (value_at(expr, {**point, ETA: at + side * step}) for side in (-1, 1))
                jumps.append(sp.S.Zero if before is None or after is None else after - before)
            if abs(jumps[1]) > max(abs(jumps[0]) * 0.99, 1e-20):
                yield {**point, ETA: at}, jumps[1]


def has_breakpoints(formula: sp.Expr, mu: sp.Symbol) -> bool:
    """Whether the formula changes case as mu moves."""
    return any(boundary.has(mu) for boundary in boundaries(formula, mu))


def vanishing_exponents(loss: sp.Expr, mu: sp.Symbol, signs: Signs) -> list[sp.Expr]:
    """Return the fractional or symbolic exponents of bases that reach 0 at a joint, as in abs(e)^p."""
    return [
        power.exp
        for power in loss.atoms(sp.Pow)
        if not power.exp.is_Integer and _switches(power.base, mu) and not signs.positive(power.base)
    ]


def is_piecewise_linear(loss: sp.Expr, predicts: Parameter) -> bool:
    """Whether the loss has no curvature in eta between its breakpoints."""
    in_eta = loss.xreplace({predicts.symbol: INVERSE_LINKS[predicts.link](ETA)})
    return derivative(derivative(sp.expand_log(in_eta), ETA), ETA) == 0
