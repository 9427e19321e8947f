"""The key `curve`: the predicted parameter as a formula in data columns and coefficients."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from derive.errors import SpecError
from derive.spec import fields, limits
from derive.spec.classes import has_classes
from derive.spec.definitions import definition_table, partition, undefined_names
from derive.spec.family import FORMS, with_family
from derive.spec.formula import Formula, read_formula
from derive.spec.parser import spelled_out
from derive.spec.types import Column, CurveSpec, ParameterSpec

_ASIDE = "noise_"  # before the name of a family's parameter that the curve uses too, as a peak does sigma


def _renamed(table: Mapping[str, Any], old: str) -> dict[str, Any]:
    """Return a family's keys with one parameter's name set aside."""
    new = _ASIDE + old
    renamed = dict(table)
    for key in (*FORMS, "hazard", "response", "cdf", "predicts"):
        if key in table:
            renamed[key] = re.sub(rf"\b{old}\b(?!\s*\()", new, table[key])
    renamed["parameters"] = {new if name == old else name: v for name, v in table["parameters"].items()}
    return renamed


def _predicted_name(table: Mapping[str, Any]) -> str | None:
    """Return the name of the one parameter that a model predicts, if its keys settle that."""
    if "family" in table:
        table = with_family({key: table[key] for key in ("family", "predicts") if key in table})
    if has_classes(table):  # whose curve is a score, and no probability
        return None
    if "predicts" in table or "density" not in table or partition(definition_table(table), ["mu"])[0]:
        name = table.get("predicts", "mu")
        return name if isinstance(name, str) and name else None
    entries = fields.parameter_table(table.get("parameters", {})).items()
    free = [name for name, entry in entries if fields.read_parameter(name, entry).value is None]
    return free[0] if len(free) == 1 else None


def with_defined_curve(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's keys, with any definition of the predicted parameter as its `curve`."""
    definitions = definition_table(table)
    predicted = _predicted_name(table) if definitions else None
    if predicted is None:
        return dict(table)
    if "density" in table:  # the parameters that definitions bring in are not among the choices
        table = {**table, "predicts": predicted}
    own, others = partition(definitions, [predicted])
    if not own:
        return dict(table)
    ((name, text),) = own.items()
    if "curve" in table:
        raise SpecError(f"is short for defining `{name}`, so give only one of them", "curve")
    declared = fields.parameter_table(table.get("parameters", {}))
    if "density" in table and not partition(declared, [name])[0]:
        table = {**table, "parameters": {name: "real", **declared}}
    return {**table, "curve": text, "define": others}


def with_curve_family(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a curve's keys with those of its family filled in. The curve keeps its names."""
    if any(form in table for form in FORMS):
        return with_family(table)
    names = undefined_names("curve", table["curve"], definition_table(table))
    data = table.get("data", {})
    own, others = partition(fields.parameter_table(table.get("parameters", {})), names)
    columns, other_columns = partition(fields.data_table(data), names)
    bare = with_family({key: table[key] for key in ("curve", "family", "support") if key in table})
    clashes = [name for name in partition(bare["parameters"], names)[0] if name != "mu" or "density" in bare]
    others = {
        name.removeprefix(_ASIDE) if name[len(_ASIDE) :] in clashes else name: v for name, v in others.items()
    }
    other_data = other_columns if isinstance(data, Mapping) else list(other_columns)
    title = f"The curve {table['curve']}"
    default_title = {"title": title if len(title) <= limits.MAX_TITLE else "A curve"}
    merged = with_family({**default_title, **table, "parameters": others, "data": other_data})
    for name in clashes:
        merged = _renamed(merged, name)
    inherited = merged["data"] if isinstance(data, list | tuple) else {}  # a list names no support
    columns = {name: inherited.get(name, support) for name, support in columns.items()}
    data = {**columns, **{name: support for name, support in merged["data"].items() if name not in columns}}
    return {**merged, "data": data, "parameters": {**own, **merged["parameters"]}}


def split_curve(table: Mapping[str, Any], spec_keys: Collection[str]) -> tuple[CurveSpec, dict[str, Any]]:
    """Return the curve, and the keys of the model without it."""
    definitions = definition_table(table)
    form = fields.one_of(table, FORMS)
    names = undefined_names("curve", table["curve"], definitions)
    family_names = [
        n for n in undefined_names(form, table[form], definitions) if n != "e" or form == "density"
    ]
    if "response" in table:  # a curve may be mapped as y is, which transforms both sides
        family_names += undefined_names("response", table["response"], definitions)
    own, others = partition(fields.parameter_table(table.get("parameters", {})), names)
    data = fields.data_table(table.get("data", {}))
    declared = fields.read_parameters(own, ("y",), spec_keys)
    columns = fields.read_columns(partition(data, names)[0], ("y",), declared, spec_keys)
    if "y" in names:
        raise SpecError(
            "cannot use `y`, the target that it predicts", "curve", hint="give only the right-hand side"
        )
    if not columns:
        hint = f'say which of {", ".join(names) or "its names"} are columns, as in data = ["x"]'
        raise SpecError("uses no data column", "curve", hint=hint)
    coefficients = _coefficients(names, {spelled_out(c.name) for c in columns}, declared)
    shared = partition({p.name: own.get(p.name, "real") for p in coefficients}, family_names)[0]
    for name in partition(shared, [str(table.get("predicts", "mu"))])[0]:
        raise SpecError(f"`{name}` is what the curve gives to `{form}`; rename the coefficient", "curve")
    entries: list[Column | ParameterSpec] = [*columns, *coefficients]
    formula = read_formula("curve", table["curve"], {each.name: each.symbol for each in entries}, definitions)
    for typed in (formula, *formula.definitions):
        _refuse_euler(typed, [*own, *data])
    for each in entries:
        if each.symbol not in formula.expr.free_symbols:
            raise SpecError(f"does not depend on `{each.name}`, which cancels", "curve")
    unshared = partition(partition(data, names)[0], family_names)[1]
    family = {
        **table,
        "parameters": shared | others,
        "data": {n: s for n, s in data.items() if n not in unshared},
    }
    if shared and form == "density" and not has_classes(table):
        family.setdefault("predicts", _predicted_name({**table, "parameters": others}) or "mu")
    return CurveSpec(formula, tuple(columns), tuple(coefficients)), family


def _coefficients(
    names: list[str], columns: Collection[str], declared: list[ParameterSpec]
) -> list[ParameterSpec]:
    """Return the names that are not columns, in the order of the formula. One not declared is real."""
    by_name = {spelled_out(parameter.name): parameter for parameter in declared}
    free = [name for name in names if spelled_out(name) not in columns]
    coefficients = [
        by_name.get(spelled_out(name)) or ParameterSpec(fields.read_name(name, "curve")) for name in free
    ]
    if len(coefficients) > limits.MAX_COEFFICIENTS:
        raise SpecError(
            f"{len(coefficients)} coefficients are past the limit of {limits.MAX_COEFFICIENTS}", "curve"
        )
    if all(parameter.value is not None for parameter in coefficients):
        raise SpecError("has no coefficient to estimate", "curve")
    for parameter in coefficients:
        if parameter.link == "identity" and parameter.domain != "real":
            hint = "leave `link` out: the curve takes each coefficient on its natural scale anyway"
            raise SpecError(
                "needs a link that keeps it in its domain", f"parameters.{parameter.name}", hint=hint
            )
    return coefficients


def _refuse_euler(formula: Formula, declared: Collection[str]) -> None:
    if "e" not in declared and re.search(r"(?<![\w.])e\s*(\^|\*\*)", formula.text):
        hint = "write exp(x) for e^x, or declare `e` under [parameters]"
        raise SpecError("`e` would be a coefficient here, not Euler's number", formula.key, hint=hint)
