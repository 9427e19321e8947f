"""A model's kernel to the source of `MODEL`, of the functions that it names, and of `SOLVERS`."""

from collections.abc import Mapping
from typing import Any

from derive.emit.code.parts.kernels import SolverFunctions, kernel_lines
from derive.emit.code.parts.prior import solver_parabola
from derive.emit.code.statements import Writer, function_body
from derive.emit.templates import render
from derive.lowering.model import ModelKernel
from derive.spec.prior import COEFFICIENT
from derive.spec.types import LINK_RANGES, Parameter, Support
from derive.symbolic.distribution.mass import has_unit_mass, may_have_far_modes
from derive.symbolic.model import ModelDerivation

_ROW_KINDS = {
    "exact": ("exact_rows", "the loss of each row"),
    "left": ("left_censored_rows", "-log P(Y <= y)"),
    "right": ("right_censored_rows", "-log P(Y > y)"),
}


def support_fields(support: Support) -> str:
    fields = {"low": support.low, "high": support.high}
    given = [f"{key}={float(end)!r}" for key, end in fields.items() if end.is_finite]
    flags = {"closed": support.closed, "whole": support.discrete, "signed": support.kind == "signed"}
    return ", ".join(given + [f"{key}=True" for key, flag in flags.items() if flag])


def parameter_fields(p: Parameter) -> dict[str, Any]:
    return {
        "name": p.name,
        "domain": p.domain,
        "link": p.link,
        "value": None if p.value is None else float(p.value),
        "unit": p.unit,
    }


def _names_of(functions: Mapping[str, dict[str, Any]]) -> dict[str, str]:
    return {field: function["name"] for field, function in functions.items()}


def _fact_functions(kernel: ModelKernel, write: SolverFunctions) -> dict[str, dict[str, Any]]:
    """Return the functions of the model's `Structure`, by field."""
    derivation, functions = kernel.derivation, {}
    if parabola := solver_parabola(derivation):
        term = "term of J" if derivation.prior is None else "loss"
        summary = f"Return the target, curvature and floor of a row's {term}, a parabola in eta"
        functions["least_squares"] = write.values("parabola_of_rows", summary, "y", parabola)
    if derivation.estimates and derivation.prior is None:
        summary = f"Return the best {derivation.spec.estimated[0].name}, given the minimum of J"
        functions["estimates"] = write.values("estimates_from_cost", summary, "cost", derivation.estimates)
    if derivation.breakpoints:
        summary = "Return the values of eta at which the loss may change case"
        functions["breakpoints"] = write.values("breakpoints_of_rows", summary, "y", derivation.breakpoints)
    return functions


def _prior_functions(kernel: ModelKernel, write: SolverFunctions) -> dict[str, dict[str, Any]]:
    """Return the functions of the model's `Prior`, by field."""
    if kernel.prior is None or kernel.derivation.prior is None:
        return {}
    whole, rate = kernel.prior.whole, kernel.derivation.prior.rate
    labels, outputs = ["value", "d_w", "d_w_w"], [whole.value, *whole.first, *whole.second]
    writer = Writer(outputs, {**write.names, COEFFICIENT: "w"}, [COEFFICIENT], None, labels)
    summary, first = "Return -log prior(w), with its derivatives up to `order`", ["order: int", "w: Values"]
    lines = kernel_lines(writer, labels, outputs, 1)
    functions = {"terms": write.function("prior_terms", summary, first, lines, "tuple[Values, ...]")}
    if rate != 0:
        body, summary = function_body([rate], write.names), "Return half the jump of that slope at w = 0"
        lines = [*body.lines, f"return {body.results[0]}"]
        functions["rate"] = write.function("prior_rate", summary, [], lines, "Values")
    return functions


def _edges(kernel: ModelKernel, write: SolverFunctions) -> tuple[list[Any], list[Any]]:
    """Return the fields of each edge of a support that moves, and the functions that they name."""
    derivation, spec = kernel.derivation, kernel.derivation.spec
    summary = "Return y at an edge of the support, and a rise that is positive if that is its lower end"
    edges, functions = [], list[Any]()
    for place, edge in enumerate(derivation.parts.edges if derivation.parts else ()):
        suffix, outputs = (
            f"_{place + 1}" if place else "",
            list(map(derivation.in_eta, (edge.end, edge.rise))),
        )
        own = {
            "slack": write.rows(f"slack_of_rows{suffix}", "the slack of y at an edge", kernel.slacks[place]),
            "end": write.values(f"edge_of_rows{suffix}", summary, "eta", outputs),
        }
        text = f"y = {edge.end}".replace("**", "^")
        moves_with = [p.name for p in (spec.predicts, *spec.estimated) if edge.slack.has(p.symbol)]
        edges.append({"text": text, "moves_with": moves_with, **_names_of(own)})
        functions += own.values()
    return edges, functions


def prior_parts(kernel: ModelKernel, write: SolverFunctions) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Return the functions of the model's `Prior`, and the source of each of its fields."""
    functions, prior = _prior_functions(kernel, write), kernel.derivation.prior
    is_elastic = prior is not None and prior.ridge is not None
    return list(functions.values()), _names_of(functions) | ({"elastic": "True"} if is_elastic else {})


def _solvers(derivation: ModelDerivation) -> list[str]:
    """Return the names of the solvers that the model can reach. The last accepts any of its problems."""
    if derivation.spec.ordered:  # a class's probability is smooth, whatever the density
        return ["ORDERED"]
    general = "NONSMOOTH" if derivation.kinked or derivation.cusped else "NEWTON"
    names = ["LEAST_SQUARES", general] if solver_parabola(derivation) else [general]
    if derivation.spec.curve is not None:  # its own solver keeps it within the domain
        return names
    if derivation.support_moves:
        return [f"{general}_WITHIN_SUPPORT"]
    variables = (derivation.spec.predicts, *derivation.spec.estimated)
    return [f"CONSTRAINED_{name}" for name in names] if any(map(_can_leave_domain, variables)) else names


def _can_leave_domain(parameter: Parameter) -> bool:
    """Tell whether a link has values outside its parameter's domain, as log has for a probability."""
    widening = ["unit", "positive", "real"]
    return widening.index(LINK_RANGES[parameter.link]) > widening.index(parameter.domain)


def model_definitions(
    kernel: ModelKernel,
    curve: Mapping[str, Any] | None = None,
    censoring: bool = False,
    is_whole: bool = True,
) -> str:
    """Return the source of the solvers' functions and of `MODEL`, still with placeholders.

    `is_whole` is false for a transform's likelihood, whose mass the transform itself finds and checks.
    """
    derivation, spec, write = kernel.derivation, kernel.derivation.spec, SolverFunctions(kernel)
    functions = {
        field: write.rows(name, meaning, derivatives)
        for field, (name, meaning) in _ROW_KINDS.items()
        if (derivatives := getattr(kernel, field))
    }
    if kernel.constant != 0:
        summary = "Return the terms of the loss that `exact_rows` leaves out, since no fit changes them"
        functions["constant"] = write.values("constant_terms", summary, "y", kernel.constant)
    if derivation.parts and (places := [atom.place for atom in derivation.parts.atoms]):
        summary = "Return the values of y that have a point mass"
        functions["atoms"] = write.values("atoms_of_rows", summary, "eta", places)
    facts, (of_prior, prior) = _fact_functions(kernel, write), prior_parts(kernel, write)
    fields = _names_of(functions) | ({"target": "ORDERED_TARGET"} if spec.ordered else {})
    if spec.outputs:
        fields["outputs"] = repr(tuple(p.name for p in spec.outputs)).replace("'", '"')
    if derivation.jumps_with and not spec.ordered:  # a class's probability is continuous all the same
        fields["jumps_with"] = repr(derivation.jumps_with).replace("'", '"')
    if derivation.likelihood and is_whole and not spec.ordered:
        fields |= {"modes": "modes_of_rows"} if may_have_far_modes(derivation) else {}
        fields |= {} if has_unit_mass(derivation) else {"mass_alerts": "mass_alerts"}
    edges, edge_functions = _edges(kernel, write)
    flags = {
        "convex": kernel.convex and (derivation.prior is None or derivation.prior.convex),
        "location": derivation.residual,
        **{name: getattr(derivation, name) for name in ("kinked", "cusped", "piecewise_linear")},
    }
    return render(
        "python/definitions.py.jinja",
        functions=[
            *(curve["functions"] if curve else ()),
            *functions.values(),
            *edge_functions,
            *facts.values(),
            *of_prior,
        ],
        prior=prior,
        curve=curve,
        fields=fields | ({"censoring": "CENSORED_ROWS"} if censoring else {}),
        edges=edges,
        structure=_names_of(facts) | {name: "True" for name, holds in flags.items() if holds},
        solvers=_solvers(derivation),
        name=spec.name,
        title=spec.title,
        toml=spec.toml,
        likelihood=derivation.likelihood,
        predicts=parameter_fields(spec.predicts),
        parameters=[parameter_fields(parameter) for parameter in spec.parameters],
        support="classes=()" if spec.ordered else support_fields(spec.support),
        columns={column.name: support_fields(column.support) for column in spec.columns},
    )
