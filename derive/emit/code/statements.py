"""Expressions to the statements of a function: each shared part is named, and computed once."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sympy as sp

from derive.emit.code.names import as_settled, suggest_name
from derive.emit.code.printer import Printer
from derive.lowering.functions import Error, Label
from derive.lowering.incomplete import Entry

WIDTH = 76  # of an expression, which leaves room for the indent and a name
_LONG_TWICE, _LONG_THRICE = 24, 12  # characters past which a cheap part, used that often, is named
_RESERVED = {
    "np",
    "special",
    "order",
    "value",
    "slope",
    "terms",
    "curvature",
    "coef",
    "floor",
    "target",
    "cdf",
    "pdf",
    "inverse",
}


class Body(NamedTuple):
    lines: list[str]
    results: list[str]


def _children(expr: sp.Basic) -> Sequence[sp.Basic]:
    if isinstance(expr, sp.Piecewise):
        return [part for value, condition in expr.args for part in (condition, value)]
    return (
        list(sp.ordered(expr.args))
        if expr.is_Add or expr.is_Mul or isinstance(expr, sp.Max | sp.Min | sp.And | sp.Or)
        else expr.args
    )


def _core(expr: sp.Basic) -> sp.Basic:
    """Return the part worth sharing: that of -x, and of 1/x, is x."""
    if expr.is_Mul and expr.as_coeff_Mul()[0] < 0:
        return _core(-expr)
    if expr.is_Pow and expr.exp.is_Rational and expr.exp < 0:
        return expr.base**-expr.exp
    return expr


def _runtime_calls(outputs: Sequence[sp.Expr]) -> set[str]:
    """Return the functions that the printed outputs call by a bare name, which no variable may hide."""
    calls = sp.Tuple(*outputs).atoms(sp.Function)
    return {call.numpy_name for call in calls if hasattr(call, "numpy_name")}


class Writer:
    """Writes the statements for some outputs, each one just before it is first needed.

    `preferred` names are given to their expressions wherever these occur.
    """

    def __init__(
        self,
        outputs: Sequence[sp.Expr],
        names: Mapping[sp.Symbol, str],
        rows: Collection[sp.Symbol] = (),
        preferred: Mapping[sp.Expr, str] | None = None,
        output_names: Collection[str] = (),
    ) -> None:
        self.names: dict[sp.Basic, str] = dict(names.items())
        self.preferred, self.outputs = preferred or {}, output_names
        self.printer = Printer(self.names, rows)
        self.taken = {as_settled(n) for n in (*names.values(), *self.preferred.values(), *output_names)}
        self.taken |= _runtime_calls(outputs)
        self.lines: list[str] = []
        self.uses: Counter[sp.Basic] = Counter()
        for output in outputs:
            self._count(output)

    def _shared(self, expr: sp.Basic) -> sp.Basic:
        """Return the core of an expression; of b - a that is a - b, if that came first."""
        core = _core(expr)
        return -core if core.is_Add and -core in self.uses else core

    def _count(self, expr: sp.Basic) -> None:
        expr = self._shared(expr)
        self.uses[expr] += 1
        if self.uses[expr] == 1:
            for child in _children(expr):
                self._count(child)

    def _fresh(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self.taken or name in _RESERVED:
            count += 1
            name = f"{wanted}_{count}"
        self.taken.add(name)
        return name

    def _worth_a_name(self, expr: sp.Basic) -> bool:
        if expr in self.preferred or isinstance(expr, Error | Label):
            return True
        if self.uses[expr] < 2 or isinstance(expr, Entry):
            return False
        text = as_settled(self.printer(expr))
        one_operation = (expr.is_Add or expr.is_Mul) and text.count(" ") <= 2 and "(" not in text
        if one_operation or not self.printer.per_row(expr):  # cheap: name it only if that reads better
            return len(text) > (_LONG_THRICE if self.uses[expr] > 2 else _LONG_TWICE)
        return True

    def _prepare(self, expr: sp.Basic) -> None:
        """Name the shared parts below an expression, and then its longest parts until it fits a line."""
        for child in map(self._shared, _children(expr)):
            if child.args and child not in self.names:
                self._prepare(child)
                if self._worth_a_name(child):
                    self._name(child)
        while len(as_settled(self.printer(expr))) > WIDTH and not expr.is_Add:
            unnamed = [c for c in map(self._shared, _children(expr)) if c.args and c not in self.names]
            if not unnamed:
                break
            self._name(max(unnamed, key=lambda child: len(self.printer(child))))

    def _text(self, expr: sp.Basic) -> str:
        text = self.printer(expr)
        if len(as_settled(text)) <= WIDTH or not expr.is_Add:
            return text
        return "(\n" + "".join(f"    {term}\n" for term in self.printer.terms(expr)) + ")"

    def _name(self, expr: sp.Basic, name: str | None = None) -> None:
        name = name or self.preferred.get(expr) or self._fresh(suggest_name(expr, self.names))
        self.lines += f"{name} = {self._text(expr)}".split("\n")
        if expr.args and (self.printer.per_row(expr) or name not in self.outputs):
            self.names.setdefault(expr, name)

    def expression(self, output: sp.Expr, wrap: bool = False) -> str:
        """Return the source of an output, once the statements that it needs are written.

        It is one line, unless `wrap` says that it is the last output, and may run over several.
        """
        core = self._shared(output)
        if core.args and core not in self.names:
            self._prepare(core)
            if not (wrap and core == output) and (self._worth_a_name(core) or "\n" in self._text(core)):
                self._name(core)
        return self._text(output) if wrap and output not in self.names else self.printer(output)

    def assign(self, name: str, output: sp.Expr) -> None:
        """Write the statements that leave an output in a variable."""
        if output != self._shared(output) or output in self.preferred or isinstance(output, Error):
            self.expression(output)
        elif output not in self.names:
            self._prepare(output)
        self._name(output, name)

    def take_lines(self) -> list[str]:
        """Return the statements written since the last call."""
        lines, self.lines = self.lines, []
        return lines


def function_body(
    outputs: Sequence[sp.Expr],
    names: Mapping[sp.Symbol, str],
    rows: Collection[sp.Symbol] = (),
    preferred: Mapping[sp.Expr, str] | None = None,
) -> Body:
    """Return the statements and one expression for each output. `rows` are the symbols that are arrays."""
    writer = Writer(outputs, names, rows, preferred)
    results = [writer.expression(output) for output in outputs]
    return Body(writer.take_lines(), results)
