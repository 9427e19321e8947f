"""The functions of a model whose eta is a linear predictor."""

import re
from typing import Any, NamedTuple

import sympy as sp

from derive.emit.code.names import as_settled, placeholder
from derive.emit.code.parts.letters import named_quantities, prediction_name, slope_of_rows
from derive.emit.code.parts.prior import penalty_of
from derive.emit.code.statements import Writer, function_body
from derive.emit.textbook.functions import Keywords, TextbookPrinter, keywords_of, may_warn
from derive.lowering.functions import Error
from derive.lowering.kernel import ModelKernel
from derive.spec.types import Column, ParameterSpec
from derive.symbolic.links import ETA

_LINEAR_IN_Y = re.compile(r"\S+ = [-+*/ \d.y]+")  # as is sign = 2 * y - 1


class RowFunction(NamedTuple):
    """The part of a function that computes one value for each row."""

    lines: list[str]
    result: str  # the name that holds the values
    keywords: Keywords
    may_warn: bool


class _Rows:
    """Writes a model's expressions as statements in X, y, W and b."""

    def __init__(self, kernel: ModelKernel) -> None:
        self.kernel = kernel
        self.spec = kernel.derivation.spec
        self.quantities = named_quantities(kernel)
        self.error = Error(self.spec.y, ETA)
        self.names = {self.spec.y: "y", **{p.symbol: placeholder(p) for p in self.spec.keywords}}
        self.names[ETA] = prediction_name(kernel) if kernel.prediction == ETA else "eta"

    def keywords(self, *exprs: sp.Expr) -> Keywords:
        return keywords_of([*exprs, penalty_of(self.kernel)], self.spec.keywords)

    def _inputs(self, expr: sp.Expr) -> tuple[list[str], dict[sp.Expr, str]]:
        """Return the statements that give each input of an expression the shape (m,), and their names."""
        columns = [placeholder(column) for column in self.spec.data[1:] if expr.has(column.symbol)]
        lines = [f"{name} = np.ravel({name}).astype(float)" for name in columns]
        linear = "np.ravel(prediction(X, W, b))" if self.kernel.prediction == ETA else "np.ravel(X @ W + b)"
        besides_error = expr.xreplace({self.error: sp.Dummy()})
        if expr.has(self.error) and not besides_error.has(self.spec.y, ETA):
            lines.append(f"{self.quantities[self.error]} = np.ravel(y) - {linear}  # (m,)")
            return lines, self.names | {self.error: self.quantities[self.error]}
        lines.append(f"y, {self.names[ETA]} = np.ravel(y).astype(float), {linear}  # (m,) each")
        return lines, self.names

    def function(self, expr: sp.Expr, name: str) -> RowFunction:
        lines, names = self._inputs(expr)
        if expr in names and expr.has(ETA):
            return RowFunction(lines, names[expr], self.keywords(expr), may_warn=False)
        writer = Writer([expr], names, (*self.spec.per_row, ETA), self.quantities, [name], TextbookPrinter)
        value = writer.expression(expr, wrap=True)
        if not expr.has(self.spec.y, ETA):
            value = f"np.full(len(y), {value}, dtype=float)"
        lines += [*writer.take_lines(), *f"{name} = {value}".split("\n")]
        return RowFunction(lines, name, self.keywords(expr), may_warn(expr))


class CheckedRows:
    """Writes a model's expressions as statements in y and eta, once the runtime has checked those."""

    def __init__(self, kernel: ModelKernel) -> None:
        self.spec = spec = kernel.derivation.spec
        self.names = {spec.y: "y", ETA: "eta", **{p.symbol: placeholder(p) for p in spec.keywords}}
        self.preferred = named_quantities(kernel)

    def keywords(self, expr: sp.Expr) -> list[str]:
        """A column, or a parameter without a value, is required only where the result depends on it."""

        def keyword(p: ParameterSpec | Column) -> str:
            if isinstance(p, ParameterSpec) and p.value is not None:
                return f"{placeholder(p)}: float = {float(p.value)!r}"
            annotated = f"{placeholder(p)}: {'Values' if isinstance(p, Column) else 'float'}"
            return annotated if expr.has(p.symbol) else f"{annotated} | None = None"

        return [keyword(p) for p in self.spec.keywords]

    def function(
        self, expr: sp.Expr, statement: str = "return {}", penalty: sp.Expr = sp.S.Zero
    ) -> dict[str, Any]:
        writer = Writer([expr], self.names, (*self.spec.per_row, ETA), self.preferred)
        result = writer.expression(expr, wrap=True)
        if not expr.has(ETA):
            result = f"np.full(eta.shape, {result}, dtype=float)"
        elif isinstance(expr, sp.Piecewise) and all(value.is_Integer for value, _ in expr.args):
            result += ".astype(float)"
        lines = writer.take_lines() + statement.format(result).split("\n")
        return {"keywords": self.keywords(sp.Tuple(expr, penalty)), "lines": lines}


def linear_functions(kernel: ModelKernel, checked: bool) -> tuple[str, dict[str, Any]]:
    """Return the template of the functions in X, W and b, and what it needs."""
    spec = kernel.spec
    slope = slope_of_rows(kernel)
    link = "" if spec.predicts.link == "identity" else f" through the {spec.predicts.link} link"
    summary = (
        f"The linear predictor eta = X @ W + b gives {spec.predicts.name}{link}. "
        "X has m rows and n features; y and W may be flat or columns. "
        "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`."
    )
    if checked:
        write = CheckedRows(kernel)
        cost = write.function(kernel.objective.value, "terms = {}", penalty_of(kernel))
        gradient = write.function(slope.value, slope.name + " = {}", penalty_of(kernel))
        of_y = (line for line in gradient["lines"] if _LINEAR_IN_Y.fullmatch(line))
        return "linear", {
            "summary": summary,
            "predicts": spec.predicts.name,
            "passed": "".join(f", {placeholder(p)}" for p in spec.keywords),
            "forwarded": "".join(f", {placeholder(p)}={placeholder(p)}" for p in spec.keywords),
            "prediction": function_body([kernel.prediction], {ETA: "eta"}, (ETA,)).results[0],
            "cost": cost,
            "gradient": gradient,
            "steady": [line for line in of_y if line in cost["lines"]],  # `train` runs these once
            "slope": {"name": slope.name, "variable": slope.variable, "sign": slope.sign},
        }
    rows = _Rows(kernel)
    return "linear_textbook", {
        "summary": summary,
        "predicted": as_settled(prediction_name(kernel)),
        "prediction": TextbookPrinter({ETA: "eta"}, [ETA])(kernel.prediction),
        "prediction_may_warn": may_warn(kernel.prediction),
        "cost": rows.function(kernel.objective.value, "terms"),
        "gradient": rows.function(slope.value, slope.name),
        "sign": slope.sign,
        "train": rows.keywords(kernel.objective.value, slope.value),
    }
