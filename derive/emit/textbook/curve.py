"""A curve's kernel to its textbook file."""

from collections.abc import Mapping

from derive.emit.code.curve import textbook_context
from derive.emit.templates import render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import TextbookPrinter
from derive.lowering.curve import CurveKernel


def textbook_curve(kernel: CurveKernel, equations: Mapping[str, int]) -> str:
    """Return the file's source. `equations` gives the derivation's equation numbers, by label."""
    spec, context = kernel.family.derivation.spec, textbook_context(kernel, equations, TextbookPrinter)
    functions = render("python/curve_functions.py.jinja", checked=False, **context)
    return self_contained(
        render("textbook/curve.py.jinja", title=spec.title, toml=spec.toml, functions=functions)
    )
