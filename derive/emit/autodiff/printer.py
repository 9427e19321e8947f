"""The printer for a library of tensors, whose functions do not all take plain numbers."""

from collections.abc import Mapping, Sequence
from functools import cache

import sympy as sp

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.autodiff.porting import translated
from derive.emit.code.numpy_names import NUMPY_NAMES
from derive.emit.code.printer import ATOM, Printed, Printer
from derive.errors import SpecError
from derive.lowering.incomplete import LogTail

_LARGEST_INTEGER = 2**31 - 1  # JAX reads a Python integer as an int32


class TensorPrinter(Printer):
    """Every symbol is a tensor, and all have one dtype. Plain numbers are worked out in Python."""

    full_like: str
    title: str

    def spelled(self, function: str) -> str:
        if function not in self.table:
            name = NUMPY_NAMES.get(function, function).rpartition(".")[2]
            raise SpecError(f"this formula leads to `{name}`, which {self.title} does not have")
        return self.table[function]

    def printed(self, expr: sp.Basic) -> Printed:
        if expr in self.names or not expr.is_number:
            return super().printed(expr)
        if expr == sp.pi:
            return "math.pi", ATOM
        if isinstance(expr, sp.log | sp.exp):
            return f"math.{type(expr).__name__}({self(expr.args[0])})", ATOM
        if expr.is_Function or expr.is_NumberSymbol:
            return self.number(expr.evalf(17))
        return super().printed(expr)

    def term_order(self, negative: bool, term: sp.Expr) -> tuple[bool, ...]:
        """Add up the scalars first, since each later term costs a pass over the rows."""
        return self.per_row(term), negative, term.is_number

    def number(self, number: sp.Expr) -> Printed:
        return super().number(sp.Float(number) if number > _LARGEST_INTEGER else number)

    def power(self, base: sp.Expr, exponent: sp.Expr) -> Printed:
        if base.is_number and exponent == sp.S.Half:
            return f"math.sqrt({self(base)})", ATOM
        return super().power(base, exponent)

    def tensor(self, expr: sp.Expr, beside: sp.Basic) -> str:
        """Return an expression as a tensor. A number takes its dtype and device from a symbol beside it."""
        if not expr.is_number:
            return self(expr)
        return f"{self.full_like}({self(min(beside.free_symbols, key=str))}, {self(expr)})"

    def cases(self, cases: Sequence[tuple[sp.Expr, sp.Basic]]) -> str:
        values = [value for value, _ in cases]
        if not cases or cases[0][1] == sp.true or not all(value.is_number for value in values):
            return super().cases(cases)
        value, condition = cases[0]
        first = self.tensor(value, condition)
        others = self.cases(cases[1:])
        return f"{self.spelled('Piecewise')}({self(condition)}, {first}, {others})"

    def call(self, expr: sp.Basic) -> str:
        if isinstance(expr, sp.Piecewise | LogTail):
            return super().call(expr)
        name = self.spelled(type(expr).__name__)
        if isinstance(expr, sp.Max | sp.Min):
            first, *others = map(self, sorted(sp.ordered(expr.args), key=lambda part: part.is_number))
            for other in others:
                first = f"{name}({first}, {other})"
            return first
        # A ported function takes numbers after its first argument, and some must be Python's own.
        as_tensors = len(expr.args) if "." in name else 1
        arguments = [self.tensor(part, expr) for part in expr.args[:as_tensors]]
        return f"{name}({', '.join([*arguments, *map(self, expr.args[as_tensors:])])})"


@cache
def printer_for(style: str) -> type[TensorPrinter]:
    """Return a library's printer. Its table is NumPy's, translated."""
    library = LIBRARIES[style]
    names = {function: translated(name, library) for function, name in NUMPY_NAMES.items()}

    class LibraryPrinter(TensorPrinter):
        table: Mapping[str, str] = {function: name for function, name in names.items() if name}
        full_like = library.names["np.full_like"]
        title = library.title

    return LibraryPrinter
