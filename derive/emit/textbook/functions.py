"""What the functions of models and of transforms share: their keywords, and how they are printed."""

from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

from derive.emit.code.names import placeholder
from derive.emit.code.numpy_names import NUMPY_NAMES
from derive.emit.code.printer import Printer
from derive.lowering import functions as fn
from derive.spec.types import Column, ParameterSpec

# These give no floating-point warning at any finite argument.
_QUIET = (sp.Piecewise, sp.Abs, sp.sign, fn.Error, fn.Side, fn.Softplus, fn.Expit, fn.Tanh, fn.LogPhi)


class TextbookPrinter(Printer):
    """Prints a library's own function where that is as accurate as the runtime's faster one."""

    table = {**NUMPY_NAMES, "Expit": "special.expit", "Softplus": "np.logaddexp"}

    def call(self, expr: sp.Basic) -> str:
        if isinstance(expr, fn.Softplus):
            return f"np.logaddexp(0, {self(expr.args[0])})"
        return super().call(expr)


class Keywords(NamedTuple):
    """The keyword arguments of a function."""

    declared: list[str]  # in its signature
    passed: str  # in a call of it, after the other arguments


def annotation(name: ParameterSpec | Column) -> str:
    """Return what follows a keyword in a signature: its type, and a setting's default."""
    if isinstance(name, Column):
        return "Vector"
    return "float" if name.value is None else f"float = {float(name.value)!r}"


def keywords_of(exprs: Iterable[sp.Expr], names: Iterable[ParameterSpec | Column]) -> Keywords:
    """Return as keywords just those names on which some results depend."""
    used = sp.Tuple(*exprs).free_symbols
    kinds = {placeholder(name): annotation(name) for name in names if name.symbol in used}
    declared = [f"{name}: {kind}" for name, kind in kinds.items()]
    return Keywords(declared, "".join(f", {name}={name}" for name in kinds))


def may_warn(expr: sp.Expr) -> bool:
    """Whether NumPy may warn though the result is right, as of a case that is computed and not taken."""
    calls = expr.atoms(sp.Function)
    if all(isinstance(call, sp.exp) and not call.args[0].has(sp.Function) for call in calls):
        return any(power.base.has(sp.exp) for power in expr.atoms(sp.Pow))  # else the result overflows too
    has_root = expr.has(sp.Piecewise) and any(not p.exp.is_Integer or p.exp < 0 for p in expr.atoms(sp.Pow))
    return has_root or not all(isinstance(call, _QUIET) for call in calls)
