"""The kernel of ordered classes: that of the latent noise, and its plain functions of the error."""

from dataclasses import dataclass

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.model import ModelKernel, RowLowering
from derive.lowering.rules.through_zero import through_zero
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR


@dataclass(frozen=True)
class OrderedKernel:
    """The expressions are in ERROR and the parameters' own symbols. A tail is None with no closed form."""

    latent: ModelKernel
    density: sp.Expr
    cdf: sp.Expr | None
    survival: sp.Expr | None


def lower_ordered(latent: ModelKernel) -> OrderedKernel:
    """Write the density and its tails in stable form."""
    derivation = latent.derivation
    lowering = RowLowering(derivation)

    def stable(expr: sp.Expr | None) -> sp.Expr | None:
        return (
            None if expr is None else lowering.finished(lowering.stable(through_zero(expr, lowering.signs)))
        )

    in_error = {fn.Error(derivation.spec.y, ETA): ERROR, derivation.spec.y: ERROR, ETA: sp.S.Zero}
    density = sp.exp(-latent.loss.value.xreplace(in_error), evaluate=False)
    return OrderedKernel(latent, density, stable(derivation.cdf), stable(derivation.survival))
