"""Dimensional analysis of a curve: on what scale to look for each coefficient that is not linear.

The terms of a sum have one unit, the argument of a function has none, and the whole curve has that of y. So
each coefficient is of the size at which its term balances one that is known. Taken in a suitable order, that
size is an expression in the data and in the coefficients before it.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import sympy as sp

from derive.spec.functions import Abs
from derive.spec.higher_functions import voigt
from derive.spec.types import ParameterSpec

Kind = Literal["position", "frequency", "scale", "base", "phase", "number"]
Role = Literal["value", "argument", "angle"]  # of an expression: the last two have no unit
# The order in which rules are trusted. A position among other unknowns waits for those that have a scale.
_SURE, _BY_DATA, _AMONG_UNKNOWNS, _BY_COEFFICIENTS, _BY_DEFAULT = range(5)


class Scale(NamedTuple):
    """How to draw a coefficient: the method of the runtime's `Draws`, and its arguments."""

    symbol: sp.Symbol
    kind: Kind
    arguments: tuple[sp.Expr, ...] = ()


Rules = Iterator[tuple[int, Scale]]


class _Balance:
    """Walks down a formula with the size that each part should have, or None where a factor absorbs it."""

    def __init__(
        self, unknown: Collection[sp.Symbol], linear: Collection[sp.Symbol], data: Collection[sp.Symbol]
    ) -> None:
        self.unknown = unknown
        self.open = (*unknown, *linear)
        self.data = data

    def rules(self, expr: sp.Basic, size: sp.Expr | None, role: Role = "value") -> Rules:
        if not expr.has(*self.unknown):
            return
        if expr.is_Add:
            yield from self._of_sum(expr, size, role)
        elif expr.is_Mul or expr.is_Symbol or expr.is_Pow:
            yield from self._of_product(expr, size, role)
        elif isinstance(expr, sp.Piecewise):
            for value, condition in expr.args:
                yield from self.rules(value, size, role)
                for test in sp.ordered(condition.atoms(sp.core.relational.Relational)):
                    yield from self.rules(test.lhs - test.rhs, None)
        else:
            yield from self._of_function(expr, size, role)

    def _of_function(self, call: sp.Basic, size: sp.Expr | None, role: Role) -> Rules:
        first = call.args[0]
        if isinstance(call, sp.Max | sp.Min):
            for one, other in combinations(sp.ordered(call.args), 2):
                yield from self.rules(one - other, size)
        elif isinstance(call, sp.Abs):
            yield from self.rules(first, size, role)
        elif isinstance(call, voigt):  # its arguments share one unit
            for width in call.args[1:]:
                yield from self.rules(first / width, sp.S.One, "argument")
        elif isinstance(call, sp.log):
            yield from self.rules(first, None if first.is_Add else sp.S.One)
        elif isinstance(call, sp.exp) and first.is_Add and size is not None:
            yield from self._of_sum(first, sp.S.One, "argument", centre=sp.log(Abs(size)))
        else:
            is_periodic = isinstance(call, sp.sin | sp.cos | sp.tan)
            for argument in call.args:
                yield from self.rules(argument, sp.S.One, "angle" if is_periodic else "argument")

    def _of_sum(self, expr: sp.Expr, size: sp.Expr | None, role: Role, centre: sp.Expr = sp.S.Zero) -> Rules:
        known, rest = expr.as_independent(*self.open, as_Add=True)
        terms = list(sp.ordered(sp.Add.make_args(rest)))
        for term in terms:
            factor, core = term.as_independent(*self.open, as_Add=False)
            place = (centre - known) / factor
            is_shift = not factor.has(*self.data) and place.has(*self.data)
            if core in self.unknown and role == "angle" and abs(factor) == 1 == size:
                yield _SURE, Scale(core, "phase")
            elif core in self.unknown and is_shift:
                yield (_SURE if len(terms) == 1 else _AMONG_UNKNOWNS), Scale(core, "position", (place,))
            elif isinstance(core, sp.log) and is_shift:
                yield from self.rules(core.args[0], sp.exp(place))
            else:
                yield from self.rules(term, known if known != 0 and role == "value" else size, role)

    def _of_product(self, expr: sp.Expr, size: sp.Expr | None, role: Role) -> Rules:
        factor, core = expr.as_independent(*self.open, as_Add=False)
        size = None if size is None else size / factor
        base, power = core.args if core.is_Pow else (core, sp.S.One)
        if core.is_Mul:
            for part in sp.ordered(core.args):
                yield from self.rules(part, None)
        elif power.has(*self.open, *self.data):
            yield from self._of_exponential(base, power)
        elif base in self.unknown:
            yield from self._of_coefficient(base, power, size, role)
        elif power == 1:
            yield from self.rules(base, size, role)
        elif size is not None:
            yield from self.rules(base, Abs(size) ** (1 / power))
        else:
            yield from self.rules(base, None if power.is_Integer or base.is_Add else sp.S.One)

    def _of_exponential(self, base: sp.Expr, power: sp.Expr) -> Rules:
        yield from self.rules(power, 1 / sp.log(base) if base.is_number else sp.S.One, "argument")
        if not power.has(*self.data):
            yield from self.rules(base, None)
        elif base in self.unknown and not power.has(*self.open):
            yield _BY_DATA, Scale(base, "base", (power,))
        elif not power.has(*self.open):
            yield from self.rules(base - 1, 1 / power)  # as r in (1 + r)^t

    def _of_coefficient(self, symbol: sp.Symbol, power: sp.Expr, size: sp.Expr | None, role: Role) -> Rules:
        if size is None:
            return
        arguments = (1 / size,) if power == 1 else (1 / size, power)
        if size.has(*self.data):
            yield _BY_DATA, Scale(symbol, "frequency" if role == "angle" else "scale", arguments)
        elif size.free_symbols:
            yield _BY_COEFFICIENTS, Scale(symbol, "scale", arguments)
        else:
            yield _BY_DEFAULT, Scale(symbol, "number")


def coefficient_scales(
    expr: sp.Expr,
    nonlinear: Sequence[ParameterSpec],
    linear: Sequence[ParameterSpec],
    y: sp.Symbol,
    columns: Sequence[sp.Symbol],
) -> tuple[Scale, ...]:
    """Return the scale of each nonlinear coefficient, in an order in which they can be drawn.

    >>> a, b, c, x, y = sp.symbols("a b c x y", real=True)
    >>> logistic = a / (1 + sp.exp(b - c * x))
    >>> drawn, linear = list(map(ParameterSpec, "bc")), [ParameterSpec("a")]
    >>> for scale in coefficient_scales(logistic, drawn, linear, y, [x]):
    ...     print(*scale)
    c scale (-x,)
    b position (c*x,)
    """
    unknown = [parameter.symbol for parameter in nonlinear]
    scales = list[Scale]()
    while unknown:
        balance = _Balance(unknown, [parameter.symbol for parameter in linear], [y, *columns])
        rules = [*balance.rules(expr, y), (_BY_DEFAULT + 1, Scale(unknown[0], "number"))]
        scale = min(rules, key=lambda rule: (rule[0], unknown.index(rule[1].symbol)))[1]
        scales.append(scale)
        unknown.remove(scale.symbol)
    return tuple(scales)
