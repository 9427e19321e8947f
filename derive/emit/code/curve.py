"""A curve's kernel to the source of its module, and the pieces that its textbook file shares."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import sympy as sp

from derive.emit.code.model import citation, model_module
from derive.emit.code.names import placeholder
from derive.emit.code.parts.definitions import parameter_fields, support_fields
from derive.emit.code.parts.kernels import kernel_lines
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.templates import render
from derive.lowering.curve import CurveKernel
from derive.lowering.functions import Error
from derive.spec.types import Column, Parameter
from derive.symbolic.curve.structure import is_logarithm
from derive.symbolic.links import ETA

_CITED = ("prediction", "jacobian", "cost", "gradient", "update", "gauss-newton")


class CurveBody(NamedTuple):
    """The statements of a textbook function, and what its signature needs."""

    lines: list[str]
    results: list[str]
    columns: list[tuple[int, str]]  # those of X that it reads, with their places
    keywords: dict[str, str]  # the annotation and default of each


def curve_names(kernel: CurveKernel) -> dict[sp.Symbol, str]:
    """Return the name in code of each column and coefficient. A curve has no intercept, so b is free."""
    names = {each.symbol: placeholder(each) for each in kernel.curve.names}
    return {symbol: name.removesuffix("_") if symbol.name == "b" else name for symbol, name in names.items()}


def _annotation(entry: Parameter | Column) -> str:
    if isinstance(entry, Column):
        return "Vector"
    return "float" if entry.value is None else f"float = {float(entry.value)!r}"


class _Functions:
    """Writes the functions that read like the derivation, in X, y and the vector W of the coefficients."""

    def __init__(self, kernel: CurveKernel, target: type[Printer]) -> None:
        self.curve, self.spec, self.target = kernel.curve, kernel.family.derivation.spec, target
        self.names = curve_names(kernel)
        self.settings = {
            self.names[p.symbol]: _annotation(p) for p in self.curve.coefficients if p.value is not None
        }

    def _body(
        self, exprs: Sequence[sp.Expr], names: Mapping[sp.Symbol, str], rows: Sequence[sp.Symbol]
    ) -> CurveBody:
        preferred = {Error(self.spec.y, ETA): "e"} if ETA in names else {}
        writer = Writer(exprs, names, rows, preferred, ["G", "g", "W", "X"], self.target)
        results = [writer.expression(expr, wrap=len(exprs) == 1) for expr in exprs]
        used = [(j, c) for j, c in enumerate(self.curve.columns) if sp.Tuple(*exprs).has(c.symbol)]
        return CurveBody(writer.take_lines(), results, [(j, placeholder(c)) for j, c in used], self.settings)

    def of_curve(self, *exprs: sp.Expr) -> CurveBody:
        return self._body(exprs, self.names, [column.symbol for column in self.curve.columns])

    def of_loss(self, *exprs: sp.Expr) -> CurveBody:
        spec = self.spec
        names = {spec.y: "y", ETA: "y_hat", **{each.symbol: placeholder(each) for each in spec.keywords}}
        needed = [each for each in spec.keywords if sp.Tuple(*exprs).has(each.symbol)]
        keywords = {placeholder(each): _annotation(each) for each in needed if each not in self.curve.columns}
        body = self._body(exprs, names, [*spec.per_row, ETA])
        shared = [(j, name) for j, name in body.columns if self.curve.columns[j] in spec.columns]
        return body._replace(columns=shared, keywords={**self.settings, **keywords})


def textbook_context(
    kernel: CurveKernel, equations: Mapping[str, int], target: type[Printer] = Printer
) -> dict[str, Any]:
    """Return what the template of the textbook functions needs."""
    write, family, curve = _Functions(kernel, target), kernel.family, kernel.curve
    squares = family.derivation.least_squares
    is_weighted = squares is not None and squares.curvature.has(*family.derivation.spec.per_row)
    step = (
        None
        if squares is None
        else write.of_loss(squares.target, *[squares.curvature][: 1 if is_weighted else 0])
    )
    return {
        "cite": {label: citation(equations, label) for label in _CITED},
        "coefficients": [write.names[parameter.symbol] for parameter in curve.estimated],
        "order": ", ".join(parameter.name for parameter in curve.estimated),
        "columns": ", ".join(column.name for column in curve.columns),
        "settings": write.settings,
        "prediction": write.of_curve(kernel.values.value),
        "jacobian": write.of_curve(*kernel.values.first),
        "cost": write.of_loss(family.objective.value),
        "gradient": write.of_loss(family.objective.first[0]),
        "gauss_newton": step,
    }


def _proposal_lines(kernel: CurveKernel, names: Mapping[sp.Symbol, str]) -> list[str]:
    printer, lines = Printer({**names, kernel.family.derivation.spec.y: "y"}), []
    for place, scale in enumerate(kernel.scales, 1):
        arguments = ", ".join([f'"{scale.symbol.name}"', *map(printer, scale.arguments)])
        is_used = any(later.has(scale.symbol) for s in kernel.scales[place:] for later in s.arguments)
        lines.append(f"{names[scale.symbol] + ' = ' if is_used else ''}draw.{scale.kind}({arguments})")
    return lines


def _solver_functions(kernel: CurveKernel) -> list[dict[str, Any]]:
    """Return the two functions of the runtime's `Curve`, as the template of the definitions takes them."""
    curve, names = kernel.curve, curve_names(kernel)
    variables = [parameter.name for parameter in curve.estimated]
    labels = ["value", *(f"d_{v}" for v in variables)]
    labels += [f"d_{u}_{v}" for u, v in combinations_with_replacement(variables, 2)]
    if len({*labels, *(symbol.name for symbol in names)}) < len(labels) + len(names):
        labels = [f"{label}_{position}" for position, label in enumerate(labels)]
    outputs = [kernel.values.value, *kernel.values.first, *kernel.values.second]
    writer = Writer(outputs, names, [column.symbol for column in curve.columns], None, labels)
    known = [each for each in curve.names if each not in curve.estimated]
    return [
        {
            "name": "curve_of_rows",
            "summary": "Return the curve at each row, with its derivatives in the coefficients up to `order`",
            "arguments": ["order: int", *(f"{name}: Values" for name in names.values())],
            "lines": kernel_lines(writer, labels, outputs, len(variables)),
            "returns": "tuple[Values, ...]",
        },
        {
            "name": "propose_coefficients",
            "summary": "Draw each coefficient that is not linear, on the scale that the curve gives it",
            "arguments": ["draw: Draws", "y: Values", *(f"{names[each.symbol]}: Values" for each in known)],
            "lines": _proposal_lines(kernel, names),
            "returns": "None",
        },
    ]


def curve_module(kernel: CurveKernel, equations: Mapping[str, int]) -> str:
    """Return the module's source. `equations` gives the derivation's equation numbers, by label."""
    curve, context = kernel.curve, textbook_context(kernel, equations)
    predicts = kernel.family.derivation.spec.predicts.name
    parts = {
        "summary": (
            f"The curve gives {predicts}, which the loss functions call eta. X holds {context['columns']}: "
            f"a table or a mapping by name, or an array in that order. W holds {context['order']}. "
            "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`."
        ),
        "textbook": render("python/curve_functions.py.jinja", checked=True, **context),
        "functions": _solver_functions(kernel),
        "formula": curve.formula.text,
        "columns": {column.name: support_fields(column.support) for column in curve.columns},
        "coefficients": [parameter_fields(parameter) for parameter in curve.coefficients],
        "linear": [parameter.name for parameter in kernel.linear],
        "kinks": [parameter.name for parameter in kernel.corners],
        "is_logarithm": is_logarithm(curve),
    }
    return model_module(kernel.family, equations, parts)
