"""A model's kernel to the source of `MODEL`, of the functions that it names, and of `SOLVERS`."""

from collections.abc import Iterator

from derive.emit.code.parts.curve import curve_source
from derive.emit.code.parts.kernels import SolverFunctions, kernel_lines
from derive.emit.code.parts.outputs import solver_of_outputs
from derive.emit.code.parts.prior import solver_parabola
from derive.emit.code.parts.records import (
    Fields,
    columns_source,
    listing,
    names_source,
    parameter_source,
    record,
    short_record,
    support_source,
)
from derive.emit.code.parts.response import response_parts
from derive.emit.code.statements import function_body
from derive.emit.templates import literal, render
from derive.lowering.kernel import ModelKernel
from derive.spec.prior import COEFFICIENT
from derive.spec.types import LINK_RANGES, ParameterSpec
from derive.symbolic.distribution.mass import has_unit_mass, may_have_far_modes


def _exact_fields(kernel: ModelKernel, write: SolverFunctions) -> dict[str, str]:
    """Write the loss of an exact row, which is in two parts if its mass has no closed form."""
    if kernel.unnormalized is None:
        return {"exact": write.rows("exact_rows", "the loss of each row", kernel.exact)}
    parts = (
        write.rows("unnormalized_rows", "-log of the typed formula", kernel.unnormalized),
        write.forwarded("normalizer_of_rows", "log Z", "log_normalizer", ["eta"], "Values"),
    )
    exact = write.forwarded("exact_rows", "the loss of each row", "normalized_terms", ["y", "eta"])
    modes = {"modes": "modes_of_formula"} if may_have_far_modes(kernel.derivation) else {}
    return {"exact": exact, "normalizer": f"Normalizer({', '.join(parts)})", **modes}


def _family_fields(kernel: ModelKernel, write: SolverFunctions, is_whole: bool) -> Fields:
    """Write the family's kernels, and return the fields of `Model` that describe a row."""
    derivation = kernel.derivation
    if kernel.softmax:
        whole = kernel.exact._replace(value=kernel.exact.value + kernel.constant)
        term = write.rows(
            "class_term", "one class's term at its log odds eta", whole if kernel.natural else kernel.loss
        )
        return {"exact": term, "target": "CLASS_TARGET"}
    fields: dict[str, str | bool | None] = {
        **_exact_fields(kernel, write),
        "left": kernel.left and write.rows("left_censored_rows", "-log P(Y <= y)", kernel.left),
        "right": kernel.right and write.rows("right_censored_rows", "-log P(Y > y)", kernel.right),
    }
    if kernel.constant != 0:
        summary = "Return the terms of the loss that `exact_rows` leaves out, since no fit changes them"
        fields["constant"] = write.values("constant_terms", summary, "y", kernel.constant)
    if derivation.parts and (places := [atom.place for atom in derivation.parts.atoms]):
        summary = "Return the values of y that have a point mass"
        fields["atoms"] = write.values("atoms_of_rows", summary, "eta", places)
    if kernel.interval:  # a class's probability is continuous, whatever the density
        return fields | {"target": "ORDERED_TARGET"}
    fields["outputs"] = names_source(p.name for p in kernel.spec.outputs)
    fields["jumps_with"] = names_source(derivation.jumps_with)
    if derivation.likelihood and is_whole:
        # Two classes have no ranges to speak of, unless the spec gives them a CDF.
        has_ranges = derivation.cdf is not None or not kernel.spec.support.outcomes
        fields.setdefault("modes", may_have_far_modes(derivation) and "modes_of_rows")
        is_settled = derivation.spec.may_lack_mass or "normalizer" in fields or has_unit_mass(derivation)
        fields["mass_warnings"] = not is_settled and "mass_warnings"
        fields["censoring"] = has_ranges and "CENSORED_ROWS"
    return fields


def _edges(kernel: ModelKernel, write: SolverFunctions) -> Iterator[str]:
    """Write the functions of each edge of a support that moves, and yield the record that names them."""
    derivation, spec = kernel.derivation, kernel.spec
    summary = "Return y at an edge of the support, and a rise that is positive if that is its lower end"
    for place, edge in enumerate(derivation.parts.edges if derivation.parts else ()):
        suffix = f"_{place + 1}" if place else ""
        end_and_rise = [derivation.in_eta(edge.end), derivation.in_eta(edge.rise)]
        moves_with = [p.name for p in (spec.predicts, *spec.estimated) if edge.slack.has(p.symbol)]
        fields = {
            "text": literal(f"y = {edge.end}".replace("**", "^")),
            "slack": write.rows(f"slack_of_rows{suffix}", "the slack of y at an edge", kernel.slacks[place]),
            "end": write.values(f"edge_of_rows{suffix}", summary, "eta", end_and_rise),
            "moves_with": names_source(moves_with) or "()",
        }
        yield record("SupportEdge", fields)


def _structure(kernel: ModelKernel, write: SolverFunctions) -> Fields:
    """Write the functions of the facts that choose a solver, and return the fields of `Structure`."""
    derivation = kernel.derivation
    is_convex = _is_convex(kernel)
    if kernel.softmax:
        summary = "Return c, where one class's term is -c log(p)"
        weight = kernel.softmax.weight
        log_linear = weight is not None and write.values("weight_of_log", summary, "y", weight)
        return {"convex": is_convex, "log_linear": log_linear}
    functions = {}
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
    flags = {name: bool(getattr(derivation, name)) for name in ("kinked", "cusped", "piecewise_linear")}
    return {**functions, "convex": is_convex, "location": bool(derivation.residual), **flags}


def _prior(kernel: ModelKernel, write: SolverFunctions) -> str | None:
    """Write the functions of the model's `Prior`, and return its record."""
    prior = kernel.derivation.prior
    if kernel.prior is None or prior is None:
        return None
    lines = kernel_lines(kernel.prior.whole, ["w"], {**write.names, COEFFICIENT: "w"}, [COEFFICIENT])
    term = "the penalty on w" if kernel.spec.has_penalty else "-log prior(w)"
    summary = f"Return {term}, with its derivatives up to `order`"
    fields = {"terms": write.function("prior_terms", summary, ["order: int", "w: Values"], lines)}
    if prior.rate != 0:
        body = function_body([prior.rate], write.names)
        summary = "Return half the jump of that slope at w = 0"
        lines = [*body.lines, f"return {body.results[0]}"]
        fields["rate"] = write.function("prior_rate", summary, [], lines, "Values")
    if kernel.spec.has_penalty:
        fields["bayesian"] = "False"
    return short_record("Prior", {**fields, "penalty": "prior_penalty", "elastic": prior.ridge is not None})


def _solvers(kernel: ModelKernel) -> list[str]:
    """Return the names of the solvers that the model can reach. The last accepts any of its problems."""
    derivation = kernel.derivation
    if kernel.softmax and kernel.curve:
        return ["CLASS_CURVES"]
    if derivation.spec.has_labels:  # a class's probability is smooth, whatever the density
        return ["ORDERED" if derivation.spec.ordered else "CLASSES"]
    general = "NONSMOOTH" if derivation.kinked or derivation.cusped else "NEWTON"
    names = ["LEAST_SQUARES", general] if solver_parabola(derivation) else [general]
    if derivation.spec.curve is not None:  # its own solver keeps it within the domain
        return names
    if derivation.support_moves:
        return [f"{general}_WITHIN_SUPPORT"]
    variables = (derivation.spec.predicts, *derivation.spec.estimated)
    if any(map(_can_leave_domain, variables)):
        return [f"CONSTRAINED_{name}" for name in names]
    return ["CONVEX_NEWTON"] if names == ["NEWTON"] and _is_convex_chance(kernel) else names


def _is_convex(kernel: ModelKernel) -> bool:
    prior = kernel.derivation.prior
    return bool(kernel.convex and (prior is None or prior.convex))


def _is_convex_chance(kernel: ModelKernel) -> bool:
    """Tell a convex likelihood of two classes, in which their probability is all that is estimated."""
    spec = kernel.spec
    is_chance = spec.support.kind == "binary" and LINK_RANGES[spec.predicts.link] == "unit"
    return is_chance and kernel.derivation.likelihood and not spec.estimated and _is_convex(kernel)


def _can_leave_domain(parameter: ParameterSpec) -> bool:
    """Tell whether a link has values outside its parameter's domain, as log has for a probability."""
    widening = ["unit", "positive", "real"]
    return widening.index(LINK_RANGES[parameter.link]) > widening.index(parameter.domain)


def model_definitions(kernel: ModelKernel, is_whole: bool = True) -> str:
    """Return the source of the solvers' functions, of `MODEL` and of `SOLVERS`, still with placeholders.

    `is_whole` is false for a transform's likelihood, whose mass the transform itself finds and checks.
    """
    spec = kernel.spec
    write = SolverFunctions(kernel)
    curve = kernel.curve and curve_source(kernel.curve, write)
    parameters = (*spec.parameters, *(spec.curve.coefficients if spec.curve else ()))
    has_others = bool(spec.estimated or spec.ordered or curve)  # estimates beside those of eta
    fields: Fields = {
        "name": literal(spec.name),
        "title": literal(spec.title),
        "spec": "SPEC",
        "likelihood": repr(kernel.derivation.likelihood),
        "predicts": parameter_source(spec.predicts),
        "parameters": listing(map(parameter_source, spec.parameters)) or "()",
        "support": "Support(classes=())" if spec.has_labels else support_source(spec.support),
        **_family_fields(kernel, write, is_whole),
        "data": columns_source(spec.columns),
        "edges": "" if kernel.softmax else listing(_edges(kernel, write)),
        "structure": record("Structure", _structure(kernel, write)),
        "prior": _prior(kernel, write),
        "curve": curve,
        "scale_settings": any(p.unit for p in parameters) and "with_scaled_settings",
        "scale_correction": kernel.derivation.likelihood and has_others and "for_estimated_scale",
    }
    names = _solvers(kernel)
    if names in (["NEWTON"], ["NONSMOOTH"]) and (exact := solver_of_outputs(kernel, write)):
        names = [exact]
    response, names = response_parts(kernel, write, names)
    solvers = ", ".join(names)
    return render(
        "python/definitions.py.jinja",
        functions=write.written,
        toml=spec.toml,
        model=record("Model", fields),
        response=response,
        solvers=f"curve_solvers({solvers})" if curve and not kernel.softmax else f"[{solvers}]",
    )
