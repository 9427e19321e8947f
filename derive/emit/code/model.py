"""A model's kernel to the source of its module."""

from typing import Any

from derive.emit.code.citations import Equations, citations
from derive.emit.code.imports import finish
from derive.emit.code.names import placeholder
from derive.emit.code.parts.definitions import model_definitions
from derive.emit.code.parts.distribution import distribution_parts
from derive.emit.functions.linear import CheckedRows
from derive.emit.functions.stages import model_functions
from derive.emit.templates import render
from derive.lowering.kernel import ModelKernel


def _pointwise(kernel: ModelKernel, equations: Equations) -> list[dict[str, Any]]:
    """Return the family's `loss` and its derivatives in eta. Labels and several outputs have their own."""
    if kernel.spec.has_labels or kernel.spec.outputs:
        return []
    write = CheckedRows(kernel)
    loss = kernel.loss
    whole = "negative log-likelihood" if kernel.derivation.likelihood else "loss"
    functions = [
        ("loss", f"Return each row's {whole}{citations(equations)['loss']}", loss.value),
        ("loss_gradient", "Return the derivative of `loss` in eta", loss.first[0]),
        ("loss_hessian", "Return the second derivative of `loss` in eta", loss.second[0]),
    ]
    return [{"name": name, "summary": summary, **write.function(expr)} for name, summary, expr in functions]


def model_module(kernel: ModelKernel, equations: Equations) -> str:
    """Return the source of the module that imports the runtime."""
    spec = kernel.spec
    summary, functions = model_functions(kernel, equations, checked=True)
    text = render(
        "python/model.py.jinja",
        title=spec.title,
        summary=summary,
        toml=spec.toml,
        functions=functions,
        is_curve=kernel.curve is not None,
        penalty=kernel.spec.prior and kernel.spec.prior.key,
        passed="".join(f", {placeholder(keyword)}" for keyword in spec.keywords),
        pointwise=_pointwise(kernel, equations),
        distribution=distribution_parts(kernel),
        definitions=model_definitions(kernel),
    )
    return finish(text)
