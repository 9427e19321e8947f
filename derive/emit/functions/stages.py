"""The functions of any model. Its outermost stage decides what they take, and so writes them."""

from derive.emit.code.citations import Equations, citations
from derive.emit.code.parts.prior import penalty_context
from derive.emit.code.printer import Printer
from derive.emit.functions.curve import curve_functions
from derive.emit.functions.interval import interval_functions
from derive.emit.functions.linear import linear_functions
from derive.emit.functions.network import network_functions
from derive.emit.functions.outputs import output_functions
from derive.emit.functions.softmax import softmax_functions
from derive.emit.templates import render
from derive.emit.textbook.functions import TextbookPrinter
from derive.lowering.kernel import ModelKernel


def model_functions(kernel: ModelKernel, equations: Equations, checked: bool) -> tuple[str, str]:
    """Return what the module's docstring says of the functions' arguments, and their source.

    With `checked` they validate their arguments and may call the runtime; without, they are the textbook's.
    """
    target = Printer if checked else TextbookPrinter
    if kernel.layers and not checked:  # the checked functions are those of its output layer
        template, context = network_functions(kernel)
    elif kernel.softmax:
        template, context = softmax_functions(kernel, kernel.softmax, target)
    elif kernel.interval:
        template, context = interval_functions(kernel, kernel.interval, checked)
    elif kernel.curve:
        template, context = curve_functions(kernel, kernel.curve, target)
    elif kernel.spec.outputs:
        template, context = output_functions(kernel, target)
    else:
        template, context = linear_functions(kernel, checked)
    shared = {"checked": checked, "cite": citations(equations), "penalty": penalty_context(kernel, target)}
    return context["summary"], render(f"functions/{template}.py.jinja", **shared, **context).strip()
