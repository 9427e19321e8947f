"""Where a loss changes case in each output after the first, for the solver that takes them in turn."""

import sympy as sp

from derive.emit.code.parts.kernels import SolverFunctions, return_tuple
from derive.emit.code.statements import Writer
from derive.emit.templates import literal
from derive.lowering.kernel import ModelKernel
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR
from derive.symbolic.smoothness import breakpoints_in_eta


def solver_of_outputs(kernel: ModelKernel, write: SolverFunctions) -> str | None:
    """Write the function of each later output that has breakpoints. Return their solver, if there are any."""
    derivation = kernel.derivation
    spec = kernel.spec
    named = []
    objective = derivation.objective.xreplace({ERROR: spec.y - spec.predicts.symbol})
    for place, output in enumerate(spec.outputs[1:], 1):
        if points := breakpoints_in_eta(objective, output):
            exprs = sp.Tuple(*map(derivation.in_eta, points)).xreplace(write.natural).args
            writer = Writer(exprs, write.names, (*spec.per_row, ETA), write.preferred)
            results = [writer.expression(expr, wrap=False) for expr in exprs]
            summary = f"Return the values of output {place} at which the loss may change case"
            lines = writer.take_lines() + return_tuple(results)
            name = write.function(
                f"breakpoints_of_output_{place}", summary, ["y: Values", "eta: Values"], lines
            )
            named.append(f"{literal(output.name)}: {name}")
    return f"kinked_outputs({{{', '.join(named)}}})" if named else None
