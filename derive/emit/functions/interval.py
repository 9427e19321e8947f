"""The functions of ordered classes, whose cut points divide the latent noise."""

from typing import Any

import sympy as sp

from derive.emit.code.names import placeholder
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.functions.curve import curve_context
from derive.emit.textbook.functions import TextbookPrinter, keywords_of
from derive.lowering.kernel import IntervalKernel, ModelKernel
from derive.symbolic.model import ERROR


def interval_functions(
    kernel: ModelKernel, stage: IntervalKernel, checked: bool
) -> tuple[str, dict[str, Any]]:
    """Return the template of the functions in X, W and the cuts, and what it needs."""
    parameters = kernel.spec.keywords
    names = {ERROR: "e", **{p.symbol: placeholder(p) for p in parameters}}

    def body(expr: sp.Expr | None) -> list[str] | None:
        if expr is None or checked:  # the runtime then has the tails
            return None
        writer = Writer([expr], names, (ERROR, *kernel.spec.per_row), {}, [], TextbookPrinter)
        value = writer.expression(expr, wrap=True)
        return [*writer.take_lines(), *f"return {value}".split("\n")]

    mean = "X @ W"
    inputs = "X has m rows and n features"
    curve = None
    declared = list(parameters)
    if kernel.curve is not None:
        curve = curve_context(kernel, kernel.curve, Printer if checked else TextbookPrinter)
        mean = "the curve"
        inputs = f"X holds {curve['columns']}, W holds {curve['order']}"
        declared += [setting for setting in kernel.curve.typed.settings if setting not in declared]
    return "interval" if checked else "interval_textbook", {
        **(curve or {}),
        "has_curve": curve is not None,
        "summary": (
            f"A row is in class k if {mean} plus the noise lies between cuts[k - 1] and cuts[k]. {inputs}, "
            "and there are K classes. The functions down to `train` read like the "
            "derivation, and count the classes from 0. For real work, use `fit`."
        ),
        "keywords": keywords_of([p.symbol for p in declared], declared),
        "noise_columns": list(map(placeholder, kernel.spec.columns)),
        "passed": "".join(f", {placeholder(p)}" for p in parameters),
        **{name: body(expr) for name, expr in stage._asdict().items()},
    }
