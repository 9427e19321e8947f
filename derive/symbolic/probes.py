"""Trial values at which nothing holds by coincidence, and the value of an expression at them."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Literal

import sympy as sp

from derive.spec.types import Column, ModelSpec, ParameterSpec

Point = dict[sp.Symbol, sp.Expr]
Trial = Mapping[sp.Symbol, sp.Expr]
# How far the settings move from their defaults after the first trial. "near" rules out a coincidence
# of the defaults, but keeps their order, on which cases may depend.
Settings = Literal["default", "near", "wide"]

DIGITS = 60  # a difference quotient with a step of 1e-30 keeps half of them
_DIGITS_ACROSS_A_BREAKPOINT = 100  # where the step is as small as 1e-40

_R = sp.Rational
_GENERIC = {
    "real": (_R(7, 11), _R(-13, 9), _R(23, 7), _R(-2, 13)),
    "positive": (_R(17, 13), _R(3, 7), _R(47, 11), _R(29, 12)),
    "unit": (_R(3, 11), _R(9, 13), _R(1, 17), _R(18, 19)),
}
_BINARY = ((1, 0, 1, 0), (1, 1, 0, 0), (0, 1, 1, 0))  # any two columns show all four pairs
_COUNTS = (3, 0, 1, 7)
_COUNT_GAPS = (5, 2, 8, 4)  # a later column is larger, as a number of trials must be
_POINT_TURNS = 4
_LARGEST_ARGUMENT = sp.Float("1e1200")  # past this, exp or sin of a number would take mpmath too long
_TAME = (sp.log, sp.Abs, sp.sign, sp.atan, sp.asinh)
_PARAMETER_TURNS = 3  # fewer, since each may cost a quadrature
# On plain numbers, these are far quicker than the constructors of SymPy's nodes.
_OPERATORS = {
    sp.Add: operator.add,
    sp.Mul: operator.mul,
    sp.Lt: operator.lt,
    sp.Le: operator.le,
    sp.Gt: operator.gt,
    sp.Ge: operator.ge,
}


def _data_value(column: Column, place: int, turn: int) -> sp.Expr:
    """Return a value within a column's support. `place` is 0 for y."""
    support = column.support
    if support.outcomes:
        return sp.Integer(support.outcomes[_BINARY[place % len(_BINARY)][turn]])
    if support.discrete:
        return sp.Integer(_COUNTS[turn] + place * _COUNT_GAPS[turn])

    def generic(domain: str) -> sp.Expr:
        values = _GENERIC[domain][::-1]
        return values[(turn + place) % len(values)] * _R(89, 89 + place)  # no two columns are equal

    low, high = support.low, support.high
    if low.is_finite and high.is_finite:
        return low + (high - low) * generic("unit")
    if not low.is_finite and not high.is_finite:
        return generic("real")
    end, inward = (low, 1) if low.is_finite else (high, -1)
    return end + inward * generic("positive") * (sp.Max(1, abs(end)) if end.is_number else 1)


def _parameter_value(
    parameter: ParameterSpec, place: int, turn: int, pick: int, settings: Settings
) -> sp.Expr:
    """Return the `pick`-th generic value of an estimated parameter, or a setting's value in this turn."""
    values = _GENERIC[parameter.domain]
    generic = values[pick % len(values)] * _R(101 - place, 101)  # no two parameters are equal
    default = parameter.value
    if default is None:
        return generic
    if turn == 0 or settings == "default":
        return default
    if settings == "wide":  # with its sign, since `delta = 1.345` was never meant to be negative
        return -abs(generic) if default < 0 else abs(generic)
    nudge = _R(turn, 1000 + 97 * place)
    return nudge if default == 0 else default * (1 - nudge)


def trial_values(
    parameters: Sequence[ParameterSpec], settings: Settings = "default", data: Sequence[Column] = ()
) -> list[Trial]:
    """Return a few distinct values of all that a density holds besides its variable.

    The first is the mildest: each setting has its default, and each positive parameter is just above 1.
    """
    trials: list[Trial] = []
    for turn in range(_PARAMETER_TURNS):
        trial = {column.symbol: _data_value(column, place, turn) for place, column in enumerate(data, 1)}
        for place, parameter in enumerate(parameters):
            pick = 0 if turn == 0 else (turn + place) % _PARAMETER_TURNS
            trial[parameter.symbol] = _parameter_value(parameter, place, turn, pick, settings)
        if trial not in trials:
            trials.append(trial)
    return trials


def trial_points(spec: ModelSpec, settings: Settings = "wide") -> list[Point]:
    """Return a few rows of data, each with values of the other parameters. The first has default settings."""
    points = []
    for turn in range(_POINT_TURNS):
        point = {column.symbol: _data_value(column, place, turn) for place, column in enumerate(spec.data)}
        for place, parameter in enumerate(spec.parameters):
            point[parameter.symbol] = _parameter_value(parameter, place, turn, turn + place, settings)
        points.append(point)
    return points


def points_within(low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
    """Return five rising points between two numbers, from deep in one tail to deep in the other."""
    steps = [sp.Float(step, DIGITS) for step in ("1e-6", "0.11", "0.83", "2.9", "23")]
    if low.is_finite and high.is_finite:
        return [low + (high - low) * step / (1 + step) for step in (*steps[:-1], 1 / steps[0])]
    if low.is_finite or high.is_finite:
        return [low + step for step in steps] if low.is_finite else [high - step for step in steps[::-1]]
    return [-steps[4], -steps[2], steps[1], steps[3], steps[4]]


def _replaced(expr: sp.Basic, known: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    """Return what xreplace does, but work out a repeated part once: `known` takes in each result."""
    if expr not in known:
        known[expr] = _rebuilt(expr, known)
    return known[expr]


def _rebuilt(expr: sp.Basic, known: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    if isinstance(expr, sp.Piecewise):  # only the case that holds is worked out
        for value, condition in expr.args:
            holds = _replaced(condition, known)
            if holds is sp.true:
                return _replaced(value, known)
            if holds is not sp.false:
                break
    args = [_replaced(argument, known) for argument in expr.args]
    if type(expr) in _OPERATORS and all(isinstance(argument, sp.Float | sp.Rational) for argument in args):
        return reduce(_OPERATORS[type(expr)], args)
    costly = args[1:] if expr.is_Pow else args if expr.is_Function and not isinstance(expr, _TAME) else ()
    if any(argument.is_Float and abs(argument) > _LARGEST_ARGUMENT for argument in costly):
        raise OverflowError
    return expr if all(new is old for new, old in zip(args, expr.args, strict=True)) else expr.func(*args)


def number_at(expr: sp.Expr, values: Trial, digits: int = DIGITS) -> sp.Expr:
    """Return an expression's value, which may be infinite, or NaN if it is not real."""
    try:
        value = sp.S(_replaced(expr, {symbol: v.evalf(digits) for symbol, v in values.items()})).evalf(digits)
    except (TypeError, ValueError, ArithmeticError):  # a complex number in a comparison, or a pole
        return sp.nan
    return value if value.is_Number else sp.nan


def value_at(expr: sp.Expr, point: Trial) -> sp.Expr | None:
    """Return a finite value, with the digits to tell the two sides of a breakpoint apart, or else None."""
    value = number_at(expr, point, _DIGITS_ACROSS_A_BREAKPOINT)
    return value if value.is_finite else None


def agree(a: sp.Expr, b: sp.Expr, digits: int = 20) -> bool:
    """Whether two numbers are finite and have some digits in common."""
    return bool(a.is_finite and b.is_finite and abs(a - b) <= abs(b) / 10**digits)
