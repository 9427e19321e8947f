"""A transform's derivation to the source of its module."""

from collections.abc import Mapping, Sequence

import sympy as sp

from derive.emit.code.citations import Equations, citations
from derive.emit.code.imports import finish
from derive.emit.code.names import defined_names, placeholder
from derive.emit.code.parts.definitions import model_definitions
from derive.emit.code.parts.kernels import Function, return_tuple
from derive.emit.code.parts.records import (
    listing,
    parameter_source,
    record,
)
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.templates import literal, render
from derive.lowering.definitions import formula_marks
from derive.lowering.transform import CENTRE, FROM_LOW, STEP, TO_HIGH, lower_likelihood, lower_transform
from derive.symbolic.breakpoints import unsolved_parts
from derive.symbolic.logs import as_gammas
from derive.symbolic.transform import ABOVE, BELOW, TransformDerivation

_NAMES = {BELOW: "u", ABOVE: "v", CENTRE: "centre", STEP: "step", FROM_LOW: "from_low", TO_HIGH: "to_high"}
# Each function's arguments, what it returns, and the equation that it implements.
_FUNCTIONS = {
    "log_density": (["x"], "log f(x)", "density"),
    "log_cdf": (["x"], "log F(x), with all its digits in the lower tail", "cdf"),
    "log_survival": (["x"], "log(1 - F(x)), with all its digits in the upper tail", ""),
    "quantile": (["u"], "the x that has the probability u below it", ""),
    "upper_quantile": (["v"], "the x that has the probability v above it", ""),
    "curve": (["x"], "the map T(x)", ""),
    "log_slope": (["x"], "log T'(x)", "slope"),
    "curve_from_centre": (
        ["x", "centre"],
        "(T(x) - T(centre)) / T'(centre) within one case, with no cancellation",
        "",
    ),
    "log_slope_from_centre": (["x", "centre"], "log T'(x) - log T'(centre), likewise", ""),
}
_FITTING = {
    "density": "Return the transform of x, with its free parameters at their maximum-likelihood values",
    "map": "Return the standardized map, at the parameters that make x likeliest to be normal",
    "empirical": "Return the transform that takes each value of x to Phi^-1((midrank - 0.5) / n)",
}


def _statements(
    expr: sp.Expr, names: Mapping[sp.Symbol, str], rows: Sequence[sp.Symbol], defined: Mapping[sp.Expr, str]
) -> list[str]:
    """Return the lines that return an expression. A case that is the same in every row becomes an `if`."""
    if isinstance(expr, sp.Piecewise) and not expr.args[0].cond.has(*rows):
        (value, condition), *others = expr.args
        indented = [f"    {line}" for line in _statements(value, names, rows, defined)]
        return [
            f"if {Printer(names)(condition)}:",
            *indented,
            *_statements(sp.Piecewise(*others), names, rows, defined),
        ]
    writer = Writer([expr], names, rows, defined)
    return writer.ending_in("return {}", expr)


def feature_definitions(derivation: TransformDerivation) -> dict[sp.Expr, str]:
    """Return the name in code of each definition that a transform's formula uses."""
    formula = derivation.spec.formula
    return defined_names(formula_marks(formula, derivation.signs), arguments=["z"]) if formula else {}


def _functions(derivation: TransformDerivation, equations: Equations) -> list[Function]:
    spec = derivation.spec
    kernel = lower_transform(derivation)
    names = {spec.x: "x", **_NAMES, **{p.symbol: placeholder(p) for p in spec.parameters}}
    rows = (spec.x, BELOW, ABOVE, *kernel.distances)
    printer = Printer(names, rows)

    def function(name: str, first: Sequence[str], summary: str, lines: list[str], returns: str) -> Function:
        arguments = [f"{argument}: Values" for argument in (*first, *map(placeholder, spec.parameters))]
        return Function(name, f"Return {summary}", arguments, lines, returns)

    functions = []
    for name, expr in kernel.functions.items():
        first, summary, label = _FUNCTIONS[name]
        lines = [f"{names[d]} = {printer(value)}" for d, value in kernel.distances.items() if expr.has(d)]
        lines += _statements(expr, names, rows, feature_definitions(derivation))
        functions.append(function(name, first, summary + citations(equations)[label], lines, "Values"))
    if functions:
        ends = (spec.support.low, spec.support.high)
        points = [ends[0], *(p for p in derivation.split_points if _may_lie_inside(p, derivation)), ends[1]]
        lines = return_tuple([printer(point) for point in points])
        kinds = "changes case" if spec.form == "map" else "may peak or break"
        summary = f"the ends of the support, around the points where the {spec.form} {kinds}"
        functions.append(function("partition", [], summary, lines, "tuple[Values, ...]"))
    if parts := _signed_parts(derivation):
        lines = return_tuple([printer(part) for part in parts])
        summary = "the parts of the density whose zeros may be peaks or breaks, and must be searched for"
        functions.append(function("unsolved_parts", ["x"], summary, lines, "tuple[Values, ...]"))
    return functions


def _signed_parts(derivation: TransformDerivation) -> list[sp.Expr]:
    """Return the parts of a density for quadrature that may change sign at a place with no closed form."""
    if derivation.spec.form != "density" or derivation.closed_cdf:
        return []
    nonnegative = derivation.signs.nonnegative
    parts = unsolved_parts(derivation.typed, derivation.spec.x)
    return [as_gammas(part) for part in parts if not nonnegative(part) and not nonnegative(-part)]


def _may_lie_inside(point: sp.Expr, derivation: TransformDerivation) -> bool:
    support = derivation.spec.support
    nonnegative = derivation.signs.nonnegative
    return not (nonnegative(support.low - point) or nonnegative(point - support.high))


def _summary(derivation: TransformDerivation) -> str:
    spec, mass = derivation.spec, derivation.mass
    if spec.form != "density":
        return f"An increasing transform of a feature towards N(0, 1). {derivation.method}"
    summary = (
        f"The transform z = Phi^-1(F(x)) takes a feature with this density to N(0, 1). {derivation.method}"
    )
    if spec.normalize:
        size = f", {float(mass):.10g}" if mass is not None and mass.is_number else ""
        summary += f" The typed formula is divided by its mass{size}."
    return summary


def transform_module(derivation: TransformDerivation, equations: Equations, fitting: bool = True) -> str:
    """Return the module's source. Without `fitting`, a density's parameters cannot be estimated."""
    spec = derivation.spec
    functions = _functions(derivation, equations)
    parameters = list(map(parameter_source, spec.parameters))
    fields = {
        "name": literal(spec.name),
        "spec": "SPEC",
        "parameters": f"({parameters[0]},)" if len(parameters) == 1 else listing(parameters),
        **{function.name: function.name for function in functions},
    }
    likelihood = lower_likelihood(derivation) if fitting else None
    family = {"map": "MapFamily", "empirical": "EmpiricalFamily"}.get(spec.form) or (
        "ClosedFormDensity" if derivation.closed_cdf else "QuadratureDensity"
    )
    is_numeric = family == "QuadratureDensity" and spec.normalize and derivation.density == derivation.typed
    if likelihood is not None:
        fields["estimate"] = f"MaximumLikelihood(MODEL, SOLVERS{', normalized_model' if is_numeric else ''})"
    if is_numeric:
        fields["normalize"] = "True"
    if family == "MapFamily" and spec.support.closed:
        fields["closed"] = "True"
    defaults = {p: "" if p.value is None else f" = {float(p.value)!r}" for p in spec.parameters}
    text = render(
        "python/transform.py.jinja",
        title=spec.title,
        summary=_summary(derivation),
        toml=spec.toml,
        form=spec.form,
        family=family,
        functions=functions,
        cite=citations(equations),
        keywords=[f"{placeholder(p)}: Values{default}" for p, default in defaults.items()],
        passed="".join(f", {placeholder(p)}" for p in spec.parameters),
        fitting=_FITTING[spec.form],
        definitions=model_definitions(likelihood, is_whole=False) if likelihood else "",
        record=record(family, fields),
    )
    return finish(text)
