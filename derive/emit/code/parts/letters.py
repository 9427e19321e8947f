"""A model's quantities in code, under the names and with the signs that its derivation gives them."""

from typing import NamedTuple

import sympy as sp

from derive.emit.code.names import defined_names, placeholder
from derive.lowering.definitions import row_marks
from derive.lowering.functions import Error
from derive.lowering.kernel import ModelKernel
from derive.steps.model.code_names import code_names
from derive.symbolic.links import ETA


class Slope(NamedTuple):
    """The slope of one row's term of J, which the chain rule starts from."""

    name: str
    value: sp.Expr
    variable: str  # that it is taken in
    sign: str  # of that variable's derivative in eta: "-" or ""


def _negated(expr: sp.Expr) -> sp.Expr:
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((_negated(value), condition) for value, condition in expr.args))
    return -expr


def slope_of_rows(kernel: ModelKernel) -> Slope:
    """Return the slope in the error if the loss depends on nothing else, and otherwise in eta."""
    names = code_names(kernel.derivation)
    in_eta = kernel.objective.first[0]
    if kernel.derivation.residual:
        return Slope(names["g"], _negated(in_eta), names["e"], "-")
    return Slope(names["g"], in_eta, "eta", "")


def prediction_name(kernel: ModelKernel) -> str:
    """Return y_hat where the regressed parameter estimates y, and otherwise that parameter's placeholder."""
    return code_names(kernel.derivation).get("y_hat") or placeholder(kernel.derivation.spec.predicts)


def named_quantities(kernel: ModelKernel, on_link_scale: bool = False) -> dict[sp.Expr, str]:
    """Return the names of the error, the prediction and the author's definitions, by their expressions."""
    named = {Error(kernel.derivation.spec.y, ETA): code_names(kernel.derivation)["e"]}
    if kernel.prediction != ETA:
        named[kernel.prediction] = prediction_name(kernel)
    return named | defined_names(row_marks(kernel, on_link_scale))
