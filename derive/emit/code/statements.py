"""Expressions to the statements of a function: lowering's assignments, named and printed for a target."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import sympy as sp

from derive.emit.code.names import PART, as_settled, suggest_name
from derive.emit.code.printer import Printer
from derive.lowering.cse import Assignments
from derive.lowering.functions import Error, Label
from derive.lowering.incomplete import Entry
from derive.symbolic.definitions import Defined, marked_throughout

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


def _text(printer: Printer, expr: sp.Basic) -> str:
    """Return an expression on one line, or a long sum with a line for each term."""
    text = printer(expr)
    if len(as_settled(text)) <= WIDTH or not expr.is_Add:
        return text
    return "(\n" + "".join(f"    {term}\n" for term in printer.terms(expr)) + ")"


class _Naming:
    """Chooses the parts that get a name, and the names, by how the code will read."""

    def __init__(self, printer: Printer, preferred: Mapping[sp.Expr, str], taken: Collection[str]) -> None:
        self.printer = printer
        self.preferred = preferred
        self.taken = {*map(as_settled, (*taken, *preferred.values())), *_RESERVED}

    def deserves_name(self, expr: sp.Basic, uses: int) -> bool:
        if expr in self.preferred or isinstance(expr, Error | Label):
            return True
        if uses < 2 or isinstance(expr, Entry):
            return False
        text = as_settled(self.printer(expr))
        one_operation = (expr.is_Add or expr.is_Mul) and text.count(" ") <= 2 and "(" not in text
        if one_operation or not self.printer.per_row(expr):  # cheap: name it only if that reads better
            return len(text) > (_LONG_THRICE if uses > 2 else _LONG_TWICE)
        return True

    def name_for(self, expr: sp.Basic) -> str:
        if expr in self.preferred:
            return self.preferred[expr]
        wanted = suggest_name(expr, self.printer.names, self.printer.per_row)
        name = f"{PART}_1" if wanted == PART else wanted
        count = 1
        while name in self.taken:
            count += 1
            name = f"{wanted}_{count}"
        self.taken.add(name)
        return name

    def length(self, expr: sp.Basic) -> int:
        return len(self.printer(expr))

    def fits_a_line(self, expr: sp.Basic) -> bool:
        return len(as_settled(self.printer(expr))) <= WIDTH


class Writer:
    """Writes the statements for some outputs, each one just before it is first needed.

    `preferred` names are given to their expressions wherever these occur. An expression that is `Defined`
    is also taken out of the sums and products that have absorbed it.
    """

    def __init__(
        self,
        outputs: Sequence[sp.Expr],
        names: Mapping[sp.Symbol, str],
        rows: Collection[sp.Symbol] = (),
        preferred: Mapping[sp.Expr, str] | None = None,
        output_names: Collection[str] = (),
        target: type[Printer] = Printer,
    ) -> None:
        self.names: dict[sp.Basic, str] = dict(names.items())
        self.preferred = preferred or {}
        self.outputs = output_names
        defined = [key.args[0] for key in self.preferred if isinstance(key, Defined)]
        self._marked = cache(lambda output: marked_throughout(output, defined))
        outputs = list(map(self._marked, outputs))
        self.printer = target(self.names, rows)
        # No variable may hide a function that is called by a bare name.
        calls = {target.table.get(type(call).__name__, "") for call in sp.Tuple(*outputs).atoms(sp.Function)}
        naming = _Naming(self.printer, self.preferred, {*names.values(), *output_names, *calls})
        self.assignments = Assignments(outputs, self.names, naming)
        # A line may use only the names that earlier lines have set.
        self._written = dict(self.names)
        self._line_printer = target(self._written, rows)

    def expression(self, output: sp.Expr, wrap: bool = False) -> str:
        """Return the source of an output, once the statements that it needs are written.

        It is one line, unless `wrap` says that it is the last output, and may run over several.
        """
        return self._expression(self._marked(output), wrap)

    def _expression(self, output: sp.Expr, wrap: bool = False) -> str:
        core = self.assignments.shared(output)
        if core.args and core not in self.names:
            self.assignments.add_parts(core)
            stays_in_place = wrap and core == output and not isinstance(core, Defined)
            if not stays_in_place and (
                self.assignments.deserves_name(core) or "\n" in _text(self.printer, core)
            ):
                self.assignments.add(core)
        return _text(self.printer, output) if wrap and output not in self.names else self.printer(output)

    def assign(self, name: str, output: sp.Expr) -> None:
        """Write the statements that leave an output in a variable."""
        output = self._marked(output)
        if output != self.assignments.shared(output) or output in self.preferred or isinstance(output, Error):
            self._expression(output)
        elif output not in self.names:
            self.assignments.add_parts(output)
        self.assignments.add(output, name, reusable=self.printer.per_row(output) or name not in self.outputs)

    def ending_in(self, statement: str, output: sp.Expr) -> list[str]:
        """Return the lines that an output needs, and then a statement that has it in the place of {}."""
        last = statement.format(self.expression(output, wrap=True))
        return [*self.take_lines(), *last.split("\n")]

    def take_lines(self) -> list[str]:
        """Return the statements written since the last call."""
        lines = []
        for name, value, reused in self.assignments.take():
            lines += f"{name} = {_text(self._line_printer, value)}".split("\n")
            if reused:
                self._written[value] = name
        return lines


def function_body(
    outputs: Sequence[sp.Expr],
    names: Mapping[sp.Symbol, str],
    rows: Collection[sp.Symbol] = (),
    preferred: Mapping[sp.Expr, str] | None = None,
    target: type[Printer] = Printer,
) -> Body:
    """Return the statements and one expression for each output. `rows` are the symbols that are arrays."""
    writer = Writer(outputs, names, rows, preferred, target=target)
    results = [writer.expression(output) for output in outputs]
    return Body(writer.take_lines(), results)
