"""The steps of any model, which are told from its outermost stage."""

from collections.abc import Mapping

from derive.lowering.kernel import ModelKernel
from derive.notation.conventions import Notation
from derive.steps.model.class_curves import class_curve_steps
from derive.steps.model.classes import class_steps
from derive.steps.model.curve import curve_steps
from derive.steps.model.linear import linear_steps
from derive.steps.model.network import network_steps
from derive.steps.model.ordered import ordered_steps
from derive.steps.model.outputs import output_steps
from derive.steps.outline import Steps


def model_steps(kernel: ModelKernel, symbols: Mapping[str, str] | None, notation: Notation) -> Steps:
    """Return the numbered equations of a model. `symbols` renames its letters."""
    if kernel.layers:
        return network_steps(kernel, symbols, notation)
    if kernel.softmax:
        return (class_curve_steps if kernel.curve else class_steps)(kernel, symbols, notation)
    if kernel.interval:
        return ordered_steps(kernel, symbols, notation)
    if kernel.spec.outputs:
        return output_steps(kernel, symbols, notation)
    return (curve_steps if kernel.curve else linear_steps)(kernel, symbols, notation)
