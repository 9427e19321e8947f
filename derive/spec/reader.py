"""A table of keys, as TOML or a dict gives it, to a frozen spec."""

import keyword
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal, cast

import sympy as sp
import tomli_w

from derive.errors import SpecError
from derive.spec import fields, limits
from derive.spec.classes import has_classes, read_classes
from derive.spec.curve import split_curve, with_curve_family, with_defined_curve
from derive.spec.definitions import (
    check_definitions,
    definition_table,
    refuse_cycle,
    split_defined,
    with_defined_parameters,
)
from derive.spec.family import FORMS, with_family
from derive.spec.formula import Formula, faults_in, read_formula
from derive.spec.hints import PREDICTION_HINT
from derive.spec.network import split_hidden
from derive.spec.ordered import check_latent, latent_table
from derive.spec.outputs import check_outputs, read_outputs, with_plain_predicts
from derive.spec.parser import refuse_euler_power
from derive.spec.prior import read_prior
from derive.spec.response import with_response_family, with_response_names
from derive.spec.spellings import with_plain_formulas
from derive.spec.statements import STANDS_IN, read_statement, statement_key, with_stand_in
from derive.spec.types import Column, ModelSpec, ParameterSpec, Spec, TransformSpec

FORMAT_VERSION = 1
_SHARED_KEYS = ("version", "kind", "name", "title")
_FORMULA_KEYS = (*FORMS, "hazard", "response", "prior", "penalty", "predicts", "support", "normalize", "cdf")
_STAND_INS = ("family", "curve", "hazard", "cdf", "response")  # each is expanded to one of FORMS
_FEATURE_KEYS = ("density", "map", "method", "support", "normalize", "breaks")
_MODEL_KEYS = (*_SHARED_KEYS, "curve", "family", *_FORMULA_KEYS, "hidden", "define", "data", "parameters")
_TRANSFORM_KEYS = (*_SHARED_KEYS, *_FEATURE_KEYS, "define", "parameters")


def _check_loss(
    table: Mapping[str, Any], formula: Formula, mu: ParameterSpec, others: Collection[ParameterSpec]
) -> None:
    """Refuse what only a likelihood can have."""
    for parameter in others:
        if parameter.value is None:
            hint = f'write {parameter.name} = {{ domain = "{parameter.domain}", value = ... }}'
            hint += ", or list it in `predicts`"
            if not formula.tree.names() & {"e", mu.name}:
                hint = f"if `{parameter.name}` is what is fitted, rename it: {PREDICTION_HINT}"
            problem = "needs a `value`: a loss has no likelihood to estimate it from"
            raise SpecError(problem, f"parameters.{parameter.name}", hint=hint)
    if "cdf" in table:
        raise SpecError("a loss has no distribution, so it has no CDF", "cdf")


def _read_model(table: Mapping[str, Any], name: str, title: str) -> ModelSpec:
    form = cast(Literal["noise", "density", "loss"], fields.one_of(table, FORMS, _STAND_INS))
    variables = ("y",) if form == "density" else ("y", "e")
    declared = fields.read_parameters(table.get("parameters", {}), variables, _MODEL_KEYS)
    reserved = variables if form == "density" else (*variables, "mu")
    columns = fields.read_columns(table.get("data", {}), reserved, declared, _MODEL_KEYS)
    support = fields.read_support(table.get("support", "real"), ())
    if form == "noise" and "response" not in table and (support.low, support.high) != (-sp.oo, sp.oo):
        raise SpecError("noise lives on the whole line; for a bounded `y`, type its `density`", "support")
    y = fields.variable("y", support, support.closed)
    e = sp.Symbol("e", real=True)
    symbols = {parameter.name: parameter.symbol for parameter in declared}
    symbols |= {column.name: column.symbol for column in columns}
    definitions = definition_table(table)
    key = table.get(STANDS_IN, form)
    if form == "density":
        symbols = {"y": y, **symbols}
        formula = read_formula(key, table[form], symbols, definitions)
        outputs = read_outputs(table, form, declared)
    else:
        outputs = read_outputs(table, form, declared)
        symbols = {"e": e, "y": y, **{output.name: output.symbol for output in outputs}, **symbols}
        formula = read_formula(form, table[form], symbols, definitions)
        with faults_in(form, formula.text):
            refuse_euler_power(formula.tree)
    predicts = outputs[0]
    unpredicted = [parameter for parameter in declared if parameter not in outputs]
    others = (*outputs[1:], *unpredicted)
    if len(outputs) > 1:
        check_outputs(outputs, unpredicted, form != "density" and formula.expr.has(e))
    prior = read_prior(table, declared)
    used = formula.expr.free_symbols | (prior.expr.free_symbols if prior else set())
    predicted = {"e", *(output.name for output in outputs)}
    unpredicted_symbols = {name: symbol for name, symbol in symbols.items() if name not in predicted}
    statement = read_statement(table, formula, support, unpredicted_symbols, definitions)
    used |= statement.typed.expr.free_symbols if statement else set()
    fields.check_used([*others, predicts] if form == "density" else others, used, key)
    fields.check_used(columns, used, key)
    if form == "loss":
        _check_loss(table, formula, predicts, unpredicted)
    elif (e if form == "noise" else y) not in used and key != "hazard":
        raise SpecError(f"must depend on `{'e' if form == 'noise' else 'y'}`", key)
    cdf = read_formula("cdf", table["cdf"], symbols, definitions) if "cdf" in table else None
    error = None if form == "density" else e
    data = (Column(y, support), *columns)
    toml = _toml(table, name)
    spec = ModelSpec(name, title, toml, form, formula, data, error, predicts, others, cdf, prior=prior)
    return replace(spec, outputs=tuple(outputs) if len(outputs) > 1 else (), statement=statement)


def _read_curve(table: Mapping[str, Any], name: str, title: str) -> ModelSpec:
    curve, family_table = split_curve(table, _MODEL_KEYS)
    family = _read_model(family_table, name, title)
    predicts = replace(family.predicts, link="identity")  # the curve is the parameter itself
    return replace(family, predicts=predicts, curve=curve)


def _read_classes(table: Mapping[str, Any], name: str, title: str) -> ModelSpec:
    if "curve" not in table:
        return read_classes(table, name, title)
    curve, term_table = split_curve(table, _MODEL_KEYS)
    del term_table["curve"]
    spec = replace(read_classes(term_table, name, title), curve=curve)
    for parameter in spec.shared:
        problem = f"shares `{parameter.name}` with the `{spec.form}`, but each class has its own coefficients"
        raise SpecError(problem, "curve", hint="rename one of the two")
    return spec


def _read_ordered(table: Mapping[str, Any], name: str, title: str) -> ModelSpec:
    latent = (_read_curve if "curve" in table else _read_model)(latent_table(table), name, title)
    check_latent(latent)
    return replace(latent, ordered=True)


def _read_transform(table: Mapping[str, Any], name: str, title: str) -> TransformSpec:
    key = fields.one_of(table, ("density", "map", "method"))
    parameters = tuple(fields.read_parameters(table.get("parameters", {}), ("x",), _TRANSFORM_KEYS))
    settings = [parameter for parameter in parameters if parameter.value is not None]
    support = fields.read_support(table.get("support", "real"), settings)
    if support.discrete:
        raise SpecError("only a continuous feature can be made normal", "support")
    x = fields.variable("x", support, closed=False)
    symbols = {parameter.name: parameter.symbol for parameter in parameters}
    formula: Formula | None = None
    if key == "method":
        fields.choice(key, table[key], ("empirical",))
    else:
        formula = read_formula(key, table[key], {"x": x, **symbols}, definition_table(table))
    unused = {"method": ("support", "normalize", "breaks", "parameters"), "map": ("normalize",)}
    for other in unused.get(key, ()):
        if other in table:
            raise SpecError(f"has no meaning beside `{key}`", other)
    if formula is not None:
        fields.check_used(parameters, sp.Tuple(formula.expr, support.low, support.high).free_symbols, key)
    normalize, points = table.get("normalize", False), table.get("breaks", [])
    if not isinstance(normalize, bool):
        raise SpecError("must be true or false", "normalize")
    if not isinstance(points, list | tuple) or len(points) > limits.MAX_BREAKS:
        raise SpecError(f"must be a list of at most {limits.MAX_BREAKS} points, as in [0, 2.5]", "breaks")
    breaks = tuple(fields.read_constant("breaks", point, symbols) for point in points)
    form = cast(Literal["density", "map", "empirical"], "empirical" if key == "method" else key)
    return TransformSpec(
        name, title, _toml(table, name), form, formula, x, parameters, support, normalize, breaks
    )


def _toml(table: Mapping[str, Any], name: str) -> str:
    """Spell a spec's keys in a fixed order, with each column and parameter on one line."""

    def spelled(value: object) -> str:
        if isinstance(value, Mapping):
            return "{ " + ", ".join(line(*item) for item in value.items()) + " }"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(spelled, value)) + "]"
        return tomli_w.dumps({"v": value})[len("v = ") : -1]

    def line(key: str, value: object) -> str:
        return tomli_w.dumps({key: 0})[: -len("0\n")] + spelled(value)

    named = {**table, "name": name}
    if STANDS_IN in table:
        del named["density"]
    order = _TRANSFORM_KEYS if table.get("kind") == "transform" else _MODEL_KEYS
    sections = {
        "define": definition_table(table),
        "data": fields.data_table(table.get("data", {})),
        "parameters": table.get("parameters", {}),
    }
    lines = [line(key, named[key]) for key in order if key in named and key not in sections]
    for section, entries in sections.items():
        if entries:
            lines += ["", f"[{section}]", *(line(*item) for item in entries.items())]
    return "\n".join(lines) + "\n"


def _check_version(version: object) -> None:
    if version == FORMAT_VERSION:
        return
    hint = f"`version` numbers the format, not your spec: write version = {FORMAT_VERSION}, with no quotes"
    if isinstance(version, int) and version > FORMAT_VERSION:
        hint = "upgrade derive"
    problem = f"this release reads specs of version {FORMAT_VERSION}, not {version!r}"
    raise SpecError(problem, "version", hint=hint)


def _check_links(spec: Spec) -> None:
    coefficients = spec.curve.coefficients if isinstance(spec, ModelSpec) and spec.curve else ()
    for parameter in (*spec.parameters, *coefficients):
        if parameter.link == "inverse":
            problem = (
                "the inverse link is supported only for the parameter that is regressed on X, or the first"
            )
            raise SpecError(problem, f"parameters.{parameter.name}.link")


def _check_units(spec: Spec) -> None:
    """Refuse a setting in units of the residuals where a fit has none, or would need two measures of them."""
    coefficients = spec.curve.coefficients if isinstance(spec, ModelSpec) and spec.curve else ()
    scaled = [parameter for parameter in (*spec.parameters, *coefficients) if parameter.unit]
    for parameter in scaled:
        key = f"parameters.{parameter.name}.unit"
        if not isinstance(spec, ModelSpec) or spec.has_labels:
            raise SpecError("needs residuals, y less its prediction, which this kind of spec lacks", key)
        if parameter.unit != scaled[0].unit:
            raise SpecError(f'must be "{scaled[0].unit}", as that of `{scaled[0].name}` is', key)


def read_spec(table: Mapping[str, Any], default_name: str) -> Spec:
    """Check a spec's keys and parse its formulas."""
    _check_version(table.get("version", FORMAT_VERSION))
    kind = fields.choice("kind", table.get("kind", "model"), ("model", "transform"))
    try:
        fields.check_keys(table, _TRANSFORM_KEYS if kind == "transform" else _MODEL_KEYS)
    except SpecError as error:
        if error.key in _TRANSFORM_KEYS:
            error.hint = f'`{error.key}` belongs to a transform: add kind = "transform"'
        elif error.key in _MODEL_KEYS:
            error.hint = f"`{error.key}` belongs to a model, and this spec is a transform"
        raise
    table = with_plain_formulas(table)
    refuse_cycle(definition_table(table))
    if kind == "model":
        table = with_defined_curve(with_stand_in(with_response_family(table)))
        table = (with_curve_family if "curve" in table else with_family)(table)
        table = with_plain_predicts(with_response_names(table))
        statement_key(table)
    check_definitions(table)
    table = with_defined_parameters(table)
    name = fields.read_name(table.get("name", default_name), "name")
    if keyword.iskeyword(name):
        raise SpecError(f"`{name}` is a Python keyword, so the module could not be imported", "name")
    title = fields.read_title(table.get("title", name))
    reader = _read_curve if "curve" in table else _read_transform if kind == "transform" else _read_model
    if kind == "model" and table.get("support") == "ordered":
        reader = _read_ordered
    elif kind == "model" and has_classes(table):
        reader = _read_classes
    toml = _toml(table, name)
    defined, table = split_defined(table)
    hidden, table = split_hidden(table)
    spec: Spec = replace(reader(table, name, title), toml=toml)
    if isinstance(spec, ModelSpec):
        spec = replace(spec, defined=defined, hidden=hidden)
    _check_links(spec)
    _check_units(spec)
    return spec
