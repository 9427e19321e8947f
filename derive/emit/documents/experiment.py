"""The last cells of a notebook, which simulate data, fit it with the textbook code, and plot the fit."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import sympy as sp

from derive.emit.documents.listing import listing, narrowed
from derive.emit.templates import render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import TextbookPrinter
from derive.spec.normalizer import without_mass
from derive.spec.types import Column, ModelSpec, ParameterSpec, Spec, SupportSpec
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.transform import TransformDerivation

_COLUMNS = 100
# Each domain's first value and the step to its next, so that no two parameters are equal by accident.
_VALUES = {"real": (0.2, 0.3), "positive": (2.0, 1.0), "unit": (0.3, 0.05)}
_NOISE = {**_VALUES, "positive": (0.3, 3.0)}  # a noise's scale is usually declared first
_COEFFICIENTS = {**_VALUES, "real": (2.0, 2.0)}  # far enough apart that a curve rises above its noise
_CELL_BREAK = "# %%\n"


class _TypedPrinter(TextbookPrinter):
    """Prints also the functions that other code takes the logarithm of."""

    table = {**TextbookPrinter.table, "binomial": "special.binom", "factorial": "special.factorial"}


def _chosen(
    parameters: Iterable[ParameterSpec], table: Mapping[str, tuple[float, float]]
) -> dict[str, float]:
    """Return a setting's default, and a plausible value for any other parameter, by keyword."""
    values = {}
    earlier = dict.fromkeys(table, 0)
    for parameter in parameters:
        if parameter.value is None:
            first, step = table[parameter.domain]
            values[parameter.keyword] = round(first + step * earlier[parameter.domain], 2)
            earlier[parameter.domain] += 1
        else:
            values[parameter.keyword] = float(parameter.value)
    return values


def _ends(support: SupportSpec, settings: Iterable[ParameterSpec]) -> dict[str, Any]:
    """Return a support as the templates take it: an end is None where it is infinite."""
    defaults = {setting.symbol: setting.value for setting in settings if setting.value is not None}
    low, high = (end.xreplace(defaults) for end in (support.low, support.high))
    return {
        "kind": support.kind,
        "low": float(low) if low.is_finite else None,
        "high": float(high) if high.is_finite else None,
    }


def _passed(textbook: str, keywords: Iterable[str]) -> dict[str, str]:
    """Return, for each function of the textbook code, the keywords of a call that takes them from `given`."""
    functions = (node for node in ast.parse(textbook).body if isinstance(node, ast.FunctionDef))
    taken = {function.name: {name.arg for name in function.args.kwonlyargs} for function in functions}
    return {
        function: "".join(f', {name}=given["{name}"]' for name in keywords if name in names)
        for function, names in taken.items()
    }


def _typed_density(formula: sp.Expr, variables: dict[sp.Basic, str], others: Iterable[Any]) -> str:
    """Return the cell that defines the density as it was typed, with all that it needs."""
    names = variables | {other.symbol: f'given["{other.keyword}"]' for other in others}
    body = _TypedPrinter(names, variables)(formula)
    text = render("notebook/density.py.jinja", variables=variables.values(), body=body)
    return listing(self_contained(text))


def _model_context(derivation: ModelDerivation, textbook: str) -> dict[str, Any]:
    spec = derivation.spec
    held = [p for p in spec.parameters if p not in spec.outputs]
    mu = spec.predicts.symbol
    given = _chosen(held, _NOISE if spec.form == "noise" else _VALUES)
    context: dict[str, Any] = {"density": "", "curve": None}
    if derivation.likelihood and not (spec.has_labels or spec.outputs or spec.hidden):
        formula = without_mass(derivation.formula).xreplace({ERROR: spec.y - mu})
        context["density"] = _typed_density(formula, {spec.y: "y", mu: "predicted"}, spec.keywords)
    settings = [*spec.parameters, *(spec.curve.coefficients if spec.curve else ())]

    def described(columns: Iterable[Column]) -> dict[str, dict[str, Any]]:
        return {column.keyword: _ends(column.support, settings) for column in columns}

    if spec.curve:
        true = _chosen(spec.curve.estimated, _COEFFICIENTS)
        context["curve"] = {"columns": described(spec.curve.columns), "true": true}
        given |= _chosen(spec.curve.settings, _VALUES)
    return context | {
        "given": given,
        "columns": described(spec.columns),
        "support": _ends(spec.support, settings),
        "outputs": [output.name for output in spec.outputs],
        "ordered": spec.ordered,
        "depth": len(spec.hidden),
        "predicts_chance": spec.predicts.domain == "unit",
        "may_be_impossible": derivation.parts is not None,
        "passed": _passed(textbook, [*given, *(column.keyword for column in spec.columns)]),
    }


def _transform_context(derivation: TransformDerivation, textbook: str) -> dict[str, Any]:
    spec = derivation.spec
    given = _chosen(spec.parameters, _VALUES)
    estimated = {p.keyword: p.domain for p in spec.parameters if p.value is None}
    density = ""
    if spec.form == "density" and estimated:
        density = _typed_density(derivation.typed, {spec.x: "x"}, spec.parameters)
    return {
        "form": spec.form,
        "density": density,
        "normalize": spec.normalize,
        "given": given,
        "estimated": estimated,
        "support": _ends(spec.support, spec.parameters),
        "passed": _passed(textbook, given),
    }


def experiment_kind(spec: Spec) -> str:
    """Return "transform", "network", "classes", "outputs" or "regression"."""
    if not isinstance(spec, ModelSpec):
        return "transform"
    if spec.hidden:
        return "network"
    if spec.outputs:
        return "outputs"
    return "classes" if spec.has_labels else "regression"


def experiment(derivation: ModelDerivation | TransformDerivation, textbook: str) -> list[str]:
    """Return the source of each cell. They run below the textbook code, and need Matplotlib besides."""
    if isinstance(derivation, ModelDerivation):
        context = _model_context(derivation, textbook)
    else:
        context = _transform_context(derivation, textbook)
    text = render(f"notebook/{experiment_kind(derivation.spec)}.py.jinja", **context)
    cells = [context["density"], *text.split(_CELL_BREAK)]
    return [narrowed(cell.strip("\n"), _COLUMNS) for cell in cells if cell]
