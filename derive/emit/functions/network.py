"""The functions of a network: its layers written out, around the output layer of any other model."""

from typing import Any

import sympy as sp

from derive.emit.code.names import placeholder
from derive.emit.code.parts.letters import named_quantities
from derive.emit.code.parts.prior import penalty_of
from derive.emit.code.statements import Writer
from derive.emit.functions.outputs import output_functions
from derive.emit.functions.softmax import softmax_functions
from derive.emit.textbook.functions import TextbookPrinter, keywords_of, may_warn
from derive.lowering.kernel import LayerStage, ModelKernel
from derive.lowering.network import OUTPUT
from derive.spec.network import WEIGHTED_SUM, activation_settings
from derive.symbolic.links import ETA

_LOCALS = ("X", "W", "b", "y", "eta", "A", "D", "dW")


def _layer(number: int, stage: LayerStage, taken: list[str]) -> dict[str, Any]:
    """Return a hidden layer's statements: of its outputs going forward, and of its error terms going back."""
    rows = {WEIGHTED_SUM.symbol: f"Z{number}", OUTPUT: f"A{number}"}
    names = rows | {setting.symbol: placeholder(setting) for setting in stage.typed.coefficients[1:]}

    slope = stage.slope if stage.slope_in_output is None else stage.slope_in_output
    forward, backward = (
        Writer([expr], names, rows, None, taken, TextbookPrinter) for expr in (stage.value, slope)
    )
    factor = backward.expression(slope)
    if (slope.is_Add or slope.could_extract_minus_sign()) and not factor.isidentifier():
        factor = f"({factor})"
    return {
        "forward": forward.ending_in(f"A{number} = {{}}", stage.value),
        "before_slope": backward.take_lines(),
        "times_slope": factor.removeprefix("1 ") if factor.startswith("1 / ") else f"* {factor}",
        "sums": f"Z{number}" if slope.has(WEIGHTED_SUM.symbol) else "_",
    }


def _one_output(kernel: ModelKernel) -> dict[str, Any]:
    """Return the statements of a model with one output, in y and eta, which are both (m,)."""
    spec = kernel.spec
    names = {spec.y: "y", ETA: "eta", **{name.symbol: placeholder(name) for name in spec.keywords}}

    def statements(name: str, expr: sp.Expr) -> list[str]:
        rows, taken = (*spec.per_row, ETA), (name, *_LOCALS)
        writer = Writer([expr], names, rows, named_quantities(kernel), taken, TextbookPrinter)
        value = "{}" if expr.has(spec.y, ETA) else "np.full(len(y), {})"
        return writer.ending_in(f"{name} = {value}", expr)

    return {
        "names": spec.predicts.name,
        "may_warn": may_warn(kernel.objective.value) or may_warn(kernel.objective.first[0]),
        "prediction": TextbookPrinter({ETA: "eta"}, [ETA])(kernel.prediction),
        "terms": statements("terms", kernel.objective.value),
        "slopes": statements(f"D{len(kernel.layers) + 1}", kernel.objective.first[0]),
        "columns": [
            placeholder(column) for column in spec.columns if kernel.objective.value.has(column.symbol)
        ],
    }


def network_functions(kernel: ModelKernel) -> tuple[str, dict[str, Any]]:
    """Return the template of the functions in X and the lists W and b, and what it needs."""
    spec = kernel.spec
    settings = activation_settings(kernel.spec)
    if kernel.softmax:
        kind, output = softmax_functions(kernel, kernel.softmax, TextbookPrinter)
        used = spec.formula.expr
    elif spec.outputs:
        kind, output = output_functions(kernel, TextbookPrinter)
        used = sp.Tuple(*(name.symbol for name in spec.unpredicted))
    else:
        kind = "linear"
        output = _one_output(kernel)
        used = kernel.objective.value
    last = len(kernel.layers) + 1
    taken = [*_LOCALS, *(f"{letter}{number}" for letter in "ZAD" for number in range(1, last + 1))]
    setting_symbols = [setting.symbol for setting in settings]
    activations = [part for stage in kernel.layers for part in (stage.value, stage.slope)]
    return "network", {
        "summary": "",
        "kind": kind,
        "output": output,
        "layers": [_layer(number, stage, taken) for number, stage in enumerate(kernel.layers, 1)],
        "settings": keywords_of(setting_symbols, settings),
        "keywords": keywords_of([used, penalty_of(kernel), *setting_symbols], (*spec.unpredicted, *settings)),
        "activations_warn": any(map(may_warn, activations)),
    }
