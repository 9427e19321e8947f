"""A model's kernel to the source of its module."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from derive.emit.code.imports import finish
from derive.emit.code.names import placeholder
from derive.emit.code.parts.definitions import model_definitions
from derive.emit.code.parts.distribution import distribution_parts
from derive.emit.code.parts.letters import named_quantities, slope_of_rows
from derive.emit.code.parts.prior import penalized_equations, penalty_context, penalty_of
from derive.emit.code.statements import Writer, function_body
from derive.emit.templates import render
from derive.lowering.model import ModelKernel
from derive.spec.types import Column, ModelSpec, Parameter
from derive.symbolic.links import ETA
from derive.symbolic.model import ModelDerivation


def citation(equations: Mapping[str, int], label: str) -> str:
    return f", equation ({equations[label]}) of the derivation" if label in equations else ""


class _Textbook:
    """The pieces of the functions that read like the derivation's last lines."""

    def __init__(self, kernel: ModelKernel) -> None:
        self.spec = spec = kernel.derivation.spec
        self.names = {spec.y: "y", ETA: "eta", **{p.symbol: placeholder(p) for p in spec.keywords}}
        self.preferred = named_quantities(kernel)

    def keywords(self, expr: sp.Expr) -> list[str]:
        """A column, or a parameter without a value, is required only where the result depends on it."""

        def keyword(p: Parameter | Column) -> str:
            if isinstance(p, Parameter) and p.value is not None:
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


def _can_be_censored(derivation: ModelDerivation) -> bool:
    """Two classes have no ranges to speak of, unless the spec gives them a CDF."""
    return derivation.likelihood and (derivation.cdf is not None or not derivation.spec.support.outcomes)


def _summary(spec: ModelSpec) -> str:
    link = "" if spec.predicts.link == "identity" else f" through the {spec.predicts.link} link"
    return (
        f"The linear predictor eta = X @ W + b gives {spec.predicts.name}{link}. "
        "X has m rows and n features; y and W may be flat or columns. "
        "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`."
    )


def model_module(
    kernel: ModelKernel, equations: Mapping[str, int], curve: Mapping[str, Any] | None = None
) -> str:
    """Return the module's source. `equations` gives the derivation's equation numbers, by label.

    `curve` has the parts that take the place of those of a linear predictor.
    """
    spec, textbook = kernel.derivation.spec, _Textbook(kernel)
    whole = "negative log-likelihood" if kernel.derivation.likelihood else "loss"
    pointwise = [
        ("loss", f"Return each row's {whole}{citation(equations, 'loss')}", kernel.loss.value),
        ("loss_gradient", "Return the derivative of `loss` in eta", kernel.loss.first[0]),
        ("loss_hessian", "Return the second derivative of `loss` in eta", kernel.loss.second[0]),
    ]
    parameters, slope = [placeholder(p) for p in spec.keywords], slope_of_rows(kernel)
    text = render(
        "python/model.py.jinja",
        title=spec.title,
        summary=curve["summary"] if curve else _summary(spec),
        classes=None,
        curve=curve,
        toml=spec.toml,
        predicts=spec.predicts.name,
        cite={
            label: citation(penalized_equations(equations), label)
            for label in ("prediction", "cost", "gradient", "update")
        },
        passed="".join(f", {name}" for name in parameters),
        forwarded="".join(f", {name}={name}" for name in parameters),
        prediction=function_body([kernel.prediction], {ETA: "eta"}, (ETA,)).results[0],
        cost=textbook.function(kernel.objective.value, "terms = {}", penalty_of(kernel)),
        gradient=textbook.function(slope.value, slope.name + " = {}", penalty_of(kernel)),
        penalty=penalty_context(kernel),
        slope={"name": slope.name, "variable": slope.variable, "sign": slope.sign},
        pointwise=[
            {"name": n, "summary": summary, **textbook.function(expr)} for n, summary, expr in pointwise
        ],
        distribution=distribution_parts(kernel.derivation),
        definitions=model_definitions(kernel, curve, censoring=_can_be_censored(kernel.derivation)),
    )
    return finish(text)
