"""The `Curve` of an emitted `MODEL`, with the two functions that it hands to the solvers."""

from collections.abc import Mapping

import sympy as sp

from derive.emit.code.names import defined_names, placeholder
from derive.emit.code.parts.kernels import Function, SolverFunctions, kernel_lines
from derive.emit.code.parts.records import (
    Fields,
    columns_source,
    listing,
    names_source,
    parameter_source,
    record,
)
from derive.emit.code.printer import Printer
from derive.emit.templates import literal
from derive.lowering.definitions import formula_marks
from derive.lowering.kernel import CurveKernel
from derive.spec.types import CurveSpec
from derive.symbolic.curve.structure import is_logarithm
from derive.symbolic.intervals import Signs


def curve_names(curve: CurveSpec) -> dict[sp.Symbol, str]:
    """Return the name in code of each column and coefficient. A curve has no intercept, so b is free."""
    names = {each.symbol: placeholder(each) for each in curve.names}
    return {symbol: name.removesuffix("_") if symbol.name == "b" else name for symbol, name in names.items()}


def curve_definitions(curve: CurveSpec) -> dict[sp.Expr, str]:
    """Return the name in code of each definition that the curve uses."""
    return defined_names(formula_marks(curve.formula, Signs.of(curve.columns, curve.coefficients)))


def _proposal_lines(stage: CurveKernel, names: Mapping[sp.Symbol, str]) -> list[str]:
    printer = Printer(names)
    lines = []
    for place, scale in enumerate(stage.scales, 1):
        arguments = ", ".join([f'"{scale.symbol.name}"', *map(printer, scale.arguments)])
        is_used = any(later.has(scale.symbol) for s in stage.scales[place:] for later in s.arguments)
        lines.append(f"{names[scale.symbol] + ' = ' if is_used else ''}draw.{scale.kind}({arguments})")
    return lines


def curve_source(stage: CurveKernel, write: SolverFunctions) -> str:
    """Write the curve's kernel and its draws of a start, and return the record that names them."""
    curve = stage.typed
    names = curve_names(stage.typed)
    variables = [parameter.name for parameter in curve.estimated]
    known = [each for each in curve.names if each not in curve.estimated]
    kernel = Function(
        "curve_of_rows",
        "Return the curve at each row, with its derivatives in the coefficients up to `order`",
        ["order: int", *(f"{name}: Values" for name in names.values())],
        kernel_lines(
            stage.values,
            variables,
            names,
            [column.symbol for column in curve.columns],
            curve_definitions(curve),
        ),
    )
    propose = Function(
        "propose_coefficients",
        "Draw each coefficient that is not linear, on the scale that the curve gives it",
        ["draw: Draws", "y: Values", *(f"{names[each.symbol]}: Values" for each in known)],
        _proposal_lines(stage, {**names, write.spec.y: "y"}),
        "None",
    )
    write.written += [kernel, propose]
    is_by_class = write.spec.support.kind == "classes"
    fields: Fields = {
        "formula": literal(curve.formula.text),
        "columns": columns_source(curve.columns) or "()",
        "coefficients": listing(map(parameter_source, curve.coefficients)),
        "kernel": kernel.name,
        "propose": propose.name,
        "read": "with_curve_columns",
        "wiring": "class_curve_wiring" if is_by_class else "curve_wiring",
        "at_rows": "ClassCurvesAtRows" if is_by_class else "CurveAtRows",
        "linear": names_source(parameter.name for parameter in stage.linear),
        "kinks": names_source(parameter.name for parameter in stage.corners),
        "is_logarithm": is_logarithm(curve),
    }
    return record("Curve", fields)
