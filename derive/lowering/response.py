"""A response with estimated parameters, taken about a centre c so that a fit is alike in any units of y.

The level and the slope of a map T can change by many orders of magnitude with its parameters, as y^lam does.
The intercept, the coefficients and the noise's scale must all follow, along a narrow and bent valley, and
T(y) - eta may lose every digit. Box and Cox (1964) therefore fit a map whose slope is 1 among the data. Here

    z(y) = c + (T(y) - T(c)) / T'(c)     if POWER is 1,
    z(y) = T(y) - T(c)                   if POWER is 0,

and the difference is rewritten so that it does not cancel. Either is the same model, in other coordinates.
"""

from dataclasses import replace

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context
from derive.lowering.kernel import ModelKernel, ResponseKernel
from derive.lowering.model import RowLowering, link_symbol
from derive.lowering.rules.differences import Differences
from derive.lowering.rules.products import relative_expm1
from derive.spec.loading import parse_toml
from derive.spec.types import Column, ModelSpec, ParameterSpec, SupportSpec
from derive.symbolic.breakpoints import find_breakpoints
from derive.symbolic.calculus import TooIntricate, derivative, size
from derive.symbolic.links import ETA
from derive.symbolic.model import derive_model
from derive.symbolic.pieces import Piece, joined, split_pieces
from derive.symbolic.probes import agree, number_at, trial_values

POWER = sp.Symbol("<power>", real=True)
STEP = sp.Symbol("<step>", real=True)  # y - centre, which is exact in floating point where it is small
_MOST_GROWTH = 4  # a rewritten difference that outgrows the map by more is too slow to differentiate
_DIMENSIONS = (1, 2, -1, -2)  # of a scale, a variance, a rate and a precision


def map_parameters(spec: ModelSpec) -> list[ParameterSpec]:
    """Return the estimated parameters of the map of y, if there is one."""
    if spec.statement is None or spec.statement.key != "response":
        return []
    return [p for p in spec.estimated if spec.statement.typed.expr.has(p.symbol)]


def _law_of(spec: ModelSpec) -> ModelSpec:
    """Return the model that the response follows, as it was typed, with a y on the whole line."""
    typed = parse_toml(spec.toml)
    assert isinstance(typed, ModelSpec)
    y = Column(sp.Symbol("y", real=True), SupportSpec("real", -sp.oo, sp.oo))
    return replace(typed, curve=None, data=(y, *spec.columns), prior=None, statement=None)


def centre_symbol(spec: ModelSpec) -> sp.Symbol:
    """Return the centre, which is a value of y."""
    return sp.Symbol("<centre>", **spec.y.assumptions0)


def _scale_of(law: ModelSpec) -> tuple[str, int] | None:
    """Return the one parameter, on a log link, that takes up a change of the noise's unit, and its power."""
    density = law.formula.expr
    trial = trial_values(law.parameters, "near", law.columns)[0]
    assert law.e is not None
    at = {**trial, law.e: sp.Rational(5, 7)}
    for parameter in (p for p in law.estimated if p.link == "log"):
        for power in _DIMENSIONS:
            doubled = density.xreplace(
                {law.e: 2 * law.e, parameter.symbol: sp.S(2) ** power * parameter.symbol}
            )
            if agree(2 * number_at(doubled, at), number_at(density, at)):
                return parameter.name, power
    return None


def _rise(spec: ModelSpec, pieces: list[Piece], apart: sp.Expr) -> sp.Expr:
    """Return (T(y) - T(c)) / T'(c). `apart` is that as it stands, for a y and a c in different cases of T."""
    y = spec.y
    centre = centre_symbol(spec)
    around = Differences(y, centre, STEP)
    cases = []
    for piece in pieces:
        slope = sp.powsimp(derivative(piece.expr, y)).xreplace({y: centre})
        terms = (sp.powsimp(term / slope) for term in sp.Add.make_args(around.change(piece.expr)))
        within = Context(piece.signs, [relative_expm1]).rewrite(sp.Add(*terms))
        if size(within) > _MOST_GROWTH * size(piece.expr):
            within = apart
        cases.append(joined(pieces, y, (within if other is piece else apart for other in pieces)))
    return joined(pieces, centre, cases)


def _about_centre(kernel: ModelKernel, typed: sp.Expr, law: ModelSpec) -> ResponseKernel | None:
    spec = kernel.spec
    own = RowLowering(kernel.derivation)
    noise = RowLowering(derive_model(law))
    y = spec.y
    centre = centre_symbol(spec)
    whole = Piece(spec.support.low, spec.support.high, typed, kernel.derivation.signs)
    pieces = split_pieces(whole, y, find_breakpoints(typed, y), trial_values(spec.parameters, "near"))
    if not pieces or noise.derivation.parts or (kernel.left and noise.derivation.cdf is None):
        return None
    linked = {
        p.symbol: fn.Natural(link_symbol(p)) if p.link == "log" else v for p, v in kernel.natural.items()
    }
    slopes = (sp.powsimp(derivative(piece.expr, y)) for piece in pieces)
    value = joined(pieces, y, (own.row(piece.expr, {}) for piece in pieces))
    log_slope = joined(pieces, y, (-own.row(slope, {}, negative_log=True) for slope in slopes))
    level, log_unit = (expr.xreplace({y: centre}) for expr in (value, log_slope))
    rise = _rise(spec, pieces, (value - level) * sp.exp(-log_unit))
    z = (POWER * centre + sp.exp((1 - POWER) * log_unit) * rise).xreplace(linked)
    shift = level - POWER * centre * sp.exp(log_unit)
    jacobian = (log_slope - POWER * log_unit).xreplace(linked)

    rows = (
        {} if spec.curve else {"exact": noise.loss(linked).xreplace({law.y: z}) - jacobian - kernel.constant}
    )
    if rows and kernel.left:
        rows["left"], rows["right"] = (tail.xreplace({law.y: z}) for tail in noise.tails(linked))
    variables = [ETA, *map(link_symbol, spec.estimated)]
    return ResponseKernel(
        {name: own.derivatives(loss, variables) for name, loss in rows.items()},
        tuple(point.xreplace(linked).xreplace({law.y: z}) for point in noise.derivation.breakpoints or ()),
        own.derivatives(shift.xreplace(linked), variables, order=1),
        own.derivatives(POWER * log_unit.xreplace(linked), variables, order=1),
        _scale_of(law),
    )


def lower_response(kernel: ModelKernel) -> ResponseKernel | None:
    """Return the model about a centre, if its map is estimated, alike in all rows, and under plain noise."""
    spec = kernel.spec
    if not map_parameters(spec) or spec.hidden or kernel.derivation.parts:
        return None
    assert spec.statement is not None
    typed = spec.statement.typed.expr
    law = _law_of(spec)
    is_noise = law.e is not None and not law.formula.expr.has(spec.y, spec.predicts.symbol)
    if not is_noise or spec.predicts.link != "identity" or any(p.unit for p in spec.parameters):
        return None
    if typed.has(*(column.symbol for column in spec.columns)):
        return None
    try:
        return _about_centre(kernel, typed, law)
    except TooIntricate:  # the model is then fitted as it stands
        return None
