"""The functions of a compact file that come from the formula. All else in it is the same for like models."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations_with_replacement

import sympy as sp

from derive.emit.code.citations import Equations, citations
from derive.emit.code.imports import LINE_LENGTH
from derive.emit.code.names import as_settled, placeholder
from derive.emit.code.parts.curve import curve_definitions, curve_names
from derive.emit.code.parts.kernels import Function, SolverFunctions, return_tuple
from derive.emit.code.parts.letters import named_quantities
from derive.emit.code.statements import Writer
from derive.emit.textbook.functions import TextbookPrinter, annotation
from derive.lowering.functions import Error
from derive.lowering.kernel import CurveKernel, Derivatives, IntervalKernel, ModelKernel
from derive.lowering.model import link_symbol
from derive.spec.types import Column, ModelSpec, ParameterSpec
from derive.symbolic.links import ETA
from derive.symbolic.model import COST, ERROR

_WRAPPED = re.compile(r"^(?P<head>\w+ = |return )\(\n(?P<terms>(?:    .*\n)+)\)$", re.MULTILINE)
_RISES = {"digamma_rise": "special.digamma({})", "trigamma_rise": "special.polygamma(1, {})"}


class CompactPrinter(TextbookPrinter):
    """Prints the derivatives of log-gamma by SciPy's functions, in place of the runtime's long series.

    Their differences lose digits only where a parameter is so near its limit that `newton` has stopped.
    """

    def call(self, expr: sp.Basic) -> str:
        name = self.table.get(type(expr).__name__, "")
        if name == "trigamma":
            return f"special.polygamma(1, {self(expr.args[0])})"
        if name in _RISES:
            start, rise = expr.args
            return f"({_RISES[name].format(self(sp.Add(start, rise)))} - {_RISES[name].format(self(start))})"
        return super().call(expr)


def known_names(spec: ModelSpec) -> list[ParameterSpec | Column]:
    """Return the settings and the data columns, in the order in which the solver's functions take them."""
    return [name for name in spec.keywords if name not in spec.estimated]


def derivative_names(variables: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the names of the first derivatives, and of the upper triangle of the second."""
    pairs = combinations_with_replacement(variables, 2)
    first, second = [f"d_{v}" for v in variables], [f"d_{u}_{v}" for u, v in pairs]
    if len({*first, *second}) < len(first) + len(second):  # as with a_b beside a and b
        return derivative_names([variables[0], *map(str, range(1, len(variables)))])
    return first, second


def _labelled(derivatives: Derivatives, variables: Sequence[str], order: int = 2) -> dict[str, sp.Expr]:
    first, second = derivative_names(variables)
    outputs = {"value": derivatives.value, **dict(zip(first, derivatives.first, strict=True))}
    return outputs | dict(zip(second, derivatives.second, strict=True)) if order == 2 else outputs


def _tightened(function: Function) -> Function:
    """Put each sum or tuple that was written with a line for each part on one line, if it fits there."""

    def joined(statement: re.Match[str]) -> str:
        line = statement["head"] + " ".join(statement["terms"].split()).removesuffix(",")
        return line if len(as_settled(line)) <= LINE_LENGTH - len("    ") else statement[0]

    return function._replace(lines=_WRAPPED.sub(joined, "\n".join(function.lines)).split("\n"))


def _body(
    outputs: Mapping[str, sp.Expr],
    names: Mapping[sp.Symbol, str],
    rows: Collection[sp.Symbol],
    preferred: Mapping[sp.Expr, str] | None = None,
) -> list[str]:
    """Return the statements that compute some outputs under their names, and return them as a tuple."""
    writer = Writer(list(outputs.values()), names, rows, preferred, list(outputs), CompactPrinter)
    if len(outputs) < 3:  # so few are clear without their names
        results = [writer.expression(output) for output in outputs.values()]
        return writer.take_lines() + return_tuple(results)
    lines = []
    for name, output in outputs.items():
        writer.assign(name, output)
        lines += writer.take_lines()
    return lines + return_tuple(list(outputs))


def _loss(kernel: ModelKernel, cite: Mapping[str, str]) -> Function:
    spec = kernel.derivation.spec
    value = kernel.loss.value
    names = {spec.y: "y", ETA: "eta", **{name.symbol: placeholder(name) for name in spec.keywords}}
    writer = Writer([value], names, (*spec.per_row, ETA), named_quantities(kernel), target=CompactPrinter)
    whole = "negative log-likelihood" if kernel.derivation.likelihood else "loss"
    return Function(
        "loss",
        f"Return each row's {whole}{cite['loss']}",
        ["y: Values", "eta: Values"],
        writer.ending_in("return {}", value),
        "Values",
        [f"{placeholder(name)}: {annotation(name)}" for name in spec.keywords],
    )


def _curve(stage: CurveKernel, order: int, cite: Mapping[str, str]) -> Function:
    curve = stage.typed
    names = curve_names(stage.typed)
    outputs = _labelled(stage.values, [p.name for p in curve.estimated], order)
    lines = _body(outputs, names, [column.symbol for column in curve.columns], curve_definitions(curve))
    summary = f"Return the curve, and its derivatives in the coefficients{cite['jacobian']}"
    return Function("curve", summary, [f"{name}: Values" for name in names.values()], lines)


def _noise(kernel: ModelKernel, stage: IntervalKernel, cite: Mapping[str, str]) -> list[Function]:
    """Return the functions of the latent noise of ordered classes."""
    y = kernel.spec.y
    log_slope = kernel.loss.first[0].xreplace({Error(y, ETA): ERROR, y: ERROR, ETA: sp.S.Zero})
    tails = {"below": stage.cdf, "above": stage.survival}
    density = {"f": stage.density, "d_e": sp.Mul(stage.density, log_slope, evaluate=False)}
    return [
        Function(name, f"Return {summary}", ["e: Values"], _body(outputs, {ERROR: "e"}, [ERROR]))
        for name, summary, outputs in [
            ("tails", f"F(e) and 1 - F(e){cite['cdf']}", tails),
            ("density", f"f(e) and its slope{cite['density']}", density),
        ]
    ]


def _for_solver(kernel: ModelKernel, solver: str, cite: Mapping[str, str]) -> list[Function]:
    """Return what the solver calls. Each function takes the settings and the data columns last."""
    derivation = kernel.derivation
    spec = kernel.derivation.spec
    written = SolverFunctions(kernel)
    linked = ["y", "eta", *(written.names[link_symbol(p)] for p in spec.estimated)]
    known = list(map(placeholder, known_names(spec)))
    rows = (*spec.per_row, ETA)

    def function(name: str, summary: str, first: list[str], outputs: Mapping[str, sp.Expr]) -> Function:
        lines = _body(outputs, written.names, rows, written.preferred)
        return Function(name, f"Return {summary}", [f"{each}: Values" for each in first + known], lines)

    if solver == "newton":
        outputs = _labelled(kernel.exact, ["eta", *(p.name for p in spec.estimated)])
        summary = "each row's loss, but for any constant, and its first and second derivatives"
        return [function("derivatives", summary, linked, outputs)]
    summary = f"each row's term of J and its slope in eta{cite['cost']}"
    functions = [function("cost_terms", summary, ["y", "eta"], _labelled(kernel.objective, ["eta"], 1))]
    if solver == "squares" and (parabola := derivation.least_squares):
        outputs = {"target": parabola.target, "curvature": parabola.curvature}
        functions.append(
            function("parabola", "the lowest point of that term, and its curvature", ["y"], outputs)
        )
    if solver == "program":
        outputs = {f"kink_{place}": kink for place, kink in enumerate(derivation.breakpoints or (), 1)}
        functions.append(
            function("breakpoints", "the values of eta at which that slope jumps", ["y"], outputs)
        )
    if derivation.estimates:
        name = spec.estimated[0].name
        best = derivation.estimates[0]
        writer = Writer([best], {**written.names, COST: "cost"}, rows, target=CompactPrinter)
        arguments = [f"{each}: Values" for each in ["cost", *known]]
        summary = f"Return the best {name}, given the minimum of J{cite['estimate']}"
        functions.append(
            Function(
                "best_parameter", summary, arguments, writer.ending_in("return float({})", best), "float"
            )
        )
        outputs = {"d_eta_eta": kernel.exact.second[0], f"d_{name}_{name}": kernel.exact.second[-1]}
        summary = f"the second derivatives of the loss in eta, and in {name} on its link scale"
        functions.append(function("curvatures", summary, linked, outputs))
    return functions


def formula_functions(kernel: ModelKernel, solver: str, equations: Equations) -> list[Function]:
    """Return the functions that a model's formulas give, in the order of the file."""
    cite = citations(equations)
    if kernel.softmax:
        return []
    if kernel.interval:
        return _noise(kernel, kernel.interval, cite)
    curve = [_curve(kernel.curve, 2 if solver == "newton" else 1, cite)] if kernel.curve else []
    return list(map(_tightened, [*curve, _loss(kernel, cite), *_for_solver(kernel, solver, cite)]))
