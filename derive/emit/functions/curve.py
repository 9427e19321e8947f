"""The functions of a model whose parameter is a curve."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sympy as sp

from derive.emit.code.names import defined_names, placeholder
from derive.emit.code.parts.curve import curve_definitions, curve_names
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.textbook.functions import annotation
from derive.lowering.definitions import row_marks
from derive.lowering.functions import Error
from derive.lowering.kernel import CurveKernel, ModelKernel
from derive.spec.types import CurveSpec
from derive.symbolic.links import ETA


class CurveBody(NamedTuple):
    """The statements of a textbook function, and what its signature needs."""

    lines: list[str]
    results: list[str]
    columns: list[tuple[int, str]]  # those of X that it reads, with their places
    keywords: dict[str, str]  # the annotation and default of each
    shared: Sequence[tuple[int, str]] = ()  # the coefficients that the family reads, with their places in W


class _Functions:
    """Writes the functions that read like the derivation, in X, y and the vector W of the coefficients."""

    def __init__(self, kernel: ModelKernel, curve: CurveSpec, target: type[Printer]) -> None:
        self.curve, self.spec, self.target = curve, kernel.spec, target
        self.names = curve_names(curve)
        self.in_loss = {Error(self.spec.y, ETA): "e"} | defined_names(row_marks(kernel, on_link_scale=False))
        self.settings = {
            self.names[p.symbol]: annotation(p) for p in self.curve.coefficients if p.value is not None
        }

    def _body(
        self, exprs: Sequence[sp.Expr], names: Mapping[sp.Symbol, str], rows: Sequence[sp.Symbol]
    ) -> CurveBody:
        preferred = self.in_loss if ETA in names else curve_definitions(self.curve)
        writer = Writer(exprs, names, rows, preferred, ["G", "g", "W", "X"], self.target)
        results = [writer.expression(expr, wrap=len(exprs) == 1) for expr in exprs]
        used = [(j, c) for j, c in enumerate(self.curve.columns) if sp.Tuple(*exprs).has(c.symbol)]
        return CurveBody(writer.take_lines(), results, [(j, placeholder(c)) for j, c in used], self.settings)

    def of_curve(self, *exprs: sp.Expr) -> CurveBody:
        return self._body(exprs, self.names, [column.symbol for column in self.curve.columns])

    def of_loss(self, *exprs: sp.Expr) -> CurveBody:
        spec = self.spec
        names = {spec.y: "y", ETA: "y_hat", **{each.symbol: placeholder(each) for each in spec.keywords}}
        names |= {each.symbol: self.names[each.symbol] for each in self.curve.coefficients}
        needed = [each for each in spec.keywords if sp.Tuple(*exprs).has(each.symbol)]
        keywords = {placeholder(each): annotation(each) for each in needed if each not in self.curve.names}
        body = self._body(exprs, names, [*spec.per_row, ETA])
        columns = [(j, name) for j, name in body.columns if self.curve.columns[j] in spec.columns]
        shared = [(self.curve.estimated.index(p), self.names[p.symbol]) for p in spec.shared]
        return body._replace(columns=columns, keywords={**self.settings, **keywords}, shared=shared)


def curve_functions(
    kernel: ModelKernel, stage: CurveKernel, target: type[Printer]
) -> tuple[str, dict[str, Any]]:
    """Return the template of the functions in X and the vector W of the coefficients, and what it needs."""
    curve, squares = stage.typed, kernel.derivation.least_squares
    write = _Functions(kernel, curve, target)
    step = None
    if squares is not None:
        weights = [squares.curvature] if squares.curvature.has(*kernel.spec.per_row) else []
        step = write.of_loss(squares.target, *weights)
    columns = ", ".join(column.name for column in curve.columns)
    order = ", ".join(parameter.name for parameter in curve.estimated)
    return "curve", {
        "summary": (
            f"The curve gives {kernel.spec.predicts.name}, which the loss functions call eta. X holds "
            f"{columns}: a table or a mapping by name, or an array in that order. W holds {order}. "
            "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`."
        ),
        "coefficients": [write.names[parameter.symbol] for parameter in curve.estimated],
        "order": order,
        "columns": columns,
        "settings": write.settings,
        "prediction": write.of_curve(stage.values.value),
        "jacobian": write.of_curve(*stage.values.first),
        "cost": write.of_loss(kernel.objective.value),
        "gradient": write.of_loss(kernel.objective.first[0], *stage.direct),
        "gauss_newton": step,
    }
