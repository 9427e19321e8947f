"""The modules of ordered classes, from the kernel of their latent noise."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from derive.emit.code.imports import finish
from derive.emit.code.names import placeholder
from derive.emit.code.parts.definitions import model_definitions
from derive.emit.code.parts.prior import penalized_equations, penalty_context
from derive.emit.code.statements import Writer
from derive.emit.templates import render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import TextbookPrinter, citations, keywords_of
from derive.errors import SpecError
from derive.lowering.ordered import OrderedKernel
from derive.symbolic.model import ERROR


def _shared(kernel: OrderedKernel, equations: Mapping[str, int]) -> dict[str, Any]:
    spec = kernel.latent.derivation.spec
    keywords = keywords_of([p.symbol for p in spec.parameters], spec.parameters)
    return {
        "title": spec.title,
        "toml": spec.toml,
        "cite": citations(penalized_equations(equations)),
        "keywords": keywords,
        "penalty": penalty_context(kernel.latent),
    }


def ordered_module(kernel: OrderedKernel, equations: Mapping[str, int]) -> str:
    """Return the source of the module that imports the runtime."""
    parameters = kernel.latent.derivation.spec.parameters
    text = render(
        "python/ordered.py.jinja",
        **_shared(kernel, equations),
        passed="".join(f", {placeholder(p)}" for p in parameters),
        distribution=render("python/distribution.py.jinja", is_defined=False, likelihood=True),
        definitions=model_definitions(kernel.latent),
    )
    return finish(text)


def textbook_ordered(kernel: OrderedKernel, equations: Mapping[str, int]) -> str:
    """Return the source of the short file, whose functions read like the derivation."""
    names = {ERROR: "e", **{p.symbol: placeholder(p) for p in kernel.latent.derivation.spec.parameters}}

    def body(expr: sp.Expr | None) -> list[str] | None:
        if expr is None:
            return None
        writer = Writer([expr], names, (ERROR,), {}, [], TextbookPrinter)
        value = writer.expression(expr, wrap=True)
        return [*writer.take_lines(), *f"return {value}".split("\n")]

    bodies = {name: body(getattr(kernel, name)) for name in ("density", "cdf", "survival")}
    return self_contained(render("textbook/ordered.py.jinja", **_shared(kernel, equations), **bodies))


def refuse_ordered_style(style: str, kernel: OrderedKernel, equations: Mapping[str, int]) -> str:
    """Refuse a style whose loss takes no cut points."""
    hint = "the styles of ordered classes are standalone, linked and textbook"
    raise SpecError(f"the style {style} is not supported for ordered classes", "support", hint=hint)
