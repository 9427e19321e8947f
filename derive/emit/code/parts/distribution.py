"""The part of a model's module that gives the fitted distribution."""

from typing import Any

import sympy as sp

from derive.emit.code.names import placeholder
from derive.emit.code.parts.kernels import Function
from derive.emit.code.parts.records import record
from derive.emit.code.statements import Writer
from derive.emit.templates import render
from derive.lowering.kernel import ModelKernel
from derive.lowering.summaries import lower_summaries
from derive.symbolic.closed_forms import has_distribution
from derive.symbolic.distribution.summaries import TAIL
from derive.symbolic.links import ETA
from derive.symbolic.model import ModelDerivation

_MEANINGS = {
    "mean": "the mean of y",
    "variance": "the variance of y",
    "quantile": "the value of y that has the probability `tail` below it",
    "upper_quantile": "the value of y that has the probability `tail` above it",
}
_WHERE_NAN = "; or NaN where the formula fails or loses digits, for numerics to take over"


def _functions(derivation: ModelDerivation) -> dict[str, Function]:
    spec = derivation.spec
    functions = {}
    others = {each.symbol: placeholder(each) for each in spec.keywords}
    tail = "tail_" if "tail" in (each.name for each in spec.keywords) else "tail"
    for field, expr in lower_summaries(derivation).items():
        names = {**({TAIL: tail} if field.endswith("quantile") else {}), ETA: "eta", **others}
        writer = Writer([expr], names, (*spec.per_row, ETA, TAIL))
        summary = f"Return {_MEANINGS[field]}{_WHERE_NAN if expr.has(sp.nan) else ''}"
        arguments = [f"{name}: Values" for name in names.values()]
        functions[field] = Function(
            f"{field}_of_rows", summary, arguments, writer.ending_in("return {}", expr), "Values"
        )
    return functions


def distribution_parts(kernel: ModelKernel) -> dict[str, Any]:
    """Return what a module's template needs. A model with no distribution gets a refusal, and no runtime."""
    derivation = kernel.derivation
    spec = kernel.derivation.spec
    kind = "CuredDistribution" if spec.may_lack_mass else "FittedDistribution"
    is_defined = has_distribution(derivation)
    functions = _functions(derivation) if is_defined else {}
    source = render(
        "python/distribution.py.jinja",
        is_defined=is_defined,
        kind="CentredDistribution" if kernel.response else kind,
        models="RESPONSE, MODEL" if kernel.response else "MODEL",
        law="TwoClassLaw" if spec.support.outcomes else "CuredLaw" if spec.may_lack_mass else "NumericLaw",
        likelihood=derivation.likelihood,
        functions=functions.values(),
    )
    closed_forms = record("ClosedForms", {field: function.name for field, function in functions.items()})
    return {"functions": source, "closed_forms": is_defined and (closed_forms or "ClosedForms()")}
