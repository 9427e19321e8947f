"""A model's kernel to its textbook file."""

from collections.abc import Mapping
from typing import NamedTuple

import sympy as sp

from derive.emit.code.names import as_settled, placeholder
from derive.emit.code.parts.letters import named_quantities, prediction_name, slope_of_rows
from derive.emit.code.parts.prior import penalized_equations, penalty_context, penalty_of
from derive.emit.code.statements import Writer
from derive.emit.templates import render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import Keywords, TextbookPrinter, citations, keywords_of, may_warn
from derive.lowering.functions import Error
from derive.lowering.model import ModelKernel
from derive.symbolic.links import ETA


class RowFunction(NamedTuple):
    """The part of a function that computes one value for each row."""

    lines: list[str]
    result: str  # the name that holds the values
    keywords: Keywords
    may_warn: bool


class _Rows:
    """Writes a model's expressions as statements in X, y, W and b."""

    def __init__(self, kernel: ModelKernel) -> None:
        self.kernel, self.spec = kernel, kernel.derivation.spec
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


def textbook_model(kernel: ModelKernel, equations: Mapping[str, int]) -> str:
    """Return the file's source. `equations` gives the derivation's equation numbers, by label."""
    spec, rows, slope = kernel.derivation.spec, _Rows(kernel), slope_of_rows(kernel)
    text = render(
        "textbook/model.py.jinja",
        title=spec.title,
        toml=spec.toml,
        cite=citations(penalized_equations(equations)),
        penalty=penalty_context(kernel, TextbookPrinter),
        predicted=as_settled(prediction_name(kernel)),
        prediction=TextbookPrinter({ETA: "eta"}, [ETA])(kernel.prediction),
        prediction_may_warn=may_warn(kernel.prediction),
        cost=rows.function(kernel.objective.value, "terms"),
        gradient=rows.function(slope.value, slope.name),
        sign=slope.sign,
        train=rows.keywords(kernel.objective.value, slope.value),
    )
    return self_contained(text)
