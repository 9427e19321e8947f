"""A transform's derivation to its kernel: stable expressions for every value that emitted code computes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context
from derive.lowering.kernel import ModelKernel
from derive.lowering.model import lower_model
from derive.lowering.rewrite import stabilize, stable_log
from derive.lowering.rules.differences import Differences
from derive.lowering.rules.products import relative_expm1
from derive.spec.formula import Formula
from derive.spec.types import Column, ModelSpec, SupportSpec
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.functions import BetaI
from derive.symbolic.equations import is_small_polynomial
from derive.symbolic.intervals import POSITIVE, UNIT, Signs
from derive.symbolic.logs import split_log
from derive.symbolic.model import derive_model
from derive.symbolic.pieces import Piece, joined
from derive.symbolic.probes import agree, number_at, trial_values
from derive.symbolic.transform import ABOVE, BELOW, TransformDerivation

CENTRE = sp.Symbol("<centre>", real=True)
# Distances from x, which are exact in floating point where they are small.
FROM_LOW = sp.Symbol("<from low>", positive=True)
TO_HIGH = sp.Symbol("<to high>", positive=True)
STEP = sp.Symbol("<step>", real=True)  # x - CENTRE


@dataclass(frozen=True)
class TransformKernel:
    """The emitted functions by name, and what the distances in them stand for."""

    functions: dict[str, sp.Expr] = field(default_factory=dict)
    distances: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)


def _factored(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Factor the polynomials that have roots, near which their sums would cancel."""

    def factor(total: sp.Expr) -> sp.Expr:
        product = sp.factor(total)
        moving = [f for f in sp.Mul.make_args(product) if f.has(x)]
        return product if len(moving) > 1 or (moving and moving[0].is_Pow) else total

    return expr.replace(lambda part: part.is_Add and part.has(x) and is_small_polynomial(part, x), factor)


def _near(end: sp.Expr, x: sp.Symbol, distance: sp.Expr) -> Callable[[sp.Expr], sp.Expr]:
    return Differences(x, end, None if end.is_infinite else x if end == 0 else distance).steady


def _lower_density(derivation: TransformDerivation) -> TransformKernel:
    x, support = derivation.spec.x, derivation.spec.support
    low, high = support.low, support.high
    near_low, near_high = _near(low, x, FROM_LOW), _near(high, x, -TO_HIGH)

    def log(expr: sp.Expr, signs: Signs = derivation.signs) -> sp.Expr:
        gaps = [gap for gap in (x - low, high - x) if gap.is_Add]
        signs = signs.given(dict.fromkeys(gaps, POSITIVE))
        logarithm = stable_log(_positive_factors(expr, signs), signs, (x, FROM_LOW, TO_HIGH))
        return logarithm.xreplace({sp.I: sp.nan})  # of a negative constant, which is refused later

    density = _factored(derivation.density, x)
    lower, upper = (
        near(density) if end.is_finite else density for near, end in ((near_low, low), (near_high, high))
    )
    if low.is_finite and high.is_finite:
        log_density = sp.Piecewise((log(lower), x < (low + high) / 2), (log(upper), True))
    else:
        log_density = log(lower if low.is_finite else upper)

    def in_range(part: sp.Expr) -> sp.Expr:
        """A tail has ordinary scores at values whose powers overflow or underflow, so go by their logs."""
        (z,) = part.args
        powers = [f for f in sp.Mul.make_args(z) if f.is_Pow and f.base.has(x)]
        if not powers or not derivation.signs.nonnegative(z):
            return part
        ranges = [derivation.signs.interval(power) for power in powers]
        if isinstance(part, fn.Log1p):
            return fn.Softplus(log(z)) if any(r.high.at == math.inf for r in ranges) else part
        return fn.LogGompertz(log(z)) if any(r.low.at == 0 for r in ranges) else part

    functions = {
        "log_density": log_density.replace(lambda part: isinstance(part, fn.Log1p | fn.Log1mExp), in_range)
    }
    if derivation.closed_cdf and (tails := derivation.tails) is not None:
        for name, parts, near in (
            ("log_cdf", tails.below, near_low),
            ("log_survival", tails.above, near_high),
        ):
            logs = (log(near(part), piece.signs) for part, piece in zip(parts, tails.pieces, strict=True))
            functions[name] = joined(tails.pieces, x, logs).replace(
                BetaI, lambda q, p, v: fn.BetaAbove(p, q, x) if v == 1 - x else BetaI(q, p, v)
            )
    if derivation.closed_inverse:
        for name, quantile, u in (
            ("quantile", derivation.quantile, BELOW),
            ("upper_quantile", derivation.upper_quantile, ABOVE),
        ):
            functions[name] = stabilize(
                Differences(u, sp.S.Zero, u).steady(quantile), derivation.signs.given({u: UNIT})
            )
    return TransformKernel(functions, {FROM_LOW: x - low, TO_HIGH: high - x})


def _positive_factors(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Turn the negative sums of a product around, so that its logarithm splits."""
    if not expr.is_Mul:
        return expr
    factors = []
    for factor in expr.args:
        base, k = factor.as_base_exp()
        turned = base.is_Add and k.is_Integer and signs.positive(-base)
        factors += [sp.S.NegativeOne**k, (-base) ** k] if turned else [factor]
    return sp.Mul(*factors)


def _lower_map(derivation: TransformDerivation) -> TransformKernel:
    x = derivation.spec.x
    pieces = derivation.pieces

    def through_zero(expr: sp.Expr) -> sp.Expr:
        def over(z: sp.Expr) -> sp.Expr:
            k, t = z.as_independent(x, STEP, as_Add=False)
            return fn.Expm1Over(k, t) / t

        return expr.replace(fn.Exprel, over)

    def from_centre(expr: sp.Expr, unit: sp.Expr, signs: Signs) -> sp.Expr:
        """The other rules trade digits near the centre for range, so only logarithms get them."""
        at = Context(signs, [relative_expm1])
        expr = expr.replace(
            lambda e: isinstance(e, sp.log) and at.overflows(e.args[0]), lambda e: stabilize(e, signs)
        )
        terms = sp.Add.make_args(around.change(expr))
        return through_zero(at.rewrite(sp.Add(*(sp.powsimp(term / unit) for term in terms))))

    curves = []
    logs = []
    rises = []
    log_rises = []
    around = Differences(x, CENTRE, STEP)
    for piece in pieces:
        slope = sp.powsimp(derivative(piece.expr, x))
        curve = _near(sp.S.Zero, x, x)(piece.expr) if 0 in (piece.low, piece.high) else piece.expr
        curves.append(through_zero(stabilize(curve, piece.signs)))
        logs.append(stable_log(slope, piece.signs, (x,)))
        rises.append(from_centre(piece.expr, around.start(slope), piece.signs))
        log_rises.append(from_centre(split_log(slope, piece.signs), sp.S.One, piece.signs))
    functions = {
        "curve": joined(pieces, x, curves),
        "log_slope": joined(pieces, x, logs),
        "curve_from_centre": joined(pieces, CENTRE, rises),
        "log_slope_from_centre": joined(pieces, CENTRE, log_rises),
    }
    return TransformKernel(functions, {STEP: x - CENTRE})


def lower_transform(derivation: TransformDerivation) -> TransformKernel:
    """Rewrite each tail around the end at which it vanishes, and a map around a centre."""
    if derivation.spec.form == "empirical":
        return TransformKernel()
    return (_lower_map if derivation.spec.form == "map" else _lower_density)(derivation)


def lower_likelihood(derivation: TransformDerivation) -> ModelKernel | None:
    """Return the density as a model with no features, if it has parameters to estimate."""
    spec, density = derivation.spec, derivation.density
    free = [parameter for parameter in spec.parameters if parameter.value is None]
    if density is None or spec.formula is None or not free:
        return None
    x = spec.x
    trial = trial_values(spec.parameters)[0]

    def is_invariant(moved: dict[sp.Symbol, sp.Expr], factor: int = 1) -> bool:
        at = {
            **trial,
            x: Piece(spec.support.low, spec.support.high, density, derivation.signs).points(trial)[1],
        }
        return agree(factor * number_at(density.xreplace(moved), at), number_at(density, at))

    def is_location(p: sp.Symbol) -> bool:
        """Whether p shifts x, or its logarithm."""
        return is_invariant({x: x + 1, p: p + 1}) or is_invariant({x: 2 * x, p: p + sp.log(2)}, 2)

    def is_scale_or_rate(p: sp.Symbol) -> bool:
        return any(is_invariant({x: 2 * x, p: k * p}, 2) for k in (2, sp.S.Half))

    # The solver starts best from a location, and next best from a scale or a rate.
    preferred = (p for has_role in (is_location, is_scale_or_rate) for p in free if has_role(p.symbol))
    predicts = next(preferred, free[0])
    others = tuple(parameter for parameter in spec.parameters if parameter != predicts)
    ends = (
        sp.S(end.at) if abs(end.at) == math.inf else sp.Rational(end.at)
        for end in derivation.signs.interval(x)
    )
    formula = Formula("density", spec.formula.text, spec.formula.tree, density)
    data = (Column(x, SupportSpec("interval", *ends), open_ends=True),)
    model = ModelSpec(
        spec.name, spec.title, spec.toml, "density", formula, data, None, predicts, others, None
    )
    return lower_model(derive_model(model, censoring=False))
