"""A model's kernel to its textbook file."""

from derive.emit.code.citations import Equations
from derive.emit.functions.stages import model_functions
from derive.emit.templates import render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.em import em_source
from derive.lowering.kernel import ModelKernel


def textbook_model(kernel: ModelKernel, equations: Equations) -> str:
    """Return the source of the short file, whose functions read like the derivation."""
    _, functions = model_functions(kernel, equations, checked=False)
    if em := em_source(kernel, equations):
        functions += f"\n\n\n{em}"
    spec = kernel.spec
    return self_contained(
        render("textbook/model.py.jinja", title=spec.title, toml=spec.toml, functions=functions)
    )
