"""The loss of a model with several outputs, and its derivatives in them, as the kernel has them already."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy as sp

from derive.lowering.kernel import ModelKernel
from derive.lowering.model import link_symbol
from derive.symbolic.links import ETA, LINKS


class OutputLoss(NamedTuple):
    """One row's whole loss, with K outputs on their link scales and any other parameter as it is typed."""

    predictors: tuple[sp.Symbol, ...]  # (K,)
    predictions: tuple[sp.Expr, ...]  # (K,): the outputs on their natural scales
    value: sp.Expr
    first: tuple[sp.Expr, ...]  # (K,)
    second: dict[tuple[int, int], sp.Expr]  # the upper triangle, by the places of two outputs
    as_typed: dict[sp.Expr, sp.Expr]  # takes an expression of the solvers' kernel to these variables


def output_loss(kernel: ModelKernel) -> OutputLoss:
    """Return the part of the solvers' kernel that concerns the outputs."""
    spec = kernel.derivation.spec
    exact = kernel.exact
    count = len(spec.outputs)
    held = [parameter for parameter in spec.estimated if parameter not in spec.outputs]
    as_typed = {link_symbol(p): LINKS[p.link](p.symbol) for p in held}
    as_typed |= {kernel.natural[p]: p.symbol for p in held}
    pairs = combinations_with_replacement(range(len(exact.first)), 2)
    second = dict(zip(pairs, exact.second, strict=True))
    return OutputLoss(
        predictors=(ETA, *map(link_symbol, spec.outputs[1:])),
        predictions=(kernel.prediction, *(kernel.natural[p] for p in spec.outputs[1:])),
        value=(exact.value + kernel.constant).xreplace(as_typed),
        first=tuple(slope.xreplace(as_typed) for slope in exact.first[:count]),
        second={pair: entry.xreplace(as_typed) for pair, entry in second.items() if pair[1] < count},
        as_typed=as_typed,
    )
