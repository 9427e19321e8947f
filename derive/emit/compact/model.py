"""A model's kernel to its compact file."""

from itertools import combinations_with_replacement
from typing import Any

from derive.emit.code.citations import Equations, citations
from derive.emit.code.names import placeholder
from derive.emit.compact import values
from derive.emit.compact.functions import derivative_names, formula_functions, known_names
from derive.emit.compact.solvers import solver_of
from derive.emit.templates import literal, render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import TextbookPrinter
from derive.lowering.kernel import ModelKernel
from derive.spec.types import CurveSpec, ModelSpec
from derive.symbolic.links import ETA


def _start(kernel: ModelKernel) -> str:
    """Return the name of the start of Newton's method, in the template of a linear model."""
    spec = kernel.spec
    if kernel.derivation.residual:
        return "squares" if kernel.convex and not any(p.unit for p in spec.parameters) else "robust"
    if spec.support.outcomes or spec.predicts.domain == "unit":
        return "zero"
    if spec.predicts.link == "identity":
        return "either"
    return "mean" if spec.support.low.is_nonnegative and not spec.columns else "scan"


def _runaway(spec: ModelSpec) -> str:
    """Return what it means that the loss falls without end."""
    if spec.estimated:
        return f"{', '.join(p.name for p in spec.estimated)} or a coefficient runs to its limit"
    if spec.support.discrete or spec.has_labels:
        return "separation: a coefficient runs to infinity"
    return "a coefficient runs to its limit"


def _curve(curve: CurveSpec, spec: ModelSpec) -> dict[str, Any]:
    in_theta = {p: f"theta[{place}]" for place, p in enumerate(curve.estimated)}
    low, high = zip(*(values.DOMAINS[p.domain] for p in curve.estimated), strict=True)
    names = [literal(p.name) for p in dict.fromkeys((*curve.coefficients, *spec.parameters))]
    return {
        "columns": values.checked_columns(curve.columns),
        "names": [literal(p.name) for p in curve.estimated],
        "params": f"[{', '.join(names)}]",
        "passed": ", ".join(map(values.looked_up, curve.names)),
        "at_theta": ", ".join(
            [*map(values.looked_up, curve.columns)]
            + [in_theta.get(p) or values.looked_up(p) for p in curve.coefficients]
        ),
        "low": ", ".join(low),
        "high": ", ".join(high),
    }


def _parameters(spec: ModelSpec) -> dict[str, Any]:
    """Return the source that checks the parameters and the data columns, and passes them to functions."""
    declared = dict.fromkeys((*(spec.curve.coefficients if spec.curve else ()), *spec.parameters))
    places = dict(zip(spec.estimated, range(-len(spec.estimated), 0), strict=True))
    at_theta = {p.name: values.estimated(p).natural.format(f"theta[{place}]") for p, place in places.items()}
    return {
        "domains": values.domains(declared),
        "defaults": values.defaults(p for p in declared if not p.unit),
        "scaled": values.defaults(p for p in declared if p.unit),
        "columns": values.checked_columns(spec.columns),
        "estimated": list(map(values.estimated, spec.estimated)),
        "linked": [place for p, place in places.items() if p.link != "identity"],
        "unlinked": [place for p, place in places.items() if p.link == "identity"],
        "params": ", ".join(f"{literal(p.name)}: {values.looked_up(p)}" for p in spec.parameters),
        "passed": "".join(f", {values.looked_up(name)}" for name in known_names(spec)),
        "linked_at_theta": "".join(f", theta[{place}]" for place in places.values()),
        "to_loss": "".join(f", {placeholder(name)}={values.looked_up(name)}" for name in spec.keywords),
        "to_loss_at_theta": "".join(
            f", {placeholder(name)}={at_theta.get(name.name) or values.looked_up(name)}"
            for name in spec.keywords
        ),
    }


def compact_model(kernel: ModelKernel, equations: Equations) -> str:
    """Return the source of the short solver. Raise a SpecError for a model that needs the full ones."""
    spec = kernel.spec
    derivation = kernel.derivation
    solver = solver_of(kernel)
    stages = {"softmax": kernel.softmax, "ordered": kernel.interval, "curve": kernel.curve}
    first, second = derivative_names(["eta", *(p.name for p in spec.estimated)])
    pairs = combinations_with_replacement(range(len(first)), 2)
    text = render(
        "compact/model.py.jinja",
        title=spec.title,
        toml=spec.toml,
        cite=citations(equations),
        kind=next((name for name, stage in stages.items() if stage), "linear"),
        solver=solver,
        functions=formula_functions(kernel, solver, equations),
        curve=spec.curve and _curve(spec.curve, spec),
        predicts=spec.predicts.name,
        prediction=TextbookPrinter({ETA: "eta"}, [ETA])(kernel.prediction),
        support_check=values.support_check("y", "y", spec.support),
        likelihood=derivation.likelihood or spec.has_labels,
        unitless=derivation.likelihood or spec.has_labels or bool(spec.support.outcomes),
        has_outcomes=bool(spec.support.outcomes),
        residual=derivation.residual,
        convex=bool(kernel.convex),
        start=_start(kernel),
        runaway=_runaway(spec),
        first=first,
        second=second,
        mixed=[(i, j, name) for (i, j), name in zip(pairs, second, strict=True) if j],
        **_parameters(spec),
    )
    return self_contained(text)
