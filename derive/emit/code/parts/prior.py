"""A prior in emitted code: its part of the textbook functions, and what it changes for the solvers."""

from typing import Any

import sympy as sp

from derive.emit.code.names import placeholder
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.templates import render
from derive.lowering.kernel import ModelKernel
from derive.spec.prior import COEFFICIENT
from derive.symbolic.model import LeastSquares, ModelDerivation


def solver_parabola(derivation: ModelDerivation) -> LeastSquares | None:
    """Return the parabola that solvers minimize. A prior is added to the whole loss, and not to J."""
    squares, factor = derivation.least_squares, derivation.factor
    if squares is None or derivation.prior is None:
        return squares
    if derivation.spec.estimated:  # they change the prior's strength, and so cannot be left until last
        return None
    return LeastSquares(
        squares.target, factor * squares.curvature, factor * squares.floor + derivation.constant
    )


def penalty_of(kernel: ModelKernel) -> sp.Expr:
    """Return one coefficient's term of m times the objective, whose names the textbook functions need."""
    return sp.S.Zero if kernel.prior is None else kernel.prior.objective.value


def penalty_context(kernel: ModelKernel, printer: type[Printer] = Printer) -> dict[str, Any] | None:
    """Return the source of `penalty` and `penalty_gradient`, and the keywords that a call passes to each."""
    if kernel.prior is None:
        return None
    parameters = kernel.derivation.spec.parameters
    objective = kernel.prior.objective
    names = {COEFFICIENT: "W", **{p.symbol: placeholder(p) for p in parameters}}

    def function(expr: sp.Expr, result: str) -> dict[str, Any]:
        writer = Writer([expr], names, [COEFFICIENT], None, [result, "m"], printer)
        used = expr.free_symbols
        keywords = [placeholder(p) for p in parameters if p.symbol in used]
        return {
            "lines": writer.ending_in(result + " = {}", expr),
            "declared": [f"{name}: float" for name in keywords],
            "passed": "".join(f", {name}={name}" for name in keywords),
        }

    value, slope = function(objective.value, "terms"), function(objective.first[0], "slopes")
    source = render("python/penalty.py.jinja", value=value, slope=slope, typed=kernel.spec.has_penalty)
    return {"source": source.strip(), "to_value": value["passed"], "to_slope": slope["passed"]}
