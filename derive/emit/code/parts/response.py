"""The source of `RESPONSE`, by which an estimated map of y is fitted about a centre."""

import sympy as sp

from derive.emit.code.parts.kernels import SolverFunctions, kernel_lines, return_tuple
from derive.emit.code.parts.records import names_source, record
from derive.emit.code.statements import Writer
from derive.emit.templates import literal
from derive.lowering.kernel import ModelKernel, ResponseKernel
from derive.lowering.response import POWER, STEP, centre_symbol, map_parameters
from derive.symbolic.links import ETA

_FIRST = ["centre: float", "power: float"]


def _response_record(response: ResponseKernel, write: SolverFunctions) -> str:
    """Write the functions of a model's `CentredResponse`, and return its record."""
    spec = write.spec
    names = {**write.names, centre_symbol(spec): "centre", POWER: "power", STEP: "step"}
    per_row = (*spec.per_row, ETA, STEP)
    step = ["step = y - centre"]
    variables = ["eta", *(p.name for p in spec.estimated)]

    def values(name: str, summary: str, exprs: tuple[sp.Expr, ...], first: list[str]) -> str:
        writer = Writer(exprs, names, per_row, write.preferred)
        results = [writer.expression(expr, wrap=False) for expr in exprs]
        lines = [*(step if first else ()), *writer.take_lines(), *return_tuple(results)]
        return write.function(name, summary, [*_FIRST, *first], lines)

    fields = {"parameters": names_source(p.name for p in map_parameters(spec))}
    for name, derivatives in response.rows.items():
        summary = f"Return what `MODEL.{name}` does, with the response taken about a centre"
        lines = step + kernel_lines(derivatives, variables, names, per_row, write.preferred)
        first = [*_FIRST, "order: int", "y: Values", "eta: Values"]
        fields[name] = write.function(f"centred_{name}_rows", summary, first, lines)
    if response.breakpoints:
        summary = "Return the breakpoints, with the response taken about a centre"
        fields["breakpoints"] = values("centred_breakpoints", summary, response.breakpoints, ["y: Values"])
    for name, meaning, found in (
        ("shift", "the model's eta where the centred one is 0", response.shift),
        ("log_unit", "the logarithm of the centred eta's unit", response.log_unit),
    ):
        summary = f"Return {meaning}, with its first derivatives"
        fields[name] = values(f"centred_{name}", summary, (found.value, *found.first), [])
    if response.scale:
        fields["scale"] = f"({literal(response.scale[0])}, {response.scale[1]})"
    return record("CentredResponse", fields)


def response_parts(kernel: ModelKernel, write: SolverFunctions, solvers: list[str]) -> tuple[str, list[str]]:
    """Return the record `RESPONSE` or "", and the solvers, led by any that works about a centre."""
    moving = names_source(p.name for p in map_parameters(kernel.spec))
    if moving and kernel.derivation.kinked and not kernel.curve:
        solvers = [f"following_kinks({name}, {moving})" for name in solvers]
    if (response := kernel.response) is None:
        return "", solvers
    first = [f"about_centre({solvers[-1]}, RESPONSE)"] if response.rows else []
    return _response_record(response, write), [*first, *solvers]
