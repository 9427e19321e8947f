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

# By the kind of y: the function that gives the curve, and the labels of its equation and of its slopes'.
_VALUE_NAMES = {
    "numbers": {"value_name": "prediction", "value_label": "prediction", "jacobian_label": "jacobian"},
    "ordered": {"value_name": "latent_mean", "value_label": "latent-mean", "jacobian_label": "jacobian"},
    "classes": {"value_name": "score", "value_label": "scores", "jacobian_label": "curve-slopes"},
}


class CurveBody(NamedTuple):
    """The statements of a textbook function, and what its signature needs."""

    lines: list[str]
    results: list[str]
    columns: list[tuple[int, str]]  # those of X that it reads, with their places
    keywords: dict[str, str]  # the annotation and default of each
    shared: Sequence[tuple[int, str]] = ()  # the coefficients that the family reads, with their places in W
    coefficients: Sequence[str] = ()  # the name of each entry of W, or _ for one that it does not read


class _Functions:
    """Writes the functions that read like the derivation, in X, y and the vector W of the coefficients."""

    def __init__(self, kernel: ModelKernel, curve: CurveSpec, target: type[Printer]) -> None:
        self.curve = curve
        self.spec = kernel.spec
        self.target = target
        self.names = curve_names(curve)
        self.in_loss = {Error(self.spec.y, ETA): "e"} | defined_names(row_marks(kernel, on_link_scale=False))
        self.settings = {self.names[p.symbol]: annotation(p) for p in curve.settings}

    def _body(
        self, exprs: Sequence[sp.Expr], names: Mapping[sp.Symbol, str], rows: Sequence[sp.Symbol]
    ) -> CurveBody:
        preferred = self.in_loss if ETA in names else curve_definitions(self.curve)
        writer = Writer(exprs, names, rows, preferred, ["G", "g", "W", "X"], self.target)
        results = [writer.expression(expr, wrap=len(exprs) == 1) for expr in exprs]
        used = [(j, c) for j, c in enumerate(self.curve.columns) if sp.Tuple(*exprs).has(c.symbol)]
        return CurveBody(writer.take_lines(), results, [(j, placeholder(c)) for j, c in used], self.settings)

    def of_curve(self, *exprs: sp.Expr) -> CurveBody:
        body = self._body(exprs, self.names, [column.symbol for column in self.curve.columns])
        read = sp.Tuple(*exprs).free_symbols
        return body._replace(
            coefficients=[self.names[p.symbol] if p.symbol in read else "_" for p in self.curve.estimated]
        )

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


def curve_context(kernel: ModelKernel, stage: CurveKernel, target: type[Printer]) -> dict[str, Any]:
    """Return what the template needs for the curve itself and its Jacobian, whatever follows them."""
    curve = stage.typed
    write = _Functions(kernel, curve, target)
    return {
        **_VALUE_NAMES["classes" if kernel.softmax else "ordered" if kernel.interval else "numbers"],
        "to_curve": "".join(f", {write.names[p.symbol]}={placeholder(p)}" for p in curve.settings),
        "order": ", ".join(parameter.name for parameter in curve.estimated),
        "columns": ", ".join(column.name for column in curve.columns),
        "settings": write.settings,
        "prediction": write.of_curve(stage.values.value),
        "jacobian": write.of_curve(*stage.values.first),
    }


def curve_functions(
    kernel: ModelKernel, stage: CurveKernel, target: type[Printer]
) -> tuple[str, dict[str, Any]]:
    """Return the template of the functions in X and the vector W of the coefficients, and what it needs."""
    curve = curve_context(kernel, stage, target)
    write = _Functions(kernel, stage.typed, target)
    step = None
    if (squares := kernel.derivation.least_squares) is not None:
        weights = [squares.curvature] if squares.curvature.has(*kernel.spec.per_row) else []
        step = write.of_loss(squares.target, *weights)
    return "curve", curve | {
        "summary": (
            f"The curve gives {kernel.spec.predicts.name}, which the loss functions call eta. X holds "
            f"{curve['columns']}: a table or a mapping by name, or an array in that order. "
            f"W holds {curve['order']}. "
            "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`."
        ),
        "cost": write.of_loss(kernel.objective.value),
        "gradient": write.of_loss(kernel.objective.first[0], *stage.direct),
        "gauss_newton": step,
    }
