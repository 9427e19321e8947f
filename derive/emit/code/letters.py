"""A model's quantities in code, under the names and with the signs that its derivation gives them."""

from typing import NamedTuple

import sympy as sp

from derive.lowering.functions import Error
from derive.lowering.model import ModelKernel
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
    names, in_eta = code_names(kernel.derivation), kernel.objective.first[0]
    if kernel.derivation.residual:
        return Slope(names["g"], _negated(in_eta), names["e"], "-")
    return Slope(names["g"], in_eta, "eta", "")


def named_quantities(kernel: ModelKernel) -> dict[sp.Expr, str]:
    """Return the names of the error and of the prediction, by their expressions."""
    names = code_names(kernel.derivation)
    named = {Error(kernel.derivation.spec.y, ETA): names["e"]}
    if kernel.prediction != ETA:
        named[kernel.prediction] = names["prediction"]
    return named
